"""A model's structure and parameter table, flattened for the kernels."""

from functools import cached_property, lru_cache
from typing import NamedTuple

import numpy as np

from latentscore.data.coded import Coded, Dense
from latentscore.engine.kernels import arrays
from latentscore.engine.packs import packs_for
from latentscore.engine.plan import Plan
from latentscore.model import SHIFT, Item, Kind, Model
from latentscore.model.bifactor import Group, general_factor, split
from latentscore.model.constraints import ParameterMap
from latentscore.model.families import Density
from latentscore.model.parameters import option_of

# The log-probability charged for a category that nobody used in the calibration.
_UNUSED_LOG_FLOOR = -7.0


class _Target(NamedTuple):
    predictor: int
    head: int
    axis: int
    weight: float


class Piece(NamedTuple):
    """A group of a bifactor model, and where its numbers lie among those of the whole."""

    group: Group
    layout: "Layout"
    tracked: np.ndarray
    tile_entries: np.ndarray

    @classmethod
    def of(cls, group: Group, whole: "Layout") -> "Piece":
        layout = Layout(group.model)
        tracked = whole.parameters.tracked_of_row[group.rows[layout.parameters.tracked_rows]]
        places = (tracked[side] for side in layout.parameters.tracked_tiles.places)
        entries = whole.parameters.tracked_tiles.entry(*places)
        return cls(group, layout, tracked, entries)

    def answers(self, whole: Coded) -> Dense:
        codes, values, is_measured = whole.columns(np.array(self.group.items)).dense()
        return Dense(np.ascontiguousarray(codes), np.ascontiguousarray(values), is_measured)

    def add_derivatives(self, own: arrays.Output, whole: arrays.Output) -> None:
        whole.gradient[self.tracked] += own.gradient
        whole.curvature[self.tile_entries] += own.curvature


class Layout:
    """What the kernels need of a model, apart from its values."""

    def __init__(self, model: Model, plan: Plan | None = None) -> None:
        table, self.plan = model.table, plan or Plan.of(model)
        self.n_classes, self.n_dimensions = model.n_classes, len(model.dimensions)
        self.n_shape_slots = int(np.count_nonzero(table.is_a(Kind.SHAPE)))
        self.structure = _structure(model.items, self.n_classes, self.n_dimensions)
        self.parameters = ParameterMap(table)
        self.routes = self._routes(model)
        loadings = np.flatnonzero(table.is_slope & (table.column == 0))
        self.loading_rows = [
            loadings[table.dimension[loadings] == d] for d in range(self.n_dimensions)
        ]
        general = general_factor(model) if self.plan.reduces else None
        groups = [] if general is None else split(model, general)
        self.pieces: list[Piece] = [Piece.of(group, self) for group in groups]

    @property
    def general(self) -> int:
        """The dimension that all pieces share."""
        return self.pieces[0].group.dimensions[0]

    @property
    def n_tracked(self) -> int:
        return len(self.parameters.tracked_rows)

    @property
    def is_concave(self) -> bool:
        """Whether every log-likelihood is concave in θ, and so has one mode."""
        return self.structure.unions is None

    @cached_property
    def sizes(self) -> tuple[int, int, int, int]:
        """Numbers of predictors, of tables, of predictors in a part and of axes in an item."""
        versions, parts = self.structure.versions, self.structure.parts
        widest = int((parts["end_predictor"] - parts["first_predictor"]).max())
        packs = self.routes.packs
        n_tables = len(parts) + (0 if packs is None else len(packs.first_rows) + len(packs.sums))
        return int(versions["end_predictor"][-1]), n_tables, widest, self.structure.axes.shape[1]

    @cached_property
    def dependence(self) -> np.ndarray:
        """For each part, whether it has slopes on the first dimension, on others, or on both."""
        parts, entries = self.structure.parts, self.routes.entries
        slopes, found = entries[entries["axis"] > 0], np.zeros(len(parts), np.int64)
        part = np.searchsorted(parts["first_predictor"], slopes["predictor"], "right") - 1
        is_first = self.structure.axes[parts["version"][part], slopes["axis"]] == 1
        found[part[is_first]] |= arrays.FIRST_AXIS
        found[part[~is_first]] |= arrays.OTHER_AXES
        return found

    def linear_terms(self, counts: np.ndarray) -> tuple[float, np.ndarray]:
        """Σ count × an answer's predictors at θ = 0, as a constant and a slope in each value."""
        answers, links, entries = self.structure.answers, self.structure.links, self.routes.entries
        by_link = counts.repeat(answers["end_link"] - answers["first_link"]) * links["weight"]
        by_predictor = np.bincount(links["predictor"], by_link, self.sizes[0])
        by_entry = by_predictor[entries["predictor"]] * entries["weight"] * (entries["axis"] == 0)
        slopes = np.bincount(entries["row"], by_entry, len(self.parameters.tracked_of_row))
        return float(np.einsum("a,a", counts, answers["log_floor"])), slopes

    def _routes(self, model: Model) -> arrays.Routes:
        n_items, size = len(model.items), self.n_dimensions
        first_slot = {
            Kind.MEAN: 0,
            Kind.LOG_VARIANCE: size,
            Kind.CORRELATION: 2 * size,
            Kind.SHAPE: 2 * size,
            Kind.MEMBERSHIP: 2 * size + len(model.pairs) + self.n_shape_slots,
        }
        targets = [_targets(item) for item in model.items]
        first_predictors = self.structure.versions["first_predictor"].tolist()
        by_version: list[list[tuple]] = [[] for _ in first_predictors]
        columns, tracked_axes, latent = [0] * len(by_version), [1] * len(by_version), []
        tracked_of_row = self.parameters.tracked_of_row.tolist()
        for number, (kind, index, position, column, latent_class) in enumerate(model.table.rows):
            tracked = tracked_of_row[number]
            if index < 0 and model.n_random_effects:
                continue  # engine/groups.py has the prior
            if index < 0:
                slot = first_slot[Kind(kind)] + position
                latent.append((latent_class, slot, column, number, tracked))
                continue
            u = latent_class * n_items + index
            first = first_predictors[u]
            for predictor, head, axis, weight in targets[index][kind, position]:
                by_version[u].append(
                    (first + predictor, first + head, axis, column, number, tracked, weight)
                )
                if tracked >= 0 and axis >= tracked_axes[u]:
                    tracked_axes[u] = axis + 1
            if column:
                columns[u] |= 1 << (column % 63)

        entries: list[tuple] = []
        spans = []
        for u, own in enumerate(by_version):
            span = (len(entries), len(entries) + len(own))
            spans.append((*span, columns[u], tracked_axes[u], 1 + u % n_items))
            entries += sorted(own)
        moving = np.array(columns) != 0
        versions, parts = self.structure.versions[:n_items], self.structure.parts
        n_plain_parts = np.bincount(parts["version"], parts["union_of"] < 0)[:n_items]
        pooled = (n_plain_parts == 1) & (versions["value_column"] < 0)
        static = ~moving.reshape(-1, n_items).any(axis=0)
        pooled &= static & (self.plan.pools and (self.is_concave or self.n_classes == 1))
        return arrays.Routes(
            entries=np.array(entries, arrays.ENTRY),
            spans=np.array(spans, arrays.SPAN),
            latent_entries=np.array(latent, arrays.LATENT_ENTRY),
            tiles=self.parameters.tracked_tiles.records,
            moving_first=np.argsort(~moving, kind="stable"),
            n_moving=int(moving.sum()),
            item_order=np.lexsort((~pooled, ~static)),
            n_pooled=int(pooled.sum()),
            n_static=int(static.sum()),
            packs=packs_for(self.structure, np.flatnonzero(pooled)),
        )


def _extra_predictors(item: Item) -> list[tuple[int, int] | None]:
    """After its own predictors an item has one for each gap, or one for its log spread."""
    if item.family.density != Density.CATEGORICAL:
        return [None]
    return [answer.gap for answer in item.form.answers if answer.gap]


@lru_cache(maxsize=4096)
def _targets(item: Item) -> dict[tuple[int, int], list[_Target]]:
    """Where a parameter of each kind and position goes."""
    form = item.form
    head = {predictor: part.start for part in form.parts for predictor in part}
    mixing, n = np.eye(len(head)) if form.mixing is None else form.mixing, len(form.shift)

    def along(axis: int, weights: np.ndarray) -> list[_Target]:
        return [_Target(k, head[k], axis, w) for k, w in enumerate(weights.tolist()) if w]

    targets: dict[tuple[int, int], list[_Target]] = {}
    targets[Kind.INTERCEPT, SHIFT] = along(0, mixing[:, :n] @ form.shift)
    for term, weights in enumerate(mixing.T):
        targets[(Kind.INTERCEPT, term) if term < n else (Kind.OWN, term - n)] = along(0, weights)
    for axis, dimension in enumerate(item.dimensions, 1):
        targets[Kind.LOADING, dimension] = along(axis, mixing[:, :n] @ form.scoring[:, axis - 1])
    for position in item.option_positions:
        term, dimension = option_of(position)
        axis = 1 + item.dimensions.index(dimension)
        targets[Kind.OPTION_LOADING, position] = along(axis, mixing[:, term])
    for extra, gap in enumerate(_extra_predictors(item), len(head)):
        if gap is None:
            kind = Kind.OWN if item.family.own else Kind.LOG_RESIDUAL_VARIANCE
            targets[kind, 0] = [_Target(extra, 0, 0, 1.0)]
        else:
            targets[Kind.INTERCEPT, gap[0]].append(_Target(extra, extra, 0, 1.0))
            targets[Kind.INTERCEPT, gap[1]].append(_Target(extra, extra, 0, -1.0))
    return targets


@lru_cache(maxsize=32)
def _structure(items: tuple[Item, ...], n_classes: int, n_dimensions: int) -> arrays.Structure:
    versions: list[tuple] = []
    parts: list[tuple] = []
    answers: list[tuple] = []
    links: list[tuple] = []
    axes = np.zeros((n_classes * len(items), 1 + max(len(i.dimensions) for i in items)), np.int64)
    is_numeric = [item.family.density != Density.CATEGORICAL for item in items]
    value_columns = np.where(is_numeric, np.cumsum(is_numeric) - 1, -1).tolist()
    first, first_alike = 0, dict[Item, int]()
    for u, item in enumerate(items * n_classes):
        latent_class, index = divmod(u, len(items))
        form, extras = item.form, _extra_predictors(item)
        n_own, first_part, first_answer = form.parts[-1].stop, len(parts), len(answers) + 1
        axes[u, 1 : 1 + len(item.dimensions)] = [1 + dimension for dimension in item.dimensions]
        union_of = {
            p: first_answer + k
            for p in form.unions
            for k, a in enumerate(form.answers)
            if p in a.parts
        }
        for p, span in enumerate(form.parts):
            end = first + span.stop + is_numeric[index]
            parts.append((u, first + span.start, end, union_of.get(p, -1)))
        answers.append((0, 0, -1, 0.0))  # a missing answer
        for answer, used in zip(form.answers, item.used or (True,), strict=True):
            n_links = max(len(answer.parts), len(answer.predictors))
            gap = first + n_own + extras.index(answer.gap) if answer.gap else -1
            floor = 0.0 if used else _UNUSED_LOG_FLOOR
            answers.append((len(links), len(links) + n_links, gap, floor))
            for i in range(n_links):
                part = first_part + answer.parts[i] if i < len(answer.parts) else -1
                predictor, weight = answer.predictors[i] if i < len(answer.predictors) else (0, 0.0)
                links.append((part, first + predictor, weight))
        end = first + n_own + len(extras)
        kind = (latent_class, item.family.density, value_columns[index], 1 + len(item.dimensions))
        spans = first_part, len(parts), first, end, first_answer, len(answers)
        versions.append((*kind, *spans, first_alike.setdefault(item, u)))
        first = end
    version_array, part_array = np.array(versions, arrays.VERSION), np.array(parts, arrays.PART)
    unions, is_union = np.full(len(answers), -1), part_array["union_of"] >= 0
    unions[part_array["union_of"][is_union]] = np.flatnonzero(is_union)
    return arrays.Structure(
        versions=version_array,
        axes=axes,
        parts=part_array,
        answers=np.array(answers, arrays.ANSWER),
        links=np.array(links, arrays.LINK),
        first_answer=version_array["first_answer"].reshape(n_classes, -1).copy(),
        n_dimensions=n_dimensions,
        unions=unions if is_union.any() else None,
    )
