"""A bank's items in tables, from which a step of an adaptive test only has to read."""

from collections.abc import Iterator
from functools import cached_property, partial
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
from scipy.interpolate import CubicSpline

from latentscore.adaptive.kernels import Merits
from latentscore.model import Curve, Model
from latentscore.results.calibration import Calibration

_COARSE = np.linspace(-1, 1, 113)  # where information is computed, and
_FINE = np.linspace(-1, 1, 769)  # where a spline tabulates it
_INFORMATION_REACH, _PRIOR_REACH = 7.0, 7.0  # in SDs
_MOST_NODES = 2001
_POOLS: WeakKeyDictionary[Calibration, "Pool"] = WeakKeyDictionary()


class Grid(NamedTuple):
    """The nodes on which posteriors are kept."""

    theta: np.ndarray
    chances: np.ndarray  # (the tabled items' categories, nodes)


class Pool:
    """Categorical items without DIF are *tabled*. The others are evaluated for each person."""

    def __init__(self, calibration: Calibration) -> None:
        self.model: Model = calibration.model
        self.centre, self._sd = calibration.population.mean_and_sd(0)
        self._typical = calibration.schema.design.average
        items, with_dif = self.model.items, self.model.table.items_with_dif
        self.with_dif = sorted(with_dif)
        kinds = [(item, j if j in with_dif else -1) for j, item in enumerate(items)]
        numbers = {kind: number for number, kind in enumerate(dict.fromkeys(kinds))}
        self._batch = np.array([numbers[kind] for kind in kinds])
        self._in_order = np.argsort(self._batch, kind="stable").tolist()
        self.sizes = np.array(
            [len(item.used) * (j not in with_dif) for j, item in enumerate(items)]
        )
        self.is_measured = np.array([not item.used for item in items])
        self.first_rows = self.sizes.cumsum() - self.sizes
        self._grids: dict[tuple[int, int], Grid] = {}

        self._reach = _INFORMATION_REACH * self._sd
        coarse = np.empty((len(_COARSE), len(items)))
        for batch, curve in self._on_nodes(self.centre + self._reach * _COARSE):
            coarse[:, batch] = curve.information[0, 0, :, 0].T
        spline = CubicSpline(_COARSE, np.log(coarse + 1e-30))
        fine = np.exp(spline(_FINE).clip(-60, 60).astype(np.float32))
        order = np.argsort(-np.maximum(fine[:-1], fine[1:]), axis=1).astype(np.int32)
        self._information = order, fine[:-1], np.diff(fine, axis=0)
        # Counts are ever more informative far out, where a test with them does not go.
        self._sharpest = np.sort(coarse[abs(_COARSE) < 0.5].max(axis=0))[::-1]

    @classmethod
    def of(cls, calibration: Calibration) -> "Pool":
        if (pool := _POOLS.get(calibration)) is None:
            pool = _POOLS[calibration] = cls(calibration)
        return pool

    def _on_nodes(self, theta: np.ndarray) -> Iterator[tuple[list[int], Curve]]:
        curves = self.model.curves
        for batch in curves.batches(len(theta), self._in_order):
            yield batch, curves.curve(batch, theta[None, None, :, None], self._typical)

    def curves(
        self, items: np.ndarray, theta: np.ndarray, design: np.ndarray
    ) -> Iterator[tuple[np.ndarray, Curve]]:
        """For people with an item each: the places of some, and their curves at their nodes."""
        batch = self._batch[items]
        for number in np.flatnonzero(np.bincount(batch)):
            own = np.flatnonzero(batch == number)
            nodes = theta[own] if len(theta) == len(items) else theta
            yield own, self.model.curves.curve(items[own], nodes[:, None, :, None], design[own])

    def grid(self, prior: Model, design: np.ndarray, length: int) -> Grid:
        """Wide enough for these people's priors, and fine enough for any test of this length."""
        means, sds = prior.latent_mean(design)[:, 0], prior.latent_root(design)[:, 0, 0]
        tails, peak = _PRIOR_REACH, 1.0
        if (shape := prior.shape) is not None:
            tails, peak = (abs(shape.means) + tails * shape.sds).max(), shape.sds.min()
        reach = (abs(means - self.centre) + tails * sds).max()
        precision = max(self._sharpest[:length].sum(), 8 * self._sharpest[0])
        spacing = 1.1 / np.sqrt(precision + 2 / (peak * sds.min()) ** 2)
        # Rounding lets people share grids.
        key = int(np.ceil(reach / self._sd - 1e-9)), int(np.floor(8 * np.log2(spacing)))
        if key not in self._grids:
            reach = key[0] * self._sd
            count = min(2 * int(reach / 2 ** (key[1] / 8)) + 3, _MOST_NODES)
            apart = np.linspace(-reach, reach, count)
            chances = np.empty((self.sizes.sum(), count))
            for batch, curve in self._on_nodes(self.centre + apart):
                if size := self.sizes[batch[0]]:
                    rows = self.first_rows[batch] + np.arange(size)[:, None]
                    chances[rows] = np.exp(curve.log_density(curve.support)[:, :, 0]) + 1e-100
            self._grids[key] = Grid(self.centre + apart, chances)
        return self._grids[key]

    def information(self, theta: np.ndarray, design: np.ndarray) -> Merits:
        """Fisher's, at each person's θ."""
        last = len(_FINE) - 1
        places = np.clip(((theta - self.centre) / self._reach + 1) * last / 2, 0, last - 1e-6)
        rows = places.astype(np.intp)
        merits = Merits(rows, places - rows, *self._information)
        if not self.with_dif:
            return merits
        values = merits.lows[rows] + merits.shares[:, None] * merits.rises[rows]
        for j in self.with_dif:
            values[:, j] = self.model.curves.at(j, theta[:, None], design).information.ravel()
        return Merits.exactly(values)

    @cached_property
    def _is_used(self) -> np.ndarray:
        pairs = zip(self.model.items, self.sizes, strict=True)
        return np.array([is_used for item, size in pairs for is_used in item.used[:size]], bool)

    def variance_explained(self, grid: Grid, posteriors: np.ndarray, design: np.ndarray) -> Merits:
        """How far each item is expected to lower each posterior's variance."""
        apart = grid.theta - (posteriors @ grid.theta)[:, None]
        moments, found = posteriors * apart, np.empty((len(posteriors), len(self.sizes)))
        if len(tabled := np.flatnonzero(self.sizes)):
            by_answer = np.square(moments @ grid.chances.T) / (posteriors @ grid.chances.T)
            by_answer *= self._is_used
            found[:, tabled] = np.add.reduceat(by_answer, self.first_rows[tabled], axis=1)
        curves, untabled = self.model.curves, [j for j in self._in_order if not self.sizes[j]]
        for batch in curves.batches(len(grid.theta), untabled):
            curve = curves.curve(batch, grid.theta[None, None, :, None], design)
            # A curve's rows are people if the item has DIF, and else items.
            axes = "pq,...pq->...p" if batch[0] in self.with_dif else "pq,...jq->...jp"
            expect = partial(np.einsum, axes, optimize=len(posteriors) > 1)
            if curve.item.used:
                chances = curve.probabilities[:, :, 0] + 1e-300
                gains = (expect(moments, chances) ** 2 / expect(posteriors, chances)).sum(axis=0)
            else:  # by the regression of θ on the answer, which is linear for a normal item
                mean, variance = curve.mean[:, 0], curve.variance[:, 0]
                mean = mean - mean[:, [len(grid.theta) // 2]]
                spread = expect(posteriors, mean**2 + variance) - expect(posteriors, mean) ** 2
                gains = expect(moments, mean) ** 2 / spread
            found[:, batch] = gains.reshape(len(batch), -1).T
        return Merits.exactly(found)
