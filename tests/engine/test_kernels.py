"""Tiny cases that reach every branch of the kernels, and stay quick with NUMBA_DISABLE_JIT=1.

Fits stop after a step or two: away from the maximum, gradients are not all zero.
"""

from itertools import product

import numpy as np
import pandas as pd
import pytest
from engine.internals import derivatives
from models import exam_cases
from models.cases import (
    TYPES,
    Case,
    draw,
    estimates_and_errors,
    frame,
    quiet_fit,
    ratings,
    survey,
    two_classes,
)
from numpy.testing import assert_allclose
from slow_groups import GroupReference
from slow_reference import Reference, softmax

from latentscore import (
    MNLFA,
    Bifactor,
    MixedPCM,
    MultidimPCM,
    PartialCredit,
    ThreePL,
    TwoPL,
    metrics,
)
from latentscore.adaptive import kernels
from latentscore.data import coded
from latentscore.engine import blocks

# Without the JIT, numpy remarks on the hash keys, which wrap round on purpose.
pytestmark = pytest.mark.filterwarnings("ignore:overflow encountered in scalar add")


def moderated(types, n=24, **options):
    X, covariates = survey(types, n, missing=0.2)
    defaults = {"item_type": dict(zip(X, types, strict=True)), "dif": {"q0": "group", "q1": "age"}}
    defaults |= {"mean": ".", "variance": "."}
    return MNLFA(**defaults | options), X, covariates


TINY = {
    "2pl": lambda: (TwoPL(), *survey(["binary"] * 5, 40, missing=0.3)),
    "partial credit": lambda: (PartialCredit(), *survey(["pcm"] * 4, 40, missing=0.1)),
    "graded": lambda: moderated(["graded", "gpcm", "binary", "graded"]),
    "threshold dif": lambda: moderated(["gpcm", "pcm", "pcm"], threshold_dif=True),
    "numeric": lambda: moderated(["normal", "count", "graded"]),
    "overdispersed": lambda: moderated(["negative_binomial", "binary", "negative_binomial"]),
    "flexible": lambda: moderated(["graded", "gpcm"] * 2, distribution="flexible"),
    "guessing": lambda: (ThreePL(), *exam_cases.exam(["3pl"] * 6, 30)),
    "exam": lambda: exam_cases.moderated(["3pl", "4pl", "nominal", "sequential"], n=30),
    "two factors": lambda: moderated(
        ["graded", "normal", "count", "gpcm", "graded"],
        factors={"a": ["q0", "q1", "q2", "q3"], "b": ["q0", "q1", "q4"]},
        correlation="group",
        mean="group",
        variance="group",
    ),
    "ers": lambda: (MultidimPCM(styles=["ers"], reverse=["q1"]), *ratings(20, 3, reverse=["q1"])),
    "three dimensions": lambda: (
        MultidimPCM(styles=["ers", "ars"]),
        *ratings(12, 5, ["ers", "ars"]),
    ),
    "classes": lambda: (MixedPCM(n_init=1, membership="group"), *two_classes(30, 3)),
    "tied classes": lambda: (MixedPCM(n_init=1, equal_locations=True), *two_classes(30, 3)),
}


@pytest.fixture(scope="module", params=TINY)
def case(request):
    estimator, X, covariates = TINY[request.param]()
    return Case(quiet_fit(estimator.set_params(max_iter=2), X, covariates), X, covariates)


def test_likelihood_and_eap(case):
    slow = case.reference()
    tolerance = 1e-4 if len(slow.dimensions) == 1 else 2e-3
    assert_allclose(case.model.score_samples(), slow.marginal(), atol=tolerance)
    assert_allclose(estimates_and_errors(case.model), slow.scores("eap"), atol=tolerance)
    assert case.model.loglik_ == pytest.approx(slow.marginal().sum(), abs=0.01)


@pytest.mark.parametrize("method", ["map", "wle", "ml"])
def test_modes(case, method):
    estimates, errors = estimates_and_errors(case.model, method=method)
    rows = np.flatnonzero(np.isfinite(estimates).all(axis=1))[:2]
    assert len(rows)
    slow = case.reference().people(rows).scores(method)
    assert_allclose((estimates[rows], errors[rows]), slow, atol=1e-4, rtol=1e-4)


def test_gradient_and_information(case):
    gradients, information, directions = derivatives(case.model)
    # Random mixtures of the parameters involve every entry, at a fraction of the cost.
    mixtures = np.random.default_rng(0).normal(size=(len(information), 3))
    mixtures /= np.linalg.norm(mixtures, axis=0)
    scores, expected = case.reference().in_z().derivatives(directions @ mixtures)
    for gradient in gradients:
        assert_allclose(gradient @ mixtures, scores.sum(axis=0), atol=0.01)
    assert_allclose(mixtures.T @ information @ mixtures, expected, atol=0.01 * expected.max())


@pytest.mark.parametrize("name", ["graded", "numeric"])
def test_item_mean_squares(name):
    estimator, X, covariates = TINY[name]()
    model = quiet_fit(estimator.set_params(max_iter=2), X, covariates)
    slow, found = Case(model, X, covariates).reference(), metrics.item_fit(model)
    theta, joint = slow._joint(0)
    item = X.columns[-1]
    chances, points = slow.probabilities(item, theta), np.reshape(slow.categories[item], (-1, 1, 1))
    mean = (points * chances).sum(axis=0)
    variance = (points**2 * chances).sum(axis=0) - mean**2
    squared, posterior = (X[[item]].to_numpy() - mean) ** 2, softmax(joint, axis=1)
    terms = np.array([squared, variance, squared / np.maximum(variance, 1e-12)])
    squared, variance, standardised = (terms * posterior).sum(axis=2)[:, X[item].notna()].mean(1)
    expected = [X[item].count(), squared / variance, standardised]
    assert_allclose(found.loc[item, ["n", "infit", "outfit"]], expected, rtol=1e-3)


def test_a_whole_fit_reaches_the_maximum():
    X, _ = survey(["pcm"] * 3, 60, missing=0)
    model = quiet_fit(PartialCredit(), X)
    slow = Reference(model.parameters(), X)
    scores, information = slow.derivatives(np.eye(len(slow.values))[:, slow.table["free"]])
    assert_allclose(scores.sum(axis=0), 0, atol=2e-3)
    assert np.linalg.eigvalsh(information).min() > 0


@pytest.mark.parametrize("item_type", TYPES)
def test_every_answer_pattern_from_known_parameters(item_type):
    table = pd.DataFrame(
        [
            *[("loading", f"q{j}", "theta", None, 1.0) for j in range(3)],
            *[
                ("intercept", f"q{j}", None, None if item_type in TYPES[4:] else 1, -j)
                for j in range(3)
            ],
            *[("log_residual_variance", f"q{j}", None, None, 0.0) for j in range(3)][
                : 3 * (item_type == "normal")
            ],
            ("mean", None, "theta", None, 0.0),
            ("log_variance", None, "theta", None, 1.0),
        ],
        columns=["kind", "item", "dimension", "category", "estimate"],
    ).assign(term="1", item_type=item_type, reversed=False)
    X = pd.DataFrame(list(product([0.0, 1.0], repeat=3))).add_prefix("q")
    model, slow = MNLFA.from_parameters(table), Reference(table, X)
    assert_allclose(estimates_and_errors(model, X=X), slow.scores("eap"), atol=1e-4)


def test_the_search_picks_the_one_item_with_dif():
    rng = np.random.default_rng(0)
    group = np.arange(90) % 2
    theta = rng.normal(size=90)
    X = frame([draw(rng, "pcm", theta + 2.5 * (j == 2) * (group - 0.5)) for j in range(4)])
    model = MNLFA(item_type="pcm", variance=None).fit(X, pd.DataFrame({"group": group}))
    assert model.dif_["item"].tolist() == ["q2"]


def test_interpolated_posteriors():
    X = survey(["binary"] * 11, 400, missing=0)[0]
    case = Case(quiet_fit(TwoPL(max_iter=1), X, None), X, None)
    (interpolated, direct), _, _ = derivatives(case.model)
    assert case.model.loglik_ == pytest.approx(case.reference().marginal().sum(), abs=1e-4)
    assert 0 < np.abs(interpolated - direct).max() < 1e-5 < np.abs(direct).max()


def assert_as_slow_code(case, tolerance=1e-4):
    test_gradient_and_information(case)
    slow = case.reference()
    assert_allclose(case.model.score_samples(), slow.marginal(), atol=tolerance)
    assert_allclose(estimates_and_errors(case.model), slow.scores("eap"), atol=tolerance)


@pytest.mark.parametrize("name", ["2pl", "numeric"])
def test_answers_in_lists(name, monkeypatch):
    monkeypatch.setattr(coded, "_CELLS_FOR_AN_ANSWER", 0)
    estimator, X, covariates = TINY[name]()
    model = quiet_fit(estimator.set_params(max_iter=2), X, covariates)
    assert isinstance(model.calibration_.sample().answers, coded.Listed)
    assert_as_slow_code(Case(model, X, covariates))


def test_bundles(monkeypatch):
    monkeypatch.setattr(blocks, "_FEWEST_BUNDLED", 0)
    X = survey(["binary"] * 5, 90)[0]
    model = quiet_fit(TwoPL(max_iter=1), X)
    assert model.calibration_.runner().blocks[0].bundled
    assert_as_slow_code(Case(model, X, None))


@pytest.mark.parametrize("last", ["pcm", "normal"])
def test_a_general_factor_and_groups(last):
    types = ["binary"] * 6 + [last]
    X = survey(types, 12)[0]
    groups = {"a": list(X)[:3], "b": list(X)[3:6]}
    model = Bifactor(groups, dict(zip(X, types, strict=True)), testlet=True, max_iter=1)
    slow = Case(quiet_fit(model, X), X, None).reference()
    assert model.loglik_ == pytest.approx(slow.marginal().sum(), abs=0.01)
    assert_allclose(estimates_and_errors(model), slow.scores("eap"), atol=0.005)


@pytest.mark.parametrize("random", ["1 | id", "1 + time | id"])
def test_random_effects(random):
    X = survey(["pcm"] * 3, 24)[0]
    covariates = pd.DataFrame({"id": np.arange(24) // 3, "time": np.arange(24) % 3})
    options = {"mean": "time", "variance": None, "dif": None, "max_iter": 1}
    model = quiet_fit(MNLFA(item_type="pcm", random=random, **options), X, covariates)
    slow = GroupReference(model.parameters(), X, covariates, "id")
    logliks, scores, effects = model.score_samples(), model.score(), model.random_effects()
    for label, rows in slow.groups.items():
        mean, covariance = slow.theta_moments(label)
        assert logliks[rows].sum() == pytest.approx(slow.group(label)[0], abs=2e-4)
        assert_allclose(scores.iloc[rows].T, [mean, np.sqrt(covariance.diagonal())], atol=2e-4)
        assert_allclose(effects.loc[label], slow.effect_moments(label), atol=2e-4)


def test_the_choice_among_the_best_allowed_items():
    rng, n, n_items, n_best = np.random.default_rng(0), 60, 9, 3
    lows, rises = rng.normal(size=(2, n, n_items)).astype(np.float32)
    order = np.argsort(-(lows + rises.clip(0)), axis=1).astype(np.int32)
    merits = kernels.Merits(np.arange(n), rng.random(n), order, lows, rises)
    is_left = rng.random((n, n_items)) < np.linspace(0, 1, n)[:, None]
    is_open, area = rng.random((n, 2)) < 0.8, np.arange(n_items) % 2
    overuse = np.append([0.2, 0.1, 0.3], np.zeros(n_items - 3))
    allowed = kernels.Allowed(np.arange(n), is_left, is_open, area, overuse)
    luck, chosen = rng.random(n), np.full(n, -1)
    kernels.pick(merits, allowed, luck, np.zeros(n_best, np.int64), np.zeros(n_best), chosen)
    for p, merit in enumerate(lows + merits.shares[:, None] * rises):
        items = [j for j in np.argsort(-merit) if is_left[p, j] and is_open[p, area[j]]]
        best = [j for j in items if not overuse[j]][:n_best]
        last_resort = min(items, key=overuse.__getitem__, default=-1)
        assert chosen[p] == (best[int(luck[p] * len(best))] if best else last_resort)


def test_an_answer_updates_the_posterior():
    theta, people, rows = np.linspace(-8, 8, 81), np.array([0]), np.array([0])
    prior = np.exp(-(theta**2) / 2)[None]
    moments, likelihood = np.array([[prior.sum(), 0, 1]]), np.exp(-((theta - 1) ** 2) / 2)[None]
    kernels.update(prior, people, likelihood, rows, theta, moments)
    assert_allclose(moments[0], [np.exp(-1 / 4) / 2**0.5, 0.5, 0.5**0.5])


def test_quasi_random_points():
    X, _ = survey(["normal"] * 8, 20)
    X["q0"] = (X["q0"] > X["q0"].median()).astype(int)
    factors = {f"f{k}": list(X)[k::4] for k in range(4)}
    types = dict.fromkeys(X, "normal") | {"q0": "binary"}
    case = Case(quiet_fit(MNLFA(item_type=types, factors=factors, max_iter=1), X, None), X, None)
    (cancelled, plain), _, _ = derivatives(case.model)
    assert case.model.loglik_ == pytest.approx(case.reference().marginal().sum(), abs=0.1)
    assert_allclose(cancelled, plain, atol=0.3)
    assert np.abs(cancelled - plain).max() > 0
