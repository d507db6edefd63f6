"""The two ways to call the `sweep` kernel: for posteriors and sums, and for Louis's factors."""

import numpy as np

from latentscore.engine.blocks import Block
from latentscore.engine.kernels.arrays import Bundles, KnotWork, LouisWork, Nodes, Output
from latentscore.engine.kernels.sweep import Job, sweep
from latentscore.engine.layout import Layout
from latentscore.engine.workspace import NO_KNOTS, NO_LOUIS_WORK, sweep_output, sweep_work
from latentscore.model import Model

_NO_MEMBERS = np.zeros((0, 0), np.int64)


def swept(
    block: Block,
    model: Model,
    layout: Layout,
    nodes: Nodes,
    task: int,
    with_densities: bool = False,
    bundles: Bundles | None = None,
    knots: KnotWork = NO_KNOTS,
) -> Output:
    out = sweep_output(layout, len(block.positions), block.n_cells)
    if with_densities:
        shape = (block.n_cells, model.n_classes, *nodes.points.shape)
        own = np.zeros(shape) if nodes.per_cell else out.nodes
        out = out._replace(densities=np.zeros(shape[:2] + shape[3:]), nodes=own)
    job = job_for(block, model, layout, nodes, task, bundles)
    work = sweep_work(layout, len(nodes.log_weights), len(job.bundles.members))
    sweep(job, *work, knots, NO_LOUIS_WORK, out)
    return out


def fill_factors(job: Job, cells: slice, layout: Layout, louis: LouisWork, out: Output) -> None:
    """For some of the job's cells, whose sums are added to `out`."""
    work = sweep_work(layout, len(job.rule.log_weights))
    sweep(job._replace(first=cells.start, end=cells.stop), *work, NO_KNOTS, louis, out)


def job_for(
    block: Block,
    model: Model,
    layout: Layout,
    nodes: Nodes,
    task: int,
    bundles: Bundles | None = None,
) -> Job:
    routes = layout.routes
    if nodes.per_cell:  # people then share no tables
        routes = routes._replace(n_pooled=0, n_static=0)
    elif block.is_sparse:
        routes = routes._replace(n_pooled=0)
    rows, structure = block.rows, layout.structure
    singly = Bundles(rows.codes, structure.first_answer, _NO_MEMBERS)
    return Job(
        task, 0, block.n_cells, model.values, rows, nodes, structure, routes, bundles or singly
    )
