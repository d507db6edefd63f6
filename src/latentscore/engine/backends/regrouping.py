"""Brings each group's rows into one dask partition, and their results back.

A group's *home* is the first partition that holds it. Only rows that lie elsewhere travel.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from dask import delayed

from latentscore.data import Sample
from latentscore.data.coded import joined
from latentscore.data.groups import Groups

_ROW_BITS = 40


class Regrouping:
    def __init__(self, numbers: Sequence[np.ndarray]) -> None:
        """`numbers` are each partition's distinct groups."""
        owners = np.repeat(range(len(numbers)), list(map(len, numbers)))
        _, first, which = np.unique(np.concatenate(numbers), return_index=True, return_inverse=True)
        away = pd.DataFrame({"at": owners, "home": owners[first][which]}, np.concatenate(numbers))
        away = away[away["at"] != away["home"]]
        moves: Any = away.groupby(["at", "home"])
        self._moves = {(int(at), int(home)): own.index.to_numpy() for (at, home), own in moves}

    @property
    def is_needed(self) -> bool:
        return bool(self._moves)

    def at_home(self, samples: list[Any]) -> list[Any]:
        """From delayed samples to such as hold whole groups: first their own rows, then guests."""
        parts = [[delayed(_rows)(s, self._leaving(p), True)] for p, s in enumerate(samples)]
        for (at, home), numbers in self._moves.items():
            parts[home].append(delayed(_rows)(samples[at], numbers, False))
        return [delayed(_joined)(*own) for own in parts]

    def per_person(self, samples: list[Any], function: Callable[[Sample], Any]) -> list[Any]:
        """Delayed frames of `function`, with the rows of the original partitions."""
        marked = [delayed(_marked)(sample, p) for p, sample in enumerate(samples)]
        results = [delayed(function)(sample) for sample in self.at_home(marked)]
        parts: list[list[Any]] = [[] for _ in samples]
        for at, home in [*((p, p) for p in range(len(samples))), *self._moves]:
            parts[at].append(delayed(_from_partition)(results[home], at))
        return [delayed(_restored)(s, *own) for s, own in zip(samples, parts, strict=True)]

    def _leaving(self, partition: int) -> np.ndarray:
        numbers = [own for (at, _), own in self._moves.items() if at == partition]
        return np.concatenate([np.zeros(0, np.int64), *numbers])


def _marked(sample: Sample, partition: int) -> Sample:
    """With an index that says where each row came from."""
    return replace(sample, index=pd.Index(np.arange(len(sample.index)) + (partition << _ROW_BITS)))


def _from_partition(frame: pd.DataFrame, partition: int) -> pd.DataFrame:
    return frame[frame.index.to_numpy() >> _ROW_BITS == partition]


def _restored(sample: Sample, *frames: pd.DataFrame) -> pd.DataFrame:
    return pd.concat(frames).sort_index().set_axis(sample.index)


def _rows(sample: Sample, numbers: np.ndarray, of_others: bool) -> Sample:
    """The rows of these groups, or of all others."""
    assert sample.groups is not None
    keep = np.isin(sample.groups.numbers, numbers, invert=of_others)
    parts = {name: part[keep] for name, part in _arrays(sample).items()}
    groups = Groups._make(part[keep] for part in sample.groups)
    answers = sample.answers.take(np.flatnonzero(keep))
    return replace(sample, index=sample.index[keep], answers=answers, groups=groups, **parts)


def _joined(*samples: Sample) -> Sample:
    first = samples[0]
    parts = {name: np.concatenate([getattr(s, name) for s in samples]) for name in _arrays(first)}
    numbers, labels, columns = zip(*(s.groups for s in samples if s.groups), strict=True)
    groups = Groups(np.concatenate(numbers), pd.concat(labels), pd.concat(columns))
    index, answers = (
        first.index.append([s.index for s in samples[1:]]),
        [s.answers for s in samples],
    )
    return replace(first, index=index, answers=joined(answers), groups=groups, **parts)


def _arrays(sample: Sample) -> dict[str, Any]:
    return {name: part for name, part in vars(sample).items() if isinstance(part, np.ndarray)}
