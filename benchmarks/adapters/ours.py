"""latentscore, through the public ``fit`` on DataFrames."""

from importlib.metadata import version

from benchmarks.measure import memory_mib, timed

ESTIMATORS = {
    "2pl": "TwoPL",
    "3pl": "ThreePL",
    "nominal": "NominalResponse",
    "pcm": "PartialCredit",
    "rating": "RatingScale",
    "graded": "GradedResponse",
    "tree": "IRTree",
    "bifactor": "Bifactor",
    "exploratory": "ExploratoryFactors",
    "styles": "MultidimPCM",
    "mixed": "MixedPCM",
    "mnlfa": "MNLFA",
}


def fit(job, **options):
    # Imported late, like each peer, so that it adds nothing to another tool's memory.
    import latentscore

    estimator = getattr(latentscore, ESTIMATORS[job.model])(**job.options, **options)
    return estimator.fit(job.X, covariates=job.covariates, sample_weight=job.weights, **job.design)


def benchmark(job):
    fit(job)
    seconds, model = timed(lambda: fit(job))
    return {
        "seconds": seconds,
        "peak_mib": memory_mib(),
        "loglik": float(model.loglik_),
        "converged": bool(model.converged_),
        "version": version("latentscore"),
    }
