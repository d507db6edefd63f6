"""Where the people who gave each answer stand on the other items.

Each item is predicted from the others, weighted by their correlations with it. So items may be
worded either way and measure any number of traits. A person's own answers are left out of the
weights, which would otherwise find a trait in pure noise.
"""

from typing import NamedTuple

import numpy as np

from latentscore.compiled.decorators import kernel

# With fewer answers than this, giving the same to all items is no sign of straight-lining.
_STRAIGHT_LINE = 8
# Products this small stay on one thread, so that BLAS wakes none to compete with the fit.
_PRODUCT_SIZE = 2**18


class Standing(NamedTuple):
    """A group's standing on an item, in its SDs, is its Σ `signal` / Σ `information`.

    Both have a value for each row and item. `sums` has, for each item and code, the sums of
    signal, information and signal².
    """

    signal: np.ndarray
    information: np.ndarray
    sums: np.ndarray


def tally(codes: np.ndarray, labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The rows that are no straight lines, and how often each item's codes occur in them."""
    counts, varied = np.zeros((len(labels), labels.shape[1] + 1)), np.empty(len(codes), np.bool_)
    _tally(codes, labels, counts, varied)
    return (codes if varied.all() else codes[varied]), counts[:, 1:].copy()


def standing(codes: np.ndarray, counts: np.ndarray, visible: np.ndarray) -> Standing:
    """Predict from the (item, code) pairs that are `visible`, as if the others were missing."""
    n_items, width = counts.shape
    seen, steps = counts * visible, np.arange(width)
    n = np.maximum(seen.sum(axis=1), 1)
    centred = steps - (seen @ steps / n)[:, None]
    spread = np.sqrt((seen * centred**2).sum(axis=1) / n)[:, None]
    tables = np.zeros((2, n_items, width + 1), np.float32)
    tables[1, :, 1:] = visible & (spread > 0)
    tables[0, :, 1:] = centred / np.maximum(spread, 1e-9) * tables[1, :, 1:]

    z, given, signal, information = np.empty((4, *codes.shape), np.float32)
    _look_up(codes, tables, z, given)
    step = _PRODUCT_SIZE // n_items**2 if n_items <= 50 else len(codes) + 1
    pieces = [slice(start, start + step) for start in range(0, len(codes) + 1, step)]
    products, pairs = np.zeros((2, n_items, n_items), np.float32)
    for rows in pieces:
        products += z[rows].T @ z[rows]
        pairs += given[rows].T @ given[rows]
    # Unrelated items have n r² = 1 by chance.
    strength = products**2 / np.maximum(pairs, 1) - (pairs > 0)
    products.flat[:: n_items + 1] = strength.flat[:: n_items + 1] = 0
    for rows in pieces:
        np.matmul(z[rows], products, out=signal[rows])
        np.matmul(given[rows], strength, out=information[rows])
    sums = np.zeros((n_items, width + 1, 3))
    _leave_out_and_add(codes, z, signal, information, sums)
    return Standing(signal, information, sums[:, 1:].transpose(2, 0, 1).copy())


@kernel
def _tally(codes: np.ndarray, labels: np.ndarray, counts: np.ndarray, varied: np.ndarray) -> None:
    for i in range(len(codes)):
        first, same = -1, 0
        for j in range(codes.shape[1]):
            if codes[i, j] >= 0:
                label = labels[j, codes[i, j]]
                if same and label != first:
                    same = 0
                    break
                first, same = label, same + 1
        varied[i] = same < _STRAIGHT_LINE
        if varied[i]:
            for j in range(codes.shape[1]):
                counts[j, np.uint8(codes[i, j] + 1)] += 1


@kernel
def _look_up(codes: np.ndarray, tables: np.ndarray, z: np.ndarray, given: np.ndarray) -> None:
    for i in range(len(codes)):
        for j in range(codes.shape[1]):
            at = np.uint8(codes[i, j] + 1)
            z[i, j], given[i, j] = tables[0, j, at], tables[1, j, at]


@kernel
def _leave_out_and_add(
    codes: np.ndarray, z: np.ndarray, signal: np.ndarray, information: np.ndarray, sums: np.ndarray
) -> None:
    for i in range(len(codes)):
        squares = np.float32(0)
        for j in range(codes.shape[1]):
            squares += z[i, j] * z[i, j]
        for j in range(codes.shape[1]):
            signal[i, j] -= z[i, j] * (squares - z[i, j] * z[i, j])
        for j in range(codes.shape[1]):
            at, value = np.uint8(codes[i, j] + 1), signal[i, j]
            sums[j, at, 0] += value
            sums[j, at, 1] += information[i, j]
            sums[j, at, 2] += value * value
