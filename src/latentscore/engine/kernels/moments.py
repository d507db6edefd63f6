"""A posterior's mean and covariance, and what they ask of a shared grid."""

import math

import numpy as np

from latentscore.compiled.decorators import inlined
from latentscore.compiled.simd import (
    LANES,
    exp,
    load,
    splat,
    store,
    total,
)
from latentscore.engine.kernels.arrays import (
    DENSITY,
    LOG_PRIOR,
    N_ACTIVE,
    CellWork,
    Nodes,
)

REACH = 6.0
"""Posterior standard deviations that a shared grid must cover on each side of everyone."""


@inlined
def sum_moments(
    c: int, weights: np.ndarray, centre: np.ndarray, work: CellWork, moments: np.ndarray
) -> None:
    """Σ weight × x x′ over the active nodes, with x = (1, θ − centre); moments[0, 0] is left."""
    nodes, active = work.nodes[c], work.active[c][: work.counts[c, N_ACTIVE]]
    first = splat(0.0)
    for a in range(1, len(moments)):
        for b in range(1, a + 1):
            left, right, first, second = centre[a - 1], centre[b - 1], splat(0.0), splat(0.0)
            for v in active:
                weighted = load(weights, v) * (load(nodes, a, v) - left)
                first += weighted
                second += weighted * (load(nodes, b, v) - right)
            moments[a, b] = moments[b, a] = total(second)
        moments[a, 0] = moments[0, a] = total(first)


@inlined
def describe(
    c: int,
    centre: np.ndarray,
    work: CellWork,
    mean: np.ndarray,
    covariance: np.ndarray,
    extent: np.ndarray,
) -> None:
    """The posterior's mean and covariance, and what it asks of a shared grid."""
    moments, size = work.moments[c], len(mean)
    sum_moments(c, work.fields[c, DENSITY], centre, work, moments)
    moments[0, 0] = work.expectation[c, 0, 0] = 1.0
    for i in range(size):
        mean[i] = centre[i] + moments[0, 1 + i]
        work.expectation[c, (1 + i) // LANES, (1 + i) % LANES] = mean[i]
        for j in range(size):
            covariance[i, j] = moments[1 + i, 1 + j] - moments[0, 1 + i] * moments[0, 1 + j]
    for i in range(size):
        variance = covariance[i, i] + 1e-14
        reach = REACH * math.sqrt(variance)
        if 1 < size <= 3:
            variance = _given_the_others(i, covariance)
        for k in range(3):
            need = 1.0 / variance if k == 2 else reach + (2 * k - 1) * mean[i]
            if need > extent[k, c, i]:
                extent[k, c, i] = need


@inlined
def _given_the_others(i: int, covariance: np.ndarray) -> float:
    """The variance along one of two or three axes, which is what a grid must resolve."""
    j, k = (i + 1) % len(covariance), (i + 2) % len(covariance)
    own, other = covariance[i, j], covariance[j, j] + 1e-14
    variance = covariance[i, i] + 1e-14 - own * own / other
    if k != i:
        slope = covariance[j, k] / other
        rest = covariance[i, k] - slope * own
        variance -= rest * rest / (covariance[k, k] + 1e-14 - slope * covariance[j, k])
    return variance


@inlined
def cancel_sampling_error(
    cell: int, c: int, centre: np.ndarray, rule: Nodes, work: CellWork, scratch: np.ndarray
) -> None:
    """Take from the moments the error that random points make on the Laplace approximation.

    A nearly singular prior magnifies that error in its own gradient, just where the posterior is
    nearly normal.
    """
    weights, size, masses = work.fields[c, LOG_PRIOR], len(rule.points), splat(0.0)
    for v in work.active[c][: work.counts[c, N_ACTIVE]]:
        logs = load(rule.log_weights, v)
        for i in range(size):
            logs -= 0.5 * load(rule.points, i, v) * load(rule.points, i, v)
        store(exp(logs), weights, v)  # the prior is not needed again for this cell
        masses += load(weights, v)
    sum_moments(c, weights, centre, work, scratch)
    inverse, moments, root = 1.0 / total(masses), work.moments[c], rule.roots[cell, c]
    for i in range(size):
        offset = rule.centres[cell, c, i] - centre[i]
        moments[0, 1 + i] += offset - inverse * scratch[0, 1 + i]
        moments[1 + i, 0] = moments[0, 1 + i]
        for j in range(size):
            exact = offset * (rule.centres[cell, c, j] - centre[j])
            for k in range(size):
                exact += root[i, k] * root[j, k]
            moments[1 + i, 1 + j] += exact - inverse * scratch[1 + i, 1 + j]
