"""The same items in two calibrations, as arrays that can be compared.

An item's *table* holds the chances of the categories that both calibrations know or, for a numeric
item, its mean. So everything that compares items works for every type, and for unlike types.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from latentscore.data import ItemCoding
from latentscore.data.messages import listed, shown
from latentscore.data.tables.cells import key_of
from latentscore.exceptions import InputError
from latentscore.inference.tiled import in_parts
from latentscore.model import Model
from latentscore.results.calibration import Calibration
from latentscore.results.labels import design_at

_NODES = np.linspace(-5, 5, 41)
_WIDE_NODES = np.linspace(-8, 8, 161)
_NUDGE = 1e-6
_UNDETERMINED_VARIANCE = 4.0


class Line(NamedTuple):
    """old θ = slope × own θ + intercept."""

    slope: float = 1.0
    intercept: float = 0.0


@dataclass(frozen=True)
class Side:
    """The common items in one calibration, placed on the old scale by a `line`."""

    calibration: Calibration
    model: Model
    items: list[int]
    design: np.ndarray
    merging: np.ndarray  # (items, rows of a table, categories)
    line: Line = Line()  # noqa: RUF009

    def placed(self, line: Line) -> "Side":
        return replace(self, line=line)

    @property
    def mean_and_sd(self) -> tuple[float, float]:
        mean, sd = self.calibration.population.mean_and_sd(
            self.model.items[self.items[0]].traits[0]
        )
        return self.line.slope * mean + self.line.intercept, abs(self.line.slope) * sd

    def tables(self, theta: np.ndarray, of_variances: bool = False) -> np.ndarray:
        """(items, rows, nodes), at values of the old θ. Other dimensions are at 0."""
        model, found, first = self.model, [], 0
        own = (theta - self.line.intercept) / self.line.slope
        for batch in model.curves.batches(len(theta), self.items):
            item, merging = model.items[batch[0]], self.merging[first : first + len(batch)]
            points = np.outer(own, np.arange(len(model.dimensions)) == item.traits[0])
            curve = model.curves.curve(batch, points[None, None], self.design)
            if item.used:
                values = curve.probabilities[:, :, 0].swapaxes(0, 1)
            elif of_variances:
                values = curve.variance
            else:
                codings = (self.calibration.schema.items[j] for j in batch)
                values = np.array([c.mirrored(m) for c, m in zip(codings, curve.mean, strict=True)])
            found.append(merging[..., : values.shape[1]] @ values)
            first += len(batch)
        return np.concatenate(found)

    def rises(self, theta: np.ndarray) -> np.ndarray:
        """The tables' derivatives in θ."""
        step = 1e-4 * np.ptp(theta) / len(theta)
        return (self.tables(theta + step) - self.tables(theta - step)) / (2 * step)

    @property
    def has_errors(self) -> bool:
        return self.calibration.uncertainty_if_any() is not None

    def covariance(self, terms: Callable[["Side"], np.ndarray]) -> np.ndarray:
        """Of (items, 2) values that each depend on one item's parameters; flat, item by item."""
        if not self.has_errors:
            return np.zeros((2 * len(self.items),) * 2)
        (covariance, undetermined), slopes = self.calibration.uncertainty(), self.slopes(terms)
        unknown = slopes[:, np.flatnonzero(undetermined)].toarray()
        own, roots = in_parts(covariance)
        roots = np.hstack([slopes @ roots, np.sqrt(_UNDETERMINED_VARIANCE) * unknown])
        return slopes @ (slopes @ own).T + roots @ roots.T

    def slopes(self, terms: Callable[["Side"], np.ndarray]) -> sparse.csr_array:
        """Of such values, in the rows of the parameter table."""
        size, values = 2 * len(self.items), self.model.values
        rows, here = [self.model.table.of_item(j) for j in self.items], terms(self)
        slopes = sparse.csr_array((size, len(values)))
        for k in range(max(map(len, rows))):  # every item's kth parameter at once
            owners = np.flatnonzero([k < len(own) for own in rows])
            moved, nudged = np.array([rows[j][k] for j in owners]), values.copy()
            nudged[moved] += (steps := _NUDGE * (1 + abs(values[moved])))
            change = (terms(replace(self, model=self.model.with_values(nudged))) - here)[owners]
            places = (2 * owners[:, None] + [0, 1]).ravel(), moved.repeat(2)
            slopes += sparse.csr_array(((change / steps[:, None]).ravel(), places), slopes.shape)
        return slopes


class Nodes(NamedTuple):
    """The old items, over a normal population."""

    theta: np.ndarray
    weights: np.ndarray
    variances: np.ndarray  # like the tables; a category's is its chance, as in Pearson's χ²
    rises: np.ndarray


@dataclass(frozen=True)
class Pairs:
    names: list[Any]
    old: Side
    new: Side

    @classmethod
    def of(cls, old: Calibration, new: Calibration, names: Sequence[Any]) -> "Pairs":
        both = old, new
        numbers = [{name: j for j, name in enumerate(c.item_names)} for c in both]
        groups = [
            _shared_rows(old.schema.items[numbers[0][name]], new.schema.items[numbers[1][name]])
            for name in names
        ]
        size = max(len(rows) for pair in groups for rows in pair)
        sides, covariates = [], _shared_covariates(old, new)
        for calibration, number, own in zip(both, numbers, zip(*groups, strict=True), strict=True):
            merging = np.zeros((len(names), size, size))
            for matrix, rows in zip(merging, own, strict=True):
                matrix[:, : len(rows)] = np.arange(size)[:, None] == rows
            design, items = design_at(calibration.schema, covariates), [number[n] for n in names]
            sides.append(Side(calibration, calibration.model, items, design, merging))
        return cls(list(names), *sides)

    @cached_property
    def is_numeric(self) -> np.ndarray:
        return np.array([not self.old.model.items[j].used for j in self.old.items])

    @property
    def shares_unit(self) -> bool:
        """Whether both have loadings of 1, as Rasch items do, which leaves no slope to find."""
        sides = self.old, self.new
        is_rigid = not any(s.model.items[j].family.free_loadings for s in sides for j in s.items)
        return is_rigid and np.allclose(*(self.landmarks(s)[0][self._are_alike] for s in sides))

    def nodes(self, mean: float, sd: float) -> Nodes:
        theta, density = mean + sd * _NODES, np.exp(-(_NODES**2) / 2)
        variances = self.old.tables(theta, of_variances=True) + 1e-300
        return Nodes(theta, density / density.sum(), variances, self.old.rises(theta))

    def covariance(self, terms: Callable[[Side], np.ndarray], line: Line) -> np.ndarray:
        """Of the new terms less the old ones, from independent samples."""
        return self.old.covariance(terms) + self.new.placed(line).covariance(terms)

    @cached_property
    def points(self) -> np.ndarray:
        """What each row of a table counts in a score that rises with the old θ."""
        nodes, items = self.nodes(*self.old.mean_and_sd), self.old.model.items
        points = np.zeros(self.old.merging.shape[:2])
        for own, j, merging, rises, variances in zip(
            points, self.old.items, self.old.merging, nodes.rises, nodes.variances, strict=True
        ):
            if not items[j].used:
                own[0] = 1.0
            elif items[j].family.is_ordered:
                own[:] = merging.argmax(axis=1)
            else:  # options count by their slopes, from 0 to 1
                slopes = (rises / variances)[merging.any(axis=1), len(_NODES) // 2]
                own[: len(slopes)] = (slopes - slopes.min()) / (np.ptp(slopes) + 1e-300)
            own *= np.copysign(1, own @ rises @ nodes.weights)
        return points

    def expected(self, side: Side, theta: np.ndarray) -> np.ndarray:
        """The items' expected `points`, with shape (items, nodes)."""
        return np.einsum("jk,jkq->jq", self.points, side.tables(theta))

    @cached_property
    def _are_alike(self) -> np.ndarray:
        """Whether an item's thresholds mean the same in both calibrations."""
        found = (self.old.merging == self.new.merging).all(axis=(1, 2))
        for at, (j, k) in enumerate(zip(self.old.items, self.new.items, strict=True)):
            old, new = self.old.model.items[j], self.new.model.items[k]
            is_same = type(old.family) is type(new.family) and old.used == new.used
            found[at] &= bool(old.used) and old.family.is_ordered and is_same
        return found

    def landmarks(self, side: Side) -> tuple[np.ndarray, np.ndarray]:
        """Each item's discrimination, and its thresholds padded with NaN, on the old scale.

        An item without comparable thresholds has two stand-ins: the places at which it expects
        what the old item does one SD below and above the mean.
        """
        model, alike = side.model, self._are_alike
        slopes, places = np.empty(len(alike)), np.full(side.merging.shape[:2], np.nan)
        places = np.pad(places, [(0, 0), (0, 1)], constant_values=np.nan)
        positions = iter(np.flatnonzero(alike))
        for batch in model.curves.batches(1, np.compress(alike, side.items).tolist()):
            item, at = model.items[batch[0]], [next(positions) for _ in batch]
            intercepts, loadings, _ = model.curves.values(batch, side.design)
            slope = loadings[:, item.dimensions.index(item.traits[0])]
            slopes[at] = slope = np.where(slope, slope, 1e-9)
            thresholds = item.family.thresholds(item, intercepts) / slope[:, None]
            places[at, : thresholds.shape[1]] = thresholds
        if not alike.all():
            mean, sd = self.old.mean_and_sd
            targets = self.expected(self.old, np.array([mean - sd, mean + sd]))
            mean, sd = (unplaced := side.placed(Line())).mean_and_sd
            theta = mean + sd * _WIDE_NODES
            curves = self.expected(unplaced, theta)
            for j in np.flatnonzero(~alike):
                way = slice(None, None, 1 if np.diff(curves[j, [70, 90]]) > 0 else -1)
                rising = np.maximum.accumulate(curves[j, way])
                places[j, :2] = low, high = np.interp(targets[j], rising, theta[way])
                slopes[j] = 2 / (high - low or np.inf)
        return slopes / side.line.slope, side.line.slope * places + side.line.intercept

    def rough_line(self) -> Line:
        """From medians, which drifted items hardly move."""
        (old_slopes, old), (new_slopes, new) = map(self.landmarks, (self.old, self.new))
        ratios = np.divide(new_slopes, old_slopes, out=np.ones(len(old)), where=old_slopes != 0)
        slope = 1.0 if self.shares_unit else float(np.sort(ratios)[len(ratios) // 2]) or 1.0
        return Line(slope, float(np.median(np.nanmean(old - slope * new, axis=1))))


def _shared_rows(old: ItemCoding, new: ItemCoding) -> list[np.ndarray]:
    """For each calibration, the row of the table that each category goes to; -1 is none."""
    if old.kind != new.kind:
        raise InputError(
            f"{shown(old.name)} is {old.kind} in the old calibration and {new.kind} in the new. "
            "Fit it alike in both, or leave it out of anchors."
        )
    if not old.is_categorical:
        return [np.zeros(1, int)] * 2
    keys: list[list[Any]] = [list(map(key_of, own.categories)) for own in (old, new)]
    scales = [set(map(key_of, own.scale)) for own in (old, new)]
    is_recoded = not (scales[0] <= scales[1] or scales[1] <= scales[0])
    if is_recoded and old.kind == "ordinal" and len(old.scale) == len(new.scale):
        keys = [list(old.positions), list(new.positions)]
    used = [
        [key for key, is_used in zip(own, coding.used, strict=True) if is_used]
        for own, coding in zip(keys, (old, new), strict=True)
    ]
    if len(shared := [key for key in used[0] if key in used[1]]) < 2:
        raise InputError(
            f"{shown(old.name)} has the categories {listed(old.categories)} in the old calibration "
            f"and {listed(new.categories)} in the new. Code it alike, or leave it out of anchors."
        )
    found = [np.array([shared.index(k) if k in shared else -1 for k in own]) for own in keys]
    for rows in found if old.kind == "ordinal" else ():
        # A category that only one sample chose joins its neighbour.
        known = np.flatnonzero(rows >= 0)
        rows[:] = rows[known[abs(np.arange(len(rows))[:, None] - known).argmin(axis=1)]]
    return found


def _shared_covariates(old: Calibration, new: Calibration) -> dict[str, Any]:
    """One set of covariate values at which to compare items that have DIF."""
    own, other = old.schema.design, new.schema.design
    return {
        name: value
        for name, value in own.typical().items()
        if name in other.sources
        and (name in own.levels) == (name in other.levels)
        and value in other.levels.get(name, [value])
    }
