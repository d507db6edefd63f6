"""Ratings as a series of decisions, of which one shows the trait and the others a style."""

from dataclasses import field
from typing import Any

from latentscore.estimators.base import Estimator
from latentscore.estimators.options import options
from latentscore.io.banks import Bank
from latentscore.model.spec import ModelSpec


@options
class IRTree(Estimator):
    """Böckenholt's response tree, which takes a rating apart into binary decisions.

    Its nodes are the *midpoint* (chosen or not, on ``mrs``), the *direction* (above the middle or
    below, on ``theta``) and the *extremity* (far out or not, on ``ers``). Each is a 2PL item, and
    the dimensions correlate freely. An even scale has no midpoint. With six or more categories,
    further steps outwards are ``extremity_2``, ..., which share the item's loading on ``ers``.
    Tables name the nodes. For covariates or DIF, use ``MNLFA(item_type="tree")``.

    Parameters
    ----------
    traits : mapping from name to items, optional
        The traits that decide the direction; by default one, ``theta``. All share the styles.
    {shared}

    Examples
    --------
    >>> from latentscore import IRTree, simulate
    >>> X = simulate.response_styles(500, 10, "continuous", random_state=0).X
    >>> model = IRTree().fit(X)
    >>> list(model.loadings_), model.parameters()["node"].dropna().unique().tolist()
    (['theta', 'ers'], ['direction', 'extremity'])
    """

    traits: Any = field(default=None, kw_only=False)

    def _spec(self) -> ModelSpec:
        return self._spec_with(item_type="tree")

    @classmethod
    def _options_for(cls, bank: Bank, stated: dict[str, Any]) -> dict[str, Any]:
        traits = bank.traits_and_styles(None)[0]
        return {"traits": None if set(traits) <= {"theta"} else traits}
