"""Decide whether the evidence against an end of the scale is clear, and say so.

`benchmarks/validation/data_checks.py` measures what these bounds refuse and what they miss.
"""

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from latentscore.data.items.coding import ItemCoding
from latentscore.data.messages import listed, shown
from latentscore.exceptions import InputError

# As a share of the standing that goes with the step before, a real end has 1 or more.
AVERAGE = 0.5
# Standard errors short of that standing: to be in doubt, to be refused, and to be singled out.
DOUBT, _CLEAR, _BEYOND_DOUBT = 1.5, 3.3, 4.5
_FEWEST, _RARE = 8, 0.07
# So many give the step before, for each who gives an end, only where the scale has stopped.
CLIFF = 100


class End(NamedTuple):
    """The last `depth` codes of a block of items, at the top (`way` 1) or the bottom (-1)."""

    block: int
    way: int
    depth: int


class Contrast(NamedTuple):
    """The signal of those who gave a code, what it is for a real end, and the gap's variance."""

    signal: float
    expected: float
    variance: float

    @property
    def share(self) -> float:
        """0 for average people, and 1 for people like those who gave the step before."""
        return self.signal / self.expected if self.expected > 0 else math.nan

    def is_average(self, errors: float = 0.0) -> bool:
        return self.share <= AVERAGE and self.expected - self.signal > errors * self.variance**0.5

    def is_near_average(self, errors: float = 0.0) -> bool:
        return self.is_average(errors) and self.share > -AVERAGE


class Evidence(NamedTuple):
    """What speaks for and against a code, in sums over people."""

    without: Contrast  # on the other answers, since some people skip more than others
    inner: Contrast  # on the steps between the ends, which a liking for ends cannot sway
    plain: Contrast  # on all answers, as they were coded
    in_order: float  # the part of `differences` that follows the order of the codes
    differences: float  # between the standings of the other codes
    n_given: float
    n_isolated: float  # given between two other answers
    n_before: float
    n_answers: float

    @property
    def is_rare(self) -> bool:
        return self.n_given < _RARE * self.n_answers

    @property
    def has_order(self) -> bool:
        """False for options such as those of a multiple-choice test, which have no ends."""
        return self.in_order >= 0.8 * self.differences

    @classmethod
    def of(cls, sums: np.ndarray) -> "Evidence":
        a, b, c = (Contrast(*part) for part in sums[:9].reshape(3, 3).tolist())
        return cls(a, b, c, *sums[9:].tolist())


Suspect = tuple[Any, tuple[int, ...]]
"""A label, and the items in which it is weighed together."""


def refuse_non_answers(
    items: Sequence[ItemCoding], by_end: Mapping[End, Mapping[Suspect, Evidence]]
) -> None:
    holders: dict[Any, set[int]] = {}
    for end, found in by_end.items():
        shared = {label for label, columns in found if len(columns) > 1}
        for (label, columns), evidence in found.items():
            if len(columns) == 1 and label in shared:
                refused = _is_exception(evidence)
            else:
                refused = _only_in_runs(len(columns), evidence) or _is_no_answer(
                    label, len(columns), evidence, end.depth
                )
            for j in columns if refused else ():
                if not _is_real(found[label, (j,)].without):
                    holders.setdefault(label, set()).add(j)
    if not holders:
        return
    names = [items[j].name for j in sorted({j for columns in holders.values() for j in columns})]
    raise InputError(
        f"{listed(holders)} seems to be no answer on {listed(names, 5)}: those who give it do not "
        "stand at that end of the scale on the other items, or give it only in whole rows. If it "
        f"marks a missing answer, pass missing_values={_advice(items, holders)}. If it is a step "
        "of the scale, state the scale with categories=[...]."
    )


def _is_real(end: Contrast) -> bool:
    return end.share > 0.9 and end.signal**2 > 4 * end.variance


def _only_in_runs(n_items: int, e: Evidence) -> bool:
    """Whether a code fills whole rows or sections, and hardly ever stands alone."""
    if n_items < 3 or e.n_given < max(n_items, 3 * e.n_isolated):
        return False
    few_alone = 3 <= e.n_isolated < 3 * e.n_before / CLIFF
    if few_alone and e.has_order and e.without.is_average(2):
        return True
    if e.n_given < 10 * e.n_isolated:
        return False
    if e.n_before > CLIFF * (1 + 5 * e.n_isolated):
        return not e.without.share > AVERAGE or (not e.n_isolated and e.n_given > 5 * n_items)
    # The lowest answer to a rare symptom also comes in runs, but then it is most of the answers.
    is_booklet = 40 * e.n_isolated < e.n_given < 0.7 * e.n_answers
    return is_booklet and e.without.is_near_average(_BEYOND_DOUBT)


def _is_no_answer(label: Any, n_items: int, e: Evidence, depth: int) -> bool:
    # A label for no answer can be too rare to weigh.
    if isinstance(label, str) and e.n_before > 2 * CLIFF * e.n_given > 0:
        return e.without.share <= AVERAGE and e.plain.share <= AVERAGE
    # Those who omit an item may be weak, and so stand on the far side. But so may any wrong option.
    stands = e.without.is_average if e.is_rare and depth == 1 else e.without.is_near_average
    if not stands(DOUBT) or not e.has_order or e.n_given < _FEWEST or (depth > 1 and not e.is_rare):
        return False
    # Some people give a code for no answer again and again, as do those with a liking for ends.
    is_a_habit = e.plain.share - e.without.share > (AVERAGE if e.is_rare else AVERAGE / 2)
    clear = _CLEAR if e.without.share > -AVERAGE else _BEYOND_DOUBT
    if e.plain.is_average(clear) and not is_a_habit:
        return e.inner.is_average() or e.inner.expected**2 <= e.inner.variance
    clear = clear if e.is_rare else _BEYOND_DOUBT
    if n_items == 1 or not stands(clear):
        return False
    if e.inner.expected > 0:
        return e.inner.is_average(clear)
    return n_items > 3 and e.is_rare and e.without.is_near_average(clear)


def _is_exception(e: Evidence) -> bool:
    """Whether a code is no answer on one item, whatever it is on the others that end in it."""
    inner_agrees = e.inner.is_average(DOUBT) if e.inner.expected > 0 else e.is_rare
    is_clear = e.without.is_near_average(_BEYOND_DOUBT) and e.plain.is_average(_BEYOND_DOUBT)
    return is_clear and inner_agrees and e.has_order and e.n_given >= _FEWEST


def _advice(items: Sequence[ItemCoding], holders: dict[Any, set[int]]) -> str:
    """A plain list, unless that would also blank real answers to other items."""
    entries, is_safe = [], True
    for j, item in enumerate(items):
        if own := [label for label, columns in holders.items() if j in columns]:
            entries.append(f"{shown(item.name)}: {shown(own)}")
        is_safe &= bool(item.categories) and {*holders} & {*item.categories} <= {*own}
    return shown(list(holders)) if is_safe else f"{{{listed(entries, 50, str)}}}"
