"""Standard errors of any smooth function of a few parameters, by the delta method."""

from collections.abc import Callable
from typing import Any

import numpy as np

from latentscore.model import Model
from latentscore.results.calibration import Calibration

_STEP = 1e-5


def errors_of(
    calibration: Calibration, rows: np.ndarray, values_of: Callable[[list[Model]], Any]
) -> np.ndarray:
    """NaN for a value that an undetermined one of these `rows` moves.

    `values_of` gets all nearby models at once, so that one pass over the data can serve them.
    """
    model, (covariance, undetermined) = calibration.model, calibration.uncertainty()
    steps = _STEP * (rows[:, None] == np.arange(len(model.values)))
    nearby = [model.with_values(model.values + step) for step in (*steps, *-steps)]
    slopes = np.subtract(*np.split(np.array(values_of(nearby)), 2)).T / (2 * _STEP)
    variances = (slopes @ covariance[np.ix_(rows, rows)] * slopes).sum(axis=-1)
    is_unknown = np.abs(slopes) @ undetermined[rows] > 1e-6
    return np.where(is_unknown, np.nan, np.sqrt(np.abs(variances))).T
