"""How often parallel analysis finds the true number of factors, from one to five.

python -m benchmarks.validation.factor_count [--replications 20] [--only WORD]
"""

import argparse
import warnings

import numpy as np

from latentscore import metrics

USUAL = {
    "n": 500,
    "per_factor": 6,
    "loadings": (0.5, 0.8),
    "correlation": 0.3,
    "categories": 5,
    "locations": (-0.7, 0.7),
    "missing": 0.0,
    "booklets": False,
    "cross_loadings": 0.0,
    "minor": 0.0,
}
BINARY = {"categories": 2, "locations": (-1, 1)}
DESIGNS = {
    "five categories": {},
    "normal items": {"categories": 0},
    "binary": BINARY,
    "factors correlate .5": {"correlation": 0.5},
    "factors correlate .6": {"correlation": 0.6},
    "factors correlate .7": {"correlation": 0.7},
    "four items a factor": {"per_factor": 4},
    "three items a factor": {"per_factor": 3},
    "twelve items a factor": {"per_factor": 12},
    "loadings of .4 to .6": {"loadings": (0.4, 0.6)},
    "cross-loadings of .3": {"cross_loadings": 0.3},
    "30% missing": {"missing": 0.3},
    "a third missing, in three booklets": {"booklets": True},
    "skewed ratings": {"locations": (1, 1.8)},
    "binary, factors correlate .5": BINARY | {"correlation": 0.5},
    "binary, 20% missing": BINARY | {"missing": 0.2},
    "binary, 5% to 20% say yes": BINARY | {"locations": (0.85, 1.65)},
    "binary, 5% to 95% say yes": BINARY | {"locations": (-1.65, 1.65)},
    "the same, loadings of .7 to .9": BINARY | {"locations": (-1.65, 1.65), "loadings": (0.7, 0.9)},
    "200 people": {"n": 200},
    "20,000 people, 30 minor factors": {"n": 20_000, "minor": 0.1},
    "20,000 people, factors correlate .7": {"n": 20_000, "correlation": 0.7},
}


def answers(size, design, rng):
    """Logistic residuals, so that the polychoric model is not quite true."""
    n, n_items = design["n"], size * design["per_factor"]
    pattern = np.eye(size).repeat(design["per_factor"], axis=0)
    loadings = pattern * rng.uniform(*design["loadings"], (n_items, 1))
    if size > 1:
        loadings[::4] += design["cross_loadings"] * np.roll(pattern, 1, axis=1)[::4]
    root = np.linalg.cholesky(np.where(np.eye(size), 1, design["correlation"]))
    minor = rng.normal(0, np.sqrt(design["minor"] / 30), (n_items, 30))
    loadings = np.hstack([loadings @ root, minor])
    unique = np.sqrt(np.maximum(1 - (loadings**2).sum(axis=1), 0.05))
    latent = rng.normal(size=(n, size + 30)) @ loadings.T
    latent += unique * rng.logistic(0, 1 / 1.702, (n, n_items))
    latent -= rng.uniform(*design["locations"], n_items)
    if design["categories"]:
        cuts = 0.8 * (np.arange(1, design["categories"]) - design["categories"] / 2)
        latent = np.digitize(latent, cuts)
    skipped = design["booklets"] & np.equal.outer(np.arange(n) % 3, np.arange(n_items) % 3)
    return np.where(skipped | (rng.random(latent.shape) < design["missing"]), np.nan, latent)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--replications", type=int, default=20, help="of each number of factors")
    parser.add_argument("--only", default="")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    print("| design | right | too few | too many |\n|---|--:|--:|--:|")
    for name in (name for name in DESIGNS if options.only in name):
        design, rng = USUAL | DESIGNS[name], np.random.default_rng(options.seed)
        kind = "auto" if design["categories"] else "normal"
        errors = np.sign(
            [
                metrics.parallel_analysis(answers(size, design, rng), item_type=kind) - size
                for size in np.repeat(range(1, 6), options.replications)
            ]
        )
        print(f"| {name} |", *(f"{np.mean(errors == e):.0%} |" for e in (0, -1, 1)), flush=True)


if __name__ == "__main__":
    main()
