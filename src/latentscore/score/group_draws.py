"""Joint posterior draws for the rows of a group."""

from collections.abc import Iterable, Iterator
from functools import partial

import numpy as np

from latentscore.engine.groups import GroupPosteriors
from latentscore.score.chains import Independence
from latentscore.score.grid_draws import draw_on_grid


def draw_in_groups(
    posteriors: Iterable[GroupPosteriors], rng: np.random.Generator
) -> Iterator[np.ndarray]:
    """The rows' θ under each of the `posteriors`: a group's effects, and each row given them."""
    last = None
    for groups in posteriors:
        if groups is not last:
            centre, covariance = groups.effect_moments()
            size = centre.shape[1]
            if last is None:
                chain = Independence(centre.shape, 8 + 2 * size, rng)
            chain.aim(partial(_log_posterior, groups), centre, np.linalg.cholesky(covariance))
        mass = _given(groups, chain.advance((4 + size) * (2 if last is None else 1)))[0]
        last = groups
        yield draw_on_grid(groups.theta, mass, np.arange(len(mass)), 1, rng)[0]


def _given(groups: GroupPosteriors, z: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each row's posterior on the grid over its peak, and the log of that peak."""
    logs = groups.log_joint(slice(None), z[groups.grouping.of_row, None])[:, 0]
    peak = logs.max(axis=1)
    return np.exp(np.maximum(logs - peak[:, None], -100.0)), peak


def _log_posterior(groups: GroupPosteriors, z: np.ndarray) -> np.ndarray:
    mass, peak = _given(groups, z)
    return groups.grouping.sums(peak + np.log(mass.sum(axis=1))) - (z**2).sum(axis=1) / 2
