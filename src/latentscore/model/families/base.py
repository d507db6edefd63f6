"""What an item family must say about itself."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from enum import IntEnum
from functools import lru_cache
from itertools import compress
from typing import ClassVar, NamedTuple

import numpy as np

from latentscore.model.families.curves import CategoricalCurve, Curve
from latentscore.model.families.form import Form
from latentscore.model.families.own import OwnParameter
from latentscore.model.parameters import option_position

LOGISTIC_SD = 1.702  # of the normal curve that is nearest to the logistic one


class Density(IntEnum):
    """Which compiled density evaluates an item."""

    CATEGORICAL = 0
    NORMAL = 1
    POISSON = 2
    NEGATIVE_BINOMIAL = 3


class Tally(NamedTuple):
    """The weighted answers to one item."""

    counts: np.ndarray
    mean: float
    variance: float


class Item(NamedTuple):
    """The structure of one item; its values are in the parameter table."""

    family: "Family"
    dimensions: tuple[int, ...]
    used: tuple[bool, ...] = ()  # by category; empty for numeric items
    weights: tuple[tuple[float, ...], ...] | None = None  # by dimension; default 0, 1, 2, ...
    right: tuple[int, ...] = ()  # among unordered options, if there is a key
    distances: tuple[int, ...] = ()  # of a tree's categories, from the middle of the rating scale

    @property
    def form(self) -> Form:
        return _cached_form(self)

    @property
    def points(self) -> tuple[int, ...]:
        """What each category counts in a sum score, and in an answer's mean and variance."""
        return tuple(int(k in self.right) if self.right else k for k in range(len(self.used)))

    @property
    def option_positions(self) -> list[int]:
        """In the parameter table, of the loadings that belong to single intercepts."""
        return [option_position(k, d) for k in self.form.free_slopes for d in self.dimensions]

    @property
    def traits(self) -> tuple[int, ...]:
        """The dimensions that score the categories in order; the others are response styles."""
        if self.family.has_nodes:
            return tuple(compress(self.dimensions, self.form.shift @ self.form.scoring))
        if self.weights is None:
            return self.dimensions
        in_order = tuple(range(len(self.used)))
        return tuple(d for d, w in zip(self.dimensions, self.weights, strict=True) if w == in_order)


@lru_cache(maxsize=4096)
def _cached_form(item: Item) -> Form:
    return item.family.form(item)


@dataclass(frozen=True)
class Family(ABC):
    """An item type. A categorical one needs only `form` and `starting_intercepts`."""

    name: str
    free_loadings: bool = True
    max_categories: int | None = None

    answer_kind: ClassVar[str] = "ordinal"
    density: ClassVar[Density] = Density.CATEGORICAL
    curve: ClassVar[type[Curve]] = CategoricalCurve
    own: ClassVar[
        tuple[OwnParameter, ...]
    ] = ()  # the last terms of its `Form`, or a count's spread
    has_residual_variance: ClassVar[bool] = False
    allows_threshold_dif: ClassVar[bool] = False
    allows_weights: ClassVar[bool] = False  # whether `form` reads `Item.weights`
    has_nodes: ClassVar[bool] = False  # whether it reads `Item.distances`; see tree.py

    @property
    def is_ordered(self) -> bool:
        return self.answer_kind != "nominal"

    @abstractmethod
    def form(self, item: Item) -> Form:
        """Describe the item in predictors."""

    @abstractmethod
    def starting_intercepts(self, item: Item, tally: Tally) -> np.ndarray:
        """Intercepts that roughly reproduce the answers' margins."""

    def thresholds(self, item: Item, intercepts: np.ndarray) -> np.ndarray:
        """Values of loading × θ at which the textbook form places the item's steps."""
        return -intercepts

    def intercepts(self, item: Item, thresholds: np.ndarray) -> np.ndarray:
        """The inverse of `thresholds`."""
        return -thresholds

    def usual_loading(self, tally: Tally) -> float:
        """The size of a usual loading."""
        return 1.0
