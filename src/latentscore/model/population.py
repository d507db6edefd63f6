"""The latent distribution over a whole sample, rather than for given covariates."""

from typing import NamedTuple

import numpy as np

from latentscore.model.model import Model
from latentscore.model.parameters import Kind, Row, Status


class Population(NamedTuple):
    """Each class's share and moments, over the covariates of the calibration sample."""

    shares: np.ndarray  # (classes,)
    means: np.ndarray  # (classes, dimensions)
    covariances: np.ndarray  # (classes, dimensions, dimensions)

    @classmethod
    def from_sums(cls, sums: np.ndarray) -> "Population":
        mass = sums[:, 0, 0]
        moments = sums / np.maximum(mass, 1e-300)[:, None, None]
        means = moments[:, 0, 1:]
        covariances = moments[:, 1:, 1:] - means[:, :, None] * means[:, None]
        return cls(mass / mass.sum(), means, covariances)

    @classmethod
    def over(cls, model: Model, design: np.ndarray) -> "Population":
        """With a person for each design row."""
        return cls.from_sums(moment_sums(model, design, np.ones(len(design))))

    def pooled(self) -> tuple[np.ndarray, np.ndarray]:
        """The mean and covariance over all classes."""
        mean = self.shares @ self.means
        apart = self.means - mean
        return mean, np.tensordot(
            self.shares, self.covariances + apart[..., None] * apart[:, None], 1
        )

    def mean_and_sd(self, dimension: int) -> tuple[float, float]:
        mean, covariance = self.pooled()
        return mean[dimension], np.sqrt(covariance[dimension, dimension])

    def moved(self, origin: np.ndarray, unit: np.ndarray) -> "Population":
        """The population of (θ − origin[class]) / unit."""
        return Population(
            self.shares, (self.means - origin) / unit, self.covariances / np.outer(unit, unit)
        )


def moment_sums(model: Model, design: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Σ weight × P(class) × E(x x′), with x = (1, θ), for each class."""
    size = len(model.dimensions)
    sums = np.empty((model.n_classes, size + 1, size + 1))
    for c, mass in enumerate(model.class_probabilities(design).T * weights):
        means = np.hstack([np.ones((len(design), 1)), model.latent_mean(design, c)])
        sums[c] = np.einsum("n,ni,nj->ij", mass, means, means)
        if model.has_correlations:
            sums[c, 1:, 1:] += np.einsum("n,nij->ij", mass, model.latent_covariance(design, c))
        else:
            sums[c, 1:, 1:] += np.diag(np.einsum("n,ni->i", mass, model.latent_sds(design, c) ** 2))
    return sums


def with_common_prior(model: Model, population: Population) -> Model:
    """The same items, with everyone's prior set to the population's."""
    values: dict[Row, float] = {}
    for c, (share, mean, covariance) in enumerate(zip(*population, strict=True)):
        if model.has_classes:
            values[Row(Kind.MEMBERSHIP, latent_class=c)] = np.log(share + 1e-300)
        root = np.linalg.cholesky(covariance)
        for d in range(len(mean)):
            values[Row(Kind.MEAN, position=d, latent_class=c)] = mean[d]
            values[Row(Kind.LOG_VARIANCE, position=d, latent_class=c)] = np.log(covariance[d, d])
        for pair, (low, high) in enumerate(model.pairs if model.has_correlations else ()):
            partial = root[high, low] / np.linalg.norm(root[high, low:])
            values[Row(Kind.CORRELATION, position=pair, latent_class=c)] = np.arctanh(partial)
    latent = [model.table.rows[number] for number in model.table.of_item(-1)]
    effects = [row for row in latent if row.column or row.kind == Kind.RANDOM]
    table = model.table.changed(dict.fromkeys(values, Status.FIXED), without=effects)
    return model.with_table(table).with_known(values)
