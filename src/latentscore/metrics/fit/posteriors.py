"""Each person's posterior on nodes, for statistics that average over θ."""

import math
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from latentscore.data.coded import Listed
from latentscore.engine.rules import Grid
from latentscore.engine.scoring import Posterior
from latentscore.inference.quadrature import NUMBERS_PER_CHUNK
from latentscore.metrics.by_item import ByItem, even_batches
from latentscore.metrics.respondents import Respondents
from latentscore.model import Curve

_MOST_SHARED_NODES = 4000
_NUMBERS_FOR_AN_ITEM, _MOST_NUMBERS = 2000, 2**24

# From a curve, answers and the trait to values of shape (functions, answers, rows, classes, nodes).
Functions = Callable[[Curve, np.ndarray, np.ndarray], np.ndarray]


class Answers(NamedTuple):
    """The answers to a batch of items, as (items, respondents); short rows are padded."""

    rows: np.ndarray  # positions in the sample
    values: np.ndarray
    is_real: np.ndarray


class Posteriors:
    """Everyone shares one grid where that is possible; otherwise nodes follow each person."""

    def __init__(self, people: Respondents, moments: Posterior) -> None:
        self._people, scorer, model = people, people.calibration.scorer, people.calibration.model
        self._with_dif = model.table.items_with_dif
        own, n_items = scorer.rule_for(moments, people.rows, 0), len(model.items)
        # A block evaluates an item at the grid's nodes for each category, or else at the own nodes
        # of each respondent. An item with DIF needs the whole grid for each respondent.
        widest = max(len(item.used) for item in model.items) + 1
        answers, at_once = people.sample.answers, NUMBERS_PER_CHUNK
        if isinstance(answers, Listed):  # a block must pay for the tables of very many items
            at_once = int(np.clip(_NUMBERS_FOR_AN_ITEM * n_items, at_once, _MOST_NUMBERS))
        given = at_once * np.count_nonzero(answers.codes >= 0) / math.prod(answers.shape)
        most = min(_MOST_SHARED_NODES, np.sqrt(given * own.size / widest))
        most = min(most, 2 * own.size * n_items / (len(self._with_dif) + 1e-9))
        self._rule = scorer.rule_for(moments, people.rows, most)
        self._is_shared, size = isinstance(self._rule, Grid), self._rule.size * model.n_classes
        width = size * (16 if not self._is_shared else 8 if self._with_dif else 1)
        step = max(at_once // width, 1)
        self.blocks = np.split(people.rows, range(step, len(people.rows), step))
        # Rows are padded to a batch's longest, so the item with most answers sets their length.
        first = answers.take(self.blocks[0])
        if isinstance(first, Listed):
            longest = np.bincount(first.items, minlength=n_items) + 1
        else:
            longest = (first.codes >= 0).sum(axis=0).max()
        numbers = np.maximum(longest, size * widest) if self._is_shared else longest * size
        alike = (
            even_batches(model, numbers) if numbers.ndim else people.curves.batches(int(numbers))
        )
        self._traits = traits = people.calibration.main_dimensions.tolist()
        self.batches = [
            [j for j in batch if traits[j] == trait]
            for batch in alike
            for trait in {traits[j] for j in batch}
        ]

    def means(self, functions: Functions, rows: np.ndarray) -> Iterator[tuple[Answers, np.ndarray]]:
        """For each batch, these people's answers and posterior means (functions, items, people)."""
        people, design = self._people, self._people.sample.design[rows]
        on_nodes = people.calibration.scorer.on_nodes_by_item(people.sample, rows, self._rule)
        for batch, (who, values, is_real) in zip(self.batches, self._padded(rows), strict=True):
            theta, posterior = on_nodes(batch[0])
            posterior, trait = posterior.reshape(len(rows), -1), self._traits[batch[0]]
            if self._is_shared and batch[0] not in self._with_dif:
                curve = people.curves.curve(batch, theta, design)
                table = functions(curve, curve.support, theta[..., trait])
                means = _grid_means(table, posterior, who, values)
            else:
                own = theta if self._is_shared else theta[who.ravel()]
                curve = people.curves.curve(
                    np.repeat(batch, who.shape[1]), own, design[who.ravel()]
                )
                table = functions(curve, values.reshape(1, -1, 1, 1), own[..., trait])
                means = np.einsum(
                    "finq,inq->fin", table.reshape(len(table), *who.shape, -1), posterior[who]
                )
            yield Answers(rows[who], values, is_real), means

    def _padded(self, rows: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
        """For each batch: the respondents among `rows`, their answers, and which are real."""
        people = self._people
        if isinstance(answers := people.sample.answers, Listed):
            yield from map(ByItem(answers.take(rows)).padded, self.batches)
            return
        codes = people.by_item(rows)
        for batch in self.batches:
            items, who = np.array(batch)[:, None], _by_answer(codes[batch])
            given = codes.take(items * len(rows) + who)
            yield who, np.where(given >= 0, people.values(items, rows[who], given), 0), given >= 0


def _by_answer(codes: np.ndarray) -> np.ndarray:
    """Each item's respondents in the order of their answers, padded with those who gave none."""
    order = np.argsort(codes.view(np.uint8), axis=1, kind="stable")
    return order[:, : max((codes >= 0).sum(axis=1).max(), 1)]


def _grid_means(
    table: np.ndarray, posterior: np.ndarray, who: np.ndarray, values: np.ndarray
) -> np.ndarray:
    """People with the same answer to an item share every function of θ: one matrix product."""
    table = table.reshape(*table.shape[:3], -1)
    means = np.empty((len(table), *who.shape))
    items, starts = np.nonzero(np.diff(values, prepend=-1))
    stops = np.where(np.diff(items, append=-1) == 0, np.roll(starts, -1), who.shape[1])
    groups = np.column_stack([items, values[items, starts], starts, stops])
    for item, answer, start, stop in groups.tolist():
        own = posterior.take(who[item, start:stop], axis=0)
        np.matmul(table[:, answer, item], own.T, out=means[:, item, start:stop])
    return means
