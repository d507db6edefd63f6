"""Posterior draws by inverting the distribution function on a grid that everyone shares."""

import numpy as np


def draw_on_grid(
    nodes: np.ndarray, weights: np.ndarray, n_draws: int, rng: np.random.Generator
) -> np.ndarray:
    """(people, draws) values of θ, from each person's weights on evenly spaced nodes.

    The log density is taken as linear between nodes, which are closer than any posterior's SD.
    That multiplies the density by a small ripple, which leaves its moments as they are.
    """
    density = np.maximum(weights, 1e-30)
    rise = np.diff(np.log(density))
    rise[np.abs(rise) < 1e-8] = 1e-8
    mass = np.maximum(np.diff(density) / rise, np.minimum(density[:, :-1], density[:, 1:]))
    # One running total over everybody's cells lets one search serve them all.
    running = mass.cumsum()
    ends = running[mass.shape[1] - 1 :: mass.shape[1], None]
    starts = np.vstack([[0.0], ends[:-1]])
    first = np.arange(len(weights))[:, None] * mass.shape[1]
    shares, within = rng.random((2, len(weights), n_draws))
    cells = np.searchsorted(running, starts + shares * (ends - starts), "right")
    cells = np.minimum(cells, first + mass.shape[1] - 1)
    slopes = np.clip(rise.take(cells), -700, 700)
    places = cells - first + np.log1p(within * np.expm1(slopes)) / slopes
    return nodes[0] + places * (nodes[1] - nodes[0])
