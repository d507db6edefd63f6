"""From the arguments of a call to coded rows, in memory or on a cluster."""

from latentscore.data import ReadOptions, Schema, as_table, read
from latentscore.engine.backends.datasets import Dataset, InMemory, UserData


def learn(data: UserData, options: ReadOptions) -> tuple[Schema, Dataset]:
    """Learn how to code the data, and code them."""
    if data.is_lazy:
        from latentscore.engine.backends import distributed

        return distributed.learn(data, options)
    schema, sample = read(as_table(*data), options)
    return schema, InMemory(sample)


def encode(data: UserData, schema: Schema) -> Dataset:
    if data.is_lazy:
        from latentscore.engine.backends import distributed

        return distributed.encode(data, schema)
    return InMemory(schema.encode(as_table(*data)))
