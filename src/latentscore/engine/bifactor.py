"""The integral of a bifactor model, in two dimensions (Gibbons and Hedeker, 1992).

Upwards, each group's factor is integrated out, which leaves a *message* on the general factor's
nodes. Their product is its posterior. Downwards, each group is swept again, with its bands *tilted*
to that posterior. The kernels see only small models in two dimensions.
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import sparse

from latentscore.data.coded import NO_LISTS
from latentscore.engine.bifactor_nodes import BandedNodes, Frames, GridNeeds, mode_frames
from latentscore.engine.blocks import Block
from latentscore.engine.kernels.arrays import CURVATURE, POSTERIOR, Nodes, Output
from latentscore.engine.layout import Layout, Piece
from latentscore.engine.rules import Adaptive, Grid, Rule
from latentscore.engine.sweeps import swept
from latentscore.engine.workspace import sweep_output
from latentscore.model import Kind, Model, Row, Status

NEGLIGIBLE = 1e-9  # of a row's posterior, in one band


class Answers(NamedTuple):
    """A block's answers to one piece. Rows with the same ones may share a cell."""

    block: Block
    cell_of_row: np.ndarray
    members: sparse.csr_array  # (cells, rows): each row's share of its cell's weight

    @classmethod
    def of(cls, block: Block, piece: Piece, merged: bool) -> "Answers":
        """They are the same in every pass, so the block keeps them."""
        kept, key = vars(block).setdefault("by_piece", {}), (piece.group.items, merged)
        if key not in kept:
            kept[key] = cls._new(block, piece, merged)
        return kept[key]

    @classmethod
    def _new(cls, block: Block, piece: Piece, merged: bool) -> "Answers":
        rows, n = block.rows, block.n_cells
        codes, values = piece.answers(block.answers)[:2]
        order, is_new = np.arange(n), np.ones(n, bool)
        if merged:
            keys = np.vstack([codes.T, rows.cell_pattern])
            order = np.lexsort(keys)
            is_new[1:] = np.diff(keys[:, order]).any(axis=0)
        cell_of_row = np.empty(n, np.intp)
        cell_of_row[order] = is_new.cumsum() - 1
        first, totals = order[is_new], np.bincount(cell_of_row, rows.weights)
        weights = rows.weights / totals[cell_of_row] if merged else np.ones(n)
        small = block.unmerged(first)
        own = small.rows._replace(
            codes=codes[first],
            lists=NO_LISTS,
            values=values[first],
            weights=totals,
            cell_missing=(codes[first] < 0).sum(axis=1),
        )
        members = sparse.csr_array((weights[order], order, np.append(np.flatnonzero(is_new), n)))
        return cls(replace(small, rows=own), cell_of_row, members)


class Tilted(NamedTuple):
    """All that a sweep needs to see one piece under the whole posterior."""

    piece: Piece
    block: Block
    model: Model
    nodes: Nodes

    def swept(self, task: int, with_densities: bool = False) -> Output:
        return swept(self.block, self.model, self.piece.layout, self.nodes, task, with_densities)


def soften_free_variance(
    found: Output, piece: Piece, block: Block, model: Model, variances: np.ndarray
) -> None:
    """Shrink the curvature in a testlet's variance to what the answers say, from their `variances`.

    EM takes everyone's effect as seen, and so crawls where it is small or few saw the group.
    """
    group, table, rows = piece.group.dimensions[1], piece.group.model.table, block.rows
    if model.table.status_of(Row(Kind.LOG_VARIANCE, position=group)) != Status.FREE:
        return
    prior = piece.group.of(model).latent_sds(rows.patterns)[rows.cell_pattern, 1] ** 2
    share = np.sqrt(np.average(np.square(1 - variances / prior), weights=rows.weights))
    size = piece.layout.parameters.tracked_tiles.records[0]["size"]
    is_own = table.is_a(Kind.LOG_VARIANCE) & (table.position == 1)
    shares = np.where(is_own[piece.layout.parameters.tracked_rows[:size]], share, 1.0)
    found.curvature[: size**2] *= np.outer(shares, shares).ravel()


class BifactorPosteriors:
    """The posteriors of a block's rows. If `merged`, only sums over the rows can be had."""

    def __init__(
        self, block: Block, model: Model, layout: Layout, nodes: BandedNodes, merged: bool = False
    ) -> None:
        self._model, self._layout = model, layout
        self.general, rows = layout.general, block.rows
        self._values = nodes.general_values(self.general)
        self._needs = GridNeeds(model, rows.patterns, self.general)
        log_prior = nodes.general_log_prior(model, rows.patterns[rows.cell_pattern], self.general)
        joint = (1 - len(layout.pieces)) * log_prior  # every message holds the prior
        self._upward = []
        for piece in layout.pieces:
            answers = Answers.of(block, piece, merged)
            masses = np.ones((answers.block.n_cells, nodes.n_bands))
            alone = Tilted(piece, answers.block, piece.group.of(model), nodes.of(piece, masses))
            loglik = alone.swept(POSTERIOR).loglik
            joint += (np.log(masses) + loglik[:, None]).take(answers.cell_of_row, axis=0)
            self._upward.append((alone, answers.members))
        peak = joint.max(axis=1, keepdims=True)
        self._masses = np.exp(joint - peak)
        integral = self._masses.sum(axis=1, keepdims=True)
        self._masses /= integral
        self.loglik = (peak + np.log(integral))[:, 0]

    @classmethod
    def by(
        cls, block: Block, model: Model, layout: Layout, rule: Rule, merged: bool = False
    ) -> "BifactorPosteriors":
        if isinstance(rule, Grid):
            return cls(
                block, model, layout, BandedNodes.on_grid(rule, model, layout.general), merged
            )
        frames = mode_frames(block, model, layout)
        if not layout.is_concave:  # a mode then says little; rough moments do better
            rough = cls(block, model, layout, BandedNodes.around(frames, Adaptive(2, 1)))
            found = rough.frames()
            frames = found._replace(sds=np.hypot(found.sds, frames.sds / 10))
        return cls(block, model, layout, BandedNodes.around(frames, rule))

    def tilted(self) -> Iterator[Tilted]:
        wanted = self._masses * ~(self._masses < NEGLIGIBLE)
        for alone, members in self._upward:
            yield alone._replace(
                nodes=alone.nodes._replace(tilts=members @ wanted / alone.nodes.tilts)
            )

    def sums(self, task: int) -> Output:
        """The log-likelihoods and, if a gradient is wanted, that and what a grid must cover."""
        out = sweep_output(self._layout, len(self.loglik), 0)
        out = out._replace(loglik=self.loglik, extent=np.full((3, 1, 2), -np.inf))
        if task == POSTERIOR:
            return out
        mean, variance = self._general_moments
        self._needs.add(self.general, mean, variance, 1 / variance.min())
        for each in self.tilted():
            found, group = each.swept(task), each.piece.group.dimensions[1]
            (general, shared), (_, own) = found.covariances[:, 0].transpose(1, 2, 0)
            if task == CURVATURE:
                given = own - shared**2 / (general + 1e-14)
                soften_free_variance(found, each.piece, each.block, self._model, given)
            each.piece.add_derivatives(found, out)
            moments = found.means[:, 0, 1], own
            self._needs.add(group, *moments, found.extent[2, 0, 1])
        return out._replace(extent=self._needs.extent)

    def output(self) -> Output:
        """Each row's moments. Two groups covary as if linearly, through the general factor."""
        frames, out = self.frames(), sweep_output(self._layout, len(self.loglik), 0)
        out.loglik[:], out.class_probabilities[:] = self.loglik, 1.0
        covariances = frames.covariances(self.general)
        return out._replace(means=frames.centres[:, None], covariances=covariances[:, None])

    def frames(self) -> Frames:
        """From each row's means, variances, and covariances with the general factor."""
        means, variances, shared = np.empty((3, len(self.loglik), self._layout.n_dimensions))
        means[:, self.general], variances[:, self.general] = self._general_moments
        for each in self.tilted():
            found, group = each.swept(POSTERIOR), each.piece.group.dimensions[1]
            means[:, group] = found.means[:, 0, 1]
            shared[:, group], variances[:, group] = found.covariances[:, 0, 1].T
        return Frames.from_moments(means, variances, shared, self.general)

    def on_nodes(self) -> list[tuple[np.ndarray, np.ndarray]]:
        """For each piece, every row's own nodes (rows, nodes, 2), and its weights on them."""
        found, n = (each.swept(POSTERIOR, True) for each in self.tilted()), len(self.loglik)
        return [
            (f.nodes.reshape(n, 2, -1).swapaxes(1, 2), f.densities.reshape(n, -1)) for f in found
        ]

    @cached_property
    def _general_moments(self) -> tuple[np.ndarray, np.ndarray]:
        mean = (self._masses * self._values).sum(axis=1)
        return mean, (self._masses * np.square(self._values - mean[:, None])).sum(axis=1) + 1e-14
