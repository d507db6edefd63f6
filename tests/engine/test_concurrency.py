"""Threads, forks, concurrent fits and interruptions change nothing."""

import multiprocessing
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from models.cases import quiet_fit, ratings, survey, two_classes
from numpy.testing import assert_array_equal

from latentscore import MNLFA, MixedPCM, MultidimPCM, TwoPL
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
    model = estimator.set_params(n_jobs=n_jobs).fit(X, covariates=covariates)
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


def test_only_a_long_fit_shows_a_progress_bar(monkeypatch, capsys):
    X, _ = survey(["binary"] * 6)
    monkeypatch.setattr(progress, "_QUIET_SECONDS", 1e6)
    TwoPL().fit(X)
    assert "Fitting" not in capsys.readouterr().err
    monkeypatch.setattr(progress, "_QUIET_SECONDS", -1.0)
    TwoPL().fit(X)
    assert "Fitting TwoPL" in capsys.readouterr().err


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
