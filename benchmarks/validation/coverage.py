"""How often 95% intervals hold the true parameter.

python -m benchmarks.validation.coverage [replications] [design ...]
"""

import sys
import warnings
from functools import partial

import numpy as np
import pandas as pd
from scipy.special import expit
from sklearn.base import clone

from latentscore import MNLFA, MixedPCM, MultidimPCM, PartialCredit, TwoPL, simulate

N = 1000


def drawn(covariates, n, rng):
    if covariates is None:
        return None
    return covariates.sample(n, replace=True, random_state=rng, ignore_index=True)


def plain(estimator, X, covariates=None):
    """The truth is a fit to `X`. Each sample draws from its covariates."""
    truth = estimator.fit(X, covariates=covariates)

    def refit(rng):
        people = drawn(covariates, len(X), rng)
        sample = simulate.from_model(truth, len(X), people, random_state=rng)
        return clone(truth).fit(sample.X, covariates=people)

    return truth, refit


def weighted(estimator, X, covariates=None):
    """High scorers are up to four times as likely to be sampled."""
    truth = estimator.fit(X, covariates=covariates)

    def refit(rng):
        people = drawn(covariates, 2 * N, rng)
        answers = simulate.from_model(truth, 2 * N, people, random_state=rng).X
        chance = 0.2 + 0.6 * expit(answers.sum(axis=1) - X.sum(axis=1).mean())
        kept = rng.random(2 * N) < chance
        return clone(truth).fit(
            answers[kept],
            covariates=None if people is None else people[kept],
            sample_weight=1 / chance[kept],
        )

    return truth, refit


def clustered(n_clusters, declared=True):
    """Clusters hold 30% of the trait's variance."""
    truth, cluster = TwoPL().fit(binary().X), np.arange(N) % n_clusters

    def refit(rng):
        theta = rng.normal(0, 0.3**0.5, n_clusters)[cluster] + rng.normal(0, 0.7**0.5, N)
        X = simulate.from_model(truth, theta=theta, random_state=rng).X
        return TwoPL().fit(X, cluster=cluster if declared else None)

    return truth, refit


def binary():
    return simulate.pooled_studies(N, dif_share=1 / 3, random_state=0)


def ratings(kind="continuous", n=N):
    return simulate.response_styles(n, 10, kind, random_state=0).X


def binary_mnlfa(design):
    sample = binary()
    return design(MNLFA(mean=".", variance=".", dif=sample.dif), sample.X, sample.covariates)


def general_mnlfa(item_type, two_factors=False):
    rng = np.random.default_rng(0)
    covariates = pd.DataFrame({"age": rng.normal(40, 10, N), "site": rng.choice(list("ABC"), N)})
    age, in_b = (covariates["age"].to_numpy() - 40) / 10, covariates["site"].eq("B").to_numpy()
    first, other = rng.normal(size=(2, N))
    r = np.tanh(0.5 + 0.2 * age)
    second = r * first + np.sqrt(1 - r**2) * other if two_factors else first
    theta = np.repeat([first, second], 4, axis=0) * np.exp(0.1 * age) + 0.3 * age + 0.4 * in_b
    theta[0] += 0.4 * in_b
    answers = {
        "graded": np.digitize(1.5 * theta + rng.logistic(size=theta.shape), [-1.5, 0, 1.5]),
        "normal": theta + rng.normal(size=theta.shape),
        "count": rng.poisson(np.exp(0.7 + 0.4 * theta)),
    }[item_type]
    X = pd.DataFrame(answers.T).add_prefix("q")
    estimator = MNLFA(item_type=item_type, mean=".", variance=".", dif={"q0": "site"})
    if two_factors:
        estimator.set_params(factors={"f": list(X)[:4], "g": list(X)[4:]}, correlation="age")
    return plain(estimator, X, covariates)


DESIGNS = {
    "TwoPL": lambda: plain(TwoPL(), binary().X),
    "PartialCredit": lambda: plain(PartialCredit(), ratings()),
    "MultidimPCM": lambda: plain(MultidimPCM(styles=["ers"]), ratings()),
    "MixedPCM": lambda: plain(MixedPCM(n_init=2), ratings("classes", 2 * N)),
    "MNLFA-binary": partial(binary_mnlfa, plain),
    "MNLFA-graded": partial(general_mnlfa, "graded"),
    "MNLFA-normal": partial(general_mnlfa, "normal"),
    "MNLFA-count": partial(general_mnlfa, "count"),
    "MNLFA-two-factors": partial(general_mnlfa, "graded", two_factors=True),
    "TwoPL-weights": lambda: weighted(TwoPL(), binary().X),
    "MNLFA-weights": partial(binary_mnlfa, weighted),
    "100-clusters": partial(clustered, 100),
    "20-clusters": partial(clustered, 20),
    "100-clusters-ignored": partial(clustered, 100, declared=False),
}


def coverage(design, replications):
    """The share of intervals that cover: over all parameters, and for each kind."""
    truth, refit = DESIGNS[design]()
    true, rng = truth.parameters().dropna(subset="se"), np.random.default_rng(1)
    covered = []
    for _ in range(replications):
        found = refit(rng).parameters()
        if "class" in found and _classes_are_swapped(found, true):
            found["class"] = 1 - found["class"]
            found = _with_other_reference_class(found)
        labels = [name for name in true.loc[:, :"estimate"] if name != "estimate"]
        found = true[labels].merge(found, how="left").set_axis(true.index)
        covered.append(true["estimate"].between(found["ci_low"], found["ci_high"]))
    rates = pd.concat(covered, axis=1).mean(axis=1)
    kinds = true["kind"] + np.where(true["term"] == "1", "", " effect")
    return pd.concat([pd.Series({"all": rates.mean()}), rates.groupby(kinds).mean()])


def _classes_are_swapped(found, true):
    def spread(table):
        return table[table["kind"] == "intercept"].groupby("class")["estimate"].mean().idxmax()

    return spread(found) != spread(true)


def _with_other_reference_class(found):
    odds = found["kind"] == "membership"
    found.loc[odds, "class"] = 1 - found.loc[odds, "class"]
    found.loc[odds, ["ci_low", "ci_high"]] = -found.loc[odds, ["ci_high", "ci_low"]].to_numpy()
    return found


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    for name in sys.argv[2:] or DESIGNS:
        shares = coverage(name, int(sys.argv[1]) if sys.argv[1:] else 300)
        print(name, *(f"{kind} {share:.1%}" for kind, share in shares.items()), sep=" | ")
