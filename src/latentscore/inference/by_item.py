"""Standard errors for thousands of items, at a cost that follows the number of answers.

Two items' estimates covary mostly through what all share: the latent distribution, and the origin
and unit of θ, of which each form in a chain has its own. So the information is inverted exactly
along those few *shared* directions, and item by item in what they leave.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from latentscore.data import Design
from latentscore.engine.backends.runner import Runner
from latentscore.engine.blocks import Block
from latentscore.engine.estep import adequate_sums
from latentscore.engine.kernels.arrays import POSTERIOR
from latentscore.engine.layout import Layout
from latentscore.engine.packed import packed_factors
from latentscore.engine.plan import Plan
from latentscore.engine.rules import Grid, Rule
from latentscore.engine.workspace import sweep_output
from latentscore.inference.covariance import Curvature, Uncertainty, invert, penalty_curvature
from latentscore.inference.doubts import following
from latentscore.inference.loose_sets import loose_sets
from latentscore.inference.sampling import Sampling, Spread, replicate_factors
from latentscore.inference.scale import LinearRule, Optimum
from latentscore.inference.tiled import Tiled
from latentscore.model import Model, Status
from latentscore.model.constraints import Tiles
from latentscore.model.rescaling import Rescaling
from latentscore.model.spec import ScaleRule

# The full matrix is kept up to here. The work is people × parameters².
_MOST_ITEMS, MOST_IN_FULL, _MOST_SPARSE_WORK = 300, 3000, 5e10
_MOST_NUMBERS = 15_000_000  # in the shared directions


def goes_by_item(model: Model, runner: Runner) -> bool:
    """Whether the full matrix is too costly, and the model has no ties or groups that need it."""
    table, totals = model.table, runner.totals
    if len(model.items) <= _MOST_ITEMS or table.ties or model.n_random_effects:
        return False
    is_costly = totals.is_sparse and totals.n_rows * table.n_free**2 > _MOST_SPARSE_WORK
    plan, has_unions = Plan.of(model), any(item.form.unions for item in set(model.items))
    needs_all = plan.reduces or (has_unions and len(model.dimensions) > 1)
    return (is_costly or table.n_free > MOST_IN_FULL) and not needs_all


class _Covariance(NamedTuple):
    """Tiles that are roots × roots′, plus left × right′ and its transpose."""

    owners: np.ndarray  # each row's tile
    roots: np.ndarray  # (rows, the size of the largest item's tile)
    left: np.ndarray
    right: np.ndarray

    def plus(self, directions: np.ndarray, covariance: np.ndarray) -> "_Covariance":
        return self._with(directions, directions @ covariance / 2)

    def projected(self, directions: np.ndarray, amounts: np.ndarray) -> "_Covariance":
        """The covariance of x − directions × amounts′ × x."""
        size, width = self.roots.shape
        columns = (width * self.owners[:, None] + np.arange(width)).ravel()
        roots = sparse.csr_array((self.roots.ravel(), columns, width * np.arange(size + 1)))
        moved = roots @ (roots.T @ amounts) + self.left @ (self.right.T @ amounts)
        moved += self.right @ (self.left.T @ amounts)
        return self._with(directions, directions @ (amounts.T @ moved) / 2 - moved)

    def _with(self, left: np.ndarray, right: np.ndarray) -> "_Covariance":
        return self._replace(
            left=np.hstack([self.left, left]), right=np.hstack([self.right, right])
        )


def uncertainty_by_item(
    optimum: Optimum, scaled: Model, rule: ScaleRule, design: Design, runner: Runner, robust: bool
) -> Uncertainty:
    """As `scaled_uncertainty`, with only the largest covariances between tiles."""
    model, layout, table = optimum.model, Layout(optimum.model), optimum.model.table
    rescaling, parameters = Rescaling(model), layout.parameters
    held, undetermined = _held(optimum, layout, rescaling, runner, robust)
    moved = (
        rescaling.moved_changes(parameters.spread(part), optimum.origin, optimum.unit)
        for part in held[1:]
    )
    found = _Covariance(table.item + 1, *moved)
    if linear := LinearRule.of(scaled, rule, design, runner):
        directions = linear.tangents @ np.linalg.inv(linear.slopes @ linear.tangents)
        found = found.projected(directions, linear.slopes.T)
        if linear.influences:
            found = found.plus(
                directions, Sampling.of(runner).covariance_of(runner, linear.influences)
            )
    covariance = Tiled(table)
    covariance.entries = covariance.products(found.roots, found.roots)
    covariance = covariance.plus(found.left, found.right)
    return Uncertainty(covariance, (parameters.spread(undetermined) != 0) | optimum.at_edge)


def _held(
    optimum: Optimum, layout: Layout, rescaling: Rescaling, runner: Runner, robust: bool
) -> tuple[_Covariance, np.ndarray]:
    """The covariance with the scale's rows held, and which parameters are undetermined."""
    model, rule, parameters = optimum.model, optimum.rule, layout.parameters
    tiles, owners = parameters.tiles, model.table.item[parameters.free_rows] + 1
    free = (model.table.has(Status.FREE) & ~optimum.at_edge)[parameters.free_rows]
    shared = _shared_directions(model, rescaling, runner)[parameters.free_rows] * free[:, None]
    shared = shared[:, shared.any(axis=0)]
    if isinstance(rule, Grid):
        rule = adequate_sums(runner, model, layout, rule, POSTERIOR)[2]
    sampling = Sampling.of(runner) if robust else None
    sums = runner.total(_sums, model, layout, rule, shared, sampling, runner.weight_factor)
    bend = penalty_curvature(optimum, parameters)
    bent = _symmetric(tiles, bend) @ shared
    along = (sums.along + bent) * free[:, None]
    products = Curvature(np.zeros(0), shared.T @ along, None)
    inverse, is_vague = invert(products, np.ones(shared.shape[1], bool))
    covariance, spread = inverse, None
    if sampling is not None and sums.spread is not None:
        covariance = inverse @ (sampling.covariance(sums.spread) + shared.T @ bent) @ inverse
        spread = bend + sums.score_tiles + _unit_tiles(sums.units, sampling, tiles, owners)
    if lent := optimum.doubts.lent():
        slopes = following(lent, model, rule, runner, parameters.spread(shared), inverse)[0]
        covariance = covariance + slopes @ lent.times(slopes.T)
    roots, undetermined = _roots(tiles, sums.tiles + bend, spread, free)
    undetermined |= (owners == 0) & shared[:, is_vague].any(axis=1)
    found = _Covariance(owners, roots, shared[:, :0], shared[:, :0])
    return found.projected(shared, along @ inverse).plus(shared, covariance), undetermined


def _shared_directions(model: Model, rescaling: Rescaling, runner: Runner) -> np.ndarray:
    """Each latent parameter, and how each loose set of items moves with each origin and unit."""
    table, size = model.table, len(model.dimensions)
    moves = [table.is_slope * (table.dimension == d) * model.values for d in range(size)]
    for origin in np.eye(model.n_classes * size).reshape(-1, model.n_classes, size):
        moves.append(rescaling.moved_changes(model.values, origin, np.ones(size)) - model.values)
    sets = loose_sets(runner, len(model.items), _MOST_NUMBERS // (len(moves) * len(table)))
    by_set = [(move * (table.item >= 0))[:, None] * sets[table.item] for move in moves]
    return np.hstack([np.eye(len(table), len(table.of_item(-1))), *by_set])


_Units = list[tuple[np.ndarray, sparse.csr_array]]
"""Labels of clusters or replicates, and their weighted scores in some of the rows."""


@dataclass(frozen=True)
class _Sums:
    """Tiles hold each pair of parameters once, as the kernels' curvature does."""

    tiles: np.ndarray  # of the information; the latent distribution's is not used
    along: np.ndarray  # the information × the shared directions
    spread: Spread | None  # of the scores in the shared directions
    score_tiles: np.ndarray  # of the products of people's scores, if each was sampled alone
    units: _Units

    def __add__(self, other: "_Sums") -> "_Sums":
        pairs = zip(vars(self).values(), vars(other).values(), strict=True)
        sums: list[Any] = [None if own is None else own + more for own, more in pairs]
        return _Sums(*sums)


def _sums(
    block: Block,
    model: Model,
    layout: Layout,
    rule: Rule,
    shared: np.ndarray,
    sampling: Sampling | None,
    factor: float,
) -> _Sums:
    block, tiles, size = block.unmerged(), layout.parameters.tiles, layout.n_tracked
    owners = model.table.item[layout.parameters.tracked_rows] + 1
    out, roots = sweep_output(layout, block.n_cells, block.n_cells), np.sqrt(block.rows.weights)
    missing, along, parts = np.zeros(tiles.n_entries), np.zeros_like(shared), []
    for part in packed_factors(block, model, layout, rule, True, out):
        missing += _tile_products(tiles, owners, part.starts, part.parameters, part.factors)
        for column in part.factors.T:
            matrix = part.matrix(np.ascontiguousarray(column), size)
            along -= matrix.T @ (matrix @ shared)
        if sampling is not None:
            weights = factor * roots[part.rows].repeat(np.diff(part.starts))
            parts.append(part.matrix(weights * part.scores, size))
    along += _symmetric(tiles, out.curvature) @ shared
    known = factor * (out.curvature - missing), factor * along
    if sampling is None:
        return _Sums(*known, None, np.zeros(0), [])
    scores, replicates = sparse.vstack(parts, format="csr"), replicate_factors(block)
    spread = sampling.spread(block, scores @ shared)
    if replicates is not None:
        units = np.arange(replicates.shape[1]), sparse.csr_array((replicates - 1).T @ scores)
    elif block.clusters is not None:
        units = _by_label(block.clusters, scores)
    else:
        scores = scores * (1 / roots[:, None] if sampling.are_counts else 1.0)
        return _Sums(*known, spread, _score_tiles(scores.tocsr(), tiles, owners), [])
    return _Sums(*known, spread, np.zeros(tiles.n_entries), [units])


def _by_label(labels: np.ndarray, scores: sparse.csr_array) -> tuple[np.ndarray, sparse.csr_array]:
    distinct, places = np.unique(labels, return_inverse=True)
    return distinct, sparse.csr_array((np.ones(len(labels)), (places, range(len(labels))))) @ scores


def _unit_tiles(
    units: _Units, sampling: Sampling, tiles: Tiles, owners: np.ndarray
) -> np.ndarray | float:
    if not units:
        return 0.0
    labels, parts = zip(*units, strict=True)
    scores = _by_label(np.concatenate(labels), sparse.vstack(parts, format="csr"))[1]

    def products(multipliers: np.ndarray, totals: sparse.csr_array) -> np.ndarray:
        return _score_tiles(sparse.diags_array(np.sqrt(multipliers)) @ totals, tiles, owners)

    if len(sampling.multipliers):
        return products(sampling.multipliers, scores)
    places, corrections = sampling.of_cluster, sampling.corrections
    between = products(corrections - 1, _by_label(places, scores)[1])
    return products(corrections[places], scores) - between


def _score_tiles(scores: sparse.csr_array, tiles: Tiles, owners: np.ndarray) -> np.ndarray:
    scores.sort_indices()
    return _tile_products(tiles, owners, scores.indptr, scores.indices, scores.data[:, None])


def _tile_products(
    tiles: Tiles, owners: np.ndarray, starts: np.ndarray, parameters: np.ndarray, terms: np.ndarray
) -> np.ndarray:
    """The items' tiles of Σ x x′ over sparse rows, in which a tile's entries are neighbours."""
    owner, total = owners[parameters], np.zeros(tiles.n_entries)
    run = np.arange(len(starts) - 1).repeat(np.diff(starts)) * len(tiles.records) + owner
    for lag in range(min(tiles.records["size"][1:].max(), len(run))):
        earlier, later = slice(len(run) - lag), slice(lag, None)
        is_pair = (run[earlier] == run[later]) & (owner[later] > 0)
        products = np.einsum("ek,ek->e", terms[earlier], terms[later]) * is_pair
        places = tiles.entry(parameters[later], parameters[earlier]) * is_pair
        total += np.bincount(places, products, len(total)) * (1.0 if lag else 0.5)
    return total


def _symmetric(tiles: Tiles, half: np.ndarray) -> sparse.csr_array:
    matrix = sparse.csr_array((half, tiles.places))
    return matrix + matrix.T


def _roots(
    tiles: Tiles, information: np.ndarray, spread: np.ndarray | None, free: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Of each item's covariance given all else; and which parameters have none."""
    roots = np.zeros((len(free), tiles.records["size"][1:].max()))
    undetermined = np.zeros(len(free), bool)
    for rows, entries in tiles.by_size(first=1):
        is_free = free[rows][..., None] & free[rows][:, None]
        own = (information[entries] + information[entries].swapaxes(1, 2)) * is_free
        scale = free[rows] / np.sqrt(np.abs(np.einsum("tii->ti", own)) + 1e-300)
        values, vectors = np.linalg.eigh(own * scale[..., None] * scale[:, None])
        is_flat = (values < 1e-10)[:, None]
        undetermined[rows] = free[rows] & ((vectors**2 * is_flat).sum(axis=2) > 1e-4)
        root = scale[..., None] * vectors / np.sqrt(np.where(is_flat, np.inf, values[:, None]))
        if spread is not None:
            values, vectors = np.linalg.eigh(spread[entries] + spread[entries].swapaxes(1, 2))
            root = root @ root.swapaxes(1, 2) @ vectors * np.sqrt(values.clip(0))[:, None]
        roots[rows, : rows.shape[1]] = root
    return roots, undetermined
