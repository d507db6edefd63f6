"""Shortcuts that only many rows, or a grid in three dimensions, bring about."""

from dataclasses import replace

import numpy as np
import pytest
from models.cases import quiet_fit, survey
from numba import typeof
from numpy.testing import assert_allclose

from latentscore import MNLFA, IRTree, MixedPCM, PartialCredit, TwoPL
from latentscore.engine.booklets import long_booklets
from latentscore.engine.estep import e_step, integrate
from latentscore.engine.information import information
from latentscore.engine.kernels.arrays import CURVATURE
from latentscore.engine.layout import Layout
from latentscore.engine.rules import Adaptive, Grid, Lean
from latentscore.engine.sweeps import job_for
from latentscore.fit import problem


def parts_of(fitted):
    calibration = fitted.calibration_
    optimum = calibration.training.optimum
    return calibration.runner().blocks[0], optimum.model, Layout(optimum.model), optimum.rule


def assert_same_sums(sums, block, out, tolerance):
    assert sums.loglik == pytest.approx(block.rows.weights @ out.loglik, abs=tolerance)
    assert_allclose(sums.gradient, out.gradient, atol=tolerance)
    assert_allclose(sums.curvature, out.curvature, atol=10 * tolerance)
    assert np.abs(out.gradient).max() > 0.1


@pytest.mark.parametrize(
    ("estimator", "item_type", "n_items"),
    [
        (TwoPL(max_iter=1), "binary", 13),
        (PartialCredit(max_iter=1), "pcm", 5),
        (MixedPCM(n_classes=2, max_iter=1), "pcm", 5),
    ],
)
def test_bundles_and_condensed_cells_give_the_sums_of_single_answers(estimator, item_type, n_items):
    X = survey([item_type] * n_items, 900, missing=0.02)[0]
    block, model, layout, rule = parts_of(quiet_fit(estimator, X, None))
    assert block.bundled and (item_type == "binary" or 2 * block.n_cells < len(X))
    arguments = block, model, layout, rule.nodes(block, model, layout), CURVATURE
    bundles = block.bundled.for_classes(model.n_classes)
    assert typeof(job_for(*arguments, bundles)) == typeof(job_for(*arguments))  # one compilation
    plain = integrate(block, model, layout, rule, CURVATURE)
    assert_same_sums(e_step(block, model, layout, rule, CURVATURE), block, plain, 1e-5)


def three_traits(item_type, n, **options):
    X, covariates = survey([item_type] * 9, n, n_factors=3)
    factors = {f"f{k}": list(X)[k::3] for k in range(3)}
    dif = {"q1": "group"} if n >= 1000 else None
    stated = {"mean": "group", "variance": None, "dif": dif}
    return quiet_fit(
        MNLFA(item_type=item_type, factors=factors, **stated, **options), X, covariates
    )


@pytest.mark.parametrize(
    "fit",
    [
        lambda: three_traits("graded", 1000, max_iter=1),
        lambda: three_traits("gpcm", 100, max_iter=1),
        lambda: quiet_fit(IRTree(max_iter=1), survey(["graded"] * 6, 100, n_categories=5)[0], None),
    ],
)
def test_parts_on_a_grids_margins_give_the_sums_of_whole_tables(fit):
    block, model, layout, rule = parts_of(fit())
    assert isinstance(rule, Lean) and len(rule.shape) == 3
    shared = Layout(model, layout.plan._replace(shares_grid=True))
    whole = integrate(block, model, shared, Grid(rule.low, rule.spacing, rule.shape), CURVATURE)
    assert_same_sums(e_step(block, model, layout, rule, CURVATURE), block, whole, 1e-3)


def test_a_grid_in_three_dimensions_agrees_with_the_finest_centred_rule():
    fitted = three_traits("graded", 300)
    _, model, layout, rule = parts_of(fitted)
    centred = fitted.calibration_.runner().total(e_step, model, layout, Adaptive(3, 4), CURVATURE)
    assert isinstance(rule, Lean)
    assert fitted.loglik_ == pytest.approx(centred.loglik, abs=0.002)
    errors = (2 * centred.curvature[layout.parameters.tracked_tiles.diagonal]) ** -0.5
    assert np.abs(centred.gradient * errors).max() < 0.01  # the distance to its top, in SEs


def test_first_steps_on_a_few_rows_reach_the_same_top(monkeypatch):
    X = survey(["binary"] * 12, 20_000, missing=0)[0]
    thinned = TwoPL().fit(X)
    block = parts_of(thinned)[0]
    assert block.thinned.rows.weights.sum() == pytest.approx(len(block.positions))
    assert block.rows.booklet_end.any() and block.thinned.rows.booklet_end.any()
    monkeypatch.setattr(problem, "_FEWEST_THINNED", np.inf)
    whole = TwoPL().fit(X)
    assert 0 < abs(thinned.loglik_ - whole.loglik_) < 1e-4
    assert_allclose(thinned.loadings_, whole.loadings_, atol=1e-3)


@pytest.mark.parametrize(
    ("item_type", "options"),
    [
        ("binary", {}),
        ("gpcm", {"mean": "group", "variance": "group", "equal": [["q0", "q1"]]}),
        ("nominal", {}),
        ("binary", {"distribution": "flexible"}),
    ],
)
def test_interpolated_information_is_everyones_own(item_type, options):
    X, covariates = survey([item_type] * 12, 3000, missing=0.003)
    plain = {"mean": None, "variance": None, "dif": None, "distribution": "normal"}
    estimator = MNLFA(item_type=item_type, max_iter=5, **plain | options)
    block, model, layout, rule = parts_of(quiet_fit(estimator, X, covariates))
    weights = np.random.default_rng(0).uniform(0.5, 2, block.n_cells)
    block = replace(block, rows=block.rows._replace(weights=weights))
    assert long_booklets(block, layout)
    quick, own = (
        information(b, model, layout, rule, False, True) for b in (block, block.unmerged())
    )
    sizes = np.sqrt(np.abs(np.diagonal(own.matrix))) + 1
    assert np.abs((quick.matrix - own.matrix) / np.outer(sizes, sizes)).max() < 1e-4
    assert_allclose(quick.gradient, own.gradient, atol=1e-3)
