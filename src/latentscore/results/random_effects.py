"""The random effects' covariance and the intraclass correlation, in the user's own units."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import stdtr

from latentscore.exceptions import InputError
from latentscore.model import Kind, Model
from latentscore.model.random_effects import random_columns, raw_factor
from latentscore.results.calibration import Calibration
from latentscore.results.delta import errors_of
from latentscore.results.labels import design_at
from latentscore.results.naming import RANDOM_KINDS, pair_term


def require_groups(calibration: Calibration, what: str) -> None:
    if not calibration.model.n_random_effects:
        raise InputError(
            f"{what} needs a model with random effects, such as MNLFA(random='1 + time | id')."
        )


def effect_names(calibration: Calibration) -> list[str]:
    names = calibration.schema.design.names
    return ["intercept", *(names[column] for column in random_columns(calibration.model)[1:])]


def random_covariance(calibration: Calibration) -> pd.DataFrame:
    factor = raw_factor(calibration.model, calibration.schema.design)
    names = effect_names(calibration)
    return pd.DataFrame(factor @ factor.T, names, names)


def with_covariance_rows(
    whole: pd.DataFrame, calibration: Calibration, confidence: float
) -> pd.DataFrame:
    """`parameters`, indexed by the rows' numbers, with the covariance in place of its factor."""
    model, design, table = calibration.model, calibration.schema.design, calibration.model.table
    is_zero = table.is_baseline(Kind.RANDOM) & (table.position > 0)
    numbers, columns = np.flatnonzero(table.is_a(Kind.RANDOM) & ~is_zero), random_columns(model)
    low, high = np.triu_indices(len(columns))

    def entries(model: Model) -> np.ndarray:
        factor = raw_factor(model, design)
        return (factor @ factor.T)[high, low]

    estimate, se, is_variance = entries(model), _errors(calibration, entries), high == low
    margin, z = calibration.critical_value(confidence) * se, estimate / se
    # A variance's interval is made on the scale of the SD, and it has no Wald test.
    sd = np.sqrt(np.abs(estimate))
    ends = [np.maximum(sd + side * margin / (2 * sd), 0) ** 2 for side in (-1, 1)]
    z[is_variance] = np.nan
    terms = [design.names[column] for column in columns]
    rows = {
        "kind": np.where(is_variance, *RANDOM_KINDS),
        "term": [pair_term(terms[j], terms[k]) for k, j in zip(high, low, strict=True)],
        "estimate": estimate,
        "se": se,
        "ci_low": np.where(is_variance, ends[0], estimate - margin),
        "ci_high": np.where(is_variance, ends[1], estimate + margin),
        "z": z,
        "p_value": 2 * stdtr(calibration.error_df, -np.abs(z)),
        "marginal": np.nan,
    }
    random = pd.DataFrame(rows, numbers).filter(whole.columns)
    whole = whole.drop(np.flatnonzero(is_zero))
    whole.loc[numbers, random.columns] = random
    return whole


def between_share(model: Model, design: np.ndarray) -> np.ndarray:
    """The share of θ's variance, given the covariates, that is due to the random effects."""
    return (model.random_slopes(design) ** 2).sum(axis=1) / model.latent_covariance(design)[:, 0, 0]


def intraclass_correlation(
    calibration: Calibration, covariates: Any, confidence: float
) -> pd.Series:
    design = design_at(calibration.schema, covariates)
    [share] = between_share(calibration.model, design)
    [se] = _errors(calibration, lambda model: between_share(model, design))
    # On the arcsine scale, an interval can reach either end of the range and no farther.
    margin = calibration.critical_value(confidence) * se / (2 * np.sqrt(share * (1 - share)))
    ends = np.arcsin(np.sqrt(share)) + np.array([-margin, margin])
    low, high = np.sin(np.clip(ends, 0, np.pi / 2)) ** 2
    return pd.Series({"estimate": share, "se": se, "ci_low": low, "ci_high": high})


def _errors(calibration: Calibration, function: Callable[[Model], np.ndarray]) -> np.ndarray:
    """Of a function of the variances."""
    table = calibration.model.table
    rows = np.flatnonzero(table.is_a(Kind.RANDOM) | table.is_a(Kind.LOG_VARIANCE))
    return errors_of(calibration, rows, lambda models: list(map(function, models)))
