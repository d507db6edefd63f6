"""Samejima's graded response model."""

import numpy as np

from latentscore.model.families.base import Family, Item, Tally
from latentscore.model.families.form import Answer, Form, steps_form


class Graded(Family):
    """logit P(answer ≥ k) = intercept_k + loadings · θ.

    The difference of two logistic curves factors into "passed threshold k", "failed threshold
    k + 1" and a term free of θ, so each threshold is a binary part.
    """

    def form(self, item: Item) -> Form:
        categories = [k for k, is_used in enumerate(item.used) if is_used][1:]
        n = len(categories)
        answers = [Answer((0,))]
        for category in range(1, len(item.used)):
            step = sum(k < category for k in categories)
            passed = ((step, 1.0),)
            if not item.used[category]:  # an interval of no width, at the threshold
                answers.append(Answer((step, step), passed))
            elif step == n - 1:
                answers.append(Answer((step,), passed))
            else:
                answers.append(Answer((step, step + 1), passed, gap=(step, step + 1)))
        return steps_form(len(item.dimensions), categories, answers)

    def starting_intercepts(self, item: Item, tally: Tally) -> np.ndarray:
        counts = tally.counts[np.array(item.used)] + 0.5
        below = counts.cumsum()[:-1]
        return 1.2 * np.log((counts.sum() - below) / below)
