"""The 2PL on the sparse answers of a learning platform: time and peak memory beside their targets.

python -m benchmarks.sparse [--only NAME ...] [--peer] [--cpu-time]

Each case runs in a process of its own. Our time includes from_long, and the memory includes the
data and their making. theta-irt needs minutes, so it runs only with --peer.
"""

import argparse
import json
import sys
import tempfile
import time
import warnings
from functools import partial

import numpy as np
import pandas as pd

from benchmarks import measure
from benchmarks.adapters import theta_irt
from benchmarks.job import Job
from latentscore import TwoPL, from_long, metrics, score

# People, items, answers for each person; and the targets.
CASES = {
    "platform": ((20_000, 3_000, 30), "150× theta-irt, which took 154 s"),
    "save": ((20_000, 5_900, 60), "save within 1,024 MiB"),
    "million": ((1_000_000, 50_000, 10), "fit in 60 s and 2,048 MiB"),
}


def platform(n, n_items, each):
    """Long data with popular and rare items."""
    rng = np.random.default_rng(0)
    loading, difficulty = rng.lognormal(0, 0.3, n_items), rng.normal(-0.5, 1, n_items)
    theta, popularity = rng.normal(size=n), rng.lognormal(0, 1.2, n_items)
    items = rng.choice(n_items, n * each, p=popularity / popularity.sum())
    long = pd.DataFrame({"person": np.repeat(np.arange(n), each), "item": items}).drop_duplicates()
    logits = loading[long["item"]] * (theta[long["person"]] - difficulty[long["item"]])
    return long.assign(answer=(rng.logistic(size=len(long)) < logits).astype(np.int8))


def ours(name, cpu_time):
    """For each step in turn: seconds, and the peak memory so far."""
    warnings.simplefilter("ignore")
    clock = time.process_time if cpu_time else time.perf_counter
    model, long = TwoPL(n_jobs=1 if cpu_time else None), platform(*CASES[name][0])
    model.fit(from_long(platform(500, 100, 10))).score(method="wle")  # loads the compiled code
    with tempfile.TemporaryDirectory() as folder:
        steps = {
            "fit": lambda: model.fit(from_long(long)),
            "save, with standard errors": partial(model.save, f"{folder}/model.json"),
            "score": model.score,
            "summary": lambda: repr(model.summary()),
            "plausible_values": partial(score.plausible_values, model, n_draws=5, random_state=0),
            "item_fit": partial(metrics.item_fit, model),
            "person_fit": partial(metrics.person_fit, model),
        }
        found = {}
        for step, call in steps.items():
            start = clock()
            call()
            found[step] = clock() - start, measure.memory_mib()
    return found


def peer():
    wide = from_long(platform(*CASES["platform"][0])).to_wide()
    varied = wide.loc[:, wide.nunique() > 1]
    return measure.in_new_process(theta_irt.benchmark, Job("2pl", varied), 1200)["seconds"]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=CASES, default=list(CASES))
    parser.add_argument("--peer", action="store_true", help="run theta-irt on the first case")
    parser.add_argument("--cpu-time", action="store_true", help="one thread, for a busy machine")
    parser.add_argument("--here", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.here:
        return print(json.dumps(ours(options.here, options.cpu_time)))
    for name in options.only:
        command = [sys.executable, "-m", __spec__.name, "--here", name]
        found = measure.last_json(measure.run(command + ["--cpu-time"] * options.cpu_time, 1200))
        print("{:,} people × {:,} items, {} answers each".format(*CASES[name][0]))
        print(f"  to reach: {CASES[name][1]}")
        for step, (seconds, memory) in found.items():
            print(f"  {step:<28}{seconds:8.2f} s{memory:8,.0f} MiB")
        if options.peer and name == "platform":
            print(f"  theta-irt: {(seconds := peer()):.0f} s, {seconds / found['fit'][0]:.0f}×")


if __name__ == "__main__":
    main()
