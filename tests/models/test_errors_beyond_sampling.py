"""Errors from dependent marks, scattered items, lent values, links and chains of forms."""

import numpy as np
import pandas as pd
import pytest
from marked_and_linked import ratings, two_years
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal
from programme import answers, bank, estimator
from scipy import stats

from latentscore import (
    MNLFA,
    PartialCredit,
    RatingScale,
    TwoPL,
    from_long,
    linking,
    load,
    metrics,
    score,
    simulate,
)
from latentscore.exceptions import AnchorWarning, LimitError
from latentscore.inference import by_item, doubts

pytestmark = pytest.mark.filterwarnings("ignore::latentscore.exceptions.AnchorWarning")


def go_by_item(monkeypatch):
    monkeypatch.setattr(by_item, "_MOST_ITEMS", 0)
    monkeypatch.setattr(by_item, "MOST_IN_FULL", 0)


def mean_error(model):
    return model.parameters().query("kind == 'mean'")["se"].item()


def rated(n=4000, **effects):
    X, theta = ratings(np.random.default_rng(0), n, **effects)
    return RatingScale(difficulty="criterion + rater").fit(X), X, theta


@pytest.mark.parametrize("effects", [{}, {"halo": 0.7}, {"task": 0.8}, {"halo": 0.6, "task": 0.6}])
def test_scores_errors_and_reliability_allow_for_what_marks_share(effects):
    model, _, theta = rated(**effects)
    shared = model.calibration_.reports.get("shared_marks", {"facet": []})["facet"]
    assert {*shared} == {{"halo": "rater", "task": "criterion"}[name] for name in effects}
    unit = model.difficulty_effects().loc["criterion[3]", "estimate"] / 0.9
    for method in ("eap", "wle"):
        score, se = model.score(method=method).to_numpy().T
        assert np.std(score - unit * theta) == pytest.approx(np.sqrt(np.mean(se**2)), rel=0.06)
    true = np.corrcoef(model.score()["theta"], theta)[0, 1] ** 2
    assert metrics.reliability(model)["empirical"].item() == pytest.approx(true, abs=0.04)
    person = metrics.separation(model).loc["person"]
    assert person["rmse"] == pytest.approx(np.sqrt(np.mean(se**2)))


def test_dependent_marks_get_sandwich_errors_also_when_wide_or_saved(tmp_path):
    model, X, _ = rated(500, halo=0.8)
    clustered = RatingScale(difficulty="criterion + rater").fit(X, cluster=np.arange(500))
    assert_allclose(model.difficulty_effects()["se"], clustered.difficulty_effects()["se"])
    assert "for dependent marks" in repr(model.summary())
    model.save(tmp_path / "model.json")
    assert_frame_equal(load(tmp_path / "model.json").score(X), model.score())
    wide = X.to_wide()
    facts = pd.DataFrame(list(wide.columns), columns=["criterion", "rater"]).astype(str)
    wide = wide.set_axis(facts["criterion"] + "_" + facts["rater"], axis=1).rename_axis(
        columns=None
    )
    other = RatingScale(
        difficulty="criterion + rater", item_covariates=facts.set_axis(wide.columns)
    )
    assert_allclose(other.fit(wide).score(), model.score(), atol=1e-3)


@pytest.mark.parametrize("method", ["eap", "wle"])
def test_a_table_of_sums_has_the_errors_of_dependent_marks(method):
    model, X, _ = rated(500, halo=0.8)
    marks = X.to_wide().iloc[0].dropna()
    table = score.sum_score_table(model, items=list(marks.index), method=method)
    own = model.score(method=method).iloc[0]
    assert_allclose(table.loc[marks.sum(), own.index], own, atol=2e-3)


@pytest.mark.filterwarnings("error")
def test_without_a_formula_tuples_are_only_names():
    X = ratings(np.random.default_rng(0), 300, halo=0.8)[0].to_wide()
    ragged = pd.Index([(*X.columns[0], "again"), *X.columns[1:]], tupleize_cols=False)
    plain = PartialCredit().fit(X.set_axis(range(24), axis=1)).score()
    for names in (X.columns, ragged):
        assert_frame_equal(PartialCredit().fit(X.set_axis(names, axis=1)).score(), plain)


@pytest.mark.filterwarnings("error")
def test_an_item_that_misses_its_formula_in_both_years_has_not_drifted():
    def answers(seed, drift=0.0):
        rng, difficulty = np.random.default_rng(seed), np.linspace(-1, 1, 12)
        difficulty[[2, 7]] += 1.2, drift
        return pd.DataFrame(rng.normal(size=(2000, 1)) > difficulty + rng.logistic(size=(2000, 12)))

    formula = {"difficulty": "place", "item_covariates": pd.DataFrame({"place": np.arange(12.0)})}
    old = PartialCredit(**formula).fit(answers(0))
    PartialCredit(**formula, fixed=old).fit(answers(1))
    with pytest.warns(AnchorWarning, match="these have drifted: 7\\."):
        PartialCredit(**formula, fixed=old).fit(answers(1, drift=1.2))


def test_what_marks_share_follows_a_link():
    model = rated(1000, halo=0.8)[0]
    bank = model.item_parameters().filter(like="threshold").mul(2).assign(discrimination=0.5)
    link = linking.link(model, MNLFA.from_parameters(bank, item_type="gpcm", categories=range(4)))
    assert link.slope == pytest.approx(2)
    assert_allclose(link.model.score(), 2 * model.score(), atol=1e-4)


def formula_and_regression(n, n_items, scatter):
    """The effects of a property, and the regression of free difficulties on it."""
    rng = np.random.default_rng(0)
    facts = pd.DataFrame({"length": rng.normal(size=n_items)})
    difficulty = 0.3 * facts["length"].to_numpy() + rng.normal(0, scatter, n_items)
    X = rng.normal(size=(n, 1)) - difficulty + rng.logistic(size=(n, n_items)) > 0
    found = PartialCredit(difficulty="length", item_covariates=facts).fit(X).difficulty_effects()
    free = PartialCredit().fit(X).item_parameters()["difficulty"]
    return found, stats.linregress(facts["length"], free)


@pytest.mark.parametrize("most_probes", [100, 30])
def test_scattered_items_get_the_errors_of_a_regression_over_items(most_probes, monkeypatch):
    monkeypatch.setattr(doubts, "_MOST_PROBES", most_probes)
    found, line = formula_and_regression(3000, 40, 0.4)
    assert_allclose(found["se"], [line.intercept_stderr, line.stderr], rtol=0.1)
    assert_allclose(found["ci_high"] - found["estimate"], stats.t.ppf(0.975, 38) * found["se"])


def test_a_small_samples_noise_is_not_counted_as_scatter():
    found, line = formula_and_regression(120, 60, 0.3)
    assert found.loc["length", "se"] == pytest.approx(line.stderr, rel=0.1)


def test_a_property_of_raters_is_judged_against_their_scatter():
    rng = np.random.default_rng(0)
    severity, years = rng.normal(0, 0.4, 20), rng.normal(size=20)
    X, facts = ratings(rng, 3000, severity=severity)[0], {"rater": range(20), "years": years}
    model = RatingScale(difficulty="criterion + years", item_covariates=facts).fit(X)
    found = model.difficulty_effects().loc["years", "se"]
    assert found == pytest.approx(stats.linregress(years, severity).stderr, rel=0.15)


@pytest.mark.parametrize(("item_type", "n_new"), [("binary", 6), ("3pl", 0), ("normal", 2)])
def test_lent_errors_are_those_of_refitting_with_other_values(item_type, n_new, tmp_path):
    rng, items = np.random.default_rng(0), bank(item_type, 4 + n_new)
    old, X = estimator(items).fit(answers(items[:4], 400, rng)), answers(items, 600, rng, 0.4)
    table = old.parameters().dropna(subset="item")

    def refit(changes):
        moved = table.assign(estimate=table["estimate"] + changes).drop(columns="se")
        return estimator(items, fixed=moved, tol=1e-10).fit(X).parameters()

    exact, own = refit(0), old.calibration_.model.table.item >= 0
    moves = [refit(step)["estimate"] - exact["estimate"] for step in np.diag(table["se"] / 50)]
    slopes = 50 * np.transpose(moves) / table["se"].to_numpy()
    covariance = old.calibration_.uncertainty().covariance[np.ix_(own, own)]
    units = table["se"].to_numpy() / np.sqrt(covariance.diagonal())  # guessing is kept as a logit
    old.save(tmp_path / "old.json")
    for fixed, lent in (
        (load(tmp_path / "old.json"), covariance * np.outer(units, units)),
        (table, np.diag(table["se"] ** 2)),
    ):
        expected = np.sqrt(exact["se"] ** 2 + np.diagonal(slopes @ lent @ slopes.T))
        found = estimator(items, fixed=fixed).fit(X).parameters()["se"]
        assert_allclose(found, expected, rtol=0.01)


def test_the_error_of_a_published_difficulty_reaches_the_mean_and_the_groups():
    table = pd.DataFrame({"difficulty": np.zeros(5)}, list("abcde"))
    X = simulate.from_model(PartialCredit.from_parameters(table), n=400, random_state=0).X
    exact, rough = (PartialCredit(fixed=t).fit(X) for t in (table, table.assign(difficulty_se=0.3)))
    assert mean_error(rough) ** 2 == pytest.approx(mean_error(exact) ** 2 + 0.09 / 5, rel=0.03)
    exact, rough = (metrics.group_means(fit, X.index % 2)["theta_se"] for fit in (exact, rough))
    assert_allclose(rough**2, exact**2 + 0.09 / 5, rtol=0.03)


def test_a_linked_model_has_the_linking_error_in_full_or_by_item(monkeypatch, tmp_path):
    def errors():
        old, X = two_years(np.random.default_rng(0))
        old.save(tmp_path / "old.json")
        old = load(tmp_path / "old.json")
        link = linking.link(TwoPL().fit(X), old)
        assert mean_error(link.model) == pytest.approx(link.intercept_se, rel=1e-3)
        groups = metrics.group_means(link.model, X.index % 2)["theta_se"]
        assert groups.between(link.intercept_se, 1.2 * link.intercept_se).all()
        return link.intercept_se, mean_error(TwoPL(fixed=old).fit(X))

    in_full = errors()
    assert in_full[0] == pytest.approx(in_full[1], rel=0.1)
    go_by_item(monkeypatch)
    assert_allclose(errors(), in_full, rtol=0.08)


@pytest.mark.parametrize("mean", [None, "C(form)"])
def test_errors_by_item_hold_along_a_chain_of_forms(mean, monkeypatch):
    rng, (person, place) = np.random.default_rng(0), np.indices((3600, 16)).reshape(2, -1)
    item = person // 300 * 12 + place
    right = 1.5 * rng.normal(size=3600)[person] - np.sin(item) + rng.logistic(size=len(item)) > 0
    X = from_long({"person": person, "item": item, "answer": right})
    forms = pd.DataFrame({"form": np.arange(3600) // 300}) if mean else None
    model = MNLFA(mean=mean, variance=None, dif=None).fit(X, forms)
    full, model.calibration_.known_uncertainty = model.parameters()["se"], None
    go_by_item(monkeypatch)
    assert_allclose(model.parameters()["se"], full, rtol=0.04)
    model.calibration_.known_uncertainty = None
    monkeypatch.setattr(by_item, "_MOST_NUMBERS", 3000)
    with pytest.raises(LimitError, match="loosely joined"):
        model.parameters()
