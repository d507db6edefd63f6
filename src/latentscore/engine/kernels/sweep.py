"""The E-step: one pass over a block of rows."""

import math

import numpy as np

from latentscore.compiled.decorators import inlined, kernel
from latentscore.compiled.simd import LANES, add_to, leave_loops_as_written, load
from latentscore.engine.kernels.arrays import (
    CURVATURE,
    GRADIENT,
    INFORMATION,
    N_LEVELS,
    CellWork,
    ItemWork,
    KnotWork,
    LouisWork,
    Nodes,
    Output,
    PriorWork,
    Routes,
    Rows,
    Structure,
)
from latentscore.engine.kernels.interpolation import blend, knot_mass, place_knots, record_knot
from latentscore.engine.kernels.items import (
    close_part,
    close_unit,
    close_unit_curvature,
    open_unit,
    tabulate,
)
from latentscore.engine.kernels.louis import add_factors
from latentscore.engine.kernels.posterior import (
    LOG_PRIOR,
    LOG_WEIGHT,
    POOLED_MASS,
    POOLED_NORMALISER,
    cancel_sampling_error,
    describe,
    integrate,
    list_parts,
    observe,
    place_nodes,
    spread_mass,
    sum_statistics,
)
from latentscore.engine.kernels.prior import SCRATCH, close_prior, log_prior, open_prior


@kernel
def sweep(
    task: int,
    first: int,
    end: int,
    values: np.ndarray,
    rows: Rows,
    rule: Nodes,
    structure: Structure,
    routes: Routes,
    items: ItemWork,
    prior: PriorWork,
    cells: CellWork,
    knots: KnotWork,
    louis: LouisWork,
    out: Output,
) -> None:
    """Integrate cells first..end, into zeroed work and output arrays.

    Interpolation and Louis's factors are switched on by work arrays that are not empty. Each callee
    is called from one place where possible, since every call is compiled anew.
    """
    leave_loops_as_written()
    n_classes, n_bands = len(prior.slots), len(rule.log_weights) // rule.band
    n_pooled, n_static = (0, 0) if rule.per_cell else (routes.n_pooled, routes.n_static)
    cell, before = first, rows.cell_pattern[first]
    while True:
        starting, ending = cell == first, cell == end
        pattern = before if ending else rows.cell_pattern[cell]
        new_pattern, new_nodes = starting or pattern != before, starting or rule.per_cell
        design = rows.patterns[pattern]
        if new_pattern or new_nodes or ending:
            old, before = rows.patterns[before], pattern
            if ending:
                _share_pooled_mass(n_pooled, structure, routes, items, cells)
            _turn_units(
                task,
                starting,
                ending,
                new_nodes,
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
                close_prior(task, routes, old, prior, out.gradient, out.curvature)
            if ending:
                return
            if new_pattern:
                open_prior(routes, values, design, prior)
            for c in range(n_classes):
                if new_nodes:
                    place_nodes(cell if rule.per_cell else 0, c, rule, cells)
                fields = cells.fields[c]
                log_prior(c, cells.nodes[c], fields[LOG_WEIGHT], prior, fields[LOG_PRIOR])
            if starting:
                _tabulate_static(n_pooled, n_static, structure, routes, items, cells)

        first_row, run_end = rows.cell_start[cell], rows.run_end[cell]
        n_knots, low, spacing = 0, 0.0, 0.0
        if run_end and len(knots.statistic):
            n_knots, low, spacing = place_knots(
                first_row,
                rows.cell_start[run_end],
                prior.slots[0, 1],
                rows,
                structure,
                items,
                cells,
                knots,
                out,
            )
        following = run_end if n_knots else cell + 1
        end_row = rows.cell_start[following]
        for c in range(n_classes):
            list_parts(cell, c, n_pooled, n_static, rows, structure, routes, items, cells)
            sum_statistics(first_row, c, rows, structure, items.statistics, cells.linear)
        # A cell takes one turn. Knots take one each to be read from, and one to hand on their mass.
        for turn in range(n_knots * (1 + (task >= GRADIENT)) if n_knots else 1):
            knot, level = turn if turn < n_knots else turn - n_knots, rows.cell_level[cell]
            if n_knots:
                cells.linear[0, 0, 1], level = low + knot * spacing, knot * N_LEVELS // n_knots
            for c in range(n_classes):
                integrate(c, level, rule.band, n_bands, structure, items, cells)
                describe(
                    c,
                    prior.slots[c],
                    cells,
                    out.means[cell, c],
                    out.covariances[cell, c],
                    out.extent,
                )
                cells.class_mass[c] = 0.0
            if not n_knots:
                _weigh_rows(
                    first_row, end_row, task >= GRADIENT, rows, structure, items, cells, out
                )
            elif turn >= n_knots:
                cells.class_mass[0] = knot_mass(knot, knots)
            else:
                record_knot(knot, cells, knots)
                if knot == n_knots - 1:
                    blend(
                        first_row,
                        end_row,
                        low,
                        spacing,
                        task >= GRADIENT,
                        rows,
                        structure,
                        items,
                        knots,
                        out,
                    )
                continue
            for c in range(n_classes):
                if task >= GRADIENT:
                    spread_mass(c, items.mass, cells)
                    if len(rule.shifts) and task < INFORMATION:
                        scratch = prior.matrices[SCRATCH]
                        cancel_sampling_error(cell, c, prior.slots[c], rule, cells, scratch)
                    for a in range(prior.moments.shape[1]):
                        for b in range(prior.moments.shape[1]):
                            prior.moments[c, a, b] += cells.class_mass[c] * cells.moments[c, a, b]
                if len(louis.recipe):
                    column = ((cell - first) * n_classes + c) * (len(louis.basis) // LANES)
                    add_factors(
                        first_row,
                        c,
                        column,
                        design,
                        rows,
                        structure,
                        routes,
                        items,
                        prior,
                        cells,
                        louis,
                    )
        cell = following


@inlined
def _turn_units(
    task: int,
    starting: bool,
    ending: bool,
    new_nodes: bool,
    values: np.ndarray,
    old: np.ndarray,
    design: np.ndarray,
    structure: Structure,
    routes: Routes,
    items: ItemWork,
    cells: CellWork,
    out: Output,
) -> None:
    """Close the tables that new covariates or nodes make stale, and open the units that moved."""
    changed, closing = 0, task >= GRADIENT and not starting
    for column in range(len(design)):
        changed |= (old[column] != design[column]) << (column % 63)
    for i in range(len(structure.units) if new_nodes or ending else routes.n_moving):
        u = routes.units_moving_first[i]
        unit, wired = structure.units[u], routes.unit_entries[u]
        moved = starting or ending or (wired["columns"] & changed) != 0
        if moved or new_nodes:
            for p in range(unit["first_part"], unit["end_part"]):
                if closing and items.span[p, 1]:
                    nodes = cells.nodes[unit["latent_class"]]
                    close_part(p, wired["n_tracked_axes"], task, structure, nodes, items)
                items.span[p, 0] = items.span[p, 1] = 0
        if moved and closing:
            close_unit(u, structure, routes, old, items, out.gradient)
            if task >= CURVATURE:
                close_unit_curvature(u, structure, routes, old, items.hessian, out.curvature)
        if moved and not ending:
            open_unit(u, structure, routes, values, design, items)


@inlined
def _tabulate_static(
    n_pooled: int,
    n_static: int,
    structure: Structure,
    routes: Routes,
    items: ItemWork,
    cells: CellWork,
) -> None:
    """Tabulate the items that are the same for everyone, and sum the pooled normalisers."""
    n_classes, n_items = structure.first_answer.shape
    n_vectors = items.mass.shape[1]
    for c in range(n_classes):
        for i in range(n_static):
            unit = structure.units[c * n_items + routes.item_order[i]]
            for p in range(unit["first_part"], unit["end_part"]):
                tabulate(p, items.span[p, 0], n_vectors, structure, cells.nodes[c], items)
                for v in range(n_vectors if i < n_pooled else 0):
                    add_to(load(items.normaliser, p, v), cells.fields, c, POOLED_NORMALISER, v)


@inlined
def _share_pooled_mass(
    n_pooled: int, structure: Structure, routes: Routes, items: ItemWork, cells: CellWork
) -> None:
    n_classes, n_items = structure.first_answer.shape
    for c in range(n_classes):
        for i in range(n_pooled):
            p = structure.units[c * n_items + routes.item_order[i]]["first_part"]
            for v in range(items.mass.shape[1]):
                add_to(load(cells.fields, c, POOLED_MASS, v), items.mass, p, v)


@inlined
def _weigh_rows(
    first_row: int,
    end_row: int,
    with_gradient: bool,
    rows: Rows,
    structure: Structure,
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
                sum_statistics(row, c, rows, structure, items.statistics, cells.linear)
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
                    row, c, mass * load(cells.expectation, c, v), v, rows, structure, items.observed
                )
