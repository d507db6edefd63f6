"""Where the bulk of the items places a group, and which items stand out from it.

In one *contrast*, such as a level of a factor, an item is displaced by the group's shift in θ times
its loading, plus its DIF. DIF is a mixture: most items have a small amount with SD `spread`, which
may be 0, and a few have much more, either way or all one way. The mixture is weighed over all
contrasts, and each has its own way.
"""

from collections.abc import Sequence
from functools import cache
from itertools import compress
from typing import NamedTuple

import numpy as np
from scipy.special import softmax

from latentscore.model import SHIFT, Kind, Model, Row

# DIF is in SDs of θ, for an item with a usual loading. Each value has its prior weight.
_SPREADS = {0.0: 6.0, 0.04: 1, 0.07: 1, 0.11: 1, 0.16: 1, 0.22: 0.7, 0.3: 0.4, 0.4: 0.1}
# The few: their distance from the bulk, and their SD.
_FEW = {(0.0, 0.35): 1.0, (0.0, 0.8): 1.0, (0.0, 1.6): 0.4}
_FEW_ONE_WAY = {(0.4, 0.15): 0.3, (0.75, 0.25): 0.3, (1.3, 0.4): 0.15}
_SHARES = np.array([0.01, 0.05, 0.12, 0.25, 0.4, 0.55], np.float32)
_SHARE_WEIGHTS = np.array([1.0, 1.0, 1.0, 1.0, 0.6, 0.2])
_ONE_WAY = slice(2, 5)  # of the shares: fewer show no way, and more would be the bulk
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
        total = self.variance + (self.shift - shift) ** 2
        if self.spread:  # one contrast's anchors may scatter more than the mixture expects
            estimates, variances, loadings = displacements
            shares = loadings / variances * is_anchor * variance[:, None]
            left = np.maximum(1 - shares * loadings, 0.1)
            errors = shares * (estimates - shift[:, None] * loadings) / left
            total = np.maximum(total, (errors**2).sum(axis=1))
        return np.maximum(total - variance, 0)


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
    sds = model.latent_sds(average[None])[0]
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


class _Mixture(NamedTuple):
    spread: float
    distance: float
    sd: float
    share: int
    log_prior: float


@cache
def _mixtures(has_anchors: bool, may_go_one_way: bool) -> list[list[_Mixture]]:
    """Those in one list differ only in their share."""
    shares = range(len(_SHARES))
    return [
        [
            _Mixture(spread, distance, sd, k, np.log(first * second * _SHARE_WEIGHTS[k]))
            for k in (shares[_ONE_WAY] if distance else shares)
        ]
        for spread, first in ({0.0: 1.0} if has_anchors else _SPREADS).items()
        for (distance, sd), second in (_FEW | _FEW_ONE_WAY if may_go_one_way else _FEW).items()
        if max(distance, sd) >= _WIDER_BY * spread
    ]


def weigh(
    displacements: Displacements, is_trusted: np.ndarray, may_go_one_way: bool = False
) -> Bulk:
    """Trusted items are known to have no DIF, and then nothing else needs to hold the scale."""
    # Single precision is ample, and its logarithms are several times as fast.
    estimates, variances, loadings = (a[:, None, None].astype(np.float32) for a in displacements)
    shifts, log_widths = (part[:, None] for part in _grid(displacements))
    is_seen, ones = np.isfinite(variances), np.ones(len(is_trusted), np.float32)
    apart = (estimates - shifts[..., None] * loadings).astype(np.float32)
    ways = np.array([[[1]], [[-1]]], np.float32) * np.sign(loadings) * ~is_trusted

    @cache
    def density(distance: float, sd: float) -> np.ndarray:
        """(contrasts, ways, shifts, items)."""
        total = np.where(is_seen, variances + np.float32(sd**2) * ~is_trusted, np.float32(1))
        squares = np.square(apart - distance * ways if distance else apart)
        return np.exp(np.minimum((squares / total + np.log(total)) * is_seen, _FARTHEST**2) / -2)

    def posteriors(alike: list[_Mixture], at: slice) -> tuple[np.ndarray, ...]:
        """By share and contrast: the log evidence, the shift's posterior, and the densities."""
        spread, distance, sd, _, _ = alike[0]
        shares = _SHARES[[mixture.share for mixture in alike]].reshape(-1, 1, 1, 1, 1)
        few = shares * density(distance, max(sd, spread))[at]
        either = few + (1 - shares) * density(0.0, spread)[at]
        logs = np.log(either) @ ones + log_widths[at]
        peak = logs.max(axis=(2, 3), keepdims=True)
        total = (heights := np.exp(logs - peak)).sum(axis=(2, 3), keepdims=True)
        return peak + np.log(total / logs.shape[2]), heights / total, few, either

    lists = _mixtures(bool(is_trusted.any()), may_go_one_way)
    mixtures = [mixture for alike in lists for mixture in alike]
    some = slice(None, None, -(-len(estimates) // _CONTRASTS_FOR_THE_MIXTURE))
    evidence = np.concatenate([posteriors(alike, some)[0].sum(axis=(1, 2, 3)) for alike in lists])
    weights = softmax(evidence + [mixture.log_prior for mixture in mixtures])
    likely = weights * (weights > 0.02 * weights.max())
    stands_out, moments = np.zeros(displacements.estimates.shape), np.zeros((2, len(estimates)))
    edges = np.cumsum([len(alike) for alike in lists])[:-1]
    for alike, own in zip(lists, np.split(likely / likely.sum(), edges), strict=True):
        if own.any():
            _, posterior, few, either = posteriors([*compress(alike, own)], slice(None))
            posterior *= own[own > 0, None, None, None]
            stands_out += (posterior[..., None, :] @ (few / either)).sum(axis=(0, 2, 3))
            moments += [(posterior * shifts**power).sum(axis=(0, 2, 3)) for power in (1, 2)]
    spread = np.array([mixture.spread for mixture in mixtures])
    is_sure = weights[spread > 0].sum() > _SURE_OF_A_SPREAD
    return Bulk(
        float(np.sqrt(weights @ spread**2)) * is_sure,
        stands_out * is_seen[:, 0, 0] * ~is_trusted,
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
