"""Bifactor and testlet models: the reduced integral against the full one, and what users call."""

import json
from functools import cache

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from models.cases import draw, frame, people, quiet_fit, with_holes
from numpy.testing import assert_allclose

from latentscore import MNLFA, Bifactor, from_long, load, metrics, plot, score, simulate
from latentscore.engine.estep import adequate_sums, e_step, integrate
from latentscore.engine.information import information
from latentscore.engine.kernels.arrays import CURVATURE, GRADIENT
from latentscore.engine.layout import Layout
from latentscore.engine.peaks import point_estimates
from latentscore.engine.plan import Plan
from latentscore.engine.rules import Adaptive, Grid
from latentscore.exceptions import ConvergenceWarning, InputError, LimitError, NotIdentifiedError


def nested(types, n_groups, n=400, loose=0, missing=0.05, seed=0, sds=None):
    """Items take turns over the groups, and the last `loose` are in none. q0 has DIF by group."""
    rng = np.random.default_rng(seed)
    covariates, theta = people(rng, n), rng.normal(size=(n, 1 + n_groups))
    theta[:, 0] += 0.5 * (covariates["group"] - 0.5)
    groups, columns = {f"g{g}": [] for g in range(n_groups)}, []
    for j, item_type in enumerate(types):
        g, general = j % n_groups, rng.uniform(1, 2)
        own = rng.uniform(0.8, 1.4) if sds is None else general * sds[g]
        is_grouped = j < len(types) - loose
        groups[f"g{g}"] += [f"q{j}"] * is_grouped
        eta = general * theta[:, 0] + own * is_grouped * theta[:, 1 + g] + rng.normal(0, 0.4)
        eta += 1.2 * (j == 0) * covariates["group"].to_numpy()
        columns.append(
            draw(rng, {"3pl": "binary", "nominal": "gpcm"}.get(item_type, item_type), eta)
        )
    return with_holes(rng, frame(columns), missing), groups, covariates, theta


@cache
def small(kinds):
    """Near its top, with the general factor in the middle and every sort of effect."""
    types = np.resize(kinds.split(), 10).tolist()
    X, groups, covariates, _ = nested(types, 2, n=150, loose=2)
    factors = {"g0": groups["g0"], "general": list(X), "g1": groups["g1"]}
    options = {"mean": "age", "variance": "group", "dif": {"q0": "group", "q3": "age"}}
    model = MNLFA(item_type=dict(zip(X, types, strict=True)), factors=factors, **options)
    calibration = quiet_fit(model.set_params(max_iter=4, prior=None), X, covariates).calibration_
    core, runner = calibration.training.optimum.model, calibration.runner()
    reduced, full = Layout(core), Layout(core, Plan.of(core)._replace(reduces=False))
    assert (len(reduced.pieces), len(full.pieces)) == (2, 0)
    rule = adequate_sums(runner, core, reduced, calibration.training.optimum.rule, GRADIENT)[2]
    reach = np.full((1, 3), 7.5)
    everywhere = Adaptive.of(full, 4)
    if all(item.used for item in core.items):
        everywhere = Grid.covering(-reach, reach, np.full((1, 3), 0.4))
    return core, runner, (reduced, rule.finer().finer()), (full, everywhere)


KINDS = ["binary graded nominal", "normal", "graded normal count", "binary graded 3pl"]


@pytest.mark.parametrize("kinds", KINDS)
def test_the_reduced_integral_and_its_gradient_equal_the_full_ones(kinds):
    core, runner, *ways = small(kinds)
    reduced, full = (runner.total(e_step, core, *way, GRADIENT) for way in ways)
    assert reduced.loglik == pytest.approx(full.loglik, abs=1e-3)
    assert_allclose(reduced.gradient, full.gradient, atol=3e-3)
    assert abs(full.gradient).max() > 0.1


@pytest.mark.parametrize("kinds", KINDS)
def test_the_information_is_the_slope_of_the_gradient(kinds):
    core, runner, (layout, rule), _ = small(kinds)
    matrix = runner.total(information, core, layout, rule, False, True).matrix
    for step in 1e-4 * np.random.default_rng(0).normal(size=(2, len(matrix))):
        moved = (
            core.with_values(core.values + s * layout.parameters.spread(step)) for s in (-1, 1)
        )
        low, high = (runner.total(e_step, each, layout, rule, GRADIENT).gradient for each in moved)
        assert_allclose(matrix @ step * 1e4, (low - high) / 2e-4, atol=0.1)


@pytest.mark.parametrize("kinds", KINDS[:3])
def test_scores_and_their_errors_equal_those_in_all_dimensions(kinds):
    core, runner, (reduced, _), (full, rule) = small(kinds)
    block = runner.blocks[0]
    ours, theirs = (
        integrate(block, core, *way) for way in [(reduced, Adaptive.of(reduced, 3)), (full, rule)]
    )
    assert_allclose(ours.means, theirs.means, atol=1e-3)
    assert_allclose(ours.covariances[:, 0, 1], theirs.covariances[:, 0, 1], atol=1e-3)
    assert_allclose(ours.covariances, theirs.covariances, atol=0.01)
    for method in ("map", "wle", "ml"):
        ours, theirs = (
            point_estimates(block, core, each, 0, method, None) for each in (reduced, full)
        )
        finite = np.isfinite(theirs[0]).all(axis=1)
        assert finite.mean() > 0.5
        assert_allclose(ours[0], theirs[0], atol=1e-3)
        assert_allclose(ours[1][finite], theirs[1][finite], rtol=1e-3, atol=1e-4)


@pytest.mark.parametrize("testlet", [False, True])
def test_shared_tables_give_the_same_sums(testlet):
    types = np.resize(["binary", "graded", "nominal", "3pl", "gpcm"], 14).tolist()
    X, groups, _, _ = nested(types, 3, n=150, loose=2)
    model = Bifactor(groups, dict(zip(X, types, strict=True)), testlet, max_iter=3, prior=None)
    with pytest.warns(ConvergenceWarning):
        calibration = model.fit(X, sample_weight=np.linspace(0.5, 2, 150)).calibration_
    core, rule = calibration.training.optimum[:2]
    assert Plan.of(core).multiplies
    quick, plain = (
        calibration.runner().total(e_step, core, Layout(core, plan), rule, CURVATURE)
        for plan in (Plan.of(core), Plan.of(core)._replace(multiplies=False))
    )
    for name in ["loglik", "gradient", *["curvature"] * (not testlet)]:  # a testlet's is estimated
        assert_allclose(getattr(quick, name), getattr(plain, name), atol=1e-5)


def test_matches_mirt(shared):
    cases = json.loads((shared / "reference" / "breadth.json").read_text())
    case = next(case for case in cases if case["name"] == "ds14_bifactor")
    X = pd.read_csv(shared / "data" / "ds14.csv").iloc[:, 2:]
    groups = {name: list(X.filter(like=name)) for name in ("Si", "Na")}
    model = Bifactor(groups, reverse=["Si1", "Si3"], prior=None).fit(X)
    assert model.n_params_ == case["n_params"]
    assert model.loglik_ == pytest.approx(case["loglik"], abs=0.002)
    assert_allclose(model.item_parameters()["discrimination"], case["general_loading"], atol=0.02)
    assert_allclose(model.loadings_["theta"], case["standardised_general"], atol=0.003)


@cache
def passages():
    X, groups, _, theta = nested(["binary"] * 92, 30, n=500, loose=2, sds=[0.7] * 30)
    return quiet_fit(Bifactor(groups, testlet=True), X), X, theta


def test_thirty_testlets_are_recovered_with_honest_errors():
    model, _, theta = passages()
    assert model.converged_
    assert model.loglik_error_ <= 0.01
    assert np.diag(model.latent_cov_)[1:].mean() == pytest.approx(0.49, abs=0.08)
    scores = model.score()
    truth = (theta[:, 0] - theta[:, 0].mean()) / theta[:, 0].std()
    assert ((scores["theta"] - truth) / scores["theta_se"]).std() == pytest.approx(1, abs=0.1)


def test_plausible_values_have_the_posteriors_moments():
    model, X, _ = passages()
    copies, scores = X.iloc[[0] * 300], model.score(X[:1]).iloc[0]
    draws = score.plausible_values(model, copies, n_draws=4, draw_parameters=False, random_state=0)
    for name in model.get_feature_names_out():
        z = (draws.filter(like=f"{name}_").to_numpy() - scores[name]) / scores[f"{name}_se"]
        assert abs(z.mean()) < 4 / np.sqrt(z.size)
        assert z.std() == pytest.approx(1, abs=0.09)


def test_files_and_tables_keep_the_model(tmp_path):
    model, X, _ = passages()
    model.save(tmp_path / "model.json")
    twins = [load(tmp_path / "model.json"), MNLFA.from_parameters(model.parameters())]
    twins.append(Bifactor.from_parameters(model.parameters()))
    assert twins[-1].testlet
    for twin in twins:
        assert_allclose(twin.score(X[:9]), model.score(X[:9]), atol=1e-6)
    assert simulate.from_model(twins[0], 5, random_state=0).theta.shape == (5, 31)


def test_a_testlet_is_a_bifactor_model_with_proportional_loadings():
    X, groups, _, _ = nested(["graded"] * 12, 3, n=1000, sds=[0.6, 0.7, 1.0])
    testlet, free = Bifactor(groups, testlet=True).fit(X), Bifactor(groups).fit(X)
    assert free.n_params_ - testlet.n_params_ == 9
    assert 0 < free.loglik_ - testlet.loglik_ < 14
    rows = testlet.parameters().query("kind == 'log_variance'")
    assert rows["estimate"].iloc[0] == 0
    assert (abs(rows["estimate"][1:] - np.log([0.36, 0.49, 1])) < 3 * rows["se"][1:]).all()
    ratios = testlet.loadings_.loc[groups["g1"]].eval("g1 / theta")
    assert_allclose(ratios, np.sqrt(testlet.latent_cov_.loc["g1", "g1"]))
    with pytest.raises(InputError, match="only the prior tells the factors apart"):
        testlet.score(method="wle")
    assert (metrics.person_fit(testlet)["p_value"] < 0.05).mean() < 0.07
    assert metrics.item_fit(testlet)["p_value"][1:].min() > 0.001
    linked = Bifactor(groups, testlet=True, fixed=testlet).fit(X)
    assert linked.loglik_ == pytest.approx(testlet.loglik_, abs=0.02)
    assert linked.parameters().query("free")["se"].notna().all()


def test_mnlfa_takes_the_same_shortcut_and_finds_dif():
    X, groups, covariates, _ = nested(["graded"] * 15, 3, n=600)
    factors = {"theta": list(X)} | groups
    assert MNLFA(factors=factors).fit(X).loglik_ == pytest.approx(Bifactor(groups).fit(X).loglik_)
    model = MNLFA(factors=factors).fit(X, covariates)
    assert model.calibration_.scorer.layout.pieces
    assert set(zip(model.dif_["item"], model.dif_["term"], strict=True)) == {("q0", "group")}
    assert model.score(impact=False)["theta"].corr(model.score()["theta"]) > 0.98


def test_long_data_in_which_people_see_few_passages():
    X, groups, _, _ = nested(["graded"] * 60, 20, n=900, missing=0, sds=[0.7] * 20)
    passage, first = np.arange(60) % 20, np.arange(900)[:, None] % 20
    X = X.where((passage == first) | (passage == (first + 1) % 20))
    long = X.reset_index().melt("index").dropna()
    answers = from_long(long, person="index", item="variable", answer="value")
    wide, sparse = (quiet_fit(Bifactor(groups, "pcm"), each) for each in (X, answers))
    assert sparse.n_iter_ < 100  # although some variances run to 0
    assert sparse.loglik_ == pytest.approx(wide.loglik_, abs=0.01)
    assert_allclose(sparse.score().sort_index(), wide.score(), atol=0.01)


@pytest.mark.parametrize(
    ("groups", "error", "message"),
    [
        (None, InputError, "needs groups"),
        (["q0", "q1"], InputError, "groups must map each name to its items"),
        ({"a": ["q0", "q1", "q2"], "b": ["q2", "q3", "q4"]}, InputError, "'q2' is in the groups"),
        ({"a": ["q0", "q1", "q22"]}, InputError, "'q22'"),
        ({"theta": ["q0", "q1", "q2"]}, InputError, "Rename"),
        ({"a": ["q0", "q1", "q2"], "b": ["q3", "q4"]}, NotIdentifiedError, "'b'.*three items"),
        ({"a": ["q0", "q1", "q2"], "b": []}, NotIdentifiedError, "'b'"),
        ({"a": [f"q{j}" for j in range(8)]}, NotIdentifiedError, "items outside it"),
        ({k: ["q0"] for k in range(100)}, LimitError, "Too many groups"),
    ],
)
def test_refusals(groups, error, message):
    with pytest.raises(error, match=message):
        Bifactor(groups).fit(nested(["graded"] * 8, 2, n=100)[0])


def test_information_on_the_general_factor_is_net_of_the_groups():
    """For normal items it is λ' Σ⁻¹ λ, with Σ their covariance given the general factor."""
    X = simulate.questionnaire(400, correlation=0.6, random_state=0).X
    model = Bifactor({"a": X.columns[:5], "b": X.columns[5:10]}, "normal", True).fit(X)
    for items in (list(X), list(X.columns[[12, 0, 1, 7]])):
        table = model.item_parameters().loc[items]
        general, groups = table["discrimination_theta"], table.filter(regex="_[ab]$").to_numpy()
        residual = np.diag(table["residual_variance"])
        covariance = groups @ model.latent_cov_.to_numpy()[1:, 1:] @ groups.T + residual
        expected = general @ np.linalg.solve(covariance, general)
        assert metrics.information(model, 0, items=items).sum().sum() == pytest.approx(expected)
        drawn = plot.standard_error(model, items, ax=Figure().subplots()).lines[0].get_ydata()
        np.testing.assert_allclose(drawn, expected**-0.5)
        known = metrics.information(model, 0, items=items, at={"a": 0, "b": 0}).sum().sum()
        assert known == pytest.approx((general**2 / table["residual_variance"]).sum())
