"""Likelihoods and scores of every kind of model, against brute force."""

import numpy as np
import pytest
from models.cases import CASES, estimates_and_errors, fitted
from numpy.testing import assert_allclose

# Gauss-Hermite nodes from two dimensions on, and quasi-random ones from four, are rougher.
TOLERANCE = {1: 1e-5, 2: 1e-3, 3: 1e-3, 4: 1e-2}


@pytest.mark.parametrize("name", CASES)
def test_likelihood_and_eap(name):
    case = fitted(name)
    size = len(case.model.get_feature_names_out())
    rows = np.arange({1: len(case.X), 2: 40, 3: 10, 4: 4}[size])
    slow, tolerance = case.reference().people(rows), TOLERANCE[size]
    assert case.model.converged_
    assert_allclose(case.model.score_samples()[rows], slow.marginal(), atol=tolerance)
    assert_allclose(estimates_and_errors(case.model, rows=rows), slow.scores("eap"), atol=tolerance)
    total = case.model.score_samples().sum()
    assert case.model.loglik_ == pytest.approx(total, abs=0.05 + 4 * case.model.loglik_error_)


@pytest.mark.parametrize("method", ["map", "wle", "ml"])
@pytest.mark.parametrize("name", CASES)
def test_modes(name, method):
    case = fitted(name)
    estimates, errors = estimates_and_errors(case.model, method=method)
    rows = np.flatnonzero(np.isfinite(estimates).all(axis=1))[:3]
    assert len(rows) == 3
    slow = case.reference().people(rows).scores(method)
    assert_allclose((estimates[rows], errors[rows]), slow, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("name", [*list(CASES)[:13], "classes"])
def test_estimates_are_a_maximum(name):
    case = fitted(name)
    slow = case.reference(n_points=91)
    free = np.eye(len(slow.values))[slow.table["free"]]
    rng = np.random.default_rng(0)
    for direction in rng.normal(size=(2, len(free))) @ free:
        gradients, information = slow.derivatives(direction[:, None], step=1e-4)
        assert information.item() > 0
        assert gradients.sum() ** 2 / information.item() < 1e-5


def test_class_probabilities_and_modal_scores():
    case = fitted("classes")
    slow, scores = case.reference(), case.model.score(combine="modal")
    shares = slow.class_posteriors()
    assert_allclose(scores[["p_class_0", "p_class_1"]], shares, atol=1e-6)
    assert (scores["class"] == shares.argmax(axis=1)).all()
    first, second = (slow.scores_in_class("eap", c)[0][:, 0] for c in range(2))
    assert_allclose(scores["theta"], np.where(scores["class"], second, first), atol=1e-5)
    assert_allclose(case.model.class_shares_, slow.population()[0])


def test_scores_without_impact_keep_dif_and_use_a_standard_normal_prior():
    case = fitted("graded")
    slow = case.reference()
    common = slow.at(np.where(slow.table["item"].isna(), 0.0, slow.values))
    assert_allclose(estimates_and_errors(case.model, impact=False), common.scores("eap"), atol=1e-5)


@pytest.mark.parametrize("name", ["ers", "ers and ars", "four dimensions"])
def test_latent_covariance(name):
    case = fitted(name)
    means, covariances = case.reference().prior()
    over_the_sample = covariances.mean(axis=0) + np.cov(means.T, bias=True)
    assert_allclose(case.model.latent_cov_, over_the_sample, atol=1e-10)


@pytest.mark.parametrize("name", ["graded", "gpcm", "ers"])
def test_information_criteria(name):
    model, X, _ = fitted(name)
    assert model.n_params_ == model.parameters()["free"].sum()
    assert model.aic_ == pytest.approx(-2 * model.loglik_ + 2 * model.n_params_)
    assert model.bic_ == pytest.approx(-2 * model.loglik_ + np.log(len(X)) * model.n_params_)
