"""The models and shapes on which every call is timed."""

from dataclasses import replace

import numpy as np
import pandas as pd

import latentscore
from benchmarks import bifactor, datasets, sparse
from benchmarks.adapters.ours import ESTIMATORS
from benchmarks.job import Job
from latentscore import estimators, simulate
from latentscore.model.families import FAMILIES

SIZES = {"small": 200, "usual": 2000, "tenfold": 20_000, "million": 1_000_000}
_GIVEN_IMPACT = {"mean": "time", "variance": None, "dif": None}


def _as(job, model, **options):
    return replace(job, model=model, options=options)


def _ordinal(n, model, **options):
    return _as(datasets.partial_credit(n, 20, 4), model, **options)


def _measured(n, item_type):
    rng = np.random.default_rng(0)
    signal = rng.normal(size=(n, 1)) * rng.uniform(0.4, 0.8, 12)
    if item_type == "negative_binomial":
        signal += np.log(rng.gamma(3, 1 / 3, signal.shape))
    values = rng.normal(signal) if item_type == "normal" else rng.poisson(np.exp(signal))
    return Job("mnlfa", pd.DataFrame(values).add_prefix("item"), options={"item_type": item_type})


def _facets(n):
    job = datasets.partial_credit(n, 20, 4)
    facts = {"item": list(job.X), "kind": list("abcd" * 5)}
    return _as(job, "rating", difficulty="kind", item_covariates=facts)


def _bifactor(n):
    X, groups = bifactor.ratings(n, 3)
    return Job("bifactor", X, options={"groups": groups})


def _two_factors(n):
    X = simulate.questionnaire(n, 2, 6, random_state=0).X
    return Job("mnlfa", X, options={"factors": {"a": list(X)[:6], "b": list(X)[6:]}})


def _growth(n):
    sample = simulate.repeated_measures(n // 4, random_state=0)
    return Job("mnlfa", sample.X, sample.covariates, _GIVEN_IMPACT | {"random": "1 + time | id"})


def _survey(n):
    school, job = np.arange(n) // 10, datasets.known_dif(n, 12)
    weights = np.random.default_rng(1).lognormal(0, 0.5, n)
    return replace(job, weights=weights, design={"cluster": school, "strata": school // 4})


def _own_covariates():
    job = datasets.unknown_graded_dif(SIZES["usual"], 12)
    dif = {item: f"x{number % 2}" for number, item in enumerate(job.X.columns[::3])}
    return replace(job, options={"dif": dif})


def _mostly_dif():
    sample = simulate.pooled_studies(SIZES["usual"], 24, dif_share=2 / 3, random_state=0)
    return Job("mnlfa", sample.X, sample.covariates)


def _heavy_weights():
    job = datasets.partial_credit(SIZES["usual"], 20, 4)
    return replace(job, weights=np.random.default_rng(1).lognormal(5, 1.5, len(job.X)))


# Functions of the number of people. A name that is an item type's stands for that type.
MODELS = {
    "2pl": lambda n: datasets.two_pl(n, 20),
    "3pl": lambda n: datasets.three_pl(n, 20),
    "4pl": lambda n: _as(datasets.three_pl(n, 20), "mnlfa", item_type="4pl"),
    "pcm": lambda n: _ordinal(n, "pcm"),
    "rating": _facets,
    "graded": lambda n: _ordinal(n, "graded"),
    "nominal": lambda n: _ordinal(n, "nominal"),
    "gpcm": lambda n: _ordinal(n, "mnlfa", item_type="gpcm"),
    "sequential": lambda n: _ordinal(n, "mnlfa", item_type="sequential"),
    "normal": lambda n: _measured(n, "normal"),
    "count": lambda n: _measured(n, "count"),
    "negative_binomial": lambda n: _measured(n, "negative_binomial"),
    "styles": lambda n: datasets.partial_credit(n, 10, 5, ers=True),
    "tree": lambda n: _as(datasets.partial_credit(n, 10, 4, ers=True), "tree"),
    "mixed": lambda n: datasets.two_classes(n, 10),
    "bifactor": _bifactor,
    "exploratory": lambda n: _as(_two_factors(n), "exploratory"),
    "factors": _two_factors,
    "flexible": lambda n: _as(datasets.two_pl(n, 20), "mnlfa", distribution="flexible"),
    "search": lambda n: datasets.unknown_dif(n, 12),
    "survey": _survey,
    "growth": _growth,
}
_SAME_WORK = {"binary": "2pl", "poisson": "count"}
SHAPES = {
    "50-people": lambda: datasets.two_pl(50, 10),
    "long": lambda: Job("2pl", latentscore.from_long(sparse.platform(5000, 1000, 20))),
    "500-items": lambda: datasets.two_pl(1000, 500, missing=0.5),
    "11-categories": lambda: datasets.partial_credit(SIZES["usual"], 20, 11),
    "90%-missing": lambda: datasets.two_pl(5000, 100, missing=0.9),
    "own-covariates": _own_covariates,
    "mostly-dif": _mostly_dif,
    "heavy-weights": _heavy_weights,
}


def jobs(name, sizes):
    """Yield each size's name and job. A shape has one size, which has no name."""
    if name in SHAPES:
        yield "", SHAPES[name]()
    else:
        yield from ((size, MODELS[name](SIZES[size])) for size in sizes)


def without_a_workload():
    """The estimators and item types that no workload fits."""
    fitted = {ESTIMATORS[make(SIZES["small"]).model] for make in MODELS.values()}
    types = [name for name in FAMILIES if _SAME_WORK.get(name, name) not in MODELS]
    return sorted(set(estimators.__all__) - fitted - {"load"}) + types
