"""Work out each item's rating scale from the answers that were seen."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from latentscore.data.items.answers import ItemTally
from latentscore.data.items.coding import ItemCoding, Scale, places
from latentscore.data.items.keys import check_key, seen_options, with_options
from latentscore.data.items.numbers import numeric_scales, refuse_too_many_options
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
    _check_keys(drafts, tallies, stated)
    if options.omitted == "wrong":
        tallies = [_with_lowest(d, t, stated) for d, t in zip(drafts, tallies, strict=True)]
    seen = {
        draft.name: tally
        for draft, tally in zip(drafts, tallies, strict=True)
        if _n_scores(draft, tally) >= (1 if descriptive or options.keep_constant else 2)
    }
    left_out = tuple(draft.name for draft in drafts if draft.name not in seen)
    kept = [draft for draft in drafts if draft.name in seen]
    if not kept:
        raise InputError(
            f"No item has {'an answer' if descriptive else 'two different answers'} among the "
            f"{n_rows:,} sample(s) that count, so there is nothing to measure. Check items, "
            "missing_values and the weights."
        )
    guessed = [draft for draft in kept if draft.is_categorical and draft.name not in stated]
    if nominal := {d.name: seen[d.name] for d in guessed if d.kind == "nominal"}:
        refuse_too_many_options(nominal)
    unstated = {draft.name: seen[draft.name] for draft in guessed if not draft.has_options}
    ordered = ordered_scales(unstated)
    numeric = {}
    if rest := {name: tally for name, tally in unstated.items() if name not in ordered}:
        sparse = descriptive and n_rows < _FEW_ROWS
        numeric = numeric_scales(rest, n_rows, options.shared_scale, sparse, descriptive)
    scales = stated | ordered | {name: scale for name, (scale, _) in numeric.items()}

    normal = [float(key) for d in kept if d.kind == "normal" for key in seen[d.name].keys]
    mirror = min(normal) + max(normal) if normal else 0.0
    items = tuple(
        _categorical(draft, scales.get(draft.name), seen[draft.name])
        if draft.is_categorical
        else replace(draft, mirror=mirror if draft.reversed else 0.0)
        for draft in kept
    )
    reach = ordered | {name: longer for name, (_, longer) in numeric.items()}
    if not (descriptive and n_rows < _FEW_ROWS):
        items = tuple(_with_doubt(item, reach.get(item.name), seen[item.name]) for item in items)
    notes = []
    if left_out:
        is_scored = any(draft.is_scored and draft.name not in seen for draft in drafts)
        same = "was right, or everyone wrong" if is_scored else "gave the same answer"
        notes.append(
            f"Left out because everyone {same}, or nobody answered: {listed(left_out, 50)}."
        )
    if options.shared_scale:
        notes += _assumed_range([item for item in items if item.name in numeric])
    if not descriptive and not options.keep_constant:
        notes += _unused(items, reach, numeric if options.shared_scale else {})
    return items, left_out, notes


def _check_keys(
    drafts: Sequence[ItemCoding], tallies: Sequence[ItemTally], stated: Mapping[Any, Scale]
) -> None:
    """Refuse a key in other codes than the answers. One that nobody chose may be right."""
    keyed = [pair for pair in zip(drafts, tallies, strict=True) if pair[0].right]
    chosen = frozenset().union(*(tally.keys for _, tally in keyed))
    for draft, tally in keyed:
        if draft.name in stated:
            check_key(draft, places(stated[draft.name]), "its categories are")
        elif tally.keys:
            check_key(draft, chosen, "the answers to all keyed items are")


def _with_lowest(draft: ItemCoding, tally: ItemTally, stated: Mapping[Any, Scale]) -> ItemTally:
    """An omission uses the lowest score, even if nobody earned that by answering."""
    if not (tally.omitted and tally.keys and draft.name in stated) or draft.is_scored:
        return tally
    lowest: Any = key_of(stated[draft.name][-1 if draft.reversed else 0])
    return tally._replace(keys=tally.keys | {lowest})


def _n_scores(draft: ItemCoding, tally: ItemTally) -> int:
    if draft.is_scored:
        scores = {key in places(draft.right) for key in tally.keys}
        return len(scores | {False} if tally.omitted and scores else scores)
    return len(tally.keys)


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


def _categorical(draft: ItemCoding, scale: Scale | None, tally: ItemTally) -> ItemCoding:
    if scale is None:
        words = [word for own in tally.orders for word in own]
        return with_options(draft, seen_options(draft, tally.keys, words), tally.keys)
    place = places(scale)
    if unknown := tally.keys - place.keys():
        raise InputError(
            f"Item {shown(draft.name)} holds {listed(sorted(unknown, key=sort_key), 5)}, but its "
            f"categories are {listed(scale)}. If that marks a missing answer, list it in "
            "missing_values; if it is an answer, add it to categories; if some people were coded "
            f"another way, recode them. {NOT_AN_ITEM}"
        )
    if draft.has_options:
        return with_options(draft, scale, tally.keys)
    return draft.on_scale(scale, [place[key] for key in tally.keys])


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
        if sum(item.used) == len(scale) or item.has_options:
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
