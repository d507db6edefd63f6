"""The covariance of held values, as far as the model or table that lent them knows it."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from latentscore.data import Schema
from latentscore.data.tables.frames import as_frame
from latentscore.inference.doubts import Lent
from latentscore.inference.tiled import in_parts
from latentscore.io.banks import read_bank
from latentscore.io.banks.facts import item_in
from latentscore.io.banks.matching import known_values
from latentscore.model import Model, Row, Status
from latentscore.results.calibration import Calibration, calibration_of, is_estimator
from latentscore.results.tables import item_estimates

_STEP = 1e-4  # in standard errors


def lent_by(fixed: Any, model: Model, schema: Schema) -> Callable[[], Lent | None]:
    if is_estimator(fixed):
        return partial(_by_a_model, calibration_of(fixed), model, schema)
    return partial(_by_a_table, as_frame(fixed, "fixed")[0].copy(), model, schema)


def _by_a_model(lender: Calibration, model: Model, schema: Schema) -> Lent | None:
    if not (uncertainty := lender.uncertainty_if_any()):
        return None

    def table_at(changes: np.ndarray) -> pd.DataFrame:
        moved = lender.model.with_values(lender.model.values + changes)
        return item_estimates(replace(lender, model=moved))

    owners = [None if j < 0 else lender.schema.items[j].name for j in lender.model.table.item]
    return _carried(table_at, owners, *in_parts(uncertainty.covariance), model, schema)


def _by_a_table(table: pd.DataFrame, model: Model, schema: Schema) -> Lent | None:
    """Its standard errors count as independent, since it has no covariances."""
    plain = {str(name).strip().lower(): name for name in table}
    main = "estimate" if "kind" in plain else "difficulty"
    columns = {
        name: plain[error]
        for key, name in plain.items()
        for error in (f"{key}_se", f"se_{key}", *["se"] * (key == main))
        if error in plain
    }
    if not columns:
        return None
    values, errors = (
        table[list(names)].apply(pd.to_numeric, errors="coerce").to_numpy(float, na_value=np.nan)
        for names in (columns, columns.values())
    )

    def table_at(changes: np.ndarray) -> pd.DataFrame:
        moved, cells = table.copy(), table[list(columns)].to_numpy(object)
        moved[list(columns)] = np.where(is_known, values + changes.reshape(values.shape), cells)
        return moved

    is_known = np.isfinite(values + errors)
    labels = table[plain["item"]] if "item" in plain else table.get("Unnamed: 0", table.index)
    owners = [None if pd.isna(x) is True else item_in({"item": x}) for x in labels for _ in columns]
    variances = sparse.diags_array(np.where(is_known, errors**2, 0).ravel())
    return _carried(table_at, owners, variances, np.zeros((len(owners), 0)), model, schema)


def _carried(
    table_at: Callable[[np.ndarray], pd.DataFrame],
    owners: list[Any],
    covariance: Any,
    roots: np.ndarray,
    model: Model,
    schema: Schema,
) -> Lent | None:
    """From the lender's numbers, each of which bears on one item, to the model's held rows."""
    numbers, ties = {coding.name: j for j, coding in enumerate(schema.items)}, model.table.ties

    def held(changes: np.ndarray) -> dict[Row, float]:
        bank = read_bank(table_at(changes))
        bank = bank.of_items([item for item in bank.facts if item in numbers])
        known = known_values(bank, model, schema, is_complete=False)
        known = {ties[row][0][0]: known[row] for row in ties if row in known} | known
        return {
            row: value * schema.design.scale[row.column]
            for row, value in known.items()
            if model.table.status_of(row) == Status.FIXED
        }

    steps, here = _STEP * np.sqrt(abs(covariance.diagonal())), held(np.zeros(len(owners)))
    items = pd.Series([-1 if name is None else numbers.get(name, -2) for name in owners])
    items = items[(items > -2) & (steps > 0)]
    entries = []
    for _, own in items.groupby(items.groupby(items).cumcount()):  # every item's kth at once
        source = dict(zip(own, own.index, strict=True))
        moved = held(steps * np.isin(range(len(steps)), own.index))
        entries += [
            ((moved[row] - value) / steps[source[row.item]], k, source[row.item])
            for k, (row, value) in enumerate(here.items())
            if moved[row] != value and row.item in source
        ]
    if not entries:
        return None
    sizes, rows, sources = zip(*entries, strict=True)
    used, rows, keys = *np.unique(rows, return_inverse=True), list(here)
    slopes = sparse.csr_array((sizes, (rows, sources)), (len(used), len(steps)))
    return Lent([keys[k] for k in used], slopes @ (slopes @ covariance).T, slopes @ roots)
