"""The one model behind every estimator, as immutable values."""

from latentscore.model.families import FAMILIES, Curve, Family, Item
from latentscore.model.model import Model
from latentscore.model.parameters import SHIFT, Kind, ParameterTable, Row, Status
from latentscore.model.penalty import Prior
from latentscore.model.population import Population

__all__ = [
    "FAMILIES",
    "SHIFT",
    "Curve",
    "Family",
    "Item",
    "Kind",
    "Model",
    "ParameterTable",
    "Population",
    "Prior",
    "Row",
    "Status",
]
