"""Items that share their parameters, such as one question at several waves."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import compress

from latentscore.data import Schema
from latentscore.data.messages import listed, shown
from latentscore.exceptions import InputError
from latentscore.model.families import Item
from latentscore.model.items import item_numbers
from latentscore.model.model import counterpart, linked_dimensions
from latentscore.model.parameters import Kind, Row, Status, Statuses, same_as
from latentscore.model.spec import ModelSpec


def equal_groups(spec: ModelSpec, schema: Schema) -> list[list[int]]:
    groups = [sorted(item_numbers(list(names), schema, "equal")) for names in spec.equal or ()]
    numbers = [index for group in groups for index in group]
    if twice := [index for index in numbers if numbers.count(index) > 1]:
        raise InputError(f"equal names {shown(schema.items[twice[0]].name)} twice. Join its lists.")
    return [group for group in groups if len(group) > 1]


def with_shared_categories(spec: ModelSpec, schema: Schema) -> Schema:
    """Give equal items every category that one of them used: a wave may have missed a rare one."""
    codings = list(schema.items)
    for group in equal_groups(spec, schema):
        own = [codings[index] for index in group]
        scale = max((coding.scale for coding in own), key=len)
        used = {label for coding in own for label in compress(coding.categories, coding.used)}
        if len({(coding.kind, coding.reversed) for coding in own}) > 1 or used - set(scale):
            raise _unlike(group, schema, "one rating scale and type, and be reversed alike")
        chosen = [scale.index(label) for label in used]
        for index, coding in zip(group, own if scale else (), strict=False):
            codings[index] = coding.on_scale(scale, chosen)
    return replace(schema, items=tuple(codings))


def with_equal_items(
    rows: Statuses, items: tuple[Item, ...], size: int, groups: list[list[int]], schema: Schema
) -> Statuses:
    """Tie each group's parameters, DIF included, to its first item's."""
    for group in groups:
        forms = {items[j]._replace(dimensions=(len(items[j].dimensions),)) for j in group}
        if len(forms) > 1:
            raise _unlike(group, schema, "one type, and equally many factors")
    group_of, tied = {index: group for group in groups for index in group}, dict(rows)
    for row in (row for row in rows if row.item in group_of and rows[row] == Status.FREE):
        first, *others = (counterpart(row, index, items) for index in group_of[row.item])
        tied |= {first: Status.FREE, **dict.fromkeys(others, same_as(first))}
    leaders = {index: group[0] for index, group in group_of.items()}
    for d, first_linked in enumerate(linked_dimensions(items, size, leaders).tolist()):
        for kind in (Kind.MEAN, Kind.LOG_VARIANCE) if first_linked != d else ():
            own = Row(kind, position=d)
            if rows[own] == Status.FREE:  # fixed loadings set the unit of all that are linked
                tied[Row(kind, position=first_linked)] = Status.FREE
            tied[own] = Status.FREE
    return tied


def _unlike(group: Sequence[int], schema: Schema, need: str) -> InputError:
    names = listed(schema.items[index].name for index in group)
    return InputError(f"{names} cannot be equal: such items must have {need}.")
