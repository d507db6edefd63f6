"""The summed variance of a long booklet's scores, from a few of its people.

A person's score is a + b θ + g(θ), where only a and b depend on the answers, and the posterior
depends only on t = Σ loading × score. So all but b is smooth in t, and is interpolated between
*knots*: people whose t are about evenly spaced.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from scipy import sparse

from latentscore.engine.blocks import Block
from latentscore.engine.layout import Layout
from latentscore.model import Model

_FEWEST_ROWS, _ROWS_FOR_AN_ITEM = 1000, 20
_SPACING, _POINTS = 0.25, 4  # over the prior SD; of a Lagrange blend
_SAME_STATISTIC = 1e-4


def long_booklets(block: Block, layout: Layout) -> list[np.ndarray]:
    """The rows of those that have far more people than knots."""
    plan, ends = layout.plan, block.rows.booklet_end
    if block.is_sparse or layout.routes.n_moving or not (plan.interpolates and plan.shares_grid):
        return []
    fewest = max(_FEWEST_ROWS, _ROWS_FOR_AN_ITEM * block.rows.codes.shape[1])
    starts = np.flatnonzero(ends - np.arange(len(ends)) >= fewest)
    return [np.arange(start, ends[start]) for start in starts]


def score_variance(
    block: Block,
    rows: np.ndarray,
    model: Model,
    layout: Layout,
    expand: Callable[[Block], tuple[np.ndarray, np.ndarray]],
) -> np.ndarray:
    """In the tracked parameters.

    `expand` gives some people's (parameters, people, polynomials) factors, and posterior SDs.
    """
    statistic, moved, slopes = _statistics(block.rows.codes[rows], model, layout)
    design = block.rows.patterns[block.rows.cell_pattern[rows[:1]]]
    knots = _knots(statistic, _SPACING / model.latent_root(design).item())
    shares = _blend(statistic, statistic[knots], block.rows.weights[rows])
    few = block.unmerged(rows[knots])
    factors, sds = expand(replace(few, rows=few.rows._replace(weights=np.ones(len(knots)))))

    factors = factors[..., 1:].copy()  # the constant polynomial holds the mean
    factors[moved, :, 0] -= slopes[knots].T * sds
    weighted = factors * shares.sum(axis=0)[:, None]
    variance = weighted.reshape(len(factors), -1) @ factors.reshape(len(factors), -1).T
    cross = (factors[..., 0] * sds) @ (shares.T @ slopes)
    variance[:, moved] += cross
    variance[moved] += cross.T
    variance[np.ix_(moved, moved)] += (slopes.T * (shares @ sds**2)) @ slopes
    return variance


def _statistics(codes: np.ndarray, model: Model, layout: Layout) -> tuple[np.ndarray, ...]:
    """Each row's t, the tracked parameters that move it, and its (rows, those) slopes b."""
    answers, links, entries = (
        layout.structure.answers,
        layout.structure.links,
        layout.routes.entries,
    )
    shape = len(answers), layout.sizes[0]
    answer = np.arange(len(answers)).repeat(answers["end_link"] - answers["first_link"])
    scoring = sparse.csr_array((links["weight"], (answer, links["predictor"])), shape)
    entries = entries[entries["axis"] == 1]
    loadings, column = np.unique(entries["row"], return_inverse=True)
    loads = sparse.csr_array(
        (entries["weight"], (entries["predictor"], column)), (shape[1], len(loadings))
    )
    by_answer, item = (scoring @ loads).toarray(), model.table.item[loadings]
    places = layout.structure.first_answer[0, item] + len(answers) * np.arange(len(item))
    slopes = by_answer.T.ravel().take(codes.take(item, axis=1) + places)
    tracked = layout.parameters.tracked_of_row[loadings]
    statistic = slopes @ model.values[loadings]
    return statistic, tracked[tracked >= 0], slopes.compress(tracked >= 0, axis=1)


def _knots(statistic: np.ndarray, spacing: float) -> np.ndarray:
    """In the order of t, the first row of each stretch, and the last one before a gap."""
    order = np.argsort(statistic)
    stretch = np.floor(statistic[order] / spacing)
    jumps = np.diff(stretch, prepend=-np.inf, append=np.inf)
    knots = order[(jumps[:-1] > 0) | (jumps[1:] > 1)]
    return knots[np.diff(statistic[knots], prepend=-np.inf) > _SAME_STATISTIC * spacing]


def _blend(statistic: np.ndarray, knots: np.ndarray, weights: np.ndarray) -> sparse.csr_array:
    """Each row's weight, shared among its nearest knots by Lagrange's formula."""
    n = min(_POINTS, len(knots))
    near = np.clip(np.searchsorted(knots, statistic) - n // 2, 0, len(knots) - n) + np.c_[:n]
    shares, at = np.tile(weights, (n, 1)), knots[near]
    for own, other in np.argwhere(1 - np.eye(n)):
        shares[own] *= (statistic - at[other]) / (at[own] - at[other])
    starts = np.arange(0, near.size + 1, n)
    return sparse.csr_array((shares.T.ravel(), near.T.ravel(), starts), (len(weights), len(knots)))
