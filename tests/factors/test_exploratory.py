import json
from functools import cache

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose
from scipy.optimize import minimize

from latentscore import MNLFA, ExploratoryFactors, GradedResponse, metrics, plot, simulate
from latentscore.exceptions import BoundaryWarning, DataWarning, InputError, NotIdentifiedError
from latentscore.inference.exploratory.criteria import CRITERIA
from latentscore.inference.rotation import rotated

pytestmark = pytest.mark.filterwarnings("error::latentscore.exceptions.LatentScoreWarning")
SAMPLE = simulate.questionnaire(n_factors=2, random_state=0)
X = SAMPLE.X.mask(np.random.default_rng(0).random(SAMPLE.X.shape) < 0.05)


@cache
def fitted(rotation="oblimin"):
    return ExploratoryFactors(rotation=rotation).fit(X)


def matched(loadings, expected):
    """The loadings, in the order and with the signs of the expected ones."""
    agreement = np.transpose(expected) @ loadings.to_numpy()
    order = np.abs(agreement).argmax(axis=1)
    return loadings.to_numpy()[:, order] * np.sign(agreement[range(len(order)), order])


@pytest.mark.parametrize("name", ["ds14_exploratory", "bfi_exploratory_normal"])
def test_matches_mirt_and_lavaan(shared, name):
    cases = json.loads((shared / "reference" / "breadth.json").read_text())
    case = next(case for case in cases if case["name"] == name)
    data = pd.read_csv(shared / "data" / f"{name.split('_')[0]}.csv")
    if name == "ds14_exploratory":
        model = ExploratoryFactors(reverse=["Si1", "Si3"]).fit(data.iloc[:, 2:])
        assert model.latent_cov_.iloc[0, 1] == pytest.approx(case["factor_correlation"], abs=1e-3)
    else:
        model = ExploratoryFactors(item_type="normal").fit(data.iloc[:, :25].dropna())
    assert model.n_params_ == case["n_params"]
    assert model.loglik_ == pytest.approx(case["loglik"], abs=0.002)
    expected = case["standardised_oblimin"]
    assert_allclose(matched(model.loadings_, expected), expected, atol=5e-4)


def test_graded_factors_find_the_big_five(shared):
    model = ExploratoryFactors().fit(pd.read_csv(shared / "data" / "bfi.csv").iloc[:, :25])
    traits = sorted("".join(item[0] for item in own) for own in model.factors().values())
    assert traits == [5 * trait for trait in "ACENO"]


@pytest.mark.parametrize("rotation", ["geomin", "varimax", None])
def test_a_rotation_changes_the_factors_but_not_the_fit(rotation):
    model = fitted(rotation)
    assert model.n_params_ == model.parameters()["free"].sum() == 59
    assert model.score_samples().sum() == pytest.approx(fitted().loglik_, abs=0.01)
    assert (abs(model.latent_cov_.iloc[0, 1]) < 1e-12) == (rotation != "geomin")
    assert ((model.loadings_**3).sum() > 0).all()


@pytest.mark.parametrize("rotation", list(CRITERIA))
def test_no_other_axes_meet_the_criterion_better(rotation):
    criterion, rng = CRITERIA[rotation], np.random.default_rng(1)
    loadings = np.kron(np.eye(3), np.full((4, 1), 0.5)) + rng.normal(0.15, 0.1, (12, 3))

    def value(axes):
        return criterion.measure(loadings @ np.linalg.inv(axes))[0].sum()

    def allowed(x):
        x = x.reshape(3, 3)
        unit = x / np.linalg.norm(x, axis=1, keepdims=True)
        return unit if criterion.is_oblique else np.linalg.qr(x)[0]

    best = min(minimize(lambda x: value(allowed(x)), x).fun for x in rng.normal(size=(4, 9)))
    assert value(criterion.best_axes(loadings)) <= best + 1e-9


def test_the_order_of_the_items_does_not_matter():
    turned = ExploratoryFactors().fit(X.iloc[:, ::-1])
    assert_allclose(turned.loadings_[::-1], fitted().loadings_, atol=1e-4)
    assert_allclose(turned.loadings_se_[::-1], fitted().loadings_se_, atol=1e-4)
    assert_allclose(turned.score(), fitted().score(), atol=1e-3)


def test_one_factor_is_the_graded_model():
    one, graded = ExploratoryFactors(n_factors=1).fit(X), GradedResponse().fit(X)
    assert_allclose(one.score(), graded.score(), atol=1e-3)
    assert_allclose(one.parameters()["se"], graded.parameters()["se"], atol=1e-3)


@pytest.mark.parametrize("rotation", ["oblimin", "varimax"])
def test_sandwich_errors_equal_the_jackknife(rotation):
    rng, labels = np.random.default_rng(0), np.arange(1200) % 12
    weights = [[1, 1, 1, 0.3, 0, 0.2, 0], [0, 0.2, 0.3, 0.8, 0.8, 0.8, 0.8]]
    answers = rng.normal(size=(1200, 2)) @ weights + rng.normal(0, 0.8, (1200, 7))
    model = ExploratoryFactors(n_factors=2, item_type="normal", rotation=rotation)
    errors, whole = model.fit(answers, cluster=labels).loadings_se_, model.loadings_.to_numpy()
    without = [matched(model.fit(answers[labels != k]).loadings_, whole) for k in range(12)]
    assert_allclose(errors, np.std(without, axis=0) * np.sqrt(11), rtol=0.06)


def test_scores_and_group_means_are_those_of_the_rotated_factors():
    model = fitted()
    own = [SAMPLE.theta.corrwith(model.score()[name]) for name in ("F1", "F2")]
    assert sorted(r.idxmax() for r in own if r.max() > 0.85) == ["trait1", "trait2"]
    means = metrics.group_means(model, SAMPLE.theta[own[0].idxmax()] > 0).loc[True]
    assert means["F1"] == pytest.approx(0.8, abs=0.1)
    assert means["F2"] == pytest.approx(0.4, abs=0.1)


def test_a_confirmatory_fit_is_tested_against_the_exploratory_one():
    factors = fitted().factors()
    assert sorted(factors.values()) == [list(X)[:5], list(X)[5:]]
    assert sum(map(len, fitted().factors(0.0, cross_loadings=True).values())) == 20
    with pytest.warns(DataWarning, match="No loading of .* reaches 0.7"):
        assert fitted().factors(0.7) == factors
    confirmatory = MNLFA(factors=factors).fit(X)
    test = metrics.compare(confirmatory, fitted()).iloc[1]
    assert test["df"] == 8 and test["p_value"] > 0.01
    assert metrics.overall_fit(fitted())["df"] == metrics.overall_fit(confirmatory)["df"] - 8


def test_a_bifactor_rotation_finds_the_groups():
    rng = np.random.default_rng(0)
    groups = np.kron(np.eye(3), [0.6, 0.4, 0.5, 0.3])
    truth = np.vstack([np.tile([0.4, 0.7, 0.5, 0.7], 3), groups])
    answers = rng.normal(size=(1000, 4)) @ truth
    answers += rng.normal(size=(1000, 12)) * np.sqrt(1 - (truth**2).sum(axis=0))
    model = ExploratoryFactors(n_factors=4, rotation="bifactor", item_type="normal").fit(answers)
    assert_allclose(model.loadings_["F1"], truth[0], atol=0.15)
    assert sorted(model.factors(0.15).values()) == np.arange(12).reshape(3, 4).tolist()


def test_an_item_that_runs_away_gets_a_prior():
    answers = (SAMPLE.X > 3).assign(cut=SAMPLE.X.iloc[:, :5].gt(3).sum(axis=1) > 2)
    with pytest.warns(BoundaryWarning, match="do not determine.*'cut'"):
        model = ExploratoryFactors(n_factors=2).fit(answers)
    assert 0.9 < model.loadings_.loc["cut"].max() < 1.05
    assert model.loadings_se_.notna().all(axis=None)


def test_priors_on_every_item_leave_a_tiny_sample_its_factors():
    with pytest.warns(DataWarning), pytest.warns(BoundaryWarning, match="too few answers"):
        model = ExploratoryFactors(n_factors=2).fit(simulate.questionnaire(12, random_state=0).X)
    assert model.loadings_.abs().max().min() > 0.5


def test_the_summary_has_a_loading_table():
    loadings, correlations = fitted().summary().tables.values()
    first = loadings.iloc[0]
    value, error = (
        each.loc[first["item"], "F1"] for each in (fitted().loadings_, fitted().loadings_se_)
    )
    assert value == fitted().loadings_["F1"].max()
    assert first["F1"] == f"{value:.2f}*({error:.2f})"
    assert float(loadings["communality"].iloc[-1]) == pytest.approx(0.5, abs=0.03)
    assert correlations.loc[0, "F1"].startswith(f"{fitted().latent_cov_.iloc[0, 1]:.2f} (0.0")


def test_figures():
    odd = r"_$5 \or $9"
    model = ExploratoryFactors().fit(X.rename(columns={"item1": odd}))
    ax = plot.loadings(model, ax=Figure().subplots())
    ax.figure.draw_without_rendering()
    names = [label.get_text().replace(r"\$", "$") for label in ax.get_yticklabels()]
    assert_allclose(ax.images[0].get_array(), model.loadings_.loc[names])
    expected = metrics.parallel_analysis(X).eigenvalues["eigenvalue"][:2]
    for source in (model, X):
        kept = plot.parallel_analysis(source, ax=Figure().subplots()).lines[0]
        assert_allclose(kept.get_ydata(), expected)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"n_factors": 0}, "n_factors must be"),
        ({"n_factors": 2.5}, "n_factors must be"),
        ({"n_factors": 11}, "Too many factors"),
        ({"n_factors": 7}, "at most 6"),
        ({"rotation": "promax"}, "oblimin"),
        ({"rotation": "bifactor", "n_factors": 2}, "two groups"),
        ({"item_type": "pcm"}, "no loadings that can be rotated"),
        ({"item_type": "nominal"}, "no loadings that can be rotated"),
        ({"prior": {"loading": (1, 1)}}, "centred on 0"),
        ({"fixed": SAMPLE.model}, "nothing to explore"),
    ],
)
def test_refusals(options, message):
    with pytest.raises(InputError, match=message):
        ExploratoryFactors(**options).fit(X)


def test_two_forms_without_a_common_item_are_refused():
    apart = X.mask(np.not_equal.outer(np.arange(500) % 2, np.arange(10) % 2))
    with pytest.raises(NotIdentifiedError, match="too few pairs"):
        ExploratoryFactors(n_factors=2).fit(apart)


def test_an_item_is_described_along_its_own_factor():
    model = fitted()
    own, table = model.loadings_.abs().idxmax(axis=1), model.item_parameters()
    for item, factor in own.items():
        assert table.loc[item, "discrimination"] == table.loc[item, f"discrimination_{factor}"]
    wide = ExploratoryFactors.from_parameters(table)
    assert_allclose(wide.score(X, method="wle"), model.score(method="wle"), atol=1e-5)
    last = own.index[own == "F2"]
    assert plot.category_curves(model, last[0], ax=Figure().subplots()).get_xlabel() == "F2"
    ax = plot.person_item_map(model, dimension="F2", ax=Figure().subplots())
    assert {label.get_text() for label in ax.get_yticklabels()} == set(last)


@pytest.mark.parametrize("rotation", ["oblimin", "varimax"])
def test_rotated_errors_are_the_delta_method_through_the_rotation_itself(rotation):
    rng = np.random.default_rng(0)
    true = np.array([[0.8, 0], [0.7, 0.2], [0.5, 0.4], [0.3, 0.6], [0.1, 0.7], [0.4, 0.7]])
    X = (rng.normal(size=(400, 2)) @ true.T + rng.normal(0, 0.6, (400, 6))) * np.arange(1, 7)
    plain, turned = (
        ExploratoryFactors(n_factors=2, rotation=own, item_type="normal").fit(X).calibration_
        for own in (None, rotation)
    )
    core, steps = plain.model, 1e-3 * np.eye(len(plain.model.values))
    up, down = (
        np.array([rotated(core.with_values(core.values + step), rotation).values for step in side])
        for side in (steps, -steps)
    )
    slopes = (up - down) / 2e-3
    expected = np.diagonal(slopes.T @ plain.uncertainty().covariance @ slopes)
    assert_allclose(np.diagonal(turned.uncertainty().covariance), expected, rtol=0.01, atol=1e-8)
