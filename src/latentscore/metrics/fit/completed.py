"""C2's margins where gaps depend on other answers.

Those who answered a pair of items are then no fair sample. But if each missing answer counts as
what the person's other answers predict, everyone is in every margin, and it keeps its expectation.
Its variance depends on how the gaps came about, so that is taken from the people.
"""

from collections.abc import Iterator

import numpy as np

from latentscore.engine.blocks import make_block
from latentscore.engine.information import row_scores
from latentscore.inference.quadrature import chunks
from latentscore.metrics.fit.margins import Margins, averaged, is_baseline, stacked
from latentscore.metrics.respondents import Respondents

_PEOPLE_FOR_A_MARGIN, _FEWEST_PEOPLE = 5, 20
_MOST_GRID_NODES, _ROWS_FOR_LEVERAGE = 400, 10_000


def obstacle(people: Respondents, n_margins: int) -> str | None:
    """Why the margins cannot be completed."""
    if people.calibration.scorer.layout.pieces:
        return "C2 cannot allow for that in a bifactor model"
    if people.effective_size < _PEOPLE_FOR_A_MARGIN * n_margins:
        return f"To allow for that, C2 needs {_PEOPLE_FOR_A_MARGIN * n_margins:,} people"
    return None


class Completed:
    """Sums over everyone, for the `kept` margins."""

    def __init__(self, people: Respondents, kept: np.ndarray, is_estimated: bool) -> None:
        scorer, clusters, size = people.calibration.scorer, people.clusters, int(kept.sum())
        self._people, self._margins, self._kept = people, Margins(people), kept
        self._rule = scorer.rule_for(people.posterior(), people.rows, _MOST_GRID_NODES)
        self._together, *sums = self._margins.residuals().expected[:3]
        mean, square = np.diagonal(sums / np.maximum(self._together, 1e-300), 0, 1, 2)
        self._sds = np.sqrt(square - mean**2)
        is_free = is_baseline(scorer.model)[scorer.layout.parameters.free_rows] & is_estimated
        self._totals = np.zeros((size, 1 + (len(clusters.sizes) if clusters else 0)))
        self._products, self._slopes = np.zeros((size, size)), np.zeros((size, is_free.sum()))
        self._shared = np.zeros(size)
        for rows, residuals, shared in self._by_person(people.rows):
            weighted = residuals * people.weights[rows]
            self._totals[:, 0] += weighted.sum(axis=1)
            if clusters:
                self._totals[:, 1:] += weighted @ np.eye(len(clusters.sizes))[clusters.of_row[rows]]
            rooted = residuals * np.sqrt(people.variance_weights[rows])
            self._products += rooted @ rooted.T
            self._shared += shared @ people.weights[rows]
            if is_free.any():  # a margin's slope is its covariance with the likelihood's
                block = make_block(people.sample, rows, scorer.answer_keys)
                scores = row_scores(block, scorer.model, scorer.layout, self._rule)[is_free]
                self._slopes += weighted[:, np.searchsorted(rows, block.positions)] @ scores.T

    def whitened(self) -> tuple[np.ndarray, np.ndarray]:
        """The residuals, in total and then by cluster, and their jacobian, with covariance I."""
        people, noise = self._people, self._margins.noise()[self._kept]
        n, total = people.effective_size, self._totals[:, 0]
        covariance = (self._products - np.outer(total, total) / n) / np.outer(noise, noise)
        # A design can rule out some combinations of answers, or leave them to very few people.
        sizes, axes = np.linalg.eigh(covariance)
        axes = (axes / np.sqrt(sizes.clip(_FEWEST_PEOPLE))).T[sizes > _FEWEST_PEOPLE] / noise
        # An estimated covariance inflates the statistic: by Hotelling's factor, and further where
        # few people carry a direction, which their mean leverage shows.
        step, leverage = -(-len(people.rows) // _ROWS_FOR_LEVERAGE), 0.0
        for rows, residuals, _ in self._by_person(people.rows[::step]):
            lengths = np.square(axes @ residuals).sum(axis=0) * people.variance_weights[rows]
            leverage += step * (lengths**2 / people.counts[rows]).sum() / max(len(axes), 1)
        axes *= np.sqrt((1 - len(axes) / n) / (1 + leverage))
        return axes @ self._totals, axes @ self._slopes

    def srmsr(self) -> float:
        """From the covariances that θ leaves among each pair's respondents, by their number."""
        margins, kept = self._margins, self._kept & self._margins.is_pair
        j, k = margins.first[kept], margins.second[kept]
        apart = self._shared[kept[self._kept]] / self._together[j, k] / self._sds[j] / self._sds[k]
        return float(np.sqrt(np.average(apart**2, weights=self._together[j, k])))

    def _by_person(self, rows: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
        """Some rows at a time, and their `_terms` with the people last."""
        n_items = len(self._sds)
        for own in (rows[part] for part in chunks(len(rows), min(len(self._kept), 1024))):
            parts = chunks(len(own), 4 * n_items * (n_items + self._rule.size))
            terms = np.hstack([self._terms(own[part]) for part in parts])[..., self._kept]
            yield own, terms[0].T, terms[1].T

    def _terms(self, rows: np.ndarray) -> np.ndarray:
        """(2, rows, margins): the posterior means less the prior ones; and products of errors."""
        people, margins = self._people, self._margins
        scorer, design = people.calibration.scorer, people.sample.design[rows]
        theta, posterior = scorer.on_nodes(people.sample, rows, self._rule)
        curves = list(margins.curves(scorer.model, theta, design))
        given_theta, weights = (
            stacked([c.mean for c in curves]),
            posterior.reshape(len(rows), 1, -1),
        )
        singles, scores, seen = (each.T for each in margins.answered(rows))
        predicted = averaged([curve.singles for curve in curves], posterior)
        singles = np.where(seen[:, margins.first[~margins.is_pair]], singles, predicted)
        scores = np.where(seen[..., None], scores[..., None], given_theta)
        products, errors = (x * weights @ x.mT for x in (scores, scores - given_theta))
        after = singles, np.vecdot(scores, weights), products
        before = margins.given_covariates(design)
        (singles, means, products), centres = map(np.subtract, after, before), before[1]
        j, k = margins.first[margins.is_pair], margins.second[margins.is_pair]
        centred = products[:, j, k] - means[:, j] * centres[:, k] - means[:, k] * centres[:, j]
        return np.dstack([[singles, 0 * singles], [centred, errors[:, j, k]]])
