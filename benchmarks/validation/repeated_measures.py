"""Scores, intervals and tests of models with random effects, against the truth.

python -m benchmarks.validation.repeated_measures [replications] [design ...]
"""

import sys

import numpy as np
import pandas as pd
from scipy.stats import chi2

from benchmarks.growth import growth, growth_model
from latentscore import MNLFA, metrics, score, simulate


def covers(estimate, se, truth):
    return np.mean(np.abs(estimate - truth) < 1.96 * se)


def graded(rng, theta, n_items=9):
    latent = rng.uniform(1, 2.2, n_items) * (theta[:, None] - np.linspace(-1.2, 1.2, n_items))
    answers = np.digitize(latent + rng.logistic(size=latent.shape), np.linspace(-2, 2, 4))
    return pd.DataFrame(answers).add_prefix("i")


def scores(rng):
    """2,000 people at four waves."""
    X, rows, theta = growth(rng, 2000)
    model = growth_model().fit(X, rows)
    eap, change = model.score(), score.change(model, "time", 0, 3)
    draws = score.plausible_values(model, random_state=rng).to_numpy().T
    drawn = np.mean([np.corrcoef(draw.reshape(-1, 4).T) for draw in draws], axis=0)
    apart = (drawn - np.corrcoef(theta.reshape(-1, 4).T))[np.triu_indices(4, 1)]
    return {
        "error of scores": np.sqrt(np.mean((eap["theta"] - theta) ** 2)),
        "error of scores from one row": (model.score(impact=False)["theta"] - theta).std(),
        "scores covered": covers(eap["theta"], eap["theta_se"], theta),
        "changes covered": covers(change["change"], change["change_se"], theta[3::4] - theta[::4]),
        "bias of the draws' correlations": apart.mean(),
        "their largest error": np.abs(apart).max(),
    }


def parameters(rng):
    """1,000 people at four waves."""
    sample = simulate.repeated_measures(1000, random_state=rng)
    model = growth_model(scale="reference").fit(sample.X, sample.covariates)
    truth = sample.model.parameters()[["kind", "item", "term", "estimate"]]
    table = model.parameters().merge(truth, on=["kind", "item", "term"], suffixes=("", "_true"))
    table = table[table["se"].notna()]
    covered = table["estimate_true"].between(table["ci_low"], table["ci_high"])
    share = metrics.intraclass_correlation(model, {"time": 0})
    return covered.groupby(table["kind"]).mean().to_dict() | {
        "intraclass correlation": share["ci_low"] < 0.8 < share["ci_high"]
    }


def dropout(rng, n=1000):
    """Three waves and no true change. People with high scores often miss the later waves."""
    theta = rng.normal(0, 0.8**0.5, (n, 1)) + rng.normal(0, 0.2**0.5, (n, 3))
    X = graded(rng, theta.ravel())
    total = X.sum(axis=1).to_numpy().reshape(n, 3)
    stays = rng.random((n, 2)) > np.where(total[:, :2] > np.quantile(total, 0.6), 0.5, 0.1)
    kept = np.column_stack([np.ones(n, bool), stays.cumprod(axis=1) > 0]).ravel()
    ids, times = np.divmod(np.arange(3 * n), 3)
    data, found = X.assign(id=ids, time=times)[kept], {}
    for random in ("1 | id", "1 + time | id", None):
        model = MNLFA(mean="time", variance=None, dif=None, random=random)
        model.fit(data, cluster=None if random else "id")
        slope = model.parameters().query("kind == 'mean' and term == 'time'").iloc[0]
        name = random or "cluster"
        found |= {f"{name}: slope": slope["estimate"], f"{name}: rejects": slope["p_value"] < 0.05}
    return found


def scaled_ratio(rng):
    """No DIF, in 100 schools of 15 whose own effects on the items differ, with weights."""
    school = np.repeat(np.arange(100), 15)
    theta = rng.normal(0, 0.5, 100)[school] + rng.normal(0, 0.85, len(school))
    logits = 1.4 * theta[:, None] + rng.normal(0, 0.4, (100, 6))[school]
    X = pd.DataFrame(1 * (rng.logistic(size=logits.shape) < logits)).add_prefix("i")
    design = {"cluster": school, "sample_weight": rng.uniform(0.3, 2, len(school))}
    fits = [
        MNLFA(mean="x", variance="x", dif=dif, anchors=["i0", "i1"]).fit(
            X.assign(x=school % 2), **design
        )
        for dif in (None, "x")
    ]
    test = metrics.compare(fits).iloc[1]
    return {
        "scaled ratio rejects": test["p_value"] < 0.05,
        "plain ratio rejects": chi2.sf(test["lr"] * test["scaling"], test["df"]) < 0.05,
    }


def search(rng):
    """500 people at four waves, without DIF, and with one item that drifts by 0.3 a wave."""
    sample = simulate.repeated_measures(500, random_state=rng)
    logits = 1.7 * sample.theta + 0.3 * sample.covariates["time"] - 0.5
    drifting = sample.X.assign(item4=1 * (rng.logistic(size=len(logits)) < logits))
    clean, found = (
        set(MNLFA(random="1 + time | id").fit(X, sample.covariates).dif_["item"])
        for X in (sample.X, drifting)
    )
    return {
        "any DIF in clean data": bool(clean),
        "the drift is found": "item4" in found,
        "other items beside it": bool(found - {"item4"}),
    }


DESIGNS = {
    design.__name__: design for design in (scores, parameters, dropout, scaled_ratio, search)
}

if __name__ == "__main__":
    replications = int(sys.argv[1]) if len(sys.argv) > 1 else 200
    for name in sys.argv[2:] or DESIGNS:
        runs = [DESIGNS[name](np.random.default_rng(seed)) for seed in range(replications)]
        means = pd.DataFrame(runs).astype(float).mean().round(3)
        print(f"{name}: {DESIGNS[name].__doc__}\n{means.to_string()}\n")
