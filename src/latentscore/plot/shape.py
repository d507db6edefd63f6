"""The shape of a trait's distribution."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from latentscore.model import Model
from latentscore.plot import style
from latentscore.plot.conditions import combinations, items_and_axis, theta_grid
from latentscore.results.calibration import calibration_of
from latentscore.results.labels import design_at

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def trait_shape(
    model: Any,
    *,
    at: Mapping[str, Any] | None = None,
    dimension: str | None = None,
    theta_range: tuple[float, float] | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Plot the fitted density of a trait, beside the normal one with the same mean and SD.

    They differ for a flexible `distribution`, and for latent classes, which are pooled.

    Parameters
    ----------
    model : fitted estimator
    at : mapping, optional
        A value, or a list of values, for covariates; each combination gets a curve. By default they
        are at their mean or commonest level.
    dimension, theta_range, ax
        As in :func:`item_curves`.

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> from latentscore import MNLFA, plot, simulate
    >>> X = simulate.pooled_studies(random_state=0).X
    >>> ax = plot.trait_shape(MNLFA(distribution="flexible").fit(X))
    """
    calibration = calibration_of(model)
    core, axis = calibration.model, items_and_axis(calibration, None, dimension)[1]
    theta, cases = theta_grid(calibration, axis, theta_range), combinations(at)
    curves = [_densities(core, axis, theta, design_at(calibration.schema, own)) for _, own in cases]
    is_conditional = core.table.is_impact.any() and at is None
    ylabel = "Density" + ", at typical covariates" * bool(is_conditional)
    ax = style.prepare_axes(ax, xlabel=core.dimensions[axis], ylabel=ylabel)
    handles: list[Any] = []
    for number, (fitted, normal) in enumerate(curves):
        handles += ax.plot(theta, fitted, color=style.colour(number))
        ax.fill_between(theta, fitted, color=style.colour(number), alpha=0.12, linewidth=0)
        ax.plot(theta, normal, color=style.colour(number), linestyle=":")
    labels = [label or "fitted" for label, _ in cases]
    style.add_legend(ax, [*handles, style.key(color=style.GREY, ls=":")], [*labels, "normal"])
    ax.set(xlim=(theta[0], theta[-1]), ylim=(0, None))
    return ax


def _densities(model: Model, axis: int, theta: np.ndarray, design: np.ndarray) -> np.ndarray:
    """The fitted density and the normal one."""
    shares, classes = model.class_probabilities(design)[0], range(model.n_classes)
    means = np.array([model.latent_mean(design, c)[0, axis] for c in classes])
    sds = np.sqrt([model.latent_covariance(design, c)[0, axis, axis] for c in classes])
    z = (theta[:, None] - means) / sds
    fitted = np.exp(-(z**2) / 2 if model.shape is None else model.shape.log_density(z)) / sds
    mean = shares @ means
    sd = np.sqrt(shares @ (sds**2 + (means - mean) ** 2))
    normal = np.exp(-(((theta - mean) / sd) ** 2) / 2) / sd
    return np.array([fitted @ shares, normal]) / np.sqrt(2 * np.pi)
