"""The estimates' covariance, from the observed information and the penalty's curvature."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from latentscore.data.limits import MAX_PARAMETERS_WITH_ERRORS, check_limit
from latentscore.engine.backends.runner import Runner
from latentscore.engine.differences import differenced_information
from latentscore.engine.estep import adequate_sums
from latentscore.engine.information import information
from latentscore.engine.kernels.arrays import POSTERIOR
from latentscore.engine.layout import Layout
from latentscore.engine.rules import Grid, Rule
from latentscore.exceptions import InputError
from latentscore.inference.scale import Optimum
from latentscore.model import Model, Status
from latentscore.model.penalty import Penalty
from latentscore.model.random_effects import blamed_at_edge
from latentscore.model.rescaling import Rescaling


class Curvature(NamedTuple):
    """Derivatives of the log-likelihood in a layout's free parameters."""

    gradient: np.ndarray
    information: np.ndarray
    score_covariance: np.ndarray | None  # for the sandwich; None where it equals the information


class Uncertainty(NamedTuple):
    """Over the rows of the parameter table, on standardised design columns."""

    covariance: np.ndarray
    undetermined: np.ndarray  # rows with no standard error, such as those at a limit


def uncertainty_at(optimum: Optimum, runner: Runner, robust: bool) -> Uncertainty:
    """With θ's origin and unit moved as the optimum says, but still held by the same rows."""
    model, layout = optimum.model, Layout(optimum.model)
    parameters = layout.parameters
    gradient, information, spread = curvature_at(model, layout, optimum.rule, runner, robust)
    x = model.values[parameters.free_rows]
    chosen = Penalty.of([p for p in model.priors if p.is_chosen], model.table, parameters)
    bend = optimum.penalty.at(x).curvature(parameters) - chosen.at(x).curvature(parameters)
    if bend.any():
        bend = parameters.tiles.dense(bend)
        information, spread = information + bend, None if spread is None else spread + bend
    free = (model.table.has(Status.FREE) & ~optimum.at_edge)[parameters.free_rows]
    covariance, undetermined = invert(Curvature(gradient, information, spread), free)
    rescaling = Rescaling(model)
    for _ in range(2):  # the rows, then the columns
        changes = parameters.spread(covariance)
        covariance = rescaling.moved_changes(changes, optimum.origin, optimum.unit).T
    at_edge = blamed_at_edge(model, optimum.at_edge)
    return Uncertainty(covariance, (parameters.spread(undetermined) != 0) | at_edge)


def curvature_at(
    model: Model,
    layout: Layout,
    rule: Rule,
    runner: Runner,
    robust: bool,
    observed: bool = True,
) -> Curvature:
    """Derivatives for weights that sum to the sample size.

    Unless `observed`, the information is the outer product of people's scores, which is cheaper
    and has no saddles, and `rule` must be the one with which the model was fitted.
    """
    advice = "Scores and item_parameters() need no standard errors."
    check_limit(
        "parameters for standard errors", layout.n_tracked, MAX_PARAMETERS_WITH_ERRORS, advice
    )
    if isinstance(rule, Grid) and observed:
        rule = adequate_sums(runner, model, layout, rule, POSTERIOR)[2]
    by_differences = (
        observed and layout.n_dimensions > 1 and not (layout.is_concave or layout.pieces)
    )
    sums = runner.total(information, model, layout, rule, robust, observed and not by_differences)
    if by_differences:
        sums = replace(sums, matrix=runner.total(differenced_information, model, layout, rule))
    factor = runner.weight_factor
    spread = None
    if robust:
        n = len(sums.clusters) or runner.n_independent
        if n < 2:
            raise InputError("cluster has only one value, so it says nothing about sampling error.")
        scores = sums.cluster_scores
        products = scores.T @ scores if len(scores) else sums.score_products
        spread = factor**2 * n / (n - 1) * (products - np.outer(sums.gradient, sums.gradient) / n)
    return Curvature(factor * sums.gradient, factor * sums.matrix, spread)


def effective_parameters(optimum: Optimum, runner: Runner) -> float:
    """trace(information⁻¹ × the scores' covariance): the number of parameters × a design effect."""
    model, layout = optimum.model, Layout(optimum.model)
    found = curvature_at(model, layout, optimum.rule, runner, robust=True)
    free = (model.table.has(Status.FREE) & ~optimum.at_edge)[layout.parameters.free_rows]
    inverse = invert(found._replace(score_covariance=None), free)[0]
    return float((inverse * found.score_covariance).sum() + model.table.n_free - free.sum())


def invert(curvature: Curvature, free: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The covariance of the `free` parameters, and which of them are undetermined."""
    size, at = len(free), np.ix_(free, free)
    covariance, undetermined = np.zeros((size, size)), np.zeros(size, bool)
    if free.any():
        inverse, undetermined[free] = _inverse(curvature.information[at])
        if curvature.score_covariance is not None:
            inverse = inverse @ curvature.score_covariance[at] @ inverse
        covariance[at] = inverse
    return covariance, undetermined


def _inverse(matrix: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The inverse on the directions with positive curvature, and who takes part in the others."""
    scale = 1 / np.sqrt(np.maximum(np.abs(np.diagonal(matrix)), 1e-300))
    both = np.outer(scale, scale)
    root, failed = lapack.dpotrf(matrix * both, lower=True)
    if not failed and np.diagonal(root).min() > 1e-6:
        lower = lapack.dpotri(root, lower=True)[0]
        return (lower + np.tril(lower, -1).T) * both, np.zeros(len(matrix), bool)
    values, vectors = np.linalg.eigh(matrix * both)
    kept = values > 1e-10
    inverse = (vectors[:, kept] / values[kept]) @ vectors[:, kept].T
    return inverse * both, (vectors[:, ~kept] ** 2).sum(axis=1) > 1e-4
