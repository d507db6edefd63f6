"""Whether a model's structure lets any data tell its parameters apart.

Items show θ through their covariances, slopes × covariance × slopes′. The loadings and θ's
covariance are identified if the Jacobian of those has full rank at generic values.
"""

import math
from collections import Counter
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from latentscore.data.messages import listed, shown
from latentscore.exceptions import NotIdentifiedError
from latentscore.model import Item, Kind, Model, Row, Status
from latentscore.model.bifactor import general_factor
from latentscore.model.memory import remembered

NEGLIGIBLE = 1e-11
"""A share of a variable's variation."""


class _Indicator(NamedTuple):
    item: Item
    loadings: tuple[float | Row, ...]  # each one's fixed value, or the free row that holds it
    is_anchor: bool  # with known intercepts, its own answers show θ's variance


def check_structure(model: Model) -> None:
    if model.n_random_effects and len(model.items) > 1:
        return  # an item also covaries with itself, across the rows of a group
    if involved := remembered(undetermined_dimensions, model):
        raise NotIdentifiedError(_cause(model, involved))
    table = model.table
    if all(item.used for item in model.items) and not table.column.any():
        n_patterns = math.prod(sum(item.used) for item in model.items[:64])
        if table.n_free >= n_patterns:
            raise NotIdentifiedError(
                f"The model is not identified: it has {table.n_free} parameters, and too few items "
                f"for them ({n_patterns} patterns of answers). Add items, or use fewer classes or "
                "dimensions."
            )


def undetermined_dimensions(model: Model) -> tuple[int, ...]:
    table, size, skipped = model.table, len(model.dimensions), _groups_like_others(model)
    variances = [Row(Kind.LOG_VARIANCE, position=d) for d in range(size)]
    correlations = [Row(Kind.CORRELATION, position=k) for k in range(len(model.pairs))]
    free = {table.rows[n] for n in table.of_item(-1) if table.status[n] == int(Status.FREE)}
    free -= {variances[d] for d in skipped}
    latent = tuple(row if row in free else model.value(row) for row in variances + correlations)
    return _undetermined(_indicators(model, skipped), latent, size)


def _groups_like_others(model: Model) -> set[int]:
    """A bifactor model's groups past the first few of each size, which would only add work."""
    if (general := general_factor(model)) is None or model.table.leaders:
        return set()
    seen, skipped = Counter[int](), set()
    for d, n_items in enumerate(model.measures().sum(axis=0).clip(max=_enough_alike(2)).tolist()):
        seen[n_items] += d != general
        if d != general and seen[n_items] > _enough_alike(1):
            skipped.add(d)
    return skipped


def _enough_alike(n_dimensions: int) -> int:
    """More items of one kind add no rank."""
    return 2 * n_dimensions + 1


def in_null_space(products: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """Which variables take part in a linear dependence."""
    scale = np.sqrt(np.maximum(sizes, 1e-300))
    values, vectors = np.linalg.eigh(products / np.outer(scale, scale))
    return (vectors[:, values < NEGLIGIBLE] ** 2).sum(axis=1) > 1e-6


def _indicators(model: Model, skipped: set[int]) -> tuple[_Indicator, ...]:
    """A few items of each kind, and those whose parameters they share."""
    table, chosen, seen = model.table, set(), Counter[tuple]()
    is_fixed = table.has(Status.FIXED)
    anchors = set(table.item[is_fixed & table.is_baseline(Kind.INTERCEPT)].tolist())
    known = set(table.item[is_fixed & table.is_baseline(Kind.LOADING)].tolist())
    for j, item in enumerate(model.items):
        kind = (item.dimensions, item.weights, j in anchors, j in known, j in table.leaders)
        seen[kind] += 1
        if seen[kind] <= _enough_alike(len(item.traits) or 1) and skipped.isdisjoint(
            item.dimensions
        ):
            chosen |= {j, table.leaders.get(j, j)}

    def loading(row: Row) -> float | Row:
        row = table.ties[row][0][0] if row in table.ties else row
        return model.value(row) if is_fixed[table.number[row]] else row

    return tuple(
        _Indicator(
            item, tuple(loading(Row(Kind.LOADING, j, d)) for d in item.dimensions), j in anchors
        )
        for j in sorted(chosen)
        for item in [model.items[j]]
    )


@lru_cache(maxsize=256)
def _undetermined(
    indicators: tuple[_Indicator, ...], latent: tuple[float | Row, ...], size: int
) -> tuple[int, ...]:
    """The dimensions of the parameters in the Jacobian's null space."""
    parts = [*(part for each in indicators for part in each.loadings), *latent]
    free = list(dict.fromkeys(part for part in parts if isinstance(part, Row)))
    scorings = [np.linalg.qr(each.item.form.scoring, "r") for each in indicators]
    owner = np.repeat(range(len(indicators)), list(map(len, scorings)))
    is_anchor = np.array([each.is_anchor for each in indicators])[owner]
    is_seen = np.tril((owner[:, None] != owner) | is_anchor)
    high, low = np.tril_indices(size, -1)

    def covariances(x: np.ndarray) -> np.ndarray:
        def values(own: tuple[float | Row, ...]) -> np.ndarray:
            return np.array([x[free.index(p)] if isinstance(p, Row) else p for p in own], complex)

        slopes, root = np.zeros((len(owner), size), complex), np.diag(np.exp(values(latent[:size])))
        for k, (each, scoring) in enumerate(zip(indicators, scorings, strict=True)):
            slopes[np.ix_(owner == k, each.item.dimensions)] = scoring * values(each.loadings)
        unit = np.eye(size, dtype=complex)
        unit[high, low] = values(latent[size:]) / size
        root = slopes @ root @ (unit / np.sqrt((unit**2).sum(axis=1, keepdims=True)))
        return (root @ root.T)[is_seen]

    # An imaginary step gives derivatives without rounding error.
    generic = np.random.default_rng(0).uniform(0.5, 1.5, len(free))
    jacobian = np.array([covariances(generic + step).imag for step in 1e-20j * np.eye(len(free))])
    if not free:
        return ()
    products = jacobian @ jacobian.T
    involved = [free[k] for k in np.flatnonzero(in_null_space(products, np.diagonal(products)))]
    own = {row.position for row in involved if row.kind != Kind.CORRELATION}
    pairs = [row.position for row in involved if row.kind == Kind.CORRELATION]
    return tuple(sorted(own or {*low[pairs].tolist(), *high[pairs].tolist()}))


def _cause(model: Model, involved: tuple[int, ...]) -> str:
    counts, names = model.measures().sum(axis=0), listed(model.dimensions[d] for d in involved)
    fewest = min(involved, key=counts.__getitem__)
    if (general := general_factor(model)) is not None:
        groups = [d for d in involved if d != general] or involved
        return (
            f"The factors {listed(model.dimensions[d] for d in groups)} are not identified beside "
            f"{shown(model.dimensions[general])}. A group needs three items, or two with "
            "Bifactor(testlet=True). With only two groups one needs four, and a single group needs "
            "items outside it. Leave the items of a smaller group in no group."
        )
    if len(involved) == 1 or counts[fewest] < 2:
        return (
            f"{shown(model.dimensions[fewest])} is not identified: it has too few items whose "
            f"answers vary with it ({counts[fewest]} feature(s)). Add items."
        )
    products = np.zeros((len(counts),) * 2)
    for item in model.items:
        products[np.ix_(item.dimensions, item.dimensions)] += (
            item.form.scoring.T @ item.form.scoring
        )
    has_styles = any(item.traits != item.dimensions for item in model.items)
    if has_styles and in_null_space(products, np.diagonal(products)).any():
        return (
            f"The dimensions {names} are not identified: their weights are linearly dependent on "
            "these items and categories. Leave one out, or add items that tell them apart "
            "(reversed ones, for acquiescence)."
        )
    return (
        f"The dimensions {names} are not identified: they can be mixed with each other without "
        "changing any answer's chance. Give each more items that measure it alone, or hold their "
        "correlations at 0 with fixed."
    )
