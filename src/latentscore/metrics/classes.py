"""How clearly a mixture sorts people into classes."""

from typing import Any

import numpy as np
import pandas as pd
from scipy.optimize import linear_sum_assignment
from scipy.special import entr

from latentscore.data.tables.table import aligned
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


def assignment_accuracy(true: Any, estimated: Any) -> float:
    """The share of people in their true class, once the classes are matched in the best way.

    Parameters
    ----------
    true : array-like of shape (n,)
        The true classes, such as a simulated sample's ``classes``.
    estimated : array-like of shape (n,), or the frame that ``MixedPCM.score()`` returns
        The labels, and the number of classes, may differ from those of `true`. Two pandas objects
        are matched by index label. People with a missing class are left out.

    Examples
    --------
    >>> from latentscore import metrics
    >>> metrics.assignment_accuracy(["a", "a", "b", "b"], [1, 1, 0, 1])
    0.75
    """
    if isinstance(estimated, pd.DataFrame) and "class" in estimated:
        estimated = estimated["class"]
    if np.ndim(true) != 1 or np.shape(true) != np.shape(estimated):
        raise InputError(
            "true and estimated must each hold one class for each person, but their shapes are "
            f"{np.shape(true)} and {np.shape(estimated)}."
        )
    if isinstance(true, pd.Series) and isinstance(estimated, pd.Series):
        estimated = aligned(estimated, true.index, "estimated", to="true")
    codes = np.array([pd.factorize(pd.Series(labels))[0] for labels in (true, estimated)])
    codes = codes[:, (codes >= 0).all(axis=0)]
    if not codes.size:
        raise InputError("Nobody has both a true class and an estimated one.")
    if codes.max() >= 1000:
        raise InputError("There are over 1,000 different labels. Pass classes, not scores.")
    table = np.zeros(codes.max(axis=1) + 1)
    np.add.at(table, tuple(codes), 1)
    return float(table[linear_sum_assignment(table, maximize=True)].sum() / table.sum())
