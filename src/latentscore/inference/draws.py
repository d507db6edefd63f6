"""Parameters drawn from the normal approximation to their posterior."""

import numpy as np

from latentscore.inference.covariance import Uncertainty
from latentscore.inference.tiled import Tiled
from latentscore.model import Kind, Model

_WIDEST = 1.0  # a standard error in logits or logs, beyond which the approximation is no guide


def drawn_values(
    model: Model, uncertainty: Uncertainty, n_draws: int, rng: np.random.Generator
) -> np.ndarray:
    """(draws, rows of the table). A parameter without a standard error keeps its value."""
    errors = np.sqrt(np.diagonal(uncertainty.covariance).clip(0)) * ~uncertainty.undetermined
    covariance, z = uncertainty.covariance, np.zeros((n_draws, len(errors)))
    is_drawn = errors > 1e-9
    scale = is_drawn / np.where(is_drawn, errors, 1.0)
    if isinstance(covariance, Tiled):
        sets = [rows for rows, _ in covariance.tiles.by_size()]
    else:
        sets = [np.flatnonzero(is_drawn)[None]]
    for rows in sets:  # (independent sets, their rows)
        across, down = rows[..., None], rows[:, None]
        # The correlations are singular, because of the scale's rule and of ties.
        sizes, axes = np.linalg.eigh(covariance[across, down] * scale[across] * scale[down])
        normal = rng.standard_normal((len(rows), n_draws, rows.shape[1]))
        drawn = (normal @ axes * np.sqrt(sizes.clip(0))[:, None]) @ axes.swapaxes(1, 2)
        z[:, rows] = drawn.swapaxes(0, 1)
    if n_draws > 1:  # which keeps their variance, and spares pooled estimates its chance error
        z -= z.mean(axis=0)
    return np.array([_in_order(model, v) for v in model.values + z * _narrowed(model, errors)])


def _narrowed(model: Model, errors: np.ndarray) -> np.ndarray:
    """An estimate such as −9 ± 12 is bounded on one side, where a normal draw would be absurd.

    An item's baselines are narrowed together, so that they still make up for each other.
    """
    table = model.table
    is_measured = np.array([item.family.has_residual_variance for item in model.items] + [False])
    has_unit = is_measured[table.item] & ~table.is_a(Kind.LOG_RESIDUAL_VARIANCE)
    own = np.flatnonzero((table.column == 0) & ~has_unit & ~table.is_a(Kind.MEAN))
    owners = np.where(table.item >= 0, table.item, len(model.items) + np.arange(len(table)))[own]
    widest = np.full(len(model.items) + len(table), _WIDEST)
    np.maximum.at(widest, owners, errors[own])
    errors = errors.copy()
    errors[own] *= _WIDEST / widest[owners]
    return errors


def _in_order(model: Model, values: np.ndarray) -> np.ndarray:
    """With graded items' intercepts falling, as they must."""
    table = model.table
    is_ordered = [any(answer.gap for answer in item.form.answers) for item in model.items]
    rows = np.flatnonzero(
        table.is_baseline(Kind.INTERCEPT) & np.append(is_ordered, False)[table.item]
    )
    values[rows] = values[rows[np.lexsort([-values[rows], table.item[rows]])]]
    return values
