"""Items whose answers are options without an order, and the key that says which is right."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from latentscore.data.checks import check_choice
from latentscore.data.items.coding import ItemCoding, Scale, places
from latentscore.data.messages import listed, shown
from latentscore.data.options import as_list, known_names
from latentscore.data.tables.cells import Key, Label, key_of, label_of, sort_key
from latentscore.exceptions import DataWarning, InputError, warn

OMITTED = ("missing", "wrong")
_MOST_OPTIONS = 12  # with more, answers are written freely, and anything may come


def with_key(
    drafts: Sequence[ItemCoding], key: Any, omitted: str, columns: Iterable[Any]
) -> tuple[ItemCoding, ...]:
    """Record each item's right options. The key may cover `columns` that are no items."""
    check_choice("omitted", omitted, OMITTED)
    if key is None and omitted == "missing" and not any(x.kind == "nominal" for x in drafts):
        return tuple(drafts)
    right = key_by_item(key, [draft.name for draft in drafts], columns)
    items = []
    for draft in drafts:
        if draft.name in right:
            first, *others = _right_options(draft, right[draft.name])
            draft = replace(draft, key=first, also_right=tuple(others))
        if draft.has_options and draft.reversed:
            raise InputError(
                f"reverse names {shown(draft.name)}, whose options have no order. Take it out."
            )
        if omitted == "wrong" and draft.kind != "ordinal":
            raise InputError(
                f"omitted='wrong' gives an omitted item its lowest score, and the {draft.kind} "
                f"item {shown(draft.name)} has none. Give omissions a code of their own in X."
            )
        items.append(replace(draft, omitted_is_wrong=True) if omitted == "wrong" else draft)
    return tuple(items)


def key_by_item(key: Any, names: list[Any], columns: Iterable[Any]) -> dict[Any, Any]:
    """A key in any form that users give, as a mapping."""
    if isinstance(key, pd.Series):
        if not key.index.is_unique:
            twice = key.index[key.index.duplicated()][0]
            raise InputError(f"key names {shown(twice)} twice. Give its right options as a list.")
        key = key.to_dict()
    if key is None or isinstance(key, Mapping):
        known = dict.fromkeys([*names, *columns])
        if (
            key
            and all(name in key for name in names)
            and (rest := [x for x in key if x not in known])
        ):
            raise InputError(
                f"key names {listed(rest)}, which X does not have. Correct the spelling, or if the "
                "key covers other forms too, pass {item: key[item] for item in key if item in X}."
            )
        known_names(list(key or ()), known, "key", "an item")
        return dict(key or {})
    if not isinstance(key, list | tuple | np.ndarray) or len(key) != len(names):
        raise InputError(
            f"key must map each item to its right option, as in {{{shown(names[0])}: 'B'}}, or "
            f"list one for each of the {len(names)} items in order, not {shown(key)}."
        )
    return dict(zip(names, key, strict=True))


def _right_options(draft: ItemCoding, stated: Any) -> list[Label]:
    name, labels = shown(draft.name), {key_of(x): label_of(x) for x in as_list(stated)}
    if not draft.is_categorical:
        raise InputError(f"key names {name}, a {draft.kind} item. Take it out of key.")
    if not labels or None in labels:
        raise InputError(f"The key of {name} is blank. Give its right option, or take it out.")
    if both := [label for own, label in labels.items() if own in draft.missing]:
        raise InputError(f"{listed(both)} is the key of {name}, and is also in missing_values.")
    return [label if isinstance(own, str | None) else own for own, label in labels.items()]


def with_options(draft: ItemCoding, options: Scale, chosen: Collection[Any]) -> ItemCoding:
    """Complete the coding of a keyed or nominal item, of whose `options` some were `chosen`."""
    if draft.is_scored:
        return replace(draft.on_scale((0, 1), (0, 1)), options=options)
    return draft.on_scale(options, [places(options)[key] for key in chosen])


def seen_options(draft: ItemCoding, keys: Collection[Key], labels: Iterable[Any]) -> Scale:
    """The options that were chosen and the right ones, in order, as the user spells them."""
    spelling = {key_of(x): x for x in (*draft.right, *sorted(labels, reverse=True))}
    every = sorted({*keys, *map(key_of, draft.right)} - {None}, key=sort_key)  # type: ignore[arg-type]
    if draft.is_scored and len(every) > _MOST_OPTIONS:
        return ()
    return tuple(spelling[key] if isinstance(key, str) else key for key in every)  # type: ignore[misc]


def check_key(item: ItemCoding, options: Collection[Any], what: str) -> None:
    """Refuse a right option that is not among these keys of options."""
    if absent := [label for label in item.right if key_of(label) not in options]:
        raise InputError(
            f"The key of {shown(item.name)} is {listed(absent)}, but {what} "
            f"{listed(sorted(options, key=sort_key))}. Write the key in the codes of X. If the "
            "answers are scored already, leave the key out."
        )


def as_options(
    item: ItemCoding, codes: np.ndarray, items: Sequence[ItemCoding], rng: np.random.Generator
) -> Any:
    """A scored item's answers as options. The model tells no wrong one from another."""
    offered = item.options or tuple(dict.fromkeys(x for other in items for x in other.right))
    unusable = {*places(item.right), *item.missing}
    if not (wrong := [label for label in offered if key_of(label) not in unusable]):
        raise InputError(f"List the options of {shown(item.name)} in categories=[...].")
    options = (item.right[0], *wrong)
    drawn = np.where(codes == 0, rng.integers(1, len(options), len(codes)), np.minimum(codes, 0))
    return ItemCoding(item.name, "nominal").on_scale(options, range(len(options))).decode(drawn)


def refuse_scored_answers(items: Sequence[ItemCoding], raw: Collection[Any]) -> None:
    """Refuse right and wrong, where the `raw` keys in all keyed items should have been options."""
    if set(raw) == {0, 1}:
        for item in items:
            check_key(item, raw, "the answers to all keyed items are")


def check_options(items: Sequence[ItemCoding], held: Mapping[int, Collection[Key]]) -> None:
    """Refuse what cannot be an option; `held` has the keys in each keyed or nominal item."""
    known = {key for j in held for key in places(items[j].options)}
    given = {key for j, keys in held.items() if items[j].is_scored for key in keys}
    right = {key_of(label) for j in held if items[j].is_scored for label in items[j].right}
    kinds = {isinstance(key, str) for key in (*right, *(known if right else ()))}
    if given and kinds.isdisjoint(isinstance(key, str) for key in given):
        first = next(items[j] for j, keys in held.items() if keys and items[j].is_scored)
        check_key(first, given, "the answers are")
    unchosen = []
    for j, keys in held.items():
        item = items[j]
        if item.options and (unknown := set(keys) - known):
            raise InputError(
                f"Item {shown(item.name)} holds {listed(sorted(unknown, key=sort_key), 5)}, but "
                f"its options are {listed(item.options)}. Correct the data, set the "
                "value to NaN, or fit with it listed in missing_values or categories."
            )
        if not item.is_scored and (new := set(keys) - places(item.categories).keys()):
            unchosen.append(f"{listed(sorted(new, key=sort_key))} on {shown(item.name)}")
    if unchosen:
        warn(
            f"Nobody in the fitted sample answered {listed(unchosen, show=str)}, so the model "
            "knows nothing of such an answer, and counts it as missing.",
            DataWarning,
        )
