"""From the free parameters to all values, and from the kernels' derivatives back."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from latentscore.data.limits import MAX_TIED_PARAMETERS, check_limit
from latentscore.model.parameters import ParameterTable, Status

TILE = np.dtype([("first", "i8"), ("size", "i8"), ("offset", "i8")], align=True)


class Tiles:
    """The square tiles along the diagonal of a matrix, which is stored as one after the other."""

    def __init__(self, sizes: np.ndarray) -> None:
        first, offset = sizes.cumsum() - sizes, (sizes**2).cumsum() - sizes**2
        self.records = np.stack([first, sizes, offset], axis=1).view(TILE).ravel()
        self.n_entries, self._sizes = int(sizes @ sizes), sizes
        self._first = first.repeat(sizes)
        place = np.arange(len(self._first)) - self._first
        self._row_start = offset.repeat(sizes) + place * sizes.repeat(sizes)
        self.diagonal = self._row_start + place

    def entry(self, row: np.ndarray, column: np.ndarray) -> np.ndarray:
        return self._row_start[row] + column - self._first[row]

    @cached_property
    def places(self) -> tuple[np.ndarray, np.ndarray]:
        """The row and the column of each entry."""
        row = np.arange(len(self._first)).repeat(self._sizes.repeat(self._sizes))
        return row, np.arange(self.n_entries) - self._row_start[row] + self._first[row]

    def by_size(self, first: int = 0) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """For all tiles of each size: their (tiles, size) rows and (tiles, size, size) entries."""
        records = self.records[first:]
        for size in np.unique(records["size"][records["size"] > 0]).tolist():
            own = records[records["size"] == size]
            entries = own["offset"][:, None, None] + np.arange(size**2).reshape(size, size)
            yield own["first"][:, None] + np.arange(size), entries

    def dense(self, half: np.ndarray) -> np.ndarray:
        """The matrix plus its transpose: curvatures count each pair of parameters once."""
        matrix = np.zeros((len(self._first),) * 2)
        matrix[self.places] = half
        return matrix + matrix.T


class ParameterMap:
    """values = offset + A × free.

    Here the *free* parameters include those that hold θ's scale. The kernels know no constraints:
    they give derivatives in every *tracked* row, which is every row that is not fixed.
    """

    def __init__(self, table: ParameterTable) -> None:
        is_tracked = ~table.has(Status.FIXED)
        self.tracked_rows = self.free_rows = np.flatnonzero(is_tracked)
        self.tracked_of_row = self.free_of_row = np.where(is_tracked, is_tracked.cumsum() - 1, -1)
        owners = np.arange(table.item[-1] + 2)  # the latent distribution, then each item
        sizes = np.bincount(table.item[is_tracked] + 1, minlength=len(owners))
        self.tracked_tiles = self.tiles = Tiles(sizes)
        self._all: Any = None
        self._matrix: Any = None
        if table.ties:
            self._tie(table, owners)

    def _tie(self, table: ParameterTable, owners: np.ndarray) -> None:
        untied = np.flatnonzero(~table.has(Status.TIED))
        terms = [(number, number, 1.0) for number in untied.tolist()]
        for row, tie in table.ties.items():
            terms += [(table.number[row], table.number[other], weight) for other, weight in tie]
        rows, sources, weights = map(np.array, zip(*terms, strict=True))
        self._all = sparse.csr_array((weights, (rows, sources)), (len(table),) * 2)
        # Items that share a parameter share a tile.
        pairs = (weights**2, (table.item[rows] + 1, table.item[sources] + 1))
        links = sparse.csr_array(pairs, (len(owners),) * 2)
        tile = connected_components(links, directed=False)[1][table.item + 1]
        free = np.intersect1d(untied, self.tracked_rows)
        self.free_rows = free[np.argsort(tile[free], kind="stable")]
        self.free_of_row = np.full(len(table), -1)
        self.free_of_row[self.free_rows] = np.arange(len(free))
        sizes = np.bincount(tile[free], minlength=1)
        advice = "Give the items parameters of their own, or fit fewer at once."
        check_limit("parameters of items that share some", sizes.max(), MAX_TIED_PARAMETERS, advice)
        self.tiles = Tiles(sizes)
        self._matrix = self._all[self.tracked_rows][:, self.free_rows]

    def __len__(self) -> int:
        return len(self.free_rows)

    def values(self, free: np.ndarray, others: np.ndarray) -> np.ndarray:
        """Every row's value, with the fixed ones taken from `others`."""
        values = others.copy()
        values[self.free_rows] = free
        return values if self._all is None else self._all @ values

    def spread(self, free: np.ndarray) -> np.ndarray:
        """A × free, for a change or a matrix with a row for each free parameter."""
        return self.values(free, np.zeros((len(self.free_of_row), *free.shape[1:])))

    def gather(self, tracked: np.ndarray) -> np.ndarray:
        """A′ × tracked, for a gradient or a matrix with a row for each tracked parameter."""
        return tracked if self._matrix is None else self._transposed @ tracked

    def gather_tiles(self, curvature: np.ndarray) -> np.ndarray:
        """A′ × curvature × A, from the kernels' tiles to `tiles`."""
        return curvature if self._matrix is None else self._between_tiles @ curvature

    @cached_property
    def _transposed(self) -> sparse.csc_array:
        return self._matrix.T  # which costs more than a product with it

    @cached_property
    def _between_tiles(self) -> sparse.csr_array:
        rows, columns = self.tracked_tiles.places
        left = self._matrix[rows].tocoo()
        right = self._matrix[columns[left.row]].tocoo()
        places = self.tiles.entry(left.col[right.row], right.col), left.row[right.row]
        shape = (self.tiles.n_entries, len(rows))
        return sparse.csr_array((left.data[right.row] * right.data, places), shape)
