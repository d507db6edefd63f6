"""A formula's factors once the covariates are known: their columns, names and spellings."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import product
from math import prod

from latentscore.data.formula.covariates import Covariate
from latentscore.data.formula.expressions import Node, quoted
from latentscore.data.formula.grammar import Product, bracketed
from latentscore.data.formula.transforms import width
from latentscore.data.limits import MAX_DESIGN_COLUMNS, check_limit
from latentscore.data.messages import shown, unknown_name
from latentscore.data.tables.cells import Label, key_of
from latentscore.exceptions import InputError

# A design column is a product of parts: one column of each of some factors.
Recipe = tuple[tuple[Node, int], ...]


class Factors:
    """What factors stand for, given the covariates."""

    def __init__(self, sources: Mapping[str, Covariate]) -> None:
        self.sources = sources

    def labels(self, node: Node) -> Sequence[Label]:
        """What stands in brackets for each of a factor's parts."""
        if node.op == "levels":
            return self.sources[node.text].levels
        return (True, False) if node.is_comparison else range(1, width(node) + 1)

    def resolve(self, node: Node) -> Node:
        """A factor as it was written, with its kind and its chosen part settled."""
        source = self.sources.get(node.text)
        if node.op == "C" or (node.op == "name" and source and not source.continuous):
            node = Node("levels", node.text, part=node.part)
        # A covariate that a formula only subtracts is not among the sources.
        if node.part is None or (node.op == "levels" and not source):
            return node
        labels = self.labels(node)
        keys = [key_of(label) for label in labels]
        if key_of(node.part) not in keys:
            term = shown(f"{node.text}[{node.part}]")
            raise unknown_name(node.part, labels, f"The term {term}", "a level")
        return node._replace(part=keys.index(key_of(node.part)))

    def recipes(self, term: Product, earlier: Sequence[Product]) -> list[Recipe]:
        """The columns of a term that follows some others in a formula."""
        wholes = [node.whole for node in term]
        if numbers := [node.text for node in wholes if not self.labels(node)]:
            raise InputError(f"{shown(numbers[0])} is a number in this model, with no levels.")
        if len(set(wholes)) < len(term):
            name = ":".join(map(self.name, term))
            raise InputError(f"The term {shown(name)} crosses a factor with itself. Remove it.")
        parts = [self._parts(node, set(term) - {node}, earlier) for node in term]
        check_width(prod(map(len, parts)) - 1)
        recipes = [tuple(zip(wholes, choice, strict=True)) for choice in product(*parts)]
        every_cell = all(
            node.has_levels and len(own) == len(self.labels(node))
            for node, own in zip(term, parts, strict=True)
        )
        return recipes[1:] if every_cell else recipes

    def _parts(self, node: Node, rest: set[Node], earlier: Sequence[Product]) -> Sequence[int]:
        if node.part is not None:
            return [int(node.part)]
        parts = (1, 0) if node.is_comparison else range(len(self.labels(node)))
        # As in R, a factor keeps its reference level only if no earlier term covers the rest of
        # this one, so that "site + site:age" has a slope for every site.
        is_contrast = node.has_levels and (not rest or any(map(rest.issubset, earlier)))
        return parts[1:] if is_contrast else parts

    def name(self, node: Node) -> str:
        """A factor's name in output, with its part if one is chosen."""
        if node.part is not None:
            return self.part_name(node.whole, int(node.part))
        both = node.op == "levels" and self.sources[node.text].continuous
        return f"C({node.text})" if both else node.text

    def part_name(self, node: Node, part: int) -> str:
        is_plain = part == 0 and node.op != "levels" and width(node) == 1
        return self.name(node) if is_plain else f"{self.name(node)}[{self.labels(node)[part]}]"

    def terms_of(self, recipes: Iterable[Recipe]) -> list[Product]:
        """Terms that have just these columns: whole ones where possible."""
        groups: dict[frozenset[Node], list[Recipe]] = {}
        for recipe in sorted(recipes, key=len):
            groups.setdefault(frozenset(dict(recipe)), []).append(recipe)
        terms: list[Product] = []
        for group in groups.values():
            whole = tuple(dict(group[0]))
            size = prod(len(self._parts(x, set(whole) - {x}, terms)) for x in whole)
            needed = self.recipes(whole, terms) if size <= len(group) + 1 else []
            if set(map(frozenset, needed)) == set(map(frozenset, group)):
                terms.append(whole)
            else:
                terms += [tuple(self._chosen(*part) for part in recipe) for recipe in group]
        return terms

    def _chosen(self, node: Node, part: int) -> Node:
        return node._replace(part=part) if len(self.labels(node)) > 1 else node

    def formula(self, terms: Iterable[Product]) -> str:
        """Text that is read as these terms, with the same reference levels."""
        unstated = {name for name, source in self.sources.items() if source.rebased}

        def spelled(node: Node) -> str:
            text = quoted(node.text) if node.op in ("name", "levels") else node.text
            if node.op == "levels":
                source = self.sources[node.text]
                if node.text in unstated:
                    unstated.remove(node.text)
                    text = f"C({text}, ref={_literal(source.levels[0])})"
                elif source.continuous or (node.part is None and source.has_numbered_levels):
                    text = f"C({text})"
            if node.part is None:
                return text
            return text + bracketed(str(self.labels(node)[int(node.part)]))

        return " + ".join(":".join(map(spelled, term)) for term in terms)


def _literal(label: Label) -> str:
    return "'" + label.replace("'", "''") + "'" if isinstance(label, str) else str(label)


def check_width(n_columns: int) -> None:
    advice = "Use fewer covariates, levels or interactions."
    check_limit("design columns", n_columns, MAX_DESIGN_COLUMNS, advice)
