"""The options of an adaptive test, with their documentation and their checks."""

from dataclasses import dataclass, fields
from typing import Any

import numpy as np
from scipy.special import ndtri

from latentscore.adaptive.content import Content, by_area
from latentscore.data import Schema
from latentscore.data.checks import (
    check_choice,
    check_confidence,
    check_count,
    check_flag,
    is_number,
)
from latentscore.data.messages import listed, shown, unknown_name
from latentscore.data.options import as_list
from latentscore.exceptions import InputError
from latentscore.results.labels import chosen_items
from latentscore.score.estimates import METHODS

SHARED_DOCS = """max_items : int, optional
        Stop after so many items. Only the stopping rules that are given apply, and a test ends in
        any case when no item is left.
    target_se : float, optional
        Stop once the EAP's standard error is at most this.
    cut : float or list, optional
        Stop once the EAP's interval holds none of these cut scores.
    confidence : float, default=0.95
        Of that interval.
    min_items : int, default=1
        Neither `target_se` nor `cut` stops a test before so many items.
    selection : {"information", "posterior_variance"}, default="information"
        Give the item with the most information at the EAP so far, or the one that is expected to
        leave the smallest posterior variance.
    items : list, optional
        The items to choose from. By default, all.
    content : mapping or Series, optional
        Each item's area, or each area's list of items.
    limits : mapping from area to a number or (fewest, most), optional
        They hold in every test, however it stops. Either end may be None.
    shares : mapping from area to its share, optional
        Each item comes from the area that is furthest behind its share.
    n_best : int, default=1
        Draw each item at random from so many of the best, which spreads the use of the bank.
    max_exposure : float, optional
        The largest share of tests that an item may be in. If no other item meets the rules, the
        least used one is given.
    method : {"eap", "map", "wle", "ml"}, default="eap"
        Of the reported score.
    impact : bool, default=True
        If False, covariates correct for DIF but leave the prior alone, as in `score`."""


@dataclass(frozen=True, kw_only=True)
class Options:
    max_items: int | None = None
    target_se: float | None = None
    cut: Any = None
    confidence: float = 0.95
    min_items: int = 1
    selection: str = "information"
    items: Any = None
    content: Any = None
    limits: Any = None
    shares: Any = None
    n_best: int = 1
    max_exposure: float | None = None
    method: str = "eap"
    impact: bool = True

    @classmethod
    def of(cls, stated: dict[str, Any]) -> "Options":
        names = [field.name for field in fields(cls)]
        for name in stated.keys() - names:
            raise unknown_name(name, names, "The call", "an option of adaptive tests")
        return cls(**stated)

    def __post_init__(self) -> None:
        check_count("min_items", self.min_items)
        check_count("n_best", self.n_best)
        check_count("max_items", self.min_items if self.max_items is None else self.max_items)
        check_confidence(self.confidence)
        check_choice("selection", self.selection, ("information", "posterior_variance"))
        check_choice("method", self.method, METHODS)
        check_flag("impact", self.impact)
        if self.target_se is not None and not (is_number(self.target_se) and self.target_se > 0):
            raise InputError(f"target_se must be a positive number, not {shown(self.target_se)}.")
        if not all(map(is_number, as_list(self.cut))):
            raise InputError(f"cut must be a value of θ, or a list of them, not {shown(self.cut)}.")
        if (rate := self.max_exposure) is not None and not (is_number(rate) and 0 < rate <= 1):
            raise InputError(f"max_exposure must be a share such as 0.2, not {shown(rate)}.")
        if self.content is not None and self.limits is None and self.shares is None:
            raise InputError("content does nothing without limits or shares. Give one of them.")


class Rules:
    """The options, in terms of a model's items. Those in no area make up a last one."""

    def __init__(self, options: Options, schema: Schema) -> None:
        self.options = options
        self.offered = np.zeros(len(schema.items), bool)
        self.offered[chosen_items(options.items, schema)] = True
        areas, members, fewest, most = Content.of(
            options.content, options.limits, schema, self.offered
        )
        if twice := [schema.items[j].name for j in np.flatnonzero(members.sum(axis=0) > 1)]:
            raise InputError(f"content has {listed(twice)} in several areas. Give each item one.")
        self.has_content = bool(areas)
        self.area = np.vstack([members, np.ones(len(schema.items), bool)]).argmax(axis=0)
        self.fewest = np.append(fewest, 0)
        self.most = np.append(most, self.offered.sum() - members.sum())
        self.shares = _shares(options.shares, areas)
        self.length = int(min(options.max_items or np.inf, self.most.sum()))
        if (least := max(options.min_items, self.fewest.sum())) > self.length:
            raise InputError(
                f"min_items and limits ask for at least {least} items, but max_items, limits and "
                f"the bank allow only {self.length}. Change one of them."
            )
        self.cuts = np.array(as_list(options.cut), float)
        self.critical_value = float(ndtri(0.5 + options.confidence / 2))
        self.has_fixed_length = options.target_se is None and not len(self.cuts)


def _shares(stated: Any, areas: list[Any]) -> np.ndarray | None:
    if not (given := by_area("shares", stated, areas)):
        return None
    is_sound = all(is_number(share) and share >= 0 for share in given.values())
    if not (is_sound and len(given) == len(areas) and any(given.values())):
        raise InputError(f"shares must give each of {listed(areas)} a number from 0 up.")
    shares = np.array([*(given[at] for at in range(len(areas))), 0.0])
    return shares / shares.sum()
