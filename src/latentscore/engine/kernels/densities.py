"""Log normalisers of the parts, and their derivatives, on a vector of nodes."""

import math

import numpy as np

from latentscore.compiled.decorators import inlined
from latentscore.compiled.simd import Vector, exp, load, log, maximum, splat, store, where_less
from latentscore.model.families import Density

CATEGORICAL, NORMAL, POISSON = map(int, (Density.CATEGORICAL, Density.NORMAL, Density.POISSON))
_EXACT_TERMS = 30.0
_LOG_TWO_PI = math.log(2 * math.pi)


@inlined
def softmax(table: np.ndarray, first: int, end: int, v: int) -> Vector:
    """Turn predictors first..end into probabilities, in place; return the log normaliser."""
    zero = splat(0.0)
    if end - first == 1:
        predictor = load(table, first, v)
        small = exp(-maximum(predictor, -predictor))
        store(where_less(predictor, zero, small, splat(1.0)) / (1.0 + small), table, first, v)
        return maximum(predictor, zero) + log(1.0 + small)
    peak = zero
    for k in range(first, end):
        peak = maximum(peak, load(table, k, v))
    denominator = exp(-peak)
    for k in range(first, end):
        term = exp(load(table, k, v) - peak)
        store(term, table, k, v)
        denominator += term
    inverse = 1.0 / denominator
    for k in range(first, end):
        store(load(table, k, v) * inverse, table, k, v)
    return peak + log(denominator)


@inlined
def numeric(
    density: int, answer: Vector, predictor: Vector, log_spread: Vector
) -> tuple[Vector, Vector, Vector, Vector, Vector, Vector]:
    """−log density without `numeric_constant`, and its derivatives.

    Those are: the first in the predictor; the first in the log of the residual variance or the
    dispersion; the second in the predictor; that one's expectation; and Warm's J.
    """
    zero = splat(0.0)
    if density == NORMAL:
        precision = exp(-log_spread)
        slope = (predictor - answer) * precision
        half_square = 0.5 * slope * (predictor - answer)
        return half_square + 0.5 * log_spread, slope, 0.5 - half_square, precision, precision, zero
    rate = exp(predictor)
    if density == POISSON:
        return rate - answer * predictor, rate - answer, zero, rate, rate, rate
    size = exp(-log_spread)
    rest = size / (size + rate)
    fisher, surprise = rate * rest, -log(rest)
    loss, slope = (answer + size) * surprise - answer * predictor, fisher - answer * rest
    second = fisher * (answer + size) / (size + rate)
    return loss, slope, fisher + answer * (1.0 - rest) - size * surprise, second, fisher, fisher


@inlined
def numeric_constant(density: int, answer: float, log_spread: float) -> tuple[float, float, float]:
    """The part of −log density that is free of θ, and two derivatives in `log_spread`."""
    if density == NORMAL:
        return 0.5 * _LOG_TWO_PI, 0.0, 0.0
    if density == POISSON:
        return math.lgamma(answer + 1.0), 0.0, 0.0
    value, first, second = _rising(answer, log_spread)
    return math.lgamma(answer + 1.0) - value, -first, -second


@inlined
def _rising(count: float, log_dispersion: float) -> tuple[float, float, float]:
    """Σ log(1 + k × dispersion) over k below the count, and its two derivatives.

    Past the first terms the sum is an integral, by Euler and Maclaurin.
    """
    dispersion, value, first, second = math.exp(log_dispersion), 0.0, 0.0, 0.0
    for k in range(1, int(min(count, _EXACT_TERMS))):
        share = k * dispersion / (1.0 + k * dispersion)
        value, first = value + math.log1p(k * dispersion), first + share
        second += share * (1.0 - share)
    if count > _EXACT_TERMS:
        for end, sign in ((count - 0.5, 1.0), (_EXACT_TERMS - 0.5, -1.0)):
            logged, rest = math.log1p(end * dispersion), 1.0 / (1.0 + end * dispersion)
            bend = dispersion * rest / 24
            value += sign * ((end + 1.0 / dispersion) * logged - end - bend)
            first += sign * (end - logged / dispersion - bend * rest)
            second += sign * (logged / dispersion - end * rest - bend * rest * (2.0 * rest - 1.0))
    return value, first, second
