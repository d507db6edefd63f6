"""Clusters' effects on several dimensions and on classes, and draws that are moved to follow them.

A person's *features* are their θ and class indicators, in units in which the prior has mean 0 and
covariance I. A part B of that lies between clusters. The answers show it through each cluster's
totals of posterior means and reliabilities, so one pass over rows of any weight is enough. The
effects, and a person's response to them, are the best linear ones: exact for normal posteriors.
"""

from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd
from scipy.special import softmax

from latentscore.data import Sample
from latentscore.engine.backends.datasets import Dataset
from latentscore.engine.grouping import sum_by_label
from latentscore.engine.modes import inverse
from latentscore.engine.scoring import Posterior, Scorer
from latentscore.inference.quadrature import chunks
from latentscore.model import Model
from latentscore.model.bifactor import general_factor

_LARGEST_SHARE, _LEAST_ODDS = 0.98, 1e-3
_TOLERANCE, _MOST_ITERATIONS = 1e-4, 100


class Features:
    """Some people's posteriors in each class; arrays start with (people, classes)."""

    def __init__(self, model: Model, sample: Sample, moments: Posterior, rows: np.ndarray) -> None:
        design, classes = sample.design[rows], range(model.n_classes)
        self.origins = np.stack([model.latent_mean(design, c) for c in classes], axis=1)
        self.roots = np.stack([model.latent_root(design, c) for c in classes], axis=1)
        self.whiteners, self.shares = inverse(self.roots), moments.class_probabilities[rows]
        self.means = _times(self.whiteners, moments.estimates[rows] - self.origins)
        self.covariances = self.whiteners @ moments.covariances[rows] @ self.whiteners.mT
        prior = model.class_probabilities(design)[:, None, 1:]
        spread = (prior + 1e-9) * np.eye(model.n_classes - 1) - prior.mT * prior
        apart = np.eye(model.n_classes)[:, 1:] - prior
        self.indicators = apart @ np.linalg.inv(np.linalg.cholesky(spread)).mT

    def terms(self) -> np.ndarray:
        """In a row for each: the features' means, their products, and I less their covariance."""
        by_class, size = np.dstack([self.means, self.indicators]), self.means.shape[2]
        means = _times(by_class.mT, self.shares)
        products = means[:, :, None] * means[:, None]
        explained = (
            np.eye(means.shape[1]) + products - by_class.mT * self.shares[:, None] @ by_class
        )
        explained[:, :size, :size] -= np.einsum("nc,ncij->nij", self.shares, self.covariances)
        return np.hstack([each.reshape(len(means), -1) for each in (means, products, explained)])


@dataclass(frozen=True)
class ClusterEffects:
    labels: np.ndarray
    effects: np.ndarray  # (draws, clusters, features)
    within: np.ndarray  # I − B

    @classmethod
    def drawn(
        cls,
        scorer: Scorer,
        dataset: Dataset,
        are_counts: bool,
        n_draws: int,
        rng: np.random.Generator,
    ) -> "ClusterEffects | None":
        """None if no two people share a cluster."""
        table = dataset.per_group(partial(_totals, scorer, are_counts))
        labels, totals = sum_by_label(table.index.to_numpy(), table.to_numpy())
        size = len(scorer.model.dimensions) + scorer.model.n_classes - 1
        n, weight, sums, products, explained = np.hsplit(totals, np.cumsum([1, 1, size, size**2]))
        if n.max() <= 1:
            return None
        n, weight = np.maximum(n, 1)[..., None], weight[..., None]
        products, explained = (each.reshape(-1, size, size) for each in (products, explained))
        explained, others = _clipped(explained, 0, np.inf), 1 - 1 / n
        crossed = sums[:, :, None] * sums[:, None] - products
        between = _between(
            crossed, explained, others, weight / n, general_factor(scorer.model) is not None
        )
        gains = between @ np.linalg.inv(np.eye(size) + others * explained @ between)
        sizes, axes = np.linalg.eigh(between - gains @ explained @ between)
        noise = np.sqrt(sizes.clip(0)) * rng.standard_normal((n_draws, *sums.shape))
        return cls(labels, _times(gains, sums) + _times(axes, noise), np.eye(size) - between)


class GivenEffects:
    """Some people's posteriors given each draw of their clusters' effects."""

    def __init__(self, clusters: ClusterEffects, people: Features, labels: np.ndarray) -> None:
        # A cluster in which nobody answered is among the labels too.
        effects = clusters.effects[:, np.searchsorted(clusters.labels, labels), None]
        size, within = people.means.shape[2], clusters.within
        on_theta, on_class = effects[..., :size], effects[..., size:]
        slopes = np.linalg.solve(within[size:, size:], within[size:, :size])
        centres = on_theta + (people.indicators - on_class) @ slopes
        prior = np.linalg.inv(within[:size, :size] - within[:size, size:] @ slopes)
        own = inverse(people.covariances)
        covariances = inverse(own + prior - np.eye(size))
        pulls = _times(own, people.means), centres @ prior
        self._people, self._means = people, _times(covariances, pulls[0] + pulls[1])
        before, after = np.linalg.cholesky(people.covariances), np.linalg.cholesky(covariances)
        self._stretch = after @ inverse(before)
        # How well each class's θ suits the cluster, and how common the class is there.
        fit = np.vecdot(pulls[0], self._means - people.means)
        fit += np.vecdot(pulls[1], self._means - centres)
        odds = np.maximum(1 + np.vecdot(people.indicators, on_class), _LEAST_ODDS)
        self._log_odds = fit / 2 + np.log(odds * np.einsum("ncii->nci", self._stretch).prod(axis=2))

    def shares(self, alone: np.ndarray) -> np.ndarray:
        """The classes' probabilities, (draws, people, classes), from those of each person alone."""
        return softmax(np.log(alone + 1e-300) + self._log_odds, axis=2)

    def theta(self, alone: np.ndarray, classes: np.ndarray) -> np.ndarray:
        """(draws, people, dimensions) values, moved from draws for each person alone."""
        people, moved = self._people, np.empty_like(alone)
        for draw, own in enumerate(classes):
            at = np.arange(len(own)), own
            z = _times(people.whiteners[at], alone[draw] - people.origins[at]) - people.means[at]
            z = self._means[draw][at] + _times(self._stretch[at], z)
            moved[draw] = people.origins[at] + _times(people.roots[at], z)
        return moved


def _totals(scorer: Scorer, are_counts: bool, sample: Sample) -> pd.DataFrame:
    """For each cluster: its people, their weight, and the sums of their `terms`."""
    assert sample.clusters is not None
    model, weights, moments = scorer.model, sample.counted_weights(), scorer.score(sample)
    counts, rows = weights if are_counts else 1.0 * (weights > 0), np.flatnonzero(weights)
    labels, size = np.unique(sample.clusters), len(model.dimensions) + model.n_classes - 1
    totals = np.zeros((len(labels), 2 + size + 2 * size**2))
    for part in chunks(len(rows), totals.shape[1] * model.n_classes):
        own = rows[part]
        terms = Features(model, sample, moments, own).terms() * counts[own, None]
        terms = np.column_stack([counts[own], weights[own], terms])
        found, sums = sum_by_label(sample.clusters[own], terms)
        totals[np.searchsorted(labels, found)] += sums
    return pd.DataFrame(totals, labels)


def _between(
    crossed: np.ndarray,
    explained: np.ndarray,
    others: np.ndarray,
    weights: np.ndarray,
    is_diagonal: bool,
) -> np.ndarray:
    """B, by scoring steps: a cluster's `crossed` means expect others × R B R.

    A bifactor model has more factors than its answers tell apart, unless they are unrelated.
    """
    identity = np.eye(crossed.shape[1])
    between = 0.1 * identity
    for _ in range(_MOST_ITERATIONS):
        damping = np.linalg.inv(identity + others * explained @ between)
        slopes = damping @ explained
        gap = damping @ crossed @ damping.mT - others * slopes @ between @ slopes.mT
        gap = (weights * gap).sum(axis=0)
        if is_diagonal:
            information = (weights * others * slopes**2).sum(axis=0)
            step = np.diag(np.linalg.lstsq(information, np.diagonal(gap))[0])
        else:
            sizes, axes = np.linalg.eigh((weights * others * slopes @ slopes.mT).sum(axis=0))
            reach = axes / np.sqrt(np.maximum(sizes, 1e-9 * sizes[-1] + 1e-300)) @ axes.T
            step = reach @ gap @ reach
        last, between = between, _clipped(between + step, 0, _LARGEST_SHARE)
        if np.abs(between - last).max() < _TOLERANCE:
            break
    return between


def _clipped(matrices: np.ndarray, low: float, high: float) -> np.ndarray:
    """With their eigenvalues between these bounds."""
    sizes, axes = np.linalg.eigh(matrices)
    return axes * sizes.clip(low, high)[..., None, :] @ axes.mT


def _times(matrices: np.ndarray, vectors: np.ndarray) -> np.ndarray:
    return np.einsum("...ij,...j->...i", matrices, vectors)
