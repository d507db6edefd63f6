"""Measures of how good a model, its scores or a method are."""

from latentscore.metrics.classes import class_quality
from latentscore.metrics.classical import alpha, distractors, item_analysis, mantel_haenszel
from latentscore.metrics.classification import classification_accuracy
from latentscore.metrics.comparison.table import compare
from latentscore.metrics.dif.effects import dif_score_shift, dif_summary, wabc
from latentscore.metrics.dif.tests import dif_tests
from latentscore.metrics.facets import facet_measures, separation, thurstonian_thresholds
from latentscore.metrics.factors.omega import omega
from latentscore.metrics.factors.parallel import parallel_analysis
from latentscore.metrics.fit.dependence import q3
from latentscore.metrics.fit.items import item_fit
from latentscore.metrics.fit.overall import overall_fit
from latentscore.metrics.fit.persons import person_fit
from latentscore.metrics.fit.sum_scores import s_x2
from latentscore.metrics.groups.intraclass import intraclass_correlation
from latentscore.metrics.groups.means import group_means
from latentscore.metrics.information import information
from latentscore.metrics.reliability import reliability
from latentscore.metrics.scoring import log_likelihood_scorer
from latentscore.metrics.studies.parameters import matched_parameters, parameter_recovery
from latentscore.metrics.studies.recovery import assignment_accuracy, recovery
from latentscore.metrics.studies.summaries import eta_squared, summarize_study
from latentscore.metrics.surveys.estimates import survey_estimate
from latentscore.metrics.surveys.pooling import pool

__all__ = [
    "alpha",
    "assignment_accuracy",
    "class_quality",
    "classification_accuracy",
    "compare",
    "dif_score_shift",
    "dif_summary",
    "dif_tests",
    "distractors",
    "eta_squared",
    "facet_measures",
    "group_means",
    "information",
    "intraclass_correlation",
    "item_analysis",
    "item_fit",
    "log_likelihood_scorer",
    "mantel_haenszel",
    "matched_parameters",
    "omega",
    "overall_fit",
    "parallel_analysis",
    "parameter_recovery",
    "person_fit",
    "pool",
    "q3",
    "recovery",
    "reliability",
    "s_x2",
    "separation",
    "summarize_study",
    "survey_estimate",
    "thurstonian_thresholds",
    "wabc",
]
