"""Groups whose answers were coded differently, such as 0-4 in one study and 1-5 in another."""

from collections import Counter
from collections.abc import Container, Sequence
from typing import Any

import numpy as np

from latentscore.data.items.coding import ItemCoding
from latentscore.data.messages import listed, shown
from latentscore.data.screening.rows import Rows, rising
from latentscore.data.tables.cells import Cells, label_of
from latentscore.exceptions import InputError

_MOST_LEVELS = 100
# The answers that two groups would have given beyond their ends, if they had the same scale.
_CLEARLY_ABSENT = 60

Counts = dict[tuple[str, tuple[Any, ...]], dict[Any, np.ndarray]]
"""For a covariate and a scale, how often each level gave each code."""


def same_scales(items: Sequence[ItemCoding], unstated: Container[Any]) -> dict[Any, list[int]]:
    scales: dict[Any, list[int]] = {}
    for j, item in enumerate(items):
        if len(item.categories) > 2 and item.name in unstated:
            scales.setdefault(rising(item), []).append(j)
    return scales


def count_by_group(rows: Rows, scales: dict[Any, list[int]]) -> Counts:
    """Leaves out a scale on which someone gave both ends, as no group can then lack one."""
    found: Counts = {}
    for scale, columns in scales.items():
        codes, width = rows.codes[:200, columns], len(scale) + 1
        if ((codes == 0).any(axis=1) & (codes == width - 2).any(axis=1)).any():
            continue
        codes = rows.codes[:, columns] + 1
        for name, source in rows.partition.sources.cells.items():
            cells = Cells(source.column.iloc[rows.at], source.missing)
            levels = found[name, scale] = {}
            if (n_levels := len(cells.distinct)) > _MOST_LEVELS:
                del found[name, scale]
                continue
            places = (cells.index[:, None] + 1) * width + codes
            table = np.bincount(places.ravel(), minlength=(n_levels + 1) * width).reshape(-1, width)
            for key, value, counts in zip(cells.keys, cells.distinct, table[1:, 1:], strict=True):
                if key is not None:
                    levels[label_of(value)] = levels.get(label_of(value), 0) + counts
    return found


def refuse_shifted_groups(
    items: Sequence[ItemCoding], scales: dict[Any, list[int]], parts: Sequence[Counts]
) -> None:
    for (name, scale), n_parts in Counter(key for part in parts for key in part).items():
        if n_parts < len(parts):
            continue
        levels: dict[Any, np.ndarray] = {}
        for level, counts in (entry for part in parts for entry in part[name, scale].items()):
            levels[level] = levels.get(level, 0) + counts
        low, high = ([x for x, counts in levels.items() if counts[end]] for end in (0, -1))
        if not low or not high or {*low} & {*high}:
            continue
        below, above = (np.sum([levels[x] for x in side], axis=0) for side in (low, high))
        if _absent(below, above) + _absent(above[::-1], below[::-1]) >= _CLEARLY_ABSENT:
            spans = [np.flatnonzero(side)[[0, -1]] for side in (below, above)]
            runs = [" to ".join(shown(scale[code]) for code in span) for span in spans]
            raise InputError(
                f"On {listed((items[j].name for j in scales[scale]), 5)}, the answers run from "
                f"{runs[0]} where {shown(name)} is {listed(low)}, and from {runs[1]} where it is "
                f"{listed(high)}. The groups seem to be coded differently: recode one, so that a "
                "code means the same in all. If it already does, state the scale with "
                "categories=[...]."
            )


def _absent(lower: np.ndarray, upper: np.ndarray) -> float:
    """How many answers of `upper` would lie a step below its lowest, at the odds of `lower`."""
    edge = int(np.flatnonzero(upper)[0])
    if lower[edge - 1] < 10:
        return 0.0
    return float(upper[edge] * min(1, lower[edge - 1] / max(lower[edge], 1)))
