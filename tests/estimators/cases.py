"""One small data set and one configuration for each of the five estimators."""

import warnings
from dataclasses import dataclass
from functools import cache

import numpy as np
import pandas as pd
from sklearn.base import clone

from latentscore import MNLFA, MixedPCM, MultidimPCM, PartialCredit, TwoPL
from latentscore.exceptions import LatentScoreWarning

ITEMS = [f"q{j}" for j in range(1, 7)]


def simulated(n=600, n_categories=4, n_items=6, seed=0):
    """Answers coded from 1, with an extreme style and three kinds of people, and covariates."""
    X, people = _simulated(n, n_categories, n_items, seed)
    return X.copy(), people.copy()


@cache
def _simulated(n, n_categories, n_items, seed):
    rng = np.random.default_rng(seed)
    people = pd.DataFrame({"age": rng.uniform(18, 80, n), "site": rng.choice(["A", "B"], n)})
    theta = rng.normal((people["age"] - 49) / 40 + 0.4 * (people["site"] == "B"))
    kind = rng.integers(3, size=n)
    easiness = np.array([[0.0] * n_items, np.resize([1, -1], n_items), np.resize([-1, 1], n_items)])
    steps = np.arange(n_categories) - (n_categories - 1) / 2
    logits = (theta[:, None] + easiness[kind] * 0.6)[:, :, None] * steps
    logits += rng.normal(-0.3, 0.8, (n, 1, 1)) * (abs(steps) == steps.max())
    codes = (logits + rng.gumbel(size=logits.shape)).argmax(axis=2) + 1
    return pd.DataFrame(codes, columns=[f"q{j + 1}" for j in range(n_items)]), people


@dataclass(frozen=True)
class Case:
    estimator: object
    n_categories: int
    formula_option: str | None

    @property
    def X(self):
        return simulated(n_categories=self.n_categories)[0]

    @property
    def people(self):
        return simulated()[1]

    @property
    def scale(self):
        return list(range(1, self.n_categories + 1))

    def new(self, formula=None, **options):
        options |= {self.formula_option: formula} if formula else {}
        return clone(self.estimator).set_params(**options)

    def fit(self, X=None, formula=None, covariates=None, sample_weight=None, **options):
        X = self.X if X is None else X
        covariates = self.people if formula and covariates is None else covariates
        covariates = covariates if formula or isinstance(self.estimator, MNLFA) else None
        return self.new(formula, **options).fit(
            X, covariates=covariates, sample_weight=sample_weight
        )


CASES = {
    "TwoPL": Case(TwoPL(), 2, None),
    "PartialCredit": Case(PartialCredit(), 4, None),
    "MultidimPCM": Case(MultidimPCM(styles=["ers"]), 4, "mean"),
    "MixedPCM": Case(MixedPCM(n_classes=3, n_init=3), 4, "membership"),
    "MNLFA": Case(MNLFA(), 4, "mean"),
}
WITH_COVARIATES = [name for name, case in CASES.items() if case.formula_option]
POLYTOMOUS = [name for name, case in CASES.items() if case.n_categories > 2]


@cache
def _fitted(name, formula):
    with warnings.catch_warnings(action="ignore", category=LatentScoreWarning):
        return CASES[name].fit(formula=formula)


def fitted(case, with_covariates=False):
    """A fit that tests share, and so must not change."""
    formula = "age + site" if with_covariates and case.formula_option else None
    return _fitted(type(case.estimator).__name__, formula)


def assert_same(scores, expected, tolerance=1e-8):
    assert list(scores.columns) == list(expected.columns)
    np.testing.assert_allclose(scores, expected, rtol=0, atol=tolerance)
