"""How the common items of two calibrations differ."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
from scipy.special import ndtri

from latentscore.data.checks import check_confidence
from latentscore.exceptions import InputError
from latentscore.linking import Link
from latentscore.plot import style

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def drift(link: Link, *, confidence: float = 0.95, ax: Axes | None = None) -> Axes:
    """Plot how much harder each common item has become, and mark those that drifted.

    An item near 0 may have drifted in its discrimination; ``link.drift`` has both numbers.

    Parameters
    ----------
    link : Link
        What `latentscore.linking.link` returned.
    confidence : float, default=0.95
    ax : matplotlib.axes.Axes, optional
        Where to draw; by default in a new figure.

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> from latentscore import TwoPL, linking, plot, simulate
    >>> X = simulate.pooled_studies(n=1000, random_state=0).X
    >>> ax = plot.drift(linking.link(TwoPL().fit(X[:500]), TwoPL().fit(X[500:])))
    """
    if not isinstance(link, Link):
        raise InputError("plot.drift takes what linking.link(new, old) returns.")
    check_confidence(confidence)
    table = link.drift.sort_values("drift")
    reach = ndtri(0.5 + confidence / 2) * table["drift_se"]
    xlabel = "Change in difficulty" + f", with {100 * confidence:g}% interval" * bool(reach.any())
    ax = style.prepare_axes(
        ax, xlabel=xlabel, ylabel="Item", size=style.row_figure_size(len(table))
    )
    style.label_rows(ax, list(table.index))
    ax.axvline(0, color=style.GREY, linewidth=0.8)
    handles = []
    for number, here in enumerate([~table["drifted"], table["drifted"]]):
        x, rows, colour = table["drift"][here], np.flatnonzero(here), style.colour(number)
        ax.hlines(rows, x - reach[here], x + reach[here], color=colour)
        handles += ax.plot(x, rows, style.marker(number), color=colour, markersize=5)
    if table["drifted"].any():
        style.add_legend(ax, handles, ["stable", "drifted"], beside=True)
    return ax
