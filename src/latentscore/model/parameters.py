"""The parameter table: one row for each scalar of the model."""

from collections.abc import Iterable, Mapping
from enum import IntEnum
from functools import cached_property
from typing import NamedTuple

import numpy as np

SHIFT = -1
"""The `position` of an intercept effect that moves all of an item's thresholds together."""
_OPTION_STRIDE = 100  # more than any number of dimensions


class Kind(IntEnum):
    LOADING = 0
    INTERCEPT = 1
    LOG_RESIDUAL_VARIANCE = 2
    MEAN = 3
    LOG_VARIANCE = 4
    CORRELATION = 5
    MEMBERSHIP = 6
    SHAPE = 7
    RANDOM = 8  # how far one of a group's standard normal effects moves the mean
    OWN = 9  # one of a family's own parameters
    OPTION_LOADING = 10  # a loading beside one intercept alone; see `option_position`


SLOPES = (Kind.LOADING, Kind.OPTION_LOADING)
KINDS = {kind.name.lower(): kind for kind in Kind}
"""By the name that tables and files use."""


class Status(IntEnum):
    FIXED = 0
    FREE = 1
    SCALE = 2  # set by the rule that gives θ its origin, unit or rotation
    TIED = 3  # a weighted sum of other parameters


class Row(NamedTuple):
    """Names a parameter: the coefficient of one design column in one quantity of the model."""

    kind: int
    item: int = -1  # -1 for the latent distribution
    position: int = 0  # a dimension, a pair of dimensions, or an intercept's predictor
    column: int = 0  # 0 is the baseline value
    latent_class: int = 0


Combination = tuple[tuple[Row, float], ...]
"""A weighted sum of parameters."""
Statuses = dict[Row, Status | Combination]
"""A tied row has, in place of a status, the combination of untied rows that it equals."""


def option_position(predictor: int, dimension: int) -> int:
    return predictor * _OPTION_STRIDE + dimension


def option_of(position: int) -> tuple[int, int]:
    """An option loading's predictor and dimension."""
    return divmod(position, _OPTION_STRIDE)


def same_as(row: Row) -> Combination:
    return ((row, 1.0),)


class ParameterTable:
    """Which parameters exist and which are free.

    Rows are sorted by item, latent ones first; an item's baseline values come before its effects.
    """

    def __init__(self, statuses: Mapping[Row, Status | Combination]) -> None:
        self.rows = tuple(sorted(statuses, key=lambda r: (r[1], r[4], r[3] * (r[1] >= 0), r)))
        self.number = {row: number for number, row in enumerate(self.rows)}
        self.ties = {row: own for row, own in statuses.items() if isinstance(own, tuple)}
        plain = {**statuses, **dict.fromkeys(self.ties, Status.TIED)} if self.ties else statuses
        self.status = np.array([plain[row] for row in self.rows])
        fields = np.fromiter((field for row in self.rows for field in row), np.int64)
        by_field = fields.reshape(-1, len(Row._fields)).T
        self.kind, self.item, self.position, self.column, self.latent_class = by_field

    def __len__(self) -> int:
        return len(self.rows)

    def is_a(self, kind: Kind) -> np.ndarray:
        return self.kind == int(kind)  # numpy is slow to read an enum

    def has(self, status: Status) -> np.ndarray:
        return self.status == int(status)

    def is_baseline(self, kind: Kind) -> np.ndarray:
        return self.is_a(kind) & (self.column == 0)

    def status_of(self, row: Row) -> int:
        return self.status[self.number[row]]

    @cached_property
    def n_free(self) -> int:
        return int(np.count_nonzero(self.has(Status.FREE)))

    @cached_property
    def is_slope(self) -> np.ndarray:
        """Whether a row multiplies θ."""
        return self.is_a(Kind.LOADING) | self.is_a(Kind.OPTION_LOADING)

    @cached_property
    def dimension(self) -> np.ndarray:
        """Of the rows that have one."""
        return self.position % _OPTION_STRIDE

    @cached_property
    def is_dif(self) -> np.ndarray:
        return (self.item >= 0) & (self.column > 0)

    @cached_property
    def is_impact(self) -> np.ndarray:
        return (self.item < 0) & (self.column > 0)

    @cached_property
    def items_with_dif(self) -> frozenset[int]:
        return frozenset(self.item[self.is_dif].tolist())

    @cached_property
    def leaders(self) -> dict[int, int]:
        """For each item that shares its parameters, the item that holds them."""
        pairs = ((row.item, tie[0][0].item) for row, tie in self.ties.items())
        return {item: leader for item, leader in pairs if item != leader}

    def of_item(self, item: int) -> range:
        """The numbers of an item's rows; item -1 is the latent distribution."""
        return range(*np.searchsorted(self.item, [item, item + 1]))

    def statuses(self) -> Statuses:
        return dict(zip(self.rows, self.status.tolist(), strict=True)) | self.ties

    def with_only_free(self, is_free: np.ndarray) -> "ParameterTable":
        """The same rows, with the unmarked ones fixed, and no ties."""
        statuses = (Status.FREE if own else Status.FIXED for own in is_free)
        return ParameterTable(dict(zip(self.rows, statuses, strict=True)))

    def changed(
        self,
        statuses: Mapping[Row, Status | Combination] | None = None,
        without: Iterable[Row] = (),
    ) -> "ParameterTable":
        """A table with rows added, given another status, or removed along with their followers."""
        merged, removed = {**self.statuses(), **(statuses or {})}, set(without)
        removed |= {row for row, tie in self.ties.items() if tie[0][0] in removed}
        for row in removed:
            del merged[row]
        return ParameterTable(merged)
