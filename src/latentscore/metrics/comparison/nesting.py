"""Whether one model is a special case of another."""

from dataclasses import replace
from typing import Any

import numpy as np

from latentscore.model import SHIFT, Item, Kind, Row, Status
from latentscore.results.calibration import Calibration


def is_nested(small: Calibration, large: Calibration) -> bool:
    """Whether `small` restricts `large`. Fewer classes or dimensions lie on its boundary."""
    if large.is_exploratory:
        return _is_confirmatory_for(small, large)
    if small.model.n_classes != large.model.n_classes or _shapes(small) != _shapes(large):
        return False
    if small.schema.group not in (None, large.schema.group):
        return False
    scales = dict(zip(large.schema.design.names, large.schema.design.scale, strict=True))
    design = small.schema.design
    for column in set(small.model.table.column.tolist()):
        if not np.isclose(scales.get(design.names[column], np.nan), design.scale[column]):
            return False
    inner, outer = _parameters(small), _parameters(large)
    for key, (status, value) in outer.items():
        own_status, own_value = inner.get(key, (Status.FIXED, 0.0))
        if status == Status.FIXED and not (own_status == status and np.isclose(own_value, value)):
            return False
        if isinstance(status, tuple) and not _is_zero([(key, -1.0), *status], inner):
            return False
    # A shift of all thresholds is a special case of DIF for each of them.
    return all(
        key in outer or (key[:2] == (Kind.INTERCEPT, SHIFT) and (key[0], 0, *key[2:]) in outer)
        for key in inner
    )


def _is_confirmatory_for(small: Calibration, large: Calibration) -> bool:
    """Any pattern of as many factors is a special case of a rotation of exploratory ones."""
    model, dimensions = small.model, large.model.items[0].dimensions
    is_plain = not (model.table.column.any() or model.has_shape or model.n_random_effects)
    is_plain &= model.n_classes == 1 and all(i.traits == i.dimensions for i in model.items)
    items = tuple(item._replace(dimensions=dimensions, weights=None) for item in model.items)
    widened = replace(small, model=replace(model, items=items))
    is_as_wide = len(model.dimensions) == len(dimensions)
    return is_plain and is_as_wide and _shapes(widened) == _shapes(large)


def _is_zero(terms: list[tuple[Any, float]], parameters: dict[Any, tuple[Any, float]]) -> bool:
    """Whether a weighted sum is 0 whatever the free parameters, however the ties are written."""
    weights: dict[Any, float] = {}
    for key, weight in terms:
        status = parameters.get(key, (Status.FIXED, 0.0))[0]
        for source, part in status if isinstance(status, tuple) else [(key, 1.0)]:
            own, value = parameters.get(source, (Status.FIXED, 0.0))
            source, part = (None, part * value) if own == Status.FIXED else (source, part)
            weights[source] = weights.get(source, 0.0) + weight * part
    return all(abs(weight) < 1e-6 for weight in weights.values())


def _parameters(fit: Calibration) -> dict[tuple[Any, ...], tuple[Any, float]]:
    owners, terms, table = [*fit.item_names, None], fit.schema.design.names, fit.model.table

    def named(row: Row) -> tuple[Any, ...]:
        return row.kind, row.position, owners[row.item], terms[row.column], row.latent_class

    def setting(status: Any) -> Any:
        return tuple((named(r), w) for r, w in status) if isinstance(status, tuple) else status

    return {
        named(row): (setting(status), fit.model.value(row))
        for row, status in table.statuses().items()
        if row.kind != Kind.MEMBERSHIP or fit.model.n_classes > 1
    }


def _shapes(fit: Calibration) -> dict[Any, tuple[Any, ...]]:
    return {
        coding.name: (coding.reversed, *_shape(item))
        for coding, item in zip(fit.schema.items, fit.model.items, strict=True)
    }


def _shape(item: Item) -> tuple[Any, ...]:
    """What an item's probabilities are made of; most types agree for two categories."""
    form = item.form
    answers = form.answers if sum(item.used) > 2 else None
    return item.family.density, item.family.own, item.dimensions, form.scoring.tolist(), answers
