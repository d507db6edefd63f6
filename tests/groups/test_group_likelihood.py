"""Fits with random effects against slow code, and their derivatives against differences."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
from slow_groups import GroupReference

from latentscore import MNLFA, score
from latentscore.engine.estep import e_step
from latentscore.engine.information import information, row_scores
from latentscore.engine.kernels.arrays import GRADIENT
from latentscore.engine.layout import Layout

TYPES = {"b": "binary", "g": "graded", "p": "gpcm", "r": "pcm", "n": "normal", "c": "count"}
TYPES |= {"3": "3pl", "o": "nominal", "s": "sequential"}
CASES = {
    "binary growth": ("bbbbbb", {"random": "1 + time | id"}, 41),
    "graded with DIF": (
        "ggggg",
        {"random": "1 + time | id", "variance": "time", "dif": {"q1": "time"}},
        41,
    ),
    "rasch in groups": ("rrrr", {"random": "1 | id", "variance": "x"}, 81),
    "every type": ("bgpnc", {"random": "1 | id", "mean": "time + x"}, 81),
    "guessing and options": ("33osg", {"random": "1 + time | id"}, 41),
    "normal": ("nnn", {"random": "time | id", "scale": "reference"}, 41),
    "equal items": ("gggg", {"random": "(1 | id)", "equal": [["q0", "q1"]]}, 81),
    "three effects": ("ppp", {"random": "1 + time + x | id"}, 23),
}


def people(types, n=150, seed=0):
    """One to five rows a person, at uneven times and in no order. One item is asked only later."""
    rng = np.random.default_rng(seed)
    ids = rng.permutation(np.repeat(np.arange(n), rng.integers(1, 6, n)))
    time, x = rng.uniform(0, 3, len(ids)), rng.normal(size=len(ids))
    effects = rng.normal(size=(n, 3))[ids] * [0.7, 0.3, 0.3]
    theta = effects[:, 0] + (0.2 + effects[:, 1]) * time + effects[:, 2] * x
    theta += rng.normal(-0.3, 0.6, len(ids))
    X = pd.DataFrame(index=range(len(ids)))
    for j, letter in enumerate(types):
        noisy = 1.5 * theta + rng.logistic(size=len(ids))
        if letter in "nc":
            X[f"q{j}"] = noisy if letter == "n" else rng.poisson(np.exp(0.4 * theta))
        else:
            X[f"q{j}"] = np.digitize(noisy, [0.3 * j - 0.5] if letter in "b3" else [-1, 1])
    X.loc[time < 0.5, "q2"] = np.nan
    return X, pd.DataFrame({"id": [f"p{k}" for k in ids], "time": time, "x": x})


@cache
def fitted(name):
    types, options, n_points = CASES[name]
    X, covariates = people(types)
    item_type = {f"q{j}": TYPES[letter] for j, letter in enumerate(types)}
    model = MNLFA(**{"mean": "time", "variance": None, "dif": None} | options, item_type=item_type)
    model.set_params(
        categories={f"q{j}": [0, 1] for j, letter in enumerate(types) if letter in "b3"}
    )
    model.fit(X, covariates)
    return model, X, covariates, GroupReference(model.parameters(), X, covariates, "id", n_points)


@pytest.mark.parametrize("name", CASES)
def test_likelihoods_scores_and_effects_agree_with_slow_code(name):
    model, _, _, slow = fitted(name)
    logliks, scores, effects = model.score_samples(), model.score(), model.random_effects()
    assert model.converged_
    assert logliks.sum() == pytest.approx(model.loglik_, abs=0.005)
    for label, rows in list(slow.groups.items())[:6]:
        mean, covariance = slow.theta_moments(label)
        assert logliks[rows].sum() == pytest.approx(slow.group(label)[0], abs=1e-4)
        expected = np.column_stack([mean, np.sqrt(covariance.diagonal())])
        np.testing.assert_allclose(scores.iloc[rows], expected, atol=2e-4)
        np.testing.assert_allclose(effects.loc[label], slow.effect_moments(label), atol=2e-4)


@pytest.mark.parametrize("name", CASES)
def test_gradient_and_information_agree_with_differences(name):
    calibration = fitted(name)[0].calibration_
    optimum, runner = calibration.training.optimum, calibration.runner()
    model, layout, rule = optimum.model, Layout(optimum.model), optimum.rule.finer()
    parameters, rng = layout.parameters, np.random.default_rng(0)
    x = model.values[parameters.free_rows] + rng.normal(0, 0.02, len(parameters))

    def at(x):
        return model.with_values(parameters.values(x, model.values)), layout, rule

    found = runner.total(information, *at(x), False, True)
    shares = runner.total(lambda block: row_scores(block, *at(x)).sum(axis=1))
    np.testing.assert_allclose(shares, found.gradient, atol=1e-6)
    for step in 1e-4 * np.eye(len(x)):
        up, down = (runner.total(e_step, *at(x + side * step), GRADIENT) for side in (1, -1))
        slope = found.gradient @ step / 1e-4
        assert (up.loglik - down.loglik) / 2e-4 == pytest.approx(slope, abs=0.005)
        change = parameters.gather(down.gradient - up.gradient) / 2e-4
        np.testing.assert_allclose(found.matrix @ step / 1e-4, change, atol=0.02, rtol=1e-3)


def test_change_and_joint_draws_have_the_posteriors_covariance():
    model, X, covariates, slow = fitted("binary growth")
    waves = covariates.assign(wave=covariates.groupby("id").cumcount())
    changes = score.change(model, "wave", 0, 2, X, waves)
    few = covariates["id"].isin(list(slow.groups)[:6])
    draws = score.plausible_values(model, X[few], covariates[few], n_draws=1500, random_state=0)
    for label, rows in list(slow.groups.items())[:6]:
        mean, covariance = slow.theta_moments(label)
        np.testing.assert_allclose(draws.loc[rows].mean(axis=1), mean, atol=0.06)
        np.testing.assert_allclose(np.cov(draws.loc[rows]), covariance, atol=0.04)
        if len(rows) > 2:
            variance = covariance[0, 0] + covariance[2, 2] - 2 * covariance[0, 2]
            np.testing.assert_allclose(changes.loc[label], [mean[2] - mean[0], variance**0.5], 1e-3)
    assert (changes["change"].isna() == (waves.groupby("id", sort=False).size() < 3)).all()


def test_modes_are_the_top_of_a_groups_joint_posterior():
    model, _, _, slow = fitted("graded with DIF")
    modes = model.score(method="map")["theta"].to_numpy()
    rows = max(slow.groups.values(), key=len)
    regressors = slow.regressors[rows]
    prior = regressors @ model.random_cov_.to_numpy() @ regressors.T + np.diag(slow.sds[rows] ** 2)
    nearby = modes[rows, None, None] + np.array([[-1e-5], [1e-5]])
    slopes = np.diff(slow.rows.people(rows).log_likelihood(nearby))[:, 0] / 2e-5
    np.testing.assert_allclose(prior @ slopes, modes[rows] - slow.means[rows], atol=1e-6)


def test_groups_of_thousands_give_the_closed_form_of_normal_items():
    rng, ids = np.random.default_rng(0), np.repeat(np.arange(5), [3000, 2500, 40, 1, 700])
    theta = rng.normal(size=5)[ids] + rng.normal(size=len(ids))
    X = pd.DataFrame(theta[:, None] + rng.normal(size=(len(ids), 3)), columns=list("abc"))
    model = MNLFA(item_type="normal", random="1 | id", dif=None).fit(X.assign(id=ids))
    items, values = model.item_parameters(), model.parameters().set_index("kind")["estimate"]
    loadings, loglik = items["discrimination"].to_numpy(), 0.0
    within = np.exp(values["log_variance"]) * np.outer(loadings, loadings)
    precision = np.linalg.inv(within + np.diag(items["residual_variance"]))
    for _, rows in (X - items["intercept"] - values["mean"] * loadings).groupby(ids):
        e, between = rows.to_numpy(), values["random_variance"]
        gain = 1 + len(e) * between * loadings @ precision @ loadings
        loglik += (len(e) * np.linalg.slogdet(precision / (2 * np.pi))[1] - np.log(gain)) / 2
        loglik += (between * (e @ precision @ loadings).sum() ** 2 / gain) / 2
        loglik -= ((e @ precision) * e).sum() / 2
    assert model.loglik_ == pytest.approx(loglik, abs=1e-3)
    assert model.n_iter_ < 40
    assert model.parameters().query("free")["se"].notna().all()


@pytest.mark.parametrize(
    ("mean", "random", "item_type", "loglik", "covariance"),
    [
        ("C(time)", "1 | id", "auto", -5818.846, [2.2293]),
        ("time", "1 + time | id", "auto", -6142.825, [2.1748, 0.1056, 0.1056, 0.1206]),
        ("time", "1 + time | id", "normal", -8333.491, [1.4026, 0.0066, 0.0066, 0.0641]),
    ],
)
def test_anxiety_agrees_with_mirt_brute_force_and_lavaan(
    shared, mean, random, item_type, loglik, covariance
):
    data = pd.read_csv(shared / "data" / "state_anxiety.csv")
    data = data if "time" in random else data.query("time < 3")
    items = [
        "tense",
        "upset",
        "worrying",
        "anxious",
        "nervous",
        "jittery",
        "high.strung",
        "worried",
    ]
    X = data[items] if item_type == "normal" else data[items].clip(upper=3)
    model = MNLFA(item_type=item_type, mean=mean, variance=None, dif=None, random=random)
    model.fit(X, data[["id", "time"]])
    residual = np.exp(model.parameters().set_index("kind").loc["log_variance", "estimate"])
    assert model.loglik_ == pytest.approx(loglik, abs=0.005)
    assert model.n_params_ == 27 + ("time" in random)
    np.testing.assert_allclose(
        model.random_cov_.to_numpy().ravel() / residual, covariance, atol=1e-3
    )
