"""The rules that give θ its origin, unit and direction."""

from typing import Literal, NamedTuple

import numpy as np

from latentscore.data import Design
from latentscore.engine.backends.runner import Runner
from latentscore.engine.blocks import Block
from latentscore.exceptions import InputError
from latentscore.model import Kind, Model, Population, Row
from latentscore.model.population import moment_sums
from latentscore.model.rescaling import Freedom, Rescaling

# marginal: mean 0 and variance 1 over the sample. reference: where all covariates are 0.
# residual: mean 0 over the sample, and variance 1 given the covariates.
# midpoint, location and mean link latent classes.
ScaleRule = Literal["marginal", "reference", "residual", "midpoint", "location", "mean"]
_STEP = 1e-5
_FARTHEST_REFERENCE = 50.0  # in means and log variances; beyond it, digits are lost


class Scaled(NamedTuple):
    model: Model
    population: Population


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
            unit[freedom.dimension] = np.exp(offset / 2) * _direction(model, freedom.dimension)
        else:
            origin[list(freedom.classes), freedom.dimension] = offset
    values = rescaling.moved(model.values, origin, unit)
    for freedom in rescaling.freedoms:  # what the rule sets to 0 should print as 0
        values[freedom.row] *= abs(values[freedom.row]) > 1e-12
    return Scaled(model.with_values(values), population.moved(origin, unit))


def through_the_rule(
    covariance: np.ndarray, model: Model, rule: ScaleRule, design: Design, runner: Runner
) -> np.ndarray:
    """Carry the covariance with the scale's rows held to that of the normalised estimates."""
    rescaling = Rescaling(model)
    freedoms, latent = rescaling.freedoms, list(model.table.of_item(-1))
    if not freedoms:
        return covariance
    steps = _STEP * np.array([np.arange(len(model.values)) == row for row in latent])
    nearby = [model.with_values(model.values + step) for step in (*steps, *-steps)]
    here, *around = populations([model, *nearby], runner)
    landmarks, landmark_slopes = _landmarks(model, rule)
    offsets = np.array(
        [
            _offsets(m, freedoms, rule, design, p, landmarks)
            for m, p in zip(nearby, around, strict=True)
        ]
    )
    # The offsets are linear in the landmarks.
    at_zero, *at_units = (
        _offsets(model, freedoms, rule, design, here, marks)
        for marks in np.eye(model.n_classes + 1)[:, 1:]
    )
    slopes = (np.array(at_units) - at_zero).T @ landmark_slopes
    slopes[:, latent] = (offsets[: len(latent)] - offsets[len(latent) :]).T / (2 * _STEP)
    tangents = rescaling.tangents(model.values).T
    back = np.linalg.solve(slopes @ tangents, slopes)
    half = covariance - tangents @ (back @ covariance)
    return half - (half @ back.T) @ tangents.T


def populations(models: list[Model], runner: Runner) -> list[Population]:
    """Each model's latent distribution over the sample's covariates."""
    if not any(model.table.column[model.table.of_item(-1)].any() for model in models):
        constant = np.eye(1, len(runner.totals.design_products))
        return [Population.from_sums(moment_sums(model, constant, np.ones(1))) for model in models]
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
        variances = np.diagonal(model.latent_covariance(design.origin)[0])
        means = model.latent_mean(design.origin) if rule == "reference" else means
    offsets = []
    for freedom in freedoms:
        d, own = freedom.dimension, freedom.classes[0]
        if freedom.is_unit:
            offsets.append(np.log(variances[d]))
        elif len(freedom.classes) > 1:
            offsets.append(population.shares @ means[:, d])
        elif rule in ("midpoint", "location"):
            offsets.append(landmarks[own] + population.shares @ (means[:, d] - landmarks))
        else:
            offsets.append(means[own, d])
    return np.array(offsets)


def _direction(model: Model, dimension: int) -> float:
    """+1 if most items rise with the dimension."""
    table = model.table
    own = (table.kind == int(Kind.LOADING)) & (table.position == dimension) & (table.column == 0)
    loadings = model.values[own]
    if majority := np.sign(loadings).sum():
        return float(np.sign(majority))
    # Dividing by a normal item's residual SD keeps its units from breaking the tie.
    log_variances = [model.value(Row(Kind.LOG_RESIDUAL_VARIANCE, j)) for j in table.item[own]]
    return -1.0 if loadings @ np.exp(-0.5 * np.array(log_variances)) < 0 else 1.0


def _landmarks(model: Model, rule: ScaleRule) -> tuple[np.ndarray, np.ndarray]:
    """The value of θ that a link equates across classes, and its gradient in the parameters."""
    table = model.table
    marks, slopes = np.zeros(model.n_classes), np.zeros((model.n_classes, len(table)))
    if rule not in ("midpoint", "location") or model.n_classes == 1:
        return marks, slopes
    for c in range(model.n_classes):
        rows = np.flatnonzero((table.kind == int(Kind.INTERCEPT)) & (table.latent_class == c))
        item = table.item[rows]
        scores = np.concatenate([each.form.shift for each in model.items])
        is_top = np.append(item[1:] != item[:-1], True)
        if rule == "location":  # an item's location is the mean of its thresholds
            slopes[c, rows] = -(is_top / scores) / len(model.items)
            marks[c] = slopes[c] @ model.values
        else:
            marks[c], slopes[c, rows] = _midpoint(
                model.values[rows], scores, item, scores[is_top].sum() / 2
            )
    return marks, slopes


def _midpoint(
    intercepts: np.ndarray, scores: np.ndarray, item: np.ndarray, target: float
) -> tuple[float, np.ndarray]:
    """Where partial credit items' expected total reaches the target, and its gradient."""
    theta, low, high = 0.0, -50.0, 50.0
    for _ in range(100):
        logits = intercepts + scores * theta
        peaks = np.zeros(item[-1] + 1)
        np.maximum.at(peaks, item, logits)
        odds = np.exp(logits - peaks[item])
        probabilities = odds / (np.exp(-peaks) + np.bincount(item, odds))[item]
        expected = np.bincount(item, probabilities * scores)
        covariances = probabilities * (scores - expected[item])
        step = (target - expected.sum()) / (covariances @ scores + 1e-300)
        if abs(step) < 1e-12:
            break
        low, high = (theta, high) if step > 0 else (low, theta)
        theta = theta + step if low < theta + step < high else (low + high) / 2
    return theta, -covariances / (covariances @ scores + 1e-300)
