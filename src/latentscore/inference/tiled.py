"""A covariance matrix of which only the latent distribution's tile and each item's are known."""

from collections.abc import Callable
from copy import copy
from typing import Any

import numpy as np
from scipy import sparse

from latentscore.inference.quadrature import chunks
from latentscore.model.constraints import Tiles
from latentscore.model.parameters import ParameterTable

_MOST_ROOTS, _LEAST_SHARED = 16, 0.25  # the second is an eigenvalue of correlations


class Tiled:
    """Reads like the full matrix over a table's rows, with 0 between tiles.

    Sums over many items need more: between tiles, the matrix is about `roots` × `roots`′.
    """

    __array_ufunc__ = None  # so that numpy leaves `array @ tiled` to this class

    def __init__(self, table: ParameterTable) -> None:
        self._owners, self.tiles = table.item, Tiles(np.bincount(table.item + 1))
        self.entries = np.zeros(self.tiles.n_entries)
        self.roots = np.zeros((len(table), 0))

    def __array_function__(self, function: Any, *_: Any) -> Any:
        return self.entries[self.tiles.diagonal] if function is np.diagonal else NotImplemented

    def __getitem__(self, at: tuple[Any, Any]) -> np.ndarray:
        """For two numbers, or arrays such as those of `np.ix_`."""
        rows, columns = np.broadcast_arrays(*at)
        is_known = self._owners[rows] == self._owners[columns]
        return self.entries[self.tiles.entry(rows, columns) * is_known] * is_known

    def __rmatmul__(self, left: Any) -> Any:
        return left @ sparse.csr_array((self.entries, self.tiles.places))

    def mapped(self, linear: Callable[[np.ndarray], np.ndarray]) -> "Tiled":
        """After a linear map that keeps to the tiles, which can therefore share their columns."""
        moved, (rows, columns) = copy(self), self.tiles.places
        places = rows, columns - np.searchsorted(self._owners, self._owners[rows])
        for _ in range(2):  # the rows, then the columns
            stacked = linear(sparse.csr_array((moved.entries, places)).toarray())
            moved.entries = stacked[places][self.tiles.entry(columns, rows)]
        moved.roots = linear(self.roots)
        return moved

    def plus(self, left: np.ndarray, right: np.ndarray) -> "Tiled":
        """With left × right′ and its transpose added."""
        found, half = copy(self), self.products(left, right)
        found.entries = self.entries + half + half[self.tiles.entry(*self.tiles.places[::-1])]
        errors = np.sqrt(np.diagonal(found).clip(1e-12))[:, None]  # type: ignore[call-overload]
        axes, columns = np.linalg.qr(np.hstack([left, right, self.roots]) / errors)
        a, b, own = np.split(columns, [left.shape[1], 2 * left.shape[1]], axis=1)
        sizes, turns = np.linalg.eigh(a @ b.T + b @ a.T + own @ own.T)
        kept = np.flatnonzero(sizes > _LEAST_SHARED)[-_MOST_ROOTS:]
        found.roots = errors * (axes @ turns[:, kept]) * np.sqrt(sizes[kept])
        return found

    def products(self, left: np.ndarray, right: np.ndarray) -> np.ndarray:
        """The entries of left × right′."""
        rows, columns = self.tiles.places
        parts = chunks(len(rows), 1 + left.shape[1])
        return np.concatenate(
            [np.einsum("ek,ek->e", left[rows[p]], right[columns[p]]) for p in parts]
        )


def in_parts(covariance: Any) -> tuple[Any, np.ndarray]:
    """A matrix and some roots, whose outer products add to it all that is known between tiles."""
    if not isinstance(covariance, Tiled):
        return covariance, np.zeros((len(covariance), 0))
    own = covariance.entries - covariance.products(covariance.roots, covariance.roots)
    return sparse.csr_array((own, covariance.tiles.places)), covariance.roots
