"""Answers that came with a row for each, as the X of any call."""

from dataclasses import dataclass
from typing import Any

import pandas as pd

from latentscore.data.messages import listed, shown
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

    _wide: pd.DataFrame
    item_covariates: pd.DataFrame
    _rows: pd.Series  # each long row's place among the people

    @property
    def index(self) -> pd.Index:
        return self._wide.index

    @property
    def shape(self) -> tuple[int, int]:
        return self._wide.shape

    def __len__(self) -> int:
        return len(self._wide)

    def __repr__(self) -> str:
        return "<LongAnswers: {:,} people, {:,} items>".format(*self.shape)

    def to_wide(self) -> pd.DataFrame:
        """A row for each person and a column for each item."""
        return self._wide.copy()

    def of_people(self, part: Any, what: str) -> Any:
        """The rows of a pandas object for these people, whom it names in columns or its index.

        It may hold other people too, or be some columns of the long data.
        """
        names = list(self.index.names)
        if isinstance(part, pd.DataFrame) and set(names) <= set(part.columns):
            part = part.set_index(names)
        elif part.index.names != names and part.index.equals(self._rows.index):
            part = part.set_axis(self.index.take(self._rows.to_numpy()))
        if not part.index.is_unique:
            people = pd.Series(part.index.factorize()[0])
            rows = pd.concat([people, part.reset_index(drop=True)], axis=1, ignore_index=True)
            part = part[~rows.duplicated().to_numpy()]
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
