"""Fitting latent classes from many starts."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pandas as pd

from latentscore.engine.backends.threads import ordered_map
from latentscore.fit.job import Fit, Job
from latentscore.fit.optimiser import Ascent, Solution
from latentscore.fit.problem import Problem
from latentscore.fit.undetermined import needed_priors
from latentscore.inference.scale import populations
from latentscore.model import Kind, Model, Prior, Row, Status
from latentscore.model.parameters import same_as
from latentscore.model.spec import is_auto

ROUGH_TOLERANCE = 0.003
_FINALISTS_WITHIN = 1.0
_SAME_OPTIMUM = 0.1
_DEGENERACY_HANDICAP = 10.0  # a class with its variance at a bound must be clearly needed
# A spare class could otherwise collect a few very consistent people, at a huge variance that throws
# off the scale of everyone's scores.
_VARIANCE_RATIOS, _BEYOND_THE_RATIOS = (0.01, 4.0), 0.22  # to one class's; an SD of the logarithm


def fit_from_starts(
    job: Job, model: Model, one_class: Model, n_starts: int, rng: np.random.Generator
) -> Fit:
    """The best solution, and a table of the starts. They spread out from the one-class fit."""
    low, high = np.log(_VARIANCE_RATIOS) + one_class.value(Row(Kind.LOG_VARIANCE))
    variances = [Row(Kind.LOG_VARIANCE, latent_class=c) for c in range(model.n_classes)]
    limit = (high + low) / 2, _BEYOND_THE_RATIOS, (high - low) / 2
    model = replace(model, priors=(*model.priors, *(Prior(same_as(v), *limit) for v in variances)))
    problem = Problem(model, job.runner, job.settings)
    kinds, starts = zip(*_starts(model, one_class, n_starts, rng), strict=True)

    def screen(start: Model) -> tuple[Ascent, Solution]:
        ascent = Ascent(problem, start)
        return ascent, ascent.run(max(ROUGH_TOLERANCE, job.settings.tolerance))

    ascents, screened = zip(*ordered_map(screen, starts, problem.runner.n_jobs), strict=True)
    logliks = np.nan_to_num([_merit(solution) for solution in screened], nan=-np.inf)
    # Close runners-up may overtake, unless they are at the same optimum. Rounding lets the first
    # of equals go on, whatever the order of summation.
    ranked = np.argsort((logliks.max() - logliks).round(2), kind="stable")
    finished: dict[int, Solution] = {}
    # A fit that is going to get priors need not follow its estimates to infinity first.
    is_rough = is_auto(job.spec.prior) and bool(needed_priors(screened[ranked[0]]))
    for k in ranked[logliks[ranked] > logliks.max() - _FINALISTS_WITHIN]:
        if len(finished) < 3 and all(
            abs(logliks[k] - logliks[other]) > _SAME_OPTIMUM for other in finished
        ):
            finished[k] = ascents[k].run(ROUGH_TOLERANCE / 10) if is_rough else ascents[k].finish()
    best = max(finished.values(), key=lambda solution: round(_merit(solution), 3))
    solutions = [finished.get(k, solution) for k, solution in enumerate(screened)]
    final = np.array([solution.loglik for solution in solutions])
    table = pd.DataFrame(
        {
            "kind": kinds,
            "loglik": final / problem.runner.weight_factor,
            "n_iter": [solution.n_iter for solution in solutions],
            "converged": [solution.converged for solution in solutions],
            "degenerate": [_is_degenerate(solution) for solution in solutions],
            "reached_best": np.abs(final - best.loglik) < _SAME_OPTIMUM,
        }
    )
    return Fit(job, best, {"starts": table})


def _is_degenerate(solution: Solution) -> bool:
    return bool(solution.at_edge[solution.model.table.kind == Kind.LOG_VARIANCE].any())


def _merit(solution: Solution) -> float:
    return solution.loglik - _DEGENERACY_HANDICAP * _is_degenerate(solution)


def classes_by_size(solution: Solution) -> list[int]:
    shares = populations([solution.model], solution.problem.runner)[0].shares
    return list(np.argsort(-shares.round(9), kind="stable").tolist())


def in_order(solution: Solution, order: list[int]) -> Solution:
    if order == sorted(order):
        return solution
    model, table = solution.model, solution.model.table
    moved = [Row(*row[:-1], order[row.latent_class]) for row in table.rows]
    numbers = np.array([table.number.get(old, -1) for old in moved])
    values = np.where(numbers >= 0, model.values[numbers], 0.0)
    for k in np.flatnonzero(table.is_a(Kind.MEMBERSHIP)):
        values[k] -= model.value(table.rows[k]._replace(latent_class=order[0]))
    at_edge = np.where(numbers >= 0, solution.at_edge[numbers], solution.at_edge)
    return replace(solution, model=model.with_values(values), at_edge=at_edge, curvature=None)


def _starts(
    model: Model, one_class: Model, n_starts: int, rng: np.random.Generator
) -> Iterator[tuple[str, Model]]:
    table = model.table
    pooled = np.array([one_class.value(row._replace(latent_class=0)) for row in table.rows])
    rows = np.flatnonzero(table.kind == Kind.INTERCEPT)
    item, predictor, latent_class = table.item[rows], table.position[rows], table.latent_class[rows]
    score = np.array([model.items[j].form.shift[k] for j, k in zip(item, predictor, strict=True)])
    top = np.array([len(each.used) - 1.0 for each in model.items])[item]
    # Random numbers go to items by their easiness, so the order of the columns does not matter.
    easiness = np.bincount(item, pooled[rows] / score)
    rank = np.argsort(np.argsort(easiness.round(6), kind="stable"))[item]
    ladder = np.linspace(-1, 1, model.n_classes)[latent_class]
    inner = 4 * score * (top - score) / top**2  # 0 at the ends of the scale, 1 in its middle
    variances = np.array(
        [table.number[Row(Kind.LOG_VARIANCE, -1, 0, 0, c)] for c in range(model.n_classes)]
    )

    def start(change: np.ndarray, log_variances: np.ndarray | float = 0.0) -> Model:
        values = pooled.copy()
        values[rows] += change
        values[variances] += log_variances
        return model.with_values(np.where(table.has(Status.FIXED), model.values, values))

    informed = [
        ("extreme style", start(1.2 * ladder * (score < top))),
        ("threshold spread", start(0.7 * ladder * inner, np.linspace(-0.5, 0.5, model.n_classes))),
        ("item contrast", start(0.5 * ladder * score * np.sign(rank - rank.mean()))),
        ("level", start(0.5 * ladder * score, -0.3)),
    ]
    yield from informed[:n_starts]
    for _ in range(n_starts - len(informed)):
        by_class = rng.normal(size=(model.n_classes, 3)) * [0.8, 0.3, 0.3]
        by_item = rng.normal(size=(model.n_classes, len(model.items), 2))[latent_class, rank]
        size = rng.uniform(0.1, 0.6)
        spread = by_class[latent_class, 0] + size * by_item[:, 0]
        level = by_class[latent_class, 1] + size * by_item[:, 1]
        yield "random", start(spread * inner + level * score, by_class[:, 2])
