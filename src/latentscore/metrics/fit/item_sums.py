"""The sums over people behind item fit."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy.special import ndtri

from latentscore.engine.backends.threads import ordered_map
from latentscore.engine.scoring import Posterior
from latentscore.metrics.fit.gaps import over_respondents
from latentscore.metrics.fit.kernels import Answers, Contrasts, People, Sums, add_answers
from latentscore.metrics.fit.posteriors import Functions, Posteriors
from latentscore.metrics.respondents import Respondents
from latentscore.model import Curve, Kind, Population, Status

N_GROUPS, N_POWERS = 6, 4
# Groups are narrower in the tails, where curves of the wrong shape stray the most.
_CUTS = ndtri([0.1, 0.27, 0.5, 0.73, 0.9])


class Plan(NamedTuple):
    batch: list[int]
    contrasts: Contrasts
    free_intercepts: np.ndarray  # (items,)
    free_loading: np.ndarray


class Residuals(NamedTuple):
    """The last two parts of `Sums`."""

    residuals: np.ndarray
    covariances: np.ndarray


class ItemSums:
    """Each method gives a result for each of the `plans`."""

    def __init__(self, people: Respondents, moments: Posterior) -> None:
        self._people, self._posteriors = people, Posteriors(people, moments)
        self.plans = _plans(people, moments, self._posteriors.batches)
        clusters = people.clusters
        self._clusters = clusters.of_row if clusters else np.zeros(len(people.weights), np.intp)
        self._n_clusters = int(self._clusters.max()) + 1
        self._n_kinds = 1 if np.array_equal(people.weights, people.variance_weights) else 2

    def by_groups(self) -> list[Sums]:
        """Each answer against what the person's other answers predict, in groups by their θ."""
        return [Sums(*parts) for parts in self._total(_predictions, self._in_groups)]

    def by_powers(self) -> list[Residuals]:
        """The posterior means of each residual times powers of θ, and their observed spread.

        Later items betray an answer that chose them, so it cannot be predicted from the rest. These
        are scores of the likelihood, which have a mean of 0 under any such choice.
        """
        functions = partial(_scores, self._people.calibration.population)
        return [Residuals(*parts) for parts in self._total(functions, self._in_powers)]

    def _total(self, functions: Functions, add: Callable[..., Any]) -> list[Any]:
        people, clusters, means = self._people, self._clusters, self._posteriors.means(functions)

        def of_block(rows: np.ndarray) -> list[Any]:
            weights = np.column_stack([people.weights[rows], people.variance_weights[rows]])
            own = People(people.counts[rows], weights, clusters[rows], people.sample.design[rows])
            by_batch = zip(means(rows), self.plans, strict=True)
            return [add(found, answers, own, plan.contrasts) for (answers, found), plan in by_batch]

        by_block = ordered_map(of_block, self._posteriors.blocks, people.calibration.n_jobs)
        totals = next(by_block)
        for block in by_block:
            totals = [list(map(np.add, *pair)) for pair in zip(totals, block, strict=True)]
        return totals

    def _in_groups(
        self, means: np.ndarray, answers: Answers, people: People, contrasts: Contrasts
    ) -> Sums:
        n, size = len(means), N_GROUPS + len(contrasts.columns) + len(contrasts.points[1:])
        shapes = (7,), (3, N_GROUPS), (self._n_clusters, size), (self._n_kinds, size, size)
        sums = Sums(*(np.zeros((n, *shape)) for shape in shapes))
        add_answers(means, answers, people, contrasts, np.empty(size), sums)
        return sums

    def _in_powers(
        self, means: np.ndarray, answers: Answers, people: People, contrasts: Contrasts
    ) -> Residuals:
        who, n = answers.who, len(means)
        effects = people.design[:, contrasts.columns][who] * means[..., contrasts.on_loading * 1]
        categories = means[..., N_POWERS : N_POWERS + len(contrasts.points[1:])]
        scores = np.dstack([means[..., :N_POWERS], effects, categories])
        scores[~answers.is_real] = 0.0
        weighted = [scores * people.weights[who, kind, None] for kind in range(self._n_kinds)]
        places = (people.clusters[who] + self._n_clusters * np.arange(n)[:, None]).ravel()
        sums = [np.bincount(places, x.T.ravel(), n * self._n_clusters) for x in weighted[0].T]
        covariances = np.stack([each.swapaxes(1, 2) @ scores for each in weighted], axis=1)
        return Residuals(np.transpose(sums).reshape(n, self._n_clusters, -1), np.triu(covariances))


def _plans(people: Respondents, moments: Posterior, batches: list[list[int]]) -> list[Plan]:
    model, cuts = people.calibration.model, _cuts(people, moments)
    table, is_free = model.table, np.zeros((len(cuts), 2, people.sample.design.shape[1]), bool)
    for side, kind in enumerate((Kind.INTERCEPT, Kind.LOADING)):
        own = (table.kind == int(kind)) & (table.status != int(Status.FIXED))
        is_free[table.item[own], side, table.column[own]] = True

    def plan(batch: list[int]) -> Plan:
        points = np.array(model.items[batch[0]].points, float)
        sides, columns = np.nonzero(is_free[batch[0], :, 1:])
        contrasts = Contrasts(points - points[:1], cuts[batch], columns + 1, sides > 0)
        return Plan(batch, contrasts, *is_free[batch, :, 0].T)

    return list(map(plan, batches))


def _cuts(people: Respondents, moments: Posterior) -> np.ndarray:
    """The groups' bounds, from the mean and SD of the scores of each item's respondents."""
    rows = people.rows
    scores = np.einsum("nc,ncd->dn", moments.class_probabilities, moments.estimates)[:, rows]
    powers = np.array([np.ones_like(scores), scores, scores**2]) * people.weights[rows]
    totals = over_respondents(people, powers)[..., None]
    mean, square = totals[1:] / np.maximum(totals[0], 1e-300)
    return mean + np.sqrt(np.maximum(square - mean**2, 0)) * _CUTS


def _predictions(item: Curve, answers: np.ndarray, theta: np.ndarray) -> list[np.ndarray]:
    """The functions of θ whose means `add_answers` reads."""
    squared, variance = np.square(item.points(answers) - item.mean), item.variance
    kurtosis = item.fourth_moment / np.square(variance)
    plain = [squared, variance, squared / variance, item.fourth_moment - variance**2, kurtosis - 1]
    # Dividing the posterior by this answer's likelihood leaves that of the other answers.
    undo = np.exp(np.minimum(-item.log_density(answers), 300))
    predicted = item.probabilities[1:] if item.item.used else [item.mean, variance + item.mean**2]
    return [*plain, undo, *(undo * each for each in (theta, *predicted))]


def _scores(
    population: Population, item: Curve, answers: np.ndarray, theta: np.ndarray
) -> list[np.ndarray]:
    """The residual times 1, θ and two higher powers, and those of the categories."""
    mean, sd = population.mean_and_sd(item.item.dimensions[0])
    # A few people at the ends would dominate plain powers.
    residual, bounded = item.points(answers) - item.mean, np.tanh((theta - mean) / (2 * sd))
    categories = [(answers == k) - item.probabilities[k] for k in range(1, len(item.item.used))]
    return [residual * each for each in (1.0, theta, bounded**2, bounded**3)] + categories
