"""The parts that one cell saw, whose normalisers its posterior needs."""

from latentscore.compiled.decorators import inlined
from latentscore.compiled.simd import (
    prefetch,
)
from latentscore.engine.kernels.answers import answer_at, answer_places
from latentscore.engine.kernels.arrays import (
    N_LISTED,
    N_PUT_BACK,
    N_STATIC,
    USES_POOL,
    CellWork,
    ItemWork,
    Routes,
    Rows,
    Structure,
)
from latentscore.engine.kernels.densities import CATEGORICAL
from latentscore.engine.kernels.unions import list_packs


@inlined
def list_parts(
    cell: int,
    c: int,
    rows: Rows,
    structure: Structure,
    routes: Routes,
    items: ItemWork,
    work: CellWork,
) -> None:
    """List the parts whose normalisers this cell needs one by one."""
    row, n_missing, is_table = (
        rows.cell_start[cell],
        rows.cell_missing[cell],
        rows.codes.shape[1] > 0,
    )
    n_items, n_pooled, n_static = len(routes.item_order), routes.n_pooled, routes.n_static
    uses_pool, n = n_pooled > 0 and 2 * n_missing <= n_items, 0
    if n_missing > 0:
        listed, codes, versions = work.listed[c], rows.codes[row], structure.versions[c * n_items :]
        for j in routes.item_order[:n_pooled]:  # no branch, as missing answers are hard to predict
            listed[n] = versions[j]["first_part"]
            n += (codes[j] < 0) == uses_pool
    work.counts[c, N_PUT_BACK], work.counts[c, USES_POOL] = n * uses_pool, uses_pool
    if n_pooled:
        n = list_packs(routes.packs, row, rows, structure, work.listed[c], n)
    work.counts[c, N_STATIC] = n
    first, end = answer_places(row, rows)
    if not is_table and n_static == len(structure.parts):  # each item is one part, with its number
        for i in range(first, end):
            work.listed[c, i - first] = rows.lists.items[i]
        work.counts[c, N_STATIC] = work.counts[c, N_LISTED] = end - first
        _fetch_ahead(cell + 1, rows, structure, items, work)
        return
    if is_table and len(structure.parts) == len(structure.versions) and not rows.values.shape[1]:
        for i in range(n_pooled, n_items):  # the same, for a table
            j = routes.item_order[i]
            work.listed[c, n] = c * n_items + j
            n += rows.codes[row, j] >= 0
            if i < n_static:
                work.counts[c, N_STATIC] = n
        end = 0
    for i in range(first + n_pooled, end):  # lists are never pooled, and are in no order
        j, code = answer_at(row, routes.item_order[i] if is_table else i, rows)
        answer = structure.answers[structure.first_answer[c, j] + code]
        for link in range(answer["first_link"], answer["end_link"]):
            p = structure.links[link]["part"]
            work.listed[c, n] = p
            n += p >= 0
        version = structure.versions[c * n_items + j]
        if version["density"] != CATEGORICAL:
            number = rows.values[row, version["value_column"]] if is_table else rows.lists.values[i]
            items.number[version["first_part"]] = number
        if (i if is_table else n_items - 1) < n_static:
            work.counts[c, N_STATIC] = n
    work.counts[c, N_LISTED] = n


@inlined
def _fetch_ahead(
    cell: int, rows: Rows, structure: Structure, items: ItemWork, work: CellWork
) -> None:
    """The tables of thousands of items outgrow the cache, and a list jumps all over them."""
    if cell < len(rows.cell_level):
        lists, row, window = (
            rows.lists,
            rows.cell_start[cell],
            work.windows[0, rows.cell_level[cell]],
        )
        for k in range(lists.starts[row], lists.starts[row + 1]):
            j = lists.items[k]
            prefetch(items.statistics, structure.first_answer[0, j] + lists.codes[k], 0)
            prefetch(items.observed, structure.first_answer[0, j] + lists.codes[k], 0)
            for v in range(window[0], window[1]):
                prefetch(items.normaliser, j, v)
                prefetch(items.mass, j, v)
