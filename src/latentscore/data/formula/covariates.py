"""The source columns of a design: numbers or levels, and what stands in for a missing one."""

import datetime
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from latentscore.data.formula.expressions import Position, quoted
from latentscore.data.formula.spikes import Ends
from latentscore.data.limits import MAX_LEVELS
from latentscore.data.messages import listed, shown, unknown_name
from latentscore.data.tables.cells import (
    ENOUGH_VALUES,
    Cells,
    Key,
    Label,
    holds_numbers,
    key_of,
    label_of,
    sort_key,
)
from latentscore.data.tables.frames import positions_of
from latentscore.exceptions import InputError, LimitError, NotIdentifiedError

_NUMBER_LIKE = re.compile(r"[$€£]?[-+]?\d[\d.,' ]*[%$€£]?")
_TIMES = (datetime.date, datetime.time, datetime.timedelta, pd.Period, np.datetime64)
# A handful of numbered levels is usual; more than this is a measurement or an ID.
_MANY_LEVELS = 12


class Usage(NamedTuple):
    """How the formulas use a covariate: by bare name, inside arithmetic, inside C().

    `complete` says that the user stated that it has no missing codes.
    """

    bare: bool = False
    computed: bool = False
    wrapped: bool = False
    reference: Any = None
    missing: frozenset[Key] = frozenset()
    complete: bool = False
    of_items: bool = False  # of which each may have a level of its own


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
    labelled: bool
    ends: Ends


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
            labelled=_is_labelled_number(cells.column),
            ends=Ends.of(numbers[fitted & finite], 2),
        )

    def ends(self, name: str, rows: np.ndarray, depth: int) -> Ends:
        numbers = self.cells[name].numbers
        return Ends.of(numbers[rows & np.isfinite(numbers)], depth)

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


def _is_labelled_number(column: pd.Series) -> bool:
    """Whether a column is categorical only because Stata or SPSS had labels for some values."""
    if not isinstance(column.dtype, pd.CategoricalDtype):
        return False
    categories = column.dtype.categories
    if holds_numbers(categories.dtype):
        # No row has a label. read_stata leaves an order, and read_spss the file's labels.
        had_labels = column.name in column.attrs.get("variable_value_labels", ())
        return len(categories) > _MANY_LEVELS and (bool(column.dtype.ordered) or had_labels)
    return any(not isinstance(label_of(x), str | bool) for x in categories[:ENOUGH_VALUES])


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
    n_people = np.inf if usage.of_items else sum(part.n_rows for part in parts)
    _check_levels(name, list(weights), n_people)
    order = sorted(weights, key=sort_key)
    if declared and all(labels == declared[0] for labels in declared):
        stated = {key_of(label): k for k, label in enumerate(declared[0])}
        order.sort(key=lambda key: stated.get(key, len(stated)))
    labels = {key: min(spellings[key], key=str) for key in order}
    first = order[0]
    if usage.reference is not None:
        reference = _reference(name, usage.reference, labels)
        order.sort(key=lambda key: key != reference)
    most = max(weights.values()) * (1 - 1e-12)
    typical = next(labels[key] for key in labels if weights[key] >= most)
    levels = tuple(labels[key] for key in order)
    continuous = usage.bare and not categorical
    return Covariate(name, typical, levels, continuous, usage.missing, order[0] != first)


def _reference(name: str, choice: Any, labels: Mapping[Key, Label]) -> Key | None:
    if not isinstance(choice, Position):
        if key_of(choice) not in labels:
            raise unknown_name(choice, labels.values(), f"C({name})", "one of its levels")
        return key_of(choice)
    if choice.base > len(labels) or choice.n_levels not in (None, len(labels)):
        raise InputError(
            f"{shown(name)} has {len(labels)} levels: {listed(labels.values())}. As in R, "
            "contr.treatment(n) takes their number, and base= a place among them. To choose a "
            f"level by its value, write C({quoted(name)}, ref=...)."
        )
    return list(labels)[choice.base - 1]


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
    labelled = any(part.labelled for part in parts)
    if labelled and not words:
        return False
    if usage.wrapped:
        return declared or bool(words) or not real
    if labelled and len(values) - len(words) > max(2, len(words)):
        raise InputError(
            f"Covariate {shown(name)} holds numbers, and the labels "
            f"{listed(values[key] for key in words)}. List those that mean no answer in "
            f"missing_values={{{shown(name)}: [...]}}, and replace the others by their numbers, or "
            "read the file with convert_categoricals=False. If all its values are levels, write "
            f"C({quoted(name)}) in the formula."
        )
    spelled = [text for text in texts if _NUMBER_LIKE.fullmatch(text)]
    n_numbers = len(values) - len(words) + len(spelled)
    if declared and (not texts or n_numbers <= _MANY_LEVELS):
        return True
    if not words and (real or usage.computed):
        return False
    if _are_group_codes(values):
        return True
    mostly_numbers = len(values) > 2 and 2 * n_numbers > len(values)
    if mostly_numbers or (words and any(part.numeric for part in parts)):
        odd: list[Any] = [text for text in texts if text not in spelled] or spelled
        odd = odd or list(values)
        raise InputError(
            f"Covariate {shown(name)} looks numeric but arrived as text, such as "
            f"{listed([values[key] for key in odd], 3)}. Convert it with pandas.to_numeric, or "
            f"read the file with decimal=',' or na_values=[...]. If its values are levels, write "
            f"C({quoted(name)}) in the formula."
        )
    return True


def _are_group_codes(values: Mapping[Key, Any]) -> bool:
    """Whether digits in text name groups: they are few, count from 1, or are padded with zeros."""
    if any(type(key) is not int for key in values):
        return False
    is_padded = any(re.match(r"0\d", str(value)) for value in values.values())
    return len(values) <= _MANY_LEVELS or is_padded or values.keys() == {*range(1, len(values) + 1)}


def _check_levels(name: str, keys: Sequence[Key], n_people: float) -> None:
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
