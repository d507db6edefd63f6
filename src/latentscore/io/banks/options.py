"""The known parameters of items whose options have no order."""

from collections import defaultdict
from typing import Any

from latentscore.data import ItemCoding, Schema
from latentscore.data.items.coding import places
from latentscore.data.messages import listed, shown, unknown_name
from latentscore.data.tables.cells import key_of
from latentscore.exceptions import InputError
from latentscore.io.banks.facts import Facts
from latentscore.io.banks.reading import Entry
from latentscore.model import Item, Kind, Model

_ROUNDING = 0.02


def options_in(intercepts: list[Entry], facts: Facts) -> list[Any]:
    """The options that an item was calibrated with, if the table shows them all."""
    if facts.scale:
        return [facts.scale[place] for place in facts.used or range(len(facts.scale))]
    values = [entry.value for entry in intercepts]
    if 0 not in values and abs(sum(values)) > _ROUNDING:  # the reference is not named
        return []
    labels = (entry.category for entry in intercepts)
    return [label if isinstance(key := key_of(label), str) else key for label in labels]


def with_known_options(coding: ItemCoding, intercepts: list[Entry], facts: Facts) -> ItemCoding:
    if not (options := options_in(intercepts, facts)):
        return coding
    new = [label for label in options if key_of(label) not in places(coding.scale)]
    if len(new) == len(options):
        raise InputError(
            f"The known parameters of {shown(coding.name)} are for the options {listed(options)}, "
            f"but here it has {listed(coding.scale)}. Use the same codes."
        )
    scale = (*coding.scale, *new)
    return coding.on_scale(scale, [places(scale)[key_of(label)] for label in options])


def against_the_reference(entries: list[Entry], model: Model, schema: Schema) -> list[Entry]:
    """The entries, with each option's values less those of its item's reference option.

    A table may have any reference, or make the options' values sum to 0.
    """
    pairs = zip(schema.items, model.items, strict=True)
    nominal = {coding.name: (coding, item) for coding, item in pairs if coding.kind == "nominal"}
    found, by_quantity = [], defaultdict(list)
    for entry in entries:
        if entry.item in nominal and entry.kind in (Kind.INTERCEPT, Kind.LOADING):
            by_quantity[entry._replace(value=0.0, category=None, step=None)].append(entry)
        elif entry.kind == Kind.LOADING and entry.category is not None:
            raise InputError(
                f"{shown(entry.item)} has a loading for an option. Use NominalResponse, or "
                "item_type='nominal'."
            )
        else:
            found.append(entry)
    for quantity, own in by_quantity.items():
        found += _contrasts(quantity, own, *nominal[quantity.item])
    return found


def _contrasts(quantity: Entry, own: list[Entry], coding: ItemCoding, item: Item) -> list[Entry]:
    what, form = f"The {quantity.kind.name.lower()}s of {shown(coding.name)}", item.form
    codes, values = {key_of(label): k for k, label in enumerate(coding.categories)}, {}
    for entry in own:
        if key_of(entry.category) not in codes:
            raise unknown_name(entry.category, coding.categories, what, "one of its options")
        values[codes[key_of(entry.category)]] = entry.value
    fewest = len(codes) - 1 if quantity.term == "1" else 1
    if not fewest <= len(values) == len(own):
        raise InputError(
            f"{what} must name each of the options {listed(coding.categories)} once. One may be "
            "left out, and is then 0."
        )
    [reference] = set(codes.values()).difference(form.categories)
    contrasts = []
    for step, category in enumerate(form.categories):
        is_extra = quantity.kind == Kind.LOADING and step in form.free_slopes
        value = values.get(category, 0.0) - values.get(reference, 0.0)
        kind = Kind.OPTION_LOADING if is_extra else quantity.kind
        contrasts.append(quantity._replace(kind=kind, value=value, step=step))
    return contrasts
