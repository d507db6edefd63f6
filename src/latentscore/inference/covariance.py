"""The estimates' covariance, from the observed information and the penalty's curvature."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy.linalg import block_diag, lapack

from latentscore.data import Design
from latentscore.data.limits import MAX_PARAMETERS_WITH_ERRORS, check_limit
from latentscore.engine.backends.runner import Runner
from latentscore.engine.blocks import Block
from latentscore.engine.differences import differenced_information
from latentscore.engine.estep import adequate_sums
from latentscore.engine.information import information
from latentscore.engine.kernels.arrays import POSTERIOR
from latentscore.engine.layout import Layout
from latentscore.engine.rules import Grid, Rule
from latentscore.inference.doubts import following, of_scatter
from latentscore.inference.replicates import refitted
from latentscore.inference.sampling import Influence, Sampling, Spread, weighted_influence
from latentscore.inference.scale import LinearRule, Optimum, transformed
from latentscore.inference.tiled import Tiled
from latentscore.model import Model, Status
from latentscore.model.constraints import ParameterMap
from latentscore.model.penalty import Penalty
from latentscore.model.random_effects import blamed_at_edge
from latentscore.model.rescaling import Rescaling
from latentscore.model.spec import ScaleRule


class Curvature(NamedTuple):
    """Derivatives of the log-likelihood in a layout's free parameters."""

    gradient: np.ndarray
    information: np.ndarray
    score_covariance: np.ndarray | None  # for the sandwich; None where it equals the information


class Uncertainty(NamedTuple):
    """Over the rows of the parameter table, on standardised design columns."""

    covariance: Any  # an array or, with very many items, `Tiled`
    undetermined: np.ndarray  # rows with no standard error, such as those at a limit

    def mapped(self, linear: Callable[[np.ndarray], np.ndarray]) -> "Uncertainty":
        """After a linear map of the rows that mixes no item's with another's."""
        own = self.covariance
        moved = own.mapped(linear) if isinstance(own, Tiled) else transformed(own, linear, len(own))
        return self._replace(covariance=moved)

    def plus(self, left: np.ndarray, right: np.ndarray) -> "Uncertainty":
        """With left × right′ and its transpose added."""
        if isinstance(own := self.covariance, Tiled):
            return self._replace(covariance=own.plus(left, right))
        return self._replace(covariance=own + left @ right.T + right @ left.T)


def uncertainty_at(
    optimum: Optimum, runner: Runner, robust: bool, others: Sequence[Influence] = ()
) -> Uncertainty:
    """With θ's origin and unit moved as the optimum says, but still held by the same rows.

    In the covariance, the table's rows are followed by `others`, statistics of the same sample.
    """
    model, layout = optimum.model, Layout(optimum.model)
    parameters, size = layout.parameters, len(layout.parameters)
    sampling = Sampling.of(runner) if robust else None
    gradient, information, spread = _derivatives(
        model, layout, optimum.rule, runner, sampling, others
    )
    bend = penalty_curvature(optimum, parameters)
    if is_bent := bend.any():
        bend = parameters.tiles.dense(bend)
        information = information + bend
    free = (model.table.has(Status.FREE) & ~optimum.at_edge)[parameters.free_rows]
    inverse, undetermined = invert(Curvature(gradient, information, None), free)

    covariance = inverse
    if sampling is not None and spread is not None:
        if len(sampling.multipliers):
            pull = partial(_pull, optimum.penalty, _chosen(model, parameters))
            scores = spread.totals[:, :size]
            scores[:] = refitted(optimum, layout, runner, pull, inverse, scores)
            covariance = sampling.covariance(spread)
        else:
            covariance = transformed(sampling.covariance(spread), inverse.__matmul__, size)
        if is_bent:
            covariance[:size, :size] += inverse @ bend @ inverse
    elif others:  # given the covariates, the scores have a mean of 0
        covariance = block_diag(inverse, Sampling.of(runner).covariance_of(runner, others))
    moved = partial(Rescaling(model).moved_changes, origin=optimum.origin, unit=optimum.unit)
    found = transformed(covariance, lambda x: moved(parameters.spread(x)), size)
    lent, n = optimum.doubts.lent(), len(model.table)
    units = [unit for unit, _ in optimum.doubts.units()]
    if lent or units:
        fit = model, optimum.rule, runner, parameters.spread(np.eye(size)), inverse
        if lent:
            known, to_rows = lent.times(np.eye(len(lent.rows))), following(lent, *fit)[1]
            found[:n, :n] += transformed(known, lambda x: moved(to_rows(x)), len(known))
        if units:
            design_effect = (covariance[:size, :size] * information).sum() / max(free.sum(), 1)
            found[:n, :n] += transformed(of_scatter(units, *fit, design_effect), moved, n)
    at_edge = blamed_at_edge(model, optimum.at_edge)
    undetermined = (parameters.spread(undetermined) != 0) | at_edge
    return Uncertainty(found, undetermined)


def penalty_curvature(optimum: Optimum, parameters: ParameterMap) -> np.ndarray:
    """In tiles, and without the shrinkage that the data chose."""
    x, chosen = optimum.model.values[parameters.free_rows], _chosen(optimum.model, parameters)
    return optimum.penalty.at(x).curvature(parameters) - chosen.at(x).curvature(parameters)


def _pull(penalty: Penalty, chosen: Penalty, x: np.ndarray) -> np.ndarray:
    return penalty.at(x).gradient - chosen.at(x).gradient


def _chosen(model: Model, parameters: ParameterMap) -> Penalty:
    return Penalty.of([p for p in model.priors if p.is_chosen], model.table, parameters)


def scaled_uncertainty(
    optimum: Optimum,
    scaled: Model,
    rule: ScaleRule,
    design: Design,
    runner: Runner,
    robust: bool,
    others: Sequence[Influence] = (),
) -> Uncertainty:
    """As `uncertainty_at`, for the estimates as the rule has `scaled` them."""
    linear = LinearRule.of(scaled, rule, design, runner)
    if linear is None:
        return uncertainty_at(optimum, runner, robust, others)
    held, undetermined = uncertainty_at(optimum, runner, robust, [*linear.influences, *others])
    return Uncertainty(linear.carried(held), undetermined)


def curvature_at(
    model: Model, layout: Layout, rule: Rule, runner: Runner, robust: bool
) -> Curvature:
    """Derivatives for weights that sum to the sample size."""
    sampling = Sampling.of(runner) if robust else None
    gradient, information, spread = _derivatives(model, layout, rule, runner, sampling, ())
    covariance = sampling.covariance(spread) if sampling and spread else None
    return Curvature(gradient, information, covariance)


def _derivatives(
    model: Model,
    layout: Layout,
    rule: Rule,
    runner: Runner,
    sampling: Sampling | None,
    others: Sequence[Influence],
) -> tuple[np.ndarray, np.ndarray, Spread | None]:
    advice = "Scores and item_parameters() need no standard errors."
    check_limit(
        "parameters for standard errors", layout.n_tracked, MAX_PARAMETERS_WITH_ERRORS, advice
    )
    if isinstance(rule, Grid):
        rule = adequate_sums(runner, model, layout, rule, POSTERIOR)[2]
    by_differences = layout.n_dimensions > 1 and not (layout.is_concave or layout.pieces)
    factor = runner.weight_factor
    sums = runner.total(_sums, model, layout, rule, not by_differences, sampling, others, factor)
    matrix = (
        runner.total(differenced_information, model, layout, rule)
        if by_differences
        else sums.matrix
    )
    return factor * sums.gradient, factor * matrix, sums.spread


@dataclass(frozen=True)
class _Sums:
    gradient: np.ndarray
    matrix: np.ndarray
    spread: Spread | None

    def __add__(self, other: "_Sums") -> "_Sums":
        spread = self.spread and other.spread and self.spread + other.spread
        return _Sums(self.gradient + other.gradient, self.matrix + other.matrix, spread)


def _sums(
    block: Block,
    model: Model,
    layout: Layout,
    rule: Rule,
    observed: bool,
    sampling: Sampling | None,
    others: Sequence[Influence],
    factor: float,
) -> _Sums:
    # As a cluster of its own, each row (or a group's first) gets its weighted score back.
    apart = replace(block, clusters=np.arange(len(block.positions)))
    sums = information(apart, model, layout, rule, sampling is not None, observed)
    if sampling is None:
        return _Sums(sums.gradient, sums.matrix, None)
    scores = np.zeros((len(block.positions), len(sums.gradient)))
    scores[sums.clusters] = factor * sums.cluster_scores
    terms = np.hstack([scores, *weighted_influence(block, others)]) if others else scores
    return _Sums(sums.gradient, sums.matrix, sampling.spread(block, terms))


def effective_parameters(optimum: Optimum, runner: Runner) -> float:
    """trace(information⁻¹ × the scores' covariance): the number of parameters × a design effect."""
    model, layout = optimum.model, Layout(optimum.model)
    found = curvature_at(model, layout, optimum.rule, runner, robust=True)
    free = (model.table.has(Status.FREE) & ~optimum.at_edge)[layout.parameters.free_rows]
    inverse = invert(found, free)[0]
    return float((inverse * found.score_covariance).sum() + model.table.n_free - free.sum())


def invert(curvature: Curvature, free: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The inverse information of the `free` parameters, and which of them are undetermined."""
    size, at = len(free), np.ix_(free, free)
    covariance, undetermined = np.zeros((size, size)), np.zeros(size, bool)
    if free.any():
        covariance[at], undetermined[free] = _inverse(curvature.information[at])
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
