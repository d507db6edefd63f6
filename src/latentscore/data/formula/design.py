"""The columns that a model's formulas make out of the covariates."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from latentscore.data.formula.background import Background, sources_in
from latentscore.data.formula.covariates import Covariate, Sources
from latentscore.data.formula.expressions import Node
from latentscore.data.formula.factors import Factors, Recipe, check_width
from latentscore.data.formula.grammar import Product, parse_formula
from latentscore.data.formula.transforms import State, evaluate
from latentscore.data.messages import shown, unknown_name
from latentscore.data.tables.cells import Label
from latentscore.data.tables.frames import as_frame
from latentscore.exceptions import InputError


@dataclass(frozen=True)
class Term:
    """One term of a formula.

    Attributes
    ----------
    name : str
        Such as ``"age:site"``, or ``"site[B]"`` for one level alone.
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
    background : Background or None
        What gives those of the `sources` that are principal components.
    """

    centre: np.ndarray = field(default_factory=lambda: np.zeros(1))
    scale: np.ndarray = field(default_factory=lambda: np.ones(1))
    recipes: tuple[Recipe, ...] = ((),)
    sources: Mapping[str, Covariate] = field(default_factory=dict)
    states: Mapping[str, State] = field(default_factory=dict)
    dot: tuple[str, ...] = ()
    missing_covariates: str = "error"
    background: Background | None = None

    @cached_property
    def names(self) -> tuple[str, ...]:
        """Such as ``("1", "age", "site[B]", "age:site[B]")``."""
        name = self._factors.part_name
        return tuple(":".join(name(*part) for part in recipe) or "1" for recipe in self.recipes)

    @property
    def covariates(self) -> tuple[str, ...]:
        """The names of the source columns."""
        return tuple(self.sources)

    @property
    def levels(self) -> Mapping[str, tuple[Label, ...]]:
        """Each categorical covariate's levels, the reference first."""
        return {name: source.levels for name, source in self.sources.items() if source.levels}

    @property
    def average(self) -> np.ndarray:
        """The standardised row of someone whose raw columns are at their `centre`."""
        return np.eye(1, len(self.centre))

    @property
    def origin(self) -> np.ndarray:
        """The standardised row of someone whose raw columns are all 0."""
        return self.average - self.centre / self.scale

    def typical(self) -> dict[str, Label]:
        """Each covariate's mean or commonest level."""
        return {name: source.typical for name, source in self.sources.items()}

    def uncentred(self) -> "Design":
        """The same design, with its origin where the raw columns are 0."""
        return replace(self, centre=np.zeros_like(self.centre))

    def columns(self, formula: str | None) -> tuple[int, ...]:
        """The columns of a formula, never including the constant."""
        return tuple(dict.fromkeys(k for term in self.terms(formula) for k in term.columns))

    def terms(self, formula: str | None) -> tuple[Term, ...]:
        """The terms of a formula, main effects first."""
        if not isinstance(formula, str) or formula not in self._known_terms:
            terms = tuple(self._term(*entry) for entry in self._expand(formula))
            self._known_terms[formula] = terms
        return self._known_terms[formula]

    def formula_of(self, columns: Iterable[int]) -> str | None:
        """A formula that gives just these columns on the same data; None if there are none.

        It has whole terms where all of their columns are there, and otherwise single levels.
        """
        recipes = [self.recipes[column] for column in sorted(set(columns)) if column]
        formula = self._factors.formula(self._factors.terms_of(recipes))
        return (self.background.abridged(formula) if self.background else formula) or None

    def is_factor(self, columns: Sequence[int]) -> bool:
        """Whether these are the columns of one categorical covariate, without its reference."""
        node = self.recipes[columns[0]][0][0]
        levels = range(1, len(self.sources[node.text].levels) if node.op == "levels" else 0)
        return [self.recipes[k] for k in columns] == [((node, level),) for level in levels]

    def matrix(self, frame: Any) -> np.ndarray:
        """The standardised (rows, columns) design for a frame of covariates alone."""
        frame = as_frame(frame, "covariates")[0]
        missing = {name: source.missing for name, source in self.sources.items()}
        sources = sources_in([frame], missing, self.background)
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
        return np.vstack([values, 1 - values]) if node.is_comparison else values

    def standardised(self, raw: np.ndarray) -> np.ndarray:
        design = np.empty(raw.shape[::-1])
        for k, column in enumerate(raw):
            np.divide(column - self.centre[k], self.scale[k], out=design[:, k])
        return design

    def with_formulas(self, formulas: Iterable[str | None]) -> "Design":
        """The design with these formulas' columns too, not yet standardised."""
        found = {frozenset(recipe): recipe for recipe in self.recipes}
        spelling = {frozenset(dict(recipe)): tuple(dict(recipe)) for recipe in self.recipes}
        for formula in formulas:
            for _, recipes in self._expand(formula):
                for parts in map(dict, recipes):
                    order = spelling.setdefault(frozenset(parts), tuple(parts))
                    found.setdefault(frozenset(parts.items()), tuple((x, parts[x]) for x in order))
                check_width(len(found) - 1)
        return self.with_recipes(tuple(found.values()))

    def with_recipes(self, recipes: tuple[Recipe, ...]) -> "Design":
        check_width(len(recipes) - 1)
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

    @property
    def _factors(self) -> Factors:
        return Factors(self.sources)

    def _expand(self, formula: str | None) -> list[tuple[Product, list[Recipe]]]:
        factors = self._factors
        dot = [
            Node("levels" if name in self.sources and self.sources[name].levels else "name", name)
            for name in self.dot
        ]
        if self.background and isinstance(formula, str):
            formula = self.background.spelled_out(formula)
        terms = parse_formula(formula).expand(dot, factors.resolve)
        for name in (x for term in terms for node in term for x in node.covariates()):
            if name not in self.sources:
                raise unknown_name(name, self.sources, "A formula", "a covariate of the model")
        return [(term, factors.recipes(term, terms[:k])) for k, term in enumerate(terms)]

    def _term(self, factors: Product, recipes: list[Recipe]) -> Term:
        places = (self._places.get(frozenset(recipe)) for recipe in recipes)
        columns = tuple(sorted(place for place in places if place is not None))
        name_of = {node.whole: self._factors.name(node) for node in factors}
        if not columns:
            name = ":".join(name_of.values())
            raise unknown_name(name, self.names[1:], "A formula", "a term of the model")
        names = [name_of[node] for node, _ in self.recipes[columns[0]]]
        return Term(":".join(names), columns, frozenset(names))
