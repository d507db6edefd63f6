"""A growth model beside glmmTMB, and its time for ten times the people.

python -m benchmarks.growth [--people 2000] [--cpu-time] [--no-peer]

glmmTMB fits the Rasch version by Laplace's approximation, and latentscore has free loadings.
"""

import argparse
import os
import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

from latentscore import MNLFA

RATIO_TO_REACH, MOST_FOR_TEN_TIMES = 30, 12


def growth(rng, n, waves=4):
    """Nine binary items, a row for each person and wave, and θ standardised over the rows."""
    ids, times = np.divmod(np.arange(n * waves), waves)
    theta = rng.normal(0, 0.8, n)[ids] + rng.normal(0.2, 0.2, n)[ids] * times
    theta += rng.normal(0, 0.35, len(ids))
    theta = (theta - theta.mean()) / theta.std()
    logits = 1.7 * (theta[:, None] - np.linspace(-1, 1.5, 9))
    X = pd.DataFrame(1 * (rng.logistic(size=logits.shape) < logits)).add_prefix("i")
    return X, pd.DataFrame({"id": ids, "time": times}), theta


def growth_model(**options):
    return MNLFA(mean="time", variance=None, dif=None, random="1 + time | id", **options)


def our_seconds(n, cpu_time):
    """The median of three fits."""
    X, rows, _ = growth(np.random.default_rng(0), n)
    clock, seconds = time.process_time if cpu_time else time.perf_counter, []
    for _ in range(3):
        start = clock()
        growth_model(n_jobs=1 if cpu_time else None).fit(X, rows)
        seconds.append(clock() - start)
    return float(np.median(seconds))


def peer_seconds(n, cpu_time):
    X, rows, _ = growth(np.random.default_rng(0), n)
    long = X.join(rows).reset_index(names="row").melt(["row", *rows], None, "item", "y")
    with tempfile.TemporaryDirectory() as folder:
        long.to_csv(path := Path(folder) / "long.csv", index=False)
        script = Path(__file__).parent / "adapters" / "glmmTMB.R"
        command = [os.environ.get("RSCRIPT", "Rscript"), script, path]
        printed = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout
    elapsed, cpu = map(float, printed.split()[-2:])
    return cpu if cpu_time else elapsed


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--people", type=int, default=2000)
    parser.add_argument("--cpu-time", action="store_true", help="one thread, for a busy machine")
    parser.add_argument("--no-peer", action="store_true")
    options = parser.parse_args()
    n = options.people
    our_seconds(100, options.cpu_time)
    ours, large = (our_seconds(size, options.cpu_time) for size in (n, 10 * n))
    print(f"latentscore, {n:,} people: {ours:.2f} s")
    print(f"{10 * n:,} people: {large:.2f} s, {large / ours:.1f}× (at most {MOST_FOR_TEN_TIMES}×)")
    if not options.no_peer:
        peer = peer_seconds(n, options.cpu_time)
        print(f"glmmTMB: {peer:.1f} s, {peer / ours:.0f}× (to reach: {RATIO_TO_REACH}×)")


if __name__ == "__main__":
    main()
