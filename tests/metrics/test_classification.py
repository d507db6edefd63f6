import numpy as np
import pandas as pd
import pytest
from programme import answers, bank, model_of
from scipy.stats import multivariate_normal, norm

from latentscore import MNLFA, TwoPL, simulate
from latentscore.exceptions import InputError
from latentscore.metrics import classification_accuracy


def test_normal_items_give_the_bivariate_normal_values():
    table = pd.DataFrame({"loading": [1.0] * 3, "intercept": 5.0, "residual_variance": 1.0})
    reliability, cut = 0.75, 0.8

    def agreement(covariance):
        below = multivariate_normal(cov=covariance)
        return below.cdf([cut, cut]) + below.cdf([-cut, -cut])

    found = classification_accuracy(model_of(table.assign(item_type="normal")), cut).loc[cut]
    accuracy = agreement([[1, reliability], [reliability, reliability]])
    consistency = agreement(reliability * np.array([[1, reliability], [reliability, 1]]))
    assert found[["accuracy", "consistency"]].tolist() == pytest.approx(
        [accuracy, consistency], abs=0.004
    )
    assert found[["accuracy", "false_positive", "false_negative"]].sum() == pytest.approx(1)
    assert found["false_negative"] > found["false_positive"]
    below = norm.cdf(cut, scale=reliability**0.5)
    chance = below**2 + (1 - below) ** 2
    assert found["kappa"] == pytest.approx((consistency - chance) / (1 - chance), abs=0.015)


def test_a_fit_is_judged_on_the_items_that_its_people_answered():
    rng, known = np.random.default_rng(0), bank("binary", 10)
    model = TwoPL(fixed=known).fit(
        answers(known, 4000, rng).mask(rng.random((4000, 10)) < 0.5).dropna(how="all")
    )
    as_taken, whole = (
        classification_accuracy(model, [0, 1], items=own) for own in (None, known.index)
    )
    assert (as_taken["accuracy"] < whole["accuracy"] - 0.02).all()
    assert whole.loc["all", "accuracy"] < whole["accuracy"].iloc[:2].min()
    able = classification_accuracy(model, 0, population=(2, 0.5), method="wle", items=known.index)
    assert able.loc[0, "accuracy"] > 0.98
    with pytest.raises(InputError, match="cuts must be"):
        classification_accuracy(model, [])


def test_covariates_do_not_score_a_population_that_they_do_not_describe():
    rng, known = np.random.default_rng(0), model_of(bank("binary", 5))
    group = pd.DataFrame({"group": rng.integers(2, size=1000)})
    theta = rng.normal(1.5 * group["group"] - 0.75, 0.66)
    X = simulate.from_model(known, theta=theta, random_state=rng).X
    model = MNLFA(mean="group", variance=None, dif=None).fit(X, group)
    own, blind, others = (
        classification_accuracy(model, 0, **options).loc[0, "accuracy"]
        for options in ({}, {"impact": False}, {"population": (0, 1)})
    )
    assert own > blind + 0.03
    assert others == pytest.approx(blind, abs=0.03)
