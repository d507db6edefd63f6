"""Nodes for expectations over the population, which people with any covariates can share."""

from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import ndtri, softmax

from latentscore.model import Model, Population

NUMBERS_PER_CHUNK = 2**20
_MOST_GRID_NODES = 12_000
_QUASI_RANDOM_NODES = 8192
_MOST_STRATA = 48


class SharedNodes(NamedTuple):
    theta: np.ndarray  # (1, classes, nodes, dimensions)
    log_volume: np.ndarray  # (nodes,): the room that each node stands for

    @property
    def size(self) -> int:
        return self.theta[..., 0].size

    def prior(self, model: Model, design: np.ndarray) -> np.ndarray:
        """Probabilities with shape (people, classes, nodes); one row if all have the same."""
        if not model.table.column[model.table.of_item(-1)].any():
            design = design[:1]
        within = softmax(model.log_prior(self.theta, design) + self.log_volume, axis=-1)
        return within * model.class_probabilities(design)[..., None]


def shared_nodes(model: Model, design: np.ndarray) -> SharedNodes:
    """A grid fine enough for any posterior, or quasi-random nodes if that would be too large."""
    size = len(model.dimensions)
    if not model.table.column.any():
        design = design[:1]
    _, centres, covariances = Population.over(model, design)
    roots = np.linalg.cholesky(covariances)

    def placed(z: np.ndarray) -> np.ndarray:
        return (centres[:, None] + z @ roots.swapaxes(1, 2))[None]

    # All of this is in units of the population, in which the dimensions are uncorrelated.
    reach, precision = 0.0, np.zeros(size)
    typical = design.mean(axis=0, keepdims=True)
    information = model.curves.information(placed(quasi_random(size, 64)), typical)[0]
    for c, root in enumerate(roots):
        whiten = np.linalg.inv(root)
        shifts = np.linalg.norm((model.latent_mean(design, c) - centres[c]) @ whiten.T, axis=1)
        own = whiten @ model.latent_root(design, c)
        widths = np.linalg.norm(own, axis=2).max(axis=1)
        reach = max(reach, (shifts + (7.5 if size == 1 else 5.5) * widths).max())
        sharpest = np.einsum("ji,qjk,ki->qi", root, information[c], root).max(axis=0)
        precision = np.maximum(precision, sharpest + np.einsum("nii->ni", own).min(axis=0) ** -2)
    if model.shape is not None:  # its tails are longer, and its peak is sharper
        reach += np.abs(model.shape.from_normal(np.array([-6, 6]))).max() - 6
        precision = precision + model.shape.sds.min() ** -2
    spacing = np.minimum((0.5 + 0.25 * size) / np.sqrt(precision), 0.6)
    counts = np.minimum(np.ceil(reach / spacing), _MOST_GRID_NODES / 2 - 1)
    if (2 * counts + 1).prod() > _MOST_GRID_NODES * min(size, 2):
        z = quasi_random(size, _QUASI_RANDOM_NODES)
        return SharedNodes(placed(z), (z**2).sum(axis=1) / 2)
    axes = [np.linspace(-reach, reach, 2 * int(count) + 1) for count in counts]
    z = np.stack(np.meshgrid(*axes), axis=-1).reshape(-1, size)
    z = z[np.linalg.norm(z, axis=1) <= 1.0001 * reach]
    return SharedNodes(placed(z), np.zeros(len(z)))


@lru_cache(maxsize=16)
def quasi_random(n_dimensions: int, n_points: int) -> np.ndarray:
    """Standard normal (points, dimensions), with exact moments up to the third."""
    from scipy.stats import qmc

    half = ndtri(qmc.Sobol(n_dimensions, seed=0).random(n_points // 2) + 2.0**-31).T
    half = np.linalg.solve(np.linalg.cholesky(half @ half.T / half.shape[1]), half).T
    return np.vstack([half, -half])


def equally_likely(n_dimensions: int, n_points: int) -> np.ndarray:
    """Standard normal (points, dimensions), whose values on each axis are evenly spaced quantiles.

    They suit a function with a kink, such as an absolute value, better than `quasi_random`.
    """
    from scipy.stats import qmc

    return ndtri(qmc.Sobol(n_dimensions, scramble=False).random(n_points) + 0.5 / n_points)


def strata(design: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A few design rows that stand for all, and each row's number among them.

    They serve averages that are smooth in the covariates, and are exact if there are few patterns.
    """
    first, pattern = distinct(design)
    if len(first) <= _MOST_STRATA:
        return design[first], pattern
    # Split the widest stratum at its mean, which does not depend on the order of the rows.
    points, mass = design[first], np.bincount(pattern, weights)

    def described(members: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        centre = np.average(points[members], axis=0, weights=mass[members])
        return members, centre, mass[members] @ np.square(points[members] - centre)

    found = [described(np.arange(len(points)))]
    while len(found) < _MOST_STRATA:
        members, centre, spread = found.pop(int(np.argmax([each[2].max() for each in found])))
        low = points[members, spread.argmax()] < centre[spread.argmax()]
        if low.all() or not low.any():  # what is left differs by rounding only
            found.append((members, centre, spread))
            break
        found += [described(members[low]), described(members[~low])]
    stratum = np.empty(len(points), np.intp)
    for number, (members, _, _) in enumerate(found):
        stratum[members] = number
    return np.array([centre for _, centre, _ in found]), stratum[pattern]


def distinct(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The position of each distinct row's first use, and each row's number among them."""
    numbers = np.zeros(len(rows), np.int64)
    for column in rows.T:
        codes, values = pd.factorize(column)
        numbers = pd.factorize(numbers * len(values) + codes)[0]
    return np.unique(numbers, return_index=True)[1], numbers


def chunks(n: int, numbers_per_row: int) -> Iterator[slice]:
    """Slices of rows that keep working arrays small."""
    step = max(NUMBERS_PER_CHUNK // numbers_per_row, 1)
    return (slice(start, start + step) for start in range(0, n, step))
