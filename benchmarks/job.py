"""Data, and the model to fit to them, in no tool's own terms."""

from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd


@dataclass(frozen=True)
class Job:
    model: str
    X: pd.DataFrame
    covariates: pd.DataFrame | None = None
    options: dict = field(default_factory=dict)
    weights: np.ndarray | None = None
    design: dict = field(default_factory=dict)  # clusters and strata

    def head(self, n):
        covariates = None if self.covariates is None else self.covariates.head(n)
        weights = None if self.weights is None else self.weights[:n]
        return replace(self, X=self.X.head(n), covariates=covariates, weights=weights)
