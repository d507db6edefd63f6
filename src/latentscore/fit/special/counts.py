"""Whether counts vary more than Poisson variables, which would bias all else in their model."""

from dataclasses import replace

import numpy as np

from latentscore.engine.information import information
from latentscore.engine.layout import Layout
from latentscore.fit.job import Fit, Job
from latentscore.fit.optimiser import Solution
from latentscore.fit.priors import with_stated_priors
from latentscore.model import FAMILIES, Kind, Model, Row, Status
from latentscore.model.families.negative_binomial import DISPERSION

_CLEAR = 3.5  # standard errors


def with_dispersions(job: Job, model: Model) -> Model:
    """The start for a fit, in which counts are negative binomial if any clearly needs that.

    Known parameters are for a Poisson item, which therefore stays one.
    """
    if not (counts := [j for j, item in enumerate(model.items) if item.family.name == "count"]):
        return model
    table = model.table
    known = set(table.item[table.has(Status.FIXED) & table.is_baseline(Kind.INTERCEPT)].tolist())
    counts = [j for j in counts if table.leaders.get(j, j) not in known]
    if not counts or job.runner.n_independent < 3:
        return model
    solution = Fit.of(job, job.ascent(model)).solution
    if not _is_overdispersed(solution, counts):
        return solution.model
    family, items = FAMILIES["negative_binomial"], list(model.items)
    for j in counts:
        items[j] = items[j]._replace(family=family)
    rows = [Row(Kind.OWN, j) for j in counts]
    wider = replace(model, items=tuple(items)).with_free(
        row for row in rows if row.item not in table.leaders
    )
    stated = with_stated_priors(wider.with_known(dict.fromkeys(rows, DISPERSION.start)), job.spec)
    return replace(stated, priors=tuple(dict.fromkeys(model.priors + stated.priors)))


def without_needless_dispersions(fit: Fit, stated: Model) -> Fit:
    """The Poisson fit, if what the search has found since explains the counts' variance."""
    model = fit.solution.model
    pairs = enumerate(zip(model.items, stated.items, strict=True))
    if not (counts := [j for j, (own, other) in pairs if own.family is not other.family]):
        return fit
    rows = {Row(Kind.OWN, j) for j in counts}
    priors = tuple(prior for prior in model.priors if rows.isdisjoint(dict(prior.on)))
    poisson = replace(model.without(rows), items=stated.items, priors=priors)
    if (poisson.table.rows, priors) == (stated.table.rows, stated.priors):
        return fit  # this very model has failed the test already
    solution = fit.job.ascent(poisson, fit.solution.rule).finish()
    return fit if _is_overdispersed(solution, counts) else fit._replace(solution=solution)


def _is_overdispersed(solution: Solution, counts: list[int]) -> bool:
    """Whether their intercepts' scores vary more than the information says (White, 1982)."""
    model, runner, table = solution.model, solution.problem.runner, solution.model.table
    is_tested = table.is_baseline(Kind.INTERCEPT) & np.isin(table.item, counts)
    model = replace(model, table=table.with_only_free(is_tested))
    arguments = model, Layout(model), solution.rule
    squares, observed = (
        runner.total(information, *arguments, False, is_observed).matrix.diagonal()
        for is_observed in (False, True)
    )
    totals = runner.totals
    tallies = totals.tallies(model.items, runner.weight_factor)
    sizes, means = np.transpose([(tallies[j].counts[0], tallies[j].mean) for j in counts])
    if model.n_random_effects:
        sizes *= runner.n_independent / totals.n_rows
    # The chance error of a Poisson variable's variance, as a share of it.
    z = (squares / np.maximum(observed, 1e-9) - 1) / np.sqrt((2 + 1 / means) / sizes)
    return bool(max(z.max(), z.sum() / np.sqrt(len(z))) > _CLEAR)
