"""From parameters to tables over the nodes, and from posterior mass back to the gradient.

A version is *opened* for the covariates at hand, its parts are *tabulated* when someone first needs
them, and both are *closed* into the sums when the covariates or the nodes change.
"""

import math

import numpy as np

from latentscore.compiled.decorators import inlined
from latentscore.compiled.simd import LANES, Vector, load, splat, store, total
from latentscore.engine.kernels.arrays import CURVATURE, INFORMATION, ItemWork, Routes, Structure
from latentscore.engine.kernels.densities import (
    CATEGORICAL,
    NORMAL,
    POISSON,
    numeric,
    numeric_constant,
    softmax,
)
from latentscore.engine.kernels.unions import expect_union_mass, negate_union, part_sign


@inlined
def open_version(
    u: int,
    structure: Structure,
    routes: Routes,
    values: np.ndarray,
    design: np.ndarray,
    work: ItemWork,
) -> None:
    version, natural, statistics = structure.versions[u], work.natural, work.statistics
    for k in range(version["first_predictor"], version["end_predictor"]):
        for a in range(version["n_axes"]):
            natural[k, a] = 0.0
    for e in range(routes.spans[u]["first"], routes.spans[u]["end"]):
        entry = routes.entries[e]
        effect = entry["weight"] * values[entry["row"]] * design[entry["column"]]
        natural[entry["predictor"], entry["axis"]] += effect
    for index in range(version["first_answer"], version["end_answer"]):
        answer = structure.answers[index]
        for a in range(version["n_axes"]):
            term = 0.0
            for i in range(answer["first_link"], answer["end_link"]):
                link = structure.links[i]
                term += link["weight"] * natural[link["predictor"], a]
            axis = structure.axes[u, a]
            statistics[index, axis // LANES, axis % LANES] = term
        statistics[index, 0, 0] += answer["log_floor"]
        if answer["gap"] >= 0:
            width = -math.expm1(-natural[answer["gap"], 0])
            statistics[index, 0, 0] += math.log(width) if width > 0 else -math.inf


@inlined
def _predictor(
    k: int, u: int, v: int, structure: Structure, nodes: np.ndarray, natural: np.ndarray
) -> Vector:
    result = splat(natural[k, 0])
    for a in range(1, structure.versions[u]["n_axes"]):
        result += natural[k, a] * load(nodes, structure.axes[u, a], v)
    return result


@inlined
def tabulate(
    p: int, low: int, high: int, structure: Structure, nodes: np.ndarray, work: ItemWork
) -> None:
    """Widen the part's span to include the vectors low..high."""
    had_low, had_high = work.span[p, 0], work.span[p, 1]
    if had_low <= low and high <= had_high:
        return
    if had_high > 0:
        low, high = had_low if had_low < low else low, had_high if had_high > high else high
    work.span[p, 0], work.span[p, 1] = low, high
    part = structure.parts[p]
    u, first, end = part["version"], part["first_predictor"], part["end_predictor"]
    density, expected = structure.versions[u]["density"], work.expected
    constant, its_slope = 0.0, 0.0
    if density != CATEGORICAL:
        constant, its_slope, _ = numeric_constant(density, work.number[p], work.natural[end - 1, 0])
    for v in range(low, high):
        if had_low <= v < had_high:
            continue
        for k in range(first, end):
            store(_predictor(k, u, v, structure, nodes, work.natural), expected, k, v)
        if density == CATEGORICAL:
            normaliser = softmax(expected, first, end, v)
        else:
            normaliser, slope, spread = numeric(
                density,
                splat(work.number[p]),
                load(expected, first, v),
                load(expected, first + 1, v),
            )[:3]
            store(slope, expected, first, v)
            store(spread + its_slope, expected, first + 1, v)
        store(normaliser + constant, work.normaliser, p, v)
        negate_union(structure.unions, p, v, structure.parts, work)


@inlined
def close_part(
    p: int, n_axes: int, task: int, structure: Structure, nodes: np.ndarray, work: ItemWork
) -> None:
    part = structure.parts[p]
    u, first, end = part["version"], part["first_predictor"], part["end_predictor"]
    low, high = work.span[p, 0], work.span[p, 1]
    for k in range(first, end):
        for a in range(n_axes):
            axis, summed = structure.axes[u, a], splat(0.0)
            for v in range(low, high):
                summed += load(work.mass, p, v) * load(work.expected, k, v) * load(nodes, axis, v)
            work.residual[k, a] -= total(summed)
    if task == CURVATURE:
        expect_union_mass(structure.unions, p, structure, nodes, work)
    if task >= CURVATURE:
        _add_part_curvature(p, n_axes, task, structure, nodes, work)
    for v in range(low, high):
        store(splat(0.0), work.mass, p, v)


@inlined
def _add_part_curvature(
    p: int, n_axes: int, task: int, structure: Structure, nodes: np.ndarray, work: ItemWork
) -> None:
    part = structure.parts[p]
    u, first, end = part["version"], part["first_predictor"], part["end_predictor"]
    density, expected, hessian = structure.versions[u]["density"], work.expected, work.hessian
    low, high = work.span[p, 0], work.span[p, 1]
    second = work.normaliser  # the part is being closed, so its row is free
    sign = part_sign(structure.unions, structure.parts, p)
    its_bend = 0.0
    if density != CATEGORICAL and task == INFORMATION:
        its_bend = numeric_constant(density, work.number[p], work.natural[end - 1, 0])[2]
    for k in range(first, end):
        for m in range(first, k + 1):
            for v in range(low, high):
                if density == CATEGORICAL:
                    term = load(expected, k, v) * (1.0 * (k == m) - sign * load(expected, m, v))
                elif k > first and density in (NORMAL, POISSON):
                    # For a step, its expectation is safer.
                    term = 0.5 * (k == m) - (1.0 * (task == INFORMATION)) * load(expected, m, v)
                else:
                    predictor = _predictor(first, u, v, structure, nodes, work.natural)
                    log_spread = splat(work.natural[end - 1, 0])
                    _, slope, spread, term, fisher, _ = numeric(
                        density, splat(work.number[p]), predictor, log_spread
                    )
                    if k > first and task != INFORMATION:
                        term = (1.0 * (k == m)) * load(expected, k, v) * load(expected, k, v)
                    elif k > first:
                        own = slope + work.number[p] - spread - fisher + its_bend
                        term += (1.0 * (k == m)) * own - fisher
                store(term * load(work.mass, p, v), second, p, v)
            for a in range(n_axes):
                for b in range(n_axes):
                    left, right, summed = structure.axes[u, a], structure.axes[u, b], splat(0.0)
                    for v in range(low, high):
                        summed += load(second, p, v) * load(nodes, left, v) * load(nodes, right, v)
                    hessian[k, a, m - first, b] += total(summed)


@inlined
def close_version(
    u: int,
    structure: Structure,
    routes: Routes,
    design: np.ndarray,
    work: ItemWork,
    gradient: np.ndarray,
) -> None:
    version, wired, residual = structure.versions[u], routes.spans[u], work.residual
    for index in range(version["first_answer"], version["end_answer"]):
        answer = structure.answers[index]
        for i in range(answer["first_link"], answer["end_link"]):
            link = structure.links[i]
            for a in range(wired["n_tracked_axes"]):
                axis = structure.axes[u, a]
                observed = work.observed[index, axis // LANES, axis % LANES]
                residual[link["predictor"], a] += link["weight"] * observed
        gap, mass = answer["gap"], work.observed[index, 0, 0]
        if gap >= 0 and mass > 0:
            slope = 1.0 / math.expm1(work.natural[gap, 0])
            residual[gap, 0] += mass * slope
            work.hessian[gap, 0, 0, 0] = mass * slope * (1.0 + slope)
        for v in range(work.observed.shape[1]):
            store(splat(0.0), work.observed, index, v)
    for e in range(wired["first"], wired["end"]):
        entry = routes.entries[e]
        if entry["tracked"] >= 0:
            weight = entry["weight"] * design[entry["column"]]
            gradient[entry["tracked"]] += weight * residual[entry["predictor"], entry["axis"]]
    for k in range(version["first_predictor"], version["end_predictor"]):
        for a in range(wired["n_tracked_axes"]):
            residual[k, a] = 0.0


@inlined
def close_version_curvature(
    u: int,
    structure: Structure,
    routes: Routes,
    design: np.ndarray,
    hessian: np.ndarray,
    curvature: np.ndarray,
) -> None:
    """Add to the version's tile. Each pair of entries is taken once; the caller symmetrises."""
    version, wired = structure.versions[u], routes.spans[u]
    tile = routes.tiles[wired["tile"]]
    for e in range(wired["first"], wired["end"]):
        left = routes.entries[e]
        k, head = left["predictor"], left["head"]
        if left["tracked"] < 0 or hessian[k, 0, k - head, 0] == 0:
            continue
        weight = left["weight"] * design[left["column"]]
        start = tile["offset"] + (left["tracked"] - tile["first"]) * tile["size"] - tile["first"]
        for f in range(e, wired["first"] - 1, -1):  # entries are sorted by predictor
            right = routes.entries[f]
            if right["head"] != head:
                break
            if right["tracked"] >= 0:
                second = hessian[k, left["axis"], right["predictor"] - head, right["axis"]]
                both = weight * right["weight"] * design[right["column"]]
                curvature[start + right["tracked"]] += (0.5 if e == f else 1.0) * both * second
    for k in range(version["first_predictor"], version["end_predictor"]):
        for a in range(wired["n_tracked_axes"]):
            for m in range(hessian.shape[2]):
                for b in range(wired["n_tracked_axes"]):
                    hessian[k, a, m, b] = 0.0
