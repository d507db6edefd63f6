"""The items' parameters and curves for given covariates: the one route to them in numpy.

On few people or nodes, numpy's cost for each call outweighs the arithmetic of one item, so a
*batch* of items that differ only in their values is evaluated together.
"""

from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np

from latentscore.model.families import Curve, Item
from latentscore.model.parameters import SHIFT, Kind, ParameterTable

_NUMBERS_PER_BATCH = 2**15  # so that a batch's arrays stay in the cache
_KINDS = (Kind.INTERCEPT, Kind.LOADING, Kind.LOG_RESIDUAL_VARIANCE)


class ItemValues(NamedTuple):
    """A row is an item of a batch, or a person if the item has DIF."""

    intercepts: np.ndarray  # (rows, predictors)
    loadings: np.ndarray  # (rows, the item's dimensions)
    log_residual_variance: np.ndarray  # (rows,)


class ItemCurves:
    """`items` is always a batch: one item for all rows of `theta`, or one for each row."""

    def __init__(self, items: tuple[Item, ...], table: ParameterTable, values: np.ndarray) -> None:
        self._items, self._table, self._values = items, table, values
        shape = (table.position.max() + 1, len(items), table.latent_class.max() + 1, 1)
        self._baselines = np.zeros((len(_KINDS), *shape))
        for baseline, kind in zip(self._baselines, _KINDS, strict=True):
            own = table.is_baseline(kind)
            baseline[table.position[own], table.item[own], table.latent_class[own], 0] = values[own]

    def batches(
        self, numbers_per_item: int, items: Sequence[int] | None = None
    ) -> Iterator[list[int]]:
        """The items' numbers, in order. An item with DIF is a batch of its own."""
        every, with_dif = self._items, self._table.items_with_dif
        chosen = range(len(every)) if items is None else items
        for (item, _), alike in groupby(chosen, lambda j: (every[j], j if j in with_dif else -1)):
            batch = list(alike)
            step = max(_NUMBERS_PER_BATCH // (numbers_per_item * max(len(item.used), 1) + 1), 1)
            yield from (batch[start : start + step] for start in range(0, len(batch), step))

    def values(self, items: Any, design: np.ndarray, latent_class: int = 0) -> ItemValues:
        parts = self._parameters(items, design, [latent_class])
        intercepts, loadings, log_variance = (part[..., 0, 0] for part in parts)
        return ItemValues(intercepts.T, loadings.T, log_variance[0])

    def curve(
        self, items: Any, theta: np.ndarray, design: np.ndarray, classes: list[int] | None = None
    ) -> Curve:
        """The answers' distribution at θ with shape (rows, classes, nodes, dimensions)."""
        item = self._items[items[0]]
        predictors, loadings, log_variance = self._parameters(items, design, classes)
        slopes = item.form.scoring[:, :, None, None, None] * loadings
        for own, dimension in enumerate(item.dimensions):
            predictors = predictors + slopes[:, own] * theta[..., dimension]
        return item.family.curve(item, predictors, slopes, log_variance[0])

    def at(self, item: int, points: np.ndarray, design: np.ndarray, latent_class: int = 0) -> Curve:
        """One item's `curve` in one class, at (people, dimensions) values of θ."""
        return self.curve([item], points[:, None, None], design, [latent_class])

    def information(self, theta: np.ndarray, design: np.ndarray) -> np.ndarray:
        """All items' information, with shape (people, classes, nodes, dimensions, dimensions)."""
        n, (n_classes, n_nodes, size) = max(len(theta), len(design)), theta.shape[1:]
        total = np.zeros((size, size, n, n_classes, n_nodes))
        # Without DIF people differ by θ alone, so they can join the nodes and leave rows to items.
        nodes = theta.swapaxes(0, 1).reshape(1, n_classes, -1, size)
        for batch in self.batches(nodes.size):
            if batch[0] in self._table.items_with_dif:
                information = self.curve(batch, theta, design).information
            else:
                summed = self.curve(batch, nodes, design).information.sum(axis=2)
                information = summed.reshape(*summed.shape[:3], -1, n_nodes).swapaxes(2, 3)
            dimensions = self._items[batch[0]].dimensions
            total[np.ix_(dimensions, dimensions)] += information
        return np.moveaxis(total, (0, 1), (-2, -1))

    def _parameters(self, items: Any, design: np.ndarray, classes: Any) -> list[np.ndarray]:
        """Intercepts, loadings and log residual variance, each (positions, rows, classes, 1)."""
        table, index, item = self._table, items[0], self._items[items[0]]
        positions = (slice(len(item.form.shift)), list(item.dimensions), slice(1))
        baselines = self._baselines
        if index in table.items_with_dif:
            own = table.of_item(index)
            columns = np.unique(table.column[own])
            effects = np.zeros((*baselines.shape[:2], len(columns), *baselines.shape[3:]))
            for number, column in zip(
                own, np.searchsorted(columns, table.column[own]), strict=True
            ):
                row, value = table.rows[number], self._values[number]
                target = effects[_KINDS.index(Kind(row.kind)), :, column, row.latent_class, 0]
                if row.position == SHIFT:
                    target[positions[0]] += value * item.form.shift
                else:
                    target[row.position] += value
            found = [
                np.einsum("pkcq,nk->pncq", part[at], design[:, columns])
                for part, at in zip(effects, positions, strict=True)
            ]
        else:
            found = [b[at].take(items, axis=1) for b, at in zip(baselines, positions, strict=True)]
        return found if classes is None else [part[:, :, classes] for part in found]
