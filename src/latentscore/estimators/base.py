"""Fitting and scoring in scikit-learn's style, for all estimators."""

from collections.abc import Mapping
from typing import Any, Self

import pandas as pd
from sklearn import get_config
from sklearn.base import BaseEstimator, TransformerMixin

from latentscore.engine.backends.datasets import UserData
from latentscore.estimators.options import Options
from latentscore.estimators.results import Results
from latentscore.exceptions import InputError
from latentscore.fit.calibrate import calibrate
from latentscore.io import banks
from latentscore.io.saving import options_to_plain
from latentscore.model.spec import ModelSpec
from latentscore.score import estimates


def in_second_place(y: Any, covariates: Any) -> Any:
    """The covariates of a call. A pipeline passes its target in second place, which is not them."""
    if not (isinstance(y, Mapping) or getattr(y, "ndim", 0) == 2 or hasattr(y, "columns")):
        return covariates
    if covariates is not None:
        raise InputError("The covariates were given twice, in second place and by name.")
    return y


class Estimator(Results, Options, TransformerMixin, BaseEstimator):
    """A subclass only turns its options into a specification, in `_spec`."""

    @classmethod
    def _options_for(cls, bank: banks.Bank, stated: dict[str, Any]) -> dict[str, Any]:
        """The options that a table of parameters implies, beside those that the user stated."""
        return {}

    def fit(
        self,
        X: Any,
        y: Any = None,
        *,
        covariates: Any = None,
        sample_weight: Any = None,
        cluster: Any = None,
        strata: Any = None,
        replicate_weights: Any = None,
        replicate_scale: float | None = None,
    ) -> Self:
        """Estimate the model by marginal maximum likelihood.

        Parameters
        ----------
        X : DataFrame (pandas, polars or dask) or array of shape (n_people, n_items)
        y : optional
            A table here is the covariates. Anything else is ignored.
        covariates : DataFrame, optional
            Where a formula's names are looked up first, before `X`.
        sample_weight : array of shape (n_people,) or column name, optional
            See `weight_type`.
        cluster : array of shape (n_people,) or column name, optional
            Groups of rows that are not independent, for the standard errors. Several columns, as
            a table or a list of names, name a cluster together, as do a country and a school.
        strata : like `cluster`, optional
            The sets within which clusters, or else people, were sampled. Clusters' labels may
            repeat across strata.
        replicate_weights : table of shape (n_people, n_replicates) or column names, optional
            A survey's replicates of `sample_weight`, in place of `strata`. The standard errors come
            from a fit with each. A jackknife and balanced replication, with Fay's factor or
            without, are recognised from the weights.
        replicate_scale : float, optional
            For any other scheme, what multiplies the replicates' sum of squared deviations.

        Examples
        --------
        >>> from latentscore import TwoPL, simulate
        >>> TwoPL().fit(simulate.pooled_studies(random_state=0).X).converged_
        True
        """
        design = sample_weight, cluster, strata, replicate_weights, replicate_scale
        return self._fit(UserData(X, in_second_place(y, covariates), *design))

    def _fit(self, data: UserData, spec: ModelSpec | None = None) -> Self:
        spec, controls = spec or self._spec(), self._controls()
        options = options_to_plain(self.get_params(False))
        self.calibration_ = calibrate(spec, data, controls)
        self.calibration_.options = options
        return self

    def score(
        self,
        X: Any = None,
        y: Any = None,
        *,
        covariates: Any = None,
        method: str = "eap",
        impact: bool = True,
    ) -> pd.DataFrame:
        """Person scores with standard errors, on the index of `X`.

        Parameters
        ----------
        X : DataFrame or array, optional
            The answers. By default, those that were fitted.
        y : optional
            As in `fit`.
        covariates : DataFrame, optional
        method : {"eap", "map", "wle", "ml"}, default="eap"
        impact : bool, default=True
            If False, covariates are left out of the prior. See `latentscore.score.eap`.

        Examples
        --------
        >>> from latentscore import TwoPL, simulate
        >>> X = simulate.pooled_studies(random_state=0).X
        >>> TwoPL().fit(X[:400]).score(X[400:], method="wle").shape
        (100, 2)
        """
        return estimates.estimate(self, X, in_second_place(y, covariates), method, impact)

    def transform(self, X: Any, *, covariates: Any = None) -> Any:
        """EAP scores alone, as an array of shape (n_people, n_dimensions); see `set_output`.

        Examples
        --------
        >>> from latentscore import TwoPL, simulate
        >>> X = simulate.pooled_studies(random_state=0).X
        >>> TwoPL().fit(X[:400]).transform(X[400:]).shape
        (100, 1)
        """
        scores = estimates.estimate(self, X, covariates, "eap", True)
        scores = scores[list(self.get_feature_names_out())]
        output = getattr(self, "_sklearn_output_config", {}).get("transform")
        if (output or get_config()["transform_output"]) != "default":
            # set_output finds the index only of an X that is in pandas.
            return scores.compute() if UserData(X).is_lazy else scores
        return scores.values.copy()  # pandas 3 would give a read-only view

    def fit_transform(
        self, X: Any, y: Any = None, *, covariates: Any = None, **fit_options: Any
    ) -> Any:
        """`fit`, then `transform`. `y` is discarded.

        Examples
        --------
        >>> from latentscore import TwoPL, simulate
        >>> TwoPL().fit_transform(simulate.pooled_studies(random_state=0).X).shape
        (500, 1)
        """
        return self.fit(X, covariates=covariates, **fit_options).transform(X, covariates=covariates)

    def score_samples(self, X: Any = None, *, covariates: Any = None) -> Any:
        """Each row's marginal log-likelihood, as an array.

        Examples
        --------
        >>> from latentscore import TwoPL, simulate
        >>> model = TwoPL().fit(simulate.pooled_studies(random_state=0).X)
        >>> bool(abs(model.score_samples().sum() - model.loglik_) < 0.01)
        True
        """
        return estimates.log_likelihoods(self, X, covariates)["loglik"].values.copy()

    @classmethod
    def from_parameters(
        cls,
        parameters: pd.DataFrame,
        *,
        levels: Any = None,
        prior_mean: float | None = None,
        prior_variance: float | None = None,
        **options: Any,
    ) -> Self:
        """An estimator that scores with known parameters, without a fit.

        Parameters
        ----------
        parameters : DataFrame
            Either a row for each item (named by the index or an `item` column) with
            `discrimination` and `difficulty` or `threshold_1`, ..., or with `loading` and
            `intercept` or `intercept_1`, ...; or a row for each parameter, as from `parameters`.
        levels : mapping, optional
            The levels of each categorical covariate, the reference first.
        prior_mean, prior_variance : float, optional
            The distribution of θ in the population, unless rows of `parameters` give it. By
            default it is the table's `latent_distribution`, or else standard normal.
        **options
            The estimator's options. `categories` is needed unless the table shows the codes, or
            they are 0 and 1.

        Examples
        --------
        >>> import pandas as pd
        >>> from latentscore import TwoPL
        >>> bank = pd.DataFrame({"discrimination": 1.5, "difficulty": [-1, 1]}, index=["a", "b"])
        >>> TwoPL.from_parameters(bank).score([[1, 1], [0, 0]])["theta"].round(1).tolist()
        [0.9, -0.9]
        """
        bank = banks.read_bank(parameters).of_items(options.get("items"))
        bank = banks.with_distribution(bank, {"mean": prior_mean, "variance": prior_variance})
        implied = bank.reading_options() | cls._options_for(bank, options)
        if bank.has_shape() and hasattr(cls, "distribution"):
            implied["distribution"] = "flexible"
        estimator = cls(**(implied | options))
        estimator.calibration_ = banks.calibration_from(
            estimator._spec(), bank, levels, prior_mean, prior_variance
        )
        estimator.calibration_.options = options_to_plain(estimator.get_params(False))
        estimator.calibration_.n_jobs = estimator._controls().n_jobs
        return estimator

    def __sklearn_clone__(self) -> Self:
        twin = super().__sklearn_clone__()
        if isinstance(self.fixed, Estimator):  # cloning it would drop the values that it lends
            twin.fixed = self.fixed
        return twin

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "calibration_")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.categorical = tags.input_tags.string = True
        return tags
