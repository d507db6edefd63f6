"""What tree items need of their categories, and the dimensions that their nodes add."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import compress

from latentscore.data import Schema
from latentscore.data.messages import shown
from latentscore.exceptions import InputError, NotIdentifiedError
from latentscore.model.families import FAMILIES, Item
from latentscore.model.families.tree import DIRECTION, STYLE_OF_NODE, nodes_of, reachable, styles_of
from latentscore.model.items import item_types
from latentscore.model.spec import ModelSpec


def with_reachable_categories(spec: ModelSpec, schema: Schema) -> Schema:
    """Someone's "strongly agree" and another's "disagree" give "strongly disagree" a chance too."""
    if not spec.has_trees:
        return schema
    codings = [
        coding.on_scale(
            coding.scale,
            reachable(len(coding.scale), list(compress(coding.positions, coding.used))),
        )
        if name != "auto" and FAMILIES[name].has_nodes
        else coding
        for coding, name in zip(
            schema.items, item_types(spec.item_type, "auto", schema), strict=True
        )
    ]
    return replace(schema, items=tuple(codings))


def with_node_dimensions(
    traits: Sequence[str], items: Sequence[Item], schema: Schema
) -> tuple[list[str], list[Item]]:
    """An item loads on a dimension only if its answers vary at that dimension's node."""
    styles = [styles_of(item) if item.family.has_nodes else [] for item in items]
    names = [*traits, *(s for s in STYLE_OF_NODE.values() if any(s in own for own in styles))]
    found = []
    for item, own, coding in zip(items, styles, schema.items, strict=True):
        if item.family.has_nodes:
            has_direction = any(node.name == DIRECTION for node in nodes_of(item))
            if has_direction and not item.dimensions:
                raise InputError(
                    f"No trait holds {shown(coding.name)}. Add it to one, or drop it with items=."
                )
            on_styles = (names.index(style, len(traits)) for style in own)
            item = item._replace(dimensions=(*item.dimensions * has_direction, *on_styles))
        found.append(item)
    for d, name in enumerate(traits):
        if not any(d in item.dimensions for item in found):
            raise NotIdentifiedError(
                f"No item of {shown(name)} has answers on both sides of the scale's middle, so a "
                "tree cannot measure it. Check categories, or use GradedResponse."
            )
    return names, found
