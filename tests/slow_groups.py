"""Slow, obvious likelihoods and scores for rows in groups, from a table of parameters."""

from functools import lru_cache
from itertools import product

import numpy as np
import pandas as pd
from slow_reference import Reference, logsumexp, softmax


class GroupReference:
    """Even grids over the prior of a group's effects, and over θ."""

    def __init__(self, table, X, covariates, group, n_points=41):
        is_random = table["kind"].str.startswith("random")
        self.rows = Reference(table[~is_random], X, covariates)
        random = table[is_random].set_index("term")["estimate"]
        terms = [term for term in random.index if "," not in term]
        covariance = np.diag(random[terms])
        for j, k in zip(*np.triu_indices(len(terms), 1), strict=True):
            covariance[j, k] = covariance[k, j] = random[f"{terms[j]},{terms[k]}"]
        z = np.array(list(product(np.linspace(-6.5, 6.5, n_points), repeat=len(terms))))
        z = z[(z**2).sum(axis=1) <= 6.5**2]
        self.effects = z @ np.linalg.cholesky(covariance + 1e-14 * np.eye(len(terms))).T
        self.log_prior = np.log(softmax(-(z**2).sum(axis=1) / 2))
        self.regressors = covariates.assign(**{"1": 1.0})[terms].to_numpy(float)
        self.theta = np.linspace(-10, 10, 201)
        self.groups = covariates.reset_index(drop=True).groupby(group, sort=False).indices
        self.log_likelihoods = self.rows.log_likelihood(
            np.tile(self.theta[:, None], (len(X), 1, 1))
        )
        self.means = self.rows.value("mean", 0, None, "theta")
        self.sds = np.exp(self.rows.value("log_variance", 0, None, "theta") / 2)
        self.group = lru_cache(1)(self._group)

    def _group(self, label):
        """log P(answers), the effects' posterior, and the rows' posteriors given the effects."""
        rows = self.groups[label]
        centres = self.means[rows, None] + self.regressors[rows] @ self.effects.T
        sds = self.sds[rows, None, None]
        joint = -(((self.theta - centres[..., None]) / sds) ** 2 + np.log(2 * np.pi * sds**2)) / 2
        joint += self.log_likelihoods[rows, None] + np.log(self.theta[1] - self.theta[0])
        logs = self.log_prior + logsumexp(joint, axis=2).sum(axis=0)
        return logsumexp(logs, axis=0), softmax(logs), softmax(joint, axis=2)

    def theta_moments(self, label):
        """The posterior mean and covariance of the group's θ values."""
        _, shares, given = self.group(label)
        means = given @ self.theta
        within = (given @ self.theta**2 - means**2) @ shares
        between = np.atleast_2d(np.cov(means, aweights=shares, bias=True))
        return means @ shares, np.diag(within) + between

    def effect_moments(self, label):
        shares = self.group(label)[1]
        mean = shares @ self.effects
        return pd.Series(
            np.column_stack([mean, np.sqrt(shares @ (self.effects - mean) ** 2)]).ravel()
        )
