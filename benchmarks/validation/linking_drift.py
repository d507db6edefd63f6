"""How well linking.link finds drifted anchors, on random banks.

python -m benchmarks.validation.linking_drift [--links 100]

Each year has its own six items beside the anchors. The second year's people have a mean of 0.4 and
an SD of 1.2 on the first year's scale.
"""

import argparse
import warnings

import numpy as np
import pandas as pd

from latentscore import MNLFA, TwoPL, linking, simulate
from latentscore.exceptions import AnchorWarning, LatentScoreWarning

# The item type, people in each year, anchors, and the first anchors' shifts and stretches.
DESIGNS = {
    "none of 10": ("binary", 1000, 10, [], []),
    "none of 10, small": ("binary", 150, 10, [], []),
    "3 of 10 by a logit": ("binary", 1000, 10, [1, 1, 1], []),
    "the same, 500": ("binary", 500, 10, [1, 1, 1], []),
    "the same, 200": ("binary", 200, 10, [1, 1, 1], []),
    "the same, 3PL": ("3pl", 1000, 10, [1, 1, 1], []),
    "3 of 10 by half a logit": ("binary", 2000, 10, [0.5, 0.5, 0.5], []),
    "4 of 10, both ways": ("binary", 1000, 10, [1, -1, 0.7, -0.7], []),
    "3 of 10 slopes": ("binary", 2000, 10, [], [0.5, 0.5, 2]),
    "1 of 4": ("binary", 1000, 4, [1], []),
    "2 of 6, graded": ("graded", 500, 6, [1, 1], []),
    "all by an SD of 0.15": ("binary", 20_000, 10, 0.15, []),
}


def answers(item_type, slopes, places, theta, rng):
    bank = pd.DataFrame({"discrimination": slopes, "item_type": item_type})
    if item_type == "graded":
        bank = bank.assign(**{f"threshold_{k}": places + 0.8 * (k - 2) for k in (1, 2, 3)})
    else:
        bank = bank.assign(difficulty=places, guessing=0.2 * (item_type == "3pl"))
    model = MNLFA.from_parameters(bank, categories=range(4 if item_type == "graded" else 2))
    return simulate.from_model(model, theta=theta, random_state=rng).X


def one_link(item_type, n, n_anchors, shift, stretch, seed):
    rng, size = np.random.default_rng([1, seed]), n_anchors + 12
    n_drifted = max(len(shift), len(stretch)) if isinstance(shift, list) else 0
    shift = shift if isinstance(shift, list) else rng.normal(0, shift, n_anchors)
    slopes, places = rng.uniform(0.9, 1.9, size), rng.uniform(-1.3, 1.3, size)
    first = answers(item_type, slopes, places, rng.normal(size=n), rng).iloc[:, :-6]
    places[6 : 6 + len(shift)] += shift / slopes[6 : 6 + len(shift)]
    slopes[6 : 6 + len(stretch)] *= stretch
    X = answers(item_type, slopes, places, rng.normal(0.4, 1.2, n), rng).iloc[:, 6:]
    old, new = (MNLFA(item_type=item_type, distribution="normal").fit(own) for own in (first, X))
    found = linking.link(new, old)
    flags = found.drift["drifted"].to_numpy()
    result = {
        "found": flags[:n_drifted].mean() if n_drifted else np.nan,
        "false": flags[n_drifted:].any(),
        "bias": found.intercept - 0.4,
        "error": found.intercept_se,
    }
    if item_type == "binary" and not n_drifted:
        with warnings.catch_warnings(record=True, action="always", category=AnchorWarning) as said:
            TwoPL(fixed=old).fit(X)
        result["fixed warns"] = bool(said)
    return result


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--links", type=int, default=100)
    n_links, rows = parser.parse_args().links, {}
    warnings.simplefilter("ignore", LatentScoreWarning)
    for name, design in DESIGNS.items():
        links = pd.DataFrame([one_link(*design, seed) for seed in range(n_links)]).astype(float)
        rows[name] = {**links.mean(), "spread": links["bias"].std()}
    print(pd.DataFrame(rows).T.round(3).to_string())


if __name__ == "__main__":
    main()
