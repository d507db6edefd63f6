"""Threads, forks, concurrent fits and interruptions change nothing."""

import io
import multiprocessing
import os
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import numpy as np
import pytest
from models.cases import quiet_fit, ratings, survey, two_classes, used
from numpy.testing import assert_array_equal

from latentscore import MNLFA, MixedPCM, MultidimPCM, TwoPL
from latentscore.engine.backends import threads
from latentscore.engine.backends.threads import ordered_map, serial_blas
from latentscore.fit import progress

# Each is large enough to be cut into several blocks.
JOBS = {
    "2pl": lambda: (TwoPL(), *survey(["binary"] * 30, 14_000)),
    "search": lambda: (MNLFA(item_type={"q5": "count"}), *survey(["graded"] * 5 + ["count"], 4000)),
    "styles": lambda: (MultidimPCM(styles=["ers"]), *ratings(17_000, 4, missing=0)),
    "classes": lambda: (MixedPCM(n_init=5), *two_classes(17_000, 4, missing=0)),
}


def results(name, n_jobs=2):
    estimator, X, covariates = JOBS[name]()
    model = estimator.set_params(n_jobs=n_jobs).fit(X, covariates=used(estimator, covariates))
    table = model.parameters()[["estimate", "se"]].to_numpy()
    return np.hstack([model.loglik_, table.ravel(), model.score().to_numpy().ravel()])


@pytest.mark.parametrize("name", JOBS)
def test_thread_count(name):
    assert_array_equal(results(name, 1), results(name, 3))


def test_concurrent_fits():
    names = ["2pl", "styles", "2pl"]
    with ThreadPoolExecutor(3) as pool:
        together = list(pool.map(results, names))
    for name, found in zip(names, together, strict=True):
        assert_array_equal(found, results(name))


@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_child_forked_after_a_threaded_fit():
    expected, context = results("2pl"), multiprocessing.get_context("fork")
    child = context.Process(target=lambda: assert_array_equal(results("2pl"), expected))
    child.start()
    child.join(60)
    exit_code = child.exitcode
    child.kill()
    assert exit_code == 0


def test_calls_after_the_main_thread_has_ended():
    script = """
import atexit, threading
from latentscore import TwoPL, simulate

X = simulate.pooled_studies(n=14_000, n_items=24, random_state=0).X

def fit():
    model = TwoPL(n_jobs=2).fit(X)
    print(model.loglik_, model.parameters()["se"].sum(), model.score()["theta"].sum())

atexit.register(fit)
threading.Thread(target=lambda: (threading.main_thread().join(), fit())).start()
fit()
"""
    environment = os.environ | {"OMP_NUM_THREADS": "2"}
    run = subprocess.run(
        [sys.executable, "-c", script], env=environment, capture_output=True, text=True
    )
    lines = run.stdout.splitlines()
    assert (len(lines), len(set(lines)), run.stderr) == (3, 1, "")


def blas_threads(_=None):
    return {library.get_num_threads() for library in threads._libraries()}


@pytest.fixture(params=["installed", "per thread"])
def threaded_blas(request, monkeypatch):
    """Two BLAS threads, in the real library and in one that has a setting for each thread."""
    if request.param == "per thread":
        setting = threading.local()

        class Mkl(SimpleNamespace):
            __hash__ = object.__hash__

        library = Mkl(
            internal_api="mkl",
            get_num_threads=lambda: getattr(setting, "n", 2),
            set_num_threads=lambda n: setattr(setting, "n", n),
        )
        monkeypatch.setattr(threads, "_libraries", lambda: [library])
        yield
        return
    if not threads._libraries() or any(map(threads._is_per_thread, threads._libraries())):
        pytest.skip("needs a BLAS with one setting for the process")
    before = {library: library.get_num_threads() for library in threads._libraries()}
    threads._set_threads(dict.fromkeys(before, 2))
    yield
    threads._set_threads(before)


def test_the_blas_limit_reaches_the_pool_and_is_lifted(threaded_blas):
    with pytest.raises(KeyboardInterrupt), serial_blas():
        with serial_blas():
            assert list(ordered_map(blas_threads, range(4), 2)) == [{1}] * 4
        assert blas_threads() == {1}
        raise KeyboardInterrupt
    assert [blas_threads(), *ordered_map(blas_threads, range(4), 2)] == [{2}] * 5


def test_blas_limits_that_overlap(threaded_blas):
    first, second = serial_blas(), serial_blas()
    with ThreadPoolExecutor(1) as a, ThreadPoolExecutor(1) as b:
        a.submit(first.__enter__).result()
        b.submit(second.__enter__).result()
        a.submit(first.__exit__, None, None, None).result()
        assert b.submit(blas_threads).result() == {1}
        b.submit(second.__exit__, None, None, None).result()
        assert a.submit(blas_threads).result() == b.submit(blas_threads).result() == {2}


def test_only_a_long_fit_in_a_terminal_shows_a_progress_bar(monkeypatch, capsys):
    X, _ = survey(["binary"] * 6)
    log, closed, terminal = io.StringIO(), io.StringIO(), io.StringIO()
    closed.close()
    terminal.isatty = lambda: True
    monkeypatch.setattr(sys, "stderr", terminal)
    monkeypatch.setattr(progress, "_QUIET_SECONDS", 1e6)
    TwoPL().fit(X)
    assert "Fitting" not in terminal.getvalue()
    monkeypatch.setattr(progress, "_QUIET_SECONDS", -1.0)
    for stream in (None, log, closed, SimpleNamespace(write=log.write), terminal):
        monkeypatch.setattr(sys, "stderr", stream)
        TwoPL().fit(X)
    assert "Fitting TwoPL" in terminal.getvalue()
    assert log.getvalue() == capsys.readouterr().out == ""


def test_an_interrupted_fit_leaves_the_estimator_as_it_was(monkeypatch):
    X, _ = ratings()
    model = quiet_fit(MultidimPCM(styles=["ers"]), X)
    before = model.score()

    def interrupt(*_):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(progress.Progress, "advance", interrupt)
        model.fit(X.iloc[:100])
    assert_array_equal(model.score(), before)
    assert_array_equal(quiet_fit(model, X).score(), before)


def test_a_task_that_the_pool_finished_is_not_run_again_by_the_caller():
    calls, reached = [], [threading.Event() for _ in range(3)]

    def task(k):
        calls.append(k)
        reached[k].set()
        if k == 1:  # holds the pool until the caller has looked for work
            assert reached[2].wait(60)
        return k

    results = ordered_map(task, range(3), 2)
    assert reached[1].wait(60)
    assert list(results) == [0, 1, 2]
    assert calls == [0, 1, 2]
