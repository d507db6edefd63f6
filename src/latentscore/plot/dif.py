"""How covariates move items' parameters."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import pandas as pd

from latentscore.data.checks import check_choice
from latentscore.data.options import known_names
from latentscore.exceptions import InputError
from latentscore.model import Model
from latentscore.plot import style
from latentscore.results import tables
from latentscore.results.calibration import calibration_of

if TYPE_CHECKING:
    from matplotlib.axes import Axes


_DIF_KINDS = ("intercept", "loading", "log_residual_variance")


def dif_effects(
    model: Any,
    *,
    terms: Any = None,
    kind: str | None = None,
    confidence: float = 0.95,
    ax: Axes | None = None,
) -> Axes:
    """Plot each DIF effect with its confidence interval.

    The numbers are those of ``parameters``: effects for one unit of the covariate, or against its
    reference level. After a search, the intervals take no account of it, and the axis says so.

    Parameters
    ----------
    model : fitted MNLFA
    terms : str or list of str, optional
        Terms as ``dif_`` names them, such as ``"site[B]"``, or ``"site"`` for all of its levels.
    kind : {"intercept", "loading", "log_residual_variance"}, optional
        By default all.
    confidence : float, default=0.95
    ax : matplotlib.axes.Axes, optional
        Where to draw; by default in a new figure.

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> from latentscore import MNLFA, plot, simulate
    >>> sample = simulate.pooled_studies(n=1000, dif_share=1 / 3, random_state=0)
    >>> ax = plot.dif_effects(MNLFA().fit(sample.X, sample.covariates), kind="intercept")
    """
    calibration = calibration_of(model)
    if not hasattr(type(model), "dif_"):
        raise InputError(f"{type(model).__name__} has no DIF effects. Fit MNLFA with covariates.")
    table = tables.parameters(calibration, confidence)
    table = table[table["item"].notna() & (table["term"] != "1")]
    if kind is not None:
        check_choice("kind", kind, _DIF_KINDS)
        table = table[table["kind"] == kind]
    if terms is not None:
        stems = {name: name.partition("[")[0] for name in calibration.schema.design.names[1:]}
        chosen = known_names(terms, [*stems, *stems.values()], "terms", "a term of the model")
        table = table[table["term"].isin(chosen) | table["term"].map(stems).isin(chosen)]

    place = {
        "item": {name: number for number, name in enumerate(calibration.item_names)},
        "term": {name: number for number, name in enumerate(calibration.schema.design.names)},
    }
    table = table.sort_values(list(place), key=lambda column: column.map(place[column.name].get))
    one_term = table["term"].nunique() == 1
    names = [_row_name(row, one_term, calibration.model) for row in table.itertuples()]
    rows, labels = pd.factorize(pd.Index(names, dtype=object))
    kinds = [name for name in _DIF_KINDS if name in set(table["kind"])]
    xlabel = f"Effect of {table['term'].iloc[0]}" if one_term else "Effect"
    xlabel += f" on the {kinds[0].replace('_', ' ')}" if len(kinds) == 1 else ""
    if table["se"].notna().any():
        xlabel += f", with {100 * confidence:g}% interval"
        if calibration.follows_search:
            xlabel += "\n(intervals take no account of the search)"
    size = style.row_figure_size(len(labels), len(kinds))
    ax = style.prepare_axes(
        ax, xlabel=xlabel, ylabel="Item" if one_term else "Item: term", size=size
    )
    if table.empty:
        ax.set(xticks=[], yticks=[])
        ax.text(0.5, 0.5, "No DIF effects", transform=ax.transAxes, ha="center", va="center")
        return ax
    style.label_rows(ax, list(labels))
    ax.axvline(0, color=style.GREY, linewidth=0.8)
    handles = []
    for turn, name in enumerate(kinds):
        here, number = (table["kind"] == name).to_numpy(), _DIF_KINDS.index(name)
        y, colour = rows[here] + 0.7 * style.offset(turn, len(kinds)), style.colour(number)
        ax.hlines(y, table["ci_low"][here], table["ci_high"][here], color=colour)
        look: dict[str, Any] = {"color": colour, "marker": style.marker(number), "markersize": 5}
        handles += ax.plot(table["estimate"][here], y, linestyle="none", **look)
    if len(kinds) > 1:
        style.add_legend(ax, handles, [name.replace("_", " ") for name in kinds], beside=True)
    return ax


def _row_name(row: Any, one_term: bool, model: Model) -> str:
    name = str(row.item) if one_term else f"{row.item}: {row.term}"
    if pd.notna(row.category):
        name += f" (category {row.category})"
    on_one_of_several = len(model.dimensions) > 1 and pd.notna(row.dimension)
    return f"{name} (on {row.dimension})" if on_one_of_several else name
