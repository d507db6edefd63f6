"""The scorer for scikit-learn's model selection."""

import sys
from typing import Any, cast

import numpy as np
from sklearn.pipeline import Pipeline

from latentscore.estimators.base import in_second_place
from latentscore.exceptions import InputError
from latentscore.results.calibration import calibration_of


def log_likelihood_scorer(
    estimator: Any, X: Any, y: Any = None, *, covariates: Any = None, sample_weight: Any = None
) -> float:
    """The mean log-likelihood of a person's answers; higher is better.

    Pass it as ``scoring=`` to ``cross_val_score`` or ``GridSearchCV``. People with no answers, or
    dropped for a missing covariate, do not count.

    Parameters
    ----------
    estimator : fitted estimator, or a Pipeline that ends in one
    X : DataFrame or array
    y : optional
        A table here is the covariates, as in `fit`. Anything else is ignored.
    covariates : DataFrame, optional
    sample_weight : array of shape (n_people,), optional

    Examples
    --------
    >>> from sklearn.model_selection import cross_val_score
    >>> from latentscore import TwoPL, metrics, simulate
    >>> X = simulate.pooled_studies(random_state=0).X
    >>> cross_val_score(TwoPL(), X, scoring=metrics.log_likelihood_scorer, cv=3).shape
    (3,)
    """
    while isinstance(estimator, Pipeline):
        X = estimator[:-1].transform(X) if len(estimator) > 1 else X
        estimator = estimator[-1]
    schema = calibration_of(estimator).schema
    covariates = in_second_place(y, covariates) if schema.design.sources else None
    lacking = {*schema.design.covariates} & {*map(str, schema.covariate_columns)}
    if covariates is None and lacking - {*map(str, getattr(X, "columns", ()))}:
        error = InputError(
            "The scorer got no covariates: scikit-learn passes covariates= to fit alone. Pass them "
            "in second place, as in search.fit(X, covariates), or as columns of X."
        )
        # scikit-learn turns an error into NaN and picks the first model. It stops at a non-number.
        if sys._getframe(1).f_globals.get("__name__", "").startswith("sklearn."):
            return cast(float, error)
        raise error
    logliks = np.asarray(estimator.score_samples(X, covariates=covariates))
    counted = ~np.isnan(logliks) & (logliks != 0)  # no answers have probability 1
    if not counted.any():
        raise InputError("Nobody in X has an answer, so there is no log-likelihood to average.")
    weights = None if sample_weight is None else np.asarray(sample_weight, float)[counted]
    return float(np.average(logliks[counted], weights=weights))
