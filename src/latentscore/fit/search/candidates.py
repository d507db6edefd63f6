"""The DIF effects that a search or a test takes or leaves as a whole."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from latentscore.data import Term
from latentscore.fit.identification import Overlap
from latentscore.model import Model, Row
from latentscore.model.building import intercept_dif_rows, loading_dif_rows


class Effect(NamedTuple):
    """One term on one item. All of a factor's levels go together, so none is favoured."""

    item: int
    term: Term
    on_loading: bool
    rows: tuple[Row, ...]

    def needs(self, other: "Effect") -> bool:
        """Whether `other` is this effect, one of its main effects, or its intercept effect."""
        is_within = other.term.factors <= self.term.factors and other.on_loading <= self.on_loading
        return other.item == self.item and is_within


def candidate_effects(
    model: Model,
    items: Iterable[int],
    terms: Sequence[Term],
    overlap: Overlap,
    on_loadings: bool,
    by_threshold: bool,
) -> list[Effect]:
    """The estimable effects that the model does not have yet, item by item."""
    effects, columns = [], [column for term in terms for column in term.columns]
    for index in items:
        item, table = model.items[index], model.table
        if index in table.leaders:
            continue
        present = [table.rows[number].column for number in table.of_item(index)]
        estimable = overlap.estimable(index, dict.fromkeys([*filter(None, present), *columns]))
        for term in terms:
            own = [column for column in term.columns if column in estimable]
            intercepts = intercept_dif_rows(item, index, own, by_threshold)
            loadings = loading_dif_rows(item, index, own) if on_loadings else []
            for on_loading, rows in ((False, intercepts), (True, loadings)):
                if new := tuple(row for row in rows if row not in table.number):
                    effects.append(Effect(index, term, on_loading, new))
    return effects
