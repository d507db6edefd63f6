"""The E-step: one pass over a block of rows.

For each cell, the upward half goes from the items' tables to the posterior and its integral. The
downward half hands the posterior's mass back to the items and the prior, for their derivatives.
Each callee is called from one place where possible, since every call is compiled anew.
"""

import math
from typing import NamedTuple

import numpy as np

from latentscore.compiled.decorators import inlined, kernel
from latentscore.compiled.simd import leave_loops_as_written, load
from latentscore.engine.kernels.arrays import (
    GRADIENT,
    INFORMATION,
    LOG_PRIOR,
    LOG_WEIGHT,
    N_LEVELS,
    Bundles,
    CellWork,
    ItemWork,
    KnotWork,
    LouisWork,
    Nodes,
    Output,
    PriorWork,
    Routes,
    Rows,
    ShapeWork,
    Structure,
)
from latentscore.engine.kernels.interpolation import blend, knot_mass, place_knots, record_knot
from latentscore.engine.kernels.listing import list_parts
from latentscore.engine.kernels.louis import add_factors
from latentscore.engine.kernels.moments import cancel_sampling_error, describe
from latentscore.engine.kernels.posterior import (
    export,
    integrate,
    observe,
    place_nodes,
    spread_mass,
    sum_statistics,
)
from latentscore.engine.kernels.prior import SCRATCH, close_prior, log_prior, open_prior
from latentscore.engine.kernels.shape import add_shape_sums
from latentscore.engine.kernels.tables import (
    share_bundles,
    share_pooled_mass,
    sum_bundles,
    tabulate_static,
    turn_versions,
)


class Job(NamedTuple):
    task: int
    first: int  # the cells to integrate
    end: int
    values: np.ndarray
    rows: Rows
    rule: Nodes
    structure: Structure
    routes: Routes
    bundles: Bundles


@kernel
def sweep(
    job: Job,
    items: ItemWork,
    prior: PriorWork,
    cells: CellWork,
    shape: ShapeWork | None,
    knots: KnotWork,
    louis: LouisWork,
    out: Output,
) -> None:
    """Integrate some cells, into zeroed work and output arrays.

    Interpolation and Louis's factors are switched on by work arrays that are not empty. The code
    for a flexible shape is compiled only if there is one.
    """
    leave_loops_as_written()
    rows, structure, cell, with_gradient = job.rows, job.structure, job.first, job.task >= GRADIENT
    previous, bundles = cell, job.bundles
    while _move(previous, cell, job, items, prior, cells, shape, out):
        # A booklet's people are read off knots, if that saves work; else the cell is its own knot.
        n_knots, low, spacing = place_knots(cell, prior, rows, bundles, items, cells, knots, out)
        following = rows.booklet_end[cell] if n_knots else cell + 1
        first_row, end_row = rows.cell_start[cell], rows.cell_start[following]
        for c in range(len(prior.slots)):
            list_parts(cell, c, rows, structure, job.routes, items, cells)
            sum_statistics(first_row, c, rows, bundles, items.statistics, cells.linear)
        # Knots go up once to be read from, and once more to come down with their mass.
        for turn in range(n_knots * (1 + with_gradient) if n_knots else 1):
            knot, level = turn if turn < n_knots else turn - n_knots, rows.cell_level[cell]
            if n_knots:
                cells.linear[0, 0, 1], level = low + knot * spacing, knot * N_LEVELS // n_knots
            _upward(cell, level, job.rule, structure, items, prior, cells, out)
            if turn < n_knots:
                record_knot(knot, cells, knots)
                if knot == n_knots - 1:
                    blend(
                        first_row,
                        end_row,
                        low,
                        spacing,
                        with_gradient,
                        rows,
                        bundles,
                        items,
                        knots,
                        out,
                    )
                continue
            if n_knots:
                cells.class_mass[0] = knot_mass(knot, knots)
            else:
                _weigh_rows(first_row, end_row, with_gradient, rows, bundles, items, cells, out)
            _downward(cell, job, items, prior, cells, shape, louis)
        previous, cell = cell, following


@inlined
def _move(
    previous: int,
    cell: int,
    job: Job,
    items: ItemWork,
    prior: PriorWork,
    cells: CellWork,
    shape: ShapeWork | None,
    out: Output,
) -> bool:
    """Close what the previous cell's covariates and nodes held, and open this one's, if any."""
    task, rows, rule, structure, routes = job.task, job.rows, job.rule, job.structure, job.routes
    values, bundles = job.values, job.bundles
    starting, ending, before = cell == job.first, cell == job.end, rows.cell_pattern[previous]
    pattern = before if ending else rows.cell_pattern[cell]
    new_pattern, new_nodes = starting or pattern != before, starting or rule.per_cell
    if not (new_pattern or new_nodes or ending):
        return True
    old, design = rows.patterns[before], rows.patterns[pattern]
    if ending:
        share_pooled_mass(structure, routes, items, cells)
        share_bundles(bundles.members, items.observed)
    # A list tells whose tables the last nodes were used for, which spares a visit to all others.
    lists, row = rows.lists, rows.cell_start[previous]
    is_listed = new_nodes and not (starting or ending or rows.codes.shape[1])
    used = lists.items[lists.starts[row] : lists.starts[row + 1]] if is_listed else lists.items[:0]
    turn_versions(
        task,
        starting,
        ending,
        new_nodes,
        used,
        values,
        old,
        design,
        structure,
        routes,
        items,
        cells,
        out,
    )
    if task >= GRADIENT and not starting and (new_pattern or ending):
        close_prior(task, ending, routes, old, prior, shape, out.gradient, out.curvature)
    if ending:
        return False
    if new_pattern:
        open_prior(routes, values, design, prior)
    for c in range(len(prior.slots)):
        if new_nodes:
            place_nodes(cell if rule.per_cell else 0, c, rule, cells)
        fields = cells.fields[c]
        log_prior(c, cells.nodes[c], fields[LOG_WEIGHT], prior, shape, fields[LOG_PRIOR])
    if starting:
        tabulate_static(structure, routes, items, cells)
        sum_bundles(bundles.members, items.statistics)
    return True


@inlined
def _upward(
    cell: int,
    level: int,
    rule: Nodes,
    structure: Structure,
    items: ItemWork,
    prior: PriorWork,
    cells: CellWork,
    out: Output,
) -> None:
    for c in range(len(prior.slots)):
        integrate(cell, c, level, rule, structure, items, cells)
        describe(c, prior.slots[c], cells, out.means[cell, c], out.covariances[cell, c], out.extent)
        cells.class_mass[c] = 0.0
        if len(out.densities):
            export(cell, c, cells, out)


@inlined
def _downward(
    cell: int,
    job: Job,
    items: ItemWork,
    prior: PriorWork,
    cells: CellWork,
    shape: ShapeWork | None,
    louis: LouisWork,
) -> None:
    task, rows, rule, structure, routes = job.task, job.rows, job.rule, job.structure, job.routes
    n_classes, n_axes, _ = prior.moments.shape
    for c in range(n_classes):
        if task >= GRADIENT:
            spread_mass(c, rule, items.mass, cells)
            if len(rule.shifts) and task < INFORMATION:
                cancel_sampling_error(cell, c, prior.slots[c], rule, cells, prior.matrices[SCRATCH])
            for a in range(n_axes):
                for b in range(n_axes):
                    prior.moments[c, a, b] += cells.class_mass[c] * cells.moments[c, a, b]
            if shape is not None:
                add_shape_sums(task, prior.slots[c], cells, shape)
        if len(louis.recipe):
            place = cell - job.first
            add_factors(cell, c, place, rows, structure, routes, items, prior, shape, cells, louis)


@inlined
def _weigh_rows(
    first_row: int,
    end_row: int,
    with_gradient: bool,
    rows: Rows,
    bundles: Bundles,
    items: ItemWork,
    cells: CellWork,
    out: Output,
) -> None:
    """Each row's log-likelihood and class probabilities, and its part in the cell's mass."""
    n_classes, probabilities = len(cells.log_integral), out.class_probabilities
    for row in range(first_row, end_row):
        peak = -math.inf
        for c in range(n_classes):
            if row > first_row:
                sum_statistics(row, c, rows, bundles, items.statistics, cells.linear)
            probabilities[row, c] = joint = cells.log_integral[c] + cells.linear[c, 0, 0]
            peak = peak if joint < peak else joint
        out.loglik[row], summed = peak, 0.0
        for c in range(n_classes):
            probabilities[row, c] = math.exp(probabilities[row, c] - peak) if n_classes > 1 else 1.0
            summed += probabilities[row, c]
        if n_classes > 1:
            out.loglik[row] += math.log(summed)
        for c in range(n_classes):
            probabilities[row, c] /= summed
            mass = rows.weights[row] * probabilities[row, c]
            cells.class_mass[c] += mass
            for v in range(items.observed.shape[1] if with_gradient else 0):
                observe(
                    row, c, mass * load(cells.expectation, c, v), v, rows, bundles, items.observed
                )
