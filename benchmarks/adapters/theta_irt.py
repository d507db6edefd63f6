"""theta-irt, from PyPI."""

from importlib.metadata import version

from benchmarks.measure import memory_mib, timed


def benchmark(job):
    import theta

    answers = job.X.to_numpy(dtype=float)
    # JAX compiles for each shape, so the warm-up needs all the rows.
    theta.fit(answers, job.model.upper(), max_iter=2)
    seconds, model = timed(lambda: theta.fit(answers, job.model.upper()))
    return {
        "seconds": seconds,
        "peak_mib": memory_mib(),
        "loglik": float(model.loglik),
        "converged": bool(model.converged),
        "version": version("theta-irt"),
    }
