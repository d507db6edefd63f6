"""Which parameters of a fit the data do not determine, and a sensible prior for each.

Counts and sizes pick the suspects, so that an ordinary fit pays for no pass over the data. All
sizes here are in usual ones: those of `Sizes`, for a trait whose SD is 1.
"""

from collections import defaultdict
from collections.abc import Callable

import numpy as np

from latentscore.data import Schema
from latentscore.data.formula.expressions import Node
from latentscore.engine.backends.runner import Runner
from latentscore.engine.estep import Sums, adequate_sums, e_step, thinned
from latentscore.engine.kernels.arrays import CURVATURE
from latentscore.exceptions import InputError
from latentscore.fit.diagnosis.item_pairs import ItemPairs
from latentscore.fit.job import optimum_of
from latentscore.fit.optimiser import Solution
from latentscore.fit.starts import with_starting_values
from latentscore.inference.by_item import goes_by_item
from latentscore.inference.covariance import uncertainty_at
from latentscore.model import Kind, Prior, Row, Status
from latentscore.model.parameters import same_as
from latentscore.results.naming import describe

RARE = "too few answers"
RUNAWAY = "the estimate runs away"
VANISHING = "the residual variance vanishes"
COPY = "the item has a copy"
UNUSED = "a class never gives some answer"
Needs = dict[int, tuple[str, float, float]]
"""For a row's number: the reason, and the prior's centre and SD."""

_FEW_ANSWERS = (150, 300)  # between these, a tenth of the people
# By whether the data are sparse. People's other answers then say little of their traits, and a
# loading can run away with far more answers, and from a smaller size and error.
_FEW_TO_CREEP, _STEEP_IF_SPARSE, _VAGUE_IF_SPARSE = {False: 100, True: 1000}, 2.5, 0.3
# Standard errors, given the trait, beyond which a parameter is undetermined.
_VAGUE_RARE_LOADING = (0.15, 0.6)  # between these, if it is within 3 errors of 0
_VAGUE_RARE_INTERCEPT, _VAGUE_STEEP_LOADING, _VAGUE_EFFECT = 0.7, 0.5, 0.625
_CLEARLY_DETERMINED = 0.07  # so far under those that a few of the rows can tell
_VAGUE_LOG_VARIANCE = 0.75  # not given the trait
_STEEP, _LARGE_EFFECT = 5.0, 0.75  # an effect's usual size is for half of a contrast
_SMALL_RESIDUAL = 1.5  # over √N, as a share of the item's variance
_USUAL_LOADINGS, _LOADING_SPREAD = (0.5, 2.5), 0.35  # the spread is relative
_RUNAWAY_SD, _INTERCEPT_SD, _LOG_VARIANCE_SD = 1.5, 1.5, 0.75
# An intercept's error is this large if a class is expected to give some answer under 0.1 times.
_VAGUE_IN_A_CLASS = 3.2
# So wide that it costs about 0.03 in log-likelihood, by which users choose the number of classes.
_CLASS_INTERCEPT_SD = 15.0
_COPY_SD = 0.7  # over √N, as the likelihood of two copies rises with N for ever
_EFFECT_SDS = {
    Kind.INTERCEPT: 0.75,
    Kind.LOADING: 0.375,
    Kind.OPTION_LOADING: 0.375,
    Kind.LOG_RESIDUAL_VARIANCE: 0.5,
    Kind.MEMBERSHIP: 0.75,
}
# A tiny group's distance from the average: where it needs a prior, and that prior's SD.
_TINY_GROUP, _GROUP_PRIORS = 20, {Kind.MEAN: (2.0, 1.5), Kind.LOG_VARIANCE: (1.5, 0.75)}


def answer_counts(runner: Runner) -> np.ndarray:
    totals = runner.totals
    return runner.n - runner.weight_factor * totals.answer_counts[totals.first_answer - 1]


def may_creep(runner: Runner) -> np.ndarray:
    """The items whose loadings a first fit holds by wide priors."""
    most = _FEW_TO_CREEP[runner.totals.is_sparse]
    return answer_counts(runner) < min(most, runner.n / 4)


def needed_priors(solution: Solution) -> list[tuple[Prior, str]]:
    """A prior for each free parameter that needs one, with the reason."""
    evidence, table = _Evidence(solution), solution.model.table
    if not evidence.is_suspect.any():
        return []
    needs = evidence.loadings() | evidence.intercepts() | evidence.residuals() | evidence.effects()
    needs |= evidence.class_intercepts()
    needs |= evidence.copies([n for n, need in needs.items() if need[0] in (RUNAWAY, VANISHING)])
    return [
        (Prior(same_as(table.rows[number]), centre, sd), reason)
        for number, (reason, centre, sd) in sorted(needs.items())
    ]


def tiny_groups(solution: Solution, schema: Schema) -> list[tuple[Prior, str]]:
    """Priors for tiny groups that lie far out, and what each is on.

    They are on a group's distance from the average, so it does not matter which is the reference.
    """
    model, table, runner = solution.model, solution.model.table, solution.problem.runner
    design = schema.design
    factors: dict[tuple[int, int, Node], list[Row]] = defaultdict(list)
    for number in np.flatnonzero(table.is_impact & table.has(Status.FREE)).tolist():
        row, ((node, _), *others) = table.rows[number], design.recipes[table.column[number]]
        is_group = len(runner.totals.column_values[row.column] or ()) == 2 and not others
        if is_group and row.kind in _GROUP_PRIORS:
            factors[row.kind, row.position, node].append(row)
    found = []
    for (kind, d, node), rows in factors.items():
        columns, (far, sd) = [row.column for row in rows], _GROUP_PRIORS[Kind(kind)]
        unit = np.exp(max(_log_variances(solution)[d], 0) / 2) if kind == Kind.MEAN else 1
        covariance = runner.totals.design_covariance[np.ix_(columns, columns)]
        for apart in runner.rare_patterns(tuple(columns)):
            if abs(apart @ [model.value(row) for row in rows]) < far * unit:
                continue
            if runner.n / (1 + apart @ np.linalg.solve(covariance, apart)) < _TINY_GROUP:
                level = design.names[columns[np.argmax(apart)]]
                level = level if apart.max() > 0 else f"the reference level of {node.text}"
                what = describe(rows[0]._replace(column=0), model, schema)
                prior = Prior(tuple(zip(rows, apart.tolist(), strict=True)), 0.0, sd * unit)
                found.append((prior, f"{what} for {level}"))
    return found


def _log_variances(solution: Solution) -> np.ndarray:
    """Of each dimension, with any random effects."""
    model = solution.model
    if not model.n_random_effects:
        return model.values[model.table.is_baseline(Kind.LOG_VARIANCE)]
    return np.log(model.latent_covariance(solution.problem.runner.totals.design_mean[None])[0, 0])


class _Evidence:
    """Arrays have an entry for each row of the table."""

    def __init__(self, solution: Solution) -> None:
        self._solution, self._model, problem = solution, solution.model, solution.problem
        table, runner, values = self._model.table, problem.runner, self._model.values
        self._table, self._runner, self._at_edge = table, runner, solution.at_edge
        self._unit, self._centre = np.ones(len(table)), np.zeros(len(table))
        self._unit[problem.parameters.free_rows] = problem.sizes.usual
        self._centre[problem.parameters.free_rows] = problem.sizes.centre
        is_loading = table.is_slope
        if (log_variances := _log_variances(solution)).any():
            sds = np.exp(np.clip(log_variances / 2, -1, 2))
            self._unit[is_loading] /= sds[table.dimension[is_loading]]
        self._size = (values - self._centre) / self._unit
        totals, size = runner.totals, np.abs(self._size)
        few = np.clip(runner.n / 10, *_FEW_ANSWERS)
        self._is_rare = (answer_counts(runner) < few)[table.item] & (table.item >= 0)
        is_suspect = (
            (self._at_edge & (table.item >= 0)) | self._is_rare | (is_loading & (size > _STEEP))
        )
        self._creeps = is_loading & (size > _STEEP_IF_SPARSE)
        if self._creeps.any():
            self._creeps &= may_creep(runner)[table.item] & totals.is_sparse
        is_suspect |= self._creeps
        self._is_effect = table.is_dif
        if self._model.n_classes > 1:
            self._is_effect = table.is_a(Kind.MEMBERSHIP) & (table.column > 0)
            is_suspect |= table.is_a(Kind.INTERCEPT)
        is_suspect |= self._is_effect & (size > _LARGE_EFFECT)
        if totals.value_sums.size:  # the centre is the log of half of the item's variance
            is_small = self._size < np.log(2 * _SMALL_RESIDUAL / np.sqrt(runner.n))
            self._is_small = is_small & table.is_baseline(Kind.LOG_RESIDUAL_VARIANCE)
            is_suspect |= self._is_small
        self.is_suspect = is_suspect & table.has(Status.FREE)
        self._errors = self._errors_given_the_trait() if self.is_suspect.any() else size

    def _errors_given_the_trait(self) -> np.ndarray:
        """For the suspects' items, from the M-step's curvature, which is cheap at any size."""
        if (curvature := self._solution.curvature) is not None:
            return self._errors_by(curvature)
        if self._solution.problem.thinning_pays:
            rough = self._errors_by(self._curvature(thinned(e_step)))
            if rough[self.is_suspect].max() < _CLEARLY_DETERMINED:
                return rough
        return self._errors_by(self._curvature(e_step))

    def _curvature(self, step: Callable[..., Sums]) -> np.ndarray:
        problem, runner, rule = self._solution.problem, self._runner, self._solution.rule
        sums = adequate_sums(runner, self._model, problem.layout, rule, CURVATURE, step)[0]
        return runner.weight_factor * problem.parameters.gather_tiles(sums.curvature)

    def _errors_by(self, curvature: np.ndarray) -> np.ndarray:
        parameters = self._solution.problem.parameters
        errors = np.zeros(len(self._table))
        for places, entries in parameters.tiles.by_size():
            rows = parameters.free_rows[places]
            is_wanted = self.is_suspect[rows].any(axis=1)
            rows, half = rows[is_wanted], curvature[entries[is_wanted]]
            units = self._unit[rows]
            information = (half + half.swapaxes(1, 2)) * units[..., None] * units[:, None]
            inverse = np.linalg.inv(information + 1e-6 * np.eye(rows.shape[1]))
            errors[rows] = np.sqrt(np.abs(np.einsum("tii->ti", inverse)))
        return errors

    def _needs(
        self, chosen: np.ndarray, reason: str, centre: np.ndarray | float, sd: float
    ) -> Needs:
        centres = self._centre + centre * self._unit
        numbers = np.flatnonzero(chosen & self._table.has(Status.FREE)).tolist()
        return {n: (reason, float(centres[n]), float(sd * self._unit[n])) for n in numbers}

    def _usual_loading(self, own: np.ndarray) -> float:
        return float(np.clip(np.median(np.abs(self._size[own])), *_USUAL_LOADINGS))

    def loadings(self) -> Needs:
        """Priors around the median loading of the same dimension."""
        size, errors, needs = self._size, self._errors, Needs()
        is_vague = self._is_rare & (errors > np.clip(np.abs(size) / 3, *_VAGUE_RARE_LOADING))
        # Above a floor of guessing, steep slopes are common and their errors twice as large.
        has_floor = np.array([bool(item.form.unions) for item in self._model.items])
        vague_if_steep = _VAGUE_STEEP_LOADING * (1 + has_floor[self._table.item])
        runs_away = self._at_edge | ((np.abs(size) > _STEEP) & (errors > vague_if_steep))
        runs_away |= self._creeps & (errors > _VAGUE_IF_SPARSE)
        table, is_ordered = self._table, np.array([i.family.is_ordered for i in self._model.items])
        # Options' loadings have no usual sign.
        of_options = table.is_slope & (table.column == 0) & ~is_ordered[table.item]
        needs |= self._needs(of_options & runs_away, RUNAWAY, 0.0, _RUNAWAY_SD)
        needs |= self._needs(of_options & is_vague, RARE, 0.0, _RUNAWAY_SD)
        for d in range(len(self._model.dimensions)):
            if not (
                own := table.is_baseline(Kind.LOADING) & (table.position == d) & ~of_options
            ).any():
                continue
            usual = self._usual_loading(own)
            # A few answers do not show that an item runs the other way, unless many items do.
            z = np.clip(size / np.maximum(errors, 0.1), -4, 4)
            direction = np.sign(z[own].sum()) or 1.0
            is_balanced = np.mean(direction * z[own] < -1.5) >= 0.25
            signs = np.where(direction * z < (0 if is_balanced else -3), -direction, direction)
            needs |= self._needs(own & runs_away, RUNAWAY, np.sign(size) * usual, _RUNAWAY_SD)
            needs |= self._needs(own & is_vague, RARE, signs * usual, _LOADING_SPREAD * usual)
        return needs

    def intercepts(self) -> Needs:
        """Priors around the median intercept, for items with two categories."""
        is_binary = np.array([len(item.used) == 2 for item in self._model.items])[self._table.item]
        own = self._table.is_baseline(Kind.INTERCEPT) & is_binary
        is_vague = own & self._is_rare & (self._errors > _VAGUE_RARE_INTERCEPT)
        # An intercept that other items follow stands for more than its own item.
        is_vague[
            [self._table.number[row] for tie in self._table.ties.values() for row, _ in tie]
        ] = False
        if not is_vague.any():
            return {}
        return self._needs(is_vague, RARE, float(np.median(self._size[own])), _INTERCEPT_SD)

    def class_intercepts(self) -> Needs:
        """Wide priors around what the answers of all classes together suggest."""
        if self._model.n_classes == 1:
            return {}
        is_vague = self._table.is_a(Kind.INTERCEPT) & (self._errors > _VAGUE_IN_A_CLASS)
        if not is_vague.any():
            return {}
        pooled = with_starting_values(self._model, self._runner).values
        return self._needs(is_vague, UNUSED, pooled, _CLASS_INTERCEPT_SD)

    def residuals(self) -> Needs:
        own = self._table.is_baseline(Kind.LOG_RESIDUAL_VARIANCE)
        vanishes = own & self._at_edge
        if own.any() and (self._is_small & ~vanishes).any():
            vanishes |= self._is_small & ~(self._variances() < _VAGUE_LOG_VARIANCE**2)
        return self._needs(vanishes, VANISHING, -0.5, _LOG_VARIANCE_SD)

    def _variances(self) -> np.ndarray:
        if goes_by_item(self._model, self._runner):  # the trait is then as good as given
            return self._errors**2
        optimum = optimum_of(self._solution)
        try:
            covariance, undetermined = uncertainty_at(optimum, self._runner, robust=False)
        except InputError:  # too many parameters
            return self._errors**2
        return np.where(undetermined, np.inf, np.diagonal(covariance))

    def effects(self) -> Needs:
        table, needs = self._table, Needs()
        is_vague = self.is_suspect & (self._errors > _VAGUE_EFFECT)
        runs_away = (is_vague | self._at_edge) & self._is_effect
        for kind, sd in _EFFECT_SDS.items():
            needs |= self._needs(runs_away & table.is_a(kind), RUNAWAY, 0.0, sd)
        return needs

    def copies(self, runaways: list[int]) -> Needs:
        """Tight priors for two copies, which would otherwise become the trait."""
        table, items = self._table, set(self._table.item[runaways].tolist())
        pairs = ItemPairs.of(self._model, self._runner).copies(self._model) if items else []
        if not (copied := [j for pair in pairs if items.intersection(pair) for j in pair]):
            return {}
        is_copy, sd = np.isin(table.item, copied), _COPY_SD / np.sqrt(self._runner.n)
        loadings = table.is_baseline(Kind.LOADING)
        centre = np.sign(self._size) * self._usual_loading(loadings)
        needs = self._needs(is_copy & table.is_baseline(Kind.LOG_RESIDUAL_VARIANCE), COPY, 0.0, sd)
        return needs | self._needs(is_copy & loadings, COPY, centre, sd)
