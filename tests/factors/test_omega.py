"""Omega by its definitions and beside R's psych, and the reliability of some of the items."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from programme import bank, model_of
from scipy.stats import norm

from latentscore import (
    MNLFA,
    Bifactor,
    ExploratoryFactors,
    GradedResponse,
    MultidimPCM,
    metrics,
    simulate,
)
from latentscore.exceptions import InputError

GROUPS = {name: [f"q{j}" for j in range(4 * g, 4 * g + 4)] for g, name in enumerate("abc")}


@cache
def normal_items():
    rng = np.random.default_rng(0)
    theta = rng.normal(size=(1000, 4))
    general, own = np.resize([0.7, 0.6, 0.5], 12), np.resize([0.35, 0.45, 0.5, 0.55], 12)
    X = general * theta[:, :1] + own * theta[:, 1 + np.arange(12) // 4]
    X += np.sqrt(1 - general**2 - own**2) * rng.normal(size=X.shape)
    return pd.DataFrame(X * np.arange(1, 13)).add_prefix("q")


def test_a_bifactor_model_follows_the_definitions():
    model = Bifactor(GROUPS, "normal").fit(normal_items())
    found, everything = metrics.omega(model), model.loadings_
    for scale, items in ({"total": list(everything.index)} | GROUPS).items():
        loadings, own = everything.loc[items], "theta" if scale == "total" else scale
        common, squares = loadings.sum() ** 2, (loadings**2).sum()
        variance = common.sum() + len(items) - squares.sum()
        expected = [common.sum() / variance, common[own] / variance, squares[own] / squares.sum()]
        assert_allclose(found.loc[scale], [*expected, len(items)])


def test_correlated_factors_agree_with_psych():
    """psych::omega(X, 3, fm = "ml"), which takes the sum's variance from the sample."""
    found = metrics.omega(ExploratoryFactors(n_factors=3, item_type="normal").fit(normal_items()))
    assert_allclose(found.loc["total"][:3], [0.9248, 0.7606, 0.6205], atol=0.003)
    assert_allclose(sorted(found["omega_hierarchical"][1:]), [0.256, 0.3227, 0.3807], atol=0.003)


def test_three_correlated_factors_are_a_testlet_model():
    stated = MNLFA(item_type="normal", factors=GROUPS).fit(normal_items())
    testlet = Bifactor(GROUPS, "normal", testlet=True).fit(normal_items())
    assert testlet.loglik_ == pytest.approx(stated.loglik_, abs=1e-3)
    assert_allclose(metrics.omega(stated), metrics.omega(testlet), atol=1e-3)


def test_one_factor_two_factors_and_styles():
    X = normal_items()
    one = metrics.omega(MNLFA(item_type="normal").fit(X[GROUPS["a"]])).loc["total"]
    assert (one["omega_hierarchical"], one["ecv"]) == pytest.approx((one["omega"], 1))
    two = MNLFA(item_type="normal", factors={g: GROUPS[g] for g in "ab"}).fit(X.iloc[:, :8])
    assert metrics.omega(two).loc["a", "omega"] == pytest.approx(one["omega"], abs=0.005)
    assert metrics.omega(two)["omega_hierarchical"].isna().all()
    styled = MultidimPCM(styles=["ers"]).fit(simulate.response_styles(300, 8, random_state=0).X)
    with pytest.raises(InputError, match="no response styles"):
        metrics.omega(styled)


def test_the_reliability_of_some_items_is_that_of_a_bank_of_them():
    X = simulate.questionnaire(n_factors=1, items_per_factor=8, random_state=0).X
    X.iloc[:10, :3] = np.nan
    model, some = GradedResponse().fit(X), ["item3", "item1", "item2"]
    bank = GradedResponse.from_parameters(model.parameters(), items=some)
    found = metrics.reliability(model, items=some)
    assert_allclose(found, metrics.reliability(bank, X[some]), atol=1e-6)
    assert found.loc["theta", "n"] == 490
    assert (
        found.loc["theta", "marginal"] < metrics.reliability(model).loc["theta", "marginal"] - 0.05
    )
    with pytest.raises(InputError, match="'item9'"):
        metrics.reliability(model, items=["item9"])


@pytest.mark.parametrize("item_type", ["gpcm", "pcm", "sequential"])
def test_items_without_a_latent_response_count_by_their_polyserial_correlation(item_type):
    model = model_of(bank(item_type, 5))
    sample = simulate.from_model(model, 100_000, random_state=0)
    below = [np.unique(x, return_counts=True)[1].cumsum()[:-1] / len(x) for x in sample.X.values.T]
    loadings = sample.X.apply(sample.theta.cov) / norm.pdf(norm.ppf(below)).sum(axis=1)
    expected = loadings.sum() ** 2 / (loadings.sum() ** 2 + (1 - loadings**2).sum())
    assert metrics.omega(model).loc["total", "omega"] == pytest.approx(expected, abs=0.005)


def test_the_same_ratings_have_about_one_omega_under_either_model():
    X = simulate.questionnaire(1500, 2, random_state=0).X
    factors = {"a": X.columns[:5], "b": X.columns[5:]}
    fits = (MNLFA(item_type=own, factors=factors).fit(X) for own in ("gpcm", "graded"))
    assert_allclose(*(metrics.omega(fit)["omega"] for fit in fits), atol=0.015)


def test_the_units_of_the_factors_do_not_matter():
    X = simulate.questionnaire(300, 2, random_state=0).X
    factors = {"a": [*X.columns[:5], "item6"], "b": X.columns[5:]}
    table = MNLFA(item_type="gpcm", factors=factors).fit(X).parameters()
    stretched, is_a = table.copy(), table["dimension"] == "a"
    stretched.loc[is_a & (table["kind"] == "loading"), "estimate"] /= 3
    stretched.loc[is_a & (table["kind"] == "log_variance"), "estimate"] += np.log(9)
    assert_allclose(*(metrics.omega(MNLFA.from_parameters(own)) for own in (table, stretched)))
