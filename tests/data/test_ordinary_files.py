"""Files as people save them are read rightly, or refused for the true cause."""

import io

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from latentscore import MNLFA, score
from latentscore.data import as_table
from latentscore.exceptions import InputError

pytestmark = pytest.mark.filterwarnings("ignore::latentscore.exceptions.DataWarning")

LABELS = ["None", "Mild", "Moderate", "Severe", "Extreme"]


def from_csv(text, **options):
    return pd.read_csv(io.StringIO(text), **options)


def through_stata(X, labels, folder):
    X.to_stata(folder / "a.dta", write_index=False, value_labels=dict.fromkeys(X, labels))
    return pd.read_stata(folder / "a.dta")


@pytest.mark.parametrize(
    "title", ["Survey 2024\n", "Survey,,,,,\n,,,,,\n", "Survey,wave 1,,,,\n\n"]
)
@pytest.mark.parametrize("options", [{}, {"items": ["q1", "q2"]}, {"categories": range(1, 6)}])
def test_a_title_above_the_header(load, answers, title, options):
    with pytest.raises(InputError, match=r"title above its header.*skiprows"):
        load(from_csv(title + answers.to_csv(index=False)), **options)


@pytest.mark.parametrize(
    "rows", [["(1-5)," * 5 + "(1-5)"], ["a?,b?,c?,d?,e?,f?", "x1,x2,x3,x4,x5,x6"]]
)
@pytest.mark.parametrize("labels", [None, list("vwxyz")])
def test_text_under_the_header(load, answers, rows, labels):
    X = answers.map(lambda code: labels[code - 1]) if labels else answers
    header, *body = X.to_csv(index=False).splitlines()
    text, skip = "\n".join([header, *rows, *body]), [1, 2][: len(rows)]
    schema, sample = load(from_csv(text, skiprows=skip), categories=labels)
    assert_array_equal(sample.codes, answers - 1)
    for call in (lambda X: load(X, categories=labels), lambda X: schema.encode(as_table(X))):
        with pytest.raises(InputError) as error:
            call(from_csv(text))
        assert f"skiprows={skip}" in str(error.value)


def test_a_file_without_a_header(load, answers):
    with pytest.raises(InputError, match="header=None"):
        load(from_csv(answers.to_csv(index=False, header=False)))
    numbered = answers.set_axis(["1", "1.1", "1.2", "2", "10", "10.1"], axis=1)
    assert_array_equal(load(numbered)[1].codes, answers - 1)


def test_the_answer_none(load, answers):
    text = answers.map(lambda code: LABELS[code - 1]).to_csv(index=False)
    schema, sample = load(from_csv(text, keep_default_na=False), categories=LABELS)
    assert_array_equal(sample.codes, answers - 1)
    lost = from_csv(text)
    for call in (lambda X: load(X, categories=LABELS)[1], lambda X: schema.encode(as_table(X))):
        with pytest.raises(InputError, match="keep_default_na=False"):
            call(lost)
        assert_array_equal(call(lost.astype(object).fillna("")).codes < 0, answers == 1)


@pytest.mark.parametrize("half", [1.5, 3.5, 4.25])
def test_one_half_point(load, answers, half):
    X = answers.astype(float)
    X.iloc[0, 0] = half
    with pytest.raises(
        InputError, match=rf"run 1, 2, 3, 4, 5 in.*missing_values=\[{half}\].*round"
    ):
        load(X)


@pytest.mark.parametrize("n", [20, 60, 2000])
def test_sliders(load, n):
    X = pd.DataFrame(np.random.default_rng(0).integers(0, 101, (n, 5)))
    with pytest.raises(InputError, match="item_type='normal'") as error:
        load(X)
    assert "missing_values" not in str(error.value)
    assert_array_equal(load(X, item_kinds="normal")[1].values, X)


def test_a_partly_labelled_scale(load, answers, tmp_path):
    ends = {1: "Not at all", 5: "Fully"}
    typed = answers.astype(object).replace(ends)
    with pytest.raises(InputError, match=r"only some steps.*categories="):
        load(typed)
    assert_array_equal(load(typed, categories=[ends[1], 2, 3, 4, ends[5]])[1].codes, answers - 1)
    assert_array_equal(load(through_stata(answers, ends, tmp_path))[1].codes, answers - 1)
    with pytest.raises(InputError, match="do not follow the steps"):
        load(through_stata(answers.replace(3, 2), ends, tmp_path))


def test_middle_labels_that_stata_drops(load, answers, tmp_path):
    labels = dict(enumerate(LABELS, 1))
    X = answers.replace({name: {2 + 2 * (k % 2): 3} for k, name in enumerate(answers)})
    assert_array_equal(load(through_stata(X, labels, tmp_path))[1].codes, X - 1)
    X = answers.replace({name: {2 + k % 2: 4} for k, name in enumerate(answers)})
    with pytest.raises(InputError, match="convert_categoricals=False"):
        load(through_stata(X, labels, tmp_path))


def test_labelled_numbers_from_stata(load, answers, tmp_path):
    answers["q2"] = answers.q2.replace({2: 1, 4: 5})
    answers.loc[:5, "q1"] = 9
    X, expected = through_stata(answers, {9: "Refused"}, tmp_path), answers.replace(9, 0)
    assert_array_equal(load(X, missing_values="Refused")[1].codes, expected - 1)
    assert_array_equal(load(X, missing_values="Refused", item_kinds="count")[1].values, expected)
    with pytest.raises(InputError, match=r"'Refused'.*convert_categoricals=False"):
        load(X, item_kinds="count")


def test_arrow_dictionaries(load, answers, people):
    pyarrow = pytest.importorskip("pyarrow")

    def through_arrow(frame):
        return pyarrow.table(frame).to_pandas(types_mapper=pd.ArrowDtype)

    X = answers.map(lambda code: LABELS[code - 1]).astype(pd.CategoricalDtype(LABELS, ordered=True))
    X.iloc[0, 0] = np.nan
    site = people[["site"]].astype(pd.CategoricalDtype(["C", "B", "A"]))
    schema, sample = load(through_arrow(X), through_arrow(site), "site")
    assert_array_equal(sample.codes, load(X)[1].codes)
    assert schema.design.names == ("1", "site[B]", "site[A]")


def test_tiny_zeros_from_sas(load, answers):
    X = (answers - 1.0).replace(0, 16.0**-65)
    assert_array_equal(load(X, item_kinds="count")[1].values, answers - 1)
    assert_array_equal(load(X)[1].codes, answers - 1)


@pytest.mark.parametrize("ids", [np.arange(300), np.arange(300) // 3, np.arange(300).astype(str)])
def test_ids_that_disagree(answers, people, ids):
    X, people = answers.assign(pid=ids), people.assign(pid=ids)
    assert as_table(X, people.astype({"pid": float})).covariates is not None
    shuffled = people.sample(frac=1, random_state=0)
    assert as_table(X, shuffled).covariates.equals(people)
    with pytest.raises(InputError, match=r"both hold 'pid'.*merge"):
        as_table(X, shuffled.reset_index(drop=True))


def test_ids_of_other_people_at_two_waves(answers, people):
    ids = np.arange(300) // 2
    with pytest.raises(InputError, match="both hold 'pid'"):
        as_table(answers.assign(pid=ids), people.assign(pid=ids + (ids > 40)))


def test_an_id_that_is_the_index_of_one_table(answers, people):
    with pytest.raises(InputError, match="both hold 'pid'"):
        as_table(answers.assign(pid=np.arange(300)[::-1]), people.rename_axis("pid"))


def test_a_recoded_covariate_is_no_id(answers, people):
    recoded = people.assign(age=people["age"] - 50, study=1 - people["study"])
    assert as_table(answers.join(people), recoded).covariates.equals(recoded)


def test_tables_of_two_lengths_are_not_to_be_matched_by_row_number(answers, people):
    with pytest.raises(InputError, match="Merge them on a column that identifies"):
        as_table(answers[:200], people)


def test_sums_never_rest_on_a_guess_at_the_scale():
    rng = np.random.default_rng(0)
    latent = 1.5 * rng.normal(size=(400, 1)) + rng.logistic(size=(400, 8))
    X = pd.DataFrame(np.digitize(latent, [-2, -0.7, 0.7, 2]) + 1).add_prefix("q")
    X["q0"] = 6 - X["q0"].clip(lower=2)
    with pytest.raises(InputError, match=r"'q0' run from 1 to 4.*categories="):
        score.sum_score_table(MNLFA(reverse="q0").fit(X))
    for top in (4, 5):
        model = MNLFA(reverse="q0", categories={"q0": range(1, top + 1)}).fit(X)
        assert score.sum_score_table(model, items=["q0"]).index.max() == top
    assert score.proportion(X, items=["q0", "q1"]).equals((X["q0"] + X["q1"] - 2) / 7)
    X.loc[X.index[X["q0"] == 4][3:], "q0"] = 3
    with pytest.raises(InputError, match="where its scale ends"):
        score.proportion(X)
