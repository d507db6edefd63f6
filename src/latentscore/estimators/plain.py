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


@options
class ThreePL(Estimator):
    """The three-parameter logistic model, for items whose right answer can be guessed.

    P(1) = guessing + (1 − guessing) × logistic(intercept + loading · θ), with θ ~ N(0, 1). By
    default the logit of guessing has a normal prior around logit(0.2), with an SD of 0.5.

    Parameters
    ----------
    {shared}

    Examples
    --------
    >>> from latentscore import ThreePL, simulate
    >>> model = ThreePL().fit(simulate.pooled_studies(random_state=0).X)
    >>> list(model.item_parameters().columns[:3])
    ['discrimination', 'difficulty', 'guessing']
    """

    def _spec(self) -> ModelSpec:
        return self._spec_with(item_type="3pl")


@options
class NominalResponse(Estimator):
    """Bock's nominal response model, for options without an order.

    log P(option) / P(reference) = intercept + loading · θ for each option, with θ ~ N(0, 1). The
    reference is the first option that is not the `key`. θ rises with the right options or,
    without a key, with the last ones.

    Parameters
    ----------
    {shared}

    Examples
    --------
    >>> from latentscore import NominalResponse, simulate
    >>> X = simulate.response_styles(500, 10, "none", random_state=0).X
    >>> NominalResponse().fit(X).n_params_
    60
    """

    def _spec(self) -> ModelSpec:
        return self._spec_with(item_type="nominal")
