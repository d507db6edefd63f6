"""The scales of ordered categoricals, which is how Stata's labels arrive."""

from collections.abc import Mapping
from itertools import pairwise
from typing import Any

from latentscore.data.items.answers import ItemTally
from latentscore.data.items.coding import Scale, places
from latentscore.data.items.numbers import (
    LONGEST_UNSTATED_SCALE,
    evenly_spaced,
    slider,
    too_many_values,
)
from latentscore.data.limits import MAX_CATEGORIES
from latentscore.data.messages import listed, shown
from latentscore.exceptions import InputError

_AS_NUMBERS = "or read the file with convert_categoricals=False"


def ordered_scales(tallies: Mapping[Any, ItemTally]) -> dict[Any, Scale]:
    """The scale of each item that declares an order, unless it is better read as plain numbers."""
    orders = {order for tally in tallies.values() for order in tally.orders}
    longest_first = sorted(orders, key=lambda order: (-len(order), repr(order)))
    scales = {}
    for name, tally in tallies.items():
        if not tally.orders:
            continue
        # Stata files list only the labels that an item's respondents used.
        fitting = (o for o in longest_first if all(_within(own, o) for own in tally.orders))
        order = next(fitting, None)
        if order is None:
            raise InputError(
                f"The partitions order the categories of {shown(name)} differently. "
                "State the order with categories=[...]."
            )
        if len(order) > MAX_CATEGORIES:
            raise too_many_values(name, tally.keys)
        keys: list[Any] = list(places(order))
        if any(isinstance(key, str) for key in keys):
            order = _with_dropped_labels(name, order, longest_first)
            _check_labels(name, order)
        elif keys == sorted(keys) and not evenly_spaced(keys):
            continue  # plain numbers, which may hide a missing code
        else:
            own = [keys.index(key) for part in tally.orders for key in places(part)]
            order = order[min(own) : max(own) + 1]
        scales[name] = order
    return scales


def _within(part: Scale, whole: Scale) -> bool:
    remaining = iter(places(whole))
    return all(key in remaining for key in places(part))


def _with_dropped_labels(name: Any, order: Scale, others: list[Scale]) -> Scale:
    """Fill in the middle labels that only other items have, if no item has them all."""
    for other in others:
        mine, theirs = places(order), places(other)
        common = [key for key in mine if key in theirs]
        same_scale = 3 * len(common) >= 2 * max(len(order), len(other))
        if not same_scale or common != [key for key in theirs if key in mine]:
            continue
        for low, high in reversed(list(pairwise(common))):
            here, there = order[mine[low] + 1 : mine[high]], other[theirs[low] + 1 : theirs[high]]
            if here and there:
                raise InputError(
                    f"Between the same labels, {shown(name)} has {listed(here)} and another item "
                    f"has {listed(there)}, so each may lack a step that nobody chose. State the "
                    f"scales with categories, {_AS_NUMBERS}."
                )
            order = order[: mine[low] + 1] + there + order[mine[low] + 1 :]
    return order


def _check_labels(name: Any, order: Scale) -> None:
    if _merely_alphabetical(order):
        raise InputError(
            f"The categories of {shown(name)} are in alphabetical order ({listed(order)}), "
            "which is how pandas sorts labels whose order it was not told. State the order, "
            "from low to high, with categories=[...]."
        )
    numbers: dict[Any, int] = {k: at for k, at in places(order).items() if not isinstance(k, str)}
    if len(numbers) > LONGEST_UNSTATED_SCALE:
        raise slider(name, list(numbers))
    # A step without a label shows its number, which must then fit its place in the order.
    starts = {number - at for number, at in numbers.items()}
    is_lone_end = len(numbers) == 1 and not 0 < max(numbers.values()) < len(order) - 1
    if len(starts) > 1 or is_lone_end:
        raise InputError(
            f"The ordered categories of {shown(name)} are {listed(order)}, where the numbers "
            f"without a label ({listed(numbers)}) do not follow the steps. List any that marks a "
            "missing answer in missing_values. Else state the whole scale with categories=[...], "
            f"{_AS_NUMBERS}."
        )


def _merely_alphabetical(order: Scale) -> bool:
    words = [x for x in order if isinstance(x, str) and len(x) > 1 and not any(map(str.isdigit, x))]
    in_order = words in (sorted(words), sorted(words, key=str.casefold))
    return len(words) == len(order) > 2 and in_order
