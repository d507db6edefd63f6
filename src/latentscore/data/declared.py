"""Items and designs that are stated by the user, as for a published item bank."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from latentscore.data.checks import check_choice
from latentscore.data.formula.covariates import Covariate
from latentscore.data.formula.design import Design, Recipe
from latentscore.data.formula.expressions import LEARNED, NAME, Node, parse_expression
from latentscore.data.formula.transforms import width
from latentscore.data.items.coding import ItemCoding, cannot_reverse
from latentscore.data.limits import MAX_ITEMS, MAX_LEVELS, check_limit
from latentscore.data.messages import listed, shown, unknown_name
from latentscore.data.options import as_list, as_scale, known_names, missing_codes, rating_scale
from latentscore.data.tables.cells import key_of
from latentscore.data.tables.table import plain_name
from latentscore.exceptions import InputError

_PART = re.compile(r"(?:`[^`]*`|\[[^\]]*\]|[^:])+")


def declare_items(
    items: Mapping[Any, Any], reverse: Any, missing_values: Any, covariates: Sequence[str]
) -> tuple[ItemCoding, ...]:
    if not items:
        raise InputError("An item bank needs at least one item.")
    check_limit("items", len(items), MAX_ITEMS, "Split the bank.")
    names = [plain_name(name) for name in items]
    mirrored = set(known_names(reverse, names, "reverse", "an item"))
    if isinstance(missing_values, Mapping):
        known_names(list(missing_values), [*names, *covariates], "missing_values", "a column")
    codings = []
    for name, stated, missing in zip(
        names, items.values(), missing_codes(missing_values, names), strict=True
    ):
        if isinstance(stated, str):
            check_choice(f"With no list of categories, {shown(name)}", stated, ("normal", "count"))
            if name in mirrored:
                raise cannot_reverse(name, stated)
            codings.append(ItemCoding(name, stated, missing=missing))
            continue
        scale = rating_scale(stated, f"The categories of {shown(name)}")
        if both := [label for label in scale if key_of(label) in missing]:
            raise InputError(
                f"{listed(both)} is a category of {shown(name)} and is also in missing_values. "
                "Take it out of one."
            )
        chosen = range(len(scale))
        codings.append(ItemCoding.ordinal(name, scale, chosen, name in mirrored, missing))
    return tuple(codings)


def declare_design(
    terms: Sequence[str], levels: Mapping[str, Sequence[Any]], missing_values: Any
) -> Design:
    stated = {str(x): as_scale(labels, f"levels[{shown(x)}]") for x, labels in levels.items()}
    for name, labels in stated.items():
        check_limit(f"levels of {shown(name)}", len(labels), MAX_LEVELS, "Merge some.")
    recipes: dict[frozenset[tuple[Node, int]], Recipe] = {frozenset(): ()}
    for term in map(str, as_list(terms)):
        if term != "1":
            recipe = tuple(dict.fromkeys(_part(x.strip(), stated) for x in _PART.findall(term)))
            recipes.setdefault(frozenset(recipe), recipe)
    nodes = [node for recipe in recipes.values() for node, _ in recipe]
    names = list(dict.fromkeys(name for node in nodes for name in node.covariates()))
    missing = missing_codes(missing_values if isinstance(missing_values, Mapping) else None, names)
    sources = {
        name: Covariate(name, stated[name][0], stated[name], False, codes)
        if name in stated
        else Covariate(name, 0.0, missing=codes)
        for name, codes in zip(names, missing, strict=True)
    }
    return Design(sources=sources, dot=tuple(names)).with_recipes(tuple(recipes.values()))


def _part(text: str, levels: Mapping[str, tuple[Any, ...]]) -> tuple[Node, int]:
    if match := re.fullmatch(r"(?:C\((.+?)\)|(.+?))\[(.*)\]", text):
        name = (match[1] or match[2]).strip("`")
        if name in levels:
            keys = [key_of(level) for level in levels[name]]
            if key_of(match[3]) not in keys:
                raise unknown_name(match[3], levels[name], f"The term {shown(text)}", "a level")
            return Node("levels", name), keys.index(key_of(match[3]))
        raise InputError(
            f"The term {shown(text)} needs the levels of {shown(name)}. List them, the reference "
            f"first, in levels={{{shown(name)}: [...]}}."
        )
    node = parse_expression(text) if re.match(NAME + r"\(", text) else Node("name", text.strip("`"))
    if node.op == "C" or (node.op == "name" and node.text in levels):
        raise InputError(f"Name one level in the term {shown(text)}, as in '{node.text}[level]'.")
    if width(node) > 1 or any(inner.op in LEARNED for inner in node.walk()):
        raise InputError(
            f"The term {shown(text)} depends on data that an item bank does not have. Write the "
            "numbers out, as in I((age - 40) / 10)."
        )
    return node, 0
