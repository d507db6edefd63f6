"""Items that share their steps, or whose difficulties follow from their properties.

An item's thresholds are its difficulty plus steps that average 0. So its last intercept is minus
its difficulty times its number of steps, and both constraints are ties between intercepts.
"""

from collections.abc import Sequence
from dataclasses import replace
from itertools import compress
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from latentscore.data import ItemCoding, Schema
from latentscore.data.item_design import item_design
from latentscore.data.messages import listed, shown
from latentscore.data.tables.cells import Cells, label_of
from latentscore.exceptions import DataWarning, InputError, warn
from latentscore.model.model import Model
from latentscore.model.parameters import Combination, Kind, Row, Status

_ROUNDING = 0.02  # of a published threshold
_NEGLIGIBLE = 1e-9


class Facets(NamedTuple):
    """How the items of one model hang together."""

    covariates: pd.DataFrame  # a row for each item
    sets: dict[Any, list[int]]  # the items with the same steps, by the level that they have
    difficulty: str | None

    @classmethod
    def of(
        cls, covariates: pd.DataFrame, types: Sequence[str], difficulty: str | None, steps: Any
    ) -> "Facets":
        sets: dict[Any, list[int]] = {}
        if steps is not None:
            cells, labels = Cells(covariates[steps]), dict[Any, Any]()
            for j, at in enumerate(cells.index.tolist()):
                label = labels.setdefault(cells.keys[at], label_of(cells.distinct[at]))
                sets.setdefault(label, []).append(j)
        elif rating := [j for j, own in enumerate(types) if own == "rating"]:
            sets["all"] = rating
        return cls(covariates, sets, difficulty)

    @property
    def reports(self) -> dict[str, pd.DataFrame]:
        """What results need, also after saving."""
        is_needed = self.difficulty is not None or self.covariates.size
        return {"item_covariates": self.covariates} if is_needed else {}


def with_shared_scales(schema: Schema, facets: Facets, categories: Any) -> Schema:
    """Give an item every category that it shares, whether or not anyone chose it there."""
    codings = list(schema.items)
    is_stated = [
        coding.is_scored
        or (
            categories is not None
            and (not hasattr(categories, "keys") or coding.name in categories)
        )
        for coding in codings
    ]
    for members in facets.sets.values():
        own = [codings[j] for j in members]
        scale = _common_scale(own, [is_stated[j] for j in members], codings)
        top = len(scale) - 1
        # A reversed item's lowest category is the top of the scale.
        chosen = {top - k if c.reversed else k for c in own for k in _chosen(c, scale)}
        if len(chosen) < 2:
            raise InputError(
                f"Everyone gave the same answer to {listed((c.name for c in own), 5)}, which share "
                "their steps. Leave them out."
            )
        if unused := [scale[k] for k in range(len(scale)) if k not in chosen]:
            names = listed((coding.name for coding in own), 3)
            warn(f"Nobody answered {listed(unused)} on {names}, which share steps.", DataWarning)
        for j, coding in zip(members, own, strict=True):
            codings[j] = coding.on_scale(scale, [top - k if coding.reversed else k for k in chosen])
    if facets.difficulty is not None and not facets.sets:
        codings = _with_both_ends(codings, is_stated, facets.covariates)
    return replace(schema, items=tuple(codings))


def _chosen(coding: ItemCoding, scale: tuple[Any, ...]) -> list[int]:
    return [scale.index(label) for label in compress(coding.categories, coding.used)]


def _common_scale(
    own: Sequence[ItemCoding], is_stated: Sequence[bool], everyone: Sequence[ItemCoding]
) -> tuple[Any, ...]:
    labels = {label for coding in own for label in coding.categories}
    stated = {coding.scale for coding in compress(own, is_stated)}
    scale: tuple[Any, ...] = max(stated or (coding.scale for coding in own), key=len)
    if not stated and not any(isinstance(label, str) for label in scale):
        numbers: set[Any] = {x for c in everyone for x in c.scale if not isinstance(x, str)}
        ends: list[Any] = [label for label in labels if label in numbers]
        scale = tuple(x for x in sorted(numbers) if min(ends) <= x <= max(ends))
    if len(stated) > 1 or not labels <= set(scale):
        raise unlike_scales(next(c for c in own if c.scale != scale), scale)
    return scale


def unlike_scales(coding: ItemCoding, scale: Sequence[Any], span: Sequence[Any] = ()) -> InputError:
    return InputError(
        f"{shown(coding.name)} has the categories {listed(span or coding.scale)}, and items that "
        f"share its steps have {listed(scale)}. If that is its scale too, state it with "
        "categories=[...]. If not, use PartialCredit, whose steps= names sets of items."
    )


def _with_both_ends(
    codings: list[ItemCoding], is_stated: list[bool], covariates: pd.DataFrame
) -> list[ItemCoding]:
    """A difficulty is the mean threshold over the whole scale, so it needs both of its ends."""
    unstated = [j for j, stated in enumerate(is_stated) if not stated]
    own = [codings[j] for j in unstated]
    common = _common_scale(own, [False] * len(own), own) if own else ()
    ends = {*common[:1], *common[-1:]}
    if short := [j for j in unstated if not ends <= set(codings[j].categories)]:
        # In a table of ratings, a pair has its criterion's scale.
        is_pair = isinstance(codings[short[0]].name, tuple)
        groups = [
            g for x in covariates for g in covariates.groupby(x, observed=True).indices.values()
        ]
        reached = (ends <= {x for j in group for x in codings[j].categories} for group in groups)
        if len(common) > 2 and not (is_pair and all(reached)):
            raise InputError(
                f"The answers to {listed((codings[j].name for j in short), 5)} do not reach both "
                f"ends of {listed(common)}, and a difficulty depends on where the scale ends. "
                "State it with categories=[...], or each item's with categories={item: [...]}."
            )
    scales = [c.scale if stated else common for c, stated in zip(codings, is_stated, strict=True)]
    return [
        coding.on_scale(scale, [0, len(scale) - 1, *_chosen(coding, scale)])
        for coding, scale in zip(codings, scales, strict=True)
    ]


def last_intercept(model: Model, index: int) -> tuple[Row, float]:
    """The row that holds an item's difficulty, and what multiplies it to give that."""
    shift = model.items[index].form.shift
    return Row(Kind.INTERCEPT, index, len(shift) - 1), -1 / shift[-1]


def with_ties(model: Model, schema: Schema, facets: Facets, weights: np.ndarray) -> Model:
    """Tie the intercepts to those of a few items: the known ones, then those of most `weights`.

    So an effect that the data cannot hold, such as that of a rater who gives only zeros, has a
    parameter to itself.
    """
    table = model.table
    tops = [last_intercept(model, j) for j in range(len(model.items))]
    status = np.array([table.status_of(row) for row, _ in tops])
    order = np.lexsort((-weights, status == Status.TIED, status != Status.FIXED)).tolist()
    ties = {}
    if facets.difficulty is not None:
        design, raw = item_design(facets.covariates, facets.difficulty)
        ties = _difficulty_ties(tops, design.standardised(raw.T), order)
    rank = np.argsort(order)
    for members in facets.sets.values():
        if unlike := [j for j in members if model.items[j].used != model.items[members[0]].used]:
            raise unlike_scales(schema.items[unlike[0]], schema.items[members[0]].categories)
        ties |= _step_ties(model, sorted(members, key=rank.__getitem__))
    ties = {row: tie for row, tie in ties.items() if row not in table.ties} | table.ties
    known = {row for row in ties if table.status_of(row) == Status.FIXED}
    for row in known:
        _check_tie(model, schema, row, ties.pop(row))
    flat = {row: _flattened(tie, ties) for row, tie in ties.items()}
    return model.with_table(table.changed(flat))


def check_known(model: Model, schema: Schema, facets: Facets) -> None:
    """Refuse a bank whose thresholds lack the structure that the options state."""
    with_ties(model, schema, facets, np.zeros(len(model.items)))


def _difficulty_ties(
    tops: list[tuple[Row, float]], design: np.ndarray, order: list[int]
) -> dict[Row, Combination]:
    basis, left = [], design[order]
    for _ in range(design.shape[1]):
        sizes = np.linalg.norm(left, axis=1)
        first = int(np.argmax(sizes > 1e-3 * sizes.max()))
        basis.append(order[first])
        left = left - np.outer(left @ left[first], left[first] / sizes[first] ** 2)
    shares = np.linalg.solve(design[basis].T, design.T).T
    return {
        row: tuple(
            (tops[basis[b]][0], float(shares[j, b] * tops[basis[b]][1] / factor))
            for b in np.flatnonzero(abs(shares[j]) > _NEGLIGIBLE).tolist()
        )
        for j, (row, factor) in enumerate(tops)
        if j not in basis
    }


def _step_ties(model: Model, members: list[int]) -> dict[Row, Combination]:
    """Each tie starts with the item's own row, as it would otherwise count as an equal item."""
    first, *others = members
    shift = model.items[first].form.shift
    top, ties = len(shift) - 1, dict[Row, Combination]()
    for j in others:
        for k, share in enumerate((shift[:-1] / shift[-1]).tolist()):
            ties[Row(Kind.INTERCEPT, j, k)] = (
                (Row(Kind.INTERCEPT, j, top), share),
                (Row(Kind.INTERCEPT, first, top), -share),
                (Row(Kind.INTERCEPT, first, k), 1.0),
            )
    return ties


def _flattened(tie: Combination, ties: dict[Row, Combination]) -> Combination:
    weights: dict[Row, float] = {}
    for row, weight in tie:
        for source, part in _flattened(ties[row], ties) if row in ties else [(row, 1.0)]:
            weights[source] = weights.get(source, 0.0) + weight * part
    return tuple(pair for pair in weights.items() if abs(pair[1]) > _NEGLIGIBLE)


def _check_tie(model: Model, schema: Schema, row: Row, tie: Combination) -> None:
    name = shown(schema.items[row.item].name)
    if any(model.table.status_of(other) != Status.FIXED for other, _ in tie):
        raise InputError(f"{name} shares its parameters, so fix all of its thresholds or none.")
    gap = model.value(row) - sum(weight * model.value(other) for other, weight in tie)
    if abs(gap) > _ROUNDING * len(model.items[row.item].used) * sum(abs(w) for _, w in tie):
        raise InputError(
            f"The known thresholds of {name} do not have the steps or the difficulty that it "
            "shares with other items. Use PartialCredit without difficulty and steps."
        )
