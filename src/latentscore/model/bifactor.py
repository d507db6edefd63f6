"""A general factor beside uncorrelated group factors, of which an item has at most one.

Given the general factor the groups are independent, so each is a small model in two dimensions.
"""

from collections import Counter
from collections.abc import Collection, Hashable, Sequence
from typing import NamedTuple

import numpy as np

from latentscore.model.families import Item
from latentscore.model.model import Model, counterpart
from latentscore.model.parameters import Kind, ParameterTable, Row, Status, Statuses, same_as


def shared_by_all(memberships: Sequence[Collection[Hashable]]) -> Hashable | None:
    """The one factor that every item has, if no item has more than one other."""
    counts = Counter(name for own in memberships for name in own)
    everywhere = [name for name, count in counts.items() if count == len(memberships)]
    is_nested = len(counts) > 1 and max(map(len, memberships)) == 2
    return everywhere[0] if is_nested and len(everywhere) == 1 else None


def nested_in(model: Model) -> int | None:
    """The dimension in which all others are nested, whatever their correlations."""
    if len(model.dimensions) < 2 or model.has_classes:
        return None
    if any(item.traits != item.dimensions for item in set(model.items)):
        return None
    general = shared_by_all([item.dimensions for item in model.items])
    return general if isinstance(general, int) and model.measures().any(axis=0).all() else None


def general_factor(model: Model) -> int | None:
    """The general dimension of a bifactor model; None for any other model."""
    return None if model.has_correlations else nested_in(model)


def uncorrelated(model: Model) -> Model:
    return model.without(row for row in model.table.rows if row.kind == Kind.CORRELATION)


def testlet_ties(items: Sequence[Item]) -> Statuses:
    """A group factor takes the general factor's loadings, and so its unit, and a free variance."""
    statuses: Statuses = {}
    for index, item in enumerate(items):
        for group in item.dimensions[1:] if item.family.free_loadings else ():
            statuses[Row(Kind.LOG_VARIANCE, position=group)] = Status.FREE
            statuses[Row(Kind.LOADING, index, group)] = same_as(Row(Kind.LOADING, index, 0))
            positions = item.option_positions
            for own, other in zip(positions[1::2], positions[::2], strict=True):
                row = Row(Kind.OPTION_LOADING, index, own)
                statuses[row] = same_as(row._replace(position=other))
    return statuses


def groups_mimic_general(model: Model, general: int) -> bool:
    """Whether raising the general factor, and lowering every group's, can change no answer."""
    if any(len(item.dimensions) == 1 for item in model.items):
        return False
    for group in set(range(len(model.dimensions))) - {general}:
        members = np.flatnonzero(model.measures()[:, group]).tolist()
        loadings = [
            [model.value(Row(Kind.LOADING, j, d)) for d in (general, group)] for j in members
        ]
        if np.linalg.matrix_rank(loadings, rtol=1e-6) > 1:
            return False
    return True


class Group(NamedTuple):
    """One group's items on (general factor, group factor). The first also has those in no group."""

    model: Model  # without constraints; the general factor's rows are free in the first only
    dimensions: tuple[int, int]  # these three are numbers in the whole model
    items: tuple[int, ...]
    rows: np.ndarray

    def of(self, whole: Model) -> Model:
        return self.model.with_values(whole.values[self.rows])


def split(model: Model, general: int) -> list[Group]:
    measures = model.measures()
    others = [d for d in range(len(model.dimensions)) if d != general]
    measures[measures.sum(axis=1) == 1, others[0]] = True
    return [
        _group(model, (general, d), np.flatnonzero(measures[:, d]).tolist(), d == others[0])
        for d in others
    ]


def _group(model: Model, dimensions: tuple[int, int], members: list[int], is_first: bool) -> Group:
    table, source, statuses = model.table, {}, Statuses()
    items = tuple(
        item._replace(dimensions=tuple(map(dimensions.index, item.dimensions)))
        for item in (model.items[j] for j in members)
    )
    for index, j in [(-1, -1), *enumerate(members)]:
        for number in table.of_item(j):
            row, is_free = table.rows[number], table.status[number] != Status.FIXED
            if j >= 0:
                own = counterpart(row._replace(item=0), 1, (model.items[j], items[index]))
            elif row.position in dimensions:
                own = row._replace(position=dimensions.index(row.position))
                is_free &= is_first or own.position == 1
            else:
                continue
            own = own._replace(item=index)
            source[own], statuses[own] = number, Status.FREE if is_free else Status.FIXED
    small = ParameterTable(statuses)
    rows = np.array([source[row] for row in small.rows])
    names = tuple(model.dimensions[d] for d in dimensions)
    return Group(
        Model(items, names, 1, small, model.values[rows]), dimensions, tuple(members), rows
    )
