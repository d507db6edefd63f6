"""Answers that several hidden states give, as a right answer is known or guessed.

Such an answer adds the log normaliser of a *union* part, whose tables are therefore kept negated.
`unions` has that part for each answer, or −1. In a model without any it is None, and then none of
this is compiled.
"""

import numpy as np

from latentscore.compiled.decorators import inlined
from latentscore.compiled.simd import exp, load, splat, store
from latentscore.engine.kernels.arrays import ItemWork, Routes, Rows, Structure


@inlined
def part_sign(unions: np.ndarray | None, parts: np.ndarray, p: int) -> float:
    if unions is not None:
        return -1.0 if parts[p]["union_of"] >= 0 else 1.0
    return 1.0


@inlined
def negate_union(
    unions: np.ndarray | None, p: int, v: int, parts: np.ndarray, work: ItemWork
) -> None:
    if unions is not None and parts[p]["union_of"] >= 0:
        store(-load(work.normaliser, p, v), work.normaliser, p, v)
        for k in range(parts[p]["first_predictor"], parts[p]["end_predictor"]):
            store(-load(work.expected, k, v), work.expected, k, v)


@inlined
def list_unions(
    unions: np.ndarray | None,
    row: int,
    c: int,
    rows: Rows,
    structure: Structure,
    routes: Routes,
    listed: np.ndarray,
    n: int,
) -> int:
    """List the unions of the pooled items' answers from place `n` on, and return the next place."""
    if unions is not None:
        first_answer, codes = structure.first_answer[c], rows.codes[row]
        for j in routes.item_order[: routes.n_pooled]:
            listed[n] = p = unions[first_answer[j] + codes[j]]
            n += p >= 0
    return n


@inlined
def expect_union_mass(
    unions: np.ndarray | None, p: int, structure: Structure, nodes: np.ndarray, work: ItemWork
) -> None:
    """Put the expected mass of a union's answer in place of the observed one.

    The item's curvature is then Fisher's information, which is never negative. Its first part,
    which everyone saw, must still be open.
    """
    if unions is not None and structure.parts[p]["union_of"] >= 0:
        answer, u = structure.answers[structure.parts[p]["union_of"]], structure.parts[p]["version"]
        link, version = structure.links[answer["first_link"]], structure.versions[u]
        seen = version["first_part"]
        for v in range(work.span[p, 0], work.span[p, 1]):
            first_state = splat(0.0)
            for a in range(version["n_axes"]):
                first_state += work.natural[link["predictor"], a] * load(
                    nodes, structure.axes[u, a], v
                )
            normalisers = load(work.normaliser, seen, v) + load(work.normaliser, p, v)
            chance = exp(link["weight"] * first_state - normalisers)
            store(chance * load(work.mass, seen, v), work.mass, p, v)
