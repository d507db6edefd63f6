"""What "auto" chooses, on data that would mislead a search for DIF."""

import numpy as np
import pandas as pd
import pytest
from models.cases import draw, frame
from numpy.testing import assert_allclose
from scipy import stats
from slow_reference import Reference

from latentscore import MNLFA, load, metrics, score
from latentscore.engine.kernels.sweep import sweep
from latentscore.exceptions import InputError
from latentscore.fit.search import distribution, evidence


def standardised(x):
    return (x - x.mean()) / x.std()


def answers(rng, theta, item_type="binary", n_items=12, shift=0.0, centre=0.0):
    places = np.linspace(-1.2, 1.2, n_items) + centre
    return frame(draw(rng, item_type, 1.6 * (theta[:, None] - places) + shift).T)


def choices(model):
    return dict(model.calibration_.reports["choices"].to_numpy())


def error(model, theta):
    return np.sqrt(np.mean((model.score()["theta"] - theta) ** 2))


def curved(rng, n=3000, shape=lambda age, sex: 0.5 * age - 0.5 * age**2):
    people = pd.DataFrame({"age": rng.normal(size=n), "sex": rng.integers(0, 2, n)})
    theta = standardised(shape(*people.to_numpy().T) + rng.normal(size=n))
    return answers(rng, theta), people, theta


def skewed(rng, n=2000):
    group = np.arange(n) % 2
    theta = standardised(rng.exponential(size=n) + group)
    return answers(rng, 1.5 * theta, "graded", 9, centre=1), pd.DataFrame({"group": group}), theta


def countries(rng, shifts, n=600):
    """`shifts` has a row for each country. Its true means are on the scale of the scores."""
    group = np.arange(len(shifts)).repeat(n)
    means = rng.normal(0, 0.3, len(shifts))
    theta = rng.normal(means[group])
    people = pd.DataFrame({"country": [f"c{g:02d}" for g in group]})
    X = answers(rng, theta, n_items=shifts.shape[1], shift=shifts[group])
    return X, people, (means - means.mean()) / theta.std()


def one_sided(rng, n_groups=10):
    shifts = np.zeros((n_groups, 12))
    for row in shifts:
        row[rng.choice(12, 3, replace=False)] = rng.choice([-1.2, 1.2])
    return shifts


@pytest.mark.filterwarnings("error::latentscore.exceptions.BoundaryWarning")
@pytest.mark.parametrize(
    ("shape", "formula"),
    [
        (lambda age, sex: 0.5 * age - 0.5 * age**2, "age + I(age**2)"),
        (lambda age, sex: np.sin(2 * age), "bs(age, df=7)"),
        (lambda age, sex: age * (sex - 0.5) * 1.5, "age * sex"),
    ],
)
def test_bends_and_interactions_are_impact(shape, formula):
    flagged = []
    for rng in np.random.default_rng(0).spawn(4):
        X, people, theta = curved(rng, shape=shape)
        model = MNLFA().fit(X, people)
        told = MNLFA(mean=f"sex + {formula}", variance=None, dif=None).fit(X, people)
        assert model.score()["theta"].corr(pd.Series(theta)) > (
            told.score()["theta"].corr(pd.Series(theta)) - 0.01
        )
        flagged.append(model.dif_["item"].nunique())
    assert np.mean(flagged) <= 1


def test_chosen_terms_are_marked_in_the_table():
    table = MNLFA(dif=None).fit(*curved(np.random.default_rng(0))[:2]).parameters()
    means = table.query("kind == 'mean'")
    assert means["after_search"].tolist() == means["term"].str.contains("bend|:").tolist()
    assert means["after_search"].any()


def test_a_sharp_bend_in_a_skewed_covariate():
    """Its bends are nearly collinear, so dropping one must not leave the others as they were."""
    rng = np.random.default_rng(0)
    x = np.exp(rng.normal(size=6000) / 2)
    theta = standardised(0.6 * standardised(x - x**2 / 1.5) + rng.normal(size=len(x)))
    X = answers(rng, theta, "normal", 8)
    model, plain = MNLFA(item_type="normal"), MNLFA(item_type="normal").fit(X)
    assert model.fit(X, pd.DataFrame({"x": x})).converged_
    assert error(model, theta) < error(plain, theta)


def test_a_long_tail_of_impact_is_no_dif():
    """The limits on people with rare covariates must not leave their means to DIF."""
    flagged = []
    for rng in np.random.default_rng(0).spawn(4):
        x = np.exp(rng.normal(size=4000) / 2)
        X = answers(rng, standardised(1.2 * standardised(x) + rng.normal(size=len(x))))
        flagged.append(MNLFA().fit(X, pd.DataFrame({"x": x})).dif_["item"].nunique())
    assert np.mean(flagged) <= 1


def test_small_levels_with_uneven_weights_bring_little_false_dif():
    flagged = []
    for rng in np.random.default_rng(0).spawn(8):
        X, people, _ = countries(rng, np.zeros((3, 12)), 60)
        model = MNLFA().fit(X, people, sample_weight=rng.lognormal(size=len(X)))
        flagged.append(model.dif_["item"].nunique())
    assert np.mean(flagged) <= 0.5


def test_the_reference_scale_is_where_the_covariates_are_zero():
    X, people, _ = curved(np.random.default_rng(0))
    model = MNLFA(scale="reference").fit(X, people)
    assert "bend" in model.spec_["mean"]
    fit = model.calibration_
    at_zero = fit.schema.design.matrix(people[:1] * 0)
    assert fit.model.latent_mean(at_zero).item() == pytest.approx(0, abs=1e-9)


@pytest.mark.filterwarnings("ignore::latentscore.exceptions.BoundaryWarning")
@pytest.mark.parametrize("n", [50, 150])
def test_idle_covariates_cost_a_small_sample_little(n):
    errors = []
    for rng in np.random.default_rng(n).spawn(12):
        people = pd.DataFrame(rng.normal(size=(n, 10))).add_prefix("x")
        theta = standardised(0.3 * people["x0"].to_numpy() + rng.normal(size=n))
        X = answers(rng, theta, n_items=10)
        errors.append([error(MNLFA().fit(X, given), theta) for given in (people, None)])
    default, plain = np.mean(errors, axis=0)
    assert default < 1.03 * plain


def test_a_floor_is_a_shape_and_no_difference_in_variance():
    found = []
    for rng in np.random.default_rng(0).spawn(6):
        X, people, theta = skewed(rng)
        model = MNLFA().fit(X, people)
        assert model.spec_["distribution"] == "flexible"
        assert error(model, theta) < error(MNLFA(mean=".", variance=".").fit(X, people), theta)
        found.append(model.spec_["variance"] is not None)
    assert sum(found) <= 2


def test_normal_items_leave_their_three_nodes_behind_with_the_normal_shape():
    rng = np.random.default_rng(0)
    X = answers(rng, standardised(rng.exponential(size=1000)), "normal", 4)
    model = MNLFA(item_type="normal").fit(X)
    assert model.converged_ and model.spec_["distribution"] == "flexible"
    slow = Reference(model.parameters(), X, n_points=801)
    assert model.loglik_ == pytest.approx(slow.marginal().sum(), abs=0.02)


def test_a_normal_trait_stays_normal():
    for rng in np.random.default_rng(0).spawn(20):
        assert choices(MNLFA().fit(answers(rng, rng.normal(size=1000))))["distribution"] == "normal"


def test_judging_the_shape_by_some_of_the_people_compiles_nothing_new(monkeypatch):
    X, people, _ = skewed(np.random.default_rng(0))
    MNLFA(dif=None).fit(X, people)
    compiled = len(sweep.signatures)
    monkeypatch.setattr(distribution, "_ENOUGH_PEOPLE", 1000)
    assert MNLFA(dif=None).fit(X, people).spec_["distribution"] == "flexible"
    assert len(sweep.signatures) == compiled


def test_plausible_values_have_the_shape():
    X, people, theta = skewed(np.random.default_rng(0), 6000)
    model = MNLFA().fit(X, people)
    draws = score.plausible_values(model, random_state=0).to_numpy()
    assert_allclose([draws.mean(), draws.std()], [0, 1], atol=0.03)
    assert stats.skew(draws, axis=None) == pytest.approx(stats.skew(theta), abs=0.35)


def test_uneven_weights_bring_little_false_dif():
    flagged = []
    for rng in np.random.default_rng(0).spawn(12):
        X, people, _ = curved(rng, 2000, lambda age, sex: 0.3 * age + 0.4 * sex)
        model = MNLFA().fit(X, people, sample_weight=rng.lognormal(0, 1.5, len(X)))
        flagged.append(model.dif_["item"].nunique())
    assert np.mean(flagged) <= 0.5


def test_dif_is_found_for_one_item_in_one_level():
    rng = np.random.default_rng(0)
    shifts = one_sided(rng)
    X, people, means = countries(rng, shifts, 1000)
    model = MNLFA().fit(X, people)
    truth = {(f"q{j}", f"country[c{g:02d}]") for g, j in np.argwhere(shifts)}
    assert len(truth ^ set(zip(model.dif_["item"], model.dif_["term"], strict=True))) <= 4
    assert np.sqrt(np.mean((metrics.group_means(model, "country")["theta"] - means) ** 2)) < 0.06


def test_the_scale_rests_on_the_bulk_when_all_items_differ():
    rng = np.random.default_rng(0)
    X, people, _ = countries(rng, rng.normal(0, 0.25, (2, 20)), 10_000)
    model, plain = (MNLFA(dif=dif).fit(X, people) for dif in ("auto", None))
    assert model.dif_["item"].nunique() <= 3
    assert "all items differ" in choices(model)["dif"]
    default, without = (metrics.group_means(m, "country") for m in (model, plain))
    assert_allclose(default["theta"], without["theta"], atol=0.03)
    assert (default["theta_se"] > 1.5 * without["theta_se"]).all()


def chosen_models():
    rng = np.random.default_rng(0)
    return {
        "bends": curved(rng),
        "shape": skewed(rng),
        "levels": countries(rng, one_sided(rng, 5)),
    }


@pytest.mark.parametrize("name", ["bends", "shape", "levels"])
def test_a_chosen_model_can_be_stated_saved_and_banked(name, tmp_path):
    X, people, _ = chosen_models()[name]
    model = MNLFA().fit(X, people)
    stated = MNLFA(**model.spec_).fit(X, people)
    assert stated.n_params_ == model.n_params_
    assert_allclose(stated.score(), model.score(), atol=2e-3)
    model.save(tmp_path / "model.json")
    loaded = load(tmp_path / "model.json")
    assert loaded.spec_ == model.spec_
    levels = {name: sorted(set(people[name])) for name in people.select_dtypes(exclude="number")}
    for other in (loaded, MNLFA.from_parameters(model.parameters(), levels=levels)):
        assert_allclose(other.score(X, covariates=people), model.score(), atol=1e-6)


def test_shrinkage_names_an_effect_of_the_model():
    X, people, _ = curved(np.random.default_rng(0), 300, lambda age, sex: 0.5 * age)
    options = {"mean": "age + sex", "variance": None, "dif": None}

    def effect(sd):
        model = MNLFA(**options, shrinkage={"mean of theta ~ age": sd}).fit(X, people)
        return model.parameters().query("kind == 'mean' and term == 'age'")["estimate"].item()

    assert abs(effect(0.001)) < 0.001 < 0.3 < effect(10)
    with pytest.raises(InputError, match="mean of theta ~ age"):
        MNLFA(**options, shrinkage={"mean of theta ~ ages": 0.1}).fit(X, people)


@pytest.mark.parametrize("n_levels", [3, 4, 13])
def test_a_factor_is_shrunk_towards_the_mean_of_its_levels(n_levels):
    rng = np.random.default_rng(0)
    people = pd.DataFrame({"site": rng.choice(list("abcdefghijklm")[:n_levels], 300)})
    options = {"mean": "site", "variance": None, "dif": None, "distribution": "normal"}
    model = MNLFA(**options, shrinkage={"mean of theta ~ site": 0.2})
    calibration = model.fit(answers(rng, rng.normal(size=300)), people).calibration_
    core = calibration.training.optimum.model
    levels = core.latent_mean(
        calibration.schema.design.matrix([{"site": s} for s in {*people.site}])
    )
    squares = [sum(w * core.value(row) for row, w in p.on) ** 2 for p in core.priors if p.is_chosen]
    assert_allclose(sum(squares), n_levels * levels.var())


def test_a_shape_gains_nothing_from_falling_between_the_nodes():
    rng = np.random.default_rng(0)
    X = answers(rng, 0.3 * rng.standard_t(4, 400), "count", 5)
    model = MNLFA(item_type="count", distribution="flexible").fit(X)
    slow = Reference(model.parameters(), X, n_points=801)
    assert model.converged_ and model.n_iter_ < 100
    assert model.loglik_ == pytest.approx(slow.marginal().sum(), abs=0.02)


def test_items_that_move_one_way_stand_out_although_all_differ():
    rng = np.random.default_rng(0)
    X, people, means = countries(rng, one_sided(rng, 20) + rng.normal(0, 0.25, (20, 12)), 1000)
    default, without = (
        metrics.group_means(MNLFA(dif=dif).fit(X, people), "country") for dif in ("auto", None)
    )
    errors = default["theta"] - means
    assert errors.std() < 0.7 * (without["theta"] - means).std()
    assert (errors.abs() < 1.96 * default["theta_se"]).mean() >= 0.85


@pytest.mark.parametrize("design", ["plain", "weights", "clusters"])
def test_summing_a_pattern_first_gives_the_same_evidence(design, monkeypatch):
    rng = np.random.default_rng(0)
    X, people, _ = countries(rng, one_sided(rng, 4), 150)
    options = {
        "plain": {},
        "weights": {"sample_weight": rng.lognormal(0, 0.5, len(X))},
        "clusters": {"cluster": rng.integers(0, 60, len(X))},
    }[design]
    calls, quick = [], evidence._products

    def both_ways(*arguments):
        with monkeypatch.context() as patch:
            patch.setattr(evidence, "_ROWS_FOR_A_PATTERN", np.inf)
            calls.append([quick(*arguments)])
        calls[-1].append(quick(*arguments))
        return calls[-1][0]

    monkeypatch.setattr(evidence, "_products", both_ways)
    MNLFA().fit(X, people, **options)
    assert calls
    for by_row, by_pattern in calls:
        for one, other in zip(vars(by_row).values(), vars(by_pattern).values(), strict=True):
            assert_allclose(one, other, atol=1e-8)
