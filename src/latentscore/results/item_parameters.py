"""A row for each item, in the textbooks' terms."""

from collections import defaultdict
from itertools import product
from typing import Any

import numpy as np
import pandas as pd

from latentscore.data import ItemCoding
from latentscore.model import Item, Population
from latentscore.model.item_curves import ItemValues
from latentscore.results import carried
from latentscore.results.calibration import Calibration
from latentscore.results.coverage import never_seen
from latentscore.results.labels import covariate_values, design_at, item_index
from latentscore.results.naming import object_array
from latentscore.results.tables import item_facts


def item_parameters(calibration: Calibration, covariates: Any = None) -> pd.DataFrame:
    model, schema = calibration.model, calibration.schema
    design = schema.design.origin if covariates is None else design_at(schema, covariates)
    is_polytomous = any(len(c.scale) > 2 for c in schema.items if c.kind == "ordinal")
    owners, curves = np.tile(range(len(model.items)), model.n_classes), model.curves
    found: dict[str, np.ndarray] = defaultdict(lambda: np.full(len(owners), np.nan))
    for c, batch in product(range(model.n_classes), curves.batches(1)):
        item, values = model.items[batch[0]], curves.values(batch, design, c)
        rows = np.add(batch, c * len(model.items))
        if not item.family.is_ordered:
            slopes = curves.slopes(batch, design, c)
            for row, j, *own in zip(rows, batch, values.intercepts, slopes, strict=True):
                for name, value in _by_option(
                    item, schema.items[j], model.dimensions, *own
                ).items():
                    found[name][row] = value
            continue
        main = np.equal(item.dimensions, calibration.main_dimensions[batch, None])
        record, thresholds = _textbook_form(item, values, model.dimensions, main)
        for each, column in zip(
            item.family.own, curves.own_values(batch, design, c).T, strict=True
        ):
            record[each.name] = each.link.to_table(column)
        for name, column in record.items():
            found[name][rows] = column
        for row, own in zip(rows, thresholds if is_polytomous else (), strict=False):
            coding = schema.items[owners[row]]
            for k, threshold in zip(item.form.categories, own, strict=True):
                found[f"threshold_{coding.points[k]}"][row] = threshold
            if len(coding.categories) < len(coding.scale):  # a threshold at an end is infinite
                found["difficulty"][row] = np.nan
    references = {name: levels[0] for name, levels in schema.design.levels.items()}
    others = references if covariates is None else schema.design.typical()
    unseen = never_seen(calibration, covariate_values(covariates), others)[owners]
    for column in found.values():
        column[unseen] = np.nan
    steps = [name for name in found if name.startswith("threshold_")]
    steps.sort(key=lambda step: int(step.removeprefix("threshold_")))
    columns = {"class": np.arange(len(owners)) // len(model.items)} if model.n_classes > 1 else {}
    columns |= {
        name: found[name] for name in [*(name for name in found if name not in steps), *steps]
    }
    categories = [coding.categories[:: -1 if coding.reversed else 1] for coding in schema.items]
    columns["categories"] = object_array(categories)[owners]
    columns |= item_facts(calibration, owners)
    stated = covariate_values(covariates)
    columns |= carried.columns(owners, varies_with=carried.varies_with(calibration, stated))
    population = Population.over(model, design) if stated else calibration.population
    cells = carried.latent_distribution(calibration, population)
    columns |= carried.columns(
        np.arange(len(owners)) // len(model.items), latent_distribution=cells
    )
    return pd.DataFrame(columns, item_index(schema)[owners])


def _by_option(
    item: Item,
    coding: ItemCoding,
    dimensions: tuple[str, ...],
    intercepts: np.ndarray,
    slopes: np.ndarray,
) -> dict[str, float]:
    values = np.zeros((len(item.dimensions) + 1, len(item.used)))
    values[:, item.form.categories] = [*slopes.T, intercepts]
    kinds = [("slope", f"_on_{dimensions[d]}" * (len(dimensions) > 1)) for d in item.dimensions]
    return {
        f"{kind}_{option}{suffix}": value
        for (kind, suffix), own in zip([*kinds, ("intercept", "")], values, strict=True)
        for option, value in zip(coding.categories, own, strict=True)
    }


def _textbook_form(
    item: Item, values: ItemValues, dimensions: tuple[str, ...], main: np.ndarray
) -> tuple[dict[str, Any], Any]:
    """Columns, and thresholds. These are on the item's `main` dimension, with the others at 0."""
    intercepts, loadings, log_variance = values
    record: dict[str, Any] = {"discrimination": loadings[main]}
    if len(dimensions) > 1:
        own = dict(zip(item.dimensions, loadings.T, strict=True))
        record |= {f"discrimination_{name}": own.get(d, 0.0) for d, name in enumerate(dimensions)}
    if nodes := item.form.nodes:
        slopes, thresholds = loadings[:, item.form.scoring.argmax(axis=1)], ()
        by_node = -intercepts / np.where(slopes, slopes, np.nan)
        record |= {f"difficulty_{node}": own for node, own in zip(nodes, by_node.T, strict=True)}
    elif item.used:
        steps, slopes = item.form.categories, loadings[main][:, None]
        thresholds = item.family.thresholds(item, intercepts) / np.where(slopes, slopes, np.nan)
        widths = np.subtract(steps, (0, *steps[:-1]))
        record["difficulty"] = thresholds @ widths / steps[-1]
    else:
        record["intercept"], thresholds = intercepts[:, 0], ()
    if item.family.has_residual_variance:
        record["residual_variance"] = np.exp(log_variance)
    return record, thresholds
