"""Keeping the items' tables current as a sweep moves from one cell to the next."""

import numpy as np

from latentscore.compiled.decorators import inlined
from latentscore.compiled.simd import add_to, load
from latentscore.engine.kernels.arrays import (
    CURVATURE,
    GRADIENT,
    POOLED_MASS,
    POOLED_NORMALISER,
    CellWork,
    ItemWork,
    Output,
    Routes,
    Structure,
)
from latentscore.engine.kernels.items import (
    close_part,
    close_version,
    close_version_curvature,
    open_version,
    tabulate,
)
from latentscore.engine.kernels.unions import share_packs, sum_packs


@inlined
def turn_versions(
    task: int,
    starting: bool,
    ending: bool,
    new_nodes: bool,
    used: np.ndarray,
    values: np.ndarray,
    old: np.ndarray,
    design: np.ndarray,
    structure: Structure,
    routes: Routes,
    items: ItemWork,
    cells: CellWork,
    out: Output,
) -> None:
    """Close the tables that new covariates or nodes make stale, and open those that moved.

    If some items are `used`, no others have tables for the old nodes.
    """
    changed, closing = 0, task >= GRADIENT and not starting
    for column in range(len(design)):
        changed |= (old[column] != design[column]) << (column % 63)
    n_classes, n_items = structure.first_answer.shape
    n = n_classes * n_items if ending or (new_nodes and not len(used)) else routes.n_moving
    for i in range(n + n_classes * len(used)):
        if i < n:
            u = routes.moving_first[i]
        else:
            u = (i - n) % n_classes * n_items + used[(i - n) // n_classes]
        version, wired = structure.versions[u], routes.spans[u]
        moved = starting or ending or (i < n and (wired["columns"] & changed) != 0)
        if moved or new_nodes:
            # Backwards, as a union's curvature needs the first part.
            for p in range(version["end_part"] - 1, version["first_part"] - 1, -1):
                if closing and items.span[p, 1]:
                    nodes = cells.nodes[version["latent_class"]]
                    close_part(p, wired["n_tracked_axes"], task, structure, nodes, items)
                items.span[p, 0] = items.span[p, 1] = 0
        if moved and closing:
            close_version(u, structure, routes, old, items, out.gradient)
            if task >= CURVATURE:
                close_version_curvature(u, structure, routes, old, items.hessian, out.curvature)
        if moved and not ending:
            open_version(u, structure, routes, values, design, items)


@inlined
def tabulate_static(
    structure: Structure,
    routes: Routes,
    items: ItemWork,
    cells: CellWork,
) -> None:
    """Tabulate the items that are the same for everyone, and sum the pooled normalisers."""
    n_classes, n_items = structure.first_answer.shape
    n_vectors = items.mass.shape[1]
    for c in range(n_classes):
        for i in range(routes.n_static):
            version = structure.versions[c * n_items + routes.item_order[i]]
            for p in range(version["first_part"], version["end_part"]):
                tabulate(p, items.span[p, 0], n_vectors, structure, cells.nodes[c], items)
                for v in range(n_vectors * (i < routes.n_pooled) * (p == version["first_part"])):
                    add_to(load(items.normaliser, p, v), cells.fields, c, POOLED_NORMALISER, v)
    if routes.n_pooled:
        sum_packs(routes.packs, items.normaliser)


@inlined
def share_pooled_mass(
    structure: Structure, routes: Routes, items: ItemWork, cells: CellWork
) -> None:
    n_classes, n_items = structure.first_answer.shape
    for c in range(n_classes):
        for i in range(routes.n_pooled):
            p = structure.versions[c * n_items + routes.item_order[i]]["first_part"]
            for v in range(items.mass.shape[1]):
                add_to(load(cells.fields, c, POOLED_MASS, v), items.mass, p, v)
    if routes.n_pooled:
        share_packs(routes.packs, items.mass)


@inlined
def sum_bundles(members: np.ndarray, statistics: np.ndarray) -> None:
    first = len(statistics) - len(members)
    for k in range(len(members)):
        for place in range(members.shape[1]):
            for v in range(statistics.shape[1]):
                add_to(load(statistics, members[k, place], v), statistics, first + k, v)


@inlined
def share_bundles(members: np.ndarray, observed: np.ndarray) -> None:
    first = len(observed) - len(members)
    for k in range(len(members)):
        for place in range(members.shape[1]):
            for v in range(observed.shape[1]):
                add_to(load(observed, first + k, v), observed, members[k, place], v)
