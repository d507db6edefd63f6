"""Two sets of scores for the same people."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from latentscore.data.messages import unknown_name
from latentscore.data.tables.frames import aligned
from latentscore.exceptions import InputError
from latentscore.plot import style

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_POINTS = 20_000


def score_comparison(
    before: Any,
    after: Any,
    *,
    by: Any = None,
    dimension: str | None = None,
    standardize: bool = False,
    ax: Axes | None = None,
) -> Axes:
    """Plot scores after a correction against those before it.

    People who lack a finite score, or a value of `by`, are left out. Of more than 20,000 people a
    fixed random sample is drawn; the correlation in the corner is that of all.

    Parameters
    ----------
    before, after : DataFrame from ``score``, Series or array
        Matched by index label, or by position where there are no labels.
    by : Series or array, optional
        What colours the points: a group, or a number such as a style score.
    dimension : str, optional
        The column of the data frames; by default the first column of `before`.
    standardize : bool, default=False
        Give both sets mean 0 and standard deviation 1, for scores in different units.
    ax : matplotlib.axes.Axes, optional
        Where to draw; by default in a new figure.

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> from latentscore import MultidimPCM, PartialCredit, plot, simulate
    >>> X = simulate.response_styles(random_state=0).X
    >>> before = PartialCredit().fit(X).score()
    >>> after = MultidimPCM(styles=["ers"]).fit(X).score()
    >>> ax = plot.score_comparison(before, after, by=after["ers"])
    """
    if dimension is None:
        frames = [each for each in (before, after) if isinstance(each, pd.DataFrame)]
        dimension = frames[0].columns[0] if frames else None
    given = {
        "before": _column("before", before, dimension),
        "after": _column("after", after, dimension),
    }
    people = _matched(given if by is None else given | {"by": by})
    scores = people[["before", "after"]].to_numpy(dtype=float, na_value=np.nan)
    present = np.isfinite(scores).all(axis=1) & people.notna().all(axis=1).to_numpy()
    scores = scores[present]
    if len(scores) < 2 or not np.ptp(scores, axis=0).all():
        raise InputError("before and after need at least two people whose finite scores differ.")
    if standardize:
        scores = (scores - scores.mean(axis=0)) / scores.std(axis=0)

    name = "Score" if dimension is None else dimension
    unit = " (standardized)" if standardize else ""
    ax = style.prepare_axes(
        ax,
        xlabel=f"{name} before correction{unit}",
        ylabel=f"{name} after correction{unit}",
        size=(6.2, 5.0),
    )
    # In random order, so that no group lies wholly on top of another.
    drawn = np.random.default_rng(0).permutation(len(scores))[:_MOST_POINTS]
    if by is None:
        _scatter(ax, scores[drawn], color=style.colour(0))
    else:
        _draw_by(ax, scores, people["by"][present], drawn, getattr(by, "name", None) or "")
    centre = scores.mean()
    ax.axline((centre, centre), slope=1, color=style.GREY, linewidth=0.8, linestyle="--")
    note = f"r = {np.corrcoef(scores.T)[0, 1]:.3f}\nn = {len(scores):,}"
    ax.text(0.03, 0.97, note, transform=ax.transAxes, va="top")
    return ax


def _column(role: str, scores: Any, dimension: str | None) -> Any:
    if not isinstance(scores, pd.DataFrame):
        return scores
    if dimension not in scores.columns:
        raise unknown_name(dimension, scores.columns, "dimension", f"a column of {role}")
    return scores[dimension]


def _matched(given: dict[str, Any]) -> pd.DataFrame:
    first = next((role for role, each in given.items() if isinstance(each, pd.Series)), "")
    columns: dict[str, pd.Series] = {}
    for role, values in given.items():
        if np.ndim(values) == 2 and np.shape(values)[1] == 1:
            values = np.asarray(values)[:, 0]
        if np.ndim(values) != 1 or len(values) != len(columns.get("before", values)):
            raise InputError(
                f"{role} must have one value for each person, and for the same people."
            )
        if isinstance(values, pd.Series):
            values = aligned(values, given[first].index, role, to=first)
        columns[role] = pd.Series(values).reset_index(drop=True)
    return pd.DataFrame(columns)


def _scatter(ax: Axes, scores: np.ndarray, **look: Any) -> Any:
    size = np.clip(20_000 / len(scores), 3, 22)
    x, y = scores.T
    return ax.scatter(x, y, s=size, alpha=0.7, linewidths=0, rasterized=True, **look)


def _draw_by(ax: Axes, scores: np.ndarray, by: pd.Series, drawn: np.ndarray, name: Any) -> None:
    codes, levels = pd.factorize(by, sort=True)
    if len(levels) <= len(style.PALETTE):
        _scatter(ax, scores[drawn], c=np.array(style.PALETTE)[codes[drawn]])
        keys = [
            style.key(color=style.colour(k), marker="o", linestyle="none")
            for k in range(len(levels))
        ]
        style.add_legend(ax, keys, [style.level_label(x) for x in levels], name, beside=True)
    elif pd.api.types.is_numeric_dtype(by):
        points = _scatter(ax, scores[drawn], c=by.to_numpy(dtype=float)[drawn], cmap="viridis")
        ax.figure.colorbar(points, ax=ax, label=style.as_typed(name))
    else:
        raise InputError(
            f"by has {len(levels):,} groups, and colours can tell only {len(style.PALETTE)} apart. "
            "Merge some groups, or draw them in separate axes."
        )
