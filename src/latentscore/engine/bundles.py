"""A few neighbouring items as one, whose answers are all the ways to answer them.

Every pass sums each row's statistics, and credits its posterior to each answer. If the items are
the same for everyone, four binary answers then cost one look-up.
"""

from functools import lru_cache

import numpy as np

from latentscore.engine.kernels.arrays import Bundles

_MOST_WAYS = 81  # to answer a bundle, gaps included; more would outgrow the cache


def bundled(codes: np.ndarray, lengths: tuple[int, ...]) -> Bundles | None:
    """For one class, whose items have these numbers of answers, a gap included."""
    if len(codes) < sum(lengths) or not (plan := _plan(lengths)) or len(codes) < len(plan[2]):
        return None
    strides, first, members = plan
    return Bundles(((codes + np.float32(1)) @ strides).astype(codes.dtype), first, members)


def for_classes(bundles: Bundles, n_classes: int) -> Bundles:
    if n_classes == 1:
        return bundles
    codes, first, members = bundles
    n_answers, classes = first[0, 0], np.arange(n_classes)[:, None]
    first = first + (n_classes - 1) * n_answers + len(members) * classes
    members = (members + n_answers * classes[..., None]).reshape(-1, members.shape[1])
    return Bundles(codes, first, members)


@lru_cache(maxsize=32)
def _plan(lengths: tuple[int, ...]) -> tuple[np.ndarray, np.ndarray, np.ndarray] | None:
    """Each item's stride in its bundle's code, `first` and `members`; None if it saves little."""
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
    return strides, np.cumsum([gaps[-1], *n_ways[:-1]])[None], np.vstack(members)
