"""What a fitted estimator says about itself."""

import os
from typing import Any

import numpy as np
import pandas as pd

from latentscore.io.saving import write_model
from latentscore.results import tables
from latentscore.results.calibration import Calibration, FitStatistics, calibration_of
from latentscore.results.item_parameters import item_parameters
from latentscore.results.loadings import loadings
from latentscore.results.summary import Summary, summarise


class Results:
    """Views of `calibration_`, which is all that a fit leaves behind."""

    calibration_: Calibration

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """The names of the dimensions.

        Examples
        --------
        >>> from latentscore import TwoPL, simulate
        >>> model = TwoPL().fit(simulate.pooled_studies(random_state=0).X)
        >>> model.get_feature_names_out().tolist()
        ['theta']
        """
        return np.array(calibration_of(self).model.dimensions, dtype=object)

    def parameters(self, confidence: float = 0.95) -> pd.DataFrame:
        """A row for each parameter, with its standard error and confidence interval.

        `kind`, `item`, `term` ("1" for a baseline value), `dimension`, `category` and, in a
        mixture, `class` name it. A `correlation` is a plain one, at covariates of 0. Covariates
        move its Fisher's z: `correlation_z`, or `partial_correlation_z` given earlier dimensions.
        Where covariates move θ, `marginal` gives its parameters over the whole sample instead.
        `item_type`, `reversed`, `scale`, `unused` and a style's `weights_...` describe the item.

        Examples
        --------
        >>> from latentscore import TwoPL, simulate
        >>> model = TwoPL().fit(simulate.pooled_studies(random_state=0).X)
        >>> model.parameters()["kind"].unique().tolist()
        ['loading', 'intercept', 'mean', 'log_variance']
        """
        return tables.parameters(calibration_of(self), confidence)

    def item_parameters(self, covariates: Any = None) -> pd.DataFrame:
        """A row for each item, as discrimination and difficulty or thresholds.

        The difficulty is the mean of the thresholds, and NaN if nobody chose an end of the scale.
        With several dimensions they are on the item's first, or on its largest exploratory factor.
        An item is NaN for a group that `not_estimable_` names. For `from_parameters`, the column
        `latent_distribution` holds what is not standard normal about θ, and `varies_with` names
        the covariates whose DIF a row leaves out.

        Parameters
        ----------
        covariates : mapping or one-row DataFrame, optional
            Values at which to evaluate items with DIF; other covariates are then at their mean or
            commonest level. By default all are 0, or at their reference level.

        Examples
        --------
        >>> from latentscore import TwoPL, simulate
        >>> model = TwoPL().fit(simulate.pooled_studies(random_state=0).X)
        >>> list(model.item_parameters().columns[:2])
        ['discrimination', 'difficulty']
        """
        return item_parameters(calibration_of(self), covariates)

    def summary(self, confidence: float = 0.95) -> Summary:
        """A report of the fit, for a terminal or a notebook.

        Examples
        --------
        >>> from latentscore import TwoPL, simulate
        >>> model = TwoPL().fit(simulate.pooled_studies(random_state=0).X)
        >>> model.summary()
        TwoPL
        <BLANKLINE>
        Items            12 binary
        People           500
        ...
        """
        return summarise(type(self).__name__, calibration_of(self), confidence)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model as JSON, with no respondent's data, for `latentscore.load`.

        A file that is there is replaced in one step, unless it is read-only. This computes the
        standard errors, if they have not been asked for yet.

        Examples
        --------
        >>> from tempfile import TemporaryDirectory
        >>> from latentscore import TwoPL, simulate
        >>> model = TwoPL().fit(simulate.pooled_studies(random_state=0).X)
        >>> with TemporaryDirectory() as folder:
        ...     model.save(f"{folder}/model.json")
        """
        own: Any = next(c for c in type(self).__mro__ if c.__module__.startswith(f"{__package__}."))

        def check(_: str, options: dict[str, Any], __: Calibration) -> None:
            own(**options)._spec().reading()

        write_model(own.__name__, calibration_of(self), path, check)

    @property
    def _calibration(self) -> Calibration:
        return calibration_of(self)

    @property
    def _statistics(self) -> FitStatistics:
        if (statistics := self._calibration.statistics) is None:
            raise AttributeError("A model built from parameters has no fit statistics.")
        return statistics

    def _report(self, name: str) -> pd.DataFrame:
        if name not in self._calibration.reports:
            raise AttributeError(f"This model has no {name}_, as its fit involved no such search.")
        return self._calibration.reports[name].copy()

    loglik_ = property(lambda self: self._statistics.loglik)
    loglik_error_ = property(lambda self: self._statistics.loglik_error)
    n_params_ = property(lambda self: self._statistics.n_params)
    aic_ = property(lambda self: self._statistics.aic)
    bic_ = property(lambda self: self._statistics.bic)
    converged_ = property(lambda self: self._statistics.converged)
    n_iter_ = property(lambda self: self._statistics.n_iter)
    loadings_ = property(lambda self: loadings(self._calibration))

    @property
    def latent_cov_(self) -> pd.DataFrame:
        names = list(self._calibration.model.dimensions)
        return pd.DataFrame(self._calibration.population.pooled()[1], names, names)

    @property
    def n_features_in_(self) -> int:
        schema = self._calibration.schema
        return len(schema.x_columns or schema.items)

    @property
    def feature_names_in_(self) -> np.ndarray:
        names = self._calibration.schema.x_columns or self._calibration.item_names
        if not all(isinstance(name, str) for name in names):
            raise AttributeError("The columns of X were not all named with text.")
        return np.array(names, dtype=object)
