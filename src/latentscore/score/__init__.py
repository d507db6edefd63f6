"""Person scores: from a fitted model, or from the answers alone."""

from latentscore.score.descriptive import ers_index, proportion, residual_correction
from latentscore.score.estimates import eap, map, ml, wle
from latentscore.score.groups import change
from latentscore.score.plausible import plausible_values
from latentscore.score.reporting import rescale
from latentscore.score.sums import sum_score_table

__all__ = [
    "change",
    "eap",
    "ers_index",
    "map",
    "ml",
    "plausible_values",
    "proportion",
    "rescale",
    "residual_correction",
    "sum_score_table",
    "wle",
]
