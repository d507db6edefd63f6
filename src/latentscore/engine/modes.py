"""Each person's likelihood as a function of their own θ, and its maximum."""

from collections.abc import Callable
from typing import NamedTuple, TypeVar

import numpy as np

from latentscore.compiled.simd import LANES
from latentscore.data.coded import NO_LISTS, Coded, Listed
from latentscore.engine.blocks import Block
from latentscore.engine.kernels import derivatives as kernels
from latentscore.engine.layout import Layout
from latentscore.engine.workspace import aligned_zeros
from latentscore.model import Model

# Stands in for no prior, so that an infinite estimate stops where its variance is enormous.
FLAT_PRECISION = 1e-10
_MOST_STEPS = 200

Prepared = TypeVar("Prepared")


class Derivatives(NamedTuple):
    loglik: np.ndarray  # (people,), without terms free of parameters
    gradient: np.ndarray  # (people, dimensions)
    observed: np.ndarray  # (people, dimensions, dimensions): minus the Hessian
    expected: np.ndarray  # the same shape: Fisher's information of the answered items
    warm: np.ndarray  # (people, dimensions, dimensions, dimensions): Σ P″ P′ / P


class Likelihoods:
    """The likelihood functions of the `chosen` rows of `answers`; `design` has a row for each."""

    def __init__(
        self, model: Model, layout: Layout, answers: Coded, chosen: np.ndarray, design: np.ndarray
    ) -> None:
        self._values, self._layout, self._n = model.values, layout, len(chosen)
        n_groups, n_axes = -(-self._n // LANES), layout.n_dimensions + 1
        n_predictors, n_parts, _, item_axes = layout.sizes
        width, lists = answers.shape[1], NO_LISTS
        if isinstance(answers, Listed):
            width, lists = 0, answers.take(chosen)
            lists = lists._replace(starts=np.pad(lists.starts, (0, -self._n % LANES), "edge"))
        shapes = [(n_groups, w, LANES) for w in (width, width, design.shape[1], n_axes)]
        given, seen, covariates, theta = aligned_zeros(*shapes)
        self._people = kernels.People(given, seen, covariates, theta, lists)
        vectors = aligned_zeros(
            (n_predictors, 1, LANES),
            (n_predictors, 1, LANES),
            (n_predictors, item_axes, LANES),
            (n_parts, item_axes, item_axes, LANES),
            (item_axes, item_axes, LANES),
            (2, LANES),
        )
        self._work = kernels.Work._make([*vectors, np.zeros(LANES, np.int64)])
        if width:
            kernels.gather_lanes(
                chosen, answers.codes, answers.values, layout.structure, given, seen
            )
        self._into_lanes(design, covariates)

    def at(self, theta: np.ndarray, latent_class: int = 0, expected: bool = False) -> Derivatives:
        """Derivatives at `theta`; the last two are empty unless `expected` is set."""
        layout, n_axes = self._layout, theta.shape[1] + 1
        self._into_lanes(theta, self._people.theta[:, 1:])
        n_groups = len(self._people.theta)
        out = kernels.Result(
            np.zeros((n_groups, n_axes, n_axes, LANES)),
            np.zeros((n_groups * expected, n_axes * n_axes, n_axes, LANES)),
        )
        kernels.derivatives(
            latent_class,
            expected,
            self._values,
            self._people,
            layout.structure,
            layout.routes,
            self._work,
            out,
        )
        observed = out.observed.transpose(0, 3, 1, 2).reshape(-1, n_axes, n_axes)[: self._n]
        by_pair = out.expected.transpose(0, 3, 1, 2).reshape(-1, n_axes, n_axes, n_axes)[: self._n]
        by_pair = _mirrored(by_pair[:, 1:, 1:])
        return Derivatives(
            observed[:, 0, 0],
            observed[:, 1:, 0],
            _mirrored(observed[:, 1:, 1:]),
            by_pair[..., 0],
            by_pair[..., 1:],
        )

    def _into_lanes(self, source: np.ndarray, target: np.ndarray) -> None:
        padded = np.empty((len(target) * LANES, source.shape[1]))
        padded[: self._n], padded[self._n :] = source, source[-1]
        target[:] = padded.reshape(len(target), LANES, -1).transpose(0, 2, 1)


def _mirrored(triangle: np.ndarray) -> np.ndarray:
    """Complete matrices in axes 1 and 2, whose off-diagonal terms are on either side."""
    if triangle.shape[1] == 1:
        return triangle
    whole, diagonal = triangle + triangle.swapaxes(1, 2), np.arange(triangle.shape[1])
    whole[:, diagonal, diagonal] /= 2
    return whole


def inverse(matrices: np.ndarray) -> np.ndarray:
    return 1 / matrices if matrices.shape[-1] == 1 else np.linalg.inv(matrices)


def _with_eigenvalues(matrices: np.ndarray, change: Callable[..., np.ndarray]) -> np.ndarray:
    if matrices.shape[-1] == 1:
        return change(matrices)
    values, vectors = np.linalg.eigh(matrices)
    return (vectors * change(values)[:, None]) @ vectors.swapaxes(1, 2)


def _times(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    return left * right if left.shape[-1] == 1 else left @ right


def _applied(matrices: np.ndarray, vectors: np.ndarray) -> np.ndarray:
    return np.einsum("nij,nj->ni", matrices, vectors)


def _dots(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    return np.einsum("ni,ni->n", left, right)


class Modes(NamedTuple):
    """The covariance is root · inner · root′, which stays sound for a near-singular prior."""

    theta: np.ndarray
    root: np.ndarray
    inner: np.ndarray

    def covariances(self) -> np.ndarray:
        return _times(_times(self.root, self.inner), self.root.swapaxes(1, 2))

    def cholesky_factors(self) -> np.ndarray:
        """For placing nodes, which a flat-topped posterior must not spread wider than the prior."""
        size, excess = self.inner.shape[-1], np.maximum(np.einsum("nii->ni", self.inner), 1)
        own = np.sqrt(self.inner) if size == 1 else np.linalg.cholesky(self.inner)
        return _times(self.root, own / np.sqrt(excess)[..., None])


class Walkers(NamedTuple):
    """The cells that are still moving, at θ = mean + root · place."""

    cells: np.ndarray
    mean: np.ndarray
    root: np.ndarray
    place: np.ndarray
    last_step: np.ndarray
    radius: np.ndarray
    growth: np.ndarray
    pace: np.ndarray
    going: np.ndarray

    @classmethod
    def starting(cls, mean: np.ndarray, root: np.ndarray, place: np.ndarray | None) -> "Walkers":
        n = len(mean)
        return cls(
            cells=np.arange(n),
            mean=mean,
            root=root,
            place=np.zeros(mean.shape) if place is None else place,
            last_step=np.zeros(mean.shape),
            radius=np.full(n, 1.5 if place is None else 0.3),
            growth=np.full(n, 2.0),
            pace=np.ones(n),
            going=np.ones(n, bool),
        )

    def advance(self, step: np.ndarray, adapts_pace: bool) -> None:
        """Take as much of each Newton step as the walker's radius and pace allow."""
        last_length = np.sqrt(_dots(self.last_step, self.last_step))
        along = _dots(step, self.last_step) / (last_length**2 + 1e-300)
        if adapts_pace:
            self.pace[:] = np.clip(self.pace / np.maximum(1 - self.pace * along, 0.5), 0.1, 2.0)
        # Once a step has overshot, the radius must shrink faster than it grows, or it could cycle.
        overshot, was_cut = along < -0.5, last_length > 0.999 * self.radius
        self.growth[overshot] = 1.2
        grown = np.where(was_cut, self.growth * self.radius, self.radius)
        self.radius[:] = np.where(overshot, 0.5 * last_length, grown)
        share = np.minimum(self.pace, self.radius / (np.sqrt(_dots(step, step)) + 1e-300))
        self.last_step[:] = step * (share * self.going)[:, None]
        self.place[:] += self.last_step


class NewtonStep(NamedTuple):
    change: np.ndarray  # of each walker's place
    gain: np.ndarray  # gradient × step
    curvature: tuple[np.ndarray, ...]  # in whatever form the caller wants it back


def climb(
    walkers: Walkers,
    prepare: Callable[[np.ndarray], Prepared],
    newton: Callable[[Walkers, Prepared], NewtonStep],
    tolerance: float,
    adapts_pace: bool,
) -> list[np.ndarray]:
    """Each cell's place at its mode, and then the curvature there.

    `prepare` gives what `newton` needs of some cells, and is called again when most have arrived.
    """
    prepared, found = prepare(walkers.cells), list[np.ndarray]()
    for remaining in range(_MOST_STEPS, 0, -1):
        change, gain, curvature = newton(walkers, prepared)
        arrived = gain <= tolerance
        done = np.flatnonzero(walkers.going & (arrived | (remaining == 1)))
        found = found or [np.empty(part.shape) for part in (change, *curvature)]
        cells, walkers.going[done] = walkers.cells[done], False
        found[0][cells] = walkers.place[done] + change[done] * arrived[done, None]
        for whole, part in zip(found[1:], curvature, strict=True):
            whole[cells] = part[done]
        if not walkers.going.any():
            break
        walkers.advance(change, adapts_pace)
        if 2 * walkers.going.sum() < len(walkers.going):
            walkers = Walkers(*(part[walkers.going] for part in walkers))
            prepared = prepare(walkers.cells)
    return found


def find_modes(
    block: Block,
    model: Model,
    layout: Layout,
    latent_class: int,
    method: str,
    tolerance: float,
    start: np.ndarray | None = None,
) -> Modes:
    """Each cell's "map", "ml" or "wle" estimate, by Newton steps within a radius of its own.

    A flexible prior counts as normal, unless each cell has a `start` near its highest mode.
    """
    rows, n, size = block.rows, block.n_cells, layout.n_dimensions
    mean = model.latent_mean(rows.patterns, latent_class)[rows.cell_pattern]
    if method == "map":
        root, prior = model.latent_root(rows.patterns, latent_class)[rows.cell_pattern], 1.0
    else:
        root, prior = np.tile(np.eye(size), (n, 1, 1)), FLAT_PRECISION
    shape = model.shape if start is not None and method == "map" else None
    may_bend_up = method != "wle" and not layout.is_concave

    def likelihoods_of(cells: np.ndarray) -> Likelihoods:
        design = rows.patterns[rows.cell_pattern[cells]]
        return Likelihoods(model, layout, block.answers, rows.cell_start[cells], design)

    def newton(walkers: Walkers, likelihoods: Likelihoods) -> NewtonStep:
        theta = walkers.mean + _applied(walkers.root, walkers.place)
        here = likelihoods.at(theta, latent_class, expected=method == "wle")
        gradient, curvature = here.gradient, here.expected if method == "wle" else here.observed
        if method == "map":
            transposed = walkers.root.swapaxes(1, 2)
            gradient = _applied(transposed, gradient)
            curvature = _times(_times(transposed, curvature), walkers.root)
        slope, bend = -prior * walkers.place, prior * np.eye(size)
        if shape is not None:
            slope, second, bound = shape.derivatives(walkers.place)
            is_concave = curvature + second[..., None] > 0.1 * curvature
            bend = np.where(is_concave, second[..., None], bound[..., None])
        inner, gradient = inverse(curvature + bend), gradient + slope
        if may_bend_up:  # Newton's step would go downhill there
            inner = _with_eigenvalues(inner, np.abs)
        if method == "wle":
            gradient += 0.5 * np.einsum("nij,nijk->nk", inner, here.warm)
        step = _applied(inner, gradient)
        return NewtonStep(step, _dots(step, gradient), (inner,))

    place = None if start is None else _applied(inverse(root), start - mean)
    walkers = Walkers.starting(mean, root, place)
    # Fisher's information leaves out the slope of Warm's correction, so its steps are off.
    places, inners = climb(walkers, likelihoods_of, newton, tolerance, adapts_pace=method == "wle")
    return Modes(mean + _applied(root, places), root, inners)
