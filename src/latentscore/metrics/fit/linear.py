"""The likelihood ratios of linear factor analysis, for each person, from `pair_sums`."""

import numpy as np

from latentscore.inference.pairs import correlations
from latentscore.metrics.respondents import Respondents


def is_jointly_normal(people: Respondents) -> bool:
    """Whether normal items' means and covariances are all that the likelihood depends on."""
    model = people.calibration.model
    return not (people.has_gaps or model.has_classes or model.has_shape or model.table.column.any())


def discrepancy(observed: np.ndarray, expected: np.ndarray) -> float:
    """Of the model from one with free means and covariances."""
    (mean, found), (centre, implied) = _moments(observed), _moments(expected)
    apart = np.linalg.solve(implied, found + np.outer(mean - centre, mean - centre))
    logs = np.linalg.slogdet(implied)[1] - np.linalg.slogdet(found)[1]
    return float(np.trace(apart) + logs - len(mean))


def unrelated_discrepancy(observed: np.ndarray, expected: np.ndarray) -> float:
    """Of unrelated items. If gaps leave the correlations inconsistent, the model's stand in."""
    matrix = np.eye(observed.shape[1])
    for sums in (observed, expected):
        matrix[np.triu_indices(len(matrix), 1)] = np.nan_to_num(correlations(sums))
        if (sizes := np.linalg.eigvalsh(matrix, "U")).min() > 0:
            return float(-np.log(sizes).sum())
    return np.nan


def _moments(sums: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    mean = np.diagonal(sums[1] / sums[0])
    return mean, sums[3] / sums[0] - np.outer(mean, mean)
