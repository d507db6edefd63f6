"""A survey's design, as one record for each row: its stratum, or its replicates' factors."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from latentscore.data.checks import is_number
from latentscore.data.messages import shown
from latentscore.exceptions import InputError

_CLEAR = 0.43  # of a row's largest move; no usual scheme has a move near it
UNMOVED = 1e-4
"""A factor this close to 1 differs from it only by the rounding of a file's weights."""


def joined(labels: Sequence[np.ndarray]) -> np.ndarray:
    """A number for each combination of numbered labels, on which all partitions agree."""
    if len(labels) == 1:
        return labels[0]
    hashes = pd.util.hash_pandas_object(pd.DataFrame(dict(enumerate(labels))), index=False)
    return np.array(hashes).view(np.int64)


def survey_design(
    weights: np.ndarray | None,
    clusters: np.ndarray | None,
    strata: np.ndarray | None,
    replicates: np.ndarray | None,
    scale: Any,
) -> tuple[np.ndarray | None, np.ndarray | None]:
    """The rows' clusters, and their records. `replicates` has a column for each."""
    if replicates is None:
        if scale is not None:
            raise InputError("replicate_scale was given without replicate_weights. Pass both.")
        if strata is None:
            return clusters, None
        nested = None if clusters is None else joined([strata, clusters])
        return nested, strata.view([("stratum", np.int64)])
    if strata is not None:
        raise InputError("replicate_weights already stand for the strata. Leave strata out.")
    if scale is not None and not (is_number(scale) and scale > 0):
        raise InputError(f"replicate_scale must be a positive number, not {shown(scale)}.")
    records = np.empty(
        len(replicates), [("factors", float, replicates.shape[1:]), ("scale", float)]
    )
    records["factors"], records["scale"] = _factors(replicates, weights), scale or np.nan
    return _moved_together(records["factors"]) if clusters is None else clusters, records


def strata_of(records: np.ndarray | None) -> np.ndarray | None:
    """Each row's stratum. Two clusters that the replicates move against each other make one."""
    if records is None:
        return None
    if "stratum" in (records.dtype.names or ()):
        return records["stratum"]
    return np.abs(_moved_together(records["factors"]))


def _factors(replicates: np.ndarray, weights: np.ndarray | None) -> np.ndarray:
    if replicates.shape[1] < 2:
        raise InputError(
            "replicate_weights needs a column for each replicate. Pass a table of them, such as "
            "data.filter(like='W_FSTURWT'), or a list of their names."
        )
    if weights is None:
        return replicates
    if count := np.count_nonzero(replicates[weights == 0].any(axis=1)):
        raise InputError(
            f"{count:,} of the rows have a weight of 0 and replicate_weights above 0. To leave "
            "people out, set both to 0."
        )
    whole = weights[:, None]
    return np.divide(replicates, whole, out=np.ones(replicates.shape), where=whole > 0)


def _moved_together(factors: np.ndarray) -> np.ndarray:
    """Rows that the same replicates raise and lower were sampled as one cluster."""
    moves = factors - 1
    clear = np.maximum(_CLEAR * np.abs(moves).max(axis=1, keepdims=True), UNMOVED)
    codes = pd.util.hash_array(1 + np.arange(factors.shape[1])).view(np.int64)
    return ((moves > clear).view(np.int8) - (moves < -clear).view(np.int8)) @ codes
