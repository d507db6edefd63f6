"""Posterior draws by inverting the distribution function on a grid that everyone shares."""

import numpy as np

from latentscore.inference.grid import GridLikelihood
from latentscore.inference.quadrature import chunks, shared_nodes
from latentscore.inference.runs import Runs
from latentscore.model import Model

_MOST_MASS_AT_AN_END = 1e-7


class GridSampler:
    """The log density is taken as linear between nodes, which are closer than any posterior's SD.

    That multiplies the density by a small ripple, which leaves its moments as they are.
    """

    @staticmethod
    def suits(model: Model) -> bool:
        is_plain = len(model.dimensions) == 1 and not model.has_classes
        return is_plain and not model.table.column.any() and all(item.used for item in model.items)

    def __init__(self, model: Model) -> None:
        design = np.ones((1, 1))
        theta = shared_nodes(model, design).theta
        self._nodes, self._log_prior = theta.ravel(), model.log_prior(theta, design).ravel()
        self._likelihood = GridLikelihood(Runs(model), range(len(model.items)), theta)

    def draw(self, codes: np.ndarray, n_draws: int, rng: np.random.Generator) -> np.ndarray:
        """(draws, people) values of θ; NaN for someone whose posterior runs off the grid."""
        parts = chunks(len(codes), 32 * len(self._nodes))
        return np.vstack([self._draw(codes[part], n_draws, rng) for part in parts]).T

    def _draw(self, codes: np.ndarray, n_draws: int, rng: np.random.Generator) -> np.ndarray:
        logs = self._likelihood.of(codes)
        logs += self._log_prior
        logs -= logs.max(axis=1, keepdims=True)
        density, rise = np.exp(np.maximum(logs, -100)), np.diff(logs)
        rise[np.abs(rise) < 1e-8] = 1e-8
        mass = np.maximum(np.diff(density) / rise, np.minimum(density[:, :-1], density[:, 1:]))
        # One running total over everybody's cells lets one search serve them all.
        running = mass.cumsum()
        ends = running[mass.shape[1] - 1 :: mass.shape[1], None]
        starts = np.vstack([[0.0], ends[:-1]])
        first = np.arange(len(codes))[:, None] * mass.shape[1]
        shares, within = rng.random((2, len(codes), n_draws))
        cells = np.searchsorted(running, starts + shares * (ends - starts), "right")
        cells = np.minimum(cells, first + mass.shape[1] - 1)
        slopes = np.clip(rise.take(cells), -700, 700)
        places = cells - first + np.log1p(within * np.expm1(slopes)) / slopes
        theta = self._nodes[0] + places * (self._nodes[1] - self._nodes[0])
        theta[np.maximum(density[:, 0], density[:, -1]) > _MOST_MASS_AT_AN_END] = np.nan
        return theta
