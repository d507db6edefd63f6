"""Adaptive tests that advance in step: selection, scoring and stopping, for one person or many."""

import numpy as np
import pandas as pd
from scipy.special import softmax

from latentscore.adaptive.kernels import Allowed, pick, update
from latentscore.adaptive.pool import Pool
from latentscore.adaptive.rules import Rules
from latentscore.data import Sample
from latentscore.data.coded import NO_LISTS, Listed, compact, starts_of
from latentscore.results.calibration import Calibration
from latentscore.score.estimates import score_alone
from latentscore.score.extrapolation import within_range

_FINEST_SD = 0.9  # in steps of the grid; a narrower posterior needs other nodes
_EDGE_MASS = 1e-7
_LEAST_MASS = 1e-60  # an answer so unlikely lies where the grid has rounded the posterior off


class Sittings:
    """The people whose tests are `going` have all had the same number of items."""

    def __init__(
        self, calibration: Calibration, rules: Rules, design: np.ndarray, has_covariates: bool
    ) -> None:
        self._calibration, self._rules, self._pool = calibration, rules, Pool.of(calibration)
        prior, n, self._design = calibration.model, len(design), design
        has_effects = prior.table.is_impact.any() or prior.n_random_effects
        self._has_impact = not has_effects or (has_covariates and rules.options.impact)
        prior = prior if self._has_impact else calibration.scorer_without_impact.model
        distinct = design if has_effects and self._has_impact else design[:1]
        self._grid = self._pool.grid(prior, distinct, rules.length)
        self.going, self.step = np.arange(n), 0
        self.given = np.full((n, rules.length), -1)
        self._answers = np.full((n, rules.length), np.nan)
        self._is_left = np.tile(rules.offered, (n, 1))
        self._is_lost = np.zeros(n, bool)
        self._counts = np.zeros((n, len(rules.most)), int)
        self._densities = np.ones((n, len(self._grid.theta)))
        self._moments = np.tile([1.0, self._pool.centre, 0.0], (n, 1))  # mass, mean and SD
        logs = prior.log_prior(self._grid.theta[None, None, :, None], distinct)[:, 0]
        self._update(self.going, softmax(logs, axis=1), self.going % len(logs))

    def choose(self, luck: np.ndarray, overuse: np.ndarray) -> np.ndarray:
        """The next item of each test that is going.

        `luck` is uniform for each test, and `overuse` is above 0 for the items to be spared.
        """
        rules, going = self._rules, self.going
        if rules.options.selection == "information":
            merits = self._pool.information(self._moments[going, 1], self._design[going])
        else:
            posteriors = self._densities[going] / self._moments[going, :1]
            merits = self._pool.variance_explained(self._grid, posteriors, self._design[going])
        is_open = self._open_areas() if rules.has_content else np.ones((len(going), 1), bool)
        allowed = Allowed(going, self._is_left, is_open, rules.area, overuse)
        size, chosen = min(rules.options.n_best, len(rules.area)), np.zeros(len(going), np.intp)
        pick(merits, allowed, luck, np.empty(size, np.intp), np.empty(size), chosen)
        return chosen

    def _open_areas(self) -> np.ndarray:
        rules, counts = self._rules, self._counts[self.going]
        lacking = np.maximum(rules.fewest - counts, 0)
        # Once a test could stop, or has no places to spare, it only makes up what it lacks.
        must_make_up = self._is_decided() | (lacking.sum(axis=1) >= rules.length - self.step)
        is_open = np.where(must_make_up[:, None], lacking > 0, counts < rules.most)
        if rules.shares is not None:
            behind = np.where(rules.shares > 0, rules.shares * (self.step + 1) - counts, -1e9)
            behind = np.where(is_open, behind, -np.inf)
            is_open &= behind > behind.max(axis=1, keepdims=True) - 1e-9
        return is_open

    def record(self, items: np.ndarray, answers: np.ndarray) -> None:
        """An answer for each test that is going: a code, a number, or NaN for none."""
        pool, going = self._pool, self.going
        self.given[going, self.step], self._answers[going, self.step] = items, answers
        self._is_left[going, items] = False
        self.step += 1
        is_answered = ~np.isnan(answers)
        is_tabled = is_answered & (pool.sizes[items] > 0)
        rows = pool.first_rows[items[is_tabled]] + answers[is_tabled].astype(np.intp)
        self._update(going[is_tabled], self._grid.chances, rows)
        others = np.flatnonzero(is_answered & ~is_tabled)
        people, theta = going[others], self._grid.theta[None]
        for own, curve in pool.curves(items[others], theta, self._design[people]):
            logs = curve.log_density(answers[others[own]].reshape(1, -1, 1, 1))[0, :, 0]
            self._update(people[own], softmax(logs, axis=1) + 1e-100, np.arange(len(own)))
            self._is_lost[people[own]] |= self._moments[people[own], 0] < _LEAST_MASS
        is_over = self._is_decided()
        if self._rules.has_content:
            self._counts[going, self._rules.area[items]] += 1
            is_over &= (self._counts[going] >= self._rules.fewest).all(axis=1)
        self.going = going[~is_over & (self.step < self._rules.length)]

    def _update(self, people: np.ndarray, likelihoods: np.ndarray, rows: np.ndarray) -> None:
        likelihoods = np.ascontiguousarray(likelihoods)
        update(self._densities, people, likelihoods, rows, self._grid.theta, self._moments)

    def _is_decided(self) -> np.ndarray:
        """Whether each score is as precise as it was asked to be."""
        rules, decided = self._rules, np.zeros(len(self.going), bool)
        if self.step >= rules.options.min_items and not rules.has_fixed_length:
            _, means, sds = self._moments[self.going].T
            if rules.options.target_se is not None:
                decided |= sds <= rules.options.target_se
            if len(rules.cuts):
                decided |= abs(means - rules.cuts[:, None]).min(axis=0) > rules.critical_value * sds
        return decided

    def sample(self, rows: np.ndarray) -> Sample:
        """Some people's answers so far, as `score` would have coded them."""
        order = np.argsort(self.given[rows], axis=1)
        items, answers = (
            np.take_along_axis(a[rows], order, 1) for a in (self.given, self._answers)
        )
        is_answered, is_measured = ~np.isnan(answers), self._pool.is_measured
        items, answers, counts = items[is_answered], answers[is_answered], is_answered.sum(axis=1)
        codes = (answers * ~is_measured[items]).astype(np.int8)
        values = answers - codes if is_measured.any() else np.zeros(0)
        coded = compact(
            Listed(starts_of(counts), items.astype(np.int32), codes, values, is_measured)
        )
        return Sample(pd.Index(rows), coded, self._design[rows], None, None, counts > 0)

    def scores(self) -> pd.DataFrame:
        """The grid's own EAPs where it holds the posterior well, and else the scorer's."""
        method = self._rules.options.method
        theta = self._grid.theta
        found = self._moments[:, 1:].copy()
        is_exact = self._densities[:, [0, -1]].max(axis=1) < _EDGE_MASS * self._moments[:, 0]
        is_exact &= (found[:, 1] > _FINEST_SD * (theta[1] - theta[0])) & (method == "eap")
        if len(
            rows := np.flatnonzero(~is_exact | self._is_lost | np.isnan(self._answers).all(axis=1))
        ):
            scores = score_alone(self._calibration, self.sample(rows), method, self._has_impact)
            found[rows] = scores[:, :2]
        name = self._calibration.model.dimensions[0]
        return pd.DataFrame(found, columns=[name, f"{name}_se"])


def check_range(calibration: Calibration, design: np.ndarray, labels: pd.Index) -> None:
    """The check of covariates that `score` makes, for people who have no answers yet."""
    people = Sample(labels, NO_LISTS, design, None, None, np.ones(len(design), bool))
    within_range(calibration, lambda _: pd.DataFrame())(people)
