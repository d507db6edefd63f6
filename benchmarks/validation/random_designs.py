"""Whether the default MNLFA scores as well as simpler models, on designs that are drawn at random.

python -m benchmarks.validation.random_designs [designs] [first seed]
"""

import sys
import warnings
from typing import NamedTuple

import numpy as np
import pandas as pd

from latentscore import MNLFA

ALLOWED_LOSS = 0.01
NOTICEABLE = 0.1  # SDs of DIF
SHAPES = {
    "linear": lambda x: x,
    "square": lambda x: x - x**2 / 1.5,
    "plateau": lambda x: np.tanh(2 * x),
    "hinge": lambda x: np.maximum(x, 0),
    "wave": lambda x: np.sin(2 * x),
    "step": lambda x: x > 0.3,
}


class Design(NamedTuple):
    X: pd.DataFrame
    covariates: pd.DataFrame
    weights: np.ndarray | None
    theta: np.ndarray
    item_type: str
    facts: dict


def standardised(x):
    return (x - np.mean(x)) / (np.std(x) + 1e-12)


def draw_covariates(rng, n):
    """A table, and for each column its kind. The columns are correlated through one source."""
    shared, columns = rng.normal(size=n) * rng.uniform(0, 0.8), {}
    for k in range(rng.choice([1, 1, 2, 3, 3, 4, 6, 10])):
        z = standardised(shared + rng.normal(size=n))
        kind = rng.choice(["normal", "skewed", "years", "binary", "binary", "factor"])
        if kind == "factor":
            n_levels = min(rng.choice([3, 4, 6, 12, 30]), max(n // 40, 3))
            cuts = np.quantile(z, rng.dirichlet(np.full(n_levels, 6)).cumsum()[:-1])
            z = np.array([f"g{level:02d}" for level in rng.permutation(n_levels)])[
                np.digitize(z, cuts)
            ]
        elif kind == "binary":
            z = (z > rng.uniform(-1, 1)).astype(int)
        elif kind != "normal":
            z = np.exp(z / 2) if kind == "skewed" else np.round(40 + 8 * z)
        columns[f"{kind}{k}"] = z
    return pd.DataFrame(columns)


def draw_contrast(rng, column):
    """A standardised variable through which the column acts."""
    if column.name.startswith("factor"):
        codes, levels = pd.factorize(column, sort=True)
        return standardised(rng.normal(size=len(levels))[codes])
    return standardised(column.to_numpy(float))


def draw_trait(rng, covariates):
    n, mean, log_sd, shapes = len(covariates), 0.0, 0.0, set()
    contrasts = [draw_contrast(rng, column) for _, column in covariates.items()]
    for name, x in zip(covariates, contrasts, strict=True):
        is_number = not name.startswith(("binary", "factor"))
        shape = rng.choice(list(SHAPES)) if is_number and rng.random() < 0.5 else "linear"
        mean += rng.choice([0, 0.1, 0.3, 0.6]) * rng.normal() * standardised(SHAPES[shape](x))
        log_sd += rng.choice([0, 0, 0.12]) * rng.normal() * np.clip(x, -2, 2)
        shapes.add(str(shape))
    if len(contrasts) > 1 and rng.random() < 0.3:
        mean += rng.normal(0, 0.35) * standardised(contrasts[0] * contrasts[1])
        shapes.add("interaction")
    residual = rng.choice(["normal", "normal", "normal", "skewed", "heavy", "two peaks"])
    noise = {
        "normal": rng.normal(size=n),
        "skewed": rng.gamma(rng.uniform(1, 4), size=n),
        "heavy": rng.standard_t(6, size=n),
        "two peaks": rng.normal(2.5 * (rng.random(n) < 0.3)),
    }[residual]
    theta = standardised(mean + np.exp(log_sd) * standardised(noise))
    return theta, {"impact": "+".join(sorted(shapes)), "residual": str(residual)}


def draw_dif(rng, covariates, n_items):
    """Shifts in SDs of the trait, factors on the loadings, and facts.

    Fewer than half of the items get large DIF, but with the small DIF half may go one way.
    """
    shift, log_factor = np.zeros((2, len(covariates), n_items))
    half_one_way = False
    pattern = rng.choice(["none", "none", "balanced", "one-sided", "pervasive", "both"])
    for name in rng.permutation(covariates.columns)[: rng.integers(1, 3) * (pattern != "none")]:
        column, by_level = covariates[name], name.startswith("factor") and rng.random() < 0.6
        contrasts = [draw_contrast(rng, column) / 2]
        if by_level:
            contrasts = [(column == level).to_numpy() for level in np.unique(column)]
        share = 0.0  # of the people, whose contrast has half of the items going one way
        for x in contrasts:
            sizes = rng.normal(0, 0.15 * (pattern in ("pervasive", "both")), n_items)
            if pattern != "pervasive":
                items = rng.permutation(n_items)[: rng.integers(1, (n_items + 1) // 2)]
                signs = rng.choice([-1, 1], len(items) if pattern == "balanced" else 1)
                sizes[items] += signs * rng.uniform(0.2, 0.8, len(items))
                log_factor[:, items] += np.outer(x, rng.normal(0, rng.choice([0, 0.3]), len(items)))
            shift += np.outer(x, sizes)
            if max(np.mean(sizes > NOTICEABLE), np.mean(sizes < -NOTICEABLE)) >= 0.5:
                share += np.mean(x != 0)
        half_one_way |= share >= 0.5
    return (
        shift,
        np.exp(np.clip(log_factor, -1, 1)),
        {"dif": str(pattern), "half_one_way": half_one_way},
    )


def draw_answers(rng, item_type, eta):
    if item_type == "normal":
        return eta + rng.normal(0, 1.7, eta.shape)
    if item_type == "count":
        return rng.poisson(np.exp(np.minimum(0.5 + eta / 3, 4)))
    n_steps = 1 if item_type == "binary" else rng.integers(2, 6)
    cuts = np.linspace(-1, 1, n_steps + 2)[1:-1] * rng.uniform(2, 3.5)
    if item_type != "gpcm":
        return np.digitize(eta + rng.logistic(size=eta.shape), cuts)
    logits = 0.6 * (eta[..., None] * np.arange(n_steps + 1) - np.append(0, cuts.cumsum()))
    return (logits + rng.gumbel(size=logits.shape)).argmax(axis=2)


def draw_design(seed):
    rng = np.random.default_rng(seed)
    n, n_items = int(np.exp(rng.uniform(np.log(80), np.log(8000)))), rng.integers(5, 25)
    item_type = str(rng.choice(["binary", "binary", "graded", "graded", "gpcm", "normal", "count"]))
    covariates = draw_covariates(rng, n)
    theta, facts = draw_trait(rng, covariates)
    shift, factor, dif = draw_dif(rng, covariates, n_items)
    loadings = rng.uniform(0.7, 1.4, n_items) * rng.uniform(1, 1.9)
    places = rng.normal(rng.choice([0, 0, 0.8]), 0.7, n_items)
    eta = loadings * (factor * theta[:, None] + shift - places)
    X = pd.DataFrame(draw_answers(rng, item_type, eta)).add_prefix("item")
    X = X.mask(rng.random(X.shape) < rng.choice([0, 0, 0.05, 0.25]))
    unevenness = rng.choice([0, 0, 0, 0.5, 1])
    weights = rng.lognormal(0, unevenness, n) if unevenness else None
    facts |= {"n": n, "items": n_items, "type": item_type, "weights": unevenness} | dif
    facts["covariates"] = " ".join(covariates.columns)
    return Design(X, covariates, weights, theta, item_type, facts)


def correlation(design, covariates, **options):
    model = MNLFA(item_type=design.item_type, **options)
    scores = model.fit(design.X, covariates, sample_weight=design.weights).score()["theta"]
    return scores.corr(pd.Series(design.theta))


def compare(seed):
    design = draw_design(seed)
    found = {
        "default": correlation(design, design.covariates),
        "no_dif": correlation(design, design.covariates, dif=None),
        "no_covariates": correlation(design, None),
    }
    loss = max(found["no_dif"], found["no_covariates"]) - found["default"]
    return {"seed": seed, "loss": loss} | found | design.facts


def main(n_designs=560, first_seed=4000):
    warnings.simplefilter("ignore")
    table = pd.DataFrame(map(compare, range(first_seed, first_seed + n_designs)))
    for label, rows in [("designs", table), ("resolvable designs", table[~table["half_one_way"]])]:
        share = (rows["loss"] <= ALLOWED_LOSS).mean()
        print(f"{share:.1%} of {len(rows)} {label} are within {ALLOWED_LOSS} of the better rival.")
    print(table[["default", "no_dif", "no_covariates"]].mean().round(4).to_string())
    print(table.nlargest(10, "loss").round(3).to_string(index=False))


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
