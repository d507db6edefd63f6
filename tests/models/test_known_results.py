"""Published estimates, the values that generated the data, and models that must coincide."""

from itertools import product

import numpy as np
import pandas as pd
import pytest
from models.cases import (
    METHODS,
    TYPES,
    draw,
    estimates_and_errors,
    fitted,
    frame,
    people,
    quiet_fit,
    ratings,
    survey,
    two_classes,
)
from numpy.testing import assert_allclose

from latentscore import MNLFA, MixedPCM, MultidimPCM, PartialCredit, TwoPL, score, simulate

# Bock & Lieberman (1970), Psychometrika 35, 179-197: counts of the patterns 00000, 00001, ...
PATTERNS = np.array(list(product([0, 1], repeat=5)))
LSAT_6 = [3, 6, 2, 11, 1, 1, 3, 4, 1, 8, 0, 16, 0, 3, 2, 15]
LSAT_6 += [10, 29, 14, 81, 3, 28, 15, 80, 16, 56, 21, 173, 11, 61, 28, 298]
LSAT_7 = [12, 19, 1, 7, 3, 19, 3, 17, 10, 5, 3, 7, 7, 23, 8, 28]
LSAT_7 += [7, 39, 11, 34, 14, 51, 15, 90, 6, 25, 7, 35, 18, 136, 32, 308]


def rows_of(table, kind, column="estimate"):
    return table.loc[table["kind"] == kind, column].to_numpy()


def test_lsat_6_as_in_rizopoulos_2006():
    model = TwoPL(weight_type="frequency").fit(PATTERNS, sample_weight=LSAT_6)
    items = model.item_parameters()
    assert model.loglik_ == pytest.approx(-2466.653, abs=0.002)
    assert model.bic_ == pytest.approx(5002.384, abs=0.005)
    assert_allclose(items["discrimination"], [0.825, 0.723, 0.890, 0.689, 0.657], atol=0.002)
    assert_allclose(items["difficulty"], [-3.360, -1.370, -0.280, -1.866, -3.124], atol=0.005)
    errors = rows_of(model.parameters(), "loading", "se")
    assert_allclose(errors, [0.258, 0.187, 0.233, 0.185, 0.210], atol=0.002)


def test_lsat_6_rasch_as_in_thissen_1982():
    model = PartialCredit().fit(np.repeat(PATTERNS, LSAT_6, axis=0))
    table = model.parameters()
    assert model.loglik_ == pytest.approx(-2466.938, abs=0.002)
    assert np.exp(rows_of(table, "log_variance") / 2) == pytest.approx(0.755, abs=0.001)
    assert_allclose(rows_of(table, "intercept"), [2.730, 0.999, 0.240, 1.306, 2.099], atol=0.002)


def test_lsat_7_as_in_chalmers_2012():
    model = TwoPL().fit(np.repeat(PATTERNS, LSAT_7, axis=0))
    table = model.parameters()
    assert model.loglik_ == pytest.approx(-2658.805, abs=0.002)
    assert_allclose(rows_of(table, "loading"), [0.988, 1.081, 1.706, 0.765, 0.736], atol=0.003)
    assert_allclose(rows_of(table, "intercept"), [1.856, 0.808, 1.804, 0.486, 1.855], atol=0.003)


@pytest.mark.parametrize("item_type", TYPES)
def test_recovery_of_impact_loadings_and_dif(item_type):
    rng, n = np.random.default_rng(1), 4000
    covariates = people(rng, n)
    age, group = covariates.to_numpy().T
    theta = 0.2 * age - 0.4 * group + np.exp(0.15 * group) * rng.normal(size=n)
    loadings = np.ones(6) if item_type == "pcm" else np.linspace(0.8, 1.6, 6)
    X = frame(
        [draw(rng, item_type, a * theta + 0.5 * (j == 0) * group) for j, a in enumerate(loadings)]
    )
    options = {"dif": {"q0": "group"}, "loading_dif": None, "scale": "reference"}
    table = MNLFA(item_type=item_type, variance=".", **options).fit(X, covariates).parameters()
    shrink = 0.5 if item_type == "count" else 1.0
    truth = {
        ("mean", "age"): 0.2,
        ("mean", "group"): -0.4,
        ("log_variance", "age"): 0.0,
        ("log_variance", "group"): 0.3,
        ("intercept", "group"): 0.5 * shrink,
        ("loading", "1"): loadings * shrink,
    }
    for (kind, term), value in truth.items():
        own = table[(table["kind"] == kind) & (table["term"] == term)]
        assert len(own) and (own["se"].fillna(0) < 0.15).all()
        assert (abs(own["estimate"] - value) <= 4 * own["se"].fillna(0)).all(), own


def test_recovery_of_styles():
    X, _ = ratings(3000, 12, reverse=["q1", "q2"], missing=0)
    model = MultidimPCM(styles=["ers"], reverse=["q1", "q2"]).fit(X)
    truth = (np.eye(2) + 0.2) * np.outer([0.7, 1], [0.7, 1])
    assert_allclose(model.latent_cov_, truth, atol=0.06, rtol=0.08)


@pytest.mark.parametrize(
    ("n_items", "difference", "n_samples", "least"),
    [(5, 0, 30, 0.80), (10, 0, 10, 0.88), (25, 0, 3, 0.94), (50, 0, 2, 0.97), (25, 1, 4, 0.95)],
)
def test_mixed_scores_in_the_design_of_wetzel_et_al(n_items, difference, n_samples, least):
    correlations = []
    for seed in range(n_samples):
        sample = simulate.response_styles(
            500, n_items, "classes", random_state=seed, class_difference=difference
        )
        correlations.append(quiet_fit(MixedPCM(), sample.X).score()["theta"].corr(sample.theta))
    assert np.mean(correlations) >= least


def test_recovery_of_class_membership():
    X, covariates = two_classes(4000, 12)
    table = MixedPCM(membership="group").fit(X, covariates=covariates).parameters()
    own = table[(table["kind"] == "membership") & (table["class"] == 1)]
    assert (abs(own["estimate"] - [-1, 1]) < 4 * own["se"]).all()


@pytest.mark.parametrize(
    ("name", "other"),
    [
        ("2pl", MNLFA()),
        ("partial credit", MNLFA(item_type="pcm")),
        ("partial credit", MultidimPCM()),
        ("partial credit", MixedPCM(n_classes=1)),
    ],
)
def test_special_cases_coincide(name, other):
    model, X, _ = fitted(name)
    other = quiet_fit(other, X)
    assert (other.loglik_, other.n_params_) == pytest.approx((model.loglik_, model.n_params_))
    for method in METHODS:
        expected = estimates_and_errors(model, method=method)
        assert_allclose(estimates_and_errors(other, method=method), expected, atol=1e-3)


def test_mnlfa_with_no_effects_is_the_2pl():
    model, X, _ = fitted("2pl")
    other = MNLFA(mean=None, variance=None, dif=None).fit(X)
    assert_allclose(other.score(), model.score(), atol=1e-4)


def test_free_loadings_on_one_trait_are_the_gpcm():
    X, _ = survey(["gpcm"] * 5)
    expected = MNLFA(item_type="gpcm").fit(X).score()
    assert_allclose(MultidimPCM(loadings="free").fit(X).score(), expected, atol=1e-3)


def test_descriptive_scores():
    X, _ = ratings(missing=0.3)
    extreme = X.isin([0, 4]).sum(axis=1) / X.notna().sum(axis=1)
    assert_allclose(score.ers_index(X), extreme)
    assert_allclose(score.proportion(X + 1), X.mean(axis=1) / 4)
    assert_allclose(score.proportion(X, reverse=["q0"]), X.assign(q0=4 - X["q0"]).mean(axis=1) / 4)
    theta = PartialCredit().fit(X).score()["theta"]
    residuals = theta - np.polyval(np.polyfit(extreme, theta, 1), extreme)
    corrected = score.residual_correction(theta, extreme.iloc[::-1])
    assert_allclose(corrected, residuals / residuals.std())


def test_descriptive_scores_use_the_ends_of_the_scale_not_of_the_item():
    X = pd.DataFrame({"a": [1, 2, 3, 4, 5, None], "b": [2, 2, 3, 4, 4, None]})
    assert_allclose(score.ers_index(X, categories=range(1, 6)), [0.5, 0, 0, 0, 0.5, np.nan])
    assert_allclose(score.proportion(X, categories=range(1, 6)) * 8, [1, 2, 4, 6, 7, np.nan])
