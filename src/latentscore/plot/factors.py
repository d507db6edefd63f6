"""Which items go with which factor, and how many factors there are."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from latentscore import metrics
from latentscore.exceptions import InputError
from latentscore.metrics.factors.parallel import FactorCount
from latentscore.plot import style
from latentscore.results import loadings as standardised
from latentscore.results.calibration import calibration_of, is_estimator
from latentscore.results.loading_table import SALIENT, reading_order

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_ITEMS_WITH_NUMBERS, _FEWEST_EIGENVALUES = 100, 12


def loadings(model: Any, *, ax: Axes | None = None) -> Axes:
    """Plot the standardised loadings as a coloured table, with those of 0.3 or more in bold.

    Exploratory factors group the items by their largest loading. Otherwise, a cell is empty where
    the model has no loading.

    Parameters
    ----------
    model : fitted estimator
    ax : matplotlib.axes.Axes, optional

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> from latentscore import ExploratoryFactors, plot, simulate
    >>> X = simulate.questionnaire(n_factors=2, random_state=0).X
    >>> ax = plot.loadings(ExploratoryFactors().fit(X))
    """
    calibration = calibration_of(model)
    table = standardised.loadings(calibration)
    table = table.where(calibration.model.measures()).iloc[reading_order(calibration, table)]
    n_items, size = table.shape
    inches = max(3.6, 2.2 + 0.75 * size), style.row_figure_size(n_items)[1]
    ax = style.prepare_axes(ax, xlabel="", ylabel="", size=inches)
    image = ax.imshow(table, cmap="RdBu", vmin=-1, vmax=1, aspect="auto", interpolation="nearest")
    style.label_rows(ax, list(table.index), top=-0.5, stripes=False)
    is_long = size > 1 and max(map(len, table.columns)) > 8
    ax.set_xticks(range(size), map(style.as_typed, table.columns), rotation=90 * is_long)
    ax.tick_params(axis="x", length=0, labeltop=True, labelbottom=False)
    ax.spines[:].set_visible(False)
    for (row, column), value in np.ndenumerate(table.to_numpy()):
        if n_items <= _MOST_ITEMS_WITH_NUMBERS and not np.isnan(value):
            colour = "white" if abs(value) > 0.6 else "black"
            weight = "bold" if abs(value) >= SALIENT else "normal"
            text = f"{value:z.2f}".replace("-", "\N{MINUS SIGN}")
            ax.text(column, row, text, ha="center", va="center", c=colour, weight=weight, size=8)
    ax.figure.colorbar(image, ax=ax, label="Standardised loading", aspect=30)
    return ax


def parallel_analysis(found: Any, *, ax: Axes | None = None) -> Axes:
    """Plot the largest eigenvalues, beside the thresholds that a factor must pass.

    Parameters
    ----------
    found : result of `metrics.parallel_analysis`, fitted estimator, or answers
        An `ExploratoryFactors` must have chosen its own number of factors.
    ax : matplotlib.axes.Axes, optional

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> from latentscore import metrics, plot, simulate
    >>> X = simulate.questionnaire(random_state=0).X
    >>> ax = plot.parallel_analysis(metrics.parallel_analysis(X))
    """
    table = _eigenvalues(found)
    n_kept = int(table["kept"].sum())
    table = table[: max(2 * n_kept, _FEWEST_EIGENVALUES)]
    ax = style.prepare_axes(ax, xlabel="Factor", ylabel="Eigenvalue")
    blue, kept = style.colour(0), table[:n_kept]
    handles = [
        *ax.plot(kept["eigenvalue"], "o", color=blue, zorder=3),
        *ax.plot(table["eigenvalue"], "o-", color=blue, markerfacecolor="white"),
        *ax.plot(table["threshold"], "--", color=style.colour(1), zorder=1),
    ]
    style.add_legend(ax, handles, [f"kept: {n_kept}", "not kept", "threshold"])
    ax.set(xticks=table.index[:: -(-len(table) // 20)], ylim=(0, None))
    return ax


def _eigenvalues(found: Any) -> pd.DataFrame:
    if isinstance(found, FactorCount):
        return found.eigenvalues
    if not is_estimator(found):
        return metrics.parallel_analysis(found).eigenvalues
    if (table := calibration_of(found).reports.get("parallel_analysis")) is None:
        raise InputError(
            "This model did not choose its number of factors. Pass metrics.parallel_analysis(X)."
        )
    return table.set_index("factor")
