"""An item's answers as functions of θ, for many people, classes and nodes at once.

Arrays end in the axes (people, classes, nodes), any of which may be shared. Answers come first, as
sums over a short leading axis are many times faster than over a short last one.
"""

from abc import ABC, abstractmethod
from functools import cached_property
from itertools import accumulate
from typing import Protocol

import numpy as np

from latentscore.model.families.form import Form

_LEAST_VARIANCE = 1e-100


class Described(Protocol):
    """What a curve reads of its item."""

    @property
    def dimensions(self) -> tuple[int, ...]: ...
    @property
    def used(self) -> tuple[bool, ...]: ...
    @property
    def points(self) -> tuple[int, ...]: ...
    @property
    def form(self) -> Form: ...


class Curve(ABC):
    """The distribution of one item's answer; categories count 0, 1, 2, ..."""

    def __init__(
        self, item: Described, predictors: np.ndarray, slopes: np.ndarray, log_variance: np.ndarray
    ) -> None:
        self.item = item
        self._predictors = predictors  # (predictors, ...)
        self._slopes = slopes  # (predictors, the item's dimensions, ...)
        self._log_variance = log_variance  # of the residual

    @property
    @abstractmethod
    def support(self) -> np.ndarray:
        """Answers over which sums with `probabilities` give expectations."""

    @property
    @abstractmethod
    def probabilities(self) -> np.ndarray: ...

    @abstractmethod
    def log_density(self, answers: np.ndarray) -> np.ndarray:
        """For answers with the axes (any, people, 1, 1), or those of `support`."""

    @abstractmethod
    def score(self, answers: np.ndarray) -> np.ndarray:
        """The gradient of `log_density`, with a new first axis for the item's dimensions."""

    @abstractmethod
    def draw(self, rng: np.random.Generator) -> np.ndarray:
        """One random answer for each person, class and node."""

    def points(self, answers: np.ndarray) -> np.ndarray:
        """The numbers that the answers count as, in `mean` and the other moments."""
        return answers

    def expect(self, values: np.ndarray) -> np.ndarray:
        """The expectation of values on the support, whose axis is the fourth from the end."""
        return (self.probabilities * values).sum(axis=-4)

    @cached_property
    def mean(self) -> np.ndarray:
        return self.expect(self.points(self.support))

    @cached_property
    def variance(self) -> np.ndarray:
        return np.maximum(self.expect(self._squared_errors), _LEAST_VARIANCE)

    @cached_property
    def fourth_moment(self) -> np.ndarray:
        return self.expect(np.square(self._squared_errors))

    @property
    def _squared_errors(self) -> np.ndarray:
        return np.square(self.points(self.support) - self.mean)

    @cached_property
    def scores(self) -> np.ndarray:
        return self.score(self.support)

    @property
    def information(self) -> np.ndarray:
        """Fisher's information, with two leading axes for the item's dimensions."""
        return self.expect(self.scores[:, None] * self.scores)


def _chosen(by_answer: np.ndarray, answers: np.ndarray) -> np.ndarray:
    """Each person's row of (answers, people, classes, nodes), far faster than take_along_axis."""
    n_people = by_answer.shape[1]
    rows = by_answer.reshape(-1, *by_answer.shape[2:])
    return rows.take(answers[:, :, 0, 0].astype(np.intp) * n_people + np.arange(n_people), axis=0)


class CategoricalCurve(Curve):
    """Any item whose `Form` lists its answers."""

    @cached_property
    def support(self) -> np.ndarray:
        return np.arange(len(self.item.used)).reshape(-1, 1, 1, 1)

    @cached_property
    def probabilities(self) -> np.ndarray:
        probabilities = np.exp(self._logs)
        probabilities[~np.array(self.item.used)] = 0.0
        return probabilities

    def log_density(self, answers: np.ndarray) -> np.ndarray:
        if answers is self.support:
            return self._logs
        return _chosen(self._logs, answers)

    def score(self, answers: np.ndarray) -> np.ndarray:
        if answers is not self.support:
            return np.stack([_chosen(scores, answers) for scores in self.scores])
        expected = [
            (np.exp(self._predictors[part] - normaliser)[:, None] * self._slopes[part]).sum(axis=0)
            for part, normaliser in zip(self._parts, self._normalisers, strict=True)
        ]
        return self._by_answer(self._slopes, expected).swapaxes(0, 1)

    def draw(self, rng: np.random.Generator) -> np.ndarray:
        chance = rng.random(self.probabilities.shape[1:])
        # numpy's cumsum is slow along a short first axis.
        return np.sum([chance >= below for below in accumulate(self.probabilities[:-1])], axis=0)

    @property
    def _parts(self) -> list[slice]:
        return [slice(part.start, part.stop) for part in self.item.form.parts]

    @cached_property
    def _normalisers(self) -> list[np.ndarray]:
        normalisers = []
        for part in self._parts:
            logits = self._predictors[part]
            peak = logits.max(axis=0, initial=0.0)
            normalisers.append(peak + np.log(np.exp(-peak) + np.exp(logits - peak).sum(axis=0)))
        return normalisers

    @cached_property
    def _logs(self) -> np.ndarray:
        logs = self._by_answer(self._predictors, self._normalisers)
        for log, answer in zip(logs, self.item.form.answers, strict=True):
            if answer.gap:  # free of θ, so one node is enough
                upper, lower = (self._predictors[p, ..., :1] for p in answer.gap)
                log += np.log(np.maximum(-np.expm1(lower - upper), 1e-300))
        return logs

    def _by_answer(self, predictors: np.ndarray, parts: list[np.ndarray]) -> np.ndarray:
        result = np.zeros((len(self.item.used), *parts[0].shape))
        for total, answer in zip(result, self.item.form.answers, strict=True):
            for predictor, weight in answer.predictors:
                total += weight * predictors[predictor]
            for part in answer.parts:
                if part in self.item.form.unions:
                    total += parts[part]
                else:
                    total -= parts[part]
        return result
