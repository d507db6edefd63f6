"""Continuous items, as in linear factor analysis."""

from functools import cached_property

import numpy as np

from latentscore.model.families.base import Density, Family, Item, Tally
from latentscore.model.families.curves import Curve
from latentscore.model.families.form import Form, numeric_form


class NormalCurve(Curve):
    @cached_property
    def mean(self) -> np.ndarray:
        return self._predictors[0]

    @cached_property
    def variance(self) -> np.ndarray:
        return np.broadcast_to(np.exp(self._log_variance), self.mean.shape)

    @cached_property
    def support(self) -> np.ndarray:
        # Four Gauss-Hermite points give all moments up to the seventh.
        points = np.polynomial.hermite_e.hermegauss(4)[0]
        return self.mean + np.multiply.outer(points, np.sqrt(self.variance))

    @cached_property
    def probabilities(self) -> np.ndarray:
        weights = np.polynomial.hermite_e.hermegauss(4)[1]
        return (weights / weights.sum()).reshape(-1, 1, 1, 1)

    def log_density(self, answers: np.ndarray) -> np.ndarray:
        squares = np.square(answers - self.mean) / self.variance
        return -(squares + self._log_variance + np.log(2 * np.pi)) / 2

    def score(self, answers: np.ndarray) -> np.ndarray:
        return self._slopes[0][:, None] * (answers - self.mean) / self.variance

    def draw(self, rng: np.random.Generator) -> np.ndarray:
        return rng.normal(self.mean, np.exp(self._log_variance / 2))


class Normal(Family):
    """answer ~ N(intercept + loadings · θ, exp(log residual variance))."""

    answer_kind = "normal"
    density = Density.NORMAL
    curve = NormalCurve
    has_residual_variance = True

    def form(self, item: Item) -> Form:
        return numeric_form(len(item.dimensions))

    def starting_intercepts(self, item: Item, tally: Tally) -> np.ndarray:
        return np.array([tally.mean])

    def usual_loading(self, tally: Tally) -> float:
        return float(np.sqrt(tally.variance / 2))
