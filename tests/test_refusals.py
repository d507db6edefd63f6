"""Each call that cannot work says why, in our own error."""

import numpy as np
import pandas as pd
import pytest

from latentscore import MNLFA, MultidimPCM, TwoPL, metrics, score, simulate
from latentscore.exceptions import InputError

SAMPLE = simulate.pooled_studies(n=200, n_items=6, random_state=0)
X, PEOPLE = SAMPLE.X, SAMPLE.covariates
WIDE = pd.DataFrame({"loading": 1.0, "intercept": 0.0}, index=X.columns)


def long(*extra):
    rows = [{"kind": kind, "item": item, "estimate": 1.0} for item in X for kind in WIDE]
    return pd.DataFrame([*rows, *({"estimate": 0.5} | row for row in extra)])


def fit(mean):
    return MNLFA(mean=mean, variance=None, dif=None).fit(X, PEOPLE)


def bank(table=WIDE, **options):
    return MNLFA.from_parameters(table, **options)


def with_dif():
    return MNLFA(dif={"item2": "age"}).fit(X, PEOPLE)


SITES = {"site": ["A", "B"]}
REFUSALS = {
    "names no covariate": lambda: fit("I(2 + 3)"),
    "formulas know": lambda: fit("I(sin(age))"),
    "whole number from": lambda: fit("poly(age, 99)"),
    "to choose the reference": lambda: fit("C(age + study)"),
    "df or knots": lambda: fit("bs(age, df=9, knots=[0])"),
    "age \\+ study": lambda: fit("(age + study"),
    "age\\*\\*x": lambda: fit("age**x"),
    "prior_variance a positive": lambda: bank(prior_variance=0),
    "levels must map": lambda: bank(levels=["A"]),
    "True or False": lambda: bank(WIDE.assign(reversed="perhaps")),
    "also in missing_values": lambda: bank(missing_values=[0]),
    "not a kind": lambda: bank(long({"kind": "slope", "item": "item1"})),
    "must not name an item": lambda: bank(long({"kind": "mean", "item": "item1"})),
    "Use MixedPCM": lambda: bank(long({"kind": "membership"})),
    "not a level": lambda: bank(long({"kind": "mean", "term": "site[C]"}), levels=SITES),
    "Name one level": lambda: bank(long({"kind": "mean", "term": "site"}), levels=SITES),
    "must be positive": lambda: bank(WIDE.assign(residual_variance=-1), item_type="normal"),
    "no known upper end": lambda: bank(item_type="count", reverse=["item1"]),
    "graded item": lambda: bank(
        pd.DataFrame({"loading": 1, "intercept_1": -1, "intercept_2": 1}, index=["q"]),
        categories=[0, 1, 2],
        item_type="graded",
    ),
    "None of the items in fixed": lambda: TwoPL(fixed=WIDE.add_prefix("old_", axis=0)).fit(X),
    "not a term of the model": lambda: TwoPL(fixed=long({"kind": "mean", "term": "age"})).fit(X),
    "No entry of factors": lambda: MNLFA(factors={"a": list(X)[:4]}).fit(X),
    "Two score columns": lambda: MNLFA(factors={"a": list(X)[:3], "a_se": list(X)[3:]}).fit(X),
    "a number for each": lambda: MultidimPCM(styles={"own": [1, 0, 1]}).fit(X),
    "at least two fitted": lambda: metrics.compare([TwoPL().fit(X)]),
    "no fit to compare": lambda: metrics.compare([TwoPL().fit(X), bank()]),
    "three people": lambda: metrics.q3(bank(), X[:2]),
    "not a covariate": lambda: metrics.wabc(with_dif(), {"height": (0, 1)}),
    "two values": lambda: metrics.wabc(with_dif(), {"age": (0, 1, 2)}),
    "finite values": lambda: metrics.information(bank(), [np.inf]),
    "no item name in common": lambda: metrics.parameter_recovery(
        bank(), TwoPL().fit(X.add_prefix("new_"))
    ),
    "df must be positive": lambda: metrics.pool([1.0, 2.0], [1.0, 1.0], df=0),
    "missing for everyone": lambda: metrics.reliability(bank(), X, by=np.full(len(X), np.nan)),
    "no log-likelihood": lambda: metrics.log_likelihood_scorer(bank(), X * np.nan),
    "Pass classes, not scores": lambda: metrics.assignment_accuracy(range(2000), range(2000)),
    "Nobody has both": lambda: metrics.assignment_accuracy([np.nan], [0]),
    "a score and an index": lambda: score.residual_correction([1, 2], [0, 1]),
    "does not vary": lambda: score.residual_correction([1, 2, 3], [1, 2, 3]),
    "one number for each person": lambda: score.residual_correction([1, 2, 3], [1, 2]),
    "Pass n": lambda: simulate.from_model(bank()),
}


@pytest.mark.parametrize("message", REFUSALS)
def test_refusal(message):
    with pytest.raises(InputError, match=message):
        REFUSALS[message]()


def test_attributes_that_a_model_lacks():
    assert not hasattr(bank(), "loglik_")
    assert not hasattr(fit("age"), "dif_search_")
    assert not hasattr(TwoPL().fit(X.to_numpy()), "feature_names_in_")
