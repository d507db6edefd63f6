"""One general factor, and a factor for each group of items."""

from dataclasses import field
from typing import Any

from latentscore.estimators.base import Estimator
from latentscore.estimators.options import options
from latentscore.exceptions import InputError
from latentscore.io.banks import Bank
from latentscore.model import Kind
from latentscore.model.spec import ModelSpec


@options
class Bifactor(Estimator):
    """A general factor, ``theta``, on all items, and an uncorrelated factor for each group.

    The integral has two dimensions however many groups there are. `metrics.omega` says whether one
    total score is defensible. For covariates or DIF, state the same `factors` in `MNLFA`.

    Parameters
    ----------
    groups : mapping from name to items
        Subscales, or items that share a passage or a wording. An item is in one group or in none.
    item_type : str or mapping from item to str, default="auto"
        As in `MNLFA`.
    testlet : bool, default=False
        Whether an item has one loading for both of its factors, and each group a free variance
        (in `latent_cov_`). It needs fewer people, and two items are enough for a group.
    {shared}

    Examples
    --------
    >>> from latentscore import Bifactor, simulate
    >>> X = simulate.questionnaire(random_state=0).X
    >>> groups = {"a": X.columns[:5], "b": X.columns[5:10], "c": X.columns[10:]}
    >>> list(Bifactor(groups).fit(X).loadings_)
    ['theta', 'a', 'b', 'c']
    """

    groups: Any = field(default=None, kw_only=False)
    item_type: Any = field(default="auto", kw_only=False)
    testlet: bool = field(default=False, kw_only=False)

    def _spec(self) -> ModelSpec:
        if self.groups is None:
            raise InputError("Bifactor needs groups, as in {'worry': ['q1', 'q2', 'q3'], ...}.")
        return self._spec_with(traits_option="groups")

    @classmethod
    def _options_for(cls, bank: Bank, stated: dict[str, Any]) -> dict[str, Any]:
        groups = {name: own for name, own in bank.items_by_dimension().items() if name != "theta"}
        slopes = [(e.item, e.category, e.value) for e in bank.entries if e.kind == Kind.LOADING]
        return {
            "groups": groups or None,
            "item_type": bank.item_types() or "auto",
            "testlet": len(set(slopes)) == len({slope[:2] for slope in slopes}),
        }
