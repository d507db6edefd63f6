"""From the options that concern items to the model's items."""

from collections.abc import Mapping, Sequence
from typing import Any

from latentscore.data import ItemCoding, Schema
from latentscore.data.checks import check_choice
from latentscore.data.messages import listed, shown
from latentscore.data.options import known_names
from latentscore.exceptions import InputError, NotIdentifiedError
from latentscore.model.families import FAMILIES, Item
from latentscore.model.families.tree import distances


def item_numbers(names: Any, schema: Schema, option: str) -> list[int]:
    """The numbers of the items that an option names, less any that were left out of the fit."""
    number = {item.name: index for index, item in enumerate(schema.items)}
    known = known_names(names, [*number, *schema.left_out], option, "an item")
    return [number[name] for name in known if name in number]


def by_item(option: str, mapping: Mapping[Any, Any], schema: Schema) -> dict[int, Any]:
    """An option that maps item names to values, keyed by the items' numbers."""
    numbers = item_numbers(list(mapping), schema, option)
    return {index: mapping[schema.items[index].name] for index in numbers}


def memberships(
    option: str, groups: Any, schema: Schema
) -> tuple[list[str], list[tuple[int, ...]]]:
    """The names of the traits, and each item's traits."""
    if groups is None:
        return ["theta"], [(0,)] * len(schema.items)
    members = [
        set(item_numbers(names, schema, f"{option}[{shown(name)}]"))
        for name, names in groups.items()
    ]
    own = [
        tuple(d for d, items in enumerate(members) if j in items) for j in range(len(schema.items))
    ]
    return [str(name) for name in groups], own


def nested_memberships(groups: Any, schema: Schema) -> tuple[list[str], list[tuple[int, ...]]]:
    """As `memberships`, for one trait on all items and these groups within it."""
    names, own = memberships("groups", groups, schema)
    for coding, numbers in zip(schema.items, own, strict=True):
        if len(numbers) > 1:
            raise InputError(
                f"{shown(coding.name)} is in the groups {listed(names[k] for k in numbers)}. Keep "
                "it in one of them."
            )
    for k, name in enumerate(names):
        if (count := own.count((k,))) in (0, len(own)):
            raise NotIdentifiedError(
                f"The group {shown(name)} has {'all' if count else 'none'} of the items. It needs "
                "some of them, and other items outside it."
            )
    return ["theta", *names], [(0, *(1 + k for k in numbers)) for numbers in own]


def check_dimensions(
    option: str, names: Sequence[str], dimensions: Sequence[Sequence[int]], schema: Schema
) -> None:
    """Every item must measure something, and the score columns need distinct names."""
    if idle := [item.name for item, own in zip(schema.items, dimensions, strict=True) if not own]:
        raise InputError(
            f"No entry of {option} holds {listed(idle)}. Add them to one, or leave them out "
            "with items=."
        )
    columns = [name + suffix for name in names for suffix in ("", "_se")]
    if twice := [name for name in names if columns.count(name) > 1]:
        raise InputError(
            f"Two score columns would be called {shown(twice[0])}. Rename a dimension."
        )


def typed_item(coding: ItemCoding, item_type: str, dimensions: tuple[int, ...] = (0,)) -> Item:
    if item_type == "auto":
        item_type = "binary" if len(coding.used) == 2 else "graded"
    family = FAMILIES[item_type]
    if family.max_categories and len(coding.used) > family.max_categories:
        raise InputError(
            f"{shown(coding.name)} has the categories {listed(coding.categories)}, but {item_type} "
            f"items have {family.max_categories}. Use PartialCredit or MNLFA(item_type='graded'), "
            "or list the codes that mean no answer in missing_values."
        )
    if family.has_nodes:
        apart = distances(len(coding.scale))[list(coding.positions)] * (
            -1 if coding.reversed else 1
        )
        return Item(family, dimensions, coding.used, distances=tuple(apart.tolist()))
    # With all options right, or none, a key tells nothing apart.
    right = tuple(coding.right_codes) if coding.kind == "nominal" else ()
    return Item(
        family, dimensions, coding.used, right=right if len(right) < len(coding.used) else ()
    )


def item_types(item_type: Any, default: str, schema: Schema) -> list[str]:
    """From one type for all, or a mapping; "auto", and an item left out, get the default."""
    types = dict.fromkeys(range(len(schema.items)), item_type)
    if isinstance(item_type, Mapping):
        types = dict.fromkeys(types, default) | by_item("item_type", item_type, schema)
    return [default if own == "auto" else own for own in types.values()]


def answer_kinds(item_type: Any) -> str | dict[Any, str]:
    """How the answers to items of these types are read."""
    if isinstance(item_type, Mapping):
        return {name: _answer_kind(own) for name, own in item_type.items()}
    return _answer_kind(item_type)


def _answer_kind(item_type: Any) -> str:
    check_choice("item_type", item_type, ["auto", *FAMILIES])
    return "ordinal" if item_type == "auto" else FAMILIES[item_type].answer_kind
