"""A model with values, and what it says about people with given covariates.

`design` has shape (people, design columns), and `theta` (people, classes, nodes, dimensions).
Either may have one row that everyone shares.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.special import softmax

from latentscore.model.families import Item
from latentscore.model.item_curves import ItemCurves
from latentscore.model.parameters import Kind, ParameterTable, Row, Status, Statuses, same_as
from latentscore.model.penalty import Prior
from latentscore.model.shape import SHAPE_ROWS, Shape


@dataclass(frozen=True, eq=False)
class Model:
    """Latent classes, a distribution of θ in each, and items; covariates may move any parameter."""

    items: tuple[Item, ...]
    dimensions: tuple[str, ...]
    n_classes: int
    table: ParameterTable
    values: np.ndarray
    priors: tuple[Prior, ...] = ()  # for fitting; one on a row that is not free does nothing
    # With random effects: the items' θ is this other model's, at the normal percentile of ours.
    outer: "Model | None" = None

    def with_values(self, values: np.ndarray) -> "Model":
        structure = self.items, self.dimensions, self.n_classes, self.table
        return Model(*structure, values, self.priors, self.outer)  # `replace` is slow for each step

    def with_table(self, table: ParameterTable) -> "Model":
        """The model on another table; new parameters are 0."""
        known = dict(zip(self.table.rows, self.values.tolist(), strict=True))
        values = np.array([known.get(row, 0.0) for row in table.rows])
        return replace(self, table=table, values=values)

    def with_free(self, rows: Iterable[Row]) -> "Model":
        """The model with these rows free, and shared by the items that share their item's."""
        statuses: Statuses = dict.fromkeys(rows, Status.FREE)
        for index, leader in self.table.leaders.items():
            for row in [row for row in statuses if row.item == leader]:
                statuses[counterpart(row, index, self.items)] = same_as(row)
        return self.with_table(self.table.changed(statuses))

    def without(self, rows: Iterable[Row]) -> "Model":
        return self.with_table(self.table.changed(without=rows))

    def with_known(self, known: Mapping[Row, float]) -> "Model":
        """The model with some of its values replaced."""
        values = self.values.copy()
        values[[self.table.number[row] for row in known]] = list(known.values())
        return replace(self, values=values)

    def value(self, row: Row) -> float:
        """A parameter's value; 0 if the model does not have it."""
        number = self.table.number.get(row)
        return 0.0 if number is None else float(self.values[number])

    @cached_property
    def curves(self) -> ItemCurves:
        return ItemCurves(self.items, self.table, self.values)

    @property
    def has_shape(self) -> bool:
        return SHAPE_ROWS[0] in self.table.number

    @cached_property
    def shape(self) -> Shape | None:
        """None for a normal θ."""
        return Shape.of(self.values[self.table.is_a(Kind.SHAPE)]) if self.has_shape else None

    @cached_property
    def n_random_effects(self) -> int:
        return int(np.count_nonzero(self.table.is_baseline(Kind.RANDOM)))

    @property
    def has_classes(self) -> bool:
        """Whether this is a mixture, if only of one class."""
        return Row(Kind.MEMBERSHIP) in self.table.number

    @cached_property
    def has_correlations(self) -> bool:
        """Without rows for them, they are 0."""
        return bool(self.table.is_a(Kind.CORRELATION).any())

    @property
    def pairs(self) -> list[tuple[int, int]]:
        """The pairs of dimensions, in the order of the correlation parameters."""
        return [(low, high) for high in range(len(self.dimensions)) for low in range(high)]

    def measures(self) -> np.ndarray:
        """Whether each item loads on each dimension, with shape (items, dimensions)."""
        found = np.zeros((len(self.items), len(self.dimensions)), bool)
        for row, item in zip(found, self.items, strict=True):
            row[list(item.dimensions)] = True
        return found

    def direction(self, dimension: int) -> float:
        """+1 if most items rise with the dimension; in a balanced scale, if the first one does."""
        own = self.table.is_baseline(Kind.LOADING) & (self.table.position == dimension)
        signs = np.sign(self.values[own])
        return float(np.sign(signs.sum() or signs[0] or 1))

    def class_probabilities(self, design: np.ndarray) -> np.ndarray:
        """Prior probabilities, with shape (people, classes)."""
        if self.n_classes == 1:
            return np.ones((len(design), 1))
        logits = [self._latent(Kind.MEMBERSHIP, 1, design, c) for c in range(self.n_classes)]
        return softmax(np.hstack(logits), axis=1)

    def latent_mean(self, design: np.ndarray, latent_class: int = 0) -> np.ndarray:
        """The prior mean of θ, with shape (people, dimensions)."""
        return self._latent(Kind.MEAN, len(self.dimensions), design, latent_class)

    def random_slopes(self, design: np.ndarray) -> np.ndarray:
        """How far each of a group's standard normal effects moves θ: (people, effects)."""
        return self._latent(Kind.RANDOM, self.n_random_effects, design, 0)

    def residual_sd(self, design: np.ndarray) -> np.ndarray:
        """The SD of one dimension, given a group's effects."""
        return np.exp(self._latent(Kind.LOG_VARIANCE, 1, design, 0)[:, 0] / 2)

    def latent_sds(self, design: np.ndarray, latent_class: int = 0) -> np.ndarray:
        """The prior SDs of θ, with shape (people, dimensions). Random effects count as variance."""
        sds = np.exp(
            self._latent(Kind.LOG_VARIANCE, len(self.dimensions), design, latent_class) / 2
        )
        if self.n_random_effects:
            sds = np.hypot(sds, np.linalg.norm(self.random_slopes(design), axis=1, keepdims=True))
        return sds

    def latent_root(self, design: np.ndarray, latent_class: int = 0) -> np.ndarray:
        """The Cholesky factor of θ's prior covariance, (people, dimensions, dimensions).

        Correlation parameters are Fisher's z of partial correlations given all earlier
        dimensions, so that any values make a valid matrix.
        """
        size, remaining = len(self.dimensions), self.latent_sds(design, latent_class)
        pairs = self.pairs if size > 1 and self.has_correlations else []
        fisher_z = self._latent(Kind.CORRELATION, len(pairs), design, latent_class)
        root = np.zeros((len(design), size, size))
        for (low, high), z in zip(pairs, fisher_z.T, strict=True):
            root[:, high, low] = np.tanh(z) * remaining[:, high]
            remaining[:, high] /= np.cosh(z)
        root[:, range(size), range(size)] = remaining
        return root

    def latent_covariance(self, design: np.ndarray, latent_class: int = 0) -> np.ndarray:
        root = self.latent_root(design, latent_class)
        return np.einsum("nik,njk->nij", root, root)

    def theta_at(self, z: np.ndarray, design: np.ndarray, latent_class: int = 0) -> np.ndarray:
        """θ at the percentiles of standard normal z, with shape (people, nodes, dimensions)."""
        z = z if self.shape is None else self.shape.from_normal(z)
        root = self.latent_root(design, latent_class)
        return self.latent_mean(design, latent_class)[:, None] + z @ root.swapaxes(1, 2)

    def log_prior(self, theta: np.ndarray, design: np.ndarray) -> np.ndarray:
        """The log density of θ in each class, up to a constant: (people, classes, nodes)."""
        logs = []
        for c in range(self.n_classes):
            root = self.latent_root(design, c)
            apart = theta[:, c] - self.latent_mean(design, c)[:, None]
            z = np.linalg.inv(root) @ apart.swapaxes(1, 2)
            log_width = np.log(np.einsum("nii->ni", root)).sum(axis=1, keepdims=True)
            standard = -np.square(z) / 2 if self.shape is None else self.shape.log_density(z)
            logs.append(standard.sum(axis=1) - log_width)
        return np.stack(logs, axis=1)

    def class_probabilities_given(self, points: np.ndarray, design: np.ndarray) -> np.ndarray:
        """P(class | θ) with shape (people, classes), for (people, dimensions) values of θ."""
        if self.n_classes == 1:
            return np.ones((len(points), 1))
        theta = np.repeat(points[:, None, None], self.n_classes, axis=1)
        log_shares = np.log(self.class_probabilities(design) + 1e-300)
        return softmax(self.log_prior(theta, design)[..., 0] + log_shares, axis=1)

    def _latent(self, kind: Kind, size: int, design: np.ndarray, latent_class: int) -> np.ndarray:
        table = self.table
        chosen = table.is_a(kind) & (table.latent_class == latent_class)
        coefficients = np.zeros((design.shape[1], size))
        coefficients[table.column[chosen], table.position[chosen]] = self.values[chosen]
        return design @ coefficients


def counterpart(row: Row, index: int, items: tuple[Item, ...]) -> Row:
    """The same parameter of another item, whose dimensions may be others."""
    if row.kind not in (Kind.LOADING, Kind.OPTION_LOADING):
        return row._replace(item=index)
    own, other = (
        items[j].dimensions if row.kind == Kind.LOADING else items[j].option_positions
        for j in (row.item, index)
    )
    return row._replace(item=index, position=other[own.index(row.position)])


def linked_dimensions(items: tuple[Item, ...], size: int, leaders: Mapping[int, int]) -> np.ndarray:
    """For each dimension, the first one with which equal items make it share a scale."""
    first = np.arange(size)
    for index, leader in leaders.items():
        for pair in zip(items[index].dimensions, items[leader].dimensions, strict=True):
            low, high = sorted(first[list(pair)])
            first[first == high] = low
    return first
