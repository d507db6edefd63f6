"""The default MNLFA on many groups, beside a 2PL from TAM for each group and sirt's alignment.

python -m benchmarks.countries
"""

import os
import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

from latentscore import MNLFA, metrics

RATIO_TO_REACH = 3


def survey(n_countries, n, n_items=12):
    """In each country a quarter of the items are one logit easier, or all of those harder."""
    rng, country = np.random.default_rng(0), np.arange(n_countries).repeat(n)
    means, ranks = rng.normal(0, 0.3, n_countries), np.tile(np.arange(n_items), (n_countries, 1))
    shifts = (rng.permuted(ranks, axis=1) < n_items / 4) * rng.choice([-1, 1], (n_countries, 1))
    apart = rng.normal(means[country])[:, None] - np.linspace(-1.2, 1.2, n_items)
    logits = rng.uniform(0.9, 1.8, n_items) * apart + shifts[country]
    X = pd.DataFrame(logits > rng.logistic(size=logits.shape), dtype=np.int8).add_prefix("item")
    return X, pd.DataFrame({"country": [f"c{k:03d}" for k in country]}), means


def timed(X, people, runs, **design):
    seconds = []
    for _ in range(runs):
        start = time.perf_counter()
        model = MNLFA().fit(X, people, **design)
        seconds.append(time.perf_counter() - start)
    return float(np.median(seconds)), model


def peer(X, people):
    script = Path(__file__).parent / "adapters" / "TAM_alignment.R"
    with tempfile.NamedTemporaryFile(suffix=".csv") as file:
        people.join(X).to_csv(file.name, index=False)
        command = [os.environ.get("RSCRIPT", "Rscript"), script, file.name]
        printed = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout
    seconds, *means = map(float, printed.strip().splitlines()[-1].split())
    return seconds, np.array(means)


def main():
    X, people, truth = survey(20, 1000)
    ours, model = timed(X, people, 7)
    theirs, aligned = peer(X, people)
    for tool, seconds, means in [
        ("latentscore", ours, metrics.group_means(model, "country")["theta"]),
        ("TAM and sirt", theirs, aligned),
    ]:
        print(f"{tool}: {seconds:.2f} s; means correlate {np.corrcoef(means, truth)[0, 1]:.3f}")
    print(f"{theirs / ours:.1f}× (to reach: {RATIO_TO_REACH}×)")
    for n_countries in (100, 200):
        print(f"{n_countries} groups of 200: {timed(*survey(n_countries, 200)[:2], 1)[0]:.1f} s")
    X, people, _ = survey(26, 4230, 28)
    weights, schools = np.random.default_rng(0).lognormal(0, 0.7, len(X)), X.index // 30
    seconds = timed(X, people, 1, sample_weight=weights, cluster=schools.to_numpy())[0]
    print(f"{len(X):,} pupils in 26 countries, 28 items, weights and clusters: {seconds:.1f} s")


if __name__ == "__main__":
    main()
