"""How much each item tells about θ."""

from collections.abc import Mapping
from typing import Any, NamedTuple, Self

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
    chosen = chosen_items(items, calibration.schema)
    found = ItemInformation.of(calibration, theta, covariates, dimension, at, chosen)
    columns = item_index(calibration.schema)[chosen]
    return pd.DataFrame(found.in_test(chosen)[:, chosen], found.theta, columns)


class ItemInformation(NamedTuple):
    """Each item's information on a dimension and on its unknown group factor, by θ and item."""

    theta: pd.Index
    own: np.ndarray
    shared: np.ndarray
    of_group: np.ndarray
    members: np.ndarray  # items × unknown groups
    precisions: np.ndarray  # of those groups' priors

    @classmethod
    def of(
        cls,
        calibration: Calibration,
        theta: Any,
        covariates: Any,
        dimension: str | None,
        at: Mapping[str, Any] | None = None,
        items: list[int] | None = None,
    ) -> Self:
        core = calibration.model
        axis = 0 if dimension is None else dimension_number(dimension, core)
        condition = condition_at(core, calibration.schema, axis, at, covariates)
        index = pd.Index(_values(calibration, theta, axis), name=core.dimensions[axis])
        points = condition.points(core.dimensions, index.to_numpy())
        if condition.latent_class is None:
            shares = core.class_probabilities_given(points, condition.design).T
        else:
            shares = np.eye(core.n_classes)[:, [condition.latent_class]]
        nodes = np.broadcast_to(points, (1, core.n_classes, *points.shape))
        is_unknown = np.array([name not in as_at(at) for name in core.dimensions])
        is_unknown &= general_factor(core) == axis
        is_unknown[axis] = False
        parts, curves = np.zeros((3, len(points), len(core.items))), core.curves
        for batch in curves.batches(nodes.size, None if items is None else sorted(set(items))):
            if axis in (dimensions := core.items[batch[0]].dimensions):
                own = dimensions.index(axis)
                matrix = curves.curve(batch, nodes, condition.design).information
                groups = [k for k, d in enumerate(dimensions) if is_unknown[d]]
                entries = [(own, own), *(entry for k in groups for entry in ((own, k), (k, k)))]
                for part, entry in zip(parts, entries, strict=False):
                    part[:, batch] = (shares * matrix[entry]).sum(axis=1).T
        variances = core.latent_covariance(condition.design)[0].diagonal()[is_unknown]
        members = 1.0 * core.measures()[:, is_unknown]
        return cls(index, parts[0], parts[1], parts[2], members, 1 / variances)

    def _by_group(self, test: Any) -> tuple[np.ndarray, ...]:
        """The three parts summed over each group's items in the test; the last with the prior."""
        parts = self.own, self.shared, self.of_group
        own, shared, of_group = (part[:, test] @ self.members[test] for part in parts)
        return own, shared, of_group + self.precisions

    def in_test(self, test: Any) -> np.ndarray:
        """The items of a group share its loss in proportion to their information."""
        own, shared, precision = self._by_group(np.unique(test))
        lost = shared**2 / precision / np.maximum(own, 1e-300)
        return self.own * (1 - lost @ self.members.T)

    def with_one_more(self, test: np.ndarray) -> np.ndarray:
        """The test's information if each item in turn is added."""
        _, shared, precision = self._by_group(test)
        before = self.own[:, test].sum(axis=1) - (shared**2 / precision).sum(axis=1)
        shared, precision = shared @ self.members.T, np.maximum(precision @ self.members.T, 1e-300)
        lost = (shared + self.shared) ** 2 / (precision + self.of_group) - shared**2 / precision
        return before[:, None] + self.own - lost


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
