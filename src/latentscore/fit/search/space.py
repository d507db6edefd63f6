"""The model with every candidate effect in it, and its log-likelihood's shape around a fit."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from latentscore.fit.job import Fit
from latentscore.fit.limits import Sizes
from latentscore.fit.problem import PEOPLE_FOR_A_PARAMETER, Problem
from latentscore.fit.search.candidates import Effect
from latentscore.fit.search.evidence import Profile, estimated_rows, evidence, with_penalty
from latentscore.model import Kind, Model, Row
from latentscore.model.constraints import ParameterMap

_EFFECT_SD = 3.0  # a weak prior, which makes the flat directions solvable
_LONGEST_STEP = 2.5


class Local(NamedTuple):
    model: Model
    values: np.ndarray  # of the candidate parameters
    profile: Profile
    rows: list[Row]  # the candidates, then the parameters that follow them
    whole: np.ndarray  # the information in those
    at_edge: np.ndarray  # for each effect


class CandidateSpace:
    def __init__(self, fit: Fit, effects: Sequence[Effect]) -> None:
        self.rows, self._runner = [row for effect in effects for row in effect.rows], fit.job.runner
        full = fit.solution.model.with_free(self.rows)
        self._table, self._parameters = full.table, ParameterMap(full.table)
        self._numbers = np.array([full.table.number[row] for row in self.rows])
        self.starts = np.cumsum([0, *(len(effect.rows) for effect in effects)])[:-1]
        self._usual = Sizes.of(full, self._runner).usual
        self.ridge = self._weak_prior()

    def around(self, fit: Fit) -> Local:
        model, size = fit.solution.model, len(self.rows)
        rows = list(dict.fromkeys(self.rows + estimated_rows(fit)))
        whole = evidence(fit, rows)
        profile = Profile.of(with_penalty(whole, rows, fit), size)
        full = model.with_table(self._table)
        at_edge = model.with_values(fit.solution.at_edge).with_table(self._table).values > 0
        at_edge = np.logical_or.reduceat(at_edge[self._numbers], self.starts)
        return Local(full, full.values[self._numbers], profile, rows, whole.information, at_edge)

    def predicted(self, local: Local, estimates: np.ndarray) -> Model:
        """The model in which the candidates have these values, or part of the way there."""
        step, parameters = np.zeros(len(self._table)), self._parameters
        numbers = [self._table.number[row] for row in local.rows]
        change = estimates - local.values
        step[numbers] = np.append(change, local.profile.following @ change)
        step = parameters.spread(step[parameters.free_rows])
        step /= max(1.0, np.abs(step / self._usual).max() / _LONGEST_STEP)
        return local.model.with_values(local.model.values + step)

    def information_for(self, local: Local, model: Model, problem: Problem) -> np.ndarray | None:
        """The information in a smaller model's parameters, given people enough to trust it."""
        place = {row: k for k, row in enumerate(local.rows)}
        at = np.array([place.get(model.table.rows[k], -1) for k in problem.parameters.free_rows])
        is_complete = np.count_nonzero(at < 0) == len(problem.held) and not local.at_edge.any()
        n = self._runner.n_independent if model.n_random_effects else self._runner.n
        if n < PEOPLE_FOR_A_PARAMETER * len(at) or not is_complete:
            return None
        return local.whole[np.ix_(at, at)]  # the optimiser overwrites the held parameters' part

    def _weak_prior(self) -> np.ndarray:
        """A precision for each DIF function's variance over the sample, however it is coded."""
        table, numbers = self._table, self._numbers
        targets: dict[tuple, int] = {}
        target = np.array([targets.setdefault(row[:3], len(targets)) for row in self.rows])
        # An item's first row is its loading, whose usual size is that of its answers.
        size = self._usual[np.searchsorted(table.item, table.item[numbers])]
        size = _EFFECT_SD * np.where(table.is_a(Kind.LOG_RESIDUAL_VARIANCE)[numbers], 1, size)
        covariance = self._runner.totals.design_covariance[np.ix_(*[table.column[numbers]] * 2)]
        return covariance * (target[:, None] == target) / np.outer(size, size)
