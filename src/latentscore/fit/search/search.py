"""The order in which a fit decides what is "auto": impact, the trait's shape, DIF, shrinkage."""

from collections.abc import Sequence

from latentscore.data import Term
from latentscore.data.limits import MAX_SPARSE_ITEMS_TO_SEARCH, check_limit
from latentscore.fit.job import Fit, Job
from latentscore.fit.priors import will_be_refitted
from latentscore.fit.search import reports
from latentscore.fit.search.candidates import candidate_effects
from latentscore.fit.search.columns import without_unused_columns
from latentscore.fit.search.distribution import Distribution
from latentscore.fit.search.impact import Impact
from latentscore.fit.search.levels import LevelSearch
from latentscore.fit.search.patterns import PatternSearch
from latentscore.fit.search.shrinkage import chosen_shrinkage, stated_shrinkage, with_shrinkage
from latentscore.model import Kind, Model, Status
from latentscore.model.items import item_numbers
from latentscore.model.shape import SHAPE_ROWS
from latentscore.model.spec import is_auto

_MOST_ROUNDS = 3


def search(job: Job, model: Model) -> Fit:
    """The finished fit, with reports of what was chosen."""
    spec, design, impact = job.spec, job.schema.design, Impact(job, model)
    terms = design.terms(spec.dif_candidates) if is_auto(spec.dif) and design.sources else ()
    if terms and job.runner.totals.is_sparse:  # before the fits that lead up to the search
        n_items = len(model.items) - len(item_numbers(spec.anchors, job.schema, "anchors"))
        advice = "Set dif=None, state the DIF, or name the other items in anchors."
        check_limit("items to search for DIF", n_items, MAX_SPARSE_ITEMS_TO_SEARCH, advice)
    is_flexible = model.has_shape and model.table.status_of(SHAPE_ROWS[0]) == Status.FREE
    tries_shapes = is_flexible or (spec.chooses_a_shape and not model.has_shape)
    stated = stated_shrinkage(job, model)
    if not (model.table.n_free and (terms or tries_shapes or impact.decides)):
        model = with_shrinkage(job, model, stated) if stated else model
        if will_be_refitted(model, job):
            return Fit.of(job, job.ascent(model))
        return Fit(job, job.ascent(model).finish(), {})

    fit = impact.revised(impact.first_fit(job, model.without(SHAPE_ROWS) if is_flexible else model))
    distribution = Distribution(is_flexible)
    if tries_shapes and (shaped := distribution.tried(fit)) is not fit:
        fit = impact.revised(shaped)
    without_dif, (by_level, patterns, found) = fit, _dif_searches(fit, terms)
    fit = _settled(fit, [*by_level, *filter(None, [patterns]), impact])
    if fit is not without_dif:
        fit = distribution.confirmed(fit) if tries_shapes else fit
    if terms:
        found |= reports.of_the_dif_search(fit, without_dif, by_level, patterns)

    fit = impact.revised(fit, drops_mains=True)
    sds = chosen_shrinkage(fit, impact.shrinkable(fit.job, fit.solution.model)) | stated
    job, model = without_unused_columns(fit.job, fit.solution.model, len(design.names))
    ascent = fit.ascent
    if sds or model is not fit.solution.model or any(prior.is_chosen for prior in model.priors):
        ascent = job.ascent(with_shrinkage(job, model, sds), fit.solution.rule)
    assert ascent is not None
    solution = ascent.finish()
    return Fit(job, solution, found | reports.of_the_choices(job, solution.model, sds, found))


def _dif_searches(
    fit: Fit, terms: Sequence[Term]
) -> tuple[list[LevelSearch], PatternSearch | None, dict]:
    if not terms:
        return [], None, {}
    spec, schema, model = fit.job.spec, fit.job.schema, fit.solution.model
    known = model.table.item[model.table.is_a(Kind.INTERCEPT) & model.table.has(Status.FIXED)]
    anchors = {*item_numbers(spec.anchors, schema, "anchors"), *known.tolist()}
    anchors |= {model.table.leaders.get(j, j) for j in anchors}
    items = [j for j in range(len(model.items)) if j not in anchors]
    # A factor goes level by level, unless other terms build on it or each threshold may move.
    factors = [
        term
        for term in terms
        if len(term.columns) > 1
        and schema.design.is_factor(term.columns)
        and not (spec.threshold_dif or any(term.factors < other.factors for other in terms))
    ]
    others, on_loadings = (
        [term for term in terms if term not in factors],
        spec.loading_dif == "same",
    )
    effects = candidate_effects(
        model, items, others, fit.job.overlap, on_loadings, spec.threshold_dif
    )
    patterns = PatternSearch(fit, effects, bool(anchors)) if effects else None
    by_level = [LevelSearch(fit, term, set(items)) for term in factors if items]
    return by_level, patterns, reports.of_what_is_not_estimable(fit.job, items)


def _settled(fit: Fit, steps: Sequence[LevelSearch | PatternSearch | Impact]) -> Fit:
    """Let the steps revise the fit in turn, until each has seen what the others did."""
    last_seen: dict[object, Fit] = {steps[-1]: fit}
    for step in list(steps) * _MOST_ROUNDS:
        if last_seen.get(step) is not fit:
            fit = last_seen[step] = step.revised(fit)
    return fit
