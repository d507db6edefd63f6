"""A bifactor model of graded items beside R mirt's, and its time by the number of groups.

python -m benchmarks.bifactor [--cpu-time] [--no-peers]
"""

import argparse
import os
import subprocess
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

from latentscore import Bifactor

RATIO_TO_REACH, GROUP_SIZE = 50, 6


def ratings(n, n_groups):
    rng, group = np.random.default_rng(0), np.arange(n_groups).repeat(GROUP_SIZE)
    theta = rng.normal(size=(n, 1 + n_groups))
    latent = rng.uniform(1, 2.2, len(group)) * theta[:, :1]
    latent += rng.uniform(0.7, 1.4, len(group)) * theta[:, 1 + group]
    latent += rng.normal(0, 0.6, len(group)) + rng.logistic(size=latent.shape)
    X = pd.DataFrame(np.digitize(latent, [-2.5, -0.8, 0.8, 2.5])).add_prefix("item")
    return X, {f"g{g}": X.columns[group == g] for g in range(n_groups)}


def ours(X, groups, n_runs, cpu_time):
    """The shortest time, and the log-likelihood."""
    model = Bifactor(groups, n_jobs=1 if cpu_time else None)
    clock, seconds = time.process_time if cpu_time else time.perf_counter, []
    for _ in range(n_runs):
        start = clock()
        model.fit(X)
        seconds.append(clock() - start)
    return min(seconds), model.loglik_


def peer(X, cpu_time):
    script = Path(__file__).parent / "adapters" / "bifactor.R"
    with TemporaryDirectory() as folder:
        X.to_csv(path := f"{folder}/answers.csv", index=False)
        command = [os.environ.get("RSCRIPT", "Rscript"), script, path, str(GROUP_SIZE)]
        printed = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout
    elapsed, cpu, loglik = map(float, printed.split()[-3:])
    return cpu if cpu_time else elapsed, loglik


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cpu-time", action="store_true", help="one thread, for a busy machine")
    parser.add_argument("--no-peers", action="store_true")
    options = parser.parse_args()
    X, groups = ratings(5000, 5)
    times = {"latentscore": ours(X, groups, 3, options.cpu_time)}
    if not options.no_peers:
        times["R mirt"] = peer(X, options.cpu_time)
    for tool, (seconds, loglik) in times.items():
        print(f"{tool}: {seconds:.3f} s, log-likelihood {loglik:.3f}")
    if not options.no_peers:
        print(f"{times['R mirt'][0] / times['latentscore'][0]:.1f}× (to reach: {RATIO_TO_REACH}×)")
    for n_groups in (5, 10, 30):
        seconds = ours(*ratings(2000, n_groups), 1, options.cpu_time)[0]
        print(f"2,000 people, {n_groups} groups: {seconds / n_groups:.3f} s for each")


if __name__ == "__main__":
    main()
