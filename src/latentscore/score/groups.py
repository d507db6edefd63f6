"""Estimates for whole groups: their random effects, and their change over time."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from latentscore.data import Sample
from latentscore.data.messages import shown
from latentscore.data.tables.cells import key_of
from latentscore.engine.group_scoring import contrast_moments
from latentscore.engine.groups import GroupPosteriors
from latentscore.exceptions import InputError
from latentscore.model.random_effects import raw_factor
from latentscore.results.calibration import Calibration, calibration_of
from latentscore.results.random_effects import effect_names, require_groups
from latentscore.score.extrapolation import within_range

Estimates = Callable[[Sample, GroupPosteriors], np.ndarray]
"""Has a row for each group of a block."""


def change(
    model: Any, time: str, start: Any, end: Any, X: Any = None, covariates: Any = None
) -> pd.DataFrame:
    """Each group's change in θ between two occasions, with its standard error.

    The two scores' errors are correlated, so `change_se` does not follow from theirs. A change is
    reliable at the 5% level if it lies more than 1.96 standard errors from 0.

    Parameters
    ----------
    model : fitted MNLFA with `random`
    time : str
        The column that names the occasions.
    start, end
        Two of its values.
    X, covariates
        As in `eap`.

    Returns
    -------
    DataFrame
        A row for each group, with `change` and `change_se`: the posterior mean and SD of θ at
        `end` minus θ at `start`. They are NaN for a group that has no answers at one of the two.
        Several rows at one occasion count by their mean.

    Examples
    --------
    >>> from latentscore import MNLFA, score, simulate
    >>> sample = simulate.repeated_measures(random_state=0)
    >>> model = MNLFA(dif=None, random="1 + time | id").fit(sample.X, sample.covariates)
    >>> list(score.change(model, "time", 0, 3).columns)
    ['change', 'change_se']
    """
    calibration = calibration_of(model)
    require_groups(calibration, "change")
    if key_of(start) == key_of(end):
        raise InputError(f"start and end are both {shown(start)}. Name two occasions.")
    names = ["change", "change_se", "rows_at_start", "rows_at_end"]
    table = _by_group(calibration, X, covariates, names, partial(_changes, time, start, end))
    for value, name in zip((start, end), names[2:], strict=True):
        if not table.pop(name).sum():
            raise InputError(f"No row with answers has {shown(value)} in {shown(time)}.")
    return table


def _changes(
    time: str, start: Any, end: Any, sample: Sample, groups: GroupPosteriors
) -> np.ndarray:
    assert sample.groups is not None
    grouping, positions = groups.grouping, groups.block.positions
    at = sample.groups.rows_at(time, [start, end], positions).astype(float)
    counts = grouping.sums(at)
    mean, variance = contrast_moments(groups, at / np.maximum(counts, 1)[grouping.of_row] @ [-1, 1])
    has_both = np.where(counts.all(axis=1), 1.0, np.nan)
    return np.column_stack([mean * has_both, np.sqrt(variance) * has_both, counts])


def random_effects(calibration: Calibration, X: Any, covariates: Any) -> pd.DataFrame:
    require_groups(calibration, "random_effects")
    names = [name + suffix for name in effect_names(calibration) for suffix in ("", "_se")]
    factor = raw_factor(calibration.model, calibration.schema.design)
    return _by_group(calibration, X, covariates, names, partial(_effects, factor))


def _effects(factor: np.ndarray, sample: Sample, groups: GroupPosteriors) -> np.ndarray:
    mean, covariance = groups.effect_moments()
    se = np.sqrt(np.einsum("jk,gkl,jl->gj", factor, covariance, factor))
    return np.stack([mean @ factor.T, se], axis=2).reshape(len(se), -1)


def _by_group(
    calibration: Calibration, X: Any, covariates: Any, names: list[str], estimates: Estimates
) -> pd.DataFrame:
    """In the order in which the groups first occur; NaN for one without answers."""
    scorer, n_jobs = calibration.scorer, calibration.n_jobs

    def frame(sample: Sample) -> pd.DataFrame:
        numbers = np.full((len(sample.index), len(names)), np.nan)

        def fill(groups: GroupPosteriors) -> None:
            numbers[groups.block.positions] = estimates(sample, groups)[groups.grouping.of_row]

        scorer.for_groups(sample, fill, n_jobs)
        assert sample.groups is not None
        found = pd.DataFrame(numbers, columns=names).groupby(sample.groups.numbers, sort=False)
        labels = sample.groups.labels[~pd.Index(sample.groups.numbers).duplicated()]
        return found.first().set_axis(pd.Index(labels))

    checked = frame if X is None else within_range(calibration, frame)
    return calibration.dataset(X, covariates).per_group(checked)
