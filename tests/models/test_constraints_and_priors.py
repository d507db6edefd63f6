"""Equal items, priors and limits, and what a structure can identify."""

import numpy as np
import pandas as pd
import pytest
from models.cases import draw, frame, quiet_fit, ratings, survey
from numpy.testing import assert_allclose
from slow_reference import Reference

from latentscore import MNLFA, GradedResponse, PartialCredit, TwoPL, load, metrics
from latentscore.exceptions import InputError, NotIdentifiedError

MEANS, SDS = np.array([0.0, 0.4, 0.9]), np.array([1.0, 1.2, 0.8])
FACTORS = {f"wave{w}": [f"q{j}_{w}" for j in range(5)] for w in range(3)}
EQUAL = [list(items) for items in zip(*FACTORS.values(), strict=True)]


def waves(n=3000, item_type="graded", seed=0):
    rng = np.random.default_rng(seed)
    theta = MEANS + SDS * (0.8 * rng.normal(size=(n, 1)) + 0.6 * rng.normal(size=(n, 3)))
    slopes = np.ones(5) if item_type == "pcm" else np.linspace(1.2, 2, 5)
    return pd.DataFrame(
        {
            f"q{j}_{w}": draw(rng, item_type, slopes[j] * theta[:, w] + 0.3 * (j - 3), 4)
            for w in range(3)
            for j in range(5)
        }
    )


def latent(model, kind):
    return model.parameters().query("kind == @kind and term == '1'")


@pytest.mark.parametrize("item_type", ["graded", "pcm", "normal"])
def test_equal_items_show_change(item_type):
    model = MNLFA(item_type=item_type, factors=FACTORS, equal=EQUAL).fit(waves(item_type=item_type))
    means = latent(model, "mean")
    assert means["estimate"].iloc[0] == 0
    assert (abs(means["estimate"] - MEANS)[1:] < 3.5 * means["se"][1:]).all()
    assert_allclose(np.sqrt(np.diag(model.latent_cov_)), SDS, rtol=0.08)
    items = model.item_parameters().select_dtypes(float).filter(regex="threshold|intercept|tion$")
    assert_allclose(items[:5], items[10:])


def test_equal_items_are_nested_saved_and_banked(tmp_path):
    X = waves(500)
    equal, apart = (MNLFA(factors=FACTORS, equal=own).fit(X) for own in (EQUAL, None))
    assert metrics.compare({"equal": equal, "apart": apart}).loc["apart", "df"] == 2 * 5 * 4 - 4
    equal.save(tmp_path / "model.json")
    for twin in load(tmp_path / "model.json"), MNLFA.from_parameters(equal.parameters()):
        assert_allclose(twin.score(X), equal.score(), atol=1e-8)


def test_a_wave_that_missed_a_category_shares_all_the_same():
    X = waves(400)
    X["q4_2"] = X["q4_2"].clip(lower=1)
    model = quiet_fit(MNLFA(factors=FACTORS, equal=EQUAL, categories=range(4)), X)
    assert model.n_params_ == 5 * 4 + 4 + 3


def test_the_search_finds_dif_that_equal_items_share():
    X, group = waves(1500).filter(regex="_[01]"), np.arange(1500) % 2
    for name in ("q2_0", "q2_1"):
        X[name] = (X[name] + group * (X.index % 4 == 1)).clip(upper=3)
    options = {"factors": dict(list(FACTORS.items())[:2]), "equal": [own[:2] for own in EQUAL]}
    effects = MNLFA(**options, loading_dif=None).fit(X, pd.DataFrame({"group": group})).dif_
    assert effects["item"].tolist() == ["q2_0", "q2_1"]
    assert effects["estimate"].nunique() == 1


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"equal": ["q0_0", "q0_1"]}, "lists of two or more"),
        ({"equal": [["q0_0", "q0_1"], ["q0_1", "q0_2"]]}, "twice"),
        ({"equal": EQUAL, "reverse": ["q0_1"]}, "reversed alike"),
        ({"equal": EQUAL, "item_type": {"q0_1": "gpcm"}}, "one type"),
        ({"styles": ["ers"], "item_type": "graded"}, "partial credit"),
    ],
)
def test_what_cannot_be_stated(options, message):
    with pytest.raises(InputError, match=message):
        MNLFA(factors=FACTORS, **options).fit(waves(100))


def test_the_graded_preset_is_the_graded_model():
    X, _ = survey(["graded"] * 5)
    assert GradedResponse().fit(X).loglik_ == pytest.approx(MNLFA(mean=None).fit(X).loglik_)


@pytest.mark.parametrize("target", ["loading", "log_loading", "intercept"])
def test_a_stated_prior_moves_the_optimum_and_enters_the_errors(target):
    X, _ = survey(["binary"] * 5, 120)
    mean, sd = 0.4, 0.3
    model = TwoPL(prior={target: (mean, sd)}).fit(X)
    table = model.parameters()
    slow, free = Reference(table, X), table["free"].to_numpy()
    scores, information = slow.derivatives(np.eye(len(table))[:, free])
    x = table["estimate"].to_numpy()[free]
    is_target = (table["kind"] == target.removeprefix("log_")).to_numpy()[free]
    pull, bend = (x - mean) / sd**2, sd**-2.0
    if target == "log_loading":
        apart = np.log(np.abs(x)) - mean
        pull, bend = apart / x / sd**2, (1 - apart) / (x * sd) ** 2
    assert_allclose(scores.sum(axis=0), pull * is_target, atol=5e-3)
    covariance = np.linalg.inv(information + np.diag(bend * is_target))
    assert_allclose(table["se"][free], np.sqrt(np.diag(covariance)), rtol=2e-3)
    assert model.loglik_ == pytest.approx(slow.marginal().sum(), abs=1e-3)


def test_a_rare_group_that_the_data_determine_is_not_held_back():
    rng = np.random.default_rng(0)
    rare = np.arange(3000) < 90
    theta = rng.normal(size=3000) * np.where(rare, 5.0, 1.0)
    X = frame([draw(rng, "normal", theta) for _ in range(5)])
    options = {"item_type": "normal", "mean": "rare", "variance": "rare", "dif": None}
    auto, plain = (
        MNLFA(**options, prior=prior).fit(X, pd.DataFrame({"rare": rare})).parameters()
        for prior in ("auto", None)
    )
    assert plain.query("kind == 'log_variance'")["estimate"].iloc[1] > 2.8
    assert_allclose(auto[["estimate", "se"]], plain[["estimate", "se"]], atol=1e-3)


def test_a_bifactor_model_is_identified_once_its_correlations_are_held():
    rng = np.random.default_rng(0)
    theta = rng.normal(size=(600, 3))
    X = frame(
        [
            draw(rng, "normal", theta[:, 0] + 0.7 * theta[:, 1 + j % 3 % 2] * (j % 3 < 2))
            for j in range(12)
        ]
    )
    factors = {"g": list(X), "a": list(X)[::3], "b": list(X)[1::3]}
    zeros = pd.DataFrame({"kind": "correlation", "dimension": ["g,a", "g,b", "a,b"], "estimate": 0})
    held = MNLFA(item_type="normal", factors=factors, fixed=zeros).fit(X)
    assert held.converged_
    assert MNLFA(item_type="normal", factors=factors).fit(X).loglik_ == pytest.approx(held.loglik_)
    with pytest.raises(NotIdentifiedError, match=r"'g', 'b'.*correlations at 0"):
        MNLFA(item_type="normal", factors=factors, fixed=zeros[:1]).fit(X)


def test_how_few_items_are_enough():
    X, _ = survey(["graded"] * 4, 400, n_factors=2, missing=0)
    assert quiet_fit(PartialCredit(), X[["q0", "q2"]]).converged_
    assert quiet_fit(MNLFA(factors={"a": ["q0", "q2"], "b": ["q1", "q3"]}), X).converged_
    with pytest.raises(NotIdentifiedError, match=r"'theta'.*too few items"):
        GradedResponse().fit(X[["q0", "q2"]])
    with pytest.raises(NotIdentifiedError, match=r"'b'.*too few items"):
        MNLFA(factors={"a": ["q0", "q2", "q3"], "b": ["q1"]}).fit(X)


def test_a_style_has_unit_loadings_and_no_dif():
    X, covariates = ratings(400)
    table = MNLFA(styles=["ers"], dif={"q0": "group"}).fit(X, covariates).parameters()
    on_style = table.query("kind == 'loading' and dimension == 'ers'")
    assert on_style["estimate"].tolist() == [1.0] * 6
    assert_allclose(MNLFA.from_parameters(table).item_parameters()["discrimination_ers"], 1)
