"""The model with every candidate effect in it, and its log-likelihood's shape around a fit."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from latentscore.engine.backends.runner import Runner
from latentscore.engine.layout import Layout
from latentscore.fit.limits import Sizes
from latentscore.fit.optimiser import Solution
from latentscore.fit.problem import Problem
from latentscore.fit.search.candidates import Effect
from latentscore.inference.covariance import curvature_at, invert
from latentscore.model import Kind, Model, Status

_EFFECT_SD = 3.0  # a weak prior, which makes the flat directions solvable
_LONGEST_STEP = 2.5


class Local(NamedTuple):
    """Derivatives in the candidate parameters, when all other parameters follow them."""

    model: Model
    values: np.ndarray
    gradient: np.ndarray
    information: np.ndarray
    whole: np.ndarray  # the information in all tracked parameters
    following: np.ndarray  # (tracked parameters, candidates)
    at_edge: np.ndarray  # for each effect
    design_effects: np.ndarray  # by how much weights and clusters inflate each effect's statistic


class CandidateSpace:
    def __init__(self, model: Model, effects: Sequence[Effect], runner: Runner) -> None:
        rows = [row for effect in effects for row in effect.rows]
        full = model.with_free(rows)
        self._runner, self._table, self._layout = runner, full.table, Layout(full)
        self._rows = np.array([full.table.number[row] for row in rows])
        self._starts = np.cumsum([0, *(len(effect.rows) for effect in effects)])[:-1]
        self._candidates = self._layout.parameters.free_of_row[self._rows]
        self._is_nuisance = full.table.status[self._layout.parameters.free_rows] == Status.FREE
        self._is_nuisance[self._candidates] = False
        self._unit = Sizes.of(full, runner).usual
        self.ridge = self._weak_prior()

    def around(self, solution: Solution, robust: bool = False) -> Local:
        full, candidates = solution.model.with_table(self._table), self._candidates
        layout = self._layout
        curvature = curvature_at(full, layout, solution.rule, self._runner, robust, observed=False)
        at_edge = solution.model.with_values(solution.at_edge).with_table(self._table).values > 0
        is_nuisance = self._is_nuisance & ~at_edge[layout.parameters.free_rows]
        whole = curvature.information
        inverse = invert(curvature._replace(score_covariance=None), is_nuisance)[0]
        following = -inverse @ whole[:, candidates]
        following[candidates, np.arange(len(candidates))] = 1.0
        information = whole[candidates] @ following
        design_effects = np.ones(len(self._starts))
        if curvature.score_covariance is not None:
            design_effects = self._design_effects(following, whole, curvature.score_covariance)
        return Local(
            full,
            full.values[self._rows],
            curvature.gradient @ following,
            (information + information.T) / 2,
            whole,
            following,
            np.logical_or.reduceat(at_edge[self._rows], self._starts),
            design_effects,
        )

    def predicted(self, local: Local, estimates: np.ndarray) -> Model:
        """The model in which the candidates have these values, or part of the way there."""
        step = self._layout.parameters.spread(local.following @ (estimates - local.values))
        step /= max(1.0, np.abs(step / self._unit).max() / _LONGEST_STEP)
        return local.model.with_values(local.model.values + step)

    def information_for(self, local: Local, model: Model, problem: Problem) -> np.ndarray | None:
        """The information in a smaller model's parameters, given people enough to trust it."""
        if self._runner.n < 20 * problem.layout.n_tracked or local.at_edge.any():
            return None
        rows = [
            self._table.number[model.table.rows[row]] for row in problem.layout.parameters.free_rows
        ]
        tracked = self._layout.parameters.free_of_row[rows]
        return local.whole[np.ix_(tracked, tracked)]

    def _weak_prior(self) -> np.ndarray:
        """A precision for each DIF function's variance over the sample, however it is coded."""
        table, totals = self._table, self._runner.totals
        columns = table.column[self._rows]
        targets: dict[tuple, int] = {}
        target = np.array(
            [targets.setdefault(table.rows[number][:3], len(targets)) for number in self._rows]
        )
        # An item's first row is its loading, whose unit is that of its answers.
        size = self._unit[np.searchsorted(table.item, table.item[self._rows])]
        size = _EFFECT_SD * np.where(table.kind[self._rows] == Kind.LOG_RESIDUAL_VARIANCE, 1, size)
        covariance = totals.design_covariance[np.ix_(columns, columns)]
        return covariance * (target[:, None] == target) / np.outer(size, size)

    def _design_effects(
        self, following: np.ndarray, assumed: np.ndarray, actual: np.ndarray
    ) -> np.ndarray:
        matrices = (following, assumed @ following, actual @ following)
        by_effect = zip(
            *(np.split(matrix, self._starts[1:], axis=1) for matrix in matrices), strict=True
        )
        ratios = [
            np.trace(np.linalg.pinv(own.T @ below) @ (own.T @ above)) / own.shape[1]
            for own, below, above in by_effect
        ]
        return np.maximum(ratios, 1.0)
