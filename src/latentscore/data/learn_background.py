"""Learn the principal components for which a formula asks, from every partition's rows."""

import re
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from latentscore.data.formula.background import Background, coded, n_coded, pca_calls, with_pca_as
from latentscore.data.formula.covariates import (
    Covariate,
    CovariateSummary,
    Sources,
    Usage,
    learn_covariate,
)
from latentscore.data.formula.grammar import parse_formula
from latentscore.data.formula.spikes import Ends, refuse_spikes
from latentscore.data.formula.transforms import Moments
from latentscore.data.limits import check_limit
from latentscore.data.options import ReadOptions, as_list
from latentscore.data.roles import Header, Roles, assign_roles, is_saved_index, with_missing_codes
from latentscore.data.tables.table import Table
from latentscore.exceptions import InputError, NotIdentifiedError

Gather = Callable[[Callable[[Table], Any]], list[Any]]

_ARGUMENTS = re.compile(
    r"\s*\.\s*(?:,\s*(?:(?P<share>0?\.\d*[1-9]\d*)|(?P<count>[1-9]\d{0,3}))\s*)?"
)
_SHARE, _PEOPLE_FOR_A_COMPONENT, _MOST_COMPONENTS = 0.9, 20, 400
_MOST_CODED_COLUMNS = 6000
# An indicator is scaled as if 5% had it at least, or a handful of people would get a component.
_LEAST_SD = np.sqrt(0.05 * 0.95)


def roles_and_background(gather: Gather, header: Header, options: ReadOptions) -> Roles:
    """`assign_roles`, with any components as further covariates that "." does not stand for."""
    calls = {"".join(own.split()) for formula in options.formulas for own in pca_calls(formula)}
    if not calls:
        return assign_roles(header, options)
    if len(calls) > 1 or not (size := _ARGUMENTS.fullmatch(calls.pop())):
        raise InputError(
            "Write pca(.) for the components of all covariates that no formula names, pca(., 50) "
            "for 50 of them, or pca(., 0.8) for 80% of their variance: the same in all formulas."
        )
    names = _unnamed_covariates(header, options)
    usages = with_missing_codes(dict.fromkeys(map(str, names), Usage(bare=True)), options)
    covariates, n_rows = _covariates(gather, usages)
    advice = "Each has one for its number or each level, and one for its gaps. Leave some out."
    check_limit("columns for pca(.)", sum(map(n_coded, covariates)), _MOST_CODED_COLUMNS, advice)
    moments = Moments.pooled([m for own in gather(partial(_moments, covariates)) for m in own])
    most = max(n_rows / _PEOPLE_FOR_A_COMPONENT, 1) if not size["count"] else int(size["count"])
    share = 1.0 if size["count"] else float(size["share"] or _SHARE)
    weights = _components(covariates, moments.covariance, share)
    if size["count"] and most > weights.shape[1]:
        raise InputError(f"pca(.) has only {weights.shape[1]:,} components. Ask for fewer.")
    weights = weights[:, : int(most if size["count"] else min(most, _MOST_COMPONENTS))]
    check_limit("principal components", weights.shape[1], _MOST_COMPONENTS, "Ask for fewer.")
    background = Background(covariates, moments.mean, weights)
    own, formulas = background.names, tuple(map(background.spelled_out, options.formulas))
    header = Header(header.X, (*header.covariates, *own), (*header.reserved, *names, *own))
    roles = assign_roles(header, replace(options, formulas=formulas), background)
    usages = {
        x: usage._replace(complete=True) if x in own else usage for x, usage in roles.usages.items()
    }
    return roles._replace(usages=usages)


def _unnamed_covariates(header: Header, options: ReadOptions) -> list[Any]:
    formulas = [parse_formula(with_pca_as(".", text)) for text in options.formulas]
    named = {x for formula in formulas for node in formula.factors() for x in node.covariates()}
    # The whole data set may have come as covariates.
    items = as_list(options.items) or header.X * ({*header.X} <= {*header.covariates})
    taken = named.union(map(str, (*items, *header.reserved, *as_list(options.group))))
    return [x for x in header.covariates if str(x) not in taken and not is_saved_index(x)]


def _covariates(gather: Gather, usages: Mapping[str, Usage]) -> tuple[tuple[Covariate, ...], int]:
    """Those that are neither empty nor constant levels, and the number of rows."""
    covariates, n_rows = [], 0
    by_name = zip(
        usages.items(), zip(*gather(partial(_summaries, usages)), strict=True), strict=True
    )
    for (name, usage), parts in by_name:
        with suppress(NotIdentifiedError):
            covariates.append(learn_covariate(name, usage, parts))
            n_rows = sum(part.n_rows for part in parts)
            if not (covariates[-1].levels or usage.complete):
                closer = partial(_ends, gather, name, usage)
                refuse_spikes(name, Ends.pooled([part.ends for part in parts]), closer)
    if not covariates:
        raise _nothing_varies()
    return tuple(covariates), n_rows


def _components(
    covariates: Sequence[Covariate], covariance: np.ndarray, share: float
) -> np.ndarray:
    """The weights of as many as have this share of the standardised columns' variance."""
    sds = np.sqrt(np.diagonal(covariance))
    is_number = [not (x.levels or k) for x in covariates for k in range(n_coded(x))]
    if not len(varying := np.flatnonzero(sds > 0)):
        raise _nothing_varies()
    sds = np.where(is_number, sds, np.maximum(sds, _LEAST_SD))[varying]
    variances, axes = np.linalg.eigh(covariance[np.ix_(varying, varying)] / np.outer(sds, sds))
    variances, axes = variances[::-1], axes[:, ::-1]
    is_kept = (variances.cumsum() - variances < share * variances.sum()) & (variances > 1e-8)
    variances, axes = variances[is_kept], axes[:, is_kept]
    signs = np.sign(axes[np.abs(axes).round(9).argmax(axis=0), range(len(variances))])
    weights = np.zeros((len(covariance), len(variances)))
    weights[varying] = axes * signs / np.sqrt(variances) / sds[:, None]
    return weights


def _nothing_varies() -> InputError:
    return InputError(
        "pca(.) stands for the columns of covariates that no formula names, and none is left that "
        "varies. Pass the background variables as covariates."
    )


def _weights(table: Table) -> np.ndarray:
    return np.ones(len(table.X)) if table.weights is None else table.weights


def _summaries(usages: Mapping[str, Usage], table: Table) -> list[CovariateSummary]:
    sources = Sources([table.covariates], {name: usage.missing for name, usage in usages.items()})
    return [sources.summary(name, usage, _weights(table)) for name, usage in usages.items()]


def _ends(gather: Gather, name: str, usage: Usage, depth: int) -> Ends:
    def of(table: Table) -> Ends:
        sources = Sources([table.covariates], {name: usage.missing})
        return sources.ends(name, _weights(table) > 0, depth)

    return Ends.pooled(gather(of))


def _moments(covariates: Sequence[Covariate], table: Table) -> list[Moments]:
    weights = _weights(table)
    assert table.covariates is not None
    parts = coded(covariates, [table.covariates[weights > 0]]) if weights.any() else ()
    return [Moments.of(columns, weights[weights > 0][rows]) for rows, columns in parts]
