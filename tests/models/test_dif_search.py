"""The automatic search finds the DIF that was planted, and no other."""

import numpy as np
import pandas as pd
import pytest
from models.cases import TYPES, draw, frame, people, survey
from numpy.testing import assert_allclose

from latentscore import MNLFA
from latentscore.exceptions import AnchorWarning


def found(model):
    return set(zip(model.dif_["item"], model.dif_["term"], strict=True))


def planted(shifts, n=2000, n_items=8, item_type="graded", seed=0):
    """`shifts(age, group, theta)` maps an item's number to what DIF adds to its predictor."""
    rng = np.random.default_rng(seed)
    covariates = people(rng, n)
    age, group = covariates.to_numpy().T
    theta = rng.normal(size=n) + 0.5 * (group - 0.5)
    added = shifts(age - 1, group, theta)
    X = frame([draw(rng, item_type, 1.3 * theta + added.get(j, 0)) for j in range(n_items)])
    return X, covariates


def two_items(age, group, theta):
    return {1: 0.9 * group, 4: -0.4 * age}


@pytest.mark.parametrize("item_type", TYPES)
def test_planted_dif(item_type):
    X, covariates = planted(two_items, 1500, item_type=item_type)
    model = MNLFA(item_type=item_type).fit(X, covariates)
    # Each of the 14 other pairs has a chance of up to 3% to be flagged.
    truth = {("q1", "group"), ("q4", "age")}
    assert found(model) >= truth and len(found(model) - truth) <= 1
    assert set(model.item_parameters()["item_type"]) == {item_type}
    stated = MNLFA(**model.spec_).fit(X, covariates)
    assert_allclose(model.score(), stated.score(), atol=1e-3)


@pytest.mark.parametrize("item_type", TYPES)
def test_impact_alone_is_rarely_taken_for_dif(item_type):
    samples = [survey([item_type] * 8, 1000, dif=0, seed=seed) for seed in range(8)]
    flagged = [MNLFA(item_type=item_type).fit(*sample).dif_["item"].nunique() for sample in samples]
    assert np.mean(flagged) <= 0.5


def test_loading_dif_brings_its_intercept_effect():
    X, covariates = planted(lambda age, group, theta: {2: -0.9 * group * theta})
    effects = MNLFA().fit(X, covariates).dif_
    assert set(effects["item"]) == {"q2"}
    assert set(effects.query("term == 'group'")["kind"]) == {"loading", "intercept"}
    assert "loading" not in set(MNLFA(loading_dif=None).fit(X, covariates).dif_["kind"])


def test_anchors_and_candidates_are_honoured():
    X, covariates = planted(two_items)
    assert "q1" not in set(MNLFA(anchors=["q1"]).fit(X, covariates).dif_["item"])
    assert found(MNLFA(dif_candidates="age").fit(X, covariates)) == {("q4", "age")}


def test_an_interaction_brings_its_main_effects():
    X, covariates = planted(lambda age, group, theta: {3: 0.8 * age * (group - 0.5)})
    model = MNLFA(mean="age * group", dif_candidates="age * group").fit(X, covariates)
    assert found(model) == {("q3", "age"), ("q3", "group"), ("q3", "age:group")}


def test_threshold_dif():
    X, covariates = planted(lambda *_: {}, item_type="gpcm")
    squeezed = (covariates["group"] == 1) & (X.index % 2 == 0)
    X.loc[squeezed, "q5"] = 1
    assert found(MNLFA(item_type="gpcm", threshold_dif=True).fit(X, covariates)) == {
        ("q5", "group")
    }


def test_booklets():
    X, covariates = planted(two_items, 3000, 10)
    X.loc[covariates["group"] == 0, ["q6", "q7"]] = np.nan
    X.loc[covariates["group"] == 1, ["q8", "q9"]] = np.nan
    assert found(MNLFA().fit(X, covariates)) == {("q1", "group"), ("q4", "age")}


def test_weights():
    X, covariates = planted(two_items, 1000)
    weights = np.random.default_rng(0).integers(1, 4, len(X))
    small, large = (MNLFA().fit(X, covariates, sample_weight=weights * f) for f in (1e-3, 1e3))
    assert found(small) == found(large) >= {("q1", "group"), ("q4", "age")}
    counted = MNLFA(weight_type="frequency").fit(X, covariates, sample_weight=weights)
    rows = np.repeat(X.index, weights)
    repeated = MNLFA().fit(*(each.loc[rows].reset_index(drop=True) for each in (X, covariates)))
    assert found(counted) == found(repeated)
    assert counted.loglik_ == pytest.approx(repeated.loglik_, abs=0.01)


def test_copies_of_a_row_in_one_cluster_are_no_new_evidence():
    X, covariates = planted(lambda age, group, theta: {1: 1.5 * group}, 500)
    rows = np.repeat(X.index, 8)
    copies = [each.loc[rows].reset_index(drop=True) for each in (X, covariates)]
    assert found(MNLFA().fit(*copies, cluster=rows.to_numpy())) == {("q1", "group")}


def test_two_equally_good_sets_of_anchors_warn():
    X, covariates = planted(lambda age, group, theta: dict.fromkeys(range(3), 1.2 * group), 800, 6)
    # Swapping the halves and the groups gives the same data, so neither half can be preferred.
    swapped = X.set_axis([*X.columns[3:], *X.columns[:3]], axis=1)
    X = pd.concat([X, swapped], ignore_index=True)
    group = pd.concat([covariates["group"], 1 - covariates["group"]], ignore_index=True)
    with pytest.warns(AnchorWarning, match="anchors"):
        MNLFA().fit(X, group.to_frame())


def options_in_sites(moved, n=4000, seed=0):
    """Ten items with the right option 3. In site c, `moved` is added to the first one's logits."""
    rng = np.random.default_rng(seed)
    sites = np.resize(list("abcd"), n)
    theta = rng.normal(0.6 * (sites == "c") - 0.4 * (sites == "b"))
    logits = theta[:, None, None] * rng.normal([0, 0.3, 0.6, 1.7], 0.2, (10, 4))
    logits += rng.normal([-0.8, 0, 0, 0.8], 0.2, (10, 4))
    logits[sites == "c", 0] += moved(theta[sites == "c", None])
    X = pd.DataFrame((logits + rng.gumbel(size=logits.shape)).argmax(axis=2)).add_prefix("q")
    return X, pd.DataFrame({"site": sites})


@pytest.mark.parametrize(
    ("moved", "found"),
    [
        (lambda theta: 0, set()),
        (lambda theta: [0, 0.55, -1.3, 0], {"intercept"}),
        (lambda theta: [1.0, -0.6, -0.6, 0], {"intercept"}),
        (lambda theta: (theta - 0.6) * [0, 1, -1, 0], {"intercept", "loading"}),
    ],
)
def test_one_level_prefers_other_wrong_options(moved, found):
    X, people = options_in_sites(moved)
    dif = MNLFA(item_type="nominal", key=dict.fromkeys(X, 3)).fit(X, people).dif_
    assert set(dif["kind"]) == found
    assert set(zip(dif["item"], dif["term"], strict=True)) <= {("q0", "site[c]")}
