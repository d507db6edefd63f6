"""Plain correlations, which tables show, and Fisher's z of partial ones, which a model holds."""

import numpy as np

from latentscore.model import Kind, Model, Row

# Covariates of 0 may lie far from the data. Out there, a correlation is 1 in all of its digits.
_LARGEST_PLAIN_Z = 7.0


def plain_rows(model: Model, raw_values: np.ndarray) -> np.ndarray:
    """The numbers of the rows that tables show as plain correlations."""
    numbers = np.flatnonzero(model.table.is_baseline(Kind.CORRELATION))
    return numbers if abs(raw_values[numbers]).max(initial=0) < _LARGEST_PLAIN_Z else numbers[:0]


def correlations_at(model: Model, design: np.ndarray) -> np.ndarray:
    """Each class's correlations for one design row, in the order of their baseline rows."""
    unit = model.with_values(model.values * model.table.is_a(Kind.CORRELATION))
    low, high = np.transpose(model.pairs)
    return np.ravel(
        [unit.latent_covariance(design, c)[0, low, high] for c in range(model.n_classes)]
    )


def partial_correlations(model: Model, plain: dict[Row, float], others: float) -> dict[Row, float]:
    """Each pair's correlation given all earlier dimensions; NaN if it depends on an unknown one."""
    size = len(model.dimensions)
    found: dict[Row, float] = {}
    for c in {row.latent_class for row in plain}:
        rows = {p: Row(Kind.CORRELATION, -1, k, 0, c) for k, p in enumerate(model.pairs)}
        r = {pair: np.float64(plain.get(row, others)) for pair, row in rows.items()}
        for given in range(size):
            for low, high in (pair for pair in rows if pair[0] > given):
                a, b = r[given, low], r[given, high]
                left = r[low, high] - (a * b if a and b else 0.0)
                with np.errstate(all="ignore"):
                    r[low, high] = left and left / np.sqrt((1 - a**2) * (1 - b**2))
        found |= {row: float(r[pair]) for pair, row in rows.items()}
    return found
