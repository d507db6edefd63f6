"""Guards against scoring people whose covariates lie far from those that were fitted."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd

from latentscore.data import Sample
from latentscore.data.messages import shown
from latentscore.exceptions import DataWarning, InputError, warn
from latentscore.model import Model, Population
from latentscore.results.calibration import Calibration

_FAR = 5.0  # a covariate's SDs
_DOUBTFUL, _ABSURD = 3.0, 30.0  # moves of the prior: θ's SDs, or units of log variance


def within_range(
    calibration: Calibration, score: Callable[[Sample], pd.DataFrame], only_blank_rows: bool = False
) -> Callable[[Sample], pd.DataFrame]:
    design = calibration.schema.design
    if not (calibration.statistics and design.sources):
        return score
    return WithinRange(
        calibration.model, calibration.population, design.names, score, only_blank_rows
    )


@dataclass(frozen=True)
class WithinRange:
    """Calls `score` on a sample, once its covariates have been checked."""

    model: Model
    population: Population
    terms: tuple[str, ...]
    score: Callable[[Sample], pd.DataFrame]
    only_blank_rows: bool

    def __call__(self, sample: Sample) -> pd.DataFrame:
        # Design columns are in SDs of the fitted sample. A rare level or a skewed covariate lies
        # far out too, so what counts is how far the prior moves.
        rows = np.flatnonzero((np.abs(sample.design) > _FAR).any(axis=1) & sample.valid)
        if self.only_blank_rows:
            rows = rows[sample.answers.take(rows).counts() == 0]
        if len(rows):
            self._check(sample.design[rows], sample.index[rows])
        return self.score(sample)

    def _check(self, design: np.ndarray, labels: pd.Index) -> None:
        variances = np.diagonal(self.population.covariances[0])
        apart = (self.model.latent_mean(design) - self.population.means[0]) / np.sqrt(variances)
        with np.errstate(all="ignore"):
            widened = np.log(np.einsum("nii->ni", self.model.latent_covariance(design)) / variances)
        distance = np.fmax(np.abs(apart), np.abs(widened)).max(axis=1)
        worst = int(np.argmax(distance))
        column = int(np.argmax(np.abs(design[worst])))
        message = (
            f"In row {shown(labels[worst])}, {shown(self.terms[column])} lies "
            f"{abs(design[worst, column]):,.0f} SD from its mean in the fitted sample, where the "
            "model's expectations mean little. Correct the value if it is a slip."
        )
        if distance[worst] > _ABSURD:
            raise InputError(message)
        if distance[worst] > _DOUBTFUL:
            warn(f"{message} If not, method='wle' does not rest on them.", DataWarning)
