"""The four ways to find a link, and its error.

Each is a pair of equations: the anchors' *terms* must have the same sum in both calibrations. So
one solver and one formula for the error serve them all.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from latentscore.exceptions import InputError
from latentscore.fit.anchors.pairs import Line, Nodes, Pairs, Side

METHODS = ("stocking_lord", "haebara", "mean_sigma", "mean_mean")
Terms = Callable[[Side], np.ndarray]  # (items, 2): for the slope, and for the intercept
_FARTHEST, _WIDEST = 4.0, 2.0  # between the populations: in SDs, and in log SDs


class Solved(NamedTuple):
    line: Line
    covariance: np.ndarray  # of the slope and the intercept
    following: np.ndarray  # their derivatives in the new calibration's parameters


def solve(pairs: Pairs, method: str, line: Line, kept: np.ndarray) -> Solved:
    """The link by the `kept` anchors, from a `line` that is roughly right."""
    nodes = pairs.nodes(*_population(pairs, line))
    free = np.array([not pairs.shares_unit, True])
    sd = np.ptp(nodes.theta) / 10
    for _ in range(200):
        terms = _terms(pairs, method, nodes, line, kept)
        here = terms(pairs.new.placed(line))
        gaps = (here - terms(pairs.old))[kept][:, free]
        sizes = np.array([abs(line.slope), sd])
        nearby = [pairs.new.placed(Line(*(line + step))) for step in np.diag(1e-7 * sizes)[free]]
        slopes = np.stack([terms(side) - here for side in nearby], axis=2) / (1e-7 * sizes[free])
        slopes = slopes[kept][:, free]
        if not np.isfinite(total := slopes.sum(axis=0)).all() or not np.linalg.det(total):
            break
        step = np.zeros(2)
        step[free] = -np.linalg.solve(total, gaps.sum(axis=0))
        if (length := abs(step / sizes).max()) < 1e-8:
            both = np.outer(kept, free).ravel()
            own = _covariance(gaps, slopes, pairs.covariance(terms, line)[np.ix_(both, both)])
            covariance, inverse = np.zeros((2, 2, 2))
            covariance[np.ix_(free, free)], inverse[np.ix_(free, free)] = own, np.linalg.inv(total)
            return Solved(
                line, covariance, -np.kron(kept, inverse) @ pairs.new.placed(line).slopes(terms)
            )
        line = Line(*(line + step * min(1, 0.3 / length)).tolist())
    raise InputError(
        f"The common items do not determine a link by {method!r}. Use more of them, of different "
        "difficulties, or another method."
    )


def _population(pairs: Pairs, line: Line) -> tuple[float, float]:
    """The old one, unless it is only assumed and the old scale is clearly another."""
    old, new = pairs.old.mean_and_sd, pairs.new.placed(line).mean_and_sd
    is_far = abs(new[0] - old[0]) > _FARTHEST * old[1] or abs(np.log(new[1] / old[1])) > _WIDEST
    return new if is_far and pairs.old.calibration.statistics is None else old


def _terms(pairs: Pairs, method: str, nodes: Nodes, line: Line, kept: np.ndarray) -> Terms:
    if method in ("mean_mean", "mean_sigma"):
        old_slopes, old_places = pairs.landmarks(pairs.old)
        centre = np.nanmean(old_places[kept])
        if method == "mean_sigma" and not (pairs.shares_unit or np.nanstd(old_places[kept]) > 0):
            raise InputError("mean_sigma needs common items of different difficulties.")

        def of_parameters(side: Side) -> np.ndarray:
            slopes, places = pairs.landmarks(side)
            spread = np.nansum((places - centre) ** 2, axis=1)
            first = slopes * np.sign(old_slopes) if method == "mean_mean" else spread
            return np.column_stack([first, np.nansum(places, axis=1)])

        return of_parameters

    # These are the normal equations of least squares. Numeric items count in their own SDs.
    scale = np.where(pairs.is_numeric[:, None, None], nodes.variances**-0.5, 1.0)
    scale = scale * pairs.old.merging.max(axis=2, keepdims=True)
    rises = scale * pairs.new.placed(line).rises(nodes.theta)
    if method == "stocking_lord":
        points = pairs.points[..., None]
        rises = points * (points * rises)[kept].sum(axis=(0, 1))
    weights = scale * rises * nodes.weights
    shapes = np.array([(nodes.theta - line.intercept) / line.slope, np.ones(len(nodes.theta))])
    return lambda side: (weights * side.tables(nodes.theta)).sum(axis=1) @ shapes.T


def _covariance(gaps: np.ndarray, slopes: np.ndarray, covariance: np.ndarray) -> np.ndarray:
    """The error from sampling people, and that from choosing these anchors rather than others.

    The second is the jackknife's over anchors, less the part of it that the first explains.
    """
    n, size = gaps.shape
    total, blocks = slopes.sum(axis=0), covariance.reshape(n, size, n, size)
    inverse = np.linalg.inv(total)
    of_people = inverse @ blocks.sum(axis=(0, 2)) @ inverse.T
    if n == 1:
        return of_people if covariance.any() else np.full((size, size), np.nan)
    with_link = slopes @ inverse @ blocks.sum(axis=0).swapaxes(0, 1)
    expected = np.einsum("jajb->jab", blocks) + slopes @ of_people @ slopes.swapaxes(1, 2)
    expected -= with_link + with_link.swapaxes(1, 2)
    without = np.linalg.pinv(total - slopes, 1e-6)
    excess = gaps[:, :, None] * gaps[:, None] - expected
    of_items = (n - 1) / n * np.einsum("jab,jbc,jdc->ad", without, excess, without)
    most = np.outer(*[np.sqrt(of_items.diagonal().clip(0))] * 2)
    return of_people + of_items.clip(-most, most)
