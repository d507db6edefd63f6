"""One partition's answers: converted once, then tallied and coded."""

from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from latentscore.data.coded import Coded, Dense
from latentscore.data.items.coding import NO_ANSWER, OFF_SCALE, OMISSION, ItemCoding, places
from latentscore.data.items.keys import check_options, refuse_scored_answers
from latentscore.data.items.packing import MISSING, OFFSET, OTHER, pack, recode
from latentscore.data.messages import NOT_AN_ITEM, listed, shown
from latentscore.data.tables.cells import ENOUGH_VALUES, Cells, Key, Label, key_of, label_of
from latentscore.data.tables.frames import positions_of
from latentscore.data.tables.table import Table
from latentscore.exceptions import DataWarning, InputError, warn

_READ_AS_MISSING = ("none", "null", "na", "n/a")
_MOST_OMITTED, _ALWAYS_BELIEVED = 0.4, 20  # a share of the items reached, and a count
_TELLING_GAPS = 5
_TELLING_ANSWERS = 10


class ItemTally(NamedTuple):
    """The keys that an item holds (a normal or count item: its extremes), and any stated order.

    Options have no order. For them, `orders` shows how those that are text were spelled.
    """

    keys: frozenset[Key]
    orders: frozenset[tuple[Label, ...]] = frozenset()
    boolean: bool = False
    omitted: bool = False  # whether an omission counts as the lowest score


class Encoded(NamedTuple):
    """Answers in the model's codes; `usable` rows have an answer and none that is unreadable."""

    answers: Coded
    usable: np.ndarray


Column = tuple[int, np.ndarray, np.ndarray | None]
"""An item's number, its cells' codes, and the values of a normal or count item."""


class Codebook:
    """The lookup tables of a set of items."""

    def __init__(self, items: Sequence[ItemCoding]) -> None:
        self.items = items
        self.lookups = [item.lookup() for item in items]
        self.byte_codes = np.array([lookup.byte_codes for lookup in self.lookups])
        self.byte_is_odd = np.array([lookup.byte_is_odd for lookup in self.lookups])
        self.is_measured = np.array([not item.is_categorical for item in items])
        self.measured = np.flatnonzero(self.is_measured).tolist()
        self.with_options = [j for j, item in enumerate(items) if item.has_options]
        self.counts_omissions = any(item.omitted_is_wrong for item in items)


class Answers:
    """The item columns of a frame. Only `counted` rows are tallied, or can cause an error.

    An item without a column was not asked.
    """

    def __init__(self, table: Table, items: Sequence[ItemCoding], counted: np.ndarray) -> None:
        self.table, self.items, self.counted = table, items, counted
        self.place = {item.name: j for j, item in enumerate(items)}
        self.positions = positions = positions_of(list(self.place), table)
        dtypes = self._dtypes()
        plain = [isinstance(dtype, np.dtype) and dtype.kind in "iufb" for dtype in dtypes]
        self.asked = asked = [j for j, position in enumerate(positions) if position >= 0]
        fast = [j for j in asked if plain[positions[j]] and items[j].is_categorical]
        self._boolean = {j for j in fast if dtypes[positions[j]].kind == "b"}
        fast = [j for j in fast if not (j in self._boolean and items[j].has_options)]
        fast.sort(key=positions.__getitem__)
        self.packed, self.seen = self._pack(fast)
        packed = set(fast).difference(np.flatnonzero(self.seen[:, :, OTHER].any(axis=1)).tolist())
        self.general = {
            j: Cells(self._column(j), items[j].missing) for j in asked if j not in packed
        }
        for j in self.general.keys() & fast:
            self.seen[j] = False
            self._unpack(j)

    # The next six methods are all that depends on the table's shape; see sparse.py.

    def _dtypes(self) -> list[Any]:
        return self.table.X.dtypes.tolist()

    def _pack(self, fast: list[int]) -> tuple[np.ndarray, np.ndarray]:
        positions = [self.positions[j] for j in fast]
        return pack(self.table.X, positions, fast, len(self.items), self.counted)

    def _unpack(self, j: int) -> None:
        self.packed[:, j] = MISSING

    def _column(self, j: int) -> pd.Series:
        return self.table.X.iloc[:, self.positions[j]]

    def counted_in(self, j: int) -> np.ndarray:
        """Which cells of an item's column count."""
        return self.counted

    def _assemble(
        self, book: Codebook, sources: np.ndarray, general: Iterable[Column], odd: list[int]
    ) -> Encoded:
        """The packed answers' codes with the `general` ones. Those and `odd` may be off scale."""
        n, slots = len(self.counted), book.is_measured.cumsum() - 1
        codes, usable = np.empty((n, len(sources)), np.int8), np.empty(n, np.bool_)
        values, suspects = np.zeros((n, len(book.measured))), list(odd)
        recode(self.packed, sources, book.byte_codes, codes, usable)
        for j, column, numbers in general:
            codes[:, j] = column
            usable |= column != NO_ANSWER
            suspects.append(j)
            if numbers is not None:
                values[:, slots[j]] = numbers
        for j in suspects:
            usable &= codes[:, j] != OFF_SCALE
        if book.counts_omissions:
            self._count_omissions(codes, book)
        return Encoded(Dense(codes, values, book.is_measured), usable)

    def tallies(self) -> list[ItemTally]:
        tallies = [self._tally(j) for j in range(len(self.items))]
        if not self.items[0].omitted_is_wrong:
            return tallies
        is_missing = np.column_stack([self._is_missing(j) for j in range(len(self.items))])
        omitted = (_omissions(is_missing[self.counted]).sum(axis=0) > 0).tolist()
        return [tally._replace(omitted=own) for tally, own in zip(tallies, omitted, strict=True)]

    def _is_missing(self, j: int) -> np.ndarray:
        if cells := self.general.get(j):
            return cells.spread([key is None for key in cells.keys], True, bool)
        codes = [key + OFFSET for key in self.items[j].missing if not isinstance(key, str)]
        return np.isin(self.packed[:, j], [MISSING, *codes])

    def _tally(self, j: int) -> ItemTally:
        if j not in self.general:
            tally = _of_bytes(self.seen[j, 1].tobytes(), self.items[j].missing)
            return tally._replace(boolean=True) if j in self._boolean else tally
        cells = self.general[j]
        if not self.items[j].is_categorical:
            numbers = self.counted_numbers(j)
            extremes = [float(numbers.min()), float(numbers.max())] if len(numbers) else []
            return ItemTally(frozenset(extremes))
        found = cells.weighed(self.counted_in(j))
        keys = [key for key, _, _ in found]
        if self.items[j].has_options:
            words = tuple(label_of(value) for key, value, _ in found if isinstance(key, str))
            return ItemTally(frozenset(keys), frozenset([words]))
        order = cells.declared() if getattr(cells.column.dtype, "ordered", False) else None
        boolean = any(isinstance(key, bool) for key in keys)
        return ItemTally(frozenset(keys), frozenset([order] if order else []), boolean)

    def encode(self, book: Codebook) -> Encoded:
        if self.general:
            self._refuse_lost_labels(book.items)
        if book.with_options:
            self._check_options(book)
        sources = np.array([self.place[item.name] for item in book.items], dtype=np.uint64)
        odd = self.seen[sources] & book.byte_is_odd[:, None]
        suspects: dict[int, list[Any]] = {}
        if odd.any():
            for j in np.flatnonzero(odd.any(axis=(1, 2))).tolist():
                suspects[j] = (np.flatnonzero(odd[j, 1]) - OFFSET).tolist()
        general = self._general_columns(book, sources, suspects)
        encoded = self._assemble(book, sources, general, list(suspects))

        stretched = []
        for j, keys in suspects.items():
            _check_on_scale(book.items[j], keys)
            if beyond := [key for key in keys if key in book.lookups[j].beyond]:
                stretched.append(f"{listed(beyond)} on {shown(book.items[j].name)}")
        if stretched:
            warn(
                f"Nobody in the fitted sample answered {listed(stretched, show=str)}. Such an "
                "answer is scored as the nearest category that was used.",
                DataWarning,
            )
        return encoded

    def _general_columns(
        self, book: Codebook, sources: np.ndarray, suspects: dict[int, list[Any]]
    ) -> Iterator[Column]:
        """Code the items that are not packed, and add their keys to `suspects`."""
        for j, source in enumerate(sources.tolist() if self.general else []):
            if source not in self.general:
                continue
            item, cells, lookup = book.items[j], self.general[source], book.lookups[j]
            if not item.is_categorical:
                numbers, wrong = self._measurements(source)
                answered = ~np.isnan(numbers) & ~wrong
                column = np.where(wrong, OFF_SCALE, np.where(answered, 0, NO_ANSWER))
                yield j, column, np.where(answered, item.mirrored(numbers), 0.0)
                continue
            if not item.has_options:
                suspects[j] = [key for key, _, _ in cells.weighed(self.counted_in(source))]
                _check_on_scale(item, suspects[j])
            found = [lookup.codes.get(key, lookup.otherwise) for key in cells.keys]
            yield j, cells.spread(found, NO_ANSWER, np.int8), None

    def _check_options(self, book: Codebook) -> None:
        sources = {j: self.place[book.items[j].name] for j in book.with_options}
        omission = {OMISSION} if book.counts_omissions else set()
        check_options(book.items, {j: self._tally(at).keys - omission for j, at in sources.items()})
        scored = [j for j in sources if book.items[j].is_scored]
        if len(scored) * np.count_nonzero(self.counted) >= _TELLING_ANSWERS:
            raw = {key for j in scored for key in self._raw_keys(sources[j])}
            refuse_scored_answers([book.items[j] for j in scored], raw - {None})

    def _raw_keys(self, j: int) -> Iterable[Key | None]:
        """With the codes for a missing answer."""
        if j in self.general:
            return map(key_of, self.general[j].distinct[:ENOUGH_VALUES])
        return _of_bytes(self.seen[j, 1].tobytes(), frozenset()).keys

    def _count_omissions(self, codes: np.ndarray, book: Codebook) -> None:
        asked = set(self.asked)
        counts = [item.omitted_is_wrong and self.place[item.name] in asked for item in book.items]
        is_omitted = _omissions(codes == NO_ANSWER) & counts
        n_omitted = np.count_nonzero(is_omitted)
        n_reached = n_omitted + np.count_nonzero(codes != NO_ANSWER)
        if n_omitted > _MOST_OMITTED * n_reached + _ALWAYS_BELIEVED:
            raise InputError(
                f"omitted='wrong' would count {n_omitted / n_reached:.0%} of the answers as wrong "
                "for being blank. Such blanks look like items that were never given, as in "
                "booklets or adaptive tests. Use omitted='missing' (for a fitted model, in "
                "from_parameters), and give real omissions a wrong code."
            )
        codes[is_omitted] = 0

    def _refuse_lost_labels(self, items: Sequence[ItemCoding]) -> None:
        """pandas reads some labels as missing, which leaves gaps and nobody who gave them."""
        for key in _READ_AS_MISSING:
            holders = [item for item in items if key in places(item.options or item.scale)]
            found = (self.general.get(self.place[item.name]) for item in holders)
            columns = [cells for cells in found if cells is not None and cells.distinct]
            gaps = sum(np.count_nonzero(cells.index < 0) for cells in columns)
            if gaps >= _TELLING_GAPS and not any(key in cells.keys for cells in columns):
                scale = holders[0].options or holders[0].scale
                label = shown(scale[places(scale)[key]])
                raise InputError(
                    f"Nobody answered {label} on {listed((x.name for x in holders), 5)}, and "
                    f"{gaps:,} answers are missing. pandas reads {label} as missing: read the file "
                    "with keep_default_na=False, na_values=['']. If the answers really are "
                    "missing, say so with blank text, as in X.astype(object).fillna('')."
                )

    def counted_numbers(self, j: int) -> np.ndarray:
        """The answers to a normal or count item."""
        if j not in self.general:
            return np.zeros(0)
        numbers = self._measurements(j)[0][self.counted_in(j)]
        return numbers[~np.isnan(numbers)]

    def _measurements(self, j: int) -> tuple[np.ndarray, np.ndarray]:
        """A normal or count item's numbers, and the rows where they are impossible."""
        item, cells, counted = self.items[j], self.general[j], self.counted_in(j)
        numbers = cells.numbers
        wrong = np.abs(numbers) > 1e150  # beyond this a square overflows
        if item.kind == "count":
            # SAS files hold 0 as 5e-79.
            whole = np.round(numbers)
            numbers = np.where(np.isclose(numbers, whole, rtol=0, atol=1e-6), whole, numbers)
            wrong |= (numbers < 0) | (numbers > np.floor(numbers))
        if (wrong & counted).any():
            need = "whole numbers from 0 up" if item.kind == "count" else "finite numbers"
            raise InputError(
                f"The {item.kind} item {shown(item.name)} must hold {need}, but it holds "
                f"{cells.first(wrong & counted)}. If that marks a missing answer, list it in "
                "missing_values; if it is the label of a number, read the file with "
                f"convert_categoricals=False. {NOT_AN_ITEM}"
            )
        return numbers, wrong


def _omissions(is_missing: np.ndarray) -> np.ndarray:
    """Whoever answered a later item has seen this one. The rest were not reached."""
    return is_missing & ~np.logical_and.accumulate(is_missing[:, ::-1], axis=1)[:, ::-1]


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
