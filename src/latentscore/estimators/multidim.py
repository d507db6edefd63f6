"""Traits and continuous response styles in one model."""

from typing import Any

import numpy as np
import pandas as pd

from latentscore.data import Schema
from latentscore.data.checks import check_choice
from latentscore.estimators.base import Estimator
from latentscore.estimators.checks import check_groups, formulas_of
from latentscore.estimators.items import check_dimensions, memberships
from latentscore.estimators.options import options
from latentscore.estimators.styles import (
    NAMED_STYLES,
    check_style_only_items,
    stated_styles,
    style_weights,
)
from latentscore.io.banks import Bank
from latentscore.model import FAMILIES, Item, Kind, Model
from latentscore.model.building import baseline_rows, build, impact_rows


@options
class MultidimPCM(Estimator):
    """The multidimensional partial credit model, with response styles as further dimensions.

    Each category of each item has a weight on each dimension. Means are 0 over the sample, and the
    covariance matrix is free.

    Parameters
    ----------
    traits : mapping from name to items, optional
        By default one trait, ``theta``. An item may be on several traits, or only on the styles.
    styles : list or mapping, optional
        Any of "ers" (weights 1 0 0 0 1), "mrs" (0 0 1 0 0) and "ars" (0 0 0 1 1); or a mapping
        from a name to one of those, to weights of your own, or to a mapping from item to either.
    loadings : {"fixed", "free"}, default="fixed"
        "free" estimates each item's slope on each of its dimensions, with variances of 1.
    mean : str, optional
        A formula for the means of every trait and style.
    {shared}
    latent_cov_ : DataFrame
        The covariance of the dimensions, given the covariates.

    Examples
    --------
    >>> from latentscore import MultidimPCM, simulate
    >>> X = simulate.response_styles(500, 10, "continuous", random_state=0).X
    >>> list(MultidimPCM(styles=["ers"]).fit(X).score().columns)
    ['theta', 'theta_se', 'ers', 'ers_se']
    """

    traits: Any = None
    styles: Any = None
    loadings: str = "fixed"
    mean: str | None = None

    def _reading(self) -> dict[str, Any]:
        check_choice("loadings", self.loadings, ("fixed", "free"))
        styles = stated_styles(self.styles)
        check_groups("traits", self.traits, len(styles))
        return {"formulas": formulas_of("mean", self.mean), "shared_scale": bool(styles)}

    def _specify(self, schema: Schema) -> Model:
        traits, traits_of_item = memberships("traits", self.traits, schema)
        styles = style_weights(self.styles, schema)
        if styles and self.items is None and self.categories is None:
            check_style_only_items(traits_of_item, schema)
        family, items = FAMILIES["pcm" if self.loadings == "fixed" else "gpcm"], []
        for j, (coding, own) in enumerate(zip(schema.items, traits_of_item, strict=True)):
            weights = dict.fromkeys(own, tuple(map(float, range(len(coding.used)))))
            weights |= {d: on[j] for d, on in enumerate(styles.values(), len(traits)) if j in on}
            items.append(Item(family, tuple(weights), coding.used, tuple(weights.values())))
        names = [*traits, *styles]
        check_dimensions("traits", names, [item.dimensions for item in items], schema)
        rows = baseline_rows(items, len(names))
        rows |= impact_rows(Kind.MEAN, len(names), schema.design.columns(self.mean))
        return build(items, names, rows)

    @classmethod
    def _options_for(cls, bank: Bank, stated: dict[str, Any]) -> dict[str, Any]:
        carried = bank.style_weights()
        styles = {
            name: carried.get(name, name)
            for name in bank.dimensions()
            if name in carried or name in NAMED_STYLES
        }
        not_traits = {*styles, *stated_styles(stated.get("styles"))}
        groups = bank.items_by_dimension().items()
        return {
            "traits": {name: items for name, items in groups if name not in not_traits} or None,
            "styles": styles or None,
            "loadings": "fixed" if bank.has_unit_loadings() else "free",
        }

    @property
    def latent_cov_(self) -> pd.DataFrame:
        model, n_columns = self._calibration.model, len(self._calibration.schema.design.names)
        names = list(model.dimensions)
        return pd.DataFrame(model.latent_covariance(np.eye(1, n_columns))[0], names, names)
