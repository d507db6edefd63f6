"""Long data, with a row for each answer."""

from typing import Any

import numpy as np
import pandas as pd

from latentscore.data.limits import MAX_ITEMS, check_limit
from latentscore.data.messages import shown
from latentscore.data.tables.cells import Cells
from latentscore.data.tables.table import as_frame, named_column
from latentscore.exceptions import InputError


def to_wide(
    long: Any, person: Any = "person", item: Any = "item", answer: Any = "answer"
) -> pd.DataFrame:
    """Turn a row for each answer into a row for each person and a column for each item.

    People and items keep the order in which they first appear. An answer that is repeated counts
    once; two different answers by one person to one item are an error.

    Parameters
    ----------
    long : DataFrame
    person : name or list of names
        The column that identifies a row of the result. Give several for repeated measures, such
        as ``["id", "wave"]``.
    item, answer : name
        The columns that hold the item and the answer.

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
    frame = as_frame(long, "long")[0]
    names = person if isinstance(person, list) else [person]
    keys = [_identifier(frame, name, "person") for name in names]
    people = pd.MultiIndex.from_arrays(keys) if len(keys) > 1 else pd.Index(keys[0])
    rows, index = people.factorize()
    columns, items = pd.factorize(_identifier(frame, item, "item"))
    check_limit("items", len(items), MAX_ITEMS, "Check that person and item are not swapped.")

    answers = named_column(answer, [frame], "answer")
    cells = Cells(answers)
    numbering = {key: k for k, key in enumerate(dict.fromkeys(cells.keys))} | {None: -1}
    meaning = cells.spread([numbering[key] for key in cells.keys], -1, np.intp)
    given = np.flatnonzero(meaning >= 0)
    source = np.full((len(items), len(index)), -1)
    source[columns[given], rows[given]] = given
    kept = source[columns[given], rows[given]]
    if (clash := meaning[kept] != meaning[given]).any():
        one, other = given[clash][0], kept[clash][0]
        raise InputError(
            f"Person {shown(people[one])} answered item {shown(items[columns[one]])} with both "
            f"{shown(answers.iloc[one])} and {shown(answers.iloc[other])} ({clash.sum():,} "
            "conflicting in all). Keep one answer, or for repeated measures pass "
            "person=['id', 'wave']."
        )
    values = answers.to_numpy() if isinstance(answers.dtype, np.dtype) else answers.array
    taken = (pd.api.extensions.take(values, places, allow_fill=True) for places in source)
    wide = pd.DataFrame(dict(enumerate(taken)), index=range(len(index)))
    wide.index, wide.columns = index.set_names(people.names), pd.Index(items.tolist())
    return wide


def _identifier(frame: pd.DataFrame, name: Any, option: str) -> pd.Series:
    column = named_column(name, [frame], option)
    if count := int(column.isna().sum()):
        raise InputError(
            f"The {option} column {shown(name)} is missing in {count:,} of the rows. "
            "Fill it in, or drop those rows."
        )
    return column
