"""The priors that a specification states, and the limits that the data turn out not to need."""

from collections.abc import Mapping
from copy import copy
from dataclasses import replace

import numpy as np

from latentscore.fit.optimiser import Ascent, Solution
from latentscore.model import Kind, Model, Prior
from latentscore.model.parameters import same_as
from latentscore.model.shape import SHAPE_PRIORS
from latentscore.model.spec import ModelSpec

_TARGETS = {"loading": Kind.LOADING, "log_loading": Kind.LOADING, "intercept": Kind.INTERCEPT}
_FARTHEST_RELEASE = 1.0  # in SDs of θ, or in its log variance


def with_stated_priors(model: Model, spec: ModelSpec) -> Model:
    priors = list(SHAPE_PRIORS * model.has_shape)
    for target, (mean, sd) in spec.prior.items() if isinstance(spec.prior, Mapping) else ():
        for number in np.flatnonzero(model.table.is_baseline(_TARGETS[target])):
            on = same_as(model.table.rows[number])
            priors.append(Prior(on, mean, sd, is_on_log=target == "log_loading"))
    return replace(model, priors=tuple(priors)) if priors else model


def released(solution: Solution) -> Solution:
    """The fit without those limits on rare people that hold back an estimate that is finite."""
    problem, penalty = copy(solution.problem), solution.problem.penalty

    def excess(fit: Solution) -> np.ndarray:
        return np.abs(penalty.at(fit.model.values[problem.parameters.free_rows]).excess)

    before = excess(solution)
    lifted = (before > 0) & np.isfinite(penalty.strongest)
    while lifted.any() and solution.converged:
        problem.penalty = penalty._replace(radius=np.where(lifted, np.inf, penalty.radius))
        free = Ascent(problem, solution.model, solution.rule).finish()
        runs_away = lifted & ((excess(free) > before + _FARTHEST_RELEASE) | (not free.converged))
        if not runs_away.any():
            return replace(free, n_iter=solution.n_iter + free.n_iter)
        lifted &= ~runs_away
    return solution
