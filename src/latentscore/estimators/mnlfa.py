"""Moderated nonlinear factor analysis."""

from typing import Any, Self

import numpy as np
import pandas as pd

from latentscore.data.checks import check_choice
from latentscore.data.messages import shown
from latentscore.engine.backends.datasets import UserData
from latentscore.estimators.base import Estimator
from latentscore.estimators.options import options
from latentscore.estimators.resolved import resolved_options
from latentscore.exceptions import InputError
from latentscore.io.banks import Bank
from latentscore.model.spec import ModelSpec, is_auto
from latentscore.results import tables
from latentscore.results.random_effects import random_covariance
from latentscore.score import estimates, groups


@options
class MNLFA(Estimator):
    """Moderated nonlinear factor analysis: scores that use covariates, corrected for DIF.

    Covariates move the factor's mean and log variance (*impact*), and items' intercepts and
    loadings (*DIF*). By default the data choose both. Formulas are right-hand sides such
    as ``"age * study + C(site)"``; ``"."`` is every covariate, and None is no effect.
    ``"pca(.)"`` is the principal components of all covariates that no formula names.

    Parameters
    ----------
    item_type : str or mapping from item to str, default="auto"
        "binary", "3pl", "4pl", "graded", "gpcm", "pcm", "rating", "sequential", "nominal",
        "tree" (see `IRTree`), "normal", "poisson" or "negative_binomial". "auto" picks binary or
        graded, and "count" is Poisson unless the answers clearly vary more.
    factors : mapping from name to items, optional
        By default one factor, ``theta``. One factor on all items, with separate groups of them
        beside it, is a `Bifactor` model, whose factors are uncorrelated.
    styles : list or mapping, optional
        Response styles, as in `MultidimPCM`. Each has loadings of 1 and a free variance, and
        covariates move it as they move a factor. ``item_type="auto"`` then means "gpcm".
    equal : list of lists of items, optional
        Items that share their parameters and their DIF, such as one question at three waves. The
        first factor that they link sets the scale, and the others get means and variances on it.
    mean, variance : "auto", str or None, default="auto"
        Formulas for each factor's mean and log variance. "auto" considers every covariate, with
        bends and two-way interactions, keeps what the data support, and shrinks weak effects.
    correlation : str, optional
        A formula for the factors' correlations, as Fisher's z.
    random : str, optional
        Random effects on the mean of one factor, for rows in groups: ``"1 | school"``, or
        ``"1 + time | id"`` for a row per occasion. `variance` is then about the residual.
    distribution : {"auto", "normal", "flexible"}, default="auto"
        The shape of a single factor, which covariates shift and stretch. "auto" is normal unless
        the data clearly reject that, and always normal once `mean` or `variance` is stated.
    shrinkage : mapping, optional
        The SDs of normal priors around 0 on some effects, as in ``{"mean of theta ~ age": 0.1}``.
    dif : "auto", None, str or mapping from item to str, default="auto"
        Search for DIF; have none; give every item but the anchors one formula; or fix the pattern.
    loading_dif : "same", None or mapping from item to str, default="same"
        Follow `dif`; allow intercept DIF only; or fix the pattern, with its intercept effects.
    dif_candidates : str, default="."
        The terms that the search tries. It needs ``dif="auto"``.
    anchors : list of items, optional
        Items known to have no DIF.
    threshold_dif : bool, default=False
        Whether DIF moves each threshold of a "gpcm", "pcm" or "sequential" item separately.
    scale : {"marginal", "reference"}, default="marginal"
        Where a factor has mean 0 and variance 1: over the sample, or where all covariates are 0.
    {shared}
    spec_ : dict
        Options that fit this very model without a search, as in ``MNLFA(**model.spec_)``.
    dif_ : DataFrame
        Each DIF effect in the model: `item`, `term`, `kind` and `estimate`.
    random_cov_ : DataFrame
        The covariance of the random effects.
    dif_search_ : DataFrame
        Each pattern that the search fitted, in order, with its criterion and its anchors.
    not_estimable_ : DataFrame
        The `item` and `term` of requested or candidate effects that were left out for want of data.

    Examples
    --------
    >>> from latentscore import MNLFA, simulate
    >>> sample = simulate.pooled_studies(n=2000, dif_share=1 / 3, random_state=0)
    >>> model = MNLFA().fit(sample.X, sample.covariates)
    >>> bool(model.score()["theta"].corr(sample.theta) > 0.85)
    True
    """

    item_type: Any = "auto"
    factors: Any = None
    styles: Any = None
    equal: Any = None
    mean: str | None = "auto"
    variance: str | None = "auto"
    correlation: str | None = None
    random: str | None = None
    distribution: str = "auto"
    shrinkage: Any = None
    dif: Any = "auto"
    loading_dif: Any = "same"
    dif_candidates: str | None = "."
    anchors: Any = None
    threshold_dif: bool = False
    scale: str = "marginal"

    def fit(
        self,
        X: Any,
        covariates: Any = None,
        *,
        sample_weight: Any = None,
        cluster: Any = None,
        strata: Any = None,
        replicate_weights: Any = None,
        replicate_scale: float | None = None,
    ) -> Self:
        """Estimate the model by marginal maximum likelihood, searching for DIF by default.

        Parameters
        ----------
        X : DataFrame (pandas, polars or dask) or array of shape (n_people, n_items)
        covariates : DataFrame, optional
            Where a formula's names are looked up first, before `X`.
        sample_weight, cluster, strata, replicate_weights, replicate_scale
            As in `TwoPL.fit`.

        Examples
        --------
        >>> from latentscore import MNLFA, simulate
        >>> sample = simulate.pooled_studies(random_state=0)
        >>> MNLFA(dif={"item4": "age"}).fit(sample.X, sample.covariates).dif_["kind"].tolist()
        ['loading', 'intercept']
        """
        design = sample_weight, cluster, strata, replicate_weights, replicate_scale
        return self._fit(UserData(X, covariates, *design))

    def score(
        self, X: Any = None, covariates: Any = None, *, method: str = "eap", impact: bool = True
    ) -> pd.DataFrame:
        """Person scores with standard errors. The arguments are as in `TwoPL.score`.

        Examples
        --------
        >>> from latentscore import MNLFA, simulate
        >>> sample = simulate.pooled_studies(random_state=0)
        >>> model = MNLFA(dif=None).fit(sample.X, sample.covariates)
        >>> model.score(sample.X[:3], sample.covariates[:3], impact=False).shape
        (3, 2)
        """
        return estimates.estimate(self, X, covariates, method, impact)

    def fit_transform(
        self, X: Any, y: Any = None, *, covariates: Any = None, **fit_options: Any
    ) -> Any:
        """`fit`, then `transform`. A 1-D `y` is discarded.

        Examples
        --------
        >>> from latentscore import MNLFA, simulate
        >>> sample = simulate.pooled_studies(random_state=0)
        >>> MNLFA(dif=None).fit_transform(sample.X, covariates=sample.covariates).shape
        (500, 1)
        """
        if (y if hasattr(y, "ndim") else np.asarray(y)).ndim > 1:
            raise InputError(
                "fit_transform got a table as y, which it would ignore. Pass it as covariates=."
            )
        return super().fit_transform(X, covariates=covariates, **fit_options)

    def random_effects(self, X: Any = None, covariates: Any = None) -> pd.DataFrame:
        """A row for each group of `random`, with its effects' posterior means and SDs.

        They are deviations from what `mean` predicts. The intercept is where the slopes'
        covariates are 0. `X` and `covariates` are as in `score`.

        Examples
        --------
        >>> from latentscore import MNLFA, simulate
        >>> sample = simulate.repeated_measures(random_state=0)
        >>> model = MNLFA(dif=None, random="1 + time | id").fit(sample.X, sample.covariates)
        >>> list(model.random_effects().columns)
        ['intercept', 'intercept_se', 'time', 'time_se']
        """
        return groups.random_effects(self._calibration, X, covariates)

    def _spec(self) -> ModelSpec:
        check_choice("scale", self.scale, ("marginal", "reference"))
        if not is_auto(self.dif) and self.dif_candidates not in (".", None):
            raise InputError(
                f"dif_candidates={shown(self.dif_candidates)} names the terms for a search, and "
                "only dif='auto' searches. Set that, or leave dif_candidates out."
            )
        return self._spec_with(traits=self.factors, traits_option="factors")

    @classmethod
    def _options_for(cls, bank: Bank, stated: dict[str, Any]) -> dict[str, Any]:
        factors, styles = bank.traits_and_styles(stated.get("styles"))
        return {
            "item_type": bank.item_types() or "auto",
            "factors": None if set(factors) <= {"theta"} else factors,
            "styles": styles or None,
        }

    @property
    def random_cov_(self) -> pd.DataFrame:
        if not self._calibration.model.n_random_effects:
            raise AttributeError("This model has no random_cov_, as it was fitted without random.")
        return random_covariance(self._calibration)

    @property
    def spec_(self) -> dict[str, Any]:
        return resolved_options(self._calibration)

    @property
    def dif_(self) -> pd.DataFrame:
        return tables.dif_effects(self._calibration)

    @property
    def dif_search_(self) -> pd.DataFrame:
        return self._report("dif_search")

    @property
    def not_estimable_(self) -> pd.DataFrame:
        empty = pd.DataFrame(columns=["item", "term"])
        return self._calibration.reports.get("not_estimable", empty).copy()
