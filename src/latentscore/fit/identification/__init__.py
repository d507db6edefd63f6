"""Checks, before any fitting, that the model and the data can tell the parameters apart."""

from latentscore.fit.identification.effects import Overlap, identified, not_estimable

__all__ = ["Overlap", "identified", "not_estimable"]
