"""Random effects on the mean of one factor.

A group has standard normal effects z, and a row's θ is shifted by design · factor · z. The
triangular factor's entries are the parameters, so that any values make a valid covariance.
"""

from collections.abc import Sequence

import numpy as np

from latentscore.data import Design
from latentscore.data.messages import listed
from latentscore.exceptions import InputError
from latentscore.model.model import Model
from latentscore.model.parameters import Kind, Row, Status, Statuses

MOST_EFFECTS = 3


def random_rows(slopes: Sequence[int]) -> Statuses:
    """For an intercept, and slopes on these design columns.

    The intercept has the first effect alone, or a vanishing slope would leave a long flat ridge.
    """
    columns = [0, *sorted(slopes)]
    baselines = {Row(Kind.RANDOM, -1, k): Status.FIXED for k in range(len(columns))}
    free = [Row(Kind.RANDOM, -1, k, c) for k in range(len(columns)) for c in columns[k:]]
    return {**baselines, **dict.fromkeys(free, Status.FREE)}


def slope_columns(formula: str, design: Design) -> tuple[int, ...]:
    columns = design.columns(formula)
    if len(columns) >= MOST_EFFECTS:
        raise InputError(
            f"random has slopes for {listed(design.names[c] for c in columns)}, but a group can "
            f"have at most {MOST_EFFECTS} random effects, its intercept included. Use fewer terms, "
            "and a time that is a number."
        )
    return columns


def random_columns(model: Model) -> np.ndarray:
    """The design columns with a random effect; the first is the constant."""
    return np.unique(model.table.column[model.table.is_a(Kind.RANDOM)])


def raw_factor(model: Model, design: Design) -> np.ndarray:
    """From z to the random effects, for the covariates as the user gave them."""
    columns = random_columns(model)
    per_unit = np.eye(len(design.names))[columns] / design.scale
    return model.random_slopes(np.vstack([design.origin, per_unit[1:]]))


def row_by_row(model: Model, design: np.ndarray) -> tuple[Model, np.ndarray]:
    """A model without random effects that gives each row the same distribution of θ.

    A further design column holds what the effects add to the row's log variance.
    """
    added = 2 * np.log(model.latent_sds(design)[:, 0] / model.residual_sd(design))
    effect = Row(Kind.LOG_VARIANCE, column=design.shape[1])
    random = [row for row in model.table.rows if row.kind == Kind.RANDOM]
    table = model.table.changed({effect: Status.FIXED}, without=random)
    return model.with_table(table).with_known({effect: 1.0}), np.column_stack([design, added])


def with_random_starts(model: Model) -> Model:
    """Half of θ's variance lies between groups. The gradient would vanish at a variance of 0."""
    columns = random_columns(model).tolist()
    starts = {Row(Kind.RANDOM, -1, k, c): 0.2 if k else 0.7 for k, c in enumerate(columns)}
    starts[Row(Kind.LOG_VARIANCE)] = np.log(0.5)
    is_fixed = {row: model.table.status_of(row) == Status.FIXED for row in starts}
    return model.with_known({row: value for row, value in starts.items() if not is_fixed[row]})


def blamed_at_edge(model: Model, at_edge: np.ndarray) -> np.ndarray:
    """Where the residual holds θ's unit, its vanishing shows as random effects that run away."""
    table = model.table
    is_random, is_residual = table.is_a(Kind.RANDOM), table.is_baseline(Kind.LOG_VARIANCE)
    if (at_edge & is_random).any() and (is_residual & table.has(Status.SCALE)).any():
        return at_edge & ~is_random | is_residual
    return at_edge
