"""Louis's factors for only the parameters that each person's answers bear on."""

from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy import sparse

from latentscore.data.coded import spans, starts_of
from latentscore.engine.blocks import Block
from latentscore.engine.kernels.arrays import INFORMATION, POSTERIOR, Output
from latentscore.engine.layout import Layout
from latentscore.engine.rules import Rule
from latentscore.engine.sweeps import fill_factors, job_for
from latentscore.engine.workspace import louis_work, polynomial_recipe, sweep_output
from latentscore.model import Model

# Entries at once. Each sweep tabulates all items, which they must pay for.
_FEWEST_ENTRIES, _ENTRIES_FOR_A_PARAMETER = 2**17, 6


class Packed(NamedTuple):
    """An *entry* is one person and one tracked parameter."""

    rows: slice
    starts: np.ndarray  # of each row's entries
    parameters: np.ndarray
    factors: np.ndarray  # (entries, columns): a person's outer products sum to the score's variance
    scores: np.ndarray  # (entries,): √weight × the mean score

    def matrix(self, by_entry: np.ndarray, n_tracked: int) -> sparse.csr_array:
        """With shape (rows, parameters)."""
        shape = len(self.starts) - 1, n_tracked
        return sparse.csr_array((by_entry, self.parameters, self.starts), shape)


def packed_factors(
    block: Block, model: Model, layout: Layout, rule: Rule, observed: bool, out: Output
) -> Iterator[Packed]:
    """For a block whose rows are its cells. Unless `observed`, only the scores are of use."""
    nodes, answers, tiles = (
        rule.nodes(block, model, layout),
        block.answers.listed(),
        layout.routes.tiles,
    )
    job = job_for(block, model, layout, nodes, INFORMATION if observed else POSTERIOR)
    recipe = polynomial_recipe(layout.n_dimensions, layout.is_concave)[: None if observed else 1]
    n_vectors = len(nodes.log_weights)
    starts = starts_of(tiles["size"][0] + answers.sums(tiles["size"][1:][answers.items]))
    most = max(_FEWEST_ENTRIES, _ENTRIES_FOR_A_PARAMETER * layout.n_tracked)
    edges = np.searchsorted(starts, np.arange(0, starts[-1], most))
    for first, end in pairwise(np.union1d(edges, [0, block.n_cells]).tolist()):
        own, places = starts[first : end + 1] - starts[first], answers.starts[first : end + 1]
        louis = louis_work(layout, recipe, n_vectors, end - first, own)
        fill_factors(job, slice(first, end), layout, louis, out)
        owners = np.insert(1 + answers.items[places[0] : places[-1]], places[:-1] - places[0], 0)
        parameters = spans(tiles["first"][owners], tiles["size"][owners])
        factors = louis.factors.reshape(len(parameters), model.n_classes, -1)[..., : len(recipe)]
        shares = np.sqrt(out.class_probabilities[first:end]).repeat(np.diff(own), axis=0)
        scores = np.einsum("ec,ec->e", factors[..., 0], shares)
        factors[..., 0] -= scores[:, None] * shares
        yield Packed(slice(first, end), own, parameters, factors.reshape(len(scores), -1), scores)


def sparse_row_scores(block: Block, model: Model, layout: Layout, rule: Rule) -> sparse.csr_array:
    """As `row_scores`, with shape (free parameters, rows)."""
    block = block.unmerged()
    out, roots = sweep_output(layout, block.n_cells, block.n_cells), np.sqrt(block.rows.weights)
    parts = [
        part.matrix(part.scores / roots[part.rows].repeat(np.diff(part.starts)), layout.n_tracked)
        for part in packed_factors(block, model, layout, rule, False, out)
    ]
    return layout.parameters.gather(sparse.vstack(parts).T.tocsr())
