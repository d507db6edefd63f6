"""Sets of items that few people join to the others, such as the forms of a chain."""

import numpy as np

from latentscore.data.limits import check_limit
from latentscore.engine.backends.runner import Runner
from latentscore.engine.blocks import Block

_PRIOR_ANSWERS = 4  # about what a prior is worth, for a person or an item
_LOOSE = 0.3  # the share of a set's shift that its people's θ can take up
_FEWEST_TRIED, _MOST_SETS, _PASSES = 8, 1000, 4


def loose_sets(runner: Runner, n_items: int, most: int) -> np.ndarray:
    """(items, sets) weights, all 1 in the first set. The others are the leading eigenvectors of
    who answered what, by subspace iteration."""
    roots = np.sqrt(runner.total(_counts) + _PRIOR_ANSWERS)[:, None]
    rng, size, most = np.random.default_rng(0), _FEWEST_TRIED, min(max(most, 1), _MOST_SETS)
    while True:
        moved = rng.standard_normal((n_items, size))
        for _ in range(_PASSES):
            basis = np.linalg.qr(np.hstack([roots, moved]))[0][:, 1:]
            moved = runner.total(_taken_up, basis / roots) / roots
        shares, axes = np.linalg.eigh(basis.T @ moved)
        sets = basis @ axes[:, shares > _LOOSE] / roots
        advice = "Fit fewer forms at once. Scores and item_parameters() need no standard errors."
        check_limit("loosely joined sets of items for standard errors", sets.shape[1], most, advice)
        if sets.shape[1] < 0.8 * size:
            return np.hstack([np.ones((n_items, 1)), sets])
        size = min(4 * size, 2 * most)


def _counts(block: Block) -> np.ndarray:
    return block.answers.given().sum(axis=0)


def _taken_up(block: Block, shifts: np.ndarray) -> np.ndarray:
    given = block.answers.given()
    return given.T @ (given @ shifts / (block.answers.counts() + _PRIOR_ANSWERS)[:, None])
