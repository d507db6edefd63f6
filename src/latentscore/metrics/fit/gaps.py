"""Whether the people who answered an item were chosen by their answers, as in an adaptive test."""

import numpy as np
from scipy.special import chdtrc

from latentscore.engine.scoring import Posterior
from latentscore.inference.quadrature import chunks
from latentscore.metrics.respondents import Respondents

_LEVEL = 1e-4  # for all items together


def over_respondents(people: Respondents, terms: np.ndarray) -> np.ndarray:
    """From (k, dimensions, people who count) to (k, items): sums on each item's own trait."""
    rows, answers, traits = people.rows, people.sample.answers, people.calibration.main_dimensions
    if not people.has_gaps:
        return terms.sum(axis=2)[:, traits]
    flat, totals = terms.reshape(-1, len(rows)), np.zeros((terms[..., 0].size, len(traits)))
    for part in chunks(len(rows), 1 + answers.codes.size // answers.shape[0]):
        totals += flat[:, part] @ answers.take(rows[part]).given()
    return totals.reshape(*terms.shape[:2], -1)[:, traits, np.arange(len(traits))]


def routed_item(people: Respondents, moments: Posterior | None = None) -> int | None:
    """An item whose respondents differ in θ's mean or spread from what their covariates predict.

    The difference is set against the error of a total over the respondents, so that a few gaps do
    not count, whatever their cause.
    """
    if not people.has_gaps:
        return None
    rows, surprises = people.rows, _surprises(people, moments or people.posterior())
    weights = people.weights[rows]
    surprises -= (surprises @ weights / weights.sum())[..., None]
    totals = over_respondents(people, surprises * weights)
    variances = over_respondents(people, surprises**2 * people.variance_weights[rows])
    chi2 = totals**2 / (variances + 1e-12)
    power, item = map(int, np.unravel_index(chi2.argmax(), chi2.shape))
    p_value = chdtrc(1, chi2[power, item])
    if p_value < _LEVEL / chi2.size and people.clusters is not None:  # which may share a booklet
        terms = surprises[power, people.calibration.main_dimensions[item]] * weights
        terms *= people.sample.answers.columns(np.array([item])).counts()[rows]
        by_cluster = np.bincount(people.clusters.of_row[rows], terms)[:, None]
        p_value = np.fmax(
            p_value, people.clusters.corrected(terms.sum() ** 2, 1, by_cluster).p_value
        )
    return item if p_value < _LEVEL / chi2.size else None


def _surprises(people: Respondents, moments: Posterior) -> np.ndarray:
    """The posterior's first two moments less the prior's, as (2, dimensions, people)."""
    model, rows = people.calibration.model, people.rows
    design, classes = people.sample.design[rows], range(model.n_classes)
    prior = (
        model.class_probabilities(design),
        np.stack([model.latent_mean(design, c) for c in classes], axis=1),
        np.stack([model.latent_sds(design, c) ** 2 for c in classes], axis=1),
    )
    variances = np.einsum("ncdd->ncd", moments.covariances)[rows]
    posterior = moments.class_probabilities[rows], moments.estimates[rows], variances
    centre = np.einsum("nc,ncd->nd", *prior[:2])[:, None]
    after, before = (
        np.einsum("nc,kncd->kdn", shares, [means - centre, (means - centre) ** 2 + spread])
        for shares, means, spread in (posterior, prior)
    )
    return after - before
