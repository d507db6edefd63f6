"""Drawing and naming sets of curves along a dimension."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from latentscore.plot import style
from latentscore.plot.conditions import Case

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_NAMED_CURVES = 80
_CLEAR = 10.0  # label heights from the nearest curve, beyond which more is no better


def draw_cases(ax: Axes, theta: np.ndarray, curves: np.ndarray, cases: list[Case]) -> None:
    lines = [
        ax.plot(theta, curve, color=style.colour(number), linestyle=style.dashes(number))[0]
        for number, curve in enumerate(curves)
    ]
    if len(cases) > 1:
        style.add_legend(ax, lines, [case.label for case in cases])


def draw_items(
    ax: Axes, theta: np.ndarray, curves: np.ndarray, names: list[Any], cases: list[Case]
) -> None:
    colours = [style.colour(number) for number in range(len(names))]
    if len(names) == 1:
        ax.set_title(style.as_typed(names[0]))
        draw_cases(ax, theta, curves[0], cases)
    elif len(names) <= len(style.PALETTE):
        draw_series(ax, theta, curves, colours, names, cases, "Item")
    else:
        draw_series(ax, theta, curves, colours, [], cases, "")
        if len(names) <= _MOST_NAMED_CURVES:
            _name_curves(ax, theta, curves[:, 0], colours, names)


def draw_series(
    ax: Axes,
    theta: np.ndarray,
    curves: np.ndarray,
    colours: Sequence[Any],
    names: Sequence[Any],
    cases: list[Case],
    title: str,
) -> None:
    """Draw (series, conditions, points) curves: a colour a series, and a dash a condition."""
    width = 1.5 if len(curves) <= 15 else 0.9
    for series, colour in zip(curves, colours, strict=True):
        for number, curve in enumerate(series):
            ax.plot(theta, curve, color=colour, linestyle=style.dashes(number), linewidth=width)
    handles, labels = [style.key(color=colour) for colour in colours[: len(names)]], list(names)
    if len(cases) > 1:
        handles += [
            style.key(color=style.GREY, linestyle=style.dashes(k)) for k in range(len(cases))
        ]
        labels += [case.label for case in cases]
    if handles:
        style.add_legend(ax, handles, labels, title, beside=True)


def _name_curves(
    ax: Axes, theta: np.ndarray, curves: np.ndarray, colours: Sequence[Any], names: Sequence[Any]
) -> None:
    """Write each name on its curve, clear of the other names and, if it can be, of other curves."""
    font_size, inner = 7.5, slice(12, -12, 2)
    width, height = np.array(ax.bbox.size) * 72 / ax.figure.dpi
    x = (theta[inner] - theta[0]) / np.ptp(theta) * width
    y = curves[:, inner] / np.ptp(ax.get_ylim()) * height
    room = np.full(y.shape, np.inf)
    for number, (name, colour) in enumerate(zip(names, colours, strict=True)):
        if np.isnan(y[number]).any():
            continue
        # Distances are in label sizes, so below 1 is an overlap.
        gaps = np.abs(np.delete(y, number, axis=0) - y[number]) / font_size
        crowding, clearance = (gaps < 1).sum(axis=0), np.fmin.reduce(gaps, initial=_CLEAR)
        best = np.argmax(100 * np.minimum(room[number], 1.2) - crowding + clearance / _CLEAR)
        ax.text(
            theta[inner][best],
            curves[number, inner][best],
            style.as_typed(name),
            fontsize=font_size,
            ha="center",
            va="center",
            bbox={"boxstyle": "round,pad=0.15", "facecolor": "white", "edgecolor": colour},
        )
        label_width = 0.62 * font_size * (len(str(name)) + 1)
        apart = np.abs(x - x[best]) / label_width, np.abs(y - y[number, best]) / (1.4 * font_size)
        room = np.minimum(room, np.fmax(*apart))
