"""Data drawn without the package, and one fitted example of each kind of model."""

import warnings
from functools import cache
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import expit
from slow_reference import Reference

from latentscore import MNLFA, MixedPCM, MultidimPCM, PartialCredit, TwoPL

METHODS = ("eap", "map", "wle", "ml")
TYPES = ("binary", "graded", "gpcm", "pcm", "normal", "count")
STYLES = {
    "ers": dict(enumerate([1, 0, 0, 0, 1])),
    "mrs": dict(enumerate([0, 0, 1, 0, 0])),
    "ars": dict(enumerate([0, 0, 0, 1, 1])),
}


def draw(rng, item_type, eta, n_categories=3):
    """Answers whose linear predictor is `eta`."""
    if item_type == "normal":
        return eta + 0.8 * rng.normal(size=eta.shape)
    if item_type == "count":
        return rng.poisson(np.exp(0.6 + 0.5 * eta)).astype(float)
    if item_type == "negative_binomial":
        return rng.poisson(np.exp(1.5 + 0.5 * eta) * rng.gamma(3, 1 / 3, eta.shape)).astype(float)
    if item_type == "binary":
        return (rng.random(eta.shape) < expit(eta)).astype(float)
    steps = np.linspace(-1, 1, n_categories - 1)
    if item_type == "graded":
        return ((eta + rng.logistic(size=eta.shape))[..., None] > steps).sum(-1).astype(float)
    return choose(rng, eta[..., None] * np.arange(n_categories) - np.append(0, steps.cumsum()))


def choose(rng, logits):
    return (logits + rng.gumbel(size=logits.shape)).argmax(axis=-1).astype(float)


def frame(columns):
    return pd.DataFrame(np.column_stack(columns)).add_prefix("q")


def with_holes(rng, X, share):
    holes = rng.random(X.shape) < share
    holes[holes.all(axis=1), 0] = False
    return X.mask(holes)


def people(rng, n):
    return pd.DataFrame({"age": rng.normal(1, 1.5, n), "group": rng.integers(0, 2, n) * 1.0})


def survey(types, n=300, n_factors=1, missing=0.1, dif=0.5, seed=0, n_categories=3):
    """Items that take turns over the factors, with impact, and DIF by group on q0."""
    rng = np.random.default_rng(seed)
    covariates = people(rng, n)
    age, group = (covariates[[name]].to_numpy() for name in covariates)
    noise = 0.6 * rng.normal(size=(n, 1)) + 0.8 * rng.normal(size=(n, n_factors))
    theta = 0.2 * (age - 1) + 0.5 * (group - 0.5) + noise * np.exp(0.1 * group)
    columns = []
    for j, item_type in enumerate(types):
        loading = 1.0 if item_type == "pcm" else 1.1 + 0.2 * (j % 3)
        eta = loading * theta[:, j % n_factors] + 0.3 * (j % 4 - 1.5) + dif * (j == 0) * group[:, 0]
        columns.append(draw(rng, item_type, eta, n_categories))
    return with_holes(rng, frame(columns), missing), covariates


def ratings(n=300, n_items=6, styles=("ers",), n_traits=1, reverse=(), missing=0.05, seed=0):
    """Five-point items with continuous styles."""
    rng = np.random.default_rng(seed)
    covariates = people(rng, n)
    latent = rng.normal(size=(n, n_traits + len(styles))) + 0.4 * rng.normal(size=(n, 1))
    latent += 0.4 * covariates[["group"]].to_numpy() - 0.2
    columns = []
    for j in range(n_items):
        scores = np.arange(5)[:: -1 if f"q{j}" in reverse else 1]
        logits = np.outer(0.7 * latent[:, j % n_traits], scores) + np.array([0, 0.5, 0.7, 0.5, 0])
        for d, style in enumerate(styles, n_traits):
            logits += np.outer(latent[:, d], list(STYLES[style].values()))
        columns.append(choose(rng, logits))
    return with_holes(rng, frame(columns), missing), covariates


def two_classes(n=500, n_items=5, n_categories=3, missing=0.05, seed=0):
    """One class likes the ends of the scale, and the other its middle."""
    rng = np.random.default_rng(seed)
    covariates = people(rng, n)
    extreme = rng.random(n) < expit(covariates["group"].to_numpy() - 1)
    theta, scores = rng.normal(size=n) + 0.4 * extreme, np.arange(n_categories)
    bend = np.outer(np.where(extreme, 1.2, -1.8), np.linspace(-1, 1, n_categories) ** 2)
    columns = [
        choose(rng, np.outer(theta + 0.2 * (j % 3 - 1), scores) + bend) for j in range(n_items)
    ]
    return with_holes(rng, frame(columns), missing), covariates


def split(X, n_groups):
    return {f"f{d}": list(X.columns[d::n_groups]) for d in range(n_groups)}


def used(estimator, covariates):
    """The covariates, if the estimator has a formula for them."""
    given = estimator.get_params()
    formulas = ("mean", "variance", "correlation", "membership", "dif")
    return covariates if any(given.get(option) for option in formulas) else None


def quiet_fit(estimator, X, covariates=None, **options):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return estimator.fit(X, covariates=used(estimator, covariates), **options)


def estimates_and_errors(model, *, rows=slice(None), **arguments):
    scores, names = model.score(**arguments).iloc[rows], list(model.get_feature_names_out())
    return scores[names].to_numpy(), scores[[f"{name}_se" for name in names]].to_numpy()


class Case(NamedTuple):
    model: Any
    X: pd.DataFrame
    covariates: pd.DataFrame

    def reference(self, **options):
        return Reference(self.model.parameters(), self.X, self.covariates, STYLES, **options)


def moderated(types, n_factors=1, n=300, **options):
    X, covariates = survey(types, n, n_factors)
    defaults = {
        "item_type": dict(zip(X, types, strict=True)),
        "dif": {"q0": "group", "q1": "age"},
        "mean": ".",
        "variance": ".",
        "factors": split(X, n_factors) if n_factors > 1 else None,
    }
    return MNLFA(**defaults | options), X, covariates


def _with_gaps(item_type):
    """q0 lacks a middle category, q1 its lowest and q2 its highest; q3 is worded the other way."""
    X, covariates = survey([item_type] * 5, n_categories=5)
    X = X.replace({"q0": {2: 1}, "q1": {0: 1}, "q2": {4: 3}}).assign(q3=4 - X["q3"])
    dif = {"q0": "group", "q1": "group", "q3": "age"}
    options = {"mean": ".", "variance": ".", "reverse": ["q3"], "categories": range(5)}
    return MNLFA(item_type=item_type, dif=dif, **options), X, covariates


def _styled(styles, n_traits=1, n_items=6, gaps=False, **options):
    X, covariates = ratings(300, n_items, styles, n_traits, reverse=("q1", "q2"))
    if gaps:
        X = X.replace({"q0": {0: 1}, "q1": {4: 3}, "q2": {0: 1}, "q3": {2: 3}})
    traits = split(X, n_traits) if n_traits > 1 else None
    estimator = MultidimPCM(traits=traits, styles=list(styles), reverse=["q1", "q2"], **options)
    return estimator, X, covariates


CASES = {
    "2pl": lambda: (TwoPL(), *survey(["binary"] * 6)),
    "partial credit": lambda: (PartialCredit(), *survey(["pcm"] * 4 + ["binary"])),
    **{name: lambda name=name: moderated([name] * 5) for name in TYPES},
    "all types": lambda: moderated(TYPES, dif=dict.fromkeys(["q1", "q4", "q5"], "group")),
    "interaction": lambda: moderated(
        ["graded"] * 5, mean="age * group", dif={"q0": "age * group"}, scale="reference"
    ),
    "threshold dif": lambda: moderated(["gpcm", "pcm", "gpcm", "pcm"], threshold_dif=True),
    "graded with gaps": lambda: _with_gaps("graded"),
    "gpcm with gaps": lambda: _with_gaps("gpcm"),
    "two factors": lambda: moderated(["graded", "gpcm"] * 4, 2, correlation="group"),
    "cross-loading": lambda: moderated(
        ["graded", "normal", "count", "gpcm"] * 2,
        2,
        factors={"f0": ["q0", "q2", "q4", "q6", "q1"], "f1": ["q1", "q3", "q5", "q7", "q0"]},
    ),
    "three factors": lambda: moderated(["graded"] * 12, 3, correlation="group", variance="group"),
    "ers": lambda: _styled(["ers"], mean="group"),
    "ers with gaps": lambda: _styled(["ers"], gaps=True),
    "ers with a variance": lambda: _styled(["ers"], mean="group", variance="group"),
    "ers with dif": lambda: (
        MNLFA(
            styles=["ers"], mean="group", variance="group", correlation="group", dif={"q0": "group"}
        ),
        *ratings(300, 6),
    ),
    "equal items": lambda: moderated(
        ["graded", "graded", "gpcm", "gpcm", "normal", "normal", "graded", "graded"],
        2,
        equal=[["q0", "q1"], ["q2", "q3"], ["q4", "q5"]],
        dif={"q1": "group"},
    ),
    "flexible": lambda: moderated(["graded", "gpcm", "binary"] * 2, distribution="flexible"),
    "flexible and adaptive": lambda: moderated(["normal", "count"] * 3, distribution="flexible"),
    "free ers": lambda: _styled(["ers"], loadings="free"),
    "ers and ars": lambda: _styled(["ers", "ars"]),
    "four dimensions": lambda: _styled(["ers", "mrs"], 2, 8),
    "classes": lambda: (MixedPCM(membership="group + age", n_init=4), *two_classes()),
    "equal locations": lambda: (MixedPCM(equal_locations=True, n_init=4), *two_classes()),
}


@cache
def fitted(name):
    estimator, X, covariates = CASES[name]()
    return Case(quiet_fit(estimator, X, covariates), X, covariates)
