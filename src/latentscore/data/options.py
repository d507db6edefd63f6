"""The options that say how to read the data."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any

import numpy as np
import pandas as pd

from latentscore.data.checks import check_choice
from latentscore.data.limits import MAX_CATEGORIES, check_limit
from latentscore.data.messages import listed, shown, unknown_name
from latentscore.data.tables.cells import ENOUGH_VALUES, Key, Label, key_of, label_of
from latentscore.exceptions import InputError

ITEM_KINDS = ("ordinal", "nominal", "normal", "count")
MISSING_COVARIATES = ("error", "impute", "drop")


@dataclass(frozen=True, kw_only=True)
class ReadOptions:
    """How to read answers and covariates.

    Attributes
    ----------
    items : name or list of names, optional
        The columns of `X` that are items. By default, all that no formula names.
    categories : list or mapping from item to list, optional
        The rating scale, from low to high.
    missing_values : value, list, or mapping from column to either, optional
        Codes for a missing answer. Covariates are reached only through a mapping.
    reverse : name or list of names, optional
        The items to mirror.
    key : mapping from item to its right option or options, optional
    omitted : {"missing", "wrong"}
        What a missing answer before a person's last one counts as.
    missing_covariates : {"error", "impute", "drop"}
        What to do with a person who has answers and lacks a covariate.
    item_kinds : {"ordinal", "nominal", "normal", "count"} or mapping from item to one of them
        Items that a mapping does not list are ordinal.
    group : str, optional
        The column that puts rows into groups, which is neither an item nor a covariate.
    formulas : tuple of str
        Every formula of the model.
    shared_scale : bool
        Whether items with no stated scale all have the range of the whole data.
    keep_constant : bool
        Whether an item stays, and unremarked, when its answers miss categories or do not vary.
    weight_type : {"sampling", "frequency"}
        Whether a row is one person's evidence, or that of as many as its weight.

    Examples
    --------
    >>> ReadOptions(missing_values=[9], reverse="q1").reverse
    'q1'
    """

    items: Any = None
    categories: Any = None
    missing_values: Any = None
    reverse: Any = None
    key: Any = None
    omitted: str = "missing"
    missing_covariates: str = "error"
    item_kinds: str | Mapping[Any, str] = "ordinal"
    group: str | None = None
    formulas: tuple[str, ...] = ()
    shared_scale: bool = False
    keep_constant: bool = False
    weight_type: str = "sampling"

    def __post_init__(self) -> None:
        check_choice("missing_covariates", self.missing_covariates, MISSING_COVARIATES)
        kinds = self.item_kinds
        for kind in kinds.values() if isinstance(kinds, Mapping) else [kinds]:
            check_choice("An item's kind", kind, ITEM_KINDS)


def as_list(value: Any) -> list[Any]:
    """An option that may be absent, one value, or several."""
    if value is None:
        return []
    if isinstance(value, str | bytes) or not isinstance(value, Iterable):
        return [value]
    return np.ravel(value).tolist() if isinstance(value, np.ndarray) else list(value)


def known_names(value: Any, known: Iterable[Any], option: str, what: str) -> list[Any]:
    """The names that an option gives, each of which must be among `known`."""
    names = as_list(value)
    spelling = {name: name for name in known} if names else {}
    for name in names:
        if isinstance(name, bool) or not isinstance(name, Hashable) or name not in spelling:
            raise unknown_name(name, spelling, option, what)
    return [spelling[name] for name in names]


def missing_codes(option: Any, names: Sequence[Any]) -> list[frozenset[Key]]:
    """The keys of `missing_values` for each of the named columns."""

    def keys(values: Any) -> frozenset[Key]:
        return frozenset(key for key in map(key_of, as_list(values)) if key is not None)

    if isinstance(option, Mapping):
        return [keys(option.get(name)) for name in names]
    return [keys(option)] * len(names)


def as_scale(categories: Any, option: str = "categories") -> tuple[Label, ...]:
    """Check a list of categories that the user stated."""
    unordered = str | bytes | set | frozenset | Mapping | pd.DataFrame
    if isinstance(categories, unordered) or not isinstance(categories, Iterable):
        raise InputError(
            f"{option} must be a list in order, such as [1, 2, 3, 4, 5], not {shown(categories)}."
        )
    scale = tuple(map(label_of, islice(categories, ENOUGH_VALUES)))
    keys = set(map(key_of, scale))
    if len(scale) < 2 or len(keys) < len(scale) or None in keys:
        raise InputError(
            f"{option} must list at least two values, none blank and none twice (letter case and "
            f"spaces are ignored), but it lists {listed(scale) or 'none'}."
        )
    return scale


def rating_scale(categories: Any, option: str = "categories") -> tuple[Label, ...]:
    """Check an item's stated categories."""
    scale = as_scale(categories, option)
    check_limit("categories", len(scale), MAX_CATEGORIES, "Treat such an item as 'normal'.")
    return scale
