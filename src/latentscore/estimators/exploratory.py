"""Factors that the data choose."""

from collections.abc import Mapping
from dataclasses import field
from typing import Any

import pandas as pd

from latentscore.data.checks import check_choice, is_number, is_whole
from latentscore.data.limits import MAX_FACTORS_TO_EXPLORE, check_limit
from latentscore.data.messages import listed, shown
from latentscore.estimators.base import Estimator
from latentscore.estimators.options import options
from latentscore.exceptions import DataWarning, InputError, warn
from latentscore.inference.exploratory.criteria import CRITERIA
from latentscore.io.banks import Bank
from latentscore.model.spec import ModelSpec, is_auto
from latentscore.results.loading_table import loading_errors


@options
class ExploratoryFactors(Estimator):
    """Exploratory factor analysis by full information, with missing answers.

    Every item loads on every factor. The factors ``F1``, ``F2``, ... have means of 0 and variances
    of 1; the largest comes first, and each points the way of its large loadings. Parameters,
    standard errors and scores are all those of the rotated factors.

    Parameters
    ----------
    n_factors : int or "auto", default="auto"
        Up to 10. "auto" is the number that `latentscore.metrics.parallel_analysis` finds.
    rotation : {"oblimin", "geomin", "varimax", "bifactor", None}, default="oblimin"
        The first two let the factors correlate. "bifactor" makes ``F1`` a general factor, which
        counts in `n_factors`, and which "auto" adds to the groups that it finds. None gives
        principal axes. Each rotates the standardised loadings, without Kaiser's normalisation, and
        is the best of 50 starts.
    item_type : str or mapping from item to str, default="auto"
        "binary", "graded", "gpcm" or "normal", or another type of `MNLFA` that has ordered
        categories and free loadings. "auto" is binary or graded.
    {shared}
    loadings_se_ : DataFrame
        The standard errors of `loadings_`, which allow for the rotation.
    n_factors_ : int

    Examples
    --------
    >>> from latentscore import ExploratoryFactors, simulate
    >>> X = simulate.questionnaire(n_factors=2, random_state=0).X
    >>> model = ExploratoryFactors().fit(X)
    >>> model.n_factors_, list(model.score().columns[:2])
    (2, ['F1', 'F1_se'])
    """

    n_factors: Any = field(default="auto", kw_only=False)
    rotation: str | None = field(default="oblimin", kw_only=False)
    item_type: Any = field(default="auto", kw_only=False)

    def _spec(self) -> ModelSpec:
        size = self.n_factors
        if not (is_auto(size) or (is_whole(size) and size > 0)):
            raise InputError(f"n_factors must be 'auto' or 1, 2, 3, ..., not {shown(size)}.")
        if not is_auto(size):
            check_limit("factors", size, MAX_FACTORS_TO_EXPLORE, "Explore some items at a time.")
        if self.rotation is not None:
            check_choice("rotation, unless it is None,", self.rotation, [*filter(None, CRITERIA)])
        if self.rotation == "bifactor" and size == 2:
            raise InputError(
                "rotation='bifactor' needs a general factor and at least two groups, and "
                "n_factors counts them all. Set n_factors=3."
            )
        if self.fixed is not None:
            raise InputError(
                "Known parameters say what the factors are, which leaves nothing to explore. Score "
                "with ExploratoryFactors.from_parameters, or fit MNLFA(factors=..., fixed=...)."
            )
        spec = self._spec_with()
        stated = spec.prior if isinstance(spec.prior, Mapping) else {}
        if "log_loading" in stated or stated.get("loading", [0])[0]:
            raise InputError(
                "Rotation changes the loadings' sizes and signs, so a prior on them must be "
                "centred on 0, as in prior={'loading': (0, 2)}."
            )
        return spec

    @classmethod
    def _options_for(cls, bank: Bank, stated: dict[str, Any]) -> dict[str, Any]:
        rotations = {own.rotation for own in bank.facts.values()}
        return {
            "rotation": "bifactor" if "bifactor" in rotations else cls.rotation,
            "n_factors": max(len(bank.dimensions()), 1),
            "item_type": bank.item_types() or "auto",
        }

    def factors(self, cutoff: float = 0.3, *, cross_loadings: bool = False) -> dict[str, list[Any]]:
        """Each factor's items, as ``factors=`` for a confirmatory `MNLFA`.

        Parameters
        ----------
        cutoff : float, default=0.3
            The smallest standardised loading that counts, of either sign.
        cross_loadings : bool, default=False
            Whether an item goes to every factor on which it reaches `cutoff`. It always goes to
            that of its largest loading, so that the result fits the same `X`; a warning names
            the items whose largest is under `cutoff`.

        Returns
        -------
        dict
            From each factor that has items to their list. After a bifactor rotation, ``F1`` is
            left out, and so are items that reach `cutoff` in no group: that is ``groups=`` for
            `Bifactor`.

        Examples
        --------
        >>> from latentscore import MNLFA, ExploratoryFactors, simulate
        >>> X = simulate.questionnaire(1000, n_factors=2, random_state=0).X
        >>> factors = ExploratoryFactors().fit(X[:500]).factors()
        >>> MNLFA(factors=factors).fit(X[500:]).latent_cov_.shape
        (2, 2)
        """
        if not (is_number(cutoff) and 0 <= cutoff < 1):
            raise InputError(f"cutoff must be a number from 0 to under 1, not {shown(cutoff)}.")
        sizes = self.loadings_.abs()
        has_general = self._calibration.has_general_rotation and sizes.shape[1] > 1
        if weak := list(sizes.index[sizes.max(axis=1) < cutoff]):
            warn(
                f"No loading of {listed(weak)} reaches {cutoff}. Consider leaving them out.",
                DataWarning,
            )
        sizes = sizes.iloc[:, int(has_general) :]
        is_main, counts = sizes.eq(sizes.max(axis=1), axis=0), sizes >= cutoff
        chosen = (is_main & (counts | (not has_general))) | (counts & bool(cross_loadings))
        return {str(name): list(own.index[own]) for name, own in chosen.items() if own.any()}

    @property
    def n_factors_(self) -> int:
        return len(self._calibration.model.dimensions)

    @property
    def loadings_se_(self) -> pd.DataFrame:
        return loading_errors(self._calibration)
