"""The search for DIF of one item in one level of a factor."""

from collections.abc import Collection
from itertools import groupby

import numpy as np

from latentscore.data import Design, Term
from latentscore.data.limits import check_limit
from latentscore.fit.job import Fit
from latentscore.fit.search.bulk import (
    Displacements,
    Finding,
    follows_the_main_option,
    in_trait_units,
    weigh,
)
from latentscore.fit.search.columns import column_of, with_columns
from latentscore.fit.search.level_evidence import LevelEvidence
from latentscore.fit.search.other_options import OtherOptions
from latentscore.model import Kind, Model, Row
from latentscore.model.building import intercept_dif_rows, loading_dif_rows
from latentscore.model.parameters import option_of

# How likely an item must be to stand out. Other effects are noisier, and do less for scores.
_SURE_ENOUGH = {True: 0.6, False: 0.9}  # by whether the effect is on the item's difficulty
_SURE_OF_ANOTHER_OPTION = 0.99  # each item has several such contrasts, which err together
_SLOPES, _LOCATIONS = (Kind.LOADING, Kind.OPTION_LOADING), (Kind.INTERCEPT, Kind.MEAN)
_MOST_ROUNDS = 4
_SETTLED = 0.05  # the share of the effects that a last round may have changed
_TRIMMED_BEYOND = 2.5  # SDs
_MOST_NUMBERS = 30_000_000


class LevelSearch:
    def __init__(self, fit: Fit, term: Term, items: Collection[int]) -> None:
        """Only the `items` may have DIF; the others are known to have none."""
        design, model = fit.job.schema.design, fit.solution.model
        table, node = model.table, design.recipes[term.columns[0]][0][0]
        self._term, self._stated = term, set(table.rows)
        self._recipes = [((node, level),) for level in range(len(term.columns) + 1)]
        self._labels = [f"{term.name}[{level}]" for level in design.levels[node.text]]
        left_out = {*table.leaders, *table.item[np.isin(table.column, term.columns)].tolist()}
        targets = [
            row
            for j, item in enumerate(model.items)
            if j not in left_out
            for row in intercept_dif_rows(item, j, [0], False)
            + loading_dif_rows(item, j, [0]) * (fit.job.spec.loading_dif == "same")
        ]

        def sort(row: Row) -> tuple[bool, int, int]:
            trait = model.items[row.item].dimensions[0]
            if row.kind in _SLOPES:
                trait = row.position if row.kind == Kind.LOADING else option_of(row.position)[1]
            return follows_the_main_option(row, model), row.kind, trait

        self._targets = sorted(targets, key=sort)
        self._sorts: dict[tuple[bool, int, int], np.ndarray] = {
            key: np.array([k for k, _ in own])
            for key, own in groupby(enumerate(self._targets), lambda pair: sort(pair[1]))
        }
        self._is_trusted = np.array([row.item not in items for row in self._targets])
        # A level's styles and variances are free to follow, whether or not the model has them.
        dimensions = set(range(len(model.dimensions)))
        styles = dimensions.difference(*(item.traits for item in model.items))
        self._latent = [Row(Kind.MEAN, position=d) for d in styles]
        self._latent += [Row(Kind.LOG_VARIANCE, position=d) for d in dimensions]
        advice = "Leave the factor out of dif_candidates, or set loading_dif=None or dif=None."
        numbers = len(self._recipes) * len(targets) ** 2
        check_limit("levels × pairs of item parameters to search", numbers, _MOST_NUMBERS, advice)
        self._flags = np.zeros((len(self._recipes), len(targets)), bool)
        self.findings: list[Finding] = []

    def revised(self, fit: Fit) -> Fit:
        """The fit with the effects that stand out; the same object if it has them already."""
        tried: set[bytes] = set()
        for _ in range(_MOST_ROUNDS if self._targets else 0):
            tried.add(self._flags.tobytes())
            flags = self._standing_out(fit)
            if flags.tobytes() in tried:  # two patterns can lead to each other
                break
            n_changes = np.count_nonzero(flags != self._flags)
            levels = np.flatnonzero(flags.any(axis=1))
            job = with_columns(fit.job, [self._recipes[level] for level in levels])
            model, design = fit.solution.model, job.schema.design
            old, new = (self._rows(own, design, model) for own in (self._flags, flags))
            model = model.without(old - new).with_free(new)
            if job.overlap.unidentified_impact(model):
                break
            fit, self._flags = fit.refitted(model, job), flags
            if n_changes <= _SETTLED * flags.sum():
                break
        return fit

    def _rows(self, flags: np.ndarray, design: Design, model: Model) -> set[Row]:
        column, rows = column_of(design), set()
        for level, k in np.argwhere(flags).tolist():
            j, columns = self._targets[k].item, [column[frozenset(self._recipes[level])]]
            rows.update(intercept_dif_rows(model.items[j], j, columns, False))
            if self._targets[k].kind in _SLOPES:
                rows.update(loading_dif_rows(model.items[j], j, columns))
        return rows - self._stated

    def _standing_out(self, fit: Fit) -> np.ndarray:
        model, design, targets = fit.solution.model, fit.job.schema.design, self._targets
        evidence = LevelEvidence(fit, list(self._term.columns), targets + self._latent)
        effects, column = np.zeros(self._flags.shape), column_of(design)
        for effect, recipe in zip(effects, self._recipes, strict=True):
            if k := column.get(frozenset(recipe)):
                effect[:] = [model.value(r._replace(column=k)) / design.scale[k] for r in targets]
        loadings, units = in_trait_units(model, targets, fit.job.runner.totals.design_mean)
        kinds = np.array([row.kind for row in targets + self._latent])
        chances, self.findings = np.zeros(self._flags.shape), []
        is_other = np.array([follows_the_main_option(row, model) for row in targets])
        options = OtherOptions(fit, targets)
        effects = options.with_main_against_all(effects)
        for (of_others, kind, d), own in self._sorts.items():
            # Loadings are held while intercepts are judged, but not the other way round.
            is_free = np.isin(kinds, [*(_SLOPES if kind in _SLOPES else [kind]), *_LOCATIONS])
            is_free |= (kinds == Kind.LOG_VARIANCE) & (kind not in _SLOPES)
            if of_others:
                owners, contrasts, moves, unit = options.contrasts(own, d)
            else:
                is_free[: len(targets)] &= ~is_other
                contrasts = 1.0 * (own[:, None] == np.arange(len(targets)))
                owners, moves, unit = own, loadings[own], units[own]
            padded = np.pad(contrasts, ((0, 0), (0, len(self._latent))))
            steps, variances = evidence.steps(is_free, padded, moves * unit)
            estimates = (effects @ contrasts.T + steps) / unit
            displacements = _from_the_other_levels(estimates, variances / unit**2, moves)
            places_the_level = kind == Kind.INTERCEPT and not of_others
            bulk = weigh(displacements, self._is_trusted[owners], places_the_level)
            sure_enough = _SURE_OF_ANOTHER_OPTION if of_others else _SURE_ENOUGH[places_the_level]
            np.maximum.at(chances.T, owners, bulk.stands_out.T / sure_enough)
            if places_the_level:
                doubts = bulk.doubt(displacements, chances[:, own] <= 1).tolist()
                pairs = zip(self._labels, doubts, strict=True)
                self.findings += [Finding(self._term.name, c, d, bulk.spread, v) for c, v in pairs]
        return _with_a_baseline(chances, evidence.is_seen[:, : len(targets)], targets)


def _from_the_other_levels(
    estimates: np.ndarray, variances: np.ndarray, loadings: np.ndarray
) -> Displacements:
    """Each item's displacement from where most other levels have it.

    The fit's own baseline will not do, since a large level, or large DIF, draws it along.
    """
    is_seen, slopes = np.isfinite(variances), np.where(np.abs(loadings) > 0.1, loadings, np.nan)
    residuals = np.where(is_seen, estimates, np.nan)
    baseline = np.zeros(len(loadings))
    for _ in range(3):  # Tukey's median polish
        shifted = residuals - _medians(((residuals - baseline) / slopes).T)[:, None] * loadings
        baseline = _medians(shifted)
    apart = np.nan_to_num(shifted - baseline)
    typical = _medians(np.where(is_seen, apart**2 / 0.455 - variances, np.nan).reshape(-1, 1))
    totals = variances + max(typical[0], 0)
    weights = (apart**2 < _TRIMMED_BEYOND**2 * totals) / totals
    others = weights.sum(axis=0) - weights
    has_others, others = others > 1e-9 * weights, np.maximum(others, 1e-300)
    centres = baseline + ((weights * apart).sum(axis=0) - weights * apart) / others
    errors = (squares := weights**2 * np.where(is_seen, variances, 0)).sum(axis=0) - squares
    variances = np.where(has_others, variances + errors / np.maximum(others**2, 1e-300), np.inf)
    estimates = np.where(has_others & is_seen, estimates - centres, 0.0)
    return Displacements(estimates, variances, np.broadcast_to(loadings, estimates.shape))


def _medians(values: np.ndarray) -> np.ndarray:
    """Of each column's known values, or 0 if it has none."""
    ordered, n_known = np.sort(values, axis=0), np.isfinite(values).sum(axis=0)
    middles = np.take_along_axis(ordered, np.array([(n_known - 1) // 2, n_known // 2]), axis=0)
    return np.nan_to_num(middles.mean(axis=0))  # nanmedian takes many times as long


def _with_a_baseline(chances: np.ndarray, is_seen: np.ndarray, targets: list[Row]) -> np.ndarray:
    """Where the chance is above 1, except that every item keeps one level without DIF."""
    items = np.array([row.item for row in targets])
    for j in np.unique(items[(chances > 1).any(axis=0)]):
        highest = np.where(is_seen[:, items == j], chances[:, items == j], np.inf).max(axis=1)
        chances[highest.argmin(), items == j] = 0
    return chances > 1
