"""Each kind of model, fitted to answers that follow it, and the other forms that it can take."""

from dataclasses import dataclass, replace
from functools import cache, cached_property
from io import StringIO
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

import numpy as np
import pandas as pd
from sklearn.base import clone

import latentscore as ls
from latentscore.data import coded

N = 400
ITEMS = [f"q{j}" for j in range(1, 10)]
THIRDS = {"a": ITEMS[:3], "b": ITEMS[3:6], "c": ITEMS[6:]}
HALVES = {"a": ITEMS[:5], "b": ITEMS[5:]}
IMPACT = {"mean": "age + site", "variance": "site"}
DIF = IMPACT | {"dif": {"q2": "site"}}
FACTS = pd.DataFrame({"kind": list("xyz") * 3}, ITEMS)
KEY = dict.fromkeys(ITEMS, 3)
NUMERIC = dict(
    zip(
        ITEMS,
        ["normal"] * 3 + ["count", "count", "poisson"] + ["negative_binomial"] * 3,
        strict=True,
    )
)
SURVEY = {"sample_weight": "weight", "cluster": "unit", "strata": "region"}

# The estimator, the kind of answers that start it off, and any design.
MODELS = {
    "TwoPL": (ls.TwoPL(reverse=["q3"]), 2),
    "ThreePL": (ls.ThreePL(), 2),
    "PartialCredit": (ls.PartialCredit(), 3),
    "RatingScale": (ls.RatingScale("kind", FACTS), 3),
    "GradedResponse": (ls.GradedResponse(reverse=["q3"]), 3),
    "NominalResponse": (ls.NominalResponse(key=KEY), 3),
    "MultidimPCM": (ls.MultidimPCM(styles=["ers"], mean="age + site"), 4),
    "MixedPCM": (ls.MixedPCM(n_init=2, membership="age + site"), 4),
    "IRTree": (ls.IRTree(reverse=["q3"]), 4),
    "Bifactor": (ls.Bifactor({"a": ITEMS[:3], "b": ITEMS[3:6]}), "subscales"),
    "testlets": (ls.Bifactor(THIRDS, "gpcm", True), "subscales"),
    "ExploratoryFactors": (ls.ExploratoryFactors(2), "two traits"),
    "MNLFA": (ls.MNLFA(), 3),
    "4pl": (ls.MNLFA(item_type="4pl", **DIF), 2),
    "numbers": (ls.MNLFA(item_type=NUMERIC, **DIF), "numbers"),
    "factors": (ls.MNLFA(factors=HALVES, correlation="site", **DIF), "two traits"),
    "random": (ls.MNLFA(item_type="gpcm", random="1 | school", threshold_dif=True, **DIF), 3),
    "flexible": (ls.MNLFA(distribution="flexible", **DIF), 3),
    "survey": (ls.MNLFA(item_type="sequential", **DIF), 3, SURVEY),
}


@cache
def people():
    rng, row = np.random.default_rng(0), np.arange(N)
    return pd.DataFrame(
        {
            "age": rng.uniform(18, 80, N),
            "site": rng.choice(["A", "B"], N),
            "school": row // 8,
            "time": row % 4,
            "region": row // 200,
            "unit": row // 40,
            "weight": rng.uniform(1, 3, N),
        },
        pd.Index(1000 + row, name="person"),
    )


def rough_answers(kind):
    """Answers that are near enough to a model for its fit to have sensible values."""
    rng, who = np.random.default_rng(1), people()
    theta = rng.normal((who["age"] - 49) / 40 + 0.4 * (who["site"] == "B"), 0.8)
    theta += 0.5 * rng.normal(size=N)[who["school"]]
    eta = theta[:, None] + np.resize([-0.6, 0, 0.6], 9)
    eta[:, 1] += 0.9 * (who["site"] == "B")
    if kind in ("subscales", "two traits"):
        sizes = [3, 3, 3] if kind == "subscales" else [5, 4]
        eta, kind = eta + rng.normal(0, 0.9, (N, len(sizes))).repeat(sizes, axis=1), 3
    if kind == "numbers":
        rates = np.exp(1 + eta / 2)
        overdispersed = rng.poisson(rates * rng.gamma(3, 1 / 3, eta.shape))
        X = np.hstack(
            [rng.normal(10 + eta)[:, :3], rng.poisson(rates)[:, 3:6], overdispersed[:, 6:]]
        )
    else:
        steps = np.arange(kind) - (kind - 1) / 2
        style = rng.choice([-1.2, 0.6], (N, 1, 1)) * (abs(steps) == steps.max()) * (kind > 3)
        X = (1.3 * eta[..., None] * steps + style + rng.gumbel(size=(N, 9, kind))).argmax(2) + 1
    return pd.DataFrame(X, who.index, ITEMS)


@dataclass(frozen=True)
class Subject:
    model: object
    truth: object  # the simulated sample
    X: object
    covariates: object
    design: dict

    @property
    def data(self):
        return {"X": self.X, "covariates": self.covariates}

    @property
    def weighted(self):
        return self.data | {k: v for k, v in self.design.items() if k == "sample_weight"}

    @property
    def clustered(self):
        return self.data | {
            k: v for k, v in self.design.items() if k in ("sample_weight", "cluster")
        }

    @cached_property
    def dimensions(self):
        return list(self.model.get_feature_names_out())

    @cached_property
    def scores(self):
        return self.model.score(self.X, self.covariates)

    def refitted(self):
        return replace(self, model=clone(self.model).fit(**self.data, **self.design))


@cache
def fitted(name):
    estimator, kind, *design = MODELS[name]
    design = {option: people()[column] for each in design for option, column in each.items()}
    options, covariates = estimator.get_params(), None
    if options.get("mean") or options.get("membership"):
        covariates = people()[["age", "site", *["school", "time"] * bool(options.get("random"))]]
    X = rough_answers(kind)
    for item in options["reverse"] or ():
        X[item] = X[item].max() + X[item].min() - X[item]
    origin = clone(estimator).fit(X, covariates)
    mask = pd.DataFrame(np.random.default_rng(2).random(X.shape) < 0.03, X.index, ITEMS)
    mask.iloc[0] = False  # long data have their items in the order of the first person's answers
    truth = ls.simulate.from_model(origin, covariates=covariates, missing=mask, random_state=3)
    return Subject(estimator, truth, truth.X, covariates, design).refitted()


def loaded(subject):
    with TemporaryDirectory() as folder:
        subject.model.save(path := Path(folder) / "model.json")
        return replace(subject, model=ls.load(path))


def bank(subject):
    table = pd.read_csv(StringIO(subject.model.parameters().to_csv()))
    stated = subject.model.get_params()  # a table holds neither groups nor item covariates
    options = {k: stated[k] for k in ("random", "difficulty", "item_covariates") if k in stated}
    model = type(subject.model).from_parameters(table, levels={"site": ["A", "B"]}, **options)
    return replace(subject, model=model)


def long_table(X):
    return X.rename_axis(columns="item").stack().dropna().rename("answer").reset_index()


def in_lists():
    """Keep answers as those of a table that is mostly empty."""
    return patch.object(coded, "_CELLS_FOR_AN_ANSWER", 0)


def sparse(subject):
    with in_lists():
        twin = replace(subject, X=ls.from_long(long_table(subject.X))).refitted()
    assert isinstance(twin.model.calibration_.sample().answers, coded.Listed)
    return twin


FORMS = {"loaded": loaded, "bank": bank, "sparse": sparse}


@cache
def in_form(name, form):
    return FORMS[form](fitted(name))
