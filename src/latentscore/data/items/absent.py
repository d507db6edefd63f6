"""Tell items that were not asked from items whose column has another name."""

from collections.abc import Container, Sequence
from difflib import get_close_matches
from typing import Any

import numpy as np
import pandas as pd

from latentscore.data.items.coding import ItemCoding, places
from latentscore.data.messages import listed, shown
from latentscore.data.tables.cells import ENOUGH_VALUES, key_of
from latentscore.data.tables.table import Table
from latentscore.exceptions import InputError


def check_absent_items(X: pd.DataFrame, items: Sequence[ItemCoding], known: Container[Any]) -> None:
    """Refuse to count items as not asked while a column that is not `known` could hold one."""
    names = X.columns.tolist()
    columns, item_names = set(names), {item.name for item in items}
    absent = [item for item in items if item.name not in columns]
    if not absent:
        return
    start = f"X has no column for the items {listed(item.name for item in absent)}"
    if len(absent) == len(items):
        raise InputError(f"{start}; its columns are {listed(names)}. Use the model's names.")
    spellings = [str(item.name).casefold().strip() for item in absent]
    kinds = {(item.options or item.scale, item.missing) for item in absent}
    for at, name in enumerate(names):
        if name in item_names or name in known:
            continue
        keys = [key_of(value) for value in X.iloc[:, at].dropna().iloc[:ENOUGH_VALUES].tolist()]
        if get_close_matches(str(name).casefold().strip(), spellings, 1, 0.8) or any(
            _could_be_answers(
                [key for key in keys if key is not None and key not in missing], scale
            )
            for scale, missing in kinds
        ):
            raise InputError(
                f"{start}, and its column {shown(name)}, which the model does not know, could be "
                "one of them. If so, rename it. If not, drop it from X: items without a column "
                "then count as not asked."
            )


def refuse_new_items(table: Table, items: Sequence[ItemCoding], known: Container[Any]) -> None:
    """Refuse to lose answers, where every column that is not `known` is an item."""
    names = {item.name for item in items}
    columns, long = table.columns.tolist(), table.sparse
    places = [k for k, name in enumerate(columns) if name not in names and name not in known]
    if places and long is not None:
        places = np.intersect1d(places, long.items[long.answers.notna()]).tolist()
    elif places:
        places = [k for k in places if table.X.iloc[:, k].notna().any()]
    if new := [columns[k] for k in places]:
        raise InputError(
            f"The model has no parameters for the items {listed(new, 5)}; its own are "
            f"{listed((item.name for item in items), 3)}. Correct their names, fit a model that "
            "includes them, or drop their rows."
        )


def _could_be_answers(keys: list[Any], scale: tuple[Any, ...]) -> bool:
    fitting = sum(key in places(scale) if scale else not isinstance(key, str) for key in keys)
    return 2 * fitting > len(keys)
