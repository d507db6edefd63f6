"""The search over patterns of DIF: exact fits alternate with a quadratic approximation."""

from collections.abc import Sequence
from itertools import compress
from typing import NamedTuple

import numpy as np

from latentscore.data.limits import MAX_DIF_CANDIDATES, check_limit
from latentscore.fit.job import Fit
from latentscore.fit.optimiser import Ascent
from latentscore.fit.problem import Problem
from latentscore.fit.search.bulk import Finding
from latentscore.fit.search.candidates import Effect
from latentscore.fit.search.dispersion import dispersion
from latentscore.fit.search.penalties import (
    impact_penalty,
    mean_shift,
    penalised_groups,
    total_penalty,
)
from latentscore.fit.search.quadratic import Quadratic
from latentscore.fit.search.space import CandidateSpace, Local
from latentscore.model import Model

_MOST_ROUNDS = 10
_TRUSTED_MISFIT = 6000.0  # a score statistic, beyond its degrees of freedom
_PROPOSALS = 12
_FITS_IN_A_ROUND = 4
_WORTH_A_FIT = 10.0  # distances from the best criterion
_WORTH_A_ROUND = 6.0
_VARIANT_SHIFT = 0.02


class Pattern(NamedTuple):
    chosen: np.ndarray  # for each effect
    fit: Fit
    parent: int


class PatternSearch:
    """With `has_anchors`, the user's own hold the scale, and common DIF is DIF like any other."""

    def __init__(self, fit: Fit, effects: Sequence[Effect], has_anchors: bool) -> None:
        advice = (
            "Name fewer terms in dif_candidates, give anchors, or set loading_dif=None or dif=None."
        )
        size = sum(len(effect.rows) for effect in effects)
        check_limit("candidate DIF parameters", size, MAX_DIF_CANDIDATES, advice)
        self._effects, self._has_anchors = effects, has_anchors
        self._item_of_effect = np.array([effect.item for effect in effects])
        self._chosen, self._by_design = np.zeros(len(effects), bool), np.ones(len(effects))
        self.patterns = [Pattern(self._chosen, fit, -1)]
        self.findings: list[Finding] = []

    def revised(self, fit: Fit) -> Fit:
        """The fit with the best pattern; the same object if it has that already."""
        self._job, self.patterns = fit.job, [Pattern(self._chosen, fit, -1)]
        self._model = model = fit.solution.model.without(self._rows(self._chosen))
        self._space = CandidateSpace(fit, self._effects)
        self._identified: dict[bytes, bool] = {}
        # Items that everyone answered identify their dimensions alone, while they have no DIF.
        self._is_link = model.measures()
        self._is_link[fit.job.runner.totals.incomplete_items()] = False
        self._is_link[[*model.table.leaders, *model.table.items_with_dif]] = False
        criteria, expanded = np.zeros(1), list[int]()
        for _ in range(_MOST_ROUNDS):
            waiting = np.where(np.isin(range(len(criteria)), expanded), np.inf, criteria)
            if not waiting.min() < criteria.min() + _WORTH_A_ROUND:
                break
            expanded.append(int(waiting.argmin()))
            self._expand(expanded[-1], is_best=waiting.min() == criteria.min())
            criteria = self.criteria()
        self._chosen, best, _ = self.patterns[int(criteria.argmin())]
        return best

    def criteria(self) -> np.ndarray:
        """−2 × log-likelihood plus penalties, over the factor by which the evidence is inflated."""
        solutions = [(chosen, fit.solution) for chosen, fit, _ in self.patterns]
        return np.array(
            [
                (total_penalty(self._groups, chosen) - 2 * solution.loglik) / self._inflation
                + impact_penalty(solution.model, self._job.runner.totals)
                for chosen, solution in solutions
            ]
        )

    def _expand(self, number: int, is_best: bool) -> None:
        """Fit the best patterns that the approximation around one fit proposes."""
        chosen, fit, _ = self.patterns[number]
        space, local = self._space, self._space.around(fit)
        if is_best:
            inflation = by_design = local.profile.design_effects(space.starts)
            if not self._has_anchors:
                inflation, self.findings = dispersion(fit, space, local, self._effects, chosen)
            # A fitted effect hides the few heavy people who may have brought it in.
            self._by_design = np.maximum(by_design, self._by_design * chosen)
            inflation = inflation + self._by_design - by_design
            self._groups = penalised_groups(self._effects, fit.job.runner.n, inflation)
            self._inflation = float(inflation.min())
        # The approximation errs in proportion to the misfit. While that is huge, as with a huge
        # sample, it is damped so that only large effects are taken.
        gradient, information = local.profile[:2]
        misfit = gradient @ np.linalg.solve(information + space.ridge, gradient)
        damping = (misfit - len(gradient)) / _TRUSTED_MISFIT / self._inflation
        n_fits = len(self.patterns)
        if damping > 1:
            self._try_proposals(number, local, damping)
        if len(self.patterns) == n_fits:
            self._try_proposals(number, local, 1.0)

    def _try_proposals(self, number: int, local: Local, damping: float) -> None:
        (current, fit, _), space, groups = self.patterns[number], self._space, self._groups
        gradient, information = (part / damping for part in local.profile[:2])
        quadratic = Quadratic(
            gradient, information, local.values, space.ridge, self._effects, groups
        )
        # The approximation is flat where an estimate has run away, and would drop it for nothing.
        locked = current & np.isin(groups.item, groups.item[local.at_edge])
        ranked, totals = [], self._job.runner.totals
        for proposal in quadratic.proposals(current, locked, self._is_identified)[:_PROPOSALS]:
            predicted = space.predicted(local, proposal.estimates)
            criterion = proposal.criterion / self._inflation + impact_penalty(predicted, totals)
            ranked.append((criterion, proposal.chosen, predicted))
        ranked.sort(key=lambda entry: entry[0])
        for rank, (criterion, chosen, predicted) in enumerate(
            ranked[: _FITS_IN_A_ROUND if damping == 1 else 1]
        ):
            is_new = not any((chosen == other.chosen).all() for other in self.patterns)
            # Between patterns that place the groups alike, the approximation is a good judge.
            differs = rank == 0 or mean_shift(predicted, ranked[0][2], totals) > _VARIANT_SHIFT
            if is_new and differs and criterion < ranked[0][0] + _WORTH_A_FIT:
                self._fit(chosen, [predicted, fit.solution.model], number, local)

    def _rows(self, chosen: np.ndarray) -> list:
        return [row for effect in compress(self._effects, chosen) for row in effect.rows]

    def _is_identified(self, chosen: np.ndarray) -> bool:
        is_anchor = self._is_link.copy()
        is_anchor[self._item_of_effect[chosen]] = False
        if is_anchor.any(axis=0).all():
            return True
        if (key := chosen.tobytes()) not in self._identified:
            model = self._model.with_free(self._rows(chosen))
            self._identified[key] = not self._job.overlap.unidentified_impact(model)
        return self._identified[key]

    def _fit(self, chosen: np.ndarray, starts: list[Model], parent: int, local: Local) -> None:
        """Fit a pattern, from the first start that gives every answer some probability."""
        job, model = self._job, self._model.with_free(self._rows(chosen))
        problem, rule = (
            Problem(model, job.runner, job.settings),
            self.patterns[parent].fit.solution.rule,
        )
        information = self._space.information_for(local, model, problem)
        for start in starts:
            fit = Fit.of(job, Ascent(problem, start.with_table(model.table), rule, information))
            if np.isfinite(fit.solution.loglik):
                self.patterns.append(Pattern(chosen, fit, parent))
                return
