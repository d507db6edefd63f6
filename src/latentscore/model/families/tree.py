"""Böckenholt's response tree: a rating as a series of binary decisions."""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from latentscore.model.families.base import Family, Item, Tally
from latentscore.model.families.form import Answer, Form

MIDPOINT, DIRECTION, EXTREMITY = "midpoint", "direction", "extremity"
STYLE_OF_NODE = {MIDPOINT: "mrs", EXTREMITY: "ers"}


class Node(NamedTuple):
    """A decision, with a flag for each category."""

    name: str
    is_reached: np.ndarray
    is_taken: np.ndarray

    @property
    def style(self) -> str | None:
        return STYLE_OF_NODE.get(self.name.partition("_")[0])


def distances(n_categories: int) -> np.ndarray:
    """Steps from the middle of a scale: −2 to 2 for five categories, and no 0 for four."""
    apart = np.arange(n_categories) - (n_categories - 1) / 2
    return (np.sign(apart) * np.ceil(abs(apart))).astype(int)


def nodes_of(item: Item) -> list[Node]:
    """The decisions that the used categories show both outcomes of."""
    distance, used = np.array(item.distances), np.array(item.used)
    size, everyone = abs(distance), np.ones(len(used), bool)
    nodes = [Node(MIDPOINT, everyone, size == 0), Node(DIRECTION, size > 0, distance > 0)]
    levels = np.unique(size[used & (size > 0)]).tolist()
    for low, high in pairwise(levels):
        name = EXTREMITY if high == 2 else f"{EXTREMITY}_{high - 1}"
        nodes.append(Node(name, size >= low, size >= high))
    return [node for node in nodes if len(set(node.is_taken[used & node.is_reached])) == 2]


def styles_of(item: Item) -> list[str]:
    return list(dict.fromkeys(node.style for node in nodes_of(item) if node.style))


def reachable(n_categories: int, chosen: Sequence[int]) -> list[int]:
    """The places on a scale to which a tree gives a chance, if people chose these."""
    distance = distances(n_categories)
    seen = distance[list(chosen)]
    has_path = np.isin(np.sign(distance), np.sign(seen)) & np.isin(abs(distance), abs(seen))
    return np.flatnonzero(has_path).tolist()


class Tree(Family):
    """Each node is a binary part: logit P(taken | reached) = intercept + loading × its dimension.

    An item's dimensions are its traits, which decide the direction, and then its styles. Beyond
    five categories, extremity is a run of steps outwards that share a loading.
    """

    has_nodes = True

    def form(self, item: Item) -> Form:
        nodes, styles = nodes_of(item), styles_of(item)
        owners = [*[None] * (len(item.dimensions) - len(styles)), *styles]
        answers = [
            Answer(
                tuple(p for p, node in enumerate(nodes) if node.is_reached[k]),
                tuple((p, 1.0) for p, node in enumerate(nodes) if node.is_taken[k]),
            )
            for k in range(len(item.used))
        ]
        return Form(
            scoring=np.array([[node.style == owner for owner in owners] for node in nodes], float),
            shift=np.array([node.style is None for node in nodes], float),
            categories=tuple(int(np.flatnonzero(node.is_taken)[-1]) for node in nodes),
            parts=tuple(range(p, p + 1) for p in range(len(nodes))),
            answers=tuple(answers),
            nodes=tuple(node.name for node in nodes),
        )

    def starting_intercepts(self, item: Item, tally: Tally) -> np.ndarray:
        counts = [
            [
                tally.counts[node.is_reached & side].sum() + 0.5
                for side in (node.is_taken, ~node.is_taken)
            ]
            for node in nodes_of(item)
        ]
        return 1.2 * np.log(np.divide(*np.transpose(counts)))
