"""Each person's posterior on nodes, for statistics that average over θ."""

from collections.abc import Callable, Iterator
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.special import softmax

from latentscore.engine.scoring import Posterior
from latentscore.inference.grid import GridLikelihood
from latentscore.inference.quadrature import NUMBERS_PER_CHUNK, chunks, quasi_random, shared_nodes
from latentscore.metrics.respondents import Respondents
from latentscore.model import Curve

_HERMITE_POINTS = {1: 25, 2: 11, 3: 6}
_QUASI_RANDOM_POINTS = 512
# Without one of their answers a person's posterior is wider, and the nodes must cover that too.
_WIDENING = 1.15
_MOST_SHARED_NODES = 4000

# From a curve, answers and θ to values with shape (functions, answers, rows, classes, nodes).
Functions = Callable[[Curve, np.ndarray, np.ndarray], np.ndarray]


class Answers(NamedTuple):
    """The answers to a run of items, as (items, respondents); short rows are padded at the end."""

    rows: np.ndarray  # positions in the sample
    values: np.ndarray
    is_real: np.ndarray


class Posteriors:
    """Everyone shares one grid where that is possible; otherwise nodes follow each person."""

    def __init__(self, people: Respondents, moments: Posterior) -> None:
        self._people, self._moments, self._model = people, moments, people.calibration.model
        model, self._shared = self._model, None
        size, answered = len(model.dimensions), (people.sample.codes >= 0).mean()
        most_dimensions = 1 if model.table.is_dif.any() else 2
        plain = [j for j in range(len(model.items)) if j not in people.runs.with_dif]
        if plain and size <= most_dimensions and all(item.used for item in model.items):
            rows = people.rows
            nodes = shared_nodes(model, people.sample.design[rows], moments.covariances[rows])
            # A block evaluates an item at the grid's nodes for each category, or else at the own
            # nodes of each respondent. With a fine grid and sparse answers the second is less.
            respondents = NUMBERS_PER_CHUNK / nodes.size * answered
            on_grid = nodes.size * max(len(item.used) for item in model.items)
            pays = on_grid < respondents * _HERMITE_POINTS[size] ** size
            # An item with DIF needs the whole grid for each respondent.
            pays &= (
                len(people.runs.with_dif) * nodes.size < len(model.items) * _HERMITE_POINTS[size]
            )
            if nodes.is_grid and nodes.size <= _MOST_SHARED_NODES and pays:
                self._shared = nodes

        if self._shared:
            self._likelihood = GridLikelihood(people.runs, plain, self._shared.theta)
            width, per_answer = self._shared.size * (8 if people.runs.with_dif else 1), 1
        else:
            per_answer = model.n_classes * len(self._standard_nodes[0])
            width = 16 * per_answer
        self.blocks = [people.rows[part] for part in chunks(len(people.rows), width)]
        # Rows are padded to a run's longest, so the item with most answers sets the runs' length.
        most = int((people.sample.codes[self.blocks[0]] >= 0).sum(axis=0).max())
        self.runs = list(people.runs.split(max(most * per_answer, on_grid if self._shared else 0)))

    def means(self, functions: Functions, rows: np.ndarray) -> Iterator[tuple[Answers, np.ndarray]]:
        """For each run, these people's answers and posterior means (functions, items, people)."""
        people, design = self._people, self._people.sample.design[rows]
        codes, (theta, logs) = people.by_item(rows), self._nodes(rows, design)
        places = [_by_answer(codes[run]) for run in self.runs]
        found = []
        for run, who in zip(self.runs, places, strict=True):
            items = np.array(run)[:, None]
            given = codes.take(items * len(rows) + who)
            values = np.where(given >= 0, people.values(items, rows[who], given), 0)
            found.append(Answers(rows[who], values, given >= 0))

        def each_answer(run: list[int], who: np.ndarray) -> tuple[Curve, np.ndarray]:
            own = theta if self._shared else theta[who.ravel()]
            return people.runs.curve(np.repeat(run, who.shape[1]), own, design[who.ravel()]), own

        if self._shared:
            logs += self._likelihood.of(codes.T).reshape(logs.shape)
        for run, who, answers in zip(self.runs, places, found, strict=True):
            if not self._is_on_grid(run):
                density = each_answer(run, who)[0].log_density(answers.values.reshape(1, -1, 1, 1))
                by_item = density.reshape(*who.shape, *logs.shape[1:])
                for own, part, n in zip(who, by_item, answers.is_real.sum(axis=1), strict=True):
                    logs[own[:n]] += part[:n]
        posterior = softmax(logs.reshape(len(rows), -1), axis=1)

        for run, who, answers in zip(self.runs, places, found, strict=True):
            if self._is_on_grid(run):
                curve = people.runs.curve(run, theta, design)
                table = functions(curve, curve.support, theta)
                yield answers, _grid_means(table, posterior, who, answers.values)
            else:
                curve, own = each_answer(run, who)
                table = functions(curve, answers.values.reshape(1, -1, 1, 1), own)
                flat = table.reshape(len(table), *who.shape, -1)
                yield answers, np.einsum("finq,inq->fin", flat, posterior[who])

    def _is_on_grid(self, run: list[int]) -> bool:
        return self._shared is not None and run[0] not in self._people.runs.with_dif

    def _nodes(self, rows: np.ndarray, design: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """θ, and the log of each node's prior weight."""
        model = self._model
        if self._shared:
            logs = np.log(self._shared.prior(model, design) + 1e-300)
            return self._shared.theta, np.broadcast_to(logs, (len(rows), *logs.shape[1:])).copy()
        z, log_volume = self._standard_nodes
        roots = _WIDENING * np.linalg.cholesky(self._moments.covariances[rows])
        theta = self._moments.estimates[rows][:, :, None] + z @ roots.swapaxes(2, 3)
        by_class = np.einsum("ncii->nci", roots).prod(axis=2) * model.class_probabilities(design)
        logs = model.log_prior(theta, design) + np.log(by_class + 1e-300)[..., None]
        return theta, logs + log_volume

    @cached_property
    def _standard_nodes(self) -> tuple[np.ndarray, np.ndarray]:
        size = len(self._model.dimensions)
        if size in _HERMITE_POINTS:
            points, weights = np.polynomial.hermite_e.hermegauss(_HERMITE_POINTS[size])
            places = np.indices((len(points),) * size).reshape(size, -1).T
            z, log_weights = points[places], np.log(weights)[places].sum(axis=1)
        else:
            z, log_weights = quasi_random(size, _QUASI_RANDOM_POINTS), 0.0
        return z, log_weights + (z**2).sum(axis=1) / 2


def _by_answer(codes: np.ndarray) -> np.ndarray:
    """Each item's respondents in the order of their answers, padded with those who gave none."""
    order = np.argsort(codes.view(np.uint8), axis=1, kind="stable")
    return order[:, : max((codes >= 0).sum(axis=1).max(), 1)]


def _grid_means(
    table: np.ndarray, posterior: np.ndarray, who: np.ndarray, values: np.ndarray
) -> np.ndarray:
    """People with the same answer to an item share every function of θ: one matrix product."""
    table = table.reshape(*table.shape[:3], -1)
    means = np.empty((len(table), *who.shape))
    items, starts = np.nonzero(np.diff(values, prepend=-1))
    stops = np.where(np.diff(items, append=-1) == 0, np.roll(starts, -1), who.shape[1])
    groups = np.column_stack([items, values[items, starts], starts, stops])
    for item, answer, start, stop in groups.tolist():
        own = posterior.take(who[item, start:stop], axis=0)
        np.matmul(table[:, answer, item], own.T, out=means[:, item, start:stop])
    return means
