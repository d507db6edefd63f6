import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from latentscore import MNLFA, metrics

FACTORS = {"a": [0, 1, 2, 3], "b": [4, 5, 6, 7]}


def measurements():
    """Two factors, with a correlated residual and a cross-loading that the model lacks."""
    rng = np.random.default_rng(0)
    theta = rng.multivariate_normal([0, 0], [[1, 0.4], [0.4, 1]], 400)
    X = theta.repeat(4, axis=1) * np.linspace(0.6, 1.3, 8) + rng.normal(size=(400, 8))
    X[:, [0, 4]] += 0.7 * rng.normal(size=(400, 1))
    X[:, 7] += 0.4 * theta[:, 0]
    return pd.DataFrame(50 + X * np.arange(1, 9))


def test_a_linear_factor_model_agrees_with_lavaan():  # fitMeasures(cfa(...)) of version 0.7
    found = metrics.overall_fit(MNLFA(item_type="normal", factors=FACTORS).fit(measurements()))
    expected = {"c2": 64.24037, "df": 19, "srmsr": 0.05226205, "cfi": 0.9517858, "tli": 0.9289475}
    assert_allclose(found[list(expected)], list(expected.values()), rtol=1e-4)
    rmsea = found[["rmsea", "rmsea_low", "rmsea_high"]] * np.sqrt(399 / 400)  # it divides by n
    assert_allclose(rmsea, [0.07715362, 0.0568922, 0.09832766], rtol=1e-4)


def test_the_traits_shape_costs_a_linear_model_no_degrees_of_freedom():
    rng = np.random.default_rng(0)
    X = rng.gamma(3, size=(500, 1)) + rng.normal(size=(500, 5))
    flexible, normal = (
        metrics.overall_fit(MNLFA(item_type="normal", distribution=shape).fit(X))
        for shape in ("flexible", "normal")
    )
    assert flexible["df"] == normal["df"] == 5
    assert flexible["c2"] == pytest.approx(normal["c2"], rel=0.1)


@pytest.mark.parametrize("factors", [FACTORS, None])
def test_one_gap_hardly_moves_the_indices(factors):
    X, model = measurements(), MNLFA(item_type="normal", factors=factors, distribution="normal")
    whole = metrics.overall_fit(model.fit(X))
    X.iloc[0, 0] = np.nan
    indices = ["df", "rmsea", "srmsr", "cfi"]
    assert_allclose(metrics.overall_fit(model.fit(X))[indices], whole[indices], atol=0.005)


def mixed(rng, shared=0.0):
    group, extra = np.arange(1000) % 2, shared * rng.normal(size=1000)
    theta, X = 0.5 * group + rng.normal(size=1000), {}
    for j in range(2):
        X[f"normal{j}"] = 1e4 + 30 * (theta + extra + rng.normal(size=1000))
        X[f"count{j}"] = rng.poisson(np.exp(2 * j + 0.4 * theta))
        X[f"graded{j}"] = np.digitize(1.5 * theta + rng.logistic(size=1000), [-1, 1])
    X = pd.DataFrame(X).mask(rng.random((1000, 6)) < 0.1)
    model = MNLFA(item_type={name: name[:-1] for name in X}, dif=None, variance=None)
    return metrics.overall_fit(model.fit(X, pd.DataFrame({"group": group})))


def test_mixed_items_with_gaps_and_covariates():
    rng = np.random.default_rng(0)
    fits = pd.DataFrame(mixed(rng) for _ in range(15))
    assert (fits["df"] == 12 + 15 - 16).all()
    assert fits["c2"].mean() == pytest.approx(11, abs=3.6)  # three standard errors
    assert mixed(rng, shared=1.0)["p_value"] < 1e-4
