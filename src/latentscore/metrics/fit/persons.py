"""How well the model describes each person's answers."""

from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import gammainc, gammaincc

from latentscore.data.checks import check_choice
from latentscore.engine.backends.threads import ordered_map, serial_blas
from latentscore.metrics.respondents import Respondents
from latentscore.score.estimates import METHODS

_COLUMNS = ["n_items", "infit", "outfit", "lz", "lz_star", "p_value"]
_NUMBERS_PER_BLOCK = 600_000


def person_fit(
    model: Any, X: Any = None, covariates: Any = None, *, method: str = "wle"
) -> pd.DataFrame:
    """Find people whose answers are unlikely at their own score, such as careless responders.

    Parameters
    ----------
    model : fitted estimator
    X : DataFrame or array of shape (n_people, n_items), optional
        The answers. By default, those that were fitted.
    covariates : DataFrame, optional
    method : {"wle", "ml", "map", "eap"}, default="wle"
        The score at which answers are judged. With latent classes, that of the likeliest class.

    Returns
    -------
    DataFrame
        On the index of `X`; NaN for someone without a finite score.

        - ``n_items``: the number of answers.
        - ``infit``, ``outfit``: mean squared residuals; above 1 is erratic.
        - ``lz``: the standardised log-likelihood; negative is erratic.
        - ``lz_star``: the same with Snijders's (2001) correction for the estimated θ. It is NaN
          when there are too few answers to tell.
        - ``p_value``: the chance of so low an ``lz_star``, allowing for its skewness.

    Examples
    --------
    >>> from latentscore import TwoPL, metrics, simulate
    >>> model = TwoPL().fit(simulate.pooled_studies(n_items=24, random_state=0).X)
    >>> bool((metrics.person_fit(model)["p_value"] < 0.01).mean() < 0.03)
    True
    """
    check_choice("method", method, METHODS)
    people = Respondents.of(model, X, covariates).one_by_one()
    sample, posterior = people.sample, people.posterior(method)
    table = np.full((len(sample.index), len(_COLUMNS)), np.nan)
    table[:, 0] = n_answers = sample.answers.counts()
    likeliest = posterior.class_probabilities.argmax(axis=1)
    # Expectations batch over an item's categories, or over some dozens of values of a numeric one.
    support = np.mean([len(item.used) or 32 for item in people.calibration.model.items])
    step = max(int(_NUMBERS_PER_BLOCK / support / n_answers.mean()), 1)
    with serial_blas():
        for c, estimates in enumerate(posterior.estimates.swapaxes(0, 1)):
            is_finite = ~np.isinf(estimates).any(axis=1)
            rows = np.flatnonzero(sample.valid & is_finite & (likeliest == c))
            parts = [rows[start : start + step] for start in range(0, len(rows), step)]
            # A score is NaN on a dimension that none of the person's answers depend on.
            work = partial(_statistics, people, np.nan_to_num(estimates), c)
            results = ordered_map(work, parts, people.calibration.n_jobs)
            for part, result in zip(parts, results, strict=True):
                table[part, 1:] = result
    return pd.DataFrame(table, sample.index, _COLUMNS).astype({"n_items": int})


def _statistics(
    people: Respondents, estimates: np.ndarray, latent_class: int, rows: np.ndarray
) -> np.ndarray:
    theta, design = estimates[rows], people.sample.design[rows]
    n, size = theta.shape
    sums = np.zeros((6, n, 1, 1))
    gradient, covariance = np.zeros((2, size, n, 1, 1))
    information = np.zeros((size, size, n, 1, 1))
    kept = []

    def add(total: np.ndarray, who: np.ndarray, terms: np.ndarray) -> None:
        total[:, 0, 0] += np.bincount(who, terms.ravel(), n)

    for items, who, values in people.answers_in_batches(rows):
        item = people.curves.curve(items, theta[who, None, None], design[who], [latent_class])
        given, logs = values.reshape(1, -1, 1, 1), item.log_density(item.support)
        expected = item.expect(logs)
        surprise, squared = logs - expected, np.square(item.points(given[0]) - item.mean)
        terms = [np.ones(len(who)), squared, item.variance, squared / item.variance]
        terms += [item.log_density(given)[0] - expected, item.expect(np.square(surprise))]
        for total, term in zip(sums, terms, strict=True):
            add(total, who, term)
        dimensions = list(item.item.dimensions)
        own = zip(item.score(given)[:, 0], item.scores, item.information, strict=True)
        for d, (score, scores, row) in zip(dimensions, own, strict=True):
            add(gradient[d], who, score)
            add(covariance[d], who, item.expect(scores * surprise))
            for other, value in zip(dimensions, row, strict=True):
                add(information[d, other], who, value)
        kept.append((who, dimensions, item.probabilities, surprise, item.scores))

    # Snijders's correction takes out of the log-likelihood the part that the score equation fixes.
    matrices = information[..., 0, 0].transpose(2, 0, 1) + 1e-12 * np.eye(size)
    slopes = np.linalg.solve(matrices, covariance[..., 0].swapaxes(0, 1)).swapaxes(0, 1)[..., None]
    cumulants = np.zeros((2, n, 1, 1))
    for who, dimensions, probabilities, surprise, scores in kept:
        rest = surprise - (slopes[dimensions].take(who, axis=1)[:, None] * scores).sum(axis=0)
        weighted = probabilities * np.square(rest)
        add(cumulants[0], who, weighted.sum(axis=0))
        add(cumulants[1], who, (weighted * rest).sum(axis=0))

    count, squared, variance, standardised, loglik, loglik_variance = sums[..., 0, 0]
    second, third = np.where(cumulants[0] > 1e-8, cumulants, np.nan)[..., 0, 0]
    lz = loglik / np.sqrt(np.where(loglik_variance > 1e-8, loglik_variance, np.nan))
    lz_star = (loglik - (slopes * gradient).sum(axis=0)[:, 0, 0]) / np.sqrt(second)
    p_value = _lower_tail(lz_star, third / second**1.5)
    return np.column_stack([squared / variance, standardised / count, lz, lz_star, p_value])


def _lower_tail(z: np.ndarray, skewness: np.ndarray) -> np.ndarray:
    """P(Z ≤ z) for a standardised gamma variable with this skewness."""
    shape = 4 / np.maximum(np.square(skewness), 1e-4)
    x = np.maximum(shape + np.where(skewness < 0, -z, z) * np.sqrt(shape), 0)
    tail, left = np.empty_like(x), skewness < 0
    tail[left], tail[~left] = gammaincc(shape[left], x[left]), gammainc(shape[~left], x[~left])
    return tail
