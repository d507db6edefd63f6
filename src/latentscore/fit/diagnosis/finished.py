"""Warnings about a finished fit."""

import numpy as np
import pandas as pd

from latentscore.data.messages import listed, shown
from latentscore.engine.backends.runner import Runner
from latentscore.exceptions import (
    BoundaryWarning,
    ConvergenceWarning,
    DataWarning,
    warn,
)
from latentscore.fit.diagnosis.item_pairs import ItemPairs
from latentscore.fit.diagnosis.weights import warn_of_counts
from latentscore.fit.optimiser import Solution
from latentscore.model import Kind, Model, Status
from latentscore.model.random_effects import blamed_at_edge
from latentscore.results.calibration import Calibration
from latentscore.results.naming import describe

_STEEP = 4.0


def diagnose(calibration: Calibration, solution: Solution) -> None:
    runner = solution.problem.runner
    if not solution.converged:
        warn(
            f"The fit did not converge in {solution.n_iter} iterations, so its estimates may be "
            "far from the best. Raise max_iter, or simplify the model.",
            ConvergenceWarning,
        )
    elif not solution.accurate:
        warn(
            f"The integration error in the log-likelihood is still about {solution.error:.2g} with "
            f"the finest rule. {_why_integration_is_hard(solution)} Do not trust smaller "
            "differences between models.",
            ConvergenceWarning,
        )
    if calibration.fitted_people().dataset.weighted and not runner.frequency_weights:
        warn_of_counts(calibration.model, runner)
    _warn_of_odd_items(calibration, runner)
    if "priors" in calibration.reports:
        _warn_of_priors(calibration.reports["priors"])
    model, schema = calibration.model, calibration.schema
    stopped = blamed_at_edge(model, solution.at_edge)
    if model.n_random_effects:
        vanished = _warn_of_vanished_residual(model, stopped)
    else:
        vanished = _warn_of_vanished_dimensions(calibration, runner.n)
    numbers = np.union1d(np.flatnonzero(stopped), _runaway_groups(calibration, runner))
    at_edge = [model.table.rows[number] for number in numbers]
    # A dimension without variance takes its correlations along.
    explained = (Kind.LOG_VARIANCE, Kind.CORRELATION) if vanished else ()
    if at_edge := [row for row in at_edge if row.kind not in explained]:
        parts = listed(dict.fromkeys(describe(row, model, schema) for row in at_edge), 5, str)
        warn(
            f"These ran to the edge of their range, and were stopped at finite values: {parts}. "
            "The usual causes are perfect separation (a group or class that never gives some "
            "answer), duplicate items, a rare level and a very skewed covariate. "
            "Their standard errors mean nothing.",
            BoundaryWarning,
        )


def _why_integration_is_hard(solution: Solution) -> str:
    model, table = solution.model, solution.model.table
    has_categories = np.array([bool(item.used) for item in model.items])[table.item]
    if (np.abs(model.values[table.is_baseline(Kind.LOADING) & has_categories]) > _STEEP).any():
        return "Some items are very steep."
    if len(model.dimensions) > 1:
        return f"It comes from integrating over {len(model.dimensions)} dimensions."
    return "The trait is very wide beside the range that one item covers."


def _runaway_groups(calibration: Calibration, runner: Runner) -> np.ndarray:
    """Large impact effects that are all but unknown, as for a group at the floor of every item."""
    model, totals, table = calibration.model, runner.totals, calibration.model.table
    numbers = np.flatnonzero(table.is_a(Kind.MEAN) & (table.column > 0))
    if not len(numbers):
        return numbers
    average = totals.design_mean[None]
    spread = np.sqrt(np.diagonal(model.latent_covariance(average)[0]))[table.position[numbers]]
    unit = spread / (totals.contrasts * np.sqrt(totals.unexplained))[table.column[numbers]]
    is_large = np.abs(model.values[numbers]) > 3 * unit
    if not (is_large.any() and (uncertainty := calibration.uncertainty_if_any())):
        return numbers[:0]
    variances = np.diagonal(uncertainty.covariance)
    log_variances = np.flatnonzero(table.is_a(Kind.LOG_VARIANCE))
    is_vague = (np.sqrt(variances[numbers]) > 3 * unit) | (variances[log_variances].max() > 9)
    return numbers[is_large & is_vague]


def _warn_of_vanished_residual(model: Model, at_edge: np.ndarray) -> bool:
    if vanished := bool((at_edge & model.table.is_baseline(Kind.LOG_VARIANCE)).any()):
        warn(
            "The residual variance ran to zero, and was stopped just short of it: the random "
            "effects account for all that a group's rows show. The other estimates hold, but the "
            "standard errors of changes are then too small if there is any residual at all.",
            BoundaryWarning,
        )
    return vanished


def _warn_of_vanished_dimensions(calibration: Calibration, n: float) -> bool:
    """Warn of free variances that cannot be told from zero."""
    model, table = calibration.model, calibration.model.table
    small = np.log(max(0.15, 15 / np.sqrt(n * len(model.items))))
    is_variance = table.is_baseline(Kind.LOG_VARIANCE)
    suspects = np.flatnonzero(is_variance & table.has(Status.FREE) & (model.values < small))
    vanished = False
    for number in suspects:
        if not (uncertainty := calibration.uncertainty_if_any()):
            break
        covariance, undetermined = uncertainty
        # The variance is then less than three standard errors from zero.
        if undetermined[number] or covariance[number, number] > 1 / 9:
            row, vanished = table.rows[number], True
            variance = describe(row, model, calibration.schema)
            warn(
                f"T{variance[1:]} is {np.exp(model.values[number]):.2g}, which these data "
                "cannot tell from zero. They show no sign that people differ on "
                f"{shown(model.dimensions[row.position])}"
                + (" in that class." if model.n_classes > 1 else ", so its scores say little."),
                BoundaryWarning,
            )
    return vanished


def _warn_of_odd_items(calibration: Calibration, runner: Runner) -> None:
    model, names = calibration.model, calibration.item_names
    pairs = ItemPairs.of(model, runner)
    if opposed := [names[j] for j in pairs.opposed(model, runner)]:
        warn(
            f"High answers on {listed(opposed)} go with low answers on the other items. If those "
            "items are worded the other way, list them in reverse (or take them out of it). If "
            "they are scored right or wrong, check their key.",
            DataWarning,
        )
    if copies := pairs.copies(model):
        both = listed(copies, 5, lambda pair: " and ".join(shown(names[j]) for j in pair))
        warn(
            f"These items are copies of each other, or nearly so: {both}. One answer then counts "
            "twice, and scores look more certain than they are. Leave one of each pair out.",
            DataWarning,
        )


def _warn_of_priors(report: pd.DataFrame) -> None:
    parts = []
    for reason, rows in report.groupby("reason", sort=False):
        is_long = len(rows) > 4 and all(rows["item"].notna())
        names = (
            listed(dict.fromkeys(rows["item"])) if is_long else listed(rows["parameter"], 5, str)
        )
        parts.append(f"{'parameters of ' * is_long}{names} ({reason})")
    warn(
        f"The data do not determine {'; '.join(parts)}. Priors keep these estimates sensible, and "
        "summary() lists them. To fit without them, set prior=None.",
        BoundaryWarning,
    )
