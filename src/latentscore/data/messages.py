"""Pieces of error messages."""

from collections.abc import Callable, Iterable
from difflib import get_close_matches
from typing import Any

import numpy as np

from latentscore.exceptions import InputError

NOT_AN_ITEM = "If the column is not an item, choose the items with items=[...]."


def shown(value: Any) -> str:
    """A value as the user would type it, cut short if it is long."""
    text = repr(value.tolist() if isinstance(value, np.generic | np.ndarray) else value)
    return text if len(text) <= 80 else text[:77] + "..."


def listed(values: Iterable[Any], limit: int = 12, show: Callable[[Any], str] = shown) -> str:
    """The first few values, and how many more there are."""
    values = list(values)
    more = f" and {len(values) - limit:,} more" if len(values) > limit else ""
    return ", ".join(show(value) for value in values[:limit]) + more


def unknown_name(name: Any, known: Iterable[Any], source: str, what: str) -> InputError:
    """The error for a name that `source` gives and that is not `what`, with a likely fix."""
    by_text = {str(other).casefold().strip(): other for other in known}
    close = get_close_matches(str(name).casefold().strip(), by_text, n=1, cutoff=0.5)
    if close:
        hint = f" Did you mean {shown(by_text[close[0]])}?"
    else:
        hint = f" Choose from {listed(by_text.values())}." if by_text else ""
    return InputError(f"{source} names {shown(name)}, which is not {what}.{hint}")
