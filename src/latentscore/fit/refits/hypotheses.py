"""Wald, score and likelihood-ratio tests that some DIF parameters are 0."""

from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.special import chdtrc, fdtrc

from latentscore.data import Design, Term
from latentscore.engine.layout import Layout
from latentscore.engine.rules import Rule
from latentscore.fit.identification import Overlap
from latentscore.fit.optimiser import Ascent, Solution
from latentscore.fit.problem import Problem, Settings
from latentscore.fit.refits.unchosen import with_impact_in_full
from latentscore.fit.search.candidates import candidate_effects
from latentscore.inference.covariance import Curvature, curvature_at, invert
from latentscore.model import Kind, Model, Row, Status
from latentscore.model.constraints import ParameterMap
from latentscore.model.parameters import SLOPES
from latentscore.model.penalty import Penalty, Pull
from latentscore.results.calibration import Calibration

_TOLERANCE = 1e-5  # in the log-likelihood of a refit
# Shares of a new parameter's information that are left once the others are free.
_PERHAPS_UNIDENTIFIED = 0.05
_FLAT = 1e-4


class Hypothesis(NamedTuple):
    """That the `tested` rows are 0, with the `needed` ones free."""

    item: int
    term: Term
    tested: tuple[Row, ...]
    needed: tuple[Row, ...]


class Outcome(NamedTuple):
    test: str
    statistic: float
    design_effect: float = 1.0


class _Fit(NamedTuple):
    model: Model
    rule: Rule
    at_edge: np.ndarray


def all_terms(design: Design) -> list[Term]:
    """The terms of all of a model's formulas. A reference level's own column is in none."""
    columns: dict[tuple[str, ...], list[int]] = {}
    for column, recipe in enumerate(design.recipes[1:], start=1):
        if len(recipe) > 1 or recipe[0][0].op != "levels" or recipe[0][1]:
            columns.setdefault(tuple(node.text for node, _ in recipe), []).append(column)
    return [Term(":".join(names), tuple(own), frozenset(names)) for names, own in columns.items()]


class DifTester:
    """Tests around one fitted model. All other DIF stays as it is in that model."""

    def __init__(self, calibration: Calibration, settings: Settings) -> None:
        calibration.fitted_people("Fit it to the data to test for DIF.")
        training = with_impact_in_full(calibration, settings).fitted_people()
        optimum = training.optimum
        self._fitted = _Fit(optimum.model, optimum.rule, optimum.at_edge)
        self._model, self._design = optimum.model, calibration.schema.design
        self._runner, self._robust = calibration.runner(), calibration.is_robust
        self._error_df, self._settings = calibration.error_df, settings
        self._overlap = Overlap(self._runner, len(self._model.items))

    def hypotheses(
        self, items: Iterable[int], terms: Sequence[Term], kind: str, by_threshold: bool
    ) -> list[Hypothesis]:
        """One for each item and term with something to test.

        An effect is tested together with the model's effects that build on it (its interactions,
        its loading effect), and with those that it builds on set free. Otherwise the result would
        depend on the covariates' coding and on θ's origin.
        """
        table, found = self._model.table, []
        factors = [frozenset(node.text for node, _ in recipe) for recipe in self._design.recipes]
        parts = [set(recipe) for recipe in self._design.recipes]
        every_term = all_terms(self._design)
        for item in dict.fromkeys(table.leaders.get(j, j) for j in items):
            own = [(table.rows[k], table.status[k]) for k in table.of_item(item)]
            present = [row for row, status in own if row.column and status == Status.FREE]
            traits = self._model.items[item].traits
            is_rigid = any(
                table.status_of(Row(Kind.LOADING, item, d)) == Status.FIXED for d in traits
            )
            on_loadings = kind != "intercept" and not is_rigid
            for term in terms:
                target = factors[term.columns[0]]
                within = [other for other in every_term if other.factors <= target]
                # A term may be one level alone, such as country[GRC].
                chosen = [parts[column] for column in term.columns]
                if not (is_whole := "[" not in term.name or term.factors == target):
                    within = [other for other in within if other.factors < target] + [term]
                effects = candidate_effects(
                    self._model, [item], within, self._overlap, on_loadings, by_threshold
                )
                absent = [row for effect in effects for row in effect.rows]
                tested = tuple(
                    row
                    for row in present + absent
                    if factors[row.column] >= target
                    and (is_whole or any(own <= parts[row.column] for own in chosen))
                    and (kind != "loading" or row.kind in SLOPES)
                )
                if tested:
                    needed = tuple(row for row in absent if row not in tested)
                    found.append(Hypothesis(item, term, tested, needed))
        return found

    def run(self, hypotheses: Sequence[Hypothesis], test: str) -> list[Outcome]:
        """With "auto", whichever of the Wald and score tests needs no refit."""
        if test == "auto" and any(item.form.unions for item in self._model.items):
            test = "lr"  # with guessing, the likelihood is too far from quadratic for the others
        shared = None if test == "lr" else self._expand(self._fitted, hypotheses)
        return [self._outcome(hypothesis, test, shared) for hypothesis in hypotheses]

    def p_values(self, statistics: np.ndarray, df: np.ndarray) -> np.ndarray:
        if np.isinf(self._error_df):
            return chdtrc(df, statistics)
        # Hotelling's distribution, as the scores' covariance rests on the clusters alone.
        n = self._error_df + 1
        return fdtrc(df, np.where(n > df, n - df, np.nan), statistics * (n - df) / ((n - 1) * df))

    def _outcome(self, hypothesis: Hypothesis, test: str, shared: "_Expansion | None") -> Outcome:
        in_model = [row in self._model.table.number for row in hypothesis.tested]
        is_at_hand = {"auto": True, "wald": all(in_model), "score": not any(in_model), "lr": False}
        expansion = shared if is_at_hand[test] else None
        is_doubtful = expansion is None or expansion.share_left(hypothesis) < _PERHAPS_UNIDENTIFIED
        if is_doubtful and self._overlap.unidentified_impact(self._larger(hypothesis)):
            return Outcome("not identified", np.nan)
        if expansion is None and test != "lr":
            model = self._larger(hypothesis) if test == "wald" else self._smaller(hypothesis)
            solution = self._refit(model)
            fit = _Fit(solution.model, solution.rule, solution.at_edge)
            expansion = self._expand(fit, [hypothesis])
        # Gross DIF can leave the likelihood far from quadratic, where only the ratio is sound.
        if expansion is not None and expansion.is_regular(hypothesis):
            return expansion.outcome(hypothesis)
        return self._likelihood_ratio(hypothesis)

    def _likelihood_ratio(self, hypothesis: Hypothesis) -> Outcome:
        smaller, larger = map(self._refit, (self._smaller(hypothesis), self._larger(hypothesis)))
        if not (smaller.converged and larger.converged):
            return Outcome("not converged", np.nan)
        low, high = (
            s.loglik - _pull(s.model, s.problem.parameters).value for s in (smaller, larger)
        )
        ratio = max(2 * (high - low), 0.0)
        if not self._robust:
            return Outcome("lr", ratio)
        for solution in (larger, smaller):
            fit = _Fit(solution.model, solution.rule, solution.at_edge)
            if (expansion := self._expand(fit, [hypothesis])).is_regular(hypothesis):
                return Outcome("scaled lr", ratio / expansion.outcome(hypothesis).design_effect)
        return Outcome("not identified", np.nan)

    def _larger(self, hypothesis: Hypothesis) -> Model:
        return self._model.with_free(hypothesis.tested + hypothesis.needed)

    def _smaller(self, hypothesis: Hypothesis) -> Model:
        return self._larger(hypothesis).without(hypothesis.tested)

    def _refit(self, model: Model) -> Solution:
        return self._as_fitted if model.table.rows == self._model.table.rows else self._climb(model)

    @cached_property
    def _as_fitted(self) -> Solution:
        """The fitted model under the refits' rule, so that integration errors cancel."""
        return self._climb(self._model)

    def _climb(self, model: Model) -> Solution:
        problem = Problem(model, self._runner, self._settings)
        return Ascent(problem, model, self._fitted.rule).run(_TOLERANCE)

    def _expand(self, fit: _Fit, hypotheses: Sequence[Hypothesis]) -> "_Expansion":
        rows = list(dict.fromkeys(row for h in hypotheses for row in h.tested + h.needed))
        full = fit.model.with_free(rows)
        layout, table = Layout(full), full.table
        curvature = curvature_at(full, layout, fit.rule, self._runner, self._robust)
        if full.priors:  # the fit is at the top of the likelihood times these
            pull, spread = _pull(full, layout.parameters), curvature.score_covariance
            bend = layout.parameters.tiles.dense(pull.curvature(layout.parameters))
            spread = None if spread is None else spread + bend
            curvature = Curvature(
                curvature.gradient - pull.gradient, curvature.information + bend, spread
            )
        is_estimated = np.zeros(len(table), bool)
        is_estimated[[table.number[row] for row in fit.model.table.rows]] = ~fit.at_edge & (
            fit.model.table.has(Status.FREE)
        )
        inverse, undetermined = invert(curvature, is_estimated[layout.parameters.free_rows])
        numbers = np.array([table.number[row] for row in rows])
        free = layout.parameters.free_of_row[numbers]
        is_new = np.array([row not in fit.model.table.number for row in rows])
        new = free[is_new]
        directions = inverse[:, free]
        directions[:, is_new] = -inverse @ curvature.information[:, new]
        directions[new, np.flatnonzero(is_new)] = 1.0
        spread = curvature.score_covariance
        assumed = directions.T @ curvature.information @ directions
        return _Expansion(
            {row: place for place, row in enumerate(rows)},
            is_new,
            ~is_new & (undetermined[free] | ~is_estimated[numbers]),
            full.values[numbers] + curvature.gradient @ directions,
            assumed,
            assumed if spread is None else directions.T @ spread @ directions,
            directions[free],
            np.abs(np.diagonal(curvature.information))[free],
        )


def _pull(model: Model, parameters: ParameterMap) -> Pull:
    penalty = Penalty.of(model.priors, model.table, parameters)
    return penalty.at(model.values[parameters.free_rows])


class _Expansion(NamedTuple):
    """The log-likelihood's second-order expansion around a fit, for some rows.

    A row in the fit is represented by its estimate, and a new row by its efficient score. The
    test of one Newton step's estimates is then Wald's for the former and Rao's for the latter.
    """

    place: dict[Row, int]
    is_new: np.ndarray
    at_edge: np.ndarray
    values: np.ndarray
    assumed: np.ndarray  # the values' covariance if rows were an independent, unweighted sample
    actual: np.ndarray
    following: np.ndarray  # [i, j]: how far row i follows when the new row j moves
    information: np.ndarray  # of each row, with all others held

    def share_left(self, hypothesis: Hypothesis) -> float:
        own = self._places(hypothesis)
        new = own[self.is_new[own]]
        scale = np.sqrt(self.information[new]) + 1e-150
        shares = np.linalg.eigvalsh(self.assumed[np.ix_(new, new)] / np.outer(scale, scale))
        return float(shares.min(initial=1.0))

    def is_regular(self, hypothesis: Hypothesis) -> bool:
        at_edge = self.at_edge[self._places(hypothesis)].any()
        return not at_edge and self.share_left(hypothesis) > _FLAT

    def outcome(self, hypothesis: Hypothesis) -> Outcome:
        own, df = self._places(hypothesis), len(hypothesis.tested)
        is_new, block = self.is_new[own], np.ix_(own, own)
        new = own[is_new]
        to_estimates = np.eye(len(own))[:df]
        to_estimates[:, is_new] = self.following[np.ix_(own[:df], new)] @ np.linalg.inv(
            self.assumed[np.ix_(new, new)]
        )
        estimates = to_estimates @ self.values[own]
        assumed, actual = (
            to_estimates @ m[block] @ to_estimates.T for m in (self.assumed, self.actual)
        )
        name = "score" if is_new[:df].all() else "wald + score" if is_new[:df].any() else "wald"
        return Outcome(
            name,
            float(estimates @ np.linalg.pinv(actual, hermitian=True) @ estimates),
            float(np.trace(np.linalg.solve(assumed, actual)) / df),
        )

    def _places(self, hypothesis: Hypothesis) -> np.ndarray:
        return np.array([self.place[row] for row in hypothesis.tested + hypothesis.needed])
