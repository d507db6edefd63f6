"""One table on its way to coded arrays; every column is converted once."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from latentscore.data.coded import Coded, Dense, Listed, compact
from latentscore.data.formula.background import Background, sources_in
from latentscore.data.formula.design import Design
from latentscore.data.groups import Groups
from latentscore.data.items.answers import Answers, Codebook, Encoded
from latentscore.data.items.coding import NO_ANSWER, ItemCoding
from latentscore.data.items.sparse import SparseAnswers
from latentscore.data.tables.cells import Key
from latentscore.data.tables.table import Table
from latentscore.exceptions import InputError


@dataclass(frozen=True, eq=False)
class Sample:
    """Coded data, with a row for every row of the input, in its order.

    Attributes
    ----------
    index : pandas.Index
    answers : Dense or Listed
    design : ndarray of float64, shape (n, n_columns)
    weights : ndarray of float64, shape (n,), or None
    clusters : ndarray of int64, shape (n,), or None
    valid : ndarray of bool, shape (n,)
        False for a row with no answers, one dropped for a missing covariate, and one of weight 0
        that the model cannot read. Such rows have no `answers`. They hold 0 in `design`, constant
        included, unless answers are all that they lack.
    groups : Groups or None
    survey : structured ndarray, shape (n,), or None
        As in `Table`.
    """

    index: pd.Index
    answers: Coded
    design: np.ndarray
    weights: np.ndarray | None
    clusters: np.ndarray | None
    valid: np.ndarray
    groups: Groups | None = None
    survey: np.ndarray | None = None

    def counted_weights(self) -> np.ndarray:
        """Each row's weight; 0 unless it is `valid`."""
        return self.valid * (1.0 if self.weights is None else self.weights)

    @cached_property
    def _table(self) -> Dense:
        return self.answers.dense()

    @property
    def codes(self) -> np.ndarray:
        """As in `Dense`, for work that needs a full table. Huge sparse data are refused."""
        return self._table.codes

    @property
    def values(self) -> np.ndarray:
        return self._table.values


class Partition:
    """A table, with the columns that a model reads from it. It serves one schema only."""

    def __init__(
        self,
        table: Table,
        items: Sequence[ItemCoding],
        covariates: Mapping[str, frozenset[Key]],
        missing_covariates: str,
        background: Background | None = None,
    ) -> None:
        if table.is_long and items[0].omitted_is_wrong:
            raise InputError(
                "omitted='wrong' needs the items in the order of the test, which long data lack. "
                "Give omitted answers a row with a wrong code, or pass a wide table."
            )
        self.table, self.items, self.background = table, items, background
        self.sources = sources_in([table.covariates, table.X], covariates, background)
        n = len(table.X)
        self.counted = np.ones(n, np.bool_) if table.weights is None else table.weights > 0
        if missing_covariates == "drop":
            self.counted &= ~self.sources.incomplete(n)
        self._coded: Encoded | None = None
        self._raw: np.ndarray | None = None

    @cached_property
    def answers(self) -> Answers:
        reader = Answers if self.table.sparse is None else SparseAnswers
        return reader(self.table, self.items, self.counted)

    def coded(self, book: Codebook) -> Encoded:
        if self._coded is None:
            self._coded = self.answers.encode(book)
        return self._coded

    def fitted(self, book: Codebook) -> np.ndarray:
        """The rows that have a say in the estimates."""
        return self.counted & self.coded(book).usable

    def weights(self, rows: np.ndarray) -> np.ndarray:
        """The weights, with 0 outside the marked rows."""
        return rows * (1.0 if self.table.weights is None else self.table.weights)

    def raw(self, book: Codebook, design: Design) -> np.ndarray:
        if self._raw is None:
            if design.missing_covariates == "error":
                self.sources.refuse_missing(self.fitted(book))
            self._raw = design.raw(self.sources, self.fitted(book))
        return self._raw

    def sample(self, book: Codebook, design: Design, group: str | None = None) -> Sample:
        answers, valid = self.coded(book)
        is_known = valid | self.counted
        if design.sources:
            raw = self.raw(book, design)
            is_known &= np.isfinite(raw).all(axis=0)
            valid = valid & is_known
            matrix = design.standardised(raw)
        else:
            matrix = np.ones((len(valid), 1))
        if not valid.all():
            matrix[~is_known] = 0.0
            if isinstance(answers, Listed):
                answers = answers.where(valid.repeat(answers.counts()))
            else:
                answers.codes[~valid], answers.values[~valid] = NO_ANSWER, 0.0
        table = self.table
        return Sample(
            table.X.index.copy(),
            compact(answers),
            matrix,
            None if table.weights is None else table.weights.copy(),
            None if table.clusters is None else table.clusters.copy(),
            valid,
            None if group is None else Groups.of(table, group, {item.name for item in self.items}),
            table.survey,
        )


Ask = Callable[[Callable[[Partition], Any]], list[Any]]
"""Applies a function to every partition, and lists the results."""
