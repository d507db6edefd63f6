"""Parameters as labelled frames, in the user's own codes and units."""

from itertools import compress
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import stdtr

from latentscore.data import ItemCoding
from latentscore.data.checks import check_confidence
from latentscore.data.tables.cells import sort_key
from latentscore.model import Kind, Status
from latentscore.model.own_rows import own_rows
from latentscore.model.population import with_common_prior
from latentscore.model.rescaling import to_raw_columns
from latentscore.model.spec import is_auto
from latentscore.results import carried
from latentscore.results.bank_population import borrowed
from latentscore.results.calibration import Calibration
from latentscore.results.correlations import correlations_at, plain_rows
from latentscore.results.delta import errors_of
from latentscore.results.naming import label_rows, object_array
from latentscore.results.random_effects import with_covariance_rows

_BELOW_ONE = np.nextafter(1.0, 0.0)


def raw_values(calibration: Calibration) -> np.ndarray:
    """The values for the covariates as the user gave them."""
    model, design = calibration.model, calibration.schema.design
    if not model.table.column.any():
        return model.values
    return to_raw_columns(model, design.centre, design.scale) @ model.values


def raw_errors(calibration: Calibration) -> np.ndarray:
    """Standard errors of `raw_values`; NaN where there is none."""
    model, design = calibration.model, calibration.schema.design
    if not calibration.has_uncertainty:
        return np.full(len(model.table), np.nan)
    covariance, undetermined = calibration.uncertainty()
    variances = np.diagonal(covariance)
    if model.table.column.any():
        to_raw = to_raw_columns(model, design.centre, design.scale)
        variances = to_raw.multiply(to_raw @ covariance).sum(axis=1)
        undetermined = abs(to_raw) @ undetermined.astype(float) > 1e-9
    is_constant = (model.table.status == Status.FIXED) | (
        (model.table.status != Status.FREE) & (variances < 1e-12)
    )
    return np.where(undetermined | is_constant, np.nan, np.sqrt(np.abs(variances)))


def _is_chosen_impact(calibration: Calibration) -> np.ndarray:
    """Effects that "auto" might have left out: all on the variance, and bends and interactions."""
    table, options = calibration.model.table, calibration.options
    recipes = calibration.schema.design.recipes
    is_further = np.array([len(r) > 1 or any(node.op == "bend" for node, _ in r) for r in recipes])
    on_mean = table.is_a(Kind.MEAN) & is_further[table.column] & is_auto(options.get("mean"))
    on_variance = table.is_a(Kind.LOG_VARIANCE) & is_auto(options.get("variance"))
    return (on_mean | on_variance) & table.is_impact


def parameters(calibration: Calibration, confidence: float) -> pd.DataFrame:
    check_confidence(confidence)
    model, schema, table = calibration.model, calibration.schema, calibration.model.table
    estimate, se = raw_values(calibration).copy(), raw_errors(calibration)
    estimate[table.has(Status.SCALE) & (abs(estimate) < 1e-10)] = 0.0
    if len(plain := plain_rows(model, estimate)):
        estimate[plain] = np.arctanh(correlations_at(model, schema.design.origin))
        se[plain] = _correlation_errors(calibration) * np.cosh(estimate[plain]) ** 2
    margin, z = calibration.critical_value(confidence) * se, estimate / se
    numbers = {
        "estimate": estimate,
        "se": se,
        "ci_low": estimate - margin,
        "ci_high": estimate + margin,
        "z": z,
        "p_value": 2 * stdtr(calibration.error_df, -np.abs(z)),
        "free": table.has(Status.FREE),
        "after_search": calibration.follows_search | _is_chosen_impact(calibration),
    }
    # A correlation's interval and test are made on Fisher's z scale.
    se[plain] /= np.cosh(estimate[plain]) ** 2
    for name in ("estimate", "ci_low", "ci_high"):
        numbers[name][plain] = np.clip(np.tanh(numbers[name][plain]), -_BELOW_ONE, _BELOW_ONE)
    for number, own in own_rows(model).items():
        se[number] *= own.link.slope(estimate[number])
        for name in ("estimate", "ci_low", "ci_high"):
            numbers[name][number] = own.link.to_table(numbers[name][number])
        z[number] = numbers["p_value"][number] = np.nan  # 0 is nothing special behind a link
    if table.is_impact.any():
        common = with_common_prior(model, calibration.population)
        numbers["marginal"] = np.array(
            [np.nan if row.item >= 0 or row.column else common.value(row) for row in table.rows]
        )
        if len(plain):
            numbers["marginal"][plain] = correlations_at(common, schema.design.origin)
    labels = label_rows(list(table.rows), model, schema)
    labels.loc[plain, "kind"] = "correlation"
    facts = item_facts(calibration, table.item)
    facts |= carried.columns(table.column, covariate_codes=carried.covariate_codes(calibration))
    whole = pd.concat([labels, pd.DataFrame(numbers | facts)], axis=1)
    whole = whole.take(np.argsort(table.item < 0, kind="stable"))
    if model.n_random_effects:
        whole = with_covariance_rows(whole, calibration, confidence)
    return whole.reset_index(drop=True)


def _correlation_errors(calibration: Calibration) -> Any:
    if not calibration.has_uncertainty:
        return np.nan
    rows = np.flatnonzero(calibration.model.table.is_a(Kind.CORRELATION))
    origin = calibration.schema.design.origin
    errors = errors_of(calibration, rows, lambda own: [correlations_at(m, origin) for m in own])
    return np.where(errors < 1e-8, np.nan, errors)


def item_estimates(calibration: Calibration) -> pd.DataFrame:
    """The items' rows of `parameters`, without the cost of standard errors."""
    model = calibration.model
    numbers = np.flatnonzero(model.table.item >= 0)
    labels = label_rows([model.table.rows[number] for number in numbers], model, calibration.schema)
    estimate = raw_values(calibration).copy()
    for number, own in own_rows(model).items():
        estimate[number] = own.link.to_table(estimate[number])
    return labels.assign(
        estimate=estimate[numbers],
        **item_facts(calibration, model.table.item[numbers]),
    )


def item_facts(calibration: Calibration, owners: np.ndarray) -> dict[str, np.ndarray]:
    """What `from_parameters` needs to rebuild each owner; -1 is the latent distribution."""
    model, codings = calibration.model, calibration.schema.items
    facts: dict[str, list[Any]] = {
        "item_type": [item.family.name for item in model.items],
        "reversed": [coding.reversed for coding in codings],
        "scale": [coding.scale for coding in codings],
        "unused": [_unused(coding) for coding in codings],
    }
    if any(coding.right for coding in codings):
        facts["key"] = [c.right if c.also_right else c.key for c in codings]
    if any(coding.is_scored for coding in codings):
        facts["options"] = [c.options if c.is_scored else None for c in codings]
    if any(coding.omitted_is_wrong for coding in codings):
        facts["omitted"] = ["wrong"] * len(codings)
    if any(coding.missing for coding in codings):
        facts["missing_values"] = [tuple(sorted(c.missing, key=sort_key)) for c in codings]
    if calibration.has_general_rotation:
        facts["rotation"] = [calibration.options["rotation"]] * len(codings)
    if moments := borrowed(calibration):
        facts["bank_population"] = [carried.bank_population(moments)] * len(codings)
    mirrors = [c.mirror if c.reversed and c.kind == "normal" else None for c in codings]
    if any(mirror is not None for mirror in mirrors):
        facts["mirror"] = mirrors
    for d, name in enumerate(model.dimensions):
        weights = [
            item.weights[item.dimensions.index(d)] if item.weights and d in item.dimensions else ()
            for item in model.items
        ]
        if any(own != tuple(range(len(own))) for own in weights):  # a style
            facts[f"weights_{name}"] = list(map(_over_the_scale, weights, codings))
    columns = {name: object_array([*values, None])[owners] for name, values in facts.items()}
    return columns | {"reversed": columns["reversed"].astype(bool)}


def _unused(coding: ItemCoding) -> tuple[Any, ...]:
    used = set(compress(coding.positions, coding.used))
    return tuple(label for place, label in enumerate(coding.scale) if place not in used)


def _over_the_scale(weights: tuple[float, ...], coding: ItemCoding) -> tuple[float, ...] | None:
    """Weights from low to high; an unused end is scored as the nearest used category."""
    if not weights:
        return None
    weight = dict(zip(coding.positions, weights, strict=True))
    low, high = min(weight), max(weight)
    return tuple(weight[min(max(place, low), high)] for place in range(len(coding.scale)))


def dif_effects(calibration: Calibration) -> pd.DataFrame:
    estimates = item_estimates(calibration)
    effects = estimates[estimates["term"] != "1"].reset_index(drop=True)
    return effects[["item", "term", "kind", "estimate", "dimension", "category"]]
