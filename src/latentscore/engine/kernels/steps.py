"""The optimiser's linear algebra, on the curvature's diagonal tiles."""

import math

import numpy as np

from latentscore.compiled.decorators import inlined, kernel
from latentscore.compiled.simd import leave_loops_as_written

SMALL_PIVOT = 1e-11  # of its entry on the diagonal


@kernel
def factor_tiles(
    tiles: np.ndarray, curvature: np.ndarray, ridge: np.ndarray, factors: np.ndarray
) -> None:
    """Cholesky factors of the symmetrised tiles plus a diagonal, with small pivots raised."""
    leave_loops_as_written()
    for b in range(len(tiles)):
        first, size, offset = tiles[b]["first"], tiles[b]["size"], tiles[b]["offset"]
        for i in range(size):
            for j in range(i + 1):
                whole = curvature[offset + i * size + j] + curvature[offset + j * size + i]
                rest = whole
                for k in range(j):
                    rest -= factors[offset + i * size + k] * factors[offset + j * size + k]
                if j < i:
                    factors[offset + i * size + j] = rest / factors[offset + j * size + j]
                else:
                    pivot = rest if rest > SMALL_PIVOT * abs(whole) else SMALL_PIVOT * abs(whole)
                    factors[offset + i * size + i] = math.sqrt(pivot + ridge[first + i])


@inlined
def _dot(left: np.ndarray, right: np.ndarray) -> float:
    summed = 0.0
    for i in range(len(left)):
        summed += left[i] * right[i]
    return summed


@inlined
def _add_multiple(factor: float, source: np.ndarray, target: np.ndarray) -> None:
    for i in range(len(source)):
        target[i] += factor * source[i]


@kernel
def quasi_newton_direction(
    tiles: np.ndarray,
    factors: np.ndarray,
    held: np.ndarray,
    tangents: np.ndarray,
    steps: np.ndarray,
    changes: np.ndarray,
    n_pairs: int,
    scratch: np.ndarray,
    direction: np.ndarray,
) -> None:
    """Turn a gradient, in place, into the L-BFGS direction around an EM step.

    The EM step also moves the `held` parameters that fix θ's scale, and then slides back along
    the likelihood's flat `tangents`. Without that, EM is slowest exactly in those directions.
    `steps` and `changes` are ring buffers, scaled so that each pair's dot product is 1.
    """
    leave_loops_as_written()
    memory = len(steps)
    oldest = n_pairs - memory if n_pairs > memory else 0
    for pair in range(n_pairs - 1, oldest - 1, -1):
        scratch[pair % memory] = _dot(steps[pair % memory], direction)
        _add_multiple(-scratch[pair % memory], changes[pair % memory], direction)
    for g in range(len(held)):
        direction[held[g]] -= _dot(tangents[g], direction)
    for b in range(len(tiles)):
        first, size, offset = tiles[b]["first"], tiles[b]["size"], tiles[b]["offset"]
        for i in range(size):
            for k in range(i):
                direction[first + i] -= factors[offset + i * size + k] * direction[first + k]
            direction[first + i] /= factors[offset + i * size + i]
        for i in range(size - 1, -1, -1):
            for k in range(i + 1, size):
                direction[first + i] -= factors[offset + k * size + i] * direction[first + k]
            direction[first + i] /= factors[offset + i * size + i]
    for g in range(len(held)):
        _add_multiple(-direction[held[g]], tangents[g], direction)
    for pair in range(oldest, n_pairs):
        correction = scratch[pair % memory] - _dot(changes[pair % memory], direction)
        _add_multiple(correction, steps[pair % memory], direction)
