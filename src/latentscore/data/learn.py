"""Learn a schema in a few passes, each of which brings back a small summary of every partition."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from latentscore.data.formula.design import Design
from latentscore.data.groups import with_index_as_covariates
from latentscore.data.items.answers import Codebook, ItemTally
from latentscore.data.items.scales import learn_items
from latentscore.data.learn_background import Gather, roles_and_background
from latentscore.data.learn_design import learn_design
from latentscore.data.options import ReadOptions
from latentscore.data.partition import Ask, Partition, Sample
from latentscore.data.roles import Header, Roles
from latentscore.data.schema import Schema
from latentscore.data.screening.measurements import refuse_coded_measurements
from latentscore.data.screening.screen import screen_answers
from latentscore.data.screening.window import through_a_window
from latentscore.data.tables.layout import explaining_layout, layout_fault
from latentscore.data.tables.table import Table, as_table
from latentscore.exceptions import DataWarning, InputError, warn


def learn_schema(gather: Gather, options: ReadOptions, like: Table | None = None) -> Schema:
    """Learn how to read data that are spread over partitions.

    Parameters
    ----------
    gather : callable
        ``gather(fn)`` returns the list of ``fn(table)`` for each partition's `Table`.
    options : ReadOptions
    like : Table, optional
        Has the partitions' columns, which spares a pass to read them.

    Examples
    --------
    >>> tables = [as_table([[1, 2], [2, 3]]), as_table([[3, 1]])]
    >>> learn_schema(lambda fn: [fn(table) for table in tables], ReadOptions()).items[0].scale
    (1, 2, 3)
    """
    header, *others = gather(Header.of) if like is None else [Header.of(like)]
    if any(other != header for other in others):
        raise InputError("The partitions have different columns. Give them all the same ones.")
    with explaining_layout(lambda: gather(layout_fault)[:1]):
        roles = roles_and_background(gather, header, options)
        run = partial(_run, _opener(roles, options))
        return _learn(lambda task: gather(partial(run, task)), header, roles, options, False)[0]


def read(table: Table, options: ReadOptions) -> tuple[Schema, Sample]:
    """Learn a schema from a table in memory, and encode the table.

    Examples
    --------
    >>> schema, sample = read(as_table([[1, 2], [2, None], [2, 1]]), ReadOptions())
    >>> sample.codes.tolist()
    [[0, 1], [1, -1], [1, 0]]
    """
    return _read(with_index_as_covariates(table, options.group), options, False)


def read_answers(X: Any, **reading: Any) -> tuple[Schema, Sample]:
    """Read answers for scores that need no model: one row is enough, and one value an item.

    The options are those of `ReadOptions`.

    Examples
    --------
    >>> schema, sample = read_answers([[1, 5]], categories=[1, 2, 3, 4, 5])
    >>> [item.positions for item in schema.items]
    [(0,), (4,)]
    """
    return _read(as_table(X), ReadOptions(**reading), True)


def _read(table: Table, options: ReadOptions, descriptive: bool) -> tuple[Schema, Sample]:
    header = Header.of(table)
    with explaining_layout(lambda: [layout_fault(table)]):
        roles = roles_and_background(lambda task: [task(table)], header, options)
        partition = _opener(roles, options)(table)
        schema, book = _learn(lambda task: [task(partition)], header, roles, options, descriptive)
        return schema, partition.sample(book, schema.design, schema.group)


def _opener(roles: Roles, options: ReadOptions) -> Callable[[Table], Partition]:
    return partial(
        Partition,
        items=roles.items,
        covariates={name: usage.missing for name, usage in roles.usages.items()},
        missing_covariates=options.missing_covariates,
        background=roles.background,
    )


def _run(opener: Callable[[Table], Partition], task: Callable[..., Any], table: Table) -> Any:
    return task(opener(table))


def _learn(
    ask: Ask, header: Header, roles: Roles, options: ReadOptions, descriptive: bool
) -> tuple[Schema, Codebook]:
    counts, is_sparse, tallies = zip(*ask(_tally), strict=True)
    if not sum(counts):
        raise InputError(
            "There are 0 sample(s) to fit: X has no rows, or every row has weight zero or was "
            "dropped for a missing covariate."
        )
    merged = tallies[0] if len(tallies) == 1 else list(map(_merge, zip(*tallies, strict=True)))
    refuse_coded_measurements(ask, roles.items, merged, options.missing_values)
    items, left_out, notes = learn_items(roles.items, merged, options, sum(counts), descriptive)
    book = Codebook(items)
    screened = through_a_window(ask, book) if any(is_sparse) else (ask, book)
    screen_answers(*screened, options, bool(roles.usages))
    for note in notes:
        warn(note, DataWarning)
    design = Design(missing_covariates=options.missing_covariates, background=roles.background)
    if roles.usages:
        design = learn_design(ask, book, roles, design)
    return Schema(items, left_out, design, header.X, header.covariates, options.group), book


def _tally(partition: Partition) -> tuple[int, bool, list[ItemTally]]:
    n, is_sparse = int(np.count_nonzero(partition.counted)), partition.table.sparse is not None
    return n, is_sparse, partition.answers.tallies()


def _merge(parts: Sequence[ItemTally]) -> ItemTally:
    keys, orders, booleans, omitted = zip(*parts, strict=True)
    return ItemTally(
        frozenset().union(*keys), frozenset().union(*orders), any(booleans), any(omitted)
    )
