"""A bifactor model's sums where everyone shares the items' probabilities on a grid.

A person then costs multiplications alone. The usual kernel sees just one row for each answer that
an item allows: it makes their tables, and turns their expected counts into derivatives. Here the
lanes of a vector are nodes of the general factor.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from latentscore.compiled.decorators import inlined, kernel
from latentscore.compiled.simd import (
    LANES,
    add_to,
    any_above,
    largest,
    leave_loops_as_written,
    load,
    maximum,
    splat,
    store,
    total,
)
from latentscore.data.coded import NO_LISTS
from latentscore.engine.bifactor import NEGLIGIBLE, Tilted, soften_free_variance
from latentscore.engine.bifactor_nodes import BandedNodes, GridNeeds
from latentscore.engine.blocks import Block
from latentscore.engine.kernels.arrays import CURVATURE, POSTERIOR, Output
from latentscore.engine.layout import Layout, Piece
from latentscore.engine.rules import Grid
from latentscore.engine.workspace import aligned_zeros, sweep_output
from latentscore.model import Model

_TINY = 1e-300


class Tables(NamedTuple):
    """One group's."""

    answers: np.ndarray  # (rows, items): rows of `probabilities`
    probabilities: np.ndarray  # (answers, vectors, the group's nodes, LANES)
    prior: np.ndarray  # (the group's nodes,), with the rule's weights
    nodes: np.ndarray
    joint: np.ndarray  # (the group's nodes, LANES), for work


def tabled_sums(block: Block, model: Model, layout: Layout, grid: Grid, task: int) -> Output:
    """As `BifactorPosteriors.sums`."""
    nodes, n, general = (
        BandedNodes.on_grid(grid, model, layout.general),
        block.n_cells,
        layout.general,
    )
    log_prior = nodes.general_log_prior(model, block.rows.patterns[:1], general)[0]
    values, n_vectors = nodes.general_values(general)[0], -(-nodes.n_bands // LANES)
    [posterior], out = aligned_zeros((n, n_vectors, LANES)), sweep_output(layout, n, 0)
    masses = posterior.reshape(n, -1)[:, : nodes.n_bands]
    masses[:], out.loglik[:] = np.exp(log_prior), 0.0
    groups = [_tables(block, model, piece, nodes, log_prior) for piece in layout.pieces]
    for _, tables in groups:
        _multiply_by_messages(tables, posterior, out.loglik)
    integral = masses.sum(axis=1)
    masses /= integral[:, None]
    out = out._replace(loglik=out.loglik + np.log(integral), extent=np.full((3, 1, 2), -np.inf))
    if task == POSTERIOR:
        return out
    needs, mean = GridNeeds(model, block.rows.patterns, general), masses @ values
    variance = np.maximum(masses @ values**2 - mean**2, 1e-14)
    needs.add(general, mean, variance, 1 / variance.min())
    for by_answer, tables in groups:
        counts, moments = aligned_zeros(tables.probabilities.shape, (3, n))
        _count(tables, posterior, block.rows.weights, counts, moments)
        needs.add(by_answer.piece.group.dimensions[1], moments[0], moments[1], 1 / moments[2].min())
        found = _derivatives(by_answer, counts, nodes.n_bands, task)
        if task == CURVATURE:
            soften_free_variance(found, by_answer.piece, block, model, moments[2])
        by_answer.piece.add_derivatives(found, out)
    return out._replace(extent=needs.extent)


def _tables(
    block: Block, model: Model, piece: Piece, nodes: BandedNodes, log_prior: np.ndarray
) -> tuple[Tilted, Tables]:
    kept, key = vars(block).setdefault("by_piece", {}), piece.group.items
    if key not in kept:
        kept[key] = _by_answer(block, piece)
    by_answer, answers = kept[key]
    n_answers, n_bands = by_answer.n_cells, nodes.n_bands
    swapped = np.zeros((n_answers, *nodes.log_weights.shape))
    one_band = nodes._replace(n_bands=1).of(piece, np.zeros((0, 0)))._replace(swapped=swapped)
    alone = Tilted(piece, by_answer, piece.group.of(model), one_band)
    alone.swept(POSTERIOR)
    logs = swapped.reshape(n_answers, n_bands, -1)  # the first row has no answer, only the prior
    size, n_vectors = logs.shape[2], -(-n_bands // LANES)
    probabilities, joint = aligned_zeros((n_answers, n_vectors, size, LANES), (size, LANES))
    prior = logs[0].copy()
    logs -= prior
    for lane, own in enumerate(_by_lane(np.exp(logs, out=logs))):
        probabilities[:, : own.shape[1], :, lane] = own
    group = piece.group.dimensions[1]
    values = nodes.frames.centres[0, group] + nodes.frames.sds[0, group] * np.arange(size)
    return alone, Tables(answers, probabilities, np.exp(prior[0] - log_prior[0]), values, joint)


def _by_lane(by_band: np.ndarray) -> list[np.ndarray]:
    return [by_band[:, lane::LANES] for lane in range(LANES)]


def _by_answer(block: Block, piece: Piece) -> tuple[Block, np.ndarray]:
    """A row for each answer to each item, "missing" first; and everyone's answers as such rows."""
    sizes = np.array([1 + len(item.used) for item in piece.group.model.items])
    first, item = sizes.cumsum() - sizes + 1, np.arange(len(sizes)).repeat(sizes)
    codes, rows = np.full((len(item), len(sizes)), -1, np.int8), np.arange(len(item))
    codes[rows, item] = rows - first[item]
    blank = block.unmerged(np.zeros(len(item), np.intp))
    own = blank.rows._replace(codes=codes, lists=NO_LISTS, cell_missing=(codes < 0).sum(axis=1))
    return replace(blank, rows=own), first + piece.answers(block.answers).codes


def _derivatives(by_answer: Tilted, counts: np.ndarray, n_bands: int, task: int) -> Output:
    piece, block, _, nodes = by_answer
    logs = nodes.swapped.reshape(len(counts), n_bands, -1)
    for lane, own in enumerate(_by_lane(logs)):
        np.add(counts[:, : own.shape[1], :, lane], _TINY, out=own)
    weighted = replace(block, rows=block.rows._replace(weights=logs.sum(axis=(1, 2))))
    np.log(logs, out=logs)
    found = by_answer._replace(block=weighted).swept(task)
    # Every item's rows hold all people, so the prior has met them once for each item.
    n_latent = piece.layout.parameters.tracked_tiles.records[0]["size"]
    found.gradient[:n_latent] /= len(piece.group.items)
    found.curvature[: n_latent**2] /= len(piece.group.items)
    return found


@inlined
def _fill_joint(row: int, v: int, tables: Tables) -> None:
    """Prior × likelihood at the group's nodes. Four at a time, so that their products overlap."""
    answers, prior, joint = tables.answers, tables.prior, tables.joint
    for s in range(0, len(prior), 4):
        a, b, c, d = splat(prior[s]), splat(prior[s + 1]), splat(prior[s + 2]), splat(prior[s + 3])
        for j in range(answers.shape[1]):
            own = tables.probabilities[answers[row, j], v][s:]
            a, b, c, d = a * load(own, 0), b * load(own, 1), c * load(own, 2), d * load(own, 3)
        store(a, joint, s)
        store(b, joint, s + 1)
        store(c, joint, s + 2)
        store(d, joint, s + 3)


@kernel
def _multiply_by_messages(tables: Tables, posterior: np.ndarray, log_scale: np.ndarray) -> None:
    leave_loops_as_written()
    for row in range(len(posterior)):
        peaks = splat(_TINY)
        for v in range(posterior.shape[1]):
            _fill_joint(row, v, tables)
            message = splat(0.0)
            for s in range(len(tables.prior)):
                message += load(tables.joint, s)
            store(message * load(posterior, row, v), posterior, row, v)
            peaks = maximum(peaks, load(posterior, row, v))
        peak = largest(peaks)
        log_scale[row] += np.log(peak)
        for v in range(posterior.shape[1]):
            store(load(posterior, row, v) * (1 / peak), posterior, row, v)


@kernel
def _count(
    tables: Tables,
    posterior: np.ndarray,
    weights: np.ndarray,
    counts: np.ndarray,
    moments: np.ndarray,
) -> None:
    """Expected counts; each row's mean, variance, and variance given the general factor."""
    leave_loops_as_written()
    answers, nodes, joint = tables.answers, tables.nodes, tables.joint
    for row in range(len(posterior)):
        means, squares, between = splat(0.0), splat(0.0), splat(0.0)
        for v in range(posterior.shape[1]):
            mass = load(posterior, row, v)
            if not any_above(mass, NEGLIGIBLE):
                continue
            _fill_joint(row, v, tables)
            message, first, second = splat(_TINY), splat(0.0), splat(0.0)
            for s in range(len(nodes)):
                term = load(joint, s)
                message, first = message + term, first + nodes[s] * term
                second += nodes[s] * nodes[s] * term
            share = mass / message
            means, squares = means + share * first, squares + share * second
            between += share * first * (first / message)
            share = weights[row] * share
            for j in range(answers.shape[1]):
                own = counts[answers[row, j], v]
                for s in range(0, len(nodes), 2):
                    add_to(share * load(joint, s), own, s)
                    add_to(share * load(joint, s + 1), own, s + 1)
        mean, square = total(means), total(squares)
        moments[0, row], moments[1, row] = mean, square - mean * mean
        moments[2, row] = abs(square - total(between)) + 1e-14
