"""The part of sparse answers that the checks look at: the most answered items, as a table."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from latentscore.data.items.answers import Codebook
from latentscore.data.partition import Ask, Partition
from latentscore.data.screening.rows import spread_out

_MOST_ITEMS, _MOST_PEOPLE = 150, 5000


def through_a_window(ask: Ask, book: Codebook) -> tuple[Ask, Codebook]:
    """The same, for partitions that hold only those items."""
    counts = np.sum(ask(partial(_counts, book)), axis=0)
    chosen = np.sort(np.argsort(-counts, kind="stable")[:_MOST_ITEMS])
    return (
        lambda task: ask(partial(_on_window, book, chosen, task)),
        Codebook([book.items[j] for j in chosen]),
    )


def _counts(book: Codebook, partition: Partition) -> np.ndarray:
    return np.bincount(partition.coded(book).answers.listed().items, minlength=len(book.items))


def _on_window(
    book: Codebook, chosen: np.ndarray, task: Callable[[Partition], Any], partition: Partition
) -> Any:
    table, items = partition.table, [book.items[j] for j in chosen]
    # One answer has no other to be compared with.
    answers = partition.coded(book).answers.listed()
    is_chosen = np.isin(range(len(book.items)), chosen)
    is_telling = answers.sums(is_chosen[answers.items]) > 1
    rows = spread_out(np.flatnonzero(is_telling & partition.fitted(book)), _MOST_PEOPLE)
    if table.sparse is None:
        X = table.X.iloc[rows]
    else:
        places = [partition.answers.positions[partition.answers.place[x.name]] for x in items]
        X = table.sparse.window(rows, np.array([k for k in places if k >= 0], int))
    covariates = None if table.covariates is None else table.covariates.iloc[rows]
    weights = None if table.weights is None else table.weights[rows]
    window = replace(table, X=X, covariates=covariates, weights=weights, sparse=None)
    missing = {name: cells.missing for name, cells in partition.sources.cells.items()}
    return task(Partition(window, items, missing, "error", partition.background))
