"""Answers with guessing, options and steps, drawn without the package."""

from functools import cache

import numpy as np
from models.cases import Case, choose, draw, frame, people, quiet_fit, split, with_holes
from scipy.special import expit

from latentscore import MNLFA, NominalResponse, ThreePL

NEW_TYPES = ("3pl", "4pl", "nominal", "sequential")
# Of the options 0 to 3, which take turns at being right.
SLOPES, INTERCEPTS = np.array([1.0, -0.3, 0.0, 0.3]), np.array([0.8, -0.3, 0.0, 0.2])


def answers(rng, item_type, eta, j=0):
    if item_type in ("3pl", "4pl"):
        chance = 0.2 + ((0.95 if item_type == "4pl" else 1) - 0.2) * expit(eta)
        return (rng.random(eta.shape) < chance).astype(float)
    if item_type == "nominal":
        return choose(rng, np.roll(eta[:, None] * SLOPES + INTERCEPTS, j, axis=1))
    if item_type == "sequential":
        passed = eta[:, None] + rng.logistic(size=(len(eta), 3)) > [-1, 0, 0.5]
        return passed.cumprod(axis=1).sum(axis=1).astype(float)
    return draw(rng, item_type, eta)


def exam(types, n=400, n_factors=1, missing=0.1, dif=0.5, seed=0):
    """As `survey`, with steeper items."""
    rng = np.random.default_rng(seed)
    covariates = people(rng, n)
    group = covariates["group"].to_numpy()
    theta = 0.6 * rng.normal(size=(n, 1)) + 0.8 * rng.normal(size=(n, n_factors))
    theta += 0.5 * (group[:, None] - 0.5)
    columns = []
    for j, item_type in enumerate(types):
        eta = (1.4 + 0.3 * (j % 3)) * theta[:, j % n_factors] + 0.5 * (j % 4 - 1.5)
        columns.append(answers(rng, item_type, eta + dif * (j == 0) * group, j))
    return with_holes(rng, frame(columns), missing), covariates


def key_for(types):
    return {f"q{j}": j % 4 for j, own in enumerate(types) if own == "nominal"} or None


def moderated(types, n_factors=1, n=400, **options):
    X, covariates = exam(types, n, n_factors)
    defaults = {
        "item_type": dict(zip(X, types, strict=True)),
        "key": key_for(types),
        "mean": "group",
        "variance": "group",
        "dif": {"q0": "group", "q1": "age"},
        "factors": split(X, n_factors) if n_factors > 1 else None,
    }
    return MNLFA(**defaults | options), X, covariates


MIXED = [*NEW_TYPES, "graded", "binary", "3pl", "nominal"]
CASES = {
    "ThreePL": lambda: (ThreePL(), exam(["3pl"] * 8)[0], None),
    "NominalResponse": lambda: (NominalResponse(), exam(["nominal"] * 5)[0], None),
    **{name: lambda name=name: moderated([name] * 8) for name in NEW_TYPES},
    "mixed": lambda: moderated(MIXED, dif={"q0": "group", "q2": "age", "q3": "group"}),
    "with a normal item": lambda: moderated([*MIXED, "normal"]),
    "threshold dif": lambda: moderated(["sequential"] * 4, threshold_dif=True),
    "two factors": lambda: moderated(MIXED + MIXED[::-1], 2, dif={"q0": "group", "q2": "group"}),
    "cross-loading": lambda: moderated(
        MIXED + MIXED[::-1],
        2,
        factors={
            "f0": [f"q{j}" for j in [*range(0, 16, 2), 1]],
            "f1": [f"q{j}" for j in [*range(1, 16, 2), 0, 2]],
        },
    ),
    "three factors": lambda: moderated(["3pl", "nominal", "sequential", "graded"] * 3, 3),
    "equal items": lambda: moderated(
        ["3pl", "3pl", "nominal", "nominal", *["sequential"] * 4],
        2,
        equal=[["q0", "q1"], ["q2", "q3"]],
        key={"q2": 2, "q3": 2},
        dif={"q2": "group"},
    ),
}


@cache
def fitted(name):
    estimator, X, covariates = CASES[name]()
    return Case(quiet_fit(estimator, X, covariates), X, covariates)
