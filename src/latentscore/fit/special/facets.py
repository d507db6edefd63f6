"""The steps of a fit whose items share steps, or have a formula for their difficulty."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from latentscore.data import Schema
from latentscore.data.item_design import covariates_of, crossed_facets
from latentscore.engine.backends.runner import Runner
from latentscore.exceptions import InputError
from latentscore.fit.optimiser import Solution
from latentscore.inference.shared_marks import SharedMarks
from latentscore.model import Model
from latentscore.model.families import Tally
from latentscore.model.items import item_types
from latentscore.model.shared_steps import Facets, unlike_scales, with_ties
from latentscore.model.spec import ModelSpec

# So many answers at an item's own end, and none beyond, show that its scale stops there.
_ABRUPT_COUNT, _ABRUPT_SHARE = 50, 0.1


def facets_of(spec: ModelSpec, schema: Schema) -> Facets | None:
    """None if the items share nothing."""
    if not spec.uses_item_covariates and not spec.has_type("rating"):
        return None
    if isinstance(spec.prior, Mapping) and "intercept" in spec.prior:
        raise InputError("Items that share their parameters take no prior on 'intercept'.")
    if spec.threshold_dif:
        raise InputError(
            "threshold_dif would give rating items steps of their own. Use item_type='pcm'."
        )
    names = [coding.name for coding in schema.items]
    covariates = covariates_of(names, spec.item_covariates, spec.difficulty, spec.steps)
    types = item_types(spec.item_type, "auto", schema)
    return Facets.of(covariates, types, spec.difficulty, spec.steps)


def with_facets(
    model: Model, spec: ModelSpec, schema: Schema, facets: Facets, runner: Runner
) -> Model:
    tallies = runner.totals.tallies(model.items, runner.weight_factor)
    for members in facets.sets.values():
        _check_styles(model, members)
        if spec.categories is None and spec.fixed is None:
            _check_ends(schema, members, tallies)
    spread = [t.counts.sum() - t.counts.max(initial=0) for t in tallies]
    return with_ties(model, schema, facets, np.array(spread))


def shared_marks_report(
    schema: Schema, reports: dict[str, pd.DataFrame], solution: Solution
) -> dict[str, pd.DataFrame]:
    """The facets within whose levels a person's marks share more than θ."""
    table = reports.get("item_covariates")  # names alone must not change a result
    levels = {} if table is None else crossed_facets([x.name for x in schema.items], table)
    if not (levels and _is_plain_rasch(solution.model)):
        return {}
    fit = solution.model, solution.rule, solution.problem.runner
    if not (found := SharedMarks.of(np.array(list(levels.values())), *fit)):
        return {}
    report = pd.DataFrame({"facet": list(levels), "variance": found.variances})
    report = report.assign(absorbed=found.absorbed)[found.variances > 0]
    return {"shared_marks": report.reset_index(drop=True)}


def _is_plain_rasch(model: Model) -> bool:
    table = model.table
    if len(model.dimensions) > 1 or model.has_classes or model.n_random_effects:
        return False
    is_rasch = {item.family.name for item in model.items} <= {"pcm", "rating"}
    return is_rasch and not table.column.any() and (model.values[table.is_slope] == 1).all()


def _check_styles(model: Model, members: list[int]) -> None:
    """A style's origin passes into the steps, which it must then move alike."""
    styles = {
        frozenset(
            pair
            for pair in zip(i.dimensions, i.weights or (), strict=False)
            if pair[0] not in i.traits
        )
        for i in (model.items[j] for j in members)
    }
    if len(styles) > 1:
        raise InputError(
            "Rating items share their steps, so a style must weigh them all alike. Use "
            "item_type='pcm'."
        )


def _check_ends(schema: Schema, members: list[int], tallies: list[Tally]) -> None:
    """Refuse an item with a shorter scale. A rater who shuns an end of the scale has none."""
    for j in members:
        coding, counts = schema.items[j], tallies[j].counts
        low, high = np.flatnonzero(counts)[[0, -1]]
        stops = [k for k, end in ((low, 0), (high, len(counts) - 1)) if k != end]
        is_abrupt = counts[stops].max(initial=0) >= max(_ABRUPT_COUNT, _ABRUPT_SHARE * counts.sum())
        if is_abrupt and not isinstance(coding.name, tuple):
            raise unlike_scales(coding, coding.scale, coding.categories[low : high + 1])
