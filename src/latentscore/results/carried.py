"""The columns by which a table of parameters carries the rest of its model to `from_parameters`.

Each cell is a tuple that a CSV file keeps as text, and every row repeats it, so that any of the
rows will do. A column is left out where it would only say what is assumed without it.
"""

from typing import Any

import numpy as np

from latentscore.data.tables.cells import sort_key
from latentscore.model import Kind, Population
from latentscore.model.shape import SHAPE_LABELS, SHAPE_ROWS
from latentscore.results.bank_population import Moments
from latentscore.results.calibration import Calibration
from latentscore.results.coverage import covariates_of, items_with_dif
from latentscore.results.naming import object_array

USUAL = {"mean": 0.0, "variance": 1.0, "correlation": 0.0}
_DIGITS = 12


def latent_distribution(calibration: Calibration, population: Population) -> list[tuple[Any, ...]]:
    """For each class, triples of a quantity, what it is of, and its value."""
    model, cells = calibration.model, []
    names = model.dimensions
    for share, mean, covariance in zip(*population, strict=True):
        sds = np.sqrt(covariance.diagonal())
        found = [("mean", *pair) for pair in zip(names, mean, strict=True)]
        found += [("variance", *pair) for pair in zip(names, sds**2, strict=True)]
        for a, b in model.pairs if model.table.is_a(Kind.CORRELATION).any() else ():
            found += [("correlation", f"{names[a]},{names[b]}", covariance[a, b] / sds[a] / sds[b])]
        found += [("share", "class", share)] * (model.n_classes > 1)
        if model.has_shape:
            values = map(model.value, SHAPE_ROWS)
            found += [("shape", *pair) for pair in zip(SHAPE_LABELS, values, strict=True)]
        cells.append(unusual(found))
    return cells


def unusual(triples: list[Any]) -> tuple[Any, ...]:
    rounded = ((kind, of, round(float(value), _DIGITS)) for kind, of, value in triples)
    return tuple(triple for triple in rounded if triple[2] != USUAL.get(triple[0]))


def bank_population(moments: Moments) -> tuple[Any, ...]:
    return tuple((name, float(mean), float(var)) for name, (mean, var) in moments.items())


def varies_with(calibration: Calibration, stated: dict[Any, Any]) -> list[tuple[str, ...]]:
    """For each item, the covariates that move it and whose values nobody stated."""
    moved = {name: own for name, own in items_with_dif(calibration).items() if name not in stated}
    numbers = range(len(calibration.model.items))
    return [tuple(name for name in moved if j in moved[name]) for j in numbers]


def covariate_codes(calibration: Calibration) -> list[tuple[Any, ...]]:
    """For each design column, its covariates with their codes for a missing value."""
    design = calibration.schema.design
    codes = {x: tuple(sorted(own.missing, key=sort_key)) for x, own in design.sources.items()}
    return [
        tuple((name, codes[name]) for name in covariates_of(design, column) if codes.get(name))
        for column in range(len(design.names))
    ]


def columns(owners: np.ndarray, **cells: list[Any]) -> dict[str, np.ndarray]:
    """The columns that say anything, with the cell of each row's owner."""
    return {name: object_array(own)[owners] for name, own in cells.items() if any(own)}
