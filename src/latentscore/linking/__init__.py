"""Two forms on one scale, and their sum scores side by side."""

from latentscore.linking.equating import equate
from latentscore.linking.scales import Link, link

__all__ = ["Link", "equate", "link"]
