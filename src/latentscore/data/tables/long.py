"""Long data, with a row for each answer."""

from collections import Counter
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from latentscore.data.checks import check_choice
from latentscore.data.coded import starts_of
from latentscore.data.limits import MAX_ITEMS, check_limit
from latentscore.data.messages import shown
from latentscore.data.tables.cells import Cells
from latentscore.data.tables.frames import as_frame, named_column
from latentscore.data.tables.long_answers import LongAnswers, item_levels
from latentscore.exceptions import InputError

REPEATED = ("error", "first", "last")


def from_long(
    data: Any,
    person: Any = "person",
    item: Any = "item",
    answer: Any = "answer",
    *,
    repeated: str = "error",
) -> Any:
    """Take a row for each answer, in a form that every call accepts as `X`.

    Results have a row for each person, in the order in which people first appear. Covariates,
    weights and clusters go by the person's label: in their index, or in a column of the same name.
    They may also be columns taken from `data`. Time and memory follow the number of answers,
    however many people and items there are.

    Parameters
    ----------
    data : DataFrame (pandas, polars or dask)
        A person's rows may lie in any dask partitions. Results are then in no set order.
    person, item : name or list of names
        Several `item` columns, such as ``["criterion", "rater"]``, make an item of each
        combination, named by a tuple. They are then categorical item covariates.
    answer : name or list of names
        Several columns hold the marks for several criteria, as on a rater's sheet. Their names
        become a first item column, ``criterion``.
    repeated : {"error", "first", "last"}, default="error"
        Which answer counts where a person gave different ones to an item: the first or the last
        in the order of the rows. The same answer twice counts once, and blanks never count.

    Returns
    -------
    LongAnswers
        With the people's labels as `index`, the table `item_covariates`, and `to_wide()`.

    Examples
    --------
    >>> from latentscore import from_long
    >>> data = {"essay": [1, 1, 2], "rater": ["Ann", "Bo", "Bo"], "mark": [4, 2, 5]}
    >>> from_long(data, person="essay", item="rater", answer="mark")
    <LongAnswers: 2 people, 2 items>
    """
    check_choice("repeated", repeated, REPEATED)
    columns = LongColumns(person, item, answer, repeated)
    if hasattr(data, "map_partitions"):
        return LazyLongAnswers.of(*columns.stacked(data, data._meta))
    return columns.read_file(as_frame(data, "data")[0])


def to_wide(
    long: Any, person: Any = "person", item: Any = "item", answer: Any = "answer"
) -> pd.DataFrame:
    """Turn a row for each answer into a row for each person and a column for each item.

    People and items keep the order in which they first appear. An answer that is repeated counts
    once; two different answers by one person to one item are an error.

    Parameters
    ----------
    long : DataFrame, or the result of `from_long`
    person : name or list of names
        The column that identifies a row of the result. Give several for repeated measures, such
        as ``["id", "wave"]``.
    item, answer : name
        The columns that hold the item and the answer. Several for the item name it by a tuple.

    Returns
    -------
    DataFrame
        Indexed by person, with missing values where there is no answer.

    Examples
    --------
    >>> long = {"person": ["b", "b", "a"], "item": ["q1", "q2", "q1"], "answer": [4, 2, 5]}
    >>> to_wide(long).loc["b"].tolist()
    [4.0, 2.0]
    """
    if isinstance(long, LongAnswers):
        return long.to_wide()
    return LongColumns(person, item, answer).read_file(as_frame(long, "long")[0]).to_wide()


class LongColumns(NamedTuple):
    """How to read a long table."""

    person: Any
    item: Any
    answer: Any
    repeated: str = "error"

    def items_in(self, frame: pd.DataFrame) -> tuple[np.ndarray, pd.Index]:
        columns, items = _numbered(frame, self.item, "item")
        check_limit("items", len(items), MAX_ITEMS, "Check that person and item are not swapped.")
        return columns, items

    def names_in(self, header: pd.DataFrame) -> list[list[Any]]:
        """The names of the person's columns, of the item's and of the answer's."""
        return [
            [column.name for column in named_columns(header, getattr(self, option), option)]
            for option in ("person", "item", "answer")
        ]

    def stacked(self, data: Any, header: pd.DataFrame) -> tuple[Any, "LongColumns"]:
        """With one column of answers in place of several, whose names go to `criterion`."""
        if not isinstance(self.answer, list):
            return data, self
        person, item, marks = self.names_in(header)
        if "criterion" in person + item:
            raise InputError(
                "Several answer columns make an item column named 'criterion'. Give your column "
                "of that name another."
            )
        kept, answer = person + item, "(answer)"
        data = data.melt(id_vars=kept, value_vars=marks, var_name="criterion", value_name=answer)
        return data, self._replace(item=["criterion", *item], answer=answer)

    def read_file(self, frame: pd.DataFrame) -> LongAnswers:
        """As `read`, for a table that may have empty rows, or several columns of answers."""
        is_filled = named_columns(frame, self.person, "person")[0].notna().to_numpy(copy=True)
        is_filled[~is_filled] = frame[~is_filled].notna().any(axis=1)
        filled = frame if is_filled.all() else frame[is_filled]
        stacked, columns = self.stacked(filled, filled)
        if stacked is frame:
            return self.read(frame)
        _numbered(filled, self.person, "person"), self.items_in(filled)  # errors count their rows
        long, rows = columns.read(stacked), np.full(len(frame), -1)
        rows[is_filled] = long._rows.iloc[: len(filled)]
        return replace(long, _rows=pd.Series(rows, frame.index))

    def read(self, frame: pd.DataFrame, every_item: pd.Index | None = None) -> LongAnswers:
        rows, index = _numbered(frame, self.person, "person")
        columns, items = self.items_in(frame)
        if every_item is not None:
            columns, items = every_item.get_indexer(items).astype(np.int32)[columns], every_item
            if (columns < 0).any():
                raise InputError("The dask DataFrame has gained items. Call from_long again.")
        answers = named_column(self.answer, [frame], "answer")
        cells = rows.astype(np.int64) * len(items) + columns
        order = np.argsort(cells, kind="stable")
        cells = cells[order]
        if (is_again := cells[1:] == cells[:-1]).any():
            shared = np.flatnonzero(np.append(is_again, False) | np.append(False, is_again))
            kept, clashes = self._one_each(cells[shared], Cells(answers.take(order[shared])))
            if len(clashes):
                one, other = order[shared[clashes[0]]]
                raise InputError(
                    f"Person {shown(index[rows[one]])} answered item {shown(items[columns[one]])} "
                    f"with both {shown(answers.iloc[one])} and {shown(answers.iloc[other])} "
                    f"({len(clashes):,} conflicting in all). Say which counts with from_long's "
                    "repeated='first' or 'last', or for repeated measures pass "
                    "person=['id', 'wave'], or for several raters item=['criterion', 'rater']."
                )
            order = np.delete(order, np.delete(shared, kept))
        starts = starts_of(np.bincount(rows[order], minlength=len(index)))
        given = pd.Series(answers.array.take(order), name=answers.name, copy=False)
        return LongAnswers(
            index, items, starts, columns[order], given, pd.Series(rows, frame.index)
        )

    def _one_each(self, cells: np.ndarray, answers: Cells) -> tuple[np.ndarray, np.ndarray]:
        """Among rows sorted by cell: the one that counts in each, and the pairs that conflict."""
        numbering = {key: k for k, key in enumerate(dict.fromkeys(answers.keys))} | {None: -1}
        meaning = answers.spread([numbering[key] for key in answers.keys], -1, np.intp)
        turn = np.arange(len(cells)) * (-1 if self.repeated == "last" else 1)
        order = np.lexsort((turn, meaning < 0, cells))
        _, first, cell = np.unique(cells, return_index=True, return_inverse=True)
        kept = order[first]
        differs = (meaning >= 0) & (meaning != meaning[kept[cell]]) & (self.repeated == "error")
        return kept, np.column_stack([kept[cell[differs]], np.flatnonzero(differs)])


@dataclass(frozen=True, eq=False, repr=False)
class LazyLongAnswers:
    """What `from_long` makes of a dask DataFrame. Only the items have been read."""

    data: Any
    columns: LongColumns
    levels: pd.Index

    @classmethod
    def of(cls, data: Any, columns: LongColumns) -> "LazyLongAnswers":
        columns.read(data._meta)  # for its errors
        names = [column.name for column in named_columns(data._meta, columns.item, "item")]
        distinct = data[names].map_partitions(pd.DataFrame.drop_duplicates).compute()
        return cls(data, columns, columns.items_in(distinct)[1])

    @property
    def item_covariates(self) -> pd.DataFrame:
        return item_levels(self.levels)

    def __dask_graph__(self) -> Any:
        return self.data.__dask_graph__()

    def compute(self) -> LongAnswers:
        """The same answers, in memory."""
        return self.columns.read(self.data.compute())

    def __repr__(self) -> str:
        return f"<LongAnswers on dask: {len(self.levels):,} items>"


def named_columns(frame: pd.DataFrame, names: Any, option: str) -> list[pd.Series]:
    """The columns that an option names, which may be one or several."""
    is_several = isinstance(names, list) or (isinstance(names, tuple) and names not in frame)
    columns = [named_column(name, [frame], option) for name in (names if is_several else [names])]
    if not columns:
        raise InputError(f"{option} must name at least one column.")
    return columns


def _refuse_stray_spaces(labels: pd.Index, where: str) -> None:
    """They would split a person or a rater in two. Letter case may be meant, as in a hashed ID."""
    texts = (
        [] if labels.dtype.kind in "iufb" else [x for x in labels.tolist() if isinstance(x, str)]
    )
    if padded := [text for text in texts if text != text.strip()]:
        counts = Counter(map(str.strip, texts))
        if twice := [text for text in padded if counts[text.strip()] > 1]:
            raise InputError(
                f"{where} has {twice[0]!r} beside labels that differ from it only in spaces. "
                "Remove them with .str.strip()."
            )


def _numbered(frame: pd.DataFrame, names: Any, option: str) -> tuple[np.ndarray, pd.Index]:
    """Each row's place among the combinations of these columns, and those combinations."""
    columns = named_columns(frame, names, option)
    numbers = np.zeros(len(frame), np.intp)
    for column in columns:
        own, distinct = pd.factorize(column)
        if count := np.count_nonzero(own < 0):
            raise InputError(
                f"The {option} column {shown(column.name)} is missing in {count:,} of the rows. "
                "Fill it in, or drop those rows."
            )
        _refuse_stray_spaces(distinct, f"The {option} column {shown(column.name)}")
        numbers = own if column is columns[0] else pd.factorize(numbers * len(distinct) + own)[0]
    numbers = numbers.astype(np.int32)
    first = np.flatnonzero(np.diff(np.maximum.accumulate(numbers), prepend=-1))
    labels = [column.take(first) for column in columns]
    return numbers, pd.MultiIndex.from_arrays(labels) if len(labels) > 1 else pd.Index(labels[0])
