"""A flexible shape for a trait: three normal components, standardised to mean 0 and variance 1.

As the mixture is standardised, θ's mean and variance mean what they do for a normal trait.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import log_softmax, logsumexp, ndtr, softmax

from latentscore.model.parameters import Kind, Row, same_as
from latentscore.model.penalty import Prior

# The first component is N(0, 1) with a logit of 0, before the mixture is standardised.
SHAPE_LABELS = tuple(f"{name} {k}" for k in (2, 3) for name in ("logit", "mean", "log_sd"))
SHAPE_ROWS = tuple(Row(Kind.SHAPE, position=position) for position in range(len(SHAPE_LABELS)))
# Answers say little about the shape's details. These keep a component from becoming a spike.
SHAPE_PRIORS = tuple(
    Prior(same_as(row), 0.0, sd) for row, sd in zip(SHAPE_ROWS, (1.5, 2.5, 0.5) * 2, strict=True)
)


class Shape(NamedTuple):
    """The distribution of z = (θ − mean) / SD."""

    log_shares: np.ndarray
    means: np.ndarray
    sds: np.ndarray

    @classmethod
    def of(cls, values: np.ndarray) -> "Shape":
        logits, means, log_sds = np.append(np.zeros(3), values).reshape(-1, 3).T
        shares, sds = softmax(logits), np.exp(log_sds)
        means = means - shares @ means
        spread = np.sqrt(shares @ (means**2 + sds**2))
        return cls(log_softmax(logits), means / spread, sds / spread)

    def _terms(self, z: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        apart = (z[..., None] - self.means) / self.sds
        return self.log_shares - np.log(self.sds) - apart**2 / 2, apart

    def log_density(self, z: np.ndarray) -> np.ndarray:
        """Without the constant −½ log 2π."""
        return logsumexp(self._terms(z)[0], axis=-1)

    def derivatives(self, z: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The log density's slope, minus its second derivative, and a positive bound on that."""
        logs, apart = self._terms(z)
        shares, slopes = softmax(logs, axis=-1), -apart / self.sds
        slope, bound = (shares * slopes).sum(axis=-1), shares @ self.sds**-2.0
        return slope, bound - (shares * slopes**2).sum(axis=-1) + slope**2, bound

    def from_normal(self, z: np.ndarray) -> np.ndarray:
        """The values with the same percentiles as these standard normal ones."""
        grid = np.unique(self.means + np.linspace(-6.5, 6.5, 1301)[:, None] * self.sds)
        below = ndtr((grid[:, None] - self.means) / self.sds) @ np.exp(self.log_shares)
        return np.interp(ndtr(z), below, grid)

    def moment(self, power: int) -> float:
        points, weights = np.polynomial.hermite_e.hermegauss(power)
        by_component = weights @ (self.means + points[:, None] * self.sds) ** power / weights.sum()
        return float(by_component @ np.exp(self.log_shares))
