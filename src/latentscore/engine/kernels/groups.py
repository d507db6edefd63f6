"""The integral over each group's random effects, given its rows' likelihoods on an even grid.

A row's θ is normal around a = mean + slopes · z, where z is its group's and standard normal. The
row's *message* is ∫ likelihood(θ) N(θ; a, SD²) dθ. Gauss-Hermite nodes for z are centred on the
mode of the messages' product. Until the mode is found lanes are values of θ, and then values of z.
"""

import math
from typing import NamedTuple

import numpy as np

from latentscore.compiled.decorators import inlined, kernel
from latentscore.compiled.simd import (
    LANES,
    Vector,
    add_to,
    any_above,
    exp,
    largest,
    leave_loops_as_written,
    load,
    log,
    maximum,
    splat,
    store,
    total,
)

# A row's posterior moments. With e = θ − a, those from `BY_EFFECT` on are E(e z).
MEAN, VARIANCE, PRECISION_GIVEN_Z, RESIDUAL, SQUARED_RESIDUAL, BY_EFFECT = range(6)
_LOG_ROOT_TWO_PI = 0.5 * math.log(2 * math.pi)
_NEGLIGIBLE = 22.0  # log units below the peak
_FARTHEST = 24.0  # residual SDs; beyond it a density would leave the range of `exp`
_MOST_STEPS, _NEAR_ENOUGH = 100, 1e-2
_STEPS = np.arange(LANES, dtype=float)[None]


class Members(NamedTuple):
    order: np.ndarray  # the rows, group by group
    starts: np.ndarray  # (groups + 1,), in `order`
    means: np.ndarray  # (rows,)
    sds: np.ndarray
    slopes: np.ndarray  # (rows, effects)
    log_likelihoods: np.ndarray  # (rows, θ nodes)


class GroupNodes(NamedTuple):
    theta: np.ndarray  # (θ nodes)
    spacing: float
    points: np.ndarray  # (effects, z nodes)
    log_weights: np.ndarray  # (z nodes)
    radius: float  # of the farthest point


class GroupWork(NamedTuple):
    z: np.ndarray  # (effects, z nodes)
    messages: np.ndarray  # (rows of a group, z nodes)
    windows: np.ndarray  # (rows of a group, 2): the vectors of θ nodes that matter
    mass: np.ndarray  # (θ nodes one by one, LANES z nodes)
    by_effect: np.ndarray  # (effects, LANES)
    gradient: np.ndarray  # (effects,)
    step: np.ndarray
    precision: np.ndarray  # (effects, effects)


class GroupOutput(NamedTuple):
    loglik: np.ndarray  # (groups,)
    modes: np.ndarray  # (groups, effects): z = mode + point · root
    roots: np.ndarray  # (groups, effects, effects)
    shares: np.ndarray  # (groups, z nodes): the posterior
    log_posteriors: np.ndarray  # (rows, θ nodes), up to a constant
    moments: np.ndarray  # (rows, BY_EFFECT + effects)


@kernel
def integrate_groups(rows: Members, rule: GroupNodes, work: GroupWork, out: GroupOutput) -> None:
    """`modes` and `roots` must be zeroed."""
    leave_loops_as_written()
    for g in range(len(out.loglik)):
        members = rows.order[rows.starts[g] : rows.starts[g + 1]]
        _find_mode(members, rows, rule, out.modes[g], out.roots[g], work, out.moments)
        constant = _place_nodes(out.modes[g], out.roots[g], rule, work.z, out.shares[g])
        for i in range(len(members)):
            constant += _send_message(i, members[i], g, rows, rule, work, out)
        out.loglik[g] = constant + _normalise(out.shares[g])
        for i in range(len(members)):
            _receive(i, members[i], g, rows, rule, work, out)


@inlined
def _log_joint(row: int, v: int, a: float, rows: Members, rule: GroupNodes) -> Vector:
    apart = (load(rule.theta, v) - a) * (1.0 / rows.sds[row])
    return load(rows.log_likelihoods, row, v) - 0.5 * apart * apart


@inlined
def _peak(row: int, a: float, rows: Members, rule: GroupNodes) -> float:
    peaks = splat(-math.inf)
    for v in range(len(rule.theta)):
        peaks = maximum(peaks, _log_joint(row, v, a, rows, rule))
    return largest(peaks)


@inlined
def _centre(row: int, z: np.ndarray, rows: Members) -> float:
    a = rows.means[row]
    for k in range(len(z)):
        a += rows.slopes[row, k] * z[k]
    return a


@inlined
def _find_mode(
    members: np.ndarray,
    rows: Members,
    rule: GroupNodes,
    z: np.ndarray,
    root: np.ndarray,
    work: GroupWork,
    moments: np.ndarray,
) -> None:
    """Newton steps, halved until they rise; the messages are log-concave."""
    size, best, step = len(z), -math.inf, work.step
    for turn in range(_MOST_STEPS):
        height = _expand(members, rows, rule, z, work, moments)
        if turn and height < best:
            for k in range(size):
                step[k] *= 0.5
                z[k] -= step[k]
            continue
        best, decrement = height, 0.0
        _inverse_factor(work.precision, root)
        for k in range(size):
            step[k] = 0.0
        for j in range(size):
            whitened = 0.0
            for k in range(j + 1):
                whitened += root[j, k] * work.gradient[k]
            decrement += whitened * whitened
            for k in range(j + 1):
                step[k] += root[j, k] * whitened
        for k in range(size):
            z[k] += step[k]
        if not decrement > _NEAR_ENOUGH:
            return


@inlined
def _expand(
    members: np.ndarray,
    rows: Members,
    rule: GroupNodes,
    z: np.ndarray,
    work: GroupWork,
    moments: np.ndarray,
) -> float:
    """The log posterior of z, its gradient, and the lower half of minus its Hessian."""
    size, height = len(z), 0.0
    for j in range(size):
        height -= 0.5 * z[j] * z[j]
        work.gradient[j] = -z[j]
        for k in range(j + 1):
            work.precision[j, k] = 1.0 * (j == k)
    for row in members:
        a = _centre(row, z, rows)
        peak, zeroth, first, second = _peak(row, a, rows, rule), splat(0.0), splat(0.0), splat(0.0)
        for v in range(len(rule.theta)):
            logs = _log_joint(row, v, a, rows, rule) - peak
            if any_above(logs, -_NEGLIGIBLE):
                mass, apart = exp(logs), load(rule.theta, v) - a
                zeroth += mass
                first += mass * apart
                second += mass * apart * apart
        integral, prior_precision = total(zeroth), 1.0 / (rows.sds[row] * rows.sds[row])
        shift = total(first) / integral
        variance = total(second) / integral - shift * shift
        moments[row, PRECISION_GIVEN_Z] = 1.0 / (abs(variance) + 1e-14)
        bend = prior_precision * (1.0 - variance * prior_precision)
        height += peak + math.log(integral)
        for j in range(size):
            work.gradient[j] += shift * prior_precision * rows.slopes[row, j]
            for k in range(j + 1 if bend > 0 else 0):
                work.precision[j, k] += bend * rows.slopes[row, j] * rows.slopes[row, k]
    return height


@inlined
def _inverse_factor(matrix: np.ndarray, inverse: np.ndarray) -> None:
    """Overwrite the matrix with its Cholesky factor, and fill that factor's inverse."""
    for i in range(len(matrix)):
        for j in range(i + 1):
            rest = matrix[i, j]
            for k in range(j):
                rest -= matrix[i, k] * matrix[j, k]
            matrix[i, j] = rest / matrix[j, j] if j < i else math.sqrt(rest)
        inverse[i, i] = 1.0 / matrix[i, i]
        for j in range(i):
            summed = 0.0
            for k in range(j, i):
                summed += matrix[i, k] * inverse[k, j]
            inverse[i, j] = -summed * inverse[i, i]


@inlined
def _place_nodes(
    mode: np.ndarray, root: np.ndarray, rule: GroupNodes, z: np.ndarray, logs: np.ndarray
) -> float:
    """Fill z, and the log of weight × prior there, apart from the constant that is returned."""
    size, constant = len(mode), 0.0
    for q in range(len(logs)):
        summed = load(rule.log_weights, q)
        for k in range(size):
            value = splat(mode[k])
            for j in range(k, size):
                value += root[j, k] * load(rule.points, j, q)
            store(value, z, k, q)
            summed -= 0.5 * value * value
        store(summed, logs, q)
    for k in range(size):
        constant += math.log(root[k, k]) - _LOG_ROOT_TWO_PI
    return constant


@inlined
def _centres(row: int, q: int, rows: Members, z: np.ndarray) -> Vector:
    a = splat(rows.means[row])
    for k in range(len(z)):
        a += rows.slopes[row, k] * load(z, k, q)
    return a


@inlined
def _run_of_nodes(distance: Vector, stride: float) -> tuple[Vector, Vector, Vector]:
    """exp(−(t + j × stride)² / 2) is first × ratio^j × exp(−(j × stride)² / 2).

    So eight nodes of θ, the first of them t residual SDs from a, cost two exponentials.
    """
    t = -maximum(-maximum(distance, splat(-_FARTHEST)), splat(-_FARTHEST))
    return t, exp(-0.5 * t * t), exp(-stride * t)


@inlined
def _window(row: int, g: int, rows: Members, rule: GroupNodes, out: GroupOutput) -> tuple[int, int]:
    """θ rises with a, so the lowest and the highest a bound the vectors that any of them needs."""
    size, variance = out.modes.shape[1], 0.0
    for j in range(size):
        along = 0.0
        for k in range(j + 1):
            along += out.roots[g, j, k] * rows.slopes[row, k]
        variance += along * along
    centre, reach = _centre(row, out.modes[g], rows), rule.radius * math.sqrt(variance)
    low, high = 0, len(rule.theta) - 1
    least = _peak(row, centre - reach, rows, rule) - _NEGLIGIBLE
    while low < high and not any_above(_log_joint(row, low, centre - reach, rows, rule), least):
        low += 1
    least = _peak(row, centre + reach, rows, rule) - _NEGLIGIBLE
    while low < high and not any_above(_log_joint(row, high, centre + reach, rows, rule), least):
        high -= 1
    return low, high + 1


@inlined
def _send_message(
    i: int, row: int, g: int, rows: Members, rule: GroupNodes, work: GroupWork, out: GroupOutput
) -> float:
    """Add the log message to the group's sums, apart from the constant that is returned."""
    low, high = _window(row, g, rows, rule, out)
    work.windows[i, 0], work.windows[i, 1] = low, high
    inverse_sd, peaks = 1.0 / rows.sds[row], splat(-math.inf)
    stride, terms = rule.spacing * inverse_sd, out.log_posteriors[row]
    for v in range(low, high):
        peaks = maximum(peaks, load(rows.log_likelihoods, row, v))
    peak, offsets = largest(peaks), stride * load(_STEPS, 0)
    for v in range(low, high):
        logs = load(rows.log_likelihoods, row, v) - peak - 0.5 * offsets * offsets
        store(exp(logs), terms, v)
    for q in range(len(rule.log_weights)):
        a, message = _centres(row, q, rows, work.z), splat(0.0)
        for v in range(low, high):
            _, first, ratio = _run_of_nodes((rule.theta[v, 0] - a) * inverse_sd, stride)
            c, square = terms[v], ratio * ratio
            lower = c[0] + c[1] * ratio + square * (c[2] + c[3] * ratio)
            upper = c[4] + c[5] * ratio + square * (c[6] + c[7] * ratio)
            message += first * (lower + square * square * upper)
        store(message, work.messages, i, q)
        add_to(log(message), out.shares, g, q)
    return peak + math.log(stride) - _LOG_ROOT_TWO_PI


@inlined
def _normalise(logs: np.ndarray) -> float:
    """Turn logarithms into shares, and return the log of their sum."""
    peaks, masses = splat(-math.inf), splat(0.0)
    for q in range(len(logs)):
        peaks = maximum(peaks, load(logs, q))
    peak = largest(peaks)
    for q in range(len(logs)):
        store(exp(load(logs, q) - peak), logs, q)
        masses += load(logs, q)
    integral = total(masses)
    for q in range(len(logs)):
        store(load(logs, q) * (1.0 / integral), logs, q)
    return peak + math.log(integral)


@inlined
def _receive(
    i: int, row: int, g: int, rows: Members, rule: GroupNodes, work: GroupWork, out: GroupOutput
) -> None:
    """The row's posterior over θ, and its moments, given all rows of its group."""
    low, high, sd, size = work.windows[i, 0], work.windows[i, 1], rows.sds[row], len(work.z)
    inverse_sd, centre = 1.0 / sd, _centre(row, out.modes[g], rows)
    stride, terms, mass = rule.spacing * inverse_sd, out.log_posteriors[row], work.mass
    residuals, excess = splat(0.0), splat(0.0)  # the latter is (θ − centre)² − e²
    for q in range(len(rule.log_weights)):
        a, share = _centres(row, q, rows, work.z), load(out.shares, g, q)
        scale, residual = share / load(work.messages, i, q), splat(0.0)
        for v in range(low, high):
            t, first, ratio = _run_of_nodes((rule.theta[v, 0] - a) * inverse_sd, stride)
            residual += _add_run(v, scale * first, ratio, t, stride, terms, mass)
        residual = residual * sd
        residuals += residual
        excess += (a - centre) * (2.0 * residual + share * (a - centre))
        for k in range(size):
            add_to(residual * load(work.z, k, q), work.by_effect, k)
    first, second = splat(0.0), splat(0.0)
    for v in range(len(rule.theta)):
        if not low <= v < high:
            store(splat(-1e30), terms, v)
            continue
        for j in range(LANES):
            terms[v, j] = total(load(mass, v * LANES + j))
            store(splat(0.0), mass, v * LANES + j)
        density, apart = load(terms, v), load(rule.theta, v) - centre
        first += density * apart
        second += density * apart * apart
        store(log(density + 1e-300), terms, v)
    moments, shift, square = out.moments[row], total(first), total(second)
    moments[MEAN], moments[VARIANCE] = centre + shift, square - shift * shift
    moments[RESIDUAL], moments[SQUARED_RESIDUAL] = total(residuals), square - total(excess)
    for k in range(size):
        moments[BY_EFFECT + k] = total(load(work.by_effect, k))
        store(splat(0.0), work.by_effect, k)


@inlined
def _add_run(
    v: int,
    power: Vector,
    ratio: Vector,
    t: Vector,
    stride: float,
    terms: np.ndarray,
    mass: np.ndarray,
) -> Vector:
    """Add the joint mass of eight nodes of θ and of z; return Σ mass × e, in residual SDs."""
    summed = splat(0.0)
    for j in range(LANES):
        joint = power * terms[v, j]
        add_to(joint, mass, v * LANES + j)
        summed += joint * (t + j * stride)
        power = power * ratio
    return summed
