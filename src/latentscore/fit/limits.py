"""Each parameter's usual size, and the limits that keep an estimate finite and sensible."""

from typing import NamedTuple

import numpy as np

from latentscore.engine.backends.runner import Runner
from latentscore.model import Kind, Model, Status
from latentscore.model.constraints import ParameterMap
from latentscore.model.own_rows import own_rows
from latentscore.model.penalty import Penalty

# By kind: the largest baseline value, and the largest change over a covariate's contrast.
_RANGES = {
    Kind.LOADING: (12.0, 12.0),
    Kind.OPTION_LOADING: (12.0, 12.0),
    Kind.LOG_RESIDUAL_VARIANCE: (12.0, 8.0),
    Kind.MEAN: (np.inf, 20.0),
    Kind.LOG_VARIANCE: (6.0, 5.0),
    Kind.CORRELATION: (3.0, 4.0),
    Kind.RANDOM: (10.0, 20.0),
}
_RANGE_OF_KIND = np.array([_RANGES.get(kind, (np.inf, np.inf)) for kind in Kind])
_RANGE_STIFFNESS = 20.0
_FEWEST_EXPECTED = 1e-3  # people who give some answer
# For people with rare covariates: distances from the value at the average covariates.
_RARE_LIMITS = {Kind.MEAN: 4.0, Kind.LOG_VARIANCE: 2.0}
_RARE_STIFFNESS, _RARE_PULL = 10.0, 3.0


class Sizes(NamedTuple):
    """For each row of the table."""

    usual: np.ndarray
    centre: np.ndarray  # of its range
    radius: np.ndarray
    flat: np.ndarray  # curvature below this means that the data have stopped saying anything

    @classmethod
    def of(cls, model: Model, runner: Runner) -> "Sizes":
        table, totals = model.table, runner.totals
        is_effect = table.column > 0
        contrast = np.where(is_effect, totals.contrasts[table.column], 1.0)
        usual, centre = 1 / np.maximum(contrast / 2, 1), np.zeros(len(table))
        radius = _RANGE_OF_KIND[table.kind, is_effect.astype(int)] / contrast
        if totals.value_sums.size:
            pairs = zip(model.items, totals.tallies(model.items, runner.weight_factor), strict=True)
            size = np.array([*(i.family.usual_loading(own) for i, own in pairs), 1.0])[table.item]
            is_variance = table.is_a(Kind.LOG_RESIDUAL_VARIANCE)
            usual, radius = (np.where(is_variance, 1, size) * part for part in (usual, radius))
            centre = np.where(is_variance & ~is_effect, np.log(size**2), 0.0)
        if np.abs(totals.design_products[0, 1:]).sum() > totals.total_weight:
            radius[~is_effect] = np.inf  # without centring, a baseline may lie far from the data
        for number, own in own_rows(model).items():
            usual[number] = 1
            centre[number] = sum(own.limits) / 2
            radius[number] = np.ptp(own.limits) / 2
        # Nearly collinear columns, such as a birth year and its square, need large coefficients.
        unexplained = totals.unexplained[table.column]
        room = np.maximum(0.5 / np.sqrt(unexplained), 1)
        return cls(usual * room, centre, radius * room, _FEWEST_EXPECTED * unexplained / usual**2)

    def at(self, rows: np.ndarray) -> "Sizes":
        return Sizes(*(part[rows] for part in self))


def ranges(sizes: Sizes, parameters: ParameterMap) -> Penalty:
    """Limits for free parameters of these sizes, beyond which no data can support a value."""
    n, none = len(parameters), np.zeros((0, parameters.tiles.records[0]["size"]))
    terms = sizes.centre, sizes.radius, _RANGE_STIFFNESS / sizes.usual**2, np.full(n, np.inf)
    return Penalty(np.arange(n), none, np.zeros(0, int), *terms)


def rare_row_limits(model: Model, parameters: ParameterMap, runner: Runner) -> Penalty | None:
    """Limits on the prior of people with rare covariate values.

    A linear mean and log variance extrapolate freely to a person 20 SD out on income, or to a site
    of three people at the floor, since their answers oppose nothing. Their scores, and through the
    marginal scale everyone's, would be absurd. The limit is on predictions, so coding does not
    matter, and its pull is capped, so that informative data can overrule it.
    """
    table = model.table
    if not table.is_impact.any():
        return None
    rows = parameters.free_rows[: parameters.tiles.records[0]["size"]]
    in_logits = not (table.is_a(Kind.LOG_VARIANCE) & table.has(Status.SCALE)).any()
    predictions, limits = [], []
    for kind, limit in _RARE_LIMITS.items():
        for d in range(len(model.dimensions)):
            own = np.flatnonzero((table.is_a(kind) & table.is_impact & (table.position == d))[rows])
            rare = runner.rare_patterns(tuple(table.column[rows[own]].tolist()))
            predictions.append(np.zeros((len(rare), len(rows))))
            predictions[-1][:, own] = rare
            limits += [limit * (2 if in_logits and kind == Kind.MEAN else 1)] * len(rare)
    if not limits:
        return None
    none, ones, combinations = np.zeros(0, int), np.ones(len(limits)), np.concatenate(predictions)
    # What the data overruled in an earlier fit stays so, or a refit would begin by undoing it.
    reached = np.abs(combinations @ model.values[rows])
    radius = np.where(reached > np.add(limits, _RARE_PULL / _RARE_STIFFNESS), reached, limits)
    terms = 0 * ones, radius, _RARE_STIFFNESS * ones, _RARE_PULL * ones
    return Penalty(none, combinations, none, *terms)
