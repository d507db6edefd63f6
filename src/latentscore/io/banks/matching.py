"""Matching known parameters to the rows of a model."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from latentscore.data import ItemCoding, Schema
from latentscore.data.checks import check_choice
from latentscore.data.messages import listed, shown, unknown_name
from latentscore.data.tables.cells import key_of
from latentscore.exceptions import InputError
from latentscore.io.banks.facts import Facts
from latentscore.io.banks.options import against_the_reference, with_known_options
from latentscore.io.banks.random_effects import known_factor
from latentscore.io.banks.reading import Bank, Entry
from latentscore.model import FAMILIES, SHIFT, Item, Kind, Model, Row, Status
from latentscore.model.parameters import option_position
from latentscore.model.shape import SHAPE_LABELS, SHAPE_ROWS
from latentscore.model.spec import ModelSpec, is_auto
from latentscore.results.correlations import partial_correlations
from latentscore.results.naming import Z_KINDS, describe


def known_values(bank: Bank, model: Model, schema: Schema, is_complete: bool) -> dict[Row, float]:
    """The bank's values, by the model's rows, for covariates as the user gives them.

    If the bank `is_complete`, a correlation that it does not give is 0.
    """
    items = {coding.name: index for index, coding in enumerate(schema.items)}
    columns = {
        frozenset(name.split(":")): column for column, name in enumerate(schema.design.names)
    }
    known = known_factor(bank, model, schema)
    thresholds: dict[Row, list[Row]] = {}
    plain: dict[Row, float] = {}
    for entry in against_the_reference(
        [e for e in bank.entries if e.kind != Kind.RANDOM], model, schema
    ):
        if (column := columns.get(frozenset(entry.term.split(":")))) is None:
            raise unknown_name(
                entry.term, schema.design.names, "The table of parameters", "a term of the model"
            )
        index = -1 if entry.item is None else items[entry.item]
        if entry.is_neutral and entry.label not in _own_names(model.items[index]):
            continue
        classes = range(model.n_classes) if entry.latent_class is None else [entry.latent_class]
        for latent_class in classes:
            row = Row(
                entry.kind, index, _position(entry, index, model, schema), column, latent_class
            )
            if row in known or not 0 <= latent_class < model.n_classes:
                problem = "twice" if row in known else "but the model has no such class"
                raise InputError(
                    f"The table of parameters gives {describe(row, model, schema)} {problem}."
                )
            known[row] = entry.value
            if entry.label == "correlation":
                plain[row] = entry.value
            if entry.is_threshold:
                thresholds.setdefault(row._replace(position=0), []).append(row)
    for first, rows in thresholds.items():
        slope = first._replace(kind=Kind.LOADING, position=model.items[first.item].dimensions[0])
        if slope not in known and model.table.status_of(slope) != Status.FIXED:
            raise InputError(
                f"The table of parameters lacks the discrimination of "
                f"{shown(schema.items[first.item].name)}, without which a difficulty has no "
                "meaning. Add that column, or use PartialCredit for Rasch items."
            )
        item = model.items[first.item]
        intercepts = item.family.intercepts(item, np.array([known[row] for row in rows]))
        known |= dict(zip(rows, intercepts.tolist(), strict=True))
    if bank.has_shape() and not known.keys() >= set(SHAPE_ROWS):
        raise InputError(f"A trait's shape needs a row for each of {listed(SHAPE_LABELS, 6)}.")
    return known | _fisher_z(plain, known, model, is_complete)


def _fisher_z(
    plain: dict[Row, float], known: dict[Row, float], model: Model, is_complete: bool
) -> dict[Row, float]:
    """The model's own values for plain correlations."""
    if plain and any(r.kind == Kind.CORRELATION and not r.column for r in known.keys() - plain):
        raise InputError("Give the correlations either all as they are, or all as Fisher's z.")
    partial = partial_correlations(model, plain, 0.0 if is_complete else np.nan)
    partial = partial if is_complete else {row: partial[row] for row in plain}
    if any(abs(value) >= 1 for value in partial.values()):
        raise InputError("The table's correlations contradict each other: no traits can have them.")
    if loose := [row for row, value in partial.items() if np.isnan(value)]:
        first, second = (model.dimensions[d] for d in model.pairs[loose[0].position])
        raise InputError(
            f"The correlation of {first!r} and {second!r} can only be held along with those of "
            f"the dimensions before {first!r}. Hold those too, or name {first!r} first."
        )
    return {row: float(np.arctanh(value)) for row, value in partial.items()}


def _shape_position(entry: Entry, model: Model) -> int:
    if len(model.dimensions) > 1 or model.has_classes or entry.term != "1":
        raise InputError("A shape row needs the term '1', and a model with one factor.")
    if entry.category not in SHAPE_LABELS:
        raise unknown_name(entry.category, SHAPE_LABELS, "A shape row", "a category of a shape")
    return SHAPE_LABELS.index(entry.category)


def _own_names(item: Item) -> list[str]:
    return [own.name for own in item.family.own]


def _position(entry: Entry, index: int, model: Model, schema: Schema) -> int:
    if entry.kind == Kind.OWN:
        if entry.label not in _own_names(item := model.items[index]):
            types = [name for name, f in FAMILIES.items() if entry.label in [o.name for o in f.own]]
            raise InputError(
                f"The table of parameters gives {entry.label!r} for {shown(entry.item)}, which a "
                f"{item.family.name} item does not have. Use MNLFA(item_type={types[0]!r})."
            )
        return _own_names(item).index(str(entry.label))
    if entry.kind == Kind.OPTION_LOADING:
        dimension = _position(entry._replace(kind=Kind.LOADING), index, model, schema)
        return option_position(entry.step or 0, dimension)
    if entry.kind == Kind.LOG_RESIDUAL_VARIANCE and schema.items[index].kind != "normal":
        raise InputError(f"{shown(entry.item)} has a residual variance. Set item_type='normal'.")
    if entry.kind == Kind.MEMBERSHIP and not model.has_classes:
        raise InputError("The table of parameters has latent classes. Use MixedPCM.")
    if entry.kind in (Kind.LOG_RESIDUAL_VARIANCE, Kind.MEMBERSHIP):
        return 0
    if entry.kind == Kind.SHAPE:
        return _shape_position(entry, model)
    if entry.kind == Kind.INTERCEPT:
        return _intercept_position(entry, model.items[index], schema.items[index])
    names = dict(enumerate(model.dimensions))
    if entry.kind == Kind.CORRELATION:
        names = {k: f"{names[low]},{names[high]}" for k, (low, high) in enumerate(model.pairs)}
    elif entry.kind == Kind.LOADING:
        names = {d: names[d] for d in model.items[index].dimensions}
        if entry.dimension is None:
            return next(iter(names))
    matches = [k for k, name in names.items() if entry.dimension in (None, name)]
    if not matches and entry.label == "correlation":  # sorting a table reorders its dimensions
        turned = (",".join(model.dimensions[d] for d in pair[::-1]) for pair in model.pairs)
        matches = [k for k, name in enumerate(turned) if name == entry.dimension]
    if len(matches) != 1:
        raise unknown_name(
            entry.dimension,
            names.values(),
            f"A {entry.kind.name.lower()} row",
            "a dimension that it can have",
        )
    if entry.label == Z_KINDS[0] and model.pairs[matches[0]][0]:
        raise InputError(
            f"Covariates move the correlation of {entry.dimension!r} given the earlier dimensions. "
            f"Give it with the kind {Z_KINDS[1]!r}, or name these dimensions first."
        )
    return matches[0]


def _intercept_position(entry: Entry, item: Item, coding: ItemCoding) -> int:
    labels: list[Any] = (
        [coding.categories[k] for k in item.form.categories] if item.used else [None]
    )
    if item.form.nodes:
        labels = list(item.form.nodes)
        if entry.term != "1":  # covariates move the direction alone
            return SHIFT
    is_effect, name = entry.term != "1", shown(entry.item)
    if (entry.step or 0) >= len(labels):
        raise InputError(f"{name} takes {len(labels)} intercept(s), and no more.")
    needs_no_category = is_effect or len(labels) == 1
    if entry.step is not None or (entry.category is None and needs_no_category):
        is_shift = is_effect and (entry.step is None or len(labels) == 1)
        return SHIFT if is_shift else entry.step or 0
    keys = [key_of(label) for label in labels]
    if key_of(entry.category) not in keys:
        what = "one of its categories above the first"
        raise unknown_name(entry.category, labels, f"An intercept of {name}", what)
    return SHIFT if is_effect and len(labels) == 1 else keys.index(key_of(entry.category))


def with_bank_categories(schema: Schema, bank: Bank, is_complete: bool) -> Schema:
    """Give each item with known intercepts the categories that those stand for.

    Unless the bank `is_complete`, a category that it does not name has an intercept to be fitted.
    """
    intercepts, codings = bank.intercepts(), []
    for coding in schema.items:
        own, facts = intercepts.get(coding.name), bank.facts.get(coding.name)
        if own and facts and facts.item_type == "tree":
            coding = _with_known_paths(coding, facts)
        elif own and facts and coding.kind == "ordinal" and not coding.is_scored:
            coding = _recoded(coding, own, facts, is_complete)
        elif own and facts and coding.kind == "nominal":
            coding = with_known_options(coding, own, facts)
        elif facts and facts.mirror is not None and coding.kind == "normal":
            # The new sample's range must not move the point that answers are mirrored on.
            coding = replace(coding, reversed=True, mirror=facts.mirror)
        codings.append(coding)
    return replace(schema, items=tuple(codings))


def _with_known_paths(coding: ItemCoding, facts: Facts) -> ItemCoding:
    """A tree has fewer intercepts than categories, so only the table's facts say what was used."""
    is_same = facts.scale and len(facts.scale) == len(coding.scale)
    scale = coding.scale if is_same else facts.scale or coding.scale
    return coding.on_scale(scale, facts.used or range(len(scale)))


def _recoded(coding: ItemCoding, own: list[Entry], facts: Facts, is_complete: bool) -> ItemCoding:
    scale = coding.scale
    if facts.scale and set(map(key_of, scale)) < set(map(key_of, facts.scale)):
        scale = facts.scale  # the new sample does not reach an end
    keys, labels = [key_of(label) for label in scale], [key_of(entry.category) for entry in own]
    table_keys = [key_of(label) for label in facts.scale or ()]
    is_labelled = set(labels) <= set(keys)
    if facts.used and set(table_keys) <= set(keys):
        chosen = [keys.index(table_keys[place]) for place in facts.used]
    elif facts.used and len(table_keys) == len(keys):
        chosen = facts.used
    elif len(own) + 1 == len(keys):
        chosen = list(range(len(keys)))
    elif is_labelled and not is_complete:
        return coding
    elif is_labelled:  # the lowest category has no intercept, and is not named
        chosen = [keys.index(label) for label in labels]
        chosen.append(max(chosen) + 1 if coding.reversed else min(chosen) - 1)
    else:
        chosen = [keys.index(key) for key in table_keys if key in keys]
    fits = len(chosen) == len(own) + 1 or (is_labelled and len(chosen) > len(own))
    if not fits or not set(chosen) <= set(range(len(keys))):
        raise InputError(
            f"{shown(coding.name)} has {len(own)} known intercepts or thresholds, so it needs "
            f"{len(own) + 1} categories, but its scale is {listed(scale)}. State it in "
            "categories, or take out rows that are there twice."
        )
    return coding.on_scale(scale, chosen)


def check_item_types(bank: Bank, spec: ModelSpec) -> None:
    """The same thresholds give other scores as a graded item's than as a partial credit item's."""
    for item, intercepts in bank.intercepts().items():
        stated = spec.item_type
        stated = stated.get(item, "auto") if isinstance(stated, Mapping) else stated
        if (
            len(intercepts) > 1
            and is_auto(stated)
            and not (bank.facts[item].item_type or spec.styles)
        ):
            raise InputError(
                f"The table of parameters does not say which model the thresholds of {shown(item)} "
                "belong to. State item_type, such as 'graded' or 'gpcm'."
            )


def check_facts(bank: Bank, model: Model, schema: Schema) -> None:
    """Refuse to give the known values another meaning than they had."""
    for coding, item in zip(schema.items, model.items, strict=True):
        if (facts := bank.facts.get(coding.name)) is None:
            continue
        name, stated = shown(coding.name), facts.item_type or item.family.name
        check_choice(f"The item_type of {name}", stated, list(FAMILIES))
        family = FAMILIES[stated]
        is_binary = len(item.used) == 2 and family.answer_kind == coding.kind == "ordinal"
        is_binary &= family.own == item.family.own
        if not is_binary and type(family) is not type(item.family):
            raise InputError(
                f"The table of parameters has {name} as a {stated} item, but here it is "
                f"{item.family.name}. Use MNLFA(item_type={stated!r})."
            )
        if facts.reversed not in (None, coding.reversed):
            raise InputError(
                f"reverse must treat {name} as it did when its parameters were estimated: "
                f"{'list it' if facts.reversed else 'take it out'}."
            )
        for style, weights in facts.weights.items():
            own = {
                model.dimensions[d]: w
                for d, w in zip(item.dimensions, item.weights or (), strict=False)
            }
            is_same_scale = len(weights) == len(coding.scale)
            known = tuple(weights[place] for place in coding.positions) if is_same_scale else ()
            if own.get(style) != known:
                raise InputError(
                    f"The parameters of {name} were estimated with the style {shown(style)}, "
                    f"of weights {listed(weights)}. Use MultidimPCM with the same styles."
                )
