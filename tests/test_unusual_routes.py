"""Routes that few analyses take, each checked against a second one."""

import numpy as np
import pandas as pd
import pytest
from matplotlib.dates import date2num
from matplotlib.figure import Figure
from models import exam_cases
from models.cases import Case, estimates_and_errors, quiet_fit, split, survey
from numpy.testing import assert_allclose
from programme import bank, model_of

from latentscore import MNLFA, Bifactor, PartialCredit, TwoPL, adaptive, metrics, plot, simulate
from latentscore.data import coded
from latentscore.engine.backends import runner, threads
from latentscore.inference import by_item
from latentscore.inference.replicates import _root

WIDE = pd.DataFrame([{"kind": "mean", "estimate": 1.0}, {"kind": "log_variance", "estimate": 1.0}])


def test_default_values_of_theta_follow_the_population():
    table = model_of(bank("binary", 20)).parameters().dropna(subset="item")
    model, sd = model_of(pd.concat([table, WIDE.assign(term="1")])), np.exp(0.5)
    assert_allclose(metrics.information(model).index, 1 + sd * np.linspace(-4, 4, 81))
    default, stated, narrow = (
        adaptive.short_form(model, 5, theta, objective="minimum")
        for theta in (None, 1 + sd * np.arange(-2, 3), np.arange(-2, 3))
    )
    assert default == stated != narrow


def test_lists_get_the_quasi_random_points_of_tables(monkeypatch):
    X = survey(["graded"] * 12, 40, missing=0.3)[0]
    estimator = MNLFA(factors=split(X, 4), max_iter=1)
    in_a_table = quiet_fit(estimator, X).score_samples()
    monkeypatch.setattr(coded, "_CELLS_FOR_AN_ANSWER", 0)
    model = quiet_fit(estimator, X)
    assert isinstance(model.calibration_.sample().answers, coded.Listed)
    assert_allclose(model.score_samples(), in_a_table, atol=1e-8)


def test_a_bifactor_model_with_guessing_and_a_measurement():
    types = ["3pl"] * 6 + ["normal"]
    X = exam_cases.exam(types, 40)[0]
    groups = {"a": list(X)[:3], "b": list(X)[3:6]}
    model = quiet_fit(Bifactor(groups, dict(zip(X, types, strict=True)), max_iter=1), X)
    slow = Case(model, X, None).reference().people(np.arange(8))
    assert_allclose(model.score_samples()[:8], slow.marginal(), atol=2e-3)
    assert_allclose(estimates_and_errors(model, rows=slice(8)), slow.scores("eap"), atol=2e-3)


def test_the_summary_puts_many_groups_in_one_column():
    X = survey(["graded"] * 25, 200)[0]
    groups = {f"g{g}": list(X)[3 * g :][:3] for g in range(8)}
    model = quiet_fit(Bifactor(groups, max_iter=3), X)
    (table,) = (own for name, own in model.summary().tables.items() if "loadings" in name)
    assert table["group"].tolist() == [*np.repeat(list(groups), 3), ""]
    shown = table[["theta", "on the group"]][:24].map(lambda cell: float(cell.split()[0]))
    loadings = model.loadings_[:24]
    assert_allclose(shown.T, [loadings["theta"], loadings[list(groups)].sum(axis=1)], atol=0.0051)


def in_two_blocks(monkeypatch):
    blocks = runner.fitting_blocks
    monkeypatch.setattr(runner, "fitting_blocks", lambda *given: blocks(*given)[0].halves())


@pytest.mark.parametrize("design", [{}, {"cluster": np.arange(400) % 50}])
def test_errors_by_item_add_up_over_blocks(design, monkeypatch):
    X = survey(["binary"] * 12, 400)[0]
    monkeypatch.setattr(by_item, "_MOST_ITEMS", 0)
    monkeypatch.setattr(by_item, "MOST_IN_FULL", 0)
    whole = TwoPL().fit(X, **design).parameters()["se"]
    in_two_blocks(monkeypatch)
    model = TwoPL().fit(X, **design)
    assert "each item's own block" in repr(model.summary())
    assert len(model.calibration_.runner().blocks) == 2
    assert_allclose(model.parameters()["se"], whole, rtol=1e-4)


def test_errors_within_strata_add_up_over_blocks(monkeypatch):
    X, design = survey(["binary"] * 6, 400)[0], {"strata": np.arange(400) % 3}
    whole = TwoPL().fit(X, **design).parameters()["se"]
    in_two_blocks(monkeypatch)
    model = TwoPL().fit(X, **design)
    assert len(model.calibration_.runner().blocks) == 2
    assert_allclose(model.parameters()["se"], whole, rtol=1e-4)


def test_a_replicate_steps_back_from_impossible_values():
    def step_at(x):
        return np.full(1, np.nan) if x[0] > 1.5 else 2 * (1 - x)

    assert _root(step_at, step_at(np.zeros(1))) == pytest.approx([1])


@pytest.mark.parametrize("kind", ["dates", "labels", "uneven"])
def test_trajectories_over_other_kinds_of_time(kind):
    sample = simulate.repeated_measures(n=60, random_state=0)
    time = sample.covariates["time"].to_numpy(int)
    dates = pd.date_range("2020-01-01", periods=4, freq="YS")
    uneven = time + np.linspace(0, 0.5, len(time))
    column, places = {
        "dates": (dates[time], date2num(dates)[time]),
        "labels": (pd.Categorical.from_codes(time, list("dcba")), time),
        "uneven": (uneven, uneven),
    }[kind]
    covariates = sample.covariates.assign(when=column)
    model = MNLFA(mean="time", variance=None, dif=None, random="1 | id").fit(sample.X, covariates)
    ax = Figure().subplots()
    plot.trajectories(model, "when", sample.X, covariates, groups=[5], ax=ax)
    *_, mean, chosen = ax.lines
    assert_allclose(chosen.get_xydata().T, [places[20:24], model.score()["theta"][20:24]])
    intercept, slope = model.parameters().query("kind == 'mean'")["estimate"]
    expected = [places.mean(), intercept + slope * time.mean()]
    assert_allclose(mean.get_xydata().mean(axis=0), expected, atol=1e-9)
    if kind == "labels":
        assert [tick.get_text() for tick in ax.get_xticklabels()] == list("dcba")


def test_a_model_with_a_value_of_its_own_is_not_nested():
    X = survey(["binary"] * 6)[0]
    known = pd.DataFrame({"discrimination": 2.0, "difficulty": [0.0, 0.5]}, ["q0", "q1"])
    fits = {"rasch": PartialCredit(), "held": TwoPL(fixed=known), "free": TwoPL()}
    table = metrics.compare({name: quiet_fit(model, X) for name, model in fits.items()})
    assert pd.isna(table.loc["held", "p_value"])
    assert table.loc["free", "p_value"] >= 0


def test_a_group_may_come_as_a_table_of_one_column():
    X, people = survey(["binary"] * 6)
    expected = metrics.mantel_haenszel(X, people["group"])
    for group in (people[["group"]], people[["group"]].to_numpy()):
        pd.testing.assert_frame_equal(metrics.mantel_haenszel(X, group), expected)


def test_the_number_of_threads(monkeypatch):
    monkeypatch.setattr(threads, "_n_cores", lambda: 8)
    monkeypatch.setenv("OMP_NUM_THREADS", "3")
    assert [threads._n_threads(n_jobs) for n_jobs in (None, 5, -1, -2, -99)] == [3, 5, 8, 7, 1]
    monkeypatch.delenv("OMP_NUM_THREADS")
    assert threads._n_threads(None) == 8
