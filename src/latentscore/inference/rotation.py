"""Rotating a model whose items all load on all factors, and its estimates' covariance with it."""

from collections.abc import Callable

import numpy as np

from latentscore.engine.backends.runner import Runner
from latentscore.inference.exploratory.criteria import CRITERIA
from latentscore.inference.scale import Scaled, along_flat_directions, populations
from latentscore.model import Kind, Model, ParameterTable, Population, Row, Status
from latentscore.model.parameters import Statuses
from latentscore.model.responses import Responses

_STEP = 1e-6
_NO_COVARIATES = np.ones((1, 1))


def rotated(model: Model, rotation: str | None) -> Model:
    """From uncorrelated factors to those of the rotation.

    Some loadings are fixed at their values, so that what is free is identified.
    """
    criterion = CRITERIA[rotation]
    model = _turned(model, criterion.best_axes(_standardised(model)[0]), criterion.is_oblique)
    table, markers = model.table, marker_items(_standardised(model)[0])
    statuses: Statuses = {row: Status.FREE for row in table.rows if row.kind == Kind.LOADING}
    for own, other in _turns(len(markers), criterion.is_oblique):
        statuses[Row(Kind.LOADING, markers[own], other)] = Status.FIXED
    if criterion.is_oblique:
        statuses |= {row: Status.FREE for row in table.rows if row.kind == Kind.CORRELATION}
    return model.with_table(table.changed(statuses))


def as_reported(model: Model, runner: Runner) -> Scaled:
    """The loadings that `rotated` fixed are estimates like the others, set by the rotation."""
    table = model.table
    held = np.flatnonzero(table.is_a(Kind.LOADING) & table.has(Status.FIXED))
    model = model.with_table(table.changed({table.rows[n]: Status.SCALE for n in held}))
    [population], size = populations([model], runner), len(model.dimensions)
    return Scaled(model, population, np.zeros((1, size)), np.ones(size))


def marker_items(loadings: np.ndarray) -> list[int]:
    """An item for each factor in turn, such that together they pin the factors down best."""
    left, markers = loadings.copy(), []
    for factor in range(loadings.shape[1]):
        markers.append(best := int(np.abs(left[:, factor]).argmax()))
        left -= np.outer(left[:, factor], left[best] / left[best, factor])
    return markers


def turning_tangents(table: ParameterTable, values: np.ndarray, held: np.ndarray) -> np.ndarray:
    """For each `held` loading of uncorrelated factors, the turn that raises it alone by 1."""
    is_loading = table.is_a(Kind.LOADING)
    loadings = values[is_loading].reshape(table.item[-1] + 1, -1)
    turns = np.zeros((len(held), *loadings.shape))
    for turn, (a, b) in zip(turns, _turns(loadings.shape[1], False), strict=True):
        turn[:, a], turn[:, b] = -loadings[:, b], loadings[:, a]
    tangents = np.zeros((len(held), len(table)))
    tangents[:, is_loading] = turns.reshape(len(held), -1)
    return np.linalg.solve(tangents[:, held], tangents)


def through_the_rotation(covariance: np.ndarray, model: Model, rotation: str | None) -> np.ndarray:
    """Carry the covariance with some loadings held to that of the rotated estimates.

    A change in the estimates is followed by the turn that meets the criterion again.
    """
    criterion, size = CRITERIA[rotation], len(model.dimensions)
    if not (turns := _turns(size, criterion.is_oblique)):
        return covariance
    own, other = np.transpose(turns)

    def turned(angles: np.ndarray) -> np.ndarray:
        axes = np.eye(size)
        axes[own, other] += angles
        axes[other, own] -= angles * (not criterion.is_oblique)
        return _turned(model, axes, criterion.is_oblique).values

    slopes = _slopes(lambda *parts: criterion.conditions(*parts)[own, other], model)
    return along_flat_directions(covariance, _jacobian(turned, len(turns)), slopes)


def _slopes(function: Callable[[np.ndarray, np.ndarray], np.ndarray], model: Model) -> np.ndarray:
    """Of a function of the standardised loadings and the correlations, in the table's rows."""
    table, (responses, correlations) = model.table, _responses(model)
    loadings, units = responses.standardised(model, correlations), np.ones(len(table))
    units[table.is_a(Kind.LOADING)] = responses.sds(model, correlations).ravel()

    def moved(rows: np.ndarray, change: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        values = model.values.copy()
        values[rows] += change * units[rows]
        return _standardised(model.with_values(values))

    in_loadings = _jacobian(
        lambda x: function(loadings + x.reshape(loadings.shape), correlations), loadings.size
    ).reshape(-1, *loadings.shape)
    slopes = np.zeros((len(in_loadings), len(table)))
    if (latent := table.is_a(Kind.CORRELATION)).any():
        slopes[:, latent] = _jacobian(lambda x: function(*moved(latent, x)), latent.sum())
    # An item's parameters move only its own loadings, so every item can take a step at once.
    steps = [table.is_a(Kind.LOADING) & (table.position == d) for d in range(len(correlations))]
    for rows in [*steps, table.is_a(Kind.LOG_RESIDUAL_VARIANCE)]:
        up, down = (moved(rows, np.array(step))[0] for step in (_STEP, -_STEP))
        slopes[:, rows] = (in_loadings * (up - down)).sum(axis=2)[:, table.item[rows]] / (2 * _STEP)
    return slopes / units


def _jacobian(function: Callable[[np.ndarray], np.ndarray], size: int) -> np.ndarray:
    changes = [function(step) - function(-step) for step in _STEP * np.eye(size)]
    return np.transpose(changes) / (2 * _STEP)


def _turns(size: int, is_oblique: bool) -> list[tuple[int, int]]:
    """The ways in which one factor can take in another."""
    return [(a, b) for a in range(size) for b in range(size) if a < b or (is_oblique and a != b)]


def _parts(model: Model) -> tuple[np.ndarray, np.ndarray]:
    """The loadings as a matrix, and the factors' correlations."""
    loadings = model.values[model.table.is_a(Kind.LOADING)].reshape(len(model.items), -1)
    return loadings, model.latent_covariance(_NO_COVARIATES)[0]


def _responses(model: Model) -> tuple[Responses, np.ndarray]:
    """And the factors' correlations."""
    correlations = model.latent_covariance(_NO_COVARIATES)
    population = Population(np.ones(1), np.zeros(correlations.shape[:2]), correlations)
    return Responses.of(model, population, _NO_COVARIATES), correlations[0]


def _standardised(model: Model) -> tuple[np.ndarray, np.ndarray]:
    responses, correlations = _responses(model)
    return responses.standardised(model, correlations), correlations


def _turned(model: Model, axes: np.ndarray, is_oblique: bool) -> Model:
    """The same model in the factors axes × θ, each scaled to a variance of 1."""
    (loadings, correlations), table, values = _parts(model), model.table, model.values.copy()
    axes = axes / np.sqrt(np.diagonal(axes @ correlations @ axes.T))[:, None]
    values[table.is_a(Kind.LOADING)] = (loadings @ np.linalg.inv(axes)).ravel()
    if is_oblique and model.pairs:
        root = np.linalg.cholesky(axes @ correlations @ axes.T)
        remaining = np.sqrt((root[:, ::-1] ** 2).cumsum(axis=1)[:, ::-1])
        low, high = np.transpose(model.pairs)
        values[table.is_a(Kind.CORRELATION)] = np.arctanh(root[high, low] / remaining[high, low])
    return model.with_values(values)
