"""The estimators: each turns its options into a specification."""

from latentscore.estimators.bifactor import Bifactor
from latentscore.estimators.exploratory import ExploratoryFactors
from latentscore.estimators.loading import load
from latentscore.estimators.mixed import MixedPCM
from latentscore.estimators.mnlfa import MNLFA
from latentscore.estimators.multidim import MultidimPCM
from latentscore.estimators.plain import (
    GradedResponse,
    NominalResponse,
    ThreePL,
    TwoPL,
)
from latentscore.estimators.rasch import PartialCredit, RatingScale
from latentscore.estimators.tree import IRTree

__all__ = [
    "MNLFA",
    "Bifactor",
    "ExploratoryFactors",
    "GradedResponse",
    "IRTree",
    "MixedPCM",
    "MultidimPCM",
    "NominalResponse",
    "PartialCredit",
    "RatingScale",
    "ThreePL",
    "TwoPL",
    "load",
]
