"""The margins behind C2: each item's category counts, and each pair's sum of products."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csr_array, issparse

from latentscore.inference.pairs import pair_sums
from latentscore.inference.quadrature import chunks, distinct, shared_nodes, strata
from latentscore.metrics.respondents import Respondents
from latentscore.model import Model, Status
from latentscore.model.constraints import ParameterMap

_STEP = 1e-5
_SPARSE_SHARE = 0.07  # with more ones than this, BLAS is quicker although it multiplies zeros


def _zeros_and_ones(flags: np.ndarray) -> Any:
    """A boolean table as the kind of matrix that is quickest to multiply."""
    if np.count_nonzero(flags) > _SPARSE_SHARE * flags.size:
        return flags.astype(float)
    places = np.flatnonzero(flags)
    starts = np.searchsorted(places, np.arange(len(flags) + 1) * flags.shape[1])
    return csr_array((np.ones(len(places)), places % flags.shape[1], starts), flags.shape)


class Counts(NamedTuple):
    margins: np.ndarray
    pairs: np.ndarray  # as from `pair_sums`


class _Curve(NamedTuple):
    """One item at the nodes; arrays end in (people or 1, classes, nodes)."""

    probabilities: np.ndarray
    mean: np.ndarray
    variance: np.ndarray


class Margins:
    """Weighted totals over those who answered, and their distribution given the covariates."""

    def __init__(self, people: Respondents, model: Model | None = None) -> None:
        self._people, self._model = people, model or people.calibration.model
        items, rows = self._model.items, people.rows
        self._categories = [np.flatnonzero(item.used)[1:] for item in items]
        self._scores = [np.array(item.points, float) for item in items]
        owners = np.repeat(np.arange(len(items)), list(map(len, self._categories)))
        self._pairs = np.triu_indices(len(items), 1)
        self._first, self._second = (np.concatenate([owners, side]) for side in self._pairs)
        self.is_pair = self._first != self._second

        # People with the same covariates and the same items expect the same.
        design, seen = people.sample.design[rows], people.sample.codes[rows] >= 0
        keys = np.column_stack([distinct(design)[1], distinct(np.packbits(seen, axis=1))[1]])
        first, cell = distinct(keys)
        self._design, self._seen = design[first], seen[first]
        self._weights = np.bincount(cell, people.weights[rows])
        self._variance_weights = np.bincount(cell, people.variance_weights[rows])
        self._nodes = shared_nodes(self._model, self._design)
        self._points, self._stratum = strata(self._design, self._weights)

    def effective_sizes(self) -> np.ndarray:
        """Kish's effective number of people behind each margin."""
        total, squares = (self._counts(w) for w in (self._weights, self._variance_weights))
        return total**2 / np.maximum(squares, 1e-300)

    def observed(self) -> Counts:
        people, n_items = self._people, len(self._model.items)
        singles, pairs = np.zeros((~self.is_pair).sum()), np.zeros((4, n_items, n_items))
        categories, owners = np.concatenate(self._categories), self._first[~self.is_pair]
        for part in chunks(len(people.rows), len(singles)):
            rows = people.rows[part]
            codes, weights = people.sample.codes[rows].T, people.weights[rows]
            singles += (codes[owners] == categories[:, None]) @ weights
            scores = np.array(
                [np.append(s, 0)[c] for s, c in zip(self._scores, codes, strict=True)]
            )
            pairs += pair_sums(scores, (codes >= 0) * 1.0, weights)
        return Counts(np.concatenate([singles, pairs[3][self._pairs]]), pairs)

    def expected(self) -> Counts:
        n_items = len(self._model.items)
        singles, pairs = np.zeros((~self.is_pair).sum()), np.zeros((4, n_items, n_items))
        width = max(n_items, self._nodes.size if self._model.table.column.any() else 0)
        for part in chunks(len(self._design), n_items * width // 4 + 1):
            first, pattern = distinct(self._design[part])
            prior, curves = self._at(self._design[part][first])
            seen, weights = self._seen[part].astype(float), self._weights[part]
            weighted = seen.T * weights
            shares = [np.einsum("kncq,ncq->nk", c.probabilities, prior)[pattern] for c in curves]
            by_item = zip(weighted, shares, self._categories, strict=True)
            singles += np.concatenate([w @ share[:, own] for w, share, own in by_item])
            pairs[0] += weighted @ seen
            for power in (1, 2):
                moments = np.array(
                    [s @ x**power for s, x in zip(shares, self._scores, strict=True)]
                )
                pairs[power] += (moments * weighted) @ seen
            means = _stacked([c.mean for c in curves], prior)
            products = (means * prior.reshape(len(prior), 1, -1)) @ means.swapaxes(1, 2)
            pairs[3] += np.einsum("jn,nl,njl->jl", weighted, seen, products[pattern])
        return Counts(np.concatenate([singles, pairs[3][self._pairs]]), pairs)

    def covariance(self) -> np.ndarray:
        size = len(self.is_pair)
        total = np.zeros((size, size))
        for stratum in range(len(self._points)):
            cells = np.flatnonzero(self._stratum == stratum)
            both = np.zeros((size, size))
            for part in chunks(len(cells), min(size, 256)):
                seen = self._seen[cells[part]]
                rooted = _zeros_and_ones(seen[:, self._first] & seen[:, self._second])
                rooted = rooted * np.sqrt(self._variance_weights[cells[part], None])
                product = (rooted.T @ rooted).T  # the same, but a sparse one is then by rows
                both += product.toarray() if issparse(product) else product
            both *= self._person_covariance(self._points[[stratum]])
            total += both
        return total

    def jacobian(self) -> np.ndarray:
        """How the expected margins move with each estimated baseline parameter.

        Covariates' effects barely move margins in any way that these cannot.
        """
        model, table, points = self._model, self._model.table, self._points
        prior, curves = self._at(points)
        counts = np.array(
            [self._counts(self._weights * (self._stratum == s)) for s in range(len(points))]
        )
        means = _stacked([c.mean for c in curves], prior)
        free = np.flatnonzero(table.has(Status.FREE) & (table.column == 0))
        columns = np.zeros((len(free), len(self.is_pair)))

        parameters = ParameterMap(table)

        def stepped(rows: np.ndarray) -> list[Model]:
            step = _STEP * parameters.spread(np.isin(parameters.free_rows, rows))
            return [model.with_values(model.values + change) for change in (step, -step)]

        owners = table.item[free]
        for place in np.flatnonzero(owners < 0):
            up, down = (self._nodes.prior(each, points) for each in stepped(free[place]))
            change = np.broadcast_to(up - down, prior.shape)
            by_item = zip(curves, self._categories, strict=True)
            singles = [
                np.einsum("kncq,ncq->nk", c.probabilities[own], change) for c, own in by_item
            ]
            products = (means * change.reshape(len(points), 1, -1)) @ means.swapaxes(1, 2)
            slopes = np.hstack([*singles, products[(slice(None), *self._pairs)]])
            columns[place] = (counts * slopes).sum(axis=0)
        # An item's parameters move only its own curve, so every item can take a step at once.
        waiting = np.flatnonzero(owners >= 0)
        while len(waiting):
            items, firsts = np.unique(owners[waiting], return_index=True)
            places, waiting = waiting[firsts], np.delete(waiting, firsts)
            highs, lows = (
                self._curves(each, points, items.tolist()) for each in stepped(free[places])
            )
            for place, index, high, low in zip(places, items, highs, lows, strict=True):
                change = (high.probabilities - low.probabilities)[self._categories[index]]
                mean_change = ((high.mean - low.mean) * prior).reshape(len(points), -1, 1)
                with_others = np.delete((means @ mean_change)[..., 0], index, axis=1)
                slopes = np.hstack([np.einsum("kncq,ncq->nk", change, prior), with_others])
                own = self._involving(index)
                columns[place, own] = (counts[:, own] * slopes).sum(axis=0)
        return columns.T / (2 * _STEP)

    def _person_covariance(self, design: np.ndarray) -> np.ndarray:
        """The covariance of the means given θ, plus the mean of the covariances given θ."""
        prior, curves = self._at(design)
        weights, (first, second) = prior.ravel(), self._pairs
        means = _stacked([c.mean for c in curves], prior)[0]
        variances = _stacked([c.variance for c in curves], prior)[0]
        by_item = zip(curves, self._categories, strict=True)
        shares = [c.probabilities[own].reshape(len(own), -1) for c, own in by_item]
        given = np.vstack([*shares, means[first] * means[second]])
        given = (given - (given @ weights)[:, None]) * np.sqrt(weights)
        covariance = given @ given.T
        # Given θ, two margins are related only through an item that they share.
        for index, (share, own) in enumerate(zip(shares, self._categories, strict=True)):
            others, weighted = np.delete(means, index, axis=0), share * weights
            within = np.diag(weighted.sum(axis=1)) - weighted @ share.T
            across = (weighted * (self._scores[index][own, None] - means[index])) @ others.T
            between = (others * (weights * variances[index])) @ others.T
            places = self._involving(index)
            covariance[np.ix_(places, places)] += np.block([[within, across], [across.T, between]])
        pairs = np.flatnonzero(self.is_pair)
        covariance[pairs, pairs] += ((variances * weights) @ variances.T)[self._pairs]
        return covariance

    def _at(self, design: np.ndarray) -> tuple[np.ndarray, list[_Curve]]:
        prior = self._nodes.prior(self._model, design)
        curves = list(self._curves(self._model, design))
        return np.broadcast_to(prior, (len(design), *prior.shape[1:])), curves

    def _curves(
        self, model: Model, design: np.ndarray, items: list[int] | None = None
    ) -> Iterator[_Curve]:
        curves = model.curves
        for batch in curves.batches(self._nodes.size, items):
            curve = curves.curve(batch, self._nodes.theta, design)
            size = len(curve.mean) // len(batch)
            for rows in (slice(start, start + size) for start in range(0, len(curve.mean), size)):
                yield _Curve(curve.probabilities[:, rows], curve.mean[rows], curve.variance[rows])

    def _involving(self, index: int) -> np.ndarray:
        """An item's own margins, then its pairs in the order of the other items."""
        return np.flatnonzero((self._first == index) | (self._second == index))

    def _counts(self, weights: np.ndarray) -> np.ndarray:
        seen = self._seen[weights > 0].astype(float)
        return ((seen.T * weights[weights > 0]) @ seen)[self._first, self._second]


def _stacked(by_item: list[np.ndarray], prior: np.ndarray) -> np.ndarray:
    """(people or 1, items, classes × nodes)."""
    stacked = np.stack(np.broadcast_arrays(*by_item), axis=1)
    return stacked.reshape(len(stacked), len(by_item), prior[0].size)
