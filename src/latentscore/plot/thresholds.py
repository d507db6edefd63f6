"""Figures with a row of thresholds for each item."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from latentscore.data.messages import shown
from latentscore.exceptions import InputError
from latentscore.plot import style
from latentscore.plot.conditions import Case, cases_at, items_and_axis, usual_range
from latentscore.results.calibration import Calibration, calibration_of

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_HISTOGRAM_HEIGHT = 1.5  # inches


def person_item_map(
    model: Any,
    X: Any = None,
    covariates: Any = None,
    *,
    items: Any = None,
    method: str = "eap",
    at: Mapping[str, Any] | None = None,
    dimension: str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Plot people's scores above the items' thresholds, on one scale (a Wright map).

    The thresholds are those of ``item_parameters``, and items are sorted by their mean. An arrow
    stands for a threshold far outside the range of the people.

    Parameters
    ----------
    model : fitted estimator
    X, covariates : DataFrame, optional
        The people; by default those that were fitted.
    items : list of items, optional
        By default, all that measure `dimension` and have ordered categories.
    method : {"eap", "map", "wle", "ml"}, default="eap"
        How people are scored. Infinite ML scores are left out.
    at, dimension, ax
        As in :func:`item_curves`.

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> from latentscore import PartialCredit, plot, simulate
    >>> model = PartialCredit().fit(simulate.response_styles(random_state=0).X)
    >>> ax = plot.person_item_map(model)
    """
    calibration = calibration_of(model)
    numbers, axis = items_and_axis(calibration, items, dimension)
    if items is None and calibration.is_exploratory:  # a loading near 0 has no useful threshold
        numbers = [j for j in numbers if calibration.main_dimensions[j] == axis] or numbers
    cases, name = cases_at(calibration, at, axis), calibration.model.dimensions[axis]
    table = _thresholds(calibration, numbers, axis, cases)
    scores = np.asarray(model.score(X, covariates=covariates, method=method)[name])
    scores = scores[np.isfinite(scores)]
    if not len(scores):
        raise InputError("Nobody has a finite score. Pass people who gave answers as X.")
    order = table.groupby("item")["threshold"].mean().sort_values(kind="stable").index

    size = style.row_figure_size(len(order), len(cases), _HISTOGRAM_HEIGHT)
    ax = style.prepare_axes(ax, xlabel=name, ylabel="Item", size=size)
    # Rows count downwards from 0, so the histogram stands on a negative base and grows negative.
    base, tallest = -0.8, len(order) * _HISTOGRAM_HEIGHT / (size[1] - _HISTOGRAM_HEIGHT - 0.6)
    counts, edges = np.histogram(scores, bins=int(np.clip(np.sqrt(len(scores)), 5, 30)))
    heights = -tallest * counts / counts.max()
    ax.bar(edges[:-1], heights, np.diff(edges), base, align="edge", color="0.65", edgecolor="white")
    ax.axhline(base, color=style.GREY, linewidth=0.8)
    note = f"People\nn = {len(scores):,}"
    ax.text(0.01, 0.99, note, transform=ax.transAxes, va="top", color=style.GREY)
    _draw_rows(ax, calibration, table, list(order), axis, cases, top=base - 1.05 * tallest)
    return ax


def class_profiles(model: Any, items: Any = None, *, ax: Axes | None = None) -> Axes:
    """Plot each item's thresholds in each latent class.

    Thresholds lie close together in a class that favours the ends of the scale, and far apart in
    one that avoids them. An arrow stands for a threshold far outside the range of the people.

    Parameters
    ----------
    model : fitted MixedPCM
    items : list of items, optional
        By default all.
    ax : matplotlib.axes.Axes, optional
        Where to draw; by default in a new figure.

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> from latentscore import MixedPCM, plot, simulate
    >>> X = simulate.response_styles(kind="classes", random_state=0).X
    >>> ax = plot.class_profiles(MixedPCM().fit(X))
    """
    calibration = calibration_of(model)
    if not calibration.model.has_classes:
        raise InputError(
            f"{type(model).__name__} has no latent classes. Fit MixedPCM, or use person_item_map."
        )
    numbers, axis = items_and_axis(calibration, items, None)
    shares = calibration.population.shares
    cases = [
        case._replace(label=f"class {c} ({shares[c]:.0%})")
        for c, case in enumerate(cases_at(calibration, None, axis))
    ]
    table = _thresholds(calibration, numbers, axis, cases)
    xlabel = f"Threshold on {calibration.model.dimensions[axis]}"
    size = style.row_figure_size(len(numbers), len(cases))
    ax = style.prepare_axes(ax, xlabel=xlabel, ylabel="Item", size=size)
    _draw_rows(ax, calibration, table, numbers, axis, cases, top=-0.6)
    return ax


def _thresholds(
    calibration: Calibration, numbers: list[int], axis: int, cases: list[Case]
) -> pd.DataFrame:
    """A row for each `item`, `case` and `step`, which counts along the user's rating scale."""
    model, rows = calibration.model, []
    for number in numbers:
        item, coding = model.items[number], calibration.schema.items[number]
        if not (item.used and item.family.is_ordered):
            continue
        if (form := item.form).nodes:
            raise InputError(
                f"{shown(coding.name)} is a tree, which has nodes in place of thresholds. See "
                "item_parameters(), or plot.category_curves."
            )
        own = item.dimensions.index(axis) if axis in item.dimensions else None
        if own is None or not np.array_equal(form.scoring[:, own], form.shift):
            raise InputError(
                f"{shown(coding.name)} has no thresholds on {model.dimensions[axis]!r}, which is "
                "not its trait. Choose a trait as dimension, and items that measure it."
            )
        steps = [min(coding.positions[k - 1 : k + 1]) for k in form.categories]
        for place, (_, _, condition, unseen) in enumerate(cases):
            if unseen[number]:
                continue
            latent_class = condition.latent_class or 0
            intercepts, loadings, _ = model.curves.values([number], condition.design, latent_class)
            origin = condition.points(model.dimensions, np.zeros(1))[:, item.dimensions]
            shifted = (intercepts + (loadings * origin) @ form.scoring.T)[0]
            values = item.family.thresholds(item, shifted) / (loadings[0, own] or np.nan)
            rows += [(number, place, *pair) for pair in zip(steps, values, strict=True)]
    if not rows:
        raise InputError(
            "There are no thresholds to draw: these items have no ordered categories, or these "
            "groups never saw them."
        )
    return pd.DataFrame(rows, columns=["item", "case", "step", "threshold"])


def _draw_rows(
    ax: Axes,
    calibration: Calibration,
    table: pd.DataFrame,
    order: list[int],
    axis: int,
    cases: list[Case],
    top: float,
) -> None:
    codings = [calibration.schema.items[number] for number in order]
    style.label_rows(ax, [f"{c.name}{' (reversed)' * c.reversed}" for c in codings], top)
    low, high = usual_range(calibration, axis)
    margin, row = (high - low) / 2, pd.Index(order).get_indexer(table["item"])
    table = table.assign(
        x=table["threshold"].clip(low - margin, high + margin),
        y=row + 0.8 * style.offset(table["case"], len(cases)),
    )
    step_colours = style.ordered_colours(table["step"].max() + 1)

    def colour(case: int, step: int) -> Any:
        return style.colour(case) if len(cases) > 1 else step_colours[step]

    for case, rows in table.groupby("case"):
        spans = rows.groupby("y")["x"].agg(["min", "max"])
        line_colour = style.colour(case) if len(cases) > 1 else "0.6"
        ax.hlines(spans.index, spans["min"], spans["max"], color=line_colour, linewidth=0.8)
    for (case, step), rows in table.groupby(["case", "step"]):
        beyond = np.sign(rows["threshold"] - rows["x"])
        for side, marker in (0, style.marker(step)), (-1, r"$\leftarrow$"), (1, r"$\rightarrow$"):
            if len(points := rows[beyond == side]):
                size, shade = 11 if side else 5, colour(case, step)
                ax.plot(points["x"], points["y"], ls="none", marker=marker, ms=size, color=shade)

    scales, steps = {coding.scale for coding in codings}, sorted(set(table["step"]))
    codes = [style.level_label(code) for code in codings[0].scale]
    handles, labels = [], []
    for step in steps if len(steps) > 1 else ():
        shade = style.GREY if len(cases) > 1 else step_colours[step]
        handles.append(style.key(color=shade, marker=style.marker(step), linestyle="none"))
        labels.append(
            " | ".join(codes[step : step + 2]) if len(scales) == 1 else f"step {step + 1}"
        )
    if len(cases) > 1:
        handles += [style.key(color=style.colour(number)) for number in range(len(cases))]
        labels += [case.label for case in cases]
    if handles:
        style.add_legend(ax, handles, labels, "Threshold", beside=True)
