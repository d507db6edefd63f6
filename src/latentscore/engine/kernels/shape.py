"""The prior of one dimension with a flexible shape; `model/shape.py` states it.

Its slots are the mean, the log variance, and a logit, a mean and a log SD for each component but
the first. Its score is no function of θ's moments, so it is tabulated on the nodes.
"""

import math

import numpy as np

from latentscore.compiled.decorators import inlined
from latentscore.compiled.simd import exp, load, log, maximum, splat, store, total
from latentscore.engine.kernels.arrays import (
    CURVATURE,
    DENSITY,
    INFORMATION,
    N_ACTIVE,
    CellWork,
    ShapeWork,
)

_SHARE, _MEAN, _SD = range(3)
_STEP = 1e-4
_LOG_ROOT_TWO_PI = 0.5 * math.log(2 * math.pi)


@inlined
def _standardise(slots: np.ndarray, components: np.ndarray) -> float:
    """Fill each component's share, mean and SD; return the mixture's SD before standardising."""
    n, mass, mean, square = len(components), 0.0, 0.0, 0.0
    for k in range(n):
        odds = components[k, _SHARE] = math.exp(slots[3 * k - 1]) if k else 1.0
        centre = components[k, _MEAN] = slots[3 * k] if k else 0.0
        sd = components[k, _SD] = math.exp(slots[3 * k + 1]) if k else 1.0
        mass, mean, square = mass + odds, mean + odds * centre, square + odds * (centre**2 + sd**2)
    spread = math.sqrt(square / mass - (mean / mass) ** 2)
    for k in range(n):
        components[k, _SHARE] /= mass
        components[k, _MEAN] = (components[k, _MEAN] - mean / mass) / spread
        components[k, _SD] /= spread
    return spread


@inlined
def tabulate_shape(slots: np.ndarray, theta: np.ndarray, work: ShapeWork) -> None:
    """Fill the log density at the nodes, and its derivative in each slot."""
    components, scores, terms = work.components, work.scores, work.terms
    n, spread, precision = len(components), _standardise(slots, components), math.exp(-slots[1] / 2)
    for v in range(len(theta)):
        z, peak = (load(theta, v) - slots[0]) * precision, splat(-math.inf)
        for k in range(n):
            apart = (z - components[k, _MEAN]) * (1.0 / components[k, _SD])
            store(apart, terms, k, 0)
            store(-0.5 * apart * apart, terms, k, 1)
            peak = maximum(peak, load(terms, k, 1))
        density, fall = splat(0.0), splat(0.0)
        for k in range(n):
            term = exp(load(terms, k, 1) - peak) * (components[k, _SHARE] / components[k, _SD])
            store(term, terms, k, 1)
            density += term
            fall += term * load(terms, k, 0) * (1.0 / components[k, _SD])
        inverse = 1.0 / density
        fall *= inverse
        stretch = 0.5 * (fall * z - 1.0)
        store(peak + log(density) - (slots[1] / 2 + _LOG_ROOT_TWO_PI), work.log_density, v)
        store(fall * precision, scores, 0, v)
        store(stretch, scores, 1, v)
        # What a component's change does to the mixture's mean and variance is undone.
        for k in range(1, n):
            share, mean, sd = components[k, _SHARE], components[k, _MEAN], components[k, _SD]
            apart, own = load(terms, k, 0), load(terms, k, 1) * inverse
            undone = 1.0 + fall * mean + stretch * (mean * mean + sd * sd - 1.0)
            store(own - share * undone, scores, 3 * k - 1, v)
            by_mean = own * apart * (1.0 / sd) - share * (fall + stretch * (2 * mean))
            store(by_mean * (1.0 / spread), scores, 3 * k, v)
            store(
                own * (apart * apart - 1.0) - stretch * (2 * share * sd * sd), scores, 3 * k + 1, v
            )


@inlined
def weigh_scores(weights: np.ndarray, cells: CellWork, work: ShapeWork, score: np.ndarray) -> None:
    """Σ weight × each slot's score, over the cell's active nodes."""
    for s in range(len(work.scores)):
        summed = splat(0.0)
        for v in cells.active[0][: cells.counts[0, N_ACTIVE]]:
            summed += load(weights, v) * load(work.scores, s, v)
        score[s] = total(summed)


@inlined
def add_shape_sums(task: int, slots: np.ndarray, cells: CellWork, work: ShapeWork) -> None:
    """Add one cell's gradient and curvature in the slots."""
    density, mass, n = cells.fields[0, DENSITY], cells.class_mass[0], len(work.scores)
    probe, score = work.vectors[0], work.vectors[1]
    # The information takes central differences; the last turn is at the slots themselves.
    for turn in range(2 * n * (task == INFORMATION), -1, -1):
        step = _STEP * (1 - 2 * (turn % 2)) * (turn > 0)
        if task == INFORMATION:
            for t in range(n):
                probe[t] = slots[t] + step * (t == (turn - 1) // 2)
            tabulate_shape(probe, cells.nodes[0, 1], work)
        weigh_scores(density, cells, work, score)
        for t in range(n):
            if turn:
                work.hessian[(turn - 1) // 2, t] -= mass * score[t] / (2 * step)
            else:
                work.gradient[t] += mass * score[t]
    for s in range(n * (task == CURVATURE)):  # outer products are safe for a step
        for t in range(n):
            summed = splat(0.0)
            for v in cells.active[0][: cells.counts[0, N_ACTIVE]]:
                summed += load(density, v) * load(work.scores, s, v) * load(work.scores, t, v)
            work.hessian[s, t] += mass * total(summed)


@inlined
def take_shape_sums(work: ShapeWork, score: np.ndarray, hessian: np.ndarray) -> None:
    for s in range(len(work.gradient)):
        score[s], work.gradient[s] = work.gradient[s], 0.0
        for t in range(len(work.gradient)):
            hessian[s, t], work.hessian[s, t] = work.hessian[s, t], 0.0
