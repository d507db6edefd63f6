"""The fits behind one `MixedPCM`: one class to start from, the model, and one class fewer."""

from collections.abc import Callable
from typing import Any

import numpy as np

from latentscore.exceptions import BoundaryWarning, warn
from latentscore.fit.calibrate import Fit, Job
from latentscore.fit.mixture import fit_from_starts, largest_class_first
from latentscore.fit.optimiser import Ascent, Solution
from latentscore.fit.problem import Problem
from latentscore.fit.starts import with_starting_values
from latentscore.model import Model

_STARTS_FOR_ONE_CLASS_FEWER = 4


def fit_classes(
    job: Job,
    with_classes: Callable[[int], Model],
    n_starts: int,
    random_state: Any,
    are_interchangeable: bool,
) -> Fit:
    """Classes `are_interchangeable` unless fixed parameters tell them apart."""
    n_classes, simplest = job.model.n_classes, with_starting_values(with_classes(1), job.runner)
    one_class = Ascent(Problem(simplest, job.runner), simplest, job.settings).run(1e-4)

    def from_starts(model: Model, count: int) -> Fit:
        problem = Problem(model, job.runner)
        rng = np.random.default_rng(0 if random_state is None else random_state)
        best, starts = fit_from_starts(problem, model, one_class.model, count, job.settings, rng)
        return Fit(best, problem, {"starts": starts})

    fit = from_starts(job.model, n_starts if n_classes > 1 else 1)
    if n_classes == 1 or not are_interchangeable:
        return fit
    fewer = one_class
    if n_classes > 2:
        fewer = from_starts(with_classes(n_classes - 1), _STARTS_FOR_ONE_CLASS_FEWER).solution
    _warn_if_fewer_classes_suffice(fit.solution, fewer, job.runner.n)
    return fit._replace(solution=largest_class_first(fit.solution, fit.problem))


def _warn_if_fewer_classes_suffice(solution: Solution, fewer: Solution, n: float) -> None:
    extra = solution.model.table.n_free - fewer.model.table.n_free
    if (loss := extra * np.log(n) - 2 * (solution.loglik - fewer.loglik)) > 0:
        warn(
            f"There may be too many classes: BIC is lower by {loss:,.0f} with n_classes="
            f"{fewer.model.n_classes}. A class is then likely to be nearly empty, or to "
            "describe noise.",
            BoundaryWarning,
        )
