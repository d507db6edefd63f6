"""Which effects the covariates of each item's respondents can tell apart."""

from collections.abc import Iterable
from functools import cache
from itertools import compress

import numpy as np
from scipy import sparse

from latentscore.data import Design, Schema
from latentscore.data.formula.expressions import Node
from latentscore.data.formula.factors import Factors
from latentscore.engine.backends.runner import Runner
from latentscore.engine.blocks import Block
from latentscore.fit.identification.rank import NEGLIGIBLE, in_null_space
from latentscore.model import Kind, Model, Row, Status

_NOBODY = 1e-10  # a share of the people
_MOST_PRODUCTS, _ITEMS_BETWEEN_LOOKS = 2**22, 100


class Overlap:
    """Which covariate values occur among the people who answered each item."""

    def __init__(self, runner: Runner, n_items: int) -> None:
        totals = runner.totals
        self._everyone = totals.design_products
        self._variation = totals.total_weight * np.diagonal(totals.design_covariance)
        incomplete = totals.incomplete_items()
        incomplete = incomplete if len(self._everyone) > 1 else incomplete[:0]
        # Very many items are looked at a share at a time, and only if a question needs them.
        self._step = max(_MOST_PRODUCTS // self._everyone.size, 1)
        self._shares = np.split(incomplete, range(self._step, len(incomplete), self._step))
        self._found = (
            {0: runner.total(_design_products, self._shares[0])} if len(incomplete) else {}
        )
        self._runner = runner if len(self._shares) > 1 else None
        self._kind_of_item = np.zeros(n_items, int)
        self._kind_of_item[incomplete] = 1 + np.arange(len(incomplete))
        self._left = cache(self._left_after)

    def _products(self, kind: int) -> np.ndarray:
        if not kind:
            return self._everyone
        share, place = divmod(kind - 1, self._step)
        if self._runner and share not in self._found:
            self._found[share] = self._runner.total(_design_products, self._shares[share])
        return self._found[share][place]

    def estimable(self, item: int, columns: Iterable[int]) -> tuple[int, ...]:
        """The columns that vary among the item's respondents, beyond the earlier ones."""
        return self._left(int(self._kind_of_item[item]), tuple(columns))[0]

    def raw_means(self, item: int, design: Design) -> np.ndarray:
        """Each column's mean among the item's respondents; for a level, its share of them."""
        sums = self._products(self._kind_of_item[item])[0]
        return sums / sums[0] * design.scale + design.centre

    def independent(self, columns: Iterable[int]) -> tuple[int, ...]:
        """The columns that vary among everyone, beyond the earlier ones."""
        return self._left(0, tuple(columns))[0]

    def unidentified_impact(self, model: Model) -> list[Row]:
        """Impact effects that DIF on every relevant item could mimic."""
        rows = [model.table.rows[number] for number in np.flatnonzero(model.table.column)]
        if not rows:
            return []
        dif: dict[tuple[int, int], set[int]] = {}
        for row in rows:
            dif.setdefault((row.kind, row.item), set()).add(row.column)
        found: list[Row] = []
        for kind, mimic in ((Kind.MEAN, Kind.INTERCEPT), (Kind.LOG_VARIANCE, Kind.LOADING)):
            for d in range(len(model.dimensions)):
                impact = [row for row in rows if row.kind == kind and row.position == d]
                if not impact:
                    continue
                members = [j for j, item in enumerate(model.items) if d in item.dimensions]
                # With fixed loadings, a group's own items show its variance.
                if kind == Kind.LOG_VARIANCE and _has_fixed_loading(model, members, d):
                    continue
                columns = [row.column for row in impact]
                cases = {
                    (
                        int(self._kind_of_item[j]),
                        tuple(sorted(dif.get((mimic, j), ()))),
                        _is_fixed(model, j, mimic),
                    )
                    for j in members
                }
                found += compress(impact, self._is_mimicked(sorted(cases), columns))
        return found

    def _is_mimicked(self, cases: list[tuple], columns: list[int]) -> np.ndarray:
        """More items can only tell more effects apart, so the first few often settle it."""
        left = np.zeros_like(self._everyone)
        for n, (kind, with_dif, is_fixed) in enumerate(cases, 1):
            left += self._products(kind) if is_fixed else self._left(kind, with_dif)[1]
            if n == len(cases) or not n % _ITEMS_BETWEEN_LOOKS:
                found = in_null_space(left[np.ix_(columns, columns)], self._variation[columns])
                if not found.any():
                    break
        return found

    def _left_after(
        self, kind: int, columns: tuple[int, ...]
    ) -> tuple[tuple[int, ...], np.ndarray]:
        """The independent ones of these columns, and cross products net of them and a constant."""
        left, kept = self._products(kind), []
        for column in (0, *columns):
            if column == 0 or left[column, column] > NEGLIGIBLE * self._everyone[column, column]:
                left = left - np.outer(left[column], left[column] / left[column, column])
                kept.append(column)
        return tuple(kept[1:]), left


def not_estimable(schema: Schema, overlap: Overlap, item: int, columns: Iterable[int]) -> list[str]:
    """The terms to report for those of these columns that the item's answers say nothing about.

    If a reference level never answered, the column that has to go is another level's. The term
    names the level that did not answer.
    """
    design, columns = schema.design, tuple(columns)
    lost = set(overlap.independent(columns)) - set(overlap.estimable(item, columns))
    means, name, terms = overlap.raw_means(item, design), Factors(design.sources).part_name, []
    for column in sorted(lost):
        recipe, others = design.recipes[column], []
        for factor, _ in recipe if abs(means[column]) > _NOBODY else ():
            for level in _unseen_levels(design, means, factor):
                others.append(":".join(name(f, level if f == factor else k) for f, k in recipe))
        terms += others or [design.names[column]]
    return list(dict.fromkeys(terms))


def _unseen_levels(design: Design, means: np.ndarray, factor: Node) -> list[int]:
    if factor.op != "levels":
        return []
    pairs = zip(design.recipes, means, strict=True)
    shares = {r[0][1]: mean for r, mean in pairs if len(r) == 1 and r[0][0] == factor}
    rest, levels = 1 - sum(shares.values()), design.sources[factor.text].levels
    return [k for k in range(len(levels)) if shares.get(k, rest) < _NOBODY]


def _has_fixed_loading(model: Model, members: list[int], dimension: int) -> bool:
    rows = (Row(Kind.LOADING, j, dimension) for j in members)
    return all(model.table.status_of(row) == Status.FIXED for row in rows)


def _is_fixed(model: Model, item: int, kind: Kind) -> bool:
    """Whether the item's baseline is known, so that even a single group's answers to it inform."""
    position = 0 if kind == Kind.INTERCEPT else model.items[item].dimensions[0]
    return bool(model.table.status_of(Row(kind, item, position)) == Status.FIXED)


def _design_products(block: Block, items: np.ndarray) -> np.ndarray:
    rows = block.rows
    pattern = block.pattern_of_row
    members = sparse.csr_array((rows.weights, (pattern, np.arange(len(pattern)))))
    weights = members @ block.answers.columns(items).given()
    used = np.flatnonzero(weights.sum(axis=1))
    weights, patterns = weights[used].T, rows.patterns[used]
    return np.stack([weights @ (patterns * z[:, None]) for z in patterns.T], axis=1)
