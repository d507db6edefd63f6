"""The best short form, by integer programming."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.optimize import Bounds, LinearConstraint, milp

from latentscore.adaptive.content import Content
from latentscore.data.checks import check_choice, check_count
from latentscore.data.messages import listed
from latentscore.data.options import as_list
from latentscore.exceptions import ConvergenceWarning, InputError, warn
from latentscore.metrics.information import ItemInformation
from latentscore.model import Model
from latentscore.results.calibration import calibration_of
from latentscore.results.labels import chosen_items, dimension_number
from latentscore.score.reporting import in_population, population_nodes

_SECONDS = 60
_LARGEST_VALUE = 1e4  # the solver's own tolerances are absolute


def short_form(
    model: Any,
    n_items: int,
    theta: Any = None,
    *,
    objective: str = "mean",
    content: Any = None,
    limits: Any = None,
    include: Any = None,
    items: Any = None,
    covariates: Any = None,
    population: Any = "bank",
    dimension: str | None = None,
) -> list[Any]:
    """The items with the most information where it is wanted, by exact optimisation.

    Parameters
    ----------
    model : fitted estimator
    n_items : int
    theta : float or list, optional
        Where the form should be precise, such as at a cut score. By default, over the population.
    objective : {"mean", "minimum"}, default="mean"
        What to make largest: the form's mean information, or the least that it has at any `theta`.
        For "minimum", `theta` is by default the mean and the points 1 and 2 SDs to each side.
    content : mapping or Series, optional
        Each item's area, or each area's list of items. Lists may overlap.
    limits : mapping from area to a number or (fewest, most), optional
        Either end may be None. ``(0, 1)`` keeps items that give each other away apart.
    include : list, optional
        Items that the form must have.
    items : list, optional
        The items to choose from. By default, all.
    covariates : mapping or one-row DataFrame, optional
        Values for items with DIF. Those left out are at their mean or commonest level.
    population : "bank", "sample" or (mean, SD), default="bank"
        As in `latentscore.score.sum_score_table`.
    dimension : str, optional
        The trait to measure, where there are several. By default, the one that all items measure.

    Returns
    -------
    list
        The items' names, in the model's order.

    Examples
    --------
    >>> import pandas as pd
    >>> from latentscore import TwoPL, adaptive
    >>> bank = pd.DataFrame({"discrimination": 1.5, "difficulty": [-2, -1, 1, 2]}, list("abcd"))
    >>> adaptive.short_form(TwoPL.from_parameters(bank), 2, theta=1.5)
    ['c', 'd']
    """
    check_count("n_items", n_items)
    check_choice("objective", objective, ("mean", "minimum"))
    calibration = calibration_of(model)
    schema, size = calibration.schema, len(calibration.model.items)
    dimension = _common_trait(calibration.model) if dimension is None else dimension
    axis = dimension_number(dimension, calibration.model)
    people, weights = in_population(calibration, population), None
    if theta is None and objective == "mean":
        theta, weights = population_nodes(people, axis)
    elif theta is None:
        mean, sd = people.population.mean_and_sd(axis)
        theta = mean + sd * np.arange(-2, 3)
    if not np.size(theta):
        raise InputError("theta is empty. Give at least one value, or None.")
    found = ItemInformation.of(calibration, theta, covariates, dimension)

    def judged(values: np.ndarray) -> np.ndarray:
        return np.average(values, axis=0, weights=weights)[None] if objective == "mean" else values

    required = chosen_items(include, schema, "include") if as_list(include) else []
    lower = np.isin(np.arange(size), required)
    offered = np.isin(np.arange(size), chosen_items(items, schema)) | lower
    areas = Content.of(content, limits, schema, offered)
    if content is not None and limits is None:
        raise InputError("content does nothing without limits. Give both, as in limits={'a': 2}.")
    chosen = _solved(judged(found.own), n_items, areas, lower, offered)
    if found.members.any():
        chosen = _exchanged(
            chosen,
            lambda test: judged(found.with_one_more(test)).min(axis=0),
            areas,
            lower,
            offered,
        )
    return [calibration.item_names[j] for j in np.flatnonzero(chosen)]


def _exchanged(
    chosen: np.ndarray,
    with_one_more: Callable[[np.ndarray], np.ndarray],
    content: Content,
    lower: np.ndarray,
    upper: np.ndarray,
) -> np.ndarray:
    """A bifactor model's items do not add up, so the best exchange is made while any gains."""
    fewest, most = np.reshape([content.fewest, content.most], (2, -1, 1))
    while True:
        best, best_gain = chosen, 1e-9
        for j in np.flatnonzero(chosen & ~lower):
            rest = chosen & (np.arange(len(chosen)) != j)
            values = with_one_more(np.flatnonzero(rest))
            counts = content.members[:, rest].sum(axis=1, keepdims=True) + content.members
            is_allowed = upper & ~rest & ((counts >= fewest) & (counts <= most)).all(axis=0)
            gains = np.where(is_allowed, values - values[j], 0)
            if gains.max() > best_gain:
                best, best_gain = rest | (np.arange(len(chosen)) == gains.argmax()), gains.max()
        if best is chosen:
            return chosen
        chosen = best


def _common_trait(model: Model) -> str:
    """A form for the first of several traits would drop the other subscales without a word."""
    traits = [set(item.traits) for item in model.items if item.traits]
    if common := set.intersection(*traits):
        return model.dimensions[min(common)]
    names = [model.dimensions[d] for d in sorted(set.union(*traits))]
    raise InputError(
        f"The model has the traits {listed(names)}. Make a form for each, as with "
        f"dimension={names[0]!r}, and join them."
    )


def _solved(
    values: np.ndarray, n_items: int, content: Content, lower: np.ndarray, upper: np.ndarray
) -> np.ndarray:
    """The unknowns are whether each item is taken, and a floor under each row of `values`."""
    values = values * _LARGEST_VALUE / (values.max(axis=1).min() + 1e-300)
    counts = np.pad(np.vstack([np.ones(len(lower)), content.members]), [(0, 0), (0, 1)])
    is_floor = np.arange(len(lower) + 1) == len(lower)
    result = milp(
        -1.0 * is_floor,
        constraints=[
            LinearConstraint(counts, [n_items, *content.fewest], [n_items, *content.most]),
            LinearConstraint(np.column_stack([values, -np.ones(len(values))]), lb=0),
        ],
        integrality=~is_floor,
        bounds=Bounds(np.append(lower, 0), np.append(upper, np.inf)),
        options={"mip_rel_gap": 0, "time_limit": _SECONDS},
    )
    if result.x is None:
        raise InputError(
            f"No {n_items} of these {upper.sum()} items meet limits and include together. Change "
            "n_items, or loosen them."
        )
    if not result.success:
        warn(
            f"The search stopped after {_SECONDS} s. A form with up to {result.mip_gap:.2%} more "
            "information may exist. Use fewer values of theta.",
            ConvergenceWarning,
        )
    return result.x[:-1] > 0.5
