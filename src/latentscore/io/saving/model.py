"""A model's items and parameters as plain JSON types. Reading checks what the kernels assume."""

from functools import partial
from typing import Any

import numpy as np

from latentscore.data import ItemCoding, Schema
from latentscore.data.limits import MAX_CLASSES, MAX_DIMENSIONS, MAX_GROUP_FACTORS, MAX_PARAMETERS
from latentscore.data.messages import shown
from latentscore.data.records import (
    exactly,
    read_each,
    read_fields,
    read_real,
    read_text,
    require,
)
from latentscore.model import FAMILIES, SHIFT, Item, Kind, Model, ParameterTable, Row, Status
from latentscore.model.bifactor import general_factor
from latentscore.model.building import baseline_rows
from latentscore.model.items import check_dimensions, typed_item
from latentscore.model.parameters import KINDS, Statuses
from latentscore.model.random_effects import MOST_EFFECTS, random_rows
from latentscore.model.shape import SHAPE_ROWS

_STATUSES = {status.name.lower(): status for status in Status}
_ROW_FIELDS = ("kind", "item", "position", "column", "class", "status", "equals", "value")


def model_to_dict(model: Model) -> dict[str, Any]:
    return {
        "dimensions": list(model.dimensions),
        "n_classes": int(model.n_classes),
        "items": [
            {"type": item.family.name, "dimensions": item.dimensions, "weights": item.weights}
            for item in model.items
        ],
        "parameters": [_row_to_dict(model, row) for row in model.table.rows],
    }


def _row_to_dict(model: Model, row: Row) -> dict[str, Any]:
    table, kind = model.table, Kind(row.kind).name.lower()
    status = Status(table.status_of(row)).name.lower()
    tie = [[table.number[other], weight] for other, weight in table.ties.get(row, ())]
    fields = (kind, *map(int, row[1:]), status, tie, model.value(row))
    return dict(zip(_ROW_FIELDS, fields, strict=True))


def model_from_dict(saved: Any, schema: Schema) -> Model:
    names, n_classes, items, parameters = read_fields(
        saved, "dimensions", "n_classes", "items", "parameters"
    )
    names = read_each(names, read_text, 1 + MAX_GROUP_FACTORS)
    require(1 <= exactly(int, n_classes) <= MAX_CLASSES, "number of classes", n_classes)
    require(len(exactly(list, items)) == len(schema.items), "list with every item", items)
    items = tuple(map(partial(_item, len(names)), items, schema.items))
    check_dimensions("dimensions", names, [item.dimensions for item in items], schema)

    entries = read_each(parameters, _row, MAX_PARAMETERS)

    def term(saved: Any) -> tuple[Row, float]:
        is_pair = isinstance(saved, list) and len(saved) == 2
        require(is_pair and 0 <= exactly(int, saved[0]) < len(entries), "term of a tie", saved)
        require(entries[saved[0]][1] != Status.TIED, "term of a tie", saved)
        return entries[saved[0]][0], read_real(saved[1])

    statuses: Statuses = {
        row: read_each(tie, term, MAX_PARAMETERS) or status for row, status, tie, _ in entries
    }
    require(len(statuses) == len(entries), "list of distinct parameters", parameters)
    _check_rows(statuses, items, len(names), n_classes, len(schema.design.names))
    random = {row for row in statuses if row.kind == Kind.RANDOM}
    slopes = sorted({row.column for row in random} - {0})
    is_sound = random == set(random_rows(slopes) if schema.group is not None else ())
    is_simple = len(names) == n_classes == 1 and SHAPE_ROWS[0] not in statuses
    is_sound &= not random or (is_simple and len(slopes) < MOST_EFFECTS)
    require(is_sound, "set of random effects", parameters)
    table, values = ParameterTable(statuses), {row: value for row, _, _, value in entries}
    model = Model(items, names, n_classes, table, np.array([values[row] for row in table.rows]))
    is_usual = len(names) == 1 or (model.has_correlations and len(names) <= MAX_DIMENSIONS)
    require(is_usual or general_factor(model) is not None, "set of dimensions", names)
    return model


def _item(n_dimensions: int, saved: Any, coding: ItemCoding) -> Item:
    name, dimensions, weights = read_fields(saved, "type", "dimensions", "weights")
    what = f"of {shown(coding.name)}"
    fits = read_text(name) in FAMILIES and FAMILIES[name].answer_kind == coding.kind
    require(fits and len(coding.used) != 1, f"type {what}", name)
    dimensions = read_each(dimensions, partial(exactly, int), n_dimensions)
    in_order = list(dimensions) == sorted(set(dimensions) & set(range(n_dimensions)))
    require(in_order, f"list of the dimensions {what}", dimensions)
    item = typed_item(coding, name, dimensions)
    if weights is None:
        return item
    require(item.family.allows_weights, f"type for the weights {what}", name)
    weights = read_array(weights, (len(dimensions), len(coding.used)), f"list of weights {what}")
    return item._replace(weights=tuple(map(tuple, weights.tolist())))


def read_array(saved: Any, shape: tuple[int, ...], what: str) -> np.ndarray:
    """Nested lists of finite numbers, of exactly this shape."""
    require(isinstance(saved, list) and len(saved) == shape[0], what, saved)
    if len(shape) == 1:
        return np.array([read_real(value) for value in saved])
    return np.array([read_array(part, shape[1:], what) for part in saved]).reshape(shape)


def _row(saved: Any) -> tuple[Row, Status, Any, float]:
    kind, *place, status, tie, value = read_fields(saved, *_ROW_FIELDS)
    require(read_text(kind) in KINDS, "kind of parameter", kind)
    require(read_text(status) in _STATUSES, "status", status)
    row = Row(KINDS[kind], *(exactly(int, number) for number in place))
    require(bool(tie) == (status == "tied"), "tie for this status", tie)
    return row, _STATUSES[status], tie, read_real(value)


def _check_rows(
    statuses: Statuses,
    items: tuple[Item, ...],
    n_dimensions: int,
    n_classes: int,
    n_columns: int,
) -> None:
    needed = set(baseline_rows(items, n_dimensions, n_classes))
    if not any(row.kind == Kind.CORRELATION for row in statuses):  # as in a bifactor model
        needed = {row for row in needed if row.kind != Kind.CORRELATION}
    for row in needed - statuses.keys():
        require(False, f"value for {row}", None)
    possible = {*needed, Row(Kind.MEMBERSHIP), *random_rows(range(1, MOST_EFFECTS))}
    if n_dimensions == n_classes == 1 and statuses.keys() >= set(SHAPE_ROWS):
        possible |= set(SHAPE_ROWS)
    for row, status in statuses.items():
        is_shift = row.kind == Kind.INTERCEPT and row.position == SHIFT and row.column > 0
        baseline = row._replace(column=0, position=0 if is_shift else row.position)
        is_sound = baseline in possible and baseline in statuses and 0 <= row.column < n_columns
        is_sound &= row.kind not in (Kind.SHAPE, Kind.OWN) or not row.column
        if status == Status.SCALE:
            is_sound &= row.kind in (Kind.MEAN, Kind.LOG_VARIANCE, Kind.LOADING) and not row.column
        require(is_sound, "parameter", row)
