"""A quick estimate of the information from rows' scores, where groups are too few to sum them by.

A row's score is a multiple of its score for θ's mean, plus a part of its own. The own parts are
nearly independent, and the scores for the mean covary as in a linear mixed model.
"""

from typing import NamedTuple

import numpy as np

from latentscore.engine.groups import GroupPosteriors
from latentscore.engine.kernels.groups import PRECISION_GIVEN_Z, RESIDUAL


class Links(NamedTuple):
    """For each row of a block."""

    mean_scores: np.ndarray
    precisions: np.ndarray  # weight × the information in its mean, given its group's effects
    shared: np.ndarray  # (rows, effects); two rows of a group lose the dot product of theirs
    groups: np.ndarray

    @classmethod
    def of(cls, groups: GroupPosteriors) -> "Links":
        moments, of_prior, grouping = groups.out.moments, groups.rows.sds**-2.0, groups.grouping
        precisions = np.maximum(of_prior * (1 - of_prior / moments[:, PRECISION_GIVEN_Z]), 0.0)
        pulls, weights = precisions[:, None] * groups.rows.slopes, groups.block.rows.weights
        of_effects = grouping.sums(pulls[:, :, None] * groups.rows.slopes[:, None])
        whiteners = np.linalg.inv(np.linalg.cholesky(of_effects + np.eye(pulls.shape[1])))
        shared = np.einsum("njk,nk,n->nj", whiteners[grouping.of_row], pulls, np.sqrt(weights))
        return cls(moments[:, RESIDUAL] * of_prior, weights * precisions, shared, grouping.of_row)

    def split(self, scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The own parts of (parameters, rows) scores, and each parameter's multiple."""
        multiples = scores @ self.mean_scores / (self.mean_scores @ self.mean_scores + 1e-300)
        return scores - np.outer(multiples, self.mean_scores), multiples

    def information(self, columns: np.ndarray) -> np.ndarray:
        """In the effects on the mean of some (columns, rows) covariates."""
        matrix = (columns * self.precisions) @ columns.T
        for shared in self.shared.T:
            sums = np.array([np.bincount(self.groups, column * shared) for column in columns])
            matrix -= sums @ sums.T
        return matrix
