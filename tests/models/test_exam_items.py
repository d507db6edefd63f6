"""Items with guessing, options and steps, against brute force and other programs."""

import json

import numpy as np
import pandas as pd
import pytest
from engine.internals import derivatives
from models.cases import Case, estimates_and_errors, quiet_fit
from models.exam_cases import CASES, MIXED, NEW_TYPES, exam, fitted, key_for, moderated
from numpy.testing import assert_allclose
from scipy.integrate import cumulative_trapezoid
from scipy.special import expit, logit

from latentscore import MNLFA, NominalResponse, ThreePL, metrics, simulate

ICAR_KEY = [4, 4, 4, 6, 6, 3, 4, 4, 5, 2, 2, 4, 3, 2, 6, 7]
PRIORS = {"guessing": (logit(0.2), 0.5), "upper": (logit(0.95), 0.75)}


@pytest.mark.parametrize("name", CASES)
def test_likelihood_and_eap(name):
    case = fitted(name)
    size = len(case.model.get_feature_names_out())
    rows = np.arange({1: len(case.X), 2: 20, 3: 6}[size])
    slow, tolerance = case.reference().people(rows), 1e-5 if size == 1 else 1e-3
    assert case.model.converged_
    assert_allclose(case.model.score_samples()[rows], slow.marginal(), atol=tolerance)
    assert_allclose(estimates_and_errors(case.model, rows=rows), slow.scores("eap"), atol=tolerance)
    assert case.model.loglik_ == pytest.approx(case.model.score_samples().sum(), abs=0.05)


@pytest.mark.parametrize("method", ["map", "wle", "ml"])
@pytest.mark.parametrize("name", CASES)
def test_modes(name, method):
    case = fitted(name)
    estimates, errors = estimates_and_errors(case.model, method=method)
    rows = np.flatnonzero((abs(estimates) < 2).all(axis=1))[:3]
    assert len(rows) == 3
    slow = case.reference().people(rows).scores(method)
    assert_allclose((estimates[rows], errors[rows]), slow, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("dif", [None, {"q0": "group", "q1": "age"}])
@pytest.mark.parametrize("types", [*([name] * 6 for name in NEW_TYPES), MIXED])
def test_gradient_and_information_away_from_the_maximum(types, dif):
    estimator, X, covariates = moderated(types, n=60, dif=dif, max_iter=2)
    case = Case(quiet_fit(estimator, X, covariates), X, covariates)
    gradients, information, directions = derivatives(case.model)
    mixtures = np.random.default_rng(0).normal(size=(len(information), 3))
    mixtures /= np.linalg.norm(mixtures, axis=0)
    scores, expected = case.reference().derivatives(directions @ mixtures)
    for gradient in gradients:
        assert_allclose(gradient @ mixtures, scores.sum(axis=0), atol=0.01)
    assert_allclose(mixtures.T @ information @ mixtures, expected, atol=1e-3 * expected.max())


def test_information_with_guessing_in_two_dimensions():
    estimator, X, covariates = moderated(["3pl", "4pl", "nominal"] * 2, 2, n=30, max_iter=2)
    case = Case(quiet_fit(estimator, X, covariates), X, covariates)
    _, information, directions = derivatives(case.model)
    mixtures = np.random.default_rng(0).normal(size=(len(information), 2))
    mixtures *= ~directions[case.model.parameters()["kind"] == "correlation"].any(axis=0)[:, None]
    _, expected = case.reference().derivatives(directions @ mixtures, step=1e-4)
    assert_allclose(mixtures.T @ information @ mixtures, expected, atol=1e-3 * expected.max())


@pytest.mark.parametrize("name", ["3pl", "4pl"])
def test_estimates_and_errors_are_those_of_the_posterior_mode(name):
    estimator, X, covariates = moderated([name] * 6, n=500, scale="reference", dif={"q0": "group"})
    case = Case(quiet_fit(estimator, X, covariates), X, covariates)
    slow = case.reference(n_points=61)
    table, free = slow.table, slow.table["free"].to_numpy()
    scores, information = slow.derivatives(np.eye(len(table))[:, free])
    centre, sd = np.transpose([PRIORS.get(kind, (0, np.inf)) for kind in table["kind"][free]])
    gradient = scores.sum(axis=0) - (slow.values[free] - centre) / sd**2
    covariance = np.linalg.inv(information + np.diag(sd**-2))
    assert gradient @ covariance @ gradient < 1e-4
    slopes = np.where(slow.is_logit, table["estimate"] * (1 - table["estimate"]), 1)[free]
    assert_allclose(table["se"][free], np.sqrt(np.diag(covariance)) * slopes, rtol=0.01)


@pytest.mark.parametrize("with_covariate", [False, True])
@pytest.mark.parametrize("upper", [1.0, 0.93])
@pytest.mark.parametrize("method", ["map", "wle", "ml"])
def test_scores_are_at_the_highest_of_several_modes(method, upper, with_covariate):
    rng = np.random.default_rng(0)
    a, b, c = rng.uniform(1, 3.5, 12), np.linspace(-2.5, 2.5, 12), rng.uniform(0.05, 0.3, 12)
    bank = pd.DataFrame({"discrimination": a, "difficulty": b, "guessing": c, "upper": upper})
    y = rng.integers(2, size=(500, 12))
    model, covariates = MNLFA.from_parameters(bank), None
    if with_covariate:  # people then share no curves
        effect = pd.DataFrame([{"kind": "mean", "term": "age", "estimate": 0.0}])
        model = MNLFA.from_parameters(pd.concat([model.parameters(), effect]))
        covariates = pd.DataFrame({"age": rng.normal(size=len(y))})
    found = model.score(y, covariates, method=method)["theta"].to_numpy()

    grid = np.linspace(-25, 25, 25_001)
    known = expit(a * (grid[:, None] - b))
    unknown = expit(-a * (grid[:, None] - b))
    p, q = c + (upper - c) * known, 1 - upper + (upper - c) * unknown
    common = np.log(q).sum(axis=1) - (method == "map") * grid**2 / 2
    if method == "wle":
        information = ((upper - c) * a * known * unknown) ** 2 / (p * q)
        pull = (information * a * (unknown - known)).sum(axis=1) / information.sum(axis=1) / 2
        common += cumulative_trapezoid(pull, grid, initial=0)
    logits, is_central, n_modes = np.log(p / q).T.copy(), abs(grid) < 5, []
    for answers, score in zip(y, found, strict=True):
        heights = common + answers @ logits
        assert np.interp(score, grid, heights) >= heights.max() - 1e-3
        rises = np.diff(heights[is_central]) > 0
        n_modes.append(np.sum(rises[:-1] & ~rises[1:]))
    assert max(n_modes) > 1
    assert method == "ml" or np.isfinite(found).all()


def test_a_score_does_not_depend_on_a_neighbour_near_a_far_lower_mode():
    b = np.repeat([-2.0, 2.0], [8, 100])
    model = ThreePL.from_parameters(
        pd.DataFrame({"loading": 5, "intercept": -5 * b, "guessing": 0.2})
    )
    odd, able = np.repeat([0, 1], [8, 100]), np.repeat([1, 0, 1], [8, 8, 92])
    together = model.score([able, odd, able, odd]).to_numpy()
    assert_allclose(together[:2], np.vstack([model.score([able]), model.score([odd])]), atol=1e-9)
    assert together[1, 0] < -2


@pytest.mark.parametrize("name", NEW_TYPES)
def test_intervals_cover_the_truth(name):
    types = [name] * (16 if name.endswith("pl") else 6)
    options = {"item_type": name, "key": key_for(types), "dif": None}
    truth = MNLFA(**options).fit(exam(types, 3000, missing=0)[0])
    known, covered = truth.parameters().query("free")["estimate"], []
    for seed in range(30):
        X = simulate.from_model(truth, 1500, random_state=seed).X
        table = quiet_fit(MNLFA(**options), X).parameters().query("free")
        covered.append(known.between(table["ci_low"], table["ci_high"]))
    # An interval that a correct prior has narrowed covers more often.
    assert 0.93 < np.mean(covered) < (0.995 if name.endswith("pl") else 0.97)


@pytest.mark.parametrize("by", ["group", "site"])
@pytest.mark.parametrize("name", NEW_TYPES)
def test_the_search_finds_the_item_with_dif(name, by):
    X, covariates = exam([name] * 10, 3000, dif=1.2)
    sites = np.where(covariates["group"], "a", np.resize(list("bcde"), len(X)))
    model = MNLFA(item_type=name, key=key_for([name] * 10))
    model.fit(X, covariates.assign(site=sites)[[by]])
    assert set(model.dif_["item"]) == {"q0"}


@pytest.mark.parametrize("name", NEW_TYPES)
def test_tests_of_dif_agree_and_allow_for_priors(name):
    estimator, X, covariates = moderated([name] * 10, n=3000, dif={"q0": "group"})
    model = estimator.fit(X, covariates[["group"]])
    auto, score = (metrics.dif_tests(model, items=list(X)[:5], test=t) for t in ("auto", "score"))
    assert (auto["p_value"] < 0.002).tolist() == [True, False, False, False, False]
    # Near the hypothesis, the likelihood is quadratic.
    is_near = auto["statistic"] < 2
    assert is_near.any()
    assert_allclose(score["statistic"][is_near], auto["statistic"][is_near], atol=0.3)


def icar(shared, name):
    cases = json.loads((shared / "reference" / "breadth.json").read_text())
    X = pd.read_csv(shared / "data" / "icar_options.csv")
    options = {"key": dict(zip(X, ICAR_KEY, strict=True)), "missing_values": 0}
    return X, options, next(case for case in cases if case["name"] == name)


def test_three_pl_matches_mirt(shared):
    X, options, case = icar(shared, "icar_3pl")
    model = ThreePL(**options, prior={"guessing": (-1.386294, 0.5)}).fit(X)
    assert ThreePL(**options).fit(X).loglik_ == pytest.approx(model.loglik_, abs=1e-3)
    assert model.n_params_ == case["n_params"]
    assert model.loglik_ == pytest.approx(case["loglik"], abs=0.005)
    for kind in ("loading", "intercept", "guessing"):
        estimates = model.parameters().query("kind == @kind")["estimate"]
        assert_allclose(estimates, case[kind], atol=0.001, rtol=0.002)
    assert_allclose(model.score()["theta"][:10], case["eap_first_rows"], atol=0.002)


def test_nominal_reaches_the_maximum_with_or_without_a_key(shared):
    X, options, case = icar(shared, "icar_nominal")
    model = NominalResponse(**options, prior=None).fit(X)
    assert model.n_params_ == case["n_params"]
    assert model.loglik_ == pytest.approx(case["loglik"], abs=0.005)
    assert model.score()["theta"].corr((X == ICAR_KEY).sum(axis=1)) > 0.9
    blind = NominalResponse(missing_values=0, prior=None).fit(X)
    assert blind.loglik_ == pytest.approx(case["loglik"], abs=0.005)
