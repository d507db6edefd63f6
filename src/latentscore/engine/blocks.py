"""Rows, cut into blocks and sorted so that people who share work are neighbours."""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np

from latentscore.data import Sample
from latentscore.data.coded import NO_LISTS, Coded, Dense, Listed
from latentscore.engine.answer_keys import AnswerKeys, scramble
from latentscore.engine.bundles import Bundled
from latentscore.engine.grouping import Grouping
from latentscore.engine.kernels.arrays import N_LEVELS, Rows
from latentscore.engine.kernels.tally import tally

_FEWEST_IN_A_BOOKLET = 100  # rows, to be worth interpolating
# A block of sparse answers must pay for every item's tables.
_LISTED_FOR_AN_ITEM, _FEWEST_LISTED = 50, 100_000
_FEWEST_BUNDLED = 500
THINNING = 11  # rows, of which one is kept; a prime, so that it falls in step with no design


@dataclass(frozen=True, eq=False)
class Block:
    """Some rows of a sample, ready for the kernels."""

    rows: Rows
    positions: np.ndarray  # of the rows, in their sample
    clusters: np.ndarray | None
    answer_keys: AnswerKeys
    groups: np.ndarray | None = None  # each row's label, if the model has random effects
    survey: np.ndarray | None = None  # each row's stratum, or its replicates' factors

    @property
    def is_sparse(self) -> bool:
        return not self.rows.codes.shape[1]

    @property
    def answers(self) -> Coded:
        rows, is_measured = self.rows, self.answer_keys.is_measured
        return rows.lists if self.is_sparse else Dense(rows.codes, rows.values, is_measured)

    @cached_property
    def answer_counts(self) -> np.ndarray:
        return _tallied(self.answers, self.rows.weights, self.answer_keys)[0]

    @cached_property
    def grouping(self) -> Grouping:
        assert self.groups is not None
        return Grouping.of(self.groups)

    @property
    def n_cells(self) -> int:
        return len(self.rows.cell_pattern)

    @property
    def cell_of_row(self) -> np.ndarray:
        return np.repeat(np.arange(self.n_cells), np.diff(self.rows.cell_start))

    @property
    def pattern_of_row(self) -> np.ndarray:
        return self.rows.cell_pattern[self.cell_of_row]

    @cached_property
    def pattern_weights(self) -> np.ndarray:
        by_cell = np.add.reduceat(self.rows.weights, self.rows.cell_start[:-1])
        return np.bincount(self.rows.cell_pattern, by_cell)

    @cached_property
    def seeds(self) -> np.ndarray:
        """A random number for each cell that depends on nothing but its own answers."""
        first, seeds = self.answer_keys.first_answer, self.answer_keys.seeds
        own = self.answers.take(self.rows.cell_start[:-1])
        if isinstance(own, Dense):
            return scramble(seeds[first + own.codes].sum(axis=1))
        beyond_a_gap = seeds[first[own.items] + own.codes] - seeds[first[own.items] - 1]
        return scramble(own.sums(beyond_a_gap) + seeds[first - 1].sum())

    def _lists(self, keep: np.ndarray | slice) -> Listed:
        lists = self.rows.lists
        return lists.take(np.arange(lists.shape[0])[keep]) if self.is_sparse else lists

    def unmerged(self, keep: np.ndarray | slice = slice(None)) -> "Block":
        """The chosen rows, each as a cell of its own."""
        rows, cell = self.rows, self.cell_of_row[keep]
        rows = rows._replace(
            codes=rows.codes[keep],
            values=rows.values[keep],
            weights=rows.weights[keep],
            cell_start=np.arange(len(cell) + 1),
            cell_pattern=rows.cell_pattern[cell],
            cell_missing=rows.cell_missing[cell],
            cell_level=rows.cell_level[cell],
            booklet_end=np.zeros(len(cell), np.int64),
            lists=self._lists(keep),
        )
        return replace(self, rows=rows, **self._beside(keep))

    def _booklets(self, cells: np.ndarray) -> np.ndarray:
        """`booklet_end` for a block of these cells, in their order."""
        starts, found = np.flatnonzero(self.rows.booklet_end), np.zeros(len(cells), np.int64)
        first, end = np.searchsorted(cells, [starts, self.rows.booklet_end[starts]])
        is_long = end - first >= _FEWEST_IN_A_BOOKLET
        found[first[is_long]] = end[is_long]
        return found

    @cached_property
    def thinned(self) -> "Block":
        """A few rows that stand in for all, unless the cells do that already."""
        if self.n_cells < len(self.positions):
            return self
        keep = np.arange(0, self.n_cells, THINNING)
        part = self.unmerged(keep)
        weights = part.rows.weights * (self.rows.weights.sum() / part.rows.weights.sum())
        rows = part.rows._replace(weights=weights, booklet_end=self._booklets(keep))
        return replace(part, rows=rows)

    @cached_property
    def bundled(self) -> Bundled | None:
        keys, codes = self.answer_keys, self.rows.codes
        if self.is_sparse or len(codes) < _FEWEST_BUNDLED or keys.is_measured.any():
            return None
        return Bundled.of(codes, tuple(np.diff([*keys.first_answer - 1, len(keys.keys)]).tolist()))

    @cached_property
    def condensed(self) -> tuple["Block", np.ndarray]:
        """Each cell's first row with the weight of all, and the answer counts that this misses."""
        rows, starts = self.rows, self.rows.cell_start[:-1]
        part, weights = self.unmerged(starts), np.add.reduceat(rows.weights, starts)
        part = replace(part, rows=part.rows._replace(weights=weights))
        return part, self.answer_counts - part.answer_counts

    def _beside(self, keep: np.ndarray | slice) -> dict[str, Any]:
        """What is known of the chosen rows beside that which the kernels read."""
        parts = {x: getattr(self, x) for x in ("positions", "clusters", "groups", "survey")}
        return {name: part[keep] for name, part in parts.items() if part is not None}

    def halves(self) -> list["Block"]:
        """The block cut between two cells, so that nothing is computed twice."""
        rows, middle, parts = self.rows, self.n_cells // 2, []
        for cells in (slice(0, middle), slice(middle, self.n_cells)):
            own = slice(rows.cell_start[cells.start], rows.cell_start[cells.stop])
            pattern = rows.cell_pattern[cells]
            part = Rows(
                codes=rows.codes[own],
                values=rows.values[own],
                weights=rows.weights[own],
                cell_start=rows.cell_start[cells.start : cells.stop + 1] - own.start,
                cell_pattern=pattern - pattern[0],
                cell_missing=rows.cell_missing[cells],
                cell_level=rows.cell_level[cells],
                booklet_end=self._booklets(np.arange(cells.start, cells.stop)),
                patterns=rows.patterns[pattern[0] : pattern[-1] + 1],
                lists=self._lists(own),
            )
            parts.append(replace(self, rows=part, **self._beside(own)))
        return parts


def cut(sample: Sample, keep: np.ndarray, answer_keys: AnswerKeys) -> list[np.ndarray]:
    """The positions of the kept rows, in an even number of equal blocks (or one)."""
    positions, answers, groups = np.flatnonzero(keep), sample.answers, sample.groups
    n_blocks = -(-len(positions) // answer_keys.rows_per_block)
    if isinstance(answers, Listed) and not answer_keys.is_grouped:
        most = max(_LISTED_FOR_AN_ITEM * answers.shape[1], _FEWEST_LISTED)
        n_blocks = min(-(-len(answers.codes) // most), len(positions) // 2 or len(positions))
    n_blocks += n_blocks % 2 if n_blocks > 1 else 0
    edges = np.linspace(0, len(positions), n_blocks + 1).astype(int).tolist()
    if answer_keys.is_grouped and n_blocks:
        assert groups is not None
        _, _, order, starts = Grouping.of(groups.numbers[positions])
        edges = np.unique(starts[np.searchsorted(starts, edges)]).tolist()
        return [np.sort(positions[order[start:end]]) for start, end in pairwise(edges)]
    return [positions[start:end] for start, end in pairwise(edges)]


def _tallied(answers: Coded, weights: np.ndarray, answer_keys: AnswerKeys) -> tuple[Any, ...]:
    """The weight behind each answer, and each row's sum of keys, gaps and sum of codes."""
    first, every, n = answer_keys.first_answer, answer_keys.keys, len(weights)
    counts: np.ndarray
    if isinstance(answers, Listed):
        given, lengths = first[answers.items] + answers.codes, answers.counts()
        counts = np.bincount(given, weights.repeat(lengths), len(every))
        counts[first - 1] = np.maximum(weights.sum() - np.add.reduceat(counts, first - 1), 0)
        return counts, answers.sums(every[given]), len(first) - lengths, answers.sums(answers.codes)
    counts, keys = np.zeros(len(every)), np.zeros(n, np.uint64)
    n_missing, code_sums = np.empty((2, n), np.int64)
    tally(answers.codes, weights, first, every, counts, keys, n_missing, code_sums)
    return counts, keys, n_missing, code_sums


def make_block(sample: Sample, positions: np.ndarray, answer_keys: AnswerKeys) -> Block:
    n = len(positions)
    answers, design = sample.answers.take(positions), sample.design.take(positions, axis=0)
    weights = np.ones(n) if sample.weights is None else sample.weights[positions]
    counts, keys, n_missing, code_sums = _tallied(answers, weights, answer_keys)
    scale = (N_LEVELS - 1) / max(answer_keys.mean_top_code, 1)
    n_given = np.maximum(answers.shape[1] - n_missing, 1)  # plausible values need no answers
    levels = np.minimum(code_sums * scale / n_given, N_LEVELS - 1).astype(np.int64)

    order = np.argsort(keys) if (keys != keys[0]).any() else None
    if design.shape[1] > 1:
        # Columns with few values change slowest, so the items that they move change seldom.
        columns = sorted(design.T[1:], key=lambda column: -len(set(column[:64].tolist())))
        order = np.arange(n) if order is None else order
        order = order[np.lexsort([column[order] for column in columns])]
    if order is not None:
        by_row: tuple[Any, ...] = (design, positions, weights, keys, n_missing, levels)
        design, positions, weights, keys, n_missing, levels = (
            a.take(order, axis=0) for a in by_row
        )
        answers = answers.take(order)
    new_pattern = np.zeros(n, bool)
    new_pattern[0] = True
    for column in design.T[1:]:
        new_pattern[1:] |= column[1:] != column[:-1]
    new_key = new_pattern.copy()
    new_key[1:] |= keys[1:] != keys[:-1]
    edges = np.append(np.flatnonzero(new_key), n)
    if answer_keys.worth_merging:
        cell_start, starts, booklet_end = edges, edges[:-1], np.zeros(len(edges) - 1, np.int64)
        new_pattern_cell, n_missing, levels = new_pattern[starts], n_missing[starts], levels[starts]
    else:
        cell_start, booklet_end, new_pattern_cell = (
            np.arange(n + 1),
            np.zeros(n, np.int64),
            new_pattern,
        )
        booklet_end[edges[:-1]] = edges[1:] * (edges[1:] - edges[:-1] >= _FEWEST_IN_A_BOOKLET)
    is_table = isinstance(answers, Dense)
    rows = Rows(
        codes=answers.codes if is_table else np.zeros((n, 0), np.int8),
        values=answers.values if is_table else np.zeros((n, 0)),
        weights=weights,
        cell_start=cell_start,
        cell_pattern=new_pattern_cell.cumsum() - 1,
        cell_missing=n_missing,
        cell_level=levels,
        booklet_end=booklet_end,
        patterns=design[new_pattern],
        lists=answers if isinstance(answers, Listed) else NO_LISTS,
    )
    clusters = None if sample.clusters is None else sample.clusters[positions]
    groups = sample.groups.numbers[positions] if sample.groups and answer_keys.is_grouped else None
    survey = None if sample.survey is None else sample.survey[positions]
    block = Block(rows, positions, clusters, answer_keys, groups, survey)
    vars(block)["answer_counts"] = counts  # they are at hand
    return block
