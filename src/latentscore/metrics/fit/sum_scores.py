"""Item fit among people with the same sum score."""

from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse import csr_array
from scipy.special import chdtrc

from latentscore.data.limits import check_limit
from latentscore.engine.backends.threads import serial_blas
from latentscore.exceptions import InputError
from latentscore.metrics.respondents import Respondents
from latentscore.model import Status
from latentscore.results.labels import item_index
from latentscore.results.sums import SumScores, require_categorical

_LEAST_EXPECTED = 1.0
_MOST_SUM_SCORES = 2500
_ADVICE = "metrics.item_fit has no such limit."


def s_x2(
    model: Any,
    X: Any = None,
    covariates: Any = None,
    *,
    sample_weight: Any = None,
    cluster: Any = None,
    strata: Any = None,
) -> pd.DataFrame:
    """The S-X² item fit test of Orlando and Thissen (2000), and of Kang and Chen (2008).

    It compares the answers of people with each sum score with those that the model expects, over
    their covariates and classes. Neighbouring cells are merged until each expects one person. For
    people whom the model was not fitted to, its parameters count as known.

    Parameters
    ----------
    model : fitted estimator
    X, covariates, sample_weight, cluster, strata : optional
        As for `item_fit`. Everyone must have answered every item, or none.

    Returns
    -------
    DataFrame
        A row for each item, with ``s_x2``, ``df``, ``p_value`` and ``rmsea``. The last two are NaN
        if no degrees of freedom are left.

    Examples
    --------
    >>> from latentscore import TwoPL, metrics, simulate
    >>> model = TwoPL().fit(simulate.pooled_studies(random_state=0).X)
    >>> list(metrics.s_x2(model).columns)
    ['s_x2', 'df', 'p_value', 'rmsea']
    """
    people = Respondents.of(model, X, covariates, sample_weight, cluster, strata)
    calibration, rows = people.calibration, people.rows
    core, codes = calibration.model, people.by_item(rows)
    require_categorical(calibration, range(len(core.items)), "S-X²", _ADVICE)
    if codes.min() < 0:
        incomplete = (codes < 0).any(axis=0)
        raise InputError(
            f"S-X² groups people by their sum score, and {incomplete.sum():,} of them have none, "
            "because of missing answers. Use metrics.item_fit, which allows for them."
        )
    n_sums = sum(max(item.points) for item in core.items) + 1
    check_limit("sum scores for S-X²", n_sums, _MOST_SUM_SCORES, _ADVICE)
    # Sampling weights add up to Kish's effective sample size.
    weights = people.weights[rows] * (people.weights.sum() / people.variance_weights.sum())
    with serial_blas():
        joint = SumScores(
            core, range(len(core.items)), people.sample.design[rows], weights
        ).by_answer()
    # The table adds up over classes and covariates, so it can absorb only one set of parameters.
    table = core.table
    counted = (table.status == int(Status.FREE)) & (table.column == 0) & (table.latent_class == 0)
    counted &= X is None or people.were_fitted()
    n_parameters = np.bincount(table.item + 1, counted)[1:].astype(int)
    ties = [(row, *dict(tie)) for row, tie in table.ties.items() if not row.latent_class]
    if sharing := list({row.item for rows in ties for row in rows}):
        n_parameters[sharing] = n_parameters[sharing].mean()  # any of them could hold the free ones
    sums = codes.sum(axis=0, dtype=np.intp)
    for item, own in zip(core.items, codes, strict=True):
        if item.right:  # its points are not its codes
            sums += np.take(item.points, own) - own
    each = None if (weights == 1).all() else weights  # counting is twice as quick as adding
    chi2, df = np.zeros(len(joint)), np.zeros(len(joint), int)
    effects, p_values = np.ones(len(joint)), np.empty(len(joint))
    for width in {table.shape[1] for table in joint.values()}:
        items = [index for index, table in joint.items() if table.shape[1] == width]
        expected, cells = np.array([joint[index] for index in items]), sums * width
        counts = [np.bincount(cells + codes[index], each, n_sums * width) for index in items]
        observed = np.reshape(counts, expected.shape)
        expected *= (observed.sum(axis=2) / np.maximum(expected.sum(axis=2), 1e-300))[..., None]
        # The lowest and the highest sum leave no choice of answer.
        chi2[items], free, merged = _pearson(observed[:, 1:-1].T, expected[:, 1:-1].T)
        df[items] = np.maximum(free - n_parameters[items], 0)
        p_values[items] = chdtrc(np.where(df[items] > 0, df[items], np.nan), chi2[items])
        if people.clusters is None:
            continue
        clusters = people.clusters.of_row[rows]
        shape = (clusters.max() + 1, n_sums, width)
        for index, own, targets in zip(items, expected[:, 1:-1], merged.T, strict=True):
            places = np.ravel_multi_index((clusters, sums, codes[index]), shape)
            tables = np.bincount(places, weights, np.prod(shape)).reshape(shape)[:, 1:-1]
            parts = _whitened(tables, own, targets, core.items[index].points, n_parameters[index])
            effects[index], p_values[index] = people.clusters.corrected(
                chi2[index], df[index], parts
            )
    left = np.where(df > 0, df, np.nan)
    rmsea = np.sqrt(np.maximum(chi2 - left * effects, 0) / (left * (weights.sum() - 1)))
    columns = {"s_x2": chi2 / effects, "df": df, "p_value": p_values, "rmsea": rmsea}
    return pd.DataFrame(columns, item_index(calibration.schema))


def _whitened(
    tables: np.ndarray, expected: np.ndarray, merged: np.ndarray, points: Any, n_parameters: int
) -> np.ndarray:
    """Each cluster's Pearson residuals, less what the item's parameters would take up.

    All tables end in (sum scores, answers), and `merged` numbers their cells.
    """
    shares, cells = (
        expected / np.maximum(expected.sum(axis=1, keepdims=True), 1e-300),
        merged.ravel(),
    )
    merging = csr_array((np.ones(len(cells)), (cells, range(len(cells)))))
    sds = np.sqrt(np.maximum(merging @ expected.ravel(), 1e-300))[:, None]

    def residuals(counts: np.ndarray) -> np.ndarray:
        apart = counts - shares * counts.sum(axis=2, keepdims=True)
        return merging @ apart.reshape(len(apart), expected.size).T / sds

    # An intercept makes one answer likelier, and a loading the high ones among high sums.
    answers = np.eye(len(points))[expected.any(axis=0)][1:]
    moves = [*answers[:, None] * expected, np.outer(range(len(expected)), points) * expected]
    found, absorbed = residuals(tables), residuals(np.array(moves)[:n_parameters])
    return (found - absorbed @ np.linalg.lstsq(absorbed, found)[0]).T


def _pearson(observed: np.ndarray, expected: np.ndarray) -> tuple[np.ndarray, ...]:
    """Pearson's statistic, the number of free cells, and the cell into which each was merged.

    The tables have shape (answers, sum scores, items).
    """
    places = np.arange(expected.size).reshape(expected.shape)

    def moved(table: np.ndarray, targets: np.ndarray) -> np.ndarray:
        return np.bincount(targets.ravel(), table.ravel(), table.size).reshape(table.shape)

    rows = run_numbers(expected.sum(axis=0) - expected.max(axis=0), _LEAST_EXPECTED)
    first = places[:, :1] + rows * expected.shape[2]
    observed, expected = moved(observed, first), moved(expected, first)
    cells = run_numbers(expected, _LEAST_EXPECTED)
    targets = places[:1] + cells * rows.size
    observed, expected = moved(observed, targets), moved(expected, targets)
    chi2 = (np.square(observed - expected) / np.maximum(expected, 1e-300)).sum(axis=(0, 1))
    return chi2, cells[-1].sum(axis=0), targets.take(first) // expected.shape[2]


def run_numbers(sizes: np.ndarray, least: float) -> np.ndarray:
    """Number the runs along the first axis that each add up to `least`; the rest joins the last."""
    is_end, total = np.empty(sizes.shape, bool), np.zeros(sizes.shape[1:])
    for ends, size in zip(is_end, sizes, strict=True):
        total += size
        total[np.greater_equal(total, least, out=ends)] = 0.0
    return np.minimum(is_end.cumsum(axis=0) - is_end, np.maximum(is_end.sum(axis=0) - 1, 0))
