"""Standardised loadings: each item's latent response, and each dimension, with variance 1."""

import pandas as pd

from latentscore.model.responses import Responses
from latentscore.results.calibration import Calibration
from latentscore.results.labels import item_index


def loadings(calibration: Calibration) -> pd.DataFrame:
    model, population, schema = calibration.model, calibration.population, calibration.schema
    responses = Responses.of(model, population, schema.design.average)
    values = responses.standardised(model, population.pooled()[1])
    return pd.DataFrame(values, item_index(schema), list(model.dimensions))
