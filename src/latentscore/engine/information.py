"""Second derivatives and people's scores, as sums over a block."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from latentscore.compiled.simd import LANES
from latentscore.engine.backends.threads import serial_blas
from latentscore.engine.bifactor import BifactorPosteriors
from latentscore.engine.blocks import Block
from latentscore.engine.booklets import long_booklets, score_variance
from latentscore.engine.estep import e_step
from latentscore.engine.group_information import beyond_the_items
from latentscore.engine.grouping import sum_by_label
from latentscore.engine.groups import GroupPosteriors
from latentscore.engine.kernels.arrays import GRADIENT, INFORMATION, POSTERIOR, Nodes, Output
from latentscore.engine.layout import Layout
from latentscore.engine.packed import sparse_row_scores
from latentscore.engine.rules import Adaptive, Grid, Lean, Nested, Rule
from latentscore.engine.sweeps import fill_factors, job_for
from latentscore.engine.workspace import (
    banded_recipe,
    louis_work,
    polynomial_recipe,
    sweep_output,
)
from latentscore.model import Model

_FACTOR_COLUMNS = 1500  # enough for BLAS to run at full speed, few enough to stay in cache
_BIFACTOR_ROWS = 600


@dataclass(frozen=True)
class Information:
    """Derivatives of the marginal log-likelihood in the free parameters."""

    gradient: np.ndarray
    matrix: np.ndarray
    score_products: np.ndarray  # Σ weight² s s′, with s a person's score
    clusters: np.ndarray
    cluster_scores: np.ndarray  # Σ weight × s in each cluster

    def __add__(self, other: "Information") -> "Information":
        return Information(
            self.gradient + other.gradient,
            self.matrix + other.matrix,
            self.score_products + other.score_products,
            *sum_by_label(
                np.concatenate([self.clusters, other.clusters]),
                np.concatenate([self.cluster_scores, other.cluster_scores]),
            ),
        )


class _Chunk(NamedTuple):
    factors: np.ndarray  # (parameters, columns), whose outer products sum to the score's variance
    scores: np.ndarray  # (parameters, cells): √weight × the mean score


def information(
    block: Block, model: Model, layout: Layout, rule: Rule, robust: bool, observed: bool
) -> Information:
    """The observed information by Louis's identity, or else its estimate Σ weight × s s′."""
    if isinstance(rule, Nested):
        return _in_groups(GroupPosteriors(block, model, layout, rule), robust, observed)
    if observed and isinstance(rule, Lean) and len(rule.shape) == 3:
        # Here every node costs all polynomials, and a centred rule has far fewer.
        gradient = layout.parameters.gather(e_step(block, model, layout, rule, GRADIENT).gradient)
        centred = information(block, model, layout, Adaptive(3, 2), robust, observed)
        return replace(centred, gradient=gradient)
    if observed and not robust and type(rule) is Grid and (found := long_booklets(block, layout)):
        return _by_booklets(block, found, model, layout, rule)
    # A cell's people share the score's variance, but not its mean or their class probabilities.
    if robust or not observed or model.n_classes > 1:
        block = block.unmerged()
    parameters, out = layout.parameters, sweep_output(layout, len(block.positions), block.n_cells)
    size = len(parameters)
    products, gradient, first = np.zeros((size, size)), np.zeros(size), 0
    is_clustered = robust and block.clusters is not None
    spread = np.zeros((size, size) if robust and not is_clustered else (0, 0))
    by_person = np.empty((block.n_cells * is_clustered, size))
    with serial_blas():
        for factors, scores in _chunks(block, model, layout, rule, observed, out):
            columns = factors if observed else scores
            products += columns @ columns.T
            if robust or not observed:
                people, first = slice(first, first + scores.shape[1]), first + scores.shape[1]
                weighted = scores * np.sqrt(block.rows.weights[people])
                gradient += weighted.sum(axis=1)
                if is_clustered:
                    by_person[people] = weighted.T
                elif robust:
                    spread += weighted @ weighted.T
    labels = block.clusters if robust and block.clusters is not None else np.zeros(0, np.int64)
    if observed:
        gradient = parameters.gather(out.gradient)
        products = parameters.tiles.dense(parameters.gather_tiles(out.curvature)) - products
    return Information(gradient, products, spread, *sum_by_label(labels, by_person))


def _by_booklets(
    block: Block, booklets: list[np.ndarray], model: Model, layout: Layout, rule: Grid
) -> Information:
    """As `information`, with the variance of these rows' scores interpolated."""

    def expand(few: Block) -> tuple[np.ndarray, np.ndarray]:
        out = sweep_output(layout, few.n_cells, few.n_cells)
        found = _factors(few, model, layout, rule.nodes(few, model, layout), True, out)
        return np.hstack([own[:, :, 0] for _, own in found]), np.sqrt(out.covariances.ravel())

    parameters, sums = layout.parameters, e_step(block, model, layout, rule, INFORMATION)
    matrix = parameters.tiles.dense(parameters.gather_tiles(sums.curvature))
    with serial_blas():
        for rows in booklets:
            variance = score_variance(block, rows, model, layout, expand)
            matrix -= parameters.gather(parameters.gather(variance).T)
        others = block.unmerged(np.delete(np.arange(block.n_cells), np.concatenate(booklets)))
        out = sweep_output(layout, others.n_cells, others.n_cells)
        for factors, _ in _chunks(others, model, layout, rule, True, out):
            matrix -= factors @ factors.T
    no_clusters = np.zeros(0, np.int64), np.zeros((0, len(parameters)))
    return Information(parameters.gather(sums.gradient), matrix, np.zeros((0, 0)), *no_clusters)


def _in_groups(groups: GroupPosteriors, robust: bool, observed: bool) -> Information:
    """As `information`, with groups in place of people."""
    block, layout, first_rows = groups.block, groups.layout, groups.grouping.first_rows
    parameters, weights = layout.parameters, block.rows.weights[first_rows, None]
    with serial_blas():
        scores = groups.grouping.sums(_shares_of_scores(groups).T)
        weighted = weights * scores
        if observed:
            out = sweep_output(layout, block.n_cells, block.n_cells)
            matrix = beyond_the_items(groups, partial(_item_factors, groups, out))
            matrix += parameters.tiles.dense(parameters.gather_tiles(out.curvature))
        else:
            matrix = weighted.T @ scores
        clusters = block.clusters[first_rows] if robust and block.clusters is not None else None
        spread = weighted.T @ weighted if robust and clusters is None else np.zeros((0, 0))
    labels = np.zeros(0, np.int64) if clusters is None else clusters
    by_cluster = sum_by_label(labels, weighted[: len(labels)])
    return Information(weighted.sum(axis=0), matrix, spread, *by_cluster)


def _shares_of_scores(groups: GroupPosteriors) -> np.ndarray:
    block, layout = groups.block, groups.layout
    out, nodes = sweep_output(layout, block.n_cells, block.n_cells), groups.nodes_for(slice(None))
    found = _factors(block, groups.model, layout, nodes, False, out)
    scores = np.hstack([factors[..., 0, 0] for _, factors in found]) / np.sqrt(block.rows.weights)
    scores[: len(groups.routes.slots)] = groups.latent_scores()
    return layout.parameters.gather(scores)


def _item_factors(groups: GroupPosteriors, out: Output, rows: np.ndarray) -> np.ndarray:
    part, nodes = groups.block.unmerged(rows), groups.nodes_for(rows)
    found = _factors(part, groups.model, groups.layout, nodes, True, out)
    return np.hstack([factors[:, :, 0] for _, factors in found])


def row_scores(block: Block, model: Model, layout: Layout, rule: Rule) -> Any:
    """Each row's gradient, unweighted, with shape (free parameters, rows); sparse if the block is.

    With random effects it is the row's own share of its group's gradient.
    """
    if isinstance(rule, Nested):
        return _shares_of_scores(GroupPosteriors(block, model, layout, rule))
    if block.is_sparse and not layout.pieces:
        return sparse_row_scores(block, model, layout, rule)
    block = block.unmerged()
    out = sweep_output(layout, block.n_cells, block.n_cells)
    chunks = _chunks(block, model, layout, rule, False, out)
    return np.hstack([chunk.scores for chunk in chunks]) / np.sqrt(block.rows.weights)


def _factors(
    block: Block,
    model: Model,
    layout: Layout,
    nodes: Nodes,
    observed: bool,
    out: Output,
    recipe: np.ndarray | None = None,
) -> Iterator[tuple[slice, np.ndarray]]:
    """Some cells, and their (tracked parameters, cells, classes, polynomials) coefficients."""
    size, n_classes = layout.n_tracked, model.n_classes
    job = job_for(block, model, layout, nodes, INFORMATION if observed else POSTERIOR)
    if recipe is None:
        recipe = polynomial_recipe(layout.n_dimensions, layout.is_concave)
    recipe = recipe[: None if observed else 1]
    width, n_vectors = -(-len(recipe) // LANES) * LANES, len(nodes.log_weights)
    stride = _FACTOR_COLUMNS // (width * n_classes) | 1
    used = slice(None if observed else 1)
    for first in range(0, block.n_cells, stride):
        end = min(first + stride, block.n_cells)
        louis = louis_work(layout, recipe, n_vectors, end - first)
        fill_factors(job, slice(first, end), layout, louis, out)
        factors = louis.factors.reshape(size, end - first, n_classes, width)
        yield slice(first, end), factors[..., used]


def _chunks(
    block: Block, model: Model, layout: Layout, rule: Rule, observed: bool, out: Output
) -> Iterator[_Chunk]:
    if layout.pieces:
        for first in range(0, block.n_cells, _BIFACTOR_ROWS):
            part = block.unmerged(slice(first, first + _BIFACTOR_ROWS))
            yield _bifactor_chunk(part, model, layout, rule, observed, out)
        return
    nodes, n_classes = rule.nodes(block, model, layout), model.n_classes
    for cells, tracked in _factors(block, model, layout, nodes, observed, out):
        factors = layout.parameters.gather(
            tracked.reshape(len(tracked), math.prod(tracked.shape[1:]))
        )
        # The constant polynomial's coefficient is √mass × the class's mean score.
        means = factors.reshape(len(factors), *tracked.shape[1:])[..., 0]
        shares = np.sqrt(out.class_probabilities[block.rows.cell_start[cells]])
        scores = means[..., 0].copy() if n_classes == 1 else np.einsum("pnc,nc->pn", means, shares)
        if observed:
            means -= scores[:, :, None] * shares
        yield _Chunk(factors, scores)


def _bifactor_chunk(
    block: Block, model: Model, layout: Layout, rule: Rule, observed: bool, out: Output
) -> _Chunk:
    """Two groups' scores covary only through the general factor, whose polynomials all share."""
    recipe, n_shared = banded_recipe(layout.is_concave)
    n_shared = n_shared if observed else 1
    shared, within = np.zeros((layout.n_tracked, n_shared, block.n_cells)), []
    for piece, part, small, nodes in BifactorPosteriors.by(block, model, layout, rule).tilted():
        own = sweep_output(piece.layout, part.n_cells, part.n_cells)
        products = np.zeros((len(piece.tracked),) * 2)
        for cells, factors in _factors(part, small, piece.layout, nodes, observed, own, recipe):
            shared[piece.tracked, :, cells] = factors[:, :, 0, :n_shared].swapaxes(1, 2)
            rest = factors[..., n_shared:]
            rest = rest.reshape(len(rest), math.prod(rest.shape[1:]))
            products += rest @ rest.T
        piece.add_derivatives(own, out)
        values, vectors = np.linalg.eigh(products)
        within.append(np.zeros((layout.n_tracked, len(values))))
        within[-1][piece.tracked] = vectors * np.sqrt(values.clip(0))
    columns = np.hstack([*shared[:, 1:].swapaxes(0, 1), *within])
    return _Chunk(*map(layout.parameters.gather, (columns, shared[:, 0])))
