"""Several fits of the same answers, side by side."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import cache
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import chdtrc

from latentscore.data.messages import listed, shown
from latentscore.engine.backends.threads import serial_blas
from latentscore.engine.blocks import Block
from latentscore.exceptions import DataWarning, InputError, warn
from latentscore.fit.problem import Settings
from latentscore.fit.progress import Progress
from latentscore.fit.refits.unchosen import with_impact_in_full
from latentscore.inference.covariance import effective_parameters
from latentscore.model import SHIFT, Item, Kind, Row, Status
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
    _check_same_answers(fits, statistics)
    columns = ("loglik", "n_params", "aic", "bic", "converged")
    table = pd.DataFrame(
        [[getattr(own, column) for column in columns] for own in statistics.values()],
        pd.Index(list(fits), name="model", tupleize_cols=False),
        columns,
    )
    for criterion in ("aic", "bic"):
        table[f"delta_{criterion}"] = table[criterion] - table[criterion].min()
    table["after_search"] = [fit.follows_search for fit in fits.values()]
    with serial_blas(), Progress("Refitting without shrinkage") as progress:
        for name, fit in fits.items():
            if fit.training is not None and not fit.follows_search:
                settings = Settings(named[name].tol, named[name].max_iter, progress)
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


def _check_same_answers(fits: dict[Any, Calibration], statistics: dict[Any, FitStatistics]) -> None:
    def refusal(one: Any, other: Any, reason: str) -> InputError:
        return InputError(
            f"{shown(one)} and {shown(other)} were fitted to different data ({reason}), so their "
            "likelihoods cannot be compared. Fit both to the same rows, items and weights."
        )

    first, *others = fits
    for name in others:
        own, firsts = (
            {(item.name, item.kind == "normal") for item in fits[k].schema.items}
            for k in (name, first)
        )
        if odd := sorted({item for item, _ in own ^ firsts}, key=str):
            raise refusal(first, name, f"{listed(odd)}: in one only, or normal items in one only")
        a, b = statistics[first], statistics[name]
        if not np.isclose(a.n, b.n, rtol=1e-9):
            raise refusal(first, name, f"{a.n:,.0f} and {b.n:,.0f} people")
    marks = {name: _fingerprint(fit) for name, fit in fits.items() if fit.training is not None}
    for name, mark in marks.items():
        first = next(iter(marks))
        if abs(mark - marks[first]) > 1e-11:
            raise refusal(first, name, "the answers or the weights differ")
    if loaded := [name for name in fits if name not in marks]:
        warn(
            f"A loaded model holds no answers, so for {listed(loaded)} only the items and the "
            "number of people were checked to be the same.",
            DataWarning,
        )


def _fingerprint(fit: Calibration) -> float:
    """A number that changes with any answer, but not with coding or the order of rows or items."""
    runner = fit.runner()
    items, totals = fit.schema.items, runner.totals
    ranks = np.argsort(np.argsort([str(item.name) for item in items]))
    frequencies = np.random.default_rng(0).uniform(1, 2, len(items))[ranks]
    # A gap, and then each answer. That to a measured item is `signs` × its value on top.
    places = [
        [0, *(np.subtract(x.positions, min(x.positions)) if x.positions else [x.mirror])]
        for x in items
    ]
    signs = np.array([-1.0 if item.reversed else 1.0 for item in items])
    return runner.total(_waves, np.concatenate(places), signs, frequencies) / totals.total_weight


def _waves(block: Block, places: np.ndarray, signs: np.ndarray, frequencies: np.ndarray) -> float:
    own, weights = block.answers.listed(), block.rows.weights
    answers = places[block.answer_keys.first_answer[own.items] + own.codes] + np.exp(1)
    answers += signs[own.items] * own.values if len(own.values) else 0.0
    phase = np.bincount(own.rows(), frequencies[own.items] * answers, len(weights))
    return float((weights * np.cos(phase)).sum())


def _ratio_test(
    name: Any,
    fits: dict[Any, Calibration],
    statistics: dict[Any, FitStatistics],
    effective: Callable[[Any], float],
) -> _Test:
    own = statistics[name]
    smaller = [other for other in fits if statistics[other].n_params < own.n_params]
    nested = [other for other in smaller if _is_nested(fits[other], fits[name])]
    if not nested:
        note = "no smaller model is nested in it with the same dimensions and classes"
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
        return effective_parameters(fit.fitted_people("").optimum, fit.runner())


def _is_nested(small: Calibration, large: Calibration) -> bool:
    """Whether `small` restricts `large`. Fewer classes or dimensions lie on its boundary."""
    if large.is_exploratory:
        return _is_confirmatory_for(small, large)
    if small.model.n_classes != large.model.n_classes or _shapes(small) != _shapes(large):
        return False
    if small.schema.group not in (None, large.schema.group):
        return False
    scales = dict(zip(large.schema.design.names, large.schema.design.scale, strict=True))
    design = small.schema.design
    for column in set(small.model.table.column.tolist()):
        if not np.isclose(scales.get(design.names[column], np.nan), design.scale[column]):
            return False
    inner, outer = _parameters(small), _parameters(large)
    for key, (status, value) in outer.items():
        own_status, own_value = inner.get(key, (Status.FIXED, 0.0))
        if status == Status.FIXED and not (own_status == status and np.isclose(own_value, value)):
            return False
        if isinstance(status, tuple) and not _is_zero([(key, -1.0), *status], inner):
            return False
    # A shift of all thresholds is a special case of DIF for each of them.
    return all(
        key in outer or (key[:2] == (Kind.INTERCEPT, SHIFT) and (key[0], 0, *key[2:]) in outer)
        for key in inner
    )


def _is_confirmatory_for(small: Calibration, large: Calibration) -> bool:
    """Any pattern of as many factors is a special case of a rotation of exploratory ones."""
    model, dimensions = small.model, large.model.items[0].dimensions
    is_plain = not (model.table.column.any() or model.has_shape or model.n_random_effects)
    is_plain &= model.n_classes == 1 and all(i.traits == i.dimensions for i in model.items)
    items = tuple(item._replace(dimensions=dimensions, weights=None) for item in model.items)
    widened = replace(small, model=replace(model, items=items))
    is_as_wide = len(model.dimensions) == len(dimensions)
    return is_plain and is_as_wide and _shapes(widened) == _shapes(large)


def _is_zero(terms: list[tuple[Any, float]], parameters: dict[Any, tuple[Any, float]]) -> bool:
    """Whether a weighted sum is 0 whatever the free parameters, however the ties are written."""
    weights: dict[Any, float] = {}
    for key, weight in terms:
        status = parameters.get(key, (Status.FIXED, 0.0))[0]
        for source, part in status if isinstance(status, tuple) else [(key, 1.0)]:
            own, value = parameters.get(source, (Status.FIXED, 0.0))
            source, part = (None, part * value) if own == Status.FIXED else (source, part)
            weights[source] = weights.get(source, 0.0) + weight * part
    return all(abs(weight) < 1e-6 for weight in weights.values())


def _parameters(fit: Calibration) -> dict[tuple[Any, ...], tuple[Any, float]]:
    owners, terms, table = [*fit.item_names, None], fit.schema.design.names, fit.model.table

    def named(row: Row) -> tuple[Any, ...]:
        return row.kind, row.position, owners[row.item], terms[row.column], row.latent_class

    def setting(status: Any) -> Any:
        return tuple((named(r), w) for r, w in status) if isinstance(status, tuple) else status

    return {
        named(row): (setting(status), fit.model.value(row))
        for row, status in table.statuses().items()
        if row.kind != Kind.MEMBERSHIP or fit.model.n_classes > 1
    }


def _shapes(fit: Calibration) -> dict[Any, tuple[Any, ...]]:
    return {
        coding.name: (coding.reversed, *_shape(item))
        for coding, item in zip(fit.schema.items, fit.model.items, strict=True)
    }


def _shape(item: Item) -> tuple[Any, ...]:
    """What an item's probabilities are made of; most types agree for two categories."""
    form = item.form
    answers = form.answers if sum(item.used) > 2 else None
    return item.family.density, item.family.own, item.dimensions, form.scoring.tolist(), answers
