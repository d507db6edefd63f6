"""Point estimates of θ, with standard errors."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from latentscore.data import Sample
from latentscore.data.checks import check_choice
from latentscore.engine.scoring import Scorer
from latentscore.exceptions import InputError
from latentscore.inference.shared_marks import SharedMarks
from latentscore.model.bifactor import groups_mimic_general
from latentscore.model.random_effects import row_by_row
from latentscore.results.calibration import Calibration, calibration_of
from latentscore.score.extrapolation import within_range

METHODS = ("eap", "map", "wle", "ml")


def eap(
    model: Any,
    X: Any = None,
    covariates: Any = None,
    *,
    impact: bool = True,
    combine: str = "average",
) -> pd.DataFrame:
    """Expected a posteriori scores: the posterior mean, with the smallest mean squared error.

    Parameters
    ----------
    model : fitted estimator
    X : DataFrame or array of shape (n_people, n_items), optional
        The answers. By default, those that were fitted.
    covariates : DataFrame, optional
        Needed if the model has covariates and `X` does not hold them.
    impact : bool, default=True
        If False, everyone has the population's prior. DIF is still corrected, but covariates no
        longer pull a person's score towards that of their group, and with random effects a row
        no longer borrows from the others of its group.
    combine : {"average", "modal"}, default="average"
        With latent classes: weigh the classes' scores by their probabilities, or take the
        likeliest class's.

    Returns
    -------
    DataFrame
        On the index of `X`: for each dimension a score and its standard error (``theta``,
        ``theta_se``). With latent classes also ``class``, ``p_class_0``, ``p_class_1``, ...
        A person with no answers gets NaN.

    Examples
    --------
    >>> from latentscore import TwoPL, score, simulate
    >>> model = TwoPL().fit(simulate.pooled_studies(random_state=0).X)
    >>> list(score.eap(model).columns)
    ['theta', 'theta_se']
    """
    return estimate(model, X, covariates, "eap", impact, combine)


def map(
    model: Any,
    X: Any = None,
    covariates: Any = None,
    *,
    impact: bool = True,
    combine: str = "average",
) -> pd.DataFrame:
    """Maximum a posteriori scores: the posterior mode. Arguments and result are as in `eap`.

    Examples
    --------
    >>> from latentscore import TwoPL, score, simulate
    >>> score.map(TwoPL().fit(simulate.pooled_studies(random_state=0).X)).shape
    (500, 2)
    """
    return estimate(model, X, covariates, "map", impact, combine)


def wle(
    model: Any,
    X: Any = None,
    covariates: Any = None,
    *,
    impact: bool = True,
    combine: str = "average",
) -> pd.DataFrame:
    """Warm's weighted likelihood scores: no prior, little bias, and finite for extreme answers.

    Arguments and result are as in `eap`; `impact` reaches only the class probabilities. A
    dimension on which the person answered nothing is NaN.

    Examples
    --------
    >>> from latentscore import TwoPL, score, simulate
    >>> model = TwoPL().fit(simulate.pooled_studies(random_state=0).X)
    >>> bool(score.wle(model)["theta"].std() > score.eap(model)["theta"].std())
    True
    """
    return estimate(model, X, covariates, "wle", impact, combine)


def ml(
    model: Any,
    X: Any = None,
    covariates: Any = None,
    *,
    impact: bool = True,
    combine: str = "average",
) -> pd.DataFrame:
    """Maximum likelihood scores, infinite for all-lowest or all-highest answers. See `wle`.

    Examples
    --------
    >>> from latentscore import TwoPL, score, simulate
    >>> model = TwoPL().fit(simulate.pooled_studies(random_state=0).X)
    >>> float(score.ml(model)["theta"].min())
    -inf
    """
    return estimate(model, X, covariates, "ml", impact, combine)


def estimate(
    model: Any, X: Any, covariates: Any, method: str, impact: bool, combine: str = "average"
) -> pd.DataFrame:
    check_choice("method", method, METHODS)
    check_choice("combine", combine, ("average", "modal"))
    calibration = calibration_of(model)
    scorer = calibration.scorer if impact else calibration.scorer_without_impact
    frame: Any = partial(score_frame, scorer, method, combine, calibration.n_jobs)
    if shared := calibration.shared_marks:
        has_prior = method in ("eap", "map")
        variance = calibration.population.covariances.item() if has_prior else np.inf
        frame = partial(_with_shared_marks, frame, shared, variance)
    frame = frame if X is None else within_range(calibration, frame)
    return calibration.dataset(X, covariates).per_person(frame)


def _with_shared_marks(
    frame_of: Any, shared: SharedMarks, prior_variance: float, sample: Sample
) -> pd.DataFrame:
    frame = frame_of(sample)
    frame.isetitem(1, shared.errors(frame.iloc[:, 1].to_numpy(), sample.answers, prior_variance))
    return frame


def score_alone(calibration: Calibration, sample: Sample, method: str, impact: bool) -> np.ndarray:
    """The columns of `score` for people who share no random effect with anyone."""
    scorer = calibration.scorer if impact else calibration.scorer_without_impact
    if scorer.model.n_random_effects:
        model, design = row_by_row(scorer.model, sample.design)
        scorer, sample = Scorer(model), replace(sample, design=design)
    return score_frame(scorer, method, "average", calibration.n_jobs, sample).to_numpy()


def log_likelihoods(model: Any, X: Any, covariates: Any) -> pd.DataFrame:
    calibration = calibration_of(model)
    frame = partial(_log_likelihood_frame, calibration.scorer, calibration.n_jobs)
    return calibration.dataset(X, covariates).per_person(frame)


def _log_likelihood_frame(scorer: Scorer, n_jobs: int | None, sample: Sample) -> pd.DataFrame:
    # No answers have probability 1; someone dropped for a missing covariate has none.
    loglik = scorer.score(sample, "eap", n_jobs).loglik
    return pd.DataFrame(
        {"loglik": np.where(sample.answers.counts() == 0, 0.0, loglik)}, sample.index
    )


def score_frame(
    scorer: Scorer, method: str, combine: str, n_jobs: int | None, sample: Sample
) -> pd.DataFrame:
    model, layout = scorer.model, scorer.layout
    if method in ("ml", "wle") and layout.pieces and groups_mimic_general(model, layout.general):
        raise InputError(
            f"method={method!r} has no answer here: the groups' loadings are proportional to the "
            "general ones, so only the prior tells the factors apart. Use 'eap' or 'map'."
        )
    _, probabilities, estimates, covariances = scorer.score(sample, method, n_jobs)
    variances = np.einsum("ncdd->ncd", covariances)
    if model.n_classes == 1:
        score, variance = estimates[:, 0], variances[:, 0]
    elif combine == "modal":
        likeliest = np.arange(len(estimates)), probabilities.argmax(axis=1)
        score, variance = estimates[likeliest], variances[likeliest]
    else:
        weights = np.maximum(probabilities, 1e-300)[:, :, None]  # 0 × infinity would be NaN
        score = (weights * estimates).sum(axis=1)
        apart = np.subtract(
            estimates, score[:, None], out=np.zeros_like(estimates), where=np.isfinite(estimates)
        )
        variance = (weights * (variances + apart**2)).sum(axis=1)
    names = [name + suffix for name in model.dimensions for suffix in ("", "_se")]
    numbers = np.stack([score.T, np.sqrt(variance.T)], axis=1).reshape(len(names), len(score))
    frame = pd.DataFrame(numbers.T, sample.index, names, copy=False)
    if model.has_classes:
        modal = probabilities.argmax(axis=1)
        frame["class"] = modal if sample.valid.all() else np.where(sample.valid, modal, np.nan)
        for c, column in enumerate(probabilities.T):
            frame[f"p_class_{c}"] = column
    return frame
