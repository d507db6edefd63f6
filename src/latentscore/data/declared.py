"""Items and designs that are stated by the user, as for a published item bank."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from latentscore.data.checks import check_choice
from latentscore.data.formula.background import pca_calls
from latentscore.data.formula.covariates import Covariate
from latentscore.data.formula.design import Design
from latentscore.data.formula.expressions import LEARNED, NAME, Node, parse_expression, unquoted
from latentscore.data.formula.factors import Factors, Recipe
from latentscore.data.formula.grammar import LEVEL, level_in
from latentscore.data.formula.transforms import width
from latentscore.data.items.coding import ItemCoding, cannot_reverse, places
from latentscore.data.items.keys import check_key, with_key, with_options
from latentscore.data.limits import MAX_ITEMS, MAX_LEVELS, check_limit
from latentscore.data.messages import listed, shown
from latentscore.data.options import (
    ReadOptions,
    as_list,
    as_scale,
    known_names,
    missing_codes,
    rating_scale,
)
from latentscore.data.tables.cells import key_of, plain_name
from latentscore.exceptions import InputError

# Output spells names without backticks, so here they may hold any sign but a colon.
_PART = re.compile(rf"(?:`[^`]*`|{LEVEL.pattern}|[^:])+", re.DOTALL)


def declare_items(
    items: Mapping[Any, Any], options: ReadOptions, covariates: Sequence[str]
) -> tuple[ItemCoding, ...]:
    if not items:
        raise InputError("An item bank needs at least one item.")
    check_limit("items", len(items), MAX_ITEMS, "Split the bank.")
    names = [plain_name(name) for name in items]
    mirrored = set(known_names(options.reverse, names, "reverse", "an item"))
    missing_values, kinds = options.missing_values, options.item_kinds
    if isinstance(missing_values, Mapping):
        known_names(list(missing_values), [*names, *covariates], "missing_values", "a column")
    drafts = []
    for name, stated, missing in zip(
        names, items.values(), missing_codes(missing_values, names), strict=True
    ):
        kind = kinds.get(name, "ordinal") if isinstance(kinds, Mapping) else kinds
        if isinstance(stated, str):
            check_choice(f"With no list of categories, {shown(name)}", stated, ("normal", "count"))
            if name in mirrored:
                raise cannot_reverse(name, stated)
            kind = stated
        drafts.append(ItemCoding(name, kind, name in mirrored, missing=missing))
    keyed = with_key(drafts, options.key, options.omitted, ())
    return tuple(map(_declared, keyed, items.values()))


def _declared(draft: ItemCoding, stated: Any) -> ItemCoding:
    if not draft.is_categorical:
        return draft
    if draft.is_scored and not len(stated):
        return with_options(draft, (), ())
    scale = rating_scale(stated, f"The categories of {shown(draft.name)}")
    if both := [label for label in scale if key_of(label) in draft.missing]:
        raise InputError(
            f"{listed(both)} is a category of {shown(draft.name)} and is also in missing_values. "
            "Take it out of one."
        )
    if not draft.has_options:
        return draft.on_scale(scale, range(len(scale)))
    check_key(draft, places(scale), "its categories are")
    return with_options(draft, scale, places(scale))


def declare_design(
    terms: Sequence[str], levels: Mapping[str, Sequence[Any]], missing_values: Any
) -> Design:
    stated = {str(x): as_scale(labels, f"levels[{shown(x)}]") for x, labels in levels.items()}
    for name, labels in stated.items():
        check_limit(f"levels of {shown(name)}", len(labels), MAX_LEVELS, "Merge some.")
    written = [
        [_factor(match[0].strip(), stated) for match in _PART.finditer(term)]
        for term in map(str, as_list(terms))
        if term != "1"
    ]
    nodes = [node for factors in written for node in factors]
    names = list(dict.fromkeys(name for node in nodes for name in node.covariates()))
    missing = missing_codes(missing_values if isinstance(missing_values, Mapping) else None, names)
    sources = {}
    for name, codes in zip(names, missing, strict=True):
        labels, is_bare = stated.get(name, ()), Node("name", name) in nodes
        # Only "C(study)[2]" beside "study" says that a covariate is both levels and a number.
        if labels and is_bare and not any(f"C({name})[" in str(term) for term in as_list(terms)):
            raise _needs_a_level(name, name)
        typical = labels[0] if labels else 0.0
        sources[name] = Covariate(
            name, typical, labels, is_bare or not labels, codes, rebased=bool(labels)
        )
    recipes: dict[frozenset[tuple[Node, int]], Recipe] = {frozenset(): ()}
    for factors in written:
        resolved = map(Factors(sources).resolve, factors)
        recipe = tuple(dict.fromkeys((node.whole, int(node.part or 0)) for node in resolved))
        recipes.setdefault(frozenset(recipe), recipe)
    main_effects = {
        node.text
        for node, part in (recipe[0] for recipe in recipes.values() if len(recipe) == 1)
        if (node.op == "levels" and part) or (node.op == "name" and node.text not in stated)
    }
    dot = tuple(name for name in names if name in main_effects)
    return Design(sources=sources, dot=dot).with_recipes(tuple(recipes.values()))


def _factor(text: str, levels: Mapping[str, tuple[Any, ...]]) -> Node:
    """One factor of a column's name, with its level if it has one."""
    if pca_calls(text):
        raise InputError(
            f"The term {shown(text)} depends on data that an item bank does not have. Keep the "
            "model whole with save, or leave these rows out."
        )
    brackets = (LEVEL.fullmatch(text, at) for at in range(1, len(text)) if text[at] == "[")
    splits = [(text[: match.start()], level_in(match)) for match in brackets if match]
    for head, level in splits:
        name = unquoted(head if head in levels else re.sub(r"^C\((.+)\)$", r"\1", head))
        if name in levels:
            return Node("C", name, part=level)
    head, part = splits[-1] if splits else (text, None)
    node = parse_expression(head) if re.match(NAME + r"\(", head) else Node("name", unquoted(head))
    if node.op in ("name", "C") and part is not None and node.text not in levels:
        raise InputError(
            f"The term {shown(text)} needs the levels of {shown(node.text)}. List them, the "
            f"reference first, in levels={{{shown(node.text)}: [...]}}."
        )
    if any(inner.op in LEARNED for inner in node.walk()):
        raise InputError(
            f"The term {shown(text)} depends on data that an item bank does not have. Write the "
            "numbers out, as in I((age - 40) / 10)."
        )
    if part is None and (node.op == "C" or width(node) > 1):
        raise _needs_a_level(text, node.text)
    return node._replace(part=part)


def _needs_a_level(term: str, factor: str) -> InputError:
    return InputError(f"Name one level in the term {shown(term)}, as in '{factor}[level]'.")
