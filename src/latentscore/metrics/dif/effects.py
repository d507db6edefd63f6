"""How large DIF is, on the scale of the answers and on that of the scores."""

from collections.abc import Iterator, Mapping
from copy import copy
from dataclasses import replace
from functools import cache
from itertools import product
from typing import Any

import numpy as np
import pandas as pd

from latentscore.data import Design
from latentscore.data.checks import check_choice
from latentscore.data.messages import shown
from latentscore.data.options import as_list, known_names
from latentscore.exceptions import InputError
from latentscore.inference.quadrature import equally_likely
from latentscore.model import Model
from latentscore.results.calibration import Calibration, calibration_of
from latentscore.results.coverage import items_with_dif, level_term, never_seen, usual_values
from latentscore.results.labels import design_at
from latentscore.score.estimates import estimate

_N_NODES = 1024


def wabc(model: Any, contrasts: Any = None) -> pd.DataFrame:
    """The weighted area between an item's expected-answer curves at two values of a covariate.

    The curves' absolute distance is averaged over the two groups' trait distributions, with other
    covariates at their mean or commonest level. It is in the units of the item's categories: for
    a binary item, Curran et al. (2016) take .15 as small DIF and .30 as large.

    Parameters
    ----------
    model : fitted estimator
    contrasts : covariate, list of them, or mapping from covariate to two values, optional
        Without values: each level with an effect against the first without one, a two-valued
        number's two values, and any other number's mean ± 1 SD. A model that holds no people needs
        values for numbers.

    Returns
    -------
    DataFrame
        A row for each item with DIF on a covariate: `item`, `covariate`, `reference`, `focal`,
        `wabc`, `signed` (positive if the focal group answers higher at equal θ, after `reverse`)
        and `after_search`. A contrast with a group that never saw the item is NaN.

    Examples
    --------
    >>> from latentscore import metrics, simulate
    >>> truth = simulate.pooled_studies(n_items=6, dif_size="large", random_state=0).model
    >>> metrics.wabc(truth, {"gender": (-1, 1)})["item"].tolist()
    ['item2', 'item3', 'item5']
    """
    calibration = calibration_of(model)
    schema, core, records = calibration.schema, calibration.model, []

    @cache
    def group(name: str, value: Any) -> tuple[np.ndarray, np.ndarray]:
        unseen = never_seen(calibration, {name: value}, schema.design.typical())
        return design_at(schema, {name: value}), unseen

    for j, name, *values in _contrasts(calibration, contrasts):
        rows, unseen = zip(*(group(name, value) for value in values), strict=True)
        theta = _trait_values(core, np.vstack(rows))
        reference, focal = (core.curves.at(j, theta, row).mean for row in rows)
        apart = np.where(unseen[0][j] or unseen[1][j], np.nan, focal - reference)
        records.append((schema.items[j].name, name, *values, np.abs(apart).mean(), apart.mean()))
    columns = ["item", "covariate", "reference", "focal", "wabc", "signed"]
    return pd.DataFrame(records, columns=columns).assign(after_search=calibration.follows_search)


def dif_summary(model: Any, contrasts: Any = None, *, by: str = "covariate") -> pd.DataFrame:
    """An item × covariate table of DIF, with its net effect on the expected total score.

    A cell says how much higher the focal group is expected to answer at equal θ, in the item's
    categories and after `reverse`: the column `signed` of `wabc`. It is 0 without DIF. An effect on
    the loading alone can average out, which `wabc` would show.

    Parameters
    ----------
    model : fitted estimator
    contrasts : optional
        As in `wabc`.
    by : {"covariate", "level"}, default="covariate"
        With "covariate", a cell of a covariate with several levels is that of the level where it is
        largest. With "level", each level that has DIF gets a column, such as ``site[B]``, with NaN
        for the items that it never saw.

    Returns
    -------
    DataFrame
        A row for each item, and last the row ``"(total)"``, in which effects may cancel.

    Examples
    --------
    >>> from latentscore import MNLFA, metrics, simulate
    >>> sample = simulate.pooled_studies(n_items=6, random_state=0)
    >>> table = metrics.dif_summary(MNLFA(dif=sample.dif).fit(sample.X, sample.covariates))
    >>> table.shape, table.index[-1]
    ((7, 3), '(total)')
    """
    check_choice("by", by, ("covariate", "level"))
    calibration = calibration_of(model)
    design, names = calibration.schema.design, calibration.item_names
    if not design.covariates:
        raise InputError("A summary of DIF needs a model with covariates. Fit MNLFA with them.")
    contrasts = _as_mapping(contrasts, design)
    sizes, number = wabc(model, contrasts), {name: j for j, name in enumerate(names)}
    columns: dict[str, np.ndarray] = {}
    for name in contrasts:
        levels = {}
        for focal, rows in sizes[sizes["covariate"] == name].groupby("focal", sort=False):
            cells = np.where(never_seen(calibration, {name: focal}, {}), np.nan, 0.0)
            cells[[number[item] for item in rows["item"]]] = rows["signed"]
            levels[level_term(design, name, focal) or name] = np.append(cells, np.nansum(cells))
        if by == "covariate" or not levels:
            every = np.nan_to_num([np.zeros(len(names) + 1), *levels.values()])
            levels = {name: every[np.abs(every).argmax(axis=0), range(len(names) + 1)]}
        columns |= levels
    return pd.DataFrame(columns, pd.Index([*names, "(total)"], name="item", tupleize_cols=False))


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
    corrected, raw = (estimate(m, X, covariates, method, impact) for m in (model, blind))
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


def _as_mapping(contrasts: Any, design: Design) -> Mapping[str, Any]:
    if isinstance(contrasts, Mapping):
        return contrasts
    return dict.fromkeys(design.covariates if contrasts is None else as_list(contrasts))


def _contrasts(calibration: Calibration, contrasts: Any) -> Iterator[tuple[int, str, Any, Any]]:
    """Each item's number, with a covariate that moves it and two values to compare."""
    design, with_dif = calibration.schema.design, items_with_dif(calibration)
    contrasts = _as_mapping(contrasts, design)
    known_names(list(contrasts), design.covariates, "contrasts", "a covariate of the model")
    for name, pair in contrasts.items():
        if pair is not None and np.shape(pair) != (2,):
            raise InputError(f"contrasts needs two values for {shown(name)}, not {pair!r}.")
        items = sorted(with_dif[name])
        if pair is None and name in design.levels:
            yield from _level_contrasts(calibration, name, items)
        elif items:
            low, high = usual_values(calibration, name, "contrasts") if pair is None else pair
            yield from ((j, name, low, high) for j in items)


def _level_contrasts(
    calibration: Calibration, name: str, items: list[int]
) -> Iterator[tuple[int, str, Any, Any]]:
    """Each level that has an effect or never saw the item, against the first that is neither."""
    design, table = calibration.schema.design, calibration.model.table
    levels, typical = design.levels[name], design.typical()
    is_odd = np.array([never_seen(calibration, {name: level}, typical) for level in levels]).T
    for number in np.flatnonzero(table.is_dif):
        for node, part in design.recipes[table.column[number]]:
            if name in node.covariates():
                is_odd[table.item[number], part if node.op == "levels" else slice(1, None)] = True
    for (focal, level), j in product(enumerate(levels), items):
        if is_odd[j, focal] and focal != (reference := int(np.argmin(is_odd[j]))):
            yield j, name, levels[reference], level


def _trait_values(model: Model, groups: np.ndarray) -> np.ndarray:
    """Equally likely values of θ, as many from each group."""
    standard = equally_likely(len(model.dimensions), _N_NODES)
    return np.concatenate(model.theta_at(standard, groups))
