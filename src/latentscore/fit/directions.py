"""Which way to step: L-BFGS around an EM step, or around a Newton step if one is at hand."""

import math

import numpy as np
from scipy.linalg import lapack

from latentscore.engine.kernels.steps import SMALL_PIVOT, factor_tiles, quasi_newton_direction
from latentscore.fit.problem import Problem
from latentscore.model.constraints import Tiles

_MEMORY = 30  # steps
_LIFE_OF_INFORMATION = 8
_DAMPING = 0.25  # a step without curvature is one over this, in usual sizes
_LEAST_CURVATURE, _LEAST_INFORMATION = 1e-9, 1e-3
_LARGE_TILE = 64


def _factor(tiles: np.ndarray, halves: np.ndarray, ridge: np.ndarray, factors: np.ndarray) -> None:
    """As `factor_tiles`. LAPACK is far quicker on a large tile, but cannot raise its pivots."""
    done = []
    for b in np.flatnonzero(tiles["size"] > _LARGE_TILE):
        first, size, offset = tiles[b]
        entries, own = slice(offset, offset + size**2), ridge[first : first + size]
        half = halves[entries].reshape(size, size)
        root, failed = lapack.dpotrf(half + half.T + np.diag(own), lower=True)
        if not failed and (root.diagonal() ** 2 - own > SMALL_PIVOT * 2 * half.diagonal()).all():
            factors[entries] = root.ravel()
            done.append(b)
    factor_tiles(np.delete(tiles, done) if done else tiles, halves, ridge, factors)


class Directions:
    def __init__(self, problem: Problem) -> None:
        self._problem, self._tiles, usual = problem, problem.parameters.tiles, problem.sizes.usual
        self._steps, self._changes = np.zeros((2, _MEMORY, len(usual)))
        self._factors, self._scratch = np.zeros(self._tiles.n_entries), np.zeros(_MEMORY)
        self._damping, self._least = _DAMPING / usual, _LEAST_CURVATURE / usual**2
        self._newton: tuple[np.ndarray, ...] | None = None
        self._n_pairs = 0

    @property
    def needs_curvature(self) -> bool:
        return self._newton is None

    def use_information(self, information: np.ndarray) -> None:
        """Take the next few steps around this estimate of the observed information."""
        size, held = len(information), self._problem.held
        half = information / 2
        half[held] = half[:, held] = 0.0
        half[held, held] = 1.0
        tile, factors = Tiles(np.array([size])).records, np.zeros(size * size)
        _factor(tile, half.ravel(), _LEAST_INFORMATION / self._problem.sizes.usual**2, factors)
        self._newton, self._n_pairs = (tile, factors, held[:0], np.zeros((0, size))), 0

    def remember(self, step: np.ndarray, change: np.ndarray) -> None:
        """Learn from a step and the fall in the gradient along it."""
        if (bend := step @ change) > 0:
            slot, scale = self._n_pairs % _MEMORY, 1 / math.sqrt(bend)
            self._steps[slot], self._changes[slot] = step * scale, change * scale
            self._n_pairs += 1
        if self._n_pairs >= _LIFE_OF_INFORMATION:
            self._newton = None

    def forget(self) -> None:
        self._newton, self._n_pairs = None, 0

    def at(self, tangents: np.ndarray, gradient: np.ndarray, curvature: np.ndarray) -> np.ndarray:
        problem, tiles = self._problem, self._tiles.records
        # Damping by the gradient keeps steps short where curvature is scarce, and fades with it.
        _factor(tiles, curvature, self._damping * np.abs(gradient) + self._least, self._factors)
        around = self._newton or (tiles, self._factors, problem.held, tangents)
        direction = gradient.copy()
        memory = (self._steps, self._changes, self._n_pairs, self._scratch)
        quasi_newton_direction(*around, *memory, direction)  # type: ignore[call-arg]
        return direction

    def is_flat(self) -> np.ndarray:
        """Parameters without curvature, given the earlier ones of their tile."""
        return self._factors[self._tiles.diagonal] ** 2 < self._problem.sizes.flat
