"""Answers that several hidden states give, as a right answer is known or guessed.

Such an answer adds the log normaliser of a *union* part, whose tables are therefore kept negated.
`unions` has that part for each answer, or −1. In a model without any it is None, and then none of
this is compiled.
"""

import numpy as np

from latentscore.compiled.decorators import inlined
from latentscore.compiled.simd import add_to, exp, load, splat, store
from latentscore.engine.kernels.arrays import PACK_WIDTH, ItemWork, Packs, Rows, Structure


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
def list_packs(
    packs: Packs | None, row: int, rows: Rows, structure: Structure, listed: np.ndarray, n: int
) -> int:
    """List the sums of the pooled items' unions from place `n` on, and return the next place."""
    if packs is not None:
        first_answer, codes = structure.first_answer[0], rows.codes[row]
        for pack in range(len(packs.first_rows)):
            offset = 0
            for place in range(PACK_WIDTH):
                j = np.uint64(packs.items[pack, place])
                digit = packs.digits[np.uint64(first_answer[j] + codes[j])]
                offset += packs.strides[pack, place] * digit
            listed[n] = packs.first_rows[pack] + offset
            n += offset > 0
    return n


@inlined
def sum_packs(packs: Packs | None, normaliser: np.ndarray) -> None:
    if packs is not None:
        for i in range(len(packs.sums)):
            for v in range(normaliser.shape[1]):
                earlier = load(normaliser, packs.sums[i, 1], v)
                store(
                    earlier + load(normaliser, packs.sums[i, 2], v), normaliser, packs.sums[i, 0], v
                )


@inlined
def share_packs(packs: Packs | None, mass: np.ndarray) -> None:
    if packs is not None:
        for i in range(len(packs.sums) - 1, -1, -1):
            for v in range(mass.shape[1]):
                add_to(load(mass, packs.sums[i, 0], v), mass, packs.sums[i, 1], v)
                add_to(load(mass, packs.sums[i, 0], v), mass, packs.sums[i, 2], v)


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
