"""Coded rows, wherever they live."""

import sys
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import pandas as pd

from latentscore.data import Sample
from latentscore.data.groups import Groups
from latentscore.data.tables.long import LazyLongAnswers
from latentscore.engine.answer_keys import AnswerKeys
from latentscore.engine.backends.runner import Runner, ThreadRunner
from latentscore.model import Model
from latentscore.model.memory import remembered


class UserData(NamedTuple):
    """The arguments of a call, as given."""

    X: Any
    covariates: Any = None
    sample_weight: Any = None
    cluster: Any = None
    strata: Any = None
    replicate_weights: Any = None
    replicate_scale: Any = None

    @property
    def is_lazy(self) -> bool:
        """Whether any part is a dask frame; nobody can have made one without importing dask."""
        dask = sys.modules.get("dask.dataframe")
        return dask is not None and any(
            isinstance(x, dask.DataFrame | dask.Series | LazyLongAnswers) for x in self
        )


class Dataset(ABC):
    """Everyone in one call, coded by one schema."""

    weighted: bool
    clustered: bool

    @abstractmethod
    def runner(self, model: Model, frequency_weights: bool, n_jobs: int | None) -> Runner:
        """Blocks for this model, and for any that differs only in its free parameters' effects."""

    @abstractmethod
    def per_person(self, function: Callable[[Sample], pd.DataFrame]) -> pd.DataFrame:
        """Apply a function that gives a row for each person. Dask data give a lazy frame."""

    @abstractmethod
    def per_group(self, function: Callable[[Sample], pd.DataFrame]) -> pd.DataFrame:
        """Apply a function that gives a row for each group. The result is in memory."""

    @abstractmethod
    def grouped_by_cluster(self) -> "Dataset": ...


class InMemory(Dataset):
    def __init__(self, sample: Sample) -> None:
        self.sample = sample
        self.weighted, self.clustered = sample.weights is not None, sample.clusters is not None

    def runner(self, model: Model, frequency_weights: bool, n_jobs: int | None) -> Runner:
        answer_keys = remembered(AnswerKeys.of, model)
        return ThreadRunner(self.sample, answer_keys, frequency_weights, n_jobs)

    def per_person(self, function: Callable[[Sample], pd.DataFrame]) -> pd.DataFrame:
        return function(self.sample)

    per_group = per_person

    def grouped_by_cluster(self) -> Dataset:
        return InMemory(with_clusters_as_groups(self.sample))


def with_clusters_as_groups(sample: Sample) -> Sample:
    """The rows that count get their cluster's mean weight."""
    assert sample.clusters is not None
    weights = sample.weights
    if weights is not None:
        counted = pd.Series(weights).where(sample.valid & (weights > 0))
        means = counted.groupby(sample.clusters).transform("mean")
        weights = means.where(counted.notna(), 0.0).to_numpy(copy=True)
    return replace(sample, weights=weights, groups=Groups.numbered(sample.clusters))
