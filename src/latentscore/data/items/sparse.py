"""Long answers that are too few for a wide table, read as `Answers` reads a table's columns."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from latentscore.data.coded import Listed
from latentscore.data.items.answers import Answers, Codebook, Column, Encoded
from latentscore.data.items.coding import NO_ANSWER, OFF_SCALE, ItemCoding
from latentscore.data.items.packing import MISSING, pack
from latentscore.data.tables.table import Table


class SparseAnswers(Answers):
    """An item's column holds only the answers to it, and `packed` has a byte for each answer."""

    def __init__(self, table: Table, items: Sequence[ItemCoding], counted: np.ndarray) -> None:
        assert table.sparse is not None
        self._long, self._counts = table.sparse, counted.repeat(np.diff(table.sparse.starts))
        super().__init__(table, items, counted)

    def _dtypes(self) -> list[Any]:
        return [self._long.answers.dtype] * self._long.shape[1]

    def _pack(self, fast: list[int]) -> tuple[np.ndarray, np.ndarray]:
        column, n_items = self._long.answers.to_frame(), len(self.items)
        packed = pack(column, [0] if fast else [], [0], 1, self._counts)[0][:, 0]
        owners = self._owners(fast, fast)
        packed[owners < 0] = MISSING
        seen = np.zeros((n_items + 1, 2, 256), np.bool_)
        seen[owners, self._counts.view(np.uint8), packed] = True
        return packed, seen[:-1]

    def _unpack(self, j: int) -> None:
        self.packed[self._places(j)] = MISSING

    def _column(self, j: int) -> pd.Series:
        return self._long.column(self.positions[j])

    def counted_in(self, j: int) -> np.ndarray:
        return self._counts[self._places(j)]

    def _assemble(
        self, book: Codebook, sources: np.ndarray, general: Iterable[Column], odd: list[int]
    ) -> Encoded:
        items = self._owners(sources, np.arange(len(sources)))
        codes = book.byte_codes[items, self.packed]
        codes[items < 0] = NO_ANSWER
        values = np.zeros(len(codes) * bool(book.measured))
        for j, column, numbers in general:
            places = self._places(sources[j])
            codes[places] = column
            if numbers is not None:
                values[places] = numbers
        answers = Listed(self._long.starts, items, codes, values, book.is_measured)
        if len(codes) and codes.min() < 0:
            is_readable = answers.sums(codes == OFF_SCALE) == 0
            answers = answers.where((codes >= 0) & is_readable.repeat(answers.counts()))
        return Encoded(answers, answers.counts() > 0)

    def _places(self, j: int) -> np.ndarray:
        return self._long.places_of(self.positions[j])

    def _owners(self, items: Any, numbers: Any) -> np.ndarray:
        """For each answer, the number that goes with its item, or -1 if that is not listed."""
        by_position = np.full(self._long.shape[1] + 1, -1, np.int32)
        by_position[np.array(self.positions)[items]] = numbers
        return by_position[self._long.items]
