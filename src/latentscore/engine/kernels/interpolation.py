"""Many people's posteriors from a few, in one dimension.

People with the same covariates who answered the same items, a *booklet*, differ only in one
statistic, Σ loading × score, and all that the E-step needs is smooth in it. So posteriors are
computed on evenly spaced knots, and each person is a Lagrange blend of the nearest eight. The error
in a log-likelihood is about 1e-9.
"""

import math

import numpy as np
from numpy.polynomial import polynomial

from latentscore.compiled.decorators import inlined
from latentscore.compiled.simd import LANES, add_to, load, splat, store, total
from latentscore.engine.kernels.arrays import (
    Bundles,
    CellWork,
    ItemWork,
    KnotWork,
    Output,
    PriorWork,
    Rows,
)
from latentscore.engine.kernels.posterior import observe, sum_statistics

LOG_INTEGRAL, MEAN, MASS = range(3)
_SPACING = 0.33  # over the prior SD, which no posterior's exceeds
_KNOTS = np.arange(LANES) - 3.0
# Row k holds each knot's coefficient of x^k, for x between knots 0 and 1.
_LAGRANGE = np.ascontiguousarray(np.linalg.inv(polynomial.polyvander(_KNOTS, LANES - 1)))
_AXES = np.eye(2, LANES)


@inlined
def place_knots(
    cell: int,
    prior: PriorWork,
    rows: Rows,
    bundles: Bundles,
    items: ItemWork,
    cells: CellWork,
    work: KnotWork,
    out: Output,
) -> tuple[int, float, float]:
    """The number of knots, the first, and their spacing; no knots if they would save nothing."""
    if not (rows.booklet_end[cell] and len(work.statistic)):
        return 0, 0.0, 0.0
    first_row, end_row = rows.cell_start[cell], rows.cell_start[rows.booklet_end[cell]]
    low, high, c = math.inf, -math.inf, len(cells.linear) - 1
    for row in range(first_row, end_row):
        sum_statistics(row, c, rows, bundles, items.statistics, cells.linear)
        out.loglik[row], statistic = cells.linear[0, 0, 0], cells.linear[0, 0, 1]
        work.statistic[row] = statistic
        low, high = statistic if statistic < low else low, statistic if statistic > high else high
    spacing = _SPACING * math.exp(-0.5 * prior.slots[0, 1])
    needed = (high - low) / spacing + LANES + 1
    if not 0 < 3 * needed < end_row - first_row:
        return 0, 0.0, 0.0
    for knot in range(int(needed)):
        store(splat(0.0), work.tables, MASS, knot)
    return int(needed), low + _KNOTS[0] * spacing, spacing


@inlined
def record_knot(knot: int, cells: CellWork, work: KnotWork) -> None:
    for lane in range(LANES if knot >= LANES else knot + 1):
        work.tables[LOG_INTEGRAL, knot - lane, lane] = cells.log_integral[0]
        work.tables[MEAN, knot - lane, lane] = cells.expectation[0, 0, 1]


@inlined
def blend(
    first_row: int,
    end_row: int,
    low: float,
    spacing: float,
    with_gradient: bool,
    rows: Rows,
    bundles: Bundles,
    items: ItemWork,
    work: KnotWork,
    out: Output,
) -> None:
    """Give each row its log-likelihood and mean, and share its weight among the knots."""
    origin, inverse = low - _KNOTS[0] * spacing, 1.0 / spacing
    for row in range(first_row, end_row):
        place = (work.statistic[row] - origin) * inverse
        knot = int(place)
        shares = load(_LAGRANGE, LANES - 1)
        for power in range(LANES - 2, -1, -1):
            shares = shares * (place - knot) + load(_LAGRANGE, power)
        out.loglik[row] += total(shares * load(work.tables, LOG_INTEGRAL, knot))
        if with_gradient:
            weight, mean = rows.weights[row], total(shares * load(work.tables, MEAN, knot))
            add_to(weight * shares, work.tables, MASS, knot)
            expectation = load(_AXES, 0) + mean * load(_AXES, 1)
            observe(row, 0, weight * expectation, 0, rows, bundles, items.observed)


@inlined
def knot_mass(knot: int, work: KnotWork) -> float:
    mass = 0.0
    for lane in range(LANES if knot >= LANES else knot + 1):
        mass += work.tables[MASS, knot - lane, lane]
    return mass
