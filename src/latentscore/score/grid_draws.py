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
from latentscore.engine.blocks import Block
from latentscore.engine.estep import integrate
from latentscore.engine.layout import Layout
from latentscore.engine.rules import Grid
from latentscore.engine.workspace import aligned_zeros
from latentscore.model import Kind, Model, Row

_DENSITY, _RATIO, _BELOW = range(3)
_LARGE_BOOKLET, _NUDGE = 2000, 0.02  # rows; units of θ's prior SD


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


def moments_on_grid(
    block: Block, model: Model, layout: Layout, grid: Grid
) -> tuple[np.ndarray, np.ndarray]:
    """Each cell's posterior mean and variance.

    A large booklet's log-likelihoods are interpolated, at a tenth of the cost of its posteriors.
    Their derivatives in a normal prior's mean hold the same moments.
    """
    lengths = block.rows.booklet_end - np.arange(block.n_cells)
    is_quick = lengths[lengths > _LARGE_BOOKLET].sum() > 0.8 * len(block.positions)
    if not (is_quick and layout.plan.interpolates) or model.has_shape:
        out = integrate(block, model, layout, grid)
        return out.means[:, 0, 0], out.covariances[:, 0, 0, 0]
    patterns, row = block.rows.patterns, Row(Kind.MEAN)
    mean, variance = model.latent_mean(patterns)[:, 0], model.residual_sd(patterns) ** 2
    step = _NUDGE * np.sqrt(variance.min())
    if len(patterns) > 1:
        mean, variance = mean[block.rows.cell_pattern], variance[block.rows.cell_pattern]
    moved = (model.with_known({row: model.value(row) + k * step}) for k in (-1, 0, 1))
    down, here, up = (integrate(block, each, layout, grid, wanted="sums").loglik for each in moved)
    scale = variance / step
    return mean + scale / 2 * (up - down), variance + scale**2 * (up + down - 2 * here)
