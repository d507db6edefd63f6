"""Inputs at the limits of docs/limits.md: CPU time on one thread, and peak memory.

python -m benchmarks.limits [--only NAME ...] [--timeout SECONDS]
"""

import time
import warnings
from functools import partial
from importlib import import_module

import numpy as np
import pandas as pd

import latentscore as ls
from benchmarks import bifactor, countries, datasets, measure, report, sparse
from latentscore import metrics, score, simulate
from latentscore.data import limits

N = 2000
FORMATS = {"case": str, "step": str, "seconds": report.duration, "peak MiB": "{:,.0f}".format}


def _fitted(model, X, covariates=None):
    model.set_params(n_jobs=1)
    fit = partial(model.fit, X, covariates=covariates)
    return {"fit": fit, "standard errors": model.parameters, "scores": model.score}


def items(size=limits.MAX_ITEMS):
    return _fitted(ls.TwoPL(), ls.from_long(sparse.platform(size, size, 20)))


def pairs(size=limits.MAX_ITEMS_IN_PAIRS):
    X = datasets.two_pl(N, size, missing=0.1).X
    model = ls.TwoPL(n_jobs=1).fit(X)
    return {
        "alpha": partial(metrics.alpha, X),
        "item_analysis": partial(metrics.item_analysis, X),
        "q3": partial(metrics.q3, model),
    }


def sum_score(size=limits.MAX_ITEMS_IN_A_SUM):
    model = ls.TwoPL(n_jobs=1).fit(datasets.two_pl(200, size).X)
    return {"sum_score_table": partial(score.sum_score_table, model)}


def explored_items(size=limits.MAX_ITEMS_TO_EXPLORE):
    X = simulate.questionnaire(N, 2, size // 2, random_state=0).X
    steps = _fitted(ls.ExploratoryFactors(2), X)
    return {"parallel_analysis": partial(metrics.parallel_analysis, X)} | steps


def explored_factors(size=limits.MAX_FACTORS_TO_EXPLORE):
    X = simulate.questionnaire(N, size, 5, random_state=0).X
    return _fitted(ls.ExploratoryFactors(size), X)


def categories(size=limits.MAX_CATEGORIES):
    rng = np.random.default_rng(0)
    latent = rng.normal(size=(N, 1)) + rng.normal(size=(N, 20))
    X = pd.DataFrame(np.clip(np.round((size - 1) * (0.5 + latent / 6)), 0, size - 1))
    return _fitted(ls.GradedResponse(categories=range(size)), X)


def dimensions(size=limits.MAX_DIMENSIONS):
    X = simulate.questionnaire(N, size, 4, random_state=0).X
    factors = {f"f{d}": list(X)[4 * d : 4 * d + 4] for d in range(size)}
    return _fitted(ls.MNLFA(factors=factors), X)


def groups(size=limits.MAX_GROUP_FACTORS):
    X, members = bifactor.ratings(N, size)
    return _fitted(ls.Bifactor(members), X)


def classes(size=limits.MAX_CLASSES):
    return _fitted(ls.MixedPCM(n_classes=size, random_state=0), datasets.two_classes(N, 25).X)


def starts(size=limits.MAX_STARTS):
    return _fitted(ls.MixedPCM(n_init=size, random_state=0), datasets.two_classes(N, 25).X)


def class_parameters(size=limits.MAX_CLASS_PARAMETERS):
    X = datasets.partial_credit(500, size // 11, 5).X
    return _fitted(ls.MixedPCM(random_state=0), X)


def shared_parameters(size=limits.MAX_TIED_PARAMETERS):
    return _fitted(ls.RatingScale(), datasets.partial_credit(500, size - 10, 4).X)


def covariance(size=limits.MAX_PARAMETERS_WITH_ERRORS):
    job = datasets.known_dif(N, size // 11)
    model = ls.MNLFA(**job.options, n_jobs=1).fit(job.X, job.covariates)
    return {"dif_tests": partial(metrics.dif_tests, model)}


def sparse_search(size=limits.MAX_SPARSE_ITEMS_TO_SEARCH):
    people = pd.DataFrame({"group": np.arange(20 * size) % 2})
    return _fitted(ls.MNLFA(), ls.from_long(sparse.platform(len(people), size, 20)), people)


def candidates(size=limits.MAX_DIF_CANDIDATES):
    people = pd.DataFrame(np.random.default_rng(1).normal(size=(N, 4))).add_prefix("x")
    job = datasets.unknown_graded_dif(N, size // 20)
    return _fitted(ls.MNLFA(), job.X, job.covariates.join(people, rsuffix="b"))


def levels(size=limits.MAX_LEVELS):
    X, people = countries.survey(size, 50, 193)[:2]
    return _fitted(ls.MNLFA(), X, people)


def columns(size=limits.MAX_DESIGN_COLUMNS):
    job = datasets.many_covariates(5 * N, size - 1)
    return _fitted(ls.MNLFA(dif=None), job.X, job.covariates)


CASES = {
    case.__name__: case
    for case in (
        *(items, pairs, sum_score, explored_items, explored_factors, categories, dimensions),
        *(groups, classes, starts, class_parameters, shared_parameters, covariance),
        *(sparse_search, candidates, levels, columns),
    )
}


def timed_steps(name):
    warnings.simplefilter("ignore")
    rows = []
    for step, call in CASES[name]().items():
        start = time.process_time()
        call()
        seconds, memory = time.process_time() - start, measure.memory_mib()
        rows.append({"case": name, "step": step, "seconds": seconds, "peak MiB": memory})
    return rows


def main():
    arguments, rows = report.make_parser(__doc__, list(CASES)).parse_args(), []
    for name in arguments.only:
        try:
            rows += measure.in_new_process(
                import_module(__spec__.name).timed_steps, name, arguments.timeout
            )
        except measure.Failed as reason:
            rows.append({"case": name, "step": str(reason)})
    report.publish(rows, FORMATS, arguments.output / "limits")


if __name__ == "__main__":
    main()
