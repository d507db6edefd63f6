"""What every registered item family must do. A new family joins these tests by itself."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from models.cases import survey
from numpy.testing import assert_allclose
from scipy.stats import norm

from latentscore import MNLFA, load, metrics, plot, simulate
from latentscore.model import FAMILIES

# A tree brings dimensions of its own; see test_trees.py.
pytestmark = pytest.mark.parametrize("name", [n for n, f in FAMILIES.items() if not f.has_nodes])
OPTIONS = {"mean": "age", "variance": None, "dif": {"q0": "group"}}


@cache
def fitted(name):
    family = FAMILIES[name]
    like = "binary" if family.max_categories == 2 else "graded"
    like = {"ordinal": like, "nominal": "gpcm"}.get(family.answer_kind, family.answer_kind)
    X, covariates = survey([like] * 6, 500, n_categories=5)
    return MNLFA(item_type=name, **OPTIONS).fit(X, covariates), X, covariates


def test_the_kernels_and_the_curves_give_one_likelihood(name):
    model, X, covariates = fitted(name)
    core, design = model.calibration_.model, model.calibration_.sample().design
    grid = np.linspace(-10, 10, 801)
    joint = norm.pdf(grid, core.latent_mean(design), core.latent_root(design)[:, 0])
    for j, answers in enumerate(X.to_numpy().T):
        seen = ~np.isnan(answers)
        curve = core.curves.curve([j], grid.reshape(1, 1, -1, 1), design[seen])
        given = answers[seen].astype(int if core.items[j].used else float).reshape(1, -1, 1, 1)
        joint[seen] *= np.exp(curve.log_density(given)[0, :, 0])
    marginal = np.trapezoid(joint, grid)
    assert_allclose(model.score_samples(X, covariates=covariates), np.log(marginal), atol=1e-4)
    assert_allclose(model.score()["theta"], np.trapezoid(joint * grid, grid) / marginal, atol=1e-4)


def test_a_curve_is_a_distribution_with_the_stated_moments_and_slope(name):
    core, design = fitted(name)[0].calibration_.model, np.ones((1, 3))
    low, curve, high = (core.curves.at(0, np.array([[0.4 + h]]), design) for h in (-1e-5, 0, 1e-5))
    assert_allclose(curve.probabilities.sum(axis=0), 1)
    answers = np.array(curve.support)
    slopes = (high.log_density(answers) - low.log_density(answers)) / 2e-5
    assert_allclose(curve.scores[0], slopes, atol=1e-6)
    n = 100_000
    draws = core.curves.at(0, np.full((n, 1), 0.4), design).draw(np.random.default_rng(0))
    draws = curve.points(draws)
    assert_allclose(draws.mean(), curve.mean, atol=4 * np.sqrt(curve.variance.item() / n))
    assert_allclose(draws.var(), curve.variance, rtol=0.03)


def test_a_fit_recovers_the_model_that_simulated_its_data(name):
    truth, _, covariates = fitted(name)
    people = covariates.sample(4000, replace=True, random_state=0, ignore_index=True)
    sample = simulate.from_model(truth, covariates=people, random_state=0)
    refit = MNLFA(item_type=name, **OPTIONS).fit(sample.X, people)
    table = refit.parameters()
    z = (table["estimate"] - truth.parameters()["estimate"]) / table["se"]
    assert z[table["free"]].abs().max() < 4
    assert metrics.item_fit(refit)["infit"].between(0.9, 1.1).all()


@pytest.mark.filterwarnings("ignore:Nobody answered")
def test_a_new_person_may_choose_a_category_that_nobody_did(name):
    if FAMILIES[name].answer_kind != "ordinal" or FAMILIES[name].max_categories:
        pytest.skip("its categories have no middle")
    X = fitted(name)[1].dropna()
    model = MNLFA(item_type=name, distribution="normal").fit(X[X["q0"] != 2])
    low, middle, high = model.score(pd.DataFrame({"q0": [1, 2, 3]}))["theta"]
    # For a sequential item, failing a step that everyone passes undoes the step before.
    assert middle == pytest.approx(low) if name == "sequential" else low < middle < high


def test_saving_and_tables_keep_the_model(name, tmp_path):
    model, X, covariates = fitted(name)
    model.save(tmp_path / "model.json")
    for twin in (load(tmp_path / "model.json"), MNLFA.from_parameters(model.parameters())):
        assert_allclose(twin.score(X, covariates), model.score(), atol=1e-5)
    textbook = model.item_parameters()[1:]
    bank, rest = MNLFA.from_parameters(textbook), X.assign(q0=np.nan)
    assert_allclose(
        bank.score(rest, method="wle"), model.score(rest, covariates, method="wle"), atol=1e-5
    )


def test_figures(name):
    model = fitted(name)[0]
    for draw in (plot.item_curves, plot.information):
        lines = draw(model, "q0", at={"group": [0, 1]}, ax=Figure().subplots()).lines
        assert len(lines) == 2
        assert not np.allclose(*(line.get_ydata() for line in lines))
