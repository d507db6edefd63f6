"""Correlations of the items' latent responses, each from those who answered both items."""

from typing import NamedTuple

import numpy as np
from scipy.special import ndtr, ndtri

from latentscore.data.limits import MAX_ITEMS_TO_EXPLORE, check_limit
from latentscore.engine.backends.runner import Runner
from latentscore.engine.blocks import Block
from latentscore.inference.pairs import pair_sums
from latentscore.inference.quadrature import chunks
from latentscore.model import Item
from latentscore.model.families import Tally

_MOST_TABULATED = 8  # with more categories, normal scores lose next to nothing
_FEWEST_PEOPLE = 10
_NEARLY_COMPLETE, _MOST_PATTERNS = 0.9, 1500
_FARTHEST, _LARGEST = 8.0, 0.995  # threshold; correlation
_POINTS, _WEIGHTS = np.polynomial.legendre.leggauss(12)


class Correlations(NamedTuple):
    """Polychoric, polyserial or Pearson's, as the two items ask. Arrays are (items, items)."""

    values: np.ndarray  # NaN where too few people answered both items
    is_beyond: np.ndarray  # +1 or −1 where the value is only a bound, and the truth is on that side
    errors: np.ndarray
    reliabilities: np.ndarray  # (items,): the share of its response that an item's answer shows
    counts: np.ndarray  # of people; with sampling weights, the effective ones
    answered: np.ndarray | None  # (items, some people): who answered what, if much is missing

    @classmethod
    def of(cls, items: tuple[Item, ...], runner: Runner) -> "Correlations":
        check_limit("items to explore", len(items), MAX_ITEMS_TO_EXPLORE, "Choose fewer items.")
        tallies = runner.totals.tallies(items, 1.0)
        scores = [_normal_scores(tally.counts) for tally in tallies]
        reliabilities = np.array(
            [
                np.average(own**2, weights=tally.counts) if item.used else 1.0
                for item, own, tally in zip(items, scores, tallies, strict=True)
            ]
        )
        total, sums, squares, products, squared_weights = runner.total(
            _pair_sums, items, scores, tallies
        )
        with np.errstate(all="ignore"):
            n = total if runner.frequency_weights else np.nan_to_num(total**2 / squared_weights)
            spread = squares - sums**2 / total
            spread[(spread < 1e-9 * total) | (n < _FEWEST_PEOPLE - 1e-6)] = np.nan
            pearson = (products - sums * sums.T / total) / np.sqrt(spread * spread.T)
            shrinkage = np.sqrt(np.outer(reliabilities, reliabilities))
            values = np.clip(pearson / shrinkage, -_LARGEST, _LARGEST)
            errors = (1 - pearson**2) / shrinkage

        is_beyond = np.zeros(values.shape)
        few = np.flatnonzero([0 < len(item.used) <= _MOST_TABULATED for item in items])
        if len(few) > 1:
            width = max(len(items[j].used) for j in few)
            tables = runner.total(_tables, few, width)
            pairs = np.argwhere(np.triu(np.isfinite(values[np.ix_(few, few)]), 1))
            for part in chunks(len(pairs), width**2 * len(_POINTS)):
                first, second = pairs[part].T
                j, k = few[first], few[second]
                own = tables[first, :, second] * (n[j, k] / total[j, k])[:, None, None]
                own, is_beyond[j, k] = _with_both_orders(own)
                found = _polychoric(own, values[j, k])
                values[j, k], errors[j, k] = values[k, j], errors[k, j] = found
        is_beyond += is_beyond.T
        # A nearly empty cell has little information, but an estimate cannot stray far from it.
        errors = np.minimum(errors, 1 / shrinkage)
        errors = np.where(np.isnan(values), 0.0, errors / np.sqrt(np.maximum(n, 1)))
        np.fill_diagonal(values, 1.0)
        np.fill_diagonal(errors, 0.0)
        answered = None
        if total.mean() < _NEARLY_COMPLETE * runner.totals.total_weight:
            patterns, weights = map(np.concatenate, zip(*runner.total(_answered), strict=True))
            patterns, _ = _evenly(patterns, weights, min(runner.n, _MOST_PATTERNS))
            answered = np.unpackbits(patterns, axis=1, count=len(items)).T.astype(float)
        return cls(values, is_beyond, errors, reliabilities, n, answered)

    def completed(self, implied: np.ndarray) -> np.ndarray:
        """The values, with a model's wherever the answers leave room for those.

        A bound is itself an estimate, and gives way by one standard error.
        """
        nearest = self.values - self.is_beyond * self.errors
        is_open = np.isnan(nearest) | ((implied - nearest) * self.is_beyond > 0)
        return np.where(is_open, implied, nearest)


def _thresholds(counts: np.ndarray) -> np.ndarray:
    """Along the last axis, with both ends."""
    below = np.insert(counts.cumsum(axis=-1), 0, 0.0, axis=-1)
    return np.clip(ndtri(below / below[..., -1:]), -_FARTHEST, _FARTHEST)


def _normal_scores(counts: np.ndarray) -> np.ndarray:
    """The mean of a standard normal response within each category."""
    heights = np.exp(-(_thresholds(counts) ** 2) / 2) / np.sqrt(2 * np.pi)
    return -np.diff(heights) * counts.sum() / np.where(counts > 0, counts, np.inf)


def _pair_sums(
    block: Block, items: tuple[Item, ...], scores: list[np.ndarray], tallies: list[Tally]
) -> np.ndarray:
    table, values, _ = block.answers.dense()
    rows, measured = block.rows, iter(values.T)
    answers = [
        own[codes] if item.used else (next(measured) - tally.mean) / np.sqrt(tally.variance)
        for item, own, tally, codes in zip(items, scores, tallies, table.T, strict=True)
    ]
    seen = (table.T >= 0) * 1.0
    sums = pair_sums(np.where(seen, answers, 0.0), seen, rows.weights)
    return np.array([*sums, (seen * rows.weights**2) @ seen.T])


def _tables(block: Block, items: np.ndarray, width: int) -> np.ndarray:
    """The weight of each pair of answers: (items, categories, items, categories)."""
    chosen = block.answers.dense().codes[:, items, None] == np.arange(width)
    rooted = chosen.reshape(len(chosen), -1) * np.sqrt(block.rows.weights)[:, None]
    return (rooted.T @ rooted).reshape(2 * chosen.shape[1:])


def _answered(block: Block) -> list[tuple[np.ndarray, np.ndarray]]:
    """Which items some people answered, as bits, and the weight that each stands for."""
    patterns, weights = np.packbits(block.answers.dense().codes >= 0, axis=1), block.rows.weights
    is_few = len(weights) <= _MOST_PATTERNS
    return [(patterns, weights) if is_few else _evenly(patterns, weights, _MOST_PATTERNS)]


def _evenly(patterns: np.ndarray, weights: np.ndarray, n: float) -> tuple[np.ndarray, np.ndarray]:
    """A systematic sample of the sorted patterns, which the order of the rows does not change."""
    order, step = np.lexsort(patterns.T), weights.sum() / int(n)
    chosen = np.searchsorted(weights[order].cumsum(), step * (np.arange(int(n)) + 0.5))
    return patterns[order[chosen]], np.full(int(n), step)


def _polychoric(tables: np.ndarray, start: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Olsson's two-step estimates by Fisher scoring, and their errors for one person."""
    shares = tables / tables.sum(axis=(1, 2), keepdims=True)
    across, down = _thresholds(shares.sum(axis=2)), _thresholds(shares.sum(axis=1))
    values, information = np.clip(start, -0.9, 0.9), np.ones(len(start))
    going = np.arange(len(start))
    for _ in range(30):
        cells, slopes = _cells(across[going, :, None], down[going, None], values[going])
        scores = slopes / np.maximum(cells, 1e-10)
        information[going] = (scores * slopes).sum(axis=(1, 2)) + 1e-9
        step = (scores * shares[going]).sum(axis=(1, 2)) / information[going]
        room = (1 - np.abs(values[going])) / 2
        values[going] = np.clip(values[going] + np.clip(step, -room, room), -_LARGEST, _LARGEST)
        if not len(going := going[np.abs(step) > 1e-5]):
            break
    return values, information**-0.5


def _with_both_orders(tables: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Half a person for the empty corner of each table whose likelihood rises all the way to ±1.

    The second result is that end, or 0.
    """
    ends = 1 * _has_crossing(tables) - _has_crossing(tables[:, ::-1])
    for table, end in ((tables[k], ends[k]) for k in np.flatnonzero(ends)):
        rows, columns = (np.flatnonzero(table.sum(axis=axis)) for axis in (1, 0))
        table[rows[0], columns[-1 if end > 0 else 0]] += 0.5
    return tables, ends


def _has_crossing(tables: np.ndarray) -> np.ndarray:
    """Whether one person is higher than another on both items."""
    lower = tables.cumsum(axis=1).cumsum(axis=2)
    return (tables[:, 1:, 1:] * lower[:, :-1, :-1]).any(axis=(1, 2))


def _cells(h: np.ndarray, k: np.ndarray, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Bivariate normal probabilities between the thresholds, and their slopes in the correlation.

    The distribution function is the integral of the density over the correlation (Plackett, 1954).
    """
    angle = np.arcsin(values)[:, None, None]
    h_in, k_in = h[:, 1:-1], k[..., 1:-1]
    squares, product = (h_in**2 + k_in**2) / 2, h_in * k_in

    def height(at: np.ndarray) -> np.ndarray:
        return np.exp((product * np.sin(at) - squares) / np.cos(at) ** 2) / (2 * np.pi)

    corners = np.zeros((2, len(h), h.shape[1], k.shape[2]))
    corners[0] = ndtr(h) * ndtr(k)
    heights = height(np.multiply.outer((_POINTS + 1) / 2, angle))
    corners[0, :, 1:-1, 1:-1] += angle / 2 * np.tensordot(_WEIGHTS, heights, 1)
    corners[1, :, 1:-1, 1:-1] = height(angle) / np.cos(angle)
    cells, slopes = np.diff(np.diff(corners, axis=2), axis=3)
    return cells, slopes
