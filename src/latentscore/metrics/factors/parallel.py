"""How many factors some items have."""

from typing import Any

import pandas as pd

from latentscore.data.checks import check_choice
from latentscore.engine.backends.datasets import UserData
from latentscore.engine.backends.threads import serial_blas
from latentscore.estimators import ExploratoryFactors
from latentscore.fit.calibrate import read_for
from latentscore.fit.special.exploratory import correlations_of
from latentscore.inference.exploratory.factor_count import count_factors
from latentscore.results.labels import item_index

_OPTIONS = ("item_type", "items", "categories", "missing_values", "reverse", "key", "omitted")


class FactorCount(int):
    """A number of factors, with the evidence for it."""

    eigenvalues: pd.DataFrame
    correlations: pd.DataFrame

    @property
    def n_factors(self) -> int:
        return int(self)


def parallel_analysis(X: Any, *, sample_weight: Any = None, **options: Any) -> FactorCount:
    """Count the factors whose eigenvalues are larger than chance would make them.

    Correlations are polychoric between items with categories, polyserial between those and normal
    items, and otherwise Pearson's. Each comes from those who answered both items.

    An eigenvalue must be 3 SDs above its mean in samples like this one that have only the earlier
    factors, which keeps correlated factors apart. To rule out trivial factors it must also pass 1,
    and the lower of 1.1 and Horn's threshold, which is from unrelated items. The result is the
    same each time.

    Parameters
    ----------
    X : DataFrame (pandas, polars or dask) or array of shape (n_people, n_items)
    sample_weight : array of shape (n_people,) or column name, optional
    **options
        `item_type`, `items`, `categories`, `missing_values`, `reverse`, `key`, `omitted`,
        `weight_type` and `n_jobs`, as for `ExploratoryFactors`.

    Returns
    -------
    int
        The number of factors, which may be 0. It has these attributes:

        - ``eigenvalues``: for each ``factor``, its ``eigenvalue``, ``threshold`` and ``kept``.
        - ``correlations``: items × items. One is NaN if under 10 people answered both items, and
          the factors found so far then stand in for it. A table that would make one ±1 gets half
          a person in its empty corner.
        - ``n_factors``: the number as a plain `int`.

    Examples
    --------
    >>> from latentscore import metrics, simulate
    >>> found = metrics.parallel_analysis(simulate.questionnaire(random_state=0).X)
    >>> found, found.eigenvalues["kept"][:4].tolist()
    (3, [True, True, True, False])
    """
    for option in options:
        check_choice("Each option", option, (*_OPTIONS, "weight_type", "n_jobs"))
    estimator = ExploratoryFactors(**options)
    spec, controls = estimator._spec(), estimator._controls()
    schema, dataset = read_for(spec, UserData(X, sample_weight=sample_weight), controls)
    with serial_blas():
        correlations = correlations_of(spec, schema, dataset, controls)
        table = count_factors(correlations)
    found, items = FactorCount(table["kept"].sum()), item_index(schema)
    found.eigenvalues = table.set_index("factor")
    found.correlations = pd.DataFrame(correlations.values, items, items)
    return found
