"""The scales of items whose answers are plain numbers."""

from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import pairwise
from statistics import median
from typing import Any

from latentscore.data.items.answers import ItemTally
from latentscore.data.items.coding import Scale
from latentscore.data.limits import MAX_CATEGORIES
from latentscore.data.messages import NOT_AN_ITEM, listed, shown
from latentscore.data.tables.cells import sort_key
from latentscore.exceptions import InputError, LimitError

Span = tuple[int, int]

_LONGEST_USUAL_SCALE = 11
LONGEST_UNSTATED_SCALE = 30
_SLACK = 0.05  # admits thirds written as 0.33 and 0.67
_MEASUREMENT = (
    "MNLFA and ExploratoryFactors take sliders and measurements with item_type='normal'. MNLFA "
    "also has 'count'."
)


def numeric_scales(
    tallies: Mapping[Any, ItemTally], n_rows: int, shared: bool, sparse: bool, descriptive: bool
) -> dict[Any, tuple[Scale, Scale]]:
    """Each item's scale, and the longer one of which it may be only a part.

    The scale is the item's own range, unless all items are to have that of the whole data.
    """
    _refuse_non_items(tallies, n_rows, descriptive)
    codes = _pooled_codes(tallies, sparse)
    place = {code: k for k, code in enumerate(codes)}
    own = {name: (place[min(t.keys)], place[max(t.keys)]) for name, t in tallies.items()}
    spans, found = Counter(own.values()), {}
    for span in spans:
        (low, high), (start, stop) = span, _reach(span, spans)
        if shared or sparse or low == high:
            low, high = start, stop = 0, len(codes) - 1
        found[span] = tuple(codes[low : high + 1]), tuple(codes[start : stop + 1])
    scales = {}
    for name, tally in tallies.items():
        boolean = tally.boolean and tally.keys <= {0, 1} and not shared
        scales[name] = ((False, True),) * 2 if boolean else found[own[name]]
        if len(scales[name][0]) > MAX_CATEGORIES:
            raise too_many_values(name, scales[name][0])
    return scales


def _reach(own: Span, spans: Counter[Span]) -> Span:
    """How far the scale may go of items whose answers span `own`.

    A range that several items have is an instrument's, unless other items go on step by step.
    """
    low, high = own
    if high - low == 1 and 3 * spans[own] > spans.total():
        return own
    alone = spans[own] < 3 and high - low > 1
    for start, stop in sorted(spans, key=lambda span: span[1] - span[0]):
        if stop - start > 1 and (alone or (low - start in (0, 1) and stop - high in (0, 1))):
            low, high = min(low, start), max(high, stop)
    return low, high


def too_many_values(name: Any, values: Any) -> LimitError:
    return LimitError(
        f"Column {shown(name)} has more than {MAX_CATEGORIES} different values, such as "
        f"{listed(sorted(values, key=sort_key)[-3:])}, so it looks like an ID, a date, free "
        f"text or a measurement. {NOT_AN_ITEM} {_MEASUREMENT}"
    )


def slider(name: Any, numbers: Sequence[Any]) -> InputError:
    return InputError(
        f"Column {shown(name)} has {len(numbers)} different numbers, from {min(numbers)} to "
        f"{max(numbers)}, which is too many for a rating scale. {_MEASUREMENT} To treat each as a "
        f"category, state the whole scale with categories=[...]. {NOT_AN_ITEM}"
    )


def _refuse_non_items(tallies: Mapping[Any, ItemTally], n_rows: int, descriptive: bool) -> None:
    usual = median(len(tally.keys) for tally in tallies.values())
    first_of_each = {tally: name for name, tally in reversed(list(tallies.items()))}
    for tally, name in reversed(first_of_each.items()):
        size = len(tally.keys)
        if size > MAX_CATEGORIES:
            raise too_many_values(name, tally.keys)
        if words := sorted(key for key in tally.keys if isinstance(key, str)):
            raise _unordered(name, words, size - len(words))
        if min(size, usual) > LONGEST_UNSTATED_SCALE and not descriptive:
            raise slider(name, list(tally.keys))
        all_differ = size == n_rows >= 8 and usual + 2 < size and usual <= _LONGEST_USUAL_SCALE
        if all_differ or size > max(_LONGEST_USUAL_SCALE, 2 * usual):
            raise InputError(
                f"Column {shown(name)} has {size} different values, from {min(tally.keys)} to "
                f"{max(tally.keys)}, where most items have {usual:g}, so it looks like an ID, a "
                f"total or a measurement. {NOT_AN_ITEM} If it is one, state its scale with "
                f"categories={{{shown(name)}: [...]}}. {_MEASUREMENT}"
            )


def refuse_too_many_options(tallies: Mapping[Any, ItemTally]) -> None:
    usual = median(len(tally.keys) for tally in tallies.values())
    for name, tally in tallies.items():
        if len(tally.keys) > MAX_CATEGORIES:
            raise too_many_values(name, tally.keys)
        if len(tally.keys) > min(max(_LONGEST_USUAL_SCALE, 2 * usual), LONGEST_UNSTATED_SCALE):
            raise InputError(
                f"Column {shown(name)} has {len(tally.keys)} different values, so it looks like "
                f"an ID, a total or free text. {NOT_AN_ITEM} If it is one, list its options with "
                f"categories={{{shown(name)}: [...]}}."
            )


def _unordered(name: Any, words: list[str], n_numbers: int) -> InputError:
    if n_numbers:
        return InputError(
            f"Item {shown(name)} holds {listed(words, 5)} among its numbers. If only some steps "
            "of the scale have labels, list labels and numbers together, from low to high, in "
            "categories=[...]. List only what marks a missing answer in missing_values, and "
            f"correct any typing error. {NOT_AN_ITEM}"
        )
    return InputError(
        f"Column {shown(name)} holds text with no stated order: {listed(words, 7)}. If these are "
        "answers, list the whole scale from low to high in categories=[...], and any that mean no "
        f"answer in missing_values. If they are the options of a test, give the right ones in "
        f"key. {NOT_AN_ITEM}"
    )


def evenly_spaced(codes: Sequence[float]) -> bool:
    steps = [high - low for low, high in pairwise(codes)]
    return not steps or max(steps) <= (1 + _SLACK) * min(steps)


def _pooled_codes(tallies: Mapping[Any, ItemTally], sparse: bool) -> list[Any]:
    keys: frozenset[Any] = frozenset().union(*(tally.keys for tally in tallies.values()))
    codes = sorted(int(key) if isinstance(key, bool) else key for key in keys)
    whole = all(isinstance(code, int) for code in codes)
    if sparse and whole and all(high - low <= 3 for low, high in pairwise(codes)):
        return list(range(codes[0], codes[-1] + 1))
    if evenly_spaced(codes):
        return codes
    users = Counter(key for tally in tallies.values() for key in tally.keys)
    if sum(count > 1 for count in users.values()) > 2 * _LONGEST_USUAL_SCALE or (
        median(len(tally.keys) for tally in tallies.values()) > _LONGEST_USUAL_SCALE + 3
    ):
        name = max(tallies, key=lambda name: len(tallies[name].keys))
        raise slider(name, list(tallies[name].keys))
    runs = (
        _run(codes[at:], second - first)
        for at, first in enumerate(codes[:MAX_CATEGORIES])
        for second in codes[at + 1 : at + 5]
    )
    main = max(runs, key=lambda run: (sum(users[code] for code in run), run[0] - run[-1]))
    stray = [code for code in codes if code not in main]
    holders = [name for name, tally in tallies.items() if not tally.keys.isdisjoint(stray)]
    for name in holders:
        if len(own := sorted(tallies[name].keys)) > 1 and not set(own) & set(main):
            raise InputError(
                f"Column {shown(name)} holds {listed(own)}, where the other answers run "
                f"{listed(main)}. {NOT_AN_ITEM} If it is one, state its scale with "
                f"categories={{{shown(name)}: [...]}}."
            )
    suggestion = listed(stray) if len(stray) <= 8 else "..."
    between = any(main[0] < code < main[-1] for code in stray)
    raise InputError(
        f"The answers run {listed(main)} in even steps, apart from {listed(stray)} in "
        f"{listed(holders, 5)}. If that marks a missing answer, pass "
        f"missing_values=[{suggestion}]. If it is an answer, "
        f"{'round it to a step, or ' if between else ''}state the scale with categories=[...]. "
        f"{NOT_AN_ITEM}"
    )


def _run(codes: Sequence[float], step: float) -> list[float]:
    """The codes that follow the first in even steps, whatever lies between them."""
    run = [codes[0]]
    for code in codes:
        if abs(code - run[-1] - step) <= _SLACK * step:
            run.append(code)
    return run
