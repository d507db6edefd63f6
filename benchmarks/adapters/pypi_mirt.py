"""mirt, from PyPI; no relation of the R package."""

from importlib.metadata import version

from benchmarks.measure import memory_mib, timed


def benchmark(job):
    import mirt

    answers = job.X.fillna(-1).to_numpy(dtype=int)
    model = "NRM" if job.model == "nominal" else job.model.upper()
    options = {"model": model, "compute_standard_errors": False}
    mirt.fit_mirt(answers[:500], max_iter=2, **options)
    seconds, result = timed(lambda: mirt.fit_mirt(answers, **options))
    return {
        "seconds": seconds,
        "peak_mib": memory_mib(),
        "loglik": float(result.log_likelihood),
        "converged": bool(result.converged),
        "version": version("mirt"),
    }
