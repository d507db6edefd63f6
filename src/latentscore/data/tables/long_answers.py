"""Answers that came with a row for each, as the X of any call."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from latentscore.data.coded import check_cells, spans, starts_of
from latentscore.data.messages import listed, shown
from latentscore.data.tables.cells import plain_name
from latentscore.exceptions import InputError


@dataclass(frozen=True, eq=False, repr=False)
class LongAnswers:
    """What `from_long` returns.

    Attributes
    ----------
    index : pandas.Index
        The people's labels.
    item_covariates : DataFrame
        A row for each item, with its level in each of the columns that name it.
    """

    index: pd.Index
    levels: pd.Index  # of the items, in the user's columns
    starts: np.ndarray  # of each person's answers, as in `Listed`
    items: np.ndarray
    answers: pd.Series  # as given, and so perhaps blank
    _rows: pd.Series  # each long row's place among the people; -1 for an empty row

    @cached_property
    def names(self) -> pd.Index:
        """The items' names."""
        return item_names(self.levels)

    @cached_property
    def item_covariates(self) -> pd.DataFrame:
        return item_levels(self.levels)

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.index), len(self.levels)

    def __len__(self) -> int:
        return len(self.index)

    def __repr__(self) -> str:
        return "<LongAnswers: {:,} people, {:,} items>".format(*self.shape)

    def without_rows(self) -> "LongAnswers":
        """For a part of the long data, whose index another table could match by chance."""
        return replace(self, _rows=self._rows.iloc[:0])

    def to_wide(self) -> pd.DataFrame:
        """A row for each person and a column for each item."""
        check_cells(len(self.items), self.shape)
        return self.window(np.arange(len(self)), np.arange(len(self.levels)))

    def window(self, people: np.ndarray, items: np.ndarray) -> pd.DataFrame:
        """These rows and columns of the wide table."""
        counts, column = np.diff(self.starts)[people], np.full(len(self.levels), -1)
        places = spans(self.starts[people], counts)
        column[items] = np.arange(len(items))
        source = np.full((len(items) + 1, len(people)), -1)  # the last row takes the other items
        source[column[self.items[places]], np.arange(len(people)).repeat(counts)] = places
        source, answers = source[:-1], self.answers
        values = answers.to_numpy() if isinstance(answers.dtype, np.dtype) else answers.array
        if isinstance(values, np.ndarray) and values.dtype.kind in "iuf" and len(values):
            taken = values[source]
            wide = pd.DataFrame(
                (np.where(source < 0, np.nan, taken) if (source < 0).any() else taken).T
            )
        else:
            columns = (pd.api.extensions.take(values, own, allow_fill=True) for own in source)
            wide = pd.DataFrame(dict(enumerate(columns)), index=range(len(people)))
        wide.index, wide.columns = self.index[people], self.names[items]
        return wide

    @cached_property
    def _by_item(self) -> tuple[np.ndarray, np.ndarray]:
        counts = np.bincount(self.items, minlength=len(self.levels))
        return np.argsort(self.items, kind="stable"), starts_of(counts)

    def places_of(self, item: int) -> np.ndarray:
        """Where one item's answers are."""
        order, starts = self._by_item
        return order[starts[item] : starts[item + 1]]

    def column(self, item: int) -> pd.Series:
        """One item's answers."""
        return pd.Series(self.answers.array.take(self.places_of(item)), name=self.names[item])

    def of_people(self, part: Any, what: str) -> Any:
        """The rows of a pandas object for these people, whom it names in columns or its index.

        It may hold other people too, or be some columns of the long data.
        """
        names = list(self.index.names)
        if isinstance(part, pd.DataFrame) and set(names) <= set(part.columns):
            part = part.set_index(names)
        elif part.index.names != names and part.index.equals(self._rows.index):
            rows = self._rows.to_numpy()
            part = part[rows >= 0].set_axis(self.index.take(rows[rows >= 0]))
        if not part.index.is_unique:
            people = pd.Series(part.index.factorize()[0])
            both = pd.concat([people, part.reset_index(drop=True)], axis=1, ignore_index=True)
            part = part[~both.duplicated().to_numpy()]
        places = part.index.to_flat_index()
        if len(twice := places[places.duplicated() & places.isin(self.index.to_flat_index())]):
            raise InputError(
                f"{what} has rows that differ for the person {shown(twice[0])}. Keep only the "
                "columns that describe a person."
            )
        part, places = part[~places.duplicated()], places.drop_duplicates()
        found = places.get_indexer(self.index.to_flat_index())
        if (found < 0).any():
            raise InputError(
                f"{what} has no row for the people {listed(self.index[found < 0], 5)}. With "
                f"from_long it names them in its index, or in a column {listed(names)}."
            )
        return part.take(found).set_axis(self.index)


def item_names(levels: pd.Index) -> pd.Index:
    return pd.Index(list(map(plain_name, levels.tolist())), tupleize_cols=False)


def item_levels(levels: pd.Index) -> pd.DataFrame:
    columns = {
        str(x): pd.Categorical(levels.get_level_values(k)) for k, x in enumerate(levels.names)
    }
    return pd.DataFrame(columns, item_names(levels))
