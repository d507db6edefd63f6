"""The automatic search for differential item functioning."""

from latentscore.fit.search.candidates import Effect, candidate_effects
from latentscore.fit.search.search import search

__all__ = ["Effect", "candidate_effects", "search"]
