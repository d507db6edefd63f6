"""Answers that chose later items are missing at random, but not completely so."""

import warnings
from functools import cache

import numpy as np
import pandas as pd
import pytest

from latentscore import MNLFA, Bifactor, GradedResponse, TwoPL, adaptive, metrics, simulate
from latentscore.exceptions import DataWarning, InputError

BANK = pd.DataFrame(
    {"discrimination": np.tile([1.2, 1.9, 1.5], 10), "difficulty": np.linspace(-1.8, 1.8, 30)}
).rename(index="q{}".format)


@cache
def adaptive_answers():
    theta, bank = np.random.default_rng(0).normal(size=20_000), TwoPL.from_parameters(BANK)
    X = adaptive.simulate(bank, theta, max_items=10, return_answers=True, random_state=1)[1]
    return X.loc[:, X.count() > 100].astype(float)


def in_two_stages(X):
    """Every third item is for everyone, and their sum decides which half of the rest follows."""
    first = np.arange(X.shape[1]) % 3 == 0
    sums, is_late = X.loc[:, first].sum(axis=1), np.arange(X.shape[1]) >= X.shape[1] / 2
    return X.where(first | np.equal.outer((sums > sums.median()).to_numpy(), is_late))


def test_a_true_bank_raises_no_alarm():
    X = adaptive_answers()
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        model = TwoPL(fixed=BANK.loc[X.columns]).fit(X)
    items, pairs = metrics.item_fit(model), metrics.q3(model)
    assert items["chi2"].sum() / items["df"].sum() == pytest.approx(1, abs=0.4)
    assert items.loc[items["n"] > 2000, "rmsd"].max() < 0.04
    assert pairs["q3_adjusted"].abs().max() < 0.2
    assert pairs["q3_adjusted"].isna().equals(pairs["n"] < 200)
    assert (metrics.person_fit(model)["p_value"] < 0.05).mean() < 0.05
    overall = metrics.overall_fit(model)
    assert overall["p_value"] > 0.001 and overall["srmsr"] < 0.03 and overall["cfi"] > 0.99


@pytest.mark.filterwarnings("ignore::latentscore.exceptions.AnchorWarning")
def test_a_wrong_key_is_still_found():
    X = adaptive_answers()
    with pytest.warns(DataWarning, match="High answers on 'q16' go"):
        TwoPL(fixed=BANK.loc[X.columns]).fit(X.assign(q16=1 - X["q16"]))


@pytest.mark.parametrize("cuts", [[0], [-1, 0, 1]])
def test_item_fit_has_its_size_in_two_stages(cuts):
    rng, fits = np.random.default_rng(0), []
    for _ in range(4):
        logits = 1.6 * rng.normal(size=(10_000, 1)) - np.linspace(-1.5, 1.5, 15)
        X = pd.DataFrame(np.digitize(logits + rng.logistic(size=logits.shape), cuts))
        fits.append(metrics.item_fit(GradedResponse().fit(in_two_stages(X))))
    items = pd.concat(fits)
    assert items["chi2"].sum() / items["df"].sum() == pytest.approx(1, abs=0.35)


def test_misfit_is_found_in_two_stages():
    rng = np.random.default_rng(0)
    sample = simulate.from_model(TwoPL.from_parameters(BANK), 10_000, random_state=rng)
    X = sample.X.astype(float)
    X["q27"] = X["q27"].mask(rng.random(len(X)) < 0.25, 1)
    X["q20"] = X["q20"].mask(rng.random(len(X)) < 0.5, X["q19"])
    model = TwoPL().fit(in_two_stages(X))
    items = metrics.item_fit(model)
    assert items.loc["q27", "p_value"] < 1e-4 and items["rmsd"].idxmax() in ("q27", "q19", "q20")
    assert metrics.q3(model).index[0] == ("q19", "q20")


def test_booklets_that_follow_covariates_or_clusters_keep_their_overall_test():
    rng, school = np.random.default_rng(0), np.arange(6000) // 150
    is_late, upper = np.arange(12) >= 6, school % 2

    def booklets(theta):
        X = pd.DataFrame(1.5 * theta[:, None] > rng.logistic(size=(6000, 12))) * 1
        return X.where((np.arange(12) % 3 == 0) | np.equal.outer(upper, is_late))

    X = booklets(upper + rng.normal(size=6000))
    by_grade = MNLFA(dif=None).fit(X, pd.DataFrame({"upper": upper}))
    assert metrics.overall_fit(by_grade)["p_value"] > 0.001
    assert metrics.item_fit(by_grade)["df"].min() > 2  # by groups, not by a cubic
    assert metrics.overall_fit(TwoPL().fit(X))["p_value"] > 0.001
    X = booklets(rng.normal(size=40)[school] + 0.3 * upper + rng.normal(size=6000))
    assert metrics.overall_fit(TwoPL().fit(X, cluster=school))["p_value"] > 0.001


def with_a_skip(n, rng, shared=0.0):
    """All answers, and those left if some who fail the first item skip the last four."""
    logits = 1.4 * rng.normal(size=(n, 1)) + shared * rng.normal(size=(n, 1)) * [
        0,
        1,
        0,
        0,
        1,
        0,
        0,
        0,
    ]
    X = pd.DataFrame(logits > rng.logistic(size=(n, 8)), dtype=float)
    return X, X.mask(np.outer((X[0] == 0) & (rng.random(n) < 0.25), np.arange(8) >= 4))


def test_the_overall_test_has_its_size_when_an_answer_makes_people_skip():
    rng = np.random.default_rng(0)
    fits = pd.DataFrame(
        metrics.overall_fit(TwoPL().fit(with_a_skip(3000, rng)[1])) for _ in range(12)
    )
    assert (fits["df"] == 20).all()
    assert fits["c2"].mean() == pytest.approx(20, abs=5.5)  # three standard errors


def test_the_item_that_makes_people_skip_still_fits():
    rng = np.random.default_rng(0)
    fits = pd.DataFrame(
        metrics.item_fit(TwoPL().fit(with_a_skip(3000, rng)[1])).loc[0] for _ in range(12)
    )
    assert (fits["chi2"] - fits["df"]).mean() < 1.8  # three standard errors
    assert fits["rmsd"].mean() < 0.015


def test_misfit_keeps_its_size_when_an_answer_makes_people_skip():
    tables = with_a_skip(20_000, np.random.default_rng(0), shared=1.5)
    whole, left = (metrics.overall_fit(TwoPL().fit(X))[["rmsea", "srmsr"]] for X in tables)
    np.testing.assert_allclose(left, whole, rtol=0.15)


def test_counted_rows_and_clusters_keep_their_meaning_when_people_skip():
    X = with_a_skip(3000, np.random.default_rng(0))[1]
    plain, table = metrics.overall_fit(TwoPL().fit(X)), X.value_counts(dropna=False).reset_index()
    counted = TwoPL(weight_type="frequency").fit(table, sample_weight="count")
    np.testing.assert_allclose(metrics.overall_fit(counted), plain, rtol=1e-3)
    rows = np.arange(3000).repeat(3)
    copied = metrics.overall_fit(TwoPL().fit(X.iloc[rows], cluster=rows // 20))
    assert copied["c2"] == pytest.approx(plain["c2"], rel=0.15)


def test_a_small_sample_is_tested_without_the_items_that_a_filter_question_hid():
    X = simulate.from_model(TwoPL.from_parameters(BANK), 700, random_state=0).X.astype(float)
    X.loc[X["q14"] == 1, ["q3", "q12"]] = np.nan
    with pytest.warns(DataWarning, match="leaves out 'q3', 'q12'"):
        found = metrics.overall_fit(TwoPL().fit(X))
    others = metrics.overall_fit(TwoPL().fit(X.dropna(axis=1)))
    np.testing.assert_allclose(found[["c2", "df", "srmsr"]], others[["c2", "df", "srmsr"]], 0.01)


def test_an_overall_test_that_cannot_allow_for_the_gaps_is_refused():
    sample = simulate.from_model(TwoPL.from_parameters(BANK), 1000, random_state=0)
    X = in_two_stages(sample.X.astype(float))
    with pytest.raises(InputError, match=r"C2 needs 1,\d+ people"):
        metrics.overall_fit(TwoPL().fit(X))
    with warnings.catch_warnings(action="ignore"):
        model = Bifactor(groups={k: list(X)[4 * k : 4 * k + 4] for k in range(3)}).fit(
            X.iloc[:, :12]
        )
    with pytest.raises(InputError, match="in a bifactor model"):
        metrics.overall_fit(model)
