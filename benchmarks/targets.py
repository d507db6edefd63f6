"""Measure latentscore against its targets for start-up, scoring, scale and threads."""

import os
import sys
import tempfile
import time

from benchmarks import datasets, probes, report
from benchmarks.measure import Failed, in_new_process, run, timed

DEPENDENCIES = "import joblib, numba, numpy, pandas, scipy, sklearn.base, tqdm"
FIRST_USE = """
from latentscore import MNLFA, simulate
sample = simulate.pooled_studies(random_state=0)
MNLFA(dif=sample.dif).fit(sample.X, sample.covariates).score()
"""


def at_most(what, value, limit, unit):
    return _row(what, value, unit, f"at most {limit:,g}", value <= limit)


def at_least(what, value, limit, unit):
    return _row(what, value, unit, f"at least {limit:,g}", value >= limit)


def _row(what, value, unit, target, met):
    result = report.verdict(met)
    return {"what": what, "measured": value, "unit": unit, "target": target, "result": result}


def start_up(args):
    with tempfile.TemporaryDirectory() as empty_cache:
        env = os.environ | {"NUMBA_CACHE_DIR": empty_cache}

        def python(code):
            run([sys.executable, "-c", code], args.timeout, env)

        python(DEPENDENCIES)
        imports = timed(lambda: python(DEPENDENCIES))[0]
        start = time.perf_counter()
        python(FIRST_USE)
        first = time.perf_counter() - start
        cached = timed(lambda: python(FIRST_USE))[0]
    unit = f"× the dependencies' import ({report.duration(imports)})"
    yield at_most("import, fit and score in a new process", cached / imports, 1.6, unit)
    yield at_most("the same, with compilation", first / imports, 8, unit)


def scoring(args):
    for name, job in [
        ("2PL", datasets.two_pl(1_000_000, 30)),
        ("PCM", datasets.partial_credit(1_000_000, 30, 5)),
    ]:
        seconds = in_new_process(probes.scoring, job, args.timeout)
        yield at_most(f"score 1,000,000 × 30, {name}", seconds["all"], 1, "s")
        yield at_most(f"score one person, {name}", 1000 * seconds["one"], 2, "ms")


def standard_errors(args):
    for name, job in [
        ("2PL, 2,000 × 24", datasets.two_pl(2000, 24)),
        ("PCM, 2,000 × 25", datasets.partial_credit(2000, 25, 4)),
        ("trait + ERS, 2,000 × 25", datasets.partial_credit(2000, 25, 4, ers=True)),
        ("mixed PCM, 2,000 × 25", datasets.two_classes(2000, 25)),
        ("MNLFA, 2,000 × 24", datasets.known_dif(2000, 24)),
    ]:
        ratio = in_new_process(probes.standard_errors, job, args.timeout)
        yield at_most(f"standard errors, {name}", ratio, 3, "× the fit")
    for name, job, most in [
        ("2PL, 100,000 × 50", datasets.two_pl(100_000, 50), 2),
        ("spi, seven dimensions", datasets.spi(args.data), 1),
    ]:
        ratio = in_new_process(probes.standard_errors, job, args.timeout)
        yield at_most(f"standard errors, {name}", ratio, most, "× the fit")


def wide_models(args):
    ratio = in_new_process(probes.cost_of_acquiescence, datasets.two_styles(8000, 10), args.timeout)
    yield at_most("trait + ERS + ARS, 8,000 × 10", ratio, 15, "× the fit without ARS")
    job = datasets.many_covariates(10_000, 499)
    seconds = in_new_process(probes.fit_and_score, job, args.timeout)["seconds"]
    yield at_most("499 covariates, 10,000 × 20, no DIF, with scores", seconds, 10, "s")


def million_rows(args):
    job = datasets.known_dif(1_000_000, 24, continuous_age=True)
    tenth = in_new_process(probes.fit_and_score, job.head(100_000), args.timeout)
    whole = in_new_process(probes.fit_and_score, job, args.timeout)
    yield at_most("MNLFA, continuous age, 1,000,000 × 24, with scores", whole["seconds"], 8, "s")
    yield at_most("its peak memory beyond the input", whole["extra_mib"], 1024, "MiB")
    yield at_most(
        "its time over that of 100,000 rows", whole["seconds"] / tenth["seconds"], 12, "×"
    )


def large_search(args):
    job = datasets.unknown_graded_dif(10_000, 30)
    seconds = in_new_process(probes.fit_and_score, job, args.timeout)["seconds"]
    yield at_most("DIF search, 10,000 × 30 graded, 6 covariates, with scores", seconds, 60, "s")


def spi(args):
    result = in_new_process(probes.fit_and_score, datasets.spi(args.data), args.timeout)
    yield at_most("spi, five traits + ERS + ARS, with scores", result["seconds"], 120, "s")
    yield at_most("its peak memory", result["peak_mib"], 2048, "MiB")


def threads(args):
    for name, job in [
        ("2PL, 100,000 × 50", datasets.two_pl(100_000, 50)),
        ("2PL, 20,000 × 100, 30% missing", datasets.two_pl(20_000, 100, missing=0.3)),
        ("MNLFA, continuous age, 100,000 × 24", datasets.known_dif(100_000, 24, True)),
    ]:
        gain = in_new_process(probes.thread_gain, job, args.timeout)
        yield at_least(f"two threads against one, {name}", gain, 1.7, "×")


GROUPS = {
    "start-up": start_up,
    "scoring": scoring,
    "standard-errors": standard_errors,
    "wide-models": wide_models,
    "million-rows": million_rows,
    "large-search": large_search,
    "spi": spi,
    "threads": threads,
}
COLUMNS = {"what": str, "measured": "{:,.2f}".format, "unit": str, "target": str, "result": str}


def measure_group(name, args):
    try:
        yield from GROUPS[name](args)
    except FileNotFoundError as error:
        yield {"what": name, "result": f"skipped: no {error.filename}"}
    except Failed as error:
        yield {"what": name, "result": f"failed: {error}"}


def main():
    args = report.make_parser(__doc__, list(GROUPS)).parse_args()
    rows = []
    for name in args.only:
        for row in measure_group(name, args):
            print(f"{row['what']}: {row['result']}")
            rows.append(row)
    report.publish(rows, COLUMNS, args.output / "targets")


if __name__ == "__main__":
    main()
