"""The latent distribution: class shares, and a normal θ in each class.

A class's *slots* are its means, log variances, correlation or shape parameters, and membership
logit.
Moments are sums of x x′ with x = (1, θ − prior mean).
"""

import math

import numpy as np

from latentscore.compiled.decorators import inlined
from latentscore.compiled.simd import LANES, load, splat, store, total
from latentscore.engine.kernels.arrays import CURVATURE, INFORMATION, PriorWork, Routes, ShapeWork
from latentscore.engine.kernels.shape import tabulate_shape, take_shape_sums

ROOT, WHITENER, SCRATCH, SPREAD, MOMENTS = range(5)
SCORE, PROBE, PROBE_SCORE = range(3)
_STEP = 1e-4
_LOG_TWO_PI = math.log(2 * math.pi)


@inlined
def open_prior(routes: Routes, values: np.ndarray, design: np.ndarray, work: PriorWork) -> None:
    slots = work.slots
    n_classes, n_slots = slots.shape
    for c in range(n_classes):
        for s in range(n_slots):
            slots[c, s] = 0.0
    for e in range(len(routes.latent_entries)):
        entry = routes.latent_entries[e]
        slots[entry["latent_class"], entry["slot"]] += (
            values[entry["row"]] * design[entry["column"]]
        )
    if n_classes > 1:
        for c in range(n_classes):
            odds_against = 0.0
            for other in range(n_classes):
                odds_against += math.exp(slots[other, n_slots - 1] - slots[c, n_slots - 1])
            work.log_share[c] = -math.log(odds_against)


@inlined
def _factorise(slots: np.ndarray, matrices: np.ndarray) -> float:
    """Fill the covariance's Cholesky factor and its inverse; return the log determinant."""
    size, log_determinant = matrices.shape[1] - 1, 0.0
    for i in range(size):
        log_remaining = 0.5 * slots[size + i]
        for j in range(i):
            z = slots[2 * size + i * (i - 1) // 2 + j]
            matrices[ROOT, i, j] = math.tanh(z) * math.exp(log_remaining)
            log_remaining -= math.log(math.cosh(z))
        matrices[ROOT, i, i] = math.exp(log_remaining)
        matrices[WHITENER, i, i] = 1.0 / matrices[ROOT, i, i]
        log_determinant += log_remaining
        for j in range(i):
            summed = 0.0
            for k in range(j, i):
                summed += matrices[ROOT, i, k] * matrices[WHITENER, k, j]
            matrices[WHITENER, i, j] = -summed * matrices[WHITENER, i, i]
    return log_determinant


@inlined
def log_prior(
    c: int,
    nodes: np.ndarray,
    log_weights: np.ndarray,
    work: PriorWork,
    shape: ShapeWork | None,
    result: np.ndarray,
) -> None:
    """Log of class share × density × rule weight at each node."""
    slots, size = work.slots[c], nodes.shape[0] - 1
    if shape is not None:
        tabulate_shape(slots, nodes[1], shape)
        for v in range(nodes.shape[1]):
            store(load(log_weights, v) + load(shape.log_density, v), result, v)
        return
    constant = work.log_share[c] - _factorise(slots, work.matrices) - 0.5 * size * _LOG_TWO_PI
    for v in range(nodes.shape[1]):
        summed = load(log_weights, v) + constant
        for i in range(size):
            standard = splat(0.0)
            for j in range(i + 1):
                standard += work.matrices[WHITENER, i, j] * (load(nodes, 1 + j, v) - slots[j])
            summed -= 0.5 * standard * standard
        store(summed, result, v)


@inlined
def normal_score(
    slots: np.ndarray, centre: np.ndarray, matrices: np.ndarray, score: np.ndarray
) -> None:
    """The gradient in the slots of Σ log density, given matrices[MOMENTS] about `centre`."""
    size, mass = matrices.shape[1] - 1, matrices[MOMENTS, 0, 0]
    _factorise(slots, matrices)
    # With u = whitener · (θ − mean): SCRATCH is Σ u x′, and SPREAD is Σ (u u′ − I).
    for i in range(size):
        score[i] = 0.0
        for b in range(size + 1):
            summed = 0.0
            for j in range(i + 1):
                moved = (slots[j] - centre[j]) * matrices[MOMENTS, 0, b]
                summed += matrices[WHITENER, i, j] * (matrices[MOMENTS, 1 + j, b] - moved)
            matrices[SCRATCH, i, b] = summed
        for k in range(i + 1):
            score[k] += matrices[WHITENER, i, k] * matrices[SCRATCH, i, 0]
            summed = -mass * (i == k)
            for j in range(k + 1):
                moved = (slots[j] - centre[j]) * matrices[SCRATCH, i, 0]
                summed += matrices[WHITENER, k, j] * (matrices[SCRATCH, i, 1 + j] - moved)
            matrices[SPREAD, i, k] = summed
    for i in range(size):
        later, later_squares = 0.0, 0.0  # over the root's entries to the right of j
        for j in range(i, -1, -1):
            by_root = 0.0
            for k in range(i, size):
                by_root += matrices[WHITENER, k, i] * matrices[SPREAD, k, j]
            entry = matrices[ROOT, i, j]
            if j < i:
                remaining = math.sqrt(later_squares + entry * entry)
                slot = 2 * size + i * (i - 1) // 2 + j
                score[slot] = (by_root * later_squares - entry * later) / remaining
            later += by_root * entry
            later_squares += entry * entry
        score[size + i] = 0.5 * later


@inlined
def close_prior(
    task: int,
    ending: bool,
    routes: Routes,
    design: np.ndarray,
    work: PriorWork,
    shape: ShapeWork | None,
    gradient: np.ndarray,
    curvature: np.ndarray,
) -> None:
    """Add the sums of everyone with these covariates."""
    n_classes, n_slots = work.slots.shape
    matrices, score, everyone = work.matrices, work.vectors[SCORE], 0.0
    for c in range(n_classes):
        everyone += work.moments[c, 0, 0]
    for c in range(n_classes):
        for a in range(matrices.shape[1]):
            for b in range(matrices.shape[1]):
                matrices[MOMENTS, a, b] = work.moments[c, a, b]
                work.moments[c, a, b] = 0.0
        if shape is not None:
            take_shape_sums(shape, score, work.hessian)
        else:
            normal_score(work.slots[c], work.slots[c], matrices, score)
            if task >= CURVATURE:
                _slot_hessian(c, task, work)
        if n_classes > 1:
            score[n_slots - 1] = matrices[MOMENTS, 0, 0] - everyone * math.exp(work.log_share[c])
        for e in range(len(routes.latent_entries)):
            entry = routes.latent_entries[e]
            if entry["latent_class"] == c and entry["tracked"] >= 0:
                gradient[entry["tracked"]] += design[entry["column"]] * score[entry["slot"]]
        if task >= CURVATURE and len(work.waiting_columns):
            _keep_hessian(c, everyone, work)
    if task >= CURVATURE:
        _add_curvature(ending, routes, design, work, curvature)


@inlined
def _slot_hessian(c: int, task: int, work: PriorWork) -> None:
    """Central differences of the analytic score, with the moments held."""
    matrices, slots = work.matrices, work.slots[c]
    probe, probe_score = work.vectors[PROBE], work.vectors[PROBE_SCORE]
    size, n_slots = matrices.shape[1] - 1, len(slots) - 1
    if task < INFORMATION:  # the model's own moments make it positive definite
        for i in range(size):
            matrices[MOMENTS, 0, 1 + i] = matrices[MOMENTS, 1 + i, 0] = 0.0
            for j in range(i + 1):
                summed = 0.0
                for k in range(j + 1):
                    summed += matrices[ROOT, i, k] * matrices[ROOT, j, k]
                summed *= matrices[MOMENTS, 0, 0]
                matrices[MOMENTS, 1 + i, 1 + j] = matrices[MOMENTS, 1 + j, 1 + i] = summed
    for s in range(n_slots):
        for side in range(2):
            step = _STEP * (1 - 2 * side)
            for t in range(n_slots):
                probe[t] = slots[t] + step * (s == t)
            normal_score(probe, slots, matrices, probe_score)
            for t in range(n_slots):
                work.hessian[s, t] = side * work.hessian[s, t] - probe_score[t] / (2 * step)


@inlined
def _keep_hessian(c: int, everyone: float, work: PriorWork) -> None:
    (n_classes, n_slots), lane = work.slots.shape, work.n_waiting[0]
    own, membership = work.waiting_hessians[c * n_slots :], n_slots - 1
    for s in range(membership):
        for t in range(membership):
            own[s, c * n_slots + t, lane] = 0.5 * (work.hessian[s, t] + work.hessian[t, s])
    for other in range(n_classes):
        share, other_share = math.exp(work.log_share[c]), math.exp(work.log_share[other])
        second = everyone * share * ((other == c) - other_share)
        own[membership, other * n_slots + membership, lane] = second


@inlined
def _add_curvature(
    ending: bool, routes: Routes, design: np.ndarray, work: PriorWork, curvature: np.ndarray
) -> None:
    """Each pair of entries is taken once; the caller symmetrises."""
    entries, size, n_slots = routes.latent_entries, routes.tiles[0]["size"], work.slots.shape[1]
    for e in range(len(entries)):
        work.waiting_columns[e, work.n_waiting[0]] = design[entries[e]["column"]]
    work.n_waiting[0] = (work.n_waiting[0] + 1) % LANES
    for e in range(len(entries) if ending or not work.n_waiting[0] else 0):
        left, column = entries[e], load(work.waiting_columns, e)
        own = work.waiting_hessians[left["latent_class"] * n_slots + left["slot"]]
        for f in range(e, len(entries) if left["tracked"] >= 0 else 0):
            right = entries[f]
            if right["tracked"] >= 0:
                second = load(own, right["latent_class"] * n_slots + right["slot"])
                term = total(column * second * load(work.waiting_columns, f))
                curvature[left["tracked"] * size + right["tracked"]] += term / (1 + (e == f))
        store(splat(0.0), work.waiting_columns, e)
