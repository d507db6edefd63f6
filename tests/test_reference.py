"""Fits of real data against R mirt, Mplus and OpenMx."""

import json

import numpy as np
import pandas as pd
import pytest

import latentscore

pytestmark = pytest.mark.filterwarnings("error::latentscore.exceptions.ConvergenceWarning")
N_MIRT_CASES = 13


def fit(shared, case):
    data = pd.read_csv(shared / "data" / f"{case['data']}.csv")
    model = getattr(latentscore, case["estimator"])(**case["params"])
    covariates = data[case["covariates"]] if "covariates" in case else None
    weights = data[case["sample_weight"]] if "sample_weight" in case else None
    return model.fit(data[case["items"]], covariates=covariates, sample_weight=weights), data


def other(shared, name):
    return json.loads((shared / "reference" / "others.json").read_text())[name]


def baseline(model, kind):
    return model.parameters().query("kind == @kind and term == '1'")


@pytest.mark.filterwarnings("ignore::latentscore.exceptions.DataWarning")
@pytest.mark.parametrize("number", range(N_MIRT_CASES))
def test_matches_mirt(shared, number):
    cases = json.loads((shared / "reference" / "mirt.json").read_text())
    assert len(cases) == N_MIRT_CASES
    case = cases[number]
    model, data = fit(shared, case)
    if "priors" in model.calibration_.reports:  # a class never gives one answer
        assert model.loglik_ > case["loglik"] - 0.05
        model.set_params(prior=None).fit(data[case["items"]])
    assert model.n_params_ == case["n_params"]
    assert model.loglik_ > case["loglik"] - 0.001
    assert case.get("loglik_is_lower_bound") or model.loglik_ < case["loglik"] + 0.001
    if "eap_first_rows" in case:
        np.testing.assert_allclose(model.score()["theta"][:10], case["eap_first_rows"], atol=0.005)
    if "latent_cov" in case:
        np.testing.assert_allclose(model.latent_cov_, case["latent_cov"], atol=0.01)
    if "loading" in case:
        loadings = baseline(model, "loading")
        np.testing.assert_allclose(loadings["estimate"], case["loading"], atol=0.005)
        np.testing.assert_allclose(loadings["se"], case["loading_se"], rtol=0.02)


def test_styles_with_dif_match_mirt(shared):
    cases = json.loads((shared / "reference" / "breadth.json").read_text())
    case = next(case for case in cases if case["name"] == "beliefs_styles_dif")
    data = pd.read_csv(shared / "data" / "conspiracist_beliefs.csv")
    data = data.query("gender in ['female', 'male']")
    options = dict.fromkeys(["mean", "variance", "correlation"], "gender")
    options |= {"dif": dict.fromkeys(["q3", "q8"], "gender"), "threshold_dif": True}
    options["scale"] = "reference"  # mirt gives the first group a variance of 1
    model = latentscore.MNLFA(styles=["ers"], **options).fit(data.iloc[:, :10], data[["gender"]])
    assert model.n_params_ == case["n_params"]
    assert model.loglik_ == pytest.approx(case["loglik"], abs=0.05)
    means = model.parameters().query("kind == 'mean' and term != '1'")["estimate"]
    np.testing.assert_allclose(means, case["second_group_means"], atol=0.01)


def test_matches_mplus(shared):
    case = other(shared, "xstudy_mplus") | {"items": [f"BIN_{k}" for k in range(1, 13)]}
    model, data = fit(shared, case)
    assert model.n_params_ == 34
    assert model.loglik_ == pytest.approx(case["loglik_exact"], abs=0.002)
    assert model.score()["theta"].corr(data["MPLUS_EAP"]) > 0.9999
    loadings, intercepts = baseline(model, "loading"), baseline(model, "intercept")
    np.testing.assert_allclose(loadings["estimate"], case["loading"], atol=0.008)
    np.testing.assert_allclose(intercepts["estimate"], case["intercept"], atol=0.008)
    np.testing.assert_allclose(loadings["se"], case["loading_se"], rtol=0.03)
    means = model.parameters().query("kind == 'mean'").set_index("term").loc[["AGE", "STUDY"]]
    np.testing.assert_allclose(means["estimate"], list(case["mean"].values()), atol=0.008)
    np.testing.assert_allclose(means["se"], list(case["mean_se"].values()), rtol=0.03)


def test_matches_openmx_with_two_factors_of_normal_items(shared):
    case = other(shared, "ds14_openmx")
    items = [item for items in case["params"]["factors"].values() for item in items]
    model, _ = fit(shared, case | {"items": items})
    assert model.n_params_ == case["n_params"]
    assert model.loglik_ == pytest.approx(case["loglik"], abs=0.05)


def test_six_dimensions(shared):
    case = other(shared, "bfi_traits_ers")
    items = [item for items in case["params"]["traits"].values() for item in items]
    model, _ = fit(shared, case | {"items": items})
    covariance = model.latent_cov_.loc[case["dimensions"], case["dimensions"]].to_numpy()
    variances = np.diag(covariance)
    assert model.n_params_ == case["n_params"]
    assert model.loglik_ == pytest.approx(case["loglik"], abs=3)
    assert 0 < model.loglik_error_ < 3
    np.testing.assert_allclose(variances, case["variances"], rtol=0.02)
    with_ers = covariance[5, :5] / np.sqrt(variances[5] * variances[:5])
    np.testing.assert_allclose(with_ers, case["correlations_with_ers"], atol=0.015)
