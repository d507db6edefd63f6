"""From a specification, and the items and design columns that the data hold, to a model."""

from collections.abc import Iterable, Mapping, Sequence

from latentscore.data import Schema
from latentscore.data.limits import MAX_CLASS_PARAMETERS, MAX_PARAMETERS, check_limit
from latentscore.data.messages import listed, shown
from latentscore.exceptions import InputError
from latentscore.model.bifactor import testlet_ties
from latentscore.model.equal_items import equal_groups, with_equal_items
from latentscore.model.families import Item
from latentscore.model.items import (
    by_item,
    check_dimensions,
    item_numbers,
    item_types,
    memberships,
    nested_memberships,
    typed_item,
)
from latentscore.model.memory import shared_table
from latentscore.model.model import Model
from latentscore.model.parameters import SHIFT, Kind, Row, Status, Statuses, same_as
from latentscore.model.random_effects import random_rows, slope_columns
from latentscore.model.shape import SHAPE_ROWS
from latentscore.model.spec import ModelSpec, is_auto
from latentscore.model.styles import check_style_only_items, style_weights
from latentscore.model.trees import with_node_dimensions


def build(spec: ModelSpec, schema: Schema) -> Model:
    """The model before any search: baseline loadings are 1, and everything else is 0."""
    names, items = _dimensions_and_items(spec, schema)
    size, n_classes, columns = len(names), spec.n_classes or 1, schema.design.columns
    rows = baseline_rows(items, size, n_classes, spec.free_style_loadings)
    rows |= dict.fromkeys(_stated_dif(spec, items, schema), Status.FREE)
    rows |= _impact_rows(Kind.MEAN, size, columns(spec.formula("mean")))
    rows |= _impact_rows(Kind.LOG_VARIANCE, size, columns(spec.formula("variance")))
    rows |= _impact_rows(Kind.CORRELATION, size * (size - 1) // 2, columns(spec.correlation))
    rows |= dict.fromkeys(SHAPE_ROWS * (spec.distribution == "flexible"), Status.FREE)
    if spec.random_formula:
        slopes = slope_columns(spec.random_formula.slopes, schema.design)
        rows |= random_rows(slopes)
    if spec.n_classes:
        rows |= _class_rows(spec, items, columns(spec.membership))
    if spec.groups:
        rows = {row: status for row, status in rows.items() if row.kind != Kind.CORRELATION}
        rows |= testlet_ties(items) if spec.testlet else {}
    if spec.equal:
        rows = with_equal_items(rows, items, size, equal_groups(spec, schema), schema)
    _check_size(len(rows), n_classes)
    table = shared_table(rows)
    return Model(items, tuple(names), n_classes, table, table.is_baseline(Kind.LOADING) * 1.0)


def _dimensions_and_items(spec: ModelSpec, schema: Schema) -> tuple[list[str], tuple[Item, ...]]:
    traits, traits_of_item = memberships(spec.traits_option, spec.traits, schema)
    if spec.n_factors:
        traits = [f"F{number}" for number in range(1, spec.n_factors + 1)]
        traits_of_item = [tuple(range(spec.n_factors))] * len(schema.items)
    if spec.groups:
        traits, traits_of_item = nested_memberships(spec.groups, schema)
    styles = style_weights(spec.styles, schema)
    if styles and spec.items is None and spec.categories is None:
        check_style_only_items(traits_of_item, schema)
    types = item_types(spec.item_type, "gpcm" if styles else "auto", schema)
    items = list(map(typed_item, schema.items, types, traits_of_item))
    for j, item in enumerate(items if styles else ()):
        own = {d: on[j] for d, on in enumerate(styles.values(), len(traits)) if j in on}
        if own and not item.family.allows_weights:
            raise InputError(
                f"Response styles need partial credit items, and {shown(schema.items[j].name)} is "
                f"{item.family.name}. Use item_type='gpcm' or 'pcm'."
            )
        if item.family.allows_weights:
            weights = dict.fromkeys(item.dimensions, tuple(map(float, range(len(item.used))))) | own
            items[j] = item._replace(dimensions=tuple(weights), weights=tuple(weights.values()))
    names = [*traits, *styles]
    if spec.has_trees:
        names, items = with_node_dimensions(traits, items, schema)
    check_dimensions(spec.traits_option, names, [item.dimensions for item in items], schema)
    return names, tuple(items)


def baseline_rows(
    items: Sequence[Item], n_dimensions: int, n_classes: int, free_style_loadings: bool = False
) -> Statuses:
    """A model without covariates. Fixed loadings set a dimension's unit, and free its variance."""
    size = sum(len(item.form.shift) + len(item.dimensions) for item in items)
    _check_size(n_classes * size, n_classes)
    rows: Statuses = {}
    with_unit = set()
    for c in range(n_classes):
        for index, item in enumerate(items):
            for d in item.dimensions:
                is_free = free_style_loadings or item.family.has_nodes or d in item.traits
                is_free &= item.family.free_loadings
                rows[Row(Kind.LOADING, index, d, 0, c)] = Status.FREE if is_free else Status.FIXED
                if not is_free:
                    with_unit.add(d)
            for predictor in range(len(item.form.shift)):
                rows[Row(Kind.INTERCEPT, index, predictor, 0, c)] = Status.FREE
            if item.family.has_residual_variance:
                rows[Row(Kind.LOG_RESIDUAL_VARIANCE, index, 0, 0, c)] = Status.FREE
            for own in range(len(item.family.own)):
                rows[Row(Kind.OWN, index, own, 0, c)] = Status.FREE
            for position in item.option_positions:
                rows[Row(Kind.OPTION_LOADING, index, position, 0, c)] = Status.FREE
        for d in range(n_dimensions):
            rows[Row(Kind.MEAN, -1, d, 0, c)] = Status.SCALE
            variance = Status.FREE if d in with_unit else Status.SCALE
            rows[Row(Kind.LOG_VARIANCE, -1, d, 0, c)] = variance
        rows |= _impact_rows(Kind.CORRELATION, n_dimensions * (n_dimensions - 1) // 2, [0], c)
        if n_classes > 1:
            rows[Row(Kind.MEMBERSHIP, -1, 0, 0, c)] = Status.FREE if c else Status.FIXED
    return rows


def _impact_rows(kind: Kind, size: int, columns: Iterable[int], latent_class: int = 0) -> Statuses:
    return {
        Row(kind, -1, position, column, latent_class): Status.FREE
        for column in columns
        for position in range(size)
    }


def _class_rows(spec: ModelSpec, items: Sequence[Item], columns: Sequence[int]) -> Statuses:
    rows: Statuses = {Row(Kind.MEMBERSHIP): Status.FIXED}
    for c in range(1, spec.n_classes or 1):
        rows |= _impact_rows(Kind.MEMBERSHIP, 1, columns, c)
        if spec.equal_locations:
            # An item's last intercept is minus the sum of its thresholds.
            for j, item in enumerate(items):
                last = Row(Kind.INTERCEPT, j, len(item.form.shift) - 1)
                rows[last._replace(latent_class=c)] = same_as(last)
            mean = same_as(Row(Kind.MEAN)) if spec.scale == "mean" else Status.FREE
            rows[Row(Kind.MEAN, latent_class=c)] = mean
    return rows


def _stated_dif(spec: ModelSpec, items: Sequence[Item], schema: Schema) -> list[Row]:
    anchors = set(item_numbers(spec.anchors, schema, "anchors")) if spec.anchors is not None else ()
    intercepts = {}
    if isinstance(spec.dif, Mapping):
        intercepts = by_item("dif", spec.dif, schema)
    elif spec.dif and not is_auto(spec.dif):
        intercepts = {j: spec.dif for j in range(len(items)) if j not in anchors}
    loadings = intercepts if spec.loading_dif == "same" else {}
    if isinstance(spec.loading_dif, Mapping):
        loadings = by_item("loading_dif", spec.loading_dif, schema)
        if rigid := [j for j in loadings if loadings[j] and not items[j].family.free_loadings]:
            names = listed(schema.items[j].name for j in rigid)
            raise InputError(
                f"loading_dif names {names}, whose loadings are fixed. Use 'gpcm' items."
            )
    if both := [j for j in sorted(anchors) if intercepts.get(j) or loadings.get(j)]:
        names = listed(schema.items[j].name for j in both)
        raise InputError(f"{names} cannot be an anchor and have DIF. Take it out of one.")
    if spec.threshold_dif and not any(item.family.allows_threshold_dif for item in items):
        raise InputError(
            "threshold_dif needs partial credit items, and this model has none: DIF moves all of "
            "a graded item's thresholds together. Set item_type='gpcm', or leave it out."
        )
    rows = []
    for j in intercepts.keys() | loadings.keys():
        on_loading = schema.design.columns(loadings.get(j))
        on_intercept = dict.fromkeys(schema.design.columns(intercepts.get(j)) + on_loading)
        rows += intercept_dif_rows(items[j], j, on_intercept, spec.threshold_dif)
        rows += loading_dif_rows(items[j], j, on_loading)
    return rows


def intercept_dif_rows(
    item: Item, index: int, columns: Iterable[int], by_threshold: bool
) -> list[Row]:
    """Covariates' effects on an item's intercepts, and on its residual variance if it has one."""
    n_predictors = len(item.form.shift)
    apart = by_threshold and item.family.allows_threshold_dif and n_predictors > 1
    positions = range(n_predictors) if apart or item.form.free_slopes else [SHIFT]
    targets = [(Kind.INTERCEPT, position) for position in positions]
    if item.family.has_residual_variance:
        targets.append((Kind.LOG_RESIDUAL_VARIANCE, 0))
    return [Row(kind, index, position, column) for column in columns for kind, position in targets]


def loading_dif_rows(item: Item, index: int, columns: Iterable[int]) -> list[Row]:
    traits = item.traits if item.family.free_loadings else ()
    targets = [(Kind.LOADING, d) for d in traits]
    targets += [(Kind.OPTION_LOADING, position) for position in item.option_positions]
    return [Row(kind, index, position, column) for column in columns for kind, position in targets]


def _check_size(n_parameters: int, n_classes: int) -> None:
    most = MAX_CLASS_PARAMETERS if n_classes > 1 else MAX_PARAMETERS  # classes need many starts
    check_limit("parameters", n_parameters, most, "Use fewer items, classes or DIF terms.")
