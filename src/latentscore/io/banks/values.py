"""Refusing known values that no answers could be scored with."""

import numpy as np

from latentscore.data import Schema
from latentscore.data.messages import shown
from latentscore.exceptions import InputError
from latentscore.model import Kind, Model, Row

_LARGEST_LOGIT = 1e5
_STEEPEST = 1000.0  # logits between neighbouring categories, for one SD of θ
_LARGEST_LOG_VARIANCE = 600.0


def check_order(model: Model, schema: Schema, rows: set[Row]) -> None:
    """Among these rows, a graded item's intercepts must fall."""
    for index, item in enumerate(model.items):
        for gap in (answer.gap for answer in item.form.answers if answer.gap):
            for c in range(model.n_classes):
                upper, lower = (Row(Kind.INTERCEPT, index, position, 0, c) for position in gap)
                if upper in rows and lower in rows and model.value(upper) <= model.value(lower):
                    raise InputError(
                        f"The intercepts of the graded item {shown(schema.items[index].name)} "
                        "must fall from one category to the next, and its thresholds rise. For a "
                        "partial credit item, set item_type."
                    )


def check_values(model: Model, schema: Schema, is_fitted: bool) -> None:
    """Check a model whose values are all known."""
    table = model.table
    check_order(model, schema, set(table.rows))
    for row, tie in table.ties.items():
        implied = sum(weight * model.value(other) for other, weight in tie)
        if not np.isclose(model.value(row), implied, atol=1e-6):
            raise InputError("Parameters that are shared have different values.")
    check_sizes(model, schema, is_fitted)


def check_sizes(model: Model, schema: Schema, is_fitted: bool) -> None:
    """Refuse values that would overflow for people with usual covariates."""
    design = schema.design
    if design.sources and not is_fitted:  # nothing says which covariates are usual
        return
    usual = design.average
    if design.sources:
        usual = design.matrix([design.typical()])
        steps = np.eye(usual.size)[1:]
        usual = np.vstack([usual + steps, usual - steps])
    with np.errstate(all="ignore"):
        for c in range(model.n_classes):
            _check_class(model, schema, usual, c)


def _check_class(model: Model, schema: Schema, usual: np.ndarray, latent_class: int) -> None:
    root = model.latent_root(usual, latent_class)
    spread, own = np.linalg.norm(root, axis=2), np.einsum("ndd->nd", root)
    is_sound = (abs(2 * np.log(spread)) < _LARGEST_LOG_VARIANCE) & (own > 1e-7 * spread)
    if not is_sound.all():
        raise InputError("A variance or correlation of θ is too extreme to score with.")
    reach = abs(model.latent_mean(usual, latent_class)) + spread
    for batch in model.curves.batches(reach.size):
        dimensions = model.items[batch[0]].dimensions
        intercepts, _, log_variance = model.curves.values(batch, usual, latent_class)
        slopes = model.curves.slopes(batch, usual, latent_class)
        # The first two axes become the items and the people.
        intercepts, log_variance, slopes = (
            part.reshape(len(batch), -1, *part.shape[1:])
            for part in (intercepts, log_variance, slopes)
        )
        sizes = (abs(slopes) * reach[:, None, dimensions]).sum(axis=3)
        if schema.items[batch[0]].kind == "normal":  # in the item's own unit, with any origin
            sizes /= np.exp(log_variance / 2)[..., None]
            is_usable = abs(log_variance).max(axis=1) < np.log(np.finfo(float).max)
        else:
            sizes += abs(intercepts)
            steps = abs(np.diff(slopes, axis=2, prepend=0)).max(axis=2)
            is_usable = (steps * spread[:, dimensions]).max(axis=(1, 2)) < _STEEPEST
        is_usable &= sizes.max(axis=(1, 2)) < _LARGEST_LOGIT
        if not is_usable.all():
            name = schema.items[batch[is_usable.argmin()]].name
            raise InputError(f"The parameters of {shown(name)} are too large to score with.")
