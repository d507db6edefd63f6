"""Which items belong to which content areas, and how many a form may take from each."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from latentscore.data import Schema
from latentscore.data.checks import is_whole
from latentscore.data.messages import shown
from latentscore.data.options import known_names
from latentscore.exceptions import InputError
from latentscore.model.items import item_numbers


class Content(NamedTuple):
    areas: list[Any]
    members: np.ndarray  # (areas, items)
    fewest: np.ndarray
    most: np.ndarray

    @classmethod
    def of(cls, content: Any, limits: Any, schema: Schema, offered: np.ndarray) -> "Content":
        """Among the `offered` items."""
        groups = _groups(content)
        members = np.zeros((len(groups), len(schema.items)), bool)
        for row, names in zip(members, groups.values(), strict=True):
            row[item_numbers(names, schema, "content")] = True
        members &= offered
        areas, sizes = list(groups), members.sum(axis=1)
        fewest, most = np.zeros(len(areas), int), sizes.copy()
        for at, limit in by_area("limits", limits, areas).items():
            pair = limit if isinstance(limit, list | tuple) else (limit, limit)
            is_pair = len(pair) == 2 and all(x is None or (is_whole(x) and x >= 0) for x in pair)
            if not is_pair or (None not in pair and pair[0] > pair[1]):
                raise InputError(
                    f"limits[{shown(areas[at])}] must be a number of items, or the fewest and the "
                    f"most as in (2, 4) or (2, None), not {shown(limit)}."
                )
            fewest[at] = pair[0] or 0
            most[at] = sizes[at] if pair[1] is None else min(pair[1], sizes[at])
            if fewest[at] > sizes[at]:
                raise InputError(
                    f"limits asks for {fewest[at]} items of {shown(areas[at])}, which has only "
                    f"{sizes[at]}. Lower it."
                )
        return cls(areas, members, fewest, most)


def by_area(option: str, values: Any, areas: list[Any]) -> dict[int, Any]:
    """An option that maps areas to values, keyed by the areas' numbers."""
    if values is None:
        return {}
    if not isinstance(values, Mapping | pd.Series) or not areas:
        raise InputError(f"{option} must map the areas that content names to numbers.")
    stated = dict(values.items())
    known_names(list(stated), areas, option, "an area of content")
    return {areas.index(area): value for area, value in stated.items()}


def _groups(content: Any) -> dict[Any, list[Any]]:
    if not isinstance(content, Mapping | pd.Series | None):
        raise InputError(
            "content must map each item to its area, or each area to a list of its items."
        )
    groups: dict[Any, list[Any]] = {}
    for key, value in () if content is None else content.items():
        if pd.api.types.is_list_like(value):
            groups[key] = list(value)
        elif not pd.isna(value):
            groups.setdefault(value, []).append(key)
    return groups
