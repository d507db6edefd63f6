"""How covariates move the latent distribution."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from itertools import combinations as pairs_of
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import expit, logit

from latentscore.data.checks import check_choice, check_confidence
from latentscore.data.options import as_list, known_names
from latentscore.engine.backends.datasets import InMemory
from latentscore.exceptions import InputError
from latentscore.model import Model
from latentscore.plot import style
from latentscore.plot.conditions import combinations
from latentscore.results.calibration import Calibration, calibration_of
from latentscore.results.labels import as_at

if TYPE_CHECKING:
    from matplotlib.axes import Axes


class _Quantity(NamedTuple):
    """Intervals are symmetric on the scale of `link`, so that they stay within range."""

    label: str
    link: Callable[[np.ndarray], np.ndarray]
    inverse: Callable[[np.ndarray], np.ndarray]


_QUANTITIES = {
    "mean": _Quantity("Mean", np.positive, np.positive),
    "sd": _Quantity("Standard deviation", np.log, np.exp),
    "correlation": _Quantity("Correlation", np.arctanh, np.tanh),
    "class": _Quantity("Probability", logit, expit),
}


def impact(
    model: Any,
    covariate: str,
    *,
    kind: str = "mean",
    dimension: Any = None,
    at: Mapping[str, Any] | None = None,
    values: Any = None,
    confidence: float = 0.95,
    ax: Axes | None = None,
) -> Axes:
    """Plot the latent distribution along a covariate, with pointwise confidence intervals.

    A number gets a line with a band, and levels get points with bars. A model that was built from
    parameters has no intervals.

    Parameters
    ----------
    model : fitted estimator
    covariate : str
        The horizontal axis.
    kind : {"mean", "sd", "correlation", "class"}, default="mean"
        The dimensions' means, standard deviations or correlations, or the classes' probabilities.
    dimension : str or list of str, optional
        By default all.
    at : mapping, optional
        A value, or a list of values, for other covariates; each combination gets a line. By default
        they are at their mean or commonest level.
    values : array-like, optional
        The levels to show, or numbers whose range the line covers, such as a column of the data.
        By default, those of the people that were fitted. Needed for a number if the model was
        loaded, or if it uses the number only inside a function such as ``log(income)``.
    confidence : float, default=0.95
    ax : matplotlib.axes.Axes, optional
        Where to draw; by default in a new figure.

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> from latentscore import MNLFA, plot, simulate
    >>> sample = simulate.pooled_studies(random_state=0)
    >>> model = MNLFA(dif=None).fit(sample.X, sample.covariates)
    >>> ax = plot.impact(model, "age", at={"study": [-1, 1]})
    """
    calibration = calibration_of(model)
    core, design = calibration.model, calibration.schema.design
    check_choice("kind", kind, tuple(_QUANTITIES))
    check_confidence(confidence)
    known_names([covariate], design.covariates, "covariate", "a covariate of the model")
    others = [name for name in design.covariates if name != covariate]
    known_names(list(as_at(at)), others, "at", "another covariate of the model")
    cases = combinations(at)
    series = _series(core, kind, dimension)
    grid, is_discrete = _grid(calibration, covariate, values)
    frames = [pd.DataFrame(design.typical() | case | {covariate: grid}) for _, case in cases]
    bands = [
        _with_interval(calibration, design.matrix(frame), kind, list(series.values()), confidence)
        for frame in frames
    ]

    ylabel = _QUANTITIES[kind].label + (f" of {next(iter(series))}" if len(series) == 1 else "")
    ax = style.prepare_axes(ax, xlabel=covariate, ylabel=ylabel)
    handles: list[Any] = []
    labels = []
    for (label, _), band in zip(cases, bands, strict=True):
        for name, (middle, low, high) in zip(series, band, strict=True):
            number = len(handles)
            look: dict[str, Any] = {"color": style.colour(number)}
            if is_discrete:
                x = np.arange(len(grid)) + 0.5 * style.offset(number, len(cases) * len(series))
                look |= {"marker": style.marker(number), "linestyle": "none"}
                ax.vlines(x, low, high, color=look["color"])
            else:
                x = np.array(grid)
                ax.fill_between(x, low, high, color=look["color"], alpha=0.18, linewidth=0)
                look["linestyle"] = style.dashes(number)
            handles += ax.plot(x, middle, **look)
            labels.append(", ".join(filter(None, [name if len(series) > 1 else "", label])))
    if is_discrete:
        ticks = [style.as_typed(style.level_label(level)) for level in grid]
        slanted: dict[str, Any] = {"rotation": 40, "ha": "right", "rotation_mode": "anchor"}
        is_crowded = len(ticks) * max(map(len, ticks)) > 55
        ax.set_xticks(range(len(grid)), ticks, **(slanted if is_crowded else {}))
        ax.set_xlim(-0.5, len(grid) - 0.5)
    if len(handles) > 1:
        style.add_legend(ax, handles, labels, beside=is_discrete or len(handles) > 3)
    return ax


def _series(model: Model, kind: str, dimension: Any) -> dict[str, tuple[int, int]]:
    """Each line's name, and the class or pair of dimensions that it describes."""
    if kind == "class":
        if model.n_classes == 1:
            raise InputError("kind='class' needs a MixedPCM with at least two classes.")
        return {f"class {c}": (c, c) for c in range(model.n_classes)}
    names = known_names(dimension, model.dimensions, "dimension", "a dimension of the model")
    numbers = {name: model.dimensions.index(name) for name in names or model.dimensions}
    if kind != "correlation":
        return {name: (d, d) for name, d in numbers.items()}
    if len(numbers) < 2:
        raise InputError("kind='correlation' needs at least two dimensions.")
    return {f"{a} and {b}": (numbers[a], numbers[b]) for a, b in pairs_of(numbers, 2)}


def _grid(calibration: Calibration, covariate: str, values: Any) -> tuple[list[Any], bool]:
    """The covariate's values along the axis, and whether they are separate levels."""
    design, training = calibration.schema.design, calibration.training
    if levels := design.levels.get(covariate):
        chosen = levels if values is None else pd.Series(as_list(values)).dropna().unique()
        return list(chosen), True
    if values is not None:
        numbers = pd.to_numeric(pd.Series(values), errors="coerce").to_numpy(float, na_value=np.nan)
        if not len(numbers := numbers[np.isfinite(numbers)]):
            raise InputError(f"values must hold numbers of {covariate!r}, such as (18, 80).")
        return list(np.linspace(numbers.min(), numbers.max(), 101)), False
    dataset = None if training is None else training.dataset
    if covariate not in design.names or not isinstance(dataset, InMemory):
        raise InputError(
            f"The model does not hold the range of {covariate!r}. Pass it as values=(low, high), "
            "or pass the column of the data."
        )
    column, sample = design.names.index(covariate), dataset.sample
    seen = np.unique(sample.design[sample.valid, column])
    seen = seen * design.scale[column] + design.centre[column]
    if len(seen) == 2:  # groups that were coded as numbers
        return list(seen.round(10) + 0.0), True
    return list(np.linspace(seen[0], seen[-1], 101)), False


def _evaluate(model: Model, design: np.ndarray, kind: str, series: list[tuple[int, int]]) -> Any:
    """The (series, points) values on the scale of the link, with any classes pooled."""
    first, second = np.transpose(series)
    shares, classes = model.class_probabilities(design), range(model.n_classes)
    means = np.stack([model.latent_mean(design, c) for c in classes], axis=1)
    mean = np.einsum("nc,ncd->nd", shares, means)
    if kind in ("class", "mean"):
        return _QUANTITIES[kind].link((shares if kind == "class" else mean)[:, first].T)
    apart = means - mean[:, None]
    within = np.stack([model.latent_covariance(design, c) for c in classes], axis=1)
    covariance = np.einsum("nc,ncij->nij", shares, within + apart[..., None] * apart[:, :, None])
    sd = np.sqrt(np.einsum("ndd->nd", covariance))
    correlation = covariance[:, first, second] / (sd[:, first] * sd[:, second])
    return _QUANTITIES[kind].link((sd[:, first] if kind == "sd" else correlation).T)


def _with_interval(
    calibration: Calibration,
    design: np.ndarray,
    kind: str,
    series: list[tuple[int, int]],
    confidence: float,
) -> np.ndarray:
    """Estimates, lower and upper ends by the delta method, with shape (series, 3, points)."""
    model, step = calibration.model, 1e-5
    rows = np.array(model.table.of_item(-1))

    def moved(row: int, by: float) -> np.ndarray:
        values = model.values.copy()
        values[row] += by
        return _evaluate(model.with_values(values), design, kind, series)

    slopes = np.stack([(moved(row, step) - moved(row, -step)) / (2 * step) for row in rows], -1)
    covariance, undetermined = calibration.uncertainty()
    variance = (slopes @ covariance[np.ix_(rows, rows)] * slopes).sum(axis=-1)
    variance[(np.abs(slopes[..., undetermined[rows]]) > 1e-6).any(axis=-1)] = np.nan
    margin = calibration.critical_value(confidence) * np.sqrt(np.abs(variance))
    middle = _evaluate(model, design, kind, series)
    return _QUANTITIES[kind].inverse(np.stack([middle, middle - margin, middle + margin], axis=1))
