"""Miscoded answers are refused, the advice repairs them, and unusual real answers are taken."""

import ast
import re

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from latentscore import score
from latentscore.data import ReadOptions, as_table, learn_schema
from latentscore.exceptions import InputError

pytestmark = pytest.mark.filterwarnings("ignore::latentscore.exceptions.DataWarning")


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def ratings(rng, n=1000, n_items=12, top=5, n_traits=1, shift=0.0, slope=1.6):
    """Answers from 1 to `top`; each trait has a run of items."""
    theta = rng.normal(size=(n, n_traits)).repeat(n_items // n_traits, axis=1)
    latent = slope * (theta + shift - np.resize([-0.5, 0, 0.5], n_items))
    cuts = np.linspace(-3, 3, top + 1)[1:-1]
    return pd.DataFrame(np.digitize(latent + rng.logistic(size=theta.shape), cuts) + 1).add_prefix(
        "q"
    )


def negatively_worded(X):
    return X.assign(**{name: X.max(axis=None) + 1 - X[name] for name in X.columns[::2]})


def straight_liners(rng, X):
    X.iloc[:80] = rng.integers(1, 6, (80, 1)).repeat(X.shape[1], axis=1)
    return X


def liking_for_ends(rng):
    X = ratings(rng, slope=0.8, shift=-1)
    return X.mask(np.outer(rng.random(len(X)) < 0.3, np.ones(12, bool)), X.replace({2: 1, 4: 5}))


CLEAN = {
    "plain": ratings,
    "two codes": lambda rng: ratings(rng, top=2),
    "three codes": lambda rng: ratings(rng, top=3),
    "negatively worded": lambda rng: negatively_worded(ratings(rng)),
    "three traits": lambda rng: ratings(rng, n_traits=3),
    "floor": lambda rng: ratings(rng, shift=-1.5, slope=2.5),
    "ceiling": lambda rng: ratings(rng, shift=1.5, slope=2.5),
    "gaps": lambda rng: ratings(rng).mask(rng.random((1000, 12)) < 0.3),
    "straight-liners": lambda rng: straight_liners(rng, ratings(rng)),
    "liking for ends": liking_for_ends,
    "many items": lambda rng: ratings(rng, 400, 180),
}
PLACES = {
    "scattered": lambda rng, shape: rng.random(shape) < 0.03,
    "a habit of some": lambda rng, shape: rng.random(shape) < rng.beta(0.3, 6, (shape[0], 1)),
    "whole rows": lambda rng, shape: (
        np.outer(np.arange(shape[0]) > shape[0] - 9, np.ones(shape[1])) > 0
    ),
    "a few items": lambda rng, shape: rng.random(shape) < 0.1 * (np.arange(shape[1]) < 3),
}


def advice(load, X, **options):
    with pytest.raises(InputError, match="seems to be no answer") as error:
        load(X, **options)
    return ast.literal_eval(re.search(r"missing_values=(.*?)\. If", str(error.value))[1])


@pytest.mark.parametrize("places", PLACES)
@pytest.mark.parametrize("kind", CLEAN)
def test_a_code_for_no_answer(load, rng, kind, places):
    X = CLEAN[kind](rng)
    gaps = PLACES[places](rng, X.shape)
    code = 0 if kind in ("two codes", "ceiling", "gaps") else X.max(axis=None) + 1
    repaired = load(X.mask(gaps, code), missing_values=advice(load, X.mask(gaps, code)))[1]
    assert_array_equal(repaired.codes, load(X.mask(gaps))[1].codes)


@pytest.mark.parametrize("kind", CLEAN)
def test_real_ends_are_taken(load, rng, kind):
    for n in (25, 100, 1000):
        X = CLEAN[kind](rng)[-n:]
        assert_array_equal(load(X, weights=rng.lognormal(size=len(X)))[1].codes >= 0, X.notna())


def test_items_that_share_nothing_are_taken(load, rng):
    X = pd.DataFrame(rng.choice(5, (60, 100), p=[0.05, 0.3, 0.3, 0.3, 0.05]))
    assert_array_equal(load(X)[1].codes >= 0, X.notna())


def test_stated_categories_are_trusted(load, rng):
    X = ratings(rng).mask(rng.random((1000, 12)) < 0.05, 6)
    assert advice(load, X, reverse=["q1", "q2"]) == [6]
    assert_array_equal(load(X, categories=range(1, 7))[1].codes, X - 1)
    with pytest.raises(InputError, match="no answer"):
        score.proportion(X)


def test_several_codes(load, rng):
    X = ratings(rng).mask(rng.random((1000, 12)) < 0.06, rng.choice([0, 6, 7], (1000, 12)))
    assert sorted(advice(load, X)) == [0, 6, 7]
    assert sorted(advice(load, X.replace(7, 6))) == [0, 6]


def test_the_advice_spares_items_on_which_the_code_is_real(load, rng):
    X = ratings(rng, 2000)
    X.iloc[:, :3] = X.iloc[:, :3].clip(upper=4).mask(rng.random((2000, 3)) < 0.1, 5)
    assert advice(load, X) == {"q0": [5], "q1": [5], "q2": [5]}


def test_blank_forms_beside_a_few_single_gaps(load, rng):
    X = ratings(rng).mask(rng.random((1000, 12)) < 0.001, 0)
    X.iloc[:5] = 0
    assert advice(load, X) == [0]


def test_sections_that_were_skipped(load, rng):
    X = ratings(rng, n_traits=2).mask((rng.random((1000, 2)) < 0.05).repeat(6, axis=1), 0)
    assert advice(load, X) == [0]


def test_a_label_in_any_language(load, rng):
    labels = ["weiß nicht", "nie", "selten", "manchmal", "oft", "immer"]
    X = ratings(rng).mask(rng.random((1000, 12)) < 0.03, 0)
    assert advice(load, X.apply(pd.Categorical.from_codes, args=(labels, True))) == labels[:1]


def test_rare_blank_forms_among_many_people(load, rng):
    X = ratings(rng, 100_000)
    X.iloc[[7, 50_001]] = 0
    assert advice(load, X) == [0]


def test_weights(load, rng):
    X = ratings(rng, 3000, 4, top=2).mask(rng.random((3000, 4)) < 0.05, 0)
    patterns = X.value_counts().reset_index()
    assert advice(load, patterns, weights="count", weight_type="frequency") == [0]
    assert load(X, weights=(X > 0).all(axis=1))[0].items[0].scale == (1, 2)


def in_partitions(X, people=None, **options):
    tables = [
        as_table(X[at : at + 300], None if people is None else people[at : at + 300])
        for at in (0, 300, 600, 900, 5000)
    ]
    return learn_schema(lambda task: [task(table) for table in tables], ReadOptions(**options))


def test_partitions_add_up_their_evidence(rng):
    X, people = ratings(rng, 1200), pd.DataFrame({"study": np.arange(1200) // 600})
    assert in_partitions(X, people, formulas=("study",)).items[0].scale == (1, 2, 3, 4, 5)
    with pytest.raises(InputError, match=r"missing_values=\[0\]"):
        in_partitions(X.mask(rng.random(X.shape) < 0.02, 0))
    with pytest.raises(InputError, match="coded differently"):
        in_partitions(X.sub(people["study"], axis=0), people, formulas=("study",))
    with pytest.raises(InputError, match="'mean' follows"):
        in_partitions(X.assign(mean=X.mean(axis=1).round()))


@pytest.mark.parametrize("kind", ["plain", "two codes", "floor", "negatively worded", "gaps"])
@pytest.mark.parametrize("n_items", [2, 12])
def test_groups_coded_a_point_off(load, rng, kind, n_items):
    X, people = CLEAN[kind](rng), pd.DataFrame({"study": rng.choice(list("abcd"), 1000)})
    X.iloc[people["study"].isin(["b", "d"]), :n_items] -= 1
    with pytest.raises(InputError, match=r"from 0 to \d where 'study' is '[bd]', '[bd]', and"):
        load(X, people, "study")
    assert load(X, people, "study", categories=range(6))[1].valid.all()


def test_groups_that_really_differ(load, rng):
    X = pd.concat([ratings(rng, 200, shift=shift, slope=2.5) for shift in (-2.5, 2.5)])
    assert load(X, {"group": np.arange(400) // 200}, "group")[1].valid.all()


DERIVED = {
    "total": lambda X: X.sum(axis=1),
    "rounded mean": lambda X: X.mean(axis=1).round(),
    "passed": lambda X: X.sum(axis=1) > X.sum(axis=1).median(),
    "subscale": lambda X: X[["q1", "q4", "q7"]].sum(axis=1),
    "subscale with a reversed item": lambda X: X["q1"] + X["q4"] + 3 - X["q7"],
    "complete": lambda X: X.notna().all(axis=1).astype(int),
    "finished": lambda X: 2 * X["q9"].notna(),
    "answered": lambda X: X.notna().sum(axis=1),
}


@pytest.mark.parametrize("column", DERIVED)
def test_columns_worked_out_from_the_items(load, rng, column):
    X = ratings(rng, 600, 10, top=2) - 1.0
    X = X.mask(
        np.arange(10) >= np.where(rng.random(600) < 0.15, rng.integers(5, 10, 600), 10)[:, None]
    )
    with pytest.raises(InputError, match=r"^Column 'extra'.*items="):
        load(X.assign(extra=DERIVED[column](X)))


def test_a_mean_among_measurements(load, rng):
    X = pd.DataFrame(rng.normal(size=(200, 6)) + rng.normal(size=(200, 1))).add_prefix("q")
    with pytest.raises(InputError, match="'mean' is a total or mean of 'q0', 'q1', 'q2'"):
        load(X.assign(mean=X.iloc[:, :3].mean(axis=1).round(2)), item_kinds="normal")


def test_a_lone_column_with_two_codes(load, rng):
    X = ratings(rng)
    with pytest.raises(InputError, match="'consent' is the only one with two codes"):
        load(X.assign(consent=rng.random(1000) < 0.9))
    assert load(X.assign(q0=X["q0"] > 4))[0].items[0].scale == (False, True)


@pytest.mark.parametrize(("kind", "code"), [("normal", -99), ("normal", 999), ("count", 99)])
def test_a_code_among_measurements(load, rng, kind, code):
    X = pd.DataFrame(rng.poisson(8, (500, 4))).add_prefix("q")
    X.loc[:9, "q2"] = code
    with pytest.raises(InputError, match=f"Item 'q2' holds {code}.*missing_values"):
        load(X, item_kinds=kind)
    assert load(X, item_kinds=kind, missing_values={"q2": []})[1].values[0, 2] == code
    assert load(X, item_kinds=kind, missing_values=code)[1].codes[0, 2] == -1
