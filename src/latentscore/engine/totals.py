"""What a fit needs to know of the data as a whole, summed over blocks."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from latentscore.data.coded import is_mostly_empty
from latentscore.engine.blocks import Block
from latentscore.model import Item
from latentscore.model.families import Tally

_MANY_VALUES = 64


def _value_sums(block: Block, power: int) -> np.ndarray:
    rows, lists = block.rows, block.rows.lists
    if not len(lists.values):
        return np.einsum("n,nj->j", rows.weights, rows.values**power)
    terms = rows.weights.repeat(lists.counts()) * lists.values**power
    return np.bincount(lists.items, terms, lists.shape[1])[lists.is_measured]


@dataclass(frozen=True)
class Totals:
    n_rows: int
    answer_counts: np.ndarray
    first_answer: np.ndarray
    value_sums: np.ndarray  # (2, numeric items): of the values and of their squares
    design_products: np.ndarray  # Σ weight × z z′
    column_values: tuple[frozenset[float] | None, ...]  # None for a column with many
    most_patterns: int

    @classmethod
    def of(cls, block: Block) -> "Totals":
        rows = block.rows
        distinct = [np.unique(column) for column in rows.patterns.T]
        return cls(
            len(rows.codes),
            block.answer_counts,
            block.answer_keys.first_answer,
            np.array([_value_sums(block, power) for power in (1, 2)]),
            (rows.patterns.T * block.pattern_weights) @ rows.patterns,
            tuple(frozenset(v.tolist()) if len(v) < _MANY_VALUES else None for v in distinct),
            len(rows.patterns),
        )

    def __add__(self, other: "Totals") -> "Totals":
        return Totals(
            self.n_rows + other.n_rows,
            self.answer_counts + other.answer_counts,
            self.first_answer,
            self.value_sums + other.value_sums,
            self.design_products + other.design_products,
            tuple(
                a | b if a and b and len(a | b) < _MANY_VALUES else None
                for a, b in zip(self.column_values, other.column_values, strict=True)
            ),
            self.most_patterns + other.most_patterns,
        )

    @property
    def total_weight(self) -> float:
        return float(self.design_products[0, 0])

    @property
    def design_mean(self) -> np.ndarray:
        return self.design_products[0] / self.total_weight

    @property
    def design_covariance(self) -> np.ndarray:
        mean = self.design_mean
        return self.design_products / self.total_weight - np.outer(mean, mean)

    @property
    def answered(self) -> np.ndarray:
        """For each item, the share of the people who answered it."""
        return 1 - self.answer_counts[self.first_answer - 1] / self.total_weight

    @property
    def is_sparse(self) -> bool:
        return bool(is_mostly_empty(self.answered.sum(), (1, len(self.first_answer))))

    def incomplete_items(self) -> np.ndarray:
        return np.flatnonzero(self.answer_counts[self.first_answer - 1] > 0)

    @cached_property
    def unexplained(self) -> np.ndarray:
        """For each design column, roughly the share of its mean square that the others leave."""
        moments = self.design_products / self.total_weight
        if len(moments) == 1:
            return np.ones(1)
        shares = 1 / np.abs(np.diagonal(np.linalg.inv(moments + 1e-13 * np.diag(np.diag(moments)))))
        return np.append(1.0, np.minimum(shares[1:], 1.0))

    def n_patterns(self, columns: np.ndarray) -> float:
        """An upper bound on the distinct rows of these design columns."""
        values = [self.column_values[column] for column in set(columns.tolist())]
        return min(math.prod(len(own) if own else math.inf for own in values), self.most_patterns)

    @cached_property
    def contrasts(self) -> np.ndarray:
        """For each design column, the distance between its two values, or else 2 SD."""
        return np.array(
            [max(own) - min(own) if own and len(own) == 2 else 2.0 for own in self.column_values]
        )

    def tallies(self, items: tuple[Item, ...], weight_factor: float) -> list[Tally]:
        result, sums = [], iter(self.value_sums.T * weight_factor)
        counts = self.answer_counts * weight_factor
        for item, first in zip(items, self.first_answer.tolist(), strict=True):
            if item.used:
                result.append(Tally(counts[first : first + len(item.used)], 0.0, 0.0))
            else:
                mean, square = next(sums) / counts[first]
                result.append(Tally(counts[first : first + 1], mean, square - mean**2))
        return result
