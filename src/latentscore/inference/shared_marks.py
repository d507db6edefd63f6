"""What one person's marks share beyond θ, if they have the same rater or the same criterion.

Each facet gets the variance of a person's own effect on each of its levels. The fit takes a part of
these for the trait, and so overstates how well the marks measure it.
"""

from collections.abc import Sequence
from itertools import combinations_with_replacement
from typing import NamedTuple

import numpy as np
import pandas as pd

from latentscore.data.coded import Coded, Dense, Listed
from latentscore.engine.backends.runner import Runner
from latentscore.engine.blocks import Block
from latentscore.engine.estep import integrate
from latentscore.engine.layout import Layout
from latentscore.engine.rules import Rule
from latentscore.model import Model

_CLEAR = 2.0  # standard errors; short of that, the fit stays as other programs have it
_MOST_SHARED = 0.9  # of the fitted variance
_NODES = 201


class SharedMarks(NamedTuple):
    levels: np.ndarray  # (facets, items)
    variances: np.ndarray  # (facets,)
    absorbed: float  # the part of the fitted variance of θ that is none of the trait's

    @classmethod
    def of(
        cls, levels: np.ndarray, model: Model, rule: Rule, runner: Runner
    ) -> "SharedMarks | None":
        """One scoring step from a Rasch fit. None unless some facet's variance is clear."""
        everyone = np.vstack([np.zeros_like(levels[0]), levels])
        sums = runner.total(_sums, everyone, model, Layout(model), rule, runner.frequency_weights)
        scores, slopes, spread, kept = sums[0], *np.split(sums[1:], 2), [0]
        for k in range(1, len(everyone)):  # what all marks share is the trait
            if np.linalg.cond(slopes[np.ix_([*kept, k], [*kept, k])]) < 1e9:
                kept.append(k)
        while len(kept) > 1:
            inverse = np.linalg.inv(slopes[np.ix_(kept, kept)])
            found = inverse @ scores[kept]
            z = (found / np.sqrt(np.diagonal(inverse @ spread[np.ix_(kept, kept)] @ inverse)))[1:]
            if z.min() > _CLEAR:
                variances = np.bincount(kept, found, len(everyone))[1:]
                most = _MOST_SHARED * model.latent_covariance(np.ones((1, 1))).item()
                return cls(levels, variances, float(np.clip(-found[0], 0, most)))
            del kept[1 + z.argmin()]
        return None

    def in_scores(self, answers: Coded) -> np.ndarray:
        """The variance that these effects add to each row's score without a prior."""
        listed = answers.listed()
        n, rows, ones = listed.counts(), listed.rows(), np.ones(len(listed.items))
        pairs = [np.bincount(rows, _others(_sets(listed, x), ones), len(n)) for x in self.levels]
        return (self.variances @ pairs + self.absorbed * n) / np.maximum(n, 1) ** 2

    def errors(self, se: np.ndarray, answers: Coded, prior_variance: float) -> np.ndarray:
        """In place of those for independent marks. Scores without a prior have an infinite one."""
        shrunk = np.minimum(se**2 / prior_variance, 1) if prior_variance < np.inf else 0.0
        more = (1 - shrunk) ** 2 * self.in_scores(answers) - shrunk**2 * self.absorbed
        return np.sqrt(se**2 + np.maximum(more, 0))


def marked_on(items: Sequence[int], n_items: int) -> Coded:
    """One person with a mark on each of these items."""
    return Dense(np.isin([range(n_items)], items) - 1, np.zeros((1, 0)), np.zeros(n_items, bool))


def _sets(answers: Listed, level_of_item: np.ndarray) -> np.ndarray:
    """A number for each answer's person and level."""
    keys = answers.rows() * (level_of_item.max() + 1) + level_of_item[answers.items]
    return pd.factorize(keys)[0]


def _others(sets: np.ndarray, values: np.ndarray) -> np.ndarray:
    return np.bincount(sets, values)[sets] - values


def _sums(
    block: Block, levels: np.ndarray, model: Model, layout: Layout, rule: Rule, are_counts: bool
) -> np.ndarray:
    """For each facet, the products of residuals within its levels, which have a mean of 0 for
    independent marks. Then their slopes in each facet's variance, and their covariance."""
    out, cell, answers = integrate(block, model, layout, rule), block.cell_of_row, block.answers
    answers, weights = answers.listed(), block.rows.weights
    rows, means, variances = answers.rows(), out.means.ravel()[cell], out.covariances.ravel()[cell]
    ends = means + np.outer([-1, 1], np.sqrt(variances))  # two nodes for each posterior
    low, high = (answers.codes - own for own in _expected(model, ends, rows, answers.items))
    rises, size = (low - high) / (ends[1] - ends[0])[rows], len(levels)
    sets = [_sets(answers, own) for own in levels]
    beside = [_others(own, rises) for own in sets]

    def by_row(terms: np.ndarray) -> np.ndarray:
        return np.bincount(rows, terms, len(weights))

    scores = np.array([by_row(low * _others(s, low) + high * _others(s, high)) / 2 for s in sets])
    pairs, slopes = [variances * by_row(rises * own) for own in beside], np.zeros((size, size))
    for a, b in combinations_with_replacement(range(size), 2):
        both = beside[b]
        if 0 < a < b:
            both = _others(_sets(answers, levels[a] * levels.shape[1] + levels[b]), rises)
        own = by_row(rises * (both - 2 * variances[rows] * beside[a] * beside[b]))
        slopes[a, b] = slopes[b, a] = weights @ (own + pairs[a] * pairs[b])
    spread = scores * weights ** (1 if are_counts else 2) @ scores.T
    return np.vstack([scores @ weights, slopes, spread])


def _expected(model: Model, theta: np.ndarray, rows: np.ndarray, items: np.ndarray) -> np.ndarray:
    """Each answer's expected mark at its row's values of θ, from a table."""
    nodes, step = np.linspace(theta.min() - 0.1, theta.max() + 0.1, _NODES, retstep=True)
    at = nodes[None, None, :, None], np.ones((1, 1))
    curves = [model.curves.curve(batch, *at).mean[:, 0] for batch in model.curves.batches(_NODES)]
    shares, below = np.modf((theta - nodes[0]) / step)
    table, places = np.concatenate(curves).ravel(), below.astype(int)[:, rows] + _NODES * items
    return table[places] + shares[:, rows] * np.diff(table)[places]
