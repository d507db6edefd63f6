"""The fits behind one `MixedPCM`: one class to start from, the model, and one class fewer."""

from dataclasses import replace
from typing import Any

import numpy as np

from latentscore.exceptions import BoundaryWarning, warn
from latentscore.fit.job import Fit, Job
from latentscore.fit.mixture import classes_by_size, fit_from_starts, in_order
from latentscore.fit.optimiser import Solution
from latentscore.fit.starts import with_starting_values
from latentscore.model import Model
from latentscore.model.building import build

_STARTS_FOR_ONE_CLASS_FEWER = 4


def fit_classes(job: Job, model: Model, random_state: Any) -> Fit:
    def with_classes(n_classes: int) -> Model:
        return build(replace(job.spec, n_classes=n_classes), job.schema)

    one_class = fewer = job.ascent(with_starting_values(with_classes(1), job.runner)).run(1e-4)

    def from_starts(model: Model, count: int) -> Fit:
        rng = np.random.default_rng(0 if random_state is None else random_state)
        return fit_from_starts(job, model, one_class.model, count, rng)

    fit = from_starts(model, job.spec.n_init if model.n_classes > 1 else 1)
    if model.n_classes == 1 or job.spec.fixed is not None:  # known values tell the classes apart
        return fit
    if model.n_classes > 2:
        fewer = from_starts(with_classes(model.n_classes - 1), _STARTS_FOR_ONE_CLASS_FEWER).solution
    _warn_if_fewer_classes_suffice(fit.solution, fewer, job.runner.n)
    return fit._replace(solution=in_order(fit.solution, classes_by_size(fit.solution)))


def _warn_if_fewer_classes_suffice(solution: Solution, fewer: Solution, n: float) -> None:
    extra = solution.model.table.n_free - fewer.model.table.n_free
    if (loss := extra * np.log(n) - 2 * (solution.loglik - fewer.loglik)) > 0:
        warn(
            f"There may be too many classes: BIC is lower by {loss:,.0f} with n_classes="
            f"{fewer.model.n_classes}. A class is then likely to be nearly empty, or to "
            "describe noise.",
            BoundaryWarning,
        )
