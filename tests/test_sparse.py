"""Answers in lists give what the same answers give in a table."""

import warnings
from contextlib import contextmanager
from unittest.mock import patch

import numpy as np
import pandas as pd
import pytest
from models.cases import draw
from pandas.testing import assert_frame_equal

from latentscore import MNLFA, MixedPCM, TwoPL, from_long, load, metrics, score
from latentscore.data import ReadOptions, as_table, coded, read
from latentscore.data.coded import Dense, Listed
from latentscore.exceptions import BoundaryWarning, DataWarning, InputError, LimitError
from latentscore.inference import by_item

TYPES = ["binary", "graded", "gpcm", "pcm", "sequential", "nominal", "normal", "count"]


@contextmanager
def kept_as(form):
    with patch.object(coded, "_CELLS_FOR_AN_ANSWER", 0 if form is Listed else 10**9):
        yield


def as_long(wide):
    rows = (
        wide.rename_axis("person")
        .reset_index()
        .melt("person", var_name="item", value_name="answer")
    )
    return rows.sort_values("person", kind="stable")


def random_study(seed):
    """Any mix of item types, gaps, weights, clusters, impact, DIF and factors."""
    rng, n, n_items = np.random.default_rng(seed), 400, 10
    types = rng.choice(
        [TYPES[seed % 8], *rng.choice(TYPES[: 6 + 2 * (seed % 2)], 2)], n_items
    ).tolist()
    people = pd.DataFrame({"age": rng.normal(size=n), "group": rng.choice(["a", "b"], n)})
    theta = 0.4 * people["age"].to_numpy() + rng.normal(size=n)
    like = {"sequential": "graded", "nominal": "gpcm"}
    wide = pd.DataFrame({f"q{j}": draw(rng, like.get(t, t), theta) for j, t in enumerate(types)})
    wide = wide.mask(rng.random(wide.shape) < rng.uniform(0.2, 0.7, (n, 1)))
    options = {
        "item_type": dict(zip(wide, types, strict=True)),
        "mean": "age + group" if seed % 3 else None,
        "variance": "group" if seed % 3 == 2 else None,
        "dif": {"q0": "age", "q3": "group"} if seed % 4 < 2 else None,
        "factors": {"f": list(wide)[:5], "g": list(wide)[5:]} if seed % 5 == 4 else None,
        "weight_type": "frequency" if seed % 4 == 3 else "sampling",
    }
    design = {
        "covariates": people if options["mean"] or options["dif"] else None,
        "sample_weight": rng.integers(0, 4, n) if seed % 2 else None,
        "cluster": rng.integers(0, 40, n) if seed % 4 == 1 else None,
    }
    return wide, options, design


def results(X, options, design, form):
    with kept_as(form), warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        model = MNLFA(**options).fit(X, **design)
        assert isinstance(model.calibration_.sample().answers, form)
        return [
            pd.DataFrame({"loglik": [model.loglik_], "warnings": len(caught)}),
            model.parameters(),
            model.item_parameters(),
            *(model.score(X, design["covariates"], method=m) for m in ("eap", "map", "wle")),
            metrics.item_fit(model),
            metrics.person_fit(model),
        ]


@pytest.mark.parametrize("seed", range(12))
def test_lists_and_tables_give_the_same_results(seed):
    wide, options, design = random_study(seed)
    expected = results(wide, options, design, Dense)
    X = wide if seed % 3 == 1 else from_long(as_long(wide))
    for found, wanted in zip(results(X, options, design, Listed), expected, strict=True):
        assert_frame_equal(
            found, wanted, rtol=1e-4, atol=1e-4, check_names=False, check_index_type=False
        )


@pytest.mark.parametrize("method", ["map", "wle", "ml"])
def test_listed_people_are_scored_alike_in_any_company(method):
    rng = np.random.default_rng(0)
    theta, shifts = rng.normal(0, 1.5, 400), np.outer([1, -1] * 5, rng.choice([-1, 1], 400))
    X = pd.DataFrame([draw(rng, "pcm", theta + shift) for shift in shifts]).T.add_prefix("q")
    X = X.clip(upper=pd.Series([1, 2, 2, 1, 3] * 2, X.columns), axis=1)
    model = MixedPCM(random_state=0).fit(X)
    X = X.mask(rng.random(X.shape) < rng.uniform(0, 0.5, (400, 1)))
    with kept_as(Dense):
        expected = model.score(X, method=method)
    with kept_as(Listed):
        for rows in (slice(None), slice(5, 6), slice(None, None, -7)):
            assert_frame_equal(model.score(X[rows], method=method), expected[rows], atol=1e-5)


def platform(n=1500, n_items=400, each=12, seed=0):
    rng = np.random.default_rng(seed)
    theta, easiness, popularity = rng.normal(size=n), *rng.normal(size=(2, n_items))
    items = rng.choice(n_items, n * each, p=np.exp(popularity) / np.exp(popularity).sum())
    rows = pd.DataFrame({"person": np.arange(n).repeat(each), "item": items}).drop_duplicates()
    chance = 1.3 * theta[rows["person"]] + easiness[rows["item"]]
    return rows.assign(answer=(rng.logistic(size=len(rows)) < chance) * 1)


@pytest.mark.parametrize(
    ("answers", "options"),
    [
        (lambda x: x.map({0: "no", 1: " Yes"}), {"categories": ["no", "yes"]}),
        (lambda x: x.astype(bool), {}),
        (lambda x: x.astype("Int64").mask(x.index % 50 == 0), {}),
        (lambda x: x.mask(x.index % 50 == 0, 9) + 1, {"missing_values": 10, "reverse": [3]}),
        (lambda x: x.map({0: "A", 1: "B"}), {"key": dict.fromkeys(range(60), "B")}),
        (lambda x: x / 2, {"items": list(range(40, 0, -1))}),
    ],
)
def test_sparse_answers_are_read_as_the_wide_table_is(answers, options):
    rows = platform(400, 60, 5)
    long = from_long(rows.assign(answer=answers(rows["answer"])))
    found = []
    for X in (long, long.to_wide()):
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            schema, sample = read(as_table(X), ReadOptions(**options))
        assert isinstance(sample.answers, Listed)
        found.append((schema.to_dict(), sample.codes.tolist(), [str(w.message) for w in caught]))
    assert found[0] == found[1]


def test_slips_in_sparse_answers_are_caught():
    rows = platform()
    popular = rows["item"].value_counts().index
    with pytest.raises(InputError, match=r"missing_values=\[9"):
        TwoPL().fit(from_long(rows.assign(answer=rows["answer"].mask(rows.index % 90 == 0, 9))))
    rows.loc[rows["item"] == popular[3], "answer"] ^= 1
    with pytest.warns((DataWarning, BoundaryWarning)) as caught:
        model = TwoPL().fit(from_long(rows))
    assert any(f"High answers on {popular[3]} go with low" in str(w.message) for w in caught)
    with pytest.raises(InputError, match="no parameters for the items 999"):
        model.score(from_long(rows.replace({"item": {popular[0]: 999}})))
    with pytest.raises(InputError, match=f"Item {rows['item'][0]} holds 2"):
        model.score(from_long(rows.assign(answer=rows["answer"].mask(rows.index == 0, 2))))


def test_repeated_answers_get_a_choice():
    rows = {"person": list("aaaaab"), "item": list("xxxxyy"), "answer": [None, 1, 2, None, 3, None]}
    with pytest.raises(InputError, match=r"both 1.0 and 2.0 .*repeated='first' or 'last'"):
        from_long(rows)
    for repeated, kept in (("first", 1), ("last", 2)):
        wide = from_long(rows, repeated=repeated).to_wide()
        assert wide.fillna(0).to_numpy().tolist() == [[kept, 3], [0, 0]]


def test_a_huge_table_is_never_made():
    n = 15_000
    long = from_long({"person": range(n), "item": range(n), "answer": np.arange(n) % 2})
    with pytest.raises(LimitError, match="people × items"):
        long.to_wide()


@pytest.mark.parametrize(
    "design",
    [{}, {"sample_weight": "w"}, {"cluster": "school"}, {"cluster": "school", "strata": "zone"}],
)
def test_errors_by_item_are_near_those_of_the_full_matrix(design, monkeypatch, tmp_path):
    rng, long = np.random.default_rng(1), from_long(platform(2000, 150))
    people = pd.DataFrame({"age": rng.normal(40, 9, 2000), "w": rng.uniform(1, 3, 2000)})
    people = people.assign(school=np.arange(2000) // 4, zone=np.arange(2000) // 8)
    with warnings.catch_warnings(action="ignore"):
        model = MNLFA(mean="age", variance=None, dif=None).fit(long, people, **design)
    full, model.calibration_.known_uncertainty = model.parameters(), None
    monkeypatch.setattr(by_item, "_MOST_ITEMS", 0)
    monkeypatch.setattr(by_item, "MOST_IN_FULL", 0)
    found = model.parameters()
    # The full sandwich also adds up the noise between all pairs of items.
    assert_frame_equal(found[["se"]], full[["se"]], rtol=0.08 if design else 0.03)
    assert "each item's own block" in repr(model.summary())
    model.save(tmp_path / "model.json")
    assert_frame_equal(load(tmp_path / "model.json").parameters(), found)
    draws = score.plausible_values(model, long, people, n_draws=20, random_state=0)
    assert draws.std(axis=1).mean() == pytest.approx(model.score()["theta_se"].mean(), rel=0.05)
