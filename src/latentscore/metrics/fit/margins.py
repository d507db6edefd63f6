"""The margins behind C2: each item's *singles*, and each pair's product of scores.

The singles are the indicators of all categories but the first, or a number and its square.
In a product each score is taken around what the person's covariates predict. Otherwise estimated
covariate effects would take up a part of every pair's residual, and C2 would be too small.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from scipy import linalg
from scipy.sparse import csr_array, issparse

from latentscore.inference.pairs import pair_sums
from latentscore.inference.quadrature import chunks, distinct, shared_nodes, strata
from latentscore.metrics.respondents import Respondents
from latentscore.model import Item, Kind, Model, Status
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


def n_singles(item: Item) -> int:
    return sum(item.used) - 1 if item.used else 2


def is_baseline(model: Model) -> np.ndarray:
    """The parameters that count: covariates' effects barely move margins in other ways, and the
    trait's shape moves none of a linear model's."""
    table = model.table
    is_idle = table.is_a(Kind.SHAPE) & is_linear(model)
    return table.has(Status.FREE) & (table.column == 0) & ~is_idle


def is_linear(model: Model) -> bool:
    return all(item.family.has_residual_variance for item in model.items)


class Residuals(NamedTuple):
    margins: np.ndarray
    observed: np.ndarray  # the scores' `pair_sums`
    expected: np.ndarray


class _Curve(NamedTuple):
    """One item at the nodes; arrays end in (people or 1, classes, nodes)."""

    singles: np.ndarray
    mean: np.ndarray
    variance: np.ndarray


class Margins:
    """Weighted totals over those who answered, and their distribution given the covariates."""

    def __init__(self, people: Respondents) -> None:
        self._people, self._model = people, people.calibration.model
        items, rows = self._model.items, people.rows
        self._categories = [np.flatnonzero(item.used)[1:] for item in items]
        self._units = {j: _unit(people, j) for j, item in enumerate(items) if not item.used}
        owners = np.repeat(np.arange(len(items)), list(map(n_singles, items)))
        self._pairs = np.triu_indices(len(items), 1)
        self.first, self.second = (np.concatenate([owners, side]) for side in self._pairs)
        self.is_pair = self.first != self.second

        # People with the same covariates and the same items expect the same.
        design, seen = people.sample.design[rows], people.sample.codes[rows] >= 0
        keys = np.column_stack([distinct(design)[1], distinct(np.packbits(seen, axis=1))[1]])
        first, cell = distinct(keys)
        self._design, self._seen = design[first], seen[first]
        self._cell, self._weights = cell, np.bincount(cell, people.weights[rows])
        self._variance_weights = np.bincount(cell, people.variance_weights[rows])
        self._nodes = shared_nodes(self._model, self._design)
        self._points, self._stratum = strata(self._design, self._weights)

    def effective_sizes(self) -> np.ndarray:
        """Kish's effective number of people behind each margin."""
        total, squares = (self._counts(w) for w in (self._weights, self._variance_weights))
        return total**2 / np.maximum(squares, 1e-300)

    def answered(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """These people's singles and scores, which are 0 where they are not seen; people last."""
        codes, singles, scores = self._people.by_item(rows), [], []
        for index, (item, own) in enumerate(zip(self._model.items, codes, strict=True)):
            if item.used:
                scores.append(np.array([*item.points, 0.0])[own])
                singles.append(own == self._categories[index][:, None])
            else:
                values, (origin, unit) = (
                    self._people.values(np.array(index), rows, own),
                    self._units[index],
                )
                scores.append(np.where(own >= 0, (values - origin) / unit, 0.0))
                singles.append(np.array([scores[-1], scores[-1] ** 2]))
        return np.vstack(singles), np.array(scores), codes >= 0

    def residuals(self) -> Residuals:
        n_items, owners, people = len(self._model.items), self.first[~self.is_pair], self._people
        singles, centred = np.zeros(len(owners)), np.zeros((n_items, n_items))
        observed, expected = np.zeros((2, 4, n_items, n_items))
        centres = np.empty(self._seen.shape)
        width = max(n_items, self._nodes.size if self._model.table.column.any() else 0)
        for part in chunks(len(self._design), n_items * width // 4 + 1):
            seen = self._seen[part].astype(float)
            weighted = seen.T * self._weights[part]
            own, centres[part], products = self.given_covariates(self._design[part])
            singles -= np.einsum("kn,nk->k", weighted[owners], own)
            centred += (centres[part].T * weighted) @ (centres[part] * seen)
            expected[0] += weighted @ seen
            expected[1] += (centres[part].T * weighted) @ seen
            expected[2] += (np.einsum("njj->jn", products) * weighted) @ seen
            expected[3] += np.einsum("jn,nl,njl->jl", weighted, seen, products)
        for part in chunks(len(people.rows), len(singles)):
            weights = people.weights[people.rows[part]]
            own, scores, seen = self.answered(people.rows[part])
            singles += own @ weights
            observed += pair_sums(scores, seen * 1.0, weights)
            scores -= centres.T[:, self._cell[part]]
            scores *= seen * np.sqrt(weights)
            centred += scores @ scores.T
        pairs = (centred - expected[3])[self._pairs]
        return Residuals(np.concatenate([singles, pairs]), observed, expected)

    def given_covariates(self, design: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """For each row, the expected singles, scores, and (items, items) products of scores."""
        first, pattern = distinct(design)
        prior, curves = self._at(design[first])
        means, weights = stacked([c.mean for c in curves]), prior.reshape(len(prior), 1, -1)
        products = (means * weights) @ means.swapaxes(1, 2)
        variances = np.vecdot(stacked([c.variance for c in curves]), weights)
        np.einsum("njj->nj", products)[:] += variances
        singles = averaged([c.singles for c in curves], prior)
        return singles[pattern], np.vecdot(means, weights)[pattern], products[pattern]

    def noise(self) -> np.ndarray:
        """About the SD that a person adds to each margin given θ; a category counts its people."""
        prior, curves = self._at(self._points[:1])
        sds = np.sqrt(stacked([c.variance for c in curves])[0] @ prior.ravel())
        return np.where(self.is_pair, sds[self.first] * sds[self.second], 1.0)

    def covariance(self) -> np.ndarray:
        size = len(self.is_pair)
        total = np.zeros((size, size))
        for stratum in range(len(self._points)):
            cells = np.flatnonzero(self._stratum == stratum)
            both = np.zeros((size, size))
            for part in chunks(len(cells), min(size, 256)):
                seen = self._seen[cells[part]]
                rooted = _zeros_and_ones(seen[:, self.first] & seen[:, self.second])
                rooted = rooted * np.sqrt(self._variance_weights[cells[part], None])
                product = (rooted.T @ rooted).T  # the same, but a sparse one is then by rows
                both += product.toarray() if issparse(product) else product
            both *= self._person_covariance(self._points[[stratum]])
            total += both
        return total

    def jacobian(self) -> np.ndarray:
        """How the expected margins move with each estimated baseline parameter."""
        model, table, points = self._model, self._model.table, self._points
        prior, curves = self._at(points)
        counts = np.array(
            [self._counts(self._weights * (self._stratum == s)) for s in range(len(points))]
        )
        means = stacked([c.mean for c in curves])
        means = means - means @ prior.reshape(len(prior), -1, 1)
        free = np.flatnonzero(is_baseline(model))
        columns = np.zeros((len(free), len(self.is_pair)))

        parameters = ParameterMap(table)

        def stepped(rows: np.ndarray) -> list[Model]:
            step = _STEP * parameters.spread(np.isin(parameters.free_rows, rows))
            return [model.with_values(model.values + change) for change in (step, -step)]

        owners = table.item[free]
        for place in np.flatnonzero(owners < 0):
            up, down = (self._nodes.prior(each, points) for each in stepped(free[place]))
            change = np.broadcast_to(up - down, prior.shape)
            singles = averaged([c.singles for c in curves], change)
            products = (means * change.reshape(len(points), 1, -1)) @ means.swapaxes(1, 2)
            slopes = np.hstack([singles, products[(slice(None), *self._pairs)]])
            columns[place] = (counts * slopes).sum(axis=0)
        # An item's parameters move only its own curve, so every item can take a step at once.
        waiting = np.flatnonzero(owners >= 0)
        while len(waiting):
            items, firsts = np.unique(owners[waiting], return_index=True)
            places, waiting = waiting[firsts], np.delete(waiting, firsts)
            highs, lows = (
                self.curves(each, self._nodes.theta, points, items.tolist())
                for each in stepped(free[places])
            )
            for place, index, high, low in zip(places, items, highs, lows, strict=True):
                mean_change = ((high.mean - low.mean) * prior).reshape(len(points), -1, 1)
                with_others = np.delete((means @ mean_change)[..., 0], index, axis=1)
                slopes = np.hstack([averaged([high.singles - low.singles], prior), with_others])
                own = self._involving(index)
                columns[place, own] = (counts[:, own] * slopes).sum(axis=0)
        return columns.T / (2 * _STEP)

    def _person_covariance(self, design: np.ndarray) -> np.ndarray:
        """The covariance of the means given θ, plus the mean of the covariances given θ."""
        prior, curves = self._at(design)
        weights, (first, second) = prior.ravel(), self._pairs
        means = stacked([c.mean for c in curves])[0]
        centred = means - (means @ weights)[:, None]
        variances = stacked([c.variance for c in curves])[0]
        shares = [c.singles.reshape(len(c.singles), -1) for c in curves]
        given = np.vstack([*shares, centred[first] * centred[second]])
        given = (given - (given @ weights)[:, None]) * np.sqrt(weights)
        covariance = given @ given.T
        # Given θ, two margins are related only through an item that they share.
        for index, share in enumerate(shares):
            others, weighted = np.delete(centred, index, axis=0), share * weights
            if index in self._units:
                powers = self._powers(index, design)
                within = linalg.hankel(powers[:2] @ weights, powers[1:] @ weights)
                with_score = powers[:2] * weights
            else:
                points = np.take(self._model.items[index].points, self._categories[index])
                within, with_score = np.diag(weighted.sum(axis=1)), weighted * points[:, None]
            within -= weighted @ share.T
            across = (with_score - weighted * means[index]) @ others.T
            between = (others * (weights * variances[index])) @ others.T
            places = self._involving(index)
            covariance[np.ix_(places, places)] += np.block([[within, across], [across.T, between]])
        pairs = np.flatnonzero(self.is_pair)
        covariance[pairs, pairs] += ((variances * weights) @ variances.T)[self._pairs]
        return covariance

    def _at(self, design: np.ndarray) -> tuple[np.ndarray, list[_Curve]]:
        prior = self._nodes.prior(self._model, design)
        curves = list(self.curves(self._model, self._nodes.theta, design))
        return np.broadcast_to(prior, (len(design), *prior.shape[1:])), curves

    def curves(
        self, model: Model, theta: np.ndarray, design: np.ndarray, items: list[int] | None = None
    ) -> Iterator[_Curve]:
        batches = model.curves.batches(theta[..., 0].size, items)
        for batch in batches if len(theta) == 1 else ([j] for each in batches for j in each):
            curve = model.curves.curve(batch, theta, design)
            size = len(curve.mean) // len(batch)
            for number, index in enumerate(batch):
                rows = slice(number * size, (number + 1) * size)
                mean, variance = curve.mean[rows], curve.variance[rows]
                if index in self._units:
                    origin, unit = self._units[index]
                    mean, variance = (mean - origin) / unit, variance / unit**2
                    yield _Curve(np.array([mean, variance + mean**2]), mean, variance)
                else:
                    yield _Curve(curve.probabilities[self._categories[index], rows], mean, variance)

    def _powers(self, index: int, design: np.ndarray) -> np.ndarray:
        """A numeric item's second to fourth moments at the nodes."""
        curve = self._model.curves.curve([index], self._nodes.theta, design)
        scores = (curve.support - self._units[index][0]) / self._units[index][1]
        return np.array([curve.expect(scores**power).ravel() for power in (2, 3, 4)])

    def _involving(self, index: int) -> np.ndarray:
        """An item's own margins, then its pairs in the order of the other items."""
        return np.flatnonzero((self.first == index) | (self.second == index))

    def _counts(self, weights: np.ndarray) -> np.ndarray:
        seen = self._seen[weights > 0].astype(float)
        return ((seen.T * weights[weights > 0]) @ seen)[self.first, self.second]


def stacked(by_item: list[np.ndarray]) -> np.ndarray:
    """(people or 1, items, classes × nodes)."""
    together = np.stack(np.broadcast_arrays(*by_item), axis=1)
    return together.reshape(len(together), len(by_item), -1)


def averaged(singles: list[np.ndarray], weights: np.ndarray) -> np.ndarray:
    """Items' singles over (people, classes, nodes) weights, as (people, all singles)."""
    return np.hstack([np.einsum("kncq,ncq->nk", each, weights) for each in singles])


def _unit(people: Respondents, index: int) -> tuple[float, float]:
    """A numeric item's mean and SD for a typical person, in which its answers are scored."""
    model = people.calibration.model
    design = np.eye(1, people.sample.design.shape[1])
    curve = model.curves.at(index, model.latent_mean(design), design)
    return curve.mean.item(), np.sqrt(curve.variance.item())
