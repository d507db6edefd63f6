"""Chi-square tests of fit for people who were sampled in clusters, perhaps within strata."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import fdtrc

_ENOUGH_CLUSTERS = 150  # more are merged, which leaves them independent and costs little precision


class Corrected(NamedTuple):
    design_effect: float
    p_value: float


class Clusters(NamedTuple):
    """The sample's clusters, numbered from 0 after merging."""

    of_row: np.ndarray
    strata: np.ndarray
    sizes: np.ndarray  # how many were merged into each

    @classmethod
    def of(cls, labels: np.ndarray, strata: np.ndarray | None, rows: np.ndarray) -> "Clusters":
        """From each row's cluster and stratum, of which only these `rows` count."""
        _, first, of_counted = np.unique(labels[rows], return_index=True, return_inverse=True)
        stratum = pd.factorize(0 * first if strata is None else strata[rows[first]], sort=True)[0]
        # Strata with a single cluster are pooled, which errs on the safe side.
        stratum = np.where(np.bincount(stratum)[stratum] > 1, stratum + 1, 0)
        place, sizes = _places(stratum), np.bincount(stratum)
        if len(first) > _ENOUGH_CLUSTERS:
            place %= np.maximum(_ENOUGH_CLUSTERS * sizes // len(first), 2)[stratum]
            # Only strata of one size are merged, so that each one's mean still cancels.
            together = -(-2 * np.count_nonzero(sizes) // _ENOUGH_CLUSTERS)
            stratum = (sizes * len(sizes) + _places(sizes) // together)[stratum]
        merged, numbers = np.unique(stratum * len(first) + place, return_inverse=True)
        of_row = np.zeros(len(labels), np.intp)
        of_row[rows] = numbers[of_counted]
        return cls(of_row, merged // len(first), np.bincount(numbers))

    def corrected(self, chi2: float, df: int, by_cluster: np.ndarray) -> Corrected:
        """Rao and Scott's (1984) second-order correction, as an F test.

        `chi2` is the squared length of some residuals, and each row of `by_cluster` is a cluster's
        part of them. Fewer than two clusters beyond one in each stratum cannot show how these vary.
        """
        kept = np.flatnonzero(np.abs(by_cluster).max(axis=1, initial=0) > 1e-12)
        is_peer = self.strata[kept, None] == self.strata[kept]
        # A cluster that is alone in its stratum here is set against 0.
        is_peer &= is_peer.sum(axis=1) > 1
        shares = self.sizes[kept] / np.maximum(is_peer @ self.sizes[kept], 1)
        centring = np.eye(len(kept)) - shares[:, None] * is_peer
        if (design_df := round(np.trace(centring))) < 2 or df < 1:
            return Corrected(np.nan, np.nan)
        own = centring @ by_cluster[kept] / np.sqrt(1 - is_peer @ shares**2)[:, None]
        products = own @ own.T
        squares = np.diagonal(products)
        # Pairs of different clusters show without bias how unequal the directions' design effects
        # are, beyond the correlation that centring gives them.
        tied = is_peer / np.maximum(is_peer.sum(axis=1) - 1, 1) ** 2
        np.fill_diagonal(tied, 1.0)
        both = np.outer(squares, squares)
        unevenness = (products**2 - tied * both)[tied < 1].sum() / both[tied < 1].sum()
        left, design_effect = 1 / np.clip(unevenness, 1 / df, 1), squares.sum() / df
        return Corrected(design_effect, fdtrc(left, left * design_df, chi2 / design_effect / df))


def _places(labels: np.ndarray) -> np.ndarray:
    """How many with the same label come before each."""
    return pd.Series(labels).groupby(labels).cumcount().to_numpy(copy=True)
