"""What one cell means, however it was typed or stored.

A cell's *key* is what it is compared by: None if it is missing, a number or a boolean if it is or
spells one, and otherwise its text without letter case and stray spaces. Its *label* is what is
shown.
"""

import math
import re
import unicodedata
from decimal import Decimal
from functools import cached_property
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from latentscore.data.messages import shown
from latentscore.exceptions import InputError

Key = bool | int | float | str
Label = bool | int | float | str

# Far more distinct values than any scale or factor may have: enough to word the refusal.
ENOUGH_VALUES = 1000

_NUMBER = re.compile(r"[+-]?(\d{1,30}\.?\d*|\.\d+)(e[+-]?\d{1,2})?")
_SPELLED: dict[str, Key | None] = {
    "": None,
    "nan": None,
    "<na>": None,
    "true": True,
    "false": False,
}
_INVISIBLE = dict.fromkeys(map(ord, "\ufeff\u200b"))


def label_of(value: Any) -> Label:
    """A value as a plain Python scalar, with no stray spaces and no needless ".0"."""
    if isinstance(value, bytes):
        value = value.decode(errors="replace")
    if isinstance(value, str):
        return " ".join(value.translate(_INVISIBLE).split())
    if isinstance(value, bool | np.bool_):
        return bool(value)
    if isinstance(value, int | np.integer) and not isinstance(value, np.timedelta64):
        return int(value)
    if value is None or value is pd.NA or value is pd.NaT or value is np.ma.masked:
        return ""
    if isinstance(value, Real | Decimal) and not isinstance(value, np.timedelta64):
        number = float(value)
        if not math.isfinite(number):
            return "" if math.isnan(number) else str(number)
        return int(number) if number.is_integer() else number
    return str(value)


def plain_name(name: Any) -> Any:
    """A column name that JSON can hold."""
    if isinstance(name, tuple):
        return tuple(map(plain_name, name))
    return str(name) if isinstance(name, str) else label_of(name)


def key_of(value: Any) -> Key | None:
    """What a value is compared by; None if it is missing."""
    label = label_of(value)
    if isinstance(label, str):
        text = unicodedata.normalize("NFKC", label).casefold().replace("\u2212", "-")
        if not _NUMBER.fullmatch(text):
            return _SPELLED.get(text, text)
        label = int(text) if text.lstrip("+-").isdigit() else float(text)
    if isinstance(label, float):
        # Single precision, and arithmetic such as 0.1 * 3, must not make a new category.
        return label_of(round(label, 6))
    return label


def sort_key(key: Key) -> tuple[bool, Key]:
    """Orders numbers first, then text."""
    return isinstance(key, str), key


def holds_numbers(dtype: Any) -> bool:
    """Whether a column's type is a real number of any width or backing, booleans aside."""
    return dtype.kind in "iuf"


def _without_dictionary(column: pd.Series) -> pd.Series:
    """An Arrow dictionary as the categorical that it stands for."""
    if not hasattr(getattr(column.dtype, "pyarrow_dtype", None), "index_type"):
        return column
    values = column.array.__arrow_array__().to_pandas().array
    return pd.Series(values, column.index, name=column.name)


class Cells:
    """One column of the user's data, converted when first needed and only once."""

    def __init__(self, column: pd.Series, missing: frozenset[Key] = frozenset()) -> None:
        self.column = _without_dictionary(column)
        self.missing = missing

    @cached_property
    def _factorized(self) -> tuple[np.ndarray, Any]:
        if isinstance(values := self.column.array, pd.Categorical):  # pandas is slow with these
            index, codes = pd.factorize(np.where(values.codes < 0, np.nan, values.codes))
            return index, values.categories.to_numpy(object)[codes.astype(np.intp)]
        try:
            index, distinct = pd.factorize(self.column)
        except (TypeError, NotImplementedError) as error:
            raise InputError(
                f"Column {shown(self.column.name)} holds lists or other containers. Give each "
                "cell one value, or leave the column out with items=[...]."
            ) from error
        return index, distinct

    @property
    def index(self) -> np.ndarray:
        """Each row's place among the distinct values; -1 for NaN and its kin."""
        return self._factorized[0]

    @cached_property
    def distinct(self) -> list[Any]:
        return self._factorized[1].tolist()

    @cached_property
    def keys(self) -> list[Key | None]:
        return [self.key(value) for value in self.distinct]

    def key(self, value: Any) -> Key | None:
        key = key_of(value)
        return None if key in self.missing else key

    def spread(self, per_value: list[Any], if_missing: Any, dtype: type) -> np.ndarray:
        """Turn one result for each distinct value into one for each row."""
        return np.array([*per_value, if_missing], dtype=dtype)[self.index]

    def weighed(self, weights: np.ndarray) -> list[tuple[Key, Any, float]]:
        """Key, value and total weight of the values that carry weight, up to ENOUGH_VALUES."""
        totals = np.bincount(self.index + 1, weights, minlength=1)[1:]
        places = np.flatnonzero(totals)[:ENOUGH_VALUES]
        values = self._factorized[1].take(places).tolist()
        found = zip(map(self.key, values), values, totals[places].tolist(), strict=True)
        return [(key, value, total) for key, value, total in found if key is not None]

    def declared(self) -> tuple[Label, ...] | None:
        """A categorical column's own list of categories, without the missing codes."""
        if not isinstance(self.column.dtype, pd.CategoricalDtype):
            return None
        labels: dict[Key | None, Label] = {}
        for value in self.column.dtype.categories[:ENOUGH_VALUES].tolist():
            labels.setdefault(self.key(value), label_of(value))
        return tuple(label for key, label in labels.items() if key is not None)

    @cached_property
    def numbers(self) -> np.ndarray:
        """The column as floats: NaN where missing, infinite where it is no finite number."""
        if not holds_numbers(self.column.dtype):
            return self.spread([self._number(value) for value in self.distinct], np.nan, float)
        if isinstance(self.column.dtype, np.dtype):
            numbers = np.asarray(self.column.to_numpy(), dtype=float)
        else:
            numbers = self.column.to_numpy(dtype=float, na_value=np.nan)
        codes = [float(key) for key in self.missing if not isinstance(key, str) or key in _INF]
        return np.where(np.isin(numbers.round(6), codes), np.nan, numbers) if codes else numbers

    def _number(self, value: Any) -> float:
        key = self.key(value)
        if key is None:
            return math.nan
        if isinstance(key, str):
            return math.inf
        try:
            return float(value)  # the key is rounded
        except (ValueError, OverflowError):
            return float(key) if abs(key) < 1e300 else math.inf

    def first(self, rows: np.ndarray) -> str:
        """The first value in the marked rows, for a message."""
        return shown(self.column.iloc[int(rows.argmax())])


_INF = ("inf", "-inf")
