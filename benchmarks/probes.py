"""The measurements behind the targets. Each runs in a process of its own."""

import time
from dataclasses import replace

from benchmarks.adapters.ours import fit
from benchmarks.measure import memory_mib, timed


def scoring(job):
    model = fit(job.head(5000))
    one_person = job.X.head(1)
    model.score(one_person)
    return {
        "all": timed(lambda: model.score(job.X))[0],
        "one": timed(lambda: model.score(one_person))[0],
    }


def standard_errors(job):
    """Return the time of the first ``parameters()`` on a fitted model, over that of the fit."""
    fit(job).parameters()
    # A model keeps its standard errors, so each timing needs a new fit.
    fitting = timed(lambda: fit(job))[0]
    return timed(lambda: fit(job).parameters())[0] / fitting - 1


def fit_and_score(job):
    # The warm-up takes few rows, so that it does not set the peak memory.
    fit(job.head(len(job.X) // 10)).score()
    with_input = memory_mib("VmRSS")
    start = time.perf_counter()
    model = fit(job)
    model.score()
    seconds = time.perf_counter() - start
    if not model.converged_:
        raise RuntimeError("The fit did not converge.")
    return {"seconds": seconds, "peak_mib": memory_mib(), "extra_mib": memory_mib() - with_input}


def cost_of_acquiescence(job):
    fit(without := replace(job, options=job.options | {"styles": ["ers"]}))
    fit(job)
    return timed(lambda: fit(job))[0] / timed(lambda: fit(without))[0]


def thread_gain(job):
    fit(job)
    return timed(lambda: fit(job, n_jobs=1))[0] / timed(lambda: fit(job, n_jobs=2))[0]
