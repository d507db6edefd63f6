"""10,000 adaptive tests of 30 items from a bank of 500, beside those of mirt from PyPI.

python -m benchmarks.adaptive [--cpu-time] [--no-peer]

Both choose by information and score by EAP. Our time includes tabulating the bank. It also times
one person's step in a bank of 1,000. Set PEER_PYTHON if mirt is in another environment.
"""

import argparse
import os
import subprocess
import sys
import time

import numpy as np

RATIO_TO_REACH = 10
STEP_TO_REACH = 1e-3
N_PEOPLE, N_ITEMS, LENGTH = 10_000, 500, 30


def workload(n_items):
    """Discriminations, difficulties and true values."""
    rng = np.random.default_rng(0)
    return rng.lognormal(0.2, 0.3, n_items), rng.normal(0, 1.2, n_items), rng.normal(size=N_PEOPLE)


def our_model(n_items, n_jobs):
    import pandas as pd

    from latentscore import TwoPL

    slopes, difficulties, _ = workload(n_items)
    bank = pd.DataFrame({"discrimination": slopes, "difficulty": difficulties})
    return TwoPL.from_parameters(bank, n_jobs=n_jobs)


def ours(clock, n_jobs):
    """The median time of five runs, and the scores' error."""
    from latentscore import adaptive

    theta, seconds = workload(N_ITEMS)[2], []
    for _ in range(5):
        model, start = our_model(N_ITEMS, n_jobs), clock()
        tests = adaptive.simulate(model, theta, max_items=LENGTH, random_state=1)
        seconds.append(clock() - start)
    return float(np.median(seconds)), float(np.sqrt(np.mean((tests["theta"] - theta) ** 2)))


def one_step(clock):
    """The mean time to choose an item and record its answer."""
    from latentscore import adaptive

    test = adaptive.Test(our_model(1000, 1), max_items=100)
    start = clock()
    for step in range(100):
        test.answer(test.next_item(), step % 2)
    return (clock() - start) / 100


def in_the_peer(clock):
    from mirt import TwoParameterLogistic
    from mirt.cat import CATEngine

    slopes, difficulties, theta = workload(N_ITEMS)
    model = TwoParameterLogistic(N_ITEMS)
    model.set_parameters(discrimination=slopes, difficulty=difficulties)
    model._is_fitted = True
    engine = CATEngine(model, se_threshold=1e-9, max_items=LENGTH, seed=1)
    engine.run_batch_simulation(theta[:100])
    start = clock()
    results = engine.run_batch_simulation(theta)
    seconds = clock() - start
    print(seconds, np.sqrt(np.mean((np.array([each.theta for each in results]) - theta) ** 2)))


def peer(cpu_time):
    command = [os.environ.get("PEER_PYTHON", sys.executable), "-m", "benchmarks.adaptive"]
    command += ["--as-peer", *["--cpu-time"] * cpu_time]
    environment = os.environ | ({"RAYON_NUM_THREADS": "1"} if cpu_time else {})
    done = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True, env=environment)
    return tuple(map(float, done.stdout.split()[-2:]))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cpu-time", action="store_true", help="one thread, for a busy machine")
    parser.add_argument("--no-peer", action="store_true")
    parser.add_argument("--as-peer", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_args()
    clock = time.process_time if options.cpu_time else time.perf_counter
    if options.as_peer:
        return in_the_peer(clock)
    times = {"latentscore": ours(clock, 1 if options.cpu_time else None)}
    times |= {} if options.no_peer else {"PyPI mirt": peer(options.cpu_time)}
    for tool, (seconds, error) in times.items():
        print(f"{tool}: {seconds:.3f} s, root mean squared error {error:.3f}")
    if not options.no_peer:
        ratio = times["PyPI mirt"][0] / times["latentscore"][0]
        print(f"{ratio:.1f}× (to reach: {RATIO_TO_REACH}×)")
    print(f"one step: {1e3 * one_step(clock):.2f} ms (to reach: {1e3 * STEP_TO_REACH:.0f} ms)")


if __name__ == "__main__":
    main()
