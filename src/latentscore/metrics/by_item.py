"""Sparse answers, turned round so that batches of like items can be evaluated together."""

from collections.abc import Iterator

import numpy as np

from latentscore.data.coded import Listed, spans, starts_of
from latentscore.model import Model


class ByItem:
    """Each item's respondents, in the order of their answers."""

    def __init__(self, answers: Listed) -> None:
        order = np.argsort(answers.items.astype(np.int64) << 7 | answers.codes)
        self._answers, self._order, self._who = answers, order, answers.rows()[order]
        self.counts = np.bincount(answers.items, minlength=answers.shape[1])
        self._starts = starts_of(self.counts)

    def flat(self, batch: list[int]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Every answer's item, row and value."""
        places = spans(self._starts[batch], self.counts[batch])
        return np.repeat(batch, self.counts[batch]), self._who[places], self._values(batch, places)

    def padded(self, batch: list[int]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """As (items, respondents): the rows, the values, and which are no padding."""
        steps = np.arange(self.counts[batch].max(initial=1))
        is_real = steps < self.counts[batch, None]
        places = (self._starts[batch, None] + steps) * is_real
        return self._who[places], self._values(batch, places) * is_real, is_real

    def _values(self, batch: list[int], places: np.ndarray) -> np.ndarray:
        answers, at = self._answers, self._order[places]
        return (
            answers.values[at]
            if answers.is_measured[batch[0]]
            else answers.codes[at].astype(np.intp)
        )


def even_batches(model: Model, numbers: np.ndarray) -> Iterator[list[int]]:
    """Batches of like items that each need about as many of these `numbers`, and not 0."""
    kinds: dict = {}
    kind = np.array([kinds.setdefault(item, len(kinds)) for item in model.items])
    order, powers = np.argsort(kind, kind="stable"), np.frexp(numbers)[1]
    for power in np.unique(powers[numbers > 0]).tolist():
        yield from model.curves.batches(2**power, order[(powers == power)[order]].tolist())
