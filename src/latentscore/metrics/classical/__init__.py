"""Statistics of a test that need no model."""

from latentscore.metrics.classical.dif import mantel_haenszel
from latentscore.metrics.classical.items import alpha, distractors, item_analysis

__all__ = ["alpha", "distractors", "item_analysis", "mantel_haenszel"]
