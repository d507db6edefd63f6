"""What an exploratory fit adds to others: its number of factors, its start and its rotation."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from latentscore.data import Schema
from latentscore.data.limits import MAX_FACTORS_TO_EXPLORE, check_limit
from latentscore.data.messages import shown
from latentscore.engine.backends.datasets import Dataset
from latentscore.engine.backends.runner import Runner
from latentscore.engine.backends.threads import serial_blas
from latentscore.exceptions import DataWarning, InputError, NotIdentifiedError, warn
from latentscore.fit.identification.rank import NEGLIGIBLE
from latentscore.fit.job import Controls, Fit
from latentscore.fit.problem import Problem
from latentscore.inference.exploratory.criteria import CRITERIA
from latentscore.inference.exploratory.factor_count import (
    count_factors,
    most_factors,
    principal_axes,
)
from latentscore.inference.exploratory.polychoric import Correlations
from latentscore.inference.rotation import marker_items, rotated
from latentscore.model import Kind, Model, Row, Status
from latentscore.model.building import build
from latentscore.model.families.base import LOGISTIC_SD
from latentscore.model.spec import ModelSpec, is_auto

_LARGEST_STARTING_COMMUNALITY = 0.85


def correlations_of(
    spec: ModelSpec, schema: Schema, dataset: Dataset, controls: Controls
) -> Correlations:
    model = build(replace(spec, n_factors=1), schema)
    for item, coding in zip(model.items, schema.items, strict=True):
        family = item.family
        if not (family.free_loadings and family.is_ordered) or family.answer_kind == "count":
            raise InputError(
                f"{shown(coding.name)} is a {family.name} item, and has no loadings that can be "
                "rotated. Use item_type='graded' or 'gpcm' for ratings, 'normal' for measurements "
                "and counts, and a key for options that are right or wrong."
            )
    if len(model.items) < 3:
        raise NotIdentifiedError("Factors need at least three items whose answers vary. Add items.")
    runner = dataset.runner(model, controls.weight_type == "frequency", controls.n_jobs)
    return Correlations.of(model.items, runner)


class Exploration(NamedTuple):
    spec: ModelSpec  # with a number of factors
    correlations: Correlations
    reports: dict[str, pd.DataFrame]

    @classmethod
    def of(
        cls, spec: ModelSpec, schema: Schema, dataset: Dataset, controls: Controls
    ) -> "Exploration":
        with serial_blas():
            correlations, reports = correlations_of(spec, schema, dataset, controls), {}
            if is_auto(spec.n_factors):
                reports["parallel_analysis"] = table = count_factors(correlations)
                spec = replace(spec, n_factors=_chosen(int(table["kept"].sum()), spec.rotation))
            _check_identified(spec.n_factors, correlations.counts > 0)
        return cls(spec, correlations, reports)

    def started(self, model: Model, runner: Runner) -> Model:
        """Uncorrelated factors, from a least-squares analysis of the correlations.

        To keep them from turning, each has a marker item that loads on no later one.
        """
        size, table = len(model.dimensions), model.table
        loadings = principal_axes(self.correlations, size)
        # Limits and priors look at one loading at a time, so items should lie near the axes.
        loadings = loadings @ CRITERIA["varimax"].best_axes(loadings, n_starts=1).T
        markers = marker_items(loadings)
        loadings = loadings @ np.linalg.qr(loadings[markers].T)[0]
        common = (loadings**2).sum(axis=1, keepdims=True)
        loadings /= np.sqrt(np.maximum(common / _LARGEST_STARTING_COMMUNALITY, 1))
        unique, known = 1 - (loadings**2).sum(axis=1), {}
        tallies = runner.totals.tallies(model.items, runner.weight_factor)
        for j, (item, tally) in enumerate(zip(model.items, tallies, strict=True)):
            if not item.used:
                sd = np.sqrt(tally.variance)
                known[Row(Kind.LOG_RESIDUAL_VARIANCE, j)] = np.log(tally.variance * unique[j])
            else:
                # A category's score multiplies a partial credit item's loading.
                sd = LOGISTIC_SD / np.sqrt(unique[j] * item.form.scoring.max())
                for k in range(len(item.form.shift)):
                    row = Row(Kind.INTERCEPT, j, k)
                    known[row] = model.value(row) / 1.2 / np.sqrt(unique[j])
            known |= {Row(Kind.LOADING, j, d): sd * loadings[j, d] for d in range(size)}
        zeros = {row: Status.FIXED for row in table.rows if row.kind == Kind.CORRELATION}
        zeros |= {Row(Kind.LOADING, markers[low], high): Status.SCALE for low, high in model.pairs}
        return model.with_table(table.changed(zeros)).with_known(known | dict.fromkeys(zeros, 0.0))

    def finished(self, fit: Fit) -> Fit:
        """The same optimum, in the rotated factors."""
        solution = fit.solution
        model, table = rotated(solution.model, self.spec.rotation), solution.model.table
        problem = Problem(model, fit.job.runner, fit.job.settings)
        stopped = table.item[solution.at_edge & table.is_slope]
        at_edge = solution.at_edge | (np.isin(table.item, stopped) & table.is_slope)
        solution = replace(solution, model=model, problem=problem, at_edge=at_edge, curvature=None)
        return fit._replace(solution=solution, reports=self.reports | fit.reports)


def _check_identified(size: int, together: np.ndarray) -> None:
    """The pairs that someone answered must leave the loadings no freedom but to turn."""
    n_items = len(together)
    if size > (most := most_factors(n_items)):
        raise NotIdentifiedError(
            f"{size} factors are not identified: {n_items} items can show at most {most}. Lower "
            "n_factors, or add items."
        )
    if together.all():
        return
    links = together & ~np.eye(n_items, dtype=bool)
    generic = np.random.default_rng(0).normal(size=(n_items, size))
    products = np.einsum("jk,ka,jb->jakb", links, generic, generic)
    products[range(n_items), :, range(n_items)] = np.einsum(
        "jk,ka,kb->jab", links, generic, generic
    )
    values = np.linalg.eigvalsh(products.reshape(generic.size, -1))
    if (values < NEGLIGIBLE * values[-1]).sum() > size * (size - 1) // 2:
        raise NotIdentifiedError(
            f"{size} factor(s) are not identified: too few pairs of items were answered by the "
            "same people. Explore each set of items that went together by itself."
        )


def _chosen(n_found: int, rotation: str | None) -> int:
    if not n_found:
        warn(
            "Parallel analysis finds no factor: the items go together no more than chance allows. "
            "One factor was fitted, and its scores say little.",
            DataWarning,
        )
    # It counts groups of items, and a general factor comes on top of those.
    size = max(n_found, 1) + CRITERIA[rotation].n_general * (n_found > 1)
    advice = "Parallel analysis found these. State n_factors, or explore some items at a time."
    check_limit("factors", size, MAX_FACTORS_TO_EXPLORE, advice)
    return size
