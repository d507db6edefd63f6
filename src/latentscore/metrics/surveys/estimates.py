"""Estimates from a survey's plausible values, with the errors of its design."""

import re
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from latentscore.data import Table, as_table
from latentscore.data.checks import check_confidence
from latentscore.data.messages import listed, shown
from latentscore.data.tables.frames import aligned, named_column
from latentscore.exceptions import InputError
from latentscore.inference.sampling import Sampling
from latentscore.metrics.surveys.pooling import pooled

_DRAW = re.compile(r"(.+)_pv(\d+)")


def survey_estimate(
    values: Any,
    weights: Any = None,
    replicate_weights: Any = None,
    *,
    statistic: Callable[[Any, pd.Series], Any] | None = None,
    by: Any = None,
    cluster: Any = None,
    strata: Any = None,
    replicate_scale: float | None = None,
    confidence: float = 0.95,
) -> pd.DataFrame:
    """A mean, or any statistic, over plausible values and a survey's replicates.

    The statistic is computed for each draw with each replicate's weights. Its variance is the
    draws' mean sampling variance plus the variance between draws, by Rubin's rules.

    Parameters
    ----------
    values : DataFrame, Series or array
        A column for each draw, or one observed variable. Columns such as ``theta_pv1`` and
        ``ers_pv1`` are one draw of two variables. People with a missing value are left out.
    weights : array of shape (n_people,), optional
    replicate_weights, replicate_scale : optional
        As in `TwoPL.fit`.
    statistic : callable, optional
        ``statistic(values, weights)`` gives a number or a Series. It gets one draw, as a Series
        or for several variables a DataFrame, on the index of `values`. By default, the mean.
    by : array of shape (n_people,), optional
        Groups, each of which gets its own estimate. People without a group are left out.
    cluster, strata : optional
        As in `TwoPL.fit`, in place of `replicate_weights`. A jackknife leaves out each cluster.
    confidence : float, default=0.95

    Returns
    -------
    DataFrame
        A row for each group and quantity, with the columns of `pool`.

    Examples
    --------
    >>> from latentscore import metrics
    >>> draws = [[480, 490], [530, 520], [500, 510], [550, 560]]
    >>> replicates = [[2, 1], [0, 1], [1, 2], [1, 0]]  # two jackknife zones
    >>> metrics.survey_estimate(draws, [1, 1, 1, 1], replicates)[["estimate", "se"]].round(1)
          estimate    se
    mean     517.5  16.8
    """
    check_confidence(confidence)
    if not (statistic is None or callable(statistic)):
        raise InputError(
            f"statistic must be a function of values and weights, not {shown(statistic)}."
        )
    is_labelled = isinstance(values, pd.Series | pd.DataFrame)
    if isinstance(values, pd.Series):
        values = values.to_frame()
    elif not hasattr(values, "columns") and np.ndim(values) == 1:
        values = np.asarray(values)[:, None]
    table = as_table(values, None, weights, cluster, strata, replicate_weights, replicate_scale)
    index, whole = table.X.index, np.ones(len(table.X)) if table.weights is None else table.weights
    groups = _groups(by, table, is_labelled)
    names, draws = _draws(table.X.drop(columns=[*table.reserved, *[by] * isinstance(by, str)]))
    codes, levels = pd.factorize(
        groups.where(~np.isnan(draws).any(axis=(1, 2)) & (whole > 0)), True
    )
    if not len(levels):
        raise InputError("Nobody has all values, a group and a positive weight.")
    members = [np.flatnonzero(codes == code) for code in range(len(levels))]
    if statistic is None:
        estimate = _means(draws, members)
        quantities = pd.Index(names if len(names) > 1 else ["mean"])
    else:
        estimate, quantities = _own(statistic, draws, names, members, index, whole)
    if table.clusters is None:  # which replicates would have given
        raise InputError(
            "The standard errors need the survey's design: pass replicate_weights, or cluster. "
            "For people who were sampled one by one, use metrics.pool."
        )
    sampling, estimates = Sampling.of_rows(table.clusters, table.survey), estimate(whole)
    replicates = sampling.replicates(table.clusters, table.survey)
    variances = sum(c * (estimate(whole * factors) - estimates) ** 2 for c, factors in replicates)
    if by is not None:
        both = pd.MultiIndex.from_product([levels.rename(groups.name), quantities])
        quantities = both if len(quantities) > 1 else both.droplevel(1)
    return pooled(estimates, np.asarray(variances), sampling.df, confidence).set_axis(quantities)


def _groups(by: Any, table: Table, is_labelled: bool) -> pd.Series:
    if by is None:
        return pd.Series(0, table.X.index)
    if isinstance(by, str):
        return named_column(by, [table.X], "by")
    if np.ndim(by) != 1:
        raise InputError("by must hold one group for each person. Join several columns into one.")
    by_label = is_labelled and isinstance(by, pd.Series)
    return aligned(pd.Series(by), table.X.index, "by", by_label, "values")


def _draws(frame: pd.DataFrame) -> tuple[list[Any], np.ndarray]:
    """The variables' names, and their values with shape (people, draws, variables)."""
    try:
        numbers = frame.to_numpy(float, na_value=np.nan)
    except (TypeError, ValueError) as error:
        raise InputError("values must hold numbers, with a column for each draw.") from error
    found = [match.groups() for x in frame.columns if (match := _DRAW.fullmatch(str(x)))]
    if not found:
        return [None], numbers[..., None]
    names, counts = (list(dict.fromkeys(part)) for part in zip(*found, strict=True))
    if not len(set(found)) == len(names) * len(counts) == frame.shape[1]:
        raise InputError(
            f"values must hold the same draws of each variable, and nothing else, but it has "
            f"{listed(frame.columns)}. Select the draws, as with .filter(like='_pv')."
        )
    return names, numbers[:, [[found.index((x, count)) for x in names] for count in counts]]


def _means(draws: np.ndarray, members: list[np.ndarray]) -> Callable[[np.ndarray], np.ndarray]:
    """From weights to (draws, groups × variables) estimates."""
    rows, starts = np.concatenate(members), np.cumsum([0, *map(len, members)])
    flat = draws.reshape(len(draws), -1)

    def estimate(weights: np.ndarray) -> np.ndarray:
        summing = sparse.csr_array((weights[rows], rows, starts), (len(members), len(draws)))
        totals = summing.sum(axis=1)[:, None]
        means = summing @ flat / np.where(totals > 0, totals, np.nan)
        return np.hstack(list(means.reshape(len(members), *draws.shape[1:])))

    return estimate


def _own(
    statistic: Callable[[Any, pd.Series], Any],
    draws: np.ndarray,
    names: list[Any],
    members: list[np.ndarray],
    index: pd.Index,
    whole: np.ndarray,
) -> tuple[Callable[[np.ndarray], np.ndarray], pd.Index]:
    """As `_means`, and the names of the statistic's quantities."""
    parts = [
        [
            pd.DataFrame(draw, index[rows], names).squeeze(axis=1)
            for draw in draws[rows].swapaxes(0, 1)
        ]
        for rows in members
    ]

    def of(part: Any, weights: np.ndarray) -> pd.Series:
        result = statistic(part, pd.Series(weights, part.index))
        return pd.Series(result, ["statistic"] if np.isscalar(result) else None, float)

    quantities = of(parts[0][0], whole[members[0]]).index

    def estimate(weights: np.ndarray) -> np.ndarray:
        found = np.full((draws.shape[1], len(members), len(quantities)), np.nan)
        for group, rows in enumerate(members):
            for draw, part in enumerate(parts[group] if weights[rows].any() else []):
                if not (result := of(part, weights[rows])).index.equals(quantities):
                    raise InputError(
                        f"statistic gave {listed(quantities)}, and then {listed(result.index)}. "
                        "It must give the same quantities for every draw and group."
                    )
                found[draw, group] = result
        return found.reshape(len(found), -1)

    return estimate, quantities
