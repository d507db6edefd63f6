"""How far each item is displaced in each level of a factor.

Given the items' baselines, each level is a small problem of its own, so the work grows with the
number of levels and not with its square.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from latentscore.engine.answer_keys import scramble
from latentscore.engine.blocks import Block
from latentscore.engine.grouping import sum_by_label
from latentscore.fit.job import Fit
from latentscore.fit.search.bulk import independent_variances
from latentscore.fit.search.columns import Indicators
from latentscore.fit.search.evidence import BaselineScores, cluster_spread, has_few_groups
from latentscore.fit.search.penalties import caution
from latentscore.model import Row

_BORROWED_PEOPLE = 40  # from all levels, to steady a small one's information
_FEWEST_ANSWERS = 10


@dataclass(frozen=True)
class _Sums:
    """For each level, over people's scores for some targets."""

    gradient: np.ndarray
    information: np.ndarray
    squares: np.ndarray  # the same with squared weights, if errors are robust
    weight: np.ndarray  # of those with any score
    count: np.ndarray
    keys: np.ndarray  # of each level's clusters; modulo the number of levels, a key is the level
    by_cluster: np.ndarray

    def __add__(self, other: "_Sums") -> "_Sums":
        pairs = list(zip(vars(self).values(), vars(other).values(), strict=True))
        by_cluster = sum_by_label(*map(np.concatenate, pairs[5:]))
        return _Sums(*[*(a + b for a, b in pairs[:5]), *by_cluster])


def _sums(
    block: Block,
    baseline: BaselineScores,
    indicators: Indicators,
    robust: bool,
    by_row: bool = False,
) -> _Sums:
    rows, scores, n_levels = block.rows, baseline.of(block).T, indicators.n_levels
    level = indicators.of_rows(block)
    weights, clusters, groups = rows.weights, block.clusters, block.groups

    def keys_of(labels: np.ndarray) -> np.ndarray:
        return _shortened(labels) * n_levels + level

    if groups is not None and not by_row:  # only whole groups are independent
        first = np.unique(keys := keys_of(groups), return_index=True)[1]
        scores, level, weights = sum_by_label(keys, scores)[1], level[first], weights[first]
        clusters = None if clusters is None else clusters[first]
    order, weighted, by_level = np.argsort(level, kind="stable"), scores * weights[:, None], []
    for own in np.split(order, np.searchsorted(level[order], range(1, n_levels))):
        plain, scaled = scores[own], weighted[own]
        squares, is_given = scaled.T @ scaled if robust else 0.0, plain != 0
        by_level.append(
            (scaled.sum(0), scaled.T @ plain, squares, weights[own] @ is_given, is_given.sum(0))
        )
    by_cluster = level[:0], weighted[:0]
    if clusters is not None:
        by_cluster = sum_by_label(keys_of(clusters), weighted)
    return _Sums(*[*map(np.array, zip(*by_level, strict=True)), *by_cluster])


def _shortened(labels: np.ndarray) -> np.ndarray:
    """To leave room in a key for the level."""
    return (scramble(labels) >> np.uint64(10)).astype(np.int64)


def _linked_sums(block: Block, baseline: BaselineScores, indicators: Indicators) -> _Sums:
    """The sums over rows instead of groups, with the information of `Links`."""
    sums = _sums(block, baseline, indicators, False, by_row=True)
    links = baseline.links(block)
    own, multiples = links.split(baseline.of(block))
    own *= np.sqrt(block.rows.weights)
    members = indicators.of_rows(block) == np.arange(indicators.n_levels)[:, None]
    through_the_mean = np.diagonal(links.information(members * 1.0))[:, None, None]
    within = np.array([own[:, rows] @ own[:, rows].T for rows in members])
    return replace(sums, information=within + through_the_mean * np.outer(multiples, multiples))


class LevelEvidence:
    """Around one fit. The last target must be one that everyone's answers bear on."""

    def __init__(self, fit: Fit, columns: list[int], targets: Sequence[Row]) -> None:
        runner, design = fit.job.runner, fit.job.schema.design
        indicators = Indicators.of(design, columns)
        baseline = BaselineScores(fit, targets)
        sums = runner.total(_sums, baseline, indicators, fit.job.robust)
        if has_few_groups(fit, len(targets) * indicators.n_levels):
            linked = runner.total(_linked_sums, baseline, indicators)
            sums = replace(linked, squares=sums.squares, keys=sums.keys, by_cluster=sums.by_cluster)
        count, weight = (
            sums.weight if runner.frequency_weights else sums.count,
            sums.weight + 1e-300,
        )
        self.is_seen, self._gradient = count >= _FEWEST_ANSWERS, sums.gradient
        own = sums.information - _outer(sums.gradient / np.sqrt(weight[:, -1:]))
        usual = own.sum(axis=0) * _outer(np.sqrt(weight / weight.sum(axis=0)))
        self._n, n = count[:, -1], count[:, -1, None, None]
        self._information = (n * own + _BORROWED_PEOPLE * usual) / (n + _BORROWED_PEOPLE)
        self._spreads = [sums.squares] * fit.job.robust
        if len(sums.keys):
            (labels, levels), spread = np.divmod(sums.keys, len(n)), cluster_spread(fit, _shortened)
            by_level = (levels == k for k in range(len(n)))
            self._spreads.append(
                np.array([spread(labels[x], sums.by_cluster[x]) for x in by_level])
            )

    def steps(
        self, is_free: np.ndarray, contrasts: np.ndarray, loadings: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Each level's Newton step in contrasts of the targets, and its `independent_variances`."""
        steps, variances = np.zeros((2, len(self.is_seen), len(loadings)))
        for level, is_seen in enumerate(self.is_seen):
            free, seen = np.flatnonzero(is_free & is_seen), ~contrasts[:, ~is_seen].any(axis=1)
            at, own = np.ix_(free, free), contrasts[seen][:, free]
            information = self._information[level][at]
            ridge = np.diag(1e-6 * np.diagonal(information) + 1e-300)
            rows = own @ np.linalg.inv(information + ridge)
            steps[level, seen] = rows @ self._gradient[level, free]
            found = assumed = independent_variances(rows @ own.T, loadings[seen])
            for k, spread in enumerate(self._spreads if seen.any() else ()):
                actual = independent_variances(rows @ spread[level][at] @ rows.T, loadings[seen])
                # A few heavy people make one item's figure erratic, so none is below the mean.
                actual = np.maximum(actual, assumed * (actual / assumed).mean())
                found = np.maximum(found, actual) if k else actual
            if seen.any():  # a level and as many others make a sample of twice its size
                found = found * caution(2 * self._n[level] / (found / assumed).mean())
            variances[level], variances[level, seen] = np.inf, found
        return steps, variances


def _outer(vectors: np.ndarray) -> np.ndarray:
    return vectors[:, :, None] * vectors[:, None]
