"""Listed parts on a grid in several dimensions, whose tables are too large to go through.

A part that is free of the first axis has the same table in every band, so only band 0 is read and
written. One on the first axis alone is constant within a band, so only each band's first vector is.
Their sums wait in `margins`: a band of the first kind, and then a vector for each band.
"""

import numpy as np

from latentscore.compiled.decorators import inlined
from latentscore.compiled.simd import add_to, load, splat, store
from latentscore.engine.kernels.arrays import (
    DENSITY,
    FIRST_AXIS,
    N_LISTED,
    N_PUT_BACK,
    N_STATIC,
    OTHER_AXES,
    CellWork,
    Nodes,
)


@inlined
def _listed_part(i: int, c: int, rule: Nodes, work: CellWork) -> tuple[int, float, int]:
    """The part, −1 if it is put back, and its axes. Only a static part's table is whole."""
    p = work.listed[c, i]
    axes = rule.dependence[p] if i < work.counts[c, N_STATIC] else FIRST_AXIS | OTHER_AXES
    return p, -1.0 if i < work.counts[c, N_PUT_BACK] else 1.0, axes


@inlined
def subtract_by_bands(
    c: int, start: int, stop: int, rule: Nodes, normaliser: np.ndarray, work: CellWork
) -> None:
    """Take the listed normalisers from these vectors, whole bands, of the log posterior."""
    density, margins, band = work.fields[c, DENSITY], work.margins, rule.band
    low, high = start // band, stop // band
    for v in range(band + high):
        store(splat(0.0), margins, v)
    for i in range(work.counts[c, N_LISTED]):
        p, sign, axes = _listed_part(i, c, rule, work)
        if axes == FIRST_AXIS:
            for b in range(low, high):
                add_to(-sign * load(normaliser, p, b * band), margins, band + b)
        elif axes == OTHER_AXES:
            for v in range(band):
                add_to(-sign * load(normaliser, p, v), margins, v)
        else:
            for v in range(start, stop):
                add_to(-sign * load(normaliser, p, v), density, v)
    for b in range(low, high):
        for v in range(band):
            add_to(load(margins, v) + load(margins, band + b), density, b * band + v)


@inlined
def spread_by_bands(
    c: int, active: np.ndarray, rule: Nodes, mass: np.ndarray, work: CellWork
) -> None:
    """Add the posterior on its `active` vectors to the listed parts' mass."""
    density, margins, band = work.fields[c, DENSITY], work.margins, rule.band
    low, high = active[0] // band, active[len(active) - 1] // band + 1
    for v in range(band + high):
        store(splat(0.0), margins, v)
    b = low
    for v in active:
        while v >= (b + 1) * band:
            b += 1
        add_to(load(density, v), margins, v - b * band)
        add_to(load(density, v), margins, band + b)
    for i in range(work.counts[c, N_LISTED]):
        p, sign, axes = _listed_part(i, c, rule, work)
        weight = sign * work.class_mass[c]
        if axes == FIRST_AXIS:
            for b in range(low, high):
                add_to(weight * load(margins, band + b), mass, p, b * band)
        elif axes == OTHER_AXES:
            for v in range(band):
                add_to(weight * load(margins, v), mass, p, v)
        else:
            for v in active:
                add_to(weight * load(density, v), mass, p, v)
