"""A model in which every parameter is known."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from latentscore.data import Schema
from latentscore.data.checks import is_number
from latentscore.data.items.keys import key_by_item
from latentscore.data.limits import MAX_DIMENSIONS, check_limit
from latentscore.data.messages import listed, shown
from latentscore.data.options import as_list, as_scale
from latentscore.exceptions import DataWarning, InputError, warn
from latentscore.io.banks.distribution import borrowed_by, warn_of_lost_dif
from latentscore.io.banks.matching import (
    check_facts,
    check_item_types,
    known_values,
    with_bank_categories,
)
from latentscore.io.banks.options import options_in
from latentscore.io.banks.reading import Bank, Entry
from latentscore.io.banks.values import check_values
from latentscore.model import Kind, Model, ParameterTable, Population, Status
from latentscore.model.bifactor import nested_in, uncorrelated
from latentscore.model.building import build
from latentscore.model.spec import ModelSpec
from latentscore.results.bank_population import as_report
from latentscore.results.calibration import Calibration
from latentscore.results.naming import describe


def calibration_from(
    spec: ModelSpec, bank: Bank, levels: Any, prior_mean: float | None, prior_variance: float | None
) -> Calibration:
    prior_mean = 0.0 if prior_mean is None else prior_mean
    prior_variance = 1.0 if prior_variance is None else prior_variance
    if not (is_number(prior_mean) and is_number(prior_variance) and prior_variance > 0):
        raise InputError("prior_mean must be a finite number, and prior_variance a positive one.")
    if levels is not None and not isinstance(levels, Mapping):
        raise InputError(
            "levels must map each covariate to its levels, as in {'site': ['A', 'B']}."
        )
    if bank.has_shape() and spec.distribution == "normal":
        raise InputError(
            "The table of parameters gives the trait a shape. Use MNLFA(distribution='flexible'), "
            "or drop its rows of the kind 'shape'."
        )
    check_item_types(bank, spec)
    reading = spec.reading()
    kinds = reading.item_kinds
    scales = {}
    for item, intercepts in bank.intercepts().items():
        kind = kinds.get(item, "ordinal") if isinstance(kinds, Mapping) else kinds
        scales[item] = (
            _scale(item, intercepts, bank, spec, kind) if kind in ("ordinal", "nominal") else kind
        )
    key = key_by_item(reading.key, list(scales), () if spec.items is None else as_list(reading.key))
    key = {item: right for item, right in key.items() if item in scales}
    scales |= {item: _options(item, bank, spec) for item in key if scales[item] == [0, 1]}
    terms = list(dict.fromkeys(e.term for e in bank.entries if e.label != "random_covariance"))
    mirrored = [item for item, facts in bank.facts.items() if facts.mirror is not None]
    schema = Schema.declare(
        scales,
        terms,
        levels=levels,
        reverse=[item for item in as_list(spec.reverse) if item not in mirrored],
        missing_values=spec.missing_values,
        missing_covariates=spec.missing_covariates,
        item_kinds=kinds,
        key=key,
        omitted=reading.omitted,
    )
    schema = with_bank_categories(replace(schema, group=reading.group), bank, is_complete=True)
    model = build(spec, schema)
    check_facts(bank, model, schema)
    warn_of_lost_dif(bank)
    known = known_values(bank, model, schema, is_complete=True)
    baseline = {row: status for row, status in model.table.statuses().items() if not row.column}
    lacking = [
        row
        for row, status in baseline.items()
        if (row.item >= 0 or row.kind in (Kind.SHAPE, Kind.RANDOM))
        and status != Status.FIXED
        and row not in known
    ]
    if lacking:
        parts = listed(lacking, 5, lambda row: describe(row, model, schema))
        raise InputError(f"The table of parameters lacks {parts}.")
    priors = {Kind.MEAN: prior_mean, Kind.LOG_VARIANCE: np.log(prior_variance)}
    is_moved = any(row.item < 0 and row.column for row in known)
    for moment, name in ((Kind.MEAN, "prior_mean"), (Kind.LOG_VARIANCE, "prior_variance")):
        is_given = all(row in known for row in baseline if row.kind == moment)
        if priors[moment] and is_given and not is_moved:
            warn(f"{name} is not used, as the table gives it. Drop one of the two.", DataWarning)
    known = {row: priors[Kind(row.kind)] for row in baseline if row.kind in priors} | known
    table = ParameterTable(dict.fromkeys([*baseline, *known], Status.FIXED))
    model = model.with_table(table).with_known(known)
    if nested_in(model) is not None and not model.values[table.is_a(Kind.CORRELATION)].any():
        model = uncorrelated(model)
    size = len(model.dimensions) * model.has_correlations
    check_limit("correlated dimensions", size, MAX_DIMENSIONS, "Leave their correlations at 0.")
    check_values(model, schema, is_fitted=False)
    population = _population(model, schema, bank, priors)
    reports = as_report({d: own for d, own in borrowed_by(bank).items() if d in model.dimensions})
    return Calibration(schema, model, population, spec.scale, reports=reports)


def _population(model: Model, schema: Schema, bank: Bank, priors: dict[Kind, float]) -> Population:
    """θ over everyone. A baseline that covariates move holds only where they are all 0."""
    moved = {(row.kind, row.position) for row in model.table.rows if row.item < 0 and row.column}
    moved |= {(Kind.LOG_VARIANCE, position) for kind, position in moved if kind == Kind.MEAN}
    if model.n_random_effects and (model.n_random_effects > 1 or moved):
        moved.add((Kind.LOG_VARIANCE, 0))  # its value over everyone includes the random effects
        model = model.without(row for row in model.table.rows if row.kind == Kind.RANDOM)
    assumed = {
        row: priors[Kind(row.kind)]
        for row in model.table.rows
        if row.kind in priors and not row.column and (row.kind, row.position) in moved
    }
    marginal = [e._replace(value=e.marginal) for e in bank.entries if e.marginal is not None]
    model = model.with_known(
        assumed | known_values(Bank(marginal), model, schema, is_complete=True)
    )
    return Population.over(model, schema.design.average)


def _options(item: Any, bank: Bank, spec: ModelSpec) -> list[Any]:
    """What a keyed item offers, if it is known; its `scale` in a table is that of its score."""
    stated = spec.categories
    stated = stated.get(item) if isinstance(stated, Mapping) else stated
    return list(bank.facts[item].options if stated is None else stated)


def _scale(item: Any, intercepts: list[Entry], bank: Bank, spec: ModelSpec, kind: str) -> list[Any]:
    """An item's categories: as stated, as the table shows it, or 0 and 1."""
    stated = spec.categories
    stated = stated.get(item) if isinstance(stated, Mapping) else stated
    stated = bank.facts[item].scale if stated is None else stated
    if stated is not None:
        return list(as_scale(stated))
    if kind == "nominal":
        if not (options := options_in(intercepts, bank.facts[item])):
            raise InputError(f"State all options of {shown(item)} in categories=[...].")
        return options
    if len(intercepts) <= 1 and all(entry.category is None for entry in intercepts):
        return [0, 1]
    codes = pd.to_numeric(pd.Series([entry.category for entry in intercepts]), errors="coerce")
    if codes.isna().any() or (codes % 1).any() or codes.max() - codes.min() > len(codes) + 50:
        raise InputError(
            f"State the codes of {shown(item)}, from low to high, in categories=[...]."
        )
    is_reversed = item in as_list(spec.reverse)
    return list(range(int(codes.min()) - (not is_reversed), int(codes.max()) + 1 + is_reversed))
