"""Parameters as labelled frames, in the user's own codes and units."""

from collections import defaultdict
from itertools import compress, product
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import stdtr

from latentscore.data import ItemCoding
from latentscore.data.checks import check_confidence
from latentscore.model import Item, Kind, Status
from latentscore.model.item_curves import ItemValues
from latentscore.model.own_rows import own_rows
from latentscore.model.population import with_common_prior
from latentscore.model.rescaling import to_raw_columns
from latentscore.results.calibration import Calibration
from latentscore.results.correlations import correlation_slopes, correlations_at, plain_rows
from latentscore.results.coverage import never_seen
from latentscore.results.labels import covariate_values, design_at, item_index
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
    on_mean = table.is_a(Kind.MEAN) & is_further[table.column] & (options.get("mean") == "auto")
    on_variance = table.is_a(Kind.LOG_VARIANCE) & (options.get("variance") == "auto")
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
    whole = pd.concat(
        [labels, pd.DataFrame(numbers | _item_facts(calibration, table.item))], axis=1
    )
    whole = whole.take(np.argsort(table.item < 0, kind="stable"))
    if model.n_random_effects:
        whole = with_covariance_rows(whole, calibration, confidence)
    return whole.reset_index(drop=True)


def _correlation_errors(calibration: Calibration) -> Any:
    if not calibration.has_uncertainty:
        return np.nan
    covariance, undetermined = calibration.uncertainty()
    numbers, slopes = correlation_slopes(calibration.model, calibration.schema.design.origin)
    variances = (slopes * (covariance[np.ix_(numbers, numbers)] @ slopes)).sum(axis=0)
    is_unknown = (undetermined[numbers] @ abs(slopes) > 1e-6) | (variances < 1e-16)
    return np.where(is_unknown, np.nan, np.sqrt(np.abs(variances)))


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
        **_item_facts(calibration, model.table.item[numbers]),
    )


def _item_facts(calibration: Calibration, owners: np.ndarray) -> dict[str, np.ndarray]:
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
    return pd.DataFrame(columns | _item_facts(calibration, owners), item_index(schema)[owners])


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
