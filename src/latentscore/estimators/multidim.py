"""Traits and continuous response styles in one model."""

from typing import Any

from latentscore.data.checks import check_choice
from latentscore.estimators.base import Estimator
from latentscore.estimators.options import options
from latentscore.io.banks import Bank
from latentscore.model.spec import ModelSpec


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
    mean, variance : str, optional
        Formulas for the mean and the log variance of every trait and style.
    {shared}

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
    variance: str | None = None

    def _spec(self) -> ModelSpec:
        check_choice("loadings", self.loadings, ("fixed", "free"))
        item_type = "pcm" if self.loadings == "fixed" else "gpcm"
        return self._spec_with(item_type=item_type, free_style_loadings=True)

    @classmethod
    def _options_for(cls, bank: Bank, stated: dict[str, Any]) -> dict[str, Any]:
        traits, styles = bank.traits_and_styles(stated.get("styles"))
        return {
            "traits": traits or None,
            "styles": styles or None,
            "loadings": "fixed" if bank.has_unit_loadings() else "free",
        }
