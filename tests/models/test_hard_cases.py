"""Long tests, many dimensions, extreme people, and data that cannot support the model."""

import warnings

import numpy as np
import pandas as pd
import pytest
from models.cases import (
    METHODS,
    TYPES,
    Case,
    draw,
    estimates_and_errors,
    fitted,
    frame,
    quiet_fit,
    ratings,
    split,
    survey,
    two_classes,
)
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import multivariate_normal
from slow_reference import Reference

from latentscore import MNLFA, MixedPCM, MultidimPCM, PartialCredit, TwoPL
from latentscore.exceptions import BoundaryWarning, ConvergenceWarning


@pytest.mark.parametrize(("estimator", "item_type"), [(TwoPL(), "binary"), (MNLFA(), "graded")])
def test_1500_items(estimator, item_type):
    rng = np.random.default_rng(0)
    theta = rng.normal(size=600)
    theta = (theta - theta.mean()) / theta.std()
    eta = np.outer(theta, rng.uniform(0.7, 2, 1500)) + rng.normal(0, 0.7, 1500)
    model = estimator.fit(draw(rng, item_type, eta))
    assert model.converged_ and model.loglik_error_ < 0.05
    for method in METHODS:
        scores = model.score(method=method)
        assert ((scores["theta"] - theta) / scores["theta_se"]).std() == pytest.approx(1, abs=0.1)


def test_2000_items_for_one_person():
    rng = np.random.default_rng(0)
    bank = pd.DataFrame({"loading": rng.uniform(1, 3, 2000), "intercept": rng.normal(0, 3, 2000)})
    bank.index = [f"q{j}" for j in bank.index]
    eta = np.outer([2.5, -0.3], bank["loading"]) + bank["intercept"].to_numpy()
    X = pd.DataFrame([*draw(rng, "binary", eta), np.ones(2000), np.zeros(2000)], columns=bank.index)
    model = TwoPL.from_parameters(bank)
    slow = Reference(model.parameters(), X, n_points=1001)
    alone = np.hstack([estimates_and_errors(model, X=X.iloc[[i]]) for i in range(len(X))])
    assert_allclose(alone, slow.scores("eap"), atol=1e-4)
    for method in METHODS[1:]:
        first = estimates_and_errors(model, X=X.iloc[:1], method=method)
        assert_allclose(first[0], alone[0, :1], atol=0.01)
        assert_allclose(first[1], alone[1, :1], rtol=0.01)


@pytest.mark.parametrize(
    "name", ["2pl", "partial credit", "graded", "gpcm", "two factors", "three factors", "classes"]
)
def test_all_lowest_and_all_highest_answers(name):
    model, X, covariates = fitted(name)
    ends = pd.DataFrame([X.min(), X.max()])
    slow = Reference(model.parameters(), pd.concat([ends, X]), covariates.iloc[[0, 1, *X.index]])
    arguments = {"X": ends, "covariates": covariates.iloc[:2]}
    for method in METHODS[:3]:
        expected = slow.people([0, 1]).scores(method)
        assert_allclose(
            estimates_and_errors(model, method=method, **arguments), expected, atol=5e-3
        )
    estimates, errors = estimates_and_errors(model, method="ml", **arguments)
    assert (estimates[0] == -np.inf).all() and (estimates[1] == np.inf).all()
    assert np.isinf(errors).all()


@pytest.mark.parametrize("name", ["ers", "free ers", "ers and ars", "four dimensions"])
def test_straight_lines_have_finite_scores_under_styles(name):
    model, X, covariates = fitted(name)
    lines = pd.DataFrame(np.repeat(np.arange(5)[:, None], X.shape[1], 1), columns=X.columns)
    lines = pd.concat([lines, lines.assign(q1=4 - lines["q1"], q2=4 - lines["q2"])])
    for method in METHODS[:3]:
        scores = model.score(
            lines.reset_index(drop=True), covariates=covariates.iloc[:10], method=method
        )
        assert (scores.abs() < 20).all(axis=None), (method, scores)


@pytest.mark.parametrize("name", ["graded with gaps", "gpcm with gaps"])
def test_a_new_person_who_picks_unused_categories(name):
    model, X, covariates = fitted(name)
    new = X.iloc[:3].fillna(2).assign(q0=[1, 2, 3], q1=0, q2=4, q3=2, q4=2)
    theta = model.score(new, covariates.iloc[[0, 0, 0]].reset_index(drop=True))["theta"]
    assert np.isfinite(theta).all() and (np.diff(theta) > 0).all()


@pytest.mark.parametrize("age", [-25.0, 25.0])
@pytest.mark.parametrize("item_type", TYPES)
def test_people_far_outside_the_fitted_covariates(item_type, age):
    model, X, covariates = fitted(item_type)
    far = covariates.assign(age=age)
    slow = Reference(model.parameters(), X, far).people(np.arange(8))
    # The answers may pull θ many prior SDs away, so integrate where the posterior is.
    theta = np.tile(np.linspace(-40, 40, 16_001)[:, None], (8, 1, 1))
    mean, covariance = slow.prior()
    joint = slow.log_likelihood(theta) - (theta[..., 0] - mean) ** 2 / (2 * covariance[:, 0])
    weights = np.exp(joint - joint.max(axis=1, keepdims=True))
    expected = np.average(theta[..., 0], 1, weights)
    assert_allclose(model.score(X.iloc[:8], far.iloc[:8])["theta"], expected, atol=1e-3)
    for method in METHODS[1:3]:
        assert np.isfinite(model.score(X, far, method=method)).all(axis=None)


@pytest.mark.parametrize("slope", [4, 12, 24])
def test_the_mode_beside_a_very_steep_item(slope):
    bank = pd.DataFrame(
        [[slope, 0.17, 0.23, 0.67, 0.78], [1, -0.59, -0.2, 0.08, 0.18]],
        ["q0", "q1"],
        ["discrimination", *(f"threshold_{k}" for k in range(1, 5))],
    )
    X = frame([np.repeat(np.arange(5.0), 5), np.tile(np.arange(5.0), 5)])
    model = MNLFA.from_parameters(bank, item_type="graded", categories=range(5))
    grid = np.linspace(-3, 3, 3001)
    heights = Reference(model.parameters(), X).log_likelihood(np.tile(grid[:, None], (25, 1, 1)))
    modes = grid[(heights - grid**2 / 2).argmax(axis=1)]
    assert_allclose(model.score(X, method="map")["theta"], modes, atol=0.002)


def test_large_counts():
    rng = np.random.default_rng(0)
    theta = rng.normal(size=300)
    X = frame([rng.poisson(np.exp(level + 0.8 * theta)) for level in (1, 3, 5, 7)])
    model = MNLFA(item_type="count").fit(X)
    slow = Reference(model.parameters(), X, n_points=4001)
    assert model.converged_
    assert model.loglik_ == pytest.approx(slow.marginal().sum(), abs=0.01)
    assert_allclose(estimates_and_errors(model), slow.scores("eap"), atol=1e-4)


def test_steep_items_and_a_wide_trait():
    rng = np.random.default_rng(0)
    X = frame([draw(rng, "pcm", 5 * np.linspace(-2, 2, 400) + j, 7) for j in range(-4, 5)])
    model = quiet_fit(PartialCredit(), X)
    slow = Reference(model.parameters(), X, n_points=1201)
    assert model.loglik_ == pytest.approx(slow.marginal().sum(), abs=0.02)
    assert_allclose(estimates_and_errors(model), slow.scores("eap"), atol=1e-3)


def test_ten_normal_factors_have_a_closed_form():
    X, _ = survey(["normal"] * 30, 300, 10, missing=0)
    model = MNLFA(item_type="normal", factors=split(X, 10)).fit(X)
    slow = Reference(model.parameters(), X, n_points=1)
    loadings = np.array([[slow.value("loading", 0, q, d)[0] for d in slow.dimensions] for q in X])
    means = [slow.value("intercept", 0, q)[0] for q in X]
    residual = np.exp([slow.value("log_residual_variance", 0, q)[0] for q in X])
    with_theta = loadings @ slow.prior()[1][0]
    covariance = with_theta @ loadings.T + np.diag(residual)
    assert model.loglik_ == pytest.approx(multivariate_normal(means, covariance).logpdf(X).sum())
    expected = (X - means).to_numpy() @ np.linalg.solve(covariance, with_theta)
    assert_allclose(model.transform(X), expected, atol=1e-6)


def test_ten_dimensions_are_repeatable_and_report_their_error():
    X, _ = ratings(120, 36, n_traits=9, missing=0)
    model, again = (
        quiet_fit(MultidimPCM(traits=split(X, 9), styles=["ers"], n_jobs=n_jobs), X)
        for n_jobs in (1, 2)
    )
    assert model.converged_ and 0 < model.loglik_error_ < 1
    assert model.loglik_ == again.loglik_
    assert_array_equal(model.score(), again.score())
    assert np.linalg.eigvalsh(model.latent_cov_).min() > 0


def test_reported_error_covers_the_real_one_in_four_dimensions():
    X, covariates = survey(["binary"] * 16, 120, 4, missing=0)
    model = quiet_fit(MultidimPCM(traits=split(X, 4)), X)
    slow = Case(model, X, covariates).reference(n_points=15)
    exact = sum(slow.people(rows).marginal().sum() for rows in np.split(np.arange(120), 12))
    assert abs(model.loglik_ - exact) < 4 * model.loglik_error_ + 0.01


@pytest.mark.parametrize("estimator", [PartialCredit, MNLFA, MultidimPCM, MixedPCM])
def test_a_fit_that_stops_early_says_so(estimator):
    X, covariates = two_classes()
    with pytest.warns(Warning) as caught:
        model = estimator(max_iter=1).fit(X, covariates=covariates if estimator is MNLFA else None)
    assert ConvergenceWarning in [each.category for each in caught]
    assert not model.converged_


@pytest.mark.parametrize("seed", range(3))
def test_no_style(seed):
    X, _ = ratings(500, 10, styles=(), seed=seed)
    with pytest.warns(BoundaryWarning, match="ers"):
        model = MultidimPCM(styles=["ers"]).fit(X)
    assert model.converged_ and np.isfinite(model.score()).all(axis=None)
    assert model.score()["theta"].corr(PartialCredit().fit(X).score()["theta"]) > 0.995


@pytest.mark.parametrize("n_classes", [2, 3])
def test_too_many_classes(n_classes):
    X = survey(["pcm"] * 8, 500)[0] if n_classes == 2 else two_classes(500, 8)[0]
    with pytest.warns(BoundaryWarning) as caught:
        model = MixedPCM(n_classes=n_classes).fit(X)
    assert any("too many classes" in str(each.message) for each in caught)
    assert np.isfinite(model.score()).all(axis=None)
    assert model.score()["theta"].corr(PartialCredit().fit(X).score()["theta"]) > 0.9


def test_a_real_style_and_real_classes_give_no_warning():
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        style = MultidimPCM(styles=["ers"]).fit(ratings(500, 10)[0])
        classes = MixedPCM().fit(two_classes(1000, 10)[0])
    assert style.converged_ and classes.n_best_starts_ > 1


@pytest.mark.parametrize("dif", [{"q0": "group"}, "auto"])
@pytest.mark.parametrize("item_type", ["binary", "graded", "count"])
def test_a_group_that_always_gives_the_lowest_answer(item_type, dif):
    X, covariates = survey([item_type] * 6, 500)
    X.loc[covariates["group"] == 1, "q0"] = 0
    with pytest.warns(BoundaryWarning, match="q0"):
        model = MNLFA(item_type=item_type, dif=dif).fit(X, covariates)
    assert np.isfinite(model.parameters()["estimate"]).all()
    assert np.isfinite(model.score()).all(axis=None)


def test_a_group_at_the_floor_of_every_item():
    X, covariates = survey(["graded"] * 8, 500)
    X[covariates["group"] == 1] *= 0
    with pytest.warns(BoundaryWarning, match="group"):
        model = MNLFA().fit(X, covariates)
    assert np.isfinite(model.score()).all(axis=None)


@pytest.mark.parametrize("item_type", ["binary", "graded", "normal"])
def test_duplicate_items(item_type):
    X, _ = survey([item_type] * 5, missing=0)
    with pytest.warns(Warning) as caught:
        model = MNLFA(item_type=item_type).fit(X.assign(twin=X["q0"]))
    assert any("twin" in str(each.message) for each in caught)
    assert np.isfinite(model.score()).all(axis=None)


@pytest.mark.parametrize("item_type", ["binary", "graded", "gpcm"])
def test_every_answer_pattern_has_a_finite_wle_in_two_dimensions(item_type):
    n_codes = 2 if item_type == "binary" else 3
    bank = pd.DataFrame({"loading_a": [3, 1, 2, 0.5, 0, 0], "loading_b": [0, 0, 1, 4, 0.4, 3]})
    for k in range(1, n_codes):
        bank[f"intercept_{k}"] = np.array([5, -3, 0, 2, -1, -4]) - 2 * k
    model = MNLFA.from_parameters(bank, item_type=item_type, categories=range(n_codes))
    patterns = np.array(list(np.ndindex(*[n_codes] * 6)))
    assert (model.score(patterns, method="wle").abs() < 30).all(axis=None)
