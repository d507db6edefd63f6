"""What the steps of a fit hand to each other."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from latentscore.data import Schema
from latentscore.engine.backends.datasets import Dataset
from latentscore.engine.backends.runner import Runner
from latentscore.engine.rules import Rule
from latentscore.fit.identification import Overlap
from latentscore.fit.optimiser import Ascent, Solution
from latentscore.fit.problem import Problem, Settings
from latentscore.fit.release import released
from latentscore.inference.doubts import Doubts
from latentscore.inference.scale import Optimum, Scaled
from latentscore.model import Model
from latentscore.model.spec import ModelSpec

_TOLERANCE_FOR_COMPARING = 0.01


class Controls(NamedTuple):
    """The options that are no part of the model."""

    label: str
    weight_type: str
    tol: float
    max_iter: int
    n_jobs: int | None
    random_state: Any


class Job(NamedTuple):
    """A specification, and the data to fit it to."""

    spec: ModelSpec
    schema: Schema
    dataset: Dataset
    runner: Runner
    overlap: Overlap
    settings: Settings
    robust: bool  # whether weights or clusters make the likelihood overstate the evidence
    rows_for: Callable[[Schema], tuple[Dataset, Runner, Overlap]]
    has_strata: bool = False

    def recoded(self, schema: Schema) -> "Job":
        """The same people with other design columns."""
        dataset, runner, overlap = self.rows_for(schema)
        return self._replace(schema=schema, dataset=dataset, runner=runner, overlap=overlap)

    def ascent(
        self, model: Model, rule: Rule | None = None, known: np.ndarray | None = None
    ) -> Ascent:
        return Ascent(Problem(model, self.runner, self.settings), model, rule, known)


class Fit(NamedTuple):
    job: Job
    solution: Solution
    reports: dict[str, pd.DataFrame]
    ascent: Ascent | None = None  # of a fit that is only near its top

    @classmethod
    def of(cls, job: Job, ascent: Ascent) -> "Fit":
        """A fit that is good enough to be compared with others.

        DIF has no limits for rare people, so it would take up whatever those hold back.
        """
        solution = released(ascent.run(_TOLERANCE_FOR_COMPARING), _TOLERANCE_FOR_COMPARING)
        return cls(job, solution, {}, ascent)

    def refitted(self, model: Model, job: Job | None = None) -> "Fit":
        job = job or self.job
        return Fit.of(job, job.ascent(model, self.solution.rule))


def optimum_of(solution: Solution, scale: Scaled | Optimum | None = None) -> Optimum:
    """To be reported with the origin and unit of `scale`, or else as it stands."""
    size = len(solution.model.dimensions)
    origin, unit = (scale.origin, scale.unit) if scale else (np.zeros((1, size)), np.ones(size))
    doubts = scale.doubts if isinstance(scale, Optimum) else Doubts()
    penalty = solution.problem.penalty
    return Optimum(solution.model, solution.rule, penalty, solution.at_edge, origin, unit, doubts)
