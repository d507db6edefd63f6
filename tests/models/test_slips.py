"""Slips that real users make give an error, a warning that names them, or the right result."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from latentscore import MNLFA, MultidimPCM, TwoPL, simulate
from latentscore.exceptions import BoundaryWarning, DataWarning, InputError


@pytest.fixture(scope="module")
def pooled():
    sample = simulate.pooled_studies(n=1000, dif_share=0, random_state=0)
    return sample.X, sample.covariates.assign(year=1985 - sample.covariates["age"])


def test_birth_year_with_a_square_and_an_interaction(pooled):
    X, covariates = pooled
    scores = [
        MNLFA(
            mean=f"{x} * study + I({x}**2)", variance=f"{x} * gender", dif={"item2": f"{x} * study"}
        )
        .fit(X, covariates)
        .score()
        for x in ("age", "year")
    ]
    assert_allclose(*scores, atol=1e-3)


def test_a_reference_point_far_from_the_data_is_refused(pooled):
    with pytest.raises(InputError, match="Centre the covariates"):
        MNLFA(scale="reference", dif=None).fit(pooled[0], pooled[1][["year"]])


def test_a_new_person_far_outside_the_covariates(pooled):
    X, covariates = pooled
    model = MNLFA(dif=None).fit(X, covariates[["year"]])
    with pytest.warns(DataWarning, match="'year' lies 3\\d SD"):
        model.score(X[:1], {"year": 2035})
    with pytest.raises(InputError, match="'year' lies"):
        model.score(X[:1], {"year": 19850})


def test_one_person_typed_by_hand(pooled):
    X = pooled[0]
    model = TwoPL().fit(X)
    assert_allclose(model.score(X.iloc[0].to_dict()), model.score()[:1], atol=1e-10)


def test_a_tiny_site_at_the_floor_leaves_the_others_scale_alone(pooled):
    X, covariates = pooled[0].copy(), pooled[1][["age"]].assign(site="main")
    usual = MNLFA(dif=None).fit(X, covariates[["age"]]).score()["theta"]
    X.loc[:2], covariates.loc[:2, "site"] = 0, "tiny"
    with pytest.warns(BoundaryWarning, match="site"):
        stated = MNLFA(mean=".", variance=".", dif=None).fit(X, covariates)
    for model in (stated, MNLFA(dif=None).fit(X, covariates)):
        assert model.score()["theta"][3:].std() == pytest.approx(usual[3:].std(), rel=0.08)


def test_a_covariate_left_among_style_items_is_refused():
    X = simulate.response_styles(300, 8, "continuous", random_state=0).X
    model = MultidimPCM(traits={"trait": list(X)}, styles=["ers"])
    with pytest.raises(InputError, match="No trait holds 'smoker'"):
        model.fit(X.assign(smoker=X["item1"] > 1))


@pytest.mark.filterwarnings("ignore::latentscore.exceptions.BoundaryWarning")
def test_traits_that_are_really_one_converge():
    X = simulate.response_styles(400, 16, "none", random_state=0).X
    traits = {f"t{k}": list(X)[k::4] for k in range(4)}
    model = MultidimPCM(traits=traits).fit(X)
    assert model.converged_
    assert model.loglik_ > MultidimPCM().fit(X).loglik_ - 1
    assert (model.score()[list(traits)].corr() > 0.95).all(axis=None)


def test_the_search_stays_identified_in_a_huge_sample():
    sample = simulate.pooled_studies(n=100_000, n_items=6, random_state=0)
    model = MNLFA(mean="age * study + gender").fit(sample.X, sample.covariates)
    assert set(model.dif_["item"]) == set(sample.dif)


def binary_answers(rng, theta, n_items=10, reach=1.5):
    logits = 1.5 * (theta[:, None] - np.linspace(-reach, reach, n_items))
    return pd.DataFrame((logits + rng.logistic(size=logits.shape) > 0).astype(int))


@pytest.mark.filterwarnings("ignore::latentscore.exceptions.BoundaryWarning")
@pytest.mark.parametrize("seed", range(8))
def test_raw_income_does_not_spoil_the_scores(seed):
    rng = np.random.default_rng(seed)
    income = rng.lognormal(10, 1.5, 600)
    theta = rng.normal(0.35 * (np.log(income) - 10))
    X = binary_answers(rng, theta)
    scores = MNLFA().fit(X, {"income": income}).score()["theta"]
    plain = TwoPL().fit(X).score()["theta"]
    assert np.corrcoef(scores, theta)[0, 1] > np.corrcoef(plain, theta)[0, 1] - 0.02
    assert scores.abs().median() == pytest.approx(plain.abs().median(), rel=0.15)


@pytest.mark.filterwarnings("ignore::latentscore.exceptions.BoundaryWarning")
def test_a_rare_level_at_the_floor_may_be_the_reference():
    rng = np.random.default_rng(0)
    X, site = binary_answers(rng, rng.normal(size=500)), rng.choice(list("bcd"), 500)
    X[:8] = 0
    first, last = (MNLFA().fit(X, {"site": [name] * 8 + list(site[8:])}).score() for name in "az")
    assert_allclose(first, last, atol=1e-3)


def test_a_vertical_scale_is_not_held_back():
    rng = np.random.default_rng(0)
    grade = np.arange(2000) % 9
    X = binary_answers(rng, rng.normal(1.2 * (grade - 4)), 40, reach=6)
    model = MNLFA(mean="C(grade)", variance=None, dif=None, scale="reference")
    effects = model.fit(X, {"grade": grade}).parameters().query("kind == 'mean' and term != '1'")
    assert (np.abs(effects["estimate"] - 1.2 * np.arange(1, 9)) < 3 * effects["se"]).all()


def test_factors_that_nobody_answered_together(pooled):
    X = pooled[0].astype(float)
    X.iloc[:500, :6] = X.iloc[500:, 6:] = np.nan
    with pytest.raises(InputError, match="nobody answered items on both"):
        MNLFA(factors={"a": list(X)[:6], "b": list(X)[6:]}).fit(X)


def test_the_search_reports_effects_that_it_could_not_try(pooled):
    X, study = pooled[0].astype(float), pooled[1][["study"]]
    X.loc[study["study"] == 1, "item3"] = np.nan
    assert MNLFA().fit(X, study).not_estimable_.values.tolist() == [["item3", "study"]]
