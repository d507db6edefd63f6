"""Tutz's sequential model."""

import numpy as np

from latentscore.model.families.base import Family, Item, Tally
from latentscore.model.families.form import Answer, Form, steps_form


class Sequential(Family):
    """logit P(answer ≥ k | answer ≥ k − 1) = intercept_k + loadings · θ.

    Each step is a binary part, and an answer passes some steps and fails the next.
    """

    allows_threshold_dif = True

    def form(self, item: Item) -> Form:
        categories = [k for k, is_used in enumerate(item.used) if is_used][1:]
        n, answers = len(categories), []
        for category in range(len(item.used)):
            passed = sum(k <= category for k in categories)
            tried = tuple(range(min(passed + 1, n)))
            answers.append(Answer(tried, tuple((step, 1.0) for step in range(passed))))
        return steps_form(len(item.dimensions), categories, answers)

    def starting_intercepts(self, item: Item, tally: Tally) -> np.ndarray:
        counts = tally.counts[np.array(item.used)] + 0.5
        return np.log((counts.sum() - counts.cumsum())[:-1] / counts[:-1])
