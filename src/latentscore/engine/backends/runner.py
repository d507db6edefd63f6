"""Where blocks live, and how a function of one block is summed over all of them."""

import operator
from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import cached_property, reduce
from typing import Any, TypeVar

import numpy as np

from latentscore.data import Sample
from latentscore.engine.answer_keys import AnswerKeys
from latentscore.engine.backends.threads import ordered_map
from latentscore.engine.blocks import Block, cut, make_block
from latentscore.engine.totals import Totals

Sum = TypeVar("Sum")

_RARE = 5.0  # a Mahalanobis distance; a level with under 4% of the people is this far out
_MOST_RARE = 200


class Runner(ABC):
    """The rows of one fit."""

    def __init__(self, frequency_weights: bool, n_jobs: int | None) -> None:
        self.frequency_weights, self.n_jobs = frequency_weights, n_jobs
        self._rare: dict[tuple[int, ...], np.ndarray] = {(): np.zeros((0, 0))}

    @abstractmethod
    def total(self, function: Callable[..., Sum], *arguments: Any) -> Sum:
        """The sum of `function(block, *arguments)` over the blocks, in their order."""

    @cached_property
    def totals(self) -> Totals:
        return self.total(Totals.of)

    @cached_property
    def n_clusters(self) -> int:
        return len(np.unique(np.concatenate(self.total(_clusters))))

    @cached_property
    def n_independent(self) -> int:
        """The number of groups, or of rows if there are none."""
        return self.total(_n_independent)

    def rare_patterns(self, columns: tuple[int, ...]) -> np.ndarray:
        """The rows of these design columns that lie farthest out, as deviations from their mean."""
        if columns not in self._rare:
            totals, at = self.totals, list(columns)
            centre = totals.design_mean[at]
            covariance = totals.design_covariance[np.ix_(at, at)] + 1e-12 * np.eye(len(at))
            whitener = np.linalg.inv(np.linalg.cholesky(covariance))
            found = np.concatenate(self.total(_rare_patterns, at, centre, whitener))
            self._rare[columns] = _farthest(
                np.unique(found, axis=0) if len(found) else found, whitener
            )
        return self._rare[columns]

    @cached_property
    def n(self) -> float:
        """The sample size."""
        return self.totals.total_weight if self.frequency_weights else self.totals.n_rows

    @cached_property
    def weight_factor(self) -> float:
        """What makes the weights sum to the sample size."""
        return self.n / self.totals.total_weight


def _clusters(block: Block) -> list[np.ndarray]:
    return [np.zeros(0) if block.clusters is None else np.unique(block.clusters)]


def _n_independent(block: Block) -> int:
    return len(block.positions if block.groups is None else block.grouping.labels)


def _rare_patterns(
    block: Block, columns: list[int], centre: np.ndarray, whitener: np.ndarray
) -> list[np.ndarray]:
    deviations = block.rows.patterns[:, columns] - centre
    rare = deviations[_distances(deviations, whitener) > _RARE]
    return [_farthest(np.unique(rare, axis=0), whitener) if len(rare) else rare]


def _farthest(deviations: np.ndarray, whitener: np.ndarray) -> np.ndarray:
    return deviations[np.argsort(-_distances(deviations, whitener), kind="stable")[:_MOST_RARE]]


def _distances(deviations: np.ndarray, whitener: np.ndarray) -> np.ndarray:
    return np.linalg.norm(deviations @ whitener.T, axis=1)


def fitting_blocks(sample: Sample, answer_keys: AnswerKeys, n_jobs: int | None) -> list[Block]:
    """Blocks of the rows that carry information."""
    keep = sample.valid if sample.weights is None else sample.valid & (sample.weights > 0)
    parts = cut(sample, keep, answer_keys)
    return list(ordered_map(lambda rows: make_block(sample, rows, answer_keys), parts, n_jobs))


class ThreadRunner(Runner):
    """Blocks in this process's memory."""

    def __init__(
        self, sample: Sample, answer_keys: AnswerKeys, frequency_weights: bool, n_jobs: int | None
    ) -> None:
        super().__init__(frequency_weights, n_jobs)
        self.blocks = fitting_blocks(sample, answer_keys, n_jobs)
        first = self.blocks[0]
        # In several dimensions, even a small sample is work enough for two threads.
        enough = 200 if answer_keys.n_dimensions > 1 else 4000
        if len(self.blocks) == 1 and first.n_cells >= enough and first.groups is None:
            self.blocks = first.halves()

    def total(self, function: Callable[..., Sum], *arguments: Any) -> Sum:
        found = ordered_map(lambda block: function(block, *arguments), self.blocks, self.n_jobs)
        return reduce(operator.add, found)
