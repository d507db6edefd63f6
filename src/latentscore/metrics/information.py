"""How much each item tells about θ."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from latentscore.exceptions import InputError
from latentscore.model.bifactor import general_factor
from latentscore.results.calibration import Calibration, calibration_of
from latentscore.results.labels import (
    as_at,
    chosen_items,
    condition_at,
    dimension_number,
    item_index,
)


def information(
    model: Any,
    theta: Any = None,
    covariates: Any = None,
    *,
    dimension: str | None = None,
    at: Mapping[str, Any] | None = None,
    items: Any = None,
) -> pd.DataFrame:
    """Fisher's information of each item along one dimension.

    The test information is the sum of a row, and one over its square root is the standard error
    of a maximum likelihood score. Other dimensions count as known, except the groups of a bifactor
    model: on the general factor, a group's items lose what its unknown factor takes from them.

    Parameters
    ----------
    model : fitted estimator
    theta : float or array-like, optional
        By default, 81 values within four standard deviations of the population's mean.
    covariates : mapping or one-row DataFrame, optional
        Covariate values, which matter under DIF. Those left out are at their mean or commonest
        level.
    dimension : str, optional
        By default, the first.
    at : mapping, optional
        As in the figures, with one value each: ``{"ers": 1}``, ``{"class": 0}``, ``{"age": 20}``.
        By default other dimensions are at 0, and the classes' information is averaged by their
        probabilities at each θ. A group factor that is named here is known.
    items : list of items, optional
        The test. By default, all items.

    Returns
    -------
    DataFrame
        Indexed by θ, with a column for each item.

    Examples
    --------
    >>> from latentscore import TwoPL, metrics, simulate
    >>> model = TwoPL().fit(simulate.pooled_studies(random_state=0).X)
    >>> test = metrics.information(model, [0, 4]).sum(axis=1)
    >>> bool(test.loc[0] > test.loc[4])
    True
    """
    calibration = calibration_of(model)
    core, schema = calibration.model, calibration.schema
    axis = 0 if dimension is None else dimension_number(dimension, core)
    condition = condition_at(core, schema, axis, at, covariates)
    index = pd.Index(_values(calibration, theta, axis), name=core.dimensions[axis])
    points = condition.points(core.dimensions, index.to_numpy())
    if condition.latent_class is None:
        shares = core.class_probabilities_given(points, condition.design).T
    else:
        shares = np.eye(core.n_classes)[:, [condition.latent_class]]
    nodes = np.broadcast_to(points, (1, core.n_classes, *points.shape))
    total = np.zeros((len(points), len(core.items)))
    curves, chosen = core.curves, chosen_items(items, schema)
    is_unknown = np.array([name not in as_at(at) for name in core.dimensions])
    is_unknown &= general_factor(core) == axis
    is_unknown[axis] = False
    by_group = np.zeros((len(is_unknown), 2, 2, len(points)))
    for batch in curves.batches(nodes.size, sorted(set(chosen))):
        if axis in (dimensions := core.items[batch[0]].dimensions):
            own = dimensions.index(axis)
            matrix = curves.curve(batch, nodes, condition.design).information
            total[:, batch] = (shares * matrix[own, own]).sum(axis=1).T
            for k in [k for k, d in enumerate(dimensions) if is_unknown[d]]:
                by_group[dimensions[k]] += matrix[np.ix_([own, k], [own, k])].sum(axis=(2, 3))
    for d in np.flatnonzero(is_unknown):
        (general, shared), (_, specific) = by_group[d]
        precision = specific + 1 / core.latent_covariance(condition.design)[0, d, d]
        lost = shared**2 / precision / np.maximum(general, 1e-300)
        total[:, core.measures()[:, d]] *= 1 - lost[:, None]
    return pd.DataFrame(total[:, chosen], index, item_index(schema)[chosen])


def _values(calibration: Calibration, theta: Any, axis: int) -> np.ndarray:
    if theta is None:
        mean, sd = calibration.population.mean_and_sd(axis)
        return np.round(mean + sd * np.linspace(-4, 4, 81), 10)
    values = np.atleast_1d(np.asarray(theta, dtype=float))
    if values.ndim != 1 or not np.isfinite(values).all():
        raise InputError(
            f"theta must be a list of finite values of {calibration.model.dimensions[axis]!r}. "
            "Hold the other dimensions with at={name: value}."
        )
    return values
