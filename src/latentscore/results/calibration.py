"""A fitted model, with all that is known about it. Public functions work on this."""

from dataclasses import dataclass, field, fields
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import ndtri, stdtrit

from latentscore.data import Sample, Schema
from latentscore.data.item_design import crossed_facets
from latentscore.engine.backends.datasets import Dataset, InMemory, UserData
from latentscore.engine.backends.reading import encode
from latentscore.engine.backends.runner import Runner
from latentscore.engine.backends.threads import serial_blas
from latentscore.engine.scoring import Scorer
from latentscore.exceptions import InputError
from latentscore.inference.by_item import MOST_IN_FULL, goes_by_item, uncertainty_by_item
from latentscore.inference.covariance import Uncertainty, scaled_uncertainty
from latentscore.inference.exploratory.criteria import CRITERIA
from latentscore.inference.rotation import through_the_rotation
from latentscore.inference.scale import Optimum
from latentscore.inference.shared_marks import SharedMarks
from latentscore.inference.tiled import Tiled
from latentscore.model import Model, Population
from latentscore.model.population import with_common_prior
from latentscore.model.spec import ScaleRule


class FitStatistics(NamedTuple):
    loglik: float  # with the weights as given
    loglik_error: float
    n: float
    weight_factor: float  # what makes the weights sum to n
    n_params: int
    n_iter: int
    converged: bool
    errors: str  # a key of summary.ERRORS
    n_clusters: int  # less one for each stratum after the first; 0 without clusters

    @property
    def aic(self) -> float:
        return -2 * self.loglik * self.weight_factor + 2 * self.n_params

    @property
    def bic(self) -> float:
        return -2 * self.loglik * self.weight_factor + float(np.log(self.n)) * self.n_params


class Training(NamedTuple):
    """The people that were fitted. A saved model has none of this."""

    dataset: Dataset
    frequency_weights: bool
    optimum: Optimum


@dataclass(eq=False)
class Calibration:
    """Attributes that are None are absent for an item bank, and `training` after loading too."""

    schema: Schema
    model: Model
    population: Population
    scale_rule: ScaleRule
    statistics: FitStatistics | None = None
    training: Training | None = None
    reports: dict[str, pd.DataFrame] = field(default_factory=dict)  # of starts and searches
    known_uncertainty: Uncertainty | None = None
    n_jobs: int | None = None
    options: dict[str, Any] = field(default_factory=dict)  # as at the fit, in plain JSON types

    def __getstate__(self) -> dict[str, Any]:
        return {each.name: getattr(self, each.name) for each in fields(self)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__.update(state)
        # joblib hands over read-only arrays, for which the kernels would be compiled again.
        self.model = self.model.with_values(np.array(self.model.values))

    @property
    def item_names(self) -> list[Any]:
        return [item.name for item in self.schema.items]

    @property
    def follows_search(self) -> bool:
        return "dif_search" in self.reports

    @property
    def is_exploratory(self) -> bool:
        return "rotation" in self.options

    @property
    def has_general_rotation(self) -> bool:
        """Whether the first of some rotated factors is a general one."""
        return self.is_exploratory and bool(CRITERIA[self.options["rotation"]].n_general)

    @cached_property
    def main_dimensions(self) -> np.ndarray:
        """Each item's trait: its first dimension, or the rotated factor on which it loads most."""
        model = self.model
        main = np.array([item.dimensions[0] for item in model.items])
        if self.is_exploratory and not self.has_general_rotation:
            for batch in model.curves.batches(1):
                sizes = abs(model.curves.values(batch, self.schema.design.origin).loadings)
                main[batch] = np.take(model.items[batch[0]].dimensions, sizes.argmax(axis=1))
        return main

    @cached_property
    def scorer(self) -> Scorer:
        return Scorer(self.model)

    @cached_property
    def scorer_without_impact(self) -> Scorer:
        return Scorer(with_common_prior(self.model, self.population))

    def dataset(self, X: Any = None, covariates: Any = None) -> Dataset:
        """These people, coded; with no `X`, those that were fitted."""
        if X is not None:
            return encode(UserData(X, covariates), self.schema)
        if covariates is not None:
            raise InputError("covariates were given without X. Pass both, or neither.")
        return self.fitted_people("Pass the answers as X.").dataset

    def sample(self, X: Any = None, covariates: Any = None) -> Sample:
        """As `dataset`, for work that needs all rows in memory."""
        dataset = self.dataset(X, covariates)
        if not isinstance(dataset, InMemory):
            raise InputError(
                "This needs the rows in memory. Pass a sample of them as X, in pandas."
            )
        return dataset.sample

    def fitted_people(self, advice: str = "Fit it to the data first.") -> Training:
        if self.training is None:
            raise InputError(
                f"This model was loaded or built from parameters, so it holds no people. {advice}"
            )
        return self.training

    def runner(self) -> Runner:
        """The blocks of the people that were fitted."""
        training = self.fitted_people()
        return training.dataset.runner(self.model, training.frequency_weights, self.n_jobs)

    @property
    def is_robust(self) -> bool:
        has_design = self.statistics is not None and self.statistics.errors != "information"
        return has_design or "shared_marks" in self.reports

    @cached_property
    def shared_marks(self) -> SharedMarks | None:
        if (report := self.reports.get("shared_marks")) is None:
            return None
        facets = crossed_facets(self.item_names, self.reports.get("item_covariates"))
        levels = np.array([facets[name] for name in report["facet"]])
        return SharedMarks(levels, report["variance"].to_numpy(), report["absorbed"].iloc[0])

    @property
    def error_df(self) -> float:
        """Degrees of freedom for t: errors from few clusters are themselves uncertain."""
        n_clusters = self.statistics.n_clusters if self.statistics else 0
        return n_clusters - 1 if n_clusters else np.inf

    def critical_value(self, confidence: float) -> float:
        """How many standard errors an interval reaches to each side."""
        tail = 0.5 + confidence / 2
        return float(ndtri(tail) if np.isinf(self.error_df) else stdtrit(self.error_df, tail))

    @property
    def has_uncertainty(self) -> bool:
        return self.training is not None or self.known_uncertainty is not None

    def uncertainty(self) -> Uncertainty:
        """The estimates' covariance, computed on first use."""
        if self.known_uncertainty is not None:
            return self.known_uncertainty
        size = len(self.model.table)
        if self.training is None or not self.model.table.n_free:
            nothing = Tiled(self.model.table) if size > MOST_IN_FULL else np.zeros((size, size))
            return Uncertainty(nothing, np.ones(size, bool))
        runner = self.runner()
        with serial_blas():
            scaled = self.model, self.scale_rule, self.schema.design
            by_item = goes_by_item(self.model, runner) and not self.is_exploratory
            method = uncertainty_by_item if by_item else scaled_uncertainty
            covariance, undetermined = method(
                self.training.optimum, *scaled, runner, self.is_robust
            )
            if self.is_exploratory:
                covariance = through_the_rotation(covariance, self.model, self.options["rotation"])
        self.known_uncertainty = Uncertainty(covariance, undetermined)
        return self.known_uncertainty

    def uncertainty_if_any(self) -> Uncertainty | None:
        """For work that can do without. A bank has none, nor has a huge fit or a single cluster."""
        try:
            return self.uncertainty() if self.has_uncertainty else None
        except InputError:
            return None


def is_estimator(value: Any) -> bool:
    return hasattr(value, "from_parameters")


def calibration_of(model: Any) -> Calibration:
    """The calibration of a fitted estimator."""
    if isinstance(calibration := getattr(model, "calibration_", None), Calibration):
        return calibration
    if not is_estimator(model):
        raise InputError(f"model must be a latentscore estimator, not a {type(model).__name__}.")
    from sklearn.exceptions import NotFittedError

    raise NotFittedError(f"This {type(model).__name__} is not fitted yet. Call fit first.")
