"""The arguments of a call as one table: answers, covariates, weights and the survey's design."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd

from latentscore.data.coded import is_mostly_empty
from latentscore.data.messages import shown
from latentscore.data.tables.cells import Cells, label_of
from latentscore.data.tables.frames import aligned, as_array, as_frame, named_column
from latentscore.data.tables.identifiers import check_identifiers
from latentscore.data.tables.long_answers import LongAnswers
from latentscore.data.tables.survey import joined, survey_design
from latentscore.exceptions import InputError

_WHOLE = re.compile(r"0|-?[1-9][0-9]{0,17}")


@dataclass(frozen=True, eq=False)
class Table:
    """The user's data with its rows aligned; build one with `as_table`.

    Attributes
    ----------
    X : DataFrame
    covariates : DataFrame or None
    weights : ndarray of float64 or None
    clusters : ndarray of int64 or None
    reserved : tuple
        Names of the columns that gave the weights and the survey's design.
    unnamed_X, unnamed_covariates : bool
        Whether that part came as an array, whose columns are matched by position.
    is_long : bool
        Whether `X` came from `from_long`, so that every column is an item, in no order.
    survey : structured ndarray or None
        Each row's `stratum`, or its replicates' `factors` and their stated `scale`.
    sparse : LongAnswers or None
        The answers, if they are too few for a wide table. `X` then has no columns.
    """

    X: pd.DataFrame
    covariates: pd.DataFrame | None = None
    weights: np.ndarray | None = None
    clusters: np.ndarray | None = None
    reserved: tuple[Any, ...] = ()
    unnamed_X: bool = False
    unnamed_covariates: bool = False
    is_long: bool = False
    survey: np.ndarray | None = None
    sparse: LongAnswers | None = None

    @property
    def columns(self) -> pd.Index:
        """The names in `X`, or those that it would have."""
        return self.X.columns if self.sparse is None else self.sparse.names


def as_table(
    X: Any,
    covariates: Any = None,
    sample_weight: Any = None,
    cluster: Any = None,
    strata: Any = None,
    replicate_weights: Any = None,
    replicate_scale: Any = None,
) -> Table:
    """Convert and align answers, covariates, weights and clusters.

    pandas objects are aligned with a pandas `X` by label; everything else goes by position.

    Parameters
    ----------
    X, covariates : DataFrame (pandas or polars), 2-D array, list of rows or mapping of columns
    sample_weight : 1-D array-like, or the name of a column of `covariates` or `X`
    cluster, strata, replicate_weights : the same, or several columns as a table or a list of names
    replicate_scale : float

    Examples
    --------
    >>> as_table([[1, 2], [2, 1]], sample_weight=[1, 3]).weights
    array([1., 3.])
    """
    labelled, is_long = isinstance(X, pd.DataFrame), isinstance(X, LongAnswers)
    is_sparse = is_long and (is_mostly_empty(len(X.items), X.shape) or not len(X))
    frame, unnamed = (pd.DataFrame(index=X.index), False) if is_sparse else as_frame(X, "X")
    others, unnamed_others = None, False
    if covariates is not None:
        others, unnamed_others = as_frame(covariates, "covariates")
        if unnamed_others:
            others.columns = [f"x{k}" for k in range(others.shape[1])]
        elif is_long:
            others = X.of_people(others, "covariates")
        by_label = labelled and isinstance(covariates, pd.DataFrame)
        others = aligned(others, frame.index, "covariates", by_label)
        if covariates is not X:
            check_identifiers(frame, others)

    reserved: list[Any] = []

    def columns(value: Any, option: str) -> list[pd.Series]:
        if names := column_names(value, chain(frame, () if others is None else others)):
            reserved.extend(names)
            return [named_column(name, [others, frame], option) for name in names]
        if is_long and isinstance(value, pd.Series | pd.DataFrame):
            value = X.of_people(value, option)
        by_label = labelled and isinstance(value, pd.Series | pd.DataFrame)
        table = aligned(_as_columns(value, option), frame.index, option, by_label)
        return [table] if table.ndim == 1 else [column for _, column in table.items()]

    def labels(value: Any, option: str, unit: str) -> np.ndarray | None:
        if value is None:
            return None
        return joined([numbered_labels(own, option, unit) for own in columns(value, option)])

    weights = replicates = None
    if sample_weight is not None:
        weights = _weights(_only(columns(sample_weight, "sample_weight")), "sample_weight")
    if replicate_weights is not None:
        found = columns(replicate_weights, "replicate_weights")
        replicates = np.array([_weights(c, f"Replicate weight {shown(c.name)}") for c in found]).T
    design = labels(cluster, "cluster", "cluster"), labels(strata, "strata", "stratum")
    clusters, survey = survey_design(weights, *design, replicates, replicate_scale)
    return Table(
        frame,
        others,
        weights,
        clusters,
        tuple(reserved),
        unnamed,
        unnamed_others,
        is_long,
        survey,
        X if is_sparse else None,
    )


def column_names(value: Any, known: Iterable[Any]) -> list[str]:
    """The columns that an option names; none if it holds people's own values."""
    if isinstance(value, str):
        return [value]
    if not isinstance(value, list | tuple | pd.Index) or not all(isinstance(x, str) for x in value):
        return []
    return list(value) if len(set(value)) == len(value) and {*known} & {*value} else []


def _as_columns(values: Any, option: str) -> pd.Series | pd.DataFrame:
    if isinstance(values, pd.Series):
        return values
    array = values if hasattr(values, "columns") else as_array(values)
    if len(array.shape) == 1:
        return pd.Series(array, name=option)
    if len(array.shape) != 2 or not array.shape[1]:
        raise InputError(
            f"{option} must hold one value for each person, or name a column, "
            f"but its shape is {array.shape}."
        )
    return as_frame(array, option)[0]


def _only(columns: list[pd.Series]) -> pd.Series:
    if len(columns) > 1:
        raise InputError(
            "sample_weight must hold one value for each person, or name a column, but it has "
            f"{len(columns):,} columns. A survey's further weights are its replicate_weights."
        )
    return columns[0]


def _weights(column: pd.Series, what: str) -> np.ndarray:
    cells = Cells(column)
    weights = np.array(cells.numbers)
    wrong = ~(np.isfinite(weights) & (weights >= 0))
    if wrong.any():
        raise InputError(
            f"{what} is negative, missing or not a number in {wrong.sum():,} of the rows, "
            f"such as {cells.first(wrong)}. Give those people a weight (0 leaves them out)."
        )
    return weights


def numbered_labels(column: pd.Series, name: str = "cluster", unit: str = "cluster") -> np.ndarray:
    # Whole numbers stand for themselves and other labels for their hash, so that partitions agree
    # without talking to each other.
    if isinstance(column.dtype, np.dtype) and column.dtype.kind == "i":
        return column.to_numpy(np.int64, copy=True)
    cells = Cells(column)
    labels = [label_of(value) for value in cells.distinct]
    labels = [int(x) if isinstance(x, str) and _WHOLE.fullmatch(x) else x for x in labels]
    absent = cells.spread([label == "" for label in labels], True, bool)
    if absent.any():
        raise InputError(
            f"{name} is missing in {absent.sum():,} of the rows. Give each of those people a "
            f"{unit}, or drop the rows."
        )
    hashes = pd.util.hash_array(np.array([str(label) for label in labels], dtype=object))
    ids = [
        label if isinstance(label, int) and abs(label) < 2**63 else hashed
        for label, hashed in zip(labels, hashes.view(np.int64).tolist(), strict=True)
    ]
    return cells.spread(ids, 0, np.int64)
