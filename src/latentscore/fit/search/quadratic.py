"""Promising DIF patterns, found in a quadratic approximation around one exact fit."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from latentscore.engine.kernels.subsets import Groups, Work, descend
from latentscore.fit.search.candidates import Effect
from latentscore.fit.search.evidence import Profile
from latentscore.fit.search.penalties import total_penalty

_OPERATIONS = 4e9  # for one round of restarts
_PIVOTS_AT_ONCE = 96


class Proposal(NamedTuple):
    criterion: float  # up to a constant
    chosen: np.ndarray  # for each effect
    estimates: np.ndarray  # for each candidate parameter


class _State(NamedTuple):
    matrix: np.ndarray
    chosen: np.ndarray


def _bordered(
    gradient: np.ndarray, information: np.ndarray, values: np.ndarray, ridge: np.ndarray
) -> np.ndarray:
    size = len(gradient)
    matrix = np.zeros((size + 1, size + 1))
    matrix[:size, :size] = information + ridge
    matrix[size, :size] = matrix[:size, size] = gradient + information @ values
    return matrix


class _Descent:
    """From a state to the `start` selection, and on to the nearest local optimum."""

    def __init__(self, groups: Groups) -> None:
        widths, size = np.diff(groups.start[groups.item_start]), groups.start[-1] + 1
        widest, room = widths.max() + 1, _PIVOTS_AT_ONCE + np.diff(groups.start).max()
        floats = (np.zeros(shape) for shape in [(widest, widest), (room, size), room])
        self._groups, self._work = groups, Work(np.zeros(widest, np.int64), *floats)
        item = np.arange(len(widths)).repeat(widths)
        self._is_far = np.pad(item[:, None] != item, (0, 1))

    def __call__(self, state: _State, start: np.ndarray, locked: np.ndarray) -> _State:
        matrix, chosen, wanted = state.matrix.copy(), state.chosen.copy(), start.copy()
        for _ in range(4 * len(chosen)):  # rounding could make moves undo each other for ever
            if n := descend(matrix, chosen, wanted, locked, self._groups, self._work):
                rows = self._work.owed[:n]
                lost = (rows.T * self._work.inverses[:n]) @ rows
                np.subtract(matrix, lost, out=matrix, where=self._is_far)
            if (chosen == wanted).all():
                break
        return _State(matrix, chosen)


def stepwise(
    profile: Profile, values: np.ndarray, groups: Groups, start: np.ndarray, locked: np.ndarray
) -> np.ndarray:
    """The groups at the local optimum that is nearest to `start`."""
    ridge = np.diag(1e-7 * np.abs(np.diagonal(profile.information)) + 1e-7)
    matrix = _bordered(profile.gradient, profile.information, values, ridge)
    return _Descent(groups)(_State(matrix, np.zeros_like(start)), start, locked).chosen


class Quadratic:
    """The log-likelihood in the candidate parameters, with all others profiled out."""

    def __init__(
        self,
        gradient: np.ndarray,
        information: np.ndarray,
        values: np.ndarray,
        ridge: np.ndarray,
        effects: Sequence[Effect],
        groups: Groups,
    ) -> None:
        self._matrix = _bordered(gradient, information, values, ridge)
        self._groups, self._descend = groups, _Descent(groups)
        self._on_intercept = np.array([not effect.on_loading for effect in effects])
        terms = dict.fromkeys(effect.term for effect in effects)
        self._has_term = [
            np.array([term.factors <= e.term.factors for e in effects]) for term in terms
        ]
        self._in_term = [
            np.array([e.term.factors <= term.factors for e in effects]) for term in terms
        ]
        self._found: dict[bytes, Proposal] = {}

    def proposals(
        self, current: np.ndarray, locked: np.ndarray, is_identified: Callable[[np.ndarray], bool]
    ) -> list[Proposal]:
        """Identified local optima, best first. `locked` effects stay as they are in `current`."""
        self._locked, self._is_identified = locked, is_identified
        empty = _State(self._matrix, np.zeros(len(current), bool))
        best = self._descend(empty, current, locked)
        n_restarts = int(_OPERATIONS / len(self._matrix) ** 3 * 4)
        if n_restarts:
            # Stepping up from no DIF can end in a mirror image, in which the anchors look biased.
            # Stepping down from DIF everywhere but on one item reaches each rival set of anchors.
            everywhere = self._descend(
                empty, self._on_intercept | current & locked, np.ones_like(locked)
            )
            for anchor in self._spread_of_items(everywhere, n_restarts):
                best = self._better(
                    best, self._restart(everywhere, everywhere.chosen & ~anchor, anchor)
                )
            for _ in range(3):
                base = best
                for start, held in self._neighbours(base, everywhere, n_restarts):
                    best = self._better(best, self._restart(base, start, held))
                if best is base:
                    break
        self._better(best, best)
        identified = [proposal for proposal in self._found.values() if proposal.criterion < np.inf]
        return sorted(identified, key=lambda proposal: proposal.criterion)

    def _neighbours(
        self, base: _State, everywhere: _State, n_restarts: int
    ) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Other anchors for one term at a time, and each item with DIF made an anchor."""
        n_each = max(2, n_restarts // 2)
        for has_term, in_term in zip(self._has_term, self._in_term, strict=True):
            start = base.chosen | in_term & self._on_intercept
            for anchor in self._spread_of_items(everywhere, n_each, has_term & base.chosen):
                yield start & ~(anchor & has_term), anchor & has_term
        for anchor in self._spread_of_items(everywhere, 4 * n_restarts, base.chosen):
            yield base.chosen & ~anchor, anchor

    def _spread_of_items(
        self, everywhere: _State, n: int, among: np.ndarray | None = None
    ) -> list[np.ndarray]:
        """Up to n items, as masks of their effects, from the lowest shifts to the highest."""
        groups = self._groups
        among = self._on_intercept if among is None else among & self._on_intercept
        shifts = np.bincount(groups.item[among], everywhere.matrix[groups.start[:-1][among], -1])
        items = np.unique(groups.item[among])
        if len(items) > n:
            places = ((np.arange(n) + 0.5) / n * len(items)).astype(int)
            items = items[np.argsort(shifts[items])[np.union1d(places, len(items) - 1 - places)]]
        return [groups.item == item for item in items]

    def _restart(self, state: _State, start: np.ndarray, held: np.ndarray) -> _State:
        start = np.where(self._locked, state.chosen, start)
        state = self._descend(state, start, held | self._locked)
        freed = self._descend(state, state.chosen, self._locked)
        return freed if np.isfinite(self._record(freed)) else state

    def _better(self, incumbent: _State, rival: _State) -> _State:
        return rival if self._record(rival) < self._record(incumbent) - 1e-6 else incumbent

    def _record(self, state: _State) -> float:
        key = state.chosen.tobytes()
        if key not in self._found:
            criterion = state.matrix[-1, -1] + total_penalty(self._groups, state.chosen)
            if not self._is_identified(state.chosen):
                criterion = np.inf
            estimates = state.matrix[:-1, -1] * np.repeat(state.chosen, np.diff(self._groups.start))
            self._found[key] = Proposal(criterion, state.chosen, estimates)
        return self._found[key].criterion
