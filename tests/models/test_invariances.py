"""What must not change a fit or a score."""

import re

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from models.cases import CASES, METHODS, fitted, quiet_fit, survey
from numpy.testing import assert_allclose
from sklearn.base import clone

from latentscore import MNLFA

SEEDS = st.integers(0, 2**32 - 1)
FEW = settings(max_examples=3)
MODELS = ["2pl", "partial credit", "all types", "two factors", "ers", "classes"]
pytestmark = pytest.mark.filterwarnings("ignore::latentscore.exceptions.LatentScoreWarning")


def refit(name, X, covariates, weight_type="sampling", **arguments):
    estimator = clone(fitted(name).model).set_params(weight_type=weight_type)
    return quiet_fit(estimator, X, covariates, **arguments)


def assert_same_estimates(model, other, columns=("estimate", "se")):
    first, second = (each.parameters()[list(columns)] for each in (model, other))
    assert_allclose(first, second, atol=2e-3, rtol=2e-3)


@pytest.mark.parametrize("name", MODELS)
@FEW
@given(seed=SEEDS)
def test_order_of_rows_and_columns(name, seed):
    model, X, covariates = fitted(name)
    rng = np.random.default_rng(seed)
    other = refit(name, X.iloc[rng.permutation(len(X)), rng.permutation(X.shape[1])], covariates)
    assert other.loglik_ == pytest.approx(model.loglik_, abs=1e-3)
    assert_allclose(other.score().loc[X.index], model.score(), atol=1e-3)


@pytest.mark.parametrize("name", MODELS)
@FEW
@given(seed=SEEDS)
def test_frequency_weights_equal_repeated_rows(name, seed):
    _, X, covariates = fitted(name)
    weights = np.random.default_rng(seed).integers(0, 4, len(X))
    model = refit(name, X, covariates, "frequency", sample_weight=weights)
    rows = np.repeat(X.index, weights)
    other = refit(name, *(each.loc[rows].reset_index(drop=True) for each in (X, covariates)))
    assert (model.loglik_, model.bic_) == pytest.approx((other.loglik_, other.bic_), abs=0.01)
    assert_same_estimates(model, other)


@pytest.mark.parametrize("name", MODELS)
def test_sum_of_sampling_weights(name):
    _, X, covariates = fitted(name)
    weights = np.random.default_rng(0).uniform(0.5, 2, len(X))
    model = refit(name, X, covariates, sample_weight=weights)
    for factor in (1e-6, 0.37, 1e6):
        other = refit(name, X, covariates, sample_weight=weights * factor)
        assert (other.loglik_ / factor, other.bic_) == pytest.approx((model.loglik_, model.bic_))
        assert_same_estimates(model, other)


@pytest.mark.parametrize("name", MODELS)
def test_rows_without_answers(name):
    model, X, covariates = fitted(name)
    index = range(-3, len(X))
    other = refit(name, X.reindex(index), covariates.reindex(index))
    assert other.bic_ == pytest.approx(model.bic_)
    assert other.score().loc[:-1].isna().all(axis=None)
    assert_allclose(other.score().loc[0:], model.score(), atol=1e-6)


@pytest.mark.parametrize("name", CASES)
@settings(max_examples=2)
@given(seed=SEEDS)
def test_one_person_alone_scores_as_in_a_batch(name, seed):
    model, X, covariates = fitted(name)
    rows = np.random.default_rng(seed).choice(len(X), 40, replace=False)
    for method in METHODS:
        batch, alone = (
            model.score(X.iloc[chosen], covariates=covariates.iloc[chosen], method=method)
            for chosen in (rows, rows[:1])
        )
        assert_allclose(alone, batch.iloc[:1], atol=1e-7, err_msg=method)


@settings(max_examples=8)
@given(
    seed=st.integers(0, 50),
    unit=st.sampled_from([-1e-3, 12.0, 1e4]),
    origin=st.sampled_from([0.0, 1970.0]),
    levels=st.permutations(["a", "b", "c"]),
)
def test_units_and_reference_level_of_covariates(seed, unit, origin, levels):
    X, covariates = survey(["graded"] * 8, 800, dif=1.0, seed=seed)
    site = (covariates["group"] * (1 + np.arange(len(X)) % 2)).astype(int)
    plain = pd.DataFrame({"age": covariates["age"], "site": np.array(["a", "b", "c"])[site]})
    recoded = pd.DataFrame({"age": origin + unit * plain["age"], "site": np.array(levels)[site]})
    model, other = (MNLFA().fit(X, each) for each in (plain, recoded))
    chosen = [each.dif_search_.query("chosen")["effects"].item() for each in (model, other)]
    renamed = {f"[{old}]": f"[{new}]" for old, new in zip("abc", levels, strict=True)}
    assert {re.sub(r"\[.\]", lambda m: renamed[m[0]], e) for e in chosen[0]} == set(chosen[1])
    assert_allclose(other.score(), model.score(), atol=1e-3)


def test_the_two_scales_differ_by_a_straight_line():
    model, X, covariates = fitted("graded")
    other = clone(model).set_params(scale="reference").fit(X, covariates)
    first, second = model.score(), other.score()
    slope, intercept = np.polyfit(first["theta"], second["theta"], 1)
    assert_allclose(second, first * slope + [intercept, 0], atol=1e-4)


@pytest.mark.parametrize(("unit", "origin"), [(1e-4, 0), (1e5, 0), (1, 1e6), (100, 1e4)])
def test_units_of_normal_items(unit, origin):
    model, X, covariates = fitted("normal")
    other = clone(model).set_params(dif={"q0": "group", "q1": "age"})
    other.fit(X * unit + origin, covariates)
    assert other.loglik_ == pytest.approx(model.loglik_ - X.count().sum() * np.log(unit), abs=0.01)
    for method in METHODS:
        assert_allclose(other.score(method=method), model.score(method=method), atol=1e-3)


@pytest.mark.parametrize("name", ["2pl", "graded", "gpcm", "partial credit"])
def test_mirrored_answers_give_mirrored_scores(name):
    model, X, covariates = fitted(name)
    other = refit(name, X.max() - X, covariates)
    assert_allclose(other.score() * [-1, 1], model.score(), atol=1e-3)
