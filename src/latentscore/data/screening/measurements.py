"""Codes for no answer, such as 999, among the values of normal and count items."""

from collections.abc import Mapping, Sequence
from typing import Any

from latentscore.data.formula.spikes import Ends, refuse_spikes
from latentscore.data.items.answers import ItemTally
from latentscore.data.items.coding import ItemCoding
from latentscore.data.partition import Ask, Partition
from latentscore.exceptions import InputError

_VALUES_AT_EACH_END = 40
_LOWEST_HIGH_CODE = 77  # a 9 is too usual among counts


def refuse_coded_measurements(
    ask: Ask, drafts: Sequence[ItemCoding], tallies: Sequence[ItemTally], missing_values: Any
) -> None:
    """An item with an empty list of `missing_values` is taken on trust."""
    stated = missing_values if isinstance(missing_values, Mapping) else {}
    columns = [
        j
        for j, (item, tally) in enumerate(zip(drafts, tallies, strict=True))
        if not item.is_categorical
        and (item.missing or item.name not in stated)
        and any(map(_could_be_a_code, tally.keys))
    ]
    if not columns:
        return

    def ends(partition: Partition) -> list[Ends]:
        return [Ends.of(partition.answers.counted_numbers(j), _VALUES_AT_EACH_END) for j in columns]

    for j, *parts in zip(columns, *ask(ends), strict=True):
        _refuse(drafts[j].name, Ends.pooled(parts))


def _could_be_a_code(extreme: Any) -> bool:
    return extreme == round(extreme) and not 0 <= extreme < _LOWEST_HIGH_CODE


def _refuse(name: Any, ends: Ends) -> None:
    try:
        refuse_spikes(name, ends, lambda _: ends)
    except InputError as error:
        raise InputError(str(error).replace("Covariate", "Item", 1)) from None
