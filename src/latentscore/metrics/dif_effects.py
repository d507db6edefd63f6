"""How large DIF is, on the scale of the answers and on that of the scores."""

from collections.abc import Mapping
from copy import copy
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from latentscore.data.messages import shown, unknown_name
from latentscore.engine.totals import Totals
from latentscore.exceptions import InputError
from latentscore.inference.quadrature import equally_likely
from latentscore.model import Model
from latentscore.results.calibration import Calibration, calibration_of
from latentscore.results.labels import design_at
from latentscore.score.estimates import estimate

_N_NODES = 1024


def wabc(model: Any, contrasts: Mapping[str, tuple[Any, Any]] | None = None) -> pd.DataFrame:
    """The weighted area between an item's expected-answer curves at two values of a covariate.

    The curves' absolute distance is averaged over the two groups' trait distributions, with other
    covariates at their mean or commonest level. It is in the units of the item's categories: for
    a binary item, Curran et al. (2016) take .15 as small DIF and .30 as large.

    Parameters
    ----------
    model : fitted estimator
    contrasts : mapping from covariate to two values, optional
        By default each level against the reference, a two-valued number's two values, and any
        other number's mean ± 1 SD. A model that holds no people needs this for numbers.

    Returns
    -------
    DataFrame
        A row for each item with DIF on a covariate: `item`, `covariate`, `reference`, `focal`,
        `wabc`, `signed` (positive if the focal group answers higher at equal θ, after `reverse`)
        and `after_search`.

    Examples
    --------
    >>> from latentscore import metrics, simulate
    >>> truth = simulate.pooled_studies(n_items=6, dif_size="large", random_state=0).model
    >>> metrics.wabc(truth, {"gender": (-1, 1)})["item"].tolist()
    ['item2', 'item3', 'item5']
    """
    calibration = calibration_of(model)
    design, table = calibration.schema.design, calibration.model.table
    items_with_dif: dict[str, set[int]] = {name: set() for name in design.covariates}
    for number in np.flatnonzero(table.is_dif):
        for node, _ in design.recipes[table.column[number]]:
            for name in node.covariates():
                items_with_dif[name].add(table.item[number])
    if contrasts is None:
        pairs = _usual_contrasts(calibration, [name for name, own in items_with_dif.items() if own])
    else:
        for name, pair in contrasts.items():
            if name not in design.covariates:
                raise unknown_name(name, design.covariates, "contrasts", "a covariate of the model")
            if np.shape(pair) != (2,):
                raise InputError(f"contrasts needs two values for {shown(name)}, not {pair!r}.")
        pairs = [(name, *pair) for name, pair in contrasts.items()]

    records = []
    for name, *values in pairs:
        groups = np.vstack([design_at(calibration.schema, {name: value}) for value in values])
        theta = _trait_values(calibration.model, groups)
        for j in sorted(items_with_dif[name]):
            reference, focal = (
                calibration.model.curves.at(j, theta, group[None]).mean for group in groups
            )
            sizes = np.abs(focal - reference).mean(), (focal - reference).mean()
            records.append((calibration.schema.items[j].name, name, *values, *sizes))
    columns = ["item", "covariate", "reference", "focal", "wabc", "signed"]
    return pd.DataFrame(records, columns=columns).assign(after_search=calibration.follows_search)


def dif_score_shift(
    model: Any, X: Any = None, covariates: Any = None, *, method: str = "eap", impact: bool = True
) -> pd.DataFrame:
    """How far the correction for DIF moves each person's score.

    The score without DIF gives everyone the item parameters of the average fitted person (for an
    item bank, its baseline values). The prior and the scale stay as they are.

    Parameters
    ----------
    model, X, covariates, impact
        As in `latentscore.score.eap`.
    method : {"eap", "map", "wle", "ml"}, default="eap"

    Returns
    -------
    DataFrame
        On the index of `X`, for each dimension: ``theta``, ``theta_without_dif``, ``theta_shift``
        (the first minus the second) and ``theta_shift_in_se``.

    Examples
    --------
    >>> from latentscore import MNLFA, metrics, simulate
    >>> sample = simulate.pooled_studies(random_state=0)
    >>> model = MNLFA(dif=sample.dif).fit(sample.X, sample.covariates)
    >>> list(metrics.dif_score_shift(model).columns)
    ['theta', 'theta_without_dif', 'theta_shift', 'theta_shift_in_se']
    """
    calibration, blind = calibration_of(model), copy(model)
    fitted = calibration.model
    blind.calibration_ = replace(
        calibration, model=fitted.with_values(np.where(fitted.table.is_dif, 0.0, fitted.values))
    )
    corrected, raw = (estimate(m, X, covariates, method, impact, "average") for m in (model, blind))
    columns: dict[str, Any] = {}
    for name in fitted.dimensions:
        shift = corrected[name] - raw[name]
        columns |= {
            name: corrected[name],
            f"{name}_without_dif": raw[name],
            f"{name}_shift": shift,
            f"{name}_shift_in_se": shift / corrected[f"{name}_se"],
        }
    return corrected[[]].assign(**columns)


def _usual_contrasts(calibration: Calibration, names: list[str]) -> list[tuple[Any, ...]]:
    design, pairs = calibration.schema.design, list[tuple[Any, ...]]()
    totals = None if calibration.training is None else calibration.runner().totals
    for name in names:
        if levels := design.sources[name].levels:
            pairs += [(name, levels[0], level) for level in levels[1:]]
        elif totals is not None and name in design.names:
            k = design.names.index(name)
            values = design.centre[k] + design.scale[k] * _low_and_high(totals, k)
            pairs.append((name, *(values.round(10) + 0.0).tolist()))
        else:
            raise InputError(
                f"The model does not hold the values of {shown(name)}. Name two to compare, as in "
                f"contrasts={{{shown(name)}: (low, high)}}."
            )
    return pairs


def _low_and_high(totals: Totals, column: int) -> np.ndarray:
    if (values := totals.column_values[column]) and len(values) == 2:
        return np.array(sorted(values))
    mean, square = totals.design_products[[0, column], column] / totals.total_weight
    return mean + np.sqrt(square - mean**2) * np.array([-1, 1])


def _trait_values(model: Model, groups: np.ndarray) -> np.ndarray:
    """Equally likely values of θ, as many from each group."""
    standard = equally_likely(len(model.dimensions), _N_NODES)
    return np.concatenate(model.theta_at(standard, groups))
