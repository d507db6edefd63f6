"""What every estimator does with answers, when fitting and when scoring."""

import io

import numpy as np
import pandas as pd
import pytest
from estimators.cases import ITEMS, assert_same, fitted
from scipy.special import logsumexp

from latentscore import MNLFA, MixedPCM, MultidimPCM, PartialCredit, TwoPL, load, metrics, simulate
from latentscore.exceptions import DataWarning, InputError, NotIdentifiedError

WORDS = ["never", "sometimes", "often", "always"]
CODINGS = {
    "from zero": lambda X: X - 1,
    "negative": lambda X: X - 3,
    "halves": lambda X: (X - 1) / 2,
    "nullable": lambda X: X.astype("Int64"),
    "digits": lambda X: X.astype(str),
    "ordered": lambda X: X.map(lambda code: WORDS[code - 1]).astype(
        pd.CategoricalDtype(WORDS[: X.max().max()], ordered=True)
    ),
}


@pytest.mark.parametrize("coding", CODINGS)
def test_any_coding_gives_the_same_fit_in_its_own_codes(case, coding):
    X = CODINGS[coding](case.X)
    model = case.fit(X)
    assert_same(model.score(), fitted(case).score())
    assert_same(model.score(X[:5]), fitted(case).score()[:5])
    shown = model.item_parameters()["categories"].iloc[0]
    assert [str(code) for code in shown] == [
        f"{code:g}" if coding == "halves" else str(code) for code in X["q1"].sort_values().unique()
    ]


@pytest.mark.parametrize(
    "estimator", [TwoPL(), PartialCredit(), MultidimPCM(), MixedPCM(n_init=2), MNLFA()]
)
def test_booleans(estimator):
    X = pd.DataFrame(
        np.random.default_rng(0).logistic(size=(300, 6)) > np.linspace(-3, 3, 300)[:, None]
    )
    assert_same(estimator.fit(X).score(), estimator.fit(X.astype(int)).score())
    assert estimator.fit(X).item_parameters()["categories"].iloc[0] == (False, True)


def test_arrays_and_polars(case):
    polars = pytest.importorskip("polars")
    frame = polars.DataFrame(case.X.to_dict("list"))
    assert_same(case.fit(frame).score(), fitted(case).score())
    assert_same(case.fit(case.X.to_numpy()).score(), fitted(case).score())
    assert_same(fitted(case).score(frame), fitted(case).score(case.X.to_numpy()))


def test_text_needs_its_order_and_ignores_case_and_spaces(case):
    X = case.X.map(lambda code: WORDS[code - 1])
    for unordered in (X, X.astype("category")):
        with pytest.raises(InputError, match=r"'q1'.*'never'.*categories="):
            case.fit(unordered)
    typed = X.copy()
    typed.iloc[::2] = " " + X.iloc[::2].map(str.upper) + " "
    model = case.fit(typed, categories=WORDS[: case.n_categories])
    assert_same(model.score(), fitted(case).score())
    assert_same(model.score(X.map(str.title)), fitted(case).score())


def test_every_spelling_of_a_missing_answer(case):
    X, clean = case.X.astype(object), case.X.astype(float)
    for row, gap in enumerate([np.nan, None, pd.NA, "", "  ", 99, "Refused"]):
        X.iloc[row, row % 6], clean.iloc[row, row % 6] = gap, np.nan
    model, expected = case.fit(X, missing_values=[99, "refused"]), case.fit(clean).score()
    assert np.isfinite(expected).all().all()
    assert_same(model.score(), expected)
    assert_same(model.score(X[:7]), expected[:7])


@pytest.mark.parametrize("code", [9, 99, -99])
def test_a_stray_code_is_an_error(case, code):
    X = case.X
    X.loc[3, "q2"] = code
    for call in (case.fit, fitted(case).score):
        with pytest.raises(InputError, match=rf"(?s)(?=.*'q2')(?=.*{code}).*missing_values"):
            call(X)


@pytest.mark.parametrize(
    "column",
    [range(600), pd.date_range("2020-01-01", periods=600), [f"note {k}" for k in range(600)]],
    ids=["id", "date", "text"],
)
def test_a_column_that_is_no_item(case, column):
    X = case.X.assign(other=column)
    with pytest.raises(InputError, match=r"'other'.*items="):
        case.fit(X)
    assert_same(fitted(case).score(X), fitted(case).score())


@pytest.mark.parametrize(("unused", "instead"), [(2, 1), (4, 3), (1, 2)])
def test_an_unused_category(rating, unused, instead):
    X = rating.X.replace({"q3": {unused: instead}})
    with pytest.warns(DataWarning, match=rf"(?=.*'q3').*{unused}"):
        model = rating.fit(X)
    table = model.parameters().query("item == 'q3' and kind == 'intercept'")
    assert sorted(set(table["category"])) == [code for code in rating.scale if code != unused][1:]
    assert np.isfinite(model.score(rating.X)).all().all()


def test_items_with_different_numbers_of_categories(rating):
    X = rating.X.assign(q1=lambda X: 1 + (X["q1"] > 2), q2=lambda X: X["q2"].clip(upper=3))
    model = rating.fit(X, categories={"q1": [1, 2], "q2": [1, 2, 3]})
    assert [len(codes) for codes in model.item_parameters()["categories"][:3]] == [2, 3, 4]
    assert np.isfinite(model.score(X)).all().all()
    drawn = simulate.from_model(model, 2000, random_state=0).X
    assert drawn.max().tolist() == [2, 3, 4, 4, 4, 4]
    assert np.isfinite(metrics.item_fit(model).select_dtypes(float)).all().all()


def test_items_without_variation_are_left_out(case):
    with pytest.warns(DataWarning, match="'same', 'empty'"):
        model = case.fit(case.X.assign(same=1, empty=np.nan))
    assert_same(model.score(case.X), fitted(case).score())


def test_empty_rows_change_nothing(case):
    X, people = case.X.reindex(range(-3, 600)), case.people.reindex(range(-3, 600))
    model = case.fit(X, case.formula_option and "age + site", people)
    expected = fitted(case, with_covariates=True)
    assert model.bic_ == pytest.approx(expected.bic_, abs=1e-6)
    for scores in (model.score(), expected.score(X, covariates=people)):
        assert scores.index.equals(X.index)
        assert scores[:3].isna().all().all()
        assert_same(scores[3:], expected.score())


def test_extreme_answers(case):
    X = pd.DataFrame([[1] * 6, [case.n_categories] * 6], columns=ITEMS)
    for method in ("eap", "map", "wle"):
        low, high = fitted(case).score(X, method=method)["theta"]
        assert -np.inf < low < high < np.inf
    assert fitted(case).score(X, method="ml")["theta"].tolist() == [-np.inf, np.inf]


def test_an_item_against_the_rest(case):
    X = case.X.assign(q2=lambda X: case.n_categories + 1 - X["q2"])
    if isinstance(case.estimator, TwoPL | MNLFA):
        model = case.fit(X)
        assert (model.item_parameters()["discrimination"] < 0).tolist() == [
            q == "q2" for q in ITEMS
        ]
        assert model.score()["theta"].corr(case.X.sum(axis=1)) > 0.9
    else:
        with pytest.warns(DataWarning, match=r"'q2'.*reverse"):
            case.fit(X)
    assert_same(case.fit(X, reverse="q2").score(X), fitted(case).score())


def test_fixed_parameters_keep_their_sign():
    table = pd.DataFrame({"loading": [-1.0, -1.0], "intercept": 0.0}, index=["q1", "q3"])
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.logistic(size=(500, 6)) < rng.normal(size=(500, 1)), columns=ITEMS)
    assert (TwoPL(fixed=table).fit(X).item_parameters()["discrimination"] < 0).all()


def test_a_file_read_with_the_wrong_separator(case):
    with pytest.raises(InputError, match="sep=';'"):
        case.fit(pd.read_csv(io.StringIO(case.X.to_csv(sep=";", index=False))))


def test_too_few_items(case):
    with pytest.raises(NotIdentifiedError, match="too few items"):
        case.fit(case.X[["q1"]])


def test_scoring_matches_columns_by_name(case):
    model, X = fitted(case), case.X.set_axis([f"p{k}" for k in range(600)])
    one = model.score(X.iloc[[7], ::-1].assign(note="x"))
    assert list(one.index) == ["p7"]
    assert_same(one, model.score()[7:8])


def test_one_instrument_is_scored_alone(case):
    model, part = fitted(case), case.X[["q5", "q1", "q2"]]
    expected = model.score(part.reindex(columns=ITEMS))
    assert_same(model.score(part.assign(id=range(600), note="x")), expected, 0)
    for name in ("Q4 ", "sadness"):
        with pytest.raises(InputError, match=f"'q4'.*'{name}'.*rename"):
            model.score(case.X.rename(columns={"q4": name}))
    with pytest.raises(InputError, match="no column for the items"):
        model.score(case.people)


def test_covariates_must_be_used(case):
    unused = (
        {"mean": None, "variance": None, "dif": None} if case.estimator.__class__ is MNLFA else {}
    )
    model, people = case.new(**unused), case.people.assign(w=2.0)
    with pytest.raises(InputError, match="uses no column of covariates"):
        model.fit(case.X, covariates=people)
    weighted = model.fit(case.X, covariates=people, sample_weight="w")
    assert weighted.loglik_ == pytest.approx(2 * fitted(case).loglik_, abs=0.01)


def test_whole_weights_equal_repeated_rows(case):
    weights = np.random.default_rng(0).integers(0, 4, 600)
    repeated = case.fit(case.X.loc[case.X.index.repeat(weights)])
    for weight_type in ("sampling", "frequency"):
        model = case.fit(sample_weight=weights, weight_type=weight_type)
        assert model.loglik_ == pytest.approx(repeated.loglik_, abs=1e-3)
        assert_same(model.score(), repeated.score(case.X), 2e-3)
    assert model.bic_ == pytest.approx(repeated.bic_, abs=2e-3)
    for wrong in (-1.0, np.nan):
        with pytest.raises(InputError, match="sample_weight"):
            case.fit(sample_weight=np.append(weights[1:], wrong))


def test_a_failed_fit_and_later_changes_leave_the_model_alone(case, tmp_path):
    X, people, weights, reverse = case.X.astype(float), case.people, np.ones(600), []
    model = case.fit(X, case.formula_option and "age + site", people, weights, reverse=reverse)
    pd.testing.assert_frame_equal(X, case.X.astype(float))
    pd.testing.assert_frame_equal(people, case.people)
    before = model.score()
    with pytest.raises(InputError):
        model.fit(X.assign(q1=range(600)), covariates=people)
    X.iloc[:, :], people.loc[:, "age"], weights[::2] = 1.0, 0.0, 9.0
    reverse.append("q1")
    model.set_params(missing_values=1, weight_type="frequency", items=["q1"])
    assert_same(model.score(), before, 0)
    assert_same(model.score(case.X, covariates=case.people), before, 0)
    untouched = case.fit(
        None, case.formula_option and "age + site", case.people, np.ones(600), reverse=[]
    )
    model.save(tmp_path / "changed.json")
    untouched.save(tmp_path / "untouched.json")
    assert (tmp_path / "changed.json").read_text() == (tmp_path / "untouched.json").read_text()


@pytest.mark.parametrize("estimator", [TwoPL, PartialCredit, MultidimPCM, MixedPCM, MNLFA])
def test_one_person_with_2000_items(estimator):
    rng = np.random.default_rng(0)
    difficulty = rng.normal(size=2000)
    answers = (rng.logistic(size=2000) < 0.7 - difficulty).astype(int)
    table = pd.DataFrame({"discrimination": 1.0, "difficulty": difficulty})
    options = {"n_classes": 3} if estimator is MixedPCM else {}
    scores = estimator.from_parameters(table, **options).score([answers.tolist()])
    grid = np.linspace(0, 1.5, 301)
    logits = grid[:, None] - difficulty
    log_density = (answers * logits - np.logaddexp(0, logits)).sum(axis=1) - grid**2 / 2
    mass = np.exp(log_density - logsumexp(log_density))
    expected = [mass @ grid, np.sqrt(mass @ (grid - mass @ grid) ** 2)]
    np.testing.assert_allclose(scores[["theta", "theta_se"]].iloc[0], expected, atol=1e-6)


@pytest.mark.filterwarnings("ignore:Nobody answered")
@pytest.mark.parametrize("n_short", [3, 5, 8])
@pytest.mark.parametrize(("end", "nearest"), [(3, 2), (0, 1)])
def test_an_end_that_several_items_lack(n_short, end, nearest, tmp_path):
    X = simulate.response_styles(400, 10, "classes", random_state=0).X
    short = list(X.columns[:n_short])
    X[short] = X[short].replace(end, nearest)
    fit = PartialCredit(reverse=short[:1]).fit(X.assign(item1=3 - X["item1"]))
    fit.save(tmp_path / "model.json")

    def person(answer):
        return X[:1].assign(**dict.fromkeys(short, answer) | {"item1": 3 - answer})

    for model in (fit, load(tmp_path / "model.json")):
        with pytest.warns(DataWarning, match="nearest category"):
            assert_same(model.score(person(end)), model.score(person(nearest)))
        with pytest.raises(InputError, match="its scale is"):
            model.score(person(2 * end - nearest))


def test_a_minority_of_items_that_lack_an_end_are_named():
    X = simulate.response_styles(400, 10, "classes", random_state=0).X
    X.iloc[:, :3] = X.iloc[:, :3].clip(upper=2)
    with pytest.warns(DataWarning, match="3 on 'item1'; 3 on 'item2'; 3 on 'item3'"):
        model = PartialCredit().fit(X)
    assert set(model.item_parameters()["scale"]) == {(0, 1, 2), (0, 1, 2, 3)}
