"""The measures of a Rasch model's facets, how well they are told apart, and its thresholds."""

from typing import Any

import numpy as np
import pandas as pd
from scipy.special import chdtrc

from latentscore.metrics.fit.items import mean_squares_by_group
from latentscore.metrics.respondents import Respondents
from latentscore.results.calibration import calibration_of
from latentscore.results.facets import Estimates, each_facet
from latentscore.results.naming import object_array
from latentscore.results.thurstonian import median_thresholds
from latentscore.score.estimates import score_frame

_FIT = ["n", "infit", "infit_z", "outfit", "outfit_z"]


def facet_measures(
    model: Any, X: Any = None, covariates: Any = None, *, sample_weight: Any = None
) -> pd.DataFrame:
    """Each rater's severity and each criterion's difficulty, with standard errors and fit.

    The facets are the categorical covariates in the model's `difficulty` formula. Without any,
    the items are the one facet.

    Parameters
    ----------
    model : fitted PartialCredit or RatingScale
    X, covariates, sample_weight
        As in `item_fit`. A model that holds no people gives no fit without them.

    Returns
    -------
    DataFrame
        A row for each ``facet`` and ``level``, which are its index.

        - ``measure``, ``se``: in logits, around the facet's mean; higher is harder or more severe.
          Each level is judged on all items. One at the floor or ceiling has no standard error,
          and no part in the mean.
        - ``difficulty``: the measure plus the average item's difficulty, on the scale of θ.
        - ``n``: its ratings.
        - ``infit``, ``outfit`` and their ``_z``: as in `item_fit`, over all of those ratings.

    Examples
    --------
    >>> from latentscore import RatingScale, metrics, simulate
    >>> model = RatingScale().fit(simulate.response_styles(500, 10, "none", random_state=0).X)
    >>> bool(metrics.facet_measures(model).loc["item", "infit"].between(0.8, 1.2).all())
    True
    """
    calibration = calibration_of(model)
    facets = list(each_facet(calibration))
    members = np.vstack([f.level_of_item == np.arange(len(f.levels))[:, None] for f in facets])
    fit = np.full((len(_FIT), len(members)), np.nan)
    if calibration.training is not None or X is not None:
        fit[:] = mean_squares_by_group(Respondents.of(model, X, covariates, sample_weight), members)
    columns = {
        "facet": [facet.name for facet in facets for _ in facet.levels],
        "level": object_array([level for facet in facets for level in facet.levels]),
        "measure": np.concatenate([facet.measures.values for facet in facets]),
        "se": np.concatenate([facet.measures.errors for facet in facets]),
        "difficulty": np.concatenate([facet.measures.values + facet.origin for facet in facets]),
    }
    return pd.DataFrame(columns | dict(zip(_FIT, fit, strict=True))).set_index(["facet", "level"])


def separation(
    model: Any, X: Any = None, covariates: Any = None, *, sample_weight: Any = None
) -> pd.DataFrame:
    """How reliably the people, and the levels of each facet, are told apart.

    High values are wanted for people. For raters they mean that it matters who rates.

    Parameters
    ----------
    model, X, covariates, sample_weight
        As in `facet_measures`.

    Returns
    -------
    DataFrame
        A row for ``person``, from WLE scores, and one for each facet.

        - ``n``, ``sd``, ``rmse``: the measures' number and SD, and their root mean squared error.
        - ``separation``: their SD without error, over ``rmse``.
        - ``strata``: (4 × separation + 1) / 3, the levels that lie three errors apart.
        - ``reliability``: the share of their variance that is not error.
        - ``chi2``, ``df``, ``p_value``: Wald's test that all levels of a facet are equal.

    Examples
    --------
    >>> from latentscore import RatingScale, metrics, simulate
    >>> model = RatingScale().fit(simulate.response_styles(500, 10, "none", random_state=0).X)
    >>> metrics.separation(model).index.tolist()
    ['person', 'item']
    """
    calibration = calibration_of(model)
    rows = [(facet.name, *_of_facet(facet.measures)) for facet in each_facet(calibration)]
    if calibration.training is not None or X is not None:
        people = Respondents.of(model, X, covariates, sample_weight)
        scores = score_frame(
            calibration.scorer, "wle", "average", calibration.n_jobs, people.sample
        )
        score, se = scores.to_numpy()[people.rows, :2].T
        if shared := calibration.shared_marks:
            se = shared.errors(se, people.sample.answers.take(people.rows), np.inf)
        spread = _spread(score, se, people.weights[people.rows])
        rows.insert(0, ("person", *spread, np.nan, np.nan, np.nan))
    names = ["facet", "n", "sd", "rmse", "separation", "strata", "reliability"]
    return pd.DataFrame(rows, columns=[*names, "chi2", "df", "p_value"]).set_index("facet")


def _of_facet(measures: Estimates) -> tuple[float, ...]:
    errors = measures.errors
    kept = np.flatnonzero(np.isfinite(errors))
    if len(kept) < 2:
        return (len(errors), *[np.nan] * 8)
    values, n = measures.values[kept], len(kept)
    # Centring takes a share of each error away, and the SD's n - 1 puts it back.
    spread = _spread(values, errors[kept] * np.sqrt(n / (n - 1)), np.ones(n))
    sizes, directions = np.linalg.eigh(measures.covariance[np.ix_(kept, kept)])
    varies = sizes > 1e-9 * sizes[-1]
    chi2 = float(np.square(values @ directions[:, varies]) @ (1 / sizes[varies]))
    return *spread, chi2, varies.sum(), chdtrc(varies.sum(), chi2)


def _spread(values: np.ndarray, errors: np.ndarray, weights: np.ndarray) -> tuple[float, ...]:
    n, apart = weights.sum(), values - np.average(values, weights=weights)
    variance = weights @ apart**2 / (n - 1) if n > 1 else np.nan
    error = np.average(errors**2, weights=weights)
    true = np.maximum(variance - error, 0)
    ratio = np.sqrt(true / error)
    return n, np.sqrt(variance), np.sqrt(error), ratio, (4 * ratio + 1) / 3, true / (true + error)


def thurstonian_thresholds(model: Any, *, confidence: float = 0.95) -> pd.DataFrame:
    """Where an answer in each category or above becomes more likely than not.

    Unlike the thresholds of `item_parameters`, these are always in order.

    Parameters
    ----------
    model : fitted estimator
        With one trait and binary, partial credit, rating or graded items. Items with DIF are
        taken where all covariates are 0.
    confidence : float, default=0.95

    Returns
    -------
    DataFrame
        For each ``item`` and ``category``: ``estimate``, ``se``, ``ci_low`` and ``ci_high``.

    Examples
    --------
    >>> from latentscore import RatingScale, metrics, simulate
    >>> model = RatingScale().fit(simulate.response_styles(500, 10, "none", random_state=0).X)
    >>> metrics.thurstonian_thresholds(model)["estimate"][:3].is_monotonic_increasing
    True
    """
    return median_thresholds(calibration_of(model), confidence)
