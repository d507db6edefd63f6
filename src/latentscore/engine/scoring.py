"""Posterior moments for scoring, by a rule that no other person in the call can change."""

from collections.abc import Callable
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from latentscore.compiled.simd import LANES
from latentscore.data import Sample
from latentscore.engine.answer_keys import AnswerKeys
from latentscore.engine.backends.threads import ordered_map, serial_blas
from latentscore.engine.bifactor import BifactorPosteriors
from latentscore.engine.blocks import Block, cut, make_block
from latentscore.engine.estep import integrate, on_nodes
from latentscore.engine.group_scoring import accurate_posteriors, joint_modes
from latentscore.engine.groups import GroupPosteriors
from latentscore.engine.layout import Layout
from latentscore.engine.modes import inverse
from latentscore.engine.peaks import point_estimates
from latentscore.engine.rules import Adaptive, Grid, Rule, sharpest
from latentscore.exceptions import InputError
from latentscore.model import Item, Kind, Model

_REACH = 8.0  # standard deviations
_FARTHEST_NODE = 2000
_LISTED_ANSWERS = 60  # someone with many more gets nodes of their own


class Posterior(NamedTuple):
    """For each row of a block, or of a sample."""

    loglik: np.ndarray  # (rows,)
    class_probabilities: np.ndarray  # (rows, classes)
    estimates: np.ndarray  # (rows, classes, dimensions)
    covariances: np.ndarray  # (rows, classes, dimensions, dimensions)


class Scorer:
    """Scores blocks with one model."""

    def __init__(self, model: Model) -> None:
        self.model, self.layout, self.answer_keys = model, Layout(model), AnswerKeys.of(model)
        self._adaptive = Adaptive.of(self.layout, 3)
        has_lattice = self.layout.plan.shares_grid and len(model.dimensions) == 1
        # For a table of answers, and for lists.
        self._spacings = _safe_spacings(model) if has_lattice else None

    def score(self, sample: Sample, method: str = "eap", n_jobs: int | None = None) -> Posterior:
        """Everyone's estimates in each class; NaN for rows that are not valid.

        With one class, only "eap" gives the log-likelihood.
        """
        n, n_classes, size = len(sample.index), self.model.n_classes, len(self.model.dimensions)
        shapes = [(n,), (n, n_classes), (n, n_classes, size), (n, n_classes, size, size)]
        result = Posterior(*(np.full(shape, np.nan) for shape in shapes))

        def fill(positions: np.ndarray) -> None:
            block = make_block(sample, positions, self.answer_keys)
            for whole, part in zip(result, self._posterior(block, method), strict=True):
                whole[block.positions] = part

        def fill_groups(groups: GroupPosteriors) -> None:
            block = groups.block
            means, variances = (
                joint_modes(groups) if method == "map" else (groups.means, groups.variances)
            )
            for whole, part in zip(
                result, (groups.row_logliks, 1.0, means, variances), strict=True
            ):
                whole.reshape(n)[block.positions] = part

        if self.model.n_random_effects and method in ("eap", "map"):
            self.for_groups(sample, fill_groups, n_jobs)
        else:
            alone = self.answer_keys._replace(is_grouped=False)
            list(ordered_map(fill, cut(sample, sample.valid, alone), n_jobs))
        return result

    def for_groups(
        self, sample: Sample, function: Callable[[GroupPosteriors], None], n_jobs: int | None
    ) -> None:
        """Call a function with the posteriors of each block of whole groups."""
        if sample.groups is None:
            raise InputError(
                "These scores use all rows of a group, so the data need the column after the '|' "
                "in random. Add it, or score each row alone with impact=False or method='wle'."
            )

        def call(positions: np.ndarray) -> None:
            block = make_block(sample, positions, self.answer_keys)
            function(accurate_posteriors(block, self.model, self.layout))

        with serial_blas():
            list(ordered_map(call, cut(sample, sample.valid, self.answer_keys), n_jobs))

    def rule_for(self, moments: Posterior, rows: np.ndarray, most_nodes: float) -> Rule:
        """One grid for these people's posteriors if it can be so small, or else nodes for each."""
        size = len(self.model.dimensions)
        own = Adaptive(2, 1) if self.layout.pieces else Adaptive(size, 2 if size < 3 else 1)
        if not (self.layout.plan.shares_grid and most_nodes):
            return own
        means, covariances = moments.estimates[rows], moments.covariances[rows]
        reach = (_REACH - 1) * np.sqrt(np.einsum("ncdd->ncd", covariances))
        precision = np.einsum("ncdd->ncd", inverse(covariances)).max(axis=0)
        spacing = (0.5 + 0.25 * size) / np.maximum(
            np.sqrt(precision), sharpest(self.model, self.layout)
        )
        grid = Grid.covering((means - reach).min(axis=0), (means + reach).max(axis=0), spacing)
        return grid if grid.size * self.model.n_classes <= most_nodes else own

    def on_nodes(
        self, sample: Sample, rows: np.ndarray, rule: Rule
    ) -> tuple[np.ndarray, np.ndarray]:
        """Nodes (rows or 1, classes, nodes, dimensions), and each row's weights on them."""
        block = make_block(sample, rows, self.answer_keys)
        theta, densities, shares = on_nodes(block, self.model, self.layout, rule)
        back = np.argsort(block.positions)
        cell = block.cell_of_row[back]
        weights = (
            densities[cell] if shares.shape[1] == 1 else densities[cell] * shares[back, :, None]
        )
        return theta if isinstance(rule, Grid) else theta[cell], weights

    def on_nodes_by_item(
        self, sample: Sample, rows: np.ndarray, rule: Rule
    ) -> Callable[[int], tuple[np.ndarray, np.ndarray]]:
        """`on_nodes` for the dimensions of any one item."""
        if not self.layout.pieces:
            found = self.on_nodes(sample, rows, rule)
            return lambda item: found
        block = make_block(sample, rows, self.answer_keys)
        back, groups = np.argsort(block.positions), [piece.group for piece in self.layout.pieces]
        by_group = BifactorPosteriors.by(block, self.model, self.layout, rule).on_nodes()

        def for_item(item: int) -> tuple[np.ndarray, np.ndarray]:
            number = next(k for k, group in enumerate(groups) if item in group.items)
            nodes, weights = by_group[number]
            theta = np.zeros((len(rows), 1, nodes.shape[1], self.layout.n_dimensions))
            theta[..., list(groups[number].dimensions)] = nodes[back, None]
            return theta, weights[back, None]

        return for_item

    def _posterior(self, block: Block, method: str) -> Posterior:
        if method == "eap":
            return self._integrated(block)
        n, n_classes = len(block.positions), self.model.n_classes
        loglik, probabilities = np.full(n, np.nan), np.ones((n, 1))
        if n_classes > 1:
            loglik, probabilities, _, _ = self._integrated(block)
        near = self._highest_nodes(block) if method == "map" and self.model.has_shape else None
        if self.layout.pieces and not self.layout.is_concave:  # too many dimensions to scan
            near = self._by(block, Adaptive(2, 1)).estimates[:, 0]
        found = [
            point_estimates(block, self.model, self.layout, c, method, near)
            for c in range(n_classes)
        ]
        cell = block.cell_of_row
        estimates, covariances = (np.stack(part, axis=1)[cell] for part in zip(*found, strict=True))
        return Posterior(loglik, probabilities, estimates, covariances)

    def _highest_nodes(self, block: Block) -> np.ndarray:
        """With a flexible prior a posterior can have several modes. These are near the highest."""
        rule = (
            self._grid(block, self._spacings[block.is_sparse]) if self._spacings else self._adaptive
        )
        theta, densities, _ = on_nodes(block, self.model, self.layout, rule)
        highest = (densities[:, 0] * np.exp(-rule.log_weights)).argmax(axis=1)
        return theta[np.arange(len(theta)), 0, highest]

    def _integrated(self, block: Block) -> Posterior:
        if self._spacings is None:
            return self._by(block, self._adaptive)
        spacing = self._spacings[block.is_sparse]
        grid = self._grid(block, spacing)
        result = self._by(block, grid)
        means, deviations = result.estimates[..., 0], np.sqrt(np.abs(result.covariances[..., 0, 0]))
        room = np.minimum(means - grid.low[:, 0], grid.high[:, 0] - means)
        resolved = (deviations > 0.9 * spacing) & (room > (_REACH - 1) * deviations)
        redo = np.flatnonzero(~resolved.all(axis=1))
        if len(redo):
            redone = self._by(block.unmerged(redo), self._adaptive)
            for whole, part in zip(result, redone, strict=True):
                whole[redo] = part
        return result

    def _by(self, block: Block, rule: Grid | Adaptive) -> Posterior:
        out = integrate(block, self.model, self.layout, rule)
        cell = slice(None) if block.n_cells == len(block.positions) else block.cell_of_row
        return Posterior(
            out.loglik, out.class_probabilities, out.means[cell], out.covariances[cell]
        )

    def _grid(self, block: Block, spacing: float) -> Grid:
        """A fixed lattice, on which more people only add vectors far from the others."""
        model, patterns, ends = self.model, block.rows.patterns, []
        for c in range(model.n_classes):
            mean = model.latent_mean(patterns, c)
            reach = (_REACH + 1) * model.latent_root(patterns, c)[:, 0]
            ends.append([(mean - reach).min(), (mean + reach).max()])
        steps = np.clip(np.array(ends) / spacing, -_FARTHEST_NODE, _FARTHEST_NODE)
        low = np.floor(steps[:, :1] / LANES) * LANES
        count = int((steps[:, 1:] - low).max()) + 2
        return Grid(low * spacing, np.full_like(low, spacing), (count + -count % LANES,))


def _safe_spacings(model: Model) -> tuple[float, float]:
    """The SD of the narrowest posterior that usual covariates allow: on all items, and on a few."""
    table = model.table
    reach = np.abs(model.values) * np.where(table.column > 0, 2.0, 1.0)
    is_loading = table.is_slope & (table.latent_class == 0)
    slopes = np.bincount(table.item[is_loading], reach[is_loading], len(model.items))
    ranges = np.array([_score_range(item) for item in model.items])
    is_variance = table.kind == int(Kind.LOG_VARIANCE)
    narrowing = np.where(table.column > 0, reach, -model.values)[is_variance]
    log_precision = np.bincount(table.latent_class[is_variance], narrowing).max()
    if model.shape is not None:
        log_precision -= 2 * np.log(model.shape.sds.min())
    shares = np.array([1, min(_LISTED_ANSWERS / len(slopes), 1)])
    information = np.exp(min(log_precision, 12.0)) + shares * ((slopes * ranges) ** 2).sum() / 4
    on_all, on_few = np.minimum(information**-0.5, 0.7 / max(slopes.max(), 1e-9)).tolist()
    return on_all, on_few


@lru_cache(maxsize=4096)
def _score_range(item: Item) -> float:
    """Twice the largest SD of the item's score; an answer in several parts adds their variances."""
    n_parts = max(len(answer.parts) for answer in item.form.answers)
    return float(np.ptp(np.append(item.form.scoring, 0.0)) * np.sqrt(n_parts))
