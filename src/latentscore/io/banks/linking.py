"""Holding some parameters at known values, while the others are fitted."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from latentscore.data import Schema
from latentscore.data.messages import listed
from latentscore.exceptions import DataWarning, InputError, warn
from latentscore.io.banks.distribution import lent_by, warn_of_lost_dif
from latentscore.io.banks.matching import check_facts, check_item_types, known_values
from latentscore.io.banks.reading import Bank, read_bank
from latentscore.io.banks.values import check_order, check_sizes
from latentscore.model import Kind, Model, Row, Status
from latentscore.model.constraints import ParameterMap
from latentscore.model.spec import ModelSpec
from latentscore.results import tables
from latentscore.results.bank_population import as_report, to_lend
from latentscore.results.calibration import calibration_of, is_estimator


def as_bank(spec: ModelSpec, schema: Schema) -> Bank:
    """The known parameters of the items at hand. A fitted model lends all of its items."""
    is_model = is_estimator(fixed := spec.fixed)
    bank = read_bank(tables.item_estimates(calibration_of(fixed)) if is_model else fixed)
    present = {coding.name for coding in schema.items}
    absent = [item for item in bank.facts if item not in present and item not in schema.left_out]
    if bank.facts and len(absent) == len(bank.facts):
        raise InputError(
            f"None of the items in fixed is in X: {listed(absent)}. Use the same names."
        )
    if absent and not is_model:
        warn(f"fixed has parameters for {listed(absent)}, which X does not hold.", DataWarning)
    bank = bank.of_items([item for item in bank.facts if item in present])
    check_item_types(bank, spec)
    warn_of_lost_dif(bank)
    return bank


def bank_population(fixed: Any, model: Model) -> dict[str, pd.DataFrame]:
    """A report of the lender's mean and variance, on each dimension that it gave a scale to."""
    if fixed is None or model.has_classes:
        return {}
    known = to_lend(calibration_of(fixed)) if is_estimator(fixed) else lent_by(fixed)
    table, has_known_item = model.table, np.zeros(len(model.items), bool)
    has_known_item[table.item[table.is_a(Kind.INTERCEPT) & table.has(Status.FIXED)]] = True
    moments = {
        name: known.get(name, (0.0, 1.0))
        for d, name in enumerate(model.dimensions)
        if table.status_of(Row(Kind.MEAN, -1, d)) == Status.FREE
        and model.measures()[has_known_item, d].any()
    }
    return as_report(moments)


def with_fixed(model: Model, schema: Schema, bank: Bank) -> tuple[Schema, Model]:
    """The model with the bank's values held. Whatever of θ's scale they settle becomes free."""
    check_facts(bank, model, schema)
    known = known_values(bank, model, schema, is_complete=False)
    moved = {(row.kind, row.item) for row in (*model.table.rows, *known) if row.column}
    if any((row.kind, row.item) in moved for row in known):
        # Such a value holds where the covariates are 0, and would change if they were centred.
        schema = replace(schema, design=schema.design.uncentred())
    ties = model.table.ties
    known = {ties[row][0][0]: known[row] for row in ties if row in known} | known
    statuses = {row: Status.FIXED for row in known if row not in ties}
    settled = set()
    for row in known:
        if row.kind == Kind.LOADING and not row.column:
            settled.add(Row(Kind.LOG_VARIANCE, -1, row.position, 0, row.latent_class))
        elif row.kind == Kind.INTERCEPT and not row.column:
            settled |= {
                Row(Kind.MEAN, -1, d, 0, row.latent_class) for d in model.items[row.item].dimensions
            }
    for row, status in model.table.statuses().items():
        if status == Status.SCALE and row not in known:
            # Rescaling after the fit would move a known effect or latent value.
            must_stay = any(other.item < 0 or other.column for other in known)
            statuses[row] = Status.FREE if row in settled else Status.FIXED if must_stay else status
    scale = schema.design.scale
    model = model.with_table(model.table.changed(statuses))
    model = model.with_known({row: value * scale[row.column] for row, value in known.items()})
    parameters = ParameterMap(model.table)
    model = model.with_values(parameters.values(model.values[parameters.free_rows], model.values))
    check_order(model, schema, set(known))
    check_sizes(model, schema, is_fitted=False)
    return schema, model
