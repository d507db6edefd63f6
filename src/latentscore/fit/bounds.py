"""Each parameter's usual size, and the range beyond which the data cannot support it."""

from typing import NamedTuple

import numpy as np

from latentscore.engine.backends.runner import Runner
from latentscore.model import Kind, Model

# By kind: the largest baseline value, and the largest change over a covariate's contrast.
_LIMITS = {
    Kind.LOADING: (12.0, 12.0),
    Kind.INTERCEPT: (np.inf, np.inf),
    Kind.LOG_RESIDUAL_VARIANCE: (12.0, 8.0),
    Kind.MEAN: (np.inf, 20.0),
    Kind.LOG_VARIANCE: (6.0, 5.0),
    Kind.CORRELATION: (3.0, 4.0),
    Kind.MEMBERSHIP: (np.inf, np.inf),
}
_FEWEST_EXPECTED = 1e-3  # people who give some answer
_LIMIT_OF_KIND = np.array([_LIMITS[kind] for kind in Kind])


class Bounds(NamedTuple):
    """For each row of the table. The limits are soft: a quadratic penalty starts there."""

    unit: np.ndarray
    centre: np.ndarray
    radius: np.ndarray
    flat: np.ndarray  # curvature below this means that the data have stopped saying anything

    @classmethod
    def of(cls, model: Model, runner: Runner) -> "Bounds":
        table, totals = model.table, runner.totals
        is_effect = table.column > 0
        contrast = np.where(is_effect, totals.contrasts()[table.column], 1.0)
        unit, centre = 1 / np.maximum(contrast / 2, 1), np.zeros(len(table))
        radius = _LIMIT_OF_KIND[table.kind, is_effect.astype(int)] / contrast
        if totals.value_sums.size:
            tallies = totals.tallies(model.items, runner.weight_factor)
            sizes = [item.family.unit(own) for item, own in zip(model.items, tallies, strict=True)]
            size = np.array([*sizes, 1.0])[table.item]
            is_variance = table.kind == Kind.LOG_RESIDUAL_VARIANCE
            unit, radius = (np.where(is_variance, 1, size) * part for part in (unit, radius))
            centre = np.where(is_variance & ~is_effect, np.log(size**2), 0.0)
        if np.abs(totals.design_products[0, 1:]).sum() > totals.total_weight:
            radius[~is_effect] = np.inf  # without centring, a baseline may lie far from the data
        # Nearly collinear columns, such as a birth year and its square, need large coefficients.
        unexplained = totals.unexplained()[table.column]
        flat = _FEWEST_EXPECTED * unexplained / unit**2
        room = np.maximum(0.5 / np.sqrt(unexplained), 1)
        return cls(unit * room, centre, radius * room, flat)

    def excess(self, values: np.ndarray) -> np.ndarray:
        """How far each value is past its limit, in units."""
        offset = values - self.centre
        return (offset - np.maximum(np.minimum(offset, self.radius), -self.radius)) / self.unit

    def at(self, rows: np.ndarray) -> "Bounds":
        return Bounds(*(part[rows] for part in self))
