"""Integration rules: an even grid that everyone shares, or nodes centred on each person."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from latentscore.compiled.simd import LANES
from latentscore.engine.answer_keys import scramble
from latentscore.engine.blocks import Block
from latentscore.engine.kernels.arrays import POSTERIOR, Nodes
from latentscore.engine.layout import Layout
from latentscore.engine.modes import find_modes
from latentscore.engine.points import (
    SOBOL_BITS,
    degree_five_points,
    hermite_points,
    lattice_points,
    sobol_points,
)
from latentscore.engine.sweeps import swept
from latentscore.engine.totals import Totals
from latentscore.engine.workspace import aligned_zeros
from latentscore.model import Kind, Model, Row

MOST_GRID_NODES = 8000
# Gauss-Hermite points on each axis, by level; with more dimensions, quasi-random points in all.
_HERMITE_POINTS = {1: (8, 16, 32, 64, 128), 2: (4, 8, 12, 16, 32), 3: (4, 6, 8, 10, 16)}
# For a group's effects. Its general level, along the first axis, is the least normal.
_EFFECT_POINTS: dict[int, list[tuple[int, ...]]] = {
    1: [(8,), (16,), (24,), (40,), (64,), (128,)],
    2: [(4, 4), (9, 6), (12, 8), (16, 12), (24, 16), (40, 28)],
    3: [(4, 3, 3), (8, 4, 4), (10, 6, 6), (14, 8, 8), (18, 12, 12), (24, 16, 16)],
}
_MOST_NESTED_NODES = 1500
_RANDOM_POINTS = (64, 256, 1024, 4096, 16384)
_LEAST_SHARE = 0.01  # of the variance at the mode, in case one node takes all the mass
_TOP_LEVEL = 4
_BANDED_SPACING, _LEAN_SPACING = 1.45, {2: 1.35, 3: 1.45}  # in SDs of the narrowest posterior
_LEAN_REACH, _LEAN_STEEPNESS, _LEAN_DEPTH, _REFINEMENT = 0.88, 1.15, 18.0, 0.78
_MOST_NODES_IN_THREE, _MOST_TABULATED = 50_000, 6_000_000
_PEOPLE_FOR_A_TABLE = {2: 50, 3: 500}  # with fewer, items with DIF are quicker on centred nodes
_MORE_THAN_USUAL = 2  # answers, for which the first grid must do


@dataclass(frozen=True, eq=False)
class Grid:
    """Evenly spaced nodes for each class. The error falls as exp(−2π² SD² / spacing²)."""

    low: np.ndarray  # (classes, dimensions)
    spacing: np.ndarray
    shape: tuple[int, ...]  # the last is a multiple of LANES
    fineness: float = 1.0

    log_weights = 0.0
    is_random = False
    is_rough = False

    @classmethod
    def covering(
        cls, low: np.ndarray, high: np.ndarray, spacing: np.ndarray, fineness: float = 1.0
    ) -> Self:
        counts = np.minimum(((high - low) / spacing).max(axis=0) + 2, 1e6).astype(int)
        counts[-1] += -counts[-1] % LANES
        return cls(low, (high - low) / (counts - 1), tuple(counts.tolist()), fineness)

    @cached_property
    def high(self) -> np.ndarray:
        return self.low + self.spacing * (np.array(self.shape) - 1)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @cached_property
    def theta(self) -> np.ndarray:
        """The nodes, with shape (1, classes, dimensions, nodes)."""
        steps = np.indices(self.shape).reshape(len(self.shape), -1)
        return (self.low[..., None] + self.spacing[..., None] * steps)[None]

    def nodes(self, block: Block, model: Model, layout: Layout) -> Nodes:
        return self._nodes_for(block, layout, layout.is_concave)  # or a window could miss a mode

    def _nodes_for(self, block: Block, layout: Layout, in_windows: bool) -> Nodes:
        nodes = self._nodes
        nodes = nodes if in_windows else nodes._replace(band=self.size // LANES, n_bands=1)
        if layout.plan.shares_grid:
            return nodes
        # The tables of a numeric item depend on the answer, so rows cannot share them.
        centres, roots = (part.repeat(block.n_cells, 0) for part in (nodes.centres, nodes.roots))
        return nodes._replace(centres=centres, roots=roots, per_cell=True)

    @cached_property
    def _nodes(self) -> Nodes:
        roots = self.spacing[None, :, :, None] * np.eye(len(self.shape))
        centres = np.ascontiguousarray(self.low[None])
        band = max(math.prod(self.shape[1:]) // LANES, 1)
        return Nodes(
            *lattice_points(self.shape), centres, roots, False, band, self.size // LANES // band
        )

    def adapted(self, extent: np.ndarray, model: Model, layout: Layout) -> tuple["Rule", bool]:
        """The rule that these posteriors ask for, and whether this one was near enough."""
        low, high = -extent[0], extent[1]
        wanted = self.fineness / np.maximum(np.sqrt(extent[2]), sharpest(model, layout))
        coarseness = (self.spacing / wanted).max()
        width = np.maximum(high - low, 4 * self.spacing)
        uncovered = (np.maximum(self.low - low, high - self.high) / width).max()
        needed = ((width / wanted).max(axis=0) + LANES).prod()
        if coarseness <= 1.25 and uncovered <= 0 and self.size < 1.8 * needed:
            return self, True
        margin = (0.06 + max(uncovered, 0) + 0.1 * (1 - self.fineness)) * width
        # A posterior narrower than the spacing looks far narrower than it is.
        spacing = np.maximum(1.05 * wanted, 0.4 * self.spacing)
        grid = Grid.covering(low - margin, high + margin, spacing, self.fineness)
        following = grid if grid.size <= MOST_GRID_NODES else Adaptive(len(self.shape), 2)
        return following, bool(coarseness <= 1.5 and uncovered <= 0.08)

    def finer(self) -> "Rule | None":
        if self.fineness < 0.1:
            return None
        margin = 0.08 * (self.high - self.low)
        return Grid.covering(
            self.low - margin, self.high + margin, 0.7 * self.spacing, 0.7 * self.fineness
        )


@dataclass(frozen=True)
class Adaptive:
    """Nodes placed on each posterior's mode and curvature. Level 0 only serves early steps."""

    n_dimensions: int
    level: int
    is_exact: bool = False  # the posterior is normal, and a rule of degree 5 is all that it needs

    @classmethod
    def of(cls, layout: Layout, level: int) -> "Adaptive":
        is_exact = layout.plan.is_normal
        return cls(2 if layout.pieces else layout.n_dimensions, 1 if is_exact else level, is_exact)

    @property
    def is_random(self) -> bool:
        return self.n_dimensions not in _HERMITE_POINTS and not self.is_exact

    @property
    def is_rough(self) -> bool:
        return self.level == 0

    @property
    def size(self) -> int:
        return _RANDOM_POINTS[self.level] if self.is_random else self._points[1].size

    @property
    def log_weights(self) -> np.ndarray:
        return self._points[1].ravel()

    @property
    def _points(self) -> tuple[np.ndarray, np.ndarray]:
        if self.is_exact and self.n_dimensions > 2:
            return degree_five_points(self.n_dimensions)
        per_axis = 3 if self.is_exact else _HERMITE_POINTS[self.n_dimensions][self.level]
        return hermite_points(*(per_axis,) * self.n_dimensions)

    def nodes(self, block: Block, model: Model, layout: Layout) -> Nodes:
        found = [find_modes(block, model, layout, c, "map", 1e-6) for c in range(model.n_classes)]
        centres = np.stack([modes.theta for modes in found], axis=1)
        roots = np.stack([modes.cholesky_factors() for modes in found], axis=1)
        if not layout.is_concave:  # a mode then says little, and can jump; rough moments do better
            rough = replace(self, level=1)._around(block, centres, roots)
            out = swept(block, model, layout, rough, POSTERIOR)
            floor = _LEAST_SHARE * roots @ roots.swapaxes(2, 3)
            centres, roots = out.means, np.linalg.cholesky(out.covariances + floor)
        return self._around(block, centres, roots)

    def _around(self, block: Block, centres: np.ndarray, roots: np.ndarray) -> Nodes:
        size, band = self.n_dimensions, -(-self.size // LANES)
        if not self.is_random:
            return Nodes(*self._points, centres, roots, True, band, 1)
        # Errors would add up over people who shared one set of points, so each has their own.
        streams = block.seeds[:, None] + np.arange(size, dtype=np.uint64) + np.uint64(self.size)
        shifts = (scramble(streams) % np.uint64(2**SOBOL_BITS)).astype(np.int64)
        points, log_weights = aligned_zeros((size, band, LANES), (band, LANES))
        return Nodes(
            points,
            log_weights,
            centres,
            roots,
            True,
            band,
            1,
            shifts,
            *sobol_points(size, self.size),
        )

    def adapted(self, extent: np.ndarray, model: Model, layout: Layout) -> tuple["Rule", bool]:
        return self, True

    def finer(self) -> "Rule | None":
        return replace(self, level=self.level + 1) if self.level < _TOP_LEVEL else None


@dataclass(frozen=True, eq=False)
class Nested(Grid):
    """For rows in groups: a grid for θ, and nodes centred on each group's random effects."""

    n_effects: int = 1
    level: int = 1
    is_exact: bool = False  # the effects' posterior is normal

    @classmethod
    def first(cls, model: Model, layout: Layout, level: int) -> "Nested":
        """A first guess, on a scale where θ has about unit variance."""
        grid, is_exact = _first_grid(model), layout.plan.is_normal
        residual = np.exp(model.value(Row(Kind.LOG_VARIANCE)) / 2)
        grid = Grid.covering(grid.low, grid.high, np.clip(grid.spacing, 0, max(residual, 0.01)))
        level = 1 if is_exact else level
        return cls(grid.low, grid.spacing, grid.shape, 1.0, model.n_random_effects, level, is_exact)

    @property
    def is_rough(self) -> bool:  # type: ignore[override]
        return self.level == 0

    @property
    def step(self) -> float:
        return float(self.spacing[0, 0])

    @property
    def points(self) -> tuple[np.ndarray, np.ndarray]:
        per_axis = _EFFECT_POINTS[self.n_effects][self.level]
        return hermite_points(*[3 if self.is_exact else count for count in per_axis])

    def nodes(self, block: Block, model: Model, layout: Layout) -> Nodes:
        return self._nodes_for(block, layout, in_windows=False)

    def adapted(self, extent: np.ndarray, model: Model, layout: Layout) -> tuple["Nested", bool]:
        finest = (_MOST_NESTED_NODES * self.fineness / (extent[0] + extent[1] + 1e-9)) ** 2
        extent = np.array([extent[0], extent[1], np.minimum(extent[2], finest)])
        grid, near_enough = super().adapted(extent, model, layout)
        if grid is self or not isinstance(grid, Grid):
            return self, True
        return self._on(grid), near_enough

    def finer(self) -> "Nested | None":
        if self.is_rough:
            return replace(self, level=1)
        if self.level + 1 == len(_EFFECT_POINTS[self.n_effects]):
            return None
        margin = 0.04 * (self.high - self.low)
        ends = self.low - margin, self.high + margin
        grid = Grid.covering(*ends, 0.85 * self.spacing, 0.85 * self.fineness)
        return replace(self._on(grid), level=self.level + 1)

    def _on(self, grid: Grid) -> "Nested":
        return replace(
            self, low=grid.low, spacing=grid.spacing, shape=grid.shape, fineness=grid.fineness
        )


@dataclass(frozen=True, eq=False)
class Lean(Grid):
    """A grid in two or three dimensions, where a pass is dear: no finer than is verified."""

    @classmethod
    def first(cls, model: Model, layout: Layout, answered: float) -> "Rule":
        usual, size = _first_grid(model, answered), len(model.dimensions)
        fineness = 1 / _REFINEMENT if size == 3 else 1.0
        spacing = _LEAN_SPACING[size] * fineness * usual.spacing
        grid = cls.covering(_LEAN_REACH * usual.low, _LEAN_REACH * usual.high, spacing, fineness)
        return grid if grid._is_affordable(layout) else Adaptive(size, 0)

    @property
    def is_rough(self) -> bool:  # type: ignore[override]
        return self.fineness > 1.01

    def nodes(self, block: Block, model: Model, layout: Layout) -> Nodes:
        return self._nodes._replace(depth=_LEAN_DEPTH / self.fineness, dependence=layout.dependence)

    def adapted(self, extent: np.ndarray, model: Model, layout: Layout) -> tuple["Rule", bool]:
        low, high, wanted = self._asked_for(extent, model, layout)
        width, coarseness = np.maximum(high - low, self.spacing), (self.spacing / wanted).max()
        uncovered = (np.maximum(self.low - low, high - self.high) / width).max()
        spacing = np.maximum(wanted, 0.4 * self.spacing)
        grid = self.covering(low - 0.01 * width, low + 1.01 * width, spacing, self.fineness)
        if coarseness <= 1.06 and uncovered <= 0.02 and self.size < 1.3 * grid.size:
            return self, True
        centred = Adaptive(2, 2) if len(self.shape) == 2 else Adaptive(3, int(not self.is_rough))
        following = grid if grid._is_affordable(layout) else centred
        return following, bool(coarseness <= 1.3 and uncovered <= 0.1)

    def _asked_for(self, extent: np.ndarray, model: Model, layout: Layout) -> Sequence[np.ndarray]:
        """The ends and the spacing that these posteriors need."""
        narrowest = extent[2] ** -0.5
        trim, spacing = self.fineness**2 * narrowest, _LEAN_SPACING[len(self.shape)] * self.fineness
        steepest = _LEAN_STEEPNESS * sharpest(model, layout)
        return trim - extent[0], extent[1] - trim, spacing / np.maximum(1 / narrowest, steepest)

    def _is_affordable(self, layout: Layout) -> bool:
        """Whether it is quicker than centred nodes."""
        if len(self.shape) == 2:
            return self.size <= MOST_GRID_NODES
        n_predictors, n_parts, *_ = layout.sizes
        most = min(_MOST_NODES_IN_THREE, _MOST_TABULATED / (n_predictors + 2 * n_parts))
        return self.size * self.fineness**3 <= most

    def finer(self) -> "Rule | None":
        margin = 0.05 * (self.high - self.low)
        ends, fineness = (self.low - margin, self.high + margin), _REFINEMENT * self.fineness
        finer = self.covering(*ends, _REFINEMENT * self.spacing, fineness)
        return finer if self.fineness > (0.2 if len(self.shape) == 2 else 0.5) else None


@dataclass(frozen=True, eq=False)
class Banded(Lean):
    """For a bifactor model: the general factor, and an axis for all groups, each in its own SDs."""

    def nodes(self, block: Block, model: Model, layout: Layout) -> Nodes:
        return Grid.nodes(self, block, model, layout)

    def _asked_for(self, extent: np.ndarray, model: Model, layout: Layout) -> Sequence[np.ndarray]:
        general, groups = np.transpose([piece.group.dimensions for piece in layout.pieces])
        sds = np.exp(model.values[model.table.is_baseline(Kind.LOG_VARIANCE)] / 2)
        steepest = sharpest(model, layout)
        needed = np.maximum(
            np.sqrt(extent[2]), [steepest[general[0]], (steepest * sds)[groups].max()]
        )
        low, high = extent[:2] * [[[-1]], [[1]]] * (1 + 0.3 * (1 - self.fineness))
        return low, high, _BANDED_SPACING * self.fineness / needed


Rule = Grid | Adaptive


def sharpest(model: Model, layout: Layout) -> np.ndarray:
    """Nodes for each unit of θ: a steep item or a narrow component needs them, in any posterior."""
    steepest = np.array(
        [np.abs(model.values[rows]).max(initial=1e-9) for rows in layout.loading_rows]
    )
    if model.shape is None:
        return steepest / 1.3
    narrowest = model.shape.sds.min() * np.exp(model.value(Row(Kind.LOG_VARIANCE)) / 2)
    return np.maximum(steepest / 1.3, 1.15 / narrowest)


def first_rule(model: Model, layout: Layout, totals: Totals, n: float) -> Rule:
    """The rule to start a fit with."""
    if model.n_random_effects:
        return Nested.first(model, layout, level=int(model.n_random_effects == 1))
    if layout.pieces and all(item.used for item in model.items):
        high = np.full((1, 2), 5.4)
        return Banded.covering(-high, high, np.array([[len(layout.pieces) ** -0.5, 0.8]]))
    size = len(model.dimensions)
    n_tables = totals.n_patterns(model.table.column[model.table.is_dif])
    own_tables = n_tables > max(n / _PEOPLE_FOR_A_TABLE.get(size, 1), 1)
    answered = min(_MORE_THAN_USUAL * totals.answered.mean(), 1.0)
    is_plain = layout.is_concave and model.n_classes == 1 and all(i.used for i in model.items)
    if size in _LEAN_SPACING and is_plain and not own_tables:
        return Lean.first(model, layout, answered)
    # Between a few centred nodes, a fit could gain by making a component of the shape a spike.
    takes_a_grid = layout.plan.shares_grid or model.has_shape
    if not takes_a_grid or (size == 2 and own_tables and layout.is_concave):
        return Adaptive.of(layout, 0 if size > 1 else 1)
    grid = _first_grid(model, answered)
    return grid if grid.size <= MOST_GRID_NODES else Adaptive(size, 0)


def _first_grid(model: Model, answered: float = 1.0) -> Grid:
    """For people who answered this share of the items."""
    size = len(model.dimensions)
    information = np.ones(size)
    for item, count in Counter(model.items).items():
        information[list(item.dimensions)] += (
            0.3 * count * answered * np.abs(item.form.scoring).max(axis=0)
        )
    high = np.full((model.n_classes, size), 6.8)
    return Grid.covering(-high, high, 1 / np.sqrt(information))
