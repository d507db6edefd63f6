"""Rubin's rules, for analyses repeated over plausible values."""

from typing import Any

import numpy as np
import pandas as pd
from scipy.special import stdtr, stdtrit

from latentscore.data.checks import check_confidence
from latentscore.exceptions import InputError


def pool(
    estimates: Any, standard_errors: Any, *, df: float | None = None, confidence: float = 0.95
) -> pd.DataFrame:
    """Combine the results of one analysis run on each plausible value.

    Parameters
    ----------
    estimates, standard_errors : array, DataFrame or list of Series
        A row for each draw and a column for each quantity; 1-D for one quantity.
    df : float, optional
        The analysis's residual degrees of freedom, for Barnard and Rubin's (1999) small-sample
        correction. By default the sample counts as large.
    confidence : float, default=0.95

    Returns
    -------
    DataFrame
        A row for each quantity: `estimate`, `se`, `ci_low`, `ci_high`, `t`, `df`, `p_value`, the
        variances `within` and `between` draws, and `fmi`, the fraction of missing information.

    Examples
    --------
    >>> from latentscore import metrics
    >>> pooled = metrics.pool([0.50, 0.56, 0.44], [0.1, 0.1, 0.1])
    >>> pooled[["estimate", "se"]].round(3)
       estimate     se
    0       0.5  0.122
    """
    values, errors = _by_draw(estimates, "estimates"), _by_draw(standard_errors, "standard_errors")
    if values.shape != errors.shape:
        raise InputError(
            f"estimates has shape {values.shape} and standard_errors {errors.shape}. Give both a "
            "row for each draw and a column for each quantity."
        )
    if values.columns.is_unique and values.columns.isin(errors.columns).all():
        errors = errors[values.columns]
    elif not any(isinstance(frame.columns, pd.RangeIndex) for frame in (values, errors)):
        raise InputError("estimates and standard_errors name different quantities. Use one set.")
    if len(values) < 2:
        raise InputError("Pooling needs the results of at least two draws, one in each row.")
    if (errors <= 0).to_numpy().any():
        raise InputError("standard_errors must be positive. Pass the estimates first.")
    check_confidence(confidence)
    if df is not None and not df > 0:
        raise InputError(f"df must be positive, not {df!r}.")

    df = np.inf if df is None else df
    return pooled(values.to_numpy(), errors.to_numpy() ** 2, df, confidence).set_axis(
        values.columns
    )


@np.errstate(divide="ignore", invalid="ignore")  # a constant has no error
def pooled(values: np.ndarray, variances: np.ndarray, df: float, confidence: float) -> pd.DataFrame:
    """From (draws, quantities) arrays. A single draw is an observed value."""
    m, estimate, within = len(values), values.mean(axis=0), variances.mean(axis=0)
    between = values.var(axis=0, ddof=m > 1)
    se = np.sqrt(within + (1 + 1 / m) * between)
    share = 1 - within / se**2
    inverse_df = share**2 / (m - 1) if m > 1 else np.full(len(se), 1 / df)
    if m > 1 and np.isfinite(df):
        inverse_df += (df + 3) / ((df + 1) * df * (1 - share))
    pooled_df = 1 / np.maximum(inverse_df, 1e-10)
    margin = stdtrit(pooled_df, 0.5 + confidence / 2) * se
    return pd.DataFrame(
        {
            "estimate": estimate,
            "se": se,
            "ci_low": estimate - margin,
            "ci_high": estimate + margin,
            "t": estimate / se,
            "df": pooled_df,
            "p_value": 2 * stdtr(pooled_df, -np.abs(estimate / se)),
            "within": within,
            "between": between,
            "fmi": share + (1 - share) * 2 / (pooled_df + 3) * (m > 1),
        }
    )


def _by_draw(table: Any, name: str) -> pd.DataFrame:
    try:
        frame = pd.DataFrame(table.to_numpy() if isinstance(table, pd.Series) else table)
        frame = frame.astype(float)
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must hold numbers, with a row for each draw.") from error
    if len(wrong := frame.columns[~np.isfinite(frame.to_numpy()).all(axis=0)]):
        raise InputError(
            f"{name} is missing or infinite in some draws, in column {wrong[0]!r}. Every draw "
            "needs a result."
        )
    return frame
