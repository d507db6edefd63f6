"""The rules that give θ its origin, unit and direction."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from latentscore.data import Design
from latentscore.engine.backends.runner import Runner
from latentscore.engine.blocks import Block
from latentscore.engine.rules import Rule
from latentscore.exceptions import InputError
from latentscore.inference.doubts import Doubts
from latentscore.inference.sampling import Influence
from latentscore.model import Kind, Model, Population
from latentscore.model.penalty import Penalty
from latentscore.model.population import moment_sums
from latentscore.model.rescaling import Freedom, Rescaling
from latentscore.model.spec import ScaleRule

_STEP = 1e-5
_FARTHEST_REFERENCE = 50.0  # in means and log variances; beyond it, digits are lost


class Scaled(NamedTuple):
    model: Model
    population: Population
    origin: np.ndarray  # on the scale that the model had
    unit: np.ndarray


class Optimum(NamedTuple):
    """A fit on the scale of its climb, on which its penalty is stated."""

    model: Model
    rule: Rule
    penalty: Penalty
    at_edge: np.ndarray  # for each row of the parameter table
    origin: np.ndarray  # of the reported scale
    unit: np.ndarray
    doubts: Doubts = Doubts()


def normalise(
    model: Model, rescaling: Rescaling, rule: ScaleRule, design: Design, runner: Runner
) -> Scaled:
    """Put a fitted model on the scale that the rule states."""
    population = populations([model], runner)[0]
    landmarks = _landmarks(model, rule)[0]
    offsets = _offsets(model, rescaling.freedoms, rule, design, population, landmarks)
    if rule == "reference" and np.abs(offsets).max(initial=0) > _FARTHEST_REFERENCE:
        raise InputError(
            "scale='reference' sets the scale where all covariates are 0, which is far outside "
            "these data. Centre the covariates, as in I(year - 1980), or use scale='marginal'."
        )
    origin, unit = np.zeros_like(population.means), np.ones(len(model.dimensions))
    for freedom, offset in zip(rescaling.freedoms, offsets, strict=True):
        if freedom.is_unit:
            unit[list(freedom.dimensions)] = np.exp(offset / 2) * model.direction(
                freedom.dimensions[0]
            )
        else:
            origin[np.ix_(freedom.classes, freedom.dimensions)] = offset
    values = rescaling.moved(model.values, origin, unit)
    for freedom in rescaling.freedoms:  # what the rule sets to 0 should print as 0
        values[freedom.row] *= abs(values[freedom.row]) > 1e-12
    return Scaled(model.with_values(values), population.moved(origin, unit), origin, unit)


class LinearRule(NamedTuple):
    """The rule near a scaled model.

    Where it takes moments over the sample, they vary with the covariates that were drawn. Its
    `influences` are then those of the rows on what it wants at 0.
    """

    tangents: np.ndarray  # (parameters, freedoms)
    slopes: np.ndarray  # (freedoms, parameters)
    influences: list[Influence]

    @classmethod
    def of(
        cls, model: Model, rule: ScaleRule, design: Design, runner: Runner
    ) -> "LinearRule | None":
        rescaling = Rescaling(model)
        freedoms, latent = rescaling.freedoms, list(model.table.of_item(-1))
        if not freedoms:
            return None
        steps = _STEP * np.array([np.arange(len(model.values)) == row for row in latent])
        nearby = [model.with_values(model.values + step) for step in (*steps, *-steps)]
        here, *around = populations([model, *nearby], runner)
        landmarks, landmark_slopes = _landmarks(model, rule)

        def changes(models: list[Model], around: list[Population]) -> np.ndarray:
            pairs = zip(models, around, strict=True)
            offsets = [_offsets(m, freedoms, rule, design, p, landmarks) for m, p in pairs]
            return np.subtract(*np.split(np.array(offsets), 2)) / (2 * _STEP)

        # The offsets are linear in the landmarks.
        at_zero, *at_units = (
            _offsets(model, freedoms, rule, design, here, marks)
            for marks in np.eye(model.n_classes + 1)[:, 1:]
        )
        slopes = (np.array(at_units) - at_zero).T @ landmark_slopes
        slopes[:, latent] = changes(nearby, around).T
        influences: list[Influence] = []
        if rule != "reference" and model.table.column[latent].any():
            around = _nudged(here)
            by_moment = changes([model] * len(around), around) / runner.totals.total_weight
            influences.append(partial(_influence, model, here, by_moment))
        return cls(rescaling.tangents(model.values).T, slopes, influences)

    def carried(self, covariance: np.ndarray) -> np.ndarray:
        """From the covariance with the scale's rows held to that of the scaled estimates.

        The parameters are followed by the `influences`' statistics, which are used up.
        """
        own = np.eye(len(self.slopes))[:, : len(self.slopes) * len(self.influences)]
        return along_flat_directions(covariance, self.tangents, np.hstack([self.slopes, own]))


def along_flat_directions(
    covariance: np.ndarray, tangents: np.ndarray, slopes: np.ndarray
) -> np.ndarray:
    """The covariance of estimates that slide along `tangents` until slopes × change is 0."""
    size = len(tangents)
    back = np.linalg.solve(slopes[:, :size] @ tangents, slopes)
    return transformed(covariance, lambda x: x[:size] - tangents @ (back @ x), slopes.shape[1])


def transformed(
    covariance: np.ndarray, linear: Callable[[np.ndarray], np.ndarray], size: int
) -> np.ndarray:
    """The covariance once a linear map has replaced the first `size` variables."""
    for _ in range(2):  # the rows, then the columns
        mapped, rest = linear(covariance[:size]), covariance[size:]
        covariance = (np.vstack([mapped, rest]) if len(rest) else mapped).T
    return covariance


def _nudged(population: Population) -> list[Population]:
    """With a step up in each class's share, means and variances in turn, and then a step down."""
    (shares, means, covariances), size = population, population.means.shape[1]
    steps = _STEP * np.eye(len(shares) * (1 + 2 * size)).reshape(-1, len(shares), 1 + 2 * size)
    return [
        Population(
            shares + step[:, 0],
            means + step[:, 1 : 1 + size],
            covariances + step[:, 1 + size :, None] * np.eye(size),
        )
        for step in (*steps, *-steps)
    ]


def _influence(
    model: Model, population: Population, by_moment: np.ndarray, block: Block
) -> np.ndarray:
    """How each row moves the moments that `_nudged` does, and through them the offsets."""
    design, moves = block.rows.patterns, []
    for c, (share, mean, covariance) in enumerate(zip(*population, strict=True)):
        own, apart = model.class_probabilities(design)[:, [c]], model.latent_mean(design, c) - mean
        wider = np.einsum("nii->ni", model.latent_covariance(design, c) - covariance) + apart**2
        moves += [own - share, np.hstack([apart, wider]) * own / max(share, 1e-300)]
    return (np.hstack(moves) @ by_moment)[block.pattern_of_row]


def populations(models: list[Model], runner: Runner) -> list[Population]:
    """Each model's latent distribution over the sample's covariates."""
    if not any(model.table.column[model.table.of_item(-1)].any() for model in models):
        constant = np.eye(1, len(runner.totals.design_products))
        return [Population.over(model, constant) for model in models]
    return [Population.from_sums(sums) for sums in runner.total(_moment_sums, models)]


def _moment_sums(block: Block, models: list[Model]) -> np.ndarray:
    return np.array([moment_sums(m, block.rows.patterns, block.pattern_weights) for m in models])


def _offsets(
    model: Model,
    freedoms: list[Freedom],
    rule: ScaleRule,
    design: Design,
    population: Population,
    landmarks: np.ndarray,
) -> np.ndarray:
    """For each freedom, the mean or log variance that the rule wants at 0."""
    means, variances = population.means, np.diagonal(population.covariances[0])
    if rule in ("reference", "residual"):
        at = design.origin if rule == "reference" else design.average
        variances = np.diagonal(model.latent_covariance(at)[0])
        means = model.latent_mean(design.origin) if rule == "reference" else means
    offsets = []
    for freedom in freedoms:
        d, own = freedom.dimensions[0], freedom.classes[0]
        if freedom.is_unit:
            offsets.append(np.log(variances[d]))
        elif len(freedom.classes) > 1:
            offsets.append(population.shares @ means[:, d])
        elif rule in ("midpoint", "location"):
            offsets.append(landmarks[own] + population.shares @ (means[:, d] - landmarks))
        else:
            offsets.append(means[own, d])
    return np.array(offsets)


def _landmarks(model: Model, rule: ScaleRule) -> tuple[np.ndarray, np.ndarray]:
    """The value of θ that a link equates across classes, and its gradient in the parameters."""
    table = model.table
    marks, slopes = np.zeros(model.n_classes), np.zeros((model.n_classes, len(table)))
    if rule not in ("midpoint", "location") or model.n_classes == 1:
        return marks, slopes
    for c in range(model.n_classes):
        rows = np.flatnonzero(table.is_a(Kind.INTERCEPT) & (table.latent_class == c))
        if rule == "location":  # an item's location is the mean of its thresholds
            is_top = np.append(np.diff(table.item[rows]) > 0, True)
            slopes[c, rows[is_top]] = [
                -1 / i.form.shift[-1] / len(model.items) for i in model.items
            ]
            marks[c] = slopes[c] @ model.values
        else:
            marks[c], slopes[c, rows] = _midpoint(model, c)
    return marks, slopes


def _midpoint(model: Model, latent_class: int) -> tuple[float, np.ndarray]:
    """Where partial credit items expect half their top total, and its slope in each intercept."""
    theta, low, high, batches = 0.0, -50.0, 50.0, list(model.curves.batches(1))
    target = sum(len(item.used) - 1 for item in model.items) / 2
    for _ in range(100):
        at = np.full((1, 1, 1, 1), theta), np.ones((1, 1)), [latent_class]
        curves = [model.curves.curve(batch, *at) for batch in batches]
        variance = sum(curve.variance.sum() for curve in curves)
        step = (target - sum(curve.mean.sum() for curve in curves)) / variance
        if abs(step) < 1e-12:
            break
        low, high = (theta, high) if step > 0 else (low, theta)
        theta = theta + step if low < theta + step < high else (low + high) / 2
    covariances = [
        (c.probabilities * (c.support - c.mean))[list(c.item.form.categories)].T.ravel()
        for c in curves
    ]
    return theta, -np.concatenate(covariances) / variance
