"""Fit statistics against slow obvious code, on the models that R's packages cannot check."""

from functools import cache
from itertools import combinations, product

import numpy as np
import pandas as pd
import pytest
from fit_data import ratings
from numpy.testing import assert_allclose
from scipy import stats

from latentscore import MNLFA, MixedPCM, MultidimPCM, PartialCredit, TwoPL, metrics, simulate
from latentscore.exceptions import InputError
from latentscore.inference import quadrature
from latentscore.metrics.fit import margins, posteriors
from latentscore.metrics.fit.margins import Margins
from latentscore.metrics.respondents import Respondents
from latentscore.model import item_curves
from latentscore.results.calibration import calibration_of

pytestmark = pytest.mark.filterwarnings("ignore::latentscore.exceptions.LatentScoreWarning")

WEIGHTED = [metrics.item_fit, metrics.s_x2, metrics.overall_fit, metrics.q3, metrics.reliability]


@cache
def case(name):
    """A fitted model, its answers and its covariates."""
    rng = np.random.default_rng(0)
    if name == "dif":
        X = ratings(600, (2, 3, 3, 2, 3), missing=0.15)
        covariates = pd.DataFrame({"site": rng.choice(["a", "b", "c"], 600)})
        X.loc[covariates["site"] == "c", "q4"] = np.nan
        return MNLFA(dif={"q1": "site"}).fit(X, covariates), X, covariates
    if name == "measured":
        X, theta = {}, rng.normal(size=800)
        for j in range(3):
            X[f"normal{j}"] = theta + rng.normal(size=800)
            X[f"count{j}"] = rng.poisson(np.exp(2 * j + 0.3 * theta))
        X = pd.DataFrame(X)
        return MNLFA(item_type={column: column[:-1] for column in X}).fit(X), X, None
    if name == "traits":
        common = rng.normal(size=(600, 1, 1))
        theta = common + rng.normal(size=(600, 4, 1))
        X = pd.DataFrame((theta + rng.logistic(size=(600, 4, 4)) > 0).reshape(600, 16))
        traits = {f"t{d}": list(range(4 * d, 4 * d + 4)) for d in range(4)}
        return MultidimPCM(traits=traits).fit(X), X, None
    X = simulate.response_styles(800, 8, name, random_state=0).X
    model = MixedPCM(n_init=2) if name == "classes" else MultidimPCM(styles=["ers"])
    return model.fit(X), X, None


def slow_prior(core, design):
    """(class, θ, weight) on a plain grid."""
    size = len(core.dimensions)
    z = np.array(list(product(np.linspace(-6, 6, 49), repeat=size)))
    density = np.exp(-(z**2).sum(axis=1) / 2)
    for c, share in enumerate(core.class_probabilities(design)[0]):
        theta = core.latent_mean(design, c) + z @ core.latent_root(design, c)[0].T
        yield c, theta, share * density / density.sum()


@pytest.mark.parametrize("name", ["dif", "continuous", "classes"])
def test_information_is_the_variance_of_the_numerical_score(name):
    model = case(name)[0]
    calibration = calibration_of(model)
    core, values = calibration.model, {"site": "b"} if name == "dif" else None
    design = calibration.schema.design.matrix([values]) if values else np.ones((1, 1))
    at, c = {"ers": 0.7} if name == "continuous" else {}, core.n_classes - 1
    chosen_class = {"class": c} if core.has_classes else {}
    found = metrics.information(model, 0.3, values, at=at | chosen_class).iloc[0]
    theta = np.array([[0.3 + step, *at.values()] for step in (-1e-5, 0, 1e-5)])
    for index, value in enumerate(found):
        low, here, high = core.curves.at(index, theta, design, c).probabilities[..., 0, 0].T
        assert value == pytest.approx((((high - low) / 2e-5) ** 2 / here).sum(), rel=1e-6)


def test_information_of_normal_and_count_items():
    model = case("measured")[0]
    found, known = metrics.information(model, 1.0).iloc[0], model.item_parameters()
    slope, rate = known["discrimination"], np.exp(known["intercept"] + known["discrimination"])
    expected = (slope**2 / known["residual_variance"]).fillna(slope**2 * rate)
    assert_allclose(found, expected, rtol=1e-6)


@pytest.mark.parametrize("name", ["dif", "continuous", "classes"])
def test_item_mean_squares_average_over_the_posterior(name):
    model, X, covariates = case(name)
    X, covariates = X[:40], None if covariates is None else covariates[:40]
    calibration = calibration_of(model)
    core, sample, sums = calibration.model, calibration.sample(X, covariates), []
    for codes, design in zip(sample.codes, sample.design[:, None], strict=True):
        if codes[1] < 0:
            continue
        total = np.zeros(4)
        for c, theta, weight in slow_prior(core, design):
            for j in np.flatnonzero(codes >= 0):
                weight = (
                    weight * core.curves.at(j, theta, design, c).probabilities[codes[j], :, 0, 0]
                )
            curve = core.curves.at(1, theta, design, c)
            mean, variance = curve.mean.ravel(), curve.variance.ravel()
            squared = (codes[1] - mean) ** 2
            total += np.array([np.ones(len(mean)), squared, variance, squared / variance]) @ weight
        sums.append(total / total[0])
    n, squared, variance, standardised = np.sum(sums, axis=0)
    found = metrics.item_fit(model, X, covariates).iloc[1][["n", "infit", "outfit"]]
    assert_allclose(found, [n, squared / variance, standardised / n], rtol=1e-3)


@pytest.mark.parametrize("name", ["dif", "continuous", "classes"])
def test_item_fit_is_the_same_on_each_persons_own_nodes(name, monkeypatch):
    model = case(name)[0]
    shared = metrics.item_fit(model)
    monkeypatch.setattr(posteriors, "_MOST_SHARED_NODES", 0)
    own = metrics.item_fit(model)
    assert_allclose(own[["infit", "outfit"]], shared[["infit", "outfit"]], atol=2e-3)
    assert_allclose(own["p_value"], shared["p_value"], atol=0.03)


@pytest.mark.parametrize("name", ["continuous", "classes", "measured"])
def test_item_fit_is_the_same_item_by_item_when_some_are_seldom_answered(name, monkeypatch):
    model, X, _ = case(name)
    X = X.mask(np.random.default_rng(0).random(X.shape) < np.linspace(0, 1, X.shape[1]))
    together = metrics.item_fit(model, X)
    assert together["n"].tolist() == X.count().tolist()
    assert together.iloc[-1].drop("n").isna().all()
    monkeypatch.setattr(item_curves, "_NUMBERS_PER_BATCH", 1)
    assert_allclose(metrics.item_fit(model, X), together, atol=1e-8)


def test_sparse_and_dense_products_agree(monkeypatch):
    function = metrics.overall_fit
    monkeypatch.setattr(margins, "_SPARSE_SHARE", 0)
    dense = function(case("dif")[0])
    monkeypatch.setattr(margins, "_SPARSE_SHARE", 1)
    assert_allclose(function(case("dif")[0]), dense, atol=1e-8)


@pytest.mark.parametrize("name", ["measured", "traits"])
def test_a_true_model_fits(name):
    model = case(name)[0]
    items, people = metrics.item_fit(model), metrics.person_fit(model)
    assert items["p_value"].min() > 0.01 / len(items)
    assert_allclose(items["infit"], 1, atol=0.15)
    assert (people["p_value"] < 0.05).mean() < 0.08
    assert people["lz_star"].std() == pytest.approx(1, abs=0.15)
    assert metrics.q3(model)["n"].nunique() == 1
    reliability = metrics.reliability(model)
    assert_allclose(reliability["marginal"], reliability["empirical"], atol=0.05)


def test_margins_match_a_sum_over_every_pattern_of_answers():
    model, X, covariates = case("dif")
    people = Respondents.of(model, X, covariates)
    core, sample = people.calibration.model, people.sample
    patterns = np.array(list(product(*(range(len(item.used)) for item in core.items))))
    singles = [(j, k) for j, item in enumerate(core.items) for k in range(1, len(item.used))]
    pairs = list(combinations(range(len(core.items)), 2))
    seen, centres = sample.codes >= 0, {}
    has = [seen[:, j] for j, _ in singles] + [seen[:, j] & seen[:, k] for j, k in pairs]

    def features(codes, centre):
        products = [(codes[:, j] - centre[j]) * (codes[:, k] - centre[k]) for j, k in pairs]
        return np.array([codes[:, j] == k for j, k in singles] + products)

    def slow(core):
        residuals = covariance = 0
        for design in np.unique(sample.design[sample.valid], axis=0)[:, None]:
            ((_, theta, weight),) = slow_prior(core, design)
            curves = [core.curves.at(j, theta, design) for j in range(patterns.shape[1])]
            given = [c.probabilities[y, :, 0, 0].T for c, y in zip(curves, patterns.T, strict=True)]
            chance = weight @ np.prod(given, axis=0)
            centre = centres.setdefault(design.tobytes(), chance @ patterns)  # the fitted model's
            rows, possible = (sample.design == design).all(axis=1), features(patterns, centre)
            own, found = np.array(has, float)[:, rows], features(sample.codes[rows], centre)
            residuals += (own * (found - (possible @ chance)[:, None])).sum(axis=1)
            covariance += own @ own.T * np.cov(possible, aweights=chance, ddof=0)
        return residuals, covariance

    margins, (residuals, covariance) = Margins(people), slow(core)
    assert_allclose(margins.residuals().margins, residuals, atol=1e-4)
    assert_allclose(margins.covariance(), covariance, rtol=1e-4, atol=1e-3)
    free = np.flatnonzero((core.table.status == 1) & (core.table.column == 0))
    for row, column in zip(free, margins.jacobian().T, strict=True):
        moved = core.with_values(core.values + 1e-6 * (np.arange(len(core.values)) == row))
        assert_allclose(column, (residuals - slow(moved)[0]) / 1e-6, atol=5e-3)


def test_lz_star_follows_snijders_formula():
    X = ratings(300, (2,) * 12)
    model = TwoPL().fit(X)
    items, theta = model.item_parameters(), model.score(method="wle")[["theta"]].to_numpy()
    a = items["discrimination"].to_numpy()
    w = a * (theta - items["difficulty"].to_numpy())
    p = 1 / (1 + np.exp(-w))
    information = (a**2 * p * (1 - p)).sum(axis=1)
    r0 = (a**3 * p * (1 - p) * (1 - 2 * p)).sum(axis=1) / (2 * information)
    c = (a * p * (1 - p) * w).sum(axis=1) / information
    variance = ((w - c[:, None] * a) ** 2 * p * (1 - p)).sum(axis=1)
    expected = (((X.to_numpy() - p) * w).sum(axis=1) + c * r0) / np.sqrt(variance)
    assert_allclose(metrics.person_fit(model)["lz_star"], expected, atol=1e-4)


def test_q3_is_the_pairwise_correlation_of_residuals():
    model, X, covariates = case("dif")
    calibration = calibration_of(model)
    theta, design = model.score()[["theta"]].to_numpy(), calibration.sample().design
    means = [calibration.model.curves.at(j, theta, design).mean.ravel() for j in range(X.shape[1])]
    expected = (X - np.transpose(means)).corr()
    found = metrics.q3(model, X, covariates)
    assert_allclose(found["q3"], [expected.loc[pair] for pair in found.index], atol=1e-9)
    assert list(found["n"]) == [len(X[list(pair)].dropna()) for pair in found.index]


def test_misfit_is_found_where_it_was_planted():
    rng = np.random.default_rng(0)
    theta = rng.normal(size=(3000, 1))
    X = pd.DataFrame(1.5 * theta + np.linspace(-2, 2, 14) + rng.logistic(size=(3000, 14)) > 0)
    X[0] = (3 * theta[:, 0] - 3 + rng.logistic(size=3000) > 0) | (rng.random(3000) < 0.3)
    model = TwoPL().fit(X)
    for fit in (metrics.item_fit(model), metrics.s_x2(model)):
        assert fit["p_value"].idxmin() == 0
        assert fit["p_value"].min() < 1e-4
    backwards = pd.DataFrame([[True] * 7 + [False] * 7, [False] * 7 + [True] * 7])
    assert list(metrics.person_fit(model, backwards)["p_value"] < 0.001) == [True, False]
    X[6] = X[7].where(rng.random(3000) < 0.6, X[6])
    model = TwoPL().fit(X)
    assert metrics.q3(model).index[0] == (6, 7)
    assert metrics.overall_fit(model)["rmsea_low"] > 0.02


def test_p_values_are_uniform_with_known_parameters_and_planned_gaps():
    model, X, covariates = case("dif")
    bank = MNLFA.from_parameters(model.parameters(), levels={"site": ["a", "b", "c"]})
    items, overall = [], []
    for seed in range(40):
        new = simulate.from_model(model, covariates=covariates, missing=X.isna(), random_state=seed)
        items += list(metrics.item_fit(bank, new.X, covariates)["p_value"])
        overall.append(metrics.overall_fit(bank, new.X, covariates)["p_value"])
    assert stats.kstest(items, "uniform").pvalue > 0.001
    assert stats.kstest(overall, "uniform").pvalue > 0.001


@pytest.mark.parametrize("function", WEIGHTED)
def test_weights_blocks_and_empty_rows(function, monkeypatch):
    sample = simulate.pooled_studies(300, 6, random_state=0)
    X, covariates = sample.X, sample.covariates.assign(age=np.linspace(-2, 2, 300))
    options = {"dif": {"item4": "age"}, "variance": None}
    model = MNLFA(weight_type="frequency", **options).fit(X, covariates)
    counts = np.random.default_rng(0).integers(0, 4, 300)
    rows = np.repeat(np.arange(300), counts)
    expected = function(model, *(t.iloc[rows].reset_index(drop=True) for t in (X, covariates)))
    monkeypatch.setattr(quadrature, "NUMBERS_PER_CHUNK", 5000)
    padded = (table.reindex(range(302)) for table in (X, covariates))
    assert_allclose(function(model, *padded, sample_weight=[*counts, 1, 1]), expected, atol=1e-5)

    model = MNLFA(**options).fit(X, covariates, sample_weight=counts)
    scaled = function(model, X, covariates, sample_weight=counts * 77.0)
    assert_allclose(function(model), scaled, atol=1e-5)


def test_reliability_by_group():
    model, X, covariates = case("dif")
    table = metrics.reliability(model, by="site")
    shuffled = covariates["site"].sample(frac=1, random_state=0)
    assert_allclose(metrics.reliability(model, by=shuffled), table)
    assert_allclose(metrics.reliability(model, X, covariates, by="site"), table)
    for site, own in covariates.groupby("site"):
        assert_allclose(table.loc[site], metrics.reliability(model, X.loc[own.index], own))


def test_reliability_by_a_numeric_covariate():
    sample = simulate.pooled_studies(random_state=0)
    model = MNLFA(dif=None).fit(sample.X, sample.covariates)
    table = metrics.reliability(model, by="age")
    sizes = sample.covariates.groupby("age").size()
    assert table["n"].droplevel("dimension").to_dict() == sizes.to_dict()
    assert_allclose(metrics.reliability(model, by=sample.covariates["age"].to_list()), table)


def test_reliability_is_the_squared_correlation_with_the_truth():
    sample = simulate.pooled_studies(20_000, 12, random_state=0)
    squared = sample.model.score(sample.X, sample.covariates)["theta"].corr(sample.theta) ** 2
    found = metrics.reliability(sample.model, sample.X, sample.covariates).loc["theta"]
    assert found["empirical"] == pytest.approx(squared, abs=0.01)
    assert found["marginal"] == pytest.approx(squared, abs=0.03)


def test_an_item_bank_has_a_marginal_reliability():
    model = TwoPL().fit(ratings(300, (2,) * 6))
    found = metrics.reliability(TwoPL.from_parameters(model.item_parameters()))
    assert_allclose(found["marginal"], metrics.reliability(model)["marginal"])
    assert found["empirical"].isna().all()


def test_people_without_a_finite_score_have_no_person_fit():
    model = TwoPL().fit(ratings(300, (2,) * 4))
    X = [[1, 1, 1, 1], [None] * 4, [1, None, None, None], [1, 0, 0, 1]]
    assert list(metrics.person_fit(model, X, method="ml")["lz"].notna()) == [0, 0, 0, 1]
    assert list(metrics.person_fit(model, X)["lz_star"].notna()) == [1, 0, 0, 1]
    assert list(metrics.person_fit(model, X)["n_items"]) == [4, 0, 1, 4]


def test_unused_categories_and_unanswered_items():
    X = ratings(800)
    X["q2"] = X["q2"].replace(1, 0)
    model = PartialCredit().fit(X)
    for function in (*WEIGHTED, metrics.person_fit):
        assert np.isfinite(function(model).to_numpy()).all()
    fit = metrics.item_fit(model, X.assign(q3=np.nan))
    assert fit.loc["q3", "n"] == 0
    assert list(fit["p_value"].isna()) == list(fit.index == "q3")
    assert (
        metrics.overall_fit(model, X.assign(q3=np.nan))["df"]
        < metrics.overall_fit(model, X[1:])["df"]
    )


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: metrics.s_x2(case("dif")[0]), "missing answers"),
        (lambda: metrics.s_x2(case("measured")[0]), "'normal0' is a normal item"),
        (lambda: metrics.s_x2(case("measured")[0]), "items with categories"),
        (lambda: metrics.overall_fit(TwoPL().fit(ratings(500, (2, 2, 2)))), "no degrees"),
        (lambda: metrics.overall_fit(case("dif")[0], confidence=90), "between 0 and 1"),
        (lambda: metrics.item_fit(case("dif")[0], sample_weight=[1]), "without X"),
        (lambda: metrics.class_quality(case("dif")[0]), "no latent classes"),
        (lambda: metrics.reliability(case("dif")[0], by="age"), "by=data"),
        (lambda: metrics.information(case("dif")[0], 0, {"sight": "a"}), "sight"),
        (lambda: metrics.information(case("dif")[0], at={"ers": 1}), "another dimension"),
        (lambda: metrics.information(case("classes")[0], at={"class": 2}), "Choose from 0, 1"),
    ],
)
def test_errors_say_why(call, message):
    with pytest.raises(InputError, match=message):
        call()
