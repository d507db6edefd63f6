"""Pure functions from a block and a model to sums."""

from dataclasses import dataclass

import numpy as np

from latentscore.engine.backends.runner import Runner
from latentscore.engine.blocks import Block
from latentscore.engine.kernels.arrays import POSTERIOR, Output
from latentscore.engine.kernels.sweep import sweep
from latentscore.engine.layout import Layout
from latentscore.engine.rules import Rule
from latentscore.engine.workspace import (
    NO_KNOTS,
    NO_LOUIS_WORK,
    knot_work,
    sweep_output,
    sweep_work,
)
from latentscore.model import Model


def integrate(
    block: Block,
    model: Model,
    layout: Layout,
    rule: Rule,
    task: int = POSTERIOR,
    sums_only: bool = False,
) -> Output:
    """What the kernel finds for a block. With `sums_only`, moments and classes may be left out."""
    nodes, n_rows = rule.nodes(block, model, layout), len(block.positions)
    work = sweep_work(layout, len(nodes.log_weights))
    out = sweep_output(layout, n_rows, block.n_cells)
    can_interpolate = sums_only and layout.has_one_statistic and not nodes.per_cell
    knots = knot_work(n_rows) if can_interpolate and block.n_cells == n_rows else NO_KNOTS
    arguments = (model.values, block.rows, nodes, layout.structure, layout.routes)
    sweep(task, 0, block.n_cells, *arguments, *work, knots, NO_LOUIS_WORK, out)
    return out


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
    out = integrate(block, model, layout, rule, task, sums_only=True)
    loglik = float(np.einsum("n,n", block.rows.weights, out.loglik))
    return Sums(loglik, out.gradient, out.curvature, out.extent)


def adequate_sums(
    runner: Runner, model: Model, layout: Layout, rule: Rule, task: int
) -> tuple[Sums, Rule, Rule]:
    """Sums by a rule that suits the posteriors, that rule, and the one to use next."""
    following = rule
    for _ in range(20):
        rule = following
        sums = runner.total(e_step, model, layout, rule, task)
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
        integrate(block, model, layout, each, sums_only=True).loglik for each in (rule, finer)
    )
    terms = np.array([fine, fine - rough, (fine - rough) ** 2])
    return np.einsum("kn,n->k", terms, block.rows.weights)
