"""Any kind of table as a pandas frame, and finding its columns and rows."""

from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import is_list_like
from scipy.sparse import issparse

from latentscore.data.messages import listed, shown, unknown_name
from latentscore.data.tables.cells import plain_name
from latentscore.data.tables.long_answers import LongAnswers
from latentscore.exceptions import InputError

# Row labels are no safe key: reading a file or resetting an index numbers the rows afresh.
_JOIN = "Merge them on a column that identifies each person, and take both from the result."


def as_frame(data: Any, what: str) -> tuple[pd.DataFrame, bool]:
    """`data` as a pandas frame, and whether its columns came without names."""
    if isinstance(data, pd.DataFrame):
        return _with_plain_names(data), False
    if isinstance(data, LongAnswers):
        return data.to_wide(), False
    if type(data).__module__.startswith("polars") and hasattr(data, "get_columns"):
        return pd.DataFrame({part.name: _from_polars(part) for part in data.get_columns()}), False
    if hasattr(data, "column_names") and hasattr(data, "to_pandas"):  # an Arrow table
        return data.to_pandas(), False
    if hasattr(data, "__dask_graph__"):  # numpy would fetch every row, and drop the labels
        raise InputError(
            f"{what} is a dask collection, but this needs it in memory. Pass {what}.compute(), or "
            "a sample of it. The estimators take a dask DataFrame."
        )
    if issparse(data):
        raise InputError(
            f"{what} is a sparse matrix, in which a zero could be an answer or a gap. "
            f"Pass dense data, such as {what}.toarray(), with NaN for what is missing."
        )
    if isinstance(data, Mapping) and data and not any(map(is_list_like, data.values())):
        data = [data]  # one person, typed by hand
    is_rows = isinstance(data, list | tuple) and len(data) > 0
    records = is_rows and all(isinstance(row, Mapping | pd.Series) for row in data)
    if records or isinstance(data, Mapping) or getattr(getattr(data, "dtype", 0), "names", None):
        try:
            return _with_plain_names(pd.DataFrame(data)), False
        except (ValueError, TypeError) as error:
            raise InputError(f"{what} cannot be read as a table: {error}.") from error
    array = as_array(data)
    if array.ndim != 2:
        raise InputError(_not_a_table(data, array.ndim, what))
    if array.dtype.kind == "c":
        raise InputError(f"Complex data not supported: {what} must hold real numbers or labels.")
    return pd.DataFrame(array, copy=False), True


def positions_of(names: list[Any], frame: Any) -> list[int]:
    """Where each name is among the columns of a frame or a `Table`; -1 if it is not there."""
    columns = frame.columns.tolist()
    places = {name: k for k, name in enumerate(columns)}
    if len(places) < len(columns):
        repeated = {name for k, name in enumerate(columns) if places[name] != k}
        if wanted := [name for name in dict.fromkeys(names) if name in repeated]:
            raise InputError(
                f"More than one column is named {listed(wanted)}. Rename or drop the repeats."
            )
    return [places.get(name, -1) for name in names]


def named_column(name: Any, frames: list[pd.DataFrame | None], option: str) -> pd.Series:
    """The column of that name in the first frame that has it."""
    present = [frame for frame in frames if frame is not None]
    for frame in present:
        if isinstance(name, Hashable) and (place := positions_of([name], frame)[0]) >= 0:
            return frame.iloc[:, place]
    known = [column for frame in present for column in frame.columns]
    raise unknown_name(name, known, option, "a column")


def _with_plain_names(frame: pd.DataFrame) -> pd.DataFrame:
    columns = frame.columns
    if columns.inferred_type in ("string", "integer", "empty") and not columns.hasnans:
        return frame
    names = pd.Index([plain_name(name) for name in columns], dtype=object, tupleize_cols=False)
    return frame.set_axis(names, axis=1)


def _from_polars(column: Any) -> Any:
    # polars' own to_pandas needs pyarrow.
    if hasattr(column.dtype, "categories") and type(column.dtype).__name__ == "Enum":
        return pd.Categorical(column.to_list(), column.dtype.categories.to_list(), ordered=True)
    if column.dtype.is_integer() or column.dtype.is_float():
        return column.to_numpy()
    return pd.Series(column.to_list(), dtype=object)


def as_array(data: Any) -> np.ndarray:
    if isinstance(data, np.ma.MaskedArray):
        numeric = data.dtype.kind in "biuf"
        return np.asarray(np.ma.filled(data.astype(float if numeric else object), np.nan))
    try:
        array = np.asarray(data)
    except ValueError as error:
        raise InputError("The rows differ in length. Fill the gaps with None or NaN.") from error
    # numpy turns the numbers in a list into text if one cell is text.
    return np.array(data, dtype=object) if array.dtype.kind in "US" else array


def _not_a_table(data: Any, dimensions: int, what: str) -> str:
    start = f"{what} must be a 2-D table with a row for each person"
    if dimensions != 1:
        found = f"{dimensions}-D" if dimensions else f"a {type(data).__name__}"
        return f"{start}, but it is {found}. Read files with pandas first, and pass the frame."
    if what == "covariates":
        return f"{start}, but it is 1-D. For one covariate pass data[['age']], with two brackets."
    return f"{start}, but it is 1-D. Reshape your data: for one person pass X.iloc[[0]] or [row]."


def aligned(part: Any, index: pd.Index, what: str, by_label: bool = True, to: str = "X") -> Any:
    """`part`, which the user calls `what`, in the order of the `index` of the table `to`."""
    if len(part) != len(index):
        raise InputError(f"{to} has {len(index):,} rows and {what} has {len(part):,}. {_JOIN}")
    if not by_label or part.index.equals(index):
        return part
    by_position = (
        f"{_JOIN} Only if they already hold the same people in the same order, use "
        f"{what}.set_axis({to}.index)."
    )
    for labels in (index, part.index):
        if not labels.is_unique:
            raise InputError(
                f"{to} and {what} have different indexes, and the label "
                f"{shown(labels[labels.duplicated()][0])} is repeated, so their rows cannot be "
                f"matched. {by_position}"
            )
    places = part.index.to_flat_index().get_indexer(index.to_flat_index())
    if (places < 0).any():
        raise InputError(
            f"The index of {what} lacks these labels of {to}: {listed(index[places < 0], 5)}. "
            f"Rows are matched by label. {by_position}"
        )
    return part.take(places)
