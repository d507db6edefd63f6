"""Exploratory graded factors beside R mirt's full likelihood and lavaan's least squares.

python -m benchmarks.exploratory --data FOLDER [--cpu-time] [--no-peers]

The folder holds ds14.csv (R package mokken) and bfi.csv (psych). Our time includes the rotation,
and no standard errors.
"""

import argparse
import os
import subprocess
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

from latentscore import ExploratoryFactors

# The items, the number of factors, our runs, the peer, and the ratio to reach.
WORKLOADS = {"ds14": ("^(Si|Na)", 2, 11, "mirt", 25), "bfi": (r"^[ACENO]\d", 5, 3, "lavaan", 2)}


def ours(answers, n_factors, n_runs, cpu_time):
    """The median time, and the log-likelihood."""
    model = ExploratoryFactors(n_factors=n_factors, n_jobs=1 if cpu_time else None)
    clock, seconds = time.process_time if cpu_time else time.perf_counter, []
    for _ in range(n_runs):
        start = clock()
        model.fit(answers)
        seconds.append(clock() - start)
    return float(np.median(seconds)), model.loglik_


def peer(answers, n_factors, package, cpu_time):
    script = Path(__file__).parent / "adapters" / "exploratory.R"
    with TemporaryDirectory() as folder:
        answers.to_csv(path := f"{folder}/answers.csv", index=False)
        command = [os.environ.get("RSCRIPT", "Rscript"), script, path, package, str(n_factors)]
        printed = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout
    elapsed, cpu, loglik = map(float, printed.split()[-3:])
    return cpu if cpu_time else elapsed, loglik


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--cpu-time", action="store_true", help="one thread, for a busy machine")
    parser.add_argument("--no-peers", action="store_true")
    options = parser.parse_args()
    for name, (items, n_factors, n_runs, package, ratio) in WORKLOADS.items():
        answers = pd.read_csv(options.data / f"{name}.csv").filter(regex=items)
        times = {"latentscore": ours(answers, n_factors, n_runs, options.cpu_time)}
        if not options.no_peers:
            times[package] = peer(answers, n_factors, package, options.cpu_time)
        for tool, (seconds, loglik) in times.items():
            print(f"{name}, {tool}: {seconds:.3f} s, log-likelihood {loglik:.3f}")
        if package in times:
            print(f"{times[package][0] / times['latentscore'][0]:.1f}× (to reach: {ratio}×)")


if __name__ == "__main__":
    main()
