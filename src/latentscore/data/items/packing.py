"""The fast route for the usual case: answers that are small whole numbers, one byte each."""

import numpy as np
import pandas as pd

from latentscore.compiled.decorators import kernel

# A byte is MISSING, OTHER (the column needs the general route), or a number plus OFFSET.
MISSING, OTHER, OFFSET = 0, 1, 128
_CELLS_AT_ONCE = 2**16


def pack(
    X: pd.DataFrame, positions: list[int], targets: list[int], width: int, counted: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Pack the numeric columns at `positions` into the columns `targets` of a byte matrix.

    Returns the (n, width) bytes, and a (width, 2, 256) table of which bytes each column holds in
    the rows that are not `counted` and in those that are.
    """
    packed = np.zeros((len(X), width), np.uint8)
    seen = np.zeros((width, 2, 256), np.bool_)
    if not positions:
        return packed, seen
    whole = positions == list(range(X.shape[1]))
    columns = np.array(targets, dtype=np.uint64)
    marks = counted.astype(np.uint8)
    step = max(_CELLS_AT_ONCE // len(positions), 256)
    # Going through a small float buffer costs little, and spares a compilation for each dtype
    # and memory layout. pandas is asked for larger pieces, because each request is slow.
    buffer = np.empty((len(positions), min(step, len(X))))
    scratch = np.empty(buffer.shape[1], np.uint8)
    for start in range(0, len(X), 16 * step):
        piece = X if len(X) <= 16 * step else X.iloc[start : start + 16 * step]
        values = (piece if whole else piece.take(positions, axis=1)).to_numpy()
        for offset in range(0, len(values), step):
            block = values[offset : offset + step]
            rows = slice(start + offset, start + offset + len(block))
            buffer[:, : len(block)] = block.T
            _pack(buffer, columns, marks[rows], scratch, packed[rows], seen)
    return packed, seen


@kernel
def _pack(
    values: np.ndarray,
    columns: np.ndarray,
    marks: np.ndarray,
    scratch: np.ndarray,
    packed: np.ndarray,
    seen: np.ndarray,
) -> None:
    for k in range(len(columns)):
        # Two loops, because the first can then use vector instructions.
        for i in range(len(marks)):
            value = values[k, i]
            whole = np.int32(value if abs(value) < OFFSET - OTHER else 0.0)
            odd = OTHER if value == value else MISSING
            scratch[i] = whole + OFFSET if whole == value else odd
        column, held = columns[k], seen[columns[k]]
        for i in range(len(marks)):
            packed[i, column] = byte = scratch[i]
            if not held[marks[i], byte]:  # a store here would hold up the loads that follow
                held[marks[i], byte] = True


@kernel
def recode(
    packed: np.ndarray,
    columns: np.ndarray,
    tables: np.ndarray,
    codes: np.ndarray,
    answered: np.ndarray,
) -> None:
    """Look up each byte of the chosen columns, and mark the rows with a code that is not -1."""
    for i in range(len(packed)):
        common = np.int8(-1)
        for j in range(len(columns)):
            code = tables[j, packed[i, columns[j]]]
            codes[i, j] = code
            common &= code
        answered[i] = common != -1
