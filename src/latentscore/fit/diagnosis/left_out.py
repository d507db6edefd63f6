"""Which of the user's rows and covariates had no say in a fit, and why."""

from functools import partial

import numpy as np
import pandas as pd

from latentscore.data import Design, Table, as_table
from latentscore.data.formula.background import sources_in, with_pca_as
from latentscore.data.formula.grammar import parse_formula
from latentscore.data.messages import listed
from latentscore.data.tables.table import column_names
from latentscore.engine.backends.datasets import InMemory, UserData
from latentscore.exceptions import DataWarning, warn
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


def columns_left_out(data: UserData, job: Job) -> dict[str, pd.DataFrame]:
    """A report of the covariates that "." passed over, as they name the strata or the clusters.

    Strata, unlike clusters, are often the very groups to compare, so they also get a warning.
    """
    if data.covariates is None or (data.strata is None and data.cluster is None):
        return {}
    texts = (with_pca_as("components", text) for text in job.spec.reading().formulas)
    formulas, schema = [*map(parse_formula, texts)], job.schema
    if not any("." in formula.steps for formula in formulas):
        return {}
    written = {x for formula in formulas for node in formula.factors() for x in node.covariates()}
    unnamed = {*schema.covariate_columns} - {*written, schema.group}
    strata, clusters = (
        [name for name in column_names(value, schema.covariate_columns) if name in unnamed]
        for value in (data.strata, data.cluster)
    )
    if strata and schema.design.covariates:  # a model with none has had its warning
        warn(
            f"The model compares no groups by {listed(strata)}, which only gave the strata. To "
            f"compare them, write mean='. + {strata[0]}'. To leave them out without this "
            f"warning, write mean='. - {strata[0]}'.",
            DataWarning,
        )
    found = dict.fromkeys(clusters, "cluster") | dict.fromkeys(strata, "strata")
    report = pd.DataFrame(found.items(), columns=["column", "used_as"])
    return {"columns_left_out": report} if found else {}


def _count(design: Design, table: Table) -> list[int]:
    n = len(table.X)
    weightless = np.zeros(n, bool) if table.weights is None else table.weights == 0
    lacking = np.zeros(n, bool)
    if design.missing_covariates == "drop":
        missing = {name: source.missing for name, source in design.sources.items()}
        lacking = sources_in([table.covariates, table.X], missing, design.background).incomplete(n)
    return [n, int(weightless.sum()), int((lacking & ~weightless).sum())]
