"""Counts that vary more than Poisson variables."""

from functools import cached_property

import numpy as np
from scipy.special import gammaln

from latentscore.model.families.base import Density
from latentscore.model.families.count import Count, PoissonCurve
from latentscore.model.families.own import Link, OwnParameter

_POINTS = 96
DISPERSION = OwnParameter(
    "dispersion",
    Link("log", np.log, np.exp, np.exp, "a positive number"),
    start=-1.5,
    limits=(-8.0, 4.0),
    prior=(-1.5, 2.5),  # so that an item with no more than Poisson's variance has an estimate
)


class NegativeBinomialCurve(PoissonCurve):
    @cached_property
    def _dispersion(self) -> np.ndarray:
        return np.exp(np.clip(self._log_variance, -16, 16))

    @cached_property
    def variance(self) -> np.ndarray:
        return self.mean * (1 + self._dispersion * self.mean)

    @cached_property
    def fourth_moment(self) -> np.ndarray:
        return self.variance + (3 + 6 * self._dispersion) * self.variance**2

    @cached_property
    def _edges(self) -> np.ndarray:
        """Of runs of counts, which lengthen in the tail. Each run's middle stands for it."""
        reach = 8 * np.sqrt(self.variance)
        low, steps = np.floor(np.maximum(self.mean - reach, 0)), np.arange(_POINTS + 1.0)
        beyond = self.mean + reach + 12 * self.variance / self.mean - low - _POINTS
        stretch = np.multiply.outer((steps / _POINTS) ** 3, np.maximum(beyond, 0))
        return low + steps.reshape(-1, 1, 1, 1) + np.floor(stretch)

    @cached_property
    def support(self) -> np.ndarray:
        return (self._edges[:-1] + self._edges[1:] - 1) / 2

    @cached_property
    def probabilities(self) -> np.ndarray:
        densities = np.exp(self.log_density(self.support)) * np.diff(self._edges, axis=0)
        return densities / densities.sum(axis=0)

    @property
    def information(self) -> np.ndarray:
        slopes = self._slopes[0]
        return slopes[:, None] * slopes * self.mean**2 / self.variance

    def log_density(self, answers: np.ndarray) -> np.ndarray:
        size, odds = 1 / self._dispersion, self._dispersion * self.mean
        ways = gammaln(answers + size) - gammaln(size) - gammaln(answers + 1)
        return ways + answers * np.log(odds) - (answers + size) * np.log1p(odds)

    def score(self, answers: np.ndarray) -> np.ndarray:
        return super().score(answers) * (self.mean / self.variance)

    def draw(self, rng: np.random.Generator) -> np.ndarray:
        return rng.poisson(rng.gamma(1 / self._dispersion, self._dispersion * self.mean))


class NegativeBinomial(Count):
    """A count whose mean is as for `Count`, and whose variance is mean + dispersion × mean²."""

    density = Density.NEGATIVE_BINOMIAL
    curve = NegativeBinomialCurve
    own = (DISPERSION,)
