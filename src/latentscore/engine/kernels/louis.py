"""The posterior second moment of one cell's complete-data score, for Louis's identity.

The score is smooth in θ, so it is expanded in the posterior's own orthonormal polynomials. The
routes are written as columns of `factors`; one matrix product then sums their outer products
over people. Here the lanes of a vector are polynomials. The mean score alone needs only the
constant one, and then the lanes stay nodes until the sums are taken.
"""

import math

import numpy as np

from latentscore.compiled.decorators import inlined
from latentscore.compiled.simd import LANES, add_to, load, splat, store, total
from latentscore.engine.kernels.answers import answer_at, answer_places
from latentscore.engine.kernels.arrays import (
    DENSITY,
    N_ACTIVE,
    CellWork,
    ItemWork,
    LouisWork,
    PriorWork,
    Routes,
    Rows,
    ShapeWork,
    Structure,
)
from latentscore.engine.kernels.moments import sum_moments
from latentscore.engine.kernels.prior import MOMENTS, SCORE, normal_score
from latentscore.engine.kernels.shape import weigh_scores


@inlined
def add_factors(
    cell: int,
    c: int,
    place: int,
    rows: Rows,
    structure: Structure,
    routes: Routes,
    items: ItemWork,
    prior: PriorWork,
    shape: ShapeWork | None,
    cells: CellWork,
    work: LouisWork,
) -> None:
    """`place` is the cell's among those that `work` has room for."""
    _orthonormalise(c, cells, work)
    row, (n_classes, n_items) = rows.cell_start[cell], structure.first_answer.shape
    design, n_groups = rows.patterns[rows.cell_pattern[cell]], len(work.basis) // LANES
    is_packed, (first, end) = len(work.first_rows) > 0, answer_places(row, rows)
    factors = work.factors[work.first_rows[place] if is_packed else 0 :]
    first_column = (c if is_packed else place * n_classes + c) * n_groups
    for group in range(n_groups):
        _weigh(c, group, cells, work)
        filled = routes.tiles[0]["size"]
        for k in range(first, end):
            j, code = answer_at(row, k, rows)
            if code >= 0:
                u, answer = c * n_items + j, structure.first_answer[c, j] + code
                shift = (filled - routes.tiles[1 + j]["first"]) * is_packed
                filled += routes.tiles[1 + j]["size"]
                n_axes = routes.spans[u]["n_tracked_axes"]
                _item_scores(u, answer, n_axes, group, structure, items, cells, work)
                for e in range(routes.spans[u]["first"], routes.spans[u]["end"]):
                    entry = routes.entries[e]
                    if entry["tracked"] >= 0:
                        score = load(work.scores, entry["predictor"], entry["axis"])
                        weight = entry["weight"] * design[entry["column"]]
                        add_to(
                            weight * score, factors, entry["tracked"] + shift, first_column + group
                        )
    _add_prior_factors(c, first_column, design, routes, prior, shape, cells, work, factors)


@inlined
def _orthonormalise(c: int, cells: CellWork, work: LouisWork) -> None:
    """Fill the basis with posterior density × polynomial × √(the cell's mass), by Gram-Schmidt."""
    basis, density, active = work.basis, cells.fields[c, DENSITY], cells.active[c]
    n_active = cells.counts[c, N_ACTIVE]
    for m in range(len(work.recipe)):
        parent, axis = work.recipe[m, 0], work.recipe[m, 1]
        for i in range(n_active):
            factor = load(basis, parent, active[i]) if m else splat(1.0)
            mean = cells.expectation[c, axis // LANES, axis % LANES] * (axis > 0)
            store(factor * (load(cells.nodes, c, axis, active[i]) - mean), basis, m, active[i])
        removed = 0.0
        for other in range(m + 1):
            summed = splat(0.0)
            for i in range(n_active):
                v = active[i]
                summed += load(density, v) * load(basis, m, v) * load(basis, other, v)
            overlap = total(summed)
            if other < m:
                removed += overlap * overlap
                change = -overlap
            else:  # a rule with few nodes runs out of independent polynomials
                change = (1.0 / math.sqrt(overlap) if overlap > 1e-7 * removed else 0.0) - 1.0
            for i in range(n_active):
                add_to(change * load(basis, other, active[i]), basis, m, active[i])
    root_mass = math.sqrt(cells.class_mass[c])
    for m in range(len(work.recipe)):
        for i in range(n_active):
            v = active[i]
            store(root_mass * load(density, v) * load(basis, m, v), basis, m, v)


@inlined
def _weigh(c: int, group: int, cells: CellWork, work: LouisWork) -> None:
    """Put eight polynomials side by side for each active node, times each axis."""
    if len(work.recipe) == 1:
        for axis in range(work.weighted.shape[0]):
            summed = splat(0.0)
            for v in cells.active[c][: cells.counts[c, N_ACTIVE]]:
                term = load(work.basis, 0, v) * load(cells.nodes, c, axis, v)
                store(term, work.weighted, axis, v)
                summed += term
            store(splat(total(summed)), work.totals, axis)
        return
    n_nodes = cells.counts[c, N_ACTIVE] * LANES
    for q in range(n_nodes):
        v = cells.active[c, q // LANES]
        for m in range(LANES):
            work.weighted[0, q, m] = work.basis[group * LANES + m, v, q % LANES]
    for axis in range(work.weighted.shape[0]):
        summed = splat(0.0)
        for q in range(n_nodes):
            theta = cells.nodes[c, axis, cells.active[c, q // LANES], q % LANES]
            term = theta * load(work.weighted, 0, q)
            store(term, work.weighted, axis, q)
            summed += term
        store(summed, work.totals, axis)


@inlined
def _item_scores(
    u: int,
    answer_index: int,
    n_axes: int,
    group: int,
    structure: Structure,
    items: ItemWork,
    cells: CellWork,
    work: LouisWork,
) -> None:
    version, answer = structure.versions[u], structure.answers[answer_index]
    c, expected, weighted = version["latent_class"], items.expected, work.weighted
    active = cells.active[c][: cells.counts[c, N_ACTIVE]]
    for a in range(n_axes):
        axis = structure.axes[u, a]
        for k in range(version["first_predictor"], version["end_predictor"]):
            store(splat(0.0), work.scores, k, a)
        for index in range(answer["first_link"], answer["end_link"]):
            link = structure.links[index]
            add_to(link["weight"] * load(work.totals, axis), work.scores, link["predictor"], a)
            if link["part"] < 0:
                continue
            part = structure.parts[link["part"]]
            for k in range(part["first_predictor"], part["end_predictor"]):
                even, odd, q = splat(0.0), splat(0.0), 0
                if len(work.recipe) == 1:
                    for v in active:
                        even += load(expected, k, v) * load(weighted, axis, v)
                    add_to(splat(-total(even)), work.scores, k, a)
                    continue
                for v in active:
                    at = expected[k, v]
                    even += at[0] * load(weighted, axis, q) + at[2] * load(weighted, axis, q + 2)
                    odd += at[1] * load(weighted, axis, q + 1) + at[3] * load(weighted, axis, q + 3)
                    even += at[4] * load(weighted, axis, q + 4) + at[6] * load(
                        weighted, axis, q + 6
                    )
                    odd += at[5] * load(weighted, axis, q + 5) + at[7] * load(weighted, axis, q + 7)
                    q += LANES
                add_to(-(even + odd), work.scores, k, a)
    gap = answer["gap"]
    if gap >= 0:
        store(load(work.totals, 0) / math.expm1(items.natural[gap, 0]), work.scores, gap, 0)


@inlined
def _add_prior_factors(
    c: int,
    first_column: int,
    design: np.ndarray,
    routes: Routes,
    prior: PriorWork,
    shape: ShapeWork | None,
    cells: CellWork,
    work: LouisWork,
    factors: np.ndarray,
) -> None:
    moments, slots, score = prior.matrices[MOMENTS], prior.slots[c], prior.vectors[SCORE]
    n_axes, membership = len(moments), len(slots) - 1
    n_polynomials = len(work.recipe)
    # The score is quadratic in θ, so of polynomials by rising degree it needs only the first.
    if shape is None and n_polynomials > 1 and work.recipe[n_axes - 1, 0] == 0:
        n_polynomials = n_axes * (n_axes + 1) // 2
    for m in range(n_polynomials):
        moments[0, 0] = math.sqrt(cells.class_mass[c]) * (m == 0)
        if shape is not None:
            weigh_scores(work.basis[m], cells, shape, score)
        else:
            sum_moments(c, work.basis[m], slots, cells, moments)
            normal_score(slots, slots, prior.matrices, score)
        for e in range(len(routes.latent_entries)):
            entry = routes.latent_entries[e]
            own = entry["latent_class"] == c
            if entry["slot"] == membership:
                term = moments[0, 0] * (own - math.exp(prior.log_share[entry["latent_class"]]))
            else:
                term = own * score[entry["slot"]]
            if entry["tracked"] >= 0:
                column = first_column + m // LANES
                factors[entry["tracked"], column, m % LANES] += design[entry["column"]] * term
