import numpy as np
import pandas as pd
import pytest
from models.cases import Case
from numpy.testing import assert_allclose
from scipy.special import gammaln

from latentscore import MNLFA, metrics
from latentscore.engine.kernels.densities import _rising

INTERCEPTS = np.linspace(0.5, 2.5, 8)


def counts(n, dispersion, seed=0):
    rng, people = np.random.default_rng(seed), pd.DataFrame({"group": np.arange(n) % 2})
    theta = rng.normal(0.6 * (people["group"] - 0.5), np.sqrt(0.91))
    rates = np.exp(INTERCEPTS + 0.5 * theta[:, None])
    noise = rng.gamma(1 / dispersion, dispersion, rates.shape) if dispersion else 1
    return pd.DataFrame(rng.poisson(rates * noise)).add_prefix("q"), people, theta


def test_they_give_no_false_dif_no_bias_and_honest_scores():
    X, people, theta = counts(4000, 0.5)
    model = MNLFA(item_type="count").fit(X, people)
    assert model.dif_.empty and "8 negative_binomial" in repr(model.summary())
    table = model.parameters()
    truth = {"loading": 0.5, "intercept": INTERCEPTS, "dispersion": 0.5, "mean": [-0.3, 0.6]}
    for kind, values in truth.items():
        own = table[table["kind"] == kind]
        assert (abs(own["estimate"] - values) < 3.5 * own["se"]).all()
    scores = model.score()
    covered = abs(scores["theta"] - theta) < 1.96 * scores["theta_se"]
    assert covered.mean() == pytest.approx(0.95, abs=0.012)
    assert metrics.item_fit(model)["outfit"].between(0.9, 1.1).all()
    assert MNLFA(**model.spec_).fit(X, people).loglik_ == pytest.approx(model.loglik_, abs=0.01)


def test_poisson_counts_stay_so():
    for seed in range(5):
        model = MNLFA(item_type="count", dif=None).fit(*counts(300, 0, seed)[:2])
        assert set(model.item_parameters()["item_type"]) == {"count"}


def test_poisson_can_be_insisted_on():
    X = counts(300, 0.5)[0].iloc[:, -3:]
    model = MNLFA(item_type="poisson", distribution="normal").fit(X)
    assert set(model.item_parameters()["item_type"]) == {"poisson"}
    chosen = MNLFA(item_type="count", distribution="normal").fit(X)
    assert model.loglik_ < chosen.loglik_ - 10
    assert chosen.spec_["item_type"] == dict.fromkeys(X, "negative_binomial")
    assert MNLFA(**chosen.spec_).fit(X).loglik_ == pytest.approx(chosen.loglik_, abs=0.01)


def test_equal_items_share_a_dispersion_and_known_items_have_none():
    X, known = counts(500, 0.5)[0], pd.DataFrame({"loading": 0.5, "intercept": [0.5]}, ["q0"])
    model = MNLFA(item_type="count", equal=[["q3", "q4"]], fixed=known).fit(X)
    dispersions = model.item_parameters()["dispersion"]
    assert dispersions["q3"] == dispersions["q4"] and np.isnan(dispersions["q0"])


def test_likelihood_scores_and_errors_are_those_of_slow_code():
    X = counts(150, 0.3)[0].iloc[:, -3:]
    model = MNLFA(item_type="negative_binomial", prior=None).fit(X)
    slow = Case(model, X, None).reference(n_points=61)
    assert_allclose(model.score_samples(), slow.marginal(), atol=1e-4)
    is_scale = slow.table["item"].isna()
    expected = slow.standard_errors(lambda each: each.values[is_scale])
    assert_allclose(slow.table["se"].fillna(0), expected, rtol=0.01, atol=1e-5)


def test_random_effects_leave_the_dispersions_errors_alone():
    X, people, _ = counts(600, 0.4)
    options = {"item_type": "negative_binomial", "mean": None, "variance": None, "dif": None}
    school = pd.DataFrame({"school": people["group"] + 2 * (people.index // 10)})
    tables = MNLFA(**options, random="1 | school").fit(X, school), MNLFA(**options).fit(X)
    assert_allclose(*(t.parameters().query("kind == 'dispersion'")["se"] for t in tables), 0.02)


@pytest.mark.parametrize("count", [0, 1, 7, 30, 31, 500, 10**6])
def test_the_sum_behind_the_density(count):
    def exact(s):
        return gammaln(count + np.exp(-s)) - gammaln(np.exp(-s)) + count * s

    for s in (-6.0, -1.0, 2.0):
        shares = 1 - 1 / (1 + np.arange(count) * np.exp(s))
        expected = exact(s), shares.sum(), (shares * (1 - shares)).sum()
        assert_allclose(_rising.py_func(count, s), expected, atol=1e-5, rtol=1e-9)
