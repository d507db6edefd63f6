"""Check the pairing of rows against an ID that both tables hold."""

from typing import Any

import numpy as np
import pandas as pd

from latentscore.data.messages import shown
from latentscore.data.tables.cells import Cells, holds_numbers
from latentscore.exceptions import InputError

_MOST_RATINGS, _MOST_AGES = 11, 120


def check_identifiers(X: pd.DataFrame, covariates: pd.DataFrame) -> None:
    """Refuse aligned tables that disagree on an ID, be it a column or a named index."""
    theirs = {*covariates.columns.tolist(), *covariates.index.names}
    names = [name for name in (*X.columns.tolist(), *X.index.names) if name in theirs]
    for name in dict.fromkeys(name for name in names if isinstance(name, str)):
        one, other = _column(X, name), _column(covariates, name)
        if _plainly_equal(one, other):
            continue
        numbering: dict[Any, int] = {None: -1}
        left, right = (
            cells.spread([numbering.setdefault(k, len(numbering)) for k in cells.keys], -1, np.intp)
            for cells in (Cells(one), Cells(other))
        )
        differ = (left != right) & (left >= 0) & (right >= 0)
        if differ.any() and _identifies(left, right, list(numbering)):
            row, key = int(differ.argmax()), shown(name)
            raise InputError(
                f"X and covariates both hold {key}, and disagree on it in {differ.sum():,} of the "
                f"rows, first with {shown(one.iloc[row])} and {shown(other.iloc[row])}. If it "
                f"identifies people, join the tables on it, as in data = X.merge(covariates, "
                f"on={key}, validate='many_to_one'), and take both from data. If not, drop it "
                "from one of them."
            )


def _column(frame: pd.DataFrame, name: str) -> pd.Series:
    names = frame.columns.tolist()
    if name in names:
        return frame.iloc[:, names.index(name)]
    return frame.index.get_level_values(frame.index.names.index(name)).to_series()


def _plainly_equal(one: pd.Series, other: pd.Series) -> bool:
    if holds_numbers(one.dtype) and holds_numbers(other.dtype) and one.dtype != other.dtype:
        return np.array_equal(Cells(one).numbers, Cells(other).numbers, equal_nan=True)
    return one.array.equals(other.array)


def _identifies(left: np.ndarray, right: np.ndarray, keys: list[Any]) -> bool:
    """Whether these are IDs, and not a covariate that one table has recoded."""
    distinct = min(len(np.unique(left)), len(np.unique(right)))
    is_measured = any(isinstance(key, float) for key in keys)
    if np.array_equal(np.sort(left), np.sort(right)):
        return distinct > min(_MOST_RATINGS, len(left) - 1)
    return not is_measured and distinct > max(_MOST_RATINGS, min(0.9 * len(left), _MOST_AGES))
