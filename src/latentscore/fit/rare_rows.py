"""A weak limit on the prior of people with rare covariate values.

A linear mean and log variance extrapolate freely to a person 20 SD out on income, or to a site of
three people at the floor, since their answers oppose nothing. Their scores, and through the
marginal scale everyone's, would be absurd. The limit is on predictions, so coding does not matter,
and its pull is capped, so informative data overrule it.
"""

from typing import NamedTuple

import numpy as np

from latentscore.engine.backends.runner import Runner
from latentscore.engine.layout import Layout
from latentscore.model import Kind, Model, Status

# Distances from the value at the average covariates.
_LIMITS = {Kind.MEAN: 4.0, Kind.LOG_VARIANCE: 2.0}
_STIFFNESS, _STRONGEST_PULL = 10.0, 3.0
_OVERRULED = 1.0


class RareRows(NamedTuple):
    """`predictions` @ the latent block's values should stay within ±`limits`."""

    predictions: np.ndarray
    limits: np.ndarray

    @classmethod
    def of(cls, model: Model, layout: Layout, runner: Runner) -> "RareRows | None":
        table, size = model.table, int(layout.routes.blocks[0]["size"])
        rows = layout.tracked_rows[:size]
        if not table.column[rows].any():
            return None
        in_logits = not (table.kind[table.status == int(Status.SCALE)] == Kind.LOG_VARIANCE).any()
        predictions, limits = [], []
        for kind, limit in _LIMITS.items():
            for d in range(len(model.dimensions)):
                own = (table.kind[rows] == int(kind)) & (table.position[rows] == d)
                own = np.flatnonzero(own & (table.column[rows] > 0))
                rare = runner.rare_patterns(tuple(table.column[rows[own]].tolist()))
                predictions.append(np.zeros((len(rare), size)))
                predictions[-1][:, own] = rare
                limits += [limit * (2 if in_logits and kind == Kind.MEAN else 1)] * len(rare)
        return cls(np.concatenate(predictions), np.array(limits)) if limits else None

    def penalise(self, x: np.ndarray, gradient: np.ndarray, curvature: np.ndarray | None) -> float:
        """Huber's penalty, whose derivatives go into the gradient and the flat curvature."""
        size, excess = self.predictions.shape[1], self._excess(x)
        pull = np.clip(_STIFFNESS * excess, -_STRONGEST_PULL, _STRONGEST_PULL)
        gradient[:size] -= pull @ self.predictions
        if curvature is not None:
            held = self.predictions[(excess != 0) & (np.abs(pull) < _STRONGEST_PULL)]
            curvature[: size * size] += 0.5 * _STIFFNESS * (held.T @ held).ravel()
        return float(pull @ (excess - 0.5 * pull / _STIFFNESS))

    def held_back(self, x: np.ndarray) -> np.ndarray:
        """The tracked parameters that do most to take a prediction to its limit."""
        excess = np.abs(self._excess(x))
        held = self.predictions[(excess > 0) & (excess < _OVERRULED)]
        parts = np.abs(held * x[: held.shape[1]])
        return np.flatnonzero((parts >= 0.5 * parts.max(axis=1, keepdims=True)).any(axis=0))

    def _excess(self, x: np.ndarray) -> np.ndarray:
        predicted = self.predictions @ x[: self.predictions.shape[1]]
        return predicted - np.clip(predicted, -self.limits, self.limits)
