"""Rasch models, whose items may share steps and have a formula for their difficulty."""

from dataclasses import field, replace
from typing import Any, ClassVar, Self

import pandas as pd

from latentscore.data import LongAnswers
from latentscore.data.item_design import item_table
from latentscore.data.tables.long import LazyLongAnswers
from latentscore.engine.backends.datasets import UserData
from latentscore.estimators.base import Estimator
from latentscore.estimators.options import options
from latentscore.exceptions import InputError
from latentscore.fit.special.facets import facets_of
from latentscore.model.shared_steps import check_known
from latentscore.model.spec import ModelSpec
from latentscore.results import facets
from latentscore.results.calibration import calibration_of
from latentscore.results.summary import Summary

_FACET_DOCS = """difficulty : str, optional
        A formula over item covariates for each item's mean threshold, such as
        ``"criterion + rater"``. An item with few or constant answers then stays in.
    item_covariates : DataFrame, optional
        A row for each item, named in the index or in a column `item`. The item columns of
        `from_long` are item covariates too, and the rows may be the levels of one of them."""


class Rasch(Estimator):
    difficulty: str | None
    item_covariates: Any

    _item_type: ClassVar[str]

    def __init_subclass__(cls, **keywords: Any) -> None:
        super().__init_subclass__(**keywords)
        cls.__doc__ = cls.__doc__ and cls.__doc__.replace("{facets}", _FACET_DOCS)

    def _spec(self, X: Any = None) -> ModelSpec:
        has_use = self.difficulty is not None or getattr(self, "steps", None) is not None
        if self.item_covariates is not None and not has_use:
            raise InputError("item_covariates is not used. Name its columns in difficulty.")
        from_names = (
            X.item_covariates if has_use and isinstance(X, LongAnswers | LazyLongAnswers) else None
        )
        table = item_table(self.item_covariates, from_names)
        return self._spec_with(item_type=self._item_type, item_covariates=table)

    def _fit(self, data: UserData, spec: ModelSpec | None = None) -> Self:
        return super()._fit(data, self._spec(data.X))

    @classmethod
    def from_parameters(cls, parameters: pd.DataFrame, **options: Any) -> Self:
        """As `TwoPL.from_parameters`. With `difficulty` or `steps`, pass `item_covariates` too.

        Beside `difficulty`, the columns `step_1`, ... give thresholds as distances from it.

        Examples
        --------
        >>> import pandas as pd
        >>> from latentscore import RatingScale
        >>> bank = pd.DataFrame({"difficulty": [-1, 1], "step_1": -0.5, "step_2": 0.5})
        >>> model = RatingScale.from_parameters(bank, categories=[1, 2, 3])
        >>> model.item_parameters()["threshold_2"].tolist()
        [-0.5, 1.5]
        """
        estimator = super().from_parameters(_with_thresholds(parameters), **options)
        calibration = estimator.calibration_
        if shared := facets_of(estimator._spec(), calibration.schema):
            calibration.reports |= shared.reports
            check_known(calibration.model, calibration.schema, shared)
        return estimator

    def difficulty_effects(self, confidence: float = 0.95) -> pd.DataFrame:
        """The coefficients of the `difficulty` formula, in logits, with standard errors and tests.

        `metrics.facet_measures` gives every level of a categorical covariate.

        Examples
        --------
        >>> from latentscore import PartialCredit, simulate
        >>> X = simulate.pooled_studies(random_state=0).X
        >>> facts = {"item": list(X), "position": range(12)}
        >>> model = PartialCredit(difficulty="position", item_covariates=facts).fit(X)
        >>> model.difficulty_effects().index.tolist()
        ['1', 'position']
        """
        return facets.difficulty_effects(calibration_of(self), confidence)

    def step_parameters(self, confidence: float = 0.95) -> pd.DataFrame:
        """The thresholds less the difficulty, for each set of `steps` and the category above.

        Examples
        --------
        >>> from latentscore import RatingScale, simulate
        >>> X = simulate.response_styles(500, 10, "none", random_state=0).X
        >>> RatingScale().fit(X).step_parameters().shape
        (3, 6)
        """
        return facets.step_parameters(calibration_of(self), confidence)

    def summary(self, confidence: float = 0.95) -> Summary:
        """A report of the fit, with the parameters that items share in place of the items' own.

        Examples
        --------
        >>> from latentscore import RatingScale, simulate
        >>> X = simulate.response_styles(500, 10, "none", random_state=0).X
        >>> list(RatingScale().fit(X).summary().tables)
        ['Latent distribution', 'Difficulty', 'Steps']
        """
        whole = super().summary(confidence)
        if not (shared := facets.summary_tables(calibration_of(self), confidence)):
            return whole
        others = {name: table for name, table in whole.tables.items() if name != "Items"}
        return replace(whole, tables=others | shared)


def _with_thresholds(table: Any) -> Any:
    steps = [str(name) for name in getattr(table, "columns", ()) if str(name).startswith("step_")]
    if not steps or not isinstance(table, pd.DataFrame) or "difficulty" not in table:
        return table
    numbers = table[["difficulty", *steps]].apply(pd.to_numeric, errors="coerce")
    if (numbers.isna() & table[numbers.columns].notna()).any(axis=None):
        raise InputError("The table's difficulty and steps must be numbers.")
    thresholds = {x.replace("step", "threshold"): numbers["difficulty"] + numbers[x] for x in steps}
    return table.drop(columns=["difficulty", *steps]).assign(**thresholds)


@options
class PartialCredit(Rasch):
    """Masters' partial credit model, which is the Rasch model for binary items.

    Loadings are 1, the trait's mean is 0, and its variance is estimated. With `difficulty` it is
    the linear logistic test model, or a many-facet model of raters.

    Parameters
    ----------
    {facets}
    steps : str, optional
        The item covariate whose levels have steps of their own. By default each item has.
    {shared}

    Examples
    --------
    >>> from latentscore import PartialCredit, simulate
    >>> X = simulate.response_styles(500, 10, "none", random_state=0).X
    >>> PartialCredit().fit(X).item_parameters().filter(like="threshold").shape
    (10, 3)
    """

    difficulty: str | None = field(default=None, kw_only=False)
    steps: str | None = field(default=None, kw_only=False)
    item_covariates: Any = field(default=None, kw_only=False)

    _item_type = "pcm"


@options
class RatingScale(Rasch):
    """Andrich's rating scale model: a difficulty for each item, and one set of steps.

    Loadings are 1, the trait's mean is 0, and its variance is estimated.

    Parameters
    ----------
    {facets}
    {shared}

    Examples
    --------
    >>> from latentscore import RatingScale, simulate
    >>> X = simulate.response_styles(500, 10, "none", random_state=0).X
    >>> RatingScale().fit(X).n_params_
    13
    """

    difficulty: str | None = field(default=None, kw_only=False)
    item_covariates: Any = field(default=None, kw_only=False)

    _item_type = "rating"
