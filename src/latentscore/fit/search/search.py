"""Alternate between exact fits and a search of the quadratic approximation around them."""

from collections.abc import Sequence
from itertools import compress
from typing import NamedTuple

import numpy as np
import pandas as pd

from latentscore.data import Schema
from latentscore.data.limits import MAX_DIF_CANDIDATES, check_limit
from latentscore.data.messages import listed
from latentscore.engine.backends.runner import Runner
from latentscore.exceptions import AnchorWarning, warn
from latentscore.fit.identification import Overlap
from latentscore.fit.job import Fit, Job
from latentscore.fit.optimiser import Ascent, Solution
from latentscore.fit.problem import Problem, Settings
from latentscore.fit.search.candidates import Effect, candidate_effects
from latentscore.fit.search.penalties import (
    impact_penalty,
    mean_shift,
    penalised_groups,
    total_penalty,
)
from latentscore.fit.search.quadratic import Quadratic
from latentscore.fit.search.space import CandidateSpace, Local
from latentscore.model import Kind, Model, Status
from latentscore.model.items import item_numbers
from latentscore.model.spec import is_auto

_TOLERANCE = 0.01  # of the fits that are only compared
_MOST_ROUNDS = 10
_TRUSTED_MISFIT = 6000.0  # a score statistic, beyond its degrees of freedom
_PROPOSALS = 12
_FITS_IN_A_ROUND = 4
_WORTH_A_FIT = 10.0  # distances from the best criterion
_WORTH_A_ROUND = 6.0
_ABOUT_AS_GOOD = 4.0
_VARIANT_SHIFT = 0.02
_RIVAL_SHIFT = 0.1  # root mean square difference between two patterns' prior means, in SD


class _Fit(NamedTuple):
    chosen: np.ndarray
    ascent: Ascent
    solution: Solution
    criterion: float
    parent: int


def search(job: Job, model: Model) -> Fit:
    """The fit with the best penalised likelihood, and a table of every pattern that was fitted."""
    spec, schema, _, runner, overlap, settings, robust = job
    if not (is_auto(spec.dif) and schema.design.sources):
        return Fit(job, job.ascent(model).finish(), {})
    linking = model.table.item[model.table.is_a(Kind.INTERCEPT) & model.table.has(Status.FIXED)]
    anchors = {*item_numbers(spec.anchors, schema, "anchors"), *linking.tolist()}
    items = [j for j in range(len(model.items)) if j not in anchors]
    terms = schema.design.terms(spec.dif_candidates)
    columns = schema.design.columns(spec.dif_candidates)
    effects = candidate_effects(
        model, items, terms, overlap, spec.loading_dif == "same", spec.threshold_dif
    )
    skipped = [
        (schema.items[j].name, schema.design.names[column])
        for j in items
        for column in sorted(set(columns) - set(overlap.estimable(j, columns)))
    ]
    reports = {"not_estimable": pd.DataFrame(skipped, columns=["item", "term"])} if skipped else {}
    if not effects:
        return Fit(job, job.ascent(model).finish(), reports)
    advice = (
        "Name fewer terms in dif_candidates, give anchors, or set loading_dif=None or dif=None."
    )
    check_limit(
        "candidate DIF parameters", sum(len(e.rows) for e in effects), MAX_DIF_CANDIDATES, advice
    )
    state = _Search(model, effects, runner, overlap, settings, robust)
    fits = state.run()
    criteria = np.array([fit.criterion for fit in fits])
    best = fits[int(np.argmin(criteria))]
    table = _report(fits, best, effects, schema, runner)
    _warn_of_rivals(table)
    return Fit(job, best.ascent.finish(), reports | {"dif_search": table})


class _Search:
    def __init__(
        self,
        model: Model,
        effects: Sequence[Effect],
        runner: Runner,
        overlap: Overlap,
        settings: Settings,
        robust: bool,
    ) -> None:
        self._model, self._effects, self._runner = model, effects, runner
        self._overlap, self._settings = overlap, settings
        self._space = CandidateSpace(model, effects, runner)
        ascent = Ascent(Problem(model, runner, settings), model)
        solution = ascent.run(_TOLERANCE)
        self._first = self._space.around(solution, robust)
        self._groups = penalised_groups(effects, runner.n, self._first.design_effects)
        self._fits: list[_Fit] = []
        self._identified: dict[bytes, bool] = {}
        self._item_of_effect = np.array([effect.item for effect in effects])
        # Items that everyone answered identify their dimensions alone, while they have no DIF.
        self._is_link = model.measures()
        self._is_link[list(model.table.leaders)] = False
        self._is_link[runner.totals.incomplete_items()] = False
        self._is_link[model.table.item[model.table.is_dif]] = False
        self._record(np.zeros(len(effects), bool), ascent, solution, -1)

    def run(self) -> list[_Fit]:
        expanded: set[int] = set()
        for _ in range(_MOST_ROUNDS):
            best = min(fit.criterion for fit in self._fits)
            waiting = [
                k
                for k, fit in enumerate(self._fits)
                if k not in expanded and fit.criterion < best + _WORTH_A_ROUND
            ]
            if not waiting:
                break
            number = min(waiting, key=lambda k: self._fits[k].criterion)
            expanded.add(number)
            self._expand(number)
        return self._fits

    def _expand(self, number: int) -> None:
        """Fit the best patterns that the approximation around one fit proposes."""
        local = self._space.around(self._fits[number].solution) if number else self._first
        # The approximation errs in proportion to the misfit. While that is huge, as with a huge
        # sample, it is damped so that only large effects are taken.
        misfit = local.gradient @ np.linalg.solve(
            local.information + self._space.ridge, local.gradient
        )
        damping, n_fits = (misfit - len(local.gradient)) / _TRUSTED_MISFIT, len(self._fits)
        if damping > 1:
            self._try_proposals(number, local, damping)
        if len(self._fits) == n_fits:
            self._try_proposals(number, local, 1.0)

    def _try_proposals(self, number: int, local: Local, damping: float) -> None:
        fit, space, groups = self._fits[number], self._space, self._groups
        gradient, information = local.gradient / damping, local.information / damping
        quadratic = Quadratic(
            gradient, information, local.values, space.ridge, self._effects, groups
        )
        # The approximation is flat where an estimate has run away, and would drop it for nothing.
        locked = fit.chosen & np.isin(groups.item, groups.item[local.at_edge])
        ranked = []
        for proposal in quadratic.proposals(fit.chosen, locked, self._is_identified)[:_PROPOSALS]:
            predicted = space.predicted(local, proposal.estimates)
            criterion = proposal.criterion + impact_penalty(predicted, self._runner.totals)
            ranked.append((criterion, proposal.chosen, predicted))
        ranked.sort(key=lambda entry: entry[0])
        for rank, (criterion, chosen, predicted) in enumerate(
            ranked[: _FITS_IN_A_ROUND if damping == 1 else 1]
        ):
            is_new = not any((chosen == other.chosen).all() for other in self._fits)
            # Between patterns that place the groups alike, the approximation is a good judge.
            differs = (
                rank == 0
                or mean_shift(predicted, ranked[0][2], self._runner.totals) > _VARIANT_SHIFT
            )
            if is_new and differs and criterion < ranked[0][0] + _WORTH_A_FIT:
                self._fit(chosen, [predicted, fit.solution.model], number, local)

    def _with_effects(self, chosen: np.ndarray) -> Model:
        rows = [row for effect in compress(self._effects, chosen) for row in effect.rows]
        return self._model.with_free(rows)

    def _is_identified(self, chosen: np.ndarray) -> bool:
        is_anchor = self._is_link.copy()
        is_anchor[self._item_of_effect[chosen]] = False
        if is_anchor.any(axis=0).all():
            return True
        key = chosen.tobytes()
        if key not in self._identified:
            self._identified[key] = not self._overlap.unidentified_impact(
                self._with_effects(chosen)
            )
        return self._identified[key]

    def _fit(self, chosen: np.ndarray, starts: list[Model], parent: int, local: Local) -> None:
        """Fit a pattern, from the first start that gives every answer some probability."""
        model = self._with_effects(chosen)
        problem = Problem(model, self._runner, self._settings)
        rule = self._fits[parent].solution.rule
        information = self._space.information_for(local, model, problem)
        for start in starts:
            ascent = Ascent(problem, start.with_table(model.table), rule, information)
            solution = ascent.run(_TOLERANCE)
            if np.isfinite(solution.loglik):
                self._record(chosen, ascent, solution, parent)
                return

    def _record(self, chosen: np.ndarray, ascent: Ascent, solution: Solution, parent: int) -> None:
        penalty = total_penalty(self._groups, chosen)
        penalty += impact_penalty(solution.model, self._runner.totals)
        self._fits.append(_Fit(chosen, ascent, solution, penalty - 2 * solution.loglik, parent))


def _report(
    fits: list[_Fit], best: _Fit, effects: Sequence[Effect], schema: Schema, runner: Runner
) -> pd.DataFrame:
    def spelled(effect: Effect) -> str:
        loading = " (loading)" if effect.on_loading else ""
        return f"{schema.items[effect.item].name} ~ {effect.term.name}{loading}"

    def anchors(fit: _Fit) -> tuple:
        table = fit.solution.model.table
        with_dif = set(table.item[table.is_dif].tolist())
        return tuple(item.name for index, item in enumerate(schema.items) if index not in with_dif)

    distance = np.array([fit.criterion - best.criterion for fit in fits])
    return pd.DataFrame(
        {
            "proposed_from": [fit.parent for fit in fits],
            "n_effects": [int(fit.chosen.sum()) for fit in fits],
            "loglik": [fit.solution.loglik / runner.weight_factor for fit in fits],
            "criterion": [fit.criterion for fit in fits],
            "weight": np.exp(-distance / 2) / np.exp(-distance / 2).sum(),
            "chosen": [fit is best for fit in fits],
            "mean_shift": [
                mean_shift(fit.solution.model, best.solution.model, runner.totals) for fit in fits
            ],
            "anchors": [anchors(fit) for fit in fits],
            "effects": [tuple(map(spelled, compress(effects, fit.chosen))) for fit in fits],
        }
    )


def _warn_of_rivals(table: pd.DataFrame) -> None:
    distance = table["criterion"].to_numpy() - table["criterion"].min()
    rivals = np.flatnonzero(
        (distance < _ABOUT_AS_GOOD) & (table["mean_shift"].to_numpy() > _RIVAL_SHIFT)
    )
    if len(rivals):
        rival = table.iloc[rivals[np.argmin(distance[rivals])]]
        chosen = table.iloc[np.argmin(distance)]
        warn(
            "Two sets of anchors fit about equally well, and place the groups "
            f"{rival['mean_shift']:.2f} SD apart. Only the chosen model has "
            f"{_only_in(chosen, rival)}, and only its rival {_only_in(rival, chosen)}. See "
            "dif_search_, and pass anchors if you know items that work alike in all groups.",
            AnchorWarning,
        )


def _only_in(fit: pd.Series, other: pd.Series) -> str:
    own = [effect for effect in fit["effects"] if effect not in other["effects"]]
    return f"the DIF {listed(own, 6)}" if own else "no further DIF"
