"""The distribution of sum scores, by the recursion of Lord and Wingersky (1984)."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from latentscore.data.limits import MAX_ITEMS_IN_A_SUM, check_limit
from latentscore.exceptions import InputError
from latentscore.inference.quadrature import chunks, distinct, shared_nodes
from latentscore.model import Item, Model
from latentscore.results.calibration import Calibration
from latentscore.results.labels import as_scored

_MOST_ONE_BY_ONE = 128  # items; for more, long convolutions of two halves are quicker


def require_categorical(
    calibration: Calibration, items: Sequence[int], what: str, advice: str
) -> None:
    for index in items:
        if not (item := calibration.model.items[index]).used:
            raise InputError(
                f"{what} needs items with categories, and {calibration.item_names[index]!r} is a "
                f"{item.family.name} item. {advice}"
            )


def require_sums(calibration: Calibration, items: Sequence[int], option: str) -> None:
    for index in items:
        if not ((item := calibration.model.items[index]).family.is_ordered or item.right):
            raise InputError(
                f"The options of {calibration.item_names[index]!r} have no order, so they have no "
                f"sum. Give the item a key, or leave it out with {option}=."
            )


def lowest_sum_and_step(calibration: Calibration, items: Sequence[int]) -> tuple[Any, Any]:
    """What turns categorical items' points into the sum of their own codes."""
    codings = [as_scored(calibration.model, calibration.schema, index) for index in items]
    places = [coding.points[0] for coding in codings]
    scales: list[Any] = [coding.scale for coding in codings]
    if scales and not any(isinstance(label, str | bool) for scale in scales for label in scale):
        steps = np.concatenate([np.diff(scale) for scale in scales])
        if steps[0] > 0 and np.allclose(steps, steps[0]):
            return sum(scale[place] for scale, place in zip(scales, places, strict=True)), steps[0]
    return sum(places), 1


def by_points(item: Item, table: np.ndarray) -> np.ndarray:
    """From the chances of an item's categories to those of its points."""
    return np.eye(2)[:, item.points] @ table if item.right else table


class SumScores:
    """Some items' sum score in a population.

    Only items with DIF are added up for each pattern of covariates. The patterns are then pooled
    at each node, where the other items join.
    """

    def __init__(
        self, model: Model, items: Sequence[int], design: np.ndarray, weights: np.ndarray
    ) -> None:
        check_limit("items in a sum score", len(items), MAX_ITEMS_IN_A_SUM, "Choose some items.")
        self._model, self._curves, self._nodes = model, model.curves, shared_nodes(model, design)
        first, pattern = distinct(design)
        self._design, self._weights = design[first], np.bincount(pattern, weights)
        with_dif = model.table.items_with_dif
        self._with_dif = [index for index in items if index in with_dif]
        self._plain = [index for index in items if index not in with_dif]
        self._n_sums = self._count_sums(items)

    def moments(self) -> np.ndarray:
        """For each sum score, the weighted totals of 1, each θ, and each θ²."""
        theta = self._nodes.theta.reshape(self._nodes.size, -1)
        powers = np.column_stack([np.ones(len(theta)), theta, theta**2])
        pooled: Any = sum(
            with_items(mass, self._by_points(self._with_dif, tables)) @ pool
            for mass, tables, pool in self._patterns()
        )
        parts = [
            with_items(pooled[:, at], self._by_points(self._plain, tables)) @ powers[at]
            for at, tables in self._at(pooled)
        ]
        return np.sum(parts, axis=0)

    def by_answer(self) -> dict[int, np.ndarray]:
        """For each item, the expected count of each (sum score, answer)."""
        points = {j: self._model.items[j].points for j in self._with_dif + self._plain}
        joint = {j: np.zeros((self._n_sums, len(own))) for j, own in points.items()}
        pooled = np.zeros((self._count_sums(self._with_dif), self._nodes.size))
        by_item = {j: np.zeros((len(points[j]), *pooled.shape)) for j in self._with_dif}
        for mass, tables, pool in self._patterns():
            added = self._by_points(self._with_dif, tables)
            pooled += with_items(mass, added) @ pool
            for j, table, rest in zip(by_item, tables, without_each(mass, added), strict=True):
                for total, low, probability in zip(by_item[j], points[j], table, strict=True):
                    total[low : low + len(rest)] += (rest * probability) @ pool
        for at, tables in self._at(pooled):
            added = self._by_points(self._plain, tables)
            for j, table, rest in zip(
                self._plain, tables, without_each(pooled[:, at], added), strict=True
            ):
                for total, low, by_rest in zip(joint[j].T, points[j], table @ rest.T, strict=True):
                    total[low : low + len(rest)] += by_rest
            if by_item:
                others = with_items(np.ones((1, len(at))), added)
            for j, total in by_item.items():
                for partial_sum, counts in enumerate(total[..., at].swapaxes(0, 1)):
                    joint[j][partial_sum : partial_sum + len(others)] += others @ counts.T
        return joint

    def _count_sums(self, items: Sequence[int]) -> int:
        return sum(max(self._model.items[index].points) for index in items) + 1

    def _by_points(self, items: Sequence[int], tables: list[np.ndarray]) -> list[np.ndarray]:
        return [by_points(self._model.items[j], own) for j, own in zip(items, tables, strict=True)]

    def _patterns(self) -> Iterator[tuple[np.ndarray, list[np.ndarray], Any]]:
        """Blocks of (pattern, node) cells: weights, DIF items' tables, and what pools by node."""
        model, nodes, design, table = self._model, self._nodes, self._design, self._model.table
        columns = np.unique(table.column[np.isin(table.item, self._with_dif)])
        first, group = distinct(design[:, columns])
        n_sums = self._count_sums(self._with_dif)
        advice = "Use fewer items, or round the covariates that have DIF."
        check_limit("sum scores × DIF patterns", n_sums * len(first), 1_000_000, advice)
        for part in chunks(len(first), 2 * nodes.size * n_sums):
            own = design[first[part]]
            mass = np.zeros((len(own), *nodes.theta.shape[1:3]))
            members = np.flatnonzero((group >= part.start) & (group < part.stop))
            for batch in chunks(len(members), nodes.size):
                rows = members[batch]
                prior = self._weights[rows, None, None] * nodes.prior(model, design[rows])
                np.add.at(mass, group[rows] - part.start, prior)
            cells = np.flatnonzero(mass > 1e-14 * mass.max())
            curves = (model.curves.curve([index], nodes.theta, own) for index in self._with_dif)
            tables = [c.probabilities.reshape(-1, mass.size).take(cells, axis=1) for c in curves]
            entries = np.ones(len(cells)), cells % nodes.size, np.arange(len(cells) + 1)
            yield mass.take(cells)[None], tables, csr_array(entries, (len(cells), nodes.size))

    def _at(self, pooled: np.ndarray) -> Iterator[tuple[np.ndarray, list[np.ndarray]]]:
        """Blocks of the nodes that hold anyone, and the other items' (categories, nodes) tables."""
        nodes, tables = self._nodes, []
        for batch in self._curves.batches(nodes.size, self._plain):
            found = self._curves.curve(batch, nodes.theta, self._design).probabilities
            tables += list(found.reshape(len(found), len(batch), -1).swapaxes(0, 1))
        held = np.flatnonzero(pooled.any(axis=0))
        for part in chunks(len(held), 8 * self._n_sums):
            yield held[part], [table.take(held[part], axis=1) for table in tables]


def with_items(sums: np.ndarray, tables: Sequence[np.ndarray]) -> np.ndarray:
    """Add items to a distribution with shape (sum scores, nodes)."""
    if len(tables) > _MOST_ONE_BY_ONE:
        half = len(tables) // 2
        left, right = with_items(sums, tables[:half]), np.ones_like(sums[:1])
        pairs = zip(left.T, with_items(right, tables[half:]).T, strict=True)
        return np.column_stack([np.convolve(*pair) for pair in pairs])
    for table in tables:
        longer = np.zeros((len(sums) + len(table) - 1, sums.shape[1]))
        for category, probability in enumerate(table):
            longer[category : category + len(sums)] += sums * probability
        sums = longer
    return sums


def without_each(sums: np.ndarray, tables: Sequence[np.ndarray]) -> Iterator[np.ndarray]:
    """For each item, `sums` with all the other items added. Halving shares most of the work."""
    if len(tables) <= 1:
        yield from [sums] * len(tables)
        return
    left, right = tables[: len(tables) // 2], tables[len(tables) // 2 :]
    yield from without_each(with_items(sums, right), left)
    yield from without_each(with_items(sums, left), right)
