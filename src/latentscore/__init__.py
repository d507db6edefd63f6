"""Person scores from questionnaire and test answers."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from latentscore._version import __version__ as __version__

if TYPE_CHECKING:
    from latentscore import adaptive, exceptions, linking, metrics, plot, score, simulate
    from latentscore.data import from_long, to_wide
    from latentscore.estimators import (
        MNLFA,
        Bifactor,
        ExploratoryFactors,
        GradedResponse,
        IRTree,
        MixedPCM,
        MultidimPCM,
        NominalResponse,
        PartialCredit,
        RatingScale,
        ThreePL,
        TwoPL,
        load,
    )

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
    "adaptive",
    "exceptions",
    "from_long",
    "linking",
    "load",
    "metrics",
    "plot",
    "score",
    "simulate",
    "to_wide",
]


def __getattr__(name: str) -> Any:
    """Import on first use, so that nobody waits for what they do not need."""
    if name in ("adaptive", "exceptions", "linking", "metrics", "plot", "score", "simulate"):
        return import_module(f"{__name__}.{name}")
    if name in __all__:
        home = "data" if name in ("from_long", "to_wide") else "estimators"
        return getattr(import_module(f"{__name__}.{home}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
