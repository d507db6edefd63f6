"""How the rows were sampled, and the covariance of weighted totals that follows from it."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from latentscore.data.tables.survey import UNMOVED
from latentscore.engine.backends.runner import Runner
from latentscore.engine.blocks import Block
from latentscore.engine.grouping import sum_by_label
from latentscore.exceptions import InputError

Influence = Callable[[Block], np.ndarray]
"""(rows, statistics): how far some statistics move for each unit of a row's weight."""

_FAY_SHARES = (0.0, 0.3, 0.5)
_NEAR_A_SCHEME = 1.3  # a ratio of multipliers
_OFF_CENTRE = 2.5  # a row's summed moves over their length, which is about 1 in every scheme


@dataclass(frozen=True)
class Spread:
    """Sums of weighted terms, from which `Sampling` gets their total's covariance."""

    labels: np.ndarray  # of replicates, clusters or strata
    totals: np.ndarray
    products: np.ndarray | float = 0.0  # if each row or group was sampled on its own

    def __add__(self, other: "Spread") -> "Spread":
        pairs = (self.labels, other.labels), (self.totals, other.totals)
        return Spread(*sum_by_label(*map(np.concatenate, pairs)), self.products + other.products)


class Sampling(NamedTuple):
    """Units drawn with replacement within strata, or replicates that stand for any design."""

    are_counts: bool  # a row stands for as many units as its weight says
    strata: np.ndarray
    sizes: np.ndarray  # each stratum's units
    of_cluster: np.ndarray  # each cluster's place among the strata; empty without clusters
    multipliers: np.ndarray  # of the replicates' squared deviations; empty without replicates
    df: float
    clusters: np.ndarray  # their labels, in order

    @classmethod
    def of(cls, runner: Runner) -> "Sampling":
        found = runner.total(_units, runner.frequency_weights)
        clusters, strata, counts = map(np.concatenate, zip(*found, strict=True))
        moves = [*map(sum, zip(*runner.total(_moves), strict=True))]
        return cls._of_units(clusters, strata, counts, moves, runner.frequency_weights)

    @classmethod
    def of_rows(cls, clusters: np.ndarray, survey: np.ndarray | None) -> "Sampling":
        """From each row's cluster, and its record of the design."""
        strata = _strata(survey, len(clusters))
        return cls._of_units(clusters, strata, np.zeros(0), _move_sums(survey), False)

    @classmethod
    def _of_units(
        cls,
        clusters: np.ndarray,
        strata: np.ndarray,
        counts: np.ndarray,
        moves: list[Any],
        are_counts: bool,
    ) -> "Sampling":
        clusters, first = np.unique(clusters, return_index=True)
        strata = strata[first] if len(clusters) else strata
        labels, places = np.unique(strata, return_inverse=True)
        sizes = np.bincount(places, None if len(clusters) else counts)
        multipliers, df = np.zeros(0), sizes.sum() - len(sizes) if len(clusters) else np.inf
        if moves:
            multipliers, df = _of_replicates(*moves)
        else:
            _check_strata(sizes)
        own = places[: len(clusters)]
        return cls(are_counts, labels, sizes, own, multipliers, float(df), clusters)

    def spread(self, block: Block, terms: np.ndarray) -> Spread:
        """From (rows, statistics) terms that hold the rows' weights."""
        if (factors := replicate_factors(block)) is not None:
            return Spread(np.arange(factors.shape[1]), (factors - 1).T @ terms)
        if block.clusters is not None:
            return Spread(*sum_by_label(block.clusters, terms))
        strata, counts = _own_units(block, self.are_counts)
        terms = terms if block.groups is None else block.grouping.sums(terms)
        places = np.searchsorted(self.strata, strata)
        rooted = terms * np.sqrt(self.corrections[places] / counts)[:, None]
        return Spread(*sum_by_label(places, terms), rooted.T @ rooted)

    def covariance(self, spread: Spread) -> np.ndarray:
        """A stratum's only unit is set against the whole sample, which errs on the safe side."""
        totals, sizes = spread.totals, self.sizes
        if len(self.multipliers):
            return (totals.T * self.multipliers) @ totals
        shares = (sizes > 1) / sizes
        if not len(self.of_cluster):
            return spread.products - (totals.T * (shares * self.corrections)) @ totals
        means = sum_by_label(self.of_cluster, totals)[1] * shares[:, None]
        rooted = totals - means[self.of_cluster]
        rooted *= np.sqrt(self.corrections[self.of_cluster, None])
        return rooted.T @ rooted

    def of_clusters(self, labels: np.ndarray, totals: np.ndarray) -> np.ndarray:
        """The covariance from some clusters' totals, where the others' are 0."""
        every = np.zeros((len(self.clusters), totals.shape[1]))
        every[pd.Index(self.clusters).get_indexer(labels)] = totals
        return self.covariance(Spread(self.clusters, every))

    def covariance_of(self, runner: Runner, influences: Sequence[Influence]) -> np.ndarray:
        return self.covariance(runner.total(_spread_of, self, influences))

    def replicates(
        self, clusters: np.ndarray, survey: np.ndarray | None
    ) -> Iterator[tuple[float, np.ndarray]]:
        """Each one's multiplier and rows' factors: the survey's, or a jackknife of the clusters."""
        if (factors := _field(survey, "factors")) is not None:
            yield from zip(self.multipliers, factors.T, strict=True)
            return
        places, corrections = np.searchsorted(self.clusters, clusters), self.corrections
        strata = self.of_cluster[places]
        for place, stratum in enumerate(self.of_cluster):
            others = np.where(strata == stratum, corrections[stratum], 1.0)
            yield 1 / corrections[stratum], others * (places != place)

    @property
    def corrections(self) -> np.ndarray:
        return np.divide(
            self.sizes, self.sizes - 1, out=np.ones(len(self.sizes)), where=self.sizes > 1
        )


def _check_strata(sizes: np.ndarray) -> None:
    if sizes.max() < 2:
        raise InputError(
            "cluster has only one value, so it says nothing about sampling error."
            if len(sizes) == 1
            else "Each of the strata holds a single cluster or person, so they say nothing about "
            "sampling error. A stratum is a set of clusters: check that the two are not swapped."
        )


def weighted_influence(block: Block, influences: Sequence[Influence]) -> list[np.ndarray]:
    return [influence(block) * block.rows.weights[:, None] for influence in influences]


def replicate_factors(block: Block) -> np.ndarray | None:
    return _field(block.survey, "factors")


def _field(survey: np.ndarray | None, name: str) -> np.ndarray | None:
    return survey[name] if survey is not None and name in (survey.dtype.names or ()) else None


def _spread_of(block: Block, sampling: Sampling, influences: Sequence[Influence]) -> Spread:
    return sampling.spread(block, np.hstack(weighted_influence(block, influences)))


def _strata(survey: np.ndarray | None, n_rows: int) -> np.ndarray:
    strata = _field(survey, "stratum")
    return np.zeros(n_rows, np.int64) if strata is None else strata


def _own_units(block: Block, are_counts: bool) -> tuple[np.ndarray, np.ndarray]:
    """The stratum of each row, or of each group, and how many units it stands for."""
    strata, weights = _strata(block.survey, len(block.positions)), block.rows.weights
    if block.groups is not None:
        first = block.grouping.first_rows
        if (strata != strata[first][block.grouping.of_row]).any():
            raise InputError("strata must be the same for all rows of a group of random.")
        strata, weights = strata[first], weights[first]
    return strata, weights if are_counts else np.ones(len(strata))


def _units(block: Block, are_counts: bool) -> list[tuple[np.ndarray, ...]]:
    """The clusters with their strata, or else the strata with their sizes."""
    if block.clusters is None:
        return [(np.zeros(0, np.int64), *sum_by_label(*_own_units(block, are_counts)))]
    clusters, first = np.unique(block.clusters, return_index=True)
    return [(clusters, _strata(block.survey, len(block.clusters))[first], np.zeros(0))]


def _moves(block: Block) -> list[list[np.ndarray]]:
    return [_move_sums(block.survey)]


def _move_sums(survey: np.ndarray | None) -> list[np.ndarray]:
    """What `_of_replicates` takes; nothing without replicates."""
    factors, stated = _field(survey, "factors"), _field(survey, "scale")
    if factors is None or stated is None:
        return []
    moves = np.where(np.abs(factors - 1) > UNMOVED, factors - 1, 0.0)
    moves = moves[moves.any(axis=1)]
    lengths = np.einsum("nr,nr->n", moves, moves)
    n_off = np.count_nonzero(moves.sum(axis=1) ** 2 > _OFF_CENTRE**2 * lengths)
    counts = np.array([len(moves), n_off, stated[0] * len(moves)])
    return [moves.T @ moves, np.array([1 / lengths, lengths]) @ moves**2, counts]


def _of_replicates(
    products: np.ndarray, by_length: np.ndarray, counts: np.ndarray
) -> tuple[np.ndarray, float]:
    """In every scheme, the multipliers make each row's squared moves add up to 1.

    That gives them exactly, unless the replicates were adjusted afterwards, as for nonresponse.
    """
    (n, n_off, stated), squares, size = counts, np.diagonal(products), len(products)
    if not n:
        raise InputError("replicate_weights all equal the weights, so they say nothing.")
    if n_off > n / 2:
        raise InputError(
            "replicate_weights do not scatter around the weights. Pass the weight from which they "
            "were made, and whole weights: multiply factors such as 0.5 and 1.5 by it."
        )
    df = float(np.linalg.matrix_rank(products, 1e-7 * squares.max(), hermitian=True))
    if not np.isnan(stated):
        return np.full(size, stated / n), df
    if (by_length.prod(axis=0) <= (1 + 1e-6) * squares**2).all():
        return by_length[0] / np.maximum(squares, 1e-300), df
    found = n / squares.sum()
    usual = np.array([1, 1 - 1 / size, 0.5, *(1 / size / (1 - k) ** 2 for k in _FAY_SHARES)])
    apart = np.abs(np.log(usual / found))
    if apart.min() > np.log(_NEAR_A_SCHEME):
        raise InputError(
            "replicate_weights follow neither a jackknife nor balanced replication. Pass "
            "replicate_scale, the number by which the survey's manual multiplies the sum of "
            f"squared deviations. The weights suggest about {found:.2g}."
        )
    return np.full(size, usual[apart.argmin()]), df
