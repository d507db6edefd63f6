"""A table that turns sum scores into θ."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from latentscore.data import ItemCoding
from latentscore.data.checks import check_choice
from latentscore.engine.backends.threads import serial_blas
from latentscore.exceptions import InputError
from latentscore.model import Model
from latentscore.model.population import with_common_prior
from latentscore.model.shape import SHAPE_ROWS
from latentscore.results.calibration import Calibration, calibration_of
from latentscore.results.labels import as_scored, chosen_items, design_at
from latentscore.results.sums import SumScores, require_categorical


def sum_score_table(
    model: Any, covariates: Any = None, *, items: Any = None, population: str = "bank"
) -> pd.DataFrame:
    """The EAP score that goes with each sum score, for scoring by hand.

    Parameters
    ----------
    model : fitted estimator
    covariates : mapping or one-row DataFrame, optional
        Make the table for people with these values; those left out are at their mean or commonest
        level. By default, the table is for the whole population that was fitted.
    items : list, optional
        The items to add up, such as a short form or those that someone answered. By default, all.
    population : {"bank", "sample"}, default="bank"
        For a model that was linked with `fixed`, and without `covariates`: whose distribution the
        scores and percentiles rest on. The bank's makes the table agree with the bank's own. It is
        a fitted lender's mean and variance, and standard normal for a table of items.

    Returns
    -------
    DataFrame
        Indexed by the sum of the answers in their own codes, after `reverse`. Text labels, and
        codes whose steps are uneven, count 0, 1, 2, ... It has each dimension's score and standard
        error, the sum's ``probability``, and its ``percentile``: the percentage with a lower sum
        plus half of that with the same.

    Examples
    --------
    >>> from latentscore import TwoPL, score, simulate
    >>> model = TwoPL().fit(simulate.pooled_studies(n_items=6, random_state=0).X)
    >>> table = score.sum_score_table(model)
    >>> list(table.index), list(table.columns)
    ([0, 1, 2, 3, 4, 5, 6], ['theta', 'theta_se', 'probability', 'percentile'])
    """
    calibration = calibration_of(model)
    chosen = chosen_items(items, calibration.schema)
    require_categorical(calibration, chosen, "sum_score_table", "Leave it out with items=.")
    for index in chosen:
        if not ((item := calibration.model.items[index]).family.is_ordered or item.right):
            raise InputError(
                f"The options of {calibration.item_names[index]!r} have no order, so they have no "
                "sum. Give the item a key, or leave it out with items=."
            )
    check_choice("population", population, ("bank", "sample"))
    if population == "bank" and covariates is None and "bank_population" in calibration.reports:
        calibration = _in_the_banks_population(calibration)
    core, design, weights = _population(calibration, chosen, covariates)
    with serial_blas():
        moments = SumScores(core, chosen, design, weights).moments()
    possible = moments[:, 0] > 0
    means, squares = np.hsplit(moments[possible, 1:] / moments[possible, :1], 2)
    columns: dict[str, np.ndarray] = {}
    for name, mean, square in zip(core.dimensions, means.T, squares.T, strict=True):
        columns |= {name: mean, f"{name}_se": np.sqrt(np.maximum(square - mean**2, 0))}
    probability = moments[possible, 0] / moments[:, 0].sum()
    columns["probability"] = probability
    columns["percentile"] = 100 * (probability.cumsum() - probability / 2)
    lowest, step = _lowest_sum_and_step(
        [as_scored(core, calibration.schema, index) for index in chosen]
    )
    return pd.DataFrame(columns, pd.Index(lowest + step * np.flatnonzero(possible), name="sum"))


def _in_the_banks_population(calibration: Calibration) -> Calibration:
    model, bank = calibration.model, calibration.reports["bank_population"].set_index("dimension")
    bank = bank.reindex(list(model.dimensions))
    mean, covariance = calibration.population.pooled()
    unit = np.nan_to_num(np.sqrt(np.diagonal(covariance) / bank["variance"].to_numpy()), nan=1.0)
    origin = np.nan_to_num(mean - unit * bank["mean"].to_numpy())
    population = calibration.population.moved(origin, unit)
    model = model.without(SHAPE_ROWS) if model.has_shape else model
    return replace(calibration, model=with_common_prior(model, population), population=population)


def _population(
    calibration: Calibration, items: list[int], covariates: Any
) -> tuple[Model, np.ndarray, np.ndarray]:
    """The model, design and weights of the people that the table is for."""
    model = calibration.model
    if covariates is not None or not model.table.column.any():
        return model, design_at(calibration.schema, covariates), np.ones(1)
    if calibration.training is not None:
        sample = calibration.sample()
        weights = np.ones(len(sample.valid)) if sample.weights is None else sample.weights
        return model, sample.design[sample.valid], weights[sample.valid]
    if np.isin(model.table.item[model.table.is_dif], items).any():
        raise InputError(
            "This model has DIF, so a sum's meaning depends on the covariates, and it holds no "
            "people to average over. Pass values, such as "
            f"covariates={calibration.schema.design.typical()}."
        )
    common = with_common_prior(model, calibration.population)
    return common, design_at(calibration.schema), np.ones(1)


def _lowest_sum_and_step(items: list[ItemCoding]) -> tuple[Any, Any]:
    places = [item.points[0] for item in items]
    scales: list[Any] = [item.scale for item in items]
    if not any(isinstance(label, str | bool) for scale in scales for label in scale):
        steps = np.concatenate([np.diff(scale) for scale in scales])
        if steps[0] > 0 and np.allclose(steps, steps[0]):
            return sum(scale[place] for scale, place in zip(scales, places, strict=True)), steps[0]
    return sum(places), 1
