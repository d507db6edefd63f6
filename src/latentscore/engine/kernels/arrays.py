"""The arrays that kernels read and write.

A *version* is one item in one class. An *axis* is a coordinate of (1, θ₁, θ₂, ...), so that a
predictor is a dot product with it. Arrays over nodes end in (vectors, LANES).
"""

from typing import NamedTuple

import numpy as np

from latentscore.data.coded import Listed

# What a sweep computes; each includes those before it.
POSTERIOR, GRADIENT, CURVATURE, INFORMATION = range(4)
N_LEVELS = 32
PACK_WIDTH = 5
# The rows of `CellWork.fields`, and the columns of its `counts`; see posterior.py.
LOG_WEIGHT, LOG_PRIOR, POOLED_NORMALISER, POOLED_MASS, DENSITY = range(5)
N_ACTIVE, N_PUT_BACK, N_STATIC, N_LISTED, USES_POOL = range(5)
# The axes of a grid on which a part depends, as bits.
FIRST_AXIS, OTHER_AXES = 1, 2


def _record(integers: str, floats: str = "") -> np.dtype:
    fields = [(name, "i8") for name in integers.split()]
    return np.dtype(fields + [(name, "f8") for name in floats.split()], align=True)


# `first_alike` is the first version that differs from this one only in its values.
VERSION = _record(
    "latent_class density value_column n_axes first_part end_part first_predictor end_predictor "
    "first_answer end_answer first_alike"
)
PART = _record("version first_predictor end_predictor union_of")  # an answer, or −1
ANSWER = _record("first_link end_link gap", "log_floor")
LINK = _record("part predictor", "weight")
# Adds weight × value[row] × design[column] to a predictor's coefficient on one of its item's axes.
# `head` is the first predictor of the same part.
ENTRY = _record("predictor head axis column row tracked", "weight")
# `columns` has a bit for each design column that moves the version.
SPAN = _record("first end columns n_tracked_axes tile")
LATENT_ENTRY = _record("latent_class slot column row tracked")


class Structure(NamedTuple):
    """The items, flattened."""

    versions: np.ndarray
    axes: np.ndarray  # (versions, most axes)
    parts: np.ndarray
    answers: np.ndarray
    links: np.ndarray
    first_answer: np.ndarray  # (classes, items); the answer before it stands for "missing"
    n_dimensions: int
    unions: np.ndarray | None  # see unions.py


class Packs(NamedTuple):
    """The pooled items' unions; see engine/packs.py. A pack's first table stays 0."""

    digits: np.ndarray  # (answers,)
    items: np.ndarray  # (packs, items)
    strides: np.ndarray  # the same shape: a person's table is the first + Σ stride × digit
    first_rows: np.ndarray  # (packs,)
    sums: np.ndarray  # (sums, 3): a table, and the earlier table and the part that add up to it


class Routes(NamedTuple):
    """How parameters reach the items and the latent distribution."""

    entries: np.ndarray
    spans: np.ndarray
    latent_entries: np.ndarray
    tiles: np.ndarray  # of the curvature: the latent distribution's, then one for each item
    moving_first: np.ndarray
    n_moving: int
    # First the pooled items, whose first part is the same for everyone; last those that move.
    item_order: np.ndarray
    n_pooled: int
    n_static: int
    packs: Packs | None


class Rows(NamedTuple):
    """People, sorted into *cells* that share a posterior and *patterns* that share covariates.

    Sparse answers are in `lists`, and `codes` and `values` then have no columns.
    """

    codes: np.ndarray
    values: np.ndarray
    weights: np.ndarray
    cell_start: np.ndarray
    cell_pattern: np.ndarray
    cell_missing: np.ndarray
    cell_level: np.ndarray  # the mean answer, from 0 to N_LEVELS − 1: a hint of where θ lies
    booklet_end: np.ndarray  # where a cell starts many that answered the same items
    patterns: np.ndarray
    lists: Listed


class Bundles(NamedTuple):
    """The rows' answers, a few items at a time, or else one by one; see engine/bundles.py."""

    codes: np.ndarray  # (rows, bundles)
    first: np.ndarray  # (classes, bundles): the row of `statistics` and `observed` for code 0
    members: np.ndarray  # the answers that make up each of those arrays' last rows


class Nodes(NamedTuple):
    """θ = centre + root · point, for everyone at once or for each cell."""

    points: np.ndarray  # (dimensions, vectors, LANES)
    log_weights: np.ndarray  # (vectors, LANES)
    centres: np.ndarray  # (cells or 1, classes, dimensions)
    roots: np.ndarray  # (cells or 1, classes, dimensions, dimensions)
    per_cell: bool
    band: int  # vectors with the same θ₁; all of them, unless the nodes are a grid
    n_bands: int
    # If there are shifts, each cell overwrites the points with quantiles[digits XOR its shift].
    shifts: np.ndarray = np.zeros((0, 0), np.int64)  # (cells, dimensions)
    digits: np.ndarray = np.zeros((0, 0), np.int64)  # (dimensions, nodes)
    quantiles: np.ndarray = np.zeros((0, 2))  # of the proposal, and minus its log density there
    # (cells, nodes), with one band. Each cell leaves its log posterior here, and goes on with the
    # one that it found. That is how rows in groups meet the rest of their group.
    swapped: np.ndarray = np.zeros((0, 0, 0))
    # (cells, bands): a factor for each band of the posterior, in whose place the cell leaves the
    # band's mass. That is how a bifactor model's groups meet each other.
    tilts: np.ndarray = np.zeros((0, 0))
    depth: float = 24.0  # below a posterior's peak, in log units, where it becomes negligible
    dependence: np.ndarray = np.zeros(0, np.int64)  # (parts,), on a shared grid; see bands.py


class ItemWork(NamedTuple):
    natural: np.ndarray  # (predictors, axes)
    residual: np.ndarray  # the gradient with respect to `natural`
    hessian: np.ndarray  # (predictors, axes, predictors of a part, axes)
    statistics: np.ndarray  # (answers, vectors over axes): an answer's log-linear term
    observed: np.ndarray  # the same shape: Σ weight × E(1, θ) over those who gave it
    normaliser: np.ndarray  # (parts, nodes)
    mass: np.ndarray  # (parts, nodes): posterior mass of those who saw the part
    expected: np.ndarray  # (predictors, nodes): the normaliser's derivative
    number: np.ndarray  # (parts,): the answer to a numeric item
    span: np.ndarray  # (parts, 2): the vectors on which its tables are current


class PriorWork(NamedTuple):
    slots: np.ndarray  # (classes, means + log variances + correlations + a membership logit)
    log_share: np.ndarray  # (classes,)
    moments: np.ndarray  # (classes, axes, axes), about the prior mean
    matrices: np.ndarray  # (5, axes, axes)
    vectors: np.ndarray  # (3, slots)
    hessian: np.ndarray  # (slots, slots)
    # Patterns wait in lanes until a vector of them can be added to the curvature.
    n_waiting: np.ndarray
    waiting_columns: np.ndarray  # (latent entries, lanes)
    waiting_hessians: np.ndarray  # (classes × slots, classes × slots, lanes)


class CellWork(NamedTuple):
    nodes: np.ndarray  # (classes, axes, nodes)
    fields: np.ndarray  # (classes, 5, nodes); see posterior.py
    listed: np.ndarray  # (classes, parts)
    active: np.ndarray  # (classes, vectors): those with posterior mass
    counts: np.ndarray  # (classes, 5); see posterior.py
    windows: np.ndarray  # (classes, levels, 2): the bands that such a cell last needed
    linear: np.ndarray  # (classes, vectors over axes): Σ of the answers' statistics
    expectation: np.ndarray  # the same shape: E(1, θ)
    moments: np.ndarray  # (classes, axes, axes), about the prior mean
    log_integral: np.ndarray  # (classes,)
    class_mass: np.ndarray  # (classes,)
    margins: np.ndarray  # (vectors of a band + bands, LANES); see bands.py


class KnotWork(NamedTuple):
    """For interpolation. Vector k of a table holds knots k to k + 7."""

    statistic: np.ndarray  # (rows,)
    tables: np.ndarray  # (3, knots, LANES): log integral, posterior mean, mass


class LouisWork(NamedTuple):
    recipe: np.ndarray  # (polynomials, 2): an earlier polynomial, and the axis that multiplies it
    basis: np.ndarray  # (polynomials, nodes)
    weighted: np.ndarray  # (axes, nodes one by one, LANES polynomials)
    totals: np.ndarray  # (axes, LANES)
    scores: np.ndarray  # (predictors, axes, LANES)
    factors: np.ndarray  # (tracked parameters, cells × classes × groups, LANES)
    # If there are any: where each cell's rows of `factors` start, which then have that cell's
    # columns alone. They are the latent distribution's tile, and then each answered item's.
    first_rows: np.ndarray


class ShapeWork(NamedTuple):
    components: np.ndarray  # (components, 3)
    terms: np.ndarray  # (components, 2, LANES)
    log_density: np.ndarray  # (nodes)
    scores: np.ndarray  # (slots, nodes)
    vectors: np.ndarray  # (2, slots)
    gradient: np.ndarray  # (slots,), of everyone with the present covariates
    hessian: np.ndarray  # (slots, slots)


class Output(NamedTuple):
    loglik: np.ndarray  # (rows,)
    class_probabilities: np.ndarray  # (rows, classes)
    means: np.ndarray  # (cells, classes, dimensions)
    covariances: np.ndarray  # (cells, classes, dimensions, dimensions)
    extent: np.ndarray  # (3, classes, dimensions): −lowest reach, highest reach, top precision
    gradient: np.ndarray
    curvature: np.ndarray  # the tiles, flat
    densities: np.ndarray  # (cells, classes, nodes), or empty
    nodes: np.ndarray  # (cells, classes, dimensions, nodes), or empty
