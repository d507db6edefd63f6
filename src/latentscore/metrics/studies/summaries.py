"""Summaries of a simulation study's results."""

import itertools
from collections.abc import Sequence
from functools import reduce

import numpy as np
import pandas as pd
from scipy.linalg import helmert

from latentscore.exceptions import InputError


def summarize_study(
    results: pd.DataFrame, measure: str = "correlation", *, by: str | Sequence[str] | None = None
) -> pd.DataFrame:
    """Average a measure by design factor, with Monte Carlo errors.

    Parameters
    ----------
    results : DataFrame
        From :func:`latentscore.simulate.run_study`. The columns before ``replication`` are the
        design factors.
    measure : str, default="correlation"
        The column to summarise.
    by : str or list of str, optional
        The factors to keep apart; by default all. Analyses are always kept apart.

    Returns
    -------
    DataFrame
        Indexed by the factors and ``analysis``, in the study's order. It has the ``mean`` and
        ``sd`` of the measure, ``mc_error`` (the standard error of that mean), ``n_used`` and
        ``n_failed``. The conditions are fixed by design, so when a row pools several of them,
        their differences count towards ``sd`` but not towards ``mc_error``.

    Examples
    --------
    >>> from latentscore import metrics, simulate
    >>> results = simulate.run_study(
    ...     {"n_items": [6, 24], "impact": ["small", "large"]},
    ...     simulate.pooled_studies,
    ...     {"sum": lambda sample: metrics.recovery(sample.theta, sample.X.sum(axis=1))},
    ...     n_replications=10,
    ...     n_jobs=1,
    ...     progress=False,
    ... )
    >>> metrics.summarize_study(results, by="n_items")["mean"].round(1).to_dict()
    {(6, 'sum'): 0.8, (24, 'sum'): 0.9}
    """
    kept = list(dict.fromkeys([*_factors(results, by), "analysis"]))
    values = _measure(results, measure)
    cells = list(dict.fromkeys([*_factors(results, None), *kept]))
    cell_variance = values.groupby([results[name] for name in cells], sort=False, dropna=False)
    parts = pd.DataFrame(
        {
            "value": values,
            "variance": cell_variance.transform("var").where(values.notna(), 0.0),
            "failed": results["failed"],
        }
    )
    groups = parts.groupby([results[name] for name in kept], sort=False, dropna=False)
    n_used = groups["value"].count()
    # A condition with one replication has no variance, and then the error is unknown.
    known = groups["variance"].count() == groups.size()
    return pd.DataFrame(
        {
            "mean": groups["value"].mean(),
            "sd": groups["value"].std(),
            "mc_error": np.sqrt(groups["variance"].sum().where(known)) / n_used,
            "n_used": n_used,
            "n_failed": groups["failed"].sum(),
        }
    )


def eta_squared(
    results: pd.DataFrame,
    measure: str = "correlation",
    *,
    factors: str | Sequence[str] | None = None,
    fisher_z: bool | None = None,
) -> pd.DataFrame:
    """Give the share of a measure's variance that each design factor and interaction explains.

    This is the semi-partial eta-squared of Curran et al. (2016): an effect's sum of squares over
    the total, in a linear model with all interactions. They take 0.01 as the least that matters.
    Sums of squares are of type III, so failed replications do not confound the effects.

    Parameters
    ----------
    results : DataFrame
        From :func:`latentscore.simulate.run_study`.
    measure : str, default="correlation"
        The column to explain.
    factors : list of str, optional
        Fully crossed design factors; by default all that have more than one level.
    fisher_z : bool, optional
        Explain Fisher's z of the measure. By default, only for ``"correlation"``.

    Returns
    -------
    DataFrame
        A row for each effect, such as ``n_items`` or ``n_items:impact``, and a column for each
        analysis that has the measure.

    Examples
    --------
    >>> from latentscore import metrics, simulate
    >>> results = simulate.run_study(
    ...     {"n_items": [6, 24], "impact": ["small", "large"]},
    ...     simulate.pooled_studies,
    ...     {"sum": lambda sample: metrics.recovery(sample.theta, sample.X.sum(axis=1))},
    ...     n_replications=10,
    ...     n_jobs=1,
    ...     progress=False,
    ... )
    >>> metrics.eta_squared(results)["sum"].idxmax()
    'n_items'
    """
    names = [name for name in _factors(results, factors) if results[name].nunique(dropna=False) > 1]
    if not names:
        raise InputError("eta_squared needs a design factor with at least two levels.")
    values = _measure(results, measure).to_numpy()
    if measure == "correlation" if fisher_z is None else fisher_z:
        if (np.abs(values) >= 1).any():
            raise InputError(
                f"Fisher's z needs values strictly between -1 and 1, and {measure!r} has others. "
                "Pass fisher_z=False."
            )
        values = np.arctanh(values)

    codes, levels = zip(
        *(pd.factorize(results[name], use_na_sentinel=False) for name in names), strict=True
    )
    shape = tuple(map(len, levels))
    cells = np.ravel_multi_index(codes, shape)
    effects = [
        effect
        for order in range(1, len(names) + 1)
        for effect in itertools.combinations(range(len(names)), order)
    ]
    present = ~np.isnan(values)
    shares = {}
    for analysis in results["analysis"][present].unique():
        rows = present & (results["analysis"] == analysis).to_numpy()
        counts = np.bincount(cells[rows], minlength=np.prod(shape))
        if not counts.all():
            place = np.unravel_index(counts.argmin(), shape)
            empty = ", ".join(f"{n}={v[i]}" for n, v, i in zip(names, levels, place, strict=True))
            raise InputError(
                f"The analysis {analysis!r} has no {measure!r} for {empty}. eta_squared needs "
                "fully crossed factors: select such rows, or name such columns in factors=."
            )
        centred = values[rows] - values[rows].mean()
        means = np.bincount(cells[rows], centred) / counts
        explained = [_sum_of_squares(effect, shape, means, counts) for effect in effects]
        shares[analysis] = np.array(explained) / (centred @ centred or np.nan)
    labels = [":".join(names[factor] for factor in effect) for effect in effects]
    return pd.DataFrame(shares, index=labels).rename_axis(index="effect", columns="analysis")


def _sum_of_squares(
    effect: tuple[int, ...], shape: tuple[int, ...], means: np.ndarray, counts: np.ndarray
) -> float:
    # With all interactions the model fits each cell's mean, so the rows themselves are not needed.
    parts = [helmert(n) if axis in effect else np.ones((1, n)) for axis, n in enumerate(shape)]
    contrasts = reduce(np.kron, parts)
    estimates = contrasts @ means
    return estimates @ np.linalg.solve(contrasts / counts @ contrasts.T, estimates)


def _factors(results: pd.DataFrame, chosen: str | Sequence[str] | None) -> list[str]:
    _check_columns(results, ["replication", "analysis", "failed"])
    if chosen is None:
        before = results.columns[: results.columns.get_loc("replication")]
        # pandas gives this name to the index of a table that went through a CSV file.
        return [name for name in before if name != "Unnamed: 0"]
    names = [chosen] if isinstance(chosen, str) else list(chosen)
    _check_columns(results, names)
    return names


def _measure(results: pd.DataFrame, measure: str) -> pd.Series:
    _check_columns(results, [measure])
    return results[measure].astype(float)


def _check_columns(results: pd.DataFrame, names: Sequence[str]) -> None:
    for name in names:
        if name not in results.columns:
            raise InputError(
                f"The results have no column {name!r}; they have {list(results.columns)}. "
                "Pass the table from simulate.run_study, and name its columns."
            )
