"""The share of a fitted factor's variance that lies between its clusters."""

from dataclasses import replace

import numpy as np

from latentscore.engine.backends.datasets import Dataset, InMemory
from latentscore.fit.optimiser import Ascent
from latentscore.fit.problem import Problem
from latentscore.fit.refits.climb import refitting
from latentscore.model import Kind, Model, ParameterTable, Row, Status
from latentscore.results.calibration import Calibration

_TOLERANCE, _MOST_ITERATIONS = 1e-4, 200


def are_fitted_clusters(calibration: Calibration, dataset: Dataset) -> bool:
    """Whether these are the fitted rows, and the fit has clusters but no random effects."""
    training = calibration.training
    if training is None or not training.dataset.clustered or calibration.model.n_random_effects:
        return False
    return _is_same(training.dataset, dataset)


def with_cluster_effects(calibration: Calibration) -> tuple[Model, Dataset] | None:
    """The model with a random intercept for its clusters, and its rows grouped by them.

    The intercept is on θ's normal percentiles, so θ keeps its fitted distribution, of any shape.
    None unless it has one factor and no classes, and each row is one person.
    """
    model, training = calibration.model, calibration.fitted_people()
    are_counts = training.frequency_weights and training.dataset.weighted
    if len(model.dimensions) > 1 or model.has_classes or are_counts:
        return None
    halves = {Row(Kind.RANDOM): np.sqrt(0.5), Row(Kind.LOG_VARIANCE): np.log(0.5)}
    held = [Row(Kind.MEAN), *(row for row in model.table.rows if row.item >= 0)]
    table = ParameterTable(dict.fromkeys(held, Status.FIXED) | dict.fromkeys(halves, Status.FREE))
    model = replace(model.with_table(table).with_known(halves | {held[0]: 0.0}), outer=model)
    dataset = training.dataset.grouped_by_cluster()
    runner = dataset.runner(model, False, calibration.n_jobs)
    if runner.n_independent == runner.totals.n_rows:
        return None
    with refitting("Fitting the clusters' variance", _TOLERANCE, _MOST_ITERATIONS) as settings:
        return Ascent(Problem(model, runner, settings), model).run(_TOLERANCE).model, dataset


def _is_same(fitted: Dataset, given: Dataset) -> bool:
    if not (isinstance(fitted, InMemory) and isinstance(given, InMemory)):
        return fitted is given
    if fitted is given or not fitted.sample.index.equals(given.sample.index):
        return fitted is given
    counts = fitted.sample.valid  # a fit need not read the covariates of other rows
    one, other = ((x.design[counts], *x.answers) for x in (fitted.sample, given.sample))
    return len(one) == len(other) and all(map(np.array_equal, one, other))
