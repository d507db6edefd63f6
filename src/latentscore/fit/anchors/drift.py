"""Which common items have drifted.

The difference of an item's two curves is split into a shift and a stretch, each measured in SDs of
an answer given θ, which suits every item type. Sound items scatter around the true link by their
sampling error and by an unknown amount besides, and a drifted one lies anywhere. Averaging over
all links, scatters and shares of drifted items gives each item's chance of having drifted. No
search is involved, so drifted items cannot hide each other.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import chdtrc, softmax

from latentscore.data.messages import listed
from latentscore.fit.anchors.pairs import Line, Pairs, Side

SMALLEST_DRIFT = 0.1  # a quarter of a logit, for a binary item of middling difficulty
_SURE = 0.6
_SCATTERS = np.array([0.015, 0.03, 0.05, 0.08, 0.12, 0.2, 0.35])
# With standard errors on both sides, and with none, so that the scatter includes sampling error.
_SCATTER_PRIORS = np.log(
    [[0.8, 0.16, 0.035, 0.004, 4e-4, 4e-5, 4e-6], [0.3, 0.3, 0.27, 0.11, 0.02, 0.002, 1e-4]]
)
_SHARES = np.array([1e-9, 0.03, 0.1, 0.3])
_SHARE_PRIOR = np.log([0.5, 0.1, 0.15, 0.25])
_DRIFT_SCALE = 0.3  # of a Cauchy distribution
_STEPS = 0.1 * np.sinh(np.linspace(-4, 4, 121))
_WIDE_SCATTER = 0.15


class Drift(NamedTuple):
    table: pd.DataFrame
    line: Line  # that of the sound items
    is_unclear: bool  # whether the items that are left still disagree

    @property
    def drifted(self) -> np.ndarray:
        return self.table["drifted"].to_numpy()

    def description(self) -> str:
        """For a warning; empty if all is well."""
        names, n = list(self.table.index[self.drifted]), len(self.table)
        found = f"Of {n} common items, these have drifted: {listed(names, 30)}. " * bool(names)
        others = "The others" if names else f"The {n} common items"
        unclear = f"{others} disagree about the scale, and none can be singled out. "
        return found + unclear * self.is_unclear


class Gaps(NamedTuple):
    """Between the curves. Arrays have shape (items, 2), for a stretch and a shift."""

    sizes: np.ndarray
    per_unit: np.ndarray  # of the log slope, and of θ
    centre: float  # of the stretch that all items share
    terms: Callable[[Side], np.ndarray]

    @classmethod
    def at(cls, pairs: Pairs, line: Line) -> "Gaps":
        new = pairs.new.placed(line)
        nodes = pairs.nodes(*_where_both_have_people(pairs.old, new))
        scores = nodes.weights * nodes.rises / nodes.variances
        # Half the way's information is the new curve's, which keeps large gaps in proportion.
        information = abs(np.einsum("jkq,sjkq->sjq", scores, [nodes.rises, new.rises(nodes.theta)]))
        information = information.mean(axis=0) + 1e-300
        centres = information @ nodes.theta / information.sum(axis=1)
        shapes = np.stack(np.broadcast_arrays(nodes.theta - centres[:, None], -1.0), axis=1)
        per_unit = np.sqrt(np.einsum("jq,jcq->jc", information, shapes**2))

        def terms(side: Side) -> np.ndarray:
            return np.einsum("jkq,jkq,jcq->jc", scores, side.tables(nodes.theta), shapes) / per_unit

        centre = np.average(centres, weights=information.sum(axis=1))
        return cls(terms(new) - terms(pairs.old), per_unit, centre, terms)


def _where_both_have_people(old: Side, new: Side) -> tuple[float, float]:
    """A table of parameters says nothing of its people, so a fit's count alone."""
    fitted = [side for side in (old, new) if side.calibration.statistics] or [new]
    mean, sd = np.mean([side.mean_and_sd for side in fitted], axis=0)
    return mean, sd


def _settled(pairs: Pairs, line: Line, variances: np.ndarray) -> tuple[Line, Gaps]:
    """The link on which most items agree, and their gaps from it."""
    gaps = Gaps.at(pairs, line)
    for _ in range(8):
        stretch, shift = (step for step, _ in _posteriors(pairs, gaps, variances))
        factor = 1.0 if pairs.shares_unit else np.exp(np.clip(stretch, -1, 1))
        if factor == 1 and not shift:
            break
        moved = factor * (line.intercept - gaps.centre) + gaps.centre - shift
        line = Line(factor * line.slope, moved)
        gaps = Gaps.at(pairs, line)
    return line, gaps


def find_drift(pairs: Pairs, line: Line) -> Drift:
    """From a `line` that is roughly right."""
    gaps, n = Gaps.at(pairs, line), len(pairs.names)
    variances = _own_variances(gaps, pairs.covariance(gaps.terms, line))
    line, gaps = _settled(pairs, line, variances)
    chances = np.column_stack([own for _, own in _posteriors(pairs, gaps, variances)])
    is_far = (chances > _SURE) & (abs(gaps.sizes) > SMALLEST_DRIFT)
    # As many that moved one way could be the sound ones themselves.
    rivals = np.maximum(*((is_far & (way * gaps.sizes > 0)).sum(axis=0) for way in (1, -1)))
    is_far &= rivals < n - is_far.sum(axis=0)
    drifted = is_far.any(axis=1) & (not is_far.any(axis=1).all())
    shifts, errors = gaps.sizes[~drifted, 1], variances[~drifted, 1]
    misfit = (shifts**2 / (errors + SMALLEST_DRIFT**2)).sum()
    is_unclear = np.mean(shifts**2 - errors) > _WIDE_SCATTER**2
    is_unclear = is_unclear and chdtrc(max(len(shifts) - 1, 1), misfit) < 0.01
    estimates = gaps.sizes / gaps.per_unit
    errors = np.where(variances > 0, np.sqrt(variances) / gaps.per_unit, np.nan)
    columns = {
        "drift": estimates[:, 1],
        "drift_se": errors[:, 1],
        "slope_drift": estimates[:, 0],
        "slope_drift_se": errors[:, 0],
        "probability": chances.max(axis=1),
        "drifted": drifted,
    }
    index = pd.Index(pairs.names, name="item", tupleize_cols=False)
    return Drift(pd.DataFrame(columns, index), line, bool(is_unclear))


def _own_variances(gaps: Gaps, covariance: np.ndarray) -> np.ndarray:
    """Each gap's sampling variance, without what all share and the link takes up."""
    columns = []
    for c, per_unit in enumerate(gaps.per_unit.T):
        own = covariance[c::2, c::2]
        weights = per_unit / (own.diagonal() + _SCATTERS[0] ** 2)
        weights /= weights @ per_unit
        with_link = own @ weights
        left = own.diagonal() - 2 * per_unit * with_link + per_unit**2 * (weights @ with_link)
        columns.append(np.maximum(left, 0) / np.maximum(1 - weights * per_unit, 1e-6))
    return np.column_stack(columns)


def _posteriors(pairs: Pairs, gaps: Gaps, variances: np.ndarray) -> list[tuple[float, np.ndarray]]:
    """For the stretch and the shift: the likeliest common value, and each item's chance."""
    scatters = np.mean([_SCATTER_PRIORS[int(not s.has_errors)] for s in (pairs.old, pairs.new)], 0)
    found, prior = [], np.add.outer(_SHARE_PRIOR, scatters)
    for sizes, per_unit, errors in zip(gaps.sizes.T, gaps.per_unit.T, variances.T, strict=True):
        steps = _STEPS / np.median(per_unit)
        squares = np.square(sizes - np.outer(steps, per_unit))
        spread = errors + _SCATTERS[:, None, None] ** 2  # (scatters, steps, items)
        sound = np.exp(-squares / (2 * spread)) / np.sqrt(2 * np.pi * spread)
        wide = _DRIFT_SCALE**2 + spread
        drifted = np.multiply.outer(_SHARES, np.sqrt(wide) / (np.pi * (wide + squares)))
        either = drifted + np.multiply.outer(1 - _SHARES, sound)
        logs = np.log(either).sum(axis=3) + prior[..., None]
        likeliest = softmax(logs).sum(axis=(0, 1)).argmax()
        posterior = softmax(logs + np.log(np.gradient(_STEPS)))
        found.append((steps[likeliest], np.tensordot(posterior, drifted / either, 3)))
    return found
