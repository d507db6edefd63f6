"""Evaluate a formula's numeric factors, and learn the constants that some of them need."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from latentscore.data.formula.expressions import FUNCTIONS, Node
from latentscore.exceptions import InputError, NotIdentifiedError

State = tuple[float, ...]
# Applies a function of (values, weights) to the fitted rows of each partition that has any.
Over = Callable[[Callable[[np.ndarray, np.ndarray], Any]], list[Any]]

_BINS = 1024
_UFUNCS: dict[str, Any] = {
    **{name: getattr(np, name) for name in FUNCTIONS},
    "I": np.positive,
    "negative": np.negative,
    "+": np.add,
    "-": np.subtract,
    "*": np.multiply,
    "/": np.divide,
    "**": np.power,
    "<": np.less,
    "<=": np.less_equal,
    ">": np.greater,
    ">=": np.greater_equal,
    "==": np.equal,
    "!=": np.not_equal,
}


class Moments(NamedTuple):
    """Total weight, and the weighted mean and covariance of some columns."""

    weight: float
    mean: np.ndarray
    covariance: np.ndarray

    @classmethod
    def of(cls, columns: np.ndarray, weights: np.ndarray) -> "Moments":
        """From a (columns, rows) array."""
        columns, total = np.atleast_2d(columns), weights.sum()
        shares = weights / total
        with np.errstate(over="ignore", invalid="ignore"):
            # Measuring from the first row keeps a constant column's variance at exactly zero.
            deviations = columns - columns[:, :1]
            shift = deviations @ shares
            deviations -= shift[:, None]
            deviations *= np.sqrt(shares)
            return cls(total, columns[:, 0] + shift, deviations @ deviations.T)

    @classmethod
    def pooled(cls, parts: Sequence["Moments"]) -> "Moments":
        if len(parts) == 1:
            return parts[0]
        between = cls.of(np.array([p.mean for p in parts]).T, np.array([p.weight for p in parts]))
        within = sum(part.weight / between.weight * part.covariance for part in parts)
        return between._replace(covariance=between.covariance + within)


def width(node: Node) -> int:
    """How many columns a numeric factor has."""
    return node.settings[0] if node.op in ("poly", "powers", "bs") else 1


def state_size(node: Node) -> int:
    """How many constants a learned operation keeps."""
    if node.op == "bs":
        return node.settings[0] - node.settings[1] + 2
    return 2 * width(node)


def evaluate(
    node: Node, numbers: Callable[[str], np.ndarray], states: Mapping[str, State]
) -> np.ndarray:
    """A factor's values, (rows,) or (columns, rows). Not finite where it is undefined."""
    if node.op == "name":
        return numbers(node.text)
    if node.op == "constant":
        return np.asarray(node.settings[0])
    operands = [evaluate(operand, numbers, states) for operand in node.operands]
    x = operands[0]
    with np.errstate(all="ignore"):
        if node.op in _UFUNCS:
            result = _UFUNCS[node.op](*operands)
            if result.dtype == bool:
                return np.where(np.isfinite(x) & np.isfinite(operands[1]), result, np.nan)
            return result
        if node.op == "bend":
            return bend(x, *node.settings)
        if node.op == "powers":
            return np.array([x ** (k + 1) for k in range(width(node))])
        if node.op == "bs":
            return _spline_basis(x, states[node.text], node.settings[1])
        if node.op == "poly":
            return _polynomials(x, states[node.text])[1:]
        centre, spread = states[node.text]
        return (x - centre) / spread


def bend(x: ArrayLike, low: ArrayLike, knot: ArrayLike, high: ArrayLike) -> np.ndarray:
    """The curved term of a natural cubic spline with three knots, in the unit of `x`.

    It is flat below `low`, straight above `high`, and 0 at 0. The arguments broadcast.

    Examples
    --------
    >>> bend([-1, 1, 2, 3, 4], 0, 1, 2).tolist()
    [0.0, 0.25, 1.5, 3.0, 4.5]
    """
    span = np.subtract(high, low, dtype=float)
    at, origin, inner = (np.subtract(value, low, dtype=float) / span for value in (x, 0, knot))
    return span * (_unit_bend(at, inner) - _unit_bend(origin, inner))


def _unit_bend(at: np.ndarray, inner: np.ndarray) -> np.ndarray:
    inside = np.clip(at, 0, 1)
    # Beyond the last knot the cubes cancel, which is exact only if they are never formed.
    curve = inside**3 - np.maximum(inside - inner, 0) ** 3 / (1 - inner)
    return curve + 3 * inner * np.maximum(at - 1, 0)


def learn_state(node: Node, over: Over) -> State:
    """The constants of center(), scale(), poly() or bs(), from its operand's fitted values."""
    moments = Moments.pooled(over(Moments.of))
    mean, spread = float(moments.mean[0]), float(np.sqrt(moments.covariance[0, 0]))
    if not 0 < spread < np.inf:
        raise NotIdentifiedError(f"{node.text} does not vary. Remove it from the formulas.")
    if node.op == "bs":
        return _learn_knots(node, over)
    state: State = (mean, 1.0 if node.op == "center" else spread)
    for _ in range(width(node) - 1):
        total, centre, square = np.sum(over(partial(_recurrence_sums, state)), axis=0)
        variance = square / total - (centre / total) ** 2 - state[-1] ** 2
        if not variance > 1e-10 * spread**2:
            raise NotIdentifiedError(
                f"{node.text} is not identified: the covariate has too few different values. "
                "Lower the degree."
            )
        state += (mean + float(centre / total), float(np.sqrt(variance)))
    return state


def _polynomials(x: np.ndarray, state: State) -> np.ndarray:
    """Orthonormal polynomials from degree 0, by their three-term recurrence."""
    rows, previous = [np.zeros_like(x), np.ones_like(x)], 0.0
    for centre, norm in zip(state[::2], state[1::2], strict=True):
        rows.append(((x - centre) * rows[-1] - previous * rows[-2]) / norm)
        previous = norm
    return np.array(rows[1:])


def _recurrence_sums(state: State, x: np.ndarray, weights: np.ndarray) -> list[float]:
    mass, centred = weights * _polynomials(x, state)[-1] ** 2, x - state[0]
    return [weights.sum(), mass @ centred, mass @ centred**2]


def _spline_basis(x: np.ndarray, knots: State, degree: int) -> np.ndarray:
    from scipy.interpolate import BSpline

    padded = np.pad(knots, degree, mode="edge")
    basis = BSpline(padded, np.eye(len(padded) - degree - 1), degree)
    # A cubic runs wild outside the fitted range, so the curve is held level there.
    inside = np.where(np.isfinite(x), np.clip(x, knots[0], knots[-1]), np.nan)
    return basis(inside).T[1:]


def _learn_knots(node: Node, over: Over) -> State:
    n_columns, degree, inner = node.settings
    lows, highs, totals, units = zip(*over(_extent), strict=True)
    low, high, count = min(lows), max(highs), n_columns - degree
    if inner and not low < inner[0] <= inner[-1] < high:
        raise InputError(f"The knots of {node.text} must lie between {low:g} and {high:g}.")
    inner = inner or [
        _quantile(over, (k + 1) / (count + 1), sum(totals), min(units), low, high)
        for k in range(count)
    ]
    knots = (low, *inner, high)
    if len(set(knots)) < len(knots):
        raise NotIdentifiedError(
            f"{node.text} is not identified: the covariate has too few different values, so knots "
            "coincide. Lower df, or place them with knots=[...]."
        )
    return knots


def _extent(x: np.ndarray, weights: np.ndarray) -> tuple[float, ...]:
    return float(x.min()), float(x.max()), float(weights.sum()), float(weights.min())


def _quantile(
    over: Over, share: float, total: float, unit: float, low: float, high: float
) -> float:
    """R's default quantile, with each `unit` of weight as one row."""
    rank, fraction = divmod((total / unit - 1) * share, 1)
    below, above = (_value_at(over, (rank + k) * unit, low, high) for k in (1, 2))
    return below + fraction * (above - below)


def _value_at(over: Over, weight: float, low: float, high: float) -> float:
    """The least value with `weight` at or below it, by zooming in on histograms: exact, and no
    rows leave their partition."""
    while low < high:
        below, masses, lows, highs = zip(*over(partial(_histogram, low, high)), strict=True)
        mass = np.sum(masses, axis=0)
        filled = np.flatnonzero(mass)
        reached = np.searchsorted(sum(below) + np.cumsum(mass[filled]), weight * (1 - 1e-12))
        at = filled[min(int(reached), len(filled) - 1)]
        low, high = float(min(x[at] for x in lows)), float(max(x[at] for x in highs))
    return low


def _histogram(low: float, high: float, x: np.ndarray, weights: np.ndarray) -> tuple[Any, ...]:
    inside = (low <= x) & (x <= high)
    values = x[inside]
    bins = ((values - low) / (high - low) * (_BINS - 1)).astype(np.intp)
    lows, highs = np.full(_BINS, np.inf), np.full(_BINS, -np.inf)
    np.minimum.at(lows, bins, values)
    np.maximum.at(highs, bins, values)
    return weights[x < low].sum(), np.bincount(bins, weights[inside], _BINS), lows, highs
