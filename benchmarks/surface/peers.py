"""The same calls in R mirt, TAM and PyPI mirt.

Each peer gets a limit in seconds for each call, and answers with the seconds that it took. A time
at or past the limit means that it was cut off.
"""

import json
import os
import shutil
import signal
import subprocess
import sys
import time
from contextlib import suppress
from functools import cache, partial
from importlib.util import find_spec
from pathlib import Path
from subprocess import PIPE

import numpy as np
import pandas as pd

from benchmarks import datasets, measure

_CUT_OFF_RATIO = 20
_PATIENCE_SECONDS = 0.2
_LEAST_RATIO = 2.5  # however long it takes, a peer runs until the target is settled
_PYPI_MODELS = {
    "2pl": "2PL",
    "3pl": "3PL",
    "pcm": "PCM",
    "graded": "GRM",
    "gpcm": "GPCM",
    "nominal": "NRM",
}


def limit(our_seconds):
    return max(min(_CUT_OFF_RATIO * our_seconds, _PATIENCE_SECONDS), _LEAST_RATIO * our_seconds)


def _kind(job):
    """The model as the peers know it; None for those that no peer fits."""
    kind = job.options.get("item_type", job.model)
    is_shared = kind in (*_PYPI_MODELS, "styles", "mixed") and isinstance(job.X, pd.DataFrame)
    return kind if is_shared else None


class InR:
    """One R process for all jobs, since loading mirt takes seconds."""

    names = ("R mirt", "TAM")

    def __init__(self, folder, cpu_time):
        rscript = shutil.which(os.environ.get("RSCRIPT", "Rscript"))
        if rscript is None:
            raise measure.Skipped("no Rscript on PATH or in RSCRIPT")
        self._folder, self._cpu_time = folder, cpu_time
        command = [rscript, Path(__file__).with_name("peers.R")]
        self._process = subprocess.Popen(command, stdin=PIPE, stdout=PIPE, text=True, bufsize=1)
        if not self._process.stdout.readline():
            raise measure.Skipped("R lacks mirt, TAM or jsonlite")

    def __call__(self, job, limits):
        # On many items TAM takes minutes and gigabytes, and the time limit does not stop it.
        if _kind(job) is None or job.X.shape[1] > 100:
            return {}
        job.X.to_csv(path := self._folder / "answers.csv", index=False)
        task = {"model": _kind(job), "path": str(path), "limits": limits}
        task["weights"] = None if job.weights is None else job.weights.tolist()
        print(json.dumps(task | {"cpu_time": self._cpu_time}), file=self._process.stdin)
        return dict(json.loads(self._process.stdout.readline()))


class InPython:
    names = ("PyPI mirt",)

    def __init__(self, folder, cpu_time):
        if find_spec("mirt") is None or not hasattr(signal, "setitimer"):
            raise measure.Skipped("PyPI mirt is absent, or cannot be cut off on this system")
        self._clock = time.process_time if cpu_time else time.perf_counter
        signal.signal(signal.SIGALRM, self._check_time)
        # It imports late, and a cut-off in the middle of an import would break later calls.
        for call in _pypi_calls(datasets.two_pl(200, 8), "2PL")[1].values():
            call()

    def __call__(self, job, limits):
        kind = _PYPI_MODELS.get(_kind(job))
        if kind is None or job.weights is not None:
            return {}
        limits = limits["PyPI mirt"]
        (fitted, calls), seconds = _pypi_calls(job, kind), {}
        for name in calls.keys() & limits.keys():
            fitted()
            try:
                attempt = partial(self._attempt, calls[name], limits[name])
                seconds[name] = measure.quickest(attempt, self._clock)
            except (ValueError, MemoryError) as error:
                print(f"  PyPI mirt, {name}: {error}", file=sys.stderr)
        return {"PyPI mirt": seconds}

    def _attempt(self, call, seconds):
        self._deadline = self._clock() + seconds
        with suppress(_CutOff):
            try:
                signal.setitimer(signal.ITIMER_REAL, seconds, 0.02)
                call()
            finally:
                signal.setitimer(signal.ITIMER_REAL, 0)

    def _check_time(self, *_):
        if self._clock() >= self._deadline:
            self._deadline = float("inf")
            raise _CutOff


class _CutOff(BaseException):
    """Not an Exception, which the peer might catch."""


def available(folder, cpu_time):
    found = []
    for peer in (InR, InPython):
        try:
            found.append(peer(folder, cpu_time))
        except measure.Skipped as reason:
            print(f"Skipped: {reason}", file=sys.stderr)
    return found


def _pypi_calls(job, kind):
    import mirt

    theta = np.linspace(-4, 4, 81)[:, None]

    def X():
        # Like us, it starts from the DataFrame.
        return job.X.fillna(-1).to_numpy(dtype=int)

    @cache
    def fitted():
        # What the later calls cost does not depend on convergence.
        return mirt.fit_mirt(X()[:1000], kind, max_iter=2, compute_standard_errors=False)

    def person_fit():
        answers = X()
        scores = mirt.fscores(fitted(), answers, "WLE").theta
        return mirt.personfit(fitted(), answers, scores, p_adjust="none")

    calls = {
        "fit": lambda: mirt.fit_mirt(X(), kind, compute_standard_errors=False),
        "fit with standard errors": lambda: mirt.fit_mirt(X(), kind),
        "score.plausible_values": lambda: mirt.generate_plausible_values(fitted().model, X(), 10),
        "metrics.information": lambda: mirt.iteminfo(fitted().model, theta),
        "metrics.item_fit": lambda: mirt.itemfit(fitted(), X(), ["infit", "outfit", "X2"]),
        "metrics.s_x2": lambda: mirt.itemfit(fitted(), X(), ["S_X2"]),
        "metrics.person_fit": person_fit,
        "metrics.overall_fit": lambda: mirt.compute_m2(fitted().model, X()),
    }
    for method in ("EAP", "MAP", "WLE", "ML"):
        calls[f"score.{method.lower()}"] = lambda method=method: mirt.fscores(fitted(), X(), method)
    return fitted, calls
