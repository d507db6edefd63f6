"""A questionnaire that measures several related traits."""

from dataclasses import replace
from itertools import combinations

import numpy as np
import pandas as pd

from latentscore import estimators
from latentscore.data.checks import check_count, is_number
from latentscore.exceptions import InputError
from latentscore.model.families.base import LOGISTIC_SD
from latentscore.simulate.generate import from_model
from latentscore.simulate.sample import SimulatedSample, item_names


def questionnaire(
    n: int = 500,
    n_factors: int = 3,
    items_per_factor: int = 5,
    correlation: float = 0.5,
    random_state: int | np.random.Generator | None = None,
) -> SimulatedSample:
    """Simulate ratings from 1 to 5, on graded items that each measure one of several traits.

    A trait's items are neighbours, and their standardised loadings fall from 0.8 to 0.6.

    Parameters
    ----------
    n : int, default=500
    n_factors : int, default=3
    items_per_factor : int, default=5
    correlation : float, default=0.5
        Of any two traits, from 0 to under 1.
    random_state : int or numpy.random.Generator, optional

    Returns
    -------
    SimulatedSample

    Examples
    --------
    >>> from latentscore import simulate
    >>> simulate.questionnaire(n=100, n_factors=2, random_state=0).X.shape
    (100, 10)
    """
    check_count("n_factors", n_factors)
    check_count("items_per_factor", items_per_factor)
    if not (is_number(correlation) and 0 <= correlation < 1):
        raise InputError(f"correlation must be a number from 0 to under 1, not {correlation!r}.")
    traits = [f"trait{number}" for number in range(1, n_factors + 1)]
    rows: list[tuple] = [
        ("correlation", None, f"{a},{b}", None, correlation) for a, b in combinations(traits, 2)
    ]
    loadings = np.linspace(0.8, 0.6, items_per_factor)
    for j, item in enumerate(item_names(n_factors * items_per_factor)):
        factor, place = divmod(j, items_per_factor)
        sd = LOGISTIC_SD / np.sqrt(1 - loadings[place] ** 2)
        rows.append(("loading", item, traits[factor], None, sd * loadings[place]))
        thresholds = np.linspace(-1.2, 1.2, 4) + 0.3 * (j % 3 - 1)
        rows += [("intercept", item, None, k, -sd * at) for k, at in enumerate(thresholds, 2)]
    table = pd.DataFrame(rows, columns=["kind", "item", "dimension", "category", "estimate"])
    table = table.assign(term="1")
    truth = estimators.MNLFA.from_parameters(table, item_type="graded", categories=[1, 2, 3, 4, 5])
    return replace(from_model(truth, n, random_state=random_state), dif={})
