"""Loading a saved estimator."""

import os
from typing import Any

from latentscore.data.records import require
from latentscore.estimators.bifactor import Bifactor
from latentscore.estimators.exploratory import ExploratoryFactors
from latentscore.estimators.mixed import MixedPCM
from latentscore.estimators.mnlfa import MNLFA
from latentscore.estimators.multidim import MultidimPCM
from latentscore.estimators.plain import (
    GradedResponse,
    NominalResponse,
    ThreePL,
    TwoPL,
)
from latentscore.estimators.rasch import PartialCredit, RatingScale
from latentscore.estimators.tree import IRTree
from latentscore.io.saving import read_model
from latentscore.results.calibration import Calibration

_CLASSES = (
    ExploratoryFactors,
    Bifactor,
    GradedResponse,
    IRTree,
    MNLFA,
    MixedPCM,
    MultidimPCM,
    NominalResponse,
    PartialCredit,
    RatingScale,
    ThreePL,
    TwoPL,
)


def load(path: str | os.PathLike[str]) -> Any:
    """Read a model that `save` wrote. Nothing in the file is ever run as code.

    Parameters
    ----------
    path : str or path

    Returns
    -------
    estimator
        Fitted, with the options of its fit. It holds no people, so `score` needs `X`.

    Raises
    ------
    ModelFileError
        If the file is damaged, too large, or from a newer release.

    Examples
    --------
    >>> from tempfile import TemporaryDirectory
    >>> from latentscore import TwoPL, load, simulate
    >>> X = simulate.pooled_studies(random_state=0).X
    >>> with TemporaryDirectory() as folder:
    ...     TwoPL().fit(X).save(f"{folder}/model.json")
    ...     load(f"{folder}/model.json").score(X).shape
    (500, 2)
    """
    return read_model(path, _estimator)


def _estimator(name: str, options: dict[str, Any], calibration: Calibration) -> Any:
    classes = {each.__name__: each for each in _CLASSES}
    require(name in classes, "estimator", name)
    for option in options:  # those that a later release adds keep their defaults
        require(option in classes[name]().get_params(deep=False), f"option of {name}", option)
    estimator = classes[name](**options)
    estimator._spec().reading()
    calibration.n_jobs, estimator.calibration_ = estimator._controls().n_jobs, calibration
    return estimator
