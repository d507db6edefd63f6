"""The priors that a specification states, and those that the data need."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import pandas as pd

from latentscore.exceptions import InputError
from latentscore.fit.job import Fit, Job
from latentscore.fit.mixture import ROUGH_TOLERANCE, classes_by_size, in_order
from latentscore.fit.optimiser import Solution
from latentscore.fit.release import released
from latentscore.fit.starts import with_starting_values
from latentscore.fit.undetermined import RARE, may_creep, needed_priors, tiny_groups
from latentscore.model import Kind, Model, Prior, Status
from latentscore.model.families import OWN_PARAMETERS
from latentscore.model.own_rows import own_rows
from latentscore.model.parameters import same_as
from latentscore.model.shape import SHAPE_PRIORS
from latentscore.model.spec import ModelSpec, is_auto
from latentscore.results.naming import describe

_TARGETS = {
    "loading": (Kind.LOADING, Kind.OPTION_LOADING),
    "log_loading": (Kind.LOADING,),
    "intercept": (Kind.INTERCEPT,),
}
_PROVISIONAL_SD = 2.5
_ANY_LOADING_SD = 2.0
_FARTHEST_START = 7.0  # logits from a prior's centre
_Reasoned = list[tuple[Prior, str]]


def with_stated_priors(model: Model, spec: ModelSpec) -> Model:
    priors = list(SHAPE_PRIORS * model.has_shape)
    for target, (mean, sd) in _stated(model, spec).items():
        is_target = np.isin(model.table.kind, _TARGETS.get(target, ())) & (model.table.column == 0)
        is_target[[n for n, own in own_rows(model).items() if own.name == target]] = True
        if not (is_target & model.table.has(Status.FREE)).any():
            raise InputError(f"prior names {target!r}, but this model estimates none. Take it out.")
        for number in np.flatnonzero(is_target):
            on = same_as(model.table.rows[number])
            priors.append(Prior(on, mean, sd, is_on_log=target == "log_loading"))
    return replace(model, priors=tuple(priors)) if priors else model


def _stated(model: Model, spec: ModelSpec) -> Mapping[str, tuple[float, float]]:
    """By the user or, under "auto", by the families whose own parameters are estimated."""
    if not is_auto(spec.prior):
        return spec.prior or {}
    is_free = model.table.has(Status.FREE)
    return {own.name: own.prior for n, own in own_rows(model).items() if own.prior and is_free[n]}


def with_provisional_priors(model: Model, job: Job) -> Model:
    """Wide priors for a first fit, where hundreds of loadings may creep away at great cost."""
    return replace(model, priors=model.priors + _provisional(model, job))


def will_be_refitted(model: Model, job: Job) -> bool:
    """Whether a fit of sparse data only serves to choose the priors of the next."""
    return job.runner.totals.is_sparse and bool(_provisional(model, job))


def _provisional(model: Model, job: Job) -> tuple[Prior, ...]:
    is_sparse = may_creep(job.runner)
    if not (is_sparse.any() and is_auto(job.spec.prior) and model.n_classes == 1):
        return ()
    table = model.table
    is_sparse &= [bool(item.used) for item in model.items]
    numbers = np.flatnonzero(table.is_slope & (table.column == 0) & is_sparse[table.item])
    return tuple(Prior(same_as(table.rows[n]), 0.0, _PROVISIONAL_SD) for n in numbers)


def with_needed_priors(fit: Fit) -> Fit:
    """For prior="auto", the fit again with priors on what the data leave undetermined.

    The choice rests on the first fit of the final model, and not on any search that led to it.
    """
    job, first = fit.job, released(fit.solution)
    model, schema = first.model, job.schema
    if stated := _stated(model, job.spec):
        scales = {name: f"{own.link.name} of {name}" for name, own in OWN_PARAMETERS.items()}
        table = [(scales.get(on, on), float(mean), float(sd)) for on, (mean, sd) in stated.items()]
        report = pd.DataFrame(table, columns=["on", "mean", "sd"])
        fit = fit._replace(reports=fit.reports | {"stated_priors": report})
    if not is_auto(job.spec.prior):
        return fit._replace(solution=first)
    if model.n_classes > 1:
        return _reported(fit, *_classes_held(job, first), [])
    provisional = set(_provisional(model, job))
    kept = tuple(prior for prior in model.priors if prior not in provisional)
    held = {row for prior in kept for row, _ in prior.on}
    singles = [(p, why) for p, why in needed_priors(first) if p.on[0][0] not in held]
    if is_rotated := (job.spec.n_factors or 0) > 1:
        singles = _for_any_rotation(singles, first)
    groups = [(p, what) for p, what in tiny_groups(first, schema) if held.isdisjoint(dict(p.on))]
    if not (singles or groups or provisional):
        return fit._replace(solution=first)
    needed = [prior for prior, _ in singles]
    start = _pulled_back(model, needed) if is_rotated else _restarted(model, needed, job)
    start = replace(start, priors=kept + tuple(prior for prior, _ in singles + groups))
    second = released(job.ascent(start).finish())
    return _reported(fit, replace(second, n_iter=first.n_iter + second.n_iter), singles, groups)


def _reported(fit: Fit, solution: Solution, singles: _Reasoned, groups: _Reasoned) -> Fit:
    schema = fit.job.schema
    records = [(None, what, RARE) for _, what in groups]
    for prior, why in singles:
        row = prior.on[0][0]
        item = schema.items[row.item].name if row.item >= 0 else None
        records.append((item, describe(row, solution.model, schema), why))
    if not records:
        return Fit(fit.job, solution, fit.reports)
    report = pd.DataFrame(records, columns=["item", "parameter", "reason"], dtype=object)
    report = report.drop_duplicates(ignore_index=True)  # an item's loadings have one name
    return Fit(fit.job, solution, fit.reports | {"priors": report})


def _classes_held(
    job: Job, first: Solution, may_renumber: bool = True
) -> tuple[Solution, _Reasoned]:
    """A mixture goes on from where it is, as a fresh start could end at another optimum."""
    last, ascent, needs = first, None, _Reasoned()
    is_finished = not np.isnan(first.error)
    # People change classes under the priors and in a climb's last steps, which can leave another
    # answer unused. Each round holds more parameters or finishes a climb, so the rounds end.
    while True:
        held = {prior.on[0][0] for prior in last.model.priors}
        if more := [(p, why) for p, why in needed_priors(last) if p.on[0][0] not in held]:
            needs, priors = needs + more, [prior for prior, _ in more]
            start = replace(_within_reach(last.model, priors), priors=(*last.model.priors, *priors))
            ascent = job.ascent(start, last.rule)
            last, is_finished = ascent.run(ROUGH_TOLERANCE), False
        elif is_finished:
            break
        else:
            ascent = ascent or job.ascent(last.model, last.rule)
            last, is_finished = released(ascent.finish()), True
    if last is first:
        return first, []
    if may_renumber and job.spec.fixed is None:
        order = classes_by_size(last)
        if order != sorted(order):  # the priors name classes, so they are chosen again
            return _classes_held(job, in_order(first, order), False)
    return replace(last, n_iter=first.n_iter + last.n_iter), needs


def _within_reach(model: Model, priors: list[Prior]) -> Model:
    ranges = {
        p.on[0][0]: p.centre + min(1.5 * p.sd, _FARTHEST_START) * np.array([-1, 1]) for p in priors
    }
    return model.with_known({row: np.clip(model.value(row), *own) for row, own in ranges.items()})


def _for_any_rotation(needs: _Reasoned, first: Solution) -> _Reasoned:
    """Only a prior that is the same around 0 for all of an item's loadings survives a rotation."""
    model, problem = first.model, first.problem
    found = [need for need in needs if need[0].on[0][0].kind != Kind.LOADING]
    for prior, why in needs:
        row = prior.on[0][0]
        own = [row._replace(position=d) for d in range(len(model.dimensions))]
        if row.kind == Kind.LOADING and row == max(own, key=lambda each: abs(model.value(each))):
            unit = problem.sizes.usual[problem.parameters.free_of_row[model.table.number[row]]]
            found += [(Prior(same_as(each), 0.0, _ANY_LOADING_SD * unit), why) for each in own]
    return found


def _pulled_back(model: Model, priors: list[Prior]) -> Model:
    """Runaway items made less steep. They keep their direction, as loadings of 0 are a saddle."""
    table, values = model.table, model.values.copy()
    by_row = {prior.on[0][0]: prior for prior in priors}
    for item, sd in {(row.item, p.sd) for row, p in by_row.items() if row.kind == Kind.LOADING}:
        own = table.item == item
        steepness = np.linalg.norm(values[own & table.is_slope]) / sd
        scales = table.is_slope | (table.is_a(Kind.INTERCEPT) & bool(model.items[item].used))
        values[own & scales] /= max(steepness, 1)
    variances = {
        row: p.centre for row, p in by_row.items() if row.kind == Kind.LOG_RESIDUAL_VARIANCE
    }
    return model.with_values(values).with_known(variances)


def _restarted(model: Model, priors: list[Prior], job: Job) -> Model:
    """An estimate that has run away takes its item's other values along, and is a poor start."""
    table, centres = model.table, {prior.on[0][0]: prior.centre for prior in priors}
    fresh = with_starting_values(model, job.runner).values
    fresh = np.where(table.is_a(Kind.LOADING), np.copysign(fresh, model.values), fresh)
    fresh[table.is_dif & ~table.has(Status.FIXED)] = 0.0
    values = np.where(np.isin(table.item, [row.item for row in centres]), fresh, model.values)
    return model.with_values(values).with_known(centres)
