"""Which shortcuts a model's structure allows. None of them changes a result."""

from collections import Counter
from typing import NamedTuple

from latentscore.model import Model
from latentscore.model.bifactor import general_factor
from latentscore.model.families import Density

_MOST_MULTIPLIED = 50  # probabilities, whose product must not underflow


class Plan(NamedTuple):
    merges: bool  # people with the same posterior are integrated once
    pools: bool  # normalisers that are the same for everyone are summed once
    interpolates: bool  # the answers say one number about θ, and posteriors are smooth in it
    shares_grid: bool  # everyone can have the same nodes, and so the same tables
    is_normal: bool  # posteriors are normal, so that a few nodes are exact
    reduces: bool  # groups of items are independent given one dimension, so two at a time will do
    multiplies: bool  # it reduces, and everyone can share tables of probabilities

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
            multiplies=reduces and is_categorical and _has_small_plain_groups(model),
        )


def _has_small_plain_groups(model: Model) -> bool:
    sizes = Counter(item.dimensions for item in model.items)
    loose = sum(size for dimensions, size in sizes.items() if len(dimensions) == 1)
    return not model.table.column.any() and max(sizes.values()) + loose <= _MOST_MULTIPLIED
