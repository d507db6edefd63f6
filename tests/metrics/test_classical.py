"""The classical statistics, against R's psych 2.6 and stats, and against slow formulas."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal

from latentscore.exceptions import DataWarning, InputError
from latentscore.metrics.classical import alpha, distractors, item_analysis, mantel_haenszel

ITEMS = [f"q{j}" for j in range(1, 7)]


def people(n=600):
    rng = np.random.RandomState(0)  # its stream never changes
    group = np.where(np.arange(n) % 3, "a", "b")
    latent = 1.5 * rng.normal(size=(n, 1)) + rng.logistic(size=(n, 6)) + np.linspace(-1, 1, 6)
    latent[:, 0] -= 1.4 * (group == "b")
    ratings = pd.DataFrame(np.digitize(latent, [-1.5, 0, 1.5]) + 1.0, columns=ITEMS)
    ratings["q2"] = 5 - ratings["q2"]
    binary = pd.DataFrame((latent > 0) * 1, columns=ITEMS)
    wrong = rng.choice(list("BCD"), (n, 6))
    options = pd.DataFrame(np.where(binary, "A", wrong), columns=ITEMS)
    return ratings.mask(rng.uniform(size=(n, 6)) < 0.1), binary, options, group


RATINGS, BINARY, OPTIONS, GROUP = people()
KEY = dict.fromkeys(ITEMS, "A")


def test_alpha_and_item_statistics_equal_psych():
    assert alpha(RATINGS, reverse="q2") == pytest.approx(0.7545751469)
    table = item_analysis(RATINGS, reverse="q2").iloc[:3]
    expected = [
        [525, 1.851428571, 1.045173776, 0.6876836354, 0.5231612345, 0.7116459747],
        [545, 2.148623853, 1.083771896, 0.6789295800, 0.5068338002, 0.7156922391],
        [543, 2.375690608, 1.122858040, 0.6825570987, 0.4784004105, 0.7236715267],
    ]
    assert_allclose(table, expected, rtol=1e-8)


def test_a_real_exam_equals_psych(shared):
    X = pd.read_csv(shared / "data" / "icar_options.csv")
    key = [4, 4, 4, 6, 6, 3, 4, 4, 5, 2, 2, 4, 3, 2, 6, 7]
    assert alpha(X, key, missing_values=0) == pytest.approx(0.829241401)
    table = item_analysis(X, key, missing_values=0)
    assert_allclose(table["item_rest_r"][:3], [0.4952458854, 0.4053378033, 0.4902606375])
    assert table["better_option"].isna().all()


def test_mantel_haenszel_equals_r():
    table = mantel_haenszel(BINARY, GROUP)
    found = np.transpose([table["chi2"], table["odds_ratio"], table["delta_se"] / 2.35])
    expected = [
        [10.07413522, 2.571058491, 0.2874831097],
        [4.198680441e-05, 1.027408216, 0.2262217021],
        [6.70011552, 0.5539613392, 0.2218210655],
    ]
    assert_allclose(found[:3], expected, rtol=1e-7)
    assert "".join(table["ets_class"]) == "CABAAA"
    named = mantel_haenszel(OPTIONS.assign(g=GROUP), "g", KEY, reference="b")
    assert_allclose(named["delta"], -table["delta"])


def test_mantels_test_is_the_trend_within_totals():
    X = RATINGS.dropna().assign(q2=lambda d: 5 - d["q2"])
    data = pd.DataFrame({"y": X["q1"], "focal": GROUP[X.index] == "b"})
    strata = [part for _, part in data.groupby(X.sum(axis=1)) if len(part) > 1]
    apart = sum(part.cov().iloc[0, 1] * (len(part) - 1) for part in strata)
    variance = sum(part.var().prod() * (len(part) - 1) for part in strata)
    table = mantel_haenszel(X, data["focal"].iloc[::-1])
    assert table.loc["q1", "chi2"] == pytest.approx(apart**2 / variance)
    assert table.loc["q1", "effect_size"] < -0.17


def test_each_level_is_compared_with_the_reference():
    group = pd.Series(GROUP).mask(np.arange(600) % 6 == 1, "c").mask(np.arange(600) < 20)
    table, pair = mantel_haenszel(BINARY, group), group.isin(["a", "c"])
    assert_frame_equal(table[table["focal"] == "c"], mantel_haenszel(BINARY[pair], group[pair]))


@pytest.mark.parametrize("function", [item_analysis, distractors, mantel_haenszel])
def test_weights(function):
    X, weights = OPTIONS.mask(RATINGS.isna()).assign(g=GROUP), np.arange(600) % 4
    options = {"key": KEY} | ({"group": "g"} if function is mantel_haenszel else {"items": ITEMS})
    repeated = function(X.loc[X.index.repeat(weights)], **options)
    counted = function(X, sample_weight=weights, weight_type="frequency", **options)
    assert_frame_equal(counted, repeated)
    assert_frame_equal(function(X, sample_weight=[7] * 600, **options), function(X, **options))


def test_distractors_are_correlations_with_the_rest():
    table = distractors(OPTIONS, KEY, categories=list("ABCDE")).set_index(["item", "option"])
    rest, chose = BINARY.iloc[:, 1:].mean(axis=1), OPTIONS["q1"] == "C"
    expected = [chose.sum(), chose.mean(), rest[chose].mean(), rest.corr(chose)]
    assert_allclose(table.loc[("q1", "C")]["n":"rest_r"].astype(float), expected)
    assert table.loc[("q1", "E"), "n"] == 0
    assert table.index[table["is_key"]].tolist() == list(KEY.items())


def test_a_wrong_key_is_named_with_the_better_option():
    with pytest.warns(DataWarning, match="'A' on 'q3'"):
        table = item_analysis(OPTIONS, KEY | {"q3": "C"})
    assert table["better_option"].dropna().to_dict() == {"q3": "A"}


def test_items_that_never_meet_or_never_vary():
    booklets = BINARY.astype(float).assign(easy=1)
    booklets.iloc[:300, 0] = booklets.iloc[300:, 5] = np.nan
    table = item_analysis(booklets)
    assert_allclose(table["item_rest_r"][:6], item_analysis(BINARY)["item_rest_r"], atol=0.1)
    assert table.loc["easy", ["mean", "sd"]].tolist() == [1, 0]
    assert alpha(booklets) == pytest.approx(alpha(BINARY), abs=0.03)
    with pytest.raises(InputError, match="two items"):
        alpha(BINARY[["q1"]])


def test_alpha_of_measurements():
    X = np.random.default_rng(0).normal(size=(200, 5)).cumsum(axis=1)
    expected = 5 / 4 * (1 - X.var(axis=0).sum() / X.sum(axis=1).var())
    assert alpha(X, item_type="normal") == pytest.approx(expected)
