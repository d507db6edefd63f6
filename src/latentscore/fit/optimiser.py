"""Accelerated EM: safeguarded quasi-Newton steps, preconditioned by the M-step's curvature."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from latentscore.engine.estep import adequate_sums, compare_rules, e_step
from latentscore.engine.information import information
from latentscore.engine.kernels.arrays import CURVATURE, GRADIENT, POSTERIOR
from latentscore.engine.rules import Grid, Rule
from latentscore.fit.directions import STIFFNESS, Directions
from latentscore.fit.problem import Problem
from latentscore.fit.progress import Progress
from latentscore.model import Model

_LONGEST_STEP = 3.0  # in each parameter's own unit
_WILD_STEP = 30.0
_NEAR = 0.004  # a gain, for each person, below which the likelihood is about quadratic
_ENDLESS_TOLERANCE = 1e-5
_ROUGH_TOLERANCE = 0.2
_RANDOM_TOLERANCE = 1e-3
# With random points, steps that stop making this much progress are only following their error.
_RANDOM_PROGRESS, _PATIENCE = 0.05, 10
_ACCEPTED_ERROR = 0.01  # in the log-likelihood
_ACCEPTED_RANDOM_ERROR = 0.015  # for each person; chance errors add up as √N, and bias as N


class Settings(NamedTuple):
    """When to stop: at a predicted gain in log-likelihood (per 2,000 people, if there are more)."""

    tolerance: float
    max_iter: int
    progress: Progress


@dataclass(frozen=True)
class Solution:
    """The end of an ascent. The log-likelihood is for weights that sum to the sample size."""

    model: Model
    rule: Rule
    loglik: float
    converged: bool
    n_iter: int
    at_edge: np.ndarray  # rows of the table at a bound, or where the likelihood has gone flat
    error: float = np.nan
    accurate: bool = True


class _Point(NamedTuple):
    x: np.ndarray
    model: Model
    loglik: float
    objective: float
    gradient: np.ndarray
    curvature: np.ndarray
    excess: np.ndarray
    rule: Rule  # the one that gave these numbers


class Ascent:
    """One climb from one start. It can be run to a loose tolerance first, and on from there."""

    def __init__(
        self,
        problem: Problem,
        start: Model,
        settings: Settings,
        rule: Rule | None = None,
        known: np.ndarray | None = None,
    ) -> None:
        """A similar model may lend its `rule`, and its `known` information."""
        self.problem, self._settings, self._start = problem, settings, start
        self._rule, self._directions = rule or problem.first_rule, Directions(problem)
        self._n_iter, self._wants_scores = 0, problem.scores_pay
        self._point = self._evaluate(start.values[problem.layout.tracked_rows], CURVATURE)
        if known is not None:
            self._directions.use_information(known)

    def run(self, tolerance: float) -> Solution:
        """Climb until the predicted gain falls below `tolerance`."""
        if self._rule.is_rough:
            self._climb(max(tolerance, _ROUGH_TOLERANCE))
            self._use(self._rule.finer())
        converged = self._climb(max(tolerance, _RANDOM_TOLERANCE * self._rule.is_random))
        point, layout = self._point, self.problem.layout
        at_edge = (point.excess != 0) | self._directions.is_flat()
        if self.problem.rare_rows:
            at_edge[self.problem.rare_rows.held_back(point.x)] = True
        at_edge[self.problem.held] = False
        by_row = np.append(at_edge, False)[layout.tracked_of_row]
        return Solution(point.model, self._rule, point.loglik, converged, self._n_iter, by_row)

    def finish(self) -> Solution:
        """Climb to the top, with finer rules until one confirms the log-likelihood."""
        tolerance = self._settings.tolerance * max(1.0, self.problem.runner.n / 2000)
        while True:
            solution = self.run(tolerance)
            finer = solution.rule.finer()
            assert finer is not None  # a rule is only taken up if there is a finer one
            loglik, error, accurate = self._verify(solution, finer)
            if accurate or not solution.converged or finer.finer() is None:
                return replace(solution, loglik=loglik, error=error, accurate=accurate)
            self._use(finer)

    def _verify(self, solution: Solution, finer: Rule) -> tuple[float, float, bool]:
        """The finer rule's log-likelihood, its error, and whether the fit's rule was enough."""
        runner, rule = self.problem.runner, solution.rule
        arguments = (solution.model, self.problem.layout, finer)
        if not rule.is_random:
            loglik = runner.weight_factor * runner.total(e_step, *arguments, POSTERIOR).loglik
            gap = abs(loglik - solution.loglik)
            return loglik, gap, gap <= _ACCEPTED_ERROR
        loglik, gap, squares = runner.weight_factor * runner.total(compare_rules, *arguments, rule)
        spread = float(np.hypot(gap, np.sqrt(squares)))
        accepted = _ACCEPTED_RANDOM_ERROR * (np.sqrt(runner.n) + runner.n / 100)
        return float(loglik), spread * (rule.size / finer.size) ** 0.5, bool(spread <= accepted)

    def _use(self, rule: Rule | None) -> None:
        self._rule = rule or self._rule
        self._point = self._evaluate(self._point.x, CURVATURE)

    def _climb(self, tolerance: float) -> bool:
        n_failures, best, best_iter = 0, self._point, self._n_iter
        while True:
            point = self._point
            if point.objective > best.objective + _RANDOM_PROGRESS:
                best, best_iter = point, self._n_iter
            elif self._rule.is_random and self._n_iter > best_iter + _PATIENCE:
                self._point = max(best, point, key=lambda each: each.objective)
                return True
            direction = self._direction(point)
            gain = 0.5 * float(point.gradient @ direction)
            # An estimate on its way to infinity gains a little for ever.
            is_endless = (
                self._n_iter > 15 and gain < _ENDLESS_TOLERANCE and self._directions.is_flat().any()
            )
            if gain >= 0 and (gain < tolerance or is_endless):
                if point.rule is self._rule:
                    return True
                self._use(self._rule)
                self._rule = self._point.rule  # so that two grids cannot take turns for ever
                continue
            if self._n_iter >= self._settings.max_iter:
                return False
            self._n_iter += 1
            reached = self._search_line(point, direction, gain) if gain > 0 else None
            if reached is not None:
                self._directions.remember(reached.x - point.x, point.gradient - reached.gradient)
                self._point, n_failures = reached, 0
            elif n_failures < 2:  # the memory, the curvature or the point's rule may be stale
                n_failures += 1
                self._directions.forget()
                self._use(self._rule)
            else:
                return bool(gain < max(1e-3, 100 * tolerance))

    def _direction(self, point: _Point) -> np.ndarray:
        problem, directions = self.problem, self._directions
        arguments = (point.model.values, point.gradient, point.curvature, point.excess != 0)
        direction = directions.at(*arguments)
        if np.abs(direction / problem.bounds.unit).max(initial=0) > _WILD_STEP:
            # A flat parameter has taken over the memory, and shortening would stall all others.
            directions.forget()
            direction = directions.at(*arguments)
        is_near = self._wants_scores and 0.1 < point.gradient @ direction < _NEAR * problem.runner.n
        if is_near and directions.needs_curvature and not point.excess.any():
            self._wants_scores = False
            sums = problem.runner.total(
                information, point.model, problem.layout, self._rule, False, False
            )
            directions.use_information(problem.runner.weight_factor * sums.matrix)
            direction = directions.at(*arguments)
        return direction

    def _search_line(self, point: _Point, direction: np.ndarray, gain: float) -> _Point | None:
        problem = self.problem
        length = min(1.0, _LONGEST_STEP / np.abs(direction / problem.bounds.unit).max())
        is_due = problem.is_cheap or self._n_iter in (1, 3) or self._n_iter % 8 == 0
        task = CURVATURE if is_due and self._directions.needs_curvature else GRADIENT
        for _ in range(12):
            trial = self._evaluate(point.x + length * direction, task)
            rise, slope = trial.objective - point.objective, 2 * gain * length
            # Near the top the integration error hides the rise, and the gradients are trusted.
            noise = problem.runner.n * (1e-6 if isinstance(trial.rule, Grid) else 3e-4)
            trapezoid = slope + length * (trial.gradient @ direction)
            if rise > 1e-4 * slope or (rise > -noise and slope < 10 * noise and trapezoid > 0):
                return trial
            length *= np.clip(0.5 * slope / (slope - rise), 0.1, 0.5) if np.isfinite(rise) else 0.3
        return None

    def _evaluate(self, x: np.ndarray, task: int) -> _Point:
        problem, layout = self.problem, self.problem.layout
        values = self._start.values.copy()
        values[layout.moved_rows] = x[layout.tracked_of_row[layout.moved_rows]]
        model, factor = self._start.with_values(values), problem.runner.weight_factor
        sums, rule, self._rule = adequate_sums(problem.runner, model, layout, self._rule, task)
        self._settings.progress.advance(sums.loglik)
        excess = problem.bounds.excess(x)
        gradient = factor * sums.gradient - STIFFNESS * excess / problem.bounds.unit
        gradient[problem.held] = 0.0
        loglik = factor * sums.loglik
        objective = loglik - 0.5 * STIFFNESS * float(excess @ excess)
        curvature = factor * sums.curvature if task == CURVATURE else self._point.curvature
        if problem.rare_rows:
            fresh = curvature if task == CURVATURE else None
            objective -= problem.rare_rows.penalise(x, gradient, fresh)
        return _Point(x, model, loglik, objective, gradient, curvature, excess, rule)
