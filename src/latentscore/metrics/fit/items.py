"""Item fit for any model and any pattern of missing answers."""

from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import chdtrc, ndtri

from latentscore.data.limits import check_limit
from latentscore.engine.backends.threads import ordered_map, serial_blas
from latentscore.engine.scoring import Posterior
from latentscore.inference.quadrature import chunks
from latentscore.metrics.clustered import corrected
from latentscore.metrics.fit.posteriors import Answers, Posteriors
from latentscore.metrics.fit.sum_scores import run_numbers
from latentscore.metrics.respondents import Respondents
from latentscore.model import Curve, Kind, Status
from latentscore.results.labels import item_index

_N_GROUPS = 6
# Groups are narrower in the tails, where curves of the wrong shape stray the most.
_CUTS = ndtri([0.1, 0.27, 0.5, 0.73, 0.9])
_LEAST_GROUP_VARIANCE = 4.0  # of a group's total answer, for it to be about normal
_TINY = 1e-300
_MOST_CLUSTER_SUMS = 10_000_000
_COLUMNS = ["n", "infit", "infit_z", "outfit", "outfit_z", "rmsd", "chi2", "df", "p_value"]


class _Plan(NamedTuple):
    """How a batch of like items is tested."""

    points: np.ndarray  # of each category; empty for a numeric item
    cuts: np.ndarray  # (items, groups - 1)
    intercept_columns: np.ndarray  # of the design, with estimated DIF
    loading_columns: np.ndarray
    free_intercepts: np.ndarray  # (items,)
    free_loading: np.ndarray


class _Sums(NamedTuple):
    """Over each item's respondents. Contrasts are the groups, then DIF effects, then categories."""

    mean_squares: np.ndarray  # (7, items)
    groups: np.ndarray  # (items, 3, groups): weight, and the variance and variance × θ, weighted
    residuals: np.ndarray  # (items, contrasts, 1)
    sensitivity: np.ndarray  # (items, contrasts, contrasts): the covariance with weights
    covariance: np.ndarray  # and with variance weights
    by_cluster: np.ndarray  # (items, contrasts, clusters or 0): the residuals


def item_fit(
    model: Any,
    X: Any = None,
    covariates: Any = None,
    *,
    sample_weight: Any = None,
    cluster: Any = None,
) -> pd.DataFrame:
    """Infit, outfit, and a test of the shape of each item's curve.

    The test predicts each answer from the person's covariates and *other* answers. It sorts people
    into six groups by the θ that those imply, and compares the groups' mean answers with the
    predictions, allowing for the item's estimated parameters. It is a score test in the manner of
    Glas (1999), and works with missing answers, DIF, several dimensions and latent classes.

    Parameters
    ----------
    model : fitted estimator
    X : DataFrame or array of shape (n_people, n_items), optional
        The answers. By default, those that were fitted.
    covariates : DataFrame, optional
    sample_weight : array-like, optional
        Weights for `X`, of the estimator's `weight_type`. The fitted people keep their own.
    cluster : array-like, optional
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
        - ``rmsd``: the root mean square of the groups' mean residuals, in scale points.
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
    people = Respondents.of(model, X, covariates, sample_weight, cluster).one_by_one()
    calibration = people.calibration
    if people.clusters is not None:
        size = len(calibration.model.items) * (int(people.clusters.max()) + 1)
        check_limit("items × clusters", size, _MOST_CLUSTER_SUMS, "Pass X, without the clusters.")
    table = np.empty((len(calibration.model.items), len(_COLUMNS)))
    with serial_blas():
        for batch, sums, plan in _by_batch(people):
            table[batch] = np.transpose([*_mean_squares(sums.mean_squares), *_test(sums, plan)])
    table[table[:, 0] == 0, 1:] = np.nan
    return pd.DataFrame(table, item_index(calibration.schema), _COLUMNS)


def mean_squares_by_group(people: Respondents, members: np.ndarray) -> tuple[np.ndarray, ...]:
    """The count, infit and outfit of all answers in each group, from (groups, items) flags."""
    with serial_blas():
        parts = [sums.mean_squares @ members[:, batch].T for batch, sums, _ in _by_batch(people)]
    return _mean_squares(np.sum(parts, axis=0))


def _by_batch(people: Respondents) -> list[tuple[list[int], _Sums, _Plan]]:
    moments = people.posterior()
    posteriors = Posteriors(people, moments)
    plans = _plans(people, moments, posteriors.batches)
    work = partial(_block_sums, people, posteriors, plans)
    by_block = ordered_map(work, posteriors.blocks, people.calibration.n_jobs)
    totals = next(by_block)
    for block in by_block:
        totals = [_Sums(*map(np.add, *pair)) for pair in zip(totals, block, strict=True)]
    return list(zip(posteriors.batches, totals, plans, strict=True))


def _plans(people: Respondents, moments: Posterior, batches: list[list[int]]) -> list[_Plan]:
    model, cuts = people.calibration.model, _cuts(people, moments)
    table = model.table
    intercepts, loadings = np.zeros((2, len(model.items), people.sample.design.shape[1]), bool)
    for is_free, kind in ((intercepts, Kind.INTERCEPT), (loadings, Kind.LOADING)):
        own = (table.kind == int(kind)) & (table.status != int(Status.FIXED))
        is_free[table.item[own], table.column[own]] = True
    return [
        _Plan(
            np.array(model.items[batch[0]].points, float),
            cuts[batch],
            np.flatnonzero(intercepts[batch[0], 1:]) + 1,
            np.flatnonzero(loadings[batch[0], 1:]) + 1,
            intercepts[batch, 0],
            loadings[batch, 0],
        )
        for batch in batches
    ]


def _cuts(people: Respondents, moments: Posterior) -> np.ndarray:
    """The groups' bounds, from the mean and SD of the scores of each item's respondents."""
    rows, items = people.rows, people.calibration.model.items
    scores = np.einsum("nc,ncd->dn", moments.class_probabilities[rows], moments.estimates[rows])
    powers = np.array([np.ones_like(scores), scores, scores**2]) * people.weights[rows]
    totals = np.zeros((3, len(scores), len(items)))
    answers = people.sample.answers
    for part in chunks(len(rows), 1 + answers.codes.size // answers.shape[0]):
        given = answers.take(rows[part]).given()
        totals += (powers[..., part].reshape(3 * len(scores), -1) @ given).reshape(totals.shape)
    own = totals[:, people.calibration.main_dimensions, np.arange(len(items)), None]
    mean, square = own[1:] / np.maximum(own[0], _TINY)
    return mean + np.sqrt(np.maximum(square - mean**2, 0)) * _CUTS


def _block_sums(
    people: Respondents, posteriors: Posteriors, plans: list[_Plan], rows: np.ndarray
) -> list[_Sums]:
    by_batch = zip(posteriors.means(_functions, rows), plans, strict=True)
    return [_sums(people, answers, means, plan) for (answers, means), plan in by_batch]


def _functions(item: Curve, answers: np.ndarray, theta: np.ndarray) -> np.ndarray:
    """Five terms of infit and outfit, then what the other answers predict, not yet normalised."""
    squared, variance = np.square(item.points(answers) - item.mean), item.variance
    kurtosis = item.fourth_moment / np.square(variance)
    plain = [squared, variance, squared / variance, item.fourth_moment - variance**2, kurtosis - 1]
    # Dividing the posterior by this answer's likelihood leaves that of the other answers.
    undo = np.exp(np.minimum(-item.log_density(answers), 300))
    predicted: list[Any] = [1.0, theta]
    predicted += (
        list(item.probabilities) if item.item.used else [item.mean, variance + item.mean**2]
    )
    functions = np.empty((len(plain) + len(predicted), *undo.shape))
    for target, values in zip(functions, plain, strict=False):
        target[:] = values
    for target, values in zip(functions[len(plain) :], predicted, strict=True):
        np.multiply(undo, values, out=target)
    return functions


def _sums(people: Respondents, answers: Answers, means: np.ndarray, plan: _Plan) -> _Sums:
    rows, answer, is_real = answers
    counts, weights, variance_weights = (
        each[rows] * is_real for each in (people.counts, people.weights, people.variance_weights)
    )
    mean_squares = np.vstack(
        [
            counts.sum(axis=1),
            weights.sum(axis=1),
            np.einsum("fin,in->fi", means[:3], weights),
            np.einsum("fin,in->fi", means[3:5], variance_weights),
        ]
    )
    means[6:] /= means[5]
    theta, predicted = means[6], means[7:]
    points, categories = plan.points, np.arange(len(plan.points))
    if len(points):
        (mean, square), given = np.tensordot([points, points**2], predicted, 1), points[answer]
    else:
        (mean, square), predicted, given = predicted, predicted[:0], answer
    variance = square - mean**2

    group = (theta > plan.cuts.T[..., None]).sum(axis=0, dtype=np.int8)
    design = people.sample.design
    contrasts = np.concatenate(
        [
            group == np.arange(_N_GROUPS, dtype=np.int8)[:, None, None],
            design[rows, plan.intercept_columns[:, None, None]],
            design[rows, plan.loading_columns[:, None, None]] * theta,
        ]
    )
    with_answer = predicted * (points[:, None, None] - mean)

    def covariance(by: np.ndarray) -> np.ndarray:
        weighted = predicted * by
        across, within = _products(contrasts, with_answer * by), -_products(weighted, predicted)
        within[:, categories, categories] += weighted.sum(axis=2).T
        top = np.dstack([_products(contrasts * (by * variance), contrasts), across])
        return np.hstack([top, np.dstack([across.swapaxes(1, 2), within])])

    unexpected = (answer == categories[:, None, None]) - predicted
    by_category = _products(unexpected, weights[None])
    residuals = np.hstack([_products(contrasts, (weights * (given - mean))[None]), by_category])
    terms = np.array([weights, weights * variance, weights * variance * theta])
    sensitivity = covariance(weights)
    spread = sensitivity if (weights == variance_weights).all() else covariance(variance_weights)
    groups = _products(terms, contrasts[:_N_GROUPS])
    by_cluster = residuals[..., :0]
    if people.clusters is not None:
        size, own = people.clusters.max() + 1, [*contrasts * (given - mean), *unexpected]
        places = (people.clusters[rows] + size * np.arange(len(rows))[:, None]).ravel()
        sums = [np.bincount(places, (each * weights).ravel(), size * len(rows)) for each in own]
        by_cluster = np.reshape(sums, (len(own), len(rows), size)).swapaxes(0, 1)
    return _Sums(mean_squares, groups, residuals, sensitivity, spread, by_cluster)


def _products(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """Sums over people: (items, a, b) from (a, items, people) and (b, items, people)."""
    return left.swapaxes(0, 1) @ right.transpose(1, 2, 0)


def _mean_squares(sums: np.ndarray) -> tuple[np.ndarray, ...]:
    n, known = sums[0], np.where(sums[0] > 0, sums[1:], np.nan)
    weight, squared, variance, standardised, infit_variance, outfit_variance = known
    infit, outfit = squared / variance, standardised / weight

    def z(mean_square: np.ndarray, sd: np.ndarray) -> np.ndarray:
        sd = np.minimum(sd, np.sqrt(2))  # the cube root is not normal below one degree of freedom
        return (np.cbrt(mean_square) - 1) * 3 / sd + sd / 3

    infit_z = z(infit, np.sqrt(infit_variance) / variance)
    return n, infit, infit_z, outfit, z(outfit, np.sqrt(outfit_variance) / weight)


def _test(sums: _Sums, plan: _Plan) -> tuple[np.ndarray, ...]:
    """The RMSD, and the test of those group differences that no parameter could absorb.

    A group that was merged away, or a parameter that is not free, is a row of zeros.
    """
    size, merged = sums.residuals.shape[1], _merged_groups(sums, len(plan.points) > 0)
    weight, variance, theta = (sums.groups @ merged.swapaxes(1, 2)).swapaxes(0, 1)
    weight, variance = np.maximum(weight, _TINY), np.maximum(variance, _TINY)
    merged = merged @ np.eye(_N_GROUPS, size)
    squares = np.square(merged @ sums.residuals)[..., 0]
    rmsd = np.sqrt((squares / weight).sum(axis=1) / weight.sum(axis=1))

    intercepts, loading = plan.free_intercepts[:, None, None], plan.free_loading[:, None, None]
    is_effect = np.arange(size) < _N_GROUPS + len(plan.intercept_columns) + len(
        plan.loading_columns
    )
    nuisance = np.hstack(
        [
            np.eye(size)[_N_GROUPS:] * (is_effect | intercepts),
            merged.sum(axis=1, keepdims=True) * intercepts,
            (theta / variance)[:, None] @ merged * loading,
        ]
    )
    across = nuisance @ sums.sensitivity
    values, vectors = np.linalg.eigh(across @ nuisance.swapaxes(1, 2))
    values[values <= 1e-11 * values[:, -1:]] = np.inf
    turned = vectors.swapaxes(1, 2)
    slopes = turned @ across @ merged.swapaxes(1, 2) / values[..., None]
    tested = (merged - slopes.swapaxes(1, 2) @ turned @ nuisance) / np.sqrt(variance)[..., None]
    values, vectors = np.linalg.eigh(tested @ sums.covariance @ tested.swapaxes(1, 2))
    kept = values > 1e-6
    whitener = vectors.swapaxes(1, 2) @ tested / np.sqrt(np.where(kept, values, np.inf))[..., None]
    df = kept.sum(axis=1)
    chi2 = np.where(df > 0, np.square(whitener @ sums.residuals).sum(axis=(1, 2)), np.nan)
    if not sums.by_cluster.size:
        return rmsd, chi2, df, chdtrc(df, chi2)
    by_cluster = (whitener @ sums.by_cluster).swapaxes(1, 2)
    design_effects, p_values = np.transpose(list(map(corrected, chi2, df, by_cluster)))
    return rmsd, chi2 / design_effects, df, p_values


def _merged_groups(sums: _Sums, is_categorical: bool) -> np.ndarray:
    """(items, merged groups, groups): small groups join their neighbours."""
    weight, variance, _ = sums.groups.swapaxes(0, 1)
    # Measured answers have no natural unit, so their groups are sized by heads.
    size = variance if is_categorical else weight / 4
    size = size * variance / np.maximum(sums.covariance.diagonal(0, 1, 2)[:, :_N_GROUPS], _TINY)
    numbers = run_numbers(size.T, _LEAST_GROUP_VARIANCE).T
    return (numbers[:, None] == np.arange(_N_GROUPS)[:, None]).astype(float)
