"""The likelihood ratios of linear factor analysis, for each person, from `pair_sums`."""

import numpy as np
from scipy import linalg

from latentscore.inference.pairs import correlations

_LEAST_COVERAGE = 0.8  # of each pair, for moments of pairs to stand in for those of everyone


def to_likelihood_ratio(observed: np.ndarray, expected: np.ndarray) -> float:
    """The factor from C2 to the likelihood ratio, of which it is the quadratic approximation.

    It is near 1 if the model holds, and exact for jointly normal items without gaps.
    """
    if observed[0].min() < _LEAST_COVERAGE * observed[0].max():
        return 1.0
    (mean, found), (centre, implied) = _moments(observed), _moments(expected)
    sizes, gap = linalg.eigvalsh(found, implied), mean - centre
    if sizes.min() <= 0:
        return 1.0
    of_means = gap @ np.linalg.solve(implied, gap)
    around = linalg.eigvalsh(found + np.outer(gap, gap), implied)
    quadratic = of_means + np.square(around - 1).sum() / 2
    exact = of_means + (sizes - 1 - np.log(sizes)).sum()
    return float(exact / quadratic) if quadratic > 1e-12 else 1.0


def unrelated_discrepancy(observed: np.ndarray, expected: np.ndarray) -> float:
    """Of unrelated items. If gaps leave the correlations inconsistent, the model's stand in."""
    matrix = np.eye(observed.shape[1])
    for sums in (observed, expected):
        matrix[np.triu_indices(len(matrix), 1)] = np.nan_to_num(correlations(sums))
        if (sizes := np.linalg.eigvalsh(matrix, "U")).min() > 0:
            return float(-np.log(sizes).sum())
    return np.nan


def _moments(sums: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    means = sums[1] / sums[0]
    return np.diagonal(means), sums[3] / sums[0] - means * means.T
