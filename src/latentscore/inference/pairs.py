"""Sums over the people who answered both items of each pair, and their correlations."""

import numpy as np


def pair_sums(values: np.ndarray, seen: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Σ weight × (1, x, x², xy) over those who answered x and y, from (items, people) arrays.

    `values` is 0 where it is not `seen`.
    """
    sums, roots = np.empty((4, len(values), len(values))), np.sqrt(weights)
    # BLAS halves the work of a matrix times its own transpose.
    rooted = values * roots
    np.matmul(rooted, rooted.T, out=sums[3])
    if seen.all():
        sums[0] = weights.sum()
        sums[1] = values @ weights[:, None]
        sums[2] = np.diag(sums[3])[:, None]
    else:
        marks = seen * roots
        for total, left in zip(sums, (marks, rooted, rooted * values), strict=False):
            np.matmul(left, marks.T, out=total)
    return sums


def correlations(sums: np.ndarray) -> np.ndarray:
    """The correlations that `pair_sums` imply, for the pairs above the diagonal; NaN if none."""
    is_above = ~np.tri(sums.shape[1], dtype=bool)
    weight, means, variances = sums[0][is_above], [], []
    with np.errstate(invalid="ignore", divide="ignore"):
        for side in (sums, sums.swapaxes(1, 2)):
            mean, square = side[1][is_above] / weight, side[2][is_above] / weight
            variance = square - mean**2
            means.append(mean)
            variances.append(np.where(variance > 1e-12 * square, variance, np.nan))
        return (sums[3][is_above] / weight - np.multiply(*means)) / np.sqrt(np.multiply(*variances))
