"""How covariates move the latent distribution."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import partial
from itertools import combinations as pairs_of
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.sparse import csr_array
from scipy.special import expit, logit

from latentscore.data.checks import check_choice, check_confidence
from latentscore.data.options import as_list, known_names
from latentscore.engine.backends.datasets import InMemory
from latentscore.engine.blocks import Block
from latentscore.exceptions import InputError
from latentscore.model import Model
from latentscore.plot import style
from latentscore.plot.conditions import combinations
from latentscore.results.calibration import Calibration, calibration_of
from latentscore.results.coverage import covariates_of, outer_knots
from latentscore.results.delta import errors_of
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

    Levels get points with bars: each group as it is, with its own mix of the other covariates. A
    number gets a line with a band, for which the others are held at their mean or commonest level,
    as they are with `at` and in a model that holds no people. The axis then says so. A model that
    was built from parameters has no intervals.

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
        A value, or a list of values, for other covariates; each combination gets a line.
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
    moving = {x for k in core.table.column[core.table.is_impact] for x in covariates_of(design, k)}
    is_held = bool(moving - {covariate, *as_at(at)})
    sums = [partial(_moments_at, design.matrix(frame)) for frame in frames]
    if is_held and is_discrete and not at and (groups := _groups(calibration, covariate, grid)):
        sums, is_held = [partial(calibration.runner().total, _group_moments, *groups)], False
    bands = [
        _with_interval(calibration, own, kind, list(series.values()), confidence) for own in sums
    ]

    ylabel = _QUANTITIES[kind].label + (f" of {next(iter(series))}" if len(series) == 1 else "")
    ylabel += "\n(other covariates held at typical values)" * is_held
    ax = style.prepare_axes(
        ax,
        xlabel=covariate,
        ylabel=ylabel,
        size=(float(np.clip(0.16 * len(grid) * is_discrete, 6.4, 14)), 4.2),
    )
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
        if len(ticks) > 30:
            slanted = {
                "rotation": 90,
                "fontsize": min(10, 65 * ax.bbox.width / ax.figure.dpi / len(ticks)),
            }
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
        if dimension is not None:
            raise InputError("kind='class' draws no dimension. Leave dimension out.")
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
    if values is None and covariate not in design.names:
        values = outer_knots(design, covariate) or None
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


def _groups(calibration: Calibration, covariate: str, grid: list[Any]) -> tuple[Any, ...] | None:
    """The design columns that tell these levels apart, and each level's values in them."""
    design = calibration.schema.design
    own = [k for k in range(len(design.names)) if covariates_of(design, k) == [covariate]]
    every, chosen = (
        design.matrix(pd.DataFrame(design.typical() | {covariate: list(levels)}))[:, own]
        for levels in (design.levels.get(covariate, grid), grid)
    )
    is_known = calibration.training is not None and len(np.unique(every, axis=0)) == len(every)
    return (own, chosen) if is_known else None


def _moments_at(design: np.ndarray, models: list[Model]) -> np.ndarray:
    return np.array([_moments(model, design) for model in models])


def _moments(model: Model, design: np.ndarray) -> np.ndarray:
    """P(class) × E(x x′), with x = (1, θ), for each row and class."""
    size = len(model.dimensions) + 1
    moments = np.empty((len(design), model.n_classes, size, size))
    for c in range(model.n_classes):
        means = np.hstack([np.ones((len(design), 1)), model.latent_mean(design, c)])
        moments[:, c] = means[:, :, None] * means[:, None]
        moments[:, c, 1:, 1:] += model.latent_covariance(design, c)
    return moments * model.class_probabilities(design)[..., None, None]


def _group_moments(
    block: Block, columns: list[int], levels: np.ndarray, models: list[Model]
) -> np.ndarray:
    patterns = block.rows.patterns
    is_member = [np.isclose(patterns[:, columns], level).all(axis=1) for level in levels]
    weights = csr_array(is_member * block.pattern_weights)
    moments = (_moments(model, patterns) for model in models)
    return np.array([(weights @ m.reshape(len(m), -1)).reshape(-1, *m.shape[1:]) for m in moments])


def _evaluate(sums: np.ndarray, kind: str, series: list[tuple[int, int]]) -> np.ndarray:
    """The (models, points, series) values on the scale of the link, with any classes pooled."""
    first, second = np.transpose(series)
    pooled = sums.sum(axis=2)
    if kind == "class":
        return _QUANTITIES[kind].link(sums[:, :, first, 0, 0] / pooled[..., 0, :1])
    pooled /= pooled[..., :1, :1]
    mean = pooled[..., 0, 1:]
    covariance = pooled[..., 1:, 1:] - mean[..., None] * mean[..., None, :]
    sd = np.sqrt(np.einsum("...dd->...d", covariance))
    correlation = covariance[..., first, second] / (sd[..., first] * sd[..., second])
    values = {"mean": mean[..., first], "sd": sd[..., first], "correlation": correlation}
    return _QUANTITIES[kind].link(values[kind])


def _with_interval(
    calibration: Calibration,
    moments_of: Callable[[list[Model]], np.ndarray],
    kind: str,
    series: list[tuple[int, int]],
    confidence: float,
) -> np.ndarray:
    """Estimates, lower and upper ends by the delta method, with shape (series, 3, points)."""

    def values_of(models: list[Model]) -> np.ndarray:
        return _evaluate(moments_of(models), kind, series)

    middle = values_of([calibration.model])[0].T
    rows = np.array(calibration.model.table.of_item(-1))
    margin = calibration.critical_value(confidence) * errors_of(calibration, rows, values_of).T
    return _QUANTITIES[kind].inverse(np.stack([middle, middle - margin, middle + margin], axis=1))
