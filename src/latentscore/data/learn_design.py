"""Learn a design's covariates, constants and columns from every partition's fitted rows."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from latentscore.data.formula.covariates import (
    CovariateSummary,
    Usage,
    learn_covariate,
    refuse_missing,
)
from latentscore.data.formula.design import Design
from latentscore.data.formula.expressions import LEARNED, Node
from latentscore.data.formula.spikes import Ends, refuse_spikes
from latentscore.data.formula.transforms import Moments, State, learn_state
from latentscore.data.items.answers import Codebook
from latentscore.data.messages import listed, shown
from latentscore.data.partition import Ask, Partition
from latentscore.data.roles import Roles
from latentscore.exceptions import InputError, NotIdentifiedError

# Just above rounding error, so that a birth year beside its square and cube still passes.
_COLLINEAR = 1e-12


def learn_design(ask: Ask, book: Codebook, roles: Roles, design: Design) -> Design:
    summaries = zip(*ask(partial(_summarise, book, roles.usages)), strict=True)
    by_name = dict(zip(roles.usages, summaries, strict=True))
    if design.missing_covariates == "error":
        refuse_missing({name: sum(p.n_missing for p in parts) for name, parts in by_name.items()})
    sources = {x: learn_covariate(x, roles.usages[x], parts) for x, parts in by_name.items()}
    design = replace(design, sources=sources, dot=roles.dot).with_formulas(roles.formulas)
    numeric = (x for recipe in design.recipes for x, _ in recipe if x.op != "levels")
    for name in dict.fromkeys(name for node in numeric for name in node.covariates()):
        if not roles.usages[name].complete:
            outermost = Ends.pooled([part.ends for part in by_name[name]])
            refuse_spikes(name, outermost, partial(_ends, ask, book, name))

    states: dict[str, State] = {}
    for factor in dict.fromkeys(node for recipe in design.recipes for node, _ in recipe):
        for node in factor.walk():
            if node.op in LEARNED and node.text not in states:
                states[node.text] = learn_state(node, partial(_over, ask, book, design, node))
                design = replace(design, states=dict(states))

    moments = Moments.pooled([m for m in ask(partial(_moments, book, design)) if m is not None])
    spread = np.sqrt(np.diag(moments.covariance))
    _refuse_constant(design.names[1:], moments.mean, spread)
    design = replace(design, centre=np.append(0.0, moments.mean), scale=np.append(1.0, spread))
    correlation = moments.covariance / np.outer(spread, spread)
    for columns, formula in {design.columns(text): text for text in roles.formulas}.items():
        if len(columns) > 1:
            at = np.array(columns) - 1
            names = [design.names[column] for column in columns]
            _refuse_collinear(formula, names, correlation[at[:, None], at])
    return design


def _summarise(
    book: Codebook, usages: Mapping[str, Usage], partition: Partition
) -> list[CovariateSummary]:
    weights = partition.weights(partition.fitted(book))
    return [partition.sources.summary(name, usage, weights) for name, usage in usages.items()]


def _ends(ask: Ask, book: Codebook, name: str, depth: int) -> Ends:
    return Ends.pooled(ask(partial(_ends_of_partition, book, name, depth)))


def _ends_of_partition(book: Codebook, name: str, depth: int, partition: Partition) -> Ends:
    return partition.sources.ends(name, partition.fitted(book), depth)


def _over(ask: Ask, book: Codebook, design: Design, node: Node, summary: Any) -> list[Any]:
    results = ask(partial(_summarise_operand, book, design, node, summary))
    return [result for result in results if result is not None]


def _summarise_operand(
    book: Codebook, design: Design, node: Node, summary: Any, partition: Partition
) -> Any:
    rows = partition.fitted(book)
    values = design.factor(node.operands[0], partition.sources, rows)[0]
    values = np.broadcast_to(values, rows.shape)
    return summary(values[rows], partition.weights(rows)[rows]) if rows.any() else None


def _moments(book: Codebook, design: Design, partition: Partition) -> Moments | None:
    rows = partition.fitted(book)
    if not rows.any():
        return None
    raw, weights = partition.raw(book, design)[1:], partition.weights(rows)
    if not rows.all():
        raw, weights = raw.compress(rows, axis=1), weights[rows]
    return Moments.of(raw, weights)


def _refuse_constant(names: Sequence[str], mean: np.ndarray, spread: np.ndarray) -> None:
    if not np.isfinite(spread).all():
        name = names[int(np.argmin(np.isfinite(spread)))]
        raise InputError(f"The values of {shown(name)} are too large to work with. Rescale it.")
    constant = spread <= 1e-14 * np.abs(mean)
    if constant.any():
        raise NotIdentifiedError(
            f"The effect of {listed(np.array(names)[constant].tolist())} is not identified: it is "
            "constant among the people fitted. Leave it out; for an interaction, merge levels so "
            "that every combination occurs."
        )


def _refuse_collinear(formula: str, names: Sequence[str], correlation: np.ndarray) -> None:
    values, vectors = np.linalg.eigh(correlation)
    null = vectors[:, values < _COLLINEAR * len(names) ** 0.5]
    if null.size:
        involved = np.array(names)[np.linalg.norm(null, axis=1) > 1e-4].tolist()
        raise NotIdentifiedError(
            f"The effects of {listed(involved)} in the formula {shown(formula)} are not "
            "identified: the columns are collinear, so one follows from the others. Leave one out."
        )
