"""The fit of the whole model."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import linalg
from scipy.optimize import brentq
from scipy.special import chdtrc, chndtr

from latentscore.data.checks import check_confidence
from latentscore.data.limits import check_limit
from latentscore.data.messages import shown
from latentscore.engine.backends.threads import serial_blas
from latentscore.exceptions import InputError
from latentscore.inference.pairs import correlations
from latentscore.metrics.fit.gaps import routed_item
from latentscore.metrics.fit.margins import Margins
from latentscore.metrics.respondents import Respondents
from latentscore.model import FAMILIES, Item, Kind, Model, ParameterTable, Status
from latentscore.model.building import baseline_rows
from latentscore.model.parameters import SLOPES
from latentscore.results.sums import require_categorical

_MOST_MARGINS = 8000
_FEWEST_PEOPLE = 20  # behind a margin, for it to be about normal
_ADVICE = "metrics.item_fit and metrics.q3 have no such limit."


def overall_fit(
    model: Any,
    X: Any = None,
    covariates: Any = None,
    *,
    confidence: float = 0.9,
    sample_weight: Any = None,
    cluster: Any = None,
    strata: Any = None,
) -> pd.Series:
    """Test whether the model reproduces each item's answers and each pair's association.

    The statistic is the C2 of Cai and Monroe (2014), which for binary items is the M2 of
    Maydeu-Olivares and Joe (2006). Each margin uses all who answered its items, and is compared
    with what the model expects at their covariates. Those of fewer than 20 people are left out.
    For people whom the model was not fitted to, its parameters count as known.

    Parameters
    ----------
    model : fitted estimator
    X, covariates, sample_weight, cluster, strata : optional
        As for `item_fit`.
    confidence : float, default=0.9
        The level of the RMSEA's interval.

    Returns
    -------
    Series
        ``c2``, ``df`` and ``p_value``; ``rmsea`` with ``rmsea_low`` and ``rmsea_high``;
        ``srmsr``, the root mean square of observed minus expected correlations between items; and
        ``cfi`` and ``tli``, which compare C2 with that of unrelated items without covariates.

    Examples
    --------
    >>> from latentscore import MNLFA, TwoPL, metrics, simulate
    >>> sample = simulate.pooled_studies(random_state=0)  # has DIF, which a 2PL ignores
    >>> models = TwoPL().fit(sample.X), MNLFA().fit(sample.X, sample.covariates)
    >>> [bool(metrics.overall_fit(model)["srmsr"] < 0.05) for model in models]
    [False, True]
    """
    check_confidence(confidence)
    people = Respondents.of(model, X, covariates, sample_weight, cluster, strata)
    items = people.calibration.model.items
    require_categorical(people.calibration, range(len(items)), "C2", _ADVICE)
    n_margins = sum(sum(item.used) - 1 for item in items) + len(items) * (len(items) - 1) // 2
    check_limit("categories and pairs of items for C2", n_margins, _MOST_MARGINS, _ADVICE)
    with serial_blas():
        _require_chance_gaps(people)
        margins = Margins(people)
        sizes = margins.effective_sizes()
        observed, expected = margins.observed(), margins.expected()
        kept = sizes > _FEWEST_PEOPLE - 1e-6
        if not (kept & margins.is_pair).any():
            raise InputError(f"C2 needs {_FEWEST_PEOPLE} people who answered the same two items.")
        is_estimated = X is None or people.were_fitted()
        residuals = np.array([observed.margins - expected.margins, *_by_cluster(people)])
        c2, df, by_cluster = _c2(margins, residuals, kept, is_estimated)
        unrelated = Margins(people, _unrelated_items(people))
        residuals = observed.margins - unrelated.expected().margins
        null_c2, null_df, _ = _c2(unrelated, residuals[None], kept, True)
    if df < 1:
        raise InputError(
            f"C2 has no degrees of freedom: the model's parameters can reproduce all {kept.sum()} "
            "margins. It takes more items, or fewer classes or dimensions."
        )
    effect, p_value = 1.0, chdtrc(df, c2)
    if people.clusters is not None:
        effect, p_value = people.clusters.corrected(c2, df, by_cluster)
    c2, gains = c2 / effect, _gains(c2 / effect, df, null_c2 / effect, null_df)
    apart = correlations(observed.pairs) - correlations(expected.pairs)
    apart = apart[kept[margins.is_pair]]
    tail = (1 - confidence) / 2
    misfit = [max(c2 - df, 0), _noncentrality(c2, df, 1 - tail), _noncentrality(c2, df, tail)]
    rmsea = np.sqrt(effect * np.divide(misfit, df * (sizes[kept & margins.is_pair].mean() - 1)))
    return pd.Series(
        [c2, df, p_value, *rmsea, np.sqrt(np.nanmean(apart**2)), *gains],
        ["c2", "df", "p_value", "rmsea", "rmsea_low", "rmsea_high", "srmsr", "cfi", "tli"],
    )


def _require_chance_gaps(people: Respondents) -> None:
    if (item := routed_item(people.one_by_one())) is not None:
        raise InputError(
            "C2 takes each item's respondents to be like anyone with their covariates, but those "
            f"who answered {shown(people.calibration.item_names[item])} differ clearly in θ. "
            "If groups were given different items, put the group in the model as a covariate. If "
            "answers decided who met an item, as in an adaptive test, use metrics.item_fit and "
            "metrics.q3, which allow for that."
        )


def _by_cluster(people: Respondents) -> Iterator[np.ndarray]:
    """Each cluster's observed margins less its expected ones."""
    if (clusters := people.clusters) is None:
        return
    for number in range(len(clusters.sizes)):
        own = Margins(replace(people, weights=people.weights * (clusters.of_row == number)))
        yield own.observed().margins - own.expected().margins


def _c2(
    margins: Margins, residuals: np.ndarray, kept: np.ndarray, is_estimated: bool
) -> tuple[float, int, np.ndarray]:
    jacobian = margins.jacobian()[kept] if is_estimated else np.zeros((kept.sum(), 0))
    return _quadratic_form(residuals[:, kept].T, margins.covariance()[np.ix_(kept, kept)], jacobian)


def _unrelated_items(people: Respondents) -> Model:
    """The model that has these people's shares of each answer, and nothing else."""
    own, weights = people.calibration.model.items, people.weights[people.rows]
    items = tuple(Item(FAMILIES["nominal"], (0,), item.used, right=item.right) for item in own)
    rows = baseline_rows(items, 1, 1)
    table = ParameterTable(rows | {row: Status.FIXED for row in rows if row.kind in SLOPES})
    intercepts = []
    for item, codes in zip(items, people.by_item(people.rows), strict=True):
        counts = np.bincount(codes + 1, weights, len(item.used) + 1)[1:]
        # New people may leave a category empty.
        logs = np.log(np.where(counts > 0, counts, np.where(item.used, 0.5, 1e-12)))
        intercepts += list(logs[list(item.form.categories)] - logs[item.points.index(0)])
    values = np.zeros(len(table))
    values[table.is_a(Kind.INTERCEPT)] = intercepts
    return Model(items, ("theta",), 1, table, values)


def _gains(c2: float, df: int, null_c2: float, null_df: int) -> tuple[float, float]:
    """CFI and TLI. Neither means anything unless the items are related."""
    if null_c2 <= null_df:
        return np.nan, np.nan
    cfi = 1 - np.clip((c2 - df) / (null_c2 - null_df), 0, 1)
    return cfi, (null_c2 / null_df - c2 / df) / (null_c2 / null_df - 1)


def _quadratic_form(
    residuals: np.ndarray, covariance: np.ndarray, jacobian: np.ndarray
) -> tuple[float, int, np.ndarray]:
    """The squared length of the whitened residuals that no change of parameters could remove.

    The first column has the residuals. Any others are parts of them, and come back whitened too.
    """
    covariance[np.diag_indices(len(residuals))] *= 1 + 1e-12
    root = linalg.cholesky(covariance.T, lower=True, overwrite_a=True, check_finite=False)
    whitened = linalg.solve_triangular(root, np.hstack([residuals, jacobian]), lower=True)
    residuals, jacobian = np.hsplit(whitened, residuals.shape[1:])
    jacobian = jacobian / np.maximum(np.linalg.norm(jacobian, axis=0), 1e-300)
    slopes, _, rank, _ = np.linalg.lstsq(jacobian, residuals, rcond=1e-7)
    left = (residuals - jacobian @ slopes).T
    return left[0] @ left[0], len(residuals) - int(rank), left[1:]


def _noncentrality(chi2: float, df: int, below: float) -> float:
    """The noncentrality at which a share `below` of the distribution lies under `chi2`."""
    if not chndtr(chi2, df, 0) > below:
        return 0 * chi2
    return brentq(lambda value: chndtr(chi2, df, value) - below, 0, chi2 + 20 * np.sqrt(chi2) + 100)
