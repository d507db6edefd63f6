"""One cell's posterior over the nodes.

Its logarithm is the prior, plus a term linear in θ that holds all that the answers say, minus the
normalisers of the parts that were seen. Those of *pooled* items are summed once for everyone, and
a person's few missing ones are put back.
"""

import math

import numpy as np

from latentscore.compiled.decorators import inlined
from latentscore.compiled.simd import (
    LANES,
    Vector,
    add_to,
    any_above,
    exp,
    largest,
    load,
    maximum,
    splat,
    store,
    total,
)
from latentscore.engine.kernels.arrays import (
    DENSITY,
    LOG_PRIOR,
    LOG_WEIGHT,
    N_ACTIVE,
    N_LISTED,
    N_PUT_BACK,
    N_STATIC,
    POOLED_MASS,
    POOLED_NORMALISER,
    USES_POOL,
    Bundles,
    CellWork,
    ItemWork,
    Nodes,
    Output,
    Rows,
    Structure,
)
from latentscore.engine.kernels.bands import spread_by_bands, subtract_by_bands
from latentscore.engine.kernels.items import tabulate


@inlined
def place_nodes(cell: int, c: int, rule: Nodes, work: CellWork) -> None:
    size, n_vectors, log_volume = rule.points.shape[0], rule.points.shape[1], 0.0
    for i in range(size):
        log_volume += math.log(rule.roots[cell, c, i, i])
    for q in range(rule.digits.shape[1]):
        log_weight = 0.0
        for i in range(size):
            quantile = rule.quantiles[rule.digits[i, q] ^ rule.shifts[cell, i]]
            rule.points[i, q // LANES, q % LANES] = quantile[0]
            log_weight += quantile[1]
        rule.log_weights[q // LANES, q % LANES] = log_weight
    for v in range(n_vectors):
        store(splat(1.0), work.nodes, c, 0, v)
        store(load(rule.log_weights, v) + log_volume, work.fields, c, LOG_WEIGHT, v)
        for i in range(size):
            theta = splat(rule.centres[cell, c, i])
            for j in range(i + 1):
                theta += rule.roots[cell, c, i, j] * load(rule.points, j, v)
            store(theta, work.nodes, c, 1 + i, v)


@inlined
def sum_statistics(
    row: int, c: int, rows: Rows, bundles: Bundles, statistics: np.ndarray, linear: np.ndarray
) -> None:
    codes, first, n_items = bundles.codes, bundles.first, bundles.codes.shape[1]
    for v in range(statistics.shape[1]):
        even, odd = splat(0.0), splat(0.0)  # two sums, so that additions overlap
        for j in range(0, n_items - 1, 2):
            even += load(statistics, first[c, j] + codes[row, j], v)
            odd += load(statistics, first[c, j + 1] + codes[row, j + 1], v)
        if n_items % 2:
            even += load(statistics, first[c, n_items - 1] + codes[row, n_items - 1], v)
        if not n_items:
            for k in range(rows.lists.starts[row], rows.lists.starts[row + 1]):
                odd += load(statistics, first[c, rows.lists.items[k]] + rows.lists.codes[k], v)
        store(even + odd, linear, c, v)


@inlined
def integrate(
    cell: int,
    c: int,
    level: int,
    rule: Nodes,
    structure: Structure,
    items: ItemWork,
    work: CellWork,
) -> None:
    """Fill the normalised posterior, and the log integral without the answers' constant.

    A window of bands grows until both of its edges are negligible. For a posterior with one mode,
    its start changes the cost, but not the result.
    """
    density, active, band, n_bands = (
        work.fields[c, DENSITY],
        work.active[c],
        rule.band,
        rule.n_bands,
    )
    low, high = work.windows[c, level, 0], work.windows[c, level, 1]
    high = high if high else n_bands
    is_tilted = len(rule.tilts) > 0
    negligible = math.inf if is_tilted else rule.depth  # a tilt may lift any band
    if is_tilted:
        low, high = n_bands - 1, 0
        for b in range(n_bands):
            if rule.tilts[cell, b] != 0:
                low, high = b if b < low else low, b + 1
    start, stop, peak = low * band, high * band, -math.inf
    while start < stop:
        for i in range(work.counts[c, N_STATIC], work.counts[c, N_LISTED]):
            tabulate(work.listed[c, i], start, stop, structure, work.nodes[c], items)
        highest = _log_posterior(c, start, stop, rule, items.normaliser, work)
        peak = peak if highest < peak else highest
        if is_tilted:
            break
        cut_off = peak - rule.depth
        if work.nodes.shape[1] == 2:
            lower, upper = density[low, 0] > cut_off, density[high - 1, LANES - 1] > cut_off
        else:
            lower = upper = False
            for v in range(band if n_bands > 1 else 0):
                lower |= any_above(load(density, low * band + v), cut_off)
                upper |= any_above(load(density, (high - 1) * band + v), cut_off)
        start = stop = 0
        if lower & (low > 0):
            low, start, stop = low - 1, (low - 1) * band, low * band
        elif upper & (high < n_bands):
            high, start, stop = high + 1, high * band, (high + 1) * band

    if len(rule.swapped):
        peaks = splat(-math.inf)
        for v in range(band):
            given = load(rule.swapped, cell, v)
            store(load(density, v) + work.linear[c, 0, 0], rule.swapped, cell, v)
            store(given, density, v)
            peaks = maximum(peaks, given)
        peak = largest(peaks)

    n_active = 0
    for v in range(low * band, high * band):
        active[n_active] = v
        n_active += any_above(load(density, v), peak - negligible)
    if n_active and n_bands > 1 and not is_tilted:
        low, high = active[0], active[n_active - 1]
        if band > 1:
            low, high = low // band, high // band
        work.windows[c, level, 0], work.windows[c, level, 1] = low, high + 1
    masses = splat(0.0)
    for v in active[:n_active]:
        mass = exp(load(density, v) - peak)
        store(mass, density, v)
        masses += mass
    integral = _tilt(cell, low, high, rule, density) if is_tilted else total(masses)
    inverse = 1.0 / integral
    for v in active[:n_active]:
        store(load(density, v) * inverse, density, v)
    work.counts[c, N_ACTIVE] = n_active
    work.log_integral[c] = peak + math.log(integral)


@inlined
def _tilt(cell: int, low: int, high: int, rule: Nodes, density: np.ndarray) -> float:
    """Tilt these bands, leave each one's share in its tilt's place, and return the total mass."""
    tilts, integral = rule.tilts[cell], 0.0
    for b in range(low, high):
        masses = splat(0.0)
        for v in range(b * rule.band, (b + 1) * rule.band):
            store(tilts[b] * load(density, v), density, v)
            masses += load(density, v)
        tilts[b] = total(masses)
        integral += tilts[b]
    inverse = 1.0 / integral
    for b in range(low, high):
        tilts[b] *= inverse
    return integral


@inlined
def _log_posterior(
    c: int, start: int, stop: int, rule: Nodes, normaliser: np.ndarray, work: CellWork
) -> float:
    """Fill these vectors of the density with its logarithm, and return the largest."""
    fields, nodes, listed = work.fields[c], work.nodes[c], work.listed[c]
    n_put_back, n_listed = work.counts[c, N_PUT_BACK], work.counts[c, N_LISTED]
    pool, slope = -1.0 * work.counts[c, USES_POOL], work.linear[c, 0, 1]
    for v in range(start, stop):
        shared = load(fields, LOG_PRIOR, v) + pool * load(fields, POOLED_NORMALISER, v)
        store(shared + slope * load(nodes, 1, v), fields, DENSITY, v)
    for a in range(2, len(nodes)):
        slope = work.linear[c, a // LANES, a % LANES]
        for v in range(start, stop):
            add_to(slope * load(nodes, a, v), fields, DENSITY, v)
    if n_listed and len(rule.dependence):
        subtract_by_bands(c, start, stop, rule, normaliser, work)
        n_listed = 0
    # Two vectors at a time, so that their sums overlap; an odd one out is its own partner.
    for v in range(start, stop if n_listed else start, 2):
        w = v + (v + 1 < stop)
        left, right = load(fields, DENSITY, v), load(fields, DENSITY, w)
        for p in listed[:n_put_back]:
            left, right = left + load(normaliser, p, v), right + load(normaliser, p, w)
        for p in listed[n_put_back:n_listed]:
            left, right = left - load(normaliser, p, v), right - load(normaliser, p, w)
        store(left, fields, DENSITY, v)
        store(right, fields, DENSITY, w)
    peaks = load(fields, DENSITY, start)
    for v in range(start + 1, stop):
        peaks = maximum(peaks, load(fields, DENSITY, v))
    return largest(peaks)


@inlined
def observe(
    row: int,
    c: int,
    weighted: Vector,
    v: int,
    rows: Rows,
    bundles: Bundles,
    observed: np.ndarray,
) -> None:
    """Credit a vector of the row's weight × E(1, θ) to each answer that it gave."""
    for j in range(bundles.codes.shape[1]):
        add_to(weighted, observed, bundles.first[c, j] + bundles.codes[row, j], v)
    if not rows.codes.shape[1]:
        lists = rows.lists
        for k in range(lists.starts[row], lists.starts[row + 1]):
            add_to(weighted, observed, bundles.first[c, lists.items[k]] + lists.codes[k], v)


@inlined
def export(cell: int, c: int, work: CellWork, out: Output) -> None:
    """Hand out the posterior itself, and the nodes if they are the cell's own."""
    for v in work.active[c][: work.counts[c, N_ACTIVE]]:
        store(load(work.fields, c, DENSITY, v), out.densities, cell, c, v)
    for a in range(out.nodes.shape[2] if len(out.nodes) else 0):
        for v in range(out.nodes.shape[3]):
            store(load(work.nodes, c, 1 + a, v), out.nodes[cell], c, a, v)


@inlined
def spread_mass(c: int, rule: Nodes, mass: np.ndarray, work: CellWork) -> None:
    """Add the cell's posterior to the mass of each part that it saw."""
    fields, listed, weight = work.fields[c], work.listed[c], work.class_mass[c]
    n_put_back, n_listed = work.counts[c, N_PUT_BACK], work.counts[c, N_LISTED]
    pool = 1.0 * work.counts[c, USES_POOL]
    active = work.active[c][: work.counts[c, N_ACTIVE]]
    if n_listed and len(active) and len(rule.dependence):
        spread_by_bands(c, active, rule, mass, work)
        n_put_back = n_listed = 0
    for v in active:
        weighted = weight * load(fields, DENSITY, v)
        add_to(pool * weighted, fields, POOLED_MASS, v)
        for p in listed[:n_put_back]:
            add_to(-weighted, mass, p, v)
        for p in listed[n_put_back:n_listed]:
            add_to(weighted, mass, p, v)
