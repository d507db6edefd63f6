"""The design of Wetzel, Böhnke and Rose (2016): extreme response style."""

from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from latentscore import estimators
from latentscore.data.checks import check_choice, check_count, generator
from latentscore.exceptions import InputError
from latentscore.simulate.sample import SimulatedSample, item_names

_CATEGORIES = (0, 1, 2, 3)
_ERS_WEIGHTS = (1, 0, 0, 1)
# Thresholds around an item's location, for ordinary and for extreme responders.
_THRESHOLD_SPREADS = np.array([[-2.75, 0.0, 2.75], [-0.5, 0.0, 0.5]])
_THRESHOLD_SD = 0.1


def response_styles(
    n: int = 500,
    n_items: int = 10,
    kind: str = "continuous",
    correlation: float = 0.0,
    random_state: int | np.random.Generator | None = None,
    *,
    class_difference: float = 0.0,
) -> SimulatedSample:
    """Simulate four-category ratings, coded 0 to 3, with an extreme response style.

    This is the design of Wetzel et al. (2016). Answers follow the partial credit model. The
    trait and the item locations are standard normal, and each sample has new items. An item's
    thresholds lie at its location plus -2.75, 0 and 2.75, each with noise of SD 0.1.

    Parameters
    ----------
    n : int, default=500
        People.
    n_items : int, default=10
        Items.
    kind : {"continuous", "classes", "none"}, default="continuous"
        ``"continuous"`` adds a standard normal style with weights 1 0 0 1. ``"classes"`` puts
        half the people in class 1, whose thresholds lie at the location plus -0.5, 0 and 0.5.
    correlation : float, default=0.0
        Between the trait and the style. Only ``kind="continuous"`` uses it.
    random_state : int or numpy.random.Generator, optional
        Makes the sample repeatable.
    class_difference : float, default=0.0
        The trait mean of class 1 minus that of class 0, in within-class SDs. The overall mean
        stays 0. Only ``kind="classes"`` uses it.

    Returns
    -------
    SimulatedSample
        With the true ``style`` or ``classes``, where the kind has them.

    References
    ----------
    Wetzel, E., Böhnke, J. R., & Rose, N. (2016). A simulation study on methods of correcting for
    the effects of extreme response style. *Educational and Psychological Measurement, 76*,
    304-324.

    Examples
    --------
    >>> from latentscore import simulate
    >>> sample = simulate.response_styles(n=200, kind="classes", random_state=0)
    >>> sample.classes.value_counts().tolist()
    [100, 100]
    """
    check_count("n", n)
    check_count("n_items", n_items)
    check_choice("kind", kind, ("continuous", "classes", "none"))
    if not -1 < correlation < 1:
        raise InputError(f"correlation must lie between -1 and 1, not {correlation!r}.")
    if not np.isfinite(class_difference):
        raise InputError(f"class_difference must be a finite number, not {class_difference!r}.")

    rng = generator(random_state)
    theta = rng.standard_normal(n)
    intercepts = _draw_intercepts(n_items, 2 if kind == "classes" else 1, rng)
    classes, style = np.zeros(n, dtype=np.int64), np.zeros(n)
    if kind == "classes":
        classes = rng.permutation(n) % 2
        theta += class_difference * (classes - 0.5)
        build_model = partial(_mixed_model, intercepts, class_difference)
    elif kind == "continuous":
        style = correlation * theta + np.sqrt(1 - correlation**2) * rng.standard_normal(n)
        build_model = partial(_two_dimensional_model, intercepts[0], correlation)
    else:
        build_model = partial(_plain_model, intercepts[0])

    leanings = np.outer(_CATEGORIES, theta) + np.outer(_ERS_WEIGHTS, style)
    answers = _draw_answers(leanings, intercepts, classes, rng)
    return SimulatedSample(
        X=pd.DataFrame(answers, columns=item_names(n_items)),
        theta=pd.Series(theta, name="theta"),
        style=pd.Series(style, name="ers") if kind == "continuous" else None,
        classes=pd.Series(classes, name="class") if kind == "classes" else None,
        build_model=build_model,
    )


def _draw_intercepts(n_items: int, n_classes: int, rng: np.random.Generator) -> np.ndarray:
    """Return intercepts by class, item and category; those of category 0 are 0."""
    locations = rng.standard_normal((n_items, 1))
    spreads = _THRESHOLD_SPREADS[:n_classes, None, :]
    thresholds = locations + rng.normal(spreads, _THRESHOLD_SD, (n_classes, n_items, 3))
    return np.concatenate([np.zeros((n_classes, n_items, 1)), -thresholds.cumsum(axis=2)], axis=2)


def _draw_answers(
    leanings: np.ndarray, intercepts: np.ndarray, classes: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Draw from logits that add a (category, person) leaning to the class's intercept."""
    # The odds factor into a person's part and an item's, which saves an exp for each answer.
    person_odds = np.exp(leanings - leanings.max(axis=0))
    item_odds = np.exp(intercepts)
    total, cumulative = np.zeros(()), []
    for category in _CATEGORIES:
        total = total + person_odds[category, :, None] * item_odds[:, :, category][classes]
        cumulative.append(total)
    draws = rng.random(total.shape) * total
    return np.sum([draws > bound for bound in cumulative[:-1]], axis=0)


def _trait_rows(intercepts: np.ndarray, mean: float = 0.0) -> list[dict[str, Any]]:
    return [
        *_dimension_rows("theta", mean),
        *(
            {"kind": "intercept", "item": item, "category": category, "estimate": row[category]}
            for item, row in zip(item_names(len(intercepts)), intercepts, strict=True)
            for category in _CATEGORIES[1:]
        ),
    ]


def _dimension_rows(dimension: str, mean: float = 0.0) -> list[dict[str, Any]]:
    return [
        {"kind": "mean", "dimension": dimension, "estimate": mean},
        {"kind": "log_variance", "dimension": dimension, "estimate": 0.0},
    ]


def _build(estimator: Any, rows: list[dict[str, Any]], **options: Any) -> Any:
    table = pd.DataFrame(rows).assign(term="1").astype({"category": "Int64"})
    return estimator.from_parameters(table, categories=list(_CATEGORIES), **options)


def _plain_model(intercepts: np.ndarray) -> Any:
    return _build(estimators.PartialCredit, _trait_rows(intercepts))


def _two_dimensional_model(intercepts: np.ndarray, correlation: float) -> Any:
    between = {"kind": "correlation", "dimension": "theta,ers", "estimate": correlation}
    rows = [*_trait_rows(intercepts), *_dimension_rows("ers"), between]
    return _build(estimators.MultidimPCM, rows, styles=["ers"])


def _mixed_model(intercepts: np.ndarray, class_difference: float) -> Any:
    rows = [
        row | {"class": number}
        for number in (0, 1)
        for row in _trait_rows(intercepts[number], class_difference * (number - 0.5))
    ]
    rows.append({"kind": "membership", "class": 1, "estimate": 0.0})
    return _build(estimators.MixedPCM, rows, n_classes=2)
