"""A pass over rows in groups: likelihoods from the items, the groups' integrals, and back."""

from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.special import softmax

from latentscore.compiled.simd import LANES
from latentscore.engine.blocks import Block
from latentscore.engine.kernels import groups as kernels
from latentscore.engine.kernels.arrays import CURVATURE, GRADIENT, POSTERIOR, Nodes, Output
from latentscore.engine.kernels.moments import REACH
from latentscore.engine.layout import Layout
from latentscore.engine.rules import Nested
from latentscore.engine.sweeps import swept
from latentscore.engine.workspace import aligned_zeros, sweep_output
from latentscore.model import Kind, Model

# A row's θ depends on the latent parameters through its mean, its log variance, and a slope on
# each of its group's effects. These are its slots.
MEAN_SLOT, VARIANCE_SLOT, FIRST_EFFECT_SLOT = range(3)
_NUMBERS_PER_CHUNK = 2**19


class LatentRoutes(NamedTuple):
    """For each tracked parameter of the latent distribution; those come first."""

    slots: np.ndarray
    columns: np.ndarray

    @classmethod
    def of(cls, model: Model, layout: Layout) -> "LatentRoutes":
        table, rows = model.table, layout.parameters.tracked_rows
        rows = rows[table.item[rows] < 0]
        slots = np.where(table.is_a(Kind.RANDOM), FIRST_EFFECT_SLOT + table.position, MEAN_SLOT)
        slots[table.is_a(Kind.LOG_VARIANCE)] = VARIANCE_SLOT
        return cls(slots[rows], table.column[rows])


class GroupPosteriors:
    """The posteriors of a block's groups, and of their rows. Each row is a cell of its own."""

    def __init__(self, block: Block, model: Model, layout: Layout, rule: Nested) -> None:
        self.block, self.model, self.layout, self.rule = block, model, layout, rule
        self.grouping, self.theta = block.grouping, rule.theta.ravel()
        n, n_groups, size = block.n_cells, len(self.grouping.labels), model.n_random_effects
        points, log_weights = rule.points
        on_grid, on_points = (rule.size // LANES, LANES), log_weights.shape
        logs, posteriors, shares = aligned_zeros(*[(n, *on_grid)] * 2, (n_groups, *on_points))
        self._sweep(logs, POSTERIOR)
        # The sweep knows no latent parameters, so its prior is the standard normal.
        grid, cells = self._grid, slice(None if model.outer else 1)
        centres, roots = grid.centres[cells], grid.roots[cells, 0]
        logs += (centres + roots * grid.points) ** 2 / 2 + np.log(np.sqrt(2 * np.pi) / roots)
        patterns, of_row = block.rows.patterns, block.rows.cell_pattern
        self.rows = kernels.Members(
            self.grouping.order,
            self.grouping.starts,
            model.latent_mean(patterns)[of_row, 0],
            model.residual_sd(patterns)[of_row],
            model.random_slopes(patterns)[of_row],
            logs,
        )
        largest = int(self.grouping.sizes.max())
        z, messages, mass, by_effect = aligned_zeros(
            points.shape, (largest, *on_points), (rule.size, LANES), (size, LANES)
        )
        small = np.zeros(size), np.zeros(size), np.zeros((size, size))
        windows, radius = np.zeros((largest, 2), np.int64), np.linalg.norm(points, axis=0).max()
        self.out = kernels.GroupOutput(
            np.empty(n_groups),
            np.zeros((n_groups, size)),
            np.zeros((n_groups, size, size)),
            shares,
            posteriors,
            np.empty((n, kernels.BY_EFFECT + size)),
        )
        kernels.integrate_groups(
            self.rows,
            kernels.GroupNodes(self.theta.reshape(on_grid), rule.step, points, log_weights, radius),
            kernels.GroupWork(z, messages, windows, mass, by_effect, *small),
            self.out,
        )

    def nodes_for(self, rows: np.ndarray | slice) -> Nodes:
        """The grid, on which one sweep over these rows takes their posteriors as given."""
        return self._grid._replace(swapped=self.out.log_posteriors[rows].copy())

    @cached_property
    def _grid(self) -> Nodes:
        """The values of θ at which the items are evaluated."""
        grid, outer = self.rule.nodes(self.block, self.model, self.layout), self.model.outer
        if outer is None:
            return grid
        patterns, of_row = self.block.rows.patterns, self.block.rows.cell_pattern
        points = self.theta if outer.shape is None else outer.shape.from_normal(self.theta)
        return grid._replace(
            points=points.reshape(grid.points.shape),
            centres=outer.latent_mean(patterns)[of_row, None],
            roots=outer.latent_root(patterns)[of_row, None],
            per_cell=True,
        )

    def _sweep(self, logs: np.ndarray, task: int) -> Output:
        return swept(self.block, self.model, self.layout, self._grid._replace(swapped=logs), task)

    def output(self, task: int) -> Output:
        """What a sweep gives for independent rows."""
        n, moments = self.block.n_cells, self.out.moments
        if task < GRADIENT:
            out = sweep_output(self.layout, n, n)
        else:
            out = self._sweep(self.out.log_posteriors.copy(), task)
            scores = self.latent_scores()
            out.gradient[: len(scores)] = scores @ self.block.rows.weights
            if task >= CURVATURE:
                out.curvature[: len(scores) ** 2] = self._latent_curvature().ravel() / 2
        out.loglik[:] = self.row_logliks
        out.class_probabilities[:] = 1.0
        out.means[:, 0, 0], out.covariances[:, 0, 0, 0] = self.means, self.variances
        reach = REACH * np.sqrt(np.abs(self.variances))
        precision = max(moments[:, kernels.PRECISION_GIVEN_Z].max(), self.rows.sds.min() ** -2)
        out.extent[:, 0, 0] = (reach - self.means).max(), (reach + self.means).max(), precision
        return out

    @property
    def row_logliks(self) -> np.ndarray:
        """Equal shares of each group's log-likelihood."""
        return (self.out.loglik / self.grouping.sizes)[self.grouping.of_row]

    @property
    def means(self) -> np.ndarray:
        return self.out.moments[:, kernels.MEAN]

    @property
    def variances(self) -> np.ndarray:
        return self.out.moments[:, kernels.VARIANCE]

    @property
    def shares(self) -> np.ndarray:
        """Each group's posterior over its nodes."""
        return self.out.shares.reshape(len(self.out.loglik), -1)

    @property
    def log_likelihoods(self) -> np.ndarray:
        return self.rows.log_likelihoods.reshape(self.block.n_cells, -1)

    def densities(self, rows: np.ndarray | slice = slice(None)) -> np.ndarray:
        """These rows' posteriors over the grid."""
        return softmax(self.out.log_posteriors[rows].reshape(-1, len(self.theta)), axis=1)

    def z(self, groups: np.ndarray | slice = slice(None)) -> np.ndarray:
        """These groups' nodes, with shape (groups, nodes, effects)."""
        points = self.rule.points[0].reshape(self.model.n_random_effects, -1).T
        return self.out.modes[groups, None] + points @ self.out.roots[groups]

    def effect_moments(self) -> tuple[np.ndarray, np.ndarray]:
        """Each group's posterior mean and covariance of z."""
        z = self.z()
        mean = (self.shares[:, None] @ z)[:, 0]
        apart = z - mean[:, None]
        return mean, (apart * self.shares[..., None]).swapaxes(1, 2) @ apart

    def centres(self, rows: np.ndarray | slice, z: np.ndarray) -> np.ndarray:
        """These rows' prior means at (rows, nodes, effects) values of z."""
        return self.rows.means[rows, None] + (z @ self.rows.slopes[rows, :, None])[..., 0]

    def log_joint(self, rows: np.ndarray | slice, z: np.ndarray) -> np.ndarray:
        """log likelihood × prior of θ given z, up to a constant: (rows, nodes of z, nodes of θ)."""
        logs = self.theta - self.centres(rows, z)[..., None]
        logs *= logs
        logs *= -0.5 / self.rows.sds[rows, None, None] ** 2
        logs += self.log_likelihoods[rows, None]
        return logs

    def expectations(self, rows: np.ndarray, functions: np.ndarray) -> np.ndarray:
        """From functions of θ, (rows, nodes of θ, k), to their means at each node of z."""
        mass = self.log_joint(rows, self.z(self.grouping.of_row[rows]))
        mass -= mass.max(axis=2, keepdims=True)
        np.exp(np.maximum(mass, -100.0, out=mass), out=mass)  # underflow is slow
        return mass @ functions / mass.sum(axis=2, keepdims=True)

    def chunks(self, numbers_per_row: int = 0) -> Iterator[np.ndarray]:
        """The rows, group by group, a few at a time. A group may go on in the next chunk."""
        numbers = max(self.shares.shape[1] * len(self.theta), numbers_per_row)
        order, step = self.grouping.order, max(_NUMBERS_PER_CHUNK // numbers, 1)
        return (order[start : start + step] for start in range(0, len(order), step))

    @cached_property
    def routes(self) -> LatentRoutes:
        return LatentRoutes.of(self.model, self.layout)

    @cached_property
    def latent_design(self) -> np.ndarray:
        """What multiplies each latent parameter in its slot, with shape (parameters, rows)."""
        return self.block.rows.patterns.T[self.routes.columns].take(self.block.rows.cell_pattern, 1)

    def latent_scores(self) -> np.ndarray:
        """Each row's share of its group's gradient, with shape (latent parameters, rows)."""
        by_slot = self.out.moments.T[kernels.RESIDUAL :] / self.rows.sds**2
        by_slot[VARIANCE_SLOT] = (by_slot[VARIANCE_SLOT] - 1) / 2
        return by_slot[self.routes.slots] * self.latent_design

    def _latent_curvature(self) -> np.ndarray:
        """About the information of a linear mixed model for θ, if θ were seen.

        Taking z as seen too would overstate it by about the number of rows in a group.
        """
        grouping, weights, slots = self.grouping, self.block.rows.weights, self.routes.slots
        x, slopes = self.latent_design.T / self.rows.sds[:, None], self.rows.slopes
        slopes = slopes / self.rows.sds[:, None]
        precision = grouping.sums(slopes[:, :, None] * slopes[:, None]) + np.eye(slopes.shape[1])
        crossed = grouping.sums(slopes[:, :, None] * x[:, None])
        explained = np.linalg.inv(precision) @ crossed * weights[grouping.first_rows, None, None]
        matrix = (x.T * weights) @ x - np.tensordot(crossed, explained, ((0, 1), (0, 1)))
        of_variance = (self.latent_design * weights) @ self.latent_design.T / 2
        return np.where(slots == VARIANCE_SLOT, of_variance, matrix) * (slots[:, None] == slots)
