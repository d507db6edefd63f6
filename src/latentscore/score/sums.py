"""A table that turns sum scores into θ."""

from typing import Any

import numpy as np
import pandas as pd
from scipy.integrate import cumulative_trapezoid

from latentscore.data.checks import check_choice
from latentscore.engine.backends.datasets import InMemory
from latentscore.engine.backends.threads import serial_blas
from latentscore.exceptions import InputError
from latentscore.inference.shared_marks import marked_on
from latentscore.model import Model
from latentscore.model.population import with_common_prior
from latentscore.results.calibration import Calibration, calibration_of
from latentscore.results.labels import chosen_items, design_at, one_trait
from latentscore.results.sums import (
    SumScores,
    by_points,
    lowest_sum_and_step,
    require_categorical,
    require_sums,
    with_items,
)
from latentscore.score.reporting import in_population

_STEPS = 2 * np.sinh(np.linspace(-2.8, 2.8, 801))  # in SDs or logits, from 0.014 apart up to 16


def sum_score_table(
    model: Any,
    covariates: Any = None,
    *,
    items: Any = None,
    method: str = "eap",
    population: Any = "bank",
) -> pd.DataFrame:
    """The score that goes with each sum score, for scoring by hand.

    Parameters
    ----------
    model : fitted estimator
    covariates : mapping or one-row DataFrame, optional
        Make the table for people with these values; those left out are at their mean or commonest
        level. By default, the table is for the whole population that was fitted.
    items : list, optional
        The items to add up, such as a short form or those that someone answered. By default, all.
    method : {"eap", "wle"}, default="eap"
        The WLE uses no prior, and needs one dimension. For Rasch items it equals `wle`.
    population : "bank", "sample" or (mean, SD), default="bank"
        Whose distribution the EAP scores and the percentiles rest on: a normal trait with this mean
        and SD (with several dimensions, a mapping from their names to such pairs), or the fitted
        sample. "bank" is the sample too, unless the model was linked and there are no `covariates`.
        It is then the mean and variance of the first fit in the chain of links, or standard normal
        for a table of items.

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
    check_choice("method", method, ("eap", "wle"))
    calibration = one_trait(model, "A table of WLEs") if method == "wle" else calibration_of(model)
    chosen = chosen_items(items, calibration.schema)
    require_categorical(calibration, chosen, "sum_score_table", "Leave it out with items=.")
    require_sums(calibration, chosen, "items")
    stated = in_population(calibration, population)
    if covariates is None or not isinstance(population, str):
        calibration = stated
    core, design, weights = _population(calibration, chosen, covariates)
    with serial_blas():
        moments = SumScores(core, chosen, design, weights).moments()
    possible = moments[:, 0] > 0
    if method == "wle":
        means, errors = _weighted_likelihood(calibration, chosen, covariates)[:, possible, None]
    else:
        means, squares = np.hsplit(moments[possible, 1:] / moments[possible, :1], 2)
        errors = np.sqrt(np.maximum(squares - means**2, 0))
    if shared := calibration.shared_marks:
        variance = np.inf if method == "wle" else calibration.population.covariances.item()
        errors = shared.errors(errors, marked_on(chosen, len(core.items)), variance)
    columns: dict[str, np.ndarray] = {}
    for name, mean, error in zip(core.dimensions, means.T, errors.T, strict=True):
        columns |= {name: mean, f"{name}_se": error}
    probability = moments[possible, 0] / moments[:, 0].sum()
    columns["probability"] = probability
    columns["percentile"] = 100 * (probability.cumsum() - probability / 2)
    lowest, step = lowest_sum_and_step(calibration, chosen)
    return pd.DataFrame(columns, pd.Index(lowest + step * np.flatnonzero(possible), name="sum"))


def _weighted_likelihood(calibration: Calibration, items: list[int], covariates: Any) -> np.ndarray:
    """Warm's estimate and its error for each sum, taking the sum as the one answer to one item."""
    model, schema = calibration.model, calibration.schema
    if covariates is None and model.table.items_with_dif.intersection(items):
        raise InputError(
            "These items have DIF, so the WLE of a sum depends on the covariates. Pass values, "
            f"such as covariates={schema.design.typical()}."
        )
    design, (mean, sd) = design_at(schema, covariates), calibration.population.mean_and_sd(0)
    unit = max(sd, 1 / np.median([abs(model.curves.slopes([j], design)).max() for j in items]))
    theta, nudge = mean + unit * _STEPS, 1e-3 * unit
    nodes = np.add.outer([-nudge, 0, nudge], theta).reshape(1, 1, -1, 1)
    curves = (model.curves.curve([j], nodes, design).probabilities[:, 0, 0] for j in items)
    tables = [by_points(model.items[j], own) for j, own in zip(items, curves, strict=True)]
    below, logs, above = np.hsplit(np.log(with_items(np.ones((1, nodes.size)), tables) + 1e-300), 3)
    scores, bends = (above - below) / (2 * nudge), (above - 2 * logs + below) / nudge**2
    information = (np.exp(logs) * scores**2).sum(axis=0) + 1e-12
    pull = (np.exp(logs) * scores * (bends + scores**2)).sum(axis=0) / (2 * information)
    heights = logs + cumulative_trapezoid(pull, theta, initial=0)
    peaks = np.clip(heights.argmax(axis=1), 2, len(theta) - 3)[:, None] + np.arange(2, -3, -1)
    slopes = np.take_along_axis(scores + pull, peaks, 1)
    found = [np.interp(0, own, theta[near]) for own, near in zip(slopes, peaks, strict=True)]
    return np.array([found, np.interp(found, theta, information) ** -0.5])


def _population(
    calibration: Calibration, items: list[int], covariates: Any
) -> tuple[Model, np.ndarray, np.ndarray]:
    """The model, design and weights of the people that the table is for."""
    model = calibration.model
    if covariates is not None or not model.table.column.any():
        return model, design_at(calibration.schema, covariates), np.ones(1)
    if calibration.training is not None and isinstance(calibration.training.dataset, InMemory):
        sample = calibration.sample()
        return model, sample.design[sample.valid], sample.counted_weights()[sample.valid]
    if np.isin(model.table.item[model.table.is_dif], items).any():
        typical = calibration.schema.design.typical().items()
        example = {name: round(x, 2) if isinstance(x, float) else x for name, x in typical}
        raise InputError(
            "This model has DIF, so a sum's meaning depends on the covariates, and it holds no "
            "people in memory to average over. Pass values, such as "
            f"covariates={example}."
        )
    common = with_common_prior(model, calibration.population)
    return common, design_at(calibration.schema), np.ones(1)
