"""How much DIF all items have on a term, beyond which one must stand out to count.

In a large sample every item's DIF is significant. Taking all of it would hang the scale on
whichever item is left, so what is common to all items counts as noise.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from latentscore.fit.job import Fit
from latentscore.fit.search.bulk import (
    Displacements,
    Finding,
    follows_the_main_option,
    in_trait_units,
    independent_variances,
    weigh,
)
from latentscore.fit.search.candidates import Effect
from latentscore.fit.search.space import CandidateSpace, Local
from latentscore.model import Kind

_FEWEST_ITEMS = 4
_SMALLEST_FOR_OTHER_KINDS = 2000  # people; with fewer, loadings' common DIF cannot be seen


class Dispersion(NamedTuple):
    inflation: np.ndarray  # of each effect's statistic, by the design and by common DIF
    findings: list[Finding]


def dispersion(
    fit: Fit, space: CandidateSpace, local: Local, effects: Sequence[Effect], chosen: np.ndarray
) -> Dispersion:
    """Each term is judged with the other terms' chosen effects free."""
    model, rows, totals = fit.solution.model, space.rows, fit.job.runner.totals
    design, sizes = fit.job.schema.design, np.diff(space.starts, append=len(rows))
    design_effects = local.profile.design_effects(space.starts)
    effect_of = np.arange(len(effects)).repeat(sizes)
    information = local.profile.information + space.ridge
    pull = local.profile.gradient + local.profile.information @ local.values
    loadings, units = in_trait_units(model, rows, totals.design_mean)
    units = units / totals.contrasts[[row.column for row in rows]]
    on_loading = np.array([effect.on_loading for effect in effects])[effect_of]
    # Of an item's thresholds, the last stands for all.
    sorts: dict[tuple, dict[int, int]] = {}
    for k, row in enumerate(rows):
        if follows_the_main_option(row, model):
            continue
        trait = row.position if row.kind == Kind.LOADING else model.items[row.item].dimensions[0]
        if row.kind == Kind.INTERCEPT or fit.job.runner.n >= _SMALLEST_FOR_OTHER_KINDS:
            sorts.setdefault((effects[effect_of[k]].term, row.column, row.kind, trait), {})[
                row.item
            ] = k

    common, findings = np.zeros(len(rows)), []
    for (term, column, kind, d), by_item in sorts.items():
        if len(own := np.array(list(by_item.values()))) < _FEWEST_ITEMS:
            continue
        is_in_term = np.array([effect.term == term for effect in effects])[effect_of]
        free = np.flatnonzero(
            chosen[effect_of] | is_in_term & (on_loading <= (kind == Kind.LOADING))
        )
        at = np.searchsorted(free, own)
        inverse = np.linalg.inv(information[np.ix_(free, free)])[at] / units[own, None]
        variances = independent_variances(inverse[:, at] / units[own], loadings[own])
        parts = inverse @ pull[free], variances * design_effects[effect_of[own]], loadings[own]
        displacements = Displacements(*(part[None] for part in parts))
        bulk = weigh(displacements, np.zeros(len(own), bool))
        common[own] = bulk.spread**2 / variances
        if kind == Kind.INTERCEPT:
            doubt = bulk.doubt(displacements, ~chosen[effect_of[own]]).item()
            doubt /= (totals.contrasts[column] * design.scale[column]) ** 2
            findings.append(Finding(term.name, design.names[column], d, bulk.spread, doubt))
    return Dispersion(design_effects + np.maximum.reduceat(common, space.starts), findings)
