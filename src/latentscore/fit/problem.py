"""What stays the same while one parameter table is fitted to one sample."""

from typing import NamedTuple

import numpy as np

from latentscore.engine.backends.runner import Runner
from latentscore.engine.blocks import THINNING
from latentscore.engine.layout import Layout
from latentscore.engine.rules import Adaptive, Grid, Lean, Rule, first_rule
from latentscore.engine.totals import Totals
from latentscore.fit.limits import Sizes, ranges, rare_row_limits
from latentscore.fit.progress import Progress
from latentscore.inference.rotation import turning_tangents
from latentscore.model import Model, Status
from latentscore.model.memory import remembered
from latentscore.model.penalty import Penalty
from latentscore.model.rescaling import Rescaling

_MOST_PARAMETERS_FOR_SCORES = 400
_FEWEST_THINNED, _RAREST_THINNED = 20_000, 10 * THINNING  # rows, and those with any one answer
PEOPLE_FOR_A_PARAMETER = 20
"""With fewer, the outer product of people's scores is too rough to step by."""


class Settings(NamedTuple):
    """When to stop: at a predicted gain in log-likelihood (per 2,000 people, if there are more)."""

    tolerance: float
    max_iter: int
    progress: Progress
    limits_rare_rows: bool = True


class Problem:
    def __init__(self, model: Model, runner: Runner, settings: Settings) -> None:
        self.runner, self.settings = runner, settings
        self.layout, self.rescaling = remembered(Layout, model), remembered(Rescaling, model)
        self.parameters = parameters = self.layout.parameters
        self.sizes = Sizes.of(model, runner).at(parameters.free_rows)
        self._table = table = model.table
        self._markers = np.flatnonzero(table.has(Status.SCALE) & table.is_slope)
        held = [freedom.row for freedom in self.rescaling.freedoms] + self._markers.tolist()
        self.held = parameters.free_of_row[held]
        self.penalty = ranges(self.sizes, parameters)
        if model.priors:
            self.penalty = self.penalty.plus(Penalty.of(model.priors, model.table, parameters))
        if settings.limits_rare_rows and (limits := rare_row_limits(model, parameters, runner)):
            self.penalty = self.penalty.plus(limits)

        self.first_rule = first_rule(model, self.layout, runner.totals, runner.n)
        few = max(runner.n / 4, 1)
        is_grid = type(self.first_rule) in (Grid, Lean) and self.layout.plan.shares_grid
        # When people share tables, a pass is cheap and its curvature nearly free.
        self.is_cheap = is_grid and runner.totals.n_patterns(table.column) <= few
        # When each has their own, all people's scores cost no more than a few passes.
        shares_items = is_grid and runner.totals.n_patterns(table.column[table.is_dif]) <= few
        most = min(_MOST_PARAMETERS_FOR_SCORES, runner.n / PEOPLE_FOR_A_PARAMETER)
        most *= not model.n_random_effects  # the groups may be few
        self.scores_pay = len(parameters) <= most and len(model.dimensions) < 3 and not shares_items
        self.thinning_pays = _thinning_pays(model, runner.totals, len(parameters))

    def tangents(self, values: np.ndarray) -> np.ndarray:
        """For each held parameter, the flat direction that raises it by 1."""
        found = self.rescaling.tangents(values)
        if len(self._markers):
            found = np.vstack([found, turning_tangents(self._table, values, self._markers)])
        return found.take(self.parameters.free_rows, axis=1)

    def rule_like(self, other: Rule | None) -> Rule:
        """The rule that served a similar model, if this one takes the same kind."""
        first = self.first_rule
        if isinstance(other, Adaptive) and isinstance(first, Adaptive):
            return other if other.is_exact == first.is_exact else first
        return other if other and type(other) is type(first) else first


def _thinning_pays(model: Model, totals: Totals, n_parameters: int) -> bool:
    """Whether a few of the rows hold enough, of every answer and covariate, for the first steps."""
    fewest = max(_FEWEST_THINNED, THINNING * PEOPLE_FOR_A_PARAMETER * n_parameters)
    if totals.n_rows < fewest or model.n_classes > 1 or model.n_random_effects:
        return False
    answers = np.delete(totals.answer_counts, totals.first_answer - 1) / totals.total_weight
    # A standardised column with two values has 1 / (share × (1 − share)) as their distance squared.
    rarest = min(answers[answers > 0].min(), totals.contrasts.max() ** -2)
    return bool(rarest * totals.n_rows >= _RAREST_THINNED)
