"""Codes at an end of the scale that are no answers, such as 0 beside 1-2 or a label "DK".

People who give a real end stand at least as far out, on the other items, as those who give the
step before it. People who give a code for no answer stand where the average person does. A quick
look finds the ends that are in doubt, and only those are weighed with care.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from latentscore.compiled.decorators import kernel
from latentscore.data.screening.blocks import Block
from latentscore.data.screening.rows import Rows, spread_out
from latentscore.data.screening.standing import Standing, standing, tally
from latentscore.data.screening.verdict import AVERAGE, CLIFF, DOUBT, End, Suspect

_MOST_CODES = 3
_QUICK_LOOK = 600


def ends_in_doubt(rows: Rows, blocks: Sequence[Block]) -> set[End]:
    found = set()
    for number, block in enumerate(blocks):
        # Without both ends, one prediction serves both. Three codes would leave nothing.
        inner = not (block.tested & (block.size == 3)).any()
        codes = block.codes(rows)
        n = max(_QUICK_LOOK, len(codes) // 4) // (1 if inner else 2)
        codes, counts = tally(spread_out(codes, n), block.labels)
        sums = standing(codes, counts, block.visible(1, 1, True)).sums if inner else None
        for way in (-1, 1):
            totals = np.bincount(block.rank[way].ravel(), counts.ravel(), _MOST_CODES + 2).tolist()
            for depth in range(1, _MOST_CODES + 1):
                # Several codes for no answer lie beyond a sharp drop.
                if depth > 1 and totals[depth + 1] <= max(sum(totals[1:depth]), 3 * totals[depth]):
                    continue
                own = sums
                if depth > 1 or own is None:
                    own = standing(codes, counts, block.visible(way, depth, False)).sums
                if _looks_average(block, way, depth, counts, own):
                    found.add(End(number, way, depth))
    return found


def _step_before(block: Block, way: int, depth: int, sums: np.ndarray) -> tuple[Any, Any, Any]:
    """Each item's code before the end, and its people's standing and information."""
    before = (block.rank[way] == depth + 1).argmax(axis=1)
    signal, information = sums[:2, np.arange(len(before)), before]
    information = np.where((information > 0) & (way * signal > 0), information, np.inf)
    return before, signal / information, information


def _looks_average(
    block: Block, way: int, depth: int, counts: np.ndarray, sums: np.ndarray
) -> bool:
    pooled = np.zeros((len(block.names), 6))
    tables = (block.labels, block.rank[way], block.suspects(way, depth), counts, sums)
    return _any_average(*tables, way, depth, pooled)


@kernel
def _any_average(
    labels: np.ndarray,
    rank: np.ndarray,
    suspects: np.ndarray,
    counts: np.ndarray,
    sums: np.ndarray,
    way: int,
    depth: int,
    pooled: np.ndarray,
) -> bool:
    """Whether a suspect code looks average on one item, or on all that end in its label."""
    for j in range(len(labels)):
        before, squares, total = 0, 0.0, 1e-9
        for code in range(labels.shape[1]):
            before = code if rank[j, code] == depth + 1 else before
            squares, total = squares + sums[2, j, code], total + max(sums[1, j, code], 0.0)
        known = max(sums[1, j, before], 0.0)
        level = way * sums[0, j, before] / known if known else 0.0
        for code in range(labels.shape[1]):
            if not suspects[j, code]:
                continue
            information, signal, expected, noise = max(sums[1, j, code], 0.0), 0.0, 0.0, 0.0
            if level > 0:
                signal, expected = way * sums[0, j, code], level * information
                noise = squares / total * information * (1 + information / known)
            if signal < AVERAGE * expected and (expected - signal) ** 2 > DOUBT**2 * noise:
                return True
            parts = signal, expected, information, known, counts[j, code], counts[j, before]
            for k in range(len(parts)):
                pooled[labels[j, code], k] += parts[k]
    for signal, expected, information, known, n_given, n_before in pooled:
        # Those who give a code in whole rows or sections show no standing at all.
        is_blank = information * n_before < 0.1 * known * n_given or n_before > CLIFF * n_given
        if is_blank or (n_given and signal <= 1.5 * AVERAGE * expected):
            return True
    return False


def weigh_end(rows: Rows, block: Block, end: End) -> dict[Suspect, np.ndarray]:
    """The `Evidence` on each suspect label: in each item that ends in it, and in all of them."""
    everyone = block.codes(rows)
    codes, counts = tally(everyone, block.labels)
    (_, way, depth), used = end, block.labels >= 0
    suspects, isolated = block.suspects(way, depth), _isolated(everyone, block.labels)
    plain = standing(codes, counts, used)
    before = _step_before(block, way, depth, plain.sums)[0]
    found: dict[Suspect, np.ndarray] = {}
    for label in np.unique(block.labels[suspects]).tolist():
        j, code = np.nonzero(suspects & (block.labels == label))
        holds = ((block.labels == label) & (block.rank[way] <= depth)).any(axis=1, keepdims=True)
        rest = np.where(holds, block.visible(way, depth, False), used)
        between = rest & (block.rank[-way] > (block.size > 2))
        without, inner = (standing(codes, counts, visible) for visible in (rest, between))
        # The other end may be no answer either, so long scales can show their order without it.
        whole = _order(without.sums, rest)
        trimmed = np.where(between.sum(axis=1) > 3, _order(inner.sums, between), whole)
        order = max(whole.sum(axis=1), trimmed.sum(axis=1), key=lambda x: x[0] / (x[1] or 1))

        own, name = everyone[:, j], block.names[label]
        given = own == code
        counted = np.sum([given, given & isolated[:, j], own == before[j], own >= 0], axis=1)
        counted = np.column_stack([counted, counted.sum(axis=1)])
        if isinstance(name, str):  # items with the same labels are surely on one scale
            counted[2, -1] = counts[np.isin(block.labels, block.labels[j, before[j]])].sum()
        contrasts = [
            _contrast(view, codes, j, code, block, end) for view in (without, inner, plain)
        ]
        sums = np.vstack([*contrasts, np.tile(order[:, None], len(j) + 1), counted])
        columns = [block.columns[k] for k in j]
        groups = [*zip(columns), tuple(columns)]
        found |= {(name, group): part for group, part in zip(groups, sums.T, strict=True)}
    return found


def _contrast(
    view: Standing, codes: np.ndarray, j: np.ndarray, code: np.ndarray, block: Block, end: End
) -> np.ndarray:
    """A `Contrast` in each column: for the items `j` one by one, and then together."""
    before, level, known = (x[j] for x in _step_before(block, end.way, end.depth, view.sums))
    signal, information = view.sums[:2, j, code] * (level != 0)
    own, real = view.signal[:, j], level * view.information[:, j]
    influence = (codes[:, j] == code) * (level != 0) * (own - AVERAGE * real)
    influence -= (codes[:, j] == before) * (information / known) * (own - real)
    each = np.array([end.way * signal, end.way * level * information, (influence**2).sum(axis=0)])
    # One person's answers are not independent of one another.
    return np.column_stack([each, [*each[:2].sum(axis=1), (influence.sum(axis=1) ** 2).sum()]])


def _order(sums: np.ndarray, visible: np.ndarray) -> np.ndarray:
    """By item, the part of the spread between its codes' standings that rises, and all of it."""
    weight = np.maximum(sums[1], 0) * visible
    level = sums[0] / np.where(weight > 0, weight, np.inf)
    total = np.maximum(weight.sum(axis=1, keepdims=True), 1e-9)
    level -= (weight * level).sum(axis=1, keepdims=True) / total
    steps = np.arange(weight.shape[1])
    steps = steps - (weight * steps).sum(axis=1, keepdims=True) / total
    slope = (weight * steps * level).sum(axis=1) ** 2 / ((weight * steps**2).sum(axis=1) + 1e-9)
    return np.array([slope, (weight * level**2).sum(axis=1)])


def _isolated(codes: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """The answers that differ from the person's answers before and after."""
    i, j = np.nonzero(codes >= 0)
    given = labels[j, codes[i, j]]
    repeats = (given[1:] == given[:-1]) & (i[1:] == i[:-1])
    isolated = np.zeros(codes.shape, np.bool_)
    isolated[i, j] = ~(np.append(repeats, False) | np.append(False, repeats))
    return isolated
