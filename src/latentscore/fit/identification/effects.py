"""Checks, before any fitting, that these people's answers can tell the effects apart."""

import numpy as np
import pandas as pd

from latentscore.data import Schema
from latentscore.data.messages import listed, shown
from latentscore.engine.backends.runner import Runner
from latentscore.engine.blocks import Block
from latentscore.exceptions import DataWarning, NotIdentifiedError, warn
from latentscore.fit.identification.overlap import Overlap, not_estimable
from latentscore.model import Kind, Model, Row, Status


def identified(
    model: Model, schema: Schema, runner: Runner, overlap: Overlap
) -> tuple[Model, dict[str, pd.DataFrame]]:
    """The model without DIF that nobody's answers bear on, and a report of that; or a refusal."""
    model, reports = _without_inestimable(model, schema, overlap)
    _check_impact(model, schema, overlap)
    _check_correlations(model, runner)
    return model, reports


def _without_inestimable(
    model: Model, schema: Schema, overlap: Overlap
) -> tuple[Model, dict[str, pd.DataFrame]]:
    """Leave out DIF for groups that were never asked the item, and report it."""
    table, dropped, effects = model.table, [], []
    is_free_dif = table.is_dif & table.has(Status.FREE)
    for index in np.unique(table.item[is_free_dif]).tolist():
        rows = [table.rows[number] for number in table.of_item(index) if is_free_dif[number]]
        columns = sorted({row.column for row in rows})
        equal = [index, *(j for j, leader in table.leaders.items() if leader == index)]
        estimable = {column for j in equal for column in overlap.estimable(j, columns)}
        dropped += [row for row in rows if row.column not in estimable]
        first, *others = (not_estimable(schema, overlap, j, columns) for j in equal)
        terms = [term for term in first if all(term in own for own in others)]
        effects += [(schema.items[index].name, term) for term in terms]
    if not dropped:
        return model, {}
    warn(
        "These DIF effects are not estimable and were left out, as the term does not vary among "
        f"those who answered the item: {listed(effects, 8, lambda e: f'{e[1]!r} on {e[0]!r}')}.",
        DataWarning,
    )
    report = pd.DataFrame(effects, columns=["item", "term"])
    return model.without(dropped), {"not_estimable": report}


def _check_impact(model: Model, schema: Schema, overlap: Overlap) -> None:
    if rows := overlap.unidentified_impact(model):
        first = rows[0]
        terms = [schema.design.names[r.column] for r in rows if r[:3] == first[:3]]
        part, dif = ("mean", "DIF") if first.kind == Kind.MEAN else ("variance", "loading DIF")
        raise NotIdentifiedError(
            f"The effect of {listed(terms)} on the {part} of "
            f"{shown(model.dimensions[first.position])} is not identified: no item that links the "
            f"groups is free of that {dif}. Name at least one anchor item that both sides "
            "answered, or drop the term."
        )


def _check_correlations(model: Model, runner: Runner) -> None:
    """A correlation needs people who answered items on both of its dimensions."""
    if not model.has_correlations or not len(runner.totals.incomplete_items()):
        return
    together = runner.total(_dimensions_together, model.measures())
    for position, pair in enumerate(model.pairs):
        row = Row(Kind.CORRELATION, position=position)
        if not together[pair] and model.table.status_of(row) == Status.FREE:
            raise NotIdentifiedError(
                f"The correlation of {listed(model.dimensions[d] for d in pair)} is not "
                "identified: nobody answered items on both. Fit them separately."
            )


def _dimensions_together(block: Block, measures: np.ndarray) -> np.ndarray:
    parts = (block.answers.columns(np.flatnonzero(items)) for items in measures.T)
    seen = np.array([part.counts() > 0 for part in parts], float)
    return seen @ seen.T
