"""Error that more people would not remove: in held values, and in a formula for the difficulty.

Both move item parameters that the fit does not estimate, and the estimates follow them as the
information says.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from scipy.linalg import block_diag
from scipy.optimize import nnls

from latentscore.engine.backends.runner import Runner
from latentscore.engine.blocks import Block
from latentscore.engine.estep import e_step
from latentscore.engine.kernels.arrays import GRADIENT
from latentscore.engine.layout import Layout
from latentscore.engine.rules import Rule
from latentscore.model import Kind, Model, ParameterTable, Row, Status

_STEP = 1e-3  # in standard errors, or in logits
_MOST_PROBES = 100


class Lent(NamedTuple):
    """Held values that are another sample's estimates."""

    rows: list[Row]
    own: Any  # their covariance, as `in_parts` gives it
    roots: np.ndarray

    def times(self, columns: np.ndarray) -> np.ndarray:
        return self.own @ columns + self.roots @ (self.roots.T @ columns)


class Doubts(NamedTuple):
    """Each is put off until standard errors are asked for."""

    lent: Callable[[], Lent | None] = type(None)
    units: Callable[[], Sequence[tuple[np.ndarray, int]]] = list  # as from `scattering_units`


class Wider:
    """A fit's derivatives in more parameters than it estimated, by differences of the gradient."""

    def __init__(self, model: Model, table: ParameterTable, rule: Rule, runner: Runner) -> None:
        self._model, self._rule, self._runner = model.with_table(table), rule, runner
        self._layout = Layout(self._model)
        self.parameters = self._layout.parameters
        self.gradient = self._gradient_at(np.zeros(len(self.parameters)))

    def information_times(self, directions: Any) -> np.ndarray:
        falls = [self.gradient - self._gradient_at(_STEP * each) for each in directions]
        return np.reshape(falls, (-1, len(self.gradient))) / _STEP

    def _gradient_at(self, change: np.ndarray) -> np.ndarray:
        model = self._model.with_values(self._model.values + self.parameters.spread(change))
        tracked = self._runner.total(_gradient, model, self._layout, self._rule)
        return self._runner.weight_factor * self.parameters.gather(tracked)


def _gradient(block: Block, model: Model, layout: Layout, rule: Rule) -> np.ndarray:
    return e_step(block.unmerged(), model, layout, rule, GRADIENT).gradient


def following(
    lent: Lent, model: Model, rule: Rule, runner: Runner, basis: np.ndarray, inverse: np.ndarray
) -> tuple[np.ndarray, Callable[[np.ndarray], np.ndarray]]:
    """How the estimates' coordinates follow the lent values, and the map from those to all rows.

    `basis` has the changes of the table's rows that were estimated, and `inverse` their covariance.
    """
    table = model.table.changed(dict.fromkeys(lent.rows, Status.FREE))
    wider = Wider(model, table, rule, runner)
    own = basis[wider.parameters.free_rows]
    at = wider.parameters.free_of_row[[table.number[row] for row in lent.rows]]
    if len(at) < len(inverse):  # a pass for each parameter of the smaller side
        errors = np.sqrt(lent.own.diagonal() + (lent.roots**2).sum(axis=1))
        nudges = (error * (np.arange(len(own)) == k) for k, error in zip(at, errors, strict=True))
        between = (wider.information_times(nudges) @ own).T / errors
    else:
        errors = np.sqrt(inverse.diagonal()) + 1e-300
        between = wider.information_times((own * errors).T)[:, at] / errors[:, None]
    slopes = -inverse @ between

    def to_rows(changes: np.ndarray) -> np.ndarray:
        free = own @ (slopes @ changes)
        free[at] += changes
        return wider.parameters.spread(free)

    return slopes, to_rows


def of_scatter(
    units: Sequence[np.ndarray],
    model: Model,
    rule: Rule,
    runner: Runner,
    basis: np.ndarray,
    inverse: np.ndarray,
    design_effect: float,
) -> np.ndarray:
    """The covariance of the table's rows, from items that scatter around their formula.

    Each of the `units` numbers the items that miss it together, and gets the variance at which its
    squared gradients are as large as expected.
    """
    table = model.table
    wider = Wider(model, table.with_only_free(~table.has(Status.FIXED)), rule, runner)
    rows, sizes = wider.parameters.free_rows, [unit.max() + 1 for unit in units]
    moved = np.flatnonzero(table.is_baseline(Kind.INTERCEPT)[rows])
    items, positions = table.item[rows[moved]], table.position[rows[moved]]
    weights = [model.items[j].form.shift[k] for j, k in zip(items, positions, strict=True)]
    shifts = sparse.hstack(
        [
            sparse.csr_array((weights, (moved, unit[items])), (len(rows), size))
            for unit, size in zip(units, sizes, strict=True)
        ]
    )
    between = wider.information_times(basis[rows].T) @ shifts
    slopes, rng = inverse @ between, np.random.default_rng(0)
    # Random signs give the traces of a large matrix from a few of its products.
    signs = [
        np.eye(n) if n <= _MOST_PROBES else rng.choice([-1, 1], (n, _MOST_PROBES)) for n in sizes
    ]
    probes = block_diag(*(each / np.linalg.norm(each[0]) for each in signs))
    left = (wider.information_times((shifts @ probes).T) @ shifts).T - between.T @ (slopes @ probes)
    kinds = np.eye(len(units)).repeat(sizes, axis=1)
    squares = (wider.gradient @ shifts) ** 2 - design_effect * (probes * left).sum(axis=1)
    rises = kinds @ left**2 @ (kinds @ abs(probes) > 0).T
    effects = basis @ slopes * np.sqrt(nnls(rises, kinds @ squares)[0] @ kinds)
    return effects @ effects.T
