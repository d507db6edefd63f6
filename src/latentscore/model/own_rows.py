"""Where the families' own parameters are in a model's table."""

import numpy as np

from latentscore.model.families.own import OwnParameter
from latentscore.model.model import Model
from latentscore.model.parameters import Kind


def own_rows(model: Model) -> dict[int, OwnParameter]:
    """By the numbers of their rows."""
    rows, numbers = model.table.rows, np.flatnonzero(model.table.is_a(Kind.OWN)).tolist()
    return {n: model.items[rows[n].item].family.own[rows[n].position] for n in numbers}
