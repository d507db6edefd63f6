"""How one item's answers map to the model's codes."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from latentscore.data.items.packing import MISSING, OFFSET, OTHER
from latentscore.data.messages import shown
from latentscore.data.tables.cells import Key, Label, key_of
from latentscore.exceptions import InputError

NO_ANSWER, OFF_SCALE = -1, -2
NextCodes = tuple[Label | None, Label | None]
NO_NEXT_CODES = (None, None)


class Lookup(NamedTuple):
    """An ordinal item's codes by key and by packed byte, and which of them stretch the scale."""

    codes: dict[Key | None, int]
    beyond: frozenset[Key | None]
    byte_codes: np.ndarray
    byte_is_odd: np.ndarray


@dataclass(frozen=True)
class ItemCoding:
    """One item, and the meaning of its codes.

    Attributes
    ----------
    name : str, int or tuple
    kind : {"ordinal", "normal", "count"}
    reversed : bool
    scale : tuple
        The whole rating scale in the user's own codes, from low to high.
    categories : tuple
        The scale from the lowest used code to the highest, mirrored if the item is reversed.
        The model's code k means ``categories[k]``.
    used : tuple of bool
        Whether anyone chose each category.
    positions : tuple of int
        Each category's index in `scale`.
    missing : frozenset
        The item's codes for a missing answer.
    mirror : float
        A reversed normal item's value is ``mirror - answer``.
    next_codes : tuple
        The codes just below and above an inferred scale, if other items have them; else None. A new
        person who gives one is scored as for the nearest category.
    """

    name: Any
    kind: str = "ordinal"
    reversed: bool = False
    scale: tuple[Label, ...] = ()
    categories: tuple[Label, ...] = ()
    used: tuple[bool, ...] = ()
    positions: tuple[int, ...] = ()
    missing: frozenset[Key] = frozenset()
    mirror: float = 0.0
    next_codes: NextCodes = NO_NEXT_CODES

    @classmethod
    def ordinal(
        cls,
        name: Any,
        scale: tuple[Label, ...],
        chosen: Iterable[int],
        reverse: bool,
        missing: frozenset[Key],
    ) -> "ItemCoding":
        """An ordinal item on which the positions `chosen` of the scale were used."""
        chosen = set(chosen)
        positions = tuple(range(min(chosen), max(chosen) + 1))[:: -1 if reverse else 1]
        categories = tuple([scale[position] for position in positions])
        used = tuple([position in chosen for position in positions])
        return cls(name, "ordinal", reverse, scale, categories, used, positions, missing)

    @property
    def points(self) -> list[int]:
        """Each category's distance from the low end of the scale, after `reverse`."""
        top = len(self.scale) - 1
        return [top - place if self.reversed else place for place in self.positions]

    def lookup(self) -> Lookup:
        return _lookup(self.scale, self.positions, self.missing, self.next_codes)

    def mirrored(self, values: np.ndarray) -> np.ndarray:
        """A normal or count item's values on the other side of `reverse`."""
        return self.mirror - values if self.reversed else values

    def decode(self, codes: np.ndarray) -> Any:
        """An ordinal item's answers in the user's own codes."""
        if any(isinstance(label, str) for label in self.scale):
            places = np.array([*self.positions, NO_ANSWER])[codes]
            return pd.Categorical.from_codes(places, list(self.scale), ordered=True)
        answers = np.array(self.categories)[codes]
        absent = codes == NO_ANSWER
        if not absent.any():
            return answers
        if answers.dtype == bool:
            return pd.arrays.BooleanArray(answers, absent)
        return np.where(absent, np.nan, answers)


def cannot_reverse(name: Any, kind: str) -> InputError:
    return InputError(
        f"reverse names {shown(name)}, a {kind} item with no known upper end to mirror it on. "
        "Take it out of reverse; its loading can be negative."
    )


@lru_cache(maxsize=1024)
def _lookup(
    scale: tuple[Label, ...],
    positions: tuple[int, ...],
    missing: frozenset[Key],
    next_codes: NextCodes,
) -> Lookup:
    codes: dict[Key | None, int] = {}
    beyond = set()
    labels = {-1: next_codes[0], len(scale): next_codes[1], **dict(enumerate(scale))}
    for position, label in labels.items():
        if (key := key_of(label)) is None:
            continue
        nearest = min(max(position, min(positions)), max(positions))
        codes[key] = positions.index(nearest)
        if nearest != position:
            beyond.add(key)
    codes |= dict.fromkeys([*missing, None], NO_ANSWER)
    keys: list[Key | None] = list(range(-OFFSET, OFFSET))
    keys[MISSING] = keys[OTHER] = None
    byte_codes = np.array([codes.get(key, OFF_SCALE) if scale else NO_ANSWER for key in keys])
    is_odd = (byte_codes == OFF_SCALE) | np.array([key in beyond for key in keys])
    return Lookup(codes, frozenset(beyond), byte_codes.astype(np.int8), is_odd)
