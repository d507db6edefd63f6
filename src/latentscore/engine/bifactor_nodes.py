"""Nodes for a bifactor model. All groups have the same ones for the general factor.

A *band* is the nodes of one group with the same value of the general factor.
"""

from typing import NamedTuple

import numpy as np

from latentscore.data.coded import Coded
from latentscore.engine.blocks import Block
from latentscore.engine.kernels.arrays import Nodes
from latentscore.engine.layout import Layout, Piece
from latentscore.engine.modes import FLAT_PRECISION, Likelihoods, NewtonStep, Walkers, climb
from latentscore.engine.points import hermite_points, lattice_points
from latentscore.engine.rules import Adaptive, Grid
from latentscore.model import Kind, Model
from latentscore.model.bifactor import groups_mimic_general

# Gauss-Hermite points for the general factor and, in whole vectors, for a group's, by level.
_POINTS = ((4, 8), (7, 8), (11, 16), (16, 24), (32, 40))
_EXACT_POINTS = (3, 8)
# What a grid must cover, in SDs of any posterior, and of the prior, which is their average.
_REACH, _PRIOR_REACH = 3.0, 5.2


class Frames(NamedTuple):
    """For each row or for all: general = centre + sd × z₀, group = centre + lean × z₀ + sd × z₁.

    Arrays are (rows, dimensions), and the general factor's lean is 0.
    """

    centres: np.ndarray
    sds: np.ndarray
    leans: np.ndarray

    def of(self, piece: Piece) -> tuple[np.ndarray, np.ndarray]:
        """The centres and roots of the piece's two dimensions."""
        own, roots = list(piece.group.dimensions), np.zeros((len(self.centres), 1, 2, 2))
        roots[:, 0, [0, 1], [0, 1]], roots[:, 0, 1, 0] = self.sds[:, own], self.leans[:, own[1]]
        return np.ascontiguousarray(self.centres[:, None, own]), roots

    def at(self, z: np.ndarray, general: int) -> np.ndarray:
        return self.centres + self.sds * z + self.leans * z[:, [general]]

    def covariances(self, general: int) -> np.ndarray:
        is_general = np.arange(self.sds.shape[1]) == general
        shared = self.leans + self.sds * is_general
        matrices = shared[:, :, None] * shared[:, None]
        np.einsum("ndd->nd", matrices)[:] += (self.sds * ~is_general) ** 2
        return matrices

    @classmethod
    def from_moments(
        cls, means: np.ndarray, variances: np.ndarray, with_general: np.ndarray, general: int
    ) -> "Frames":
        leans = np.where(np.arange(means.shape[1]) == general, 0.0, with_general)
        leans /= np.sqrt(variances[:, [general]])
        return cls(means, np.sqrt(np.maximum(variances - leans**2, 1e-12 * variances)), leans)


class BandedNodes(NamedTuple):
    frames: Frames
    points: np.ndarray
    log_weights: np.ndarray
    n_bands: int
    per_row: bool

    @classmethod
    def on_grid(cls, grid: Grid, model: Model, general: int) -> "BandedNodes":
        """A grid's second axis is in each group's own baseline SDs."""
        axis = (np.arange(len(model.dimensions)) != general).astype(int)
        origins, units = _group_scales(model, general)
        centres, sds = origins + units * grid.low[:, axis], units * grid.spacing[:, axis]
        return cls(Frames(centres, sds, 0 * sds), *lattice_points(grid.shape), grid.shape[0], False)

    @classmethod
    def around(cls, frames: Frames, rule: Adaptive) -> "BandedNodes":
        counts = _EXACT_POINTS if rule.is_exact else _POINTS[rule.level]
        return cls(frames, *hermite_points(*counts), counts[0], True)

    def of(self, piece: Piece, tilts: np.ndarray) -> Nodes:
        band, placed = len(self.log_weights) // self.n_bands, self.frames.of(piece)
        return Nodes(
            self.points, self.log_weights, *placed, self.per_row, band, self.n_bands, tilts=tilts
        )

    def general_values(self, general: int) -> np.ndarray:
        z = self.points[0].reshape(self.n_bands, -1)[:, 0]
        return self.frames.centres[:, [general]] + self.frames.sds[:, [general]] * z

    def general_log_prior(self, model: Model, design: np.ndarray, general: int) -> np.ndarray:
        """With the rule's weights, for each row of the design."""
        mean, sd = (f(design)[:, [general]] for f in (model.latent_mean, model.latent_sds))
        logs = np.log(self.frames.sds[:, [general]] / sd / np.sqrt(2 * np.pi))
        logs = logs - np.square((self.general_values(general) - mean) / sd) / 2
        if self.per_row:
            logs += hermite_points(self.n_bands)[1].ravel()[: self.n_bands]
        return logs


class GridNeeds:
    """Gathers the `extent` of a grid's two axes, one dimension after the other."""

    def __init__(self, model: Model, patterns: np.ndarray, general: int) -> None:
        self._general, self._scales = general, _group_scales(model, general)
        self._prior = model.latent_mean(patterns), model.latent_sds(patterns)
        self.extent = np.full((3, 1, 2), -np.inf)

    def add(self, d: int, means: np.ndarray, variances: np.ndarray, precision: float) -> None:
        (origin, unit), (mean, sd) = (part[d] for part in self._scales), self._prior
        centres = np.append(means, mean[:, d]) - origin
        reach = np.append(_REACH * np.sqrt(abs(variances)), _PRIOR_REACH * sd[:, d])
        own = (reach - centres).max() / unit, (reach + centres).max() / unit, precision * unit**2
        axis = self.extent[:, 0, int(d != self._general)]
        np.maximum(axis, own, out=axis)


def _group_scales(model: Model, general: int) -> tuple[np.ndarray, np.ndarray]:
    """The baseline means and SDs; 0 and 1 for the general factor."""
    table, is_group = model.table, np.arange(len(model.dimensions)) != general
    means, log_variances = (
        model.values[table.is_baseline(kind)] * is_group for kind in (Kind.MEAN, Kind.LOG_VARIANCE)
    )
    return means, np.exp(log_variances / 2)


def piece_likelihoods(
    model: Model, layout: Layout, answers: Coded, design: np.ndarray
) -> list[Likelihoods]:
    everyone = np.arange(len(design))
    return [
        Likelihoods(piece.group.of(model), piece.layout, piece.answers(answers), everyone, design)
        for piece in layout.pieces
    ]


def mode_frames(
    block: Block,
    model: Model,
    layout: Layout,
    method: str = "map",
    tolerance: float = 1e-6,
    start: np.ndarray | None = None,
) -> Frames:
    """As `find_modes`, with Newton steps that eliminate the groups one by one."""
    design = block.rows.patterns[block.rows.cell_pattern]
    mean, spread = model.latent_mean(design), model.latent_sds(design)
    prior = spread**-2.0 if method == "map" else np.full_like(mean, FLAT_PRECISION)
    if method != "map" and groups_mimic_general(model, layout.general):
        prior[:, layout.general] = 1.0  # it picks one of the points that fit equally well

    def likelihoods_of(cells: np.ndarray) -> list[Likelihoods]:
        return piece_likelihoods(model, layout, block.answers.take(cells), design[cells])

    def newton(walkers: Walkers, likelihoods: list[Likelihoods]) -> NewtonStep:
        apart, precision = walkers.root * walkers.place, prior[walkers.cells]
        theta, pull = walkers.mean + apart, -precision * apart
        here, step, gain = _newton_step(theta, pull, precision, layout, likelihoods, method)
        return NewtonStep(step / walkers.root, gain, (here.sds, here.leans))

    walkers = Walkers.starting(mean, spread, None if start is None else (start - mean) / spread)
    tolerance = np.inf if layout.plan.is_normal else tolerance  # one step is then exact
    places, sds, leans = climb(walkers, likelihoods_of, newton, tolerance, method == "wle")
    return Frames(mean + spread * places, sds, leans)


def _newton_step(
    theta: np.ndarray,
    gradient: np.ndarray,
    precision: np.ndarray,
    layout: Layout,
    likelihoods: list[Likelihoods],
    method: str,
) -> tuple[Frames, np.ndarray, np.ndarray]:
    """The curvature at θ, the step and its gain, from the prior's gradient and precision."""
    pairs = [list(piece.group.dimensions) for piece in layout.pieces]
    general, slopes, warms = layout.general, np.zeros_like(theta), []
    for pair, each in zip(pairs, likelihoods, strict=True):
        # With guessing the observed curvature may bend upwards, and Fisher's never does.
        is_expected = method == "wle" or not layout.is_concave
        here, group = each.at(theta[:, pair], expected=is_expected), pair[1]
        bend = here.expected if is_expected else here.observed
        gradient[:, pair] += here.gradient
        precision[:, group] += bend[:, 1, 1]
        slopes[:, group] = -bend[:, 0, 1] / precision[:, group]
        precision[:, general] += np.maximum(bend[:, 0, 0] + slopes[:, group] * bend[:, 0, 1], 0)
        warms.append(here.warm)
    sds = precision**-0.5
    frames = Frames(theta, sds, slopes * sds[:, [general]])
    for piece, pair, warm in (
        zip(layout.pieces, pairs, warms, strict=True) if method == "wle" else ()
    ):
        root = frames.of(piece)[1][:, 0]
        gradient[:, pair] += 0.5 * np.einsum("nij,nijk->nk", root @ root.swapaxes(1, 2), warm)
    gradient[:, general] += (slopes * gradient).sum(axis=1)
    z = gradient * sds
    return frames, frames.at(z, general) - theta, (z * z).sum(axis=1)
