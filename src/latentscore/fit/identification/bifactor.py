"""Which nested factors are a bifactor model."""

import numpy as np

from latentscore.data.limits import MAX_DIMENSIONS, check_limit
from latentscore.fit.identification.rank import undetermined_dimensions
from latentscore.model import Kind, Model, Status
from latentscore.model.bifactor import groups_mimic_general, nested_in, uncorrelated


def with_bifactor_rules(model: Model) -> Model:
    """Leave out the correlations of nested factors, if they are 0 or no data could show them."""
    general, table = nested_in(model), model.table
    if general is None:
        return model
    own = table.is_a(Kind.CORRELATION)
    is_zero = not model.values[own].any() and table.has(Status.FIXED)[own].all()
    is_unstated = (table.has(Status.FREE) & (table.column == 0))[own].all()
    size, is_known = len(model.dimensions), table.has(Status.FIXED)[table.is_slope]
    if is_zero or (
        is_unstated
        and (size > MAX_DIMENSIONS or not is_known.any() or undetermined_dimensions(model))
    ):
        return _with_one_origin(uncorrelated(model), general)
    check_limit("correlated dimensions", size, MAX_DIMENSIONS, "Leave their correlations at 0.")
    return model


def _with_one_origin(model: Model, general: int) -> Model:
    """Where the groups' means could stand in for the general one, only that one may move."""
    table = model.table
    is_free = table.is_a(Kind.MEAN) & table.has(Status.FREE)
    is_open = table.is_baseline(Kind.LOADING) & table.has(Status.FREE) & (table.position != general)
    if is_open.any() or not groups_mimic_general(model, general):
        return model
    moved = set(table.column[is_free & (table.position == general)].tolist())
    numbers = np.flatnonzero(is_free & (table.position != general))
    rows = [row for row in (table.rows[n] for n in numbers) if row.column in moved]
    held = {row: Status.FIXED for row in rows if not row.column}
    return model.with_table(table.changed(held, without=[row for row in rows if row.column]))
