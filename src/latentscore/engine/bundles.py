"""A few neighbouring items as one, whose answers are all the ways to answer them.

Every pass sums each row's statistics, and credits its posterior to each answer. If the items are
the same for everyone, four binary answers then cost one look-up.
"""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from latentscore.engine.kernels.arrays import Bundles

_MOST_WAYS = 81  # to answer a bundle, gaps included; more would outgrow the cache


class Bundled(NamedTuple):
    codes: np.ndarray  # (rows, bundles)
    lengths: tuple[int, ...]  # each item's number of answers, a gap included

    @classmethod
    def of(cls, codes: np.ndarray, lengths: tuple[int, ...]) -> "Bundled | None":
        """None unless there are more rows than ways to answer the bundles."""
        if len(codes) < sum(lengths) or not (plan := _plan(lengths)) or len(codes) < len(plan[2]):
            return None
        return cls(((codes + np.float32(1)) @ plan[0]).astype(codes.dtype), lengths)

    def for_classes(self, n_classes: int) -> Bundles:
        return Bundles(self.codes, *_places(self.lengths, n_classes))


@lru_cache(maxsize=32)
def _places(lengths: tuple[int, ...], n_classes: int) -> tuple[np.ndarray, np.ndarray]:
    """`Bundles.first` and `members`. The bundles' rows come after all classes' answers."""
    _, starts, members = _plan(lengths)  # type: ignore[misc]
    n_answers, classes = sum(lengths), np.arange(n_classes)[:, None]
    first = n_classes * n_answers + len(members) * classes + starts
    members = (members + n_answers * classes[..., None]).reshape(-1, members.shape[1])
    return first, np.ascontiguousarray(members)  # another order would be compiled anew


@lru_cache(maxsize=32)
def _plan(lengths: tuple[int, ...]) -> tuple[np.ndarray, np.ndarray, np.ndarray] | None:
    """Items' strides, bundles' first ways, and each way's answers; None if it saves little."""
    runs: list[list[int]] = []
    n_ways: list[int] = []
    for j, length in enumerate(lengths):
        if not runs or n_ways[-1] * length > _MOST_WAYS:
            runs.append([])
            n_ways.append(1)
        runs[-1].append(j)
        n_ways[-1] *= length
    if max(n_ways) > _MOST_WAYS or 3 * len(runs) > 2 * len(lengths):
        return None
    gaps, width = np.cumsum([0, *lengths]), max(map(len, runs))
    strides, members = np.zeros((len(lengths), len(runs)), np.float32), []
    for number, run in enumerate(runs):
        sizes = [lengths[j] for j in run]
        strides[run, number] = n_ways[number] // np.cumprod(sizes)
        answers = np.indices(sizes).reshape(len(run), -1).T + gaps[run]
        members.append(np.pad(answers, [(0, 0), (0, width - len(run))]))  # answer 0 is a gap
    return strides, np.cumsum([0, *n_ways[:-1]]), np.vstack(members)
