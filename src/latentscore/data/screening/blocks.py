"""Which code of which item is how far from an end of its scale."""

from collections.abc import Container, Sequence
from typing import Any

import numpy as np

from latentscore.data.items.coding import ItemCoding
from latentscore.data.screening.rows import Rows, rising

_ITEMS_AT_ONCE = 150


class Block:
    """Ordinal items that are predicted from one another, with tables by item and code."""

    def __init__(
        self, items: Sequence[ItemCoding], columns: list[int], unstated: Container[Any]
    ) -> None:
        self.columns, own = columns, [items[j] for j in columns]
        self.tested = np.array([item.name in unstated for item in own])[:, None]
        shapes = [(rising(x), x.used[::-1] if x.reversed else x.used) for x in own]
        distinct = {shape: k for k, shape in enumerate(dict.fromkeys(shapes))}
        self.names = list(dict.fromkeys(label for labels, _ in distinct for label in labels))
        table = np.full((len(distinct), max(len(labels) for labels, _ in distinct)), -1)
        for row, (labels, given) in zip(table, distinct, strict=True):
            row[: len(labels)] = np.where(given, [self.names.index(x) for x in labels], -1)
        self.labels = table[[distinct[shape] for shape in shapes]]
        used = self.labels >= 0
        self.size = used.sum(axis=1, keepdims=True)
        upward = used.cumsum(axis=1)
        # 1 for the end itself, 2 for the step before it, and 0 for an unused code.
        self.rank = {-1: upward * used, 1: (self.size + 1 - upward) * used}

    def codes(self, rows: Rows) -> np.ndarray:
        codes = rows.with_rare_ends
        return codes if len(self.columns) == codes.shape[1] else codes.take(self.columns, axis=1)

    def visible(self, way: int, depth: int, inner: bool) -> np.ndarray:
        """The codes that are left without an end, or without both."""
        left = self.rank[way] > np.where(self.size < depth + 2, 0, depth)
        return left & (self.rank[-way] > (self.size > 2)) if inner else left

    def suspects(self, way: int, depth: int) -> np.ndarray:
        rank = self.rank[way]
        return (rank > 0) & (rank <= depth * (self.tested & (self.size >= depth + 2)))


def blocks_of(items: Sequence[ItemCoding], unstated: Container[Any]) -> list[Block]:
    """The blocks in which to weigh the ends of the `unstated` items, whose scale was not stated."""
    if not any(len(item.categories) > 2 and item.name in unstated for item in items):
        return []
    ordinal = [j for j, x in enumerate(items) if x.kind == "ordinal" and len(x.used) > 1]
    if len(ordinal) <= _ITEMS_AT_ONCE:
        return [Block(items, ordinal, unstated)]
    parts = np.array_split(ordinal, -(-len(ordinal) // _ITEMS_AT_ONCE))
    return [Block(items, part.tolist(), unstated) for part in parts]
