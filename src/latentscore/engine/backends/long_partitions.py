"""Brings each person's rows of a long dask DataFrame into one partition."""

from collections.abc import Callable
from functools import partial
from typing import Any

import dask.dataframe as dd
import numpy as np
import pandas as pd

from latentscore.data import Table, as_table
from latentscore.data.messages import listed
from latentscore.data.tables.long import LazyLongAnswers, LongColumns
from latentscore.engine.backends.datasets import UserData
from latentscore.exceptions import InputError

_TURN, _ROW_BITS = "latentscore-turn", 40


def by_person(data: UserData) -> tuple[UserData, Callable[..., Table]]:
    """The dask arguments with the same people in their partitions, and what reads those."""
    long: LazyLongAnswers = data.X
    frame, columns = long.data, long.columns
    person, item, answer = columns.names_in(frame._meta)
    keys, lazy, local = frame[person], {}, {}

    def shuffled(part: dd.DataFrame) -> dd.DataFrame:
        return part.shuffle(person, npartitions=frame.npartitions, shuffle_method="tasks")

    for name, value in zip(data._fields[1:], data[1:], strict=True):
        if isinstance(value, dd.DataFrame | dd.Series):
            lazy[name] = shuffled(_with_people(value, keys, name))
            continue
        is_names = isinstance(value, list | tuple | pd.Index) and all(
            isinstance(x, str) for x in value
        )
        if np.ndim(value) and not (is_names or isinstance(value, pd.DataFrame | pd.Series)):
            raise InputError(
                f"The people of a dask DataFrame are in no set order, so {name} must name them: "
                "pass a pandas or dask object with their labels."
            )
        local[name] = value
    rows = frame[list(dict.fromkeys(person + item + answer))]
    rows = rows.map_partitions(_with_turns, meta=rows._meta.assign(**{_TURN: np.int64(0)}))
    return UserData(shuffled(rows), **lazy), partial(_table, columns, long.levels, local)


def _with_people(part: Any, keys: dd.DataFrame, name: str) -> dd.DataFrame:
    """With the person's label in columns. It may be in the index, or be that of the long rows."""
    part, person = part.to_frame() if isinstance(part, dd.Series) else part, list(keys.columns)
    if [part.index.name] == person:
        part = part.reset_index(drop=person[0] in part.columns)
    if set(person) <= set(part.columns):
        return part.astype(
            {x: t for x, t in keys.dtypes.items() if t.kind in "iuf"}
        )  # for equal hashes
    if part.npartitions != keys.npartitions:
        raise InputError(f"{name} must name the people in its index or in {listed(person)}.")
    meta = _beside(part._meta, keys._meta, name)
    return dd.map_partitions(_beside, part, keys, name, meta=meta, align_dataframes=False)


def _beside(part: pd.DataFrame, keys: pd.DataFrame, name: str) -> pd.DataFrame:
    if not part.index.equals(keys.index):
        raise InputError(f"{name} must name the people in its index or in {listed(keys.columns)}.")
    return pd.concat([part, keys[keys.columns.difference(part.columns)]], axis=1)


def _with_turns(rows: pd.DataFrame, partition_info: Any = None) -> pd.DataFrame:
    """A shuffle loses the rows' order, which decides between repeated answers."""
    return rows.assign(**{_TURN: (partition_info["number"] << _ROW_BITS) + np.arange(len(rows))})


def _table(
    columns: LongColumns, levels: pd.Index, local: dict[str, Any], rows: pd.DataFrame, *others: Any
) -> Table:
    long = columns.read(rows.sort_values(_TURN), levels).without_rows()
    return as_table(*UserData(long, *others)._replace(**local))
