"""Fit and score a large Parquet data set on two worker processes with 2 GiB each."""

import argparse
import statistics
import tempfile
import time
from pathlib import Path
from unittest import mock

import dask.dataframe as dd
import numpy as np
import pandas as pd
import psutil
from distributed import Client, LocalCluster
from scipy.special import expit

from benchmarks.measure import memory_mib
from latentscore import MNLFA
from latentscore.engine.backends.distributed import ClusterRunner
from latentscore.engine.estep import e_step

N_ITEMS = 24
LOADINGS = np.linspace(0.8, 2.0, N_ITEMS)
INTERCEPTS = np.random.default_rng(0).normal(size=N_ITEMS)
SITE_MEANS = np.array([-0.3, 0.0, 0.3])


def write_files(folder, n_rows, n_files):
    """Binary answers, stored as floats because 2% are missing, and a site with three levels."""
    for number in range(n_files):
        rng = np.random.default_rng(number)
        n = len(range(number, n_rows, n_files))
        site = rng.integers(3, size=n)
        theta = rng.normal(SITE_MEANS[site], np.sqrt(1 - SITE_MEANS.var()))
        answers = rng.random((n, N_ITEMS)) < expit(INTERCEPTS + LOADINGS * theta[:, None])
        frame = pd.DataFrame(np.where(rng.random(answers.shape) < 0.02, np.nan, answers))
        frame = frame.add_prefix("item").assign(site=pd.Categorical.from_codes(site, list("ABC")))
        frame.to_parquet(folder / f"part.{number}.parquet")


def loopback_bytes():
    """All that this machine's processes have sent each other, with TCP headers."""
    interfaces = psutil.net_io_counters(pernic=True)
    return sum(interfaces[name].bytes_sent for name in interfaces if name in ("lo", "lo0"))


def fit_and_meter(data):
    """The fitted model, and the seconds and bytes of each iteration's pass over the rows."""
    passes, total = [], ClusterRunner.total

    def metered(runner, function, *arguments):
        start, sent = time.perf_counter(), loopback_bytes()
        result = total(runner, function, *arguments)
        if function is e_step:
            passes.append((time.perf_counter() - start, loopback_bytes() - sent))
        return result

    with mock.patch.object(ClusterRunner, "total", metered):
        model = MNLFA(mean="site", variance="site", dif=None).fit(data)
    return model, *zip(*passes, strict=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=20_000_000)
    parser.add_argument("--partitions", type=int, default=40)
    options = parser.parse_args()
    workers = {"n_workers": 2, "threads_per_worker": 1, "memory_limit": "2GiB"}
    with (
        tempfile.TemporaryDirectory() as folder,
        LocalCluster(**workers, host="127.0.0.1", dashboard_address=None) as cluster,
        Client(cluster) as client,
    ):
        write_files(Path(folder), options.rows, options.partitions)
        data, addresses = dd.read_parquet(folder), set(client.nthreads())
        start = time.perf_counter()
        model, seconds, sent = fit_and_meter(data)
        fitted = time.perf_counter()
        n_scored = model.score()["theta"].count().compute()
        scored = time.perf_counter()
        peaks = client.run(memory_mib)

    error = np.abs(model.item_parameters()["discrimination"] - LOADINGS).max()
    print(f"{options.rows:,} rows x {N_ITEMS} items in {options.partitions} partitions")
    print(
        f"fit: {fitted - start:.1f} s, {model.n_params_} parameters, converged {model.converged_}"
    )
    print(f"largest error in a loading: {error:.4f}")
    print(f"passes: {len(seconds)}, median {statistics.median(seconds):.2f} s")
    print(f"bytes sent in a pass: median {statistics.median(sent):,.0f}, most {max(sent):,}")
    print(f"score: {scored - fitted:.1f} s for {n_scored:,} people")
    print("peak worker memory:", ", ".join(f"{peak:,.0f} MiB" for peak in peaks.values()))
    print(f"workers restarted: {len(addresses - set(peaks))}")


if __name__ == "__main__":
    main()
