"""Simulation studies: every analysis on many samples from each condition of a design."""

import hashlib
import io
import itertools
import json
import os
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import redirect_stderr, redirect_stdout
from typing import Any

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from tqdm.auto import tqdm

from latentscore.data.checks import check_count, is_whole
from latentscore.exceptions import InputError, LatentScoreWarning, warn
from latentscore.simulate.checkpoint import Checkpoint, Results, Task
from latentscore.simulate.replication import Analysis, Outcome, replicate
from latentscore.terminal import is_watched

_LABELS = ("replication", "seed", "analysis")
_STATUS = ("failed", "error", "warnings", "seconds")


def run_study(
    conditions: Mapping[str, Any] | Sequence[Mapping[str, Any]],
    generate: Callable[..., Any],
    analyses: Mapping[str, Analysis],
    *,
    n_replications: int = 100,
    random_state: int = 0,
    n_jobs: int | None = -1,
    checkpoint: str | os.PathLike | None = None,
    progress: bool = True,
) -> pd.DataFrame:
    """Run every analysis on many simulated samples from each condition.

    Parameters
    ----------
    conditions : dict, or list of dict
        Maps each design factor to its levels, which are crossed. A list joins several such grids.
        Levels are numbers, text, booleans, None or tuples of those.
    generate : callable
        ``generate(**condition, random_state=seed)`` returns a sample. An error here stops the
        study, since it is a fault in the design.
    analyses : dict
        Maps a name to a function that takes the sample and returns a dict or Series of measures.
        All analyses get the same sample, and must not change it.
    n_replications : int, default=100
        Samples for each condition.
    random_state : int, default=0
        A replication's seed depends only on this, its condition and its number: not on the
        workers, the other conditions or their order.
    n_jobs : int, default=-1
        joblib workers; -1 is one for each core. Inside ``joblib.parallel_config(backend="dask")``
        the study runs on your dask cluster.
    checkpoint : path, optional
        A file that keeps finished replications. The same call resumes from it, and a larger
        `n_replications` adds to it. To resume, one stored replication of each condition is run
        again. The file is refused if that gives other results, or if it was written for other
        conditions, other analyses or another `random_state`.
    progress : bool, default=True
        Show a progress bar, in a terminal or a notebook.

    Returns
    -------
    DataFrame
        A row for each condition, replication and analysis. The columns are the design factors,
        ``replication``, ``seed``, ``analysis``, the measures, ``failed``, ``error``, ``warnings``
        and ``seconds``. An analysis has failed if it raised an error or a ``ConvergenceWarning``;
        its measures are then missing. Warnings are recorded, not shown. A factor with the name of
        another column gets a prefix, as in ``condition_correlation``.

    See Also
    --------
    latentscore.metrics.summarize_study : Means by design factor, with Monte Carlo errors.
    latentscore.metrics.eta_squared : How much each design factor matters.

    Examples
    --------
    >>> from latentscore import metrics, simulate
    >>> def sum_score(sample):
    ...     return metrics.recovery(sample.theta, sample.X.sum(axis=1), align="standardize")
    >>> results = simulate.run_study(
    ...     {"n_items": [6, 24], "impact": ["small", "large"]},
    ...     simulate.pooled_studies,
    ...     {"sum score": sum_score},
    ...     n_replications=10,
    ...     n_jobs=1,
    ...     progress=False,
    ... )
    >>> results.groupby("n_items")["correlation"].mean().round(1).tolist()
    [0.8, 0.9]
    """
    check_count("n_replications", n_replications)
    _check_study(analyses, random_state)
    cells = _expand(conditions)
    # Cycling through the conditions keeps batches alike in cost, so joblib can size them well.
    seeds = {
        (key, replication): _seed(random_state, key, replication)
        for replication in range(n_replications)
        for key in cells
    }

    def run(tasks: Iterable[Task]) -> Iterable[tuple[Task, dict[str, Outcome]]]:
        calls = (
            delayed(_run_task)(task, generate, analyses, cells[task[0]], _seed(random_state, *task))
            for task in tasks
        )
        # joblib flushes both streams as it starts a worker, and a windowed program has neither.
        void = io.StringIO()
        with redirect_stdout(sys.stdout or void), redirect_stderr(sys.stderr or void):
            return Parallel(n_jobs=n_jobs, return_as="generator_unordered")(calls)

    finished: Results = {}
    store = None
    if checkpoint is not None:
        design = {
            "conditions": sorted(cells),
            "analyses": sorted(analyses),
            "random_state": int(random_state),
        }
        store = Checkpoint(checkpoint, design)
        finished = store.resume(run)

    waiting = [task for task in seeds if task not in finished]
    arriving = run(waiting)
    if progress and is_watched():
        arriving = tqdm(
            arriving, total=len(seeds), initial=len(seeds) - len(waiting), unit="sample"
        )
    for task, outcomes in arriving:
        finished[task] = outcomes
        if store is not None:
            store.append([*task, outcomes])

    rows = [
        (cells[key], (replication, seeds[key, replication], name), finished[key, replication][name])
        for key, replication, name in itertools.product(cells, range(n_replications), analyses)
    ]
    results = _tabulate(*zip(*rows, strict=True))
    _warn_of_broken_analyses(results)
    return results


def _check_study(analyses: Any, random_state: Any) -> None:
    named = isinstance(analyses, Mapping) and all(isinstance(name, str) for name in analyses)
    if not named or not analyses or not all(map(callable, analyses.values())):
        raise InputError(
            "analyses must map names to functions of a sample, such as {'2PL': score_with_2pl}."
        )
    if not is_whole(random_state):
        raise InputError(f"random_state must be a whole number, not {random_state!r}.")


def _expand(conditions: Any) -> dict[str, dict[str, Any]]:
    """Return each condition under a key that does not depend on the order of the factors."""
    cells = {}
    for grid in [conditions] if isinstance(conditions, Mapping) else conditions:
        if not isinstance(grid, Mapping):
            raise InputError("conditions must map factors to levels, such as {'n': [200, 500]}.")
        if "random_state" in grid:
            raise InputError("random_state cannot be a design factor: pass it to run_study.")
        for levels in itertools.product(*(_levels(name, given) for name, given in grid.items())):
            cell = dict(zip(grid, levels, strict=True))
            cells[json.dumps(cell, sort_keys=True)] = cell
    if not cells:
        raise InputError("conditions is empty: give each design factor at least one level.")
    return cells


def _levels(factor: str, given: Any) -> list[Any]:
    several = isinstance(given, Iterable) and not isinstance(given, str | Mapping)
    levels = [
        level.item() if isinstance(level, np.generic) else level
        for level in (given if several else [given])
    ]
    try:
        json.dumps(levels)
    except TypeError as error:
        raise InputError(
            f"The levels of {factor!r} must be numbers or text ({error}). Give each level a name, "
            "and look the name up inside your generator."
        ) from None
    return levels


def _seed(random_state: int, key: str, replication: int) -> int:
    # 32 bits suit every library's seed argument; counting on from the condition's own start
    # keeps its replications from colliding in so few bits.
    digest = hashlib.blake2b(f"{random_state} {key}".encode(), digest_size=4).digest()
    return (int.from_bytes(digest) + replication) % 2**32


def _run_task(task: Task, *arguments: Any) -> tuple[Task, dict[str, Outcome]]:
    return task, replicate(*arguments)


def _tabulate(cells: Sequence[dict], labels: Sequence[tuple], outcomes: Sequence) -> pd.DataFrame:
    measures = pd.DataFrame([outcome["measures"] for outcome in outcomes])
    for name in measures.columns.intersection([*_LABELS, *_STATUS]):
        raise InputError(f"A measure cannot be named {name!r}: the results use that column.")
    record = [
        pd.DataFrame(labels, columns=_LABELS),
        measures,
        pd.DataFrame(list(outcomes), columns=_STATUS),
    ]
    taken = {*_LABELS, *measures.columns, *_STATUS}
    factors = pd.DataFrame(list(cells))
    factors.columns = [f"condition_{name}" if name in taken else name for name in factors.columns]
    return pd.concat([factors, *record], axis=1)


def _warn_of_broken_analyses(results: pd.DataFrame) -> None:
    for name, rows in results.groupby("analysis", sort=False):
        if rows["failed"].all():
            message = f"The analysis {name!r} failed on every sample. {rows['error'].iloc[0]}"
            warn(message, LatentScoreWarning)
