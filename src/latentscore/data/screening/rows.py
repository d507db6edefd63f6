"""The rows of one partition that the checks look at."""

from functools import cached_property
from typing import Any

import numpy as np

from latentscore.data.items.answers import Codebook
from latentscore.data.items.coding import ItemCoding
from latentscore.data.partition import Partition

# More rows than this add little evidence. A share of the rest is taken as well.
_ENOUGH_ROWS, _ONE_IN = 5000, 50
_RARE = 20
_GOLDEN_RATIO = (5**0.5 - 1) / 2


def rising(item: ItemCoding) -> tuple[Any, ...]:
    """An item's categories in the order of the data, before `reverse`."""
    return item.categories[::-1] if item.reversed else item.categories


def spread_out(rows: np.ndarray, n: int) -> np.ndarray:
    """Up to n of the rows, from all over and in no rhythm, which could match waves or groups."""
    if len(rows) <= n:
        return rows
    steps, stride = np.arange(n), len(rows) / n
    jitter = np.modf(steps * _GOLDEN_RATIO)[0] * (int(stride) if stride >= 2 else 0)
    return rows.take((steps * stride).astype(np.intp) + jitter.astype(np.intp), axis=0)


class Rows:
    """The fitted people, or a draw from many. Codes count from the lowest answer, unreversed.

    Sampling weights play no part, since how an answer was coded does not depend on them.
    """

    def __init__(self, partition: Partition, book: Codebook, frequencies: bool) -> None:
        self.partition, self.book, self.items = partition, book, book.items
        self._coded, self._fitted = partition.coded(book).answers.dense(), partition.fitted(book)
        self.at = _drawn(self._fitted, partition.table.weights if frequencies else None)
        self.codes = self._codes(self.at)

    def _codes(self, rows: np.ndarray) -> np.ndarray:
        codes = self._coded.codes.take(rows, axis=0)
        for j, item in enumerate(self.items):
            if item.reversed and item.categories:
                codes[:, j] = np.where(codes[:, j] < 0, -1, len(item.categories) - 1 - codes[:, j])
        return codes

    @cached_property
    def with_rare_ends(self) -> np.ndarray:
        """The codes, and those of more people who gave an end that the draw has all but missed."""
        n = len(self.at)
        if n >= np.count_nonzero(self._fitted):
            return self.codes
        everyone, more = self._coded.codes, []
        tops = np.array([len(item.categories) - 1 for item in self.items], np.int8)
        for ends in (np.zeros_like(tops), tops):
            rare = ((everyone[self.at] == ends).sum(axis=0) < _RARE) & (tops > 1)
            if rare.any():
                wanted = np.where(rare, ends, np.iinfo(np.int8).max).astype(np.int8)
                more.append(np.flatnonzero(everyone == wanted) // len(tops))
        rows = np.setdiff1d(np.concatenate([*more, self.at[:0]]), self.at)
        rows = spread_out(rows[self._fitted[rows]], n // 20 + 1)
        return np.concatenate([self.codes, self._codes(rows)])

    def numbers(self, rows: slice, reverse: bool = False) -> np.ndarray:
        """The answers as a user would add them up, with NaN for a missing one."""
        codes = self.codes[rows]
        first, step = self._steps[int(reverse)]
        numbers = first + step * codes
        for slot, j in enumerate(self.book.measured):
            values = self._coded.values[self.at[rows], slot]
            numbers[:, j] = values if reverse else self.items[j].mirrored(values)
        numbers[codes < 0] = np.nan
        return numbers

    @cached_property
    def _steps(self) -> np.ndarray:
        """Each item's lowest number and its step: as given, and after `reverse`."""
        lines: list[float] = []
        for item in self.items:
            labels: tuple[Any, ...] = rising(item) or (0,)
            low, high = labels[0], labels[-1]
            if isinstance(low, str) or isinstance(high, str):
                low, high = min(item.positions), max(item.positions)
            step = (high - low) / (len(labels) - 1 or 1)
            lines += (low, step, high, -step) if item.reversed else (low, step, low, step)
        return np.array(lines, float).reshape(-1, 4).T.reshape(2, 2, -1)


def _drawn(fitted: np.ndarray, counts: np.ndarray | None) -> np.ndarray:
    rows = np.flatnonzero(fitted)
    enough = _ENOUGH_ROWS + len(rows) // _ONE_IN
    if counts is not None and len(rows):
        reached = np.cumsum(counts[rows])
        n = int(min(reached[-1], enough))
        return rows[np.searchsorted(reached, (np.arange(n) + 0.5) * reached[-1] / max(n, 1))]
    return spread_out(rows, enough)
