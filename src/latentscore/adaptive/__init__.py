"""Fewer items: a short form for everyone, or an adaptive test for each person."""

from latentscore.adaptive.short import short_form
from latentscore.adaptive.simulation import simulate
from latentscore.adaptive.single import Test

__all__ = ["Test", "short_form", "simulate"]
