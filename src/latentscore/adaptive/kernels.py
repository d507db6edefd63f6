"""The two inner loops of an adaptive test."""

from typing import NamedTuple

import numpy as np

from latentscore.compiled.decorators import kernel


class Merits(NamedTuple):
    """A person's merit of an item is `lows` + share × `rises`, in the person's row."""

    rows: np.ndarray  # (people,)
    shares: np.ndarray  # (people,)
    order: np.ndarray  # (rows, items): falling by the highest merit that the row allows
    lows: np.ndarray  # (rows, items)
    rises: np.ndarray

    @classmethod
    def exactly(cls, values: np.ndarray) -> "Merits":
        """From each person's own, with shape (people, items)."""
        n, values = len(values), values.astype(np.float32)
        order = np.argsort(-values, axis=1).astype(np.int32)
        return cls(np.arange(n), np.zeros(n), order, values, np.zeros_like(values))


class Allowed(NamedTuple):
    people: np.ndarray  # their rows in `is_left`
    is_left: np.ndarray  # (everyone, items)
    is_open: np.ndarray  # (people, areas)
    area: np.ndarray  # (items,)
    overuse: np.ndarray  # (items,): above 0 for those that are a last resort


@kernel
def pick(
    merits: Merits,
    allowed: Allowed,
    luck: np.ndarray,
    best: np.ndarray,
    heights: np.ndarray,
    chosen: np.ndarray,
) -> None:
    """For each person, one of the `len(best)` best allowed items; `luck` lies in [0, 1)."""
    size = len(best)
    for p in range(len(chosen)):
        row, found, least_overuse = merits.rows[p], 0, np.inf
        for rank in range(merits.order.shape[1]):
            j = merits.order[row, rank]
            if not (allowed.is_left[allowed.people[p], j] and allowed.is_open[p, allowed.area[j]]):
                continue
            if allowed.overuse[j] > 0:
                if allowed.overuse[j] < least_overuse:
                    chosen[p], least_overuse = j, allowed.overuse[j]
                continue
            low, rise = merits.lows[row, j], merits.rises[row, j]
            if found == size and low + max(rise, 0.0) <= heights[size - 1]:
                break
            merit, at = low + merits.shares[p] * rise, found
            while at > 0 and heights[at - 1] < merit:
                if at < size:
                    best[at], heights[at] = best[at - 1], heights[at - 1]
                at -= 1
            if at < size:
                best[at], heights[at] = j, merit
                found = min(found + 1, size)
        if found:
            chosen[p] = best[int(luck[p] * found)]


@kernel
def update(
    densities: np.ndarray,
    people: np.ndarray,
    likelihoods: np.ndarray,
    rows: np.ndarray,
    theta: np.ndarray,
    moments: np.ndarray,
) -> None:
    """Multiply each person's density by a row of `likelihoods`, and find its mass, mean and SD."""
    for p in range(len(people)):
        person, row, mass, first, second = people[p], rows[p], 0.0, 0.0, 0.0
        factor, centre = 1 / moments[person, 0], moments[person, 1]
        for q in range(len(theta)):
            density = densities[person, q] * likelihoods[row, q] * factor
            densities[person, q], apart = density, theta[q] - centre
            mass += density
            first += density * apart
            second += density * apart * apart
        first /= mass
        moments[person, 0], moments[person, 1] = mass, centre + first
        moments[person, 2] = np.sqrt(max(second / mass - first * first, 0.0))
