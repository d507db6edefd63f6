"""Each person's posterior on nodes, for statistics that average over θ."""

import math
from collections.abc import Callable, Iterator
from functools import cache

import numpy as np

from latentscore.compiled.simd import LANES
from latentscore.data.coded import Listed
from latentscore.engine.rules import Grid
from latentscore.engine.scoring import Posterior
from latentscore.engine.workspace import aligned_zeros
from latentscore.inference.quadrature import NUMBERS_PER_CHUNK
from latentscore.metrics.by_item import ByItem, even_batches
from latentscore.metrics.fit.kernels import Answers, find_windows, grid_means
from latentscore.metrics.respondents import Respondents
from latentscore.model import Curve

_MOST_SHARED_NODES = 4000
_NUMBERS_FOR_AN_ITEM, _MOST_NUMBERS = 2000, 2**24
_MOST_TABLED = 2**16  # items × nodes, up to which all blocks use the same tables

# From a curve, answers and the trait to values that spread to (answers, rows, classes, nodes).
Functions = Callable[[Curve, np.ndarray, np.ndarray], list[np.ndarray]]
# For each batch, some people's answers and the posterior means, (items, respondents, functions).
Means = Callable[[np.ndarray], Iterator[tuple[Answers, np.ndarray]]]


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
        is_listed = isinstance(answers, Listed)
        if is_listed:  # a block must pay for the tables of very many items
            at_once = int(np.clip(_NUMBERS_FOR_AN_ITEM * n_items, at_once, _MOST_NUMBERS))
        given = at_once * np.count_nonzero(answers.codes >= 0) / math.prod(answers.shape)
        most = min(_MOST_SHARED_NODES, np.sqrt(given * own.size / widest))
        most = min(most, 2 * own.size * n_items / (len(self._with_dif) + 1e-9))
        self._rule = scorer.rule_for(moments, people.rows, most)
        self._is_shared, size = isinstance(self._rule, Grid), self._rule.size * model.n_classes
        width = 16 if not self._is_shared else 8 if self._with_dif else 1 if is_listed else 4
        step = max(at_once // (width * size), 1)
        self.blocks = np.split(people.rows, range(step, len(people.rows), step))
        # Rows are padded to a batch's longest, so the item with most answers sets their length.
        first = answers.take(self.blocks[0])
        if isinstance(first, Listed):
            longest = np.bincount(first.items, minlength=n_items) + 1
        else:
            longest = np.count_nonzero(first.codes >= 0, axis=0).max()
        numbers = np.maximum(longest // 16, size * widest) if self._is_shared else longest * size
        alike = (
            even_batches(model, numbers) if numbers.ndim else people.curves.batches(int(numbers))
        )
        self._traits = traits = people.calibration.main_dimensions.tolist()
        self.batches = [
            [j for j in batch if traits[j] == trait]
            for batch in alike
            for trait in {traits[j] for j in batch}
        ]

    def means(self, functions: Functions) -> Means:
        people, rule = self._people, self._rule

        def on_the_grid(number: int) -> np.ndarray:
            assert isinstance(rule, Grid)
            batch, theta = self.batches[number], rule.theta.swapaxes(2, 3)
            curve = people.curves.curve(batch, theta, people.sample.design[:1])
            values = functions(curve, curve.support, theta[..., self._traits[batch[0]]])
            shape = len(curve.support), len(batch), *theta.shape[1:3]
            spread = np.zeros((-(-len(values) // LANES), LANES, *shape))
            for target, own in zip(spread.reshape(-1, *shape), values, strict=False):
                target[:] = own
            turned = spread.reshape(*spread.shape[:4], -1).transpose(3, 2, 0, 4, 1)
            [table] = aligned_zeros(turned.shape)
            table[:] = turned
            return table.reshape(len(batch), -1, *table.shape[3:])

        is_small = len(self._traits) * rule.size <= _MOST_TABLED
        tables = cache(on_the_grid) if is_small else on_the_grid

        def of_block(rows: np.ndarray) -> Iterator[tuple[Answers, np.ndarray]]:
            on_nodes = people.calibration.scorer.on_nodes_by_item(people.sample, rows, rule)
            windows = None
            for number, (who, values, is_real) in enumerate(self._padded(rows)):
                batch, answers = self.batches[number], Answers(who, values.astype(float), is_real)
                theta, posterior = on_nodes(batch[0])
                posterior = np.ascontiguousarray(posterior.reshape(len(rows), -1))
                if self._is_shared and batch[0] not in self._with_dif:
                    table, n_answers = (
                        tables(number),
                        len(people.calibration.model.items[batch[0]].used),
                    )
                    means = np.empty((*who.shape, table.shape[1] // n_answers, LANES))
                    if windows is None:
                        find_windows(posterior, windows := np.empty((len(rows), 2), np.intp))
                    grid_means(table, posterior, windows, answers, means)
                    yield answers, means.reshape(*who.shape, -1)
                    continue
                own = theta if self._is_shared else theta[who.ravel()]
                items, design = (
                    np.repeat(batch, who.shape[1]),
                    people.sample.design[rows[who.ravel()]],
                )
                curve, weights = people.curves.curve(items, own, design), posterior[who.ravel()]
                found = functions(
                    curve, values.reshape(1, -1, 1, 1), own[..., self._traits[batch[0]]]
                )
                weights = weights.reshape(1, len(weights), *own.shape[1:3])
                by_function = [np.einsum("...cq,...cq->...", each, weights) for each in found]
                yield answers, np.stack(by_function, axis=-1).reshape(*who.shape, -1)

        return of_block

    def _padded(self, rows: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
        """For each batch: the respondents among `rows`, their answers, and which are real."""
        people = self._people
        if isinstance(answers := people.sample.answers, Listed):
            yield from map(ByItem(answers.take(rows)).padded, self.batches)
            return
        codes = people.by_item(rows)
        for batch in self.batches:
            given, who = codes[batch], np.tile(np.arange(len(rows)), (len(batch), 1))
            if given.min() < 0:  # those who gave no answer come last, as padding
                longest = max((given >= 0).sum(axis=1).max(), 1)
                who = np.argsort(given < 0, axis=1, kind="stable")[:, :longest].copy()
                given = np.take_along_axis(given, who, 1)
            values = np.maximum(given, 0)
            if not people.calibration.model.items[batch[0]].used:
                values = people.values(np.array(batch)[:, None], rows[who], given)
            yield who, values, given >= 0
