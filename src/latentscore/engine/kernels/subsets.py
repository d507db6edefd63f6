"""Stepwise selection of groups of parameters in a quadratic log-likelihood, by pivoting.

The matrix is [[H, b], [b′, 0]] for 2 × log-likelihood = 2 b′β − β′Hβ. Once the chosen parameters
are pivoted, its last column holds their estimates, and its corner is minus their gain.

A move reads only that column and its own item's square. The other, *far* entries are left for the
caller to update, who can take many pivots in one matrix product.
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


class Work(NamedTuple):
    members: np.ndarray  # of a move
    small: np.ndarray  # their part of the matrix
    # The far entries have yet to lose Σ inverse × row′ row, over the rows that are owed.
    owed: np.ndarray
    inverses: np.ndarray


@kernel
def descend(
    matrix: np.ndarray,
    chosen: np.ndarray,
    wanted: np.ndarray,
    locked: np.ndarray,
    groups: Groups,
    work: Work,
) -> int:
    """Go to the `wanted` selection, then make the best move until none helps; all in place.

    Return how many rows are owed. If there is no room for more, `chosen` is not yet `wanted`.
    """
    n_owed = 0
    while True:
        for g in range(len(chosen)):
            if chosen[g] != wanted[g]:
                if n_owed + groups.start[g + 1] - groups.start[g] > len(work.owed):
                    return n_owed
                for k in range(groups.start[g], groups.start[g + 1]):
                    _fetch_row(k, groups.item[g], n_owed, matrix, groups, work)
                    _pivot(k, -1.0 if chosen[g] else 1.0, n_owed, matrix, groups, work)
                    n_owed += 1
                chosen[g] = wanted[g]
        best, best_gain = -1, 1e-6
        for move in range(len(groups.move_adds)):
            gain = _gain(move, matrix, chosen, locked, groups, work.members, work.small)
            if gain > best_gain:
                best, best_gain = move, gain
        if best < 0:
            return n_owed
        for g in groups.move_groups[groups.move_start[best] : groups.move_start[best + 1]]:
            wanted[g] = groups.move_adds[best]


@inlined
def _fetch_row(
    k: int, item: int, n_owed: int, matrix: np.ndarray, groups: Groups, work: Work
) -> None:
    """Put row k, brought up to date, after the rows that are owed, and take k out of those."""
    row, last = work.owed[n_owed], len(matrix) - 1
    for j in range(last + 1):
        row[j] = matrix[k, j]
    for p in range(n_owed):
        earlier, factor = work.owed[p], work.owed[p, k] * work.inverses[p]
        for j in range(last):
            row[j] -= factor * earlier[j]
        earlier[k] = 0.0
    for j in range(
        groups.start[groups.item_start[item]], groups.start[groups.item_start[item + 1]]
    ):
        row[j] = matrix[k, j]


@inlined
def _pivot(
    k: int, sign: float, n_owed: int, matrix: np.ndarray, groups: Groups, work: Work
) -> None:
    row, last, inverse = work.owed[n_owed], len(matrix) - 1, 1.0 / matrix[k, k]
    for item in range(len(groups.item_start) - 1):
        first, end = (
            groups.start[groups.item_start[item]],
            groups.start[groups.item_start[item + 1]],
        )
        for i in range(first, end):
            own, factor = matrix[i], row[i] * inverse
            for j in range(first, end):
                own[j] -= factor * row[j]
            own[last] -= factor * row[last]
            matrix[last, i] = own[last]
    matrix[last, last] -= row[last] * inverse * row[last]
    for j in range(last + 1):
        matrix[k, j] = matrix[j, k] = sign * inverse * row[j]
    matrix[k, k], row[k], work.inverses[n_owed] = -inverse, 0.0, inverse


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
