"""A few items' unions, summed once for each way to answer them, so that a person adds one table."""

from itertools import product

import numpy as np

from latentscore.engine.kernels.arrays import PACK_WIDTH, Packs, Structure

_MOST_SUMS = 2**PACK_WIDTH  # in a pack


def packs_for(structure: Structure, pooled: np.ndarray) -> Packs | None:
    """For these items of a model with one class. The sums' tables follow those of the parts."""
    if structure.unions is None:
        return None
    digits = np.zeros(len(structure.answers), np.int64)
    packs: list[dict[int, list[int]]] = []  # each item's unions, after −1 for none
    for j in pooled.tolist():
        answers = np.arange(*structure.versions[j][["first_answer", "end_answer"]].tolist())
        if not len(answers := answers[structure.unions[answers] >= 0]):
            continue
        digits[answers], own = 1 + np.arange(len(answers)), [-1, *structure.unions[answers]]
        if not packs or np.prod([*map(len, packs[-1].values()), len(own)]) > _MOST_SUMS:
            packs.append({})
        packs[-1][j] = own
    items, strides = np.zeros((2, len(packs), PACK_WIDTH), np.int64)
    first_rows, sums, row = np.zeros(len(packs), np.int64), [], len(structure.parts)
    for number, pack in enumerate(packs):
        first_rows[number], stride = row, 1
        for place, (j, own) in enumerate(pack.items()):
            items[number, place], strides[number, place] = j, stride
            for digit, earlier in product(range(1, len(own)), range(row, row + stride)):
                sums.append((earlier + digit * stride, earlier, own[digit]))
            stride *= len(own)
        row += stride
    return Packs(digits, items, strides, first_rows, np.array(sums, np.int64).reshape(-1, 3))
