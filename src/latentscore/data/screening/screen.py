"""Run the checks over all partitions: one pass, and a second if an end is in doubt."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from latentscore.data.items.answers import Codebook
from latentscore.data.options import ReadOptions
from latentscore.data.partition import Ask, Partition
from latentscore.data.screening import derived, ends, groups, verdict
from latentscore.data.screening.blocks import Block, blocks_of
from latentscore.data.screening.rows import Rows


@dataclass(frozen=True)
class _Plan:
    book: Codebook
    frequencies: bool
    unstated: frozenset[Any]
    blocks: list[Block]
    scales: dict[Any, list[int]]


def screen_answers(ask: Ask, book: Codebook, options: ReadOptions, has_covariates: bool) -> None:
    """Refuse items that are clearly miscoded. An item with stated categories is taken on trust."""
    items, stated = book.items, options.categories
    unstated = frozenset(
        item.name
        for item in items
        if not item.has_options
        and (
            stated is None
            or not item.scale
            or (isinstance(stated, Mapping) and item.name not in stated)
        )
    )
    if not unstated:
        return
    scales = groups.same_scales(items, unstated) if has_covariates else {}
    frequencies = options.weight_type == "frequency"
    plan = _Plan(book, frequencies, unstated, blocks_of(items, unstated), scales)
    findings, counts, doubts = zip(*ask(partial(_look, plan)), strict=True)
    derived.refuse_derived(items, findings)
    groups.refuse_shifted_groups(items, scales, counts)
    if in_doubt := sorted(set().union(*doubts)):
        found = {}
        for end, *parts in zip(in_doubt, *ask(partial(_weigh, plan, in_doubt)), strict=True):
            sums = {key: np.sum([part[key] for part in parts], axis=0) for key in parts[0]}
            found[end] = {key: verdict.Evidence.of(total) for key, total in sums.items()}
        verdict.refuse_non_answers(items, found)


def _look(plan: _Plan, partition: Partition) -> tuple[Any, groups.Counts, set[verdict.End]]:
    rows = Rows(partition, plan.book, plan.frequencies)
    return (
        derived.derived_columns(rows, plan.unstated),
        groups.count_by_group(rows, plan.scales),
        ends.ends_in_doubt(rows, plan.blocks),
    )


def _weigh(plan: _Plan, in_doubt: list[verdict.End], partition: Partition) -> list[Any]:
    rows = Rows(partition, plan.book, plan.frequencies)
    return [ends.weigh_end(rows, plan.blocks[end.block], end) for end in in_doubt]
