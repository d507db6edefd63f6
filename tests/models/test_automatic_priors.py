"""prior="auto", and the warnings that name odd items."""

import warnings

import numpy as np
import pandas as pd
import pytest

from latentscore import MNLFA, MixedPCM, PartialCredit, TwoPL, load, simulate
from latentscore.exceptions import BoundaryWarning, DataWarning

pytestmark = pytest.mark.filterwarnings("ignore::latentscore.exceptions.LatentScoreWarning")


def answers(n, cuts=(0,), seed=0, n_items=10):
    rng = np.random.default_rng(seed)
    theta = rng.normal(size=n)
    latent = rng.uniform(1, 2, n_items) * (theta[:, None] - np.linspace(-1, 1, n_items))
    X = np.digitize(latent + rng.logistic(size=latent.shape), cuts)
    return pd.DataFrame(X).add_prefix("q"), theta


def named(model):
    return set(model.calibration_.reports["priors"]["item"])


@pytest.mark.parametrize("cuts", [(0,), (-1.5, 0, 1.5)])
def test_ordinary_fits_are_plain_and_quiet(cuts):
    for seed in range(10):
        X = answers(200, cuts, seed)[0]
        with warnings.catch_warnings(action="error"):
            assert MNLFA().fit(X).loglik_ == MNLFA(prior=None).fit(X).loglik_


def test_a_rarely_answered_item(tmp_path):
    X, theta = answers(600)
    X["rare"] = pd.Series(theta[:6] < np.median(theta[:6])).astype(float)
    with pytest.warns(BoundaryWarning, match="'rare'.*too few answers"):
        model = TwoPL().fit(X)
    assert named(model) == {"rare"}
    assert 0.5 < model.item_parameters().loc["rare", "discrimination"] < 2
    assert TwoPL(prior=None).fit(X).item_parameters().loc["rare", "discrimination"] < -2
    assert model.parameters().query("item == 'rare'")["se"].between(0.1, 2).all()
    model.save(tmp_path / "model.json")
    assert "the loading of 'rare'" in repr(load(tmp_path / "model.json").summary())


def test_25_people_score_as_well_as_by_their_totals():
    gains = []
    for seed in range(20):
        X, theta = answers(25, seed=seed)
        r = np.corrcoef([theta, TwoPL().fit(X).score()["theta"], X.sum(axis=1)])[0]
        gains.append(r[1] - r[2])
    assert np.mean(gains) > -0.01


@pytest.mark.parametrize("item_type", ["binary", "graded", "normal"])
def test_a_copy_does_not_become_the_trait(item_type):
    X = answers(800, (0,) if item_type == "binary" else (-1.5, 0, 1.5))[0]
    with pytest.warns(DataWarning, match="copies.*'q4' and 'twin'"):
        model = MNLFA(item_type=item_type).fit(X.assign(twin=X["q4"]))
    assert named(model) == {"q4", "twin"}
    assert model.score()["theta"].corr(MNLFA(item_type=item_type).fit(X).score()["theta"]) > 0.98


def test_a_near_copy_is_named_also_with_fixed_loadings_and_gaps():
    X = answers(800, (-1.5, 0, 1.5))[0].astype(float)
    X["again"] = X["q4"].where(X.index % 15 > 0, X["q5"]).mask(X.index % 4 == 1)
    with pytest.warns(DataWarning, match="'q4' and 'again'"):
        PartialCredit().fit(X)


def test_a_residual_variance_stays_above_zero():
    rng, loadings = np.random.default_rng(0), np.array([0.95, 0.5, 0.5, 0.5])
    n_held = 0
    for _ in range(20):
        noise = rng.normal(size=(100, 4)) * np.sqrt(1 - loadings**2)
        model = MNLFA(item_type="normal").fit(rng.normal(size=(100, 1)) * loadings + noise)
        assert model.score()["theta_se"].mean() > 0.2
        n_held += "priors" in model.calibration_.reports
    assert n_held


def test_a_separated_group_gives_the_same_fit_with_and_without_a_search():
    X, people = answers(600)[0], pd.DataFrame({"group": np.arange(600) % 2})
    X.loc[people["group"] == 1, "q3"] = 0
    searched = MNLFA(mean=".", variance=".", loading_dif=None).fit(X, people)
    pattern = dict.fromkeys(searched.dif_["item"], "group")
    stated = MNLFA(mean=".", variance=".", loading_dif=None, dif=pattern).fit(X, people)
    assert named(searched) == {"q3"} and -9 < searched.dif_["estimate"].min() < -3
    np.testing.assert_allclose(stated.score(), searched.score(), atol=1e-3)


def test_a_tiny_group_at_the_floor():
    X, people = answers(400)[0], pd.DataFrame({"site": ["tiny"] * 3 + ["a", "b"] * 198 + ["a"]})
    X[:3] = 0
    with pytest.warns(BoundaryWarning, match=r"site\[tiny\]"):
        model = MNLFA(mean="site", variance=None, dif=None).fit(X, people)
    assert -3 < model.score()["theta"][0] < -1.5


@pytest.mark.parametrize("item_type", ["binary", "pcm", "normal"])
@pytest.mark.parametrize("turned", [["q2"], ["q1", "q3", "q5", "q7", "q9"]])
def test_items_that_run_the_other_way_are_named(item_type, turned):
    X = answers(500)[0]
    X[turned] = 1 - X[turned]
    with pytest.warns(DataWarning, match=f"on {', '.join(map(repr, turned))} go with.*reverse"):
        MNLFA(item_type=item_type).fit(X)


def test_counts_passed_as_sampling_weights():
    X = answers(1000, n_items=5)[0]
    table = X.value_counts().reset_index()
    with pytest.warns(DataWarning, match="1,000 people, set weight_type='frequency'"):
        TwoPL().fit(table[list(X)], sample_weight=table["count"])
    with warnings.catch_warnings(action="error"):
        TwoPL(weight_type="frequency").fit(table[list(X)], sample_weight=table["count"])
        TwoPL().fit(X, sample_weight=1 + np.arange(1000) % 3)


@pytest.mark.parametrize(("n", "n_items", "seed"), [(500, 10, 1), (200, 25, 1), (300, 10, 2)])
def test_an_answer_that_a_class_never_gives(n, n_items, seed):
    sample = simulate.response_styles(n, n_items, "classes", random_state=seed)
    plain = MixedPCM(prior=None, n_init=4).fit(sample.X)
    with pytest.warns(BoundaryWarning, match="a class never gives some answer"):
        model = MixedPCM(n_init=4).fit(sample.X)
    before, after = (m.item_parameters().filter(like="threshold").abs() for m in (plain, model))
    assert before.max().max() > 12
    assert after.max().max() < 10  # the true ones reach about 5
    assert (model.parameters().query("kind == 'intercept'")["se"] < 15).all()  # the prior's SD
    assert model.loglik_ > plain.loglik_ - 0.5
    assert model.score()["theta"].corr(plain.score()["theta"]) > 0.995
    assert model.class_shares_[0] > model.class_shares_[1]


def test_an_ordinary_mixture_has_no_priors():
    X = simulate.response_styles(1000, 10, "classes", random_state=0).X
    fits = [MixedPCM(n_init=2, prior=prior).fit(X) for prior in ("auto", None)]
    assert fits[0].loglik_ == fits[1].loglik_


def test_a_covariate_that_separates_the_classes():
    sample = simulate.response_styles(1000, 15, "classes", random_state=0)
    people = pd.DataFrame({"site": np.where((sample.classes == 1) & (sample.theta > 1), "b", "a")})
    fits = [MixedPCM(n_init=2, membership="site", prior=prior) for prior in ("auto", None)]
    held, plain = (m.fit(sample.X, people).parameters().query("term == 'site[b]'") for m in fits)
    assert 2.5 < abs(held["estimate"].item()) < 6 < abs(plain["estimate"].item())
    assert held["se"].item() < 1.5
    report = fits[0].calibration_.reports["priors"]
    assert report["item"][report["parameter"].str.contains("site")].tolist() == [None]
