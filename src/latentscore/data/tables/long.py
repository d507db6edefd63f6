"""Long data, with a row for each answer."""

from typing import Any

import numpy as np
import pandas as pd

from latentscore.data.limits import MAX_ITEMS, check_limit
from latentscore.data.messages import shown
from latentscore.data.tables.cells import Cells
from latentscore.data.tables.long_answers import LongAnswers
from latentscore.data.tables.table import as_frame, named_column, plain_name
from latentscore.exceptions import InputError


def from_long(
    data: Any, person: Any = "person", item: Any = "item", answer: Any = "answer"
) -> LongAnswers:
    """Take a row for each answer, in a form that every call accepts as `X`.

    Results have a row for each person, in the order in which people first appear. Covariates,
    weights and clusters go by the person's label: in their index, or in a column of the same name.
    They may also be columns taken from `data`.

    Parameters
    ----------
    data : DataFrame
    person, item : name or list of names
        Several `item` columns, such as ``["criterion", "rater"]``, make an item of each
        combination, named by a tuple. They are then categorical item covariates.
    answer : name
        An answer that is repeated counts once; two different ones are an error.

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
    frame = as_frame(data, "data")[0]
    wide, items, rows = _widened(frame, person, item, answer)
    levels = {str(x): pd.Categorical(items.get_level_values(k)) for k, x in enumerate(items.names)}
    return LongAnswers(wide, pd.DataFrame(levels, wide.columns), pd.Series(rows, frame.index))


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
    return _widened(as_frame(long, "long")[0], person, item, answer)[0]


def _widened(
    frame: pd.DataFrame, person: Any, item: Any, answer: Any
) -> tuple[pd.DataFrame, pd.Index, np.ndarray]:
    """The wide table, its items' levels, and each long row's place among its people."""
    (rows, index), (columns, items) = (
        _numbered(frame, person, "person"),
        _numbered(frame, item, "item"),
    )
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
            f"Person {shown(index[rows[one]])} answered item {shown(items[columns[one]])} with "
            f"both {shown(answers.iloc[one])} and {shown(answers.iloc[other])} ({clash.sum():,} "
            "conflicting in all). Keep one answer, or for repeated measures pass "
            "person=['id', 'wave'], or for several raters item=['criterion', 'rater']."
        )
    values = answers.to_numpy() if isinstance(answers.dtype, np.dtype) else answers.array
    if isinstance(values, np.ndarray) and values.dtype.kind in "iuf" and (source < 0).any():
        wide = pd.DataFrame(np.append(values, np.nan)[source].T)
    else:
        taken = (pd.api.extensions.take(values, places, allow_fill=True) for places in source)
        wide = pd.DataFrame(dict(enumerate(taken)), index=range(len(index)))
    wide.index, wide.columns = index, pd.Index(list(map(plain_name, items)), tupleize_cols=False)
    return wide, items, rows


def _numbered(frame: pd.DataFrame, names: Any, option: str) -> tuple[np.ndarray, pd.Index]:
    """Each row's place among the combinations of these columns, and those combinations."""
    is_several = isinstance(names, list) or (isinstance(names, tuple) and names not in frame)
    columns = [named_column(name, [frame], option) for name in (names if is_several else [names])]
    if not columns:
        raise InputError(f"{option} must name at least one column.")
    numbers = np.zeros(len(frame), np.intp)
    for column in columns:
        own, distinct = pd.factorize(column)
        if count := np.count_nonzero(own < 0):
            raise InputError(
                f"The {option} column {shown(column.name)} is missing in {count:,} of the rows. "
                "Fill it in, or drop those rows."
            )
        numbers = pd.factorize(numbers * len(distinct) + own)[0]
    first = np.flatnonzero(np.diff(np.maximum.accumulate(numbers), prepend=-1))
    labels = [column.take(first) for column in columns]
    return numbers, pd.MultiIndex.from_arrays(labels) if len(labels) > 1 else pd.Index(labels[0])
