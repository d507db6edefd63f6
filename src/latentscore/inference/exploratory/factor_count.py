"""How many factors a correlation matrix shows, by parallel analysis."""

import numpy as np
import pandas as pd

from latentscore.inference.exploratory.polychoric import Correlations
from latentscore.inference.quadrature import chunks

_DRAWS, _MARGIN = 100, 3.0  # in SDs of the draws, which are steadier than a far quantile
_CLEAR = 1.1  # an eigenvalue that is more than a minor factor's, however unrelated items do
_LARGEST_COMMUNALITY = 0.95


def most_factors(n_items: int) -> int:
    """Ledermann's bound: more factors would have more loadings than there are correlations."""
    return int((2 * n_items + 1 - np.sqrt(8 * n_items + 1)) / 2)


def principal_axes(found: Correlations, n_factors: int) -> np.ndarray:
    """Loadings by least squares, which leaves out the diagonal and what the answers leave open."""
    is_diagonal = np.eye(len(found.values), dtype=bool)
    implied = np.nan_to_num(found.values) - is_diagonal / 2
    loadings = np.zeros((len(found.values), 0))
    for _ in range(300 * bool(n_factors)):
        values, vectors = np.linalg.eigh(np.where(is_diagonal, implied, found.completed(implied)))
        loadings = (vectors * np.sqrt(np.maximum(values, 0.01)))[:, : -n_factors - 1 : -1]
        excess = (loadings**2).sum(axis=1, keepdims=True) / _LARGEST_COMMUNALITY
        loadings /= np.sqrt(np.maximum(excess, 1))
        before, implied = implied, loadings @ loadings.T
        if np.abs(implied - before).max() < 2e-3 * np.isfinite(found.values).mean() ** 2:
            break
    return loadings


def count_factors(found: Correlations) -> pd.DataFrame:
    """Each eigenvalue, the threshold that it had to pass, and whether its factor is kept.

    Horn's thresholds come from unrelated items. They lose correlated factors, as the first
    eigenvalue leaves the others less to share, so each is also drawn given the earlier factors
    (Green, Levy, Thompson, Lu & Lo, 2012). That alone would keep every trivial factor in a large
    sample, so Horn's remain as a floor.
    """
    size, rng = len(found.values), np.random.default_rng(0)
    observed, thresholds = np.zeros((2, size))
    for k in range(size):
        loadings = principal_axes(found, k)
        implied = loadings @ loadings.T
        np.fill_diagonal(implied, 1.0)
        observed[k:] = np.linalg.eigvalsh(found.completed(implied))[::-1][k:]
        chance = _by_chance(implied, found, rng)
        if k == 0:
            floor = np.clip(chance, 1.0, _CLEAR)
        thresholds[k:] = np.maximum(chance, floor)[k:]
        if observed[k] <= thresholds[k] or k >= max(most_factors(size), 1):
            break
    numbers = np.arange(1, size + 1)
    return pd.DataFrame(
        {"factor": numbers, "eigenvalue": observed, "threshold": thresholds, "kept": numbers <= k}
    )


def _by_chance(true: np.ndarray, found: Correlations, rng: np.random.Generator) -> np.ndarray:
    """How large each eigenvalue gets in samples like the one at hand.

    Answers are drawn as noisy normal responses. Each correlation's deviation is then given the
    size of its own standard error.
    """
    weak = true * np.sqrt(np.outer(found.reliabilities, found.reliabilities))
    np.fill_diagonal(weak, 1.0)
    root, values = np.linalg.cholesky(weak), []
    for part in chunks(_DRAWS, true.size if found.answered is None else found.answered.size):
        correlations, n = _sampled(root, found, len(range(_DRAWS)[part]), rng)
        stretch = found.errors * np.sqrt(n) / np.maximum(1 - weak**2, 1e-9)
        values.append(np.linalg.eigvalsh(true + stretch * (correlations - weak)))
    drawn = np.concatenate(values)[:, ::-1]
    return drawn.mean(axis=0) + _MARGIN * drawn.std(axis=0)


def _sampled(
    root: np.ndarray, found: Correlations, count: int, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray | float]:
    """Correlation matrices of normal responses, and the people behind each entry."""
    size, seen = len(root), found.answered
    if seen is not None:  # pairs that the same people answered err together, as in a booklet
        rows = root @ rng.standard_normal((count, *seen.shape)) * seen
        squares = rows**2 @ seen.T + 1e-9
        return rows @ rows.swapaxes(1, 2) / np.sqrt(squares * squares.swapaxes(1, 2)), seen @ seen.T
    # Bartlett's decomposition gives the sums of products without the people.
    n = max(np.triu(found.counts, 1).max() - 1, 2)
    width = min(size, int(n))
    rows = np.tril(rng.standard_normal((count, size, width)), -1)
    diagonal = np.sqrt(rng.chisquare(n - np.arange(width), (count, width)))
    rows[:, range(width), range(width)] = diagonal
    rows = root @ rows
    rows /= np.linalg.norm(rows, axis=2, keepdims=True)
    return rows @ rows.swapaxes(1, 2), n
