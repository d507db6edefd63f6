"""How one item's answers map to the model's codes."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from latentscore.data.items.packing import MISSING, OFFSET, OTHER
from latentscore.data.limits import MAX_CATEGORIES
from latentscore.data.messages import listed, shown
from latentscore.data.tables.cells import Key, Label, key_of
from latentscore.exceptions import InputError

NO_ANSWER, OFF_SCALE = -1, -2
Scale = tuple[Label, ...]
NextCodes = tuple[Label | None, Label | None]
NO_NEXT_CODES = (None, None)
OMISSION = "omitted"  # as an answer to score, where an omission is wrong


class Lookup(NamedTuple):
    """An item's codes by key and by packed byte, and which of them stretch the scale."""

    codes: dict[Key | None, int]
    beyond: frozenset[Key | None]
    byte_codes: np.ndarray
    byte_is_odd: np.ndarray
    otherwise: int = OFF_SCALE  # the code of any other key


@dataclass(frozen=True)
class ItemCoding:
    """One item, and the meaning of its codes.

    Attributes
    ----------
    name : str, int or tuple
    kind : {"ordinal", "nominal", "normal", "count"}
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
        The ends of a longer scale that other items have and this one may share; None for an end
        that is not in doubt. An answer up to there is scored as the nearest category.
    key, also_right
        The right option, and any others that count as right. An ordinal item with a key is scored
        on the scale 0, 1. A nominal item's `scale` is its options, and its `categories` are those
        that someone chose.
    options : tuple
        What a keyed or nominal item offers; empty where that is not known.
    omitted_is_wrong : bool
        Whether a missing answer before a person's last one gets code 0.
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
    key: Label | None = None
    also_right: tuple[Label, ...] = ()
    options: tuple[Label, ...] = ()
    omitted_is_wrong: bool = False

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

    def on_scale(self, scale: Scale, chosen: Iterable[int]) -> "ItemCoding":
        """The same item on a scale of which the positions `chosen` were used."""
        if self.kind == "nominal":
            positions = tuple(sorted(set(chosen)))
            used, options = (True,) * len(positions), scale
        else:
            plain = self.ordinal(self.name, scale, chosen, self.reversed, self.missing)
            if self.key is None and not self.omitted_is_wrong:  # the usual case, and quicker
                return plain
            positions, used, options = plain.positions, plain.used, self.options
        categories = tuple([scale[position] for position in positions])
        return replace(
            self,
            scale=scale,
            categories=categories,
            used=used,
            positions=positions,
            options=options,
            next_codes=NO_NEXT_CODES,
        )

    @property
    def is_categorical(self) -> bool:
        return self.kind in ("ordinal", "nominal")

    @property
    def is_scored(self) -> bool:
        """Whether a key turns the answers into 0 and 1."""
        return self.key is not None and self.kind == "ordinal"

    @property
    def has_options(self) -> bool:
        """Whether the answers are options without an order."""
        return self.key is not None or self.kind == "nominal"

    @property
    def right(self) -> tuple[Label, ...]:
        return () if self.key is None else (self.key, *self.also_right)

    @property
    def right_codes(self) -> list[int]:
        """The codes of the right answers; none without a key, or if nobody gave them."""
        codes = (self.lookup().codes.get(key_of(label), NO_ANSWER) for label in self.right)
        return sorted({code for code in codes if code != NO_ANSWER})

    @property
    def points(self) -> list[int]:
        """Each category's distance from the low end of the scale, after `reverse`."""
        if self.reversed and self.next_codes != NO_NEXT_CODES:
            raise self.unknown_ends()
        top = len(self.scale) - 1
        return [top - place if self.reversed else place for place in self.positions]

    def unknown_ends(self) -> InputError:
        """The error for a sum that depends on which scale the item has."""
        further = [code for code in self.next_codes if code is not None]
        return InputError(
            f"The answers to {shown(self.name)} run from {shown(self.scale[min(self.positions)])} "
            f"to {shown(self.scale[max(self.positions)])}, and other items reach "
            f"{listed(further)}. Its points depend on where its scale ends. State the scale with "
            "categories=[...], or each item's with categories={item: [...]}."
        )

    def lookup(self) -> Lookup:
        if self.is_scored:
            return _option_lookup(self.right, True, self.missing)
        if self.kind == "nominal":
            return _option_lookup(self.categories, False, self.missing)
        found = _lookup(self.scale, self.positions, self.missing, self.next_codes)
        return found._replace(codes={OMISSION: 0} | found.codes) if self.omitted_is_wrong else found

    def mirrored(self, values: np.ndarray) -> np.ndarray:
        """A normal or count item's values on the other side of `reverse`."""
        return self.mirror - values if self.reversed else values

    def decode(self, codes: np.ndarray) -> Any:
        """A categorical item's answers in the user's own codes; a scored item's as 0 and 1."""
        if any(isinstance(label, str) for label in self.scale):
            places = np.array([*self.positions, NO_ANSWER])[codes]
            return pd.Categorical.from_codes(places, list(self.scale), self.kind == "ordinal")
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


@lru_cache(maxsize=256)
def places(scale: Scale) -> dict[Key | None, int]:
    """Each key's place on a scale."""
    return {key_of(label): place for place, label in enumerate(scale)}


def _continued(scale: Scale, next_codes: NextCodes) -> dict[int, Any]:
    """The labels by position, going on in even steps as far as `next_codes`."""
    labels: dict[int, Any] = dict(enumerate(scale))
    for code, end, way in zip(next_codes, (0, len(scale) - 1), (-1, 1), strict=True):
        if code is None or code in scale:
            continue
        steps = 1
        if len(scale) > 1 and not any(isinstance(x, str) for x in (code, *scale)):
            step = labels[end] - labels[end - way]
            steps = round(min(max((code - labels[end]) / step, 1), MAX_CATEGORIES))
            labels |= {end + way * k: labels[end] + k * step for k in range(1, steps)}
        labels[end + way * steps] = code
    return labels


@lru_cache(maxsize=1024)
def _lookup(
    scale: tuple[Label, ...],
    positions: tuple[int, ...],
    missing: frozenset[Key],
    next_codes: NextCodes,
) -> Lookup:
    codes: dict[Key | None, int] = {}
    beyond = set()
    for position, label in _continued(scale, next_codes).items():
        key = key_of(label)
        nearest = min(max(position, min(positions)), max(positions))
        codes[key] = positions.index(nearest)
        if nearest != position:
            beyond.add(key)
    return _with_bytes(codes, missing, frozenset(beyond), OFF_SCALE if scale else NO_ANSWER)


@lru_cache(maxsize=1024)
def _option_lookup(labels: Scale, is_scored: bool, missing: frozenset[Key]) -> Lookup:
    """From the right options of a scored item, or the categories of a nominal one."""
    codes = dict.fromkeys(places(labels), 1) if is_scored else places(labels)
    return _with_bytes(codes, missing, frozenset(), 0 if is_scored else NO_ANSWER)


def _with_bytes(
    codes: dict[Key | None, int], missing: frozenset[Key], beyond: frozenset[Any], otherwise: int
) -> Lookup:
    codes = codes | dict.fromkeys([*missing, None], NO_ANSWER)
    keys: list[Key | None] = list(range(-OFFSET, OFFSET))
    keys[MISSING] = keys[OTHER] = None
    byte_codes = np.array([codes.get(key, otherwise) for key in keys])
    is_odd = (byte_codes == OFF_SCALE) | np.array([key in beyond for key in keys])
    return Lookup(codes, beyond, byte_codes.astype(np.int8), is_odd, otherwise)
