"""The groups that rows belong to, such as the people of a study with several waves."""

import re
from collections.abc import Collection
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from latentscore.data.formula.grammar import parse_formula
from latentscore.data.messages import shown
from latentscore.data.tables.cells import Cells, key_of
from latentscore.data.tables.frames import named_column
from latentscore.data.tables.table import Table, numbered_labels
from latentscore.exceptions import InputError

_RANDOM = re.compile(r"(?P<terms>[^|]+)\|\s*(?:`(?P<quoted>[^`]+)`|(?P<name>[\w.]+))")


class RandomFormula(NamedTuple):
    slopes: str
    group: str

    @classmethod
    def of(cls, text: Any) -> "RandomFormula":
        """Read "1 + time | id", which may stand in brackets or after a tilde."""
        bare = text.strip().removeprefix("~").strip() if isinstance(text, str) else ""
        bare = bare[1:-1].strip() if bare.startswith("(") and bare.endswith(")") else bare
        if not (match := _RANDOM.fullmatch(bare)):
            raise InputError(
                f"random must be a formula such as '1 | school' or '1 + time | id', not "
                f"{shown(text)}. It takes one grouping column, so nested and crossed groups and "
                "'||' are not supported. Put `backticks` around a name that holds spaces or signs."
            )
        if re.match(r"\s*(0|-\s*1)\b", match["terms"]):
            raise InputError(f"random={shown(text)} needs its intercept. Start it with '1 +'.")
        parse_formula(match["terms"])
        return cls(match["terms"].strip(), match["quoted"] or match["name"])


def with_index_as_covariates(table: Table, group: str | None) -> Table:
    """Rows that are labelled by their group, as from `to_wide`, have their occasion there too."""
    index, others = table.X.index, table.covariates
    if group is None or group not in index.names:
        return table
    known = {*table.X.columns, *(() if others is None else others.columns)}
    if group in known:
        return table
    levels = index.to_frame()[[x for x in index.names if isinstance(x, str) and x not in known]]
    return replace(table, covariates=levels if others is None else others.assign(**levels))


class Groups(NamedTuple):
    """For each row of a table."""

    numbers: np.ndarray  # equal for equal labels, in any partition
    labels: pd.Series
    columns: pd.DataFrame  # all but the items, among which a time can be looked up

    @classmethod
    def of(cls, table: Table, name: str, items: Collection[Any]) -> "Groups | None":
        """None if the table has no such column."""
        others = table.X.loc[:, [column not in items for column in table.X.columns]]
        frames = [frame for frame in (table.covariates, others) if frame is not None]
        columns = {
            str(column): values.array.copy()
            for frame in reversed(frames)
            for column, values in frame.items()
        }
        if name not in columns:
            return None
        frame = pd.DataFrame(columns, table.X.index.copy(), copy=False)
        return cls(numbered_labels(frame[name], shown(name), "group"), frame[name], frame)

    @classmethod
    def numbered(cls, numbers: np.ndarray) -> "Groups":
        return cls(numbers, pd.Series(numbers), pd.DataFrame(index=range(len(numbers))))

    def column(self, name: Any) -> pd.Series:
        return named_column(str(name), [self.columns], "time")

    def rows_at(self, name: Any, values: list[Any], rows: np.ndarray) -> np.ndarray:
        """Whether a column has each of these values, with shape (rows, values)."""
        cells = Cells(self.column(name).iloc[rows])
        keys = list(map(key_of, cells.distinct))
        found = [[key == key_of(value) for key in keys] for value in values]
        return np.column_stack([cells.spread(own, False, bool) for own in found])
