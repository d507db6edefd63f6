"""Where the bulk of the items places a group, and which items stand out from it.

In one *contrast*, such as a level of a factor, an item is displaced by the group's shift in θ times
its loading, plus its DIF. DIF is a mixture: most items have a small amount with SD `spread`, which
may be 0, and a few have much more. The spread and the shares are weighed over all contrasts.
"""

from collections.abc import Sequence
from itertools import product
from typing import NamedTuple

import numpy as np
from scipy.special import logsumexp, softmax

from latentscore.model import SHIFT, Kind, Model, Row

# DIF is in SDs of θ, for an item with a usual loading. Each value has its prior weight.
_SPREADS = {0.0: 6.0, 0.04: 1, 0.07: 1, 0.11: 1, 0.16: 1, 0.22: 0.7, 0.3: 0.4, 0.4: 0.1}
_WIDE_SDS = {0.35: 1.0, 0.8: 1.0, 1.6: 0.4}
_WIDE_SHARES = {0.01: 1.0, 0.05: 1.0, 0.12: 1.0, 0.25: 1.0, 0.4: 0.6, 0.55: 0.2}
_WIDER_BY = 2.5  # or the two parts of the mixture could trade places
_SURE_OF_A_SPREAD = 0.95
_FARTHEST = 12.0  # SDs, beyond which a density would round to 0
_MOST_KNOTS, _STEPS = 30, 4  # of the grid of shifts
_CONTRASTS_FOR_THE_MIXTURE = 40


class Finding(NamedTuple):
    """What a search learned of one contrast, in SDs of θ at the average covariates."""

    term: str
    column: str
    dimension: int
    spread: float
    doubt: float  # the variance of the shift for one unit of the column


class Displacements(NamedTuple):
    """Arrays of (contrasts, items). An item that a contrast never saw has infinite variance."""

    estimates: np.ndarray
    variances: np.ndarray
    loadings: np.ndarray

    def shift(self, is_anchor: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each contrast's shift by these items alone, and its variance."""
        weights = self.loadings / self.variances * is_anchor
        variance = 1 / ((weights * self.loadings).sum(axis=1) + 1e-12)
        return (weights * self.estimates).sum(axis=1) * variance, variance


class Bulk(NamedTuple):
    spread: float  # 0 unless the data are sure that all items have some DIF
    stands_out: np.ndarray  # (contrasts, items): the chance
    shift: np.ndarray  # (contrasts,): the posterior mean
    variance: np.ndarray

    def doubt(self, displacements: Displacements, is_anchor: np.ndarray) -> np.ndarray:
        """The variance that doubt about the anchors adds to that of the shift which they give."""
        shift, variance = displacements.shift(is_anchor)
        return np.maximum(self.variance + (self.shift - shift) ** 2 - variance, 0)


def follows_the_main_option(row: Row, model: Model) -> bool:
    """Among unordered options, the right or last one stands for the item."""
    others = model.items[row.item].form.free_slopes
    return row.kind == Kind.OPTION_LOADING or (
        row.kind == Kind.INTERCEPT and row.position in others
    )


def in_trait_units(
    model: Model, rows: Sequence[Row], average: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """How far a shift of the trait moves each row, in units of that row; and those units.

    A unit is what one SD of the trait does to a usual item of the kind. Loadings are shifted by the
    trait's log SD, and residual variances by nothing.
    """
    sds = np.sqrt(np.diagonal(model.latent_covariance(average[None])[0]))
    values = [model.curves.values([j], average[None]) for j in range(len(model.items))]
    slopes = np.array(
        [v.loadings[0, 0] * sds[i.dimensions[0]] for v, i in zip(values, model.items, strict=True)]
    )
    usual, families = np.abs(slopes), np.array([item.family.name for item in model.items])
    for name in set(families.tolist()):
        usual[families == name] = max(np.median(usual[families == name]), 0.3)
    for j, item in enumerate(model.items):
        if item.family.has_residual_variance:  # each such item has a unit of its own
            usual[j] = np.sqrt((slopes[j] ** 2 + np.exp(values[j].log_residual_variance[0])) / 2)
    loadings, units = np.zeros(len(rows)), np.full(len(rows), 2.0)
    for k, (kind, j, position, _, _) in enumerate(rows):
        item = model.items[j]
        if follows_the_main_option(rows[k], model):
            continue
        if kind == Kind.INTERCEPT:
            units[k] = usual[j] * (1 if position == SHIFT else item.form.shift[position])
            loadings[k] = slopes[j] / usual[j]
        elif kind == Kind.LOADING:
            units[k] = usual[j] / sds[position]
            loadings[k] = values[j].loadings[0, item.dimensions.index(position)] / units[k]
    return loadings, units


def independent_variances(covariance: np.ndarray, loadings: np.ndarray) -> np.ndarray:
    """Each displacement's own variance, without the error of the shift that they all share."""
    variances = np.ones(len(loadings))
    for _ in range(2):
        weights = loadings / variances / ((loadings**2 / variances).sum() + 1e-12)
        apart = np.eye(len(loadings)) - np.outer(loadings, weights)
        left = np.maximum(1 - loadings * weights, 0.05)
        variances = np.maximum(((apart @ covariance) * apart).sum(axis=1) / left, 1e-12)
    return variances


def weigh(displacements: Displacements, is_trusted: np.ndarray) -> Bulk:
    """Trusted items are known to have no DIF, and then nothing else needs to hold the scale."""
    estimates, variances, loadings = displacements
    spreads = {0.0: 1.0} if is_trusted.any() else _SPREADS
    options = [
        (spread, wide, share, np.log(spreads[spread] * _WIDE_SDS[wide] * _WIDE_SHARES[share]))
        for spread, wide, share in product(spreads, _WIDE_SDS, _WIDE_SHARES)
        if wide >= _WIDER_BY * spread
    ]
    shifts, log_widths = _grid(displacements)
    is_seen = np.isfinite(variances)[:, None]
    squares = np.square(estimates[:, None] - shifts[..., None] * loadings[:, None])
    known: dict[float, np.ndarray] = {}

    def density(sd: float) -> np.ndarray:
        """(contrasts, shifts, items)."""
        if sd not in known:
            total = np.where(is_seen, variances[:, None] + sd**2 * ~is_trusted, 1.0)
            logs = (squares / total + np.log(total)) * is_seen
            # Single precision is ample, and its logarithms are several times as fast.
            known[sd] = np.exp(np.minimum(logs, _FARTHEST**2) / -2, dtype=np.float32)
        return known[sd]

    def parts(option: tuple[float, ...], at: slice) -> tuple[np.ndarray, np.ndarray]:
        spread, wide, share, _ = option
        return (1 - share) * density(spread)[at], share * density(wide)[at]

    some = slice(None, None, -(-len(estimates) // _CONTRASTS_FOR_THE_MIXTURE))
    ones = np.ones(estimates.shape[1], np.float32)
    logs = np.array([np.log(np.add(*parts(option, some))) @ ones for option in options], float)
    weights = softmax(
        logsumexp(logs + log_widths[some], axis=2).sum(axis=1) + [o[3] for o in options]
    )
    likely = np.flatnonzero(weights > 0.02 * weights.max())
    stands_out, moments = np.zeros(estimates.shape), np.zeros((2, len(estimates)))
    for k, weight in zip(likely, weights[likely] / weights[likely].sum(), strict=True):
        narrow, wide = parts(options[k], slice(None))
        posterior = weight * softmax(np.log(narrow + wide) @ ones + log_widths, axis=1)
        stands_out += (posterior[:, None] @ (wide / (narrow + wide)))[:, 0]
        moments += [(posterior * shifts).sum(axis=1), (posterior * shifts**2).sum(axis=1)]
    spread = np.array([option[0] for option in options])
    is_sure = weights[spread > 0].sum() > _SURE_OF_A_SPREAD
    return Bulk(
        float(np.sqrt(weights @ spread**2)) * is_sure,
        stands_out * is_seen[:, 0] * ~is_trusted,
        moments[0],
        moments[1] - moments[0] ** 2,
    )


def _grid(displacements: Displacements) -> tuple[np.ndarray, np.ndarray]:
    """Shifts that are dense where the items agree, and the log of the room that each stands for."""
    estimates, variances, loadings = displacements
    n_knots = min(estimates.shape[1], _MOST_KNOTS)
    places = np.linspace(0, n_knots + 1, _STEPS * (n_knots + 1) + 1)
    shifts = np.zeros((len(estimates), len(places)))
    errors = np.sqrt(displacements.shift(np.ones(1))[1])
    for row, own, variance, loading, error in zip(
        shifts, estimates, variances, loadings, errors, strict=True
    ):
        tells = np.isfinite(variance) & (np.abs(loading) > 0.1 * np.abs(loading).max())
        if tells.any():
            knots = np.sort(own[tells] / loading[tells])
            ranks = [0, *(1 + (n_knots - 1) * np.arange(len(knots)) / max(len(knots) - 1, 1))]
            ends = knots[0] - 3 * error, knots[-1] + 3 * error
            row[:] = np.interp(places, [*ranks, n_knots + 1], [ends[0], *knots, ends[1]])
    return shifts, np.log(np.asarray(np.gradient(shifts, axis=1)) + 1e-12)
