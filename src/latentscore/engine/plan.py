"""Which shortcuts a model's structure allows. None of them changes a result."""

from typing import NamedTuple

from latentscore.model import Model
from latentscore.model.bifactor import general_factor
from latentscore.model.families import Density


class Plan(NamedTuple):
    merges: bool  # people with the same posterior are integrated once
    pools: bool  # normalisers that are the same for everyone are summed once
    interpolates: bool  # the answers say one number about θ, and posteriors are smooth in it
    shares_grid: bool  # everyone can have the same nodes, and so the same tables
    is_normal: bool  # posteriors are normal, so that a few nodes are exact
    reduces: bool  # groups of items are independent given one dimension, so two at a time will do

    @classmethod
    def of(cls, model: Model) -> "Plan":
        items, size = set(model.items), len(model.dimensions)
        densities = {item.family.density for item in items}
        is_categorical = densities == {Density.CATEGORICAL}
        reduces = size > 2 and general_factor(model) is not None
        return cls(
            merges=is_categorical and not model.n_random_effects and not reduces,
            pools=True,
            interpolates=size == 1 == model.n_classes
            and not model.n_random_effects
            and all(len(i.form.parts) == 1 for i in items),
            shares_grid=is_categorical and size <= 2,
            is_normal=densities == {Density.NORMAL} and not model.has_shape,
            reduces=reduces,
        )
