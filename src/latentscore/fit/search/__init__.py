"""The automatic search for differential item functioning."""

from latentscore.fit.search.search import search

__all__ = ["search"]
