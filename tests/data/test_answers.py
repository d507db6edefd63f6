from decimal import Decimal

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from latentscore.data import as_table, read_answers
from latentscore.exceptions import DataWarning, InputError, LimitError

pytestmark = pytest.mark.filterwarnings("error")

LABELS = ["Never", "Rarely", "Now and then", "Often", "Always"]


def labelled(X):
    return X.map(lambda code: LABELS[int(code) - 1], na_action="ignore")


def mixed_objects(X):
    forms = [int, float, str, lambda x: f"{x:.1f}", lambda x: f"\xa0{x:.0f} ", Decimal]
    blanks = [None, np.nan, pd.NA, "", " ", "\xa0"]
    rows = [
        [blanks[i % 6] if np.isnan(x) else forms[i % 6](x) for x in row]
        for i, row in enumerate(X.to_numpy().tolist())
    ]
    return pd.DataFrame(rows, columns=X.columns, dtype=object)


def with_arrow(X):
    pytest.importorskip("pyarrow")
    return X.astype("int8[pyarrow]")


def with_polars(X):
    polars = pytest.importorskip("polars")
    return polars.DataFrame({c: X[c].to_numpy() for c in X}, nan_to_null=True).cast(polars.Int16)


def with_polars_enum(X):
    polars = pytest.importorskip("polars")
    text = {c: [None if np.isnan(x) else LABELS[int(x) - 1] for x in X[c]] for c in X}
    return polars.DataFrame(text).cast(polars.Enum(LABELS))


FORMS = {
    "from zero": lambda X: X - 1,
    "centred": lambda X: X - 3,
    "quarters": lambda X: (X - 1) / 4,
    "single-precision tenths": lambda X: (X / 10).astype("float32"),
    "hundreds": lambda X: X * 100,
    "across the byte's edge": lambda X: X + 125,
    "below the byte's edge": lambda X: X - 130,
    "nullable": lambda X: X.astype("Int64"),
    "text digits": lambda X: X.astype("Int64").astype("string"),
    "text floats": lambda X: X.astype(str),
    "mixed objects": mixed_objects,
    "numeric categorical": lambda X: X.astype("category"),
    "ordered": lambda X: labelled(X).astype(pd.CategoricalDtype(LABELS, ordered=True)),
    "C array": lambda X: np.ascontiguousarray(X),
    "strided array": lambda X: np.repeat(X.to_numpy(), 2, axis=1)[:, ::2],
    "masked": lambda X: np.ma.array(X.fillna(77).astype(int), mask=X.isna()),
    "list": lambda X: X.astype(object).where(X.notna(), None).to_numpy().tolist(),
    "records": lambda X: X.to_dict("records"),
    "columns": lambda X: X.to_dict("list"),
    "multiindex": lambda X: pd.concat({"wave 1": X}, axis=1),
    "arrow": with_arrow,
    "polars": with_polars,
    "polars enum": with_polars_enum,
}


@pytest.fixture
def gappy(answers):
    return answers.mask(np.random.default_rng(3).random(answers.shape) < 0.1).astype(float)


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_codes(load, gappy, form):
    schema, sample = load(FORMS[form](gappy))
    assert_array_equal(sample.codes, gappy.fillna(0) - 1)
    assert sample.codes.dtype == np.int8 and sample.codes.flags.c_contiguous
    assert_array_equal(schema.encode(as_table(schema.decode(sample.codes))).codes, sample.codes)


def test_large_frames_of_mixed_types_are_read_in_pieces(load):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.integers(0, 4, (30_001, 40))).astype({3: "float32", 7: "uint8"})
    X[9] = X[9].mask(rng.random(len(X)) < 0.2)
    order = list(rng.permutation(40)[:38])
    assert_array_equal(load(X, items=order)[1].codes, X[order].fillna(-1))


@pytest.mark.parametrize("words", [(False, True), ("FALSE", " true"), ("False", "True")])
def test_booleans(load, answers, words):
    schema, sample = load((answers > 2).map(lambda x: words[int(x)]))
    assert_array_equal(sample.codes, answers > 2)
    assert schema.decode(sample.codes).equals(answers > 2)


def test_labels_ignore_case_and_spaces(load, gappy):
    X = labelled(gappy)
    X["q1"], X["q2"] = X.q1.str.upper(), " " + X.q2.str.replace(" ", "\xa0")
    schema, sample = load(X, categories=LABELS)
    assert_array_equal(sample.codes, gappy.fillna(0) - 1)
    assert schema.items[0].categories == tuple(LABELS)


@pytest.mark.parametrize(
    "convert",
    [
        lambda X: X,
        lambda X: X.astype("category"),
        lambda X: X.astype(pd.CategoricalDtype(sorted(LABELS), ordered=True)),
    ],
)
def test_labels_are_never_put_in_alphabetical_order(load, answers, convert):
    X = convert(labelled(answers))
    with pytest.raises(InputError, match=r"'q1'.*categories="):
        load(X)
    assert_array_equal(load(X, categories=LABELS)[1].codes, answers - 1)


def test_stata_items_that_lack_a_label_keep_their_spacing(load, answers, tmp_path):
    answers["q2"] = answers.q2.replace(3, 4)
    labels = {name: dict(enumerate(LABELS, 1)) for name in answers}
    answers.to_stata(tmp_path / "a.dta", write_index=False, value_labels=labels)
    with pytest.warns(DataWarning, match="'Now and then' on 'q2'"):
        assert_array_equal(load(pd.read_stata(tmp_path / "a.dta"))[1].codes, answers - 1)


@pytest.mark.parametrize("stray", [9, 99, -99, 999, -1, 2.5, np.inf, "n/a", "."])
def test_stray_codes(load, answers, stray):
    X = answers.astype(object if isinstance(stray, str) else float)
    X.loc[4, "q3"] = stray
    with pytest.raises(InputError, match="missing_values") as error:
        load(X)
    assert "'q3'" in str(error.value) and str(stray) in str(error.value)
    expected = answers - 1
    expected.loc[4, "q3"] = -1
    for option in (stray, [stray], {"q3": str(stray)}):
        assert_array_equal(load(X, missing_values=option)[1].codes, expected)


def test_the_error_lists_exactly_the_stray_codes(load, answers):
    answers.loc[:2, "q3"] = [-99, 98, 99]
    with pytest.raises(InputError, match=r"missing_values=\[-99, 98, 99\]"):
        load(answers)


@pytest.mark.parametrize(
    "column",
    [
        np.arange(300),
        np.arange(300) % 40 + 1,
        [f"P{i}" for i in range(300)],
        pd.date_range("2020-01-01", periods=300),
        np.linspace(0, 1, 300),
        ["fine", "too long", "no comment"] * 100,
        [[1]] * 300,
    ],
)
def test_columns_that_are_not_items(load, answers, column):
    X = answers.assign(extra=column)
    with pytest.raises(InputError, match=r"'extra'.*items="):
        load(X)
    assert_array_equal(load(X, items=answers.columns)[1].codes, answers - 1)


def test_saved_row_numbers_are_ignored(load, answers, tmp_path):
    answers.to_csv(tmp_path / "a.csv")
    with pytest.warns(DataWarning, match="Unnamed: 0"):
        assert_array_equal(load(pd.read_csv(tmp_path / "a.csv"))[1].codes, answers - 1)


def test_repeated_column_names_matter_only_if_used(load, answers):
    X = answers.set_axis(["a", "b", "c", "d", "e", "e"], axis=1)
    with pytest.raises(InputError, match="More than one column is named 'e'"):
        load(X)
    assert_array_equal(load(X, items=["c", "a"])[1].codes, answers[["q3", "q1"]] - 1)


def test_unused_middle_category(load, answers):
    answers["q2"] = answers.q2.replace(2, 1)
    with pytest.warns(DataWarning, match="2 on 'q2'"):
        schema, sample = load(answers)
    assert schema.items[1].used == (True, False, True, True, True)
    assert_array_equal(sample.codes, answers - 1)
    assert schema.encode(as_table([[2] * 6])).codes.tolist() == [[1] * 6]


def test_unused_end_of_a_reversed_item(load, answers):
    answers["q2"] = answers.q2.clip(upper=4)
    with pytest.warns(DataWarning, match="5 on 'q2'"):
        schema, sample = load(answers, reverse="q2")
    item = schema.items[1]
    assert (item.scale, item.next_codes) == ((1, 2, 3, 4), (None, 5))
    assert (item.categories, item.positions) == ((4, 3, 2, 1), (3, 2, 1, 0))
    assert_array_equal(sample.codes[:, 1], 4 - answers.q2)
    for top in (5, "5"):
        with pytest.warns(DataWarning, match="5 on 'q2'.*nearest"):
            assert schema.encode(as_table([[top] * 6])).codes.tolist() == [[4, 0, 4, 4, 4, 4]]
    for unknown in (6, 0, 2.5, "six"):
        with pytest.raises(InputError, match=f"'q2' holds '?{unknown}"):
            schema.encode(as_table([[1, unknown, 1, 1, 1, 1]]))


@pytest.mark.parametrize(
    "tops", [(2, 5, 5, 5, 5, 5), (2, 2, 2, 2, 2, 3), (4, 4, 4, 5, 5, 5), (2, 3, 4, 5, 3, 2)]
)
def test_different_scales_get_no_warning(load, answers, tops):
    X = answers.clip(upper=list(tops), axis=1)
    schema, sample = load(X)
    assert [item.scale for item in schema.items] == [tuple(range(1, top + 1)) for top in tops]
    assert_array_equal(sample.codes, X - 1)


def test_items_that_stop_short_take_new_answers_as_far_as_others_go(load, answers):
    X = answers.clip(upper=[3, 3, 3, 4, 5, 5], axis=1)
    with pytest.warns(DataWarning, match="5 on 'q4'"):
        schema = load(X)[0]
    assert [len(item.scale) for item in schema.items] == [3, 3, 3, 4, 5, 5]
    for top in (4, 5):
        with pytest.warns(DataWarning, match=f"{top} on 'q1'.*nearest"):
            assert schema.encode(as_table([[top] * 6])).codes[0, :4].tolist() == [2, 2, 2, 3]
    with pytest.raises(InputError, match="'q1' holds 6"):
        schema.encode(as_table([[6, 1, 1, 1, 1, 1]]))


def test_shared_scale(load, answers):
    answers["q1"] = answers.q1.clip(2, 3)
    with pytest.warns(DataWarning, match="1 to 5.*'q1'"):
        item = load(answers, shared_scale=True)[0].items[0]
    assert (item.scale, item.positions) == ((1, 2, 3, 4, 5), (1, 2))


def test_items_without_variation_are_left_out(load, answers):
    X = answers.assign(q1=3, q2=np.nan).astype(float)
    X.loc[0, "q3":] = np.nan
    with pytest.warns(DataWarning, match="'q1', 'q2'"):
        schema, sample = load(X)
    assert schema.left_out == ("q1", "q2")
    assert sample.valid.tolist() == [False] + [True] * 299
    for new in (X, X.to_numpy(), X.iloc[:, 2:], X.iloc[:, 2:].to_numpy()):
        assert_array_equal(schema.encode(as_table(new)).codes, sample.codes)


def test_scoring_matches_columns_by_name(load, answers):
    schema, sample = load(answers)
    row = answers.iloc[[7], ::-1].assign(note="hello")
    scored = schema.encode(as_table(row))
    assert_array_equal(scored.codes, sample.codes[[7]])
    assert scored.index.tolist() == [7]
    assert schema.encode(as_table(answers[:0])).codes.shape == (0, 6)
    with pytest.raises(InputError, match="5 features"):
        schema.encode(as_table(np.ones((1, 5))))


def test_normal_and_count_items(load):
    X = pd.DataFrame(
        {"a": [1.5, 4, -99], "b": [0, 1, 1], "c": ["2", "", "10.25"], "n": [0, 300, None]}
    )
    options = {"item_kinds": {"a": "normal", "c": "normal", "n": "count"}, "missing_values": -99}
    schema, sample = load(X, reverse="a", **options)
    assert sample.codes.tolist() == [[0, 0, 0, 0], [0, 1, -1, 0], [-1, 1, 0, -1]]
    assert sample.values.tolist() == [[10.25, 2, 0], [7.75, 0, 300], [0, 10.25, 0]]
    assert_array_equal(schema.decode(sample.codes, sample.values).a, [1.5, 4, np.nan])
    with pytest.raises(InputError, match="'n', a count item"):
        load(X, reverse="n", **options)
    for name, wrong in [("n", -1), ("n", 0.5), ("a", np.inf), ("a", "1,5")]:
        with pytest.raises(InputError, match=f"'{name}' must hold.*{wrong}"):
            load(X.assign(**{name: [1, 2, wrong]}), **options)


@pytest.mark.parametrize(
    "option",
    [
        {"items": ["q1", "Q2"]},
        {"reverse": "Q2"},
        {"categories": {"Q2": [1, 2]}},
        {"missing_values": {"Q2": 9}},
        {"item_kinds": {"Q2": "normal"}},
    ],
)
def test_unknown_names_get_a_suggestion(load, answers, option):
    with pytest.raises(InputError, match="Did you mean 'q2'"):
        load(answers, **option)


@pytest.mark.parametrize("scale", [5, "12345", {1, 2}, [1], ["a", "A"], [1, None], [1, 2, 3, 4]])
def test_unusable_categories(load, answers, scale):
    with pytest.raises(InputError, match="categories"):
        load(answers, categories=scale)


def test_limits(load, answers):
    with pytest.raises(LimitError):
        load(answers, categories=range(10**12))
    with pytest.raises(LimitError, match="200,001"):
        load(np.zeros((2, 200_001)))


def test_model_free_reading_needs_one_row_only():
    schema, _ = read_answers([[1, 2, 5, 5]])
    assert {item.scale for item in schema.items} == {(1, 2, 3, 4, 5)}
    assert [item.positions for item in schema.items] == [(0,), (1,), (4,), (4,)]
    with pytest.raises(InputError, match="missing_values"):
        read_answers([[1, 2, 5, 99]])


def test_model_free_reading_keeps_constant_items(answers):
    item = read_answers(answers.assign(q1=5))[0].items[0]
    assert (item.scale, item.categories) == ((1, 2, 3, 4, 5), (5,))


@pytest.mark.parametrize("label", [None, "Don't know"])
def test_stata_missing_codes_do_not_become_the_top_category(load, answers, tmp_path, label):
    answers = (answers + np.arange(300)[:, None] % 5 - 2).clip(1, 5)  # a trait
    answers.loc[5, "q2"] = 9
    labels = dict(enumerate(LABELS, 1)) | ({9: label} if label else {})
    path = tmp_path / "a.dta"
    answers.to_stata(path, write_index=False, value_labels=dict.fromkeys(answers, labels))
    X = pd.read_stata(path)
    with pytest.raises(InputError, match=f"{label or 9}.*missing_values"):
        load(X)
    assert_array_equal(load(X, missing_values=label or 9)[1].codes, answers.replace(9, 0) - 1)
