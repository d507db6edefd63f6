"""How much of a sum score is common variance, and how much of that is one general factor's."""

from typing import Any

import numpy as np
import pandas as pd
from scipy.optimize import least_squares
from scipy.special import ndtri, softmax

from latentscore.exceptions import InputError
from latentscore.model.bifactor import general_factor
from latentscore.model.families.graded import Graded
from latentscore.results.calibration import Calibration, calibration_of
from latentscore.results.loadings import loadings


def omega(model: Any) -> pd.DataFrame:
    """McDonald's omega, omega hierarchical and the explained common variance.

    They follow from `loadings_`, for the sum of the standardised items, after `reverse`. For items
    with categories they describe the continuous responses behind the ratings, and so are a little
    higher than the reliability of the ratings' own sum. A partial credit or sequential item has no
    such response, so it counts as the graded item that goes as closely with its factors.

    The general factor is the one on all items of a bifactor model or rotation. Three or more
    correlated factors get a second-order one, by Schmid and Leiman's transformation. Two do not
    determine it, and only `omega` is then given.

    Parameters
    ----------
    model : fitted estimator

    Returns
    -------
    DataFrame
        A row ``total`` for all items and the general factor, and one for each other factor and its
        items. After a rotation, an item belongs to the factor on which it loads most.

        - ``omega``: the share of the sum's variance that all factors explain.
        - ``omega_hierarchical``: the share that the row's own factor explains. For a subscale,
          that is what it measures beyond the general factor.
        - ``ecv``: that factor's share of those items' common variance.
        - ``n_items``

    Examples
    --------
    >>> from latentscore import Bifactor, metrics, simulate
    >>> X = simulate.questionnaire(random_state=0).X
    >>> groups = {"a": X.columns[:5], "b": X.columns[5:10], "c": X.columns[10:]}
    >>> metrics.omega(Bifactor(groups).fit(X)).loc["total"].round(1).tolist()
    [0.9, 0.7, 0.5, 15.0]
    """
    calibration = calibration_of(model)
    core, covariance = calibration.model, calibration.population.pooled()[1]
    is_plain = all(i.family.is_ordered and i.traits == i.dimensions for i in set(core.items))
    if core.n_classes > 1 or not is_plain:
        raise InputError(
            "Omega needs ordered items that measure factors alone: no response styles, latent "
            "classes or nominal items. Use metrics.reliability for this model."
        )
    pattern, sds = _as_graded(calibration), np.sqrt(np.diagonal(covariance))
    correlations, general = covariance / np.outer(sds, sds), _general(calibration)
    others = [d for d in range(len(sds)) if d != general]
    if general is None:
        higher = _second_order_loadings(correlations)
        own = np.column_stack([pattern @ higher, pattern * np.sqrt(1 - higher**2)])
    else:
        own = pattern[:, [general, *others]]
    members = core.measures()[:, others]
    if calibration.is_exploratory and others:
        members = abs(pattern[:, others]).argmax(axis=1)[:, None] == np.arange(len(others))
    members = np.column_stack([np.ones(len(own), bool), members])
    communalities, sums = (pattern @ correlations * pattern).sum(axis=1), members.T @ pattern
    common = (sums @ correlations * sums).sum(axis=1)
    total = common + (1 - communalities) @ members
    with np.errstate(invalid="ignore"):  # a rotated factor may have no item of its own
        columns = {
            "omega": common / total,
            "omega_hierarchical": (own * members).sum(axis=0) ** 2 / total,
            "ecv": (own**2 * members).sum(axis=0) / (communalities @ members),
            "n_items": members.sum(axis=0),
        }
    names = ["total", *(core.dimensions[d] for d in others)]
    return pd.DataFrame(columns, pd.Index(names, name="scale"))


def _as_graded(calibration: Calibration) -> np.ndarray:
    """Standardised loadings. Those of single steps are stretched to the polyserial correlation."""
    model, (mean, covariance) = calibration.model, calibration.population.pooled()
    pattern = loadings(calibration).to_numpy(copy=True)
    average, z = calibration.schema.design.average, np.linspace(-6, 6, 121)
    weights = softmax(-(z**2) / 2)
    for j, item in enumerate(model.items):
        if sum(item.used) < 3 or isinstance(item.family, Graded) or not pattern[j].any():
            continue
        slopes = pattern[j] / np.sqrt(np.diagonal(covariance))
        slopes /= (common := np.sqrt(slopes @ covariance @ slopes))
        curve = model.curves.at(j, mean + np.outer(z, covariance @ slopes), average)
        below = curve.probabilities[:-1, :, 0, 0].cumsum(axis=0)
        heights = np.exp(-(ndtri(below @ weights) ** 2) / 2) / np.sqrt(2 * np.pi)
        pattern[j] *= min(-below.sum(axis=0) @ (weights * z) / heights.sum(), 1) / common
    return pattern


def _general(calibration: Calibration) -> int | None:
    if len(calibration.model.dimensions) == 1 or calibration.has_general_rotation:
        return 0
    return None if calibration.is_exploratory else general_factor(calibration.model)


def _second_order_loadings(correlations: np.ndarray) -> np.ndarray:
    """Of the factors on one above them, by least squares; NaN if they do not determine it."""
    high, low = np.tril_indices(len(correlations), -1)
    if len(correlations) < 3 or abs(correlations[high, low]).max() < 1e-6:
        return np.full(len(correlations), np.nan)
    start = 0.9 * np.linalg.eigh(correlations)[1][:, -1]
    found = least_squares(
        lambda x: x[high] * x[low] - correlations[high, low], start, bounds=(-1, 1)
    )
    return np.asarray(found.x)
