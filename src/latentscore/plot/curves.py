"""Curves along a dimension: expected answers, category probabilities and information."""

from __future__ import annotations

from collections.abc import Mapping
from numbers import Real
from typing import TYPE_CHECKING, Any

import numpy as np

from latentscore import metrics
from latentscore.data import ItemCoding
from latentscore.data.messages import shown
from latentscore.exceptions import InputError
from latentscore.model import Curve, Model
from latentscore.plot import style
from latentscore.plot.conditions import Case, cases_at, items_and_axis, theta_grid
from latentscore.plot.lines import draw_cases, draw_items, draw_series
from latentscore.results.calibration import Calibration, calibration_of
from latentscore.results.labels import as_scored

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def item_curves(
    model: Any,
    items: Any = None,
    *,
    at: Mapping[str, Any] | None = None,
    dimension: str | None = None,
    theta_range: tuple[float, float] | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Plot items' expected answers along a dimension.

    Answers are in your own codes, so the curve of a reversed item falls. A group that never saw
    an item has no curve for it.

    Parameters
    ----------
    model : fitted estimator
    items : item or list of items, optional
        By default, all that measure `dimension`. Up to 80 are named in the figure.
    at : mapping, optional
        A value, or a list of values, for covariates, for other dimensions such as a style, and for
        ``"class"``: ``{"age": [20, 60]}``, ``{"ers": [-1, 0, 1]}``, ``{"class": 0}``. Each
        combination gets a curve. By default covariates are at their mean or commonest level, other
        dimensions are at 0, and every class is drawn.
    dimension : str, optional
        The horizontal axis; by default the first item's trait.
    theta_range : (low, high), optional
    ax : matplotlib.axes.Axes, optional
        Where to draw; by default in a new figure.

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> from latentscore import MultidimPCM, plot, simulate
    >>> X = simulate.response_styles(random_state=0).X
    >>> model = MultidimPCM(styles=["ers"]).fit(X)
    >>> ax = plot.item_curves(model, X.columns[0], at={"ers": [-1, 0, 1]})
    """
    calibration = calibration_of(model)
    numbers, axis = items_and_axis(calibration, items, dimension)
    theta, cases = theta_grid(calibration, axis, theta_range), cases_at(calibration, at, axis)
    codings = [as_scored(calibration.model, calibration.schema, j) for j in numbers]
    scales = {coding.scale for coding in codings}
    numeric = all(map(has_numbers, codings))
    curves = [expected_answers(calibration, j, theta, cases, numeric) for j in numbers]

    scale = codings[0].scale if len(scales) == 1 else ()
    label = "Expected answer" if numeric or scale else "Expected category (0 is the lowest)"
    is_probability = len(scale) == 2 and (scale == (0, 1) or not numeric)
    if is_probability:
        is_exam = all(calibration.schema.items[j].key is not None for j in numbers)
        label = f"Probability of {'a right answer' if is_exam else f'answering {scale[1]}'}"
    ax = _prepare(ax, calibration, axis, theta, label, len(numbers))
    if scale:
        ticks = np.array(scale if numeric else range(len(scale)), float)
        if not is_probability:
            ax.set_yticks(ticks, [style.as_typed(style.level_label(code)) for code in scale])
        margin = 0.02 * (ticks[-1] - ticks[0])
        ax.set_ylim(ticks[0] - margin, ticks[-1] + margin)
    draw_items(ax, theta, np.array(curves), [coding.name for coding in codings], cases)
    return ax


def category_curves(
    model: Any,
    item: Any,
    *,
    at: Mapping[str, Any] | None = None,
    dimension: str | None = None,
    theta_range: tuple[float, float] | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Plot the probability of each answer to one item along a dimension.

    Parameters
    ----------
    model : fitted estimator
    item : name of an item with categories
    at, dimension, theta_range, ax
        As in :func:`item_curves`.

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> from latentscore import PartialCredit, plot, simulate
    >>> X = simulate.response_styles(random_state=0).X
    >>> ax = plot.category_curves(PartialCredit().fit(X), X.columns[0])
    """
    calibration = calibration_of(model)
    [number], axis = items_and_axis(calibration, [item], dimension)
    core, coding = calibration.model, calibration.schema.items[number]
    if not coding.is_categorical:
        raise InputError(
            f"{shown(item)} is a {coding.kind} item, which has no categories. Use item_curves."
        )
    theta, cases = theta_grid(calibration, axis, theta_range), cases_at(calibration, at, axis)
    probabilities = [_curve(core, number, theta, case).probabilities[..., 0, 0] for case in cases]
    probabilities = [
        own * np.nan if case.unseen[number] else own
        for own, case in zip(probabilities, cases, strict=True)
    ]
    drawn = [k for k in np.argsort(coding.positions) if coding.used[k]]
    colours = style.ordered_colours(len(coding.scale))
    ax = _prepare(ax, calibration, axis, theta, "Probability")
    ax.set(title=style.as_typed(coding.name), ylim=(-0.02, 1.02))
    draw_series(
        ax,
        theta,
        np.stack(probabilities, axis=1)[drawn],
        [colours[coding.positions[k]] for k in drawn],
        [style.level_label(coding.categories[k]) for k in drawn],
        cases,
        "Answer",
    )
    return ax


def information(
    model: Any,
    items: Any = None,
    *,
    by_item: bool = False,
    at: Mapping[str, Any] | None = None,
    dimension: str | None = None,
    theta_range: tuple[float, float] | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Plot the information of a test, or of each item, along a dimension.

    Parameters
    ----------
    model : fitted estimator
    items : item, list of items or mapping, optional
        The items that make up the test; by default all. A mapping names forms to compare, as in
        ``{"short": ["q1", "q4"], "full": None}``.
    by_item : bool, default=False
        Draw a curve for each item, and not their sum.
    at, dimension, theta_range, ax
        As in :func:`item_curves`.

    Returns
    -------
    matplotlib.axes.Axes

    See Also
    --------
    latentscore.metrics.information : The numbers.

    Examples
    --------
    >>> from latentscore import TwoPL, plot, simulate
    >>> model = TwoPL().fit(simulate.pooled_studies(random_state=0).X)
    >>> ax = plot.information(model, by_item=True)
    """
    calibration = calibration_of(model)
    forms, axis = _forms(calibration, items, dimension)
    theta, cases = theta_grid(calibration, axis, theta_range), cases_at(calibration, at, axis)
    if by_item:
        numbers = list(dict.fromkeys(j for form in forms for j in form))
        ax = _prepare(ax, calibration, axis, theta, "Item information", len(numbers))
        names = calibration.item_names
        curves = _information(model, numbers, axis, theta, cases)
        draw_items(ax, theta, curves, [names[j] for j in numbers], cases)
    else:
        ax = _prepare(ax, calibration, axis, theta, "Test information")
        _draw_forms(ax, theta, _totals(model, forms, axis, theta, cases), items, cases)
    ax.set_ylim(bottom=0)
    return ax


def standard_error(
    model: Any,
    items: Any = None,
    *,
    at: Mapping[str, Any] | None = None,
    dimension: str | None = None,
    theta_range: tuple[float, float] | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Plot one over the square root of the test information along a dimension.

    This is the standard error of a maximum likelihood score. Other dimensions count as known,
    except the groups of a bifactor model.

    Parameters
    ----------
    model : fitted estimator
    items : item, list of items or mapping, optional
        As in :func:`information`.
    at, dimension, theta_range, ax
        As in :func:`item_curves`.

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> from latentscore import TwoPL, plot, simulate
    >>> ax = plot.standard_error(TwoPL().fit(simulate.pooled_studies(random_state=0).X))
    """
    calibration = calibration_of(model)
    forms, axis = _forms(calibration, items, dimension)
    theta, cases = theta_grid(calibration, axis, theta_range), cases_at(calibration, at, axis)
    totals = _totals(model, forms, axis, theta, cases)
    if not totals.any(axis=-1).all():
        name = calibration.model.dimensions[axis]
        raise InputError(f"These items do not measure {name!r}. Choose another dimension.")
    with np.errstate(divide="ignore"):
        errors = 1 / np.sqrt(totals)
    ax = _prepare(ax, calibration, axis, theta, "Standard error")
    _draw_forms(ax, theta, errors, items, cases)
    # The tails grow without bound, and would flatten the part that matters.
    ax.set_ylim(0, min(1.05 * errors.max(), 5 * errors.min(axis=-1).max()))
    return ax


def _forms(
    calibration: Calibration, items: Any, dimension: str | None
) -> tuple[list[list[int]], int]:
    """Each form's items, and the dimension, which by default is the first form's."""
    forms = [*items.values()] if isinstance(items, Mapping) and items else [items]
    axis = items_and_axis(calibration, forms[0], dimension)[1]
    name = calibration.model.dimensions[axis]
    return [items_and_axis(calibration, form, name)[0] for form in forms], axis


def _draw_forms(
    ax: Axes, theta: np.ndarray, curves: np.ndarray, items: Any, cases: list[Case]
) -> None:
    if isinstance(items, Mapping) and len(cases) == 1:  # dashes tell forms apart in print
        forms = [cases[0]._replace(label=str(name)) for name in items]
        draw_cases(ax, theta, curves[:, 0], forms)
    elif isinstance(items, Mapping):
        draw_series(ax, theta, curves, style.ordered_colours(len(items)), [*items], cases, "Form")
    else:
        draw_cases(ax, theta, curves[0], cases)


def has_numbers(coding: ItemCoding) -> bool:
    return all(isinstance(code, Real) and not isinstance(code, bool) for code in coding.scale)


def expected_answers(
    calibration: Calibration, number: int, theta: np.ndarray, cases: list[Case], numeric: bool
) -> np.ndarray:
    """In the user's codes if these are `numeric`, with shape (conditions, points)."""
    coding = as_scored(calibration.model, calibration.schema, number)
    points = calibration.model.items[number].points
    curves = [_curve(calibration.model, number, theta, case) for case in cases]
    if coding.kind == "ordinal":
        codes = np.array(coding.categories if numeric else coding.positions, float).take(points)
        means = np.array([codes @ curve.probabilities[..., 0, 0] for curve in curves])
    else:
        means = coding.mirrored(np.array([curve.mean.ravel() for curve in curves]))
    means[[case.unseen[number] for case in cases]] = np.nan
    return means


def _curve(model: Model, number: int, theta: np.ndarray, case: Case) -> Curve:
    condition = case.condition
    points = condition.points(model.dimensions, theta)
    return model.curves.at(number, points, condition.design, condition.latent_class or 0)


def _totals(
    model: Any, forms: list[list[int]], axis: int, theta: np.ndarray, cases: list[Case]
) -> np.ndarray:
    return np.array([np.nansum(_information(model, own, axis, theta, cases), 0) for own in forms])


def _information(
    model: Any, numbers: list[int], axis: int, theta: np.ndarray, cases: list[Case]
) -> np.ndarray:
    """The information, with shape (items, conditions, points)."""
    calibration = calibration_of(model)
    name, names = calibration.model.dimensions[axis], calibration.item_names
    found = np.full((len(numbers), len(cases), len(theta)), np.nan)
    for k, case in enumerate(cases):
        is_seen = ~case.unseen[numbers]
        if items := [names[j] for j in np.compress(is_seen, numbers)]:
            table = metrics.information(model, theta, dimension=name, at=case.at, items=items)
            found[is_seen, k] = table.to_numpy().T
    return found


def _prepare(
    ax: Axes | None,
    calibration: Calibration,
    axis: int,
    theta: np.ndarray,
    ylabel: str,
    n_items: int = 1,
) -> Axes:
    size = (9.5, 6.0) if n_items > 15 else (6.8, 4.2)
    ax = style.prepare_axes(ax, xlabel=calibration.model.dimensions[axis], ylabel=ylabel, size=size)
    ax.set_xlim(theta[0], theta[-1])
    return ax
