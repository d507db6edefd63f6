"""A schema as plain JSON types. Reading trusts nothing and runs nothing."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np

from latentscore.data.formula.background import Background, n_coded
from latentscore.data.formula.covariates import Covariate
from latentscore.data.formula.design import Design
from latentscore.data.formula.expressions import LEARNED, Node, parse_expression
from latentscore.data.formula.factors import Factors, Recipe
from latentscore.data.formula.transforms import State, state_size
from latentscore.data.items.coding import NO_NEXT_CODES, ItemCoding
from latentscore.data.items.keys import OMITTED, with_key, with_options
from latentscore.data.limits import MAX_DESIGN_COLUMNS, MAX_FORMULA_LENGTH, MAX_ITEMS, MAX_LEVELS
from latentscore.data.messages import shown
from latentscore.data.options import ITEM_KINDS, MISSING_COVARIATES, as_scale, rating_scale
from latentscore.data.records import (
    exactly,
    read_each,
    read_fields,
    read_label,
    read_name,
    read_real,
    read_text,
    require,
)
from latentscore.data.tables.cells import Key, key_of, sort_key
from latentscore.exceptions import InputError, ModelFileError

Names = tuple[Any, ...]
_MAX_NAMES = 5 * MAX_ITEMS
_KEY_FIELDS = ("key", "options")


def fields_to_dict(
    items: Sequence[ItemCoding], left_out: Names, design: Design, x_columns: Names, others: Names
) -> dict[str, Any]:
    return {
        "items": [_item_to_dict(item) for item in items],
        "left_out": _as_lists(left_out),
        "x_columns": _as_lists(x_columns),
        "covariate_columns": _as_lists(others),
        "design": {
            "covariates": list(map(_covariate_to_dict, design.sources.values())),
            "columns": [
                {
                    "parts": [_part_to_dict(*part) for part in recipe],
                    "centre": float(design.centre[k]),
                    "scale": float(design.scale[k]),
                }
                for k, recipe in enumerate(design.recipes)
                if recipe
            ],
            "learned": {text: list(state) for text, state in design.states.items()},
            "dot": list(design.dot),
            "missing_covariates": design.missing_covariates,
            **({"background": _background_to_dict(design.background)} if design.background else {}),
        },
    }


def _covariate_to_dict(source: Covariate) -> dict[str, Any]:
    return {
        "name": source.name,
        "typical": source.typical,
        "levels": list(source.levels),
        "continuous": source.continuous,
        "missing": sorted(source.missing, key=sort_key),
        **({"rebased": True} if source.rebased else {}),
    }


def _background_to_dict(background: Background) -> dict[str, Any]:
    return {
        "covariates": list(map(_covariate_to_dict, background.covariates)),
        "centre": background.centre.tolist(),
        "weights": background.weights.T.tolist(),
    }


def _as_lists(name: Any) -> Any:
    return [_as_lists(part) for part in name] if isinstance(name, tuple) else name


def _item_to_dict(item: ItemCoding) -> dict[str, Any]:
    optional = {} if item.next_codes == NO_NEXT_CODES else {"next_codes": list(item.next_codes)}
    optional |= {"key": list(item.right)} if item.right else {}
    optional |= {"options": list(item.options)} if item.is_scored else {}
    return {
        "name": _as_lists(item.name),
        "kind": item.kind,
        "reversed": item.reversed,
        "scale": list(item.scale),
        "used": sorted(at for at, used in zip(item.positions, item.used, strict=True) if used),
        "missing": sorted(item.missing, key=sort_key),
        "mirror": item.mirror,
        **optional,
        **({"omitted": "wrong"} if item.omitted_is_wrong else {}),
    }


def _part_to_dict(node: Node, part: int) -> dict[str, Any]:
    kind = node.op if node.op in ("name", "levels") else "expression"
    return {"kind": kind, "text": node.text, "index": part}


def fields_from_dict(
    saved: Any,
) -> tuple[tuple[ItemCoding, ...], Names, Design, Names, Names, str | None]:
    try:
        saved = {"group": None} | saved if isinstance(saved, dict) else saved
        items, left_out, x_columns, others, design, group = read_fields(
            saved, "items", "left_out", "x_columns", "covariate_columns", "design", "group"
        )
        codings = read_each(items, _item, MAX_ITEMS)
        require(len({item.name for item in codings}) == len(codings) > 0, "list of items", items)
        return (
            codings,
            read_each(left_out, read_name, MAX_ITEMS),
            _design(design),
            read_each(x_columns, read_name, _MAX_NAMES),
            read_each(others, read_name, _MAX_NAMES),
            None if group is None else read_text(group),
        )
    except InputError as error:
        raise ModelFileError(f"The saved description of the data is damaged. {error}") from error


def _missing(values: Any) -> frozenset[Key]:
    return frozenset(read_each(values, read_label, _MAX_NAMES))


def _item(saved: Any) -> ItemCoding:
    saved = {"next_codes": list(NO_NEXT_CODES)} | exactly(dict, saved)
    right, options = (read_each(saved.pop(x, []), read_label, _MAX_NAMES) for x in _KEY_FIELDS)
    require((omitted := saved.pop("omitted", "missing")) in OMITTED, "rule for omissions", omitted)
    name, kind, mirrored, scale, used, missing, mirror, next_codes = read_fields(
        saved, "name", "kind", "reversed", "scale", "used", "missing", "mirror", "next_codes"
    )
    name, mirrored, missing = read_name(name), exactly(bool, mirrored), _missing(missing)
    require(kind in ITEM_KINDS and not (mirrored and kind == "count"), "item kind", kind)
    require(read_real(mirror) == 0 or (mirrored and kind == "normal"), "mirror", mirror)
    draft = ItemCoding(name, kind, mirrored, missing=missing, mirror=float(mirror))
    [draft] = with_key([draft], {name: right} if right else None, omitted, ())
    if not draft.is_categorical:
        require(scale == used == [], f"empty scale for {shown(name)}", scale)
        return draft
    scale = rating_scale(read_each(scale, read_label, _MAX_NAMES), f"The scale of {shown(name)}")
    used = read_each(used, lambda position: exactly(int, position), len(scale))
    in_order = all(low < high for low, high in pairwise((-1, *used, len(scale))))
    require(in_order and len(used) > 0, f"list of used categories for {shown(name)}", list(used))
    beside = read_each(next_codes, lambda code: code if code is None else read_label(code), 2)
    require(len(beside) == 2, f"pair of next_codes for {shown(name)}", next_codes)
    if draft.is_scored:
        require(scale == used == (0, 1), f"scale for the keyed item {shown(name)}", list(scale))
        return with_options(draft, options and rating_scale(options, "The options"), ())
    return replace(draft.on_scale(scale, used), next_codes=beside)


def _covariate(saved: Any) -> Covariate:
    saved = {"rebased": False} | exactly(dict, saved)
    name, typical, levels, continuous, missing, rebased = read_fields(
        saved, "name", "typical", "levels", "continuous", "missing", "rebased"
    )
    levels = read_each(levels, read_label, MAX_LEVELS)
    if levels:
        levels = as_scale(levels, f"The levels of {shown(read_text(name))}")
        require(key_of(read_label(typical)) in map(key_of, levels), "typical level", typical)
    else:
        typical = read_real(typical)
    require(exactly(bool, continuous) or bool(levels), "list of levels", [])
    missing, rebased = _missing(missing), exactly(bool, rebased)
    return Covariate(read_text(name), typical, levels, continuous, missing, rebased)


def _background(saved: Any) -> Background:
    covariates, centre, weights = read_fields(saved, "covariates", "centre", "weights")
    covariates = read_each(covariates, _covariate, MAX_ITEMS)
    size = sum(map(n_coded, covariates))
    centre, *weights = rows = [
        read_each(row, read_real, size) for row in (centre, *exactly(list, weights))
    ]
    require(size and weights and {*map(len, rows)} == {size}, "set of components", saved)
    return Background(covariates, np.array(centre), np.array(weights).T.copy())


def _design(saved: Any) -> Design:
    saved = dict(exactly(dict, saved))
    background = _background(saved.pop("background")) if "background" in saved else None
    covariates, columns, learned, dot, policy = read_fields(
        saved, "covariates", "columns", "learned", "dot", "missing_covariates"
    )
    require(policy in MISSING_COVARIATES, "missing_covariates", policy)
    sources = {source.name: source for source in read_each(covariates, _covariate, MAX_ITEMS)}

    def part(saved: Any) -> tuple[Node, int]:
        kind, text, index = read_fields(saved, "kind", "text", "index")
        require(kind in ("name", "levels", "expression"), "kind of factor", kind)
        require(len(read_text(text)) <= MAX_FORMULA_LENGTH, "factor", text)
        node = parse_expression(text) if kind == "expression" else Node(kind, text)
        require(node.op != "C" and sources.keys() >= set(node.covariates()), "factor", text)
        size = len(Factors(sources).labels(node))
        require(0 <= exactly(int, index) < size, f"index into {shown(text)}", index)
        return node, index

    def column(saved: Any) -> tuple[Recipe, float, float]:
        parts, centre, scale = read_fields(saved, "parts", "centre", "scale")
        require(read_real(scale) > 0, "scale", scale)
        return read_each(parts, part, MAX_DESIGN_COLUMNS), read_real(centre), float(scale)

    constant = ((), 0.0, 1.0)
    recipes, centre, scale = zip(
        constant, *read_each(columns, column, MAX_DESIGN_COLUMNS), strict=True
    )
    nodes = [inner for recipe in recipes for node, _ in recipe for inner in node.walk()]
    needed = {node.text: node for node in nodes if node.op in LEARNED}
    used = {name for node in nodes for name in node.covariates()}
    require(used == sources.keys() and len(used) == len(covariates), "covariate list", covariates)
    states = dict(
        zip(needed, map(_state, needed.values(), read_fields(learned, *needed)), strict=True)
    )
    dot = read_each(dot, read_text, _MAX_NAMES)
    design = Design(
        sources=sources, states=states, dot=dot, missing_covariates=policy, background=background
    )
    return replace(design.with_recipes(recipes), centre=np.array(centre), scale=np.array(scale))


def _state(node: Node, saved: Any) -> State:
    state = read_each(saved, read_real, state_size(node))
    if node.op == "bs":
        sound = all(low < high for low, high in pairwise(state))
    else:
        sound = all(spread > 0 for spread in state[1::2])
    require(sound and len(state) == state_size(node), f"state of {node.text}", saved)
    return state
