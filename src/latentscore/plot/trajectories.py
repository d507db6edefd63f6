"""Groups' scores over time."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from scipy.special import ndtri

from latentscore.data.checks import check_confidence, check_count
from latentscore.data.options import known_names
from latentscore.exceptions import InputError
from latentscore.plot import style
from latentscore.results.calibration import calibration_of
from latentscore.results.random_effects import require_groups
from latentscore.score.estimates import eap

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_OCCASIONS = 12  # with more, the mean is taken in this many bands of time


def trajectories(
    model: Any,
    time: str,
    X: Any = None,
    covariates: Any = None,
    *,
    groups: Any = None,
    n_groups: int = 40,
    confidence: float = 0.95,
    ax: Axes | None = None,
) -> Axes:
    """Plot groups' scores over time, and the mean that the model expects.

    The mean line is for the covariates of the rows at each occasion. It leaves the random effects
    out, so it does not bend when high or low scorers drop out.

    Parameters
    ----------
    model : fitted MNLFA with `random`
    time : str
        The column along the axis. Several rows of a group at one time are drawn as their mean.
        Text is put in the order in which it first occurs, unless the column is categorical.
    X, covariates
        As in `score.eap`.
    groups : list of labels, optional
        Groups to draw in colour, with an interval for each score that stands alone.
    n_groups : int, default=40
        How many others to draw in grey. They are a fixed random sample.
    confidence : float, default=0.95
    ax : matplotlib.axes.Axes, optional
        Where to draw; by default in a new figure.

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> from latentscore import MNLFA, plot, simulate
    >>> sample = simulate.repeated_measures(random_state=0)
    >>> model = MNLFA(dif=None, random="1 + time | id").fit(sample.X, sample.covariates)
    >>> ax = plot.trajectories(model, "time", groups=[0, 1])
    """
    check_count("n_groups", n_groups)
    check_confidence(confidence)
    calibration = calibration_of(model)
    require_groups(calibration, "trajectories")
    sample, scores = calibration.sample(X, covariates), eap(model, X, covariates).to_numpy()
    assert sample.groups is not None
    times, ticks = _positions(column := sample.groups.column(time))
    rows = pd.DataFrame(
        {
            "group": sample.groups.labels.to_numpy(),
            "time": times,
            "score": scores[:, 0],
            "margin": scores[:, 1] * ndtri(0.5 + confidence / 2),
            "expected": calibration.model.latent_mean(sample.design)[:, 0],
            "weight": 1.0 if sample.weights is None else sample.weights,
        }
    ).dropna()
    if rows.empty:
        raise InputError(f"No row has both answers and a value of {time!r}.")
    by_group = rows.groupby("group", sort=False)
    chosen = known_names(groups, by_group.groups, "groups", "a group with answers")
    others = rows["group"][~rows["group"].isin(chosen)].drop_duplicates()

    ax = style.prepare_axes(ax, xlabel=time, ylabel=calibration.model.dimensions[0])
    for label in others.sample(min(n_groups, len(others)), random_state=0):
        line = by_group.get_group(label).groupby("time")["score"].mean()
        ax.plot(line.index, line, color="0.75", linewidth=0.8, marker=".", markersize=3)
    handles = ax.plot(*_mean_line(rows), color="black", linewidth=2.5, zorder=4)
    for number, label in enumerate(chosen):
        own, colour = by_group.get_group(label), style.colour(number)
        line, alone = own.groupby("time")["score"].mean(), own.drop_duplicates("time", keep=False)
        look: dict[str, Any] = {"color": colour, "marker": style.marker(number), "zorder": 3}
        handles += ax.plot(line.index, line, **look)
        ends = alone["score"] - alone["margin"], alone["score"] + alone["margin"]
        bars = ax.vlines(alone["time"], *ends, color=colour, alpha=0.6, zorder=3)
        # Side by side, or one group's interval would hide another's.
        bars.set_transform(style.nudged(ax, number, len(chosen)))
        handles[-1].set_transform(bars.get_transform())
    if ticks is not None:
        ax.set_xticks(range(len(ticks)), [style.as_typed(tick) for tick in ticks])
    elif pd.api.types.is_datetime64_any_dtype(column):
        ax.xaxis_date()
        ax.tick_params(axis="x", labelrotation=30)
    elif rows["time"].nunique() <= _MOST_OCCASIONS:
        ax.set_xticks(np.unique(rows["time"]))
    names = [f"{calibration.schema.group} {label}" for label in chosen]
    style.add_legend(ax, handles, ["expected mean", *names], beside=len(chosen) > 3)
    return ax


def _positions(column: pd.Series) -> tuple[np.ndarray, list[Any] | None]:
    """Places along the axis, and their labels unless the times are numbers or dates."""
    if pd.api.types.is_datetime64_any_dtype(column):
        from matplotlib.dates import date2num

        return date2num(column.dt.tz_localize(None).to_numpy()), None
    if pd.api.types.is_numeric_dtype(column):
        return column.to_numpy(float, na_value=np.nan), None
    codes, labels = pd.factorize(column, sort=isinstance(column.dtype, pd.CategoricalDtype))
    return np.where(codes < 0, np.nan, codes), list(labels)


def _mean_line(rows: pd.DataFrame) -> tuple[pd.Series, pd.Series]:
    bands = rows["time"]
    if bands.nunique() > _MOST_OCCASIONS:
        bands = pd.qcut(bands, _MOST_OCCASIONS, labels=False, duplicates="drop")
    weighted = rows[["time", "expected"]].mul(rows["weight"], axis=0).groupby(bands).sum()
    means = weighted.div(rows["weight"].groupby(bands).sum(), axis=0)
    return means["time"], means["expected"]
