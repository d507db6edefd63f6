"""What a parameter is called, in tables and in messages."""

from typing import Any

import numpy as np
import pandas as pd

from latentscore.data import Schema
from latentscore.model import SHIFT, Kind, Model, Row
from latentscore.model.parameters import option_of
from latentscore.model.shape import SHAPE_LABELS

Z_KINDS = ("correlation_z", "partial_correlation_z")
"""Fisher's z of a correlation with the first dimension, and of one given all earlier ones."""
RANDOM_KINDS = ("random_variance", "random_covariance")


def pair_term(first: str, second: str) -> str:
    """The term of a random variance or covariance."""
    return first if first == second else f"{first},{second}"


def kind_of(row: Row, model: Model) -> str:
    """The name of the quantity as the model holds it."""
    if row.kind == Kind.CORRELATION:
        return Z_KINDS[model.pairs[row.position][0] > 0]
    return _name(row, model)


def _name(row: Row, model: Model) -> str:
    if row.kind == Kind.OWN:
        return model.items[row.item].family.own[row.position].name
    return Kind(row.kind).name.lower().removeprefix("option_")


def dimension_of(row: Row, model: Model) -> str | None:
    if row.kind == Kind.CORRELATION:
        return ",".join(model.dimensions[d] for d in model.pairs[row.position])
    if row.kind == Kind.SHAPE:
        return model.dimensions[0]
    if row.kind == Kind.OPTION_LOADING:
        return model.dimensions[option_of(row.position)[1]]
    has_one = row.kind in (Kind.LOADING, Kind.MEAN, Kind.LOG_VARIANCE)
    return model.dimensions[row.position] if has_one else None


def category_of(row: Row, model: Model, schema: Schema) -> Any:
    if row.kind == Kind.SHAPE:
        return SHAPE_LABELS[row.position]
    if row.item < 0 or not (item := model.items[row.item]).used or item.family.has_nodes:
        return None
    if row.kind == Kind.INTERCEPT and (row.position != SHIFT or not item.family.is_ordered):
        predictor = max(row.position, 0)
    elif row.kind == Kind.OPTION_LOADING:
        predictor = option_of(row.position)[0]
    elif row.kind == Kind.LOADING and not item.family.is_ordered:
        predictor = int(item.form.scoring[:, 0].argmax())
    else:
        return None
    return schema.items[row.item].categories[item.form.categories[predictor]]


def node_of(row: Row, model: Model) -> str | None:
    """The node of a tree at which a parameter acts; the first, if there are several."""
    if row.item < 0 or not (form := (item := model.items[row.item]).form).nodes:
        return None
    if row.kind == Kind.LOADING:
        return form.nodes[form.scoring[:, item.dimensions.index(row.position)].argmax()]
    return form.nodes[form.shift.argmax() if row.position == SHIFT else row.position]


def describe(row: Row, model: Model, schema: Schema) -> str:
    """A parameter in words, for messages."""
    if row.kind == Kind.RANDOM:
        effect = f"slope of {schema.design.names[row.column]!r}" if row.column else "intercept"
        return f"the variance of the random {effect}"
    kind = _name(row, model).removeprefix("log_").replace("_", " ")
    owner = schema.items[row.item].name if row.item >= 0 else dimension_of(row, model)
    text = "the share" if row.kind == Kind.MEMBERSHIP else f"the {kind} of {owner!r}"
    category = category_of(row, model, schema)
    if row.kind == Kind.SHAPE:
        text += f" ({category})"
    elif category is not None and len(model.items[row.item].used) > 2:
        text += f" for category {category!r}"
    elif node := node_of(row, model):
        text += f" at its {node} node"
    if model.n_classes > 1:
        text += f" {'of' if row.kind == Kind.MEMBERSHIP else 'in'} class {row.latent_class}"
    return f"the effect of {schema.design.names[row.column]!r} on {text}" if row.column else text


def object_array(values: list[Any]) -> np.ndarray:
    return np.fromiter(values, object, len(values))


def label_rows(rows: list[Row], model: Model, schema: Schema) -> pd.DataFrame:
    """The columns that name parameters."""
    labels: dict[str, Any] = {
        "kind": [kind_of(row, model) for row in rows],
        "item": object_array(
            [schema.items[row.item].name if row.item >= 0 else None for row in rows]
        ),
        "term": [schema.design.names[row.column] for row in rows],
        "dimension": object_array([dimension_of(row, model) for row in rows]),
        "category": object_array([category_of(row, model, schema) for row in rows]),
    }
    if any(item.family.has_nodes for item in model.items):
        labels["node"] = object_array([node_of(row, model) for row in rows])
    if model.n_classes > 1:
        labels["class"] = [row.latent_class for row in rows]
    return pd.DataFrame(labels)
