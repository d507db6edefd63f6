"""Warnings about a finished fit."""

import numpy as np

from latentscore.data.messages import listed, shown
from latentscore.engine.backends.runner import Runner
from latentscore.engine.blocks import Block
from latentscore.exceptions import (
    BoundaryWarning,
    ConvergenceWarning,
    DataWarning,
    InputError,
    warn,
)
from latentscore.fit.optimiser import Solution
from latentscore.model import Kind, Row, Status
from latentscore.results.calibration import Calibration
from latentscore.results.naming import describe

_ROWS_FOR_CORRELATIONS = 3000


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
            "the finest rule. Very steep items are the usual cause.",
            ConvergenceWarning,
        )
    _warn_of_opposed_items(calibration, runner)
    vanished = _warn_of_vanished_dimensions(calibration, runner.n)
    model, schema = calibration.model, calibration.schema
    numbers = np.union1d(np.flatnonzero(solution.at_edge), _runaway_groups(calibration, runner))
    at_edge = [model.table.rows[number] for number in numbers]
    # A dimension without variance takes its correlations along.
    explained = (Kind.LOG_VARIANCE, Kind.CORRELATION) if vanished else ()
    if at_edge := [row for row in at_edge if row.kind not in explained]:
        parts = listed([describe(row, model, schema) for row in at_edge], 5, str)
        warn(
            f"These ran to the edge of their range, and were stopped at finite values: {parts}. "
            "The usual causes are perfect separation (a group or class that never gives some "
            "answer), duplicate items, a rare level and a very skewed covariate. "
            "Their standard errors mean nothing.",
            BoundaryWarning,
        )


def _runaway_groups(calibration: Calibration, runner: Runner) -> np.ndarray:
    """Large impact effects that are all but unknown, as for a group at the floor of every item."""
    model, totals, table = calibration.model, runner.totals, calibration.model.table
    numbers = np.flatnonzero((table.kind == int(Kind.MEAN)) & (table.column > 0))
    if not len(numbers):
        return numbers
    average = totals.design_mean[None]
    spread = np.sqrt(np.diagonal(model.latent_covariance(average)[0]))[table.position[numbers]]
    unit = spread / (totals.contrasts * np.sqrt(totals.unexplained))[table.column[numbers]]
    is_large = np.abs(model.values[numbers]) > 3 * unit
    try:
        variances = np.diagonal(calibration.uncertainty().covariance) if is_large.any() else None
    except InputError:
        variances = None
    if variances is None:
        return numbers[:0]
    log_variances = np.flatnonzero(table.kind == int(Kind.LOG_VARIANCE))
    is_vague = (np.sqrt(variances[numbers]) > 3 * unit) | (variances[log_variances].max() > 9)
    return numbers[is_large & is_vague]


def _warn_of_vanished_dimensions(calibration: Calibration, n: float) -> bool:
    """Warn of free variances that cannot be told from zero."""
    model, table = calibration.model, calibration.model.table
    small = np.log(max(0.15, 15 / np.sqrt(n * len(model.items))))
    is_variance = (table.kind == int(Kind.LOG_VARIANCE)) & (table.column == 0)
    suspects = np.flatnonzero(
        is_variance & (table.status == int(Status.FREE)) & (model.values < small)
    )
    vanished = False
    for number in suspects:
        try:
            covariance, undetermined = calibration.uncertainty()
        except InputError:  # a fit that can have no standard errors must still end
            break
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


def _warn_of_opposed_items(calibration: Calibration, runner: Runner) -> None:
    """A fixed loading cannot turn negative, so look at the answers' correlations instead."""
    model, table = calibration.model, calibration.model.table
    by_trait: dict[int, list[int]] = {}
    for index, item in enumerate(model.items):
        trait = item.dimensions[0]
        is_fixed = table.status[table.number[Row(Kind.LOADING, index, trait)]] == int(Status.FIXED)
        is_trait = trait in item.traits
        if is_fixed and is_trait and item.used and model.value(Row(Kind.LOADING, index, trait)) > 0:
            by_trait.setdefault(trait, []).append(index)
    if not by_trait:
        return
    tallies = runner.totals.tallies(model.items, 1.0)
    means = np.array(
        [t.counts @ np.arange(len(t.counts)) / t.counts.sum() for t in tallies], np.float32
    )
    stride = -(-runner.totals.n_rows // _ROWS_FOR_CORRELATIONS)
    products = runner.total(_answer_products, means, stride).astype(float)
    opposed = []
    for members in by_trait.values():
        own = products[np.ix_(members, members)]
        against = _against_the_majority(own, runner.totals.n_rows / stride)
        opposed += [calibration.schema.items[members[k]].name for k in np.flatnonzero(against)]
    if opposed:
        warn(
            f"High answers on {listed(opposed)} go with low answers on most other items, which "
            "fixed loadings cannot follow. If those items are worded the other way, list them in "
            "reverse (or take them out of it).",
            DataWarning,
        )


def _answer_products(block: Block, means: np.ndarray, stride: int) -> np.ndarray:
    codes = block.rows.codes[::stride]
    centred = (codes - means) * (codes >= 0)
    return centred.T @ centred


def _against_the_majority(products: np.ndarray, n: float) -> np.ndarray:
    """The items on the smaller side of the first principal component, if clearly so."""
    spread = np.sqrt(np.diagonal(products)) + 1e-12
    correlations = products / np.outer(spread, spread)
    component = correlations[np.argmax((correlations**2).sum(axis=1))]
    for _ in range(8):
        component = correlations @ component / np.linalg.norm(component)
    signs = np.sign(component)
    signs *= -1 if (signs.sum(), signs[0]) < (0, 0) else 1
    toward = correlations @ signs
    rest_variance = signs @ toward - 2 * signs * toward + 1
    with_rest = (toward - signs) / np.sqrt(np.maximum(rest_variance, 1e-12))
    return (signs < 0) & (with_rest * np.sqrt(n) < -3)
