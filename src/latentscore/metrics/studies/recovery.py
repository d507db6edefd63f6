"""How well estimates recover true values."""

from typing import Any

import numpy as np
import pandas as pd
from scipy.optimize import linear_sum_assignment

from latentscore.data.checks import check_choice
from latentscore.data.tables.frames import aligned
from latentscore.exceptions import InputError

_MEASURES = pd.Index(["correlation", "bias", "mab", "mse", "rmse"])


def recovery(true: Any, estimated: Any, *, align: str = "none") -> pd.Series:
    """Compare estimates with the true values.

    Parameters
    ----------
    true : array-like of shape (n,)
        The true values, such as a simulated sample's ``theta``.
    estimated : array-like of shape (n,), or DataFrame
        The estimates. From a table of scores, the column named like `true` is used (``theta`` if
        it has no name). pandas objects are matched by index label. People with a missing value,
        such as those who gave no answers, are left out.
    align : {"none", "mean", "standardize", "regression"}, default="none"
        How to put the estimates on the true scale first. It never changes the correlation.

        - ``"none"``: as they are.
        - ``"mean"``: shifted to the mean of the true values.
        - ``"standardize"``: shifted and stretched to the mean and SD of the true values. This
          suits scores on another scale, such as sums, but undoes the shrinkage of EAP scores.
        - ``"regression"``: the least-squares prediction of the true values.

    Returns
    -------
    Series
        ``correlation``; ``bias``, the mean of estimate minus truth; ``mab``, its mean absolute
        value; ``mse``, its mean square; and ``rmse``. The correlation with a constant is NaN.

    Examples
    --------
    >>> from latentscore import metrics
    >>> metrics.recovery([-1, 0, 1], [0, 1, 2]).round(2).to_dict()
    {'correlation': 1.0, 'bias': 1.0, 'mab': 1.0, 'mse': 1.0, 'rmse': 1.0}
    >>> float(metrics.recovery([-1, 0, 1], [0, 1, 2], align="mean")["rmse"])
    0.0
    """
    check_choice("align", align, ("none", "mean", "standardize", "regression"))
    truth, estimates = _pair(true, estimated)
    true_centred, centred = truth - truth.mean(), estimates - estimates.mean()
    true_spread, spread = np.linalg.norm(true_centred), np.linalg.norm(centred)
    both_vary = np.ptp(truth) > 0 and np.ptp(estimates) > 0
    correlation, stretch = np.nan, 0.0
    if both_vary:
        correlation = np.clip(true_centred @ centred / (true_spread * spread), -1, 1)
        stretch = true_spread / spread * (correlation if align == "regression" else 1)

    if align == "none":
        errors = estimates - truth
    else:
        errors = (1 if align == "mean" else stretch) * centred - true_centred
    mse = errors @ errors / len(errors)
    values = [correlation, errors.mean(), np.abs(errors).mean(), mse, np.sqrt(mse)]
    return pd.Series(np.array(values), index=_MEASURES.view())


def assignment_accuracy(true: Any, estimated: Any) -> float:
    """The share of people in their true class, once the classes are matched in the best way.

    Parameters
    ----------
    true : array-like of shape (n,)
        The true classes, such as a simulated sample's ``classes``.
    estimated : array-like of shape (n,), or the frame that ``MixedPCM.score()`` returns
        The labels, and the number of classes, may differ from those of `true`. Two pandas objects
        are matched by index label. People with a missing class are left out.

    Examples
    --------
    >>> from latentscore import metrics
    >>> metrics.assignment_accuracy(["a", "a", "b", "b"], [1, 1, 0, 1])
    0.75
    """
    if isinstance(estimated, pd.DataFrame) and "class" in estimated:
        estimated = estimated["class"]
    if np.ndim(true) != 1 or np.shape(true) != np.shape(estimated):
        raise InputError(
            "true and estimated must each hold one class for each person, but their shapes are "
            f"{np.shape(true)} and {np.shape(estimated)}."
        )
    if isinstance(true, pd.Series) and isinstance(estimated, pd.Series):
        estimated = aligned(estimated, true.index, "estimated", to="true")
    codes = np.array([pd.factorize(pd.Series(labels))[0] for labels in (true, estimated)])
    codes = codes[:, (codes >= 0).all(axis=0)]
    if not codes.size:
        raise InputError("Nobody has both a true class and an estimated one.")
    if codes.max() >= 1000:
        raise InputError("There are over 1,000 different labels. Pass classes, not scores.")
    table = np.zeros(codes.max(axis=1) + 1)
    np.add.at(table, tuple(codes), 1)
    return float(table[linear_sum_assignment(table, maximize=True)].sum() / table.sum())


def _pair(true: Any, estimated: Any) -> tuple[np.ndarray, np.ndarray]:
    true = _one_column("true", true, getattr(estimated, "name", None))
    estimated = _one_column("estimated", estimated, getattr(true, "name", None))
    if isinstance(true, pd.Series) and isinstance(estimated, pd.Series):
        estimated = aligned(estimated, true.index, "estimated", to="true")
    truth, estimates = _as_vector("true", true), _as_vector("estimated", estimated)
    if len(truth) != len(estimates):
        raise InputError(f"true has {len(truth)} values, but estimated has {len(estimates)}.")
    present = ~(np.isnan(truth) | np.isnan(estimates))
    if not present.any():
        raise InputError("Nobody has both a true value and an estimate.")
    return truth[present], estimates[present]


def _one_column(role: str, values: Any, name: Any) -> Any:
    if not isinstance(values, pd.DataFrame):
        return values
    if values.shape[1] == 1:
        return values.iloc[:, 0]
    name = "theta" if name is None else name
    if name not in values.columns:
        raise InputError(f"{role} has no column {name!r}. Pass one of {list(values.columns)}.")
    return values[name]


def _as_vector(role: str, values: Any) -> np.ndarray:
    if isinstance(values, pd.Series):
        values = values.to_numpy(dtype=float, na_value=np.nan)
    vector = np.asarray(values, dtype=float)
    if vector.ndim == 2 and vector.shape[1] == 1:
        vector = vector[:, 0]
    if vector.ndim != 1:
        raise InputError(f"{role} must have one value a person, not the shape {vector.shape}.")
    if n_infinite := np.isinf(vector).sum():
        raise InputError(
            f"{role} has {n_infinite} infinite values. ML scores are infinite for all-lowest or "
            "all-highest answers: use method='wle', or leave those people out."
        )
    return vector
