"""What users do with a model that has random effects."""

import json
import pickle

import numpy as np
import pandas as pd
import pytest
from scipy.stats import chi2

import latentscore
from latentscore import MNLFA, TwoPL, from_long, metrics, plot, score, simulate, to_wide
from latentscore.exceptions import BoundaryWarning, InputError, ModelFileError, NotIdentifiedError

GROWTH = {"mean": "time", "variance": None, "dif": None, "random": "1 + time | id"}


def growth(**options):
    return MNLFA(**GROWTH | options)


@pytest.fixture(scope="module")
def sample():
    return simulate.repeated_measures(n=600, random_state=0)


@pytest.fixture(scope="module")
def model(sample):
    return growth().fit(sample.X, sample.covariates)


def test_the_truth_is_recovered(sample):
    fit = growth(scale="reference").fit(sample.X, sample.covariates)
    both = fit.parameters().merge(sample.model.parameters(), on=["kind", "item", "term"])
    both = both[both["se_x"].notna()]
    assert both["kind"].str.startswith("random").sum() == 3
    assert ((both["estimate_x"] - both["estimate_y"]).abs() < 3.5 * both["se_x"]).all()
    share = metrics.intraclass_correlation(fit, {"time": 0})
    assert share["estimate"] == pytest.approx(fit.random_cov_.iloc[0, 0])
    assert share["ci_low"] < 0.8 < share["ci_high"]
    assert "Intraclass correlation" in repr(fit.summary())


def test_scores_borrow_from_other_waves_unless_told_not_to(sample, model):
    X, covariates = sample.X, sample.covariates
    errors = [(model.score(impact=i)["theta"] - sample.theta).std() for i in (True, False)]
    assert errors[0] < 0.9 * errors[1]
    first = covariates["time"] == 0
    for options in ({"impact": False}, {"method": "wle"}):
        alone = model.score(X[first], covariates.loc[first, ["time"]], **options)
        pd.testing.assert_frame_equal(alone, model.score(**options)[first])
    assert (model.score(X[first], covariates[first]) > model.score()[first])[
        "theta_se"
    ].mean() > 0.9
    np.testing.assert_allclose(model.score(X[:4], covariates[:4]), model.score()[:4], atol=1e-6)
    with pytest.raises(InputError, match="all rows of a group"):
        model.score(X, covariates[["time"]])


def test_the_order_the_labels_and_the_unit_of_time_do_not_matter(sample, model):
    data = sample.X.join(sample.covariates).sample(frac=1, random_state=0)
    data = data.assign(id="p" + data["id"].astype(str), time=2000 + 12 * data["time"])
    other = growth(n_jobs=2).fit(data)
    assert other.loglik_ == pytest.approx(model.loglik_, abs=1e-4)
    np.testing.assert_allclose(other.score().sort_index(), model.score(), atol=1e-4)
    assert other.random_cov_.loc["time", "time"] * 144 == pytest.approx(
        model.random_cov_.loc["time", "time"], rel=1e-3
    )
    changes = score.change(other, "time", 2000, 2036).loc["p7"]
    np.testing.assert_allclose(changes, score.change(model, "time", 0, 3).loc[7], atol=1e-4)


def test_the_groups_may_be_in_the_index(sample, model):
    long = sample.X.join(sample.covariates).melt(["id", "time"], None, "item", "answer")
    for X in (to_wide(long, person=["id", "time"]), from_long(long, person=["id", "time"])):
        other = growth().fit(X)
        assert other.loglik_ == pytest.approx(model.loglik_)
        np.testing.assert_allclose(other.score(X), model.score(), atol=1e-6)


def test_rows_without_answers_have_no_score_and_no_say(sample, model):
    X = sample.X.astype(float)[:12]
    X.iloc[[1, 4, 5, 6, 7]] = np.nan
    covariates, kept = sample.covariates[:12], [0, 2, 3]
    scores, effects = model.score(X, covariates), model.random_effects(X, covariates)
    assert scores["theta"].isna().tolist() == X["item1"].isna().tolist()
    assert effects["time"].isna().to_dict() == {0: False, 1: True, 2: False}
    np.testing.assert_allclose(
        scores.loc[kept], model.score(X.loc[kept], covariates.loc[kept]), 1e-5
    )


def test_a_saved_pickled_or_tabled_model_scores_the_same(sample, model, tmp_path):
    model.save(path := tmp_path / "model.json")
    loaded = latentscore.load(path)
    pd.testing.assert_frame_equal(loaded.parameters(), model.parameters())
    tabled = MNLFA.from_parameters(model.parameters(), **GROWTH)
    for other in (loaded, pickle.loads(pickle.dumps(model)), tabled):
        np.testing.assert_allclose(other.random_cov_, model.random_cov_, atol=1e-8)
        for impact in (True, False):
            scores = other.score(sample.X, sample.covariates, impact=impact)
            np.testing.assert_allclose(scores, model.score(impact=impact), atol=1e-6)
    held = growth(fixed=model.parameters()).fit(sample.X, sample.covariates)
    assert (held.n_params_, held.loglik_) == (0, pytest.approx(model.loglik_, abs=0.01))
    linked = growth(fixed=model).fit(sample.X, sample.covariates)
    np.testing.assert_allclose(linked.random_cov_, model.random_cov_, atol=1e-3)
    with pytest.raises(InputError, match="has random effects"):
        MNLFA.from_parameters(model.parameters())
    document = json.loads(path.read_text())
    del document["schema"]["group"]
    path.write_text(json.dumps(document))
    with pytest.raises(ModelFileError, match="random effects"):
        latentscore.load(path)


def test_frequency_weights_are_repeated_groups(sample):
    X, covariates = sample.X[:800], sample.covariates[:800]
    twice = covariates["id"] % 3 == 0
    weighted = growth(weight_type="frequency").fit(X, covariates, sample_weight=1 + twice)
    again = covariates[twice].assign(id=lambda rows: rows["id"] + 1000)
    long = growth().fit(
        *(pd.concat(pair, ignore_index=True) for pair in [(X, X[twice]), (covariates, again)])
    )
    assert weighted.bic_ == pytest.approx(long.bic_, abs=1e-3)
    columns = ["estimate", "se"]
    np.testing.assert_allclose(
        weighted.parameters()[columns], long.parameters()[columns], atol=2e-4
    )


def test_sampling_weights_and_clusters_count_groups(sample, model):
    X, covariates = sample.X, sample.covariates
    weighted = growth().fit(X, covariates, sample_weight=np.full(len(X), 3.0))
    clustered = growth().fit(X, covariates, cluster="id")
    errors = [fit.parameters()["se"] for fit in (weighted, clustered, model)]
    np.testing.assert_allclose(errors[0], errors[1], rtol=1e-4)
    np.testing.assert_allclose(errors[0], errors[2], rtol=0.15)


def test_dif_over_time_is_found_and_none_is_made_up(sample):
    assert MNLFA(random="1 + time | id").fit(sample.X, sample.covariates).dif_.empty
    drift = {"kind": "intercept", "item": "item4", "term": "time", "estimate": 0.4}
    table = pd.concat([sample.model.parameters(), pd.DataFrame([drift])])
    truth = MNLFA.from_parameters(table, **GROWTH | {"dif": {"item4": "time"}})
    X = simulate.from_model(truth, covariates=sample.covariates, random_state=0).X
    fit = MNLFA(random="1 + time | id").fit(X, sample.covariates)
    assert set(zip(fit.dif_["item"], fit.dif_["term"], strict=True)) == {("item4", "time")}
    tests = metrics.dif_tests(growth().fit(X, sample.covariates))
    assert tests.loc[tests["p_value"].idxmin(), "item"] == "item4"


def test_one_more_random_effect_is_tested_on_the_edge(sample, model):
    X, covariates = sample.X, sample.covariates
    fits = {name: growth(random=name).fit(X, covariates) for name in (None, "1 | id")}
    table = metrics.compare({"none": fits[None], "level": fits["1 | id"], "slope": model})
    assert table["against"].tolist()[1:] == ["none", "level"]
    ratio = 2 * (model.loglik_ - fits["1 | id"].loglik_)
    assert table.loc["slope", "p_value"] == pytest.approx(chi2.sf(ratio, [1, 2]).mean())
    assert "one random effect at a time" in metrics.compare(fits[None], model)["note"].iloc[1]


def test_draws_from_a_fit_with_clusters_keep_their_share_of_the_variance():
    rng, school = np.random.default_rng(0), np.repeat(np.arange(150), 12)
    theta = rng.normal(0, 0.6, 150)[school] + rng.normal(0, 0.8, len(school))
    X = 1 * (rng.logistic(size=(len(school), 5)) < 1.3 * theta[:, None])

    def share(values):
        values = pd.Series(np.asarray(values))
        return 1 - values.groupby(school).var().mean() / values.var()

    for weights in (None, rng.uniform(0.5, 2, len(school))):
        fit = TwoPL().fit(X, cluster=school, sample_weight=weights)
        draws = score.plausible_values(fit, random_state=0)
        assert draws.apply(share).mean() == pytest.approx(share(theta), abs=0.05)
        assert draws.var().mean() == pytest.approx(1, abs=0.05)
    pd.testing.assert_frame_equal(score.plausible_values(fit, X, random_state=0), draws)
    assert score.plausible_values(fit, X[::-1], random_state=0).apply(share).mean() < 0.2


def test_variances_at_the_edge(sample):
    rng, covariates = np.random.default_rng(0), sample.covariates
    stable = pd.Series(rng.normal(size=600)).repeat(4).to_numpy()
    X = simulate.from_model(sample.model, covariates=covariates, theta=stable, random_state=0).X
    with pytest.warns(BoundaryWarning, match="residual variance ran to zero"):
        fit = growth(random="1 | id").fit(X, covariates)
    errors = fit.parameters().set_index("kind")["se"]
    assert fit.converged_
    assert np.isnan(errors["log_variance"])
    assert errors["random_variance"] < 0.01
    assert metrics.intraclass_correlation(fit)["estimate"] > 0.97
    unrelated = covariates.assign(id=rng.permutation(covariates["id"]))
    fit = growth(random="1 | id").fit(sample.X, unrelated)
    assert fit.converged_
    assert metrics.intraclass_correlation(fit)["ci_low"] == 0
    assert fit.loglik_ > growth(random=None).fit(sample.X, unrelated).loglik_ - 1e-3


def test_trajectories_draw_the_scores_and_the_expected_mean(model):
    pyplot = pytest.importorskip("matplotlib.pyplot")
    ax = plot.trajectories(model, "time", groups=[5], n_groups=7)
    *grey, mean, chosen = ax.lines
    slope = model.parameters().query("kind == 'mean' and term == 'time'")["estimate"].item()
    assert len(grey) == 7
    np.testing.assert_allclose(np.diff(mean.get_ydata()), slope)
    np.testing.assert_allclose(chosen.get_ydata(), model.score()["theta"][20:24])
    pyplot.close(ax.figure)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"random": "id"}, "formula such as"),
        ({"random": "1 | school/id"}, "nested and crossed"),
        ({"random": "(1 | id) + (1 | time)"}, "nested and crossed"),
        ({"random": "1 + time || id"}, "not supported"),
        ({"random": "0 + time | id"}, "needs its intercept"),
        ({"random": "1 | idd"}, "'id'"),
        ({"random": "C(time) | id"}, "at most 3"),
        ({"prior": {"log_loading": (0, 0.5)}}, "prior on the loadings"),
        ({"mean": "id"}, "cannot be in a formula"),
        ({"distribution": "flexible"}, "one factor"),
        ({"factors": {"a": ["item1"], "b": ["item2"]}}, "one factor"),
    ],
)
def test_options_that_are_refused(sample, options, message):
    with pytest.raises(InputError, match=message):
        growth(**options).fit(sample.X, sample.covariates)


def test_data_that_are_refused(sample):
    X, rows = sample.X, sample.covariates
    with pytest.raises(NotIdentifiedError, match="three waves"):
        growth().fit(X[rows["time"] < 2], rows[rows["time"] < 2])
    with pytest.raises(NotIdentifiedError, match="single row"):
        growth().fit(X, rows.assign(id=rows.index))
    with pytest.raises(NotIdentifiedError, match="only 1 group"):
        growth().fit(X, rows.assign(id=1))
    with pytest.raises(InputError, match="'id' is missing in 1 "):
        growth().fit(X, rows.assign(id=rows["id"].where(rows.index > 0)))
    with pytest.raises(InputError, match="belongs to a whole group"):
        growth().fit(X, rows, sample_weight=1 + rows["time"])
    with pytest.raises(InputError, match="more than one cluster"):
        growth().fit(X, rows, cluster=rows.index % 7)


def test_item_fit_judges_each_row_by_its_own_answers(sample):
    model = growth(random="1 | id").fit(sample.X, sample.covariates)
    table = model.parameters().query("not kind.str.startswith('random')")
    total = np.exp(table.query("kind == 'log_variance'")["estimate"]) + model.random_cov_.iloc[0, 0]
    table.loc[total.index, "estimate"] = np.log(total)
    plain = MNLFA(**GROWTH | {"random": None}, fixed=table).fit(sample.X, sample.covariates)
    squares = ["infit", "outfit", "rmsd"]
    expected = metrics.item_fit(plain)[squares]
    np.testing.assert_allclose(metrics.item_fit(model)[squares], expected, atol=1e-4)
    np.testing.assert_allclose(metrics.q3(model), metrics.q3(plain), atol=1e-5)
    by_id = metrics.s_x2(model, sample.X, sample.covariates, cluster=sample.covariates["id"])
    pd.testing.assert_frame_equal(metrics.s_x2(model), by_id)


def test_calls_that_are_refused(sample, model):
    with pytest.raises(InputError, match="need the column 'id'"):
        metrics.item_fit(model, sample.X, sample.covariates[["time"]])
    with pytest.raises(InputError, match="No row with answers has 9"):
        score.change(model, "time", 0, 9)
    with pytest.raises(InputError, match="a column 'id'"):
        simulate.from_model(model, covariates=sample.covariates[["time"]])
    with pytest.raises(InputError, match="far outside the rest"):
        sample.model.score(sample.X[:2], {"id": [1, 1], "time": [0, 1e5]})
    plain = MNLFA(dif=None).fit(sample.X)
    assert not hasattr(plain, "random_cov_")
    with pytest.raises(InputError, match="needs a model with random effects"):
        plain.random_effects()


def test_a_slope_without_variance_does_not_slow_the_climb(sample):
    rng = np.random.default_rng(0)
    theta = rng.normal(0, 0.9, 600).repeat(4) + rng.normal(0, 0.45, 2400)
    for seed in range(3):
        X = simulate.from_model(sample.model, None, sample.covariates, theta, random_state=seed).X
        assert growth().fit(X, sample.covariates).n_iter_ < 35


def test_dif_is_found_in_a_few_large_groups():
    rng, school = np.random.default_rng(0), np.arange(8).repeat(300)
    pupils = pd.DataFrame({"school": school, "private": school % 2, "age": rng.normal(size=2400)})
    pupils["language"] = rng.choice(list("abc"), 2400)
    theta = rng.normal(0, 0.4, 8)[school] + rng.normal(0, 0.9, 2400)
    logits = 1.6 * (theta[:, None] - np.linspace(-1, 1, 9))
    logits[:, [1, 3, 6]] += np.c_[-pupils["private"], pupils["age"] / 2, pupils["language"] == "b"]
    X = 1 * (rng.logistic(size=logits.shape) < logits)
    found = MNLFA(random="1 | school").fit(X, pupils).dif_[["item", "term"]]
    assert set(map(tuple, found.to_numpy())) == {(1, "private"), (3, "age"), (6, "language[b]")}


def test_draws_with_clusters_keep_a_flexible_shape():
    rng, school = np.random.default_rng(0), np.repeat(np.arange(200), 12)
    theta = np.exp(0.5 * (rng.normal(0, 0.6, 200)[school] + rng.normal(0, 0.8, 2400)))
    theta = pd.Series((theta - theta.mean()) / theta.std())
    X = 1 * (
        rng.logistic(size=(2400, 15))
        < 2 * np.subtract.outer(theta.to_numpy(), np.linspace(-1, 2, 15))
    )
    fit = MNLFA(distribution="flexible").fit(X, cluster=school)
    draws = score.plausible_values(fit, random_state=0)
    alone = score.plausible_values(fit, X[::-1], random_state=0)
    assert draws.var().mean() == pytest.approx(1, abs=0.05)
    assert draws.skew().mean() == pytest.approx(alone.skew().mean(), rel=0.15)
    within = draws.groupby(school).var().mean() / draws.var()
    assert within.mean() == pytest.approx(theta.groupby(school).var().mean(), abs=0.05)


def test_group_means_allow_for_the_rows_of_a_person(sample):
    arm = sample.covariates["id"] % 2
    fit = growth(random="1 | id", mean=None).fit(sample.X, sample.covariates)
    stated = growth(random="1 | id", mean="arm").fit(sample.X, sample.covariates.assign(arm=arm))
    effect = stated.parameters().query("kind == 'mean' and term == 'arm'").iloc[0]
    means = metrics.group_means(fit, arm)
    assert np.diff(means["theta"]).item() == pytest.approx(effect["estimate"], abs=1e-4)
    assert means["theta_se"].sum() == pytest.approx(effect["se"], rel=0.01)
