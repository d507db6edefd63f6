"""Work out each item's rating scale from the answers that were seen."""

import re
from collections import Counter
from collections.abc import Callable, Container, Mapping, Sequence
from dataclasses import replace
from functools import lru_cache
from itertools import pairwise
from statistics import median
from typing import Any

from latentscore.data.items.answers import ItemTally
from latentscore.data.items.coding import ItemCoding
from latentscore.data.limits import MAX_CATEGORIES
from latentscore.data.messages import listed, shown
from latentscore.data.options import ReadOptions, rating_scale
from latentscore.data.tables.cells import Key, Label, key_of, sort_key
from latentscore.exceptions import DataWarning, InputError, LimitError, warn

Scale = tuple[Label, ...]
Span = tuple[int, int]
Shares = Callable[[list[Any]], list[Mapping[Key, float]]]

_LONGEST_USUAL_SCALE = 11
# Answers thin out before they stop, so an end with less than this part of an even share is taken
# not to be the scale's end.
_THIN_END = 0.4
# With so few people, an item's own range says nothing about its scale.
_FEW_ROWS = 10
_NO_ANSWER = re.compile(
    r"refus(ed|al)|(don.?t|do not) know|dk|n/?a|(not |in)applicable|no (answer|response)"
    r"|not (answered|asked|administered|reached)|prefer not to \w+|missing|omitted|skipped"
)
_NOT_AN_ITEM = "If the column is not an item, choose the items with items=[...]."


def learn_items(
    drafts: Sequence[ItemCoding],
    tallies: Sequence[ItemTally],
    options: ReadOptions,
    n_rows: int,
    shares: Shares,
    descriptive: bool,
) -> tuple[tuple[ItemCoding, ...], tuple[Any, ...]]:
    """Complete the items' codings; also returns the names of those left out.

    `shares` gives the named items' answer proportions, and is called only if ranges differ.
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
    scales = stated | _ordered_scales(unstated)
    numeric = {name: tally for name, tally in unstated.items() if name not in scales}
    if numeric:
        sparse = descriptive and n_rows < _FEW_ROWS
        _refuse_non_items(numeric, n_rows)
        scales |= _numeric_scales(numeric, options.shared_scale, sparse, shares)

    normal = [float(key) for d in kept if d.kind == "normal" for key in seen[d.name].keys]
    mirror = min(normal) + max(normal) if normal else 0.0
    items = tuple(
        _ordinal(draft, scales[draft.name], seen[draft.name])
        if draft.kind == "ordinal"
        else replace(draft, mirror=mirror if draft.reversed else 0.0)
        for draft in kept
    )
    items = _with_next_codes(items, numeric)
    if left_out:
        warn(
            f"Left out because everyone gave the same answer, or nobody answered: "
            f"{listed(left_out, 50)}.",
            DataWarning,
        )
    if options.shared_scale:
        _warn_of_assumed_range([item for item in items if item.name in numeric])
    if not descriptive:
        _warn_of_unused(items, numeric if options.shared_scale else {})
    return items, left_out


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
    places = _places(scale)
    if unknown := tally.keys - places.keys():
        raise InputError(
            f"Item {shown(draft.name)} holds {listed(sorted(unknown, key=sort_key), 5)}, but its "
            f"categories are {listed(scale)}. If that marks a missing answer, list it in "
            f"missing_values; if it is an answer, add it to categories. {_NOT_AN_ITEM}"
        )
    chosen = [places[key] for key in tally.keys]
    return ItemCoding.ordinal(draft.name, scale, chosen, draft.reversed, draft.missing)


@lru_cache(maxsize=256)
def _places(scale: Scale) -> dict[Key | None, int]:
    return {key_of(label): place for place, label in enumerate(scale)}


def _ordered_scales(tallies: Mapping[Any, ItemTally]) -> dict[Any, Scale]:
    """The scales of ordered categoricals."""
    orders = {order for tally in tallies.values() for order in tally.orders}
    longest_first = sorted(orders, key=lambda order: (-len(order), repr(order)))
    scales = {}
    for name, tally in tallies.items():
        if not tally.orders:
            continue
        # Stata files list only the labels that an item's respondents used.
        fitting = (o for o in longest_first if all(_within(own, o) for own in tally.orders))
        order = next(fitting, None)
        if order is None:
            raise InputError(
                f"The partitions order the categories of {shown(name)} differently. "
                "State the order with categories=[...]."
            )
        keys: list[Any] = list(_places(order))
        if not any(isinstance(key, str) for key in keys):
            if keys == sorted(keys) and not _evenly_spaced(keys):
                continue  # plain numbers, which may hide a missing code
            order = min(tally.orders, key=longest_first.index)
        elif _merely_alphabetical(order):
            raise InputError(
                f"The categories of {shown(name)} are in alphabetical order ({listed(order)}), "
                "which is how pandas sorts labels whose order it was not told. State the order, "
                "from low to high, with categories=[...]."
            )
        else:
            _refuse_missing_codes_at_ends(name, order)
        if len(order) > MAX_CATEGORIES:
            raise _too_many_values(name, tally)
        scales[name] = order
    return scales


def _refuse_missing_codes_at_ends(name: Any, order: Scale) -> None:
    """SPSS and Stata files sort their missing codes, labelled or not, in with the answers."""
    for label in (order[0], order[-1]):
        key = key_of(label)
        if _NO_ANSWER.fullmatch(key) if isinstance(key, str) else abs(key or 0) > len(order):
            raise InputError(
                f"The ordered categories of {shown(name)} end in {shown(label)}: {listed(order)}. "
                "If that marks a missing answer, list it in missing_values; if it is a step of "
                "the scale, state the scale with categories=[...]."
            )


def _within(part: Scale, whole: Scale) -> bool:
    remaining = iter(_places(whole))
    return all(key in remaining for key in _places(part))


def _merely_alphabetical(order: Scale) -> bool:
    words = [x for x in order if isinstance(x, str) and len(x) > 1 and not any(map(str.isdigit, x))]
    in_order = words in (sorted(words), sorted(words, key=str.casefold))
    return len(words) == len(order) > 2 and in_order


def _too_many_values(name: Any, tally: ItemTally) -> LimitError:
    return LimitError(
        f"Column {shown(name)} has more than {MAX_CATEGORIES} different values, such as "
        f"{listed(sorted(tally.keys, key=sort_key)[-3:])}, so it looks like an ID, a date, free "
        f"text or a measurement. {_NOT_AN_ITEM} MNLFA takes measurements with "
        "item_type='normal' or 'count'."
    )


def _refuse_non_items(tallies: Mapping[Any, ItemTally], n_rows: int) -> None:
    usual = median(len(tally.keys) for tally in tallies.values())
    first_of_each = {tally: name for name, tally in reversed(list(tallies.items()))}
    for tally, name in reversed(first_of_each.items()):
        size = len(tally.keys)
        if size > MAX_CATEGORIES:
            raise _too_many_values(name, tally)
        words = sorted(key for key in tally.keys if isinstance(key, str))
        if words and size - len(words) >= max(len(words), 2):
            raise InputError(
                f"Item {shown(name)} holds {listed(words, 5)} among its numbers. If that marks a "
                f"missing answer, list it in missing_values; else correct it. {_NOT_AN_ITEM}"
            )
        if words:
            raise InputError(
                f"Column {shown(name)} holds text with no stated order: {listed(words, 7)}. If "
                "these are answers, list them from low to high in categories=[...], and any "
                f"that mean no answer in missing_values. {_NOT_AN_ITEM}"
            )
        all_differ = size == n_rows >= 8 and size > usual + 2
        if all_differ or size > max(_LONGEST_USUAL_SCALE, 2 * usual):
            raise InputError(
                f"Column {shown(name)} has {size} different values, from {min(tally.keys)} to "
                f"{max(tally.keys)}, where most items have {usual:g}. {_NOT_AN_ITEM} If it is "
                f"one, state its scale with categories={{{shown(name)}: [...]}}."
            )


def _evenly_spaced(codes: Sequence[float]) -> bool:
    steps = [high - low for low, high in pairwise(codes)]
    # The slack admits thirds written as 0.33 and 0.67.
    return not steps or max(steps) <= 1.05 * min(steps)


def _pooled_codes(tallies: Mapping[Any, ItemTally], sparse: bool) -> list[Any]:
    keys: frozenset[Any] = frozenset().union(*(tally.keys for tally in tallies.values()))
    codes = sorted(int(key) if isinstance(key, bool) else key for key in keys)
    whole = all(isinstance(code, int) for code in codes)
    if sparse and whole and all(high - low <= 3 for low, high in pairwise(codes)):
        return list(range(codes[0], codes[-1] + 1))
    if _evenly_spaced(codes):
        return codes
    runs = (codes[start:stop] for start, stop in _even_runs(codes))
    users = Counter(key for tally in tallies.values() for key in tally.keys)
    main = max(runs, key=lambda run: (sum(users[code] for code in run), run[0] - run[-1]))
    stray = [code for code in codes if code not in main]
    holders = [name for name, tally in tallies.items() if not tally.keys.isdisjoint(stray)]
    suggestion = listed(stray) if len(stray) <= 8 else "..."
    raise InputError(
        f"The answers run {listed(main)} in even steps, apart from {listed(stray)} in "
        f"{listed(holders, 5)}. If that marks a missing answer, pass "
        f"missing_values=[{suggestion}]. If it is an answer, state the scale with "
        f"categories=[...]. {_NOT_AN_ITEM}"
    )


def _even_runs(codes: Sequence[float]) -> list[Span]:
    runs, start = [], 0
    for stop in range(2, len(codes)):
        if not _same_step(codes, start, stop):
            runs.append((start, stop))
            start = stop - 1
    return [*runs, (start, len(codes))]


def _same_step(codes: Sequence[float], start: int, at: int) -> bool:
    first, last = codes[start + 1] - codes[start], codes[at] - codes[at - 1]
    return _evenly_spaced([0, first, first + last])


def _numeric_scales(
    tallies: Mapping[Any, ItemTally], shared: bool, sparse: bool, shares: Shares
) -> dict[Any, Scale]:
    codes = _pooled_codes(tallies, sparse)
    place = {code: k for k, code in enumerate(codes)}
    groups: dict[Span, list[Any]] = {}
    for name, tally in tallies.items():
        groups.setdefault((place[min(tally.keys)], place[max(tally.keys)]), []).append(name)
    whole = (0, len(codes) - 1)
    if shared or sparse:
        spans = dict.fromkeys(groups, whole)
    else:
        spans = _scale_spans(groups, codes, shares)
    scales: dict[Any, Scale] = {}
    for own, names in groups.items():
        low, high = spans[own] if spans[own][0] < spans[own][1] else whole
        scale = tuple(codes[low : high + 1])
        if len(scale) > MAX_CATEGORIES:
            raise _too_many_values(names[0], ItemTally(frozenset(scale)))
        for name in names:
            boolean = tallies[name].boolean and tallies[name].keys <= {0, 1}
            scales[name] = (False, True) if boolean and not shared else scale
    return scales


def _scale_spans(
    groups: Mapping[Span, list[Any]], codes: Sequence[Any], shares: Shares
) -> dict[Span, Span]:
    """For each observed range, the scale it is on: itself, or a wider one that it falls short of.

    It falls short if it is a clear minority that misses an end by one step, or if its answers thin
    out towards the missing end. Otherwise the items simply have another scale.
    """
    spans: dict[Span, Span] = {}
    members: Counter[Span] = Counter()
    unsure: dict[Span, Span] = {}
    for own in sorted(groups, key=lambda span: (span[0] - span[1], span)):
        (low, high), count = own, len(groups[own])
        around = [span for span in members if span[0] <= low and high <= span[1]]
        wide = max(around, key=members.__getitem__, default=own)
        near = low - wide[0] <= 1 and wide[1] - high <= 1
        binary = high - low == 1 and codes[low] in (0, 1)
        rare = members[wide] > 4 * count if binary and count > 1 else members[wide] >= 2 * count
        spans[own] = wide if low == high or (rare and near) else own
        if spans[own] != wide and not binary:
            unsure[own] = wide
        members[spans[own]] += count
    if unsure:
        names = [name for own in unsure for name in groups[own]]
        share = dict(zip(names, shares(names), strict=True))
        for own, wide in unsure.items():
            ends = [codes[end] for end, other in zip(own, wide, strict=True) if end != other]
            used = [median(share[name][end] for name in groups[own]) for end in ends]
            size = own[1] - own[0] + 1
            if size == 2 or max(used) < _THIN_END / size:
                spans = {key: spans[wide] if span == own else span for key, span in spans.items()}
    return spans


def _with_next_codes(
    items: tuple[ItemCoding, ...], inferred: Container[Any]
) -> tuple[ItemCoding, ...]:
    """A scale that was only inferred may be a step too short, if other items go further."""
    scales = {item.scale for item in items if item.name in inferred and len(item.scale) > 2}
    if len(scales) < 2:
        return items
    codes = [None, *sorted({code for scale in scales for code in scale}), None]
    beside = {s: (codes[codes.index(s[0]) - 1], codes[codes.index(s[-1]) + 1]) for s in scales}
    return tuple(
        replace(item, next_codes=beside[item.scale])
        if item.name in inferred and item.scale in beside
        else item
        for item in items
    )


def _warn_of_assumed_range(items: Sequence[ItemCoding]) -> None:
    if short := [item.name for item in items if len(item.categories) < len(item.scale)]:
        scale = items[0].scale
        warn(
            f"All items are taken to share the range of the whole data, {scale[0]} to "
            f"{scale[-1]}, though the answers to {listed(short)} do not reach both ends. "
            "State the rating scale with categories=[...].",
            DataWarning,
        )


def _warn_of_unused(items: Sequence[ItemCoding], ends_reported: Mapping[Any, Any]) -> None:
    gaps = []
    for item in items:
        if sum(item.used) == len(item.scale):
            continue
        chosen = {at for at, used in zip(item.positions, item.used, strict=True) if used}
        span = sorted(item.positions) if item.name in ends_reported else range(len(item.scale))
        if unused := [item.scale[at] for at in span if at not in chosen]:
            gaps.append(f"{listed(unused)} on {shown(item.name)}")
    if gaps:
        warn(
            f"Nobody answered {'; '.join(gaps[:30])}{' and more' if len(gaps) > 30 else ''}. The "
            "other categories keep their scores. If an item has a scale of its own, state it with "
            "categories={item: [...]}.",
            DataWarning,
        )
