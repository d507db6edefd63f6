"""Name the cause when a file's title or question text was read as data."""

from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import pandas as pd

from latentscore.data.messages import listed
from latentscore.data.tables.cells import holds_numbers, key_of
from latentscore.data.tables.table import Table
from latentscore.exceptions import InputError

_MOST_EXTRA_ROWS, _ROWS_SEEN, _COLUMNS_SEEN = 10, 300, 200


@contextmanager
def explaining_layout(faults: Callable[[], list[str | None]]) -> Iterator[None]:
    """Put a fault of the file's layout in place of an error that is only its symptom."""
    try:
        yield
    except InputError as error:
        if fault := next(filter(None, faults()), None):
            raise InputError(fault) from error
        raise


def layout_fault(table: Table) -> str | None:
    """What is wrong with the top of the table, if anything."""
    X = table.X.iloc[:_ROWS_SEEN, :_COLUMNS_SEEN]
    # Under a short title, pandas takes the first columns for the index.
    titled = X.shape[1] <= 2 and isinstance(X.index, pd.MultiIndex)
    titled |= 2 * sum(str(name).startswith("Unnamed: ") for name in X.columns) >= max(X.shape[1], 3)
    if not (rows := _rows_of_text(X)):
        return None
    example = listed(X.iloc[rows[-1]].dropna().tolist()[-2:])
    if titled:
        return (
            f"The names of the columns, such as {example}, are in the rows of X, so the file has "
            "a title above its header. Read it with skiprows set to the number of lines above "
            "the header, blank ones included."
        )
    return (
        f"X starts with {len(rows)} row(s) of text that are no answers, such as {example}. If "
        "the file has question text or units under its header, read it with "
        f"skiprows={list(range(1, rows[-1] + 2))}. If that row holds the names of the columns, "
        "set skiprows to the number of lines above it."
    )


def _rows_of_text(X: pd.DataFrame) -> list[int]:
    """The first rows, as far as they hold text unlike anything further down."""
    if len(X) < 5 or all(map(holds_numbers, X.dtypes)):
        return []
    columns = [[key_of(value) for value in column.tolist()] for _, column in X.items()]
    rows = []
    for row in range(min(_MOST_EXTRA_ROWS, len(X) // 2)):
        filled = [keys for keys in columns if keys[row] is not None]
        odd = sum(_stands_out(keys[row], keys[row + 1 :]) for keys in filled)
        if odd >= min(2, len(columns)) and 2 * odd > len(filled):
            rows.append(row)
        elif 2 * len(filled) > len(columns):
            break
    return rows


def _stands_out(key: object, below: list) -> bool:
    """Whether this is text, and new, above cells that are mostly numbers or repeated labels."""
    counts = Counter(below)
    del counts[None]
    usual = sum(n for other, n in counts.items() if n > 2 or not isinstance(other, str))
    return isinstance(key, str) and counts[key] < 2 and 2 * usual > counts.total()
