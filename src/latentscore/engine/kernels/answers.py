"""A row's answers, be they a row of codes or a list."""

from latentscore.compiled.decorators import inlined
from latentscore.engine.kernels.arrays import Rows


@inlined
def answer_places(row: int, rows: Rows) -> tuple[int, int]:
    """The range of places at which `answer_at` finds the row's answers, and in a table its gaps."""
    if rows.codes.shape[1]:
        return 0, rows.codes.shape[1]
    return rows.lists.starts[row], rows.lists.starts[row + 1]


@inlined
def answer_at(row: int, place: int, rows: Rows) -> tuple[int, int]:
    """The item and its code."""
    if rows.codes.shape[1]:
        return place, rows.codes[row, place]
    return rows.lists.items[place], rows.lists.codes[place]
