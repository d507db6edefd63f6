"""Which bends, interactions and effects on the variance the data support.

Whatever the impact model cannot express is taken for DIF, so these get the evidence first.
"""

from collections.abc import Iterable
from heapq import nlargest
from itertools import combinations, compress, product
from typing import NamedTuple

import numpy as np

from latentscore.data.formula.factors import Recipe
from latentscore.data.limits import MAX_DESIGN_COLUMNS
from latentscore.fit.job import Fit, Job
from latentscore.fit.search.columns import NewColumns, bends, column_of, with_columns
from latentscore.fit.search.evidence import impact_profile
from latentscore.fit.search.penalties import as_often_by_chance, caution, grouped
from latentscore.fit.search.quadratic import stepwise
from latentscore.fit.search.shrinkage import Shrinkable, with_shrinkage
from latentscore.model import Kind, Model, Row, Status
from latentscore.model.spec import is_auto

# What a term must gain in 2 × log-likelihood, as one of three in a sample of up to 1,000: a main
# effect on the variance, and a bend or an interaction on the mean and on the variance.
_COSTS = {(Kind.LOG_VARIANCE, False): 6.0, (Kind.MEAN, True): 5.0, (Kind.LOG_VARIANCE, True): 11.0}
_MOST_NEW_COLUMNS = 300
# With fewer, the outer product of people's scores makes chance look like an effect.
_PEOPLE_FOR_A_COLUMN = {Kind.MEAN: 20, Kind.LOG_VARIANCE: 100}
_SKEW_OF_SCORES = {Kind.MEAN: 8.0, Kind.LOG_VARIANCE: 16.0}  # twice its square
# With so many columns in one term, or in all, terms must first show that they move the variance.
_MANY_COLUMNS, _MANY_IN_ALL = 6, 40
_MOST_WITH_FURTHER_TERMS = 40  # main effects
_MOST_ROUNDS = 5
_WEAK_SD = {Kind.MEAN: 1.5, Kind.LOG_VARIANCE: 0.4}  # of the priors that steady a search


class _Term(NamedTuple):
    """A term on the means or the log variances of all dimensions."""

    kind: Kind
    recipes: tuple[Recipe, ...]
    needs: tuple["_Term", ...] = ()  # its main effects


class Impact:
    """The terms on which "auto" decides. Main effects on the mean always stay."""

    def __init__(self, job: Job, model: Model) -> None:
        design, self._size = job.schema.design, len(model.dimensions)
        options = {Kind.MEAN: job.spec.mean, Kind.LOG_VARIANCE: job.spec.variance}
        self._mains = [
            _Term(kind, tuple(design.recipes[k] for k in term.columns))
            for kind, option in options.items()
            for term in design.terms("." if is_auto(option) else None)
            if model.table.status_of(Row(kind, column=term.columns[0])) == Status.FREE
        ]
        self._optional = [term for term in self._mains if term.kind == Kind.LOG_VARIANCE]
        narrow = [term for term in self._optional if _width(term) < _MANY_COLUMNS]
        # Until DIF has been sought these stay, or they would pass for DIF on the loadings.
        self._precautions = set(narrow if sum(map(_width, narrow)) < _MANY_IN_ALL else ())
        self.decides = bool(self._mains)

    def first_fit(self, job: Job, model: Model) -> Fit:
        if not self._mains:
            return Fit.of(job, job.ascent(model))
        later = [term for term in self._optional if term not in self._precautions]
        model = model.without(self._rows(later, column_of(job.schema.design)))
        fit = Fit.of(job, job.ascent(self._steadied(job, model)))
        self._optional += self._further_terms(fit)
        return fit

    def revised(self, fit: Fit, drops_mains: bool = False) -> Fit:
        """The fit with the best terms; the same object if it has them already."""
        may_add = not drops_mains
        for _ in range(_MOST_ROUNDS if self._optional else 0):
            present = set(self._present(self._optional, fit.job, fit.solution.model))
            if not (may_add or present):
                break
            wanted, cost = self._proposal(fit, present, drops_mains, may_add)
            if wanted == present:
                break
            added = [term for term in self._optional if term in wanted - present]
            job = with_columns(fit.job, [recipe for term in added for recipe in term.recipes])
            column = column_of(job.schema.design)
            model = fit.solution.model.without(self._rows(present - wanted, column))
            model = _like(self._with(added, job, model), fit.solution.model, job)
            other = fit.refitted(self._steadied(job, model), job)
            if 2 * (other.solution.loglik - fit.solution.loglik) > cost:
                fit = other
            elif len(added) > 1 and _width(widest := max(added, key=_width)) > 1:
                self._optional = [t for t in self._optional if widest not in (t, *t.needs)]
            else:
                may_add = False
            if not added:
                break
        return fit

    def shrinkable(self, job: Job, model: Model) -> list[Shrinkable]:
        """Main effects on which nothing builds; for others, 0 depends on the covariates' origin."""
        column = column_of(job.schema.design)
        needed = {main for term in self._present(self._optional, job, model) for main in term.needs}
        return [
            Shrinkable(term.kind, d, tuple(column[frozenset(recipe)] for recipe in term.recipes))
            for term in self._present(self._mains, job, model)
            if term not in needed
            for d in range(self._size)
        ]

    def _proposal(
        self, fit: Fit, present: set[_Term], drops_mains: bool, may_add: bool
    ) -> tuple[set[_Term], float]:
        """The best terms by the quadratic approximation, and what they cost beyond the present."""
        terms, design, runner = self._optional, fit.job.schema.design, fit.job.runner
        column = column_of(design)
        absent = {frozenset(r): r for t in terms for r in t.recipes if frozenset(r) not in column}
        column |= {key: k for k, key in enumerate(absent, len(design.recipes))}
        rows, sizes = (
            self._rows(terms, column),
            self._size * np.array([_width(t) for t in terms]),
        )
        profile = impact_profile(fit, rows, NewColumns.measured(design, [*absent.values()], runner))
        inflation = profile.design_effects(sizes.cumsum() - sizes)
        # A few outlying people can fake an effect on the variance, so it gets the caution twice.
        twice = np.array([term.kind == Kind.LOG_VARIANCE for term in terms])
        single = _costs(terms, runner.n) * caution(runner.n / inflation.min()) ** (1 + twice)
        # A score test overstates by the scores' skew, over the people that each column has.
        skews = np.array([_SKEW_OF_SCORES[term.kind] for term in terms])
        costs = as_often_by_chance(single, sizes) * inflation * (1 + skews * (sizes - 1) / runner.n)
        number = {term: k for k, term in enumerate(terms)}
        needs = [[k, *(number[m] for m in t.needs if m in number)] for k, t in enumerate(terms)]
        is_in = np.array([term in present for term in terms])
        is_precaution = [not drops_mains and term in self._precautions for term in terms]
        locked = np.where(is_in, is_precaution, not may_add)
        values = np.array([fit.solution.model.value(row) for row in rows])
        chosen = stepwise(profile, values, grouped(sizes, costs, needs), is_in, locked)
        return set(compress(terms, chosen)), float(costs @ chosen - costs @ is_in)

    def _further_terms(self, fit: Fit) -> list[_Term]:
        """Bends and interactions; where there are too many, those of the strongest effects."""
        design, runner = fit.job.schema.design, fit.job.runner
        column, effects = (
            column_of(design),
            fit.solution.model.latent_mean(np.eye(len(design.names))),
        )
        mains = {t.recipes: [column[frozenset(r)] for r in t.recipes] for t in self._mains}
        strength = {main: np.abs(effects[own]).max() for main, own in mains.items()}
        strongest = set(nlargest(_MOST_WITH_FURTHER_TERMS, mains, key=strength.__getitem__))
        mains = {main: own for main, own in mains.items() if main in strongest}
        numbers = [
            own[0] for own in mains.values() if runner.totals.n_patterns(np.array(own[:1])) > 2
        ]
        offers: list[tuple[tuple[Recipe, ...], list[tuple[Recipe, ...]]]] = [
            ((recipe,), [(design.recipes[k],)])
            for k, own in bends(design, numbers, runner).items()
            for recipe in own
        ]
        pairs = [[a, b] for a, b in combinations(mains, 2) if len(a) * len(b) <= _MOST_NEW_COLUMNS]
        offers += [(tuple(a + b for a, b in product(*pair)), pair) for pair in pairs]
        room = min(_MOST_NEW_COLUMNS, MAX_DESIGN_COLUMNS - len(design.names) - len(design.levels))
        is_offered = np.zeros(len(offers), bool)
        for k in np.argsort([-np.mean([strength[main] for main in needs]) for _, needs in offers]):
            size = len(offers[k][0])
            is_offered[k] = size <= min(room, runner.n / _PEOPLE_FOR_A_COLUMN[Kind.MEAN])
            room -= size * is_offered[k]
        terms = [
            _Term(kind, recipes, tuple(_Term(kind, main) for main in needs))
            for kind in _WEAK_SD
            for recipes, needs in compress(offers, is_offered)
            if len(recipes) <= runner.n / _PEOPLE_FOR_A_COLUMN[kind]
        ]
        known = set(self._mains)
        return [term for term in terms if known.issuperset(term.needs)]

    def _present(self, terms: Iterable[_Term], job: Job, model: Model) -> list[_Term]:
        column, table = column_of(job.schema.design), model.table
        return [t for t in terms if any(row in table.number for row in self._rows([t], column))]

    def _with(self, terms: Iterable[_Term], job: Job, model: Model) -> Model:
        """Empty cells, and covariates with few values, leave columns that others already give."""
        for term in terms:
            rows = self._rows([term], column_of(job.schema.design))
            before = model.table.column[model.table.is_a(term.kind) & model.table.is_impact]
            kept = job.overlap.independent([*before.tolist(), *(row.column for row in rows)])
            model = model.with_free(row for row in rows if row.column in kept)
        return model

    def _steadied(self, job: Job, model: Model) -> Model:
        return with_shrinkage(
            job, model, {t: _WEAK_SD[t.kind] for t in self.shrinkable(job, model)}
        )

    def _rows(self, terms: Iterable[_Term], column: dict[frozenset, int]) -> list[Row]:
        return [
            Row(term.kind, -1, d, column[key])
            for term in terms
            for key in map(frozenset, term.recipes)
            if key in column
            for d in range(self._size)
        ]


def _width(term: _Term) -> int:
    return len(term.recipes)


def _like(model: Model, other: Model, job: Job) -> Model:
    """The model with the other's impact, as nearly as its own terms can give that.

    Bends have large coefficients that cancel, so what is left of them would be a hopeless start.
    """
    table, covariance = model.table, job.runner.totals.design_covariance
    starts: dict[Row, float] = {}
    for kind, d in product(_WEAK_SD, range(len(model.dimensions))):
        is_own = table.is_a(kind) & table.is_impact & table.has(Status.FREE) & (table.position == d)
        own = table.column[is_own].tolist()
        rows = [Row(kind, -1, d, column) for column in range(len(covariance))]
        lost = covariance[own] @ [other.value(row) - model.value(row) for row in rows]
        changes = np.linalg.lstsq(covariance[np.ix_(own, own)], lost)[0]
        starts |= {rows[k]: model.value(rows[k]) + x for k, x in zip(own, changes, strict=True)}
    return model.with_known(starts)


def _costs(terms: list[_Term], n: float) -> np.ndarray:
    """More candidates give more chances of a false alarm; a covariate's bends count as one."""
    sorts = [(term.kind, bool(term.needs)) for term in terms]
    chances: dict[tuple, set] = {sort: set() for sort in sorts}
    for sort, term in zip(sorts, terms, strict=True):
        chances[sort].add(term.needs or term)
    costs = [_COSTS[sort] + 2 * np.log(max(len(chances[sort]) / 3, 1)) for sort in sorts]
    return np.add(costs, max(np.log(n / 1000), 0))
