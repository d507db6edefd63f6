"""The items' parameters and curves for given covariates: the one route to them in numpy.

On few people or nodes, numpy's cost for each call outweighs the arithmetic of one item, so a
*batch* of items that differ only in their values is evaluated together.
"""

from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import accumulate, groupby, pairwise
from typing import Any, NamedTuple

import numpy as np

from latentscore.model.families import Curve, Item
from latentscore.model.parameters import SHIFT, Kind, ParameterTable

_NUMBERS_PER_BATCH = 2**15  # so that a batch's arrays stay in the cache


class ItemValues(NamedTuple):
    """A row is an item of a batch, or a person if the item has DIF."""

    intercepts: np.ndarray  # (rows, predictors)
    loadings: np.ndarray  # (rows, the item's dimensions)
    log_residual_variance: np.ndarray  # (rows,)


class ItemCurves:
    """`items` is always a batch: one item for all rows of `theta`, or one for each row."""

    def __init__(self, items: tuple[Item, ...], table: ParameterTable, values: np.ndarray) -> None:
        self._items, self._table, self._values = items, table, values
        # Every quantity that some item has gets a slot, and one slot stays 0 for all others.
        own = np.flatnonzero(table.item >= 0)
        quantities = list(zip(table.kind[own].tolist(), table.position[own].tolist(), strict=True))
        self._slots = {each: slot for slot, each in enumerate(dict.fromkeys(quantities))}
        slots = np.array([self._slots[each] for each in quantities])
        is_base = table.column[own] == 0
        self._baselines = np.zeros(
            (len(self._slots) + 1, len(items), table.latent_class.max() + 1, 1)
        )
        own = own[is_base]
        self._baselines[slots[is_base], table.item[own], table.latent_class[own], 0] = values[own]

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
        parts = self._parameters(items, design, [latent_class])[:3]
        intercepts, loadings, log_variance = (part[..., 0, 0] for part in parts)
        return ItemValues(intercepts.T, loadings.T, log_variance[0])

    def own_values(self, items: Any, design: np.ndarray, latent_class: int = 0) -> np.ndarray:
        """The family's own parameters, (rows, parameters), on the model's side of their links."""
        return self._parameters(items, design, [latent_class])[3][..., 0, 0].T

    def slopes(self, items: Any, design: np.ndarray, latent_class: int = 0) -> np.ndarray:
        """What multiplies θ beside each intercept: (rows, intercepts, the item's dimensions)."""
        return self._terms(items, design, [latent_class])[1][..., 0, 0].transpose(2, 0, 1)

    def curve(
        self, items: Any, theta: np.ndarray, design: np.ndarray, classes: list[int] | None = None
    ) -> Curve:
        """The answers' distribution at θ with shape (rows, classes, nodes, dimensions)."""
        item = self._items[items[0]]
        predictors, slopes, log_variance = self._terms(items, design, classes)
        if (mixing := item.form.mixing) is not None:
            predictors = np.tensordot(mixing, predictors, 1)
            slopes = np.tensordot(mixing[:, : len(slopes)], slopes, 1)
        for own, dimension in enumerate(item.dimensions):
            predictors = predictors + slopes[:, own] * theta[..., dimension]
        return item.family.curve(item, predictors, slopes, log_variance[0])

    def at(self, item: int, points: np.ndarray, design: np.ndarray, latent_class: int = 0) -> Curve:
        """One item's `curve` in one class, at (people, dimensions) values of θ."""
        return self.curve([item], points[:, None, None], design, [latent_class])

    def information(
        self, theta: np.ndarray, design: np.ndarray, items: Sequence[int] | None = None
    ) -> np.ndarray:
        """The items' information, with shape (people, classes, nodes, dimensions, dimensions)."""
        n, (n_classes, n_nodes, size) = max(len(theta), len(design)), theta.shape[1:]
        total = np.zeros((size, size, n, n_classes, n_nodes))
        # Without DIF people differ by θ alone, so they can join the nodes and leave rows to items.
        nodes = theta.swapaxes(0, 1).reshape(1, n_classes, -1, size)
        for batch in self.batches(nodes.size, items):
            if batch[0] in self._table.items_with_dif:
                information = self.curve(batch, theta, design).information
            else:
                summed = self.curve(batch, nodes, design).information.sum(axis=2)
                information = summed.reshape(*summed.shape[:3], -1, n_nodes).swapaxes(2, 3)
            dimensions = self._items[batch[0]].dimensions
            total[np.ix_(dimensions, dimensions)] += information
        return np.moveaxis(total, (0, 1), (-2, -1))

    def _terms(self, items: Any, design: np.ndarray, classes: Any) -> list[np.ndarray]:
        """Each term's constant and its slopes, and the log residual variance."""
        form = self._items[items[0]].form
        intercepts, loadings, log_variance, own, free = self._parameters(items, design, classes)
        slopes = form.scoring[:, :, None, None, None] * loadings
        if form.free_slopes:
            slopes[list(form.free_slopes)] = free.reshape(-1, *loadings.shape)
        if len(own) and not self._items[items[0]].used:  # a count's dispersion
            return [intercepts, slopes, own]
        return [np.concatenate([intercepts, own]) if len(own) else intercepts, slopes, log_variance]

    def _parameters(self, items: Any, design: np.ndarray, classes: Any) -> list[np.ndarray]:
        """The values of each of `_quantities`, as (quantities, rows, classes, 1)."""
        table, index, item = self._table, items[0], self._items[items[0]]
        quantities, ends = _quantities(item)
        if index in table.items_with_dif:
            own = table.of_item(index)
            columns = np.unique(table.column[own])
            effects = np.zeros((len(quantities), len(columns), *self._baselines.shape[2:]))
            for number, column in zip(
                own, np.searchsorted(columns, table.column[own]), strict=True
            ):
                row, value = table.rows[number], self._values[number]
                target = effects[:, column, row.latent_class, 0]
                if row.position == SHIFT:
                    target[: ends[0]] += value * item.form.shift
                else:
                    target[quantities.index((Kind(row.kind), row.position))] += value
            found = np.einsum("pkcq,nk->pncq", effects, design[:, columns])
        else:
            slots = [self._slots.get(quantity, -1) for quantity in quantities]
            found = self._baselines[np.ix_(slots, items)]
        found = found if classes is None else found[:, :, classes]
        return [found[start:end] for start, end in pairwise([0, *ends])]


@lru_cache(maxsize=4096)
def _quantities(item: Item) -> tuple[list[tuple[Kind, int]], list[int]]:
    """The (kind, position) of all that an item has, kind by kind, and where each kind ends."""
    positions: dict[Kind, Sequence[int]] = {
        Kind.INTERCEPT: range(len(item.form.shift)),
        Kind.LOADING: item.dimensions,
        Kind.LOG_RESIDUAL_VARIANCE: [0],
        Kind.OWN: range(len(item.family.own)),
        Kind.OPTION_LOADING: item.option_positions,
    }
    quantities = [(kind, position) for kind, own in positions.items() for position in own]
    return quantities, list(accumulate(map(len, positions.values())))
