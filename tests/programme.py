"""Item banks of every one-dimensional type, for the tests of linking and adaptive forms."""

import numpy as np
import pandas as pd

from latentscore import MNLFA, simulate

TYPES = [
    "binary",
    "3pl",
    "4pl",
    "graded",
    "gpcm",
    "pcm",
    "sequential",
    "nominal",
    "normal",
    "count",
]


def bank(item_type, n_items, seed=0, shift=0.0, stretch=1.0):
    """Items that are `shift` logits harder and `stretch` times as steep as the seed's own."""
    rng = np.random.default_rng(seed)
    a, b = rng.uniform(0.9, 1.9, n_items), rng.uniform(-1.3, 1.3, n_items)
    a = np.ones(n_items) if item_type == "pcm" else a
    a, b = a * stretch, b + shift / a
    if item_type in ("binary", "3pl", "4pl"):
        columns = {"discrimination": a, "difficulty": b}
        columns |= {"guessing": 0.2} if item_type != "binary" else {}
        columns |= {"upper": 0.95} if item_type == "4pl" else {}
    elif item_type == "nominal":
        columns = {"slope_0": 0.0, "slope_1": a, "slope_2": -a / 2}
        columns |= {"intercept_0": 0.0, "intercept_1": -a * b, "intercept_2": a * b / 2}
    elif item_type == "normal":
        columns = {"loading": 3 * a, "intercept": 20 - 3 * a * b, "residual_variance": 25.0}
    elif item_type == "count":
        columns = {"loading": a / 3, "intercept": 0.8 - a * b / 3}
    else:
        columns = {"discrimination": a} | {f"threshold_{k}": b + 0.8 * (k - 2) for k in (1, 2, 3)}
        columns["scale"] = [(1, 2, 3, 4)] * n_items
    return pd.DataFrame(columns | {"item_type": item_type}, [f"i{j}" for j in range(n_items)])


def model_of(table, **options):
    return MNLFA.from_parameters(table, **options)


def answers(table, n, rng, mean=0.0, sd=1.0):
    return simulate.from_model(model_of(table), theta=rng.normal(mean, sd, n), random_state=rng).X


def estimator(table, **options):
    return MNLFA(item_type=table["item_type"].iloc[0], distribution="normal", **options)


def two_years(item_type, n, rng, n_anchors=10, shift=(), stretch=(), seed=0, n_own=6):
    """The first year's fit, and the second's answers and bank. Its people have 0.4 ± 1.2."""
    size = n_anchors + 2 * n_own
    shifts, stretches = np.zeros(size), np.ones(size)
    shifts[n_own : n_own + len(shift)], stretches[n_own : n_own + len(stretch)] = shift, stretch
    old, new = bank(item_type, size, seed)[:-n_own], bank(item_type, size, seed, shifts, stretches)
    first = estimator(old).fit(answers(old, n, rng))
    return first, answers(new[n_own:], n, rng, 0.4, 1.2), new[n_own:]
