"""Standardised loadings with their errors, laid out as in a paper."""

from dataclasses import replace

import numpy as np
import pandas as pd

from latentscore.inference.exploratory.criteria import explained
from latentscore.model import Population, Status
from latentscore.model.bifactor import general_factor
from latentscore.results.calibration import Calibration
from latentscore.results.loadings import loadings

SALIENT = 0.3
_STEP = 1e-6
_MOST_COLUMNS = 7


def loading_errors(calibration: Calibration) -> pd.DataFrame:
    """By the delta method. They are NaN where covariates or classes shape θ's distribution."""
    model, table, at = calibration.model, calibration.model.table, loadings(calibration)
    if not calibration.has_uncertainty or table.is_impact.any() or model.n_classes > 1:
        return at * np.nan
    covariance, undetermined = calibration.uncertainty()
    moves = (table.column == 0) & ~table.has(Status.FIXED)
    latent, *own = ([n for n in table.of_item(j) if moves[n]] for j in range(-1, len(model.items)))

    def slopes_in(numbers: list[int]) -> np.ndarray:
        moved = model.with_values(model.values + _STEP * np.isin(range(len(table)), numbers))
        population = Population.over(moved, calibration.schema.design.average)
        changed = loadings(replace(calibration, model=moved, population=population))
        return (changed - at).to_numpy() / _STEP

    # An item's parameters move only its own loadings, so every item can take a step at once.
    steps = [[rows[k] for rows in own if k < len(rows)] for k in range(max(map(len, own)))]
    slopes = np.reshape(
        [slopes_in(step) for step in [[n] for n in latent] + steps], (-1, *at.shape)
    )
    errors = np.full(at.shape, np.nan)
    for j, rows in enumerate(latent + each for each in own):
        by_row = slopes[: len(rows), j]
        variances = (by_row * (covariance[np.ix_(rows, rows)] @ by_row)).sum(axis=0)
        is_known = (undetermined[rows] @ np.abs(by_row) < 1e-4) & (variances > 0)
        errors[j, is_known] = np.sqrt(variances[is_known])
    return pd.DataFrame(errors, at.index, at.columns)


def reading_order(calibration: Calibration, values: pd.DataFrame) -> np.ndarray:
    """The items' numbers; after a rotation, grouped by their largest loading, from high to low."""
    if not calibration.is_exploratory:
        return np.arange(len(values))
    n_general = int(calibration.has_general_rotation and values.shape[1] > 1)
    sizes = np.abs(values.to_numpy())[:, n_general:]
    return np.lexsort([-sizes.max(axis=1), sizes.argmax(axis=1)])


def loading_tables(calibration: Calibration, parameters: pd.DataFrame) -> dict[str, pd.DataFrame]:
    """Text tables for a summary, by their headings; none unless this is a model of factors."""
    model, table = calibration.model, calibration.model.table
    is_rasch = not any(item.family.free_loadings for item in model.items)
    is_ordered = all(item.family.is_ordered for item in model.items)
    # A style moves some categories only, so it has no share in one latent response.
    has_styles = any(x.weights and x.traits != x.dimensions for x in model.items)
    if model.dimensions == ("theta",) or is_rasch or has_styles or not is_ordered:
        return {}
    values, errors = loadings(calibration), loading_errors(calibration)
    covariance = calibration.population.pooled()[1]
    correlations = covariance / np.sqrt(np.outer(*[np.diagonal(covariance)] * 2))
    marks = np.where((values.abs() >= SALIENT) & calibration.is_exploratory, "*", " ")
    cells = np.where(model.measures(), _cells(values.to_numpy(), errors.to_numpy(), marks), "")
    rows = [[name, *own] for name, own in zip(calibration.item_names, cells, strict=True)]
    columns, last = ["item", *model.dimensions], []
    heading = "Standardised loadings" + " (standard errors)" * bool(errors.notna().any(axis=None))
    general = general_factor(model) if len(model.dimensions) > _MOST_COLUMNS else None
    if general is not None:
        return {heading: _by_group(calibration, cells, general)}
    # The nodes of a tree are separate responses, with no variance in common to add up.
    if all(item.form.scoring.all(axis=1).any() for item in model.items):
        common = (values @ correlations * values.to_numpy()).sum(axis=1)
        rows = [[*row, f"{own:.2f}"] for row, own in zip(rows, common, strict=True)]
        shares = explained(values.to_numpy(), correlations) / len(values)
        last = [["share of variance", *(f"{share:.2f}" for share in [*shares, shares.sum()])]]
        columns.append("communality")
    heading += f"; * marks {SALIENT} or more" * calibration.is_exploratory
    rows = [rows[j] for j in reading_order(calibration, values)]
    found = {heading: pd.DataFrame(rows + last, columns=columns, dtype=object)}
    if np.tril(np.abs(correlations), -1).max() > 1e-9:
        size, stated = len(correlations), parameters.query("kind == 'correlation'")["se"]
        spread = np.full((size, size), np.nan)
        if len(stated) == len(model.pairs) and not table.is_impact.any():
            spread[np.tril_indices(size, -1)] = stated
        lower = np.where(np.tri(size, k=-1), _cells(correlations, spread, " "), "")
        found["Correlations of the factors"] = pd.DataFrame(
            np.column_stack([model.dimensions, lower])[1:, :-1],
            columns=["factor", *model.dimensions[:-1]],
        )
    return found


def _by_group(calibration: Calibration, cells: np.ndarray, general: int) -> pd.DataFrame:
    """Many group factors in one column, as an item has only one of them."""
    names, rows = calibration.model.dimensions, []
    for name, item, own in zip(calibration.item_names, calibration.model.items, cells, strict=True):
        group = [(names[d], own[d]) for d in item.dimensions if d != general] or [("", "")]
        rows.append([name, own[general], *group[0]])
    return pd.DataFrame(
        rows, columns=["item", names[general], "group", "on the group"], dtype=object
    )


def _cell(value: float, error: float, mark: str) -> str:
    return f"{value:z.2f}{mark}" + ("" if np.isnan(error) else f"({error:.2f})")


_cells = np.vectorize(_cell, otypes=[object])
