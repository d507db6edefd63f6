"""Options and reports as plain JSON types. A record with one field names any other type."""

import math
from collections.abc import Collection, Mapping
from decimal import Decimal
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from latentscore.data.messages import shown
from latentscore.data.records import exactly, read_fields, require
from latentscore.data.tables.frames import as_frame
from latentscore.exceptions import InputError
from latentscore.results import tables
from latentscore.results.calibration import calibration_of, is_estimator

_DEEPEST = 8
_LONGEST = 1_000_000


def options_to_plain(options: Mapping[str, Any]) -> dict[str, Any]:
    """A copy of an estimator's options that no later change can reach."""
    options = dict(options)
    if is_estimator(fixed := options["fixed"]):
        options["fixed"] = tables.item_estimates(calibration_of(fixed))
    for name in ("fixed", "item_covariates"):
        if options.get(name) is not None:
            options[name] = as_frame(options[name], name)[0]
    if isinstance(options["key"], pd.Series):
        options["key"] = options["key"].to_dict()
    if isinstance(options["random_state"], np.random.Generator | np.random.RandomState):
        options["random_state"] = None
    return {name: to_plain(value, name) for name, value in options.items()}


def to_plain(value: Any, option: str, depth: int = 0) -> Any:
    def each(values: Any) -> list[Any]:
        return [to_plain(part, option, depth + 1) for part in values]

    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if value is None or isinstance(value, str | int):
        return value
    if value is pd.NA or value is pd.NaT:
        return None
    if isinstance(value, bytes):
        return value.decode(errors="replace")
    if isinstance(value, Real | Decimal):
        return float(value) if math.isfinite(value) else {"number": str(float(value))}
    if not isinstance(value, Collection) or len(value) > _LONGEST or depth >= _DEEPEST:
        raise InputError(
            f"{option} cannot hold {shown(value)}. Use text, numbers, or lists or mappings of them."
        )
    if isinstance(value, pd.DataFrame):
        columns = [each(column.tolist()) for _, column in value.items()]
        table = {"index": each(value.index), "names": each(value), "columns": columns}
        # Numbers that are levels, such as those of raters, must not come back as measurements.
        levels = [each(getattr(dtype, "categories", ())) for dtype in value.dtypes]
        table |= {"levels": levels} if any(levels) else {}
        return {
            "table": table
            | ({"index_name": name} if isinstance(name := value.index.name, str) else {})
        }
    if isinstance(value, Mapping):
        return {"mapping": [each(pair) for pair in value.items()]}
    if isinstance(value, set | frozenset):
        return each(sorted(value, key=repr))
    return {"tuple": each(value)} if isinstance(value, tuple) else each(value)


def from_plain(saved: Any, depth: int = 0) -> Any:
    def each(values: Any) -> list[Any]:
        require(depth < _DEEPEST, "depth of nesting", depth)
        return [from_plain(part, depth + 1) for part in exactly(list, values)]

    if not isinstance(saved, dict):
        return each(saved) if isinstance(saved, list) else saved
    kinds = ("number", "tuple", "mapping", "table")
    require(len(saved) == 1 and next(iter(saved)) in kinds, "value", saved)
    ((kind, content),) = saved.items()
    if kind == "number":
        require(content in ("nan", "inf", "-inf"), "special number", content)
        return float(content)
    if kind == "tuple":
        return tuple(each(content))
    if kind == "mapping":
        pairs = [each(pair) for pair in exactly(list, content)]
        require(all(len(pair) == 2 and _is_key(pair[0]) for pair in pairs), "mapping", content)
        return dict(pairs)
    content = {"levels": [], "index_name": None} | exactly(dict, content)
    index, names, columns, levels, name = read_fields(
        content, "index", "names", "columns", "levels", "index_name"
    )
    index, names, columns = each(index), each(names), list(map(each, exactly(list, columns)))
    is_full = len(names) == len(columns) and all(len(column) == len(index) for column in columns)
    require(is_full and all(map(_is_key, index + names)), "table", content)
    cells = {k: np.fromiter(column, object, len(column)) for k, column in enumerate(columns)}
    frame = pd.DataFrame(cells, pd.Index(index, tupleize_cols=False)).infer_objects()
    for k, own in enumerate(map(each, exactly(list, levels))):
        is_sound = k < len(names) and all(map(_is_key, own)) and len(set(own)) == len(own)
        require(is_sound and not pd.isna(pd.Series(own)).any(), "list of levels", own)
        frame[k] = pd.Categorical(frame[k], own) if own else frame[k]
    frame.index.name = None if name is None else exactly(str, name)
    return frame.set_axis(pd.Index(names, tupleize_cols=False), axis=1)


def _is_key(value: Any) -> bool:
    if isinstance(value, tuple):
        return all(map(_is_key, value))
    return value is None or isinstance(value, str | int | float)
