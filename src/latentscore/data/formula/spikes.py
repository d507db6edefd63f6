"""Find a code for "no answer", such as 999, among the values of a numeric covariate.

Real amounts pile up and stray too: at zero, at a cap, in a long tail. So a value is refused only
if the tail beside it cannot explain its distance, and it also looks like a code or is very far out.
"""

import math
import re
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from latentscore.data.messages import listed, shown
from latentscore.data.tables.cells import label_of
from latentscore.exceptions import InputError

_CODE = re.compile(r"-\d|-?(9+[5-9]|9{2,}\d|9+\.9+|[789]|77|88|(\d)\2{2,})")
_MOST_CODES = 9
_TAIL_ROWS = 30
_CHANCE = 5e-4
# In ranges of the other values. Zero gets more room, as many amounts are either zero or large.
_FAR, _FAR_FOR_ZERO = 5, 10
_MEASUREMENT_VALUES = 10


class Ends(NamedTuple):
    """A covariate's lowest and highest distinct values, in order, with their numbers of rows."""

    values: np.ndarray
    counts: np.ndarray

    @classmethod
    def of(cls, numbers: np.ndarray, depth: int) -> "Ends":
        values, counts = np.unique(numbers, return_counts=True)
        if len(values) <= 2 * depth:
            return cls(values, counts)
        kept = np.arange(-depth, depth) % len(values)
        kept.sort()
        return cls(values[kept], counts[kept])

    @classmethod
    def pooled(cls, parts: Sequence["Ends"]) -> "Ends":
        """Exact as far in from each end as the parts reach."""
        if len(parts) == 1:
            return parts[0]
        values, places = np.unique(np.concatenate([p.values for p in parts]), return_inverse=True)
        return cls(values, np.bincount(places, np.concatenate([p.counts for p in parts])))


def refuse_spikes(name: str, outermost: Ends, look_closer: Callable[[int], Ends]) -> None:
    """`outermost` has two values from each end; more are fetched only if these are suspect."""
    values = outermost.values.tolist()
    if len(values) < 3 or not any(
        _is_code(side[0]) or _is_far(side[0], side[1], side[-1]) for side in (values, values[::-1])
    ):
        return
    values, counts = (x.tolist() for x in look_closer(_MOST_CODES + _TAIL_ROWS))
    low, high = _n_codes(values, counts), _n_codes(values[::-1], counts[::-1])
    if not (low or high) or len(values) - low - high < 2:
        return
    real = values[low : len(values) - high]
    codes = [label_of(round(x, 6)) for x in values[:low] + values[len(values) - high :]]
    n_rows = int(sum(counts) - sum(counts[low : len(values) - high]))
    raise InputError(
        f"Covariate {shown(name)} holds {listed(codes)} in {n_rows:,} row(s), apart from its other "
        f"values ({real[0]:g} to {real[-1]:g}). If that stands for no answer, add it to "
        f"missing_values, as in missing_values={{{shown(name)}: {codes}}}. If it is real, say so "
        f"with missing_values={{{shown(name)}: []}}."
    )


def _is_code(value: float) -> bool:
    return _CODE.fullmatch(str(label_of(round(value, 4)))) is not None


def _is_far(value: float, near: float, far: float) -> bool:
    return abs(value - near) > (_FAR if value else _FAR_FOR_ZERO) * abs(near - far)


def _n_codes(values: list[float], counts: list[float]) -> int:
    """How many of the first values are codes. The values run inwards from one end."""
    found = 0
    for n in range(1, min(_MOST_CODES, len(values) - 2) + 1):
        value, rest, n_rows = values[n - 1], values[n:], max(counts[:n])
        is_far = (
            n_rows > 1 and len(rest) >= _MEASUREMENT_VALUES and _is_far(value, rest[0], rest[-1])
        )
        if not (_is_code(value) or is_far):
            break
        if _chance(value, n_rows, rest, counts[n:]) < _CHANCE:
            found = n
    return found


def _chance(value: float, n_rows: float, rest: list[float], counts: list[float]) -> float:
    """How likely the tail of the rest is to put this many rows so far out."""
    places = np.abs(np.array(rest) - rest[-1])
    step = float(np.median(-np.diff(places[:_TAIL_ROWS])))
    tail = np.repeat(places[:-1], np.minimum(counts[:-1], _TAIL_ROWS).astype(int))[:_TAIL_ROWS]
    gap = abs(value - rest[0])
    # A real floor below zero has neighbours there, unless the values are as small as counts.
    spread = gap + float(np.mean(tail[0] - tail))
    if value < 0 <= rest[0] and spread >= 10 and (ties := spread ** (1 - n_rows)) < _CHANCE:
        return ties
    # One skipped value is common before the 7 of "days a week".
    if gap < (2.5 if value in (7, 8) else 1.5) * step:
        return 1.0
    # On a log scale even a power law decays exponentially. Rows that a cap has piled up would all
    # have had to pass the gap.
    logs = np.log(tail + step)
    log_step = math.log1p(step / (tail[0] + step))
    exposure = np.sum(logs - logs[-1]) + n_rows * (logs[0] - logs[-1] + log_step)
    rate = math.log1p(len(tail) * log_step / exposure) / log_step
    log_gap = math.log((tail[0] + gap + step) / (tail[0] + 2 * step))
    return (1 + n_rows * log_gap * rate / len(tail)) ** -len(tail)
