"""One partition's answers: converted once, then tallied and coded."""

from collections.abc import Sequence
from functools import cached_property, lru_cache
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from latentscore.data.items.coding import NO_ANSWER, OFF_SCALE, ItemCoding
from latentscore.data.items.packing import OFFSET, OTHER, pack, recode
from latentscore.data.messages import listed, shown
from latentscore.data.tables.cells import Cells, Key, Label
from latentscore.data.tables.table import positions_of
from latentscore.exceptions import DataWarning, InputError, warn


class ItemTally(NamedTuple):
    """The keys that an item holds (a normal or count item: its extremes), and any stated order."""

    keys: frozenset[Key]
    orders: frozenset[tuple[Label, ...]] = frozenset()
    boolean: bool = False


class Coded(NamedTuple):
    """Answers in the model's codes; `usable` rows have an answer and none that is unreadable."""

    codes: np.ndarray
    values: np.ndarray
    usable: np.ndarray


class Codebook:
    """The lookup tables of a set of items."""

    def __init__(self, items: Sequence[ItemCoding]) -> None:
        self.items = items
        self.lookups = [item.lookup() for item in items]
        self.byte_codes = np.array([lookup.byte_codes for lookup in self.lookups])
        self.byte_is_odd = np.array([lookup.byte_is_odd for lookup in self.lookups])
        self.measured = [j for j, item in enumerate(items) if item.kind != "ordinal"]


class Answers:
    """The item columns of a frame. Only `counted` rows are tallied, or can cause an error."""

    def __init__(self, X: pd.DataFrame, items: Sequence[ItemCoding], counted: np.ndarray) -> None:
        self.items, self.counted = items, counted
        self.place = {item.name: j for j, item in enumerate(items)}
        positions = positions_of(list(self.place), X)
        if -1 in positions:
            absent = [item.name for item, at in zip(items, positions, strict=True) if at < 0]
            raise InputError(
                f"X has no column for the items {listed(absent)}; its columns are "
                f"{listed(X.columns)}. Add them, filled with NaN if they were not asked."
            )
        dtypes = X.dtypes.tolist()
        plain = [isinstance(dtype, np.dtype) and dtype.kind in "iuf" for dtype in dtypes]
        fast = [j for j, item in enumerate(items) if plain[positions[j]] and item.kind == "ordinal"]
        fast.sort(key=positions.__getitem__)
        self.packed, self.seen = pack(X, [positions[j] for j in fast], fast, len(items), counted)
        packed = set(fast).difference(np.flatnonzero(self.seen[:, :, OTHER].any(axis=1)).tolist())
        self.general = {
            j: Cells(X.iloc[:, positions[j]], item.missing)
            for j, item in enumerate(items)
            if j not in packed
        }
        for j in self.general.keys() & fast:
            self.packed[:, j], self.seen[j] = 0, False

    @cached_property
    def _ones(self) -> np.ndarray:
        return self.counted.astype(float)

    def tallies(self) -> list[ItemTally]:
        return [
            self._tally(j) if j in self.general else _of_bytes(seen.tobytes(), item.missing)
            for j, (item, seen) in enumerate(zip(self.items, self.seen[:, 1], strict=True))
        ]

    def _tally(self, j: int) -> ItemTally:
        cells = self.general[j]
        if self.items[j].kind != "ordinal":
            numbers = self._measurements(j)[0][self.counted]
            numbers = numbers[~np.isnan(numbers)]
            extremes = [float(numbers.min()), float(numbers.max())] if len(numbers) else []
            return ItemTally(frozenset(extremes))
        keys = [key for key, _, _ in cells.weighed(self._ones)]
        order = cells.declared() if getattr(cells.column.dtype, "ordered", False) else None
        boolean = any(isinstance(key, bool) for key in keys)
        return ItemTally(frozenset(keys), frozenset([order] if order else []), boolean)

    def weight_by_key(self, name: Any, weights: np.ndarray) -> list[tuple[Key, float]]:
        """How much weight each of an ordinal item's answers carries."""
        j = self.place[name]
        if j in self.general:
            return [(key, total) for key, _, total in self.general[j].weighed(weights)]
        totals = np.bincount(self.packed[:, j], weights, minlength=2 * OFFSET)
        keys = _of_bytes(self.seen[j, 1].tobytes(), self.items[j].missing).keys
        return [(key, float(totals[int(key) + OFFSET])) for key in keys]

    def encode(self, book: Codebook) -> Coded:
        n = len(self.counted)
        columns = np.array([self.place[item.name] for item in book.items], dtype=np.uint64)
        codes = np.empty((n, len(columns)), np.int8)
        values = np.zeros((n, len(book.measured)))
        usable = np.empty(n, np.bool_)
        recode(self.packed, columns, book.byte_codes, codes, usable)

        odd = self.seen[columns] & book.byte_is_odd[:, None]
        suspects: dict[int, list[Any]] = {}
        if odd.any():
            for j in np.flatnonzero(odd.any(axis=(1, 2))).tolist():
                suspects[j] = (np.flatnonzero(odd[j, 1]) - OFFSET).tolist()
        slots = {j: slot for slot, j in enumerate(book.measured)}
        for j, source in enumerate(columns.tolist() if self.general else []):
            if source not in self.general:
                continue
            if j in slots:
                numbers, wrong = self._measurements(source)
                answered = ~np.isnan(numbers) & ~wrong
                values[:, slots[j]] = np.where(answered, book.items[j].mirrored(numbers), 0.0)
                column = np.where(wrong, OFF_SCALE, np.where(answered, 0, NO_ANSWER))
                suspects[j] = []
            else:
                cells, table = self.general[source], book.lookups[j].codes
                suspects[j] = [key for key, _, _ in cells.weighed(self._ones)]
                _check_on_scale(book.items[j], suspects[j])
                found = [table.get(key, OFF_SCALE) for key in cells.keys]
                column = cells.spread(found, NO_ANSWER, np.int8)
            codes[:, j] = column
            usable |= column != NO_ANSWER

        stretched = []
        for j, keys in suspects.items():
            _check_on_scale(book.items[j], keys)
            usable &= codes[:, j] != OFF_SCALE
            if beyond := [key for key in keys if key in book.lookups[j].beyond]:
                stretched.append(f"{listed(beyond)} on {shown(book.items[j].name)}")
        if stretched:
            warn(
                f"Nobody in the fitted sample answered {listed(stretched, show=str)}. Such an "
                "answer is scored as the nearest category that was used.",
                DataWarning,
            )
        return Coded(codes, values, usable)

    def _measurements(self, j: int) -> tuple[np.ndarray, np.ndarray]:
        """A normal or count item's numbers, and the rows where they are impossible."""
        item, cells = self.items[j], self.general[j]
        numbers = cells.numbers
        wrong = np.abs(numbers) > 1e150  # beyond this a square overflows
        if item.kind == "count":
            wrong |= (numbers < 0) | (numbers > np.floor(numbers))
        if (wrong & self.counted).any():
            need = "whole numbers from 0 up" if item.kind == "count" else "finite numbers"
            raise InputError(
                f"The {item.kind} item {shown(item.name)} must hold {need}, but it holds "
                f"{cells.first(wrong & self.counted)}. If that marks a missing answer, list it in "
                "missing_values; if the column is not an item, choose the items with items=[...]."
            )
        return numbers, wrong


@lru_cache(maxsize=1024)
def _of_bytes(seen: bytes, missing: frozenset[Key]) -> ItemTally:
    keys = frozenset(byte - OFFSET for byte in range(OTHER + 1, len(seen)) if seen[byte])
    return ItemTally(keys - missing)


def _check_on_scale(item: ItemCoding, keys: Sequence[Key | None]) -> None:
    codes = item.lookup().codes
    if unknown := [key for key in keys if key not in codes]:
        raise InputError(
            f"Item {shown(item.name)} holds {listed(unknown, 5)}, but its scale is "
            f"{listed(item.scale)}. Correct the data, set the value to NaN, or fit with it listed "
            "in missing_values or categories."
        )
