"""How alike the rows of a group are."""

from typing import Any

import pandas as pd

from latentscore.data.checks import check_confidence
from latentscore.results import random_effects
from latentscore.results.calibration import calibration_of


def intraclass_correlation(
    model: Any, covariates: Any = None, *, confidence: float = 0.95
) -> pd.Series:
    """The share of θ's variance, given the covariates, that lies between the groups of `random`.

    It is about the trait itself, so measurement error does not lower it.

    Parameters
    ----------
    model : fitted MNLFA with `random`
    covariates : mapping or one-row DataFrame, optional
        Where to evaluate it, if there are random slopes or effects on the variance. Those left
        out are at their mean or commonest level.
    confidence : float, default=0.95

    Returns
    -------
    Series
        `estimate`, `se`, `ci_low` and `ci_high`.

    Examples
    --------
    >>> from latentscore import MNLFA, metrics, simulate
    >>> sample = simulate.repeated_measures(random_state=0)
    >>> model = MNLFA(dif=None, random="1 + time | id").fit(sample.X, sample.covariates)
    >>> bool(0.7 < metrics.intraclass_correlation(model, {"time": 0})["estimate"] < 0.9)
    True
    """
    check_confidence(confidence)
    calibration = calibration_of(model)
    random_effects.require_groups(calibration, "intraclass_correlation")
    return random_effects.intraclass_correlation(calibration, covariates, confidence)
