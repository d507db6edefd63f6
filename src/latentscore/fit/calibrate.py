"""The steps of every fit, from the user's data to a calibration."""

from contextlib import nullcontext
from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple

import pandas as pd

from latentscore.data import Schema
from latentscore.engine.backends.datasets import Dataset, UserData, encode, learn
from latentscore.engine.backends.runner import Runner
from latentscore.engine.backends.threads import serial_blas
from latentscore.fit.diagnosis import diagnose
from latentscore.fit.identification import (
    Overlap,
    check_correlations,
    check_impact,
    check_structure,
    without_inestimable,
)
from latentscore.fit.optimiser import Ascent, Settings, Solution
from latentscore.fit.problem import Problem
from latentscore.fit.progress import Progress
from latentscore.fit.starts import with_starting_values
from latentscore.inference.scale import normalise
from latentscore.io import banks
from latentscore.io.saving import options_to_plain
from latentscore.model import Model
from latentscore.results.calibration import Calibration, FitStatistics, Training

if TYPE_CHECKING:
    from latentscore.estimators.base import Estimator

_SMALL_FIT = 60_000  # answers


class Job(NamedTuple):
    """An identified model at its starting values, and the data."""

    model: Model
    schema: Schema
    runner: Runner
    overlap: Overlap
    settings: Settings
    robust: bool


class Fit(NamedTuple):
    solution: Solution
    problem: Problem
    reports: dict[str, pd.DataFrame]


def ascend(job: Job) -> Fit:
    """One climb from the starting values."""
    problem = Problem(job.model, job.runner)
    return Fit(Ascent(problem, job.model, job.settings).finish(), problem, {})


def calibrate(estimator: "Estimator", data: UserData) -> Calibration:
    reading, options = estimator._check_options(), options_to_plain(estimator.get_params(False))
    schema, dataset = learn(data, reading)
    model = estimator._specify(schema)
    if estimator.fixed is not None:
        schema, model = _with_fixed(estimator, schema)
        dataset = encode(data, schema)
    check_structure(model)

    frequency = estimator.weight_type == "frequency"
    errors = _kind_of_errors(dataset, frequency)
    runner = dataset.runner(model, frequency, estimator.n_jobs)
    # BLAS starts no threads for a small fit, in which setting the limit would be a felt cost.
    is_small = runner.totals.n_rows * len(model.items) <= _SMALL_FIT and not schema.design.sources
    limit = nullcontext() if is_small and len(model.items) <= 50 else serial_blas()
    with limit, Progress(f"Fitting {type(estimator).__name__}") as progress:
        overlap = Overlap(runner, len(model.items))
        model, reports = without_inestimable(model, schema, overlap)
        check_impact(model, schema, overlap)
        check_correlations(model, runner)
        settings = Settings(estimator.tol, estimator.max_iter, progress)
        start = with_starting_values(model, runner)
        job = Job(start, schema, runner, overlap, settings, errors != "information")
        optimise = estimator._optimise if model.table.n_free else ascend
        solution, problem, own_reports = optimise(job)
        rule, factor = estimator._scale_rule(), runner.weight_factor
        model, population = normalise(
            solution.model, problem.rescaling, rule, schema.design, runner
        )
        statistics = FitStatistics(
            loglik=solution.loglik / factor,
            loglik_error=solution.error / factor,
            n=runner.n,
            weight_factor=factor,
            n_params=model.table.n_free,
            n_iter=solution.n_iter,
            converged=solution.converged,
            errors=errors,
            n_clusters=runner.n_clusters if dataset.clustered else 0,
        )
        training = Training(dataset, frequency, solution.rule, solution.at_edge)
        calibration = Calibration(
            schema,
            model,
            population,
            rule,
            statistics,
            training,
            reports | own_reports,
            n_jobs=estimator.n_jobs,
            options=options,
        )
        diagnose(calibration, solution, runner)
    return calibration


def _with_fixed(estimator: "Estimator", schema: Schema) -> tuple[Schema, Model]:
    """The data's coding and the model, on the terms of the parameters that `fixed` holds."""
    bank = banks.as_bank(estimator.fixed, schema)
    schema = banks.with_bank_categories(schema, bank, is_complete=False)
    model = estimator._specify(schema)
    if banks.needs_raw_origin(model, schema, bank):
        schema = replace(schema, design=schema.design.uncentred())
    return schema, banks.with_fixed(model, schema, bank)


def _kind_of_errors(dataset: Dataset, frequency_weights: bool) -> str:
    if dataset.clustered:
        return "cluster"
    return "sandwich" if dataset.weighted and not frequency_weights else "information"
