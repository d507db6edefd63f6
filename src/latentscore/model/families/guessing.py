"""Binary items whose curve has a floor (Birnbaum's 3PL), and a ceiling too (Barton and Lord's)."""

from itertools import product
from typing import ClassVar

import numpy as np
from scipy.special import expit, logit

from latentscore.model.families.base import Family, Item, Tally
from latentscore.model.families.form import Form, hidden_states
from latentscore.model.families.own import LOGIT, OwnParameter

GUESSING = OwnParameter("guessing", LOGIT, logit(0.2), (-9, 2), neutral=0, prior=(logit(0.2), 0.5))
UPPER = OwnParameter("upper", LOGIT, logit(0.95), (0, 9), neutral=1, prior=(logit(0.95), 0.75))


class Guessing(Family):
    """P(1) = guessing + (1 − guessing) × logistic(intercept + loadings · θ)."""

    own: ClassVar[tuple[OwnParameter, ...]] = (GUESSING,)

    def form(self, item: Item) -> Form:
        # Whether the person knows the answer, and each asymptote's own event, are independent.
        states = product((0, 1), repeat=1 + len(self.own))
        answer_in = {state: self._answer(state) for state in states}
        return hidden_states(np.ones((1, len(item.dimensions))), np.ones(1), (1,), answer_in)

    def _answer(self, state: tuple[int, ...]) -> int:
        knows, is_lucky = state
        return knows or is_lucky

    def starting_intercepts(self, item: Item, tally: Tally) -> np.ndarray:
        right, floor = (tally.counts[1] + 0.5) / (tally.counts.sum() + 1), expit(GUESSING.start)
        return 1.3 * logit([max((right - floor) / (1 - floor), right / 4)])

    def usual_loading(self, tally: Tally) -> float:
        return 1.3


class GuessingAndSlipping(Guessing):
    """P(1) = guessing + (upper − guessing) × logistic(intercept + loadings · θ)."""

    own = (GUESSING, UPPER)

    def _answer(self, state: tuple[int, ...]) -> int:
        knows, is_lucky, is_careful = state
        return is_careful if knows else is_lucky
