"""Whether the people who answered an item were chosen by their answers, as in an adaptive test."""

import numpy as np
from scipy.special import chdtrc, chdtri

from latentscore.engine.scoring import Posterior
from latentscore.inference.pairs import pair_sums
from latentscore.inference.quadrature import chunks
from latentscore.metrics.respondents import Respondents

_LEVEL = 0.005  # for all items together; a false alarm costs little
_FEWEST_GAPS, _MOST_PAIRED_ITEMS, _MOST_PRODUCTS = 20, 300, 10**9
_HARMLESS_SHARE = 0.15  # of gaps; an ordinary questionnaire has fewer


def over_respondents(people: Respondents, terms: np.ndarray) -> np.ndarray:
    """From (k, dimensions, people who count) to (k, items): sums on each item's own trait."""
    rows, answers, traits = people.rows, people.sample.answers, people.calibration.main_dimensions
    if not people.has_gaps:
        return terms.sum(axis=2)[:, traits]
    flat, totals = terms.reshape(-1, len(rows)), np.zeros((terms[..., 0].size, len(traits)))
    for part in chunks(len(rows), 1 + answers.codes.size // answers.shape[0]):
        totals += flat[:, part] @ answers.take(rows[part]).given()
    return totals.reshape(*terms.shape[:2], -1)[:, traits, np.arange(len(traits))]


def are_routed(people: Respondents, moments: Posterior | None = None) -> bool:
    """Whether single answers, or θ, tell who met an item."""
    if not people.has_gaps:
        return False
    if len(people.calibration.model.items) <= _MOST_PAIRED_ITEMS:
        sums = _answer_sums(people)
        pair = telling_gap(people, sums, np.zeros_like(sums))
        if pair and _tells_beyond_covariates(people, *pair):
            return True
    return _differ_in_theta(people, moments or people.posterior())


def _answer_sums(people: Respondents) -> np.ndarray:
    """The `pair_sums` of the answers, from as many rows as are quick to multiply."""
    n_items = len(people.calibration.model.items)
    rows = people.rows[:: 1 + len(people.rows) * n_items**2 // _MOST_PRODUCTS]
    sums = np.zeros((4, n_items, n_items))
    for own in (rows[part] for part in chunks(len(rows), n_items)):
        answers, seen = np.zeros((2, n_items, len(own)))
        for items, who, values in people.answers_in_batches(own):
            answers[items, who], seen[items, who] = values, 1.0
        sums += pair_sums(answers, seen, people.weights[own])
    return sums


def _tells_beyond_covariates(people: Respondents, first: int, second: int) -> bool:
    """Groups with different booklets also give different answers."""
    sample, rows = people.sample, people.rows
    codes = sample.answers.columns(np.array([first, second])).take(rows).dense().codes
    rows, codes = rows[codes[:, 0] >= 0], codes[codes[:, 0] >= 0]
    both = np.column_stack([people.values(np.array(first), rows, codes[:, 0]), codes[:, 1] >= 0])
    roots = np.sqrt(people.weights[rows, None])
    design, both = sample.design[rows] * roots, both * roots
    products = (both - design @ np.linalg.lstsq(design, both)[0]).prod(axis=1)
    variance = products**2 @ (1 / people.counts[rows])
    return bool(chdtrc(1, products.sum() ** 2 / (variance + 1e-9)) < _LEVEL)


def _differ_in_theta(people: Respondents, moments: Posterior) -> bool:
    """Whether an item's respondents differ in mean or spread from what their covariates predict."""
    rows, surprises = people.rows, _surprises(people, moments)
    weights = people.weights[rows]
    surprises -= (surprises @ weights / weights.sum())[..., None]
    totals = over_respondents(people, surprises * weights)
    variances = over_respondents(people, surprises**2 * people.variance_weights[rows])
    return bool(chdtrc(1, (totals**2 / (variances + 1e-12)).max()) < _LEVEL / totals.size)


def telling_gap(
    people: Respondents, observed: np.ndarray, expected: np.ndarray
) -> tuple[int, int] | None:
    """An item whose answers, beyond the covariates, tell who met a second; from `pair_sums`."""
    if not people.has_gaps or not (chi2 := _clear_gaps(people, observed, expected)).any():
        return None
    return divmod(int(chi2.argmax()), len(chi2))


def unfairly_sampled(people: Respondents, observed: np.ndarray, expected: np.ndarray) -> np.ndarray:
    """The items whose gaps depend on answers, or are so many that they may do so unnoticed."""
    has_many = np.diagonal(observed[0]) < (1 - _HARMLESS_SHARE) * people.weights.sum()
    return has_many | _clear_gaps(people, observed, expected).any(axis=0)


def _clear_gaps(people: Respondents, observed: np.ndarray, expected: np.ndarray) -> np.ndarray:
    """Chi-square for each item's answers by each item's gaps; 0 unless it is beyond chance."""
    weights, surprises = observed[0], observed[1] - expected[1]
    own = np.maximum(np.diagonal(weights), 1e-300)[:, None]
    mean, square = (np.diagonal(each)[:, None] / own for each in observed[1:3])
    shares, inflation = weights / own, people.variance_weights.sum() / people.weights.sum()
    variances = inflation * (square - mean**2) * weights * (1 - shares)
    chi2 = np.square(surprises - shares * np.diagonal(surprises)[:, None]) / (variances + 1e-9)
    is_tested = np.minimum(weights, own - weights) >= _FEWEST_GAPS * inflation
    return np.where(is_tested & (chi2 > chdtri(1, _LEVEL / max(is_tested.sum(), 1))), chi2, 0.0)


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
