"""The answers that the classical statistics add up, in memory or on a cluster."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from latentscore.data import ItemCoding, ReadOptions, Sample, Schema, Table, as_table
from latentscore.data.checks import check_choice
from latentscore.engine.backends.datasets import InMemory, UserData
from latentscore.engine.backends.reading import learn
from latentscore.exceptions import InputError

_CELLS_AT_ONCE = 2**20


class Rows(NamedTuple):
    """Some people who count. Arrays have a column for each item."""

    weights: np.ndarray
    design: np.ndarray
    codes: np.ndarray
    given: np.ndarray  # 1 where there is an answer
    scores: np.ndarray  # 0 where there is none
    options: np.ndarray  # the place of a keyed item's option, if they were asked for


class Sheet:
    def __init__(self, data: UserData, weight_type: str, **reading: Any) -> None:
        check_choice("weight_type", weight_type, ("sampling", "frequency"))
        options = ReadOptions(keep_constant=True, weight_type=weight_type, **reading)
        self.schema, self._dataset = learn(data, options)
        self._data, self.has_frequencies = data, weight_type == "frequency"
        if len(self.schema.items) < 2:
            raise InputError("These statistics need at least two items that someone answered.")

    def total(self, sums: Callable[[Rows], np.ndarray], with_options: bool = False) -> Any:
        over = partial(_over_table, sums, self.schema, with_options)
        if not isinstance(self._dataset, InMemory):
            from latentscore.engine.backends.distributed import Partitions

            return sum(Partitions(self._data).gather(over))
        return over(as_table(*self._data) if with_options else None, self._dataset.sample)


def scores_of(item: ItemCoding) -> list[float]:
    """What each category counts: its own number, or else its points."""
    scale: tuple[Any, ...] = item.scale
    if any(isinstance(label, str) for label in scale) or scale[0] > scale[-1]:
        return list(item.points)
    mirror = scale[0] + scale[-1]
    return [mirror - scale[k] if item.reversed else scale[k] for k in item.positions]


def _over_table(
    sums: Callable[[Rows], np.ndarray],
    schema: Schema,
    with_options: bool,
    table: Any,
    sample: Sample | None = None,
) -> Any:
    sample = sample or schema.encode(table)
    options = _options(schema, table) if with_options else sample.codes
    return sum(map(sums, _in_parts(schema, sample, options)))


def _options(schema: Schema, table: Table) -> np.ndarray:
    def unscored(item: ItemCoding) -> ItemCoding:
        item = replace(item, omitted_is_wrong=False)
        if not item.options:
            return item
        return replace(item, kind="nominal").on_scale(item.options, range(len(item.options)))

    return replace(schema, items=tuple(map(unscored, schema.items))).encode(table).codes


def _in_parts(schema: Schema, sample: Sample, options: np.ndarray) -> Iterator[Rows]:
    items = schema.items
    weights = sample.counted_weights()
    counted, step = np.flatnonzero(weights), max(_CELLS_AT_ONCE // len(items), 2000)
    table = np.zeros((len(items), 1 + max(len(item.used) for item in items)))
    for row, item in zip(table, items, strict=True):
        row[: len(item.used)] = scores_of(item) if item.used else []
    for start in range(0, len(counted), step):
        rows = counted[start : start + step]
        codes = sample.codes[rows]
        scores = sample.values[rows] if sample.values.size else table[range(len(items)), codes]
        given = (codes >= 0).astype(float)
        yield Rows(weights[rows], sample.design[rows], codes, given, scores, options[rows])
