"""Figures. Each function takes and returns matplotlib ``Axes``."""

from latentscore.plot.curves import category_curves, information, item_curves, standard_error
from latentscore.plot.dif import dif_effects
from latentscore.plot.distribution import impact
from latentscore.plot.facets import facet_map
from latentscore.plot.factors import loadings, parallel_analysis
from latentscore.plot.groups import expected_total, item_panels
from latentscore.plot.linking import drift
from latentscore.plot.scores import score_comparison
from latentscore.plot.shape import trait_shape
from latentscore.plot.study import study_results
from latentscore.plot.thresholds import class_profiles, person_item_map
from latentscore.plot.trajectories import trajectories

__all__ = [
    "category_curves",
    "class_profiles",
    "dif_effects",
    "drift",
    "expected_total",
    "facet_map",
    "impact",
    "information",
    "item_curves",
    "item_panels",
    "loadings",
    "parallel_analysis",
    "person_item_map",
    "score_comparison",
    "standard_error",
    "study_results",
    "trait_shape",
    "trajectories",
]
