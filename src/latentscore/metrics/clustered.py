"""Chi-square tests of fit for people who were sampled in clusters."""

from typing import NamedTuple

import numpy as np
from scipy.special import fdtrc

_MOST_CLUSTERS = 150  # more are merged, which leaves them independent and costs little precision


class Corrected(NamedTuple):
    design_effect: float
    p_value: float


def cluster_numbers(clusters: np.ndarray, counted: np.ndarray) -> np.ndarray:
    """From 0 up, for the rows that count."""
    numbers = np.zeros(len(clusters), np.intp)
    numbers[counted] = np.unique(clusters[counted], return_inverse=True)[1] % _MOST_CLUSTERS
    return numbers


def corrected(chi2: float, df: int, by_cluster: np.ndarray) -> Corrected:
    """Rao and Scott's (1984) second-order correction, as an F test.

    `chi2` is the squared length of some residuals, and each row of `by_cluster` is a cluster's
    part of them. Fewer than three clusters cannot show how these vary.
    """
    own = by_cluster[np.abs(by_cluster).max(axis=1, initial=0) > 1e-12]
    if (n := len(own)) < 3 or df < 1:
        return Corrected(np.nan, np.nan)
    own = own - own.mean(axis=0)
    products = own @ own.T
    squares = np.diagonal(products)
    # Pairs of different clusters show without bias how unequal the directions' design effects are.
    same = squares @ squares
    unevenness = (np.square(products).sum() - same) / (squares.sum() ** 2 - same) - (n - 1) ** -2.0
    left, design_effect = 1 / np.clip(unevenness, 1 / df, 1), squares.sum() * n / (n - 1) / df
    return Corrected(design_effect, fdtrc(left, left * (n - 1), chi2 / design_effect / df))
