"""The fit repeated with each replicate's weights."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from latentscore.engine.backends.runner import Runner
from latentscore.engine.blocks import Block
from latentscore.engine.estep import e_step
from latentscore.engine.kernels.arrays import GRADIENT
from latentscore.engine.layout import Layout
from latentscore.engine.rules import Rule
from latentscore.inference.sampling import replicate_factors
from latentscore.inference.scale import Optimum
from latentscore.model import Model

_MOST_STEPS = 12
_TOLERANCE, _LONGEST = 0.03, 2.0  # steps, as shares of a replicate's first


def refitted(
    optimum: Optimum,
    layout: Layout,
    runner: Runner,
    pull: Callable[[np.ndarray], np.ndarray],
    inverse: np.ndarray,
    gradients: np.ndarray,
) -> np.ndarray:
    """(replicates, free parameters): how far each replicate's estimates lie from the fit's.

    `gradients` are theirs at the fit, and `pull` gives the penalty's. All share the fit's `inverse`
    information, so that each takes only two or three passes.
    """
    fitted, parameters = optimum.model, layout.parameters
    x = fitted.values[parameters.free_rows]

    def gradient(replicate: int | None, change: np.ndarray) -> np.ndarray:
        model = fitted.with_values(parameters.values(x + change, fitted.values))
        tracked = runner.total(_gradient, replicate, model, layout, optimum.rule)
        return runner.weight_factor * parameters.gather(tracked) - pull(x + change)

    # What the fit's tolerance left of its own gradient is no sampling error.
    left, errors = gradient(None, np.zeros(len(x))), np.sqrt(np.diagonal(inverse)) + 1e-300

    def newton_step(replicate: int, change: np.ndarray) -> np.ndarray:
        return inverse @ (gradient(replicate, change * errors) - left) / errors

    firsts = enumerate(gradients @ inverse / errors)
    return np.array([_root(partial(newton_step, r), first) for r, first in firsts]) * errors


def _root(step_at: Callable[[np.ndarray], np.ndarray], first: np.ndarray) -> np.ndarray:
    """Where the step is 0, from the `first` one at the origin, by Anderson's acceleration."""
    points, steps, move, size = [np.zeros(len(first))], [first], first, np.abs(first).max()
    for _ in range(_MOST_STEPS):
        if (length := np.abs(move).max()) <= _TOLERANCE * size:
            return points[-1] + move
        move = move * min(1.0, _LONGEST * size / length)
        if not np.isfinite(step := step_at(points[-1] + move)).all():  # thresholds have crossed
            move = move / 2
            continue
        points, steps = [*points, points[-1] + move], [*steps, step]
        changes = np.diff(steps, axis=0)
        shares = np.linalg.lstsq(changes.T, step)[0]
        move = step - shares @ (np.diff(points, axis=0) + changes)
    return points[-1]


def _gradient(
    block: Block, replicate: int | None, model: Model, layout: Layout, rule: Rule
) -> np.ndarray:
    if replicate is not None and (factors := replicate_factors(block)) is not None:
        # The kernels divide by weights, so those who are left out keep a trace of theirs.
        weights = block.rows.weights * np.maximum(factors[:, replicate], 1e-12)
        block = replace(block, rows=block.rows._replace(weights=weights))
    sums = e_step(block, model, layout, rule, GRADIENT)
    return sums.gradient if np.isfinite(sums.loglik) else sums.gradient * np.nan
