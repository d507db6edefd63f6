"""Covariates' groups: which to compare, where they have DIF, and what they never saw."""

from typing import Any

import numpy as np

from latentscore.data import Design
from latentscore.data.formula.expressions import Node
from latentscore.data.formula.factors import Factors
from latentscore.data.messages import shown
from latentscore.data.tables.cells import key_of
from latentscore.engine.totals import Totals
from latentscore.exceptions import InputError
from latentscore.results.calibration import Calibration


def covariates_of(design: Design, column: int) -> list[str]:
    return list(dict.fromkeys(x for node, _ in design.recipes[column] for x in node.covariates()))


def items_with_dif(calibration: Calibration) -> dict[str, set[int]]:
    """For each covariate, the numbers of the items that it moves."""
    design, table = calibration.schema.design, calibration.model.table
    found: dict[str, set[int]] = {name: set() for name in design.covariates}
    for column in np.unique(table.column[table.is_dif]):
        for name in covariates_of(design, column):
            found[name].update(table.item[table.is_dif & (table.column == column)].tolist())
    return found


def level_term(design: Design, covariate: str, level: Any) -> str | None:
    """Such as "site[B]"; None for a number."""
    keys = [key_of(label) for label in design.levels.get(covariate, ())]
    if key_of(level) not in keys:
        return None
    return Factors(design.sources).part_name(Node("levels", covariate), keys.index(key_of(level)))


def never_seen(
    calibration: Calibration, stated: dict[Any, Any], others: dict[Any, Any]
) -> np.ndarray:
    """For each item, whether it is unknown for these covariates, as their group never answered it.

    The `others` only fill in for what was not `stated`, and count where the item has DIF on them.
    """
    unseen = np.zeros(len(calibration.schema.items), bool)
    if (report := calibration.reports.get("not_estimable")) is None:
        return unseen
    with_dif = items_with_dif(calibration)
    for name in with_dif.keys() & (others | stated).keys():
        level = (others | stated)[name]
        items = set(
            report["item"][report["term"] == level_term(calibration.schema.design, name, level)]
        )
        for j, item in enumerate(calibration.item_names):
            unseen[j] |= item in items and (name in stated or j in with_dif[name])
    return unseen


def usual_values(calibration: Calibration, name: str, option: str) -> list[Any]:
    """A covariate's levels, a two-valued number's two values, or another's mean ± 1 SD."""
    design = calibration.schema.design
    if levels := design.levels.get(name):
        return list(levels)
    if name not in design.names and (knots := outer_knots(design, name)):
        return knots
    if calibration.training is None or name not in design.names:
        raise InputError(
            f"The model does not hold the values of {shown(name)}. Name two to compare, as in "
            f"{option}={{{shown(name)}: (low, high)}}."
        )
    k = design.names.index(name)
    values = design.centre[k] + design.scale[k] * _low_and_high(calibration.runner().totals, k)
    return list((values.round(10) + 0.0).tolist())


def outer_knots(design: Design, name: str) -> list[float]:
    """The range over which a covariate bends; empty if it does not."""
    bends = [node for recipe in design.recipes for node, _ in recipe if node.op == "bend"]
    knots = [knot for node in bends if node.operands[0].text == name for knot in node.settings]
    return [min(knots), max(knots)] if knots else []


def _low_and_high(totals: Totals, column: int) -> np.ndarray:
    if (values := totals.column_values[column]) and len(values) == 2:
        return np.array(sorted(values))
    mean, square = totals.design_products[[0, column], column] / totals.total_weight
    return mean + np.sqrt(square - mean**2) * np.array([-1, 1])
