"""Several fits of the same answers, side by side."""

from collections.abc import Callable, Mapping
from functools import cache
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import chdtrc

from latentscore.data.messages import shown
from latentscore.engine.backends.threads import serial_blas
from latentscore.exceptions import InputError
from latentscore.fit.refits.climb import refitting
from latentscore.fit.refits.unchosen import with_impact_in_full
from latentscore.inference.covariance import effective_parameters
from latentscore.metrics.comparison.nesting import is_nested
from latentscore.metrics.comparison.same_answers import check_same_answers
from latentscore.results.calibration import Calibration, FitStatistics, calibration_of

_LOGLIK_SLACK = 0.05


class _Test(NamedTuple):
    against: Any = None
    lr: float = np.nan
    df: float = np.nan
    p_value: float = np.nan
    note: str = ""
    scaling: float = np.nan


def compare(*models: Any) -> pd.DataFrame:
    """Compare fits to the same answers by AIC, BIC and, where one is valid, a likelihood ratio.

    Parameters
    ----------
    *models : fitted estimators, or one list of them, or one mapping from name to estimator

    Returns
    -------
    DataFrame
        A row for each model, in order: `loglik`, `n_params`, `aic`, `bic`, and `delta_aic` and
        `delta_bic` from the best. `lr`, `df` and `p_value` test a model `against` the largest
        other one that is nested in it. If there is no valid test, `note` says why.

    Notes
    -----
    With sampling weights or clusters, `lr` is divided by `scaling`, as in Satorra and Bentler's
    (2001) difference test. One more random effect is tested on the edge of its range, against
    an even mixture of χ² with `df` and `df` − 1 degrees of freedom (Stram & Lee, 1994).
    For its test, a model with "auto" impact is fitted again with every main effect and without
    shrinkage, so `lr` need not follow from `loglik`.

    Examples
    --------
    >>> from latentscore import PartialCredit, TwoPL, metrics, simulate
    >>> X = simulate.pooled_studies(random_state=0).X
    >>> table = metrics.compare(PartialCredit().fit(X), TwoPL().fit(X))
    >>> table.loc["TwoPL", "against"]
    'PartialCredit'
    """
    named = _named(models)
    fits = {name: calibration_of(model) for name, model in named.items()}
    statistics = {name: _statistics(name, fit) for name, fit in fits.items()}
    check_same_answers(fits, statistics)
    columns = ("loglik", "n_params", "aic", "bic", "converged")
    table = pd.DataFrame(
        [[getattr(own, column) for column in columns] for own in statistics.values()],
        pd.Index(list(fits), name="model", tupleize_cols=False),
        columns,
    )
    for criterion in ("aic", "bic"):
        table[f"delta_{criterion}"] = table[criterion] - table[criterion].min()
    table["after_search"] = [fit.follows_search for fit in fits.values()]
    for name, fit in fits.items():
        if fit.training is not None and not fit.follows_search:
            own = named[name]
            with refitting("Refitting without shrinkage", own.tol, own.max_iter) as settings:
                fits[name] = with_impact_in_full(fit, settings)
            statistics[name] = _statistics(name, fits[name])
    effective = cache(lambda name: _effective_parameters(fits[name]))
    tests = [_ratio_test(name, fits, statistics, effective) for name in fits]
    return table.join(pd.DataFrame(tests, table.index))


def _named(models: Any) -> dict[Any, Any]:
    if len(models) == 1 and isinstance(models[0], Mapping | list | tuple):
        models = models[0]
    if len(models) < 2:
        raise InputError("compare needs at least two fitted models.")
    if isinstance(models, Mapping):
        return dict(models)
    names = [type(model).__name__ for model in models]
    return {
        name if names.count(name) == 1 else f"{name} {names[: k + 1].count(name)}": model
        for k, (name, model) in enumerate(zip(names, models, strict=True))
    }


def _statistics(name: Any, fit: Calibration) -> FitStatistics:
    if fit.statistics is None:
        raise InputError(f"{shown(name)} was built from parameters, so it has no fit to compare.")
    return fit.statistics


def _ratio_test(
    name: Any,
    fits: dict[Any, Calibration],
    statistics: dict[Any, FitStatistics],
    effective: Callable[[Any], float],
) -> _Test:
    own = statistics[name]
    smaller = [other for other in fits if statistics[other].n_params < own.n_params]
    nested = [other for other in smaller if is_nested(fits[other], fits[name])]
    if not nested:
        note = "no smaller model with the same item types, dimensions and classes is nested in it"
        return _Test(note=note if smaller else "")
    against = max(nested, key=lambda k: (not fits[k].follows_search, statistics[k].n_params))
    pair, base = (fits[name], fits[against]), statistics[against]
    gain = own.loglik * own.weight_factor - base.loglik * base.weight_factor
    added = pair[0].model.n_random_effects - pair[1].model.n_random_effects
    is_robust = any(fit.is_robust for fit in pair)
    obstacles = {
        "a search chose the effects": any(fit.follows_search for fit in pair),
        "lifting the shrinkage needs the answers": any(
            fit.training is None and "shrinkage" in fit.reports for fit in pair
        ),
        "no χ² test holds between a normal and a flexible shape": pair[0].model.has_shape
        != pair[1].model.has_shape,
        "the fits have different clusters or kinds of weight": (own.errors, own.n_clusters)
        != (base.errors, base.n_clusters),
        "scaling the ratio for weights or clusters needs the answers": is_robust
        and any(fit.training is None for fit in pair),
        "no scaled test holds for a random variance": is_robust and added,
        "add one random effect at a time": added > 1,
        "a fit is short of its optimum": gain < -_LOGLIK_SLACK
        or not (own.converged and base.converged),
    }
    if note := "; ".join(reason for reason, applies in obstacles.items() if applies):
        return _Test(against, note=note)
    df = float(own.n_params - base.n_params)
    scaling = (effective(name) - effective(against)) / df if is_robust else 1.0
    if not scaling > 0:
        return _Test(against, note="the clusters or people are too few to scale the ratio")
    ratio = max(2 * gain, 0.0) / scaling
    p_value = chdtrc(df, ratio)
    if added:
        p_value = (p_value + (chdtrc(df - 1, ratio) if df > 1 else ratio == 0)) / 2
    return _Test(against, ratio, df, float(p_value), "", scaling)


def _effective_parameters(fit: Calibration) -> float:
    with serial_blas():
        return effective_parameters(fit.fitted_people().optimum, fit.runner())
