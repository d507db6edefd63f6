"""Scores on a scale of the user's own, and the population that such a scale refers to."""

import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from scipy.special import softmax

from latentscore.data.checks import is_number
from latentscore.data.messages import listed, shown
from latentscore.data.options import known_names
from latentscore.exceptions import InputError
from latentscore.model.population import with_common_prior
from latentscore.model.shape import SHAPE_ROWS
from latentscore.results.bank_population import borrowed
from latentscore.results.calibration import Calibration, calibration_of
from latentscore.score.estimates import eap


def rescale(
    model: Any, scores: Any = None, *, mean: float = 50, sd: float = 10, population: Any = "bank"
) -> Any:
    """Scores and their errors on a scale with any mean and SD; by default, T-scores.

    Parameters
    ----------
    model : fitted estimator
    scores : DataFrame or Series, optional
        Any result of this model with the columns of `score`: scores, plausible values, a
        conversion table, groups' means or adaptive tests. By default ``model.score()``.
    mean, sd : float
        What the trait's mean and SD in the population become.
    population : "bank", "sample" or (mean, SD), default="bank"
        As in `sum_score_table`. By default a linked model reports against the old population, so
        that a score means the same in every year. ``(0, 1)`` gives mean + sd × θ.

    Returns
    -------
    DataFrame or Series
        A copy. Columns that are neither scores nor their errors are unchanged.

    Examples
    --------
    >>> import pandas as pd
    >>> from latentscore import TwoPL, score
    >>> bank = pd.DataFrame({"discrimination": 1.5, "difficulty": [-1, 1]})
    >>> model = TwoPL.from_parameters(bank)
    >>> score.rescale(model, model.score([[1, 1]])).round().to_numpy().tolist()
    [[59.0, 8.0]]
    """
    if not (is_number(mean) and is_number(sd) and sd > 0):
        raise InputError(f"mean must be a number and sd a positive one, not {shown((mean, sd))}.")
    people = in_population(calibration_of(model), population)
    scores = eap(model) if scores is None else scores
    names = list(getattr(scores, "columns", getattr(scores, "keys", list)()))
    changed = {}
    for d, dimension in enumerate(people.model.dimensions):
        origin, unit = people.population.mean_and_sd(d)
        for name in names:
            if name == f"{dimension}_se":
                changed[name] = scores[name] * (sd / unit)
            elif re.fullmatch(rf"{re.escape(dimension)}(_pv\d+)?", str(name)):
                changed[name] = mean + (scores[name] - origin) * (sd / unit)
    if not changed:
        raise InputError(
            f"scores must be a table with a column for {listed(people.model.dimensions)}, as "
            "score() gives."
        )
    result = scores.copy()
    for name, values in changed.items():
        result[name] = values
    return result


def in_population(calibration: Calibration, population: Any) -> Calibration:
    """The same items, among the people whom the option `population` names.

    It is the calibration itself if those are its own.
    """
    model = calibration.model
    if not (stated := _stated(calibration, population)):
        return calibration
    mean, covariance = calibration.population.pooled()
    origin, unit = np.zeros(len(mean)), np.ones(len(mean))
    for name, (own_mean, own_sd) in stated.items():
        d = model.dimensions.index(name)
        unit[d] = np.sqrt(covariance[d, d]) / own_sd
        origin[d] = mean[d] - unit[d] * own_mean
    moved = calibration.population.moved(origin, unit)
    model = model.without(SHAPE_ROWS) if model.has_shape else model
    return replace(calibration, model=with_common_prior(model, moved), population=moved)


def population_nodes(calibration: Calibration, dimension: int = 0) -> tuple[np.ndarray, np.ndarray]:
    """Values of one dimension, and the share of the people at each."""
    (mean, sd), shape = calibration.population.mean_and_sd(dimension), calibration.model.shape
    z = np.linspace(-6, 6, 241)
    return mean + sd * z, softmax(-(z**2) / 2 if shape is None else shape.log_density(z))


def _stated(calibration: Calibration, population: Any) -> dict[str, tuple[float, float]]:
    """A mean and an SD for some dimensions."""
    dimensions = calibration.model.dimensions
    if isinstance(population, str) and population in ("bank", "sample"):
        bank = borrowed(calibration) if population == "bank" else {}
        return {name: (mean, np.sqrt(variance)) for name, (mean, variance) in bank.items()}
    stated = population if isinstance(population, Mapping) else {dimensions[0]: population}
    known_names(list(stated), dimensions, "population", "a dimension of the model")
    for pair in stated.values():
        is_pair = isinstance(pair, list | tuple) and len(pair) == 2 and all(map(is_number, pair))
        if not (is_pair and pair[1] > 0):
            raise InputError(
                "population must be 'bank', 'sample', or θ's mean and SD such as (0.5, 1), not "
                f"{shown(pair)}."
            )
    return dict(stated)
