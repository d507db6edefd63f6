"""The fit of the whole model."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import linalg
from scipy.optimize import brentq
from scipy.special import chdtrc, chndtr

from latentscore.data.checks import check_confidence
from latentscore.data.limits import check_limit
from latentscore.data.messages import listed, shown
from latentscore.engine.backends.threads import serial_blas
from latentscore.exceptions import DataWarning, InputError, warn
from latentscore.inference.pairs import correlations
from latentscore.metrics.fit import linear
from latentscore.metrics.fit.completed import Completed, obstacle
from latentscore.metrics.fit.gaps import telling_gap, unfairly_sampled
from latentscore.metrics.fit.margins import Margins, is_linear, n_singles
from latentscore.metrics.respondents import Respondents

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

    Where gaps depend on other answers, as in an adaptive test, a missing answer counts as what the
    person's other answers predict. With too few people for that, the items with such gaps are left
    out, with a warning.

    Numeric items are tested by their means, variances and covariances. For a linear factor model
    with complete answers and no covariates, ``c2`` is the likelihood ratio's chi-square, as in
    programs for structural equations; with a few gaps it is close to that.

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
    n_margins = sum(map(n_singles, items)) + len(items) * (len(items) - 1) // 2
    check_limit("categories and pairs of items for C2", n_margins, _MOST_MARGINS, _ADVICE)
    with serial_blas():
        margins = Margins(people)
        sizes = margins.effective_sizes()
        total, observed, expected = margins.residuals()
        kept, is_pair = sizes > _FEWEST_PEOPLE - 1e-6, margins.is_pair
        if not (kept & is_pair).any():
            raise InputError(f"C2 needs {_FEWEST_PEOPLE} people who answered the same two items.")
        is_estimated = X is None or people.were_fitted()
        pair, is_used = telling_gap(people, observed, expected), np.ones(len(items), bool)
        if pair and (reason := obstacle(people, int(kept.sum()))):
            is_used = ~unfairly_sampled(people, observed, expected)
            kept &= is_used[margins.first] & is_used[margins.second]
            _leave_out(people.calibration.item_names, is_used, pair, reason)
            pair = None
        if pair is None:
            residuals, jacobian = _whitened(people, margins, total, kept, is_estimated)
            apart = (correlations(observed) - correlations(expected))[kept[is_pair]]
            srmsr = np.sqrt(np.nanmean(apart**2))
        else:
            completed = Completed(people.one_by_one(), kept, is_estimated)
            (residuals, jacobian), srmsr = completed.whitened(), completed.srmsr()
        c2, df, by_cluster = _unabsorbed(residuals, jacobian)
    if df < 1:
        has_shape = people.calibration.model.has_shape
        simpler = "distribution='normal'" if has_shape else "fewer classes or dimensions"
        raise InputError(
            f"C2 has no degrees of freedom: the model's parameters can reproduce all {kept.sum()} "
            f"margins. It takes more items, or {simpler}."
        )
    n, null_df = sizes[kept & is_pair].mean(), int((kept & is_pair).sum())
    null_c2 = np.nansum((sizes[is_pair] * _associations(observed) ** 2)[kept[is_pair]])
    if is_linear(people.calibration.model):
        # Linear factor analysis has its own customs, with which these are to be compared.
        moments = [sums[:, is_used][..., is_used] for sums in (observed, expected)]
        null_c2 = n * linear.unrelated_discrepancy(*moments)
        c2 *= linear.to_likelihood_ratio(*moments)
    effect, p_value = 1.0, chdtrc(df, c2)
    if people.clusters is not None:
        effect, p_value = people.clusters.corrected(c2, df, by_cluster)
    c2, gains = c2 / effect, _gains(c2 / effect, df, null_c2 / effect, null_df)
    tail = (1 - confidence) / 2
    misfit = [max(c2 - df, 0), _noncentrality(c2, df, 1 - tail), _noncentrality(c2, df, tail)]
    rmsea = np.sqrt(effect * np.divide(misfit, df * (n - 1)))
    return pd.Series(
        [c2, df, p_value, *rmsea, srmsr, *gains],
        ["c2", "df", "p_value", "rmsea", "rmsea_low", "rmsea_high", "srmsr", "cfi", "tli"],
    )


def _leave_out(
    names: Sequence[Any], is_used: np.ndarray, pair: tuple[int, int], reason: str
) -> None:
    """The other items' margins are fair samples, but must be most of the test to speak for it."""
    first, second = (shown(names[index]) for index in pair)
    cause = f"Whether {second} was answered depends on the answer to {first}. {reason}"
    advice = "metrics.item_fit and metrics.q3, which allow for such gaps."
    if is_used.mean() <= 0.5:
        raise InputError(
            f"{cause}. If groups were given different items, make the group a covariate. "
            f"Otherwise use {advice}"
        )
    left_out = listed([names[index] for index in np.flatnonzero(~is_used).tolist()])
    warn(f"{cause}, so the test leaves out {left_out}. For all items, use {advice}", DataWarning)


def _by_cluster(people: Respondents) -> Iterator[np.ndarray]:
    """Each cluster's observed margins less its expected ones."""
    if (clusters := people.clusters) is None:
        return
    for number in range(len(clusters.sizes)):
        own = replace(people, weights=people.weights * (clusters.of_row == number))
        yield Margins(own).residuals().margins


def _associations(sums: np.ndarray) -> np.ndarray:
    """Each pair's mean product, with each item standardised over all who answered it.

    Their squares, times the people, add up to the C2 of unrelated items.
    """
    with np.errstate(invalid="ignore", divide="ignore"):
        _, means, squares, products = sums / sums[0]
        mean = np.diagonal(means)
        sd = np.sqrt(np.diagonal(squares) - mean**2)
        centred = products - means * mean - (means * mean).T + np.outer(mean, mean)
        found = centred / np.outer(*[np.where(sd > 1e-6, sd, np.nan)] * 2)
    return found[np.triu_indices(len(mean), 1)]


def _gains(c2: float, df: int, null_c2: float, null_df: int) -> tuple[float, float]:
    """CFI and TLI. Neither means anything unless the items are related."""
    if null_c2 <= null_df:
        return np.nan, np.nan
    cfi = 1 - np.clip((c2 - df) / (null_c2 - null_df), 0, 1)
    return cfi, (null_c2 / null_df - c2 / df) / (null_c2 / null_df - 1)


def _whitened(
    people: Respondents, margins: Margins, total: np.ndarray, kept: np.ndarray, is_estimated: bool
) -> list[np.ndarray]:
    """The residuals, in total and then by cluster, and their jacobian, with covariance I."""
    residuals = np.array([total, *_by_cluster(people)]).T
    columns = np.hstack([residuals, margins.jacobian()]) if is_estimated else residuals
    covariance = margins.covariance()[np.ix_(kept, kept)]
    covariance[np.diag_indices(len(covariance))] *= 1 + 1e-12
    root = linalg.cholesky(covariance.T, lower=True, overwrite_a=True, check_finite=False)
    return np.hsplit(linalg.solve_triangular(root, columns[kept], lower=True), residuals.shape[1:])


def _unabsorbed(residuals: np.ndarray, jacobian: np.ndarray) -> tuple[float, int, np.ndarray]:
    """Chi-square, its df and its clusters' parts, for what no change of parameters could remove."""
    jacobian = jacobian / np.maximum(np.linalg.norm(jacobian, axis=0), 1e-300)
    slopes, _, rank, _ = np.linalg.lstsq(jacobian, residuals, rcond=1e-7)
    left = (residuals - jacobian @ slopes).T
    return left[0] @ left[0], len(residuals) - int(rank), left[1:]


def _noncentrality(chi2: float, df: int, below: float) -> float:
    """The noncentrality at which a share `below` of the distribution lies under `chi2`."""
    if not chndtr(chi2, df, 0) > below:
        return 0 * chi2
    return brentq(lambda value: chndtr(chi2, df, value) - below, 0, chi2 + 20 * np.sqrt(chi2) + 100)
