"""Rows that live on a dask cluster. Imported only when the data are dask collections.

The workers hold one copy of the rows, as coded blocks, and only while a runner lives. All that
they hold comes from tasks, never from `scatter`, so dask can rebuild what a lost worker had.
"""

import operator
import pickle
import uuid
import zlib
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property, lru_cache, partial, reduce
from typing import Any

import cloudpickle
import dask
import dask.array as da
import dask.dataframe as dd
import distributed
import numpy as np
import pandas as pd

from latentscore.data import ReadOptions, Sample, Schema, Table, as_table, learn_schema
from latentscore.data.groups import Groups
from latentscore.data.tables.long import LazyLongAnswers
from latentscore.engine.answer_keys import AnswerKeys
from latentscore.engine.backends.datasets import Dataset, UserData, with_clusters_as_groups
from latentscore.engine.backends.long_partitions import by_person
from latentscore.engine.backends.regrouping import Regrouping
from latentscore.engine.backends.runner import Runner, Sum, fitting_blocks
from latentscore.engine.backends.threads import serial_blas
from latentscore.engine.blocks import Block
from latentscore.engine.totals import Totals
from latentscore.exceptions import InputError, warnings_sent_to
from latentscore.model import Model

_FAN_IN = 8  # sums that one task adds, and the most that reach the client


class Partitions:
    """The arguments of a call, as collections whose partitions hold the same people."""

    def __init__(self, data: UserData) -> None:
        X = data.X
        self._read: Callable[..., Table] = as_table
        if isinstance(X, LazyLongAnswers):
            self._data, self._read = by_person(data)
            return
        if not isinstance(X, dd.DataFrame):
            raise InputError(
                "X must be a dask DataFrame when any argument is a dask collection, but its type "
                f"is {type(X).__name__}. Convert X, or call .compute() on the dask arguments."
            )
        others = zip(data._fields[1:], data[1:], strict=True)
        self._data = UserData(X, *(_beside(X, name, value) for name, value in others))

    def __getstate__(self) -> dict[str, Any]:
        # Left packed until it is needed, so that a pickled model loads where the files are absent.
        packed = vars(self).get("_packed") or cloudpickle.dumps(self._data)
        return {"_packed": packed, "_read": self._read}

    @cached_property
    def _data(self) -> UserData:
        return pickle.loads(vars(self)["_packed"])

    def submit(self, function: Callable[[Table], Any]) -> list[distributed.Future]:
        """Start `function` on each partition's table, which is let go afterwards."""
        return _client().compute(self.delayed(function))

    def delayed(self, function: Callable[[Table], Any]) -> list[Any]:
        call, n = _pack((self._read, function)), self._data.X.npartitions
        # dask's full optimiser may merge small files in one collection and not in another.
        columns = [
            part.simplify().to_delayed(optimize_graph=False) if _is_frame(part) else [part] * n
            for part in self._data
        ]
        read = dask.delayed(_on_table, pure=False)
        return [
            read(call, *parts, dask_key_name=key)
            for key, parts in zip(_keys("read", n), zip(*columns, strict=True), strict=True)
        ]

    def gather(self, function: Callable[[Table], Any]) -> list[Any]:
        return _client().gather(self.submit(function))

    def lazily(self, function: Callable[[Table], pd.DataFrame], meta: pd.DataFrame) -> Any:
        return dd.map_partitions(
            partial(_on_table, _pack((self._read, function))),
            *self._data,
            meta=meta,
            align_dataframes=False,
            enforce_metadata=False,
            token="latentscore-score",
        )

    def frame_of(self, parts: list[Any], meta: pd.DataFrame) -> Any:
        """Delayed frames with the partitions' rows, as one."""
        X = self._data.X
        divisions = X.divisions if X.known_divisions else None
        # With verify_meta=False, dask loses the parts when the frame becomes an array.
        return dd.from_delayed(parts, meta, divisions)

    def empty_table(self) -> Table:
        return self._read(*(part._meta if _is_frame(part) else part for part in self._data))


class OnCluster(Dataset):
    """A recipe for the coded rows: each use reads the partitions again."""

    def __init__(self, partitions: Partitions, schema: Schema, by_cluster: bool = False) -> None:
        self._partitions, self._schema, self._by_cluster = partitions, schema, by_cluster
        self._encode = partial(_encoded, schema, by_cluster)
        self._empty = empty = self._encode(partitions.empty_table())
        self.weighted, self.clustered = empty.weights is not None, empty.clusters is not None
        self._first_totals: Totals | None = None

    def runner(self, model: Model, frequency_weights: bool, n_jobs: int | None) -> Runner:
        blocks = self._submit(partial(_coded_blocks, AnswerKeys.of(model), self._by_cluster))
        runner = ClusterRunner(blocks, frequency_weights, n_jobs)
        first = self._first_totals = self._first_totals or runner.totals
        if not _same_rows(first, runner.totals):
            raise InputError(
                "The dask DataFrame no longer gives the rows that were fitted, so its files have "
                "changed. Restore them, or fit again."
            )
        return runner

    def per_person(self, function: Callable[[Sample], pd.DataFrame]) -> pd.DataFrame:
        # Someone with no answers shows the widest types: a class number is then a float.
        meta = function(_with_no_answers(self._empty)).iloc[:0].set_axis(self._empty.index)
        typed, partitions = partial(_typed, function, meta), self._partitions
        if self._regrouping is None:
            return partitions.lazily(partial(_after, self._encode, typed), meta)
        samples = partitions.delayed(self._encode)
        return partitions.frame_of(self._regrouping.per_person(samples, _Packed(typed)), meta)

    def per_group(self, function: Callable[[Sample], pd.DataFrame]) -> pd.DataFrame:
        frames = _client().gather(self._submit(function))
        return pd.concat([frame for frame in frames if len(frame)] or frames)

    def grouped_by_cluster(self) -> Dataset:
        return OnCluster(self._partitions, self._schema, by_cluster=True)

    def _submit(self, function: Callable[[Sample], Any]) -> list[distributed.Future]:
        """Start `function` on samples that each hold whole groups."""
        if self._regrouping is None:
            return self._partitions.submit(partial(_after, self._encode, function))
        samples = self._regrouping.at_home(self._partitions.delayed(self._encode))
        return _client().compute(list(map(dask.delayed(_Packed(function), pure=False), samples)))

    @cached_property
    def _regrouping(self) -> Regrouping | None:
        """None if no group spans partitions."""
        if self._empty.groups is None:
            return None
        found = Regrouping(self._partitions.gather(partial(_after, self._encode, _group_numbers)))
        return found if found.is_needed else None


class ClusterRunner(Runner):
    """Blocks in the workers' memory. One task sums all the blocks of a partition."""

    def __init__(
        self, partitions: list[distributed.Future], frequency_weights: bool, n_jobs: int | None
    ) -> None:
        super().__init__(frequency_weights, n_jobs)
        self._client = _client()  # other threads call `total`, and may have another default
        sizes = self._client.gather(self._map("count", len, partitions))
        self._partitions = [part for part, size in zip(partitions, sizes, strict=True) if size]
        if not self._partitions:
            raise InputError("The dask DataFrame has no rows with answers. Check its files.")

    def total(self, function: Callable[..., Sum], *arguments: Any) -> Sum:
        # Each task carries the call. As a task of its own, it would draw blocks to its worker.
        call = _pack((function, arguments))
        sums = self._map("sum", partial(_sum_over_blocks, call), self._partitions)
        while len(sums) > _FAN_IN:
            groups = [sums[first : first + _FAN_IN] for first in range(0, len(sums), _FAN_IN)]
            sums = self._map("add", _add, groups)
        return _add(self._client.gather(sums))

    def _map(self, name: str, function: Callable[..., Any], inputs: list[Any]) -> list[Any]:
        return self._client.map(function, inputs, key=_keys(name, len(inputs)))


@dataclass(frozen=True)
class _Blocks:
    """One partition's blocks. dask goes by their size when it places tasks and spills to disk."""

    blocks: list[Block]

    def __len__(self) -> int:
        return len(self.blocks)

    def __repr__(self) -> str:
        return f"<{len(self)} blocks>"  # dask logs the arguments of a failed task

    def __sizeof__(self) -> int:
        parts = ((*b.rows[:-1], *b.rows.lists, b.positions, b.survey) for b in self.blocks)
        return sum(array.nbytes for own in parts for array in own if array is not None)


def learn(data: UserData, options: ReadOptions) -> tuple[Schema, Dataset]:
    partitions = Partitions(data)
    schema = learn_schema(partitions.gather, options, partitions.empty_table())
    return schema, OnCluster(partitions, schema)


def encode(data: UserData, schema: Schema) -> Dataset:
    return OnCluster(Partitions(data), schema)


def _client() -> distributed.Client:
    try:
        return distributed.get_client()
    except ValueError:
        raise InputError(
            "The data are a dask DataFrame, but no dask client is running. Start one with "
            "dask.distributed.Client(), or pass X.compute() if the rows fit in memory."
        ) from None


def _is_frame(part: Any) -> bool:
    return isinstance(part, dd.DataFrame | dd.Series)


def _beside(X: dd.DataFrame, name: str, value: Any) -> Any:
    """Covariates, weights or clusters in a form that goes with each partition of `X`."""
    parts = value if isinstance(value, list | tuple | pd.Index) else [value]
    is_names = name != "covariates" and all(isinstance(part, str) for part in parts)
    if value is None or is_names or name == "replicate_scale":
        return value
    if not _is_frame(value) and (name == "covariates" or not isinstance(value, da.Array)):
        kind = "DataFrame" if name == "covariates" else "Series or a column's name"
        raise InputError(
            f"X is a dask DataFrame, so {name} must be a dask {kind}, but its type is "
            f"{type(value).__name__}. Keep all the columns in one dask DataFrame, and select them."
        )
    if value.npartitions != X.npartitions:
        raise InputError(
            f"X has {X.npartitions} partitions and {name} has {value.npartitions}, so their rows "
            "cannot be matched. Select both from one dask DataFrame, without .values or .persist()."
        )
    return value if _is_frame(value) else dd.from_dask_array(value, index=X.index)


def _same_rows(one: Totals, other: Totals) -> bool:
    return one.n_rows == other.n_rows and all(
        np.allclose(getattr(one, sums), getattr(other, sums), 1e-9, 1e-9 * one.total_weight)
        for sums in ("answer_counts", "value_sums", "design_products")
    )


def _with_no_answers(empty: Sample) -> Sample:
    return Sample(
        index=pd.RangeIndex(1),
        answers=empty.answers.listed()._replace(starts=np.zeros(2, np.int64)).dense(),
        design=np.zeros((1, empty.design.shape[1])),
        weights=None,
        clusters=None,
        valid=np.zeros(1, np.bool_),
        groups=empty.groups and Groups.numbered(np.zeros(1, np.int64)),
    )


def _keys(name: str, n: int) -> list[Any]:
    group = f"latentscore-{name}-{uuid.uuid4().hex}"
    return [(group, k) for k in range(n)]


def _pack(call: Any) -> bytes:
    """Serialised once, and opaque to dask, which would search it for keys in every task."""
    return zlib.compress(cloudpickle.dumps(call), 1)


# What follows runs on the workers.


@lru_cache(maxsize=4)
def _unpack(call: bytes) -> Any:
    return pickle.loads(zlib.decompress(call))


def _on_table(call: bytes, *parts: Any) -> Any:
    with warnings_sent_to(distributed.warn):
        read, function = _unpack(call)
        return function(read(*parts))


class _Packed:
    """A function of a sample, which is serialised once and sends its warnings to the client."""

    def __init__(self, function: Callable[[Sample], Any]) -> None:
        self._call = _pack(function)

    def __call__(self, sample: Sample) -> Any:
        with warnings_sent_to(distributed.warn):
            return _unpack(self._call)(sample)


def _encoded(schema: Schema, by_cluster: bool, table: Table) -> Sample:
    sample = schema.encode(table)
    return with_clusters_as_groups(sample) if by_cluster else sample


def _after(
    encode: Callable[[Table], Sample], function: Callable[[Sample], Any], table: Table
) -> Any:
    return function(encode(table))


def _group_numbers(sample: Sample) -> np.ndarray:
    assert sample.groups is not None
    return np.unique(sample.groups.numbers)


def _coded_blocks(answer_keys: AnswerKeys, by_cluster: bool, sample: Sample) -> _Blocks:
    # A cluster's weight is known only once its rows have come together.
    sample = with_clusters_as_groups(sample) if by_cluster else sample
    return _Blocks(fitting_blocks(sample, answer_keys, n_jobs=1))


def _typed(
    function: Callable[[Sample], pd.DataFrame], meta: pd.DataFrame, sample: Sample
) -> pd.DataFrame:
    return function(sample).astype(meta.dtypes)


def _sum_over_blocks(call: bytes, partition: _Blocks) -> Any:
    function, arguments = _unpack(call)
    with warnings_sent_to(distributed.warn), serial_blas():
        return _add(function(block, *arguments) for block in partition.blocks)


def _add(sums: Iterable[Sum]) -> Sum:
    return reduce(operator.add, sums)
