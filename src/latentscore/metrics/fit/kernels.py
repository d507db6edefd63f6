"""The inner loops of item fit, which visit every answer."""

from typing import NamedTuple

import numpy as np

from latentscore.compiled.decorators import kernel
from latentscore.compiled.simd import leave_loops_as_written, load, splat, store

# Where each posterior mean lies. Five terms of infit and outfit come first. From SCALE on they are
# what the other answers predict, times SCALE: θ, then the chances of all categories but the first,
# or a numeric answer's mean and mean square.
SCALE, THETA, PREDICTED = 5, 6, 7


class Answers(NamedTuple):
    """The answers to a batch of items, as (items, respondents); short rows are padded."""

    who: np.ndarray  # positions among the people of a block
    values: np.ndarray
    is_real: np.ndarray


class People(NamedTuple):
    counts: np.ndarray
    weights: np.ndarray  # (people, 2): for a total, and for its variance
    clusters: np.ndarray  # all 0 without any
    design: np.ndarray


class Contrasts(NamedTuple):
    """How a batch of like items is tested: by groups, then DIF effects, then categories."""

    points: np.ndarray  # of each category, from 0; empty for a numeric item
    cuts: np.ndarray  # (items, groups - 1)
    columns: np.ndarray  # of the design, with estimated DIF
    on_loading: np.ndarray  # for each of those


class Sums(NamedTuple):
    """Over each item's respondents."""

    mean_squares: np.ndarray  # (items, 7)
    groups: np.ndarray  # (items, 3, groups): weight, and the variance and variance × θ, weighted
    residuals: np.ndarray  # (items, clusters, contrasts)
    covariances: np.ndarray  # (items, 1 or 2 kinds of weights, contrasts, contrasts): upper halves


@kernel
def find_windows(posterior: np.ndarray, windows: np.ndarray) -> None:
    """Each person's first and last node with any mass, widened to whole runs of four."""
    for p in range(len(posterior)):
        low, high = 0, posterior.shape[1] - 1
        while low < high and posterior[p, low] == 0:
            low += 1
        while low < high and posterior[p, high] == 0:
            high -= 1
        windows[p, 0], windows[p, 1] = low - low % 4, high + 1


@kernel
def grid_means(
    table: np.ndarray,
    posterior: np.ndarray,
    windows: np.ndarray,
    answers: Answers,
    means: np.ndarray,
) -> None:
    """From (items, answers × vectors of functions, nodes, LANES) and (people, nodes)."""
    leave_loops_as_written()
    for i in range(means.shape[0]):
        for p in range(means.shape[1]):
            who, k = answers.who[i, p], int(answers.values[i, p])
            for v in range(means.shape[2]):
                # Sums that do not wait for each other; a grid's size is a multiple of LANES.
                a = b = c = d = splat(0.0)
                row = k * means.shape[2] + v
                for q in range(windows[who, 0], windows[who, 1], 4):
                    a = a + splat(posterior[who, q]) * load(table, i, row, q)
                    b = b + splat(posterior[who, q + 1]) * load(table, i, row, q + 1)
                    c = c + splat(posterior[who, q + 2]) * load(table, i, row, q + 2)
                    d = d + splat(posterior[who, q + 3]) * load(table, i, row, q + 3)
                store(a + b + (c + d), means, i, p, v)


@kernel
def add_answers(
    means: np.ndarray,
    answers: Answers,
    people: People,
    contrasts: Contrasts,
    work: np.ndarray,
    sums: Sums,
) -> None:
    """Add to the sums; `work` has room for an answer's value in each contrast."""
    leave_loops_as_written()
    points, cuts, columns = contrasts.points, contrasts.cuts, contrasts.columns
    mean_squares, groups = sums.mean_squares, sums.groups
    residuals, covariances = sums.residuals, sums.covariances
    n_groups, size = groups.shape[2], len(work)
    first = n_groups + len(columns)  # of the categories
    for i in range(means.shape[0]):
        for p in range(means.shape[1]):
            if not answers.is_real[i, p]:
                continue
            who, answer = answers.who[i, p], answers.values[i, p]
            weight, cluster = people.weights[who, 0], people.clusters[who]
            mean_squares[i, 0] += people.counts[who]
            mean_squares[i, 1] += weight
            for f in range(SCALE):
                mean_squares[i, 2 + f] += people.weights[who, int(f > 2)] * means[i, p, f]

            unit, mean, square, given = 1 / means[i, p, SCALE], 0.0, 0.0, answer
            if len(points):
                given = points[int(answer)]
            else:
                mean, square = means[i, p, PREDICTED] * unit, means[i, p, PREDICTED + 1] * unit
            for k in range(1, len(points)):
                work[first + k - 1] = chance = means[i, p, PREDICTED + k - 1] * unit
                mean, square = mean + chance * points[k], square + chance * points[k] * points[k]
                residuals[i, cluster, first + k - 1] += weight * ((answer == k) - chance)
            theta, variance, group = means[i, p, THETA] * unit, square - mean * mean, 0
            for g in range(n_groups - 1):
                group += theta > cuts[i, g]
            groups[i, 0, group] += weight
            groups[i, 1, group] += weight * variance
            groups[i, 2, group] += weight * variance * theta
            for e in range(len(columns)):
                effect = people.design[who, columns[e]] * (
                    theta if contrasts.on_loading[e] else 1.0
                )
                work[n_groups + e] = effect
                residuals[i, cluster, n_groups + e] += weight * effect * (given - mean)
            residuals[i, cluster, group] += weight * (given - mean)

            for kind in range(covariances.shape[1]):
                by = people.weights[who, kind]
                for place in range(n_groups - 1, first):  # of the groups, only the person's own
                    a, left = (group, by) if place < n_groups else (place, by * work[place])
                    covariances[i, kind, a, a] += left * variance * (1.0 if a == group else work[a])
                    for b in range(place + 1, first):
                        covariances[i, kind, a, b] += left * variance * work[b]
                    for b in range(first, size):
                        apart = points[b - first + 1] - mean
                        covariances[i, kind, a, b] += left * work[b] * apart
                for a in range(first, size):
                    for b in range(a, size):
                        covariances[i, kind, a, b] += by * work[a] * ((a == b) - work[b])
