"""Changes of parameters that leave the distribution of the answers as it is."""

from functools import cached_property, reduce
from typing import NamedTuple

import numpy as np
from scipy import sparse

from latentscore.model.model import Model, linked_dimensions
from latentscore.model.parameters import SHIFT, Kind, Row, Status, option_of


class Freedom(NamedTuple):
    """One thing about the scale of θ that the likelihood leaves open."""

    row: int  # the parameter that is held while fitting
    is_unit: bool  # otherwise the origin
    dimensions: tuple[int, ...]  # the first is that of the row
    classes: tuple[int, ...]


class Rescaling:
    """Moves the origin and unit of θ, for any values of one parameter table."""

    def __init__(self, model: Model) -> None:
        table = self._table = model.table
        self._pairs = np.array(model.pairs, dtype=int).reshape(-1, 2)
        self._shape = (model.n_classes, len(model.dimensions))
        self.freedoms = _freedoms(model)
        # A shift of θ passes through each loading into these intercepts.
        links = []
        for number in np.flatnonzero(table.is_a(Kind.LOADING)).tolist():
            _, index, dimension, column, latent_class = table.rows[number]
            shift = table.number.get((Kind.INTERCEPT, index, SHIFT, column, latent_class))  # type: ignore[call-overload]
            if shift is not None:
                links.append((number, shift, 1.0))
                continue
            item = model.items[index]
            weights = item.form.scoring[:, item.dimensions.index(dimension)].tolist()
            for predictor, weight in enumerate(weights):
                intercept = Row(Kind.INTERCEPT, index, predictor, column, latent_class)
                links.append((number, table.number[intercept], weight))
        for number in np.flatnonzero(table.is_a(Kind.OPTION_LOADING)).tolist():
            row = table.rows[number]
            intercept = row._replace(kind=Kind.INTERCEPT, position=option_of(row.position)[0])
            links.append((number, table.number[intercept], 1.0))
        loading, intercept_rows, self._weight = np.array(links).T
        self._loading, self._intercept = loading.astype(int), intercept_rows.astype(int)

    def moved(self, values: np.ndarray, origin: np.ndarray, unit: np.ndarray) -> np.ndarray:
        """Values for (θ − origin[class]) / unit; a negative unit turns a dimension round."""
        table, result = self._table, self.moved_changes(values, origin, unit)
        means, variances = table.is_baseline(Kind.MEAN), table.is_baseline(Kind.LOG_VARIANCE)
        result[means] -= (origin / unit)[table.latent_class[means], table.position[means]]
        result[variances] -= np.log(unit**2)[table.position[variances]]
        return result

    def moved_changes(
        self, changes: np.ndarray, origin: np.ndarray, unit: np.ndarray
    ) -> np.ndarray:
        """The linear part of `moved`, on a vector or on each column of a matrix."""
        table, factors = self._table, np.ones(len(changes))
        means, correlations, shape = map(table.is_a, (Kind.MEAN, Kind.CORRELATION, Kind.SHAPE))
        factors[table.is_slope] = unit[table.dimension[table.is_slope]]
        factors[means] = 1 / unit[table.position[means]]
        factors[table.is_a(Kind.RANDOM)] = 1 / unit[0]
        factors[correlations] = np.sign(unit)[self._pairs[table.position[correlations]]].prod(1)
        factors[shape & (table.position % 3 == 1)] = np.sign(unit[0])  # the components' means
        result = (changes.T * factors).T
        through = origin[table.latent_class[self._loading], table.dimension[self._loading]]
        if through.any():
            np.add.at(
                result, self._intercept, (changes[self._loading].T * self._weight * through).T
            )
        return result

    def tangents(self, values: np.ndarray) -> np.ndarray:
        """For each freedom, the flat direction that raises its own parameter by 1."""
        constant, proportional, through = self._tangent_parts
        result = constant + proportional * values
        for tangent, weights in zip(result, through, strict=True):
            tangent -= np.bincount(self._intercept, values[self._loading] * weights, len(values))
        return result

    @cached_property
    def _tangent_parts(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """A tangent is a constant, a multiple of the values, and what passes through loadings."""
        table = self._table
        constant, proportional = np.zeros((2, len(self.freedoms), len(table)))
        through = np.zeros((len(self.freedoms), len(self._loading)))
        for k, freedom in enumerate(self.freedoms):
            here = reduce(np.logical_or, (table.dimension == d for d in freedom.dimensions))
            if len(freedom.classes) < self._shape[0]:
                here &= table.latent_class == freedom.classes[0]
            is_mean = here & table.is_a(Kind.MEAN)
            if freedom.is_unit:
                proportional[k] = 0.5 * is_mean - 0.5 * (here & table.is_slope)
                proportional[k, table.is_a(Kind.RANDOM)] = 0.5
                constant[k] = here & table.is_baseline(Kind.LOG_VARIANCE)
            else:
                constant[k] = is_mean & (table.column == 0)
                through[k] = self._weight * here[self._loading]
        return constant, proportional, through


def _freedoms(model: Model) -> list[Freedom]:
    table = model.table
    held = np.flatnonzero(table.has(Status.SCALE) & (table.item < 0)).tolist()
    # Either each class has an origin of its own, or all share that of class 0.
    apart = any(table.rows[number].latent_class > 0 for number in held)
    first = linked_dimensions(model.items, len(model.dimensions), table.leaders)
    # A testlet's factor has the general one's loadings, and so its unit, but an origin of its own.
    unit_of = first.copy()
    for row, ((other, _), *_) in table.ties.items():
        if row.kind == Kind.LOADING and row.item == other.item:
            unit_of[row.position] = other.position
    return [
        Freedom(
            number,
            is_unit=(is_unit := (row := table.rows[number]).kind == Kind.LOG_VARIANCE),
            dimensions=tuple(
                np.flatnonzero((unit_of if is_unit else first) == row.position).tolist()
            ),
            classes=(row.latent_class,) if apart else tuple(range(model.n_classes)),
        )
        for number in held
    ]


def to_raw_columns(model: Model, centre: np.ndarray, scale: np.ndarray) -> sparse.csr_array:
    """The linear map from values on standardised design columns to values on the user's own."""
    table = model.table
    entries = [(n, n, 1 / scale[row.column]) for n, row in enumerate(table.rows)]
    for number in np.flatnonzero(table.column).tolist():
        row = table.rows[number]
        baselines = {row.position: 1.0}
        if row.kind == Kind.INTERCEPT and row.position == SHIFT:
            baselines = dict(enumerate(model.items[row.item].form.shift))
        for position, weight in baselines.items():
            baseline = table.number[row._replace(position=position, column=0)]
            entries.append((baseline, number, -weight * centre[row.column] / scale[row.column]))
    targets, sources, weights = zip(*entries, strict=True)
    return sparse.csr_array((weights, (targets, sources)), shape=(len(table), len(table)))
