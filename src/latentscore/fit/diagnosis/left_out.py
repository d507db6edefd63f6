"""How many of the user's rows had no say in a fit, and why."""

from functools import partial

import numpy as np
import pandas as pd

from latentscore.data import Design, Table, as_table
from latentscore.data.formula.background import sources_in
from latentscore.engine.backends.datasets import InMemory, UserData
from latentscore.fit.job import Job


def rows_left_out(data: UserData, job: Job) -> dict[str, pd.DataFrame]:
    """A report, if there are any. A row counts for the first reason that applies to it."""
    n_fitted, count = job.runner.totals.n_rows, partial(_count, job.schema.design)
    if not isinstance(job.dataset, InMemory):
        from latentscore.engine.backends.distributed import Partitions

        n, *counts = np.sum(Partitions(data).gather(count), axis=0).tolist()
    elif len(job.dataset.sample.valid) > n_fitted:
        n, *counts = count(as_table(*data))
    else:
        return {}
    reasons = ["zero weight", "missing covariates", "no answers"]
    found = [
        pair for pair in zip(reasons, [*counts, n - n_fitted - sum(counts)], strict=True) if pair[1]
    ]
    return {"rows_left_out": pd.DataFrame(found, columns=["reason", "rows"])} if found else {}


def _count(design: Design, table: Table) -> list[int]:
    n = len(table.X)
    weightless = np.zeros(n, bool) if table.weights is None else table.weights == 0
    lacking = np.zeros(n, bool)
    if design.missing_covariates == "drop":
        missing = {name: source.missing for name, source in design.sources.items()}
        lacking = sources_in([table.covariates, table.X], missing, design.background).incomplete(n)
    return [n, int(weightless.sum()), int((lacking & ~weightless).sum())]
