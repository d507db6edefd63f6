"""The classic one-dimensional models."""

from latentscore.estimators.base import Estimator
from latentscore.estimators.options import options
from latentscore.model.spec import ModelSpec


@options
class TwoPL(Estimator):
    """The two-parameter logistic model for binary items.

    logit P(1) = intercept + loading · θ, with θ ~ N(0, 1).

    Parameters
    ----------
    {shared}

    Examples
    --------
    >>> from latentscore import TwoPL, simulate
    >>> model = TwoPL().fit(simulate.pooled_studies(random_state=0).X)
    >>> model.n_params_, list(model.score().columns)
    (24, ['theta', 'theta_se'])
    """

    def _spec(self) -> ModelSpec:
        return self._spec_with(item_type="binary")


@options
class PartialCredit(Estimator):
    """Masters' partial credit model, which is the Rasch model for binary items.

    Loadings are 1, the trait's mean is 0, and its variance is estimated.

    Parameters
    ----------
    {shared}

    Examples
    --------
    >>> from latentscore import PartialCredit, simulate
    >>> X = simulate.response_styles(500, 10, "none", random_state=0).X
    >>> PartialCredit().fit(X).item_parameters().filter(like="threshold").shape
    (10, 3)
    """

    def _spec(self) -> ModelSpec:
        return self._spec_with(item_type="pcm")


@options
class GradedResponse(Estimator):
    """Samejima's graded response model for ordered categories.

    logit P(answer ≥ k) = intercept_k + loading · θ, with θ ~ N(0, 1).

    Parameters
    ----------
    {shared}

    Examples
    --------
    >>> from latentscore import GradedResponse, simulate
    >>> X = simulate.response_styles(500, 10, "none", random_state=0).X
    >>> GradedResponse().fit(X).n_params_
    40
    """

    def _spec(self) -> ModelSpec:
        return self._spec_with(item_type="graded")
