"""People, criteria and raters on one scale."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from latentscore.exceptions import InputError
from latentscore.plot import style
from latentscore.results.calibration import calibration_of
from latentscore.results.facets import Facet, each_facet

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_HEIGHT, _COLUMN_WIDTH = 6.0, 1.9  # inches
_MOST_LABELS = 36


def facet_map(
    model: Any,
    X: Any = None,
    covariates: Any = None,
    *,
    method: str = "eap",
    ax: Axes | None = None,
) -> Axes:
    """Plot people's scores beside each facet's levels, on one vertical scale.

    Able people, hard criteria and severe raters are at the top. A level stands at the
    ``difficulty`` of ``metrics.facet_measures``, with its 95% interval. A triangle is one at the
    floor or ceiling. Of many levels, only the highest and lowest are named.

    Parameters
    ----------
    model : fitted PartialCredit or RatingScale
    X : DataFrame or long answers, optional
        The people; by default those that were fitted.
    covariates : DataFrame, optional
    method : {"eap", "map", "wle", "ml"}, default="eap"
        How people are scored. Infinite ML scores are left out.
    ax : matplotlib.axes.Axes, optional
        Where to draw; by default in a new figure.

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> from latentscore import RatingScale, plot, simulate
    >>> ax = plot.facet_map(RatingScale().fit(simulate.response_styles(random_state=0).X))
    """
    calibration = calibration_of(model)
    facets, [name] = list(each_facet(calibration)), calibration.model.dimensions[:1]
    scores = np.asarray(model.score(X, covariates, method=method)[name])
    if not len(scores := scores[np.isfinite(scores)]):
        raise InputError("Nobody has a finite score. Pass people who gave answers as X.")
    size = (0.7 + _COLUMN_WIDTH * (1 + len(facets)), _HEIGHT)
    ax = style.prepare_axes(ax, xlabel="", ylabel=f"{name} (logits)", size=size)
    counts, edges = np.histogram(scores, bins=int(np.clip(np.sqrt(len(scores)), 5, 30)))
    look: dict[str, Any] = {"align": "edge", "color": "0.65", "edgecolor": "white"}
    ax.barh(edges[:-1], -0.9 * counts / counts.max(), np.diff(edges), 1, **look)

    known = [f.origin + f.measures.values[~f.measures.undetermined] for f in facets]
    shown = np.concatenate([edges, *known])
    margin = 0.05 * np.ptp(shown)
    ax.set(xlim=(0, 1 + len(facets)), ylim=(shown.min() - margin, shown.max() + margin))
    for column, facet in enumerate(facets, 1):
        _draw_facet(ax, facet, column, calibration.critical_value(0.95))
    titles = [f"People (n = {len(scores):,})", *(style.as_typed(f.name) for f in facets)]
    ax.set_xticks(np.arange(len(titles)) + 0.5, titles)
    ax.tick_params(axis="x", length=0, labeltop=True, labelbottom=False)
    return ax


def _draw_facet(ax: Axes, facet: Facet, column: int, reach: float) -> None:
    (low, high), colour = ax.get_ylim(), style.colour(column - 1)
    line = (high - low) / (_MOST_LABELS + 2)
    order = np.argsort(facet.measures.values, kind="stable")
    y = np.clip(facet.measures.values[order] + facet.origin, low + line / 2, high - line / 2)
    x = column + 0.08 + 0.06 * (np.arange(len(y)) % 5)  # so that intervals do not hide each other
    is_lost, errors = facet.measures.undetermined[order], facet.measures.errors[order]
    ax.axvline(column, color="0.8", linewidth=0.8)
    ax.errorbar(
        x[~is_lost], y[~is_lost], reach * errors[~is_lost], fmt="o", ms=4, lw=1, color=colour
    )
    for marker, side in (("^", y > facet.origin), ("v", y <= facet.origin)):
        ax.plot(x[is_lost & side], y[is_lost & side], marker, color=colour)
    named = np.arange(len(y))
    if len(y) > _MOST_LABELS:
        named = np.append(named[:5], named[-5:])
    places = _spaced(y[named], line, low + line / 2, high - line / 2)
    for k, place in zip(named.tolist(), places, strict=True):
        ax.plot([x[k], column + 0.42], [y[k], place], color="0.75", linewidth=0.5, zorder=0)
        label = style.as_typed(style.level_label(facet.levels[order[k]]))
        ax.text(column + 0.44, place, label, va="center", fontsize=9)


def _spaced(places: np.ndarray, gap: float, low: float, high: float) -> np.ndarray:
    """Rising places, moved so that they lie at least `gap` apart."""
    steps = gap * np.arange(len(places))
    upward = np.maximum.accumulate(places - steps)
    downward = np.minimum.accumulate((places - steps)[::-1])[::-1]
    return np.clip((upward + downward) / 2, low, high - steps[-1]) + steps
