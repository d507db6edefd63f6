"""What follows from a small model's structure, kept for the many like fits of a study."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import lru_cache
from typing import TypeVar

from latentscore.model.model import Model
from latentscore.model.parameters import ParameterTable, Status, Statuses

Result = TypeVar("Result")

_KEPT, _MOST_ROWS = 16, 500  # a larger model's fit dwarfs all this


@dataclass(frozen=True)
class _Structure:
    key: tuple
    model: Model = field(compare=False)


def remembered(function: Callable[[Model], Result], model: Model) -> Result:
    """`function(model)`, which must not read free values or priors, and is never changed."""
    table = model.table
    if len(table) > _MOST_ROWS or len(model.dimensions) > 2:
        return function(model)
    known = model.values[~table.has(Status.FREE)].tobytes()
    return _result(function, _Structure((table, model.items, model.dimensions, known), model))


@lru_cache(maxsize=4 * _KEPT)
def _result(function: Callable[[Model], Result], structure: _Structure) -> Result:
    return function(structure.model)


def shared_table(statuses: Statuses) -> ParameterTable:
    """The same object for the same rows, by which `remembered` knows a structure."""
    is_large = len(statuses) > _MOST_ROWS
    return ParameterTable(statuses) if is_large else _table(tuple(statuses.items()))


@lru_cache(maxsize=_KEPT)
def _table(statuses: tuple) -> ParameterTable:
    return ParameterTable(dict(statuses))
