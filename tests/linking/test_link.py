import json
import pickle
import warnings

import numpy as np
import pandas as pd
import pytest
from programme import TYPES, answers, bank, estimator, model_of, two_years

from latentscore import (
    MNLFA,
    GradedResponse,
    MultidimPCM,
    PartialCredit,
    RatingScale,
    ThreePL,
    TwoPL,
    linking,
    load,
    metrics,
    score,
    simulate,
)
from latentscore.exceptions import AnchorWarning, InputError
from latentscore.inference import by_item

METHODS = ["stocking_lord", "haebara", "mean_sigma", "mean_mean"]
pytestmark = pytest.mark.filterwarnings("error::latentscore.exceptions.AnchorWarning")


def quietly(new, old, **options):
    with warnings.catch_warnings(action="ignore", category=AnchorWarning):
        return linking.link(new, old, **options)


def drifted(found):
    return found.drift.index[found.drift["drifted"]].tolist()


def on_another_scale(table, slope, intercept):
    """The same items, for a θ with old θ = slope × θ + intercept."""
    new = table.copy()
    for name in table:
        if name.startswith(("discrimination", "loading", "slope_")):
            new[name] = table[name] * slope
        elif name.startswith(("difficulty", "threshold")):
            new[name] = (table[name] - intercept) / slope
        elif name.startswith("intercept"):
            own = name.replace("intercept_", "slope_").replace("intercept", "loading")
            new[name] = table[name] + table[own] * intercept
    return new


def test_constants_and_true_scores_equal_equateirts(shared):
    reference = json.loads((shared / "reference" / "linking.json").read_text())
    old, new = pd.DataFrame(reference["old"]), pd.DataFrame(reference["new"])
    for method, constants in reference["constants"].items():
        found = linking.link(new, old, method)
        assert {"slope": found.slope, "intercept": found.intercept} == pytest.approx(
            constants, abs=0.001
        )
    linked = linking.link(new, old).model
    table = linking.equate(ThreePL.from_parameters(old), None, None, to_model=linked)["equated"]
    expected = reference["true_score_on_new_form_by_old_score_after_stocking_lord"]
    assert {key: table[int(key)] for key in expected} == pytest.approx(expected, abs=0.002)


@pytest.mark.parametrize("item_type", TYPES)
def test_every_method_undoes_a_change_of_scale_and_sets_drift_aside(item_type):
    slope, shift = 1.0 if item_type == "pcm" else 1.3, np.r_[1.0, -1.0, np.zeros(6)]
    old = bank(item_type, 8)
    new = on_another_scale(bank(item_type, 8, shift=shift), slope, -0.6)
    for method in METHODS:
        with pytest.warns(AnchorWarning, match="'i0', 'i1'. They were set aside"):
            found = linking.link(new, old, method)
        assert (found.slope, found.intercept) == pytest.approx((slope, -0.6), abs=0.005)
    true_drift = shift / bank("pcm" if item_type == "pcm" else "binary", 8)["discrimination"]
    assert found.drift["drift"].to_numpy() == pytest.approx(true_drift, rel=0.12, abs=0.01)
    X = answers(old[2:], 20, np.random.default_rng(0))
    assert np.allclose(*(m.score(X, method="wle") for m in (found.model, model_of(old))), atol=0.01)


@pytest.mark.parametrize(("slope", "intercept"), [(-0.8, 0.3), (100, 500), (0.01, -5)])
def test_a_scale_that_is_turned_round_or_far_away(slope, intercept):
    new = bank("binary", 6)
    old = on_another_scale(new, 1 / slope, -intercept / slope)
    for method in METHODS:
        found = linking.link(new, old, method)
        assert (found.slope, found.intercept) == pytest.approx((slope, intercept), rel=1e-5)


def test_three_drifted_anchors_of_ten_leave_no_bias_and_the_error_matches_the_spread():
    rng, found = np.random.default_rng(0), []
    first = model_of(bank("binary", 14)[:-2])
    second = model_of(bank("binary", 14, shift=np.isin(range(14), [2, 3, 4]))[2:])
    for _ in range(40):
        old = TwoPL().fit(simulate.from_model(first, 1000, random_state=rng).X)
        X = simulate.from_model(second, theta=rng.normal(0.4, 1.2, 1000), random_state=rng).X
        found.append(quietly(TwoPL().fit(X), old))
    assert np.mean([drifted(each) == ["i2", "i3", "i4"] for each in found]) > 0.85
    for name, truth in {"intercept": 0.4, "slope": 1.2}.items():
        values, errors = ([getattr(each, name + end) for each in found] for end in ("", "_se"))
        assert np.mean(values) == pytest.approx(truth, abs=0.04)
        assert np.mean(errors) == pytest.approx(np.std(values, ddof=1), rel=0.25)
    kept = linking.link(TwoPL().fit(X), old, drop_drifted=False)
    assert kept.intercept < found[-1].intercept - 0.15 and drifted(kept) == drifted(found[-1])


def test_the_error_of_two_banks_is_the_spread_over_sets_of_anchors():
    rng, old = np.random.default_rng(0), model_of(bank("binary", 12))
    found = [
        quietly(model_of(bank("binary", 12, shift=rng.normal(0, 0.1, 12))), old) for _ in range(40)
    ]
    spread = np.std([each.intercept for each in found], ddof=1)
    assert np.mean([each.intercept_se for each in found]) == pytest.approx(spread, rel=0.25)


@pytest.mark.parametrize(
    ("item_type", "n", "design", "expected"),
    [
        ("binary", 150, {}, []),
        ("binary", 2000, {"n_anchors": 1}, []),
        ("binary", 2000, {"n_anchors": 3, "shift": [1]}, ["i6"]),
        ("binary", 2000, {"shift": [1, -1, 0.8, -0.8]}, ["i6", "i7", "i8", "i9"]),
        ("binary", 4000, {"stretch": [0.5, 2]}, ["i6", "i7"]),
        ("binary", 2000, {"stretch": [-1]}, ["i6"]),
        ("binary", 50_000, {"shift": [0.1, -0.1, 0.15, -0.05, 0.6]}, ["i10"]),
        ("3pl", 3000, {"shift": [1, 1, 1]}, ["i6", "i7", "i8"]),
        ("graded", 1500, {"n_anchors": 5, "shift": [-0.8]}, ["i6"]),
    ],
)
@pytest.mark.filterwarnings("ignore::latentscore.exceptions.DataWarning")
def test_drift_in_other_designs(item_type, n, design, expected):
    old, X, table = two_years(item_type, n, np.random.default_rng(0), **design)
    found = quietly(estimator(table).fit(X), old)
    assert drifted(found) == expected
    assert abs(found.intercept - 0.4) < 3 * found.intercept_se


@pytest.mark.parametrize("n_items", [2, 10])
def test_an_even_split_blames_neither_side(n_items):
    new = bank("binary", n_items, shift=1.5 * (np.arange(n_items) % 2))
    with pytest.warns(AnchorWarning, match="none can be singled out"):
        found = linking.link(new, bank("binary", n_items))
    assert not drifted(found) and found.intercept_se > 0.1


def test_the_linked_model_is_the_new_one_on_the_old_scale(tmp_path):
    rng = np.random.default_rng(0)
    old, X, _ = two_years("graded", 600, rng, n_anchors=5, n_own=2)
    people = pd.DataFrame({"site": rng.choice(["a", "b"], 600)})
    new = MNLFA(mean="site", variance=None, dif={"i8": "site"}).fit(X, people)
    before, found = new.score(), linking.link(new, old)
    expected = before * found.slope + [found.intercept, 0]
    found.model.save(tmp_path / "linked.json")
    assert new.score().equals(before)
    for model in (
        found.model,
        load(tmp_path / "linked.json"),
        pickle.loads(pickle.dumps(found)).model,
    ):
        assert np.allclose(model.score(X, people), expected, atol=1e-5)
        assert "linked" in model.summary().facts["Scale"]
    own = "kind == 'loading' and item == 'i7'"  # which is no anchor
    there, here = (m.parameters().query(own).iloc[0] for m in (found.model, new))
    assert there["se"] / there["estimate"] > here["se"] / here["estimate"]
    there, here = (metrics.group_means(m, people["site"]) for m in (found.model, new))
    assert np.allclose(there["theta"], here["theta"] * found.slope + found.intercept, atol=1e-4)
    expected = np.hypot(here["theta_se"] * found.slope, found.intercept_se)
    assert np.allclose(there["theta_se"], expected, rtol=0.05)
    tables = [
        score.sum_score_table(m, items=found.drift.index)["theta"] for m in (found.model, old)
    ]
    assert np.allclose(*tables, atol=0.1)


def test_rasch_models_keep_their_unit_and_tables_need_only_the_values():
    old, X, _ = two_years("pcm", 800, np.random.default_rng(0), n_anchors=5, n_own=2)
    table = old.item_parameters().filter(like="threshold")
    for new in (PartialCredit().fit(X), RatingScale().fit(X)):
        found = linking.link(new, old)
        assert (found.slope, found.slope_se) == (1, 0)
        assert linking.link(new, table).intercept == pytest.approx(found.intercept, abs=0.01)
    graded = bank("graded", 5)
    bare = graded.drop(columns=["item_type", "scale"])
    assert linking.link(model_of(graded), bare).slope == pytest.approx(1)


@pytest.mark.filterwarnings("ignore:Nobody answered")
def test_a_category_that_one_sample_lacks_and_unlike_types():
    rng = np.random.default_rng(0)
    old, X, _ = two_years("graded", 2000, rng, n_anchors=6, n_own=2)
    X = X.assign(i2=X["i2"].clip(upper=3), i3=X["i3"].clip(lower=2))
    for new in (GradedResponse(categories=[1, 2, 3, 4]), MNLFA(item_type="gpcm")):
        new.fit(X)
        for method in ("haebara", "mean_sigma"):
            found = linking.link(new, old, method)
            assert (found.slope, found.intercept) == pytest.approx((1.2, 0.4), abs=0.12)


def test_refusals():
    old = bank("binary", 4)
    styles = MultidimPCM(styles=["ers"]).fit(simulate.response_styles(200, 6, random_state=0).X)
    for message, call in {
        "share no item": lambda: linking.link(old.add_prefix("x", axis=0), old),
        "one dimension": lambda: linking.link(styles, old),
        "anchors names 'i9'": lambda: linking.link(old, old, anchors=["i0", "i9"]),
        "different difficulties": lambda: linking.link(old, old, "mean_sigma", anchors="i0"),
        "is ordinal in the old": lambda: linking.link(bank("normal", 4), old),
        "method must be": lambda: linking.link(old, old, "mean"),
    }.items():
        with pytest.raises(InputError, match=message):
            call()


def test_errors_by_item_move_to_the_old_scale(monkeypatch):
    rng, known = np.random.default_rng(0), bank("graded", 8)
    old, X = model_of(known), answers(known, 1500, rng, 0.8, 1.4)
    expected = quietly(GradedResponse().fit(X), old).model.parameters()["se"]
    monkeypatch.setattr(by_item, "_MOST_ITEMS", 0)
    monkeypatch.setattr(by_item, "MOST_IN_FULL", 0)
    linked = quietly(GradedResponse().fit(X), old).model
    carried = linked.parameters()["se"]
    assert np.allclose(carried, expected, rtol=0.15, equal_nan=True)
