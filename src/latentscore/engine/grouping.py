"""Sums over rows that belong together."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

_SUMS_BY_A_PRODUCT = 20_000  # numbers, from which a sparse product is quicker


class Grouping(NamedTuple):
    """Which of a block's rows belong together."""

    labels: np.ndarray  # (groups,)
    of_row: np.ndarray
    order: np.ndarray  # the rows, group by group
    starts: np.ndarray  # (groups + 1,), in `order`

    @classmethod
    def of(cls, labels: np.ndarray) -> "Grouping":
        distinct, of_row, sizes = np.unique(labels, return_inverse=True, return_counts=True)
        return cls(
            distinct, of_row, np.argsort(of_row, kind="stable"), np.append(0, sizes.cumsum())
        )

    @property
    def sizes(self) -> np.ndarray:
        return np.diff(self.starts)

    @property
    def first_rows(self) -> np.ndarray:
        return self.order[self.starts[:-1]]

    def sums(self, by_row: np.ndarray) -> np.ndarray:
        if by_row.size < _SUMS_BY_A_PRODUCT:
            return np.add.reduceat(by_row.take(self.order, axis=0), self.starts[:-1])
        members = sparse.csr_array((np.ones(len(by_row)), self.order, self.starts))
        return (members @ by_row.reshape(len(by_row), -1)).reshape(-1, *by_row.shape[1:])


def sum_by_label(labels: np.ndarray, terms: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The distinct labels, and the sum of each one's terms."""
    if not len(labels):
        return labels, terms
    grouping = Grouping.of(labels)
    return grouping.labels, grouping.sums(terms)
