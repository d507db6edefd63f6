"""Simulated data with known truth, and simulation studies."""

from latentscore.simulate.factors import questionnaire
from latentscore.simulate.generate import from_model
from latentscore.simulate.pooled import pooled_studies
from latentscore.simulate.repeated import repeated_measures
from latentscore.simulate.sample import SimulatedSample
from latentscore.simulate.study import run_study
from latentscore.simulate.styles import response_styles

__all__ = [
    "SimulatedSample",
    "from_model",
    "pooled_studies",
    "questionnaire",
    "repeated_measures",
    "response_styles",
    "run_study",
]
