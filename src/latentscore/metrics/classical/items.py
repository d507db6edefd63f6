"""Coefficient alpha, and how each item and option goes with the rest of the test."""

from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from latentscore.data.checks import check_choice
from latentscore.data.limits import MAX_ITEMS_IN_PAIRS, check_limit
from latentscore.data.messages import listed, shown
from latentscore.data.tables.cells import key_of
from latentscore.engine.backends.datasets import UserData
from latentscore.exceptions import DataWarning, InputError, warn
from latentscore.inference.pairs import pair_sums
from latentscore.metrics.classical.sheet import Rows, Sheet
from latentscore.results.labels import item_index
from latentscore.results.naming import object_array

_CLEAR = 2.0  # standard errors by which a wrong option must go with high scores


def alpha(X: Any, key: Any = None, **options: Any) -> float:
    """Cronbach's alpha, which is KR-20 for items that are right or wrong.

    Each covariance comes from those who answered both items. Pairs that nobody answered together
    count as average ones, and items whose answers do not vary are left out.

    Parameters
    ----------
    X : DataFrame (pandas, polars or dask) or array of shape (n_people, n_items)
    key : mapping from item to its right option, optional
    **options
        `items`, `categories`, `missing_values`, `reverse`, `omitted`, `sample_weight` and
        `weight_type`, as for the estimators. ``item_type="normal"`` takes any numbers.

    Returns
    -------
    float

    Examples
    --------
    >>> from latentscore import metrics
    >>> round(metrics.alpha([[1, 2, 1], [2, 2, 3], [3, 4, 3], [4, 3, 4]]), 2)
    0.87
    """
    return _Covariances(_sheet(X, key, **options)).alpha


def item_analysis(X: Any, key: Any = None, **options: Any) -> pd.DataFrame:
    """Each item's mean and discrimination, and any sign of a wrong key.

    Parameters
    ----------
    X : DataFrame (pandas, polars or dask) or array of shape (n_people, n_items)
    key : mapping from item to its right option, optional
    **options
        As in `alpha`.

    Returns
    -------
    DataFrame
        A row for each item.

        - ``n``: the people who answered it.
        - ``mean``, ``sd``: of its score. The mean of a keyed item is the proportion correct.
        - ``item_total_r``: its correlation with the mean of all of a person's answers.
        - ``item_rest_r``: with the sum of the other items, from the covariances of `alpha`.
        - ``alpha_if_dropped``
        - ``key``, ``better_option``: with a key. The second is missing, unless a wrong option
          clearly goes with high scores, and more so than the key. A warning then names it.

    Examples
    --------
    >>> from latentscore import metrics, simulate
    >>> table = metrics.item_analysis(simulate.pooled_studies(random_state=0).X)
    >>> bool((table["item_rest_r"] > 0.2).all())
    True
    """
    sheet = _sheet(X, key, **options)
    covariances, items = _Covariances(sheet), sheet.schema.items
    columns = covariances.by_item()
    if any(item.right for item in items):
        better = _better_options(_option_table(sheet))
        columns["key"] = object_array([x.right if x.also_right else x.key for x in items])
        columns["better_option"] = object_array([better.get(item.name) for item in items])
    return pd.DataFrame(columns, item_index(sheet.schema))


def distractors(X: Any, key: Any, **options: Any) -> pd.DataFrame:
    """Who chooses each option of each keyed item.

    Parameters
    ----------
    X : DataFrame (pandas, polars or dask) or array of shape (n_people, n_items)
    key : mapping from item to its right option
    **options
        As in `alpha`. State `categories` to see the options that nobody chose.

    Returns
    -------
    DataFrame
        A row for each ``item`` and ``option``.

        - ``is_key``, ``n``, ``proportion``: the last is among those who chose an option.
        - ``mean_rest``: its choosers' mean score on the other items that they answered.
        - ``rest_r``: the correlation of choosing it with that score. It should be positive for the
          key alone.
        - ``is_better``: whether it is likely to be the right option, in place of the key.

    Examples
    --------
    >>> from latentscore import metrics
    >>> X = {"q1": list("AABC"), "q2": list("BBBA"), "q3": list("CCAA")}
    >>> metrics.distractors(X, {"q1": "A", "q2": "B", "q3": "C"})["proportion"][:3].tolist()
    [0.5, 0.25, 0.25]
    """
    table = _option_table(_sheet(X, key, **options))
    if table.empty:
        raise InputError(
            "distractors needs items with a key and at most 12 options. List more in categories."
        )
    _better_options(table)
    return table


def _sheet(
    X: Any,
    key: Any,
    *,
    item_type: str = "auto",
    sample_weight: Any = None,
    weight_type: str = "sampling",
    **reading: Any,
) -> Sheet:
    check_choice("item_type", item_type, ("auto", "normal"))
    kinds = "normal" if item_type == "normal" else "ordinal"
    data = UserData(X, sample_weight=sample_weight)
    return Sheet(data, weight_type, key=key, item_kinds=kinds, **reading)


def _pair_sums(rows: Rows) -> np.ndarray:
    """Over those who answered both items. The last "item" is the mean of a person's answers."""
    given = np.column_stack([rows.given, np.ones(len(rows.given))])
    scores = np.column_stack([rows.scores, rows.scores.sum(axis=1) / rows.given.sum(axis=1)])
    counts = [(given.T * rows.weights**power) @ given for power in (0, 2)]
    return np.array([*counts, *pair_sums(scores.T, given.T, rows.weights)])


class _Covariances:
    def __init__(self, sheet: Sheet) -> None:
        advice = "Analyse the items in groups, with items=[...]."
        check_limit("items", len(sheet.schema.items), MAX_ITEMS_IN_PAIRS, advice)
        n, squared_weight, weight, sums, squares, products = sheet.total(_pair_sums)
        with np.errstate(invalid="ignore", divide="ignore"):
            means = sums / weight
            across, spread = products - sums * means.T, squares - sums * means
            divisor = weight - (1 if sheet.has_frequencies else squared_weight / weight)
            pairs = np.where(divisor > 1e-9 * weight, across / divisor, np.nan)[:-1, :-1]
            self._with_total = (across / np.sqrt(spread * spread.T))[-1, :-1]
        self._n = np.diagonal(weight if sheet.has_frequencies else n)[:-1]
        self._means = np.diagonal(means)[:-1]
        self._varies = varies = np.diagonal(spread > 1e-14 * squares)[:-1]
        self._variances = np.diagonal(pairs)[varies]
        between = pairs[np.ix_(varies, varies)]
        np.fill_diagonal(between, np.nan)
        self._sums, self._counts = np.nansum(between, axis=1), np.isfinite(between).sum(axis=1)
        if not self._counts.any():
            raise InputError("No two items have answers that vary, from the same people.")

    @property
    def alpha(self) -> float:
        covariance = self._sums.sum() / self._counts.sum()
        return float(_alpha(len(self._sums), self._variances.mean(), covariance))

    def by_item(self) -> dict[str, np.ndarray]:
        k, variances, sums, counts = len(self._sums) - 1, self._variances, self._sums, self._counts
        with np.errstate(invalid="ignore", divide="ignore"):
            variance = (variances.sum() - variances) / k
            covariance = (sums.sum() - 2 * sums) / (counts.sum() - 2 * counts)
            rest = k * variance + (k * (k - 1) * covariance if k > 1 else 0)
            found = {
                "sd": np.sqrt(variances),
                "item_total_r": self._with_total[self._varies],
                "item_rest_r": k * sums / counts / np.sqrt(variances * rest),
                "alpha_if_dropped": _alpha(k, variance, covariance),
            }
        columns = {name: np.full(len(self._n), 0.0 if name == "sd" else np.nan) for name in found}
        for name, values in found.items():
            columns[name][self._varies] = values
        return {"n": self._n, "mean": self._means} | columns


def _alpha(k: int, variance: Any, covariance: Any) -> Any:
    """From the number of items, and their average variance and covariance."""
    return k * covariance / (variance + (k - 1) * covariance)


def _option_sums(width: int, rows: Rows) -> np.ndarray:
    """(6, items, options): sums over the choosers; the last four need another answer."""
    others = rows.given.sum(axis=1, keepdims=True) - rows.given
    rest = (rows.scores.sum(axis=1, keepdims=True) - rows.scores) / np.maximum(others, 1)
    own, n_items = rows.weights[:, None] * (others > 0), rows.given.shape[1]
    terms = 1.0, rows.weights[:, None], own, own**2, own * rest, own * rest**2
    chosen = (rows.options >= 0) & (rows.options < width)
    places = (rows.options + width * np.arange(n_items))[chosen]
    sums = [
        np.bincount(places, np.broadcast_to(term, chosen.shape)[chosen], n_items * width)
        for term in terms
    ]
    return np.reshape(sums, (len(terms), n_items, width))


def _option_table(sheet: Sheet) -> pd.DataFrame:
    items = sheet.schema.items
    width = max(1, *(len(item.options) for item in items))
    n, weight, *sums = sheet.total(partial(_option_sums, width), with_options=True)
    everyone, squared_weight, total, squares = (own.sum(axis=1, keepdims=True) for own in sums)
    is_key = np.zeros(n.shape, bool)
    for row, item in zip(is_key, items, strict=True):
        row[: len(item.options)] = [key_of(x) in map(key_of, item.right) for x in item.options]
    with np.errstate(invalid="ignore", divide="ignore"):
        share, mean, means = sums[0] / everyone, total / everyone, sums[2] / sums[0]
        r = (means - mean) * np.sqrt(share / (1 - share) / (squares / everyone - mean**2))
        r[~np.isfinite(r)] = np.nan
        size = everyone if sheet.has_frequencies else everyone**2 / squared_weight
        key_mean = (sums[2] * is_key).sum(axis=1) / (sums[0] * is_key).sum(axis=1)
        proportion = weight / weight.sum(axis=1, keepdims=True)
    ranked = np.nan_to_num(r, nan=-np.inf)
    is_best = np.arange(width) == ranked.argmax(axis=1, keepdims=True)
    is_better = is_best & ~is_key & (r * np.sqrt(size) > _CLEAR) & ~(means <= key_mean[:, None])
    columns = {
        "is_key": is_key,
        "n": weight if sheet.has_frequencies else n,
        "proportion": proportion,
        "mean_rest": means,
        "rest_r": r,
        "is_better": is_better,
    }
    offered = np.arange(width) < np.array([len(item.options) for item in items])[:, None]
    labels = {
        "item": object_array([item.name for item in items for _ in item.options]),
        "option": object_array([option for item in items for option in item.options]),
    }
    return pd.DataFrame(labels | {name: values[offered] for name, values in columns.items()})


def _better_options(table: pd.DataFrame) -> dict[Any, Any]:
    found = table[table["is_better"]]
    better = dict(zip(found["item"], found["option"], strict=True))
    if better:
        parts = (f"{shown(option)} on {shown(item)}" for item, option in better.items())
        warn(
            f"The key may be wrong: those who do well on the other items choose "
            f"{listed(parts, 30, str)}. Check these items.",
            DataWarning,
        )
    return better
