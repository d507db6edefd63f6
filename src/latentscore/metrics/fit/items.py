"""Item fit for any model and any pattern of missing answers."""

from typing import Any

import numpy as np
import pandas as pd
from scipy.special import chdtrc

from latentscore.data.limits import check_limit
from latentscore.engine.backends.threads import serial_blas
from latentscore.metrics.fit.gaps import are_routed
from latentscore.metrics.fit.item_sums import N_GROUPS, N_POWERS, ItemSums, Plan, Residuals
from latentscore.metrics.fit.kernels import Sums
from latentscore.metrics.fit.sum_scores import run_numbers
from latentscore.metrics.respondents import Respondents
from latentscore.results.labels import item_index

_LEAST_GROUP_VARIANCE = 4.0  # of a group's total answer, for it to be about normal
_TINY = 1e-300
_MOST_CLUSTER_SUMS = 10_000_000
_COLUMNS = ["n", "infit", "infit_z", "outfit", "outfit_z", "rmsd", "chi2", "df", "p_value"]


def item_fit(
    model: Any,
    X: Any = None,
    covariates: Any = None,
    *,
    sample_weight: Any = None,
    cluster: Any = None,
    strata: Any = None,
) -> pd.DataFrame:
    """Infit, outfit, and a test of the shape of each item's curve.

    The test predicts each answer from the person's covariates and *other* answers. It sorts people
    into six groups by the θ that those imply, and compares the groups' mean answers with the
    predictions, allowing for the item's estimated parameters. It is a score test in the manner of
    Glas (1999), and works with missing answers, DIF, several dimensions and latent classes.

    Where answers chose later items, as in an adaptive test, it tests instead whether an item's
    residuals follow a cubic curve in θ, over each person's posterior.

    Parameters
    ----------
    model : fitted estimator
    X : DataFrame or array of shape (n_people, n_items), optional
        The answers. By default, those that were fitted.
    covariates : DataFrame, optional
    sample_weight : array-like, optional
        Weights for `X`, of the estimator's `weight_type`. The fitted people keep their own.
    cluster, strata : array-like, optional
        Likewise, as in `TwoPL.fit`. With clusters, ``chi2`` is divided by its design effect, and
        ``p_value`` is that of Rao and Scott's F test. The groups of `random` count as clusters.

    Returns
    -------
    DataFrame
        A row for each item.

        - ``n``: the people who answered it.
        - ``infit``, ``outfit``: mean squared residuals, averaged over each person's posterior.
          They are 1 if the model holds, and higher for a noisy item. ``infit_z`` and ``outfit_z``
          are their Wilson-Hilferty transformations.
        - ``rmsd``: the root mean square of the groups' mean residuals, or of the cubic, in scale
          points.
        - ``chi2``, ``df``, ``p_value``: the test; NaN if there are too few people or items.

    See Also
    --------
    s_x2 : The classic test, for complete answers.

    Examples
    --------
    >>> from latentscore import MNLFA, metrics, simulate
    >>> sample = simulate.pooled_studies(random_state=0)
    >>> fit = metrics.item_fit(MNLFA().fit(sample.X, sample.covariates))
    >>> bool(fit["infit"].between(0.8, 1.2).all())
    True
    """
    people = Respondents.of(model, X, covariates, sample_weight, cluster, strata).one_by_one()
    calibration = people.calibration
    if people.clusters is not None:
        size = len(calibration.model.items) * len(people.clusters.sizes)
        check_limit("items × clusters", size, _MOST_CLUSTER_SUMS, "Pass X, without the clusters.")
    table = np.empty((len(calibration.model.items), len(_COLUMNS)))
    with serial_blas():
        sums = ItemSums(people, moments := people.posterior())
        routed = sums.by_powers() if are_routed(people, moments) else None
        for number, (plan, own) in enumerate(zip(sums.plans, sums.by_groups(), strict=True)):
            test = _test(own, routed[number] if routed else None, plan, people)
            table[plan.batch] = np.transpose([*_mean_squares(own.mean_squares.T), *test])
    table[table[:, 0] == 0, 1:] = np.nan
    return pd.DataFrame(table, item_index(calibration.schema), _COLUMNS)


def mean_squares_by_group(people: Respondents, members: np.ndarray) -> tuple[np.ndarray, ...]:
    """The count, infit and outfit of all answers in each group, from (groups, items) flags."""
    with serial_blas():
        sums = ItemSums(people, people.posterior())
        by_batch = zip(sums.plans, sums.by_groups(), strict=True)
        parts = [members[:, plan.batch] @ own.mean_squares for plan, own in by_batch]
    return _mean_squares(np.sum(parts, axis=0).T)


def _mean_squares(sums: np.ndarray) -> tuple[np.ndarray, ...]:
    n, known = sums[0], np.where(sums[0] > 0, sums[1:], np.nan)
    weight, squared, variance, standardised, infit_variance, outfit_variance = known
    infit, outfit = squared / variance, standardised / weight

    def z(mean_square: np.ndarray, sd: np.ndarray) -> np.ndarray:
        sd = np.minimum(sd, np.sqrt(2))  # the cube root is not normal below one degree of freedom
        return (np.cbrt(mean_square) - 1) * 3 / sd + sd / 3

    infit_z = z(infit, np.sqrt(infit_variance) / variance)
    return n, infit, infit_z, outfit, z(outfit, np.sqrt(outfit_variance) / weight)


def _test(
    sums: Sums, routed: Residuals | None, plan: Plan, people: Respondents
) -> tuple[np.ndarray, ...]:
    """The RMSD and the test. A group that was merged away is a row of zeros."""
    merged = _merged_groups(sums, len(plan.contrasts.points) > 0)
    weight, variance, theta = (sums.groups @ merged.swapaxes(1, 2)).swapaxes(0, 1)
    weight, variance = np.maximum(weight, _TINY), np.maximum(variance, _TINY)
    if routed is None:
        totals = (merged @ sums.residuals.sum(axis=1)[:, :N_GROUPS, None])[..., 0]
        squares = (totals**2 / weight).sum(axis=1)
        level, slope = merged.sum(axis=1, keepdims=True), (theta / variance)[:, None] @ merged
        tested, found = merged / np.sqrt(variance)[..., None], Residuals(*sums[2:])
    else:
        powers, found = np.eye(N_POWERS), routed
        sds = np.sqrt(np.maximum(routed.covariances[:, 0].diagonal(0, 1, 2)[:, :N_POWERS], _TINY))
        # There are no more powers than the people would fill groups.
        tested = powers * (merged[:, :N_POWERS].any(axis=2) / sds)[..., None]
        level, slope = powers[:1], powers[1:2]
        # The cubic's sum of squares is its chi-square times an answer's variance.
        upper = routed.covariances[:, 0, :N_POWERS, :N_POWERS]
        spread = np.linalg.pinv(tested @ (upper + np.triu(upper, 1).mT) @ tested, hermitian=True)
        totals = tested @ routed.residuals.sum(axis=1)[:, :N_POWERS, None]
        squares = (totals.mT @ spread @ totals).ravel() * variance.sum(axis=1) / weight.sum(axis=1)
    rmsd = np.sqrt(squares / weight.sum(axis=1))
    chi2, df, by_cluster = _unabsorbed(found, plan, tested, level, slope)
    if people.clusters is None:
        return rmsd, chi2, df, chdtrc(df, chi2)
    effects, p_values = np.transpose(list(map(people.clusters.corrected, chi2, df, by_cluster)))
    return rmsd, chi2 / effects, df, p_values


def _unabsorbed(
    sums: Residuals, plan: Plan, tested: np.ndarray, level: np.ndarray, slope: np.ndarray
) -> tuple[np.ndarray, ...]:
    """Chi-square, its df and its clusters' parts, for what no parameter of the item could absorb.

    The last three arguments are rows over the first contrasts: those to test, and those that the
    intercepts and the loading move. A parameter that is not free is a row of zeros.
    """
    covariances = sums.covariances + np.triu(sums.covariances, 1).swapaxes(2, 3)
    size, n_first = covariances.shape[2], tested.shape[2]
    tested, level, slope = (rows @ np.eye(n_first, size) for rows in (tested, level, slope))
    intercepts, loading = plan.free_intercepts[:, None, None], plan.free_loading[:, None, None]
    is_effect = np.arange(size) < n_first + len(plan.contrasts.columns)
    nuisance = np.hstack(
        [np.eye(size)[n_first:] * (is_effect | intercepts), level * intercepts, slope * loading]
    )
    across = nuisance @ covariances[:, 0]
    values, vectors = np.linalg.eigh(across @ nuisance.swapaxes(1, 2))
    values[values <= 1e-11 * values[:, -1:]] = np.inf
    turned = vectors.swapaxes(1, 2)
    slopes = turned @ across @ tested.swapaxes(1, 2) / values[..., None]
    tested = tested - slopes.swapaxes(1, 2) @ turned @ nuisance
    values, vectors = np.linalg.eigh(tested @ covariances[:, -1] @ tested.swapaxes(1, 2))
    kept = values > 1e-6
    whitener = vectors.swapaxes(1, 2) @ tested / np.sqrt(np.where(kept, values, np.inf))[..., None]
    df, by_cluster = kept.sum(axis=1), sums.residuals @ whitener.swapaxes(1, 2)
    return np.where(df > 0, np.square(by_cluster.sum(axis=1)).sum(axis=1), np.nan), df, by_cluster


def _merged_groups(sums: Sums, is_categorical: bool) -> np.ndarray:
    """(items, merged groups, groups): small groups join their neighbours."""
    weight, variance, _ = sums.groups.swapaxes(0, 1)
    # Measured answers have no natural unit, so their groups are sized by heads.
    size = variance if is_categorical else weight / 4
    spread = sums.covariances[:, -1].diagonal(0, 1, 2)[:, :N_GROUPS]
    size = size * variance / np.maximum(spread, _TINY)
    numbers = run_numbers(size.T, _LEAST_GROUP_VARIANCE).T
    return (numbers[:, None] == np.arange(N_GROUPS)[:, None]).astype(float)
