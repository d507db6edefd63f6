"""Counts, with a Poisson distribution."""

from functools import cached_property

import numpy as np
from scipy.special import gammaln

from latentscore.model.families.base import Density, Family, Item, Tally
from latentscore.model.families.curves import Curve
from latentscore.model.families.form import Form, numeric_form

_POISSON_POINTS = 64


class PoissonCurve(Curve):
    @cached_property
    def mean(self) -> np.ndarray:
        return np.exp(np.clip(self._predictors[0], -100, 30))

    @cached_property
    def variance(self) -> np.ndarray:
        return self.mean

    @cached_property
    def fourth_moment(self) -> np.ndarray:
        return self.mean * (1 + 3 * self.mean)

    @cached_property
    def support(self) -> np.ndarray:
        # A wide distribution is smooth, so every few counts stand for their neighbours.
        reach = 8 * np.sqrt(self.mean) + 6
        steps = np.multiply.outer(np.arange(_POISSON_POINTS), np.ceil(2 * reach / _POISSON_POINTS))
        return np.floor(np.maximum(self.mean - reach, 0)) + steps

    @cached_property
    def probabilities(self) -> np.ndarray:
        densities = np.exp(self.log_density(self.support))
        return densities / densities.sum(axis=0)

    def log_density(self, answers: np.ndarray) -> np.ndarray:
        return answers * np.log(self.mean) - self.mean - gammaln(answers + 1)

    def score(self, answers: np.ndarray) -> np.ndarray:
        return self._slopes[0][:, None] * (answers - self.mean)

    def draw(self, rng: np.random.Generator) -> np.ndarray:
        return rng.poisson(self.mean)


class Count(Family):
    """answer ~ Poisson(exp(intercept + loadings · θ))."""

    answer_kind = "count"
    density = Density.POISSON
    curve = PoissonCurve

    def form(self, item: Item) -> Form:
        return numeric_form(len(item.dimensions))

    def starting_intercepts(self, item: Item, tally: Tally) -> np.ndarray:
        return np.array([np.log(tally.mean) - self.usual_loading(tally) ** 2 / 2])

    def usual_loading(self, tally: Tally) -> float:
        overdispersion = max(tally.variance - tally.mean, 0.0) / tally.mean**2
        return float(np.sqrt(np.log1p(overdispersion) + 0.04))
