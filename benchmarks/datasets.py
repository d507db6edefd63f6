"""The data of each workload."""

import numpy as np
import pandas as pd
from scipy.special import expit

from benchmarks.job import Job
from latentscore import simulate


def _frame(answers):
    return pd.DataFrame(answers).add_prefix("item")


def two_pl(n, n_items, missing=0.0):
    rng = np.random.default_rng(0)
    loadings, difficulties = rng.lognormal(0.2, 0.3, n_items), rng.normal(size=n_items)
    logits = loadings * (rng.normal(size=(n, 1)) - difficulties)
    X = _frame((rng.random(logits.shape) < expit(logits)).astype(int))
    return Job("2pl", X.mask(rng.random(X.shape) < missing) if missing else X)


def three_pl(n, n_items):
    rng = np.random.default_rng(0)
    loadings, difficulties = rng.lognormal(0.3, 0.3, n_items), rng.normal(size=n_items)
    logits = loadings * (rng.normal(size=(n, 1)) - difficulties)
    return Job("3pl", _frame((rng.random(logits.shape) < 0.2 + 0.8 * expit(logits)).astype(int)))


def partial_credit(n, n_items, n_categories, ers=False):
    rng = np.random.default_rng(0)
    theta, style = rng.multivariate_normal([0, 0], [[1, 0.2], [0.2, 1]], n).T
    scores = np.arange(n_categories)
    leanings = np.outer(theta, scores) + ers * np.outer(style, np.isin(scores, scores[[0, -1]]))
    answers = []
    for location in rng.normal(0, 0.7, n_items):
        thresholds = location + np.linspace(-1.5, 1.5, n_categories - 1)
        logits = leanings - np.r_[0, thresholds.cumsum()]
        answers.append((logits + rng.gumbel(size=logits.shape)).argmax(axis=1))
    X = _frame(np.column_stack(answers))
    if ers:
        return Job("styles", X, options={"traits": {"theta": list(X)}, "styles": ["ers"]})
    return Job("pcm", X)


def two_styles(n, n_items):
    """Five categories, from people who differ in a trait, extreme responding and acquiescence."""
    rng, scores = np.random.default_rng(0), np.arange(5)
    weights = np.array([scores, np.isin(scores, [0, 4]), scores > 2])
    weights = [weights * [[(-1) ** j], [1], [1]] for j in range(n_items)]
    people, answers = rng.normal(0, [1, 1, 0.5], (n, 3)), []
    for own, location in zip(weights, rng.normal(0, 0.7, n_items), strict=True):
        logits = people @ own - np.r_[0, (location + np.linspace(-1.5, 1.5, 4)).cumsum()]
        answers.append((logits + rng.gumbel(size=logits.shape)).argmax(axis=1))
    X = _frame(np.column_stack(answers))
    return Job("styles", X, options={"styles": ["ers", "ars"], "reverse": list(X)[1::2]})


def many_covariates(n, n_columns):
    """Twenty binary items, and a trait on which twenty of the covariates bear."""
    rng = np.random.default_rng(0)
    covariates = pd.DataFrame(rng.normal(size=(n, n_columns))).add_prefix("x")
    theta = rng.normal(0.1 * covariates.iloc[:, :20].sum(axis=1))
    logits = 1.4 * (theta[:, None] - np.linspace(-1.2, 1.2, 20))
    X = _frame((logits > rng.logistic(size=logits.shape)).astype(int))
    return Job("mnlfa", X, covariates, {"dif": None})


def two_classes(n, n_items):
    return Job("mixed", simulate.response_styles(n, n_items, "classes", random_state=0).X)


def known_dif(n, n_items, continuous_age=False):
    sample = simulate.pooled_studies(n, n_items, random_state=0)
    covariates = sample.covariates
    if continuous_age:
        months = np.random.default_rng(1).uniform(-0.5, 0.5, n)
        covariates = covariates.assign(age=covariates["age"] + months)
    impact = {"mean": "age * study + gender", "variance": "age + gender + study"}
    return Job("mnlfa", sample.X, covariates, impact | {"dif": sample.dif})


def unknown_dif(n, n_items):
    sample = simulate.pooled_studies(n, n_items, random_state=0)
    return Job("mnlfa", sample.X, sample.covariates)


def unknown_graded_dif(n, n_items):
    """Five categories; two continuous and four binary covariates; DIF on every third item."""
    rng = np.random.default_rng(0)
    design = np.column_stack([rng.normal(size=(n, 2)), rng.integers(2, size=(n, 4))])
    theta = rng.normal(design @ [0.3, -0.2, 0.4, 0, 0.2, 0], np.exp(0.1 * design[:, 0]))
    latent = rng.lognormal(0.3, 0.25, n_items) * theta[:, None] + rng.normal(0, 0.7, n_items)
    for number, item in enumerate(range(0, n_items, 3)):
        latent[:, item] += (-1) ** number * 0.6 * design[:, number % 6]
    answers = np.digitize(latent + rng.logistic(size=latent.shape), [-2.25, -0.75, 0.75, 2.25])
    return Job("mnlfa", _frame(answers), pd.DataFrame(design).add_prefix("x"))


def bfi(folder):
    traits = {trait: [f"{trait}{number}" for number in range(1, 6)] for trait in "ACENO"}
    X = pd.read_csv(folder / "bfi.csv")[[item for items in traits.values() for item in items]]
    reverse = ["A1", "C4", "C5", "E1", "E2", "O2", "O5"]
    return Job("styles", X, options={"traits": traits, "styles": ["ers"], "reverse": reverse})


def icar(folder):
    X = pd.read_csv(folder / "icar_options.csv")
    X = X.mask(X == 0).dropna(how="all")
    key = dict(zip(X, [4, 4, 4, 6, 6, 3, 4, 4, 5, 2, 2, 4, 3, 2, 6, 7], strict=True))
    return Job("nominal", X - 1, options={"key": {item: k - 1 for item, k in key.items()}})


def spi(folder):
    keys = pd.read_csv(folder / "spi_keys.csv")
    keys = keys[keys["scale"].isin(["Agree", "Consc", "Neuro", "Extra", "Open"])]
    options = {
        "traits": keys.groupby("scale", sort=False)["item"].agg(list).to_dict(),
        "styles": ["ers", "ars"],
        "reverse": keys["item"][keys["reversed"] == 1].tolist(),
    }
    return Job("styles", pd.read_csv(folder / "spi.csv")[keys["item"].tolist()], options=options)
