"""For whom a figure is drawn: covariate values, levels of other dimensions, and classes."""

from itertools import product
from typing import Any, NamedTuple

import numpy as np

from latentscore.data.options import as_list
from latentscore.exceptions import InputError
from latentscore.plot import style
from latentscore.results.calibration import Calibration
from latentscore.results.coverage import never_seen
from latentscore.results.labels import (
    Condition,
    as_at,
    chosen_items,
    condition_at,
    dimension_number,
)


class Case(NamedTuple):
    """One combination of the values in a figure's `at`."""

    label: str
    at: dict[str, Any]
    condition: Condition
    unseen: np.ndarray  # for each item, whether this group never answered it


def combinations(at: Any) -> list[tuple[str, dict[str, Any]]]:
    """Each combination of the values in `at`, with a label that names those that vary."""
    choices = {name: as_list(values) for name, values in as_at(at).items()}
    if empty := [name for name, values in choices.items() if not values]:
        raise InputError(f"at gives no value for {empty[0]!r}.")
    varying = [name for name, values in choices.items() if len(values) > 1]
    chosen = [dict(zip(choices, values, strict=True)) for values in product(*choices.values())]
    return [
        (", ".join(f"{name} = {style.level_label(each[name])}" for name in varying), each)
        for each in chosen
    ]


def cases_at(calibration: Calibration, at: Any, axis: int) -> list[Case]:
    """What `at` asks for, in a figure along dimension number `axis`; by default every class."""
    model, schema = calibration.model, calibration.schema
    if model.n_classes > 1:
        at = {"class": range(model.n_classes)} | as_at(at)
    return [
        Case(
            label,
            values,
            condition_at(model, schema, axis, values),
            never_seen(calibration, values, schema.design.typical()),
        )
        for label, values in combinations(at)
    ]


def items_and_axis(
    calibration: Calibration, items: Any, dimension: str | None
) -> tuple[list[int], int]:
    """The numbers of the chosen items, by default all on the dimension, and of the dimension."""
    model, numbers = calibration.model, chosen_items(items, calibration.schema)
    usual = 0 if items is None else int(calibration.main_dimensions[numbers[0]])
    axis = usual if dimension is None else dimension_number(dimension, model)
    if items is None:
        numbers = [j for j in numbers if axis in model.items[j].dimensions]
    return numbers, axis


def usual_range(calibration: Calibration, axis: int) -> tuple[float, float]:
    """The range that holds nearly everyone, and no less than 4 on either side of the mean."""
    mean, sd = calibration.population.mean_and_sd(axis)
    reach = max(4.0, 3 * sd)
    return mean - reach, mean + reach


def theta_grid(calibration: Calibration, axis: int, theta_range: Any) -> np.ndarray:
    ends = np.asarray(usual_range(calibration, axis) if theta_range is None else theta_range, float)
    if ends.shape != (2,) or not np.isfinite(ends).all() or ends[0] >= ends[1]:
        raise InputError(f"theta_range must be (low, high), such as (-3, 3), not {theta_range!r}.")
    return np.linspace(ends[0], ends[1], 201)
