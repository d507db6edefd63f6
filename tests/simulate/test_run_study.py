import io
import json
import subprocess
import sys
import time
import warnings
from types import SimpleNamespace

import joblib
import numpy as np
import pandas as pd
import pytest

from latentscore import metrics, simulate
from latentscore.exceptions import ConvergenceWarning, DataWarning, InputError, LatentScoreWarning

GRID = {"n": [20, 30], "shift": [0.0, 0.5]}


@pytest.fixture
def design():
    """Local functions, which workers receive by value."""

    def generate(n, shift, random_state):
        return np.random.default_rng(random_state).normal(shift, size=n)

    def fragile(sample):
        if sample[0] > 1:
            raise ZeroDivisionError("too high")
        if sample[0] < -0.5:
            warnings.warn("stopped early", ConvergenceWarning, stacklevel=1)
        if sample[1] > 0:
            warnings.warn("looks odd", DataWarning, stacklevel=1)
        time.sleep(0.001)  # lets other threads in
        return {"value": sample[0]}

    analyses = {"mean": lambda sample: {"value": sample.mean()}, "fragile": fragile}
    return {"conditions": GRID, "generate": generate, "analyses": analyses, "n_replications": 10}


def run(design, **changes):
    options = {"n_jobs": 1, "progress": False} | design | changes
    return simulate.run_study(**options).drop(columns="seconds")


def test_each_row_can_be_reproduced_from_its_seed(design, recwarn):
    results = run(design)
    labels = ["n", "shift", "replication", "seed", "analysis"]
    assert list(results) == [*labels, "value", "failed", "error", "warnings"]
    assert (len(results), results["seed"].nunique()) == (80, 40)
    for row in results.itertuples():
        sample = design["generate"](row.n, row.shift, row.seed)
        if row.analysis == "mean":
            assert (row.value, row.failed, row.warnings) == (sample.mean(), False, "")
        elif sample[0] > 1:
            assert row.error == "ZeroDivisionError: too high"
        else:
            assert row.error == ("ConvergenceWarning: stopped early" if sample[0] < -0.5 else "")
            assert ("DataWarning: looks odd" in row.warnings) == (sample[1] > 0)
    assert results["error"].nunique() == 3
    assert results["failed"].equals(results["value"].isna())
    assert not recwarn.list


@pytest.mark.parametrize("backend", ["loky", "threading"])
def test_workers_change_nothing(design, backend):
    filters = list(warnings.filters)
    with joblib.parallel_config(backend=backend):
        results = run(design, n_jobs=2)
    pd.testing.assert_frame_equal(results, run(design))
    assert warnings.filters == filters


def test_a_dask_cluster_changes_nothing(design):
    distributed = pytest.importorskip("distributed")
    local = {"host": "127.0.0.1", "protocol": "tcp://", "dashboard_address": None}
    with (
        distributed.Client(processes=False, n_workers=1, threads_per_worker=2, **local),
        joblib.parallel_config(backend="dask"),
    ):
        results = run(design, n_jobs=-1)
    pd.testing.assert_frame_equal(results, run(design))


def test_seeds_do_not_depend_on_the_rest_of_the_grid(design):
    whole = run(design)
    part = run(design, conditions=[{"shift": 0.5, "n": np.array([30, 20])}], n_replications=5)
    assert len(part.merge(whole)) == len(part) == 20
    assert set(run(design, random_state=1)["seed"]).isdisjoint(whole["seed"])


SCRIPT = """
import os, sys
from latentscore import simulate

def analyse(sample):
    print("analysed", flush=True)
    if sample == int(sys.argv[2]):
        os._exit(9)
    return {"value": sample / 7}

results = simulate.run_study(
    {}, lambda random_state: random_state, {"a": analyse}, n_replications=8, n_jobs=1,
    checkpoint=sys.argv[1],
)
assert (results["value"] == results["seed"] / 7).all() and len(results) == 8
"""


def test_a_killed_study_resumes_in_a_new_process(tmp_path):
    def start(fatal_seed):
        command = [sys.executable, "-c", SCRIPT, tmp_path / "study.jsonl", str(fatal_seed)]
        process = subprocess.run(command, capture_output=True, text=True)
        return process.returncode, process.stdout.count("analysed")

    seeds = simulate.run_study({}, dict, {"a": dict}, n_replications=8, n_jobs=1)["seed"]
    assert start(seeds[5]) == (9, 6)
    assert start(-1) == (0, 1 + 3)


def test_a_checkpoint_survives_a_torn_line_and_takes_more_replications(design, tmp_path):
    path = tmp_path / "new folder" / "study.jsonl"
    run(design, checkpoint=path, n_replications=6)
    path.write_bytes(path.read_bytes()[:-20])
    pd.testing.assert_frame_equal(run(design, checkpoint=path), run(design))
    fewer = run(design, checkpoint=path, n_replications=3)
    pd.testing.assert_frame_equal(fewer, run(design, n_replications=3))
    assert len(path.read_text().splitlines()) == 1 + 40


def test_a_checkpoint_from_another_design_is_refused_and_kept(design, tmp_path):
    def quantile(level):
        return {"q": lambda sample: {"value": np.quantile(sample, level)}}

    path = tmp_path / "study.jsonl"
    design |= {"analyses": quantile(0.5), "checkpoint": path}
    run(design)
    saved = path.read_bytes()
    for part, value in [
        ("conditions", GRID | {"n": [20]}),
        ("random_state", 1),
        ("analyses", {"other": design["analyses"]["q"]}),
    ]:
        with pytest.raises(InputError, match=f"another design: it differs in {part}"):
            run(design, **{part: value})
    for change in [
        {"generate": lambda n, shift, **seed: design["generate"](n, 2 * shift, **seed)},
        {"analyses": quantile(0.51)},
        {"analyses": {"q": lambda sample: {"value": np.median(sample), "more": 1}}},
        {"analyses": {"q": lambda sample: 1 / 0}},
    ]:
        with pytest.raises(InputError, match=r"other code or settings.* 'q' now gives"):
            run(design, **change)
    run(design, analyses={"q": lambda sample: {"value": np.median(sample) * (1 + 1e-9)}})
    run(design, conditions={"shift": [0.5, 0.0], "n": [30, 20]}, analyses=quantile(0.5))
    assert path.read_bytes() == saved


def test_a_setting_outside_the_code_is_noticed_beside_a_timing(design, tmp_path):
    settings, clock = SimpleNamespace(level=0.5), iter(range(999))

    def analyse(sample):
        return {"value": np.quantile(sample, settings.level), "time": next(clock), "gap": np.nan}

    design |= {"analyses": {"q": analyse}, "checkpoint": tmp_path / "study.jsonl"}
    first = run(design)
    with pytest.warns(LatentScoreWarning, match="not be checked for time of 'q':"):
        pd.testing.assert_frame_equal(run(design), first)
    settings.level = 0.9
    with pytest.raises(InputError, match="now gives value"):
        run(design)


def test_a_checkpoint_with_digests_of_code_resumes(design, tmp_path):
    path = tmp_path / "study.jsonl"
    run(design, checkpoint=path, n_replications=3)
    header, *records = path.read_text().splitlines(keepends=True)
    digests = {"generate": "5f1c", "analyses": {"mean": "09ab", "fragile": "77e0"}}
    path.write_text("".join([json.dumps(json.loads(header) | digests), "\n", *records]))
    pd.testing.assert_frame_equal(run(design, checkpoint=path), run(design))


def test_the_bar_is_for_a_terminal_only(design, monkeypatch, capsys):
    log, terminal = io.StringIO(), io.StringIO()
    terminal.isatty = lambda: True
    for stream in (None, log, terminal):
        monkeypatch.setattr(sys, "stderr", stream)
        run(design, progress=True)
    assert "40/40" in terminal.getvalue()
    assert log.getvalue() == capsys.readouterr().out == ""


@pytest.mark.parametrize("content", ["id,score\n1,2\n", "no line end", "[1]\n"])
def test_another_file_is_never_overwritten(design, tmp_path, content):
    path = tmp_path / "data.csv"
    path.write_text(content)
    with pytest.raises(InputError, match="not a study checkpoint"):
        run(design, checkpoint=path)
    assert path.read_text() == content


def test_a_factor_and_a_measure_may_share_a_name():
    results = simulate.run_study(
        {"correlation": [0.0, 0.8]},
        simulate.response_styles,
        {"style": lambda sample: metrics.recovery(sample.theta, sample.style)},
        n_replications=5,
        n_jobs=1,
    )
    means = results.groupby("condition_correlation")["correlation"].mean()
    assert means.tolist() == pytest.approx([0, 0.8], abs=0.08)


def test_an_analysis_that_always_fails_is_pointed_out(design):
    with pytest.warns(LatentScoreWarning, match="'typo' failed on every sample. AttributeError"):
        results = run(design, analyses={"typo": lambda sample: sample.maen()})
    assert results["failed"].all()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"conditions": {"n": []}}, "at least one level"),
        ({"conditions": {"n": [object()]}}, "levels of 'n'"),
        ({"conditions": {"random_state": [1]}}, "cannot be a design factor"),
        ({"analyses": [len]}, "must map names"),
        ({"analyses": {"a": len}}, "Return named numbers"),
        ({"analyses": {"a": lambda sample: {"all": sample}}}, "one number or text"),
        ({"analyses": {"a": lambda sample: {"seed": 1}}}, "cannot be named 'seed'"),
        ({"n_replications": 0}, "n_replications"),
        ({"random_state": None}, "whole number"),
    ],
)
def test_a_bad_design_is_explained(design, change, message):
    with pytest.raises(InputError, match=message):
        run(design, **change)
