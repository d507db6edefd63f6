"""Expected answers and totals, with a curve for each group."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from latentscore.data import ItemCoding
from latentscore.data.limits import check_limit
from latentscore.data.options import known_names
from latentscore.exceptions import InputError
from latentscore.plot import style
from latentscore.plot.conditions import Case, cases_at, items_and_axis, theta_grid
from latentscore.plot.curves import expected_answers, has_numbers
from latentscore.results.calibration import Calibration, calibration_of
from latentscore.results.coverage import usual_values
from latentscore.results.labels import as_at, as_scored

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_PANELS, _MOST_NAMED = 60, 5


def expected_total(
    model: Any,
    by: str | None = None,
    *,
    items: Any = None,
    at: Mapping[str, Any] | None = None,
    dimension: str | None = None,
    theta_range: tuple[float, float] | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Plot the expected total score along a dimension, for each group.

    The gap between two curves is the net effect of all items' DIF. Answers count in your own codes,
    after `reverse`; text labels count 0, 1, 2, ...

    Parameters
    ----------
    model : fitted estimator
    by : str, optional
        A covariate. Each level gets a curve, and a number gets its mean ± 1 SD. Of more than seven
        curves, the five that stand out most are named.
    items : list of items, optional
        By default, all that measure `dimension` and that every group saw.
    at, dimension, theta_range, ax
        As in :func:`item_curves`.

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> from latentscore import MNLFA, plot, simulate
    >>> sample = simulate.pooled_studies(random_state=0)
    >>> ax = plot.expected_total(MNLFA(dif=sample.dif).fit(sample.X, sample.covariates), "study")
    """
    calibration = calibration_of(model)
    numbers, axis = items_and_axis(calibration, items, dimension)
    theta, cases = theta_grid(calibration, axis, theta_range), _cases(calibration, by, at, axis)
    seen = [j for j in numbers if items is not None or not any(case.unseen[j] for case in cases)]
    if not seen:
        raise InputError("No item was seen by all of these groups. Choose fewer groups with at.")
    totals = np.zeros((len(cases), len(theta)))
    for j in seen:
        coding = as_scored(calibration.model, calibration.schema, j)
        curves = expected_answers(calibration, j, theta, cases, has_numbers(coding))
        if coding.reversed and coding.kind == "ordinal":
            curves = _ends(coding).sum() - curves
        totals += curves if coding.kind == "ordinal" else coding.mirrored(curves)
    ylabel = "Expected total" + f" of the {len(seen)} shared items" * (len(seen) < len(numbers))
    ax = style.prepare_axes(ax, xlabel=calibration.model.dimensions[axis], ylabel=ylabel)
    handles, labels = _draw_groups(ax, theta, totals, cases)
    if len(cases) > 1:
        style.add_legend(ax, handles, labels)
    return ax


def item_panels(
    model: Any,
    by: str | None = None,
    *,
    items: Any = None,
    at: Mapping[str, Any] | None = None,
    dimension: str | None = None,
    theta_range: tuple[float, float] | None = None,
    axes: Any = None,
) -> np.ndarray:
    """Plot each item's expected answer in a panel of its own, for each group.

    Parameters
    ----------
    model : fitted estimator
    by : str, optional
        As in :func:`expected_total`.
    items, at, dimension, theta_range
        As in :func:`item_curves`. At most 60 items.
    axes : array of matplotlib.axes.Axes, optional
        One for each item; by default in a new figure.

    Returns
    -------
    ndarray of matplotlib.axes.Axes
        One for each item.

    Examples
    --------
    >>> from latentscore import MNLFA, plot, simulate
    >>> sample = simulate.pooled_studies(n_items=6, random_state=0)
    >>> len(plot.item_panels(MNLFA(dif=sample.dif).fit(sample.X, sample.covariates), "study"))
    6
    """
    calibration = calibration_of(model)
    numbers, axis = items_and_axis(calibration, items, dimension)
    check_limit("panels", len(numbers), _MOST_PANELS, "Choose some with items.")
    theta, cases = theta_grid(calibration, axis, theta_range), _cases(calibration, by, at, axis)
    panels = style.new_panels(len(numbers)) if axes is None else np.ravel(axes)[: len(numbers)]
    if len(panels) < len(numbers):
        raise InputError(f"axes has {len(panels)} panels, and there are {len(numbers)} items.")
    for ax, j in zip(panels, numbers, strict=True):
        coding = as_scored(calibration.model, calibration.schema, j)
        style.prepare_axes(ax, xlabel=calibration.model.dimensions[axis], ylabel="Expected answer")
        curves = expected_answers(calibration, j, theta, cases, has_numbers(coding))
        handles, labels = _draw_groups(ax, theta, curves, cases)
        ax.set_title(style.as_typed(coding.name), fontsize="medium")
        if coding.kind == "ordinal":
            ends = _ends(coding)
            ax.set_ylim(ends + 0.03 * np.ptp(ends) * np.array([-1, 1]))
        is_shared = len(cases) <= len(style.PALETTE)
        if len(handles) > 1 and (ax is panels[0] or not is_shared):
            labels = labels if is_shared else [text.removeprefix(f"{by} = ") for text in labels]
            style.add_legend(ax, handles, labels, fontsize="small", handlelength=1.5)
    if axes is None:
        style.label_outer_panels(panels)
    return panels


def _ends(coding: ItemCoding) -> np.ndarray:
    return np.array(coding.scale if has_numbers(coding) else range(len(coding.scale)), float)[
        [0, -1]
    ]


def _cases(calibration: Calibration, by: str | None, at: Any, axis: int) -> list[Case]:
    at = as_at(at)
    if by is not None and by not in at:
        known_names([by], calibration.schema.design.covariates, "by", "a covariate of the model")
        at[by] = usual_values(calibration, by, "at")
    return cases_at(calibration, at, axis)


def _draw_groups(
    ax: Axes, theta: np.ndarray, curves: np.ndarray, cases: list[Case]
) -> tuple[list[Any], list[str]]:
    """Draw the curves, and return a legend's handles and labels."""
    ax.set_xlim(theta[0], theta[-1])
    named, is_drawn = np.arange(len(cases)), ~np.isnan(curves[:, 0])
    handles, labels = [], []
    if len(cases) > len(style.PALETTE) and is_drawn.any():
        apart = np.nan_to_num(np.abs(curves - np.median(curves[is_drawn], axis=0)).max(axis=1))
        named = np.argsort(-apart, kind="stable")[: min(_MOST_NAMED, (apart > 1e-9).sum())]
        is_drawn[named] = False
        if is_drawn.any():
            rest = np.unique(curves[is_drawn], axis=0)
            handles, labels = ax.plot(theta, rest.T, color="0.6", lw=1)[:1], ["others"]
    for number, k in enumerate(named):
        handles += ax.plot(theta, curves[k], color=style.colour(number), ls=style.dashes(number))
        labels.append(cases[k].label)
    return handles, labels
