"""Posterior draws by inverting the distribution function on a grid that everyone shares."""

import numpy as np

from latentscore.compiled.decorators import kernel
from latentscore.compiled.simd import (
    LANES,
    leave_loops_as_written,
    load,
    log,
    maximum,
    splat,
    store,
    where_less,
)
from latentscore.engine.workspace import aligned_zeros

_DENSITY, _RATIO, _BELOW = range(3)


def draw_on_grid(
    nodes: np.ndarray, weights: np.ndarray, rows: np.ndarray, n_draws: int, rng: np.random.Generator
) -> np.ndarray:
    """(draws, rows) values of θ, from these rows of weights on evenly spaced nodes.

    The log density is taken as linear between nodes, which are closer than any posterior's SD.
    That multiplies the density by a small ripple, which leaves its moments as they are.
    """
    places = rng.random((n_draws, -(-len(rows) // LANES), LANES))
    _invert(np.ascontiguousarray(weights), rows, aligned_zeros((3, len(nodes), LANES))[0], places)
    places *= nodes[1] - nodes[0]
    places += nodes[0]
    return places.reshape(n_draws, -1)[:, : len(rows)]


@kernel
def _invert(weights: np.ndarray, rows: np.ndarray, work: np.ndarray, places: np.ndarray) -> None:
    """Turn uniform numbers into places among the nodes, with a person in each lane."""
    leave_loops_as_written()
    n_cells, zero, one = weights.shape[1] - 1, splat(0.0), splat(1.0)
    for group in range(places.shape[1]):
        for lane in range(LANES):
            row = rows[min(group * LANES + lane, len(rows) - 1)]
            for q in range(n_cells + 1):
                work[_DENSITY, q, lane] = weights[row, q] + 1e-30
        mass = zero
        for q in range(n_cells):
            ratio = load(work, _DENSITY, q + 1) / load(work, _DENSITY, q)
            ratio = where_less((ratio - one) * (ratio - one), splat(1e-12), splat(1 + 1e-6), ratio)
            mass = mass + load(work, _DENSITY, q) * (ratio - one) / log(ratio)
            store(ratio, work, _RATIO, q)
            store(mass, work, _BELOW, q + 1)
        for draw in range(places.shape[0]):
            target = load(places, draw, group) * mass
            cell, low, high, ratio = zero, zero, load(work, _BELOW, 1), load(work, _RATIO, 0)
            for q in range(1, n_cells):
                below = load(work, _BELOW, q)
                cell = where_less(below, target, cell + one, cell)
                low = where_less(below, target, below, low)
                high = where_less(below, target, load(work, _BELOW, q + 1), high)
                ratio = where_less(below, target, load(work, _RATIO, q), ratio)
            grown = maximum(one + (target - low) / (high - low) * (ratio - one), splat(1e-16))
            store(cell + log(grown) / log(ratio), places, draw, group)
