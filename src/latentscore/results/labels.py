"""From the names and values that a user gives to the model's numbers and arrays."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from latentscore.data import ItemCoding, Schema
from latentscore.data.options import known_names
from latentscore.exceptions import InputError
from latentscore.model import Model
from latentscore.results.calibration import Calibration, calibration_of


class Condition(NamedTuple):
    """Everything but the one dimension along which a curve runs."""

    design: np.ndarray  # one row
    held: dict[str, float]  # the other dimensions
    latent_class: int | None

    def points(self, dimensions: Sequence[str], theta: np.ndarray) -> np.ndarray:
        """The (points, dimensions) values of a walk along the dimension that is not held."""
        columns = [self.held.get(name, theta) for name in dimensions]
        return np.column_stack(np.broadcast_arrays(*columns))


def item_index(schema: Schema) -> pd.Index:
    return pd.Index([item.name for item in schema.items], name="item", tupleize_cols=False)


def chosen_items(items: Any, schema: Schema, option: str = "items") -> list[int]:
    """The numbers of the items that a result is wanted for, each once; by default all."""
    number = {item.name: index for index, item in enumerate(schema.items)}
    if items is None:
        return list(number.values())
    is_one_name = isinstance(items, tuple) and items in list(number)
    names = known_names([items] if is_one_name else items, number, option, "an item of the model")
    if not names:
        raise InputError(f"{option} is empty. Name at least one item.")
    return [number[name] for name in dict.fromkeys(names)]


def as_scored(model: Model, schema: Schema, number: int) -> ItemCoding:
    """An item's coding, with unordered options as wrong and right or, without a key, as a scale."""
    item, coding = model.items[number], schema.items[number]
    if item.family.is_ordered:
        return coding
    scale = (0, 1) if item.right else coding.categories
    return ItemCoding.ordinal(coding.name, scale, range(len(scale)), False, coding.missing)


def dimension_number(name: Any, model: Model) -> int:
    [name] = known_names([name], model.dimensions, "dimension", "a dimension of the model")
    return model.dimensions.index(name)


def covariate_values(covariates: Any) -> dict[Any, Any]:
    """One value for each name, from a mapping, a Series or a frame of one row."""
    if isinstance(covariates, pd.DataFrame) and len(covariates) == 1:
        return covariates.to_dict("records")[0]
    if not isinstance(covariates, Mapping | pd.Series | None):
        raise InputError("covariates must map each name to one value, as in {'age': 40}.")
    return {} if covariates is None else dict(covariates)


def design_at(schema: Schema, covariates: Any = None) -> np.ndarray:
    """The design row of one set of covariate values; those left out are typical."""
    design, chosen = schema.design, covariate_values(covariates)
    known = [*design.covariates, *schema.covariate_columns]
    known_names(list(chosen), known, "covariates", "a covariate of the model")
    background = design.background.covariates if design.background else ()
    if any(each.name in chosen for each in background):  # their components follow from them all
        chosen = {each.name: each.typical for each in background} | chosen
    return design.matrix([design.typical() | chosen]) if design.sources else np.ones((1, 1))


def as_at(at: Any) -> dict[Any, Any]:
    if not isinstance(at, Mapping | None):
        raise InputError("at must map names to values, as in at={'age': 20}.")
    return dict(at or {})


def condition_at(
    model: Model, schema: Schema, axis: int, at: Any, covariates: Any = None
) -> Condition:
    """Read `at`: a value each for some covariates, dimensions other than `axis`, and "class"."""
    values = as_at(at)
    others = [name for d, name in enumerate(model.dimensions) if d != axis]
    known = [*schema.design.covariates, *others, *["class"] * model.has_classes]
    known_names(list(values), known, "at", "a covariate, another dimension or a class")
    if several := [name for name, value in values.items() if np.ndim(value)]:
        raise InputError(f"at must give one value for {several[0]!r}.")
    latent_class = None
    if model.has_classes and "class" in values:
        [latent_class] = known_names([values.pop("class")], range(model.n_classes), "at", "a class")
    held = {name: float(values.pop(name, 0.0)) for name in others}
    return Condition(design_at(schema, covariate_values(covariates) | values), held, latent_class)


def one_trait(model: Any, what: str) -> Calibration:
    """The calibration, for work that needs a single scale."""
    calibration = calibration_of(model)
    if len(calibration.model.dimensions) > 1 or calibration.model.n_classes > 1:
        raise InputError(
            f"{what} needs a model with one dimension and no latent classes. Fit one trait's "
            "items by themselves, as with GradedResponse or PartialCredit."
        )
    return calibration
