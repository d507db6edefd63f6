"""The Mantel-Haenszel test of DIF, with the classes of the Educational Testing Service."""

from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import chdtrc, ndtri

from latentscore.data import ItemCoding
from latentscore.data.formula.expressions import quoted
from latentscore.data.messages import unknown_name
from latentscore.data.tables.cells import key_of
from latentscore.engine.backends.datasets import UserData
from latentscore.exceptions import InputError
from latentscore.metrics.classical.sheet import Rows, Sheet
from latentscore.results.labels import item_index

_DELTAS_PER_LOGIT = -2.35
_DELTA_BOUNDS, _EFFECT_BOUNDS = (1.0, 1.5), (0.17, 0.25)  # where the classes B and C begin


def mantel_haenszel(
    X: Any,
    group: Any,
    key: Any = None,
    *,
    reference: Any = None,
    sample_weight: Any = None,
    weight_type: str = "sampling",
    **options: Any,
) -> pd.DataFrame:
    """Compare groups on each item, among people with the same total score.

    The total includes the item. Someone with missing answers is matched on their share of the
    points on offer, scaled to the whole test. People without a group are left out.

    Parameters
    ----------
    X : DataFrame (pandas, polars or dask) or array of shape (n_people, n_items)
    group : array-like, or the name of a column of `X`
    key : mapping from item to its right option, optional
    reference : optional
        The level that each other one is compared with. By default the first in order.
    sample_weight, weight_type
        As for the estimators. With sampling weights, tests use each group's effective size.
    **options
        `items`, `categories`, `missing_values`, `reverse` and `omitted`, as for the estimators.

    Returns
    -------
    DataFrame
        A row for each item and ``focal`` level, indexed by item.

        - ``odds_ratio``: the reference group's odds of a higher score, over the focal group's.
        - ``delta``, ``delta_se``: -2.35 times its log; negative if the item is harder for the
          focal group. The standard error is for items with two categories.
        - ``effect_size``: the focal group's mean less that of matched people, over the item's SD.
        - ``chi2``, ``p_value``: with a continuity correction, or for more categories Mantel's.
        - ``ets_class``: "A" unless p < .05 and the size of delta is at least 1; "C" if that is at
          least 1.5 and significantly above 1; else "B". With more categories the bounds are 0.17
          and 0.25, on the effect size.

    Examples
    --------
    >>> from latentscore import metrics, simulate
    >>> sample = simulate.pooled_studies(n=2000, dif_share=1 / 3, random_state=0)
    >>> table = metrics.mantel_haenszel(sample.X, sample.covariates["study"])
    >>> sorted(set(table["ets_class"]))[0]
    'A'
    """
    name, covariates = (group, None) if isinstance(group, str) else ("group", _as_table(group))
    sheet = Sheet(
        UserData(X, covariates, sample_weight),
        weight_type,
        key=key,
        formulas=(f"C({quoted(name)})",),
        missing_covariates="drop",
        **options,
    )
    items, levels = sheet.schema.items, sheet.schema.design.levels[name]
    keys = list(map(key_of, levels))
    if reference is not None and key_of(reference) not in keys:
        raise unknown_name(reference, levels, "reference", "a level of group")
    first = 0 if reference is None else keys.index(key_of(reference))
    counts, squares = sheet.total(partial(_counts, items, len(levels)))
    with np.errstate(invalid="ignore", divide="ignore"):
        per_person = (squares.sum(axis=(2, 3)) / counts.sum(axis=(2, 3)))[..., None, None]
        people = counts if sheet.has_frequencies else np.nan_to_num(counts / per_person)
        is_binary = np.array([len(item.used) <= 2 for item in items])
        tables = [
            pd.DataFrame(
                {"focal": [level] * len(items)}
                | _comparison(counts[[first, g]], people[[first, g]], is_binary),
                item_index(sheet.schema),
            )
            for g, level in enumerate(levels)
            if g != first
        ]
    return pd.concat(tables)


def _as_table(group: Any) -> Any:
    if np.ndim(group) == 2 and np.shape(group)[1] == 1:
        group = group.iloc[:, 0] if hasattr(group, "iloc") else np.asarray(group)[:, 0]
    if np.ndim(group) != 1:
        raise InputError("group must hold one value for each person, or name a column of X.")
    return group.rename("group").to_frame() if hasattr(group, "to_frame") else {"group": group}


def _counts(items: tuple[ItemCoding, ...], n_levels: int, rows: Rows) -> np.ndarray:
    """Weights and their squares, by level, item, total score and category."""
    tops = np.array([max(len(item.used) - 1, 0) for item in items])
    share = np.maximum(rows.codes, 0).sum(axis=1) / np.maximum(rows.given @ tops, 1)
    total = np.floor(share * tops.sum() + 0.5).astype(int)
    level = (rows.design[:, 1:] > 0) @ np.arange(1, n_levels)
    shape = (n_levels, len(items), tops.sum() + 1, max(tops.max() + 1, 2))
    who, item = np.nonzero(rows.given)
    places = np.ravel_multi_index((level[who], item, total[who], rows.codes[who, item]), shape)
    sums = [np.bincount(places, rows.weights[who] ** power, np.prod(shape)) for power in (1, 2)]
    return np.reshape(sums, (2, *shape))


def _comparison(counts: np.ndarray, people: np.ndarray, is_binary: np.ndarray) -> dict[str, Any]:
    """Both arrays are (reference and focal, items, totals, categories)."""
    with_reference, with_focal, _ = _odds_parts(counts)
    odds_ratio = with_reference.sum(axis=1) / with_focal.sum(axis=1)
    delta = _DELTAS_PER_LOGIT * np.log(odds_ratio)
    se = np.where(is_binary, abs(_DELTAS_PER_LOGIT) * np.sqrt(_log_odds_variance(people)), np.nan)
    chi2, effect = _chi_square(people, is_binary), _effect_size(counts)
    p_value = chdtrc(1, chi2)
    size = np.abs(np.where(is_binary, delta, effect))
    moderate, large = np.where(is_binary[:, None], _DELTA_BOUNDS, _EFFECT_BOUNDS).T
    is_beyond = ~((size - moderate) / se <= ndtri(0.95))
    grade = (p_value < 0.05) * (size >= moderate) * (1 + ((size >= large) & is_beyond))
    return {
        "odds_ratio": odds_ratio,
        "delta": delta,
        "delta_se": se,
        "effect_size": effect,
        "chi2": chi2,
        "p_value": p_value,
        "ets_class": np.where(np.isnan(chi2), None, np.array(["A", "B", "C"])[grade]),
    }


def _odds_parts(counts: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For each total, summed over the cuts: both cross products and the diagonal's share."""
    low = counts.cumsum(axis=3)[..., :-1]
    high = counts.sum(axis=3, keepdims=True) - low
    n = np.maximum(counts.sum(axis=(0, 3)), 1e-300)
    parts = high[0] * low[1], low[0] * high[1], high[0] + low[1]
    return parts[0].sum(axis=2) / n, parts[1].sum(axis=2) / n, parts[2][..., 0] / n


def _log_odds_variance(counts: np.ndarray) -> np.ndarray:
    """Robins, Breslow and Greenland's."""
    r, s, p = _odds_parts(counts)
    all_r, all_s = r.sum(axis=1, keepdims=True), s.sum(axis=1, keepdims=True)
    return ((p / all_r + (1 - p) / all_s) * (r / all_r + s / all_s)).sum(axis=1) / 2


def _chi_square(counts: np.ndarray, is_binary: np.ndarray) -> np.ndarray:
    scores, both = np.arange(counts.shape[3]), counts.sum(axis=0)
    sizes, n = counts.sum(axis=3), both.sum(axis=2)
    mean = both @ scores / n
    apart = np.where(n > 1, counts[1] @ scores - sizes[1] * mean, 0).sum(axis=1)
    spread = sizes.prod(axis=0) * (both @ scores**2 / n - mean**2) / (n - 1)
    variance = np.where(n > 1, spread, 0).sum(axis=1)
    correction = 0.5 * (is_binary & (abs(apart) >= 0.5))
    return np.where(variance > 1e-12, (abs(apart) - correction) ** 2 / variance, np.nan)


def _effect_size(counts: np.ndarray) -> np.ndarray:
    scores, sizes = np.arange(counts.shape[3]), counts.sum(axis=3)
    means, weights = np.nan_to_num(counts @ scores / sizes), sizes[1] * (sizes[0] > 0)
    difference = (weights * (means[1] - means[0])).sum(axis=1) / weights.sum(axis=1)
    shares = counts.sum(axis=(0, 2)) / sizes.sum(axis=(0, 2))[:, None]
    return difference / np.sqrt(shares @ scores**2 - (shares @ scores) ** 2)
