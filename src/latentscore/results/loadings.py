"""Standardised loadings: each item's latent response, and each dimension, with variance 1."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from latentscore.model import Item, Model
from latentscore.model.families.base import LOGISTIC_SD
from latentscore.results.calibration import Calibration
from latentscore.results.labels import item_index


class Responses(NamedTuple):
    """The items' latent responses, slopes · θ + residual, at the sample's average covariates."""

    slopes: np.ndarray  # (items, dimensions)
    residual_variances: np.ndarray

    @classmethod
    def of(cls, calibration: Calibration) -> "Responses":
        model, population = calibration.model, calibration.population
        average = calibration.schema.design.average
        slopes = np.zeros((len(model.items), len(model.dimensions)))
        residuals = np.zeros(len(model.items))
        for c, (share, mean, covariance) in enumerate(zip(*population, strict=True)):
            for batch in model.curves.batches(1):
                item, values = model.items[batch[0]], model.curves.values(batch, average, c)
                own = list(item.dimensions)
                slopes[np.ix_(batch, own)] += share * values.loadings
                if item.family.answer_kind == "count":
                    spread = (values.loadings @ covariance[np.ix_(own, own)] * values.loadings).sum(
                        1
                    )
                    log_rate = values.intercepts[:, 0] + values.loadings @ mean[own] + spread / 2
                    # A count's noise on the log scale, by the lognormal approximation.
                    dispersion = np.exp(model.curves.own_values(batch, average, c)).sum(axis=1)
                    residuals[batch] += share * np.log1p(np.exp(-log_rate) + dispersion)
                elif item.family.has_residual_variance:
                    residuals[batch] += share * np.exp(values.log_residual_variance)
                else:
                    residuals[batch] += share * LOGISTIC_SD**2
        return cls(slopes, residuals)

    def standardised(self, model: Model, covariance: np.ndarray) -> np.ndarray:
        variances = np.ones_like(self.slopes)
        for j, item in enumerate(model.items):
            own = list(item.dimensions)
            slopes = _acting_together(item) * self.slopes[j, own]
            common = (slopes @ covariance[np.ix_(own, own)] * slopes).sum(axis=1)
            variances[j, own] = common + self.residual_variances[j]
        return self.slopes * np.sqrt(np.diagonal(covariance) / variances)


def _acting_together(item: Item) -> np.ndarray:
    """Which of an item's dimensions meet in a predictor. A tree's nodes are separate responses."""
    scoring = np.abs(item.form.scoring)
    return scoring.T @ scoring > 0


def loadings(calibration: Calibration) -> pd.DataFrame:
    model, covariance = calibration.model, calibration.population.pooled()[1]
    values = Responses.of(calibration).standardised(model, covariance)
    return pd.DataFrame(values, item_index(calibration.schema), list(model.dimensions))
