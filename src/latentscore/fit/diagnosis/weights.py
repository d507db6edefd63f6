"""Sampling weights that look like counts of people."""

import numpy as np

from latentscore.engine.answer_keys import scramble
from latentscore.engine.backends.runner import Runner
from latentscore.engine.blocks import Block
from latentscore.exceptions import (
    DataWarning,
    warn,
)
from latentscore.model import Model


def warn_of_counts(model: Model, runner: Runner) -> None:
    """A table of counts has whole weights, and no row twice although people's rows would be."""
    n, sizes = runner.totals.n_rows, [len(item.used) or np.inf for item in model.items]
    n_fractions, n_ones = runner.total(_fractions_and_ones)
    n_patterns = runner.totals.n_patterns(model.table.column)
    would_repeat = 2 * np.log(n) - np.log(sizes).sum() - np.log(n_patterns) > np.log(10)
    may_be_counts = not n_fractions and n_ones < n and (would_repeat or n_ones > 0.6 * n)
    if may_be_counts and not runner.total(_repeated_rows):
        warn(
            "sample_weight looks like counts of people: it holds whole numbers, and no two rows "
            f"are alike. As sampling weights, they make this a sample of {n:,}. If they count "
            f"{runner.totals.total_weight:,.0f} people, set weight_type='frequency'.",
            DataWarning,
        )


def _fractions_and_ones(block: Block) -> np.ndarray:
    return np.count_nonzero([block.rows.weights % 1, block.rows.weights == 1], axis=1)


def _repeated_rows(block: Block) -> int:
    answers, patterns = block.answers.listed(), block.pattern_of_row
    keys = scramble(block.answer_keys.first_answer[answers.items] + answers.codes)
    keys = scramble(keys ^ answers.values.view(np.uint64)) if len(answers.values) else keys
    return len(patterns) - len(np.unique(answers.sums(keys) + scramble(-1 - patterns)))
