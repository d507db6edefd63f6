"""Lifting the limits on rare people where the data do not need them."""

from copy import copy
from dataclasses import replace

import numpy as np

from latentscore.fit.optimiser import Ascent, Solution

_FARTHEST_RELEASE = 1.0  # in SDs of θ, or in its log variance
_CLEAR_GAIN = 5.0  # in the log-likelihood, for which any finite distance is accepted


def released(solution: Solution, tolerance: float | None = None) -> Solution:
    """The fit without those limits on rare people that hold back an estimate that is finite."""
    problem, penalty = copy(solution.problem), solution.problem.penalty

    def excess(fit: Solution) -> np.ndarray:
        return np.abs(penalty.at(fit.model.values[problem.parameters.free_rows]).excess)

    before = excess(solution)
    # Idle limits go too, or they would take over from their neighbours.
    lifted = np.isfinite(penalty.strongest)
    allowed = before + before[lifted].max(initial=0) / 2 + _FARTHEST_RELEASE
    while before[lifted].any() and solution.converged:
        problem.penalty = penalty._replace(radius=np.where(lifted, np.inf, penalty.radius))
        ascent = Ascent(problem, solution.model, solution.rule)
        free = ascent.finish() if tolerance is None else ascent.run(tolerance)
        runs_away = lifted & ((excess(free) > allowed) | (not free.converged))
        is_finite = free.converged and not free.at_edge[solution.model.table.is_impact].any()
        if not runs_away.any() or (is_finite and free.loglik > solution.loglik + _CLEAR_GAIN):
            return replace(free, n_iter=solution.n_iter + free.n_iter)
        lifted &= ~runs_away
    return solution
