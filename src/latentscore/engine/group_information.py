"""Louis's identity for rows in groups.

Given a group's effects z its rows are independent. So the variance of its score is the sum of the
rows' variances given z, plus the variance over z of their summed means. A row's score is a linear
function of a few *features*: the polynomials in θ of `kernels/louis.py` for the items, and its
slots' scores for the latent distribution.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from latentscore.engine.groups import FIRST_EFFECT_SLOT, VARIANCE_SLOT, GroupPosteriors


class _Features(NamedTuple):
    means: np.ndarray  # (rows, nodes of z, features)
    bend: np.ndarray  # (rows, features, features): the slots' curvature less the variance given z


def beyond_the_items(
    groups: GroupPosteriors, item_factors: Callable[[np.ndarray], np.ndarray]
) -> np.ndarray:
    """The observed information in the free parameters, apart from the items' own curvature.

    `item_factors(rows)` has shape (tracked parameters, rows, polynomials), and holds √weight.
    """
    parameters, grouping, slots = groups.layout.parameters, groups.grouping, groups.routes.slots
    size, n_nodes = len(parameters), groups.shares.shape[1]
    matrix, unfinished = np.zeros((size, size)), np.zeros((n_nodes, size))
    latent = groups.latent_design * np.sqrt(groups.block.rows.weights)
    for rows in groups.chunks(n_nodes * size):
        factors = item_factors(rows)
        n_polynomials, own = factors.shape[2], grouping.of_row[rows]
        means, bend = _features(groups, rows, n_polynomials)
        factors = np.pad(factors, [(0, 0), (0, 0), (0, len(bend[0]) - n_polynomials)])
        factors[range(len(slots)), :, n_polynomials + slots] = latent[:, rows]
        flat = parameters.gather(factors.reshape(len(factors), -1))
        by_row = flat.T.reshape(len(rows), -1, size)
        matrix += flat @ (bend @ by_row).reshape(-1, size)

        starts = np.flatnonzero(np.diff(own, prepend=-1))
        sums = np.add.reduceat(means @ by_row, starts)
        sums[0] += unfinished
        goes_on = rows[-1] != grouping.order[grouping.starts[own[-1] + 1] - 1]
        unfinished, done = sums[-1] * goes_on, slice(len(starts) - goes_on)
        sums, shares = sums[done], groups.shares[own[starts[done]]]
        apart = ((sums - shares[:, None] @ sums) * np.sqrt(shares)[..., None]).reshape(-1, size)
        matrix -= apart.T @ apart
    return (matrix + matrix.T) / 2


def _features(groups: GroupPosteriors, rows: np.ndarray, n_polynomials: int) -> _Features:
    own, n = groups.grouping.of_row[rows], len(rows)
    z, shares = groups.z(own), groups.shares[own][..., None]
    sd, precision = np.sqrt(groups.variances[rows, None]), groups.rows.sds[rows, None] ** -2.0
    x = (groups.theta - groups.means[rows, None]) / sd
    basis = np.stack([*_orthonormal(x, groups.densities(rows), n_polynomials), x, x * x], axis=2)
    functions = np.concatenate([basis, basis * x[..., None], basis * basis[..., -1:]], axis=2)
    plain, by_x, by_square = np.split(groups.expectations(rows, functions), 3, axis=2)
    with_x, with_square = by_x - plain * plain[..., -2:-1], by_square - plain * plain[..., -1:]

    # Given z, the residual is sd × x + offset, and each slot's score is quadratic in x.
    offset = groups.means[rows, None] - groups.centres(rows, z)
    regressors = np.concatenate([np.ones_like(shares), np.zeros_like(shares), z], axis=2)
    constant, linear = (regressors * (precision * part)[..., None] for part in (offset, sd))
    quadratic = np.zeros_like(linear)
    constant[..., VARIANCE_SLOT] = (precision * offset**2 - 1) / 2
    linear[..., VARIANCE_SLOT] = precision * sd * offset
    quadratic[..., VARIANCE_SLOT] = precision * sd**2 / 2
    scores = constant + linear * plain[..., -2:-1] + quadratic * plain[..., -1:]

    def averaged(left: np.ndarray, right: np.ndarray) -> np.ndarray:
        return (shares * left).swapaxes(1, 2) @ right

    def with_features(covariances: np.ndarray) -> np.ndarray:
        of_slots = linear * covariances[..., -2:-1] + quadratic * covariances[..., -1:]
        return np.concatenate([covariances[..., :-2], of_slots], axis=2)

    polynomials, items, latent = plain[..., :-2], slice(n_polynomials), slice(n_polynomials, None)
    bend = np.zeros((n, *(n_polynomials + FIRST_EFFECT_SLOT + z.shape[2],) * 2))
    bend[:, items, items] = averaged(polynomials, polynomials) - np.eye(n_polynomials)
    bend[:, latent] -= averaged(linear, with_features(with_x))
    bend[:, latent] -= averaged(quadratic, with_features(with_square))
    bend[:, items, latent] = bend[:, latent, items].swapaxes(1, 2)

    curvature = precision[..., None] * averaged(regressors, regressors)
    curvature[:, VARIANCE_SLOT] = curvature[..., VARIANCE_SLOT] = (shares * scores).sum(axis=1)
    curvature[:, VARIANCE_SLOT, VARIANCE_SLOT] += 0.5
    bend[:, latent, latent] += curvature
    return _Features(np.concatenate([polynomials, scores], axis=2), bend)


def _orthonormal(x: np.ndarray, densities: np.ndarray, count: int) -> list[np.ndarray]:
    """Each row's orthonormal polynomials on the grid, by their three-term recurrence."""
    found = [np.zeros_like(x), np.ones_like(x)]
    while len(found) <= count:
        following = x * found[-1]
        for earlier in found[-2:]:
            following -= np.einsum("ng,ng,ng->n", densities, following, earlier)[:, None] * earlier
        norm = np.sqrt(np.einsum("ng,ng,ng->n", densities, following, following))
        found.append(following / np.where(norm > 1e-6, norm, np.inf)[:, None])
    return found[1:]
