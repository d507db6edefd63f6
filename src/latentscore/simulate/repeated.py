"""People who answer the same items at several waves."""

from dataclasses import replace

import numpy as np
import pandas as pd

from latentscore import estimators
from latentscore.data.checks import check_count, is_number
from latentscore.exceptions import InputError
from latentscore.simulate.generate import from_model
from latentscore.simulate.sample import SimulatedSample, item_names


def repeated_measures(
    n: int = 300,
    waves: int = 4,
    n_items: int = 9,
    slope: float = 0.2,
    random_state: int | np.random.Generator | None = None,
) -> SimulatedSample:
    """Simulate binary answers from a linear growth model, with a row for each person and wave.

    At the first wave the trait has mean 0 and variance 1, of which 0.8 lies between people. Their
    slopes have an SD of 0.2, and are unrelated to where they start.

    Parameters
    ----------
    n : int, default=300
        People.
    waves : int, default=4
    n_items : int, default=9
    slope : float, default=0.2
        The mean change from one wave to the next.
    random_state : int or numpy.random.Generator, optional

    Returns
    -------
    SimulatedSample
        Its covariates are ``id``, and ``time`` from 0.

    Examples
    --------
    >>> from latentscore import simulate
    >>> simulate.repeated_measures(n=100, waves=3, random_state=0).covariates.shape
    (300, 2)
    """
    for name, count in {"n": n, "waves": waves, "n_items": n_items}.items():
        check_count(name, count)
    if not is_number(slope):
        raise InputError(f"slope must be a number, not {slope!r}.")
    rows: list[tuple[str, str | None, str, float]] = [
        ("mean", None, "time", slope),
        ("log_variance", None, "1", np.log(0.2)),
        ("random_variance", None, "1", 0.8),
        ("random_variance", None, "time", 0.04),
    ]
    for item, difficulty in zip(item_names(n_items), np.linspace(-1, 1.5, n_items), strict=True):
        rows += [("loading", item, "1", 1.7), ("intercept", item, "1", -1.7 * difficulty)]
    truth = estimators.MNLFA.from_parameters(
        pd.DataFrame(rows, columns=["kind", "item", "term", "estimate"]),
        mean="time",
        variance=None,
        dif=None,
        random="1 + time | id",
        scale="reference",
    )
    ids, times = np.divmod(np.arange(n * waves), waves)
    covariates = pd.DataFrame({"id": ids, "time": times})
    return replace(from_model(truth, covariates=covariates, random_state=random_state), dif={})
