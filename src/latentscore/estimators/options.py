"""The options that all estimators have, with their documentation and their checks."""

from dataclasses import dataclass, fields
from typing import Any

from latentscore.data.checks import (
    check_choice,
    check_count,
    check_random_state,
    is_number,
    is_whole,
)
from latentscore.data.messages import shown
from latentscore.exceptions import InputError
from latentscore.fit.job import Controls
from latentscore.model.spec import ModelSpec

options = dataclass(kw_only=True, repr=False, eq=False)
"""Makes a class's annotated attributes the keyword-only options that scikit-learn expects."""

_SPEC_FIELDS = {field.name for field in fields(ModelSpec)}
_SHARED_DOCS = """items : list of column names, optional
        The columns of `X` that are items. By default, all that no formula names.
    categories : list, or mapping from item to list, optional
        The rating scale from low to high. Needed for text labels.
    missing_values : value, list, or mapping from column to either, optional
        Codes that mean "no answer".
    reverse : list of items, optional
        Items that are worded against the trait.
    key : mapping from item to its right option, optional
        These items hold the options that people chose, as letters or numbers, and are scored
        right or wrong; nominal items keep their options. A list gives several right options. Any
        other value is wrong, unless it is blank or in `missing_values`.
    omitted : {"missing", "wrong"}, default="missing"
        With "wrong", a missing answer gets the lowest score if the person answered a later item.
        Those after the last answer were not reached, and stay missing.
    missing_covariates : {"error", "impute", "drop"}, default="error"
        For a person who lacks a covariate: refuse, use its mean, or leave the person out.
    weight_type : {"sampling", "frequency"}, default="sampling"
        What `sample_weight` means. Frequency weights equal repeated rows. With sampling weights,
        N is the number of respondents and standard errors are sandwich errors.
    fixed : DataFrame or fitted estimator, optional
        Parameters to hold at known values, in a form that `from_parameters` takes. They put the
        fit on the scale from which they come, and any errors that they carry enter the fit's. If
        they are all there, `fit` only evaluates them.
    prior : "auto", None or mapping, default="auto"
        "auto" puts no prior on a parameter that the data determine, and a weak one keeps the
        others sensible. None is no prior. A mapping from "loading", "log_loading", "intercept",
        "guessing" or "upper" (their logits) or "dispersion" (its log) to (mean, SD) states normal
        priors, and no others apply. Under "auto", the last three always have one.
    max_iter : int, default=1000
        The most iterations of one fit.
    tol : float, default=1e-8
        Stop when the predicted gain in log-likelihood, for each 2,000 people, is below this.
    n_jobs : int, optional
        Threads. By default all cores, or a worker's share under joblib and dask. It never changes
        the result.
    random_state : int, optional
        Seeds the random starts of `MixedPCM`; None is a fixed seed. No other fit is random.

    Attributes
    ----------
    latent_cov_ : DataFrame
        The dimensions' covariance over the fitted sample.
    loadings_ : DataFrame
        Standardised loadings, items × dimensions, at the average covariates. A logistic item's
        residual SD counts as 1.702.
    loglik_ : float
        The marginal log-likelihood, with the weights as given and without any prior.
    loglik_error_ : float
        An estimate of its integration error.
    n_params_, n_iter_ : int
    aic_, bic_ : float
    converged_ : bool"""


@options
class Options:
    """A subclass adds its own, and writes {shared} in its docstring where these belong."""

    items: Any = None
    categories: Any = None
    missing_values: Any = None
    reverse: Any = None
    key: Any = None
    omitted: str = "missing"
    missing_covariates: str = "error"
    weight_type: str = "sampling"
    fixed: Any = None
    prior: Any = "auto"
    max_iter: int = 1000
    tol: float = 1e-8
    n_jobs: int | None = None
    random_state: Any = None

    def __init_subclass__(cls, **keywords: Any) -> None:
        super().__init_subclass__(**keywords)
        cls.__doc__ = cls.__doc__ and cls.__doc__.replace("{shared}", _SHARED_DOCS)

    def _spec(self) -> ModelSpec:
        """The model that the options state. This checks all that needs no data."""
        return self._spec_with()

    def _spec_with(self, **preset: Any) -> ModelSpec:
        """The options that are fields of a specification, and those that the estimator sets."""
        own = {name: value for name, value in vars(self).items() if name in _SPEC_FIELDS}
        return ModelSpec(**own | preset)

    def _controls(self) -> Controls:
        check_choice("weight_type", self.weight_type, ("sampling", "frequency"))
        check_count("max_iter", self.max_iter)
        if not is_number(self.tol) or self.tol <= 0:
            raise InputError(f"tol must be a positive number, not {shown(self.tol)}.")
        if self.n_jobs is not None and not (is_whole(self.n_jobs) and self.n_jobs):
            raise InputError(
                f"n_jobs must be a number of threads, -1 or None, not {shown(self.n_jobs)}."
            )
        check_random_state(self.random_state)
        label = f"Fitting {type(self).__name__}"
        return Controls(label, *(getattr(self, name) for name in Controls._fields[1:]))
