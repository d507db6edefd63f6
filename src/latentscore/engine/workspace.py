"""The arguments of the kernels, and zeroed arrays for them."""

import math
import threading
from functools import cache
from itertools import combinations_with_replacement
from typing import Any

import numpy as np

from latentscore.compiled.simd import LANES
from latentscore.engine.kernels.arrays import (
    N_LEVELS,
    CellWork,
    ItemWork,
    KnotWork,
    LouisWork,
    Output,
    PriorWork,
    ShapeWork,
)
from latentscore.engine.layout import Layout

_KEPT_BYTES, _KEPT_SHAPES = 2**21, 4
_NO_DENSITIES, _NO_NODES = np.zeros((0,) * 4), np.zeros((0,) * 5)
_NOT_PACKED = np.zeros(0, np.int64)
_this_thread = threading.local()


def aligned_zeros(*shapes: tuple[int, ...]) -> list[np.ndarray]:
    """Arrays from one allocation, each on a cache line: a vector across two loads half as fast."""
    sizes = [math.prod(shape) for shape in shapes]
    memory = np.zeros(sum(sizes) + LANES * (len(sizes) + 1))
    start, arrays = -(memory.__array_interface__["data"][0] // 8) % LANES, []
    for shape, size in zip(shapes, sizes, strict=True):
        arrays.append(memory[start : start + size].reshape(shape))
        start += size + -size % LANES
    return arrays


def sweep_work(
    layout: Layout, n_vectors: int, n_bundled: int = 0
) -> tuple[ItemWork, PriorWork, CellWork, Any]:
    """Valid until this thread's next call, which reuses it if it is small and the right shape."""
    key = (
        (
            *layout.sizes,
            len(layout.structure.answers) + n_bundled,
            layout.n_classes,
            layout.n_dimensions,
            n_vectors,
        ),
        layout.n_shape_slots,
        len(layout.routes.latent_entries),
    )
    kept = vars(_this_thread).setdefault("kept", {})
    if work := kept.get(key):
        work[0].natural.base.fill(0)
        return work
    work = _new_sweep_work(*key)
    if work[0].natural.base.nbytes <= _KEPT_BYTES:
        if len(kept) >= _KEPT_SHAPES:
            del kept[next(iter(kept))]
        kept[key] = work
    return work


def _new_sweep_work(sizes: tuple[int, ...], n_shape_slots: int, n_latent: int) -> Any:
    n_predictors, n_parts, widest, item_axes, n_answers, n_classes, n_dimensions, n_vectors = sizes
    n_axes = n_dimensions + 1
    n_slots = n_axes * (n_axes + 1) // 2 + n_shape_slots
    nodes, over_axes = (n_vectors, LANES), (-(-n_axes // LANES), LANES)
    shapes = {
        ItemWork: {
            "natural": (n_predictors, item_axes),
            "residual": (n_predictors, item_axes),
            "hessian": (n_predictors, item_axes, widest, item_axes),
            "statistics": (n_answers, *over_axes),
            "observed": (n_answers, *over_axes),
            "normaliser": (n_parts, *nodes),
            "mass": (n_parts, *nodes),
            "expected": (n_predictors, *nodes),
            "number": (n_parts,),
            "span": (n_parts, 2),
        },
        PriorWork: {
            "slots": (n_classes, n_slots),
            "log_share": (n_classes,),
            "moments": (n_classes, n_axes, n_axes),
            "matrices": (5, n_axes, n_axes),
            "vectors": (3, n_slots),
            "hessian": (n_slots, n_slots),
            "n_waiting": (1,),
            "waiting_columns": (n_latent, LANES),
            "waiting_hessians": (*(n_classes * n_slots * (n_latent > 0),) * 2, LANES),
        },
        CellWork: {
            "nodes": (n_classes, n_axes, *nodes),
            "fields": (n_classes, 5, *nodes),
            "listed": (n_classes, 2 * n_parts + 1),
            "active": (n_classes, n_vectors + 1),
            "counts": (n_classes, 5),
            "windows": (n_classes, N_LEVELS, 2),
            "linear": (n_classes, *over_axes),
            "expectation": (n_classes, *over_axes),
            "moments": (n_classes, n_axes, n_axes),
            "log_integral": (n_classes,),
            "class_mass": (n_classes,),
            "margins": (n_vectors + 1, LANES),
        },
    }
    if n_shape_slots:
        shapes[ShapeWork] = {
            "components": (n_shape_slots // 3 + 1, 3),
            "terms": (n_shape_slots // 3 + 1, 2, LANES),
            "log_density": nodes,
            "scores": (n_slots - 1, *nodes),
            "vectors": (2, n_slots),
            "gradient": (n_slots - 1,),
            "hessian": (n_slots - 1, n_slots - 1),
        }
    arrays = iter(aligned_zeros(*(shape for own in shapes.values() for shape in own.values())))
    whole_numbers = ("span", "listed", "active", "counts", "windows", "n_waiting")
    work = [
        kind(
            **{
                name: next(arrays).view(np.int64) if name in whole_numbers else next(arrays)
                for name in own
            }
        )
        for kind, own in shapes.items()
    ]
    return (*work, None)[:4]


def knot_work(n_rows: int) -> KnotWork:
    return KnotWork(np.empty(n_rows), np.empty((3, n_rows // 3, LANES)))


def sweep_output(layout: Layout, n_rows: int, n_cells: int) -> Output:
    n_classes, size = layout.n_classes, layout.n_dimensions
    return Output(
        loglik=np.empty(n_rows),
        class_probabilities=np.empty((n_rows, n_classes)),
        means=np.empty((n_cells, n_classes, size)),
        covariances=np.empty((n_cells, n_classes, size, size)),
        extent=np.full((3, n_classes, size), -np.inf),
        gradient=np.zeros(layout.n_tracked),
        curvature=np.zeros(layout.parameters.tracked_tiles.n_entries),
        densities=_NO_DENSITIES,
        nodes=_NO_NODES,
    )


def louis_work(
    layout: Layout,
    recipe: np.ndarray,
    n_vectors: int,
    n_cells: int,
    first_rows: np.ndarray = _NOT_PACKED,
) -> LouisWork:
    n_groups, n_axes = -(-len(recipe) // LANES), layout.n_dimensions + 1
    n_rows, n_cells = (first_rows[-1], 1) if len(first_rows) else (layout.n_tracked, n_cells)
    arrays = aligned_zeros(
        (n_groups * LANES, n_vectors, LANES),
        (n_axes, n_vectors * LANES, LANES),
        (n_axes, LANES),
        (layout.sizes[0], layout.sizes[3], LANES),
        (n_rows, n_cells * layout.n_classes * n_groups, LANES),
    )
    return LouisWork._make((recipe, *arrays, first_rows))


NO_KNOTS = knot_work(0)
NO_LOUIS_WORK = LouisWork._make(
    (np.zeros((0, 2), np.int64), *[np.zeros((0,) * n) for n in (3, 3, 2, 3, 3)], _NOT_PACKED)
)


@cache
def polynomial_recipe(n_dimensions: int, is_concave: bool) -> np.ndarray:
    """Monomials by rising degree, each as an earlier one times an axis."""
    degree = {1: 7, 2: 4, 3: 4}.get(n_dimensions, 3 if n_dimensions <= 7 else 2)
    if n_dimensions == 1 and not is_concave:
        degree = 31  # posteriors have long tails, over which scores are far from polynomials
    return _recipe(_monomials(n_dimensions, degree))


@cache
def banded_recipe(is_concave: bool) -> tuple[np.ndarray, int]:
    """For two dimensions, with the powers of the first one in front; and how many those are."""
    degree = 6 if is_concave else 8  # a nearly flat direction magnifies what is left out
    powers = _monomials(1, degree + 1)
    return _recipe(list(dict.fromkeys(powers + _monomials(2, degree)))), len(powers)


def _monomials(n_dimensions: int, degree: int) -> list[tuple[int, ...]]:
    return [
        monomial
        for length in range(degree + 1)
        for monomial in combinations_with_replacement(range(1, n_dimensions + 1), length)
    ]


def _recipe(monomials: list[tuple[int, ...]]) -> np.ndarray:
    number = {monomial: index for index, monomial in enumerate(monomials)}
    recipe = [(number[monomial[:-1]], monomial[-1]) for monomial in monomials[1:]]
    return np.array([(-1, 0), *recipe], np.int64)
