"""Raw options and a key give what the scored answers give."""

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

from latentscore import MNLFA, NominalResponse, PartialCredit, TwoPL, load, simulate
from latentscore.data import ReadOptions, Schema, as_table, read
from latentscore.exceptions import DataWarning, InputError

SCORED = simulate.pooled_studies(random_state=0).X
KEY = dict(zip(SCORED, "ABCDDCBAABCD", strict=True))


def options_of(scored, key, letters="ABCD"):
    rng = np.random.default_rng(1)
    wrong = {q: rng.choice([x for x in letters if x != key[q]], len(scored)) for q in key}
    return pd.DataFrame({q: np.where(scored[q] == 1, key[q], wrong[q]) for q in key})


LETTERS = options_of(SCORED, KEY)
NUMBER = {"A": 1, "B": 2, "C": 5, "D": 300}


@pytest.mark.parametrize("estimator", [TwoPL, PartialCredit, MNLFA])
@pytest.mark.parametrize(
    ("X", "key"),
    [
        (LETTERS, KEY),
        (LETTERS.map(lambda x: f" {x.lower()}"), pd.Series(KEY).iloc[::-1]),
        (LETTERS.astype("category"), list(KEY.values())),
        (LETTERS.map(NUMBER.get), {q: NUMBER[x] for q, x in KEY.items()}),
        (LETTERS.map("ABCD".index), {q: str("ABCD".index(x)) for q, x in KEY.items()}),
    ],
)
def test_options_give_the_fit_of_scored_answers(estimator, X, key, tmp_path):
    model, plain = estimator(key=key).fit(X), estimator().fit(SCORED)
    assert model.loglik_ == pytest.approx(plain.loglik_)
    model.save(tmp_path / "model.json")
    loaded = load(tmp_path / "model.json")
    assert_frame_equal(loaded.score(X[:1]), plain.score(SCORED[:1]), atol=1e-6)
    assert loaded.fit(X).loglik_ == pytest.approx(plain.loglik_)


def test_several_options_may_be_right():
    both = SCORED.assign(item1=LETTERS["item1"].isin(["A", "C"]).astype(int))
    model = TwoPL(key=KEY | {"item1": ["A", "C"]}).fit(LETTERS)
    assert model.loglik_ == pytest.approx(TwoPL().fit(both).loglik_)


def test_items_without_a_key_keep_their_points():
    essay = SCORED.iloc[:, :3].sum(axis=1).sample(frac=1, random_state=0).to_numpy()
    model = MNLFA(key=KEY).fit(LETTERS.assign(essay=essay))
    assert model.loglik_ == pytest.approx(MNLFA().fit(SCORED.assign(essay=essay)).loglik_)


def test_omitted_answers_are_wrong_and_those_not_reached_are_missing(tmp_path):
    coded, expected = LETTERS.copy(), SCORED.astype(float)
    coded.iloc[:50, 2], expected.iloc[:50, 2] = "omit", 0
    coded.iloc[30:90, -3:], expected.iloc[30:90, -3:] = "-", np.nan
    coded.iloc[0], expected.iloc[0] = "-", np.nan
    scores = TwoPL().fit(expected).score()
    assert_frame_equal(TwoPL(key=KEY, missing_values="-").fit(coded).score(), scores, atol=1e-6)

    blank = coded.mask(coded.isin(["omit", "-"]))
    TwoPL(key=KEY, omitted="wrong").fit(blank).save(tmp_path / "model.json")
    model = load(tmp_path / "model.json")
    assert_frame_equal(model.score(blank), scores, atol=1e-6)
    not_asked = TwoPL().fit(expected).score(expected.iloc[:, 1:])
    assert_frame_equal(model.score(blank.iloc[:, 1:]), not_asked, atol=1e-6)


def test_simulated_answers_are_options():
    model, plain = TwoPL(key=KEY).fit(LETTERS), TwoPL().fit(SCORED)
    X, scored = (simulate.from_model(m, missing=0.1, random_state=0).X for m in (model, plain))
    assert set(X["item1"].dropna()) == set("ABCD")
    assert_frame_equal(model.score(X), plain.score(scored), atol=1e-6)


def test_an_item_that_everyone_got_wrong_is_left_out():
    with pytest.warns(DataWarning, match="everyone wrong.*'item1'"):
        model = TwoPL(key=KEY).fit(LETTERS.replace({"item1": {"A": "B"}}))
    assert model.n_params_ == 22


@pytest.mark.parametrize(
    ("options", "X", "message"),
    [
        ({"key": KEY}, SCORED, "key of 'item1' is 'A'.*scored already"),
        ({"key": KEY}, LETTERS.map(NUMBER.get), "Write the key in the codes of X"),
        ({"key": KEY | {"item2": "E"}}, LETTERS, "key of 'item2' is 'E'"),
        ({"key": {"iten1": "A"}}, LETTERS, "Did you mean 'item1'"),
        ({"key": KEY | {"item99": "A"}}, LETTERS, "'item99'.*covers other forms"),
        ({"key": KEY | {"item2": np.nan}}, LETTERS, "blank"),
        ({"key": ["A", "B"]}, LETTERS, "each of the 12 items"),
        ({"key": KEY, "missing_values": "A"}, LETTERS, "also in missing_values"),
        ({"key": KEY, "reverse": ["item1"]}, LETTERS, "no order"),
        ({"key": KEY, "categories": list("ABC")}, LETTERS, "its categories are"),
        ({"key": KEY, "omitted": True}, LETTERS, "omitted must be one of"),
        ({}, LETTERS, "give the right ones in key"),
    ],
)
def test_a_key_that_cannot_be_meant_is_refused(options, X, message):
    with pytest.raises(InputError, match=message):
        TwoPL(**options).fit(X)


def test_new_answers_in_other_codes_are_refused():
    numbers = LETTERS.map("ABCD".index)
    model = TwoPL(key={q: "ABCD".index(x) for q, x in KEY.items()}).fit(numbers)
    for X, message in [
        (SCORED, "scored already"),
        (LETTERS, "codes of X"),
        (numbers + 1, "holds 4"),
    ]:
        with pytest.raises(InputError, match=message):
            model.score(X)


def test_nominal_items_keep_the_options_that_were_chosen():
    X = pd.DataFrame({"a": ["b", "D", "A", None], "b": [1, 7, 3, 7]})
    schema, sample = read(as_table(X), ReadOptions(item_kinds="nominal", key={"a": "B", "b": 7}))
    schema = Schema.from_dict(schema.to_dict())
    assert [item.categories for item in schema.items] == [("A", "b", "D"), (1, 3, 7)]
    assert [(item.key, item.right_codes) for item in schema.items] == [("B", [1]), (7, [2])]
    assert sample.codes.tolist() == [[1, 0], [2, 2], [0, 1], [-1, 2]]
    assert (schema.encode(as_table(schema.decode(sample.codes))).codes == sample.codes).all()
    with pytest.warns(DataWarning, match="counts it as missing"):
        assert schema.encode(as_table([["A", "D"]])).codes.tolist() == [[0, -1]]


@pytest.mark.parametrize("table", ["parameters", "item_parameters"])
@pytest.mark.parametrize("codes", [str, NUMBER.get])
def test_a_bank_keeps_the_key(table, codes, tmp_path):
    X = LETTERS.map(codes).mask(np.eye(*LETTERS.shape, dtype=bool))
    key = {q: codes(x) for q, x in KEY.items()}
    for model in (
        TwoPL(key=key | {"item1": [codes("A"), codes("C")]}, omitted="wrong").fit(X),
        NominalResponse(key=key).fit(X),
    ):
        getattr(model, table)().to_csv(tmp_path / "bank.csv")
        bank = type(model).from_parameters(pd.read_csv(tmp_path / "bank.csv"))
        assert_frame_equal(bank.score(X), model.score(), atol=1e-6)
        assert set(simulate.from_model(bank, 500, random_state=0).X["item2"]) == set(
            map(codes, "ABCD")
        )


def test_published_parameters_take_a_key():
    plain = TwoPL().fit(SCORED)
    table = plain.item_parameters()[["discrimination", "difficulty"]]
    for bank in (
        TwoPL.from_parameters(table, key=KEY),
        TwoPL.from_parameters(table, key=list(KEY.values()), categories=list("ABCDE")),
        TwoPL.from_parameters(table.assign(key=pd.Series(KEY))),
    ):
        assert_frame_equal(bank.score(LETTERS), plain.score(), atol=1e-6)
        assert len(bank.score(simulate.from_model(bank, 50, random_state=0).X)) == 50
        with pytest.raises(InputError, match="scored already"):
            bank.score(SCORED)
    some = TwoPL.from_parameters(table, key=KEY, items=["item1", "item2"])
    assert_frame_equal(some.score(LETTERS), plain.score(SCORED.iloc[:, :2]), atol=1e-6)


def test_fixed_parameters_go_with_a_key():
    old = TwoPL(key=KEY, items=list(KEY)[:6]).fit(LETTERS[:250])
    new = TwoPL(key=KEY, fixed=old).fit(LETTERS[250:])
    assert new.loglik_ == pytest.approx(TwoPL(fixed=old).fit(SCORED[250:]).loglik_)


def test_an_omission_is_the_lowest_score_even_if_no_answer_is():
    points = SCORED.assign(
        item1=SCORED.iloc[:, 2:5].max(axis=1), item2=SCORED[["item1", "item2"]].sum(axis=1)
    )
    X = LETTERS.assign(item1=points["item1"].map({1: "A"}), item2=points["item2"].replace(0, 9))
    key = {q: x for q, x in KEY.items() if q != "item2"}
    options = {"categories": {"item2": [0, 1, 2]}, "missing_values": 9, "omitted": "wrong"}
    expected = PartialCredit().fit(points).loglik_
    assert PartialCredit(key=key, **options).fit(X).loglik_ == pytest.approx(expected)
