"""Rating scales, item properties and raters."""

import json
from functools import cache

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal
from scipy.special import logsumexp, softmax
from slow_reference import Reference, _local

from latentscore import MNLFA, PartialCredit, RatingScale, from_long, load, metrics, plot, simulate
from latentscore.exceptions import BoundaryWarning, DataWarning, InputError, NotIdentifiedError

pytestmark = pytest.mark.filterwarnings("error")
CRITERIA = pd.Series([-0.5, 0.0, 0.8], ["content", "style", "grammar"])
SEVERITY = pd.Series([-0.6, -0.2, 0.1, 0.7], [11, 4, 30, 7])
STEPS = np.array([[-1.5, 0.2, 1.3], [-1.0, 0.0, 1.0], [-0.4, -0.3, 0.7]])
MODEL = {"difficulty": "criterion + rater", "steps": "criterion"}


def essays(n=150, seed=0):
    """Two of four numbered raters mark each essay from 1 to 4."""
    rng = np.random.default_rng(seed)
    theta, raters = rng.normal(0, 1.2, n), rng.permuted(np.tile(range(4), (n, 1)), axis=1)
    who, turn, criterion = np.indices((n, 2, 3)).reshape(3, -1)
    rater = raters[who, turn]
    ease = theta[who] - CRITERIA.to_numpy()[criterion] - SEVERITY.to_numpy()[rater]
    logits = np.pad((ease[:, None] - STEPS[criterion]).cumsum(axis=1), ((0, 0), (1, 0)))
    mark = (logits + rng.gumbel(size=logits.shape)).argmax(axis=1) + 1
    names = {"criterion": CRITERIA.index[criterion], "rater": SEVERITY.index[rater]}
    return pd.DataFrame({"essay": who + 100, **names, "mark": mark})


def long(rows):
    return from_long(rows, person="essay", item=["criterion", "rater"], answer="mark")


def with_thin_pairs(rows):
    """A fifth rater marked two essays, and gave both the same mark for style."""
    extra = rows[rows["essay"] < 102].drop_duplicates(["essay", "criterion"])
    return pd.concat([rows, extra.assign(rater=99, mark=[2, 4, 3, 1, 4, 2])], ignore_index=True)


@cache
def fitted():
    rows = with_thin_pairs(essays(60))
    return PartialCredit(**MODEL).fit(long(rows)), rows


@cache
def ratings(n=500):
    sample = simulate.pooled_studies(n, random_state=0)
    bank = pd.DataFrame({"difficulty": np.linspace(-1, 1, 6), "step_1": -1, "step_2": 0.2})
    bank = bank.assign(step_3=0.8).set_axis([f"q{j}" for j in range(6)])
    truth = RatingScale.from_parameters(bank, categories=[1, 2, 3, 4])
    return simulate.from_model(truth, theta=sample.theta, random_state=0).X, sample.covariates


@pytest.mark.parametrize("name", ["bfi_rating", "essay_facets", "aggression_lltm"])
def test_matches_other_programs(shared, name):
    cases = json.loads((shared / "reference" / "breadth.json").read_text())
    case = next(case for case in cases if case["name"] == name)
    files = ["bfi", "essay_ratings", "verbal_aggression"]
    names = globals() | {file: pd.read_csv(shared / "data" / f"{file}.csv") for file in files}
    exec(case["code"], names)
    model = names["model"]
    assert model.n_params_ == case["n_params"]
    assert model.loglik_ == pytest.approx(case["loglik"], abs=0.002)
    assert model.latent_cov_.iloc[0, 0] == pytest.approx(case["variance"], abs=0.001)
    if "severity" in case:
        measures = metrics.facet_measures(model).loc["rater", "measure"].to_dict()
        assert measures == pytest.approx(case["severity"], abs=0.001)


def test_a_rater_model_against_the_textbook_formula():
    """The likelihood's value, top and curvature, in the parameters that the tables report."""
    model, rows = fitted()
    effects, steps = model.difficulty_effects(), model.step_parameters()
    assert model.n_params_ == len(effects) + 6 + 1 == 14
    design = pd.get_dummies(rows[["criterion", "rater"]].astype("category"), drop_first=True)
    design = np.column_stack([np.ones(len(rows)), design])
    sets = rows["criterion"].map({name: k for k, name in enumerate(steps["steps"][::3])})
    z = np.linspace(-6, 6, 49)

    def loglik(x):
        own = x[7:13].reshape(3, 2)
        thresholds = (design @ x[:7])[:, None] + np.column_stack([own, -own.sum(axis=1)])[sets]
        logits = (z[:, None, None] * np.exp(x[13] / 2) - thresholds).cumsum(axis=2)
        chances = softmax(np.pad(logits, ((0, 0), (0, 0), (1, 0))), axis=2)
        given = pd.DataFrame(np.log(chances[:, rows.index, rows["mark"] - 1]).T)
        by_person = given.groupby(rows["essay"]).sum().to_numpy()
        return logsumexp(by_person, axis=1, b=softmax(-(z**2) / 2)).sum()

    variance = model.parameters().query("kind == 'log_variance'")
    table = pd.concat([effects, steps[steps["category"] < 4], variance])
    value, gradient, hessian = _local(
        lambda points: np.array([loglik(x) for x in points]), table["estimate"].to_numpy()
    )
    assert value == pytest.approx(model.loglik_, abs=1e-3)
    assert np.abs(gradient).max() < 0.01
    covariance, raters = np.linalg.inv(-hessian), effects["estimate"][3:]
    assert_allclose(table["se"], np.sqrt(np.diagonal(covariance)), rtol=1e-3)
    wald = raters @ np.linalg.solve(covariance[3:7, 3:7], raters)
    assert metrics.separation(model).loc["rater", "chi2"] == pytest.approx(wald, rel=1e-3)


def test_a_rating_scale_against_the_slow_reference():
    X, covariates = ratings(120)
    options = {"mean": "age", "variance": None, "dif": {"q0": "age"}, "reverse": ["q5"]}
    X = X.assign(q5=5 - X["q5"])
    model = MNLFA(item_type="rating", **options).fit(X, covariates)
    slow = Reference(model.parameters(), X, covariates, n_points=51)
    assert model.n_params_ == 6 + 2 + 3
    assert_allclose(model.score_samples(), slow.marginal(), atol=1e-5)
    for method in ("eap", "wle"):
        expected = np.hstack(slow.people([0, 1]).scores(method))
        assert_allclose(model.score(method=method)[:2], expected, atol=1e-4)

    def constraints(other):
        intercepts = other.values[table.eval("kind == 'intercept' and term == '1'")].reshape(6, 3)
        bends = np.diff(intercepts, 2, prepend=0)
        loadings = other.values[table["kind"] == "loading"]
        return np.concatenate(
            [(bends[1:] - bends[0]).ravel(), loadings - 1, *other.population()[1]]
        )

    table = slow.table
    assert_allclose(constraints(slow), 0, atol=1e-8)
    assert_allclose(table["se"].fillna(0), slow.standard_errors(constraints), atol=2e-4)


def test_intervals_cover_the_truth():
    truth = pd.concat([CRITERIA - CRITERIA.mean(), SEVERITY], keys=["criterion", "rater"])
    z = []
    for seed in range(40):
        model = PartialCredit(**MODEL).fit(long(essays(200, seed)))
        measures, steps = metrics.facet_measures(model), model.step_parameters()
        measures = measures.loc[truth.index]
        z += [(measures["measure"] - truth.to_numpy()) / measures["se"]]
        z += [(steps["estimate"] - STEPS.ravel()) / steps["se"]]
    z = np.concatenate(z)
    assert 0.92 < np.mean(np.abs(z) < 1.96) < 0.98
    assert 0.9 < z.std() < 1.1


def test_the_order_of_the_rows_changes_nothing():
    model, rows = fitted()
    other = PartialCredit(**MODEL).fit(long(rows.sample(frac=1, random_state=0)))
    assert_frame_equal(metrics.facet_measures(other), metrics.facet_measures(model), atol=1e-3)


def test_a_rater_at_the_floor_leaves_the_others_as_they_are():
    rows = essays()
    harsh = rows[rows["essay"] < 104].drop_duplicates(["essay", "criterion"])
    with pytest.warns(BoundaryWarning):
        model = PartialCredit(**MODEL).fit(long(pd.concat([harsh.assign(rater=1, mark=1), rows])))
    found = metrics.facet_measures(model).loc["rater", ["measure", "se"]]
    expected = metrics.facet_measures(PartialCredit(**MODEL).fit(long(rows)))
    assert found.loc[1, "measure"] > 4
    assert np.isnan(found.loc[1, "se"])
    assert_allclose(found.drop(1), expected.loc["rater", ["measure", "se"]], atol=1e-3)
    assert np.ptp(plot.facet_map(model, ax=Figure().subplots()).get_ylim()) < 10


def test_a_careless_rater_misfits():
    rows = essays(400)
    careless = np.random.default_rng(0).integers(1, 5, len(rows))
    rows["mark"] = rows["mark"].mask(rows["rater"] == 30, careless)
    fit = metrics.facet_measures(PartialCredit(**MODEL).fit(long(rows))).loc["rater"]
    assert fit["n"].to_dict() == rows["rater"].value_counts().to_dict()
    assert fit.index[fit["infit_z"] > 3].tolist() == [30]


def test_separation():
    model = PartialCredit(**MODEL).fit(long(essays()))
    table = metrics.separation(model)
    wle = metrics.reliability(model, method="wle")["empirical"].item()
    assert table.loc["person", "reliability"] == pytest.approx(wle)
    assert_allclose(table["reliability"], 1 - 1 / (1 + table["separation"] ** 2))
    assert_allclose(table["strata"], (4 * table["separation"] + 1) / 3)
    assert table["df"].dropna().to_dict() == {"criterion": 2, "rater": 3}


@pytest.mark.parametrize("item_type", ["rating", "gpcm", "graded"])
def test_thurstonian_thresholds(item_type):
    X = ratings()[0]
    model = MNLFA(item_type=item_type).fit(X)
    slow, table = Reference(model.parameters(), X[:1]), metrics.thurstonian_thresholds(model)
    slow.categories["q1"], row = [1, 2, 3, 4], table.query("item == 'q1' and category == 3")

    def chance(x):
        return slow.at(x[1:]).probabilities("q1", np.full((1, 1, 1), x[0]))[2:, 0].sum()

    x = np.append(row["estimate"], slow.values)
    slopes = np.array([chance(x + h) - chance(x - h) for h in 1e-5 * np.eye(len(x))])
    assert chance(x) == pytest.approx(0.5)
    order = np.argsort(model.calibration_.model.table.item < 0, kind="stable")
    covariance = model.calibration_.uncertainty().covariance[np.ix_(order, order)]
    se = np.sqrt(slopes[1:] @ covariance @ slopes[1:]) / slopes[0]
    assert row["se"].item() == pytest.approx(se, rel=1e-4)


def test_saving_banks_and_simulation(tmp_path):
    model, rows = fitted()
    model.save(tmp_path / "model.json")
    loaded, X = load(tmp_path / "model.json"), long(rows)
    assert_frame_equal(metrics.facet_measures(loaded, X), metrics.facet_measures(model))
    assert repr(loaded.summary()) == repr(model.summary())
    banks = [
        PartialCredit.from_parameters(t) for t in (model.parameters(), model.item_parameters())
    ]
    for twin in (loaded, *banks):
        assert_frame_equal(twin.score(X, method="wle"), model.score(method="wle"))
    facts = {"item_covariates": X.item_covariates}
    bank = PartialCredit.from_parameters(model.parameters(), **MODEL, **facts)
    effects = model.difficulty_effects()["estimate"]
    assert_allclose(bank.difficulty_effects()["estimate"], effects)
    again = PartialCredit(**MODEL, **facts).fit(simulate.from_model(model, 3000, random_state=0).X)
    found = again.difficulty_effects()
    assert ((found["estimate"] - effects) / found["se"]).abs().max() < 3.5


def test_known_raters_put_a_new_one_on_their_scale():
    rows = essays(600)
    old = PartialCredit(**MODEL).fit(long(rows.query("essay < 400 and rater != 7")))
    new = PartialCredit(**MODEL, fixed=old).fit(long(rows.query("essay >= 400")))
    assert new.n_params_ == 3
    effects = new.difficulty_effects()
    assert_allclose(effects["se"].drop("rater[7]"), old.difficulty_effects()["se"], rtol=1e-4)
    assert effects.loc["rater[7]", "estimate"] == pytest.approx(0.9, abs=0.3)


def test_a_formula_may_restate_the_plain_models():
    X = ratings()[0]
    facts = {"item": list(X), "name": list("abcdef"), "kind": ["all"] * 6}
    for options, plain in [
        ({"difficulty": "name"}, PartialCredit()),
        ({"steps": "name"}, PartialCredit()),
        ({"steps": "kind"}, RatingScale()),
    ]:
        model = PartialCredit(item_covariates=facts, **options).fit(X)
        assert_frame_equal(
            model.item_parameters().iloc[:, :5],
            plain.fit(X).item_parameters().iloc[:, :5],
            atol=1e-4,
        )
        assert model.n_params_ == plain.n_params_


def test_properties_of_raters_join_by_their_level(tmp_path):
    raters = pd.DataFrame({"years": [2, 9, 5, 1]}, pd.Index(SEVERITY.index, name="rater"))
    model = RatingScale(difficulty="criterion + years", item_covariates=raters).fit(long(essays()))
    table = model.item_parameters()["difficulty"]
    slope = model.difficulty_effects().loc["years", "estimate"]
    assert table[[("style", 4)]].item() - table[[("style", 11)]].item() == pytest.approx(7 * slope)
    model.save(tmp_path / "model.json")
    assert load(tmp_path / "model.json").fit(long(essays())).loglik_ == pytest.approx(model.loglik_)


def test_a_search_finds_dif_in_rating_items():
    X, covariates = ratings(2000)
    X = X.assign(q2=np.minimum(X["q2"] + (covariates["study"] == covariates["study"].max()), 4))
    model = MNLFA(item_type="rating").fit(X, covariates)
    assert "q2" in set(model.dif_["item"])
    assert model.dif_["item"].nunique() < 3
    steps = np.diff(model.item_parameters().filter(like="threshold"))
    assert_allclose(steps - steps[0], 0, atol=1e-8)


def test_rating_items_mix_with_other_types_and_with_equal_items():
    X = ratings()[0]
    types = dict.fromkeys(["q0", "q1", "q2", "q3"], "rating")
    model = MNLFA(item_type=types, equal=[["q1", "q2"]]).fit(X)
    thresholds = model.item_parameters().filter(like="threshold").to_numpy()
    assert model.n_params_ == 3 + 2 + 2 * 4 + 1
    assert_allclose(thresholds[1], thresholds[2])
    assert_allclose(np.diff(thresholds[:4]) - np.diff(thresholds[0]), 0, atol=1e-8)


def test_what_has_no_meaning_is_refused():
    X, rows = ratings()[0], essays()
    facts = pd.DataFrame({"length": range(6), "twice": range(0, 12, 2)}, X.columns)
    short = X.assign(q0=X["q0"].clip(upper=3))
    for model, data, message in [
        (PartialCredit(difficulty="length"), X, "Give those in item_covariates"),
        (PartialCredit(item_covariates=facts), X, "not used"),
        (PartialCredit(steps="lenght", item_covariates=facts), X, "Did you mean 'length'"),
        (RatingScale(difficulty="length", item_covariates=facts[1:]), X, "no row for 'q0'"),
        (RatingScale(difficulty=".", item_covariates=facts.shift()), X, "missing for 'q0'"),
        (PartialCredit(difficulty="length", item_covariates=facts), short, "where the scale ends"),
        (RatingScale(prior={"intercept": (0, 1)}), X, "no prior"),
        (MNLFA(item_type="rating", threshold_dif=True), X, "steps of their own"),
        (RatingScale(fixed=PartialCredit().fit(X.iloc[:100, :4])), X, "do not have the steps"),
    ]:
        with pytest.raises(InputError, match=message):
            model.fit(data)
    with pytest.raises(NotIdentifiedError, match="collinear"):
        RatingScale(difficulty=".", item_covariates=facts).fit(X)
    with pytest.raises(InputError, match=r"no parameters for the items \('content', 5\)"):
        fitted()[0].score(long(rows.replace({"rater": {4: 5}})))
    with pytest.raises(InputError, match="Rasch model"):
        metrics.facet_measures(MNLFA().fit(X))


def test_an_item_with_a_shorter_scale_cannot_share_steps():
    X = ratings()[0].assign(q0=lambda d: d["q0"].clip(upper=3))
    with pytest.warns(DataWarning, match="Nobody answered 4 on 'q0'"):
        with pytest.raises(InputError, match="'q0' has the categories 1, 2, 3"):
            RatingScale().fit(X)
        assert RatingScale(categories=[1, 2, 3, 4]).fit(X).n_params_ == 9


def test_the_map_names_each_level_in_order():
    ax = plot.facet_map(fitted()[0], ax=Figure().subplots())
    measures = metrics.facet_measures(fitted()[0])["measure"]
    rising = [str(x) for own in ("criterion", "rater") for x in measures[own].sort_values().index]
    assert [text.get_text() for text in ax.texts] == rising


def test_likelihood_ratios_follow_the_structure():
    model, rows = fitted()
    others = {
        "no raters": PartialCredit(difficulty="criterion", steps="criterion"),
        "one scale": RatingScale(difficulty="criterion + rater"),
        "other steps": PartialCredit(difficulty="criterion", steps="rater"),
    }
    for (name, other), df in zip(others.items(), [4, 4, np.nan], strict=True):
        other.fit(long(rows[::-1]))
        table = metrics.compare({name: other, "full": model})
        assert_allclose(table.loc["full", "df"], df)


def test_every_rating_item_spends_one_degree_of_freedom():
    X = ratings()[0]
    model = RatingScale().fit(X)
    known = RatingScale.from_parameters(model.parameters())
    assert (metrics.s_x2(known, X)["df"] - metrics.s_x2(model)["df"] == 1).all()


@pytest.mark.parametrize("seed", range(6))
def test_raters_who_seldom_meet_are_not_taken_for_reversed_items(seed):
    rng = np.random.default_rng(seed)
    essay, turn, criterion = np.indices((1000, 2, 5)).reshape(3, -1)
    rater = rng.permuted(np.tile(range(25), (1000, 1)), axis=1)[essay, turn]
    mark = np.digitize(rng.normal(0, 2, 1000)[essay] + rng.logistic(size=len(essay)), [-2, 0, 2])
    rows = pd.DataFrame({"essay": essay, "criterion": criterion, "rater": rater, "mark": mark})
    assert PartialCredit(**MODEL).fit(long(rows[(turn == 0) | (essay % 8 == 0)])).converged_
