"""What a group's answers say about its rows and its effects."""

import numpy as np

from latentscore.engine.blocks import Block
from latentscore.engine.groups import GroupPosteriors
from latentscore.engine.kernels.arrays import POSTERIOR
from latentscore.engine.layout import Layout
from latentscore.engine.modes import Likelihoods
from latentscore.engine.rules import Nested, sharpest
from latentscore.exceptions import InputError
from latentscore.model import Model

_REACH = 8.0  # standard deviations
_SPACING, _COARSEST = 0.8, 1.4  # of the narrowest posterior's SD
_MOST_NODES = 8000
_MOST_STEPS = 50


def accurate_posteriors(block: Block, model: Model, layout: Layout) -> GroupPosteriors:
    """By a rule so fine that other groups in the block change a score by less than 1e-6."""
    patterns, size = block.rows.patterns, model.n_random_effects
    mean, reach = model.latent_mean(patterns), _REACH * model.latent_root(patterns)[:, 0]
    low, high = (mean - reach).min(), (mean + reach).max()
    spacing = 0.6 * min(model.residual_sd(patterns).min(), 1 / sharpest(model, layout)[0])
    for _ in range(_MOST_STEPS):
        spacing = max(spacing, finest := (high - low) / _MOST_NODES)
        grid = Nested.covering(*np.reshape([low, high, spacing], (3, 1, 1)))
        rule = Nested(grid.low, grid.spacing, grid.shape, 1.0, size, 3)
        groups = GroupPosteriors(block, model, layout, rule)
        below, above, precision = groups.output(POSTERIOR).extent.ravel()
        wanted = max(_SPACING / np.sqrt(precision), finest)
        if not (-below < low or above > high or wanted < spacing):
            break
        margin = 0.2 * (high - low)
        low, high = low - margin * (-below < low), high + margin * (above > high)
        # A posterior narrower than the spacing looks far narrower than it is.
        spacing = np.clip(0.9 * wanted, 0.3 * spacing, spacing)
    if not spacing * np.sqrt(precision) < _COARSEST:
        raise InputError(
            "With random, the range of θ must be within about 10,000 times the smallest standard "
            "error, and here it is not. Look for a covariate or an answer far outside the rest, "
            "or an item without error. method='wle' scores each row alone."
        )
    return groups


def joint_modes(groups: GroupPosteriors) -> tuple[np.ndarray, np.ndarray]:
    """The mode of each group's θ values together, and their variances by its curvature."""
    rows, grouping, (_, _, means, sds, slopes, _) = groups.block.rows, groups.grouping, groups.rows
    design, everyone = rows.patterns[rows.cell_pattern], np.arange(len(means))
    likelihoods = Likelihoods(groups.model, groups.layout, groups.block.answers, everyone, design)
    theta, longest = groups.means.copy(), np.sqrt(groups.variances)
    for _ in range(_MOST_STEPS):
        # With quadratic log-likelihoods, this is a linear mixed model.
        found = likelihoods.at(theta[:, None])
        bend = np.maximum(found.observed[:, 0, 0], 0.0)
        kept = 1 / (1 + bend * sds**2)
        pull, weight = kept * (found.gradient[:, 0] + bend * (theta - means)), kept * bend
        precision = grouping.sums(weight[:, None, None] * slopes[:, :, None] * slopes[:, None])
        covariance = np.linalg.inv(precision + np.eye(slopes.shape[1]))[grouping.of_row]
        pulls = grouping.sums(pull[:, None] * slopes)[grouping.of_row]
        shift = np.einsum("nj,njk,nk->n", slopes, covariance, pulls)
        step = means + kept * shift + sds**2 * pull - theta
        theta += np.clip(step, -longest, longest)
        if (np.abs(step) < 1e-9 * longest).all():
            break
    return theta, kept * sds**2 + kept**2 * np.einsum("nj,njk,nk->n", slopes, covariance, slopes)


def contrast_moments(groups: GroupPosteriors, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The posterior mean and variance of each group's Σ weight × θ."""
    grouping, shares = groups.grouping, groups.shares
    given_z, variance = np.zeros_like(shares), np.zeros(len(shares))
    for rows in groups.chunks():
        rows = rows[weights[rows] != 0]
        own, apart = grouping.of_row[rows], groups.theta - groups.means[rows, None]
        shifts = groups.expectations(rows, apart[..., None])[..., 0]
        within = groups.variances[rows] - (shares[own] * shifts**2).sum(axis=1)
        np.add.at(given_z, own, weights[rows, None] * shifts)
        np.add.at(variance, own, weights[rows] ** 2 * within)
    return grouping.sums(weights * groups.means), variance + (shares * given_z**2).sum(axis=1)
