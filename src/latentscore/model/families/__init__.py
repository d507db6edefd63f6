"""Item families, by the name that ``item_type`` takes."""

from latentscore.model.families.adjacent import Adjacent
from latentscore.model.families.base import Density, Family, Item, Tally
from latentscore.model.families.count import Count
from latentscore.model.families.curves import Curve
from latentscore.model.families.form import Form
from latentscore.model.families.graded import Graded
from latentscore.model.families.guessing import Guessing, GuessingAndSlipping
from latentscore.model.families.negative_binomial import NegativeBinomial
from latentscore.model.families.nominal import Nominal
from latentscore.model.families.normal import Normal
from latentscore.model.families.own import OwnParameter
from latentscore.model.families.sequential import Sequential
from latentscore.model.families.tree import Tree

FAMILIES: dict[str, Family] = {
    family.name: family
    for family in [
        Adjacent("binary", max_categories=2),
        Adjacent("gpcm"),
        Adjacent("pcm", free_loadings=False),
        Adjacent("rating", free_loadings=False),  # its shared steps are ties in the table
        Graded("graded"),
        Sequential("sequential"),
        Tree("tree"),
        Guessing("3pl", max_categories=2),
        GuessingAndSlipping("4pl", max_categories=2),
        Nominal("nominal"),
        Normal("normal"),
        Count("count"),  # Poisson, unless a fit finds that it varies more
        Count("poisson"),
        NegativeBinomial("negative_binomial"),
    ]
}
OWN_PARAMETERS: dict[str, OwnParameter] = {
    own.name: own for family in FAMILIES.values() for own in family.own
}

__all__ = ["FAMILIES", "OWN_PARAMETERS", "Curve", "Density", "Family", "Form", "Item", "Tally"]
