"""Bock's nominal response model."""

import numpy as np

from latentscore.model.families.base import Family, Item, Tally
from latentscore.model.families.curves import CategoricalCurve
from latentscore.model.families.form import Answer, Form


class NominalCurve(CategoricalCurve):
    def points(self, answers: np.ndarray) -> np.ndarray:
        return np.take(self.item.points, answers.astype(np.intp))


class Nominal(Family):
    """log P(k) / P(reference) = intercept_k + loadings_k · θ.

    The reference is the first option that is not right. The loading of the right option, or else
    of the last, stands for the item wherever one is needed, as for the direction of θ.
    """

    answer_kind = "nominal"
    curve = NominalCurve

    def form(self, item: Item) -> Form:
        options = [k for k in range(len(item.used)) if k != _reference(item)]
        predictors = {option: ((k, 1.0),) for k, option in enumerate(options)}
        points = np.take(item.points, options)
        is_best = np.arange(len(options)) == points.argmax()
        return Form(
            scoring=np.outer(is_best, np.ones(len(item.dimensions))),
            shift=points / points.max(),
            categories=tuple(options),
            parts=(range(len(options)),),
            answers=tuple(Answer((0,), predictors.get(k, ())) for k in range(len(item.used))),
            free_slopes=tuple(np.flatnonzero(~is_best).tolist()),
        )

    def starting_intercepts(self, item: Item, tally: Tally) -> np.ndarray:
        logs = np.log(tally.counts + 0.5)
        return logs[list(item.form.categories)] - logs[_reference(item)]


def _reference(item: Item) -> int:
    return item.points.index(0)
