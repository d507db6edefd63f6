"""Stepwise selection of groups of parameters in a quadratic log-likelihood, by pivoting.

The matrix is [[H, b], [b′, 0]] for 2 × log-likelihood = 2 b′β − β′Hβ. Once the chosen parameters
are pivoted, its last column holds their estimates, and its corner is minus their gain.
"""

from typing import NamedTuple

import numpy as np

from latentscore.compiled.decorators import inlined, kernel


class Groups(NamedTuple):
    start: np.ndarray  # (groups + 1,): each group's parameters are consecutive
    penalty: np.ndarray
    item: np.ndarray
    item_start: np.ndarray  # (items + 1,): each item's groups are consecutive
    item_penalty: float  # for an item with any group chosen
    # A move adds, or drops, those of its groups that are not yet in, or out.
    move_start: np.ndarray
    move_groups: np.ndarray
    move_adds: np.ndarray


@kernel
def descend(
    matrix: np.ndarray,
    chosen: np.ndarray,
    start: np.ndarray,
    locked: np.ndarray,
    groups: Groups,
    members: np.ndarray,
    small: np.ndarray,
) -> None:
    """Go to the `start` selection, then make the best move until none helps; all in place."""
    for g in range(len(chosen)):
        if chosen[g] != start[g]:
            _toggle(g, matrix, chosen, groups)
    for _ in range(4 * len(chosen)):
        best, best_gain = -1, 1e-6
        for move in range(len(groups.move_adds)):
            gain = _gain(move, matrix, chosen, locked, groups, members, small)
            if gain > best_gain:
                best, best_gain = move, gain
        if best < 0:
            return
        for i in range(groups.move_start[best], groups.move_start[best + 1]):
            if chosen[groups.move_groups[i]] != groups.move_adds[best]:
                _toggle(groups.move_groups[i], matrix, chosen, groups)


@inlined
def _toggle(g: int, matrix: np.ndarray, chosen: np.ndarray, groups: Groups) -> None:
    size, sign = len(matrix), -1.0 if chosen[g] else 1.0
    chosen[g] = not chosen[g]
    for k in range(groups.start[g], groups.start[g + 1]):
        pivot_row, inverse = matrix[k], 1.0 / matrix[k, k]
        for i in range(size):
            if i != k:
                row, factor = matrix[i], matrix[i, k] * inverse
                for j in range(size):
                    row[j] -= factor * pivot_row[j]
                row[k] = sign * factor
        for j in range(size):
            pivot_row[j] *= sign * inverse
        pivot_row[k] = -inverse


@inlined
def _gain(
    move: int,
    matrix: np.ndarray,
    chosen: np.ndarray,
    locked: np.ndarray,
    groups: Groups,
    members: np.ndarray,
    small: np.ndarray,
) -> float:
    adds, n, n_groups, penalty = groups.move_adds[move], 0, 0, 0.0
    for i in range(groups.move_start[move], groups.move_start[move + 1]):
        g = groups.move_groups[i]
        if chosen[g] != adds:
            if locked[g]:
                return 0.0
            n_groups, penalty = n_groups + 1, penalty + groups.penalty[g]
            for k in range(groups.start[g], groups.start[g + 1]):
                members[n] = k
                n += 1
    if n == 0:
        return 0.0
    item, n_chosen = groups.item[groups.move_groups[groups.move_start[move]]], 0
    for g in range(groups.item_start[item], groups.item_start[item + 1]):
        n_chosen += chosen[g]
    if n_chosen == (0 if adds else n_groups):
        penalty += groups.item_penalty
    members[n] = len(matrix) - 1
    for i in range(n + 1):
        for j in range(i + 1):
            small[i, j] = matrix[members[i], members[j]]
    small[n, n] = 0.0
    for k in range(n):
        for i in range(k + 1, n + 1):
            factor = small[i, k] / small[k, k]
            for j in range(k + 1, i + 1):
                small[i, j] -= factor * small[j, k]
    return -small[n, n] - (penalty if adds else -penalty)
