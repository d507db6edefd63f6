"""Columns among the items that were worked out from them, or that describe the person instead."""

from collections import Counter
from collections.abc import Container, Iterator, Sequence
from statistics import median

import numpy as np

from latentscore.data.items.coding import ItemCoding
from latentscore.data.messages import listed, shown
from latentscore.data.screening.rows import Rows, spread_out
from latentscore.exceptions import InputError

_MOST_COLUMNS = 500
# So many people follow an exact rule by chance far less than once in a million times.
_ENOUGH_PEOPLE = 15

Finding = tuple[int, str]
"""A column, and what is odd about it."""


def derived_columns(rows: Rows, unstated: Container[object]) -> Finding | None:
    if len(rows.items) < 3 or len(rows.codes) < _ENOUGH_PEOPLE:
        return None
    tested = np.array([item.name in unstated for item in rows.items])
    has_gaps = bool(rows.codes.min() < 0)
    findings = (
        finding
        for check in (_follows_the_total, _adds_up_others, _is_a_flag)
        for finding in check(rows, tested, has_gaps)
    )
    return next(findings, None)


def refuse_derived(items: Sequence[ItemCoding], findings: Sequence[Finding | None]) -> None:
    """Refuse a column that most partitions find odd."""
    columns = Counter(finding[0] for finding in findings if finding)
    for column, what in filter(None, findings):
        if 2 * columns[column] >= len(findings):
            item = items[column]
            stated = f"categories={{{shown(item.name)}: [...]}}"
            raise InputError(
                f"Column {shown(item.name)} {what}. Leave it out, by choosing the items with "
                "items=[...]."
                + (f" If it is an item, state its scale with {stated}." if item.scale else "")
            )


def _follows_the_total(rows: Rows, tested: np.ndarray, has_gaps: bool) -> Iterator[Finding]:
    """A sum or mean of all other items, rounded or cut into bands."""
    if len(tested) < 4 or not tested.any():
        return
    for reverse in (False, True)[: 1 + any(item.reversed for item in rows.items)]:
        # Each item beside the sum of the rest, and then beside their mean.
        columns = np.flatnonzero(np.tile(tested, 1 + has_gaps))
        for size in (48, 400, len(rows.codes)):
            numbers = rows.numbers(slice(None, None, -(-len(rows.codes) // size)), reverse)
            own, rest = _beside_the_rest(numbers, columns)
            order = np.argsort(rest - 1e-8 * own, axis=0), np.arange(len(columns))
            own = own[order]
            rises = ~(own[1:] < own[:-1]).any(axis=0)
            if not len(columns := columns[rises]):
                break
        else:
            for j, values, totals in zip(columns, own.T[rises], rest[order].T[rises], strict=True):
                known = ~np.isnan(totals)
                if _close_calls(values[known], totals[known]) >= _ENOUGH_PEOPLE:
                    yield int(j) % len(tested), "follows exactly from the total of the other items"


def _beside_the_rest(numbers: np.ndarray, columns: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    width, given = numbers.shape[1], numbers == numbers
    own = numbers[:, columns % width]
    rest = np.where(given, numbers, 0).sum(axis=1, keepdims=True) - own
    if columns[-1] >= width:
        rest[:, columns >= width] /= np.maximum(given.sum(axis=1, keepdims=True) - 1, 1)
    return own, rest


def _close_calls(values: np.ndarray, totals: np.ndarray) -> int:
    """How many people lie just on either side of a step in `values`, sorted by `totals`."""
    steps = np.flatnonzero(np.diff(values)) + 1
    if not len(steps):
        return 0
    below, above, spread = totals[steps - 1], totals[steps], totals.std()
    starts = np.maximum(np.searchsorted(totals, below - spread / 6), np.append(0, steps[:-1]))
    stops = np.searchsorted(totals, above + spread / 6, "right")
    stops = np.minimum(stops, np.append(steps[1:], len(totals)))
    return int(np.minimum(steps - starts, stops - steps)[above - below < 0.7 * spread].sum())


def _adds_up_others(rows: Rows, tested: np.ndarray, has_gaps: bool) -> Iterator[Finding]:
    """A weighted sum of any of the others. It has more steps than they, or is a measurement."""
    sizes = [len(item.categories) or np.inf for item in rows.items]
    usual = median(sizes)
    wide = tested & [size > usual or size == np.inf for size in sizes]
    if not wide.any() or len(sizes) > _MOST_COLUMNS:
        return
    numbers = rows.numbers(slice(None, None, 1 + len(rows.codes) // (4 * len(sizes) + 300)))
    complete = numbers[~np.isnan(numbers).any(axis=1)] if has_gaps else numbers
    numbers = complete if len(complete) > 2 * len(sizes) + 20 else np.nan_to_num(numbers)
    if len(numbers) < len(sizes) + _ENOUGH_PEOPLE:
        return
    centred = numbers - numbers.mean(axis=0)
    centred /= np.maximum(np.linalg.norm(centred, axis=0), 1e-100)
    correlations = centred.T @ centred
    np.fill_diagonal(correlations, 1 + 1e-9)
    precision = np.linalg.inv(correlations)
    # The slack admits a mean that was rounded to two decimals.
    exact = np.diagonal(precision) > 1e4
    np.fill_diagonal(correlations, 0)
    related = np.abs(correlations)
    candidates = np.flatnonzero(wide & exact & (related.max(axis=1) < 0.999))
    for j in candidates[np.argsort(-related[candidates].sum(axis=1))]:
        parts = np.flatnonzero(np.abs(precision[j]) > 0.01 * precision[j, j])
        varied = len(numbers) - np.unique(numbers[:, j], return_counts=True)[1].max()
        if varied >= len(parts) + _ENOUGH_PEOPLE:
            names = listed((rows.items[k].name for k in parts.tolist() if k != j), 5)
            yield int(j), f"is a total or mean of {names}"


def _is_a_flag(rows: Rows, tested: np.ndarray, has_gaps: bool) -> Iterator[Finding]:
    """A column unrelated to the answers, which counts them or is alone in having two codes."""
    binary = [j for j, item in enumerate(rows.items) if sum(item.used) == 2]
    lone = binary if len(binary) == 1 and len(tested) > 4 else []
    counting = _counting_answers(rows.codes) if has_gaps else []
    for j in filter(tested.__getitem__, dict.fromkeys([*counting, *lone])):
        numbers = rows.numbers(slice(None))
        own, others = numbers[:, j], np.delete(numbers, j, axis=1)
        r, n = _correlations(own, others)
        if (r**2 * n).max() > 3.5**2:
            continue
        if j in counting:
            yield j, "tells how many items a person answered, and nothing about the answers"
            continue
        # With enough people on both sides, a real item would show against items that cohere.
        share = np.nanmean(own == np.nanmax(own), where=~np.isnan(own))
        spread = share * (1 - share)
        if np.median(n) * spread > 40 and (r**2).max() < 0.3**2 * spread:
            best = [np.sort(np.abs(_correlations(x, others)[0]))[-2] for x in others.T[:10]]
            if np.median(best) > 0.35:
                yield j, "is the only one with two codes, and is unrelated to all the items"


def _counting_answers(codes: np.ndarray) -> list[int]:
    """The columns that go closely with how many answers a row has, or with having them all."""
    codes = spread_out(codes, max(500, len(codes) // 4))
    given, own = (codes >= 0).astype(np.float32), codes.astype(np.float32)
    count, everyone = given @ np.ones(given.shape[1], np.float32), np.ones(len(own), np.float32)
    signs = np.array([count, count == count.max()])
    signs -= signs.mean(axis=1, keepdims=True)
    spread = everyone @ own**2 - (everyone @ own) ** 2 / len(own)
    close = (signs @ own) ** 2 > 0.6 * np.outer((signs**2).sum(axis=1), spread)
    found = np.flatnonzero(close.any(axis=0) & (everyone @ given > 0.95 * len(own))).tolist()
    return [j for j in found if np.sort(np.bincount(codes[:, j] + 1, minlength=3)[1:])[-2] >= 5]


def _correlations(own: np.ndarray, others: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The correlation with each column among those who have both, and their number."""
    both = ~np.isnan(others + own[:, None])
    n = np.maximum(both.sum(axis=0), 1)
    x, y = (np.where(both, values, 0) for values in (own[:, None], others))
    x, y = (both * (values - values.sum(axis=0) / n) for values in (x, y))
    return (x * y).sum(axis=0) / np.sqrt((x**2).sum(axis=0) * (y**2).sum(axis=0) + 1e-12), n
