"""The people on whom a model is judged."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from latentscore.data import Sample, as_table
from latentscore.data.coded import Listed
from latentscore.data.messages import shown
from latentscore.data.tables.survey import strata_of
from latentscore.engine.backends.datasets import InMemory
from latentscore.engine.scoring import Posterior
from latentscore.exceptions import InputError
from latentscore.metrics.by_item import ByItem, even_batches
from latentscore.metrics.clustered import Clusters
from latentscore.model.item_curves import ItemCurves
from latentscore.model.random_effects import row_by_row
from latentscore.results.calibration import Calibration, calibration_of


@dataclass(frozen=True, eq=False)
class Respondents:
    """A sample, with a weight for each of its rows; 0 for those who do not count."""

    calibration: Calibration
    sample: Sample
    weights: np.ndarray
    variance_weights: np.ndarray  # what multiplies a row's variance in that of a weighted sum
    counts: np.ndarray  # the people that a row stands for

    @classmethod
    def of(
        cls,
        model: Any,
        X: Any,
        covariates: Any,
        sample_weight: Any = None,
        cluster: Any = None,
        strata: Any = None,
    ) -> "Respondents":
        calibration = calibration_of(model)
        design = sample_weight, cluster, strata
        if all(each is None for each in design):
            sample = calibration.sample(X, covariates)
        elif X is None:
            raise InputError(
                "sample_weight, cluster or strata was given without X. The fitted people keep "
                "their own."
            )
        else:
            sample = calibration.schema.encode(as_table(X, covariates, *design))
        weights = sample.counted_weights()
        if not weights.any():
            raise InputError("Nobody in X has an answer and a positive weight.")
        if model.weight_type == "frequency":
            return cls(calibration, sample, weights, weights, weights)
        counts = (weights > 0).astype(float)
        weights = weights * (counts.sum() / weights.sum())
        return cls(calibration, sample, weights, weights**2, counts)

    @cached_property
    def rows(self) -> np.ndarray:
        """The positions of those who count."""
        return np.flatnonzero(self.weights)

    @property
    def effective_size(self) -> float:
        """Kish's."""
        return float(self.weights.sum() ** 2 / self.variance_weights.sum())

    @cached_property
    def has_gaps(self) -> bool:
        """Whether anyone who counts left out an item."""
        answers = self.sample.answers
        n_given = np.count_nonzero(answers.take(self.rows).codes >= 0)
        return bool(n_given < len(self.rows) * answers.shape[1])

    @cached_property
    def clusters(self) -> Clusters | None:
        """The groups of `random` are clusters too."""
        labels, group = self.sample.clusters, self.calibration.schema.group
        if labels is None and group is not None:
            if self.sample.groups is None:
                raise InputError(
                    f"This test allows for the groups of random, so the data need the column "
                    f"{shown(group)}. Add it."
                )
            labels = self.sample.groups.numbers
        if labels is None:
            return None
        return Clusters.of(labels, strata_of(self.sample.survey), self.rows)

    def one_by_one(self) -> "Respondents":
        """The same people, with posteriors that take nothing from the other rows of a group."""
        if not self.calibration.model.n_random_effects:
            return self
        model, design = row_by_row(self.calibration.model, self.sample.design)
        calibration = replace(self.calibration, model=model)
        return replace(self, calibration=calibration, sample=replace(self.sample, design=design))

    def posterior(self, method: str = "eap") -> Posterior:
        return self.calibration.scorer.score(self.sample, method, self.calibration.n_jobs)

    def were_fitted(self) -> bool:
        """Whether these are the people behind the estimates, which a loaded model can tell too."""
        fit = self.calibration.statistics
        if fit is None or not np.isclose(self.counts.sum(), fit.n):
            return False
        fitted = self.calibration.training and self.calibration.training.dataset
        if isinstance(fitted, InMemory) and all(
            map(np.array_equal, fitted.sample.answers, self.sample.answers)
        ):
            return True
        loglik = self.weights[self.rows] @ self.posterior().loglik[self.rows]
        return (
            abs(loglik - fit.loglik * fit.weight_factor)
            < 0.02 + 1e-6 * fit.n + 5 * fit.loglik_error * fit.weight_factor
        )

    @property
    def curves(self) -> ItemCurves:
        return self.calibration.model.curves

    def by_item(self, rows: np.ndarray) -> np.ndarray:
        """These people's codes, with a row for each item."""
        return np.ascontiguousarray(self.sample.codes.take(rows, axis=0).T)

    def values(self, items: np.ndarray, rows: np.ndarray, codes: np.ndarray) -> np.ndarray:
        """The answers behind some codes, all of one batch."""
        if self.calibration.model.items[items.flat[0]].used:
            return codes.astype(np.intp)
        return self.sample.values[rows, self._measured_columns[items]]

    @cached_property
    def _measured_columns(self) -> np.ndarray:
        return np.cumsum([not item.used for item in self.calibration.model.items]) - 1

    def answers_in_batches(self, rows: np.ndarray) -> Iterator[tuple[np.ndarray, ...]]:
        """For each batch of like items, every answer's item, place among `rows`, and value."""
        if isinstance(answers := self.sample.answers, Listed):
            listed = ByItem(answers.take(rows))
            yield from map(listed.flat, even_batches(self.calibration.model, listed.counts))
            return
        codes = self.by_item(rows)
        seen = codes >= 0
        counts = seen.sum(axis=1)
        asked = np.flatnonzero(counts).tolist()
        for batch in self.curves.batches(counts.sum() // len(asked), asked):
            places = np.flatnonzero(seen[batch])
            items = np.repeat(batch, counts[batch])
            who = places - np.repeat(np.arange(len(batch)) * len(rows), counts[batch])
            yield items, who, self.values(items, rows[who], codes[batch].take(places))
