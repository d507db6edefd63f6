"""Joint posterior draws for the rows of a group."""

import numpy as np

from latentscore.engine.groups import GroupPosteriors
from latentscore.score.grid_draws import draw_on_grid


def draw_in_groups(groups: GroupPosteriors, n_draws: int, rng: np.random.Generator) -> np.ndarray:
    """(draws, rows) values of θ: a group's effects first, and then each row given them.

    The effects come from an independence sampler with a t proposal, as in `plausible._Chain`.
    """
    grouping, (centre, covariance) = groups.grouping, groups.effect_moments()
    (n, size), root = centre.shape, np.linalg.cholesky(covariance)
    df, n_steps = 8 + 2 * size, 4 + size

    def given(z: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each row's posterior on the grid, up to a constant, and the log of its message."""
        mass = groups.log_joint(slice(None), z[grouping.of_row, None])[:, 0]
        peak = mass.max(axis=1)
        mass = np.exp(np.maximum(mass - peak[:, None], -100.0))
        return mass, peak + np.log(mass.sum(axis=1))

    z, log_ratio, draws = centre.copy(), np.full(n, -np.inf), []
    for step in range((n_draws + 1) * n_steps):
        t = rng.standard_normal((n, size)) * np.sqrt(df / rng.chisquare(df, (n, 1)))
        proposal = centre + np.einsum("nij,nj->ni", root, t)
        proposed = grouping.sums(given(proposal)[1]) - (proposal**2).sum(axis=1) / 2
        proposed += 0.5 * (df + size) * np.log1p((t**2).sum(axis=1) / df)
        moves = proposed + rng.standard_exponential(n) > log_ratio
        z[moves], log_ratio[moves] = proposal[moves], proposed[moves]
        if step > n_steps and (step + 1) % n_steps == 0:
            draws.append(draw_on_grid(groups.theta, given(z)[0], 1, rng)[:, 0])
    return np.array(draws)
