"""Work out each item's rating scale from the answers that were seen."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from latentscore.data.items.answers import ItemTally
from latentscore.data.items.coding import ItemCoding, Scale, places
from latentscore.data.items.numbers import numeric_scales
from latentscore.data.items.orders import ordered_scales
from latentscore.data.messages import NOT_AN_ITEM, listed, shown
from latentscore.data.options import ReadOptions, rating_scale
from latentscore.data.tables.cells import key_of, sort_key
from latentscore.exceptions import InputError

# With so few people, an item's own range says nothing about its scale.
_FEW_ROWS = 10


def learn_items(
    drafts: Sequence[ItemCoding],
    tallies: Sequence[ItemTally],
    options: ReadOptions,
    n_rows: int,
    descriptive: bool,
) -> tuple[tuple[ItemCoding, ...], tuple[Any, ...], list[str]]:
    """Complete the items' codings; also returns the names of those left out, and any warnings.

    `descriptive` keeps items with one value, which no model could use.
    """
    stated = _stated_scales(drafts, options.categories)
    seen = {
        draft.name: tally
        for draft, tally in zip(drafts, tallies, strict=True)
        if len(tally.keys) >= (1 if descriptive else 2)
    }
    left_out = tuple(draft.name for draft in drafts if draft.name not in seen)
    kept = [draft for draft in drafts if draft.name in seen]
    if not kept:
        raise InputError(
            f"No item has {'an answer' if descriptive else 'two different answers'} among the "
            f"{n_rows:,} sample(s) that count, so there is nothing to measure. Check items, "
            "missing_values and the weights."
        )
    unstated = {d.name: seen[d.name] for d in kept if d.kind == "ordinal" and d.name not in stated}
    ordered = ordered_scales(unstated)
    numeric = {}
    if rest := {name: tally for name, tally in unstated.items() if name not in ordered}:
        sparse = descriptive and n_rows < _FEW_ROWS
        numeric = numeric_scales(rest, n_rows, options.shared_scale, sparse, descriptive)
    scales = stated | ordered | {name: scale for name, (scale, _) in numeric.items()}

    normal = [float(key) for d in kept if d.kind == "normal" for key in seen[d.name].keys]
    mirror = min(normal) + max(normal) if normal else 0.0
    items = tuple(
        _ordinal(draft, scales[draft.name], seen[draft.name])
        if draft.kind == "ordinal"
        else replace(draft, mirror=mirror if draft.reversed else 0.0)
        for draft in kept
    )
    reach = ordered | {name: longer for name, (_, longer) in numeric.items()}
    if not (descriptive and n_rows < _FEW_ROWS):
        items = tuple(_with_doubt(item, reach.get(item.name), seen[item.name]) for item in items)
    notes = []
    if left_out:
        notes.append(
            f"Left out because everyone gave the same answer, or nobody answered: "
            f"{listed(left_out, 50)}."
        )
    if options.shared_scale:
        notes += _assumed_range([item for item in items if item.name in numeric])
    if not descriptive:
        notes += _unused(items, reach, numeric if options.shared_scale else {})
    return items, left_out, notes


def _stated_scales(drafts: Sequence[ItemCoding], categories: Any) -> dict[Any, Scale]:
    if categories is None:
        return {}
    if isinstance(categories, Mapping):
        given = {
            name: rating_scale(scale, f"categories[{shown(name)}]")
            for name, scale in categories.items()
        }
    else:
        given = dict.fromkeys((draft.name for draft in drafts), rating_scale(categories))
    return {
        draft.name: tuple(x for x in given[draft.name] if key_of(x) not in draft.missing)
        if draft.missing
        else given[draft.name]
        for draft in drafts
        if draft.name in given
    }


def _ordinal(draft: ItemCoding, scale: Scale, tally: ItemTally) -> ItemCoding:
    place = places(scale)
    if unknown := tally.keys - place.keys():
        raise InputError(
            f"Item {shown(draft.name)} holds {listed(sorted(unknown, key=sort_key), 5)}, but its "
            f"categories are {listed(scale)}. If that marks a missing answer, list it in "
            "missing_values; if it is an answer, add it to categories; if some people were coded "
            f"another way, recode them. {NOT_AN_ITEM}"
        )
    chosen = [place[key] for key in tally.keys]
    return ItemCoding.ordinal(draft.name, scale, chosen, draft.reversed, draft.missing)


def _with_doubt(item: ItemCoding, longer: Scale | None, tally: ItemTally) -> ItemCoding:
    """Note the ends of a scale that the item may be on, where only other items show them."""
    if longer is None or len(item.positions) == len(longer):
        return item
    own = {key for order in tally.orders for key in places(order)} or tally.keys
    low, high = (None if key_of(end) in own else end for end in (longer[0], longer[-1]))
    is_borrowed = len(longer) == len(item.scale)
    return item if is_borrowed and not item.reversed else replace(item, next_codes=(low, high))


def _assumed_range(items: Sequence[ItemCoding]) -> Iterator[str]:
    if short := [item.name for item in items if len(item.categories) < len(item.scale)]:
        scale = items[0].scale
        yield (
            f"All items are taken to share the range of the whole data, {scale[0]} to "
            f"{scale[-1]}, though the answers to {listed(short)} do not reach both ends. "
            "State the rating scale with categories=[...]."
        )


def _unused(
    items: Sequence[ItemCoding], reach: Mapping[Any, Scale], ends_reported: Mapping[Any, Any]
) -> Iterator[str]:
    gaps, holders = [], Counter(item.scale for item in items)
    for item in items:
        scale = reach.get(item.name, item.scale)
        if sum(item.used) == len(scale):
            continue
        if item.name in ends_reported:
            scale = item.scale[min(item.positions) : max(item.positions) + 1]
        elif holders[scale] < 2 * holders[item.scale]:
            scale = item.scale
        chosen = {label for label, used in zip(item.categories, item.used, strict=True) if used}
        if unused := [label for label in scale if label not in chosen]:
            gaps.append(f"{listed(unused)} on {shown(item.name)}")
    if gaps:
        yield (
            f"Nobody answered {'; '.join(gaps[:30])}{' and more' if len(gaps) > 30 else ''}. The "
            "other categories keep their scores. If an item has a scale of its own, state it with "
            "categories={item: [...]}."
        )
