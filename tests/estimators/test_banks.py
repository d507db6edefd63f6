import io

import numpy as np
import pandas as pd
import pytest
from estimators.cases import CASES, ITEMS, assert_same, fitted, simulated
from scipy.special import expit, softmax

from latentscore import MNLFA, MixedPCM, MultidimPCM, PartialCredit, TwoPL, simulate
from latentscore.exceptions import InputError

BANK = pd.DataFrame(
    {"discrimination": [0.8, 1.2, 1.5, 2.0], "difficulty": [-1, 0, 0.5, 1.0]}, index=ITEMS[:4]
)


def through_csv(table):
    return pd.read_csv(io.StringIO(table.to_csv()))


def with_unused_categories(X):
    return X.replace({"q1": {4: 3}, "q2": {1: 2}, "q3": {2: 1}, "q4": {1: 2}})


def test_both_tables_carry_the_scale_and_unused_categories(rating):
    X = with_unused_categories(rating.X)
    X["q4"] = 5 - X["q4"]
    model = rating.fit(X, reverse="q4", categories=rating.scale)
    long = through_csv(model.parameters())
    assert_same(type(model).from_parameters(long).score(rating.X), model.score(rating.X))
    wide = type(model).from_parameters(through_csv(model.item_parameters()))
    pd.testing.assert_frame_equal(wide.item_parameters(), model.item_parameters())


@pytest.mark.parametrize("loadings", ["fixed", "free"])
def test_custom_styles_and_text_labels(loadings):
    words = ["no, never", "l'autre", "often", "always"]
    X = with_unused_categories(simulated()[0]).map(lambda code: words[code - 1])
    model = MultidimPCM(styles={"ends": [2, 0, 0, 1]}, categories=words, loadings=loadings).fit(X)
    bank = MultidimPCM.from_parameters(through_csv(model.parameters()))
    assert_same(bank.score(X), model.score())
    wide = MultidimPCM.from_parameters(through_csv(model.item_parameters()))
    pd.testing.assert_frame_equal(wide.item_parameters(), model.item_parameters())
    with pytest.raises(InputError, match="'ends'"):
        MultidimPCM(styles={"ends": "ers"}, categories=words, fixed=model).fit(X)


def test_mixed_item_types_on_two_factors():
    X, people = simulated()
    X["q6"] += np.random.default_rng(0).normal(size=600)
    types = {"q2": "gpcm", "q5": "count", "q6": "normal"}
    factors = {"a": ITEMS[:3], "b": ITEMS[3:]}
    model = MNLFA(item_type=types, factors=factors, dif={"q2": "age"}, threshold_dif=True)
    bank = MNLFA.from_parameters(through_csv(model.fit(X, people[["age"]]).parameters()))
    assert_same(bank.score(X, people), model.score(), 1e-6)


def test_a_reversed_measurement_keeps_its_mirror():
    X = simulated()[0] + np.random.default_rng(0).normal(size=(600, 6))
    model = MNLFA(item_type="normal", reverse="q1", distribution="normal").fit(X)
    bank = MNLFA.from_parameters(through_csv(model.item_parameters()))
    assert_same(bank.score(X), model.score())
    linked = MNLFA(item_type="normal", reverse="q1", fixed=model).fit(X[X.max(axis=1) < 5])
    assert linked.calibration_.schema.items == model.calibration_.schema.items


def test_both_wide_forms_match_the_textbook():
    answers, grid = np.array([1, 0, 1, 1]), np.linspace(-9, 9, 901)
    a, b = BANK.to_numpy().T
    right = expit(a * (grid[:, None] - b))
    mass = softmax(np.log(np.where(answers, right, 1 - right)).sum(1) - (grid - 0.5) ** 2 / 4)
    for table in (BANK, through_csv(BANK), pd.DataFrame({"loading": a, "intercept": -a * b})):
        bank = TwoPL.from_parameters(table, prior_mean=0.5, prior_variance=2)
        assert bank.score([answers])["theta"].item() == pytest.approx(mass @ grid, abs=1e-6)


def test_items_chooses_from_the_bank_and_text_columns_describe_it():
    bank = TwoPL.from_parameters(
        BANK.assign(content="algebra", difficulty_se=0.1), items=["q3", "q1"]
    )
    assert list(bank.item_parameters().index) == ["q3", "q1"]


@pytest.mark.parametrize(
    ("table", "message"),
    [
        (BANK[["difficulty"]], "lacks the discrimination of 'q1'"),
        (BANK.assign(guessing=0.2), "'guessing'"),
        (BANK.assign(c="0,2"), "'c'"),
        (BANK.rename(columns={"discrimination": "slope"}), "'slope'"),
        (BANK.assign(difficulty=[1, "high", 2, 3]), "difficulty of 'q2'"),
        (BANK.assign(difficulty=1e9), "too large"),
        (BANK.assign(threshold_1=0.0), "not the mean of its thresholds"),
        (BANK.assign(residual_variance=1.0), "item_type='normal'"),
        (BANK.assign(scale="__import__('os')"), "must be a list"),
        (pd.concat([BANK, BANK]), "twice|categories"),
    ],
)
def test_tables_that_could_be_misread(table, message):
    with pytest.raises(InputError, match=message):
        TwoPL.from_parameters(table)
    with pytest.raises(InputError, match=message):
        TwoPL(fixed=table).fit(CASES["TwoPL"].X)


def test_graded_parameters_are_not_read_as_partial_credit():
    with pytest.raises(InputError, match="graded"):
        PartialCredit.from_parameters(fitted(CASES["MNLFA"]).item_parameters())


def test_a_bank_with_covariates_has_the_stated_population():
    rows = [
        ("mean", None, "1", -5.0),
        ("mean", None, "age", 0.1),
        ("loading", "q", "1", 1.0),
        ("intercept", "q", "1", 0.0),
    ]
    table = pd.DataFrame(rows, columns=["kind", "item", "term", "estimate"])
    bank = MNLFA.from_parameters(table, missing_covariates="drop")
    scores = bank.score(pd.DataFrame({"q": [0, 1, 1], "age": [20, 70, None]}), impact=False)[
        "theta"
    ]
    assert scores[0] == pytest.approx(-scores[1])
    assert np.isnan(scores[2])


@pytest.mark.parametrize("estimator", [TwoPL, MNLFA])
def test_linking_recovers_a_shift_and_new_items(estimator):
    rng = np.random.default_rng(0)
    a, b = np.append(BANK["discrimination"], [1.0, 1.7]), np.append(BANK["difficulty"], [0.3, 1.2])
    theta = rng.normal(0.6, 1.3, (20_000, 1))
    X = pd.DataFrame(rng.logistic(size=(20_000, 6)) < a * (theta - b), columns=ITEMS).astype(int)
    model = estimator(fixed=BANK).fit(X)
    latent = model.parameters().set_index("kind").loc[["mean", "log_variance"]]
    assert (abs(latent["estimate"] - [0.6, 2 * np.log(1.3)]) < 3 * latent["se"]).all()
    assert model.n_params_ == 6
    items = model.item_parameters()[list(BANK)]
    np.testing.assert_allclose(items[:4], BANK, atol=1e-12)
    np.testing.assert_allclose(items[4:], np.column_stack([a, b])[4:], atol=0.1)


def test_holding_a_fit_s_own_values_reproduces_it(case):
    model, formula = fitted(case, with_covariates=True), case.formula_option and "age + site"
    table = model.parameters()
    held = case.fit(None, formula, fixed=table)
    assert (held.n_params_, held.n_iter_, held.converged_) == (0, 0, True)
    assert held.loglik_ == pytest.approx(model.loglik_, abs=1e-3)
    assert_same(held.score(), model.score(), 1e-6)
    assert held.parameters()["se"].isna().all()
    assert f"{held.loglik_:,.3f}" in repr(held.summary())
    plain = {}
    if "priors" in model.calibration_.reports:  # which hold a fit short of the likelihood's top
        plain = {"prior": None}
        table = (model := case.fit(None, formula, **plain)).parameters()
    for fixed in (model, table[table["item"].isin(ITEMS[:4])]):
        linked = case.fit(None, formula, fixed=fixed, **plain)
        assert linked.loglik_ == pytest.approx(model.loglik_, abs=0.01)
        assert_same(linked.score()[["theta"]], model.score()[["theta"]], 0.01)


def test_fixed_items_keep_their_dif_in_a_sample_with_other_covariates():
    sample = simulate.pooled_studies(n=4000, random_state=0)
    older = sample.covariates["age"] >= 0
    table = sample.model.parameters()
    known = table[table["item"].isin([f"item{j}" for j in range(1, 7)])]
    model = MNLFA(fixed=known).fit(sample.X[older], sample.covariates[older])
    held = known.merge(model.parameters(), on=["kind", "item", "term"])
    np.testing.assert_allclose(held["estimate_y"], known["estimate"], atol=1e-10)
    assert model.score()["theta"].mean() == pytest.approx(sample.theta[older].mean(), abs=0.08)
    assert {"item8", "item9"} <= set(model.dif_["item"])


def test_one_fixed_step_leaves_the_other_categories_alone():
    case = CASES["PartialCredit"]
    step = pd.DataFrame({"kind": ["intercept"], "item": "q1", "category": 2, "estimate": 1.0})
    model = case.fit(fixed=step)
    assert model.loglik_ == pytest.approx(fitted(case).loglik_, abs=1e-3)


def test_a_linked_sample_need_not_reach_the_end_of_the_scale():
    case = CASES["MultidimPCM"]
    model = case.fit(case.X[(case.X < 4).all(axis=1)], fixed=fitted(case))
    linked, lent = (
        m.item_parameters().drop(columns="latent_distribution") for m in (model, fitted(case))
    )
    pd.testing.assert_frame_equal(linked.drop(columns="bank_population"), lent)


@pytest.mark.parametrize("kind", ["pooled", "none", "continuous", "classes"])
def test_the_generating_model_is_calibrated(kind):
    if kind == "pooled":
        sample = simulate.pooled_studies(n=20_000, random_state=0)
    else:
        sample = simulate.response_styles(20_000, 8, kind, 0.4, 0, class_difference=0.8)
    scores = sample.model.score(sample.X, covariates=sample.covariates)
    errors = (sample.theta - scores["theta"]) / scores["theta_se"]
    assert (errors.mean(), errors.std()) == pytest.approx((0, 1), abs=0.025)
    if isinstance(sample.model, MixedPCM):
        assert (scores["class"] == sample.classes).mean() > 0.85
