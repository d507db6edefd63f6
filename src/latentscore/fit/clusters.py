"""The share of a fitted factor's variance that lies between its clusters."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import pandas as pd

from latentscore.data import Sample
from latentscore.data.coded import starts_of
from latentscore.engine.backends.datasets import Dataset, InMemory, with_clusters_as_groups
from latentscore.fit.optimiser import Ascent
from latentscore.fit.problem import Problem
from latentscore.fit.refits.climb import refitting
from latentscore.model import Kind, Model, ParameterTable, Row, Status
from latentscore.results.calibration import Calibration

_TOLERANCE, _MOST_ITERATIONS = 1e-4, 200
_MOST_COUNTED = 2_000_000  # people


def with_cluster_effects(
    calibration: Calibration, dataset: Dataset
) -> tuple[Model, Dataset] | None:
    """The model with a random intercept for its clusters, and its rows grouped by them.

    The intercept is on θ's normal percentiles, so θ keeps its fitted distribution, of any shape.
    None unless these are the fitted rows, and the fit has clusters, one factor, no classes and no
    random effects of its own. Rows that count people must be in memory.
    """
    model, training = calibration.model, calibration.training
    if (
        training is None
        or not training.dataset.clustered
        or not _is_same(training.dataset, dataset)
    ):
        return None
    if len(model.dimensions) > 1 or model.has_classes or model.n_random_effects:
        return None
    halves = {Row(Kind.RANDOM): np.sqrt(0.5), Row(Kind.LOG_VARIANCE): np.log(0.5)}
    held = [Row(Kind.MEAN), *(row for row in model.table.rows if row.item >= 0)]
    table = ParameterTable(dict.fromkeys(held, Status.FIXED) | dict.fromkeys(halves, Status.FREE))
    model = replace(model.with_table(table).with_known(halves | {held[0]: 0.0}), outer=model)
    if not (training.frequency_weights and training.dataset.weighted):
        dataset = training.dataset.grouped_by_cluster()
    elif isinstance(training.dataset, InMemory) and calibration.runner().n <= _MOST_COUNTED:
        dataset = _PersonByPerson(training.dataset.sample)
    else:
        return None
    runner = dataset.runner(model, False, calibration.n_jobs)
    if runner.n_independent == runner.totals.n_rows:
        return None
    with refitting("Fitting the clusters' variance", _TOLERANCE, _MOST_ITERATIONS) as settings:
        return Ascent(Problem(model, runner, settings), model).run(_TOLERANCE).model, dataset


class _PersonByPerson(InMemory):
    """Counted rows, repeated: clusters differ in how often they give a pattern, not in which."""

    def __init__(self, sample: Sample) -> None:
        assert sample.clusters is not None
        weights = sample.counted_weights()
        counts = np.maximum(weights.round(), 1).astype(np.intp)
        self._firsts, rows = starts_of(counts)[:-1], np.arange(len(counts)).repeat(counts)
        index, answers, design = sample.index[rows], sample.answers.take(rows), sample.design[rows]
        counted, clusters = 1.0 * (weights[rows] > 0), sample.clusters[rows]
        people = Sample(index, answers, design, counted, clusters, sample.valid[rows])
        super().__init__(with_clusters_as_groups(people))

    def per_person(self, function: Callable[[Sample], pd.DataFrame]) -> pd.DataFrame:
        return function(self.sample).iloc[self._firsts]


def _is_same(fitted: Dataset, given: Dataset) -> bool:
    if not (isinstance(fitted, InMemory) and isinstance(given, InMemory)):
        return fitted is given
    one, other = ((x.index, x.design, *x.answers) for x in (fitted.sample, given.sample))
    return fitted is given or (len(one) == len(other) and all(map(np.array_equal, one, other)))
