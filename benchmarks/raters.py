"""A model of criteria and raters beside TAM's, on the essay ratings of the R package sirt.

python -m benchmarks.raters --data FOLDER [--cpu-time]

The folder holds essay_ratings.csv (data.ratings1). Our time includes from_long.
"""

import argparse
import os
import subprocess
import time
from pathlib import Path

import numpy as np
import pandas as pd

from latentscore import PartialCredit, from_long

RATIO_TO_REACH = 5


def ours(path, cpu_time):
    """The median time of 21 fits, and the log-likelihood."""
    long = pd.read_csv(path).melt(["idstud", "rater"], var_name="criterion")
    model = PartialCredit(
        difficulty="criterion + rater", steps="criterion", n_jobs=1 if cpu_time else None
    )
    clock, seconds = time.process_time if cpu_time else time.perf_counter, []
    for _ in range(21):
        start = clock()
        model.fit(from_long(long, person="idstud", item=["criterion", "rater"], answer="value"))
        seconds.append(clock() - start)
    return float(np.median(seconds)), model.loglik_


def peer(path, cpu_time):
    script = Path(__file__).parent / "adapters" / "TAM_facets.R"
    command = [os.environ.get("RSCRIPT", "Rscript"), script, path]
    printed = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout
    elapsed, cpu, loglik = map(float, printed.split()[-3:])
    return cpu if cpu_time else elapsed, loglik


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--cpu-time", action="store_true", help="one thread, for a busy machine")
    options = parser.parse_args()
    path = options.data / "essay_ratings.csv"
    times = {"latentscore": ours(path, options.cpu_time), "TAM": peer(path, options.cpu_time)}
    for tool, (seconds, loglik) in times.items():
        print(f"{tool}: {seconds:.4f} s, log-likelihood {loglik:.3f}")
    print(f"{times['TAM'][0] / times['latentscore'][0]:.1f}× (to reach: {RATIO_TO_REACH}×)")


if __name__ == "__main__":
    main()
