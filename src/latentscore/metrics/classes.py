"""How clearly a mixture sorts people into classes."""

from typing import Any

import numpy as np
import pandas as pd
from scipy.special import entr

from latentscore.exceptions import InputError
from latentscore.metrics.respondents import Respondents


def class_quality(
    model: Any, X: Any = None, covariates: Any = None, *, sample_weight: Any = None
) -> pd.DataFrame:
    """The size of each latent class, and how surely people are assigned to it.

    Parameters
    ----------
    model : fitted MixedPCM
    X, covariates, sample_weight : optional
        As for `item_fit`.

    Returns
    -------
    DataFrame
        A row for each class, and the row ``"all"``.

        - ``share``: the class's mean probability.
        - ``assigned``: the share of people whose likeliest class it is.
        - ``accuracy``: their mean probability of belonging to it, which is the share of right
          assignments if the model holds.
        - ``entropy``: their relative entropy, as in Mplus: 1 is certainty and 0 is a guess.

    Examples
    --------
    >>> from latentscore import MixedPCM, metrics, simulate
    >>> X = simulate.response_styles(kind="classes", random_state=0).X
    >>> quality = metrics.class_quality(MixedPCM().fit(X))
    >>> bool(quality.loc["all", "accuracy"] > 0.8)
    True
    """
    people = Respondents.of(model, X, covariates, sample_weight)
    n_classes = people.calibration.model.n_classes
    if n_classes < 2:
        raise InputError("This model has no latent classes to tell apart. Fit a MixedPCM with two.")
    probabilities = people.posterior().class_probabilities[people.rows]
    weights = people.weights[people.rows] / people.weights.sum()

    def totals(values: Any) -> np.ndarray:
        by_class = np.bincount(probabilities.argmax(axis=1), weights * values, n_classes)
        return np.append(by_class, by_class.sum())

    assigned = totals(1.0)
    present = np.where(assigned > 0, assigned, np.nan)
    columns = {
        "share": np.append(np.einsum("n,nc->c", weights, probabilities), 1.0),
        "assigned": assigned,
        "accuracy": totals(probabilities.max(axis=1)) / present,
        "entropy": 1 - totals(entr(probabilities).sum(axis=1)) / present / np.log(n_classes),
    }
    return pd.DataFrame(columns, pd.Index([*range(n_classes), "all"], name="class"))
