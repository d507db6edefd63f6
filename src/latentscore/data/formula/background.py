"""Principal components of many covariates with gaps, for which a formula says ``pca(.)``."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from latentscore.data.formula.covariates import Covariate, Sources
from latentscore.data.tables.cells import Key

# Matches inside backticks too, so that these can be left alone.
_CALL = re.compile(r"`[^`]*`|(?<![\w.])(?P<call>pca\s*\((?P<arguments>[^()]*)\))")
_ROWS = 20_000  # whose coded columns are held at a time

Frames = Sequence[pd.DataFrame | None]


def pca_calls(formula: str) -> list[str]:
    """What stands in the brackets of each."""
    return [match["arguments"] for match in _CALL.finditer(formula) if match["call"]]


def with_pca_as(text: str, formula: str) -> str:
    return _CALL.sub(lambda match: text if match["call"] else match[0], formula)


@dataclass(frozen=True, eq=False)
class Background:
    """The components are numeric covariates, with mean 0 and variance 1 in the fitted sample."""

    covariates: tuple[Covariate, ...]
    centre: np.ndarray  # of the `coded` columns
    weights: np.ndarray  # (coded columns, components)

    @cached_property
    def names(self) -> tuple[str, ...]:
        return tuple(f"pca(.)[{k + 1}]" for k in range(self.weights.shape[1]))

    def spelled_out(self, formula: str) -> str:
        return with_pca_as(f"({self._sum})", formula)

    def abridged(self, formula: str) -> str:
        return formula.replace(self._sum, f"pca(., {len(self.names)})")

    @property
    def _sum(self) -> str:
        return " + ".join(f"`{name}`" for name in self.names)

    def beside(self, frames: Frames) -> Frames:
        """The frames, led by one with the components, unless those were given in their place."""
        given = {str(name) for frame in frames if frame is not None for name in frame.columns}
        if given.issuperset(self.names) and given.isdisjoint(x.name for x in self.covariates):
            return frames
        scores = [(own.T - self.centre) @ self.weights for _, own in coded(self.covariates, frames)]
        return [pd.DataFrame(np.vstack(scores), columns=list(self.names)), *frames]


def sources_in(
    frames: Frames, missing: Mapping[str, frozenset[Key]], background: Background | None
) -> Sources:
    return Sources(frames if background is None else background.beside(frames), missing)


def n_coded(covariate: Covariate) -> int:
    return max(len(covariate.levels), 1) + 1


def coded(covariates: Sequence[Covariate], frames: Frames) -> Iterator[tuple[slice, np.ndarray]]:
    """Some rows, and each covariate's number or levels in them, followed by a mark for a gap.

    A number's gap holds its mean, and a level that was not fitted counts as a gap.
    """
    present = [frame for frame in frames if frame is not None]
    for rows in (slice(first, first + _ROWS) for first in range(0, len(present[0]) or 1, _ROWS)):
        parts = [frame.iloc[rows] for frame in present]
        sources, columns = Sources(parts, {x.name: x.missing for x in covariates}), []
        everyone = np.ones(len(parts[0]), bool)
        for covariate in covariates:
            if covariate.levels:
                own = sources.indicators(covariate, False, ~everyone)
            else:
                own = sources.numbers(covariate, False, everyone)[None]
            is_gap = np.isnan(own[:1])
            columns += [
                np.where(is_gap, 0.0 if covariate.levels else covariate.typical, own),
                is_gap,
            ]
        yield rows, np.vstack(columns)
