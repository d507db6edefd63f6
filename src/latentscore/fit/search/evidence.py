"""What the answers say about parameters that a fit does not have yet.

An effect's score is its covariate column times the score of the baseline value that it moves. So
one pass gives people's baseline scores, and every candidate follows from those by multiplying.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import pairwise
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
from scipy import sparse

from latentscore.engine.blocks import Block
from latentscore.engine.estep import on_nodes
from latentscore.engine.group_links import Links
from latentscore.engine.grouping import sum_by_label
from latentscore.engine.groups import GroupPosteriors
from latentscore.engine.information import Information, row_scores
from latentscore.engine.layout import Layout
from latentscore.engine.rules import Nested, Rule
from latentscore.fit.job import Fit
from latentscore.fit.search.columns import NewColumns
from latentscore.inference.covariance import Curvature, invert
from latentscore.inference.quadrature import chunks
from latentscore.inference.sampling import Sampling
from latentscore.model import SHIFT, Kind, Model, Row, Status

SKEW, KURTOSIS = Row(Kind.SHAPE, position=-1), Row(Kind.SHAPE, position=-2)
"""Stand for the two ways in which a normal trait first departs from its shape."""
_PEOPLE_FOR_AN_ITEM_PARAMETER, _MOST_ITEM_PARAMETERS = 10, 600
_GROUPS_FOR_A_PARAMETER = 5
_MOST_KEPT = 6_000_000  # scores, for one fit
_FEWEST_FOR_A_CHUNK = 256  # rows, for BLAS to run at full speed
_ROWS_FOR_A_PATTERN = 50  # from which it pays to sum a pattern's scores first


class _Baselines:
    """People's scores in all of a fit's baseline rows. Several searches ask, so they are kept."""

    def __init__(self, model: Model, rule: Rule, keeps: bool) -> None:
        table = model.table
        statuses = {row: Status.FIXED if row.column else Status.FREE for row in table.rows}
        self.model = model.with_table(table.changed(statuses))
        self.layout, self.rule = Layout(self.model), rule
        self._kept: dict[Block, np.ndarray] | None = {} if keeps else None

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_kept": None}  # a worker's blocks are other objects in every task

    def of(self, block: Block) -> np.ndarray:
        kept = {} if self._kept is None else self._kept
        if block not in kept:
            kept[block] = row_scores(block, self.model, self.layout, self.rule)
        return kept[block]


_baselines: WeakKeyDictionary[Model, _Baselines] = WeakKeyDictionary()


class BaselineScores:
    """People's scores for some *targets*: baseline rows, or the shift of an item's intercepts."""

    def __init__(self, fit: Fit, targets: Sequence[Row]) -> None:
        model, self._targets = fit.solution.model, targets
        if model not in _baselines:
            numbers = fit.job.runner.totals.n_rows * int(np.sum(model.table.column == 0))
            _baselines[model] = _Baselines(model, fit.solution.rule, numbers <= _MOST_KEPT)
        self._all = _baselines[model]
        followers: dict[Row, list[tuple[Row, float]]] = {}
        for row, tie in model.table.ties.items():
            for source, weight in tie:
                followers.setdefault(source, []).append((row, weight))
        terms = [
            (k, *term)
            for k, target in enumerate(targets)
            for term in _moved_by(target, model) + followers.get(target, [])
        ]
        at, rows, weights = zip(*terms, strict=True)
        parameters = self._all.layout.parameters
        free = parameters.free_of_row[[model.table.number[row] for row in rows]]
        self._to_targets = sparse.csr_array((weights, (at, free)), (len(targets), len(parameters)))

    def of(self, block: Block) -> np.ndarray:
        """Shape (targets, rows)."""
        scores = self._to_targets @ self._all.of(block)
        scores = scores.toarray() if sparse.issparse(scores) else scores
        if SKEW in self._targets:
            scores[[self._targets.index(SKEW), self._targets.index(KURTOSIS)]] = self._hermite(
                block
            )
        return scores

    def links(self, block: Block) -> Links:
        model, layout, rule = self._all.model, self._all.layout, self._all.rule
        assert isinstance(rule, Nested)
        return Links.of(GroupPosteriors(block, model, layout, rule))

    def _hermite(self, block: Block) -> np.ndarray:
        model, rows = self._all.model, block.rows
        theta, densities, _ = on_nodes(block, model, self._all.layout, self._all.rule)
        mean, sd = model.latent_mean(rows.patterns), model.latent_root(rows.patterns)[:, 0]
        z = (theta[:, 0, :, 0] - mean[rows.cell_pattern]) / sd[rows.cell_pattern]
        square = z * z
        polynomials = z * (square - 3), square * (square - 6) + 3
        means = [np.einsum("nq,nq->n", densities[:, 0], each) for each in polynomials]
        return np.array(means)[:, block.cell_of_row]


def has_few_groups(fit: Fit, n_parameters: int) -> bool:
    """Whether the outer product of the groups' scores is too rough to be the information."""
    has_groups = bool(fit.solution.model.n_random_effects)
    return has_groups and fit.job.runner.n_independent < _GROUPS_FOR_A_PARAMETER * n_parameters


def _moved_by(target: Row, model: Model) -> list[tuple[Row, float]]:
    if target.kind == Kind.INTERCEPT and target.position == SHIFT:
        shift = model.items[target.item].form.shift.tolist()
        # Equal items share a shift. Those that share only their steps do not.
        equal = [j for j, leader in model.table.leaders.items() if leader == target.item]
        rows = (target._replace(item=j) for j in (target.item, *equal))
        return [(row._replace(position=k), w) for row in rows for k, w in enumerate(shift)]
    return [] if target in (SKEW, KURTOSIS) else [(target, 1.0)]


def evidence(
    fit: Fit, rows: Sequence[Row], new: NewColumns | None = None, every: int = 1
) -> Curvature:
    """Derivatives in these rows, with the outer product of people's scores as the information.

    Columns past the design's are the `new` ones. It rests on one in `every` people.
    """
    runner, robust = fit.job.runner, fit.job.robust
    numbers: dict[Row, int] = {}
    targets = [numbers.setdefault(row._replace(column=0), len(numbers)) for row in rows]
    scores = BaselineScores(fit, list(numbers))
    places = np.array(targets), np.array([row.column for row in rows])
    sums = runner.total(_products, scores, *places, new, robust, every)
    if has_few_groups(fit, len(rows)):
        sums = replace(sums, matrix=runner.total(_linked_products, scores, *places, new))
    factor, spread = runner.weight_factor, None
    if robust:
        by_cluster = sums.clusters, sums.cluster_scores
        spread = cluster_spread(fit)(*by_cluster) if len(sums.clusters) else sums.score_products
        spread = factor**2 * spread
    return Curvature(factor * sums.gradient, factor * sums.matrix, spread)


def cluster_spread(
    fit: Fit, relabelled: Callable[[np.ndarray], np.ndarray] = np.asarray
) -> Callable[[np.ndarray, np.ndarray], np.ndarray]:
    """From some clusters' labels and scores to the covariance of their sum."""
    if fit.job.has_strata:  # which were all sampled, so that their differences are no error
        sampling = Sampling.of(fit.job.runner)
        return sampling._replace(clusters=relabelled(sampling.clusters)).of_clusters
    return lambda _, scores: scores.T @ scores


def _products(
    block: Block,
    baseline: BaselineScores,
    targets: np.ndarray,
    columns: np.ndarray,
    new: NewColumns | None,
    robust: bool,
    every: int,
) -> Information:
    # A slice with a step would give strided arrays, for which the kernel would be compiled again.
    block = block if every == 1 else block.unmerged(np.arange(0, len(block.positions), every))
    rows, scores, size = block.rows, baseline.of(block), len(targets)
    design, pattern = _columns(block, new), block.pattern_of_row
    is_clustered, groups = robust and block.clusters is not None, block.groups
    none = np.zeros(0, np.int64), np.zeros((0, size))
    if groups is None and len(pattern) >= _ROWS_FOR_A_PATTERN * len(rows.patterns):
        return _products_by_pattern(block, scores, targets, design[columns], robust)
    # Each chunk makes a matrix of its own, and so may as well be as large as that.
    parts = chunks(len(pattern), min(4 * size, 2**20 // max(size, _FEWEST_FOR_A_CHUNK)))
    total = None
    for part in parts if groups is None else [slice(None)]:
        own, weights = scores[targets, part], rows.weights[part]
        own *= design[:, pattern[part]][columns]
        clusters = block.clusters[part] if block.clusters is not None else none[0]
        if groups is not None:  # only whole groups are independent
            first = np.unique(groups, return_index=True)[1]
            own, weights = sum_by_label(groups, own.T)[1].T, weights[first]
            clusters = clusters[first] if is_clustered else clusters
        roots = np.sqrt(weights)
        own *= roots
        weighted = own * roots if robust else own[:0]
        sums = Information(
            own @ roots,
            own @ own.T,
            np.zeros((0, 0)) if is_clustered else weighted @ weighted.T,
            *(sum_by_label(clusters, weighted.T) if is_clustered else none),
        )
        total = sums if total is None else total + sums
    assert total is not None
    return total


def _products_by_pattern(
    block: Block, scores: np.ndarray, targets: np.ndarray, x: np.ndarray, robust: bool
) -> Information:
    """The same sums, taken within each pattern before it multiplies them by its column of x."""
    pattern, n_patterns = block.pattern_of_row, x.shape[1]
    weighted, edges = scores * block.rows.weights, np.searchsorted(pattern, range(n_patterns + 1))

    def products_with(other: np.ndarray) -> np.ndarray:
        within = np.stack([weighted[:, a:b] @ other[:, a:b].T for a, b in pairwise(edges)], axis=2)
        matrix = np.empty((len(targets),) * 2)
        for target, own in enumerate(within):
            matrix[targets == target] = x[targets == target] @ (own[targets] * x).T
        return matrix

    clusters = block.clusters if robust else None
    labels, cluster = np.unique(0 * pattern if clusters is None else clusters, return_inverse=True)
    keys, sums = sum_by_label(cluster * n_patterns + pattern, weighted.T)
    sums = sum_by_label(keys // n_patterns, sums[:, targets] * x.T[keys % n_patterns])[1]
    squares = products_with(weighted) if robust and clusters is None else np.zeros((0, 0))
    kept = slice(0 if clusters is None else None)
    return Information(sums.sum(axis=0), products_with(scores), squares, labels[kept], sums[kept])


def _linked_products(
    block: Block,
    baseline: BaselineScores,
    targets: np.ndarray,
    columns: np.ndarray,
    new: NewColumns | None,
) -> np.ndarray:
    links, (used, columns) = baseline.links(block), np.unique(columns, return_inverse=True)
    design = _columns(block, new)[used][:, block.rows.cell_pattern]
    own, multiples = (part[targets] for part in links.split(baseline.of(block)))
    own *= design[columns] * np.sqrt(block.rows.weights)
    through_the_mean = links.information(design)[np.ix_(columns, columns)]
    return own @ own.T + np.outer(multiples, multiples) * through_the_mean


def _columns(block: Block, new: NewColumns | None) -> np.ndarray:
    """Shape (columns, patterns)."""
    patterns = block.rows.patterns
    design = patterns if new is None else np.hstack([patterns, new.of(patterns)])
    return np.ascontiguousarray(design.T)


class Profile(NamedTuple):
    """Derivatives in some parameters, when the nuisance parameters follow them."""

    gradient: np.ndarray
    information: np.ndarray
    spread: np.ndarray  # the gradient's covariance
    following: np.ndarray  # (the nuisance parameters, these)

    @classmethod
    def of(cls, whole: Curvature, size: int) -> "Profile":
        """For the first `size` parameters; the others are the nuisance."""
        these, others = slice(size), slice(size, None)
        matrix, spread = whole.information, whole.score_covariance
        nuisance = Curvature(whole.gradient[others], matrix[others, others], None)
        following = -invert(nuisance, np.ones(len(matrix) - size, bool))[0] @ matrix[others, these]

        def profiled(rows: np.ndarray) -> np.ndarray:
            return rows[..., these] + rows[..., others] @ following

        information = profiled(matrix[these])
        information = (information + information.T) / 2
        spread = information if spread is None else profiled(profiled(spread).T)
        return cls(profiled(whole.gradient), information, spread, following)

    def design_effects(self, starts: np.ndarray) -> np.ndarray:
        """By how much weights and clusters inflate the statistic of each group of parameters.

        A few heavy people make one group's figure erratic, so none is taken to be below the mean.
        """
        if self.spread is self.information:
            return np.ones(len(starts))
        assumed, actual = np.diagonal(self.information), np.diagonal(self.spread)
        ratios = np.where(assumed > 1e-9, actual, 0) / np.maximum(assumed, 1e-9)
        own = np.add.reduceat(ratios, starts) / np.diff(starts, append=len(ratios))
        return np.maximum(own, max(own.mean(), 1.0))


def estimated_rows(fit: Fit) -> list[Row]:
    """The rows that would follow a new effect."""
    table, at_edge = fit.solution.model.table, fit.solution.at_edge
    return [table.rows[k] for k in np.flatnonzero(table.has(Status.FREE) & ~at_edge)]


def impact_profile(fit: Fit, rows: Sequence[Row], new: NewColumns | None = None) -> Profile:
    """Derivatives of the likelihood alone in some of the latent distribution's effects."""
    table, these = fit.solution.model.table, set(rows)
    others = [row for row in estimated_rows(fit) if row not in these]
    most = min(fit.job.runner.n / _PEOPLE_FOR_AN_ITEM_PARAMETER, _MOST_ITEM_PARAMETERS)
    if sum(row.item >= 0 and not row.column for row in others) > most:
        # θ's origin and unit can stand in for the items' baselines.
        others = [row for row in others if row.item < 0 or row.column]
        others += [table.rows[k] for k in np.flatnonzero(table.has(Status.SCALE))]
    return Profile.of(evidence(fit, [*rows, *others], new), len(rows))


def with_penalty(whole: Curvature, rows: Sequence[Row], fit: Fit) -> Curvature:
    """The derivatives of what the fit maximised."""
    model, problem = fit.solution.model, fit.solution.problem
    if not model.priors:
        return whole
    parameters = problem.parameters
    pull = problem.penalty.at(model.values[parameters.free_rows])
    free = np.append(parameters.free_of_row, -1)[[model.table.number.get(row, -1) for row in rows]]
    bend = np.pad(parameters.tiles.dense(pull.curvature(parameters)), (0, 1))[np.ix_(free, free)]
    gradient = whole.gradient - np.append(pull.gradient, 0.0)[free]
    return whole._replace(gradient=gradient, information=whole.information + bend)
