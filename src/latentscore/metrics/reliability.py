"""The share of the scores' variance that is not error."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from latentscore.data import Sample
from latentscore.data.checks import check_choice
from latentscore.data.coded import Coded, compact
from latentscore.engine.backends.threads import serial_blas
from latentscore.engine.modes import inverse
from latentscore.exceptions import InputError
from latentscore.inference.quadrature import quasi_random, strata
from latentscore.inference.shared_marks import marked_on
from latentscore.metrics.groups.labels import group_index, group_labels
from latentscore.metrics.respondents import Respondents
from latentscore.model import Model
from latentscore.model.population import moment_sums, with_common_prior
from latentscore.results.calibration import Calibration, calibration_of
from latentscore.results.labels import chosen_items, design_at
from latentscore.score.estimates import METHODS, score_frame


def reliability(
    model: Any,
    X: Any = None,
    covariates: Any = None,
    *,
    items: Any = None,
    by: Any = None,
    method: str = "eap",
    sample_weight: Any = None,
) -> pd.DataFrame:
    """Marginal and empirical reliability of each dimension.

    Parameters
    ----------
    model : fitted estimator
    X : DataFrame or array of shape (n_people, n_items), optional
        The answers. By default, those that were fitted. A model that holds no people gives the
        marginal reliability alone.
    covariates : DataFrame, optional
    items : list of items, optional
        A subset, such as a short form: the reliability if only these had been asked.
    by : str, list of str, array-like or DataFrame, optional
        Groups to keep apart: the names of covariates or columns, or each person's group.
    method : {"eap", "map", "wle", "ml"}, default="eap"
        The scores whose empirical reliability is wanted. Infinite ones are left out.
    sample_weight : array-like, optional
        Weights for `X`, of the estimator's `weight_type`. The fitted people keep their own.

    Returns
    -------
    DataFrame
        A row for each dimension, in each group.

        - ``marginal``: what the model expects if everyone answers every item. It is 1 minus the
          average of 1 / (information + prior precision), over the variance of θ. Latent classes
          count as known.
        - ``empirical``: from the scores and standard errors of the answers given. For EAP and MAP
          it is variance / (variance + mean squared SE); else 1 − mean squared SE / variance.
        - ``n``: the people behind the empirical value.

    Examples
    --------
    >>> from latentscore import TwoPL, metrics, simulate
    >>> sample = simulate.pooled_studies(random_state=0)
    >>> model = TwoPL().fit(sample.X)
    >>> metrics.reliability(model)[["marginal", "empirical"]].round(1).to_numpy().tolist()
    [[0.7, 0.8]]
    >>> len(metrics.reliability(model, by=sample.covariates["study"]))
    2
    """
    check_choice("method", method, METHODS)
    calibration = calibration_of(model)
    core, chosen = calibration.model, sorted(chosen_items(items, calibration.schema))
    dimensions = pd.Index(core.dimensions, name="dimension")
    every_item = marked_on(chosen, len(core.items))
    if calibration.training is None and all(v is None for v in (X, covariates, by, sample_weight)):
        common = with_common_prior(core, calibration.population)
        marginal = _marginal(common, chosen, design_at(calibration.schema), np.ones(1))
        marginal = _net_of_shared_marks(calibration, marginal, every_item, np.ones(1))
        return pd.DataFrame({"marginal": marginal, "empirical": np.nan, "n": 0.0}, dimensions)

    people = Respondents.of(model, X, covariates, sample_weight)
    sample = people.sample if items is None else _with_only(people.sample, chosen)
    scores = score_frame(calibration.scorer, method, "average", calibration.n_jobs, sample)

    def within(rows: np.ndarray) -> pd.DataFrame:
        weights, records = people.weights[rows], []
        marginals = _marginal(core, chosen, people.sample.design[rows], weights)
        marginals = _net_of_shared_marks(calibration, marginals, every_item, np.ones(1))
        for name, marginal in zip(core.dimensions, marginals, strict=True):
            score, se = (scores[column].to_numpy()[rows] for column in (name, f"{name}_se"))
            kept = np.isfinite(score) & np.isfinite(se)
            n = people.counts[rows][kept].sum()
            empirical = _empirical(score[kept], se[kept], weights[kept], n, method)
            if calibration.shared_marks and n:
                answers = sample.answers.take(rows[kept])
                empirical = _net_of_shared_marks(calibration, empirical, answers, weights[kept])
            records.append((marginal, empirical, n))
        return pd.DataFrame(records, dimensions, ["marginal", "empirical", "n"])

    if by is None:
        return within(people.rows)
    labels = group_labels(by, people, X, covariates).iloc[people.rows]
    codes, names = pd.factorize(labels, sort=True)
    if not len(names):
        raise InputError("by is missing for everyone.")
    groups = {name: within(people.rows[codes == code]) for code, name in enumerate(names)}
    return pd.concat(groups, names=list(group_index(names, labels).names), sort=False)


def _net_of_shared_marks(
    calibration: Calibration, assumed: Any, answers: Coded, weights: np.ndarray
) -> Any:
    """From the reliability that is `assumed` for independent marks."""
    if not (shared := calibration.shared_marks):
        return assumed
    lost = np.average(shared.in_scores(answers), weights=weights) - shared.absorbed
    variance = calibration.population.covariances.item()
    return assumed * (variance - shared.absorbed) / (variance + assumed * lost)


def _with_only(sample: Sample, items: list[int]) -> Sample:
    """The same people, with no answers to the other items."""
    lists = sample.answers.listed()
    answers = compact(lists.where(np.isin(lists.items, items)))
    return replace(sample, answers=answers, valid=sample.valid & (answers.counts() > 0))


def _empirical(
    scores: np.ndarray, errors: np.ndarray, weights: np.ndarray, n: float, method: str
) -> float:
    if n <= 1 or not np.ptp(scores):
        return np.nan
    apart = scores - np.average(scores, weights=weights)
    variance = np.average(apart**2, weights=weights) * n / (n - 1)
    error = np.average(errors**2, weights=weights)
    return float(1 - error / (variance + error if method in ("eap", "map") else variance))


@serial_blas()
def _marginal(
    model: Model, items: list[int], design: np.ndarray, weights: np.ndarray
) -> np.ndarray:
    size, classes = len(model.dimensions), range(model.n_classes)
    if size == 1:
        z = np.linspace(-6, 6, 121)[:, None]
        density = np.exp(-(z[:, 0] ** 2) / 2)
    else:
        z, density = quasi_random(size, 512), np.ones(512)
    points, stratum = strata(design, weights)
    roots = np.stack([model.latent_root(points, c) for c in classes], axis=1)
    theta = np.stack([model.theta_at(z, points, c) for c in classes], axis=1)
    prior_precision = np.linalg.inv(roots @ roots.swapaxes(2, 3))[:, :, None]
    errors = inverse(model.curves.information(theta, points, items) + prior_precision)
    mass = np.bincount(stratum, weights)[:, None] * model.class_probabilities(points)
    error = np.einsum("nc,q,ncqdd->d", mass / mass.sum(), density / density.sum(), errors)
    if len(points) < len(design) and not model.table.column.any():
        design, weights = points, np.array([weights.sum()])
    moments = moment_sums(model, design, weights).sum(axis=0) / weights.sum()
    return 1 - error / (moments.diagonal()[1:] - moments[0, 1:] ** 2)
