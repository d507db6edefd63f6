"""What is known about the items, and the columns that a formula makes out of it."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from latentscore.data.formula.design import Design
from latentscore.data.formula.grammar import parse_formula
from latentscore.data.items.answers import Codebook
from latentscore.data.items.coding import ItemCoding
from latentscore.data.learn_design import learn_design
from latentscore.data.messages import listed, shown, unknown_name
from latentscore.data.options import ReadOptions
from latentscore.data.partition import Partition
from latentscore.data.roles import Header, assign_roles
from latentscore.data.tables.cells import Cells, plain_name
from latentscore.data.tables.frames import as_frame
from latentscore.data.tables.table import Table
from latentscore.exceptions import InputError

# A design is learned from rows with an answer, so each item stands in as one such row.
_STAND_IN = ItemCoding.ordinal(0, (0, 1), (0, 1), False, frozenset())
_MOST_FACETS = 4


def item_table(stated: Any, from_names: pd.DataFrame | None = None) -> pd.DataFrame | None:
    """The user's `item_covariates` by item, joined to those that long data gave."""
    if stated is None:
        return from_names
    table = as_frame(stated, "item_covariates")[0]
    table = table.set_axis([str(name) for name in table.columns], axis=1)
    facets = [] if from_names is None else list(from_names.columns)
    keys = [name for name in facets if name in table] or [x for x in ["item"] if x in table]
    table = table.set_index(keys) if keys else table
    by = list(table.index.names) if set(table.index.names) <= set(facets) else facets
    table = table.set_axis(_names(table.index))
    if not table.index.is_unique:
        twice = table.index[table.index.duplicated()][0]
        raise InputError(f"item_covariates has more than one row for {shown(twice)}.")
    if from_names is None:
        return table
    levels = from_names[by].itertuples(index=False, name=None)
    joined = _rows_for(table, [own if len(by) > 1 else own[0] for own in levels])
    return pd.concat([from_names, joined.set_axis(from_names.index)], axis=1)


def covariates_of(
    items: Sequence[Any], table: pd.DataFrame | None, difficulty: str | None, steps: str | None
) -> pd.DataFrame:
    """A row for each of these items, with the columns that `difficulty` and `steps` use."""
    formula = parse_formula(difficulty)
    named = {name: "difficulty" for node in formula.factors() for name in node.covariates()}
    named |= {} if steps is None else {steps: "steps"}
    if table is None:
        if named or "." in formula.steps:
            raise InputError(
                "difficulty and steps name properties of the items. Give those in item_covariates, "
                "a table with a row for each item, or as the item columns of from_long."
            )
        return pd.DataFrame(index=_names(items))
    for name, option in named.items():
        if name not in table:
            raise unknown_name(name, table.columns, option, "an item covariate")
    used = [name for name in table if name in named or "." in formula.steps]
    table = _rows_for(table if len(used) == table.shape[1] else table[used], items)
    for name, column in table.items():
        if (is_blank := np.isnan(Cells(column).numbers)).any():
            raise InputError(
                f"The item covariate {shown(name)} is missing for "
                f"{listed(table.index[is_blank], 5)}. Fill it in, or leave those items out."
            )
    return table


def item_design(table: pd.DataFrame, formula: str) -> tuple[Design, np.ndarray]:
    """The formula's design, and its (items, columns) values in the covariates' own units."""
    n, parsed = len(table), parse_formula(formula)
    if not parsed.factors() and "." not in parsed.steps:
        return Design(), np.ones((n, 1))
    rows = Table(pd.DataFrame(np.zeros((n, 1))), table.reset_index(drop=True))
    roles = assign_roles(Header.of(rows), ReadOptions(formulas=(formula,)))
    usages = {x: own._replace(complete=True, of_items=True) for x, own in roles.usages.items()}
    partition = Partition(rows, [_STAND_IN], dict.fromkeys(usages, frozenset()), "error")
    book = Codebook([_STAND_IN])
    try:
        roles = roles._replace(usages=usages)
        design = learn_design(lambda task: [task(partition)], book, roles, Design())
    except InputError as error:
        raise type(error)(str(error).replace("the people fitted", "the items")) from None
    return design, partition.raw(book, design).T


def crossed_facets(items: Sequence[Any], table: pd.DataFrame | None) -> dict[str, np.ndarray]:
    """Each item's level in the few facets that together name it, such as criterion and rater."""
    if all(isinstance(name, tuple) and len(name) == len(items[0]) for name in items):
        parts = [_levels(column) for _, column in pd.DataFrame(list(items)).items()]
        columns = () if table is None else table.items()
        names = {tuple(_levels(column)): str(name) for name, column in columns}
        return {names.get(tuple(x), f"item column {k + 1}"): x for k, x in enumerate(parts)}
    if table is None:
        return {}
    facets = table.select_dtypes(exclude="floating")
    if not 1 < facets.shape[1] <= _MOST_FACETS or facets.duplicated().any():
        return {}
    return {str(name): _levels(column) for name, column in facets.items()}


def _levels(column: pd.Series) -> np.ndarray:
    return pd.factorize(column, use_na_sentinel=False)[0]


def scattering_units(table: pd.DataFrame, formula: str | None) -> list[tuple[np.ndarray, int]]:
    """What the formula predicts without an effect of its own: the items or, in a table of ratings,
    the levels of a facet. For each, every item's unit and the degrees of freedom that are left."""
    if formula is None:
        return []
    facets = list(crossed_facets(list(table.index), None).values())
    describes = [table.groupby(levels).nunique().max().to_numpy() == 1 for levels in facets]
    units = [levels for levels, own in zip(facets, describes, strict=True) if own.any()]
    if not units or not np.any(describes, axis=0).all():
        units.append(np.arange(len(table)))
    design, raw = item_design(table, formula)
    columns, found = pd.DataFrame(design.standardised(raw.T)), []
    for unit in units:
        within = np.linalg.matrix_rank(columns - columns.groupby(unit).transform("mean"), 1e-8)
        found.append((unit, int(unit.max() + 1 + within - raw.shape[1])))
    return [(unit, df) for unit, df in found if df > 0]


def _names(labels: Any) -> pd.Index:
    return pd.Index([plain_name(label) for label in labels], dtype=object, tupleize_cols=False)


def _rows_for(table: pd.DataFrame, labels: Sequence[Any]) -> pd.DataFrame:
    place = {label: k for k, label in enumerate(table.index)}
    if absent := [label for label in dict.fromkeys(labels) if label not in place]:
        raise InputError(
            f"item_covariates has no row for {listed(absent, 5)}. Name its rows in the index, or "
            f"in a column 'item'; they are {listed(table.index, 5)}."
        )
    return table.take([place[label] for label in labels])
