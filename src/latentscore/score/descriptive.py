"""Scores that need no model."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from latentscore.data import ItemCoding, Sample, read_answers
from latentscore.data.coded import Listed, starts_of
from latentscore.data.items.coding import NO_NEXT_CODES
from latentscore.data.tables.frames import aligned
from latentscore.exceptions import InputError

_WELL_USED = 20


def proportion(
    X: Any,
    *,
    items: Any = None,
    categories: Any = None,
    missing_values: Any = None,
    reverse: Any = None,
) -> pd.Series:
    """The points that a person scored, as a share of the most that their answered items offer.

    Parameters
    ----------
    X : DataFrame or array of shape (n_people, n_items)
    items, categories, missing_values, reverse
        As for the estimators. State `categories` when `X` is too small to show the whole scale.

    Returns
    -------
    Series
        From 0 to 1; NaN for a person with no answers.

    Examples
    --------
    >>> from latentscore import score
    >>> score.proportion([[1, 0, 1, 1], [0, 1, None, None]]).tolist()
    [0.75, 0.5]
    """
    schema, sample = read_answers(
        X, items=items, categories=categories, missing_values=missing_values, reverse=reverse
    )
    points = [_points(item, sample, j) for j, item in enumerate(schema.items)]
    offered = [[len(item.scale) - 1] * len(item.positions) for item in schema.items]
    return _share(sample, points, offered, "proportion")


def ers_index(
    X: Any, *, items: Any = None, categories: Any = None, missing_values: Any = None
) -> pd.Series:
    """The share of a person's answers that lie at an end of the rating scale.

    Parameters
    ----------
    X : DataFrame or array of shape (n_people, n_items)
    items, categories, missing_values
        As for the estimators. Without `categories`, the scale is the range of the whole data.

    Returns
    -------
    Series
        From 0 to 1, among the answers given; NaN for a person with none.

    Examples
    --------
    >>> from latentscore import score
    >>> score.ers_index([[1, 4, 2, 3], [4, 1, None, 1], [2, 2, 1, 4], [3, 3, 4, 2]]).tolist()
    [0.5, 1.0, 0.5, 0.25]
    """
    schema, sample = read_answers(
        X, items=items, categories=categories, missing_values=missing_values, shared_scale=True
    )
    extreme = [_is_extreme(item) for item in schema.items]
    return _share(sample, extreme, [[1] * len(own) for own in extreme], "ers_index")


def residual_correction(theta: Any, ers_index: Any) -> pd.Series:
    """Remove from scores what an index of extreme responding predicts, and standardise the rest.

    This is the regression method of Wetzel, Böhnke and Rose (2016). Unlike a model-based score,
    the result depends on who else is in the call.

    Parameters
    ----------
    theta : Series, array or the frame that ``score()`` returns
    ers_index : Series or array
        Two pandas objects are matched by label.

    Returns
    -------
    Series
        Residuals with mean 0 and SD 1; NaN where either input is not finite.

    Examples
    --------
    >>> from latentscore import score
    >>> score.residual_correction([0.0, 2.0, 1.0, 3.0], [0, 0, 1, 1]).round(2).tolist()
    [-0.87, 0.87, -0.87, 0.87]
    """
    if isinstance(theta, pd.DataFrame) and "theta" in theta:
        theta = theta["theta"]
    scores, index = _paired(theta, ers_index)
    usable = np.isfinite(scores.to_numpy()) & np.isfinite(index)
    if usable.sum() < 3:
        raise InputError(
            "residual_correction needs at least three people with a score and an index."
        )
    y, x = (values[usable] - values[usable].mean() for values in (scores.to_numpy(), index))
    residuals = y - x * (x @ y / (x @ x) if np.ptp(x) else 0.0)
    if residuals.std() <= 1e-12 * np.abs(y).max():
        raise InputError(
            "theta does not vary once ers_index is removed, so it cannot be standardised."
        )
    result = np.full(len(scores), np.nan)
    result[usable] = residuals / residuals.std(ddof=1)
    return pd.Series(result, scores.index, name=scores.name or "theta")


def _paired(theta: Any, ers_index: Any) -> tuple[pd.Series, np.ndarray]:
    if np.ndim(theta) != 1 or np.ndim(ers_index) != 1 or len(theta) != len(ers_index):
        raise InputError(
            "theta and ers_index must each hold one number for each person, but their shapes are "
            f"{np.shape(theta)} and {np.shape(ers_index)}. Pass one column of scores."
        )
    labelled = [values for values in (theta, ers_index) if isinstance(values, pd.Series)]
    if len(labelled) == 2:
        ers_index = aligned(ers_index, theta.index, "ers_index", to="theta")
    scores = pd.Series(theta, labelled[0].index if labelled else None, dtype=float)
    return scores, pd.Series(ers_index, dtype=float).to_numpy()


def _points(item: ItemCoding, sample: Sample, j: int) -> list[int]:
    """Where other items go further, the scale ends with the answers only if they stop abruptly."""
    for further, end in zip(item.next_codes, (0, len(item.scale) - 1), strict=True):
        if further is not None:
            codes = sample.answers.columns(np.array([j])).codes
            at_end = (
                np.count_nonzero(codes == item.positions.index(end)) if end in item.positions else 0
            )
            if at_end < max(_WELL_USED, 0.05 * np.count_nonzero(codes >= 0)):
                raise item.unknown_ends()
    return replace(item, next_codes=NO_NEXT_CODES).points


def _is_extreme(item: ItemCoding) -> list[int]:
    return [place in (0, len(item.scale) - 1) for place in item.positions]


def _share(sample: Sample, parts: list[list[int]], wholes: list[list[int]], name: str) -> pd.Series:
    """Σ parts / Σ wholes over each person's answers; both list a value for each item and code."""
    # Both sums fit in one integer, so that each answer is looked up once.
    tables = [
        np.array([*(p << 32 | w for p, w in zip(part, whole, strict=True)), 0])
        for part, whole in zip(parts, wholes, strict=True)
    ]
    totals = np.zeros(len(sample.index), np.int64)
    if isinstance(answers := sample.answers, Listed):
        first = starts_of(np.array(list(map(len, tables))))
        totals = answers.sums(np.concatenate(tables)[first[answers.items] + answers.codes])
    else:
        for table, codes in zip(tables, answers.codes.T, strict=True):
            totals += table[codes]
    with np.errstate(invalid="ignore"):
        return pd.Series((totals >> 32) / (totals & 0xFFFFFFFF), sample.index, name=name)
