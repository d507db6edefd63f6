"""Tables, summaries and figures say what their labels say."""

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from sklearn.model_selection import GridSearchCV

from latentscore import MNLFA, PartialCredit, TwoPL, load, metrics, plot, score
from latentscore.exceptions import DataWarning, InputError

pytestmark = pytest.mark.filterwarnings("ignore::latentscore.exceptions.DataWarning")
PLAIN = {"mean": ".", "variance": None}


def answers(theta, cuts=(0,), shift=0.0, seed=0):
    latent = 1.5 * (np.asarray(theta)[:, None] - np.linspace(-1, 1, 6)) + shift
    X = np.digitize(latent + np.random.default_rng(seed).logistic(size=latent.shape), cuts)
    return pd.DataFrame(X, dtype=float).add_prefix("q")


def normal(n, seed=1):
    return np.random.default_rng(seed).normal(size=n)


def heights(ax):
    return np.array([line.get_ydata() for line in ax.lines])


@pytest.mark.parametrize("absent", ["a", "b", "c"])
@pytest.mark.parametrize("dif", [{"q1": "study"}, {"q1": "study * age"}])
def test_a_study_that_never_asked(absent, dif):
    people = pd.DataFrame({"study": np.repeat(list("abc"), 300), "age": normal(900, 2)})
    X = answers(normal(900))
    X.loc[people["study"] == absent, "q1"] = np.nan
    model = MNLFA(**PLAIN, dif=dif).fit(X, people)
    assert all(f"study[{absent}]" in term for term in model.not_estimable_["term"])
    sizes = metrics.wabc(model, "study")
    involved = (sizes[["reference", "focal"]] == absent).any(axis=1)
    assert involved.sum() == 1 and sizes["wabc"].isna().tolist() == involved.tolist()
    for study in "abc":
        table = model.item_parameters({"study": study})
        assert table.index[table["difficulty"].isna()].tolist() == ["q1"] * (study == absent)
    ax = plot.item_curves(model, "q1", at={"study": list("abc")}, ax=Figure().subplots())
    assert np.isnan(heights(ax)).all(axis=1).tolist() == [study == absent for study in "abc"]
    assert "5 shared" in plot.expected_total(model, "study", ax=Figure().subplots()).get_ylabel()
    for draw in (plot.information, plot.standard_error, plot.person_item_map):
        assert draw(model, at={"study": list("abc")}, ax=Figure().subplots()).lines


@pytest.fixture(scope="module")
def countries():
    people = pd.DataFrame({"country": np.repeat([f"c{k}" for k in range(10)], 200)})
    shift = np.zeros((2000, 6))
    shift[:200, 0], shift[600:800, 1], shift[600:800, 2] = 1.5, 1.5, -1.5
    dif = {"q0": "country[c0]", "q1": "country[c3]", "q2": "country[c3]"}
    return MNLFA(**PLAIN, dif=dif, loading_dif=None).fit(answers(normal(2000), shift=shift), people)


def test_effects_in_single_levels(countries):
    sizes = metrics.wabc(countries)
    assert sizes[["item", "focal"]].to_numpy().tolist() == [
        ["q0", "c0"],
        ["q1", "c3"],
        ["q2", "c3"],
    ]
    table = metrics.dif_summary(countries, by="level")
    assert list(table) == ["country[c0]", "country[c3]"]
    np.testing.assert_allclose(
        table.loc["(total)"], [sizes["signed"][0], sizes["signed"][1:].sum()]
    )
    cells = metrics.dif_summary(countries)["country"]
    np.testing.assert_allclose(cells, [*sizes["signed"], 0, 0, 0, sizes["signed"][0]])
    tests = metrics.dif_tests(
        countries, terms="country[c3] + country[c5]", items=["q1"], kind="intercept"
    )
    assert tests["df"].tolist() == [1, 1] and tests["in_model"].tolist() == [True, False]
    summary = countries.summary()
    assert summary.facts["Reference levels"] == "country = c0"
    assert summary.facts["Anchors"] == "q3, q4, q5"
    assert summary.tables["Levels with DIF"]["items_with_dif"].tolist() == [1, 2]


def test_panels_add_up_to_the_total(countries):
    at = {"country": ["c0", "c1", "c3"]}
    panels = plot.item_panels(countries, at=at, axes=Figure().subplots(2, 3))
    total = plot.expected_total(countries, at=at, ax=Figure().subplots())
    np.testing.assert_allclose(sum(map(heights, panels)), heights(total))
    second = plot.item_panels(countries, "country", axes=Figure().subplots(2, 3))[1]
    assert [text.get_text() for text in second.get_legend().texts] == ["others", "c3"]


def test_a_covariate_that_only_bends():
    people, term = pd.DataFrame({"age": 40 + 10 * normal(500, 2)}), "bend(age, 20, 40, 60)"
    model = MNLFA(mean=term, variance=None, dif={"q1": term}).fit(answers(normal(500)), people)
    assert metrics.wabc(model, "age").loc[0, ["reference", "focal"]].tolist() == [20, 60]
    assert plot.impact(model, "age", ax=Figure().subplots()).lines[0].get_xdata()[-1] == 60


def test_the_shape_and_its_normal_twin_have_the_same_moments():
    X = answers(np.random.default_rng(1).exponential(size=1500) - 1, (-1, 0, 1, 2))
    model = MNLFA(distribution="flexible").fit(X)
    ax = plot.trait_shape(model, theta_range=(-8, 8), ax=Figure().subplots())
    theta = ax.lines[0].get_xdata()
    moments = heights(ax) @ theta[:, None] ** np.arange(4) * (theta[1] - theta[0])
    np.testing.assert_allclose(moments[:, :3], [[1, 0, 1]] * 2, atol=0.01)
    assert moments[0, 3] > 0.8 > 1e-6 > abs(moments[1, 3])


def test_the_impact_plot_shows_groups_as_they_are():
    site = np.arange(1500) % 2
    people = pd.DataFrame({"site": np.where(site, "b", "a"), "risk": normal(1500, 2) + site})
    model = MNLFA(**PLAIN, dif=None).fit(answers(normal(1500) + people["risk"] - 0.5), people)
    means = model.score()["theta"].groupby(site).mean()
    np.testing.assert_allclose(
        heights(plot.impact(model, "site", ax=Figure().subplots()))[0], means, atol=1e-3
    )
    assert "held" in plot.impact(model, "risk", ax=Figure().subplots()).get_ylabel()


def test_the_summary_counts_the_rows_left_out(tmp_path):
    X, people, weights = (
        answers(normal(400)),
        pd.DataFrame({"age": normal(400, 2)}),
        np.full(400, 1.5),
    )
    weights[:2], people.loc[1:4, "age"], X.loc[4:8] = 0, np.nan, np.nan
    model = MNLFA(**PLAIN, dif=None, missing_covariates="drop").fit(
        X, people, sample_weight=weights
    )
    model.calibration_.reports["choices"] = pd.DataFrame({"option": ["mean"], "choice": ["age"]})
    model.save(tmp_path / "model.json")
    tables = load(tmp_path / "model.json").summary().tables
    expected = [["zero weight", 2], ["missing covariates", 3], ["no answers", 4]]
    assert tables["Rows left out"].to_numpy().tolist() == expected
    assert tables["Chosen from the data"]["choice"].tolist() == ["age"]


def test_an_unused_end_has_no_threshold_and_leaves_no_difficulty():
    X = answers(normal(400), (-1.5, 0, 1.5))
    X["q0"], X["q5"] = X["q0"].clip(lower=1), X["q5"].clip(upper=2)
    table = PartialCredit(categories=range(4)).fit(X).item_parameters()
    missing = table.filter(regex="difficulty|threshold").isna().stack()
    assert missing[missing].index.tolist() == [
        ("q0", "difficulty"),
        ("q0", "threshold_1"),
        ("q5", "difficulty"),
        ("q5", "threshold_3"),
    ]


@pytest.mark.parametrize("estimator", [TwoPL, PartialCredit])
def test_a_linked_table_is_the_lenders(estimator):
    lender = estimator().fit(answers(normal(800))[["q0", "q1", "q2", "q3"]])
    linked = estimator(fixed=lender).fit(answers(1 + 0.6 * normal(800, 2), seed=3))
    own = score.sum_score_table(lender)
    np.testing.assert_allclose(
        score.sum_score_table(linked, items=["q0", "q1", "q2", "q3"]), own, atol=1e-5
    )
    here = score.sum_score_table(linked, items=["q0", "q1", "q2", "q3"], population="sample")
    assert here["theta"][0] > own["theta"][0] + 0.5


def test_known_thresholds_need_their_item_type():
    X = answers(normal(300), (-1, 1))
    bank = MNLFA(item_type="gpcm").fit(X).item_parameters().drop(columns="item_type")
    for use in (lambda: MNLFA.from_parameters(bank), lambda: MNLFA(fixed=bank).fit(X)):
        with pytest.raises(InputError, match="State item_type"):
            use()


def test_arguments_that_would_do_nothing():
    X = answers(normal(300))
    with pytest.raises(InputError, match="estimates none"):
        PartialCredit(prior={"loading": (1, 0.5)}).fit(X)
    with pytest.warns(DataWarning, match="prior_variance is not used"):
        TwoPL.from_parameters(TwoPL().fit(X).parameters(), prior_variance=4)


def test_overall_fit_knows_whether_the_people_were_fitted(tmp_path):
    X = answers(normal(1000))
    TwoPL().fit(X).save(tmp_path / "model.json")
    model = load(tmp_path / "model.json")
    assert metrics.overall_fit(model, X[::-1])["df"] == 21 - 12
    fitted, new = (metrics.s_x2(model, each)["df"] for each in (X[::-1], answers(normal(1000, 2))))
    assert (new == fitted + 2).all()
    easier = metrics.overall_fit(model, answers(normal(1000, 2), shift=np.eye(6)[0], seed=3))
    assert easier["df"] == 21 and easier["p_value"] < 1e-4


def test_a_search_never_picks_a_model_without_scoring_it():
    people = pd.DataFrame({"noise": normal(600, 2), "age": normal(600, 3)})
    X, model = answers(people["age"] + normal(600)), MNLFA(variance=None, dif=None)
    search = GridSearchCV(
        model, {"mean": ["noise", "age"]}, scoring=metrics.log_likelihood_scorer, cv=2
    )
    with pytest.raises(ValueError, match="in second place"):
        search.fit(X, covariates=people)
    assert search.fit(X, people).best_params_ == {"mean": "age"}


def test_save_spares_a_read_only_file_and_writes_nothing_unreadable(tmp_path):
    model, path = TwoPL().fit(answers(normal(300))), tmp_path / "model.json"
    path.write_text("kept")
    path.chmod(0o444)
    with pytest.raises(PermissionError):
        model.save(path)
    path.chmod(0o644)
    model.calibration_.model.values[-1] = 1e9
    with pytest.raises(InputError, match="not saved"):
        model.save(path)
    assert path.read_text() == "kept" and len(list(tmp_path.iterdir())) == 1
