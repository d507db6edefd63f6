"""The category weights of response styles."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from latentscore.data import ItemCoding, Schema
from latentscore.data.checks import check_choice, is_number
from latentscore.data.messages import listed, shown
from latentscore.data.options import as_list
from latentscore.exceptions import InputError
from latentscore.model.items import by_item

# Of each category's distance from the middle of the rating scale.
NAMED_STYLES: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "ers": lambda distance: np.abs(distance) == distance.max(),
    "mrs": lambda distance: np.abs(distance) < 1,
    "ars": lambda distance: distance > 0,
}


def stated_styles(styles: Any) -> Mapping[Any, Any]:
    """The `styles` option as a mapping from each style's name."""
    if isinstance(styles, Mapping):
        return styles
    names = sorted(styles, key=str) if isinstance(styles, set | frozenset) else as_list(styles)
    for name in names:
        check_choice("Each of styles", name, list(NAMED_STYLES))
    return {name: name for name in names}


def style_weights(styles: Any, schema: Schema) -> dict[str, dict[int, tuple[float, ...]]]:
    """For each style, the weights of the categories of every item whose answers reflect it."""
    result = {}
    for name, stated in stated_styles(styles).items():
        option = f"styles[{shown(name)}]"
        if isinstance(stated, Mapping):
            stated_by_item = by_item(option, stated, schema)
        else:
            stated_by_item = dict.fromkeys(range(len(schema.items)), stated)
        weights = {j: _weights(option, own, schema.items[j]) for j, own in stated_by_item.items()}
        result[str(name)] = {
            j: own
            for j, own in weights.items()
            if len({w for w, used in zip(own, schema.items[j].used, strict=True) if used}) > 1
        }
    return result


def check_style_only_items(traits_of_item: list[tuple[int, ...]], schema: Schema) -> None:
    """A column in no trait may measure the styles, but not if it looks like something else."""
    pairs = list(zip(schema.items, traits_of_item, strict=True))
    ratings = {code for coding, traits in pairs if traits for code in coding.categories}
    strays = [
        coding.name
        for coding, traits in pairs
        if not traits and (set(coding.categories) - ratings or 2 * sum(coding.used) <= len(ratings))
    ]
    if strays:
        raise InputError(
            f"No trait holds {listed(strays)}, so they would measure the styles alone, but their "
            "codes are not those of the traits' items. Name the columns that are items with items=."
        )


def _weights(option: str, stated: Any, coding: ItemCoding) -> tuple[float, ...]:
    size = len(coding.scale)
    if isinstance(stated, str):
        check_choice(option, stated, list(NAMED_STYLES))
        stated = NAMED_STYLES[stated](np.arange(size) - (size - 1) / 2)
    weights = as_list(stated)
    if len(weights) != size or not all(isinstance(w, bool) or is_number(w) for w in weights):
        raise InputError(
            f"{option} must give a number for each of the {size} categories of "
            f"{shown(coding.name)}, not {shown(stated)}."
        )
    return tuple(float(weights[place]) for place in coding.positions)
