"""Steps, effects on difficulty and facets' measures, all of which are sums of intercepts."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.special import stdtr, stdtrit

from latentscore.data.checks import check_confidence
from latentscore.data.item_design import item_design, scattering_units
from latentscore.data.items.coding import places
from latentscore.data.tables.cells import key_of
from latentscore.exceptions import InputError
from latentscore.model import Kind, Row
from latentscore.model.rescaling import to_raw_columns
from latentscore.model.shared_steps import Facets, last_intercept
from latentscore.results.calibration import Calibration
from latentscore.results.naming import object_array
from latentscore.results.tables import raw_values


class Estimates(NamedTuple):
    """Some quantities, with their covariance."""

    values: np.ndarray
    covariance: np.ndarray
    undetermined: np.ndarray

    @classmethod
    def of(cls, calibration: Calibration, slopes: Any) -> "Estimates":
        """Weighted sums of the parameters where all covariates are 0, from a row for each."""
        model, design = calibration.model, calibration.schema.design
        values = slopes @ raw_values(calibration)
        if not calibration.has_uncertainty:
            unknown = np.full((len(values),) * 2, np.nan)
            return cls(values, unknown, np.zeros(len(values), bool))
        slopes = sparse.csr_array(slopes) @ to_raw_columns(model, design.centre, design.scale)
        covariance, undetermined = calibration.uncertainty()
        return cls(values, slopes @ (slopes @ covariance).T, abs(slopes) @ undetermined > 1e-9)

    def times(self, weights: np.ndarray) -> "Estimates":
        undetermined = abs(weights) @ self.undetermined > 1e-9
        return Estimates(weights @ self.values, weights @ self.covariance @ weights.T, undetermined)

    @property
    def errors(self) -> np.ndarray:
        variances = np.diagonal(self.covariance)
        return np.sqrt(np.where(self.undetermined | (variances < 1e-12), np.nan, variances))

    def columns(self, df: float, confidence: float) -> dict[str, np.ndarray]:
        check_confidence(confidence)
        values, se = self.values, self.errors
        margin = stdtrit(df, 0.5 + confidence / 2) * se
        return {"estimate": values, "se": se, "ci_low": values - margin, "ci_high": values + margin}


class Facet(NamedTuple):
    name: str
    levels: list[Any]
    level_of_item: np.ndarray
    measures: Estimates  # around 0
    origin: float  # the average item's difficulty


def facets_in(calibration: Calibration) -> Facets:
    options, types = calibration.options, [item.family.name for item in calibration.model.items]
    difficulty, steps = options.get("difficulty"), options.get("steps")
    covariates = calibration.reports.get("item_covariates", pd.DataFrame())
    return Facets.of(covariates, types, difficulty, steps)


def _difficulties(calibration: Calibration) -> Estimates:
    model = calibration.model
    tops = [last_intercept(model, j) for j in range(len(model.items))]
    at = range(len(tops)), [model.table.number[row] for row, _ in tops]
    slopes = sparse.csr_array(([w for _, w in tops], at), (len(tops), len(model.table)))
    return Estimates.of(calibration, slopes)


def _effects(calibration: Calibration, design: np.ndarray) -> Estimates:
    difficulties = _difficulties(calibration)
    is_known = ~difficulties.undetermined
    sizes = np.linalg.norm(design, axis=0)
    effects = difficulties.times(np.linalg.pinv(design / sizes) / sizes[:, None])
    return effects._replace(undetermined=_beyond(np.eye(design.shape[1]), design[is_known]))


def _beyond(rows: np.ndarray, known: np.ndarray) -> np.ndarray:
    """Which rows are no weighted sum of the known ones."""
    return np.abs(rows - rows @ np.linalg.pinv(known) @ known).max(axis=1) > 1e-6


def difficulty_effects(calibration: Calibration, confidence: float) -> pd.DataFrame:
    facets = facets_in(calibration)
    if facets.difficulty is None:
        raise InputError("This model has no difficulty formula. See item_parameters().")
    design, raw = item_design(facets.covariates, facets.difficulty)
    effects = _effects(calibration, raw)
    z = effects.values / effects.errors
    units = scattering_units(facets.covariates, facets.difficulty)
    df = min([calibration.error_df, *(left for _, left in units)])
    columns = effects.columns(df, confidence) | {"z": z, "p_value": 2 * stdtr(df, -np.abs(z))}
    return pd.DataFrame(columns, pd.Index(design.names, name="term"))


def step_parameters(calibration: Calibration, confidence: float) -> pd.DataFrame:
    model, codings = calibration.model, calibration.schema.items
    sets = facets_in(calibration).sets or {c.name: [j] for j, c in enumerate(codings)}
    labels, slopes = [], []
    for name, members in sets.items():
        j = next((j for j in members if not codings[j].reversed), members[0])
        item = model.items[j]
        size = len(item.form.shift)
        steps = item.family.thresholds(item, np.eye(size)).T
        steps[:, -1] -= last_intercept(model, j)[1]
        rows = [model.table.number[Row(Kind.INTERCEPT, j, k)] for k in range(size)]
        slopes.append(
            sparse.csr_array(steps) @ sparse.eye_array(len(model.table), format="csr")[rows]
        )
        labels += [(name, codings[j].categories[k]) for k in item.form.categories]
    estimates = Estimates.of(calibration, sparse.vstack(slopes))
    columns = estimates.columns(calibration.error_df, confidence)
    names, categories = (object_array(list(part)) for part in zip(*labels, strict=True))
    return pd.DataFrame({"steps": names, "category": categories} | columns)


def summary_tables(calibration: Calibration, confidence: float) -> dict[str, pd.DataFrame]:
    """What the items share; nothing if that is nothing."""
    facets, tables = facets_in(calibration), {}
    if facets.difficulty is not None:
        tables["Difficulty"] = (
            difficulty_effects(calibration, confidence).drop(columns="z").reset_index()
        )
    elif facets.sets:
        columns = _difficulties(calibration).columns(calibration.error_df, confidence)
        tables["Difficulty"] = pd.DataFrame(
            {"item": object_array(calibration.item_names)} | columns
        )
    if tables and any(len(item.form.shift) > 1 for item in calibration.model.items):
        tables["Steps"] = step_parameters(calibration, confidence)
    return {heading: table.dropna(axis=1, how="all") for heading, table in tables.items()}


def each_facet(calibration: Calibration) -> Iterator[Facet]:
    """The categorical covariates of the difficulty formula; without any, the items."""
    model = calibration.model
    types = {item.family.name for item in model.items}
    if len(model.dimensions) > 1 or model.n_classes > 1 or not types <= {"pcm", "rating"}:
        raise InputError(
            "Facets have measures in a Rasch model of one trait, such as PartialCredit or "
            "RatingScale. For this model, see item_parameters() and metrics.item_fit."
        )
    facets, items = facets_in(calibration), _difficulties(calibration)
    is_known = ~items.undetermined if not items.undetermined.all() else items.undetermined
    origin = float(items.values[is_known].mean())
    design, raw = item_design(facets.covariates, facets.difficulty or "1")
    if not design.levels:
        yield Facet(
            "item", calibration.item_names, np.arange(len(model.items)), _centred(items), origin
        )
        return
    effects, table = _effects(calibration, raw), facets.covariates
    for name, levels in design.levels.items():
        # Every level is judged on the same items, so that an uneven design favours none.
        def averaged(level: Any, name: str = name) -> np.ndarray:
            rows = design.matrix(table[is_known].assign(**{name: level}))
            return rows.mean(axis=0) * design.scale + design.centre

        rows = np.array([averaged(level) for level in levels])
        measures = effects.times(rows)._replace(undetermined=_beyond(rows, raw[is_known]))
        place = places(levels)
        level_of_item = np.array([place[key_of(level)] for level in table[name].tolist()])
        yield Facet(name, list(levels), level_of_item, _centred(measures), origin)


def _centred(measures: Estimates) -> Estimates:
    """Around the mean of those that are determined."""
    is_known = ~measures.undetermined | measures.undetermined.all()
    return measures.times(np.eye(len(is_known)) - is_known / is_known.sum())
