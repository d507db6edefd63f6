"""The check for drift in a fit whose anchors were held at known values."""

from dataclasses import replace
from typing import Any

import numpy as np

from latentscore.engine.backends.threads import serial_blas
from latentscore.exceptions import AnchorWarning, warn
from latentscore.fit.anchors.drift import SMALLEST_DRIFT, Gaps, find_drift
from latentscore.fit.anchors.pairs import Line, Pairs
from latentscore.fit.job import Controls, optimum_of
from latentscore.fit.optimiser import Ascent
from latentscore.fit.problem import Problem, Settings
from latentscore.fit.refits.climb import refitting
from latentscore.model import Kind, Model, Prior, Row, Status
from latentscore.model.constraints import ParameterMap
from latentscore.model.parameters import same_as
from latentscore.results.calibration import Calibration, calibration_of, is_estimator

MOST_ANCHORS = 500  # their covariance grows with the square
_TOLERANCE = 0.01  # in the log-likelihood
_PRIOR_SD = 1.0  # keeps a rarely answered anchor near its known values


def check_anchors(calibration: Calibration, fixed: Any, controls: Controls) -> None:
    """Estimate the anchors anew, and warn of those that have drifted."""
    model = calibration.model
    groups = {} if model.has_classes else _anchors_by_dimension(model)
    if not 0 < len(anchors := [j for own in groups.values() for j in own]) <= MOST_ANCHORS:
        return
    with refitting("Checking the anchors", controls.tol, controls.max_iter) as settings:
        settings = settings._replace(limits_rare_rows=False)
        new = _with_free_anchors(calibration, anchors, settings)
        old = _lender(fixed, calibration, anchors, settings)
    for d, own in groups.items():
        pairs = Pairs.of(old, new, [calibration.item_names[j] for j in own])
        # Most fits end here, and need no standard errors.
        if abs(Gaps.at(pairs, Line()).sizes).max() < SMALLEST_DRIFT / 2:
            continue
        with serial_blas():
            drift = find_drift(pairs, Line())
        if not (text := drift.description()):
            continue
        if drift.drifted.any():
            held, sound = (pairs.new.placed(line).mean_and_sd[0] for line in (Line(), drift.line))
            text += (
                f"fixed holds them all the same, which puts the mean of {model.dimensions[d]!r} at "
                f"{held:z.2f} rather than about {sound:z.2f}. Take them out of fixed, or use "
                "linking.link, which sets them aside."
            )
        else:
            text += "Keep in fixed only those that you trust for reasons of content."
        warn(text, AnchorWarning)


def _lender(
    fixed: Any, borrower: Calibration, anchors: list[int], settings: Settings
) -> Calibration:
    if not is_estimator(fixed):
        return replace(borrower, statistics=None, training=None, known_uncertainty=None)
    lender = calibration_of(fixed)
    if "item_covariates" not in lender.reports or lender.training is None:
        return lender
    # An item may miss a formula alike in both samples, which is no drift.
    names = {borrower.item_names[j] for j in anchors}
    own = [j for j, name in enumerate(lender.item_names) if name in names]
    return _with_free_anchors(lender, own, settings)


def _anchors_by_dimension(model: Model) -> dict[int, list[int]]:
    """The items of one trait whose slopes and intercepts are all known, where they set a scale."""
    table, parameters = model.table, ParameterMap(model.table)
    moves = parameters.spread(np.sqrt(np.arange(len(parameters)) + np.pi)) != 0
    estimated = set(table.item[moves & (table.is_slope | table.is_a(Kind.INTERCEPT))].tolist())
    groups: dict[int, list[int]] = {}
    for j, item in enumerate(model.items):
        if j not in estimated and len(item.traits) == 1:
            groups.setdefault(item.traits[0], []).append(j)
    return {
        d: own
        for d, own in groups.items()
        if len(own) > 1 and table.status_of(Row(Kind.MEAN, -1, d)) == Status.FREE
    }


def _with_free_anchors(
    calibration: Calibration, anchors: list[int], settings: Settings
) -> Calibration:
    """All else stays at its estimate, which keeps the scale."""
    model, table = calibration.model, calibration.model.table
    has_free_loadings = np.array([item.family.free_loadings for item in model.items])[table.item]
    is_free = np.isin(table.item, anchors) & (table.column == 0)
    is_free &= table.is_a(Kind.INTERCEPT) | (table.is_slope & has_free_loadings)
    priors = tuple(
        Prior(same_as(row), model.value(row), _PRIOR_SD)
        for row, own in zip(table.rows, is_free, strict=True)
        if own and model.items[row.item].used
    )
    model = replace(model, table=table.with_only_free(is_free), priors=priors)
    training = calibration.fitted_people()
    problem = Problem(model, calibration.runner(), settings)
    solution = Ascent(problem, model, training.optimum.rule).run(_TOLERANCE)
    training = training._replace(optimum=optimum_of(solution))
    return replace(calibration, model=solution.model, training=training, known_uncertainty=None)
