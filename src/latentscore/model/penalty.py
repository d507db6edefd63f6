"""What is held against a fit beside its log-likelihood: priors, and limits on its values."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from latentscore.model.constraints import ParameterMap
from latentscore.model.parameters import Combination, ParameterTable


class Prior(NamedTuple):
    """A normal prior on one parameter, or on a combination of the latent distribution's.

    With a `radius` it is a limit: flat around the centre, and normal beyond.
    """

    on: Combination
    centre: float
    sd: float
    radius: float = 0.0
    is_on_log: bool = False
    # Shrinkage that the same data chose is no knowledge, and must not narrow an interval.
    is_chosen: bool = False


class Penalty(NamedTuple):
    """A sum of terms ½ stiffness × excess², in a `ParameterMap`'s free parameters.

    The first terms are on the `singles`; the others are on `combinations` of the first tile. A
    term's excess is how far its quantity lies outside centre ± radius. Past its `strongest` pull,
    a term rises in a straight line.
    """

    singles: np.ndarray
    combinations: np.ndarray
    on_log: np.ndarray  # the numbers of the singles whose logarithm is the quantity
    centre: np.ndarray
    radius: np.ndarray
    stiffness: np.ndarray
    strongest: np.ndarray

    @classmethod
    def of(
        cls, priors: Sequence[Prior], table: ParameterTable, parameters: ParameterMap
    ) -> "Penalty":
        """The priors whose parameters are all free in this table."""
        free = [*parameters.free_of_row.tolist(), -1]
        found = [(p, [free[table.number.get(row, -1)] for row, _ in p.on]) for p in priors]
        found = sorted((f for f in found if min(f[1]) >= 0), key=lambda f: not _is_single(f[0]))
        singles = [at[0] for prior, at in found if _is_single(prior)]
        combinations = np.zeros((len(found) - len(singles), parameters.tiles.records[0]["size"]))
        for weights, (prior, at) in zip(combinations, found[len(singles) :], strict=True):
            weights[at] = [weight for _, weight in prior.on]
        centre, sd, radius, is_on_log = np.reshape([p[1:5] for p, _ in found], (-1, 4)).T
        terms = centre, radius, sd**-2.0, np.full(len(found), np.inf)
        return cls(np.array(singles, int), combinations, np.flatnonzero(is_on_log), *terms)

    def plus(self, other: "Penalty") -> "Penalty":
        n, m = len(self.singles), len(other.singles)
        terms = zip(self[3:], other[3:], strict=True)
        return Penalty(
            np.append(self.singles, other.singles),
            np.vstack([self.combinations, other.combinations]),
            np.append(self.on_log, other.on_log + n),
            *(np.concatenate([own[:n], more[:m], own[n:], more[m:]]) for own, more in terms),
        )

    def at(self, x: np.ndarray) -> "Pull":
        quantities = x[self.singles]
        if len(self.on_log):
            quantities[self.on_log] = np.log(np.maximum(quantities[self.on_log], 1e-300))
        if len(self.combinations):
            quantities = np.append(quantities, self.combinations @ x[: self.combinations.shape[1]])
        offset = quantities - self.centre
        return Pull(self, x, offset - np.maximum(np.minimum(offset, self.radius), -self.radius))


class Pull:
    """A penalty's value and derivatives at one point."""

    def __init__(self, penalty: Penalty, x: np.ndarray, excess: np.ndarray) -> None:
        self._penalty, self._x, self.excess = penalty, x, excess
        self.is_active = bool(excess.any())
        self.value, self.gradient = 0.0, np.zeros(len(x))
        if self.is_active:
            n, force = len(penalty.singles), penalty.stiffness * excess
            force = np.clip(force, -penalty.strongest, penalty.strongest)
            self.value = float(force @ (excess - 0.5 * force / penalty.stiffness))
            self.gradient += np.bincount(penalty.singles, force[:n] * self._slopes(), len(x))
            self.gradient[: penalty.combinations.shape[1]] += force[n:] @ penalty.combinations

    def _slopes(self) -> np.ndarray:
        slopes, on_log = np.ones(len(self._penalty.singles)), self._penalty.on_log
        slopes[on_log] /= self._x[self._penalty.singles[on_log]]
        return slopes

    @property
    def is_overruled(self) -> np.ndarray:
        """For each term, whether the data pull harder than it can."""
        return np.abs(self._penalty.stiffness * self.excess) > self._penalty.strongest

    def curvature(self, parameters: ParameterMap) -> np.ndarray:
        """Half of the second derivatives, in the map's tiles, as the kernels give theirs."""
        penalty, tiles, n = self._penalty, parameters.tiles, len(self._penalty.singles)
        if not self.is_active and penalty.radius.all():
            return np.zeros(tiles.n_entries)
        acts = ((self.excess != 0) | (penalty.radius == 0)) & ~self.is_overruled
        bends = 0.5 * penalty.stiffness * acts
        bends[penalty.on_log] *= np.maximum(1 - self.excess[penalty.on_log], 0.1)
        half = np.zeros(tiles.n_entries)
        np.add.at(half, tiles.diagonal[penalty.singles], bends[:n] * self._slopes() ** 2)
        rooted = penalty.combinations[acts[n:]] * np.sqrt(bends[n:][acts[n:], None])
        half[: rooted.shape[1] ** 2] += (rooted.T @ rooted).ravel()
        return half

    def held_back(self) -> np.ndarray:
        """For each parameter, whether it does much to take some quantity to its limit."""
        penalty, held = self._penalty, np.zeros(len(self._x), bool)
        if self.is_active:
            n, at_limit = len(penalty.singles), (self.excess != 0) & (penalty.radius > 0)
            held[penalty.singles[at_limit[:n]]] = True
            size = penalty.combinations.shape[1]
            for parts in np.abs(penalty.combinations[at_limit[n:]] * self._x[:size]):
                held[:size] |= parts >= 0.5 * parts.max()
        return held


def _is_single(prior: Prior) -> bool:
    return len(prior.on) == 1 and prior.on[0][1] == 1
