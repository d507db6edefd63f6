"""Design columns that a search may add: bends, products, and a reference level's indicator."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import compress
from typing import NamedTuple

import numpy as np

from latentscore.data import Design
from latentscore.data.formula.expressions import parse_expression, quoted
from latentscore.data.formula.factors import Recipe
from latentscore.data.formula.transforms import bend
from latentscore.engine.backends.runner import Runner
from latentscore.engine.blocks import Block
from latentscore.fit.job import Job
from latentscore.model import Model, ParameterTable, Row

# Shares of the people below a bend's inner knot, and the sample size from which each is tried.
_KNOTS = {0.5: 0, 0.25: 300, 0.75: 300, 0.125: 2500, 0.375: 2500, 0.625: 2500, 0.875: 2500}
_OUTER_KNOTS = (0.025, 0.975)
_BIN_EDGES = np.sinh(np.linspace(-5, 5, 800)) / 4  # in SDs, symmetric and finest near the mean


class NewColumns(NamedTuple):
    """Columns that follow from those of a design."""

    design: Design
    recipes: tuple[Recipe, ...]
    centre: np.ndarray
    scale: np.ndarray

    @classmethod
    def measured(cls, design: Design, recipes: Sequence[Recipe], runner: Runner) -> "NewColumns":
        raw = cls(design, tuple(recipes), np.zeros(len(recipes)), np.ones(len(recipes)))
        mean, square = runner.total(_moments, raw) / runner.totals.total_weight
        return raw._replace(centre=mean, scale=np.sqrt(np.maximum(square - mean**2, 0)))

    @property
    def varies(self) -> np.ndarray:
        return self.scale > 1e-7 * np.abs(self.centre)

    def of(self, rows: np.ndarray) -> np.ndarray:
        """Standardised values, from standardised rows of the design."""
        design = self.design
        raw = dict(zip(design.recipes, (rows * design.scale + design.centre).T, strict=True))
        columns = np.empty((len(self.recipes), len(rows)))
        for column, recipe in zip(columns, self.recipes, strict=True):
            (node, _), *other = recipe
            if other:
                column[:] = raw[recipe[:1]] * raw[recipe[1:]]
            elif node.op == "bend":
                column[:] = bend(raw[((node.operands[0], 0),)], *node.settings)
            else:
                others = range(1, len(design.levels[node.text]))
                column[:] = 1 - sum(raw[((node, level),)] for level in others)
        return (columns.T - self.centre) / np.where(self.varies, self.scale, np.inf)


class Indicators(NamedTuple):
    """The design columns that mark all levels of a factor but the first."""

    columns: list[int]
    cuts: np.ndarray  # between each one's two standardised values

    @classmethod
    def of(cls, design: Design, columns: list[int]) -> "Indicators":
        return cls(columns, (0.5 - design.centre[columns]) / design.scale[columns])

    @property
    def n_levels(self) -> int:
        return len(self.columns) + 1

    def levels(self, rows: np.ndarray) -> np.ndarray:
        """The number of each standardised design row's level."""
        return (rows[:, self.columns] > self.cuts) @ np.arange(1, self.n_levels)

    def of_rows(self, block: Block) -> np.ndarray:
        """The number of each person's level."""
        return self.levels(block.rows.patterns)[block.pattern_of_row]


def _moments(block: Block, new: NewColumns) -> np.ndarray:
    columns = new.of(block.rows.patterns)
    return np.array([block.pattern_weights @ columns, block.pattern_weights @ columns**2])


def with_columns(job: Job, recipes: Sequence[Recipe]) -> Job:
    """The job with those of these columns appended that its design lacks."""
    design = job.schema.design
    present = set(map(frozenset, design.recipes))
    recipes = list({frozenset(r): r for r in recipes if frozenset(r) not in present}.values())
    if not recipes:
        return job
    new = NewColumns.measured(design, recipes, job.runner)
    is_centred = np.abs(job.runner.totals.design_mean[1:]).max() < 1e-6
    recipes = [*design.recipes, *compress(recipes, new.varies)]
    centre = np.append(design.centre, new.centre[new.varies] * is_centred)
    return _with_design(job, recipes, centre, np.append(design.scale, new.scale[new.varies]))


def without_unused_columns(job: Job, model: Model, n_first: int) -> tuple[Job, Model]:
    """Without those that a search appended to the first ones, and then gave up."""
    design = job.schema.design
    kept = np.union1d(range(n_first), model.table.column).tolist()
    if len(kept) == len(design.names):
        return job, model

    def moved(row: Row) -> Row:
        return row._replace(column=kept.index(row.column))

    statuses = {
        moved(row): tuple((moved(r), w) for r, w in status) if isinstance(status, tuple) else status
        for row, status in model.table.statuses().items()
    }
    job = _with_design(
        job, [design.recipes[k] for k in kept], design.centre[kept], design.scale[kept]
    )
    return job, replace(model, table=ParameterTable(statuses))  # the rows keep their order


def _with_design(job: Job, recipes: list[Recipe], centre: np.ndarray, scale: np.ndarray) -> Job:
    design = replace(job.schema.design.with_recipes(tuple(recipes)), centre=centre, scale=scale)
    return job.recoded(replace(job.schema, design=design))


def column_of(design: Design) -> dict[frozenset, int]:
    return {frozenset(recipe): k for k, recipe in enumerate(design.recipes)}


def bends(design: Design, columns: Sequence[int], runner: Runner) -> dict[int, list[Recipe]]:
    """For each of these numeric main effects, the terms of a natural spline, coarsest first."""
    found: dict[int, list[Recipe]] = {column: [] for column in columns}
    shares = [*_OUTER_KNOTS, *(share for share, n in _KNOTS.items() if runner.n >= n)]
    centre = runner.totals.design_mean[list(columns)]
    bins = runner.total(_bins, list(columns), centre) if columns else ()
    for column, (mass, sums) in zip(columns, bins, strict=True):
        at = np.searchsorted(mass.cumsum(), np.multiply(shares, mass.sum() * (1 + 1e-9)))
        values = sums[at] / mass[at] * design.scale[column] + design.centre[column]
        digits = 3 - int(np.log10(design.scale[column]) // 1)
        low, high, *inner = (float(value) + 0.0 for value in values.round(digits))
        name = quoted(design.recipes[column][0][0].text)
        for knot in dict.fromkeys(knot for knot in inner if low < knot < high):
            node = parse_expression(f"bend({name}, {low:.15g}, {knot:.15g}, {high:.15g})")
            found[column].append(((node, 0),))
    return found


def _bins(block: Block, columns: list[int], centre: np.ndarray) -> np.ndarray:
    """For each column, the weight in each bin and the weighted sum of its values."""
    weights, size, result = block.pattern_weights, len(_BIN_EDGES) + 1, []
    for values, mean in zip(block.rows.patterns.T[columns], centre, strict=True):
        at = np.searchsorted(_BIN_EDGES, values - mean)
        result.append([np.bincount(at, weights, size), np.bincount(at, weights * values, size)])
    return np.array(result)
