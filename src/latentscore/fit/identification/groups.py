"""Checks, before any fitting, that the groups suit the random effects."""

import numpy as np

from latentscore.data import Schema
from latentscore.data.messages import listed, shown
from latentscore.engine.backends.runner import Runner
from latentscore.engine.blocks import Block
from latentscore.exceptions import InputError, NotIdentifiedError
from latentscore.fit.identification.rank import in_null_space
from latentscore.model import Kind, Model, Status
from latentscore.model.random_effects import random_columns


def check_groups(model: Model, schema: Schema, runner: Runner) -> None:
    if not model.n_random_effects:
        return
    name, (uneven, split) = shown(schema.group), runner.total(_mixed_groups)
    if uneven:
        raise InputError(
            f"sample_weight differs between the rows of {uneven:,} of the groups in {name}. With "
            "random, a weight belongs to a whole group: give each row its group's weight."
        )
    if split:
        raise InputError(
            f"{split:,} of the groups in {name} lie in more than one cluster. If their labels "
            "repeat across clusters, join the two columns into one label. Otherwise choose "
            "clusters that hold whole groups."
        )
    if runner.n_independent <= model.n_random_effects:
        raise NotIdentifiedError(
            f"The random effects are not identified: {name} has only {runner.n_independent} "
            "group(s). Leave random out, and make it a covariate if it varies."
        )
    if runner.n_independent == runner.totals.n_rows:
        raise NotIdentifiedError(
            f"The random effects are not identified: each value of {name} has a single row. For "
            "repeated measures, give the data a row for each person and occasion."
        )
    _check_variances(model, schema, runner)


def _mixed_groups(block: Block) -> np.ndarray:
    """How many groups have several weights, and how many have several clusters."""
    of_row, weights = block.grouping.of_row, block.rows.weights
    first = block.grouping.first_rows[of_row]
    clusters = of_row if block.clusters is None else block.clusters
    differences = ~np.isclose(weights, weights[first], 1e-9, 0), clusters != clusters[first]
    return np.array([len(np.unique(of_row[differs])) for differs in differences])


def _check_variances(model: Model, schema: Schema, runner: Runner) -> None:
    """Each parameter must change the covariance of some group's θ values in a way of its own."""
    table, random = model.table, random_columns(model)
    residual = table.column[table.is_a(Kind.LOG_VARIANCE) & ~table.has(Status.FIXED)]
    products = runner.total(_covariance_products, random, residual)
    involved = in_null_space(products, np.diagonal(products))
    if not involved[len(residual) :].any():
        return
    effects = [schema.design.names[c] for c in residual[involved[: len(residual)]] if c]
    raise NotIdentifiedError(
        f"The random effects are not identified: the rows in the groups of {shown(schema.group)} "
        "cannot tell their variances from each other and from the residual's. "
        + (
            f"Take {listed(effects)} out of variance, or use fewer random effects."
            if effects
            else "A random slope needs a covariate that varies within groups, and three waves. "
            "Use fewer random effects."
        )
    )


def _covariance_products(block: Block, random: np.ndarray, residual: np.ndarray) -> np.ndarray:
    """Σ trace(A B) over the groups, for those changes A and B; the residual's come first."""
    design = block.rows.patterns[block.rows.cell_pattern]
    x, w, (j, k) = design[:, residual], design[:, random], np.triu_indices(len(random))
    sums = block.grouping.sums(w[:, :, None] * w[:, None])
    pairs = np.einsum("gjl,gkm->jklm", sums, sums)
    between = (pairs + pairs.swapaxes(2, 3))[j, k][:, j, k] / 2
    crossed = x.T @ (w[:, j] * w[:, k])
    return np.block([[x.T @ x, crossed], [crossed.T, between]])
