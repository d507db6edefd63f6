"""Another climb, from where a finished fit stands."""

from collections.abc import Iterator
from contextlib import contextmanager

from latentscore.engine.backends.runner import Runner
from latentscore.engine.backends.threads import serial_blas
from latentscore.fit.optimiser import Ascent, Solution
from latentscore.fit.problem import Problem, Settings
from latentscore.fit.progress import Progress
from latentscore.fit.release import released
from latentscore.inference.scale import Optimum
from latentscore.model import Model


@contextmanager
def refitting(label: str, tolerance: float, max_iter: int) -> Iterator[Settings]:
    with serial_blas(), Progress(label) as progress:
        yield Settings(tolerance, max_iter, progress)


def climbed_again(model: Model, fitted: Optimum, runner: Runner, settings: Settings) -> Solution:
    return released(Ascent(Problem(model, runner, settings), model, fitted.rule).finish())
