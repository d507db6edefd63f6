"""Joint posterior draws for the rows of a group."""

from collections.abc import Iterable, Iterator

import numpy as np

from latentscore.engine.groups import GroupPosteriors
from latentscore.score.grid_draws import draw_on_grid


def draw_in_groups(
    posteriors: Iterable[GroupPosteriors], rng: np.random.Generator
) -> Iterator[np.ndarray]:
    """The rows' θ under each of the `posteriors`: a group's effects, and each row given them.

    The effects come from an independence sampler with a t proposal, as in `plausible._Chain`.
    """

    def given(t: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each row's posterior on the grid, up to a constant, and each group's log ratio."""
        z = centre + np.einsum("nij,nj->ni", root, t)
        mass = groups.log_joint(slice(None), z[grouping.of_row, None])[:, 0]
        peak = mass.max(axis=1)
        mass = np.exp(np.maximum(mass - peak[:, None], -100.0))
        log_ratio = grouping.sums(peak + np.log(mass.sum(axis=1))) - (z**2).sum(axis=1) / 2
        return mass, log_ratio + 0.5 * (df + size) * np.log1p((t**2).sum(axis=1) / df)

    last = None
    for groups in posteriors:
        if groups is not last:
            grouping, (centre, covariance) = groups.grouping, groups.effect_moments()
            (n, size), root = centre.shape, np.linalg.cholesky(covariance)
            df, n_steps = 8 + 2 * size, 4 + size
            if last is None:
                t, log_ratio = np.zeros((n, size)), np.full(n, -np.inf)
            else:
                log_ratio = given(t)[1]
        for _ in range(n_steps * (2 if last is None else 1)):
            proposal = rng.standard_normal((n, size)) * np.sqrt(df / rng.chisquare(df, (n, 1)))
            proposed = given(proposal)[1]
            moves = proposed + rng.standard_exponential(n) > log_ratio
            t[moves], log_ratio[moves] = proposal[moves], proposed[moves]
        last = groups
        yield draw_on_grid(groups.theta, given(t)[0], 1, rng)[:, 0]
