"""How well a fit recovers the item parameters of the model that made its data."""

from typing import Any

import numpy as np
import pandas as pd
from scipy.optimize import linear_sum_assignment

from latentscore.exceptions import InputError
from latentscore.metrics.studies.recovery import recovery
from latentscore.results import tables
from latentscore.results.calibration import Calibration, calibration_of
from latentscore.results.item_parameters import item_parameters

_KEYS = ["parameter", "item", "which"]


def matched_parameters(true: Any, fitted: Any) -> pd.DataFrame:
    """Set each true item parameter beside its estimate.

    Latent classes are matched so that their parameters are closest, apart from a common shift.

    Parameters
    ----------
    true : estimator
        The generating model, such as a simulated sample's ``model``.
    fitted : fitted estimator
        With the same number of classes. Items and dimensions are matched by name.

    Returns
    -------
    DataFrame
        ``parameter`` (a column of ``item_parameters()``, ``intercept_dif``, ``loading_dif``, ...),
        ``item``, ``which`` (a threshold's number, a dimension or a DIF term), ``true`` and
        ``estimate``; with classes also ``class`` and ``fitted_class``. A DIF effect that only one
        model has is 0 in the other.

    Examples
    --------
    >>> from latentscore import TwoPL, metrics, simulate
    >>> X = simulate.pooled_studies(random_state=0).X
    >>> table = metrics.matched_parameters(TwoPL().fit(X), TwoPL().fit(X[:250]))
    >>> list(table.columns)
    ['parameter', 'item', 'which', 'true', 'estimate']
    """
    truth, fit = calibration_of(true), calibration_of(fitted)
    if (n_classes := truth.model.n_classes) != fit.model.n_classes:
        raise InputError(
            f"The true model has {n_classes} classes and the fitted one {fit.model.n_classes}, so "
            "their parameters cannot be paired. Compare scores with metrics.recovery."
        )
    fitted_names = set(fit.item_names)
    if not (shared := [name for name in truth.item_names if name in fitted_names]):
        raise InputError("The two models have no item name in common.")
    true_values, estimates = _by_class(truth), _by_class(fit)
    pairs = [[_paired(own, other, shared) for other in estimates] for own in true_values]
    distances = [[_distance(pair) for pair in row] for row in pairs]
    matches = list(zip(*linear_sum_assignment(distances), strict=True))
    if n_classes == 1:
        return pairs[0][0]
    labelled = [pairs[c][k].assign(**{"class": c, "fitted_class": k}) for c, k in matches]
    return pd.concat(labelled, ignore_index=True)


def parameter_recovery(true: Any, fitted: Any, *, align: str = "none") -> pd.DataFrame:
    """Summarise `matched_parameters` with the measures of `recovery`.

    Parameters
    ----------
    true, fitted : estimator
        As for `matched_parameters`.
    align : {"none", "mean", "standardize", "regression"}, default="none"
        As for `recovery`, within each kind of parameter and class. Use it if the two models give θ
        a different origin or unit.

    Returns
    -------
    DataFrame
        A row for each kind of parameter, in each true class if there are classes.

    Examples
    --------
    >>> from latentscore import TwoPL, metrics, simulate
    >>> X = simulate.pooled_studies(random_state=0).X
    >>> table = metrics.parameter_recovery(TwoPL().fit(X), TwoPL().fit(X[:250]))
    >>> bool(table.loc["difficulty", "correlation"] > 0.9)
    True
    """
    table = matched_parameters(true, fitted)
    groups = table.groupby(["class", "parameter"] if "class" in table else "parameter", sort=False)
    return groups[["true", "estimate"]].apply(
        lambda own: recovery(own["true"], own["estimate"], align=align)
    )


def _by_class(calibration: Calibration) -> list[pd.DataFrame]:
    """Each class's parameters, with the columns of `_KEYS` and a value."""
    model, wide = calibration.model, item_parameters(calibration)
    names = calibration.item_names
    dif = []
    for item, term, kind, value, dimension, category in tables.dif_effects(calibration).to_numpy():
        which = _which(term, dimension if len(model.dimensions) > 1 else None, category)
        dif.append((f"{kind}_dif", item, which, value))
    found = []
    for c in range(model.n_classes):
        own, records = wide.iloc[c * len(names) : (c + 1) * len(names)], []
        for column in own.select_dtypes(float):
            parameter, which = column, ""
            if column.startswith(("threshold_", "discrimination_", "slope_", "intercept_")):
                parameter, which = column.split("_", 1)
            elif column == "discrimination":
                if len(model.dimensions) > 1:
                    continue
                which = model.dimensions[0]
            values = zip(names, own[column], strict=True)
            records += [(parameter, name, which, v) for name, v in values if np.isfinite(v)]
        found.append(pd.DataFrame(records + dif, columns=[*_KEYS, "value"]))
    return found


def _which(*parts: Any) -> str:
    return ", ".join(str(part) for part in parts if not pd.isna(part))


def _paired(true: pd.DataFrame, fitted: pd.DataFrame, items: list[Any]) -> pd.DataFrame:
    keys = pd.concat([true[_KEYS], fitted[_KEYS]]).drop_duplicates()
    table = keys[keys["item"].isin(items)]
    for name, values in {"true": true, "estimate": fitted}.items():
        table = table.merge(values.rename(columns={"value": name}), how="left", on=_KEYS)
    is_dif = table["parameter"].str.endswith("_dif")
    table.loc[is_dif, ["true", "estimate"]] = table.loc[is_dif, ["true", "estimate"]].fillna(0.0)
    return table.dropna().reset_index(drop=True)


def _distance(pair: pd.DataFrame) -> float:
    # Absolute differences, so that one threshold that ran off to its bound cannot decide a match.
    apart = pair["estimate"] - pair["true"]
    return float((apart - apart.groupby(pair["parameter"]).transform("median")).abs().sum())
