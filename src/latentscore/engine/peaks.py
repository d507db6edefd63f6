"""MAP, WLE and ML scores: the highest peak of each person's function.

With guessing there can be several. Each dimension is then scanned in turn, with the others at the
best estimate so far, and Newton steps climb from every peak that could be higher.
"""

from collections.abc import Iterator
from functools import partial

import numpy as np
from scipy.integrate import cumulative_simpson

from latentscore.engine.bifactor_nodes import mode_frames
from latentscore.engine.blocks import Block
from latentscore.engine.layout import Layout
from latentscore.engine.modes import FLAT_PRECISION, Likelihoods, Modes, find_modes, inverse
from latentscore.model import Model

_STEPS = 2.5 * np.sinh(np.linspace(-2.2, 2.2, 71))  # in prior SDs, from 0.16 apart up to 11
_INTEGRAL = cumulative_simpson(np.eye(len(_STEPS)), x=_STEPS, axis=0, initial=0)
_INFINITE_VARIANCE = 1e6
_MOST_PEAKS = 3
_NUDGE = 1e-4  # of θ, for a second derivative
_HIDDEN_HEIGHT = 8.0  # how far a narrow peak may rise above the scanned points beside it


def point_estimates(
    block: Block,
    model: Model,
    layout: Layout,
    latent_class: int,
    method: str,
    near: np.ndarray | None,
) -> tuple[np.ndarray, np.ndarray]:
    """Each cell's estimate and covariance, infinite or NaN where the answers do not bound it."""
    # Newton's last step squares the error that is left; the steps of WLE only shrink it.
    tolerance = 1e-12 if method == "wle" else 1e-10
    if layout.pieces:
        frames = mode_frames(block, model, layout, method, tolerance, near)
        theta, covariances = frames.centres, frames.covariances(layout.general)
    else:
        if layout.is_concave or near is not None:
            modes = find_modes(block, model, layout, latent_class, method, tolerance, near)
        else:
            modes = _highest_modes(block, model, layout, latent_class, method, tolerance)
        theta, covariances = modes.theta, modes.covariances()
    if method != "map":
        start = model.latent_mean(block.rows.patterns, latent_class)[block.rows.cell_pattern]
        _mark_undetermined(theta, covariances, start)
    return theta, covariances


def _mark_undetermined(modes: np.ndarray, covariances: np.ndarray, start: np.ndarray) -> None:
    """Where the variance is enormous: infinite if the answers pushed θ away, else unknown."""
    variances = np.einsum("nii->ni", covariances)
    undetermined = ~(variances < _INFINITE_VARIANCE)
    pushed = undetermined & ((variances < 0.2 / FLAT_PRECISION) | (np.abs(modes - start) > 3))
    modes[pushed] = np.copysign(np.inf, (modes - start)[pushed])
    modes[undetermined & ~pushed] = variances[undetermined & ~pushed] = np.nan
    variances[pushed] = np.inf


class _Surface:
    """What a method maximises, for each cell of a block."""

    def __init__(
        self, block: Block, model: Model, layout: Layout, latent_class: int, method: str
    ) -> None:
        rows, self._class, self._method = block.rows, latent_class, method
        design, first = rows.patterns[rows.cell_pattern], rows.cell_start[:-1]
        self._likelihoods = Likelihoods(model, layout, block.answers, first, design)
        self._mean, root = (f(design, latent_class) for f in (model.latent_mean, model.latent_root))
        self._spread, self._whitener = np.linalg.norm(root, axis=2), inverse(root)
        self._model, self._codes = model, rows.codes[first]
        self._shares_line = layout.plan.shares_grid and root.shape[1] == 1 and design.shape[1] == 1
        self._shares_line &= not block.is_sparse

    def line(self, d: int) -> np.ndarray:
        """(steps, cells) values of one dimension."""
        return self._mean[:, d] + np.outer(_STEPS, self._spread[:, d])

    def at(self, theta: np.ndarray, with_warm: bool = False) -> tuple[np.ndarray, np.ndarray]:
        """The height without Warm's weight, which is only known by its log's gradient; and that."""
        here = self._likelihoods.at(theta, self._class, with_warm)
        height, pull = here.loglik, np.zeros_like(theta)
        if self._method == "map":
            z = np.einsum("nij,nj->ni", self._whitener, theta - self._mean)
            height = height - np.square(z).sum(axis=1) / 2
        if with_warm:
            inner = inverse(here.expected + FLAT_PRECISION * np.eye(theta.shape[1]))
            pull = 0.5 * np.einsum("nij,nijk->nk", inner, here.warm)
        return height, pull

    def scan(self, theta: np.ndarray, d: int) -> tuple[np.ndarray, np.ndarray]:
        """The heights along a `line` through θ, and the part of them that is Warm's log weight."""
        line = self.line(d)
        heights, pulls = (
            self._by_tables(line[:, 0]) if self._shares_line else self._by_steps(theta, d)
        )
        weights = _INTEGRAL @ pulls * self._spread[:, d] if pulls.any() else pulls
        return heights + weights, weights

    def _by_steps(self, theta: np.ndarray, d: int) -> np.ndarray:
        points, found = theta.copy(), []
        for values in self.line(d):
            points[:, d] = values
            height, pull = self.at(points, self._method == "wle")
            found.append((height, pull[:, d]))
        return np.swapaxes(found, 0, 1)

    def _by_tables(self, line: np.ndarray) -> np.ndarray:
        """The same from the items' curves, which is far quicker where everyone has the same."""
        curves, theta = self._model.curves, np.add.outer([0, -_NUDGE, _NUDGE], line)
        heights, information, warm = np.zeros((3, len(line), len(self._codes)))
        for batch in curves.batches(theta.size):
            curve = curves.curve(batch, theta.reshape(1, 1, -1, 1), np.ones((1, 1)), [self._class])
            logs, scores, slopes = (
                np.moveaxis(table.reshape(*table.shape[:2], *theta.shape), 2, 0).swapaxes(2, 3)
                for table in (curve.log_density(curve.support), *curve.scores, curve.probabilities)
            )
            codes, slopes = self._codes[:, batch].T, slopes * scores
            for category, own in enumerate(logs[0]):
                heights += own @ (codes == category)
            if self._method == "wle":
                bends, seen = (slopes[2] - slopes[1]) / (2 * _NUDGE), (codes >= 0) * 1.0
                information += (slopes[0] * scores[0]).sum(axis=0) @ seen
                warm += (bends * scores[0]).sum(axis=0) @ seen
        heights -= (self._method == "map") * _STEPS[:, None] ** 2 / 2
        return np.array([heights, 0.5 * warm / (information + FLAT_PRECISION)])


def _highest_modes(
    block: Block, model: Model, layout: Layout, latent_class: int, method: str, tolerance: float
) -> Modes:
    climb = partial(
        find_modes,
        model=model,
        layout=layout,
        latent_class=latent_class,
        method=method,
        tolerance=tolerance,
    )
    best, surface = climb(block), _Surface(block, model, layout, latent_class, method)
    for d in range(layout.n_dimensions):
        line, (heights, weights) = surface.line(d), surface.scan(best.theta, d)
        height = surface.at(best.theta)[0] + _between(line, weights, best.theta[:, d])
        for steps, is_peak in _peaks(heights):
            start = best.theta.copy()
            start[:, d] = np.take_along_axis(line, steps[None], 0)[0]
            is_elsewhere = abs((line < best.theta[:, d]).sum(axis=0) - 0.5 - steps) > 1
            may_win = np.take_along_axis(heights, steps[None], 0)[0] > height - _HIDDEN_HEIGHT
            if not len(cells := np.flatnonzero(is_peak & is_elsewhere & may_win)):
                continue
            rival = climb(block.unmerged(block.rows.cell_start[cells]), start=start[cells])
            start[cells] = rival.theta
            reached = surface.at(start)[0] + _between(line, weights, start[:, d])
            wins = reached[cells] > height[cells]
            for whole, part in zip((*best, height), (*rival, reached[cells]), strict=True):
                whole[cells[wins]] = part[wins]
    return best


def _peaks(heights: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Each cell's highest peaks in turn: the step, and whether it has so many."""
    padded = np.pad(heights, [(1, 1), (0, 0)], constant_values=-np.inf)
    is_peak = (heights > padded[:-2]) & (heights >= padded[2:])
    left, cells = np.where(is_peak, heights, -np.inf).T.copy(), np.arange(heights.shape[1])
    for _ in range(min(is_peak.sum(axis=0).max(), _MOST_PEAKS)):
        steps = left.argmax(axis=1)
        yield steps, left[cells, steps] > -np.inf
        left[cells, steps] = -np.inf


def _between(line: np.ndarray, values: np.ndarray, at: np.ndarray) -> np.ndarray:
    """Each cell's values, interpolated along its line."""
    ends = (line[1:-1] < at).sum(axis=0) + np.array([[0], [1]])
    (low, high), (first, last) = (np.take_along_axis(part, ends, 0) for part in (line, values))
    return first + np.clip((at - low) / (high - low), 0, 1) * (last - first)
