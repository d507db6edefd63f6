"""The latent responses behind the items, in whose units loadings are standardised."""

from typing import NamedTuple

import numpy as np

from latentscore.model.families import Item
from latentscore.model.families.base import LOGISTIC_SD
from latentscore.model.model import Model
from latentscore.model.population import Population


class Responses(NamedTuple):
    """The items' latent responses, slopes · θ + residual, at the sample's average covariates."""

    slopes: np.ndarray  # (items, dimensions)
    residual_variances: np.ndarray

    @classmethod
    def of(cls, model: Model, population: Population, average: np.ndarray) -> "Responses":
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

    def sds(self, model: Model, covariance: np.ndarray) -> np.ndarray:
        """(items, dimensions): of the response on which each slope acts."""
        variances = np.ones_like(self.slopes)
        for batch in model.curves.batches(1):
            own = list((item := model.items[batch[0]]).dimensions)
            slopes = _acting_together(item) * self.slopes[np.ix_(batch, own)][:, None]
            common = (slopes @ covariance[np.ix_(own, own)] * slopes).sum(axis=2)
            variances[np.ix_(batch, own)] = common + self.residual_variances[batch, None]
        return np.sqrt(variances)

    def standardised(self, model: Model, covariance: np.ndarray) -> np.ndarray:
        return self.slopes * np.sqrt(np.diagonal(covariance)) / self.sds(model, covariance)


def _acting_together(item: Item) -> np.ndarray:
    """Which of an item's dimensions meet in a predictor. A tree's nodes are separate responses."""
    scoring = np.abs(item.form.scoring)
    return scoring.T @ scoring > 0
