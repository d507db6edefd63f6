"""Starting values from the answers' margins."""

import numpy as np

from latentscore.engine.backends.runner import Runner
from latentscore.model import Kind, Model, Status
from latentscore.model.parameters import option_of
from latentscore.model.random_effects import with_random_starts


def with_starting_values(model: Model, runner: Runner) -> Model:
    """The model with a first guess for every free baseline value of its items."""
    tallies = runner.totals.tallies(model.items, runner.weight_factor)
    pairs = list(zip(model.items, tallies, strict=True))
    intercepts = [item.family.starting_intercepts(item, own).tolist() for item, own in pairs]
    usual = [item.family.usual_loading(own) for item, own in pairs]
    table, values = model.table, model.values.copy()
    is_guessed = (table.item >= 0) & (table.column == 0) & ~table.has(Status.FIXED)
    for number in np.flatnonzero(is_guessed).tolist():
        kind, index, position, _, _ = table.rows[number]
        if kind == Kind.INTERCEPT:
            values[number] = intercepts[index][position]
        elif kind == Kind.LOADING:
            # Unequal starts tell apart two dimensions that load on the same items.
            values[number] = usual[index] * (
                1.0 if position == model.items[index].dimensions[0] else 0.6
            )
        elif kind == Kind.OPTION_LOADING:
            values[number] = usual[index] * model.items[index].form.shift[option_of(position)[0]]
        elif kind == Kind.OWN:
            values[number] = model.items[index].family.own[position].start
        else:
            values[number] = np.log(usual[index] ** 2)
    model = model.with_values(values)
    return with_random_starts(model) if model.n_random_effects else model
