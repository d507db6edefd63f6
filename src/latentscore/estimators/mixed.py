"""Response styles as latent classes."""

from typing import Any

import numpy as np
import pandas as pd

from latentscore.data.checks import check_choice, check_count
from latentscore.estimators.base import Estimator, in_second_place
from latentscore.estimators.options import options
from latentscore.io.banks import Bank
from latentscore.model.spec import ModelSpec
from latentscore.score import estimates


@options
class MixedPCM(Estimator):
    """The mixed partial credit model: each latent class has its own thresholds and variance.

    Classes are numbered from 0, largest first.

    Parameters
    ----------
    n_classes : int, default=2
    n_init : int, default=16
        Starts. The first four are informed guesses, and the others random.
    link : {"midpoint", "location", "mean"}, default="midpoint"
        What puts the classes on one scale, which the likelihood cannot do. Every class expects
        half the maximum total at the same θ; has the same average item location; or has mean 0.
    equal_locations : bool, default=False
        Whether each item has the same location in every class, so that classes differ only in
        the spread of their thresholds. That links them, and only ``link="mean"`` adds to it.
    membership : str, optional
        A formula for the classes' log odds against class 0.
    {shared}
    class_shares_ : ndarray of shape (n_classes,)
    starts_ : DataFrame
        For each start its `kind`, `loglik`, `n_iter`, `converged` and `reached_best`. A
        `degenerate` start, with a class's variance at a bound, wins only by a clear margin.
    n_best_starts_ : int
        How many starts reached the best optimum. If it is 1, raise `n_init`.

    Examples
    --------
    >>> from latentscore import MixedPCM, simulate
    >>> X = simulate.response_styles(500, 10, "classes", random_state=0).X
    >>> list(MixedPCM().fit(X).score().columns)
    ['theta', 'theta_se', 'class', 'p_class_0', 'p_class_1']
    """

    n_classes: int = 2
    n_init: int = 16
    link: str = "midpoint"
    equal_locations: bool = False
    membership: str | None = None

    def _spec(self) -> ModelSpec:
        check_count("n_classes", self.n_classes)
        check_choice("link", self.link, ("midpoint", "location", "mean"))
        return self._spec_with(item_type="pcm", scale=self.link)

    @classmethod
    def _options_for(cls, bank: Bank, stated: dict[str, Any]) -> dict[str, Any]:
        return {"n_classes": bank.n_classes()}

    def score(
        self,
        X: Any = None,
        y: Any = None,
        *,
        covariates: Any = None,
        method: str = "eap",
        impact: bool = True,
        combine: str = "average",
    ) -> pd.DataFrame:
        """Person scores with standard errors, the likeliest `class`, and `p_class_0`, ...

        Parameters
        ----------
        X, y, covariates, method, impact
            As in `TwoPL.score`.
        combine : {"average", "modal"}, default="average"
            Weigh the classes' scores by their probabilities, or take the likeliest class's.

        Examples
        --------
        >>> from latentscore import MixedPCM, simulate
        >>> X = simulate.response_styles(500, 10, "classes", random_state=0).X
        >>> MixedPCM().fit(X).score(combine="modal")["class"].nunique()
        2
        """
        return estimates.estimate(self, X, in_second_place(y, covariates), method, impact, combine)

    @property
    def class_shares_(self) -> np.ndarray:
        return self._calibration.population.shares.copy()

    @property
    def starts_(self) -> pd.DataFrame:
        return self._report("starts")

    @property
    def n_best_starts_(self) -> int:
        return int(self.starts_["reached_best"].sum())
