"""Pure functions from a block and a model to sums."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial
from typing import Any, Literal, NamedTuple

import numpy as np

from latentscore.engine.backends.runner import Runner, Sum
from latentscore.engine.bifactor import BifactorPosteriors
from latentscore.engine.bifactor_tables import tabled_sums
from latentscore.engine.blocks import Block
from latentscore.engine.groups import GroupPosteriors
from latentscore.engine.kernels.arrays import POSTERIOR, Output
from latentscore.engine.layout import Layout
from latentscore.engine.rules import Grid, Nested, Rule
from latentscore.engine.sweeps import swept
from latentscore.engine.workspace import NO_KNOTS, knot_work
from latentscore.model import Model

_ROWS_FOR_CONDENSING = 2  # in a cell, on average


def integrate(
    block: Block,
    model: Model,
    layout: Layout,
    rule: Rule,
    task: int = POSTERIOR,
    wanted: Literal["sums", "moments", "densities"] = "moments",
) -> Output:
    """What the kernel finds for a block; each choice of what is `wanted` adds to the last."""
    if isinstance(rule, Nested):
        return GroupPosteriors(block, model, layout, rule).output(task)
    if layout.pieces:
        if layout.plan.multiplies and wanted == "sums" and isinstance(rule, Grid):
            return tabled_sums(block, model, layout, rule, task)
        found = BifactorPosteriors.by(block, model, layout, rule, merged=wanted == "sums")
        return found.sums(task) if wanted == "sums" else found.output()
    nodes, n_rows = rule.nodes(block, model, layout), len(block.positions)
    can_interpolate = wanted == "sums" and layout.plan.interpolates and not nodes.per_cell
    knots = knot_work(n_rows) if can_interpolate and block.n_cells == n_rows else NO_KNOTS
    # Bundles pay over the many passes of a fit.
    bundled = block.bundled if wanted == "sums" and not layout.routes.n_moving else None
    bundles = bundled.for_classes(model.n_classes) if bundled else None
    return swept(block, model, layout, nodes, task, wanted == "densities", bundles, knots)


class OnNodes(NamedTuple):
    """Posteriors themselves, for each cell of a block."""

    theta: np.ndarray  # (cells or 1, classes, nodes, dimensions)
    densities: np.ndarray  # (cells, classes, nodes), which sum to 1 in each class
    class_probabilities: np.ndarray  # (rows, classes)


def on_nodes(block: Block, model: Model, layout: Layout, rule: Rule) -> OnNodes:
    out = integrate(block, model, layout, rule, wanted="densities")
    theta = rule.theta if isinstance(rule, Grid) else out.nodes.reshape(*out.nodes.shape[:3], -1)
    densities = out.densities.reshape(*out.densities.shape[:2], -1)
    return OnNodes(theta.swapaxes(2, 3), densities, out.class_probabilities)


@dataclass(frozen=True)
class Sums:
    loglik: float
    gradient: np.ndarray
    curvature: np.ndarray  # of the complete-data log-likelihood
    extent: np.ndarray

    def __add__(self, other: "Sums") -> "Sums":
        return Sums(
            self.loglik + other.loglik,
            self.gradient + other.gradient,
            self.curvature + other.curvature,
            np.maximum(self.extent, other.extent),
        )


def e_step(block: Block, model: Model, layout: Layout, rule: Rule, task: int) -> Sums:
    missed, is_plain = None, model.n_classes == 1 and not (layout.routes.n_moving or layout.pieces)
    if is_plain and _ROWS_FOR_CONDENSING * block.n_cells < len(block.positions):
        block, missed = block.condensed
    out = integrate(block, model, layout, rule, task, wanted="sums")
    loglik, gradient = float(np.einsum("n,n", block.rows.weights, out.loglik)), out.gradient
    if missed is not None:  # a cell's rows differ only in a term that is linear in the intercepts
        constant, slopes = layout.linear_terms(missed)
        loglik += constant + float(np.einsum("p,p", slopes, model.values))
        gradient += slopes[layout.parameters.tracked_rows]
    return Sums(loglik, gradient, out.curvature, out.extent)


@cache
def thinned(function: Callable[..., Sum]) -> Callable[..., Sum]:
    """An estimate of a function's sums, from a few of the block's rows."""
    return partial(_on_thinned, function)


def _on_thinned(function: Callable[..., Sum], block: Block, *arguments: Any) -> Sum:
    return function(block.thinned, *arguments)


def adequate_sums(
    runner: Runner,
    model: Model,
    layout: Layout,
    rule: Rule,
    task: int,
    step: Callable[..., Sums] = e_step,
) -> tuple[Sums, Rule, Rule]:
    """Sums by a rule that suits the posteriors, that rule, and the one to use next."""
    following = rule
    for _ in range(20):
        rule = following
        sums = runner.total(step, model, layout, rule, task)
        if not np.isfinite(sums.loglik + sums.extent.sum()):
            break
        following, near_enough = rule.adapted(sums.extent, model, layout)
        if near_enough:
            break
    return sums, rule, following


def compare_rules(
    block: Block, model: Model, layout: Layout, finer: Rule, rule: Rule
) -> np.ndarray:
    """The finer rule's log-likelihood, and the sum and sum of squares of people's differences."""
    rough, fine = (
        integrate(block, model, layout, each, wanted="sums").loglik for each in (rule, finer)
    )
    terms = np.array([fine, fine - rough, (fine - rough) ** 2])
    return np.einsum("kn,n->k", terms, block.rows.weights)
