"""Numbers for the answers, whose sums tell which people can share work."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from latentscore.engine.plan import Plan
from latentscore.model import Item, Kind, Model, Status

_KEY_GRAIN = 1024  # weights that are whole multiples of 1/1024 add up exactly
_GROUPED_ROWS = 2048  # for a block, whose rows each keep a whole grid
_BIFACTOR_ROWS = 4096
_MOST_ITEMS_WITH_REPEATS = 10  # with more free items, few people give the same answers


class AnswerKeys(NamedTuple):
    """Keys for the answers, whose sums tell which people can share work.

    If `worth_merging`, equal sums mean the same posterior; otherwise, the same items answered.
    """

    first_answer: np.ndarray
    keys: np.ndarray
    seeds: np.ndarray  # like the keys, but blind to which item is which
    worth_merging: bool
    mean_top_code: float
    rows_per_block: int
    n_dimensions: int
    is_grouped: bool  # a block must then hold all rows of its groups
    is_measured: np.ndarray

    @classmethod
    def of(cls, model: Model, plan: Plan | None = None) -> "AnswerKeys":
        table, n_items = model.table, len(model.items)
        loadings: list[tuple[float, ...] | None] = [()] * n_items
        for number in np.flatnonzero(table.kind == int(Kind.LOADING)).tolist():
            row = table.rows[number]
            so_far = loadings[row.item]
            is_constant = table.status[number] == int(Status.FIXED) and not row.column
            value = float(model.values[number])
            loadings[row.item] = (*so_far, value) if is_constant and so_far is not None else None
        seeds, adds_up = zip(*map(_answer_seeds, model.items, loadings), strict=True)
        lengths = np.array([len(own) for own in seeds])
        first_answer = lengths.cumsum() - lengths + 1
        all_seeds = np.concatenate(seeds)
        keys = np.repeat(scramble(np.arange(n_items) + 999), lengths)
        plan = plan or Plan.of(model)
        worth_merging = plan.merges and n_items - sum(adds_up) <= _MOST_ITEMS_WITH_REPEATS
        if worth_merging:
            keys = np.where(
                np.repeat(adds_up, lengths), all_seeds + keys, scramble(all_seeds ^ keys)
            )
        keys[first_answer - 1] = 0
        # Blocks of about a millisecond keep threads busy and Python's share small.
        work = sum(len(item.form.parts) for item in model.items)
        work *= len(model.dimensions) if plan.shares_grid else 20
        rows_per_block = min(max(1_000_000 // work, 512), 25_000)
        if plan.reduces:  # the more rows, the more of them give the same answers to one group
            rows_per_block = _BIFACTOR_ROWS
        return cls(
            first_answer,
            keys,
            all_seeds,
            worth_merging,
            len(keys) / n_items - 2,
            min(rows_per_block, _GROUPED_ROWS) if model.n_random_effects else rows_per_block,
            len(model.dimensions),
            bool(model.n_random_effects),
            np.array([not item.used for item in model.items]),
        )


@lru_cache(maxsize=4096)
def _answer_seeds(item: Item, loadings: tuple[float, ...] | None) -> tuple[np.ndarray, bool]:
    """A number for "missing" and each answer, and whether they add as the statistics do."""
    form = item.form
    if loadings is not None and len(form.parts) == 1 and item.used and not form.free_slopes:
        statistics = np.zeros((1 + len(form.answers), len(item.dimensions)))
        for total, answer in zip(statistics[1:], form.answers, strict=True):
            for predictor, weight in answer.predictors:
                total += weight * form.scoring[predictor]
        grains = np.tile(statistics, len(loadings) // len(item.dimensions)) * loadings * _KEY_GRAIN
        if (grains == grains.round()).all():
            axes = np.add.outer(
                100 * np.arange(len(loadings) // len(item.dimensions)), item.dimensions
            )
            return grains.astype(np.int64).view(np.uint64) @ scramble(axes.ravel()), True
    return scramble(np.arange(1 + len(form.answers)) + 10**6), False


def scramble(numbers: np.ndarray) -> np.ndarray:
    """The SplitMix64 finaliser (Steele, Lea & Flood, 2014)."""
    mixed = (numbers.astype(np.uint64) + np.uint64(1)) * np.uint64(0x9E3779B97F4A7C15)
    mixed = (mixed ^ (mixed >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    mixed = (mixed ^ (mixed >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return mixed ^ (mixed >> np.uint64(31))
