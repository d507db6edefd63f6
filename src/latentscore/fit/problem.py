"""What stays the same while one parameter table is fitted to one sample."""

from latentscore.engine.backends.runner import Runner
from latentscore.engine.layout import Layout
from latentscore.engine.rules import Grid, Rule, first_rule
from latentscore.fit.bounds import Bounds
from latentscore.fit.rare_rows import RareRows
from latentscore.model import Model
from latentscore.model.rescaling import Rescaling


class Problem:
    def __init__(self, model: Model, runner: Runner) -> None:
        self.runner, self.layout, self.rescaling = runner, Layout(model), Rescaling(model)
        self.bounds = Bounds.of(model, runner).at(self.layout.tracked_rows)
        self.held = self.layout.tracked_of_row[[f.row for f in self.rescaling.freedoms]]
        self.rare_rows = RareRows.of(model, self.layout, runner)
        self.first_rule = first_rule(model, self.layout, runner.totals, runner.n)
        table, is_grid, few = model.table, isinstance(self.first_rule, Grid), max(runner.n / 4, 1)
        # When people share tables, a pass is cheap and its curvature nearly free.
        self.is_cheap = is_grid and runner.totals.n_patterns(table.column) <= few
        # When each has their own, all people's scores cost no more than a few passes.
        shares_items = is_grid and runner.totals.n_patterns(table.column[table.is_dif]) <= few
        is_small = self.layout.n_tracked <= min(400, runner.n / 20) and len(model.dimensions) < 3
        self.scores_pay = is_small and not shares_items

    def rule_like(self, other: Rule) -> Rule:
        """The rule that served a similar model, if this one takes the same kind."""
        return other if type(other) is type(self.first_rule) else self.first_rule
