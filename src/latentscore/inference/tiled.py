"""A covariance matrix of which only the latent distribution's tile and each item's are known."""

from collections.abc import Callable
from copy import copy
from typing import Any

import numpy as np
from scipy import sparse

from latentscore.model.constraints import Tiles
from latentscore.model.parameters import ParameterTable


class Tiled:
    """Reads like the full matrix over a table's rows, with 0 between tiles."""

    __array_ufunc__ = None  # so that numpy leaves `array @ tiled` to this class

    def __init__(self, table: ParameterTable) -> None:
        self._owners, self.tiles = table.item, Tiles(np.bincount(table.item + 1))
        self.entries = np.zeros(self.tiles.n_entries)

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
        return moved
