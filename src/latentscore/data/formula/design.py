"""The columns that a model's formulas make out of the covariates."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import product
from math import prod
from typing import Any

import numpy as np

from latentscore.data.formula.covariates import Covariate, Sources
from latentscore.data.formula.expressions import Node
from latentscore.data.formula.grammar import Product, parse_formula
from latentscore.data.formula.transforms import State, evaluate, width
from latentscore.data.limits import MAX_DESIGN_COLUMNS, check_limit
from latentscore.data.messages import shown, unknown_name
from latentscore.data.tables.cells import Label
from latentscore.data.tables.table import as_frame
from latentscore.exceptions import InputError

# A design column is a product of parts: one column of each of some factors.
Recipe = tuple[tuple[Node, int], ...]


@dataclass(frozen=True)
class Term:
    """One term of a formula.

    Attributes
    ----------
    name : str
        Such as ``"age:site"``.
    columns : tuple of int
        Its columns in the design.
    factors : frozenset of str
        The names of its factors; a main effect has one, which is its own name.
    """

    name: str
    columns: tuple[int, ...]
    factors: frozenset[str]


@dataclass(frozen=True, eq=False)
class Design:
    """The union of all formulas' columns; column 0 is the constant.

    A sample's design holds ``(raw column - centre) / scale``.

    Attributes
    ----------
    centre, scale : ndarray of shape (n_columns,)
    recipes : tuple
        The parts that each column multiplies.
    sources : mapping from name to Covariate
    states : mapping from expression to its learned constants
    dot : tuple of str
        The covariates that "." stands for.
    missing_covariates : {"error", "impute", "drop"}
    """

    centre: np.ndarray = field(default_factory=lambda: np.zeros(1))
    scale: np.ndarray = field(default_factory=lambda: np.ones(1))
    recipes: tuple[Recipe, ...] = ((),)
    sources: Mapping[str, Covariate] = field(default_factory=dict)
    states: Mapping[str, State] = field(default_factory=dict)
    dot: tuple[str, ...] = ()
    missing_covariates: str = "error"

    @cached_property
    def names(self) -> tuple[str, ...]:
        """Such as ``("1", "age", "site[B]", "age:site[B]")``."""
        return tuple(
            ":".join(self._part_name(*part) for part in recipe) or "1" for recipe in self.recipes
        )

    @property
    def covariates(self) -> tuple[str, ...]:
        """The names of the source columns."""
        return tuple(self.sources)

    @property
    def levels(self) -> Mapping[str, tuple[Label, ...]]:
        """Each categorical covariate's levels, the reference first."""
        return {name: source.levels for name, source in self.sources.items() if source.levels}

    @property
    def origin(self) -> np.ndarray:
        """The standardised row of someone whose raw columns are all 0."""
        return np.eye(1, len(self.centre)) - self.centre / self.scale

    def typical(self) -> dict[str, Label]:
        """Each covariate's mean or commonest level."""
        return {name: source.typical for name, source in self.sources.items()}

    def uncentred(self) -> "Design":
        """The same design, with its origin where the raw columns are 0."""
        return replace(self, centre=np.zeros_like(self.centre))

    def columns(self, formula: str | None) -> tuple[int, ...]:
        """The columns of a formula, never including the constant."""
        return tuple(column for term in self.terms(formula) for column in term.columns)

    def terms(self, formula: str | None) -> tuple[Term, ...]:
        """The terms of a formula, main effects first."""
        if not isinstance(formula, str) or formula not in self._known_terms:
            terms = tuple(self._term(*entry) for entry in self._expand(formula))
            self._known_terms[formula] = terms
        return self._known_terms[formula]

    def matrix(self, frame: Any) -> np.ndarray:
        """The standardised (rows, columns) design for a frame of covariates alone."""
        frame = as_frame(frame, "covariates")[0]
        sources = Sources([frame], {name: c.missing for name, c in self.sources.items()})
        everyone = np.ones(len(frame), np.bool_)
        if self.missing_covariates != "impute":
            sources.refuse_missing(everyone)
        return self.standardised(self.raw(sources, everyone))

    def raw(self, sources: Sources, strict: np.ndarray) -> np.ndarray:
        """The (columns, rows) raw design. Outside the `strict` rows it may not be finite."""
        raw = np.ones((len(self.recipes), len(strict)))
        factors = {node for recipe in self.recipes for node, _ in recipe}
        values = {node: self.factor(node, sources, strict) for node in factors}
        with np.errstate(invalid="ignore", over="ignore"):
            for column, recipe in zip(raw, self.recipes, strict=True):
                for node, part in recipe:
                    column *= values[node][part]
        return raw

    def factor(self, node: Node, sources: Sources, strict: np.ndarray) -> np.ndarray:
        """The (columns, rows) values of one factor."""
        impute = self.missing_covariates == "impute"
        if node.op == "levels":
            return sources.indicators(self.sources[node.text], impute, strict)
        values = np.atleast_2d(
            evaluate(node, lambda x: sources.numbers(self.sources[x], impute, strict), self.states)
        )
        if node.op != "name" and (wrong := ~np.isfinite(values).all(axis=0) & strict).any():
            where = [f"{x} is {sources.cells[x].first(wrong)}" for x in node.covariates()]
            raise InputError(
                f"{node.text} is not a finite number where {' and '.join(dict.fromkeys(where))}. "
                "Correct the data or change the formula, for example to log(x + 1)."
            )
        return values

    def standardised(self, raw: np.ndarray) -> np.ndarray:
        design = np.empty(raw.shape[::-1])
        for k, column in enumerate(raw):
            np.divide(column - self.centre[k], self.scale[k], out=design[:, k])
        return design

    def with_formulas(self, formulas: Iterable[str]) -> "Design":
        """The design of these formulas, not yet standardised."""
        found: dict[frozenset[tuple[Node, int]], Recipe] = {frozenset(): ()}
        spelling: dict[frozenset[Node], Product] = {}
        for formula in formulas:
            for factors, recipes in self._expand(formula):
                order = spelling.setdefault(frozenset(factors), factors)
                for recipe in recipes:
                    parts = dict(recipe)
                    found.setdefault(frozenset(recipe), tuple((x, parts[x]) for x in order))
                _check_width(len(found) - 1)
        return self.with_recipes(tuple(found.values()))

    def with_recipes(self, recipes: tuple[Recipe, ...]) -> "Design":
        _check_width(len(recipes) - 1)
        size = len(recipes)
        design = replace(self, recipes=recipes, centre=np.zeros(size), scale=np.ones(size))
        if len(set(design.names)) < size:
            twice = next(name for name in design.names if design.names.count(name) > 1)
            raise InputError(f"Two effects would be called {shown(twice)}. Rename a covariate.")
        return design

    @cached_property
    def _known_terms(self) -> dict[str | None, tuple[Term, ...]]:
        return {}

    @cached_property
    def _places(self) -> dict[frozenset[tuple[Node, int]], int]:
        return {frozenset(recipe): k for k, recipe in enumerate(self.recipes)}

    def _resolve(self, node: Node) -> Node:
        source = self.sources.get(node.text)
        if node.op == "C" or (node.op == "name" and source and not source.continuous):
            return Node("levels", node.text)
        return node

    def _expand(self, formula: str | None) -> list[tuple[Product, list[Recipe]]]:
        dot = [
            Node("levels" if name in self.sources and self.sources[name].levels else "name", name)
            for name in self.dot
        ]
        terms = parse_formula(formula).expand(dot, self._resolve)
        for name in (x for factors in terms for node in factors for x in node.covariates()):
            if name not in self.sources:
                raise unknown_name(name, self.sources, "A formula", "a covariate of the model")
        present = {frozenset(), *map(frozenset, terms)}
        return [(factors, self._recipes(factors, present)) for factors in terms]

    def _recipes(self, factors: Product, present: set[frozenset[Node]]) -> list[Recipe]:
        # As in R, a factor keeps its reference level only if no simpler term covers it, so that
        # "site + site:age" has a slope for every site.
        parts = [
            range(frozenset(factors) - {node} in present, len(self.sources[node.text].levels))
            if node.op == "levels"
            else range(width(node))
            for node in factors
        ]
        _check_width(prod(map(len, parts)) - 1)
        recipes = [tuple(zip(factors, choice, strict=True)) for choice in product(*parts)]
        every_cell = all(x.op == "levels" and 0 in p for x, p in zip(factors, parts, strict=True))
        return recipes[1:] if every_cell else recipes

    def _term(self, factors: Product, recipes: list[Recipe]) -> Term:
        places = (self._places.get(frozenset(recipe)) for recipe in recipes)
        columns = tuple(sorted(place for place in places if place is not None))
        if not columns:
            name = ":".join(map(self._factor_name, factors))
            raise unknown_name(name, self.names[1:], "A formula", "a term of the model")
        names = [self._factor_name(node) for node, _ in self.recipes[columns[0]]]
        return Term(":".join(names), columns, frozenset(names))

    def _factor_name(self, node: Node) -> str:
        both = node.op == "levels" and self.sources[node.text].continuous
        return f"C({node.text})" if both else node.text

    def _part_name(self, node: Node, part: int) -> str:
        if node.op == "levels":
            return f"{self._factor_name(node)}[{self.sources[node.text].levels[part]}]"
        return f"{node.text}[{part + 1}]" if width(node) > 1 else node.text


def _check_width(n_columns: int) -> None:
    advice = "Use fewer covariates, levels or interactions."
    check_limit("design columns", n_columns, MAX_DESIGN_COLUMNS, advice)
