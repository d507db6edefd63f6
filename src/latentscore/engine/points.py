"""The points and weights of integration rules, before they are placed on θ's scale."""

from functools import lru_cache

import numpy as np
from scipy.special import ndtri, roots_hermitenorm

from latentscore.compiled.simd import LANES

SOBOL_BITS = 14


def _in_vectors(points: np.ndarray, log_weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Pad (dimensions, nodes) with nodes of no weight, to whole vectors."""
    padding = -len(log_weights) % LANES
    points = np.pad(points.astype(float), [(0, 0), (0, padding)])
    log_weights = np.pad(log_weights, (0, padding), constant_values=-1e30)
    vectors = np.ascontiguousarray(points.reshape(len(points), -1, LANES))
    return vectors, log_weights.reshape(-1, LANES)


@lru_cache(maxsize=256)
def lattice_points(shape: tuple[int, ...]) -> tuple[np.ndarray, np.ndarray]:
    points = np.indices(shape).reshape(len(shape), -1)
    return _in_vectors(points, np.zeros(points.shape[1]))


@lru_cache(maxsize=16)
def hermite_points(*per_axis: int) -> tuple[np.ndarray, np.ndarray]:
    index = np.indices(per_axis).reshape(len(per_axis), -1)
    axes = [np.array(roots_hermitenorm(n))[:, at] for n, at in zip(per_axis, index, strict=True)]
    points, weights = np.stack(axes, axis=1)
    return _in_vectors(points, (np.log(weights) + points**2 / 2).sum(axis=0))


@lru_cache(maxsize=16)
def degree_five_points(n: int) -> tuple[np.ndarray, np.ndarray]:
    """A rule for the normal distribution, with points on the axes and at a cube's corners."""
    on_axes = np.sqrt((n + 2) / 2) * np.hstack([np.eye(n), -np.eye(n)])
    corners = np.sqrt((n + 2) / (n - 2)) * (2 * np.indices((2,) * n).reshape(n, -1) - 1)
    points = np.hstack([on_axes, corners])
    weights = np.repeat([4, (n - 2) ** 2 / 2**n], [2 * n, 2**n]) / (n + 2) ** 2
    return _in_vectors(
        points, np.log(weights) + ((points**2).sum(axis=0) + n * np.log(2 * np.pi)) / 2
    )


@lru_cache(maxsize=8)
def sobol_points(n_dimensions: int, n_points: int) -> tuple[np.ndarray, np.ndarray]:
    """The digits of Sobol' points, and the table that turns them into an importance sample."""
    from scipy.stats import qmc

    uniform = qmc.Sobol(n_dimensions, seed=n_points).random(n_points)
    # A posterior's tails are heavier than its curvature suggests, so the proposal is wider.
    width = 1 + 0.45 / np.sqrt(n_dimensions)
    normal = ndtri((np.arange(2**SOBOL_BITS) + 0.5) / 2**SOBOL_BITS)
    log_weights = (
        normal**2 / 2 + np.log(width * np.sqrt(2 * np.pi)) - np.log(n_points) / n_dimensions
    )
    digits = np.ascontiguousarray((uniform.T * 2**SOBOL_BITS).astype(np.int64))
    return digits, np.column_stack([width * normal, log_weights])
