"""What a table of parameters says about an item, beside its values."""

from ast import literal_eval
from contextlib import suppress
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from latentscore.data.limits import MAX_FORMULA_LENGTH
from latentscore.data.messages import shown
from latentscore.data.options import as_list, rating_scale
from latentscore.data.tables.cells import Label, key_of, label_of, plain_name
from latentscore.exceptions import InputError


class Facts(NamedTuple):
    """None is what the table does not say."""

    item_type: str | None
    reversed: bool | None
    mirror: float | None  # what a reversed normal item's answers are subtracted from
    scale: tuple[Label, ...] | None
    used: list[int] | None  # places on the scale
    weights: dict[str, list[Any]]  # by style, over the whole scale
    key: Any = None
    options: tuple[Label, ...] = ()
    omitted: str | None = None
    missing: tuple[Any, ...] = ()
    varies_with: tuple[Any, ...] = ()  # covariates whose DIF the table leaves out
    rotation: str | None = None


class Carried(NamedTuple):
    """What a row says about the people."""

    distribution: tuple[Any, ...]
    bank_population: tuple[Any, ...]


def read_facts(record: dict[Any, Any]) -> Facts:
    def of_item(column: str) -> str:
        return f"The {column} of {shown(record['item'])}"

    def values(column: str) -> list[Any]:
        return _as_values(record.get(column), of_item(column))

    mirrored = key_of(record.get("reversed"))
    if mirrored not in (None, True, False):
        raise InputError(f"{of_item('reversed')} must be True or False, not {shown(mirrored)}.")
    labels = values("scale") or values("categories")
    scale, used = rating_scale(labels, of_item("scale")) if labels else None, None
    if scale and "unused" in record:
        unused = set(map(key_of, values("unused")))
        used = [place for place, label in enumerate(scale) if key_of(label) not in unused]
    styles = [name for name in map(str, record) if name.startswith("weights_")]
    key, options = record.get("key"), values("options")
    is_list = isinstance(key, str) and key.startswith(("(", "[")) and "," in key
    return Facts(
        str(record["item_type"]).strip().lower() if "item_type" in record else None,
        None if mirrored is None else bool(mirrored),
        number_in(record, "mirror") if "mirror" in record else None,
        scale,
        used,
        {name.removeprefix("weights_"): values(name) for name in styles},
        values("key") if is_list else key,
        rating_scale(options, of_item("options")) if options else (),
        record.get("omitted"),
        tuple(values("missing_values")),
        tuple(values("varies_with")),
        record.get("rotation"),
    )


def read_carried(record: dict[Any, Any]) -> Carried:
    return Carried(
        tuples_in(record, "latent_distribution", str, str, Real),
        tuples_in(record, "bank_population", str, Real, Real),
    )


def tuples_in(record: dict[Any, Any], column: str, *types: type) -> tuple[Any, ...]:
    if column not in record:
        return ()
    found = _as_values(record[column], f"The table's {column}")
    for each in found:
        is_whole = isinstance(each, tuple | list) and len(each) == len(types)
        if not (is_whole and all(map(isinstance, each, types))):
            raise InputError(f"The table's {column} cannot hold {shown(each)}. Drop that column.")
    return tuple(map(tuple, found))


def item_in(record: dict[Any, Any]) -> Any:
    """The item's name. A CSV file has turned one that is a tuple into text, as it has the scale."""
    name = plain_name(record["item"])
    if isinstance(name, str) and name.startswith("(") and isinstance(record.get("scale", ""), str):
        with suppress(InputError):
            if repr(parts := plain_name(tuple(_as_values(name, "A name")))) == name:
                return parts
    return name


def number_in(record: dict[str, Any], column: str) -> float:
    value = pd.to_numeric(label_of(record.get(column)), errors="coerce")
    if not np.isfinite(value):
        raise InputError(
            f"The {column} of {shown(record.get('item', record.get('kind')))} must be a finite "
            f"number, not {shown(record.get(column))}."
        )
    return float(value)


def _as_values(cell: Any, what: str) -> list[Any]:
    """A cell that holds several values; a CSV file has turned them into text."""
    if not isinstance(cell, str):
        return as_list(cell)
    with suppress(ValueError, TypeError, SyntaxError, MemoryError, RecursionError):
        if len(cell) <= MAX_FORMULA_LENGTH:
            return as_list(literal_eval(cell.strip()))
    raise InputError(f"{what} must be a list such as [1, 2, 3], not {shown(cell)}.")
