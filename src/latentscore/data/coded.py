"""Coded answers, as a table or, where that would be mostly empty, as a list for each person.

Both have the same methods. `dense` serves code that needs the table, and refuses a huge one.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from latentscore.data.limits import MAX_CELLS, check_limit

_CELLS_FOR_AN_ANSWER = 8  # from here on, lists are both smaller and quicker


def is_mostly_empty(n_answers: float, shape: tuple[int, int]) -> bool:
    return _CELLS_FOR_AN_ANSWER * n_answers < shape[0] * shape[1]


def check_cells(n_answers: int, shape: tuple[int, int]) -> None:
    """Refuse to spread few answers over a huge table."""
    if is_mostly_empty(n_answers, shape):
        advice = (
            "This call needs the answers as a full table. Pass fewer people or items. Fitting, "
            "scores, item_fit and person_fit have no such limit."
        )
        check_limit("people × items", shape[0] * shape[1], MAX_CELLS, advice)


def starts_of(counts: np.ndarray) -> np.ndarray:
    """Where runs of these lengths start, and where the last one ends."""
    return np.concatenate([[0], counts.cumsum()])


def spans(first: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """first, first + 1, ... for each run in turn."""
    places = np.repeat(first - starts_of(counts)[:-1], counts)
    places += np.arange(len(places))
    return places


class Dense(NamedTuple):
    """A row for each person."""

    codes: np.ndarray  # int8, by item; -1 is missing, and a normal or count item's answer is 0
    values: np.ndarray  # by normal or count item; 0 where missing
    is_measured: np.ndarray  # for each item, whether it is one of those

    @property
    def shape(self) -> tuple[int, int]:
        return self.codes.shape

    def counts(self) -> np.ndarray:
        """How many answers each row has."""
        return np.count_nonzero(self.codes >= 0, axis=1)

    def given(self) -> Any:
        """A matrix with 1 for each answer."""
        return (self.codes >= 0).astype(float)

    def take(self, rows: np.ndarray) -> "Dense":
        codes, values, is_measured = self
        return Dense(codes.take(rows, axis=0), values.take(rows, axis=0), is_measured)

    def columns(self, items: np.ndarray) -> "Dense":
        """Some items, in rising order."""
        slots = np.isin(np.flatnonzero(self.is_measured), items)
        return Dense(self.codes[:, items], self.values[:, slots], self.is_measured[items])

    def dense(self) -> "Dense":
        return self

    def listed(self) -> "Listed":
        places, is_measured = np.flatnonzero(self.codes >= 0), self.is_measured
        rows, items = np.divmod(places, self.shape[1])
        values = np.zeros(len(places) * is_measured.any())
        if len(values):
            own = is_measured[items]
            values[own] = self.values[rows[own], (is_measured.cumsum() - 1)[items[own]]]
        starts = np.searchsorted(rows, np.arange(len(self.codes) + 1))
        return Listed(starts, items.astype(np.int32), self.codes.take(places), values, is_measured)


class Listed(NamedTuple):
    """The answers that were given, person by person."""

    starts: np.ndarray  # (rows + 1,)
    items: np.ndarray  # int32
    codes: np.ndarray  # int8
    values: np.ndarray  # empty if all items have categories
    is_measured: np.ndarray

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.starts) - 1, len(self.is_measured)

    def counts(self) -> np.ndarray:
        return np.diff(self.starts)

    def given(self) -> Any:
        return sparse.csr_array((np.ones(len(self.items)), self.items, self.starts), self.shape)

    def rows(self) -> np.ndarray:
        """Each answer's row."""
        return np.arange(self.shape[0]).repeat(self.counts())

    def sums(self, by_answer: np.ndarray) -> np.ndarray:
        """For each row, the sum of some whole numbers (modulo 2⁶⁴)."""
        running = np.zeros(len(by_answer) + 1, np.result_type(by_answer, np.uint32))
        np.cumsum(by_answer, out=running[1:])
        return np.diff(running[self.starts])

    def take(self, rows: np.ndarray) -> "Listed":
        counts = self.starts[rows + 1] - self.starts[rows]
        return self._at(spans(self.starts[rows], counts), starts_of(counts))

    def where(self, keep: np.ndarray) -> "Listed":
        """Only the marked answers."""
        return self._at(keep, starts_of(keep)[self.starts])

    def columns(self, items: np.ndarray) -> "Listed":
        place = np.full(self.shape[1], -1, np.int32)
        place[items] = np.arange(len(items))
        own = self.where(place[self.items] >= 0)
        return own._replace(items=place[own.items], is_measured=self.is_measured[items])

    def dense(self) -> Dense:
        check_cells(len(self.codes), self.shape)
        codes, rows = np.full(self.shape, -1, np.int8), self.rows()
        codes[rows, self.items] = self.codes
        values = np.zeros((len(codes), np.count_nonzero(self.is_measured)))
        if values.size:
            own, slots = self.is_measured[self.items], self.is_measured.cumsum() - 1
            values[rows[own], slots[self.items[own]]] = self.values[own]
        return Dense(codes, values, self.is_measured)

    def listed(self) -> "Listed":
        return self

    def _at(self, places: np.ndarray, starts: np.ndarray) -> "Listed":
        values = self.values[places] if len(self.values) else self.values
        return Listed(starts, self.items[places], self.codes[places], values, self.is_measured)


Coded = Dense | Listed
NO_LISTS = Listed(*(np.zeros(0, t) for t in (np.int64, np.int32, np.int8, np.float64, np.bool_)))


def compact(answers: Coded) -> Coded:
    """In the form that suits them."""
    n_answers = int(np.count_nonzero(answers.codes >= 0))
    return answers.listed() if is_mostly_empty(n_answers, answers.shape) else answers.dense()


def joined(parts: Sequence[Coded]) -> Coded:
    """The rows of all parts."""
    starts = starts_of(np.concatenate([part.counts() for part in parts]))
    lists = zip(*(part.listed()[1:4] for part in parts), strict=True)
    items, codes, values = map(np.concatenate, lists)
    return compact(Listed(starts, items, codes, values, parts[0].is_measured))
