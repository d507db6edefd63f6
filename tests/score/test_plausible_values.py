import numpy as np
import pandas as pd
import pytest
from scipy import stats

from latentscore import (
    MNLFA,
    Bifactor,
    GradedResponse,
    MixedPCM,
    MultidimPCM,
    PartialCredit,
    TwoPL,
    load,
    metrics,
    score,
    simulate,
)


def test_draws_follow_a_skewed_posterior_and_are_independent():
    bank = pd.DataFrame({"discrimination": [6.0, 5, 7], "difficulty": [-0.5, 0, 0.3]}, list("abc"))
    X = pd.DataFrame(0, range(10_000), list("abc"))
    draws = score.plausible_values(TwoPL.from_parameters(bank), X, n_draws=2, random_state=0)
    grid = np.linspace(-8, 8, 16_001)
    wrong = stats.logistic.sf(np.subtract.outer(grid, bank["difficulty"].to_numpy()) * [6, 5, 7])
    cdf = np.cumsum(stats.norm.pdf(grid) * wrong.prod(axis=1))
    for _, values in draws.items():
        assert stats.kstest(values, lambda x: np.interp(x, grid, cdf / cdf[-1])).pvalue > 0.001
        assert stats.kstest(stats.zscore(values), "norm").pvalue < 1e-6
    assert abs(draws.corr().iloc[0, 1]) < 0.03


def test_draws_reach_a_posterior_far_outside_the_population():
    bank = pd.DataFrame({"discrimination": 2.0, "difficulty": np.linspace(-2, 12, 200)})
    model = TwoPL.from_parameters(bank.rename(index="item{}".format))
    X = simulate.from_model(model, theta=[0.0, 10.0], random_state=0).X
    draws, scores = score.plausible_values(model, X, n_draws=1000, random_state=0), model.score(X)
    np.testing.assert_allclose(draws.mean(axis=1), scores["theta"], atol=0.03)
    np.testing.assert_allclose(draws.std(axis=1), scores["theta_se"], rtol=0.08)


@pytest.mark.parametrize(
    "estimator",
    [
        PartialCredit(),
        MultidimPCM(styles=["ers"]),
        MixedPCM(n_init=2),
        MNLFA(item_type="normal"),
        MNLFA(item_type={"item1": "count"}),
    ],
    ids=repr,
)
@pytest.mark.filterwarnings("ignore::latentscore.exceptions.BoundaryWarning")
def test_draws_have_the_posteriors_moments(estimator):
    X = simulate.response_styles(600, 8, "classes", random_state=0).X
    scores = estimator.fit(X).score()
    draws = score.plausible_values(estimator, n_draws=50, draw_parameters=False, random_state=0)
    for name in estimator.get_feature_names_out():
        own = draws.filter(like=f"{name}_pv").sub(scores[name], axis=0)
        z = own.div(scores[f"{name}_se"], axis=0).to_numpy()
        assert (z.mean(), z.std()) == pytest.approx((0, 1), abs=0.02)
        assert z.mean(axis=1).std() == pytest.approx(50**-0.5, rel=0.1)
    if "class" in scores:
        shares = draws.filter(like="class_pv").mean(axis=1)
        assert (shares - scores["p_class_1"]).abs().mean() < 0.04


def test_they_recover_a_difference_and_a_variance_that_eap_shrinks():
    rng, group = np.random.default_rng(0), np.arange(20_000) % 2
    theta = rng.normal(0.8 * (group - 0.5), np.sqrt(1 - 0.16))
    bank = pd.DataFrame(
        {"discrimination": 1.2, "difficulty": np.linspace(-1, 1, 6)}, list("abcdef")
    )
    X = simulate.from_model(TwoPL.from_parameters(bank), theta=theta, random_state=rng).X
    model = MNLFA(dif=None).fit(X, pd.DataFrame({"group": group}))
    fits = [
        stats.linregress(group, v) for _, v in score.plausible_values(model, random_state=0).items()
    ]
    pooled = metrics.pool([fit.slope for fit in fits], [fit.stderr for fit in fits]).iloc[0]
    assert pooled["estimate"] == pytest.approx(0.8, abs=3 * pooled["se"])
    assert score.plausible_values(model, random_state=0).var().mean() == pytest.approx(1, abs=0.02)
    assert model.score()["theta"].var() < 0.7
    assert stats.linregress(group, TwoPL().fit(X).score()["theta"]).slope < 0.55


def test_seeds_and_threads():
    X = simulate.pooled_studies(40_000, random_state=0).X.astype(float).set_axis(range(5, 40_005))
    X.iloc[0] = np.nan
    one, two, other = (
        score.plausible_values(TwoPL(n_jobs=n_jobs).fit(X[:500]), X, n_draws=1, random_state=seed)
        for n_jobs, seed in [(1, 0), (2, 0), (2, 1)]
    )
    assert one.equals(two)
    assert not one.equals(other)
    assert one["theta_pv1"].notna().all()
    with pytest.raises(ValueError, match="n_draws"):
        score.plausible_values(TwoPL().fit(X[:500]), n_draws=0)


def test_pooled_intervals_include_the_error_of_the_parameters():
    """Three items leave most of a difference to the prior, and so to its estimate."""
    rng, group = np.random.default_rng(0), np.arange(2000) % 2
    bank = pd.DataFrame({"discrimination": 1.0, "difficulty": [-1, 0, 1]}, list("abc"))
    X = simulate.from_model(
        TwoPL.from_parameters(bank), theta=rng.normal(0.5 * group), random_state=1
    ).X
    model = MNLFA(mean="group", variance=None, dif=None, fixed=bank)
    model.fit(X, pd.DataFrame({"group": group}))

    def pooled_error(**options):
        draws = score.plausible_values(model, n_draws=300, random_state=0, **options)
        fits = [stats.linregress(group, values) for _, values in draws.items()]
        return metrics.pool([fit.slope for fit in fits], [fit.stderr for fit in fits])["se"].item()

    error = model.parameters().query("term == 'group'")["se"].item()
    assert pooled_error() == pytest.approx(error, rel=0.08)
    assert pooled_error(draw_parameters=False) < 0.8 * error


@pytest.mark.parametrize(
    ("options", "design"),
    [
        ({}, {}),
        ({"item_type": "normal"}, {}),
        ({"random": "1 | school"}, {}),
        ({}, {"cluster": "school"}),
    ],
    ids=["grid", "chains", "random", "clusters"],
)
def test_people_without_answers_are_drawn_from_each_draws_own_prior(options, design):
    rng, n = np.random.default_rng(0), 900
    people = pd.DataFrame({"x": rng.normal(size=n), "school": np.arange(n) % 30})
    theta = 0.6 * people[["x"]].to_numpy() + 0.8 * rng.normal(size=(n, 1))
    X = pd.DataFrame(np.digitize(1.5 * theta + rng.logistic(size=(n, 4)), [-1, 1]))
    X = X[:150].reindex(people.index)
    people.loc[n - 1, "x"] = np.nan
    model = MNLFA(mean="x", variance=None, dif=None, **options).fit(X, people, **design)
    draws = score.plausible_values(model, n_draws=60, random_state=0)
    assert draws.isna().any(axis=1).to_numpy().nonzero()[0].tolist() == [n - 1]
    slopes = np.polyfit(people["x"][150:-1], draws[150:-1], 1)[0]
    effect = model.parameters().query("term == 'x'").iloc[0]
    assert slopes.mean() == pytest.approx(effect["estimate"], abs=0.04)
    assert slopes.std() == pytest.approx(np.hypot(effect["se"], 0.8 / np.sqrt(750)), rel=0.3)
    with pytest.raises(ValueError, match="SD from its mean"):
        score.plausible_values(model.fit(X, people.fillna(999), **design))


@pytest.mark.filterwarnings("ignore::latentscore.exceptions.LatentScoreWarning")
def test_barely_determined_parameters_leave_the_draws_sensible(tmp_path):
    X = simulate.response_styles(40, 5, random_state=0).X
    for model in (GradedResponse(prior=None), MixedPCM(n_init=2), MultidimPCM(styles=["ers"])):
        draws = score.plausible_values(model.fit(X), n_draws=100, random_state=0)
        scores, own = model.score(), draws.filter(like="theta")
        assert own.notna().all(axis=None)
        assert 0.9 < (own.std(axis=1) / scores["theta_se"]).median() < 1.6
        model.save(tmp_path / "model.json")
        again = score.plausible_values(
            load(tmp_path / "model.json"), X, n_draws=100, random_state=0
        )
        np.testing.assert_allclose(again, draws, atol=1e-5)


def test_counted_rows_keep_the_variance_between_their_clusters():
    rng, school = np.random.default_rng(0), np.arange(4000) // 100
    theta = 0.55 * rng.normal(size=40)[school] + 0.83 * rng.normal(size=4000)
    X = pd.DataFrame(1.5 * theta[:, None] > rng.logistic(size=(4000, 4))).add_prefix("q") * 1
    table = X.assign(school=school).value_counts().reset_index()
    table.loc[len(table)] = 0
    model = TwoPL(weight_type="frequency").fit(table, sample_weight="count", cluster="school")
    draws = score.plausible_values(model, n_draws=100, random_state=0)
    assert draws.index.equals(table.index)
    means = draws.mul(table["count"] / 100, axis=0).groupby(table["school"]).sum()
    true = pd.Series(theta / theta.std()).groupby(school).mean()
    assert means.var().mean() == pytest.approx(true.var(), rel=0.2)


def test_the_fitted_rows_keep_their_clusters_beside_a_blank_row_without_weight():
    X, weights = simulate.pooled_studies(n=200, random_state=0).X.astype(float), np.ones(200)
    X.iloc[0], weights[0] = np.nan, 0
    model = TwoPL().fit(X, sample_weight=weights, cluster=np.arange(200) // 10)
    own, given = (score.plausible_values(model, each, random_state=0) for each in (None, X))
    pd.testing.assert_frame_equal(given, own)


def between_schools(values, school):
    """The covariance of the schools' means, averaged over (people, variables, draws) values."""
    means = [pd.DataFrame(draw).groupby(school).mean() for draw in values.transpose(2, 0, 1)]
    return np.mean([each.cov() for each in means], axis=0)


@pytest.mark.parametrize("share", [0.0, 0.4])
def test_several_factors_keep_the_covariance_between_clusters(share):
    rng, school = np.random.default_rng(0), np.arange(5000) // 25
    effects = rng.multivariate_normal([0, 0], [[1, 0.7], [0.7, 1]], 200)[school]
    theta = stats.zscore(np.sqrt(share) * effects + np.sqrt(1 - share) * rng.normal(size=(5000, 2)))
    X = pd.DataFrame(1.4 * theta.repeat(4, axis=1) > rng.logistic(size=(5000, 8))) * 1
    X.iloc[:25] = np.nan
    model = MNLFA(factors={"a": [0, 1, 2, 3], "b": [4, 5, 6, 7]}).fit(X, cluster=school)
    draws = score.plausible_values(model, random_state=0)
    found = between_schools(draws.to_numpy().reshape(5000, 2, -1), school)
    np.testing.assert_allclose(found, between_schools(theta[..., None], school), atol=0.04)
    assert draws.var().mean() == pytest.approx(1, abs=0.04)


def test_group_factors_get_no_variance_between_clusters_that_they_lack():
    rng, school = np.random.default_rng(0), np.arange(4000) // 25
    shares = np.array([0.36, 0, 0.36, 0])
    effects = np.sqrt(shares) * rng.normal(size=(160, 4))[school]
    theta = effects + np.sqrt(1 - shares) * rng.normal(size=(4000, 4))
    logits = 1.5 * theta[:, :1] + 1.2 * theta[:, 1:].repeat(4, axis=1)
    model = Bifactor({f"g{k}": list(range(4 * k, 4 * k + 4)) for k in range(3)})
    model.fit(logits > rng.logistic(size=logits.shape), cluster=school)
    draws = score.plausible_values(model, n_draws=5, draw_parameters=False, random_state=0)
    found = between_schools(draws.to_numpy().reshape(4000, 4, -1), school)
    true = between_schools(theta[..., None], school)
    np.testing.assert_allclose(np.diag(found), np.diag(true), atol=0.08)


def test_classes_keep_their_variance_between_clusters():
    rng, school = np.random.default_rng(0), np.arange(5000) // 25
    theta = 0.6 * rng.normal(size=200)[school] + 0.8 * rng.normal(size=5000)
    is_second = rng.random(5000) < rng.beta(2, 2, 200)[school]
    logits = theta[:, None] + np.outer(2 * is_second - 1, [-0.7, 0.7] * 4)
    model = MixedPCM(n_init=2).fit(logits > rng.logistic(size=(5000, 8)), cluster=school)
    draws = score.plausible_values(model, random_state=0).to_numpy(float).reshape(5000, 2, -1)
    true = between_schools(np.column_stack([theta, is_second])[..., None], school)
    np.testing.assert_allclose(np.diag(between_schools(draws, school)), np.diag(true), rtol=0.15)
