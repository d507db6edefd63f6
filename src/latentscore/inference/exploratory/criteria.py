"""Criteria for simple loadings, and the rotation that is best by each.

Loadings have shape (..., items, factors). No criterion uses Kaiser's normalisation.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

_GEOMIN_OFFSET = 0.01
_MOST_STEPS, _TOLERANCE = 2000, 1e-6

Measured = tuple[np.ndarray, np.ndarray]
"""Terms whose sum over the last two axes is to be small, and the gradient of that sum."""


def _quartimin(loadings: np.ndarray) -> Measured:
    squares = loadings**2
    others = squares @ (1 - np.eye(loadings.shape[-1]))
    return squares * others / 4, loadings * others


def _geomin(loadings: np.ndarray) -> Measured:
    squares = loadings**2 + _GEOMIN_OFFSET
    means = np.exp(np.log(squares).mean(axis=-1, keepdims=True))
    return means, 2 / loadings.shape[-1] * loadings / squares * means


def _varimax(loadings: np.ndarray) -> Measured:
    apart = loadings**2 - (loadings**2).mean(axis=-2, keepdims=True)
    return -(apart**2) / 4, -loadings * apart


def _biquartimin(loadings: np.ndarray) -> Measured:
    """Jennrich and Bentler's (2011): quartimin of all factors but the first."""
    return _quartimin(loadings * (np.arange(loadings.shape[-1]) > 0))


def _principal(loadings: np.ndarray) -> Measured:
    """Each factor explains as much as it can of what the earlier ones leave."""
    weighted = loadings * np.arange(loadings.shape[-1])
    return weighted * loadings / 2, weighted


class Criterion(NamedTuple):
    measure: Callable[[np.ndarray], Measured]
    is_oblique: bool = False
    n_general: int = 0  # factors that keep their place at the front

    def conditions(self, loadings: np.ndarray, correlations: np.ndarray) -> np.ndarray:
        """A square matrix, which is 0 off its diagonal where no small turn does better."""
        turned = loadings.T @ self.measure(loadings)[1]
        return turned @ np.linalg.inv(correlations) if self.is_oblique else turned - turned.T

    def best_axes(self, loadings: np.ndarray, n_starts: int = 50) -> np.ndarray:
        """The new factors as rows of weights on the old, which must be uncorrelated.

        The largest comes first, and each points the way of its large loadings.
        """
        size = loadings.shape[1]
        principal = np.linalg.svd(loadings, full_matrices=False)[2]
        principal *= _signs(loadings @ principal.T)[:, None]
        if self.measure is _principal or size == 1:
            return principal
        turns = np.linalg.qr(np.random.default_rng(0).normal(size=(n_starts, size, size)))[0]
        turns[0] = np.eye(size)
        axes = self._descend(loadings, turns @ principal)
        rotated = loadings @ np.linalg.inv(axes)
        sizes = explained(rotated, axes @ axes.T)
        sizes[: self.n_general] = np.inf
        return (axes * _signs(rotated)[:, None])[np.argsort(-sizes, kind="stable")]

    def _descend(self, loadings: np.ndarray, axes: np.ndarray) -> np.ndarray:
        """Jennrich's gradient projection from all starts at once; the best of their ends."""
        values, slopes = self._at(loadings, axes)
        lengths, going = np.full(len(axes), 1.0), np.arange(len(axes))
        for _ in range(_MOST_STEPS):
            steepness = _dots(slopes[going], slopes[going])
            is_far = (steepness > _TOLERANCE**2) & (lengths[going] > 1e-9)
            if not len(going := going[is_far]):
                break
            trial = self._allowed(axes[going] - lengths[going, None, None] * slopes[going])
            value, slope = self._at(loadings, trial)
            falls = value < values[going] - 1e-4 * lengths[going] * steepness[is_far]
            step, change = trial - axes[going], slope - slopes[going]
            # Barzilai and Borwein's step length.
            secant = np.abs(_dots(step, change)) / (_dots(change, change) + 1e-300)
            lengths[going] = np.where(falls, np.clip(secant, 1e-4, 100), lengths[going] / 3)
            for whole, part in ((axes, trial), (values, value), (slopes, slope)):
                whole[going[falls]] = part[falls]
        return axes[values.argmin()]

    def _at(self, loadings: np.ndarray, axes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The criterion, and its slope among the axes that are allowed."""
        inverse = np.linalg.inv(axes) if self.is_oblique else axes.swapaxes(1, 2)
        rotated = loadings @ inverse
        terms, gradient = self.measure(rotated)
        turned = rotated.swapaxes(1, 2) @ gradient
        if self.is_oblique:
            slopes = -turned @ inverse.swapaxes(1, 2)
            slopes -= axes * (axes * slopes).sum(axis=2, keepdims=True)
        else:
            slopes = (turned.swapaxes(1, 2) - turned) @ axes / 2
        return terms.sum(axis=(1, 2)), slopes

    def _allowed(self, axes: np.ndarray) -> np.ndarray:
        if self.is_oblique:
            return axes / np.linalg.norm(axes, axis=2, keepdims=True)
        left, _, right = np.linalg.svd(axes)
        return left @ right


CRITERIA = {
    "oblimin": Criterion(_quartimin, is_oblique=True),
    "geomin": Criterion(_geomin, is_oblique=True),
    "varimax": Criterion(_varimax),
    "bifactor": Criterion(_biquartimin, n_general=1),
    None: Criterion(_principal),
}


def explained(loadings: np.ndarray, correlations: np.ndarray) -> np.ndarray:
    """Each factor's part of the items' common variance."""
    return (loadings * (loadings @ correlations)).sum(axis=0)


def _signs(loadings: np.ndarray) -> np.ndarray:
    return np.where((loadings**3).sum(axis=0) < 0, -1.0, 1.0)


def _dots(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    return np.einsum("sij,sij->s", left, right)
