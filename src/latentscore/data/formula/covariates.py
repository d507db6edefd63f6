"""The source columns of a design: numbers or levels, and what stands in for a missing one."""

import datetime
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from latentscore.data.limits import MAX_LEVELS
from latentscore.data.messages import listed, shown, unknown_name
from latentscore.data.tables.cells import (
    Cells,
    Key,
    Label,
    holds_numbers,
    key_of,
    label_of,
    sort_key,
)
from latentscore.data.tables.table import positions_of
from latentscore.exceptions import InputError, LimitError, NotIdentifiedError

_NUMBER_LIKE = re.compile(r"[$€£]?[-+]?\d[\d.,' ]*[%$€£]?")
_TIMES = (datetime.date, datetime.time, datetime.timedelta, pd.Period, np.datetime64)
# A handful of numbered levels is usual; more than this is a measurement or an ID.
_MANY_LEVELS = 12


class Usage(NamedTuple):
    """How the formulas use a covariate: by bare name, inside arithmetic, inside C()."""

    bare: bool = False
    computed: bool = False
    wrapped: bool = False
    reference: Any = None
    missing: frozenset[Key] = frozenset()


@dataclass(frozen=True)
class Covariate:
    """A source column. `typical` is its mean, or its commonest level if it has `levels`.

    `continuous` says that its bare name is a number, even if C() also gives it levels.
    `rebased` says that a formula, and not the data, put the first level first.
    """

    name: str
    typical: Label
    levels: tuple[Label, ...] = ()
    continuous: bool = True
    missing: frozenset[Key] = frozenset()
    rebased: bool = False

    @property
    def has_numbered_levels(self) -> bool:
        """Whether its bare name could be taken for a number."""
        keys = map(key_of, self.levels)
        return any(_NUMBER_LIKE.fullmatch(str(key)) or type(key) is float for key in keys)


class CovariateSummary(NamedTuple):
    """What one partition's fitted rows hold in a covariate."""

    n_rows: int
    n_missing: int
    weight: float
    total: float
    values: list[tuple[Key, Any, float]]
    declared: tuple[Label, ...] | None
    numeric: bool


class Sources:
    """One partition's covariate columns, each found by name in the first frame that has it."""

    def __init__(
        self, frames: Sequence[pd.DataFrame | None], missing: Mapping[str, frozenset[Key]]
    ) -> None:
        self.cells: dict[str, Cells] = {}
        present = [frame for frame in frames if frame is not None] if missing else []
        for frame in present:
            spelled = {str(column): column for column in frame.columns.tolist()}
            names = [name for name in missing if name in spelled and name not in self.cells]
            positions_of([spelled[name] for name in names], frame)
            self.cells |= {name: Cells(frame[spelled[name]], missing[name]) for name in names}
            if len(self.cells) == len(missing):
                return
        if absent := [name for name in missing if name not in self.cells]:
            raise InputError(
                f"The model needs the covariates {listed(absent)}, which are not among the "
                "columns given. Pass a table that holds them as covariates."
            )

    def incomplete(self, n: int) -> np.ndarray:
        """The rows that lack a covariate."""
        rows = np.zeros(n, np.bool_)
        for cells in self.cells.values():
            rows |= np.isnan(cells.numbers)
        return rows

    def summary(self, name: str, usage: Usage, weights: np.ndarray) -> CovariateSummary:
        cells, fitted = self.cells[name], weights > 0
        numeric = holds_numbers(cells.column.dtype)
        values = cells.weighed(weights) if usage.wrapped or not numeric else []
        # A text ID is about to be refused, so its million values need not be read.
        is_id = len({key for key, _, _ in values if isinstance(key, str)}) > MAX_LEVELS
        numbers = np.full(len(weights), np.inf) if is_id else cells.numbers
        finite = np.isfinite(numbers)
        if numeric:
            self._refuse_non_numbers(name, fitted)
        known = fitted if finite.all() else fitted & ~np.isnan(numbers)
        return CovariateSummary(
            n_rows=int(np.count_nonzero(fitted)),
            n_missing=int(np.count_nonzero(fitted) - np.count_nonzero(known)),
            weight=float((weights * known).sum()),
            total=float((weights * np.where(finite, numbers, 0.0)).sum()),
            values=values,
            declared=cells.declared(),
            numeric=numeric and bool(known.any()),
        )

    def numbers(self, covariate: Covariate, impute: bool, strict: np.ndarray) -> np.ndarray:
        """A covariate as floats; not finite where a row that is not `strict` has no number."""
        numbers = self.cells[covariate.name].numbers
        if np.isfinite(numbers).all():
            return numbers
        self._refuse_non_numbers(covariate.name, strict)
        typical = key_of(covariate.typical) if covariate.levels else covariate.typical
        if impute and not isinstance(typical, str | None):
            return np.where(np.isnan(numbers), typical, numbers)
        return numbers

    def indicators(self, covariate: Covariate, impute: bool, strict: np.ndarray) -> np.ndarray:
        """A (levels, rows) array of 0 and 1; NaN where a row that is not `strict` has no level."""
        cells = self.cells[covariate.name]
        place: dict[Any, float] = {key_of(level): k for k, level in enumerate(covariate.levels)}
        place[None] = place[key_of(covariate.typical)] if impute else np.inf
        codes = cells.spread([place.get(key, np.nan) for key in cells.keys], place[None], float)
        if (unseen := np.isnan(codes) & strict).any():
            raise InputError(
                f"Covariate {shown(covariate.name)} holds the level {cells.first(unseen)}, which "
                f"the model has not seen; it knows {listed(covariate.levels)}. Recode the level, "
                "or fit on data that include it."
            )
        indicators = (codes == np.arange(len(covariate.levels))[:, None]).astype(float)
        indicators[:, ~np.isfinite(codes)] = np.nan
        return indicators

    def refuse_missing(self, strict: np.ndarray) -> None:
        counts = {
            name: int(np.count_nonzero(np.isnan(cells.numbers) & strict))
            for name, cells in self.cells.items()
        }
        refuse_missing(counts)

    def _refuse_non_numbers(self, name: str, rows: np.ndarray) -> None:
        cells = self.cells[name]
        if (wrong := np.isinf(cells.numbers) & rows).any():
            raise _not_a_number(name, cells.first(wrong))


def refuse_missing(counts: Mapping[str, int]) -> None:
    if gaps := [f"{shown(name)} for {count:,}" for name, count in counts.items() if count]:
        raise InputError(
            f"Covariates are missing: {listed(gaps, show=str)} of the people with answers. Fill "
            "them in, or choose missing_covariates='impute' (the mean or commonest level) or "
            "'drop' (those people get no score)."
        )


def learn_covariate(name: str, usage: Usage, parts: Sequence[CovariateSummary]) -> Covariate:
    """Decide what a covariate is, from every partition's summary."""
    weight = sum(part.weight for part in parts)
    if not weight:
        raise NotIdentifiedError(f"Covariate {shown(name)} is empty. Leave it out.")
    found = [entry for part in parts for entry in part.values]
    if times := [value for _, value, _ in found if isinstance(value, _TIMES)]:
        raise InputError(
            f"Covariate {shown(name)} holds dates or times, such as {times[0]}. Turn it into a "
            "number, such as years since a start, or leave it out."
        )
    declared = [part.declared for part in parts if part.declared is not None]
    categorical = _is_categorical(name, usage, parts, bool(declared))
    if not categorical and not usage.wrapped:
        return Covariate(name, sum(part.total for part in parts) / weight, missing=usage.missing)

    weights: dict[Any, float] = {}
    spellings: dict[Any, list[Label]] = {}
    for key, value, total in found:
        weights[key] = weights.get(key, 0.0) + total
        spellings.setdefault(key, []).append(key if isinstance(key, bool) else label_of(value))
    _check_levels(name, list(weights), sum(part.n_rows for part in parts))
    order = sorted(weights, key=sort_key)
    if declared and all(labels == declared[0] for labels in declared):
        stated = {key_of(label): k for k, label in enumerate(declared[0])}
        order.sort(key=lambda key: stated.get(key, len(stated)))
    labels = {key: min(spellings[key], key=str) for key in order}
    first = order[0]
    if usage.reference is not None:
        reference = key_of(usage.reference)
        if reference not in weights:
            raise unknown_name(usage.reference, labels.values(), f"C({name})", "one of its levels")
        order.sort(key=lambda key: key != reference)
    most = max(weights.values()) * (1 - 1e-12)
    typical = next(labels[key] for key in labels if weights[key] >= most)
    levels = tuple(labels[key] for key in order)
    continuous = usage.bare and not categorical
    return Covariate(name, typical, levels, continuous, usage.missing, order[0] != first)


def _is_categorical(
    name: str, usage: Usage, parts: Sequence[CovariateSummary], declared: bool
) -> bool:
    values = {key: value for part in parts for key, value, _ in part.values}
    words = sorted((key for key in values if isinstance(key, str | bool)), key=sort_key)
    texts = [key for key in words if isinstance(key, str)]
    if texts and usage.computed:
        raise _not_a_number(name, shown(values[texts[0]]))
    real = any(part.numeric for part in parts) or any(
        not isinstance(value, str | bytes) and not isinstance(key, str | bool)
        for part in parts
        for key, value, _ in part.values
    )
    if usage.wrapped:
        return declared or bool(words) or not real
    spelled = [text for text in texts if _NUMBER_LIKE.fullmatch(text)]
    n_numbers = len(values) - len(words) + len(spelled)
    if declared and (not texts or n_numbers <= _MANY_LEVELS):
        return True
    if not words and (real or usage.computed):
        return False
    mostly_numbers = len(values) > 2 and 2 * n_numbers > len(values)
    if mostly_numbers or (words and any(part.numeric for part in parts)):
        odd: list[Any] = [text for text in texts if text not in spelled] or spelled
        odd = odd or list(values)
        raise InputError(
            f"Covariate {shown(name)} looks numeric but arrived as text, such as "
            f"{listed([values[key] for key in odd], 3)}. Convert it with pandas.to_numeric, or "
            f"read the file with decimal=',' or na_values=[...]. If its values are levels, write "
            f"C({name}) in the formula."
        )
    return True


def _check_levels(name: str, keys: Sequence[Key], n_people: int) -> None:
    if len(keys) < 2:
        raise NotIdentifiedError(
            f"Covariate {shown(name)} is constant ({listed(keys)}), so its effect is not "
            "identified. Leave it out."
        )
    if len(keys) > MAX_LEVELS or len(keys) > max(_MANY_LEVELS, n_people / 2):
        raise LimitError(
            f"Covariate {shown(name)} has {len(keys):,} or more levels, such as "
            f"{listed(sorted(keys, key=sort_key)[:3])}, so it looks like an ID or free text (the "
            f"limit is {MAX_LEVELS}, and one for every two people). Leave it out of the "
            "covariates and formulas, or merge levels."
        )


def _not_a_number(name: str, value: str) -> InputError:
    return InputError(
        f"Covariate {shown(name)} is used as a number but holds {value}. Correct the value, or "
        f"mark it as missing with missing_values={{{shown(name)}: [...]}}."
    )
