"""Normal priors that draw weak effects on θ's mean and variance towards 0, as the data suggest."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import compress
from typing import NamedTuple

import numpy as np
from scipy.special import softmax

from latentscore.data import Design
from latentscore.data.messages import unknown_name
from latentscore.fit.job import Fit, Job
from latentscore.fit.search.evidence import impact_profile
from latentscore.model import Kind, Model, Prior, Row, Status

# An effect is slight, or has one of the larger sizes; in SDs of θ, for one SD of its covariate.
_SIZES = np.array([0.05, 0.15, 0.3, 0.6, 1.2])
_AMONG_THE_LARGER = np.array([0.35, 0.35, 0.2, 0.1])
_FINE_SIZES = np.geomspace(0.02, 5, 100)
_NEGLIGIBLE = 0.01  # a share of the estimate
_NOT_WEAK = 1.5
_FOR_A_VARIANCE = 0.6  # effects on its logarithm tend to be smaller
_ROUNDS = 4


class Shrinkable(NamedTuple):
    """A term in one dimension's mean or log variance."""

    kind: Kind
    dimension: int
    columns: tuple[int, ...]

    @property
    def rows(self) -> list[Row]:
        return [Row(self.kind, -1, self.dimension, column) for column in self.columns]

    def deviations(self, design: Design) -> np.ndarray:
        """What the prior is on: coefficients, or how far a factor's levels lie from their mean."""
        size = len(self.columns)
        if size < 2 or not design.is_factor(self.columns):
            return np.eye(size)
        return _halving_contrasts(size + 1)[:, :size] / design.scale[list(self.columns)]


def _halving_contrasts(n: int) -> np.ndarray:
    """Orthonormal contrasts of one half of n levels with the other, and so on within each half.

    Their squares add up to those of the distances from the mean, with n log n weights for n².
    """
    contrasts, spans = np.zeros((n - 1, n)), [(0, n)]
    for weights in contrasts:
        first, end = spans.pop()
        middle = (first + end) // 2
        weights[first:middle], weights[middle:end] = end - middle, first - middle
        spans += [(a, b) for a, b in ((first, middle), (middle, end)) if b - a > 1]
    return contrasts / np.linalg.norm(contrasts, axis=1, keepdims=True)


def named_terms(model: Model, design: Design) -> dict[str, Shrinkable]:
    """The model's terms, by the names that the option `shrinkage` takes."""
    table, found = model.table, {}
    for kind, word in ((Kind.MEAN, "mean"), (Kind.LOG_VARIANCE, "variance")):
        for term in design.terms(design.formula_of(table.column[table.is_a(kind)].tolist())):
            for d, name in enumerate(model.dimensions):
                found[f"{word} of {name} ~ {term.name}"] = Shrinkable(kind, d, term.columns)
    return found


def stated_shrinkage(job: Job, model: Model) -> dict[Shrinkable, float]:
    stated = job.spec.shrinkage or {}
    terms = named_terms(model, job.schema.design) if stated else {}
    for name in stated.keys() - terms.keys():
        raise unknown_name(name, terms, "shrinkage", "an effect of the model")
    return {terms[name]: sd for name, sd in stated.items()}


def unshrunk(model: Model) -> Model:
    return replace(model, priors=tuple(prior for prior in model.priors if not prior.is_chosen))


def with_shrinkage(job: Job, model: Model, sds: Mapping[Shrinkable, float]) -> Model:
    """The model with these priors in place of any that were chosen before."""
    priors = list(unshrunk(model).priors)
    free = set(compress(model.table.rows, model.table.has(Status.FREE)))
    for term, sd in sds.items():
        rows, design = term.rows, job.schema.design
        if design.is_factor(term.columns) and not free.issuperset(rows):
            continue  # which contrasts were left would depend on the order of the levels
        for weights in term.deviations(design):
            on = tuple((rows[k], float(weights[k])) for k in np.flatnonzero(weights))
            priors.append(Prior(on, 0.0, sd, is_chosen=True))
    return replace(model, priors=tuple(priors))


def chosen_shrinkage(fit: Fit, terms: Sequence[Shrinkable]) -> dict[Shrinkable, float]:
    """For each term, the SD of the normal prior that gives its posterior mean over `_SIZES`.

    Terms are weighed in turn, given the others' priors, so that correlated ones share the credit.
    """
    if not terms:
        return {}
    model, design = fit.solution.model, fit.job.schema.design
    rows = [row for term in terms for row in term.rows]
    profile, sizes = impact_profile(fit, rows), np.array([len(term.columns) for term in terms])
    starts = sizes.cumsum() - sizes
    design_effects = profile.design_effects(starts)
    # In these coordinates every term's prior is a multiple of the identity.
    spread = model.latent_sds(fit.job.runner.totals.design_mean[None])[0]
    units = np.array(
        [spread[t.dimension] if t.kind == Kind.MEAN else _FOR_A_VARIANCE for t in terms]
    )
    back, places = (
        np.zeros((len(rows),) * 2),
        [slice(a, a + n) for a, n in zip(starts, sizes, strict=True)],
    )
    for term, at, unit in zip(terms, places, units, strict=True):
        deviations = term.deviations(design)
        back[at, at] = unit * np.linalg.inv(np.linalg.cholesky(deviations.T @ deviations)).T
    information = back.T @ profile.information @ back
    values = np.array([model.value(row) for row in rows])
    pull = back.T @ (profile.gradient + profile.information @ values)

    sds, is_larger = np.full(len(terms), _SIZES[2]), np.full(len(terms), 0.5)
    for _ in range(_ROUNDS):
        share = (is_larger.sum() + 1) / (len(terms) + 2)
        log_prior = np.log(np.append(1 - share, share * _AMONG_THE_LARGER))
        covariance = np.linalg.inv(information + np.diag((design_effects / sds**2).repeat(sizes)))
        for k, at in enumerate(places):
            before = design_effects[k] / sds[k] ** 2
            precision = np.linalg.inv(covariance[at, at])
            precisions, vectors = np.linalg.eigh(precision - before * np.eye(sizes[k]))
            own = vectors.T @ precision @ covariance[at] @ pull / design_effects[k]
            sds[k], is_larger[k] = _weighed(
                np.maximum(precisions, 1e-9) / design_effects[k], own, log_prior
            )
            # Woodbury's identity brings the covariance up to date with this term's new prior.
            change = design_effects[k] / sds[k] ** 2 - before
            inner = np.eye(sizes[k]) + change * covariance[at, at]
            covariance -= change * covariance[:, at] @ np.linalg.solve(inner, covariance[at])
    sds = sds / np.sqrt(design_effects)
    lost = np.add.reduceat(np.diagonal(covariance), starts) / sizes / sds**2
    # A prior would only hide an effect that runs away, as for a group at the floor of every item.
    squares = np.add.reduceat(np.linalg.solve(back, values) ** 2, starts)
    is_weak = squares / sizes < _NOT_WEAK**2
    chosen = compress(zip(terms, sds * units, strict=True), is_weak & (lost > _NEGLIGIBLE))
    return {term: float(f"{sd:.2g}") for term, sd in chosen}


def _weighed(
    precisions: np.ndarray, pulls: np.ndarray, log_prior: np.ndarray
) -> tuple[float, float]:
    """The matching SD and the chance of a larger size, from estimates of pull / precision."""

    def kept(sds: np.ndarray) -> np.ndarray:
        ratios = np.outer(sds**2, precisions)
        return ratios / (1 + ratios)

    shares = kept(_SIZES)
    ratios = shares * pulls**2 / precisions - np.log1p(np.outer(_SIZES**2, precisions))
    weights = softmax(log_prior + ratios.sum(axis=1) / 2)
    sd = np.interp(weights @ shares.mean(axis=1), kept(_FINE_SIZES).mean(axis=1), _FINE_SIZES)
    return float(sd), float(1 - weights[0])
