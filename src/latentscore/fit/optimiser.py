"""Accelerated EM: safeguarded quasi-Newton steps, preconditioned by the M-step's curvature."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from latentscore.engine.blocks import THINNING
from latentscore.engine.estep import adequate_sums, compare_rules, e_step, thinned
from latentscore.engine.information import information
from latentscore.engine.kernels.arrays import CURVATURE, GRADIENT, POSTERIOR
from latentscore.engine.rules import Adaptive, Grid, Nested, Rule
from latentscore.fit.directions import Directions
from latentscore.fit.problem import Problem
from latentscore.model import Model
from latentscore.model.penalty import Pull

# Steps, in each parameter's usual size.
_LONGEST_STEP, _WILD_STEP = 3.0, 30.0
_SHORT_WAY = 0.05  # over which the curvature, the tangents and the rule stay as good as they were
_SUFFICIENT_RISE = 1e-4  # of the rise that the slope promises (Armijo's rule)
_MOST_SHORTENINGS, _MOST_FAILED_SEARCHES = 12, 2
_CURVATURE_EVERY = 8  # steps, after the first and the third, where it costs more than a gradient
# Gains in the log-likelihood.
_PEOPLE_FOR_THE_TOLERANCE = 2000
_NEAR = 0.004  # for each person; below it the likelihood is about quadratic
_TOO_NEAR = 0.1  # for better curvature to pay
_ENDLESS_TOLERANCE, _ENDLESS_AFTER = 1e-5, 15
_STUCK_TOLERANCE = 1e-3  # what may be left when no step rises
_ROUGH_TOLERANCE, _RANDOM_TOLERANCE = 0.2, 1e-3
_THINNED_TOLERANCE = 0.1  # for each parameter, in the few rows themselves
# With random points, steps that stop making this much progress are only following their error.
_RANDOM_PROGRESS, _PATIENCE = 0.05, 10
_GRID_NOISE, _CENTRED_NOISE = 1e-6, 3e-4  # for each person, as a rule's nodes move
_ACCEPTED_ERROR = 0.01
_ACCEPTED_LAST_GAP = 0.1  # the finest centred rule is off by under a tenth of its gap to the next
_ACCEPTED_RANDOM_ERROR = 0.015  # for each person; chance errors add up as √N, and bias as N


@dataclass(frozen=True)
class Solution:
    """The end of an ascent. The log-likelihood is for weights that sum to the sample size."""

    model: Model
    rule: Rule
    loglik: float
    problem: Problem
    converged: bool
    n_iter: int
    at_edge: np.ndarray  # rows of the table at a limit, or where the likelihood has gone flat
    error: float = np.nan
    accurate: bool = True
    curvature: np.ndarray | None = None  # the M-step's, in tiles, if the climb left it at hand


class _Bend(NamedTuple):
    """The M-step's curvature, and where it was taken."""

    curvature: np.ndarray
    x: np.ndarray


class _Point(NamedTuple):
    x: np.ndarray
    model: Model
    loglik: float
    objective: float
    gradient: np.ndarray
    pull: Pull
    rule: Rule  # the one that gave these numbers
    bend: _Bend
    is_near_bend: bool


class Ascent:
    """One climb from one start. It can be run to a loose tolerance first, and on from there."""

    def __init__(
        self,
        problem: Problem,
        start: Model,
        rule: Rule | None = None,
        known: np.ndarray | None = None,
    ) -> None:
        """A similar model may lend its `rule`, and its `known` information."""
        self.problem, self._start = problem, start
        self._rule, self._directions = problem.rule_like(rule), Directions(problem)
        self._samples = max(1.0, problem.runner.n / _PEOPLE_FOR_THE_TOLERANCE)
        self._n_iter, self._wants_scores = 0, problem.scores_pay
        self._tangents = np.zeros((0, 0))
        self._is_thinned = problem.thinning_pays and rule is None and known is None
        self._point = self._evaluate(start.values[problem.parameters.free_rows], CURVATURE)
        if known is not None:
            self._use_information(known)

    @property
    def _is_noisy(self) -> bool:
        """Whether the rule's error moves with its nodes, as much as the last steps gain."""
        rule = self._rule
        is_coarse = isinstance(rule, Adaptive) and rule.n_dimensions > 1
        return rule.is_random or (is_coarse and not self.problem.layout.is_concave)

    def run(self, tolerance: float) -> Solution:
        """Climb until the predicted gain falls below `tolerance`."""
        if self._is_thinned:  # up to where chance hides the top
            self._climb(_THINNED_TOLERANCE * THINNING * len(self._point.x))
            self._is_thinned = False
            self._point = self._evaluate(self._point.x, GRADIENT)  # their curvature will do
        if self._rule.is_rough:
            # Its error grows with the groups, and a climb past that error is wasted.
            rough = _ROUGH_TOLERANCE * (self._samples if isinstance(self._rule, Nested) else 1)
            self._climb(max(tolerance, rough))
            self._use(self._rule.finer())
        converged = self._climb(max(tolerance, _RANDOM_TOLERANCE * self._is_noisy))
        point = self._point
        at_edge = point.pull.held_back() | self._directions.is_flat()
        at_edge[self.problem.held] = False
        by_row = self.problem.parameters.spread(at_edge * 1.0) != 0
        found = point.model, self._rule, point.loglik, self.problem, converged, self._n_iter, by_row
        return Solution(*found, curvature=point.bend.curvature if point.is_near_bend else None)

    def finish(self) -> Solution:
        """Climb to the top, with finer rules until one confirms the log-likelihood."""
        tolerance = self.problem.settings.tolerance * self._samples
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
        if not self._is_noisy:
            loglik = runner.weight_factor * runner.total(e_step, *arguments, POSTERIOR).loglik
            gap = abs(loglik - solution.loglik)
            is_last = isinstance(finer, Adaptive) and finer.n_dimensions > 1 and not finer.finer()
            return loglik, gap, gap <= (_ACCEPTED_LAST_GAP if is_last else _ACCEPTED_ERROR)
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
            elif self._is_noisy and self._n_iter > best_iter + _PATIENCE:
                self._point = max(best, point, key=lambda each: each.objective)
                return True
            direction = self._direction(point)
            gain = 0.5 * float(point.gradient @ direction)
            # An estimate on its way to infinity gains a little for ever.
            is_endless = (
                self._n_iter > _ENDLESS_AFTER
                and gain < _ENDLESS_TOLERANCE
                and self._directions.is_flat().any()
            )
            if gain >= 0 and (gain < tolerance or is_endless):
                if point.rule is self._rule:
                    return True
                self._use(self._rule)
                self._rule = self._point.rule  # so that two grids cannot take turns for ever
                continue
            if self._n_iter >= self.problem.settings.max_iter:
                return False
            self._n_iter += 1
            reached = self._search_line(point, direction, gain) if gain > 0 else None
            if reached is not None:
                self._directions.remember(reached.x - point.x, point.gradient - reached.gradient)
                self._point, n_failures = reached, 0
            elif (
                n_failures < _MOST_FAILED_SEARCHES
            ):  # the memory, the curvature or the point's rule may be stale
                n_failures += 1
                self._directions.forget()
                self._use(self._rule)
            else:
                return bool(gain < max(_STUCK_TOLERANCE, 100 * tolerance))

    def _direction(self, point: _Point) -> np.ndarray:
        problem, directions = self.problem, self._directions
        curvature = point.bend.curvature
        if point.pull.is_active or point.model.priors:
            curvature = curvature + point.pull.curvature(problem.parameters)
        if not point.is_near_bend or point.bend.x is point.x:
            self._tangents = problem.tangents(point.model.values)
        arguments = (self._tangents, point.gradient, curvature)
        direction = directions.at(*arguments)
        if np.abs(direction / problem.sizes.usual).max(initial=0) > _WILD_STEP:
            # A flat parameter has taken over the memory, and shortening would stall all others.
            directions.forget()
            direction = directions.at(*arguments)
        is_near = (
            self._wants_scores
            and not self._is_thinned
            and _TOO_NEAR < point.gradient @ direction < _NEAR * problem.runner.n
        )
        if is_near and directions.needs_curvature and not point.pull.held_back().any():
            self._wants_scores = False
            find = thinned(information) if problem.thinning_pays else information
            sums = problem.runner.total(find, point.model, problem.layout, self._rule, False, False)
            self._use_information(problem.runner.weight_factor * sums.matrix)
            direction = directions.at(*arguments)
        return direction

    def _use_information(self, matrix: np.ndarray) -> None:
        parameters = self.problem.parameters
        bend = parameters.tiles.dense(self._point.pull.curvature(parameters))
        self._directions.use_information(matrix + bend)

    def _search_line(self, point: _Point, direction: np.ndarray, gain: float) -> _Point | None:
        problem = self.problem
        length = min(1.0, _LONGEST_STEP / np.abs(direction / problem.sizes.usual).max())
        is_due = problem.is_cheap or self._n_iter in (1, 3) or self._n_iter % _CURVATURE_EVERY == 0
        task = CURVATURE if is_due and self._directions.needs_curvature else GRADIENT
        for _ in range(_MOST_SHORTENINGS):
            x = point.x + length * direction
            is_near = np.abs((x - point.bend.x) / problem.sizes.usual).max() < _SHORT_WAY
            trial = self._evaluate(x, GRADIENT if is_near else task, is_near)
            rise, slope = trial.objective - point.objective, 2 * gain * length
            # Near the top the integration error hides the rise, and the gradients are trusted.
            noise = problem.runner.n * (_GRID_NOISE if type(trial.rule) is Grid else _CENTRED_NOISE)
            trapezoid = slope + length * (trial.gradient @ direction)
            if rise > _SUFFICIENT_RISE * slope or (
                rise > -noise and slope < 10 * noise and trapezoid > 0
            ):
                return trial
            length *= np.clip(0.5 * slope / (slope - rise), 0.1, 0.5) if np.isfinite(rise) else 0.3
        return None

    def _evaluate(self, x: np.ndarray, task: int, is_near_bend: bool = False) -> _Point:
        problem, parameters = self.problem, self.problem.parameters
        model = self._start.with_values(parameters.values(x, self._start.values))
        runner, factor, pull = problem.runner, problem.runner.weight_factor, problem.penalty.at(x)
        step, rule = thinned(e_step) if self._is_thinned else e_step, self._rule
        if is_near_bend:
            sums = runner.total(step, model, problem.layout, rule, task)
        else:
            sums, rule, self._rule = adequate_sums(runner, model, problem.layout, rule, task, step)
        problem.settings.progress.advance(sums.loglik)
        loglik = factor * sums.loglik
        gradient = factor * parameters.gather(sums.gradient) - pull.gradient
        gradient[problem.held] = 0.0
        if task == CURVATURE:
            bend, is_near_bend = _Bend(factor * parameters.gather_tiles(sums.curvature), x), True
        else:
            bend = self._point.bend
        return _Point(
            x, model, loglik, loglik - pull.value, gradient, pull, rule, bend, is_near_bend
        )
