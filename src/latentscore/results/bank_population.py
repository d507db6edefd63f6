"""The people to whom a linked model's reported scores refer."""

from collections.abc import Mapping

import pandas as pd

from latentscore.results.calibration import Calibration

Moments = Mapping[str, tuple[float, float]]
"""A mean and a variance, by dimension."""


def as_report(moments: Moments) -> dict[str, pd.DataFrame]:
    rows = [(name, *pair) for name, pair in moments.items()]
    report = pd.DataFrame(rows, columns=["dimension", "mean", "variance"])
    return {"bank_population": report} if rows else {}


def borrowed(calibration: Calibration) -> Moments:
    """On the dimensions whose scale came from another calibration."""
    report = calibration.reports.get("bank_population", pd.DataFrame())
    return {row.dimension: (row.mean, row.variance) for row in report.itertuples()}


def to_lend(calibration: Calibration) -> Moments:
    """A linked model passes on what it borrowed, so that a chain of links keeps its first year."""
    mean, covariance = calibration.population.pooled()
    own = zip(calibration.model.dimensions, mean, covariance.diagonal(), strict=True)
    return {name: (m, variance) for name, m, variance in own} | dict(borrowed(calibration))
