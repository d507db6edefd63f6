"""How often the checks of the answers refuse clean data, and how often they find a planted fault.

python -m benchmarks.validation.data_checks [clean data sets] [data sets for each fault]
"""

import sys
import warnings

import numpy as np
import pandas as pd

from latentscore.data import ReadOptions, as_table, read
from latentscore.exceptions import InputError

SIZES = [25, 40, 60, 100, 200, 500, 1000, 3000, 8000]


def questionnaire(rng, n, n_items, n_categories, plain=False):
    """Answers from 1 up, and each person's group. All else is drawn anew for each data set."""

    def sometimes(chance):
        return not plain and rng.random() < chance

    group = rng.integers(0, rng.choice([2, 3, 8]), n)
    n_traits = rng.choice([1, 1, 2, 5]) if n_items >= 10 else 1
    theta = (
        rng.exponential(size=(n, n_traits)) - 1
        if sometimes(0.2)
        else rng.normal(size=(n, n_traits))
    )
    if sometimes(0.3):  # groups up to 3 SD apart
        theta += rng.uniform(1, 3) * (group / group.max(initial=1) - 0.5)[:, None]
    loading = rng.uniform(0.6, 1.4, n_items) * (1.6 if plain else rng.choice([0.5, 1, 1.6, 3]))
    place = rng.normal(0, 0.6, n_items) + (rng.uniform(-2, 2) if sometimes(0.4) else 0)
    eta = loading * (theta[:, np.arange(n_items) % n_traits] - place)
    cuts = np.linspace(-1, 1, n_categories + 1)[1:-1] * rng.uniform(2, 4.5)
    if n_categories > 3 and sometimes(0.25):  # a rare end
        cuts[-1] += rng.uniform(1, 3)
    steps = np.arange(n_categories)
    if sometimes(0.4):  # partial credit, with a liking for the ends, the middle or agreement
        styles = np.array([steps % steps[-1] == 0, steps == steps[-1] / 2, steps > steps[-1] / 2])
        liking = rng.normal(size=(n, 3)) * [rng.uniform(0, 2), *rng.uniform(0, 1, 2)] @ styles
        logits = 0.6 * (eta[..., None] * steps - np.append(0, cuts.cumsum())) + liking[:, None]
        answers = (logits + rng.gumbel(size=logits.shape)).argmax(axis=2)
    else:
        answers = np.digitize(eta + rng.logistic(size=eta.shape), cuts)
    if rng.random() < 0.4:  # negatively worded items, not reversed
        answers = np.where(rng.random(n_items) < 0.4, steps[-1] - answers, answers)
    if sometimes(0.2):  # straight-liners, each at an answer that somebody gave
        lazy = rng.random(n) < rng.uniform(0, 0.08)
        answers[lazy] = rng.choice(answers.ravel(), (lazy.sum(), 1))
    if sometimes(0.15):  # people who answer at random
        careless = rng.random(n) < rng.uniform(0, 0.05)
        answers[careless] = rng.choice(steps, (careless.sum(), n_items))
    if sometimes(0.15):  # some items with two categories
        two = rng.random(n_items) < 0.3
        answers[:, two] = answers[:, two] > steps[-1] / 2
    X = pd.DataFrame(answers + 1.0).add_prefix("q")
    if rng.random() < 0.3:
        X = X.mask(rng.random(X.shape) < rng.uniform(0, 0.1 if plain else 0.5))
    return X, pd.DataFrame({"group": group})


def clean(seed):
    rng = np.random.default_rng(seed)
    n = rng.choice(SIZES, p=np.array([3, 3, 3, 3, 3, 3, 2, 1, 0.3]) / 21.3)
    X, people = questionnaire(
        rng, n, rng.choice([3, 5, 8, 12, 20, 40]), rng.choice([2, 3, 4, 5, 7])
    )
    weights = rng.lognormal(0, 1, n) if rng.random() < 0.2 else None
    if rng.random() < 0.15:
        labels = [f"step {code}" for code in range(1, 8)]
        X = (X.fillna(0).astype(int) - 1).apply(pd.Categorical.from_codes, args=(labels, True))
    return X, people, weights


def refusal(X, people, weights=None):
    """The message with which the checks refuse these data, if they do."""
    try:
        read(as_table(X, people, weights), ReadOptions(formulas=("group",)))
    except InputError as error:
        return str(error)
    return None


def skipping(rng, X):
    """People differ in how readily they skip an item."""
    return rng.random(X.shape) < rng.beta(0.3, 6, (len(X), 1))


FAULTS = {
    "0 in 2% of the cells": lambda rng, X, group: X.mask(rng.random(X.shape) < 0.02, 0),
    "top + 1, more from some people": lambda rng, X, group: X.mask(
        skipping(rng, X), X.max(axis=None) + 1
    ),
    "0 in 8% of one item": lambda rng, X, group: X.assign(
        q0=X.q0.mask(rng.random(len(X)) < 0.08, 0)
    ),
    "two codes above the top": lambda rng, X, group: X.mask(
        rng.random(X.shape) < 0.05, X.max(axis=None) + rng.integers(1, 3, X.shape)
    ),
    "0 in three whole rows": lambda rng, X, group: X.mask(X.notna().mul(X.index < 3, axis=0), 0),
    "0 in the last half of 5% of the rows": lambda rng, X, group: X.mask(
        np.outer(rng.random(len(X)) < 0.05, np.arange(X.shape[1]) >= X.shape[1] / 2), 0
    ),
    "a group a point lower": lambda rng, X, group: X.sub(group == 0, axis=0),
    "a rounded mean": lambda rng, X, group: X.assign(mean=X.mean(axis=1).round()),
    "a total of three items": lambda rng, X, group: X.assign(total=X.iloc[:, :3].sum(axis=1)),
}


def found(fault, n, seed):
    rng = np.random.default_rng(seed)
    X, people = questionnaire(rng, n, rng.choice([12, 20]), rng.choice([2, 4, 5]), plain=True)
    return refusal(FAULTS[fault](rng, X, people["group"]), people) is not None


def main(n_clean=10_000, n_faulty=50):
    warnings.simplefilter("ignore")
    refused = {seed: message for seed in range(n_clean) if (message := refusal(*clean(seed)))}
    # In a tiny sample nobody may choose a middle step, and 1 to 5 and 7 could then mean two things.
    skipped = {seed for seed, message in refused.items() if "in even steps" in message}
    print(f"Of {n_clean:,} clean data sets, {len(skipped)} were refused for a skipped step,")
    print(f"and {len(refused) - len(skipped)} by the checks:")
    for seed in sorted(refused.keys() - skipped):
        print(f"{seed:6} {refused[seed][:80]}")
    shares = {
        n: {x: np.mean([found(x, n, seed) for seed in range(n_faulty)]) for x in FAULTS}
        for n in (100, 300, 1000, 3000)
    }
    print(
        "The share of faults found, by the number of people",
        pd.DataFrame(shares).round(2),
        sep="\n",
    )


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
