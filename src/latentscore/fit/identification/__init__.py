"""Checks, before any fitting, that the model and the data can tell the parameters apart."""

from latentscore.fit.identification.effects import identified
from latentscore.fit.identification.overlap import Overlap, not_estimable

__all__ = ["Overlap", "identified", "not_estimable"]
