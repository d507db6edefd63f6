"""A fit as tests need it. Impact that "auto" shrank or left out would pass for DIF."""

from dataclasses import replace

from latentscore.fit.job import optimum_of
from latentscore.fit.problem import Settings
from latentscore.fit.refits.climb import climbed_again
from latentscore.fit.search.shrinkage import unshrunk
from latentscore.model import Kind, Row
from latentscore.model.spec import is_auto
from latentscore.results.calibration import Calibration


def with_impact_in_full(calibration: Calibration, settings: Settings) -> Calibration:
    """Refitted, if need be, without shrinkage and with every main effect that "auto" weighed.

    Only its `training.optimum`, its parameter table and its `statistics` are meant for use.
    """
    training, statistics = calibration.training, calibration.statistics
    assert training is not None and statistics is not None
    optimum, is_chosen = training.optimum, is_auto(calibration.options.get("variance"))
    fitted, columns = optimum.model, calibration.schema.design.columns("." if is_chosen else None)
    rows = [
        Row(Kind.LOG_VARIANCE, -1, d, k) for d in range(len(fitted.dimensions)) for k in columns
    ]
    model = unshrunk(fitted).with_free(row for row in rows if row not in fitted.table.number)
    if (model.priors, model.table.rows) == (fitted.priors, fitted.table.rows):
        return calibration
    solution = climbed_again(model, optimum, calibration.runner(), settings)
    return replace(
        calibration,
        model=solution.model,
        training=training._replace(optimum=optimum_of(solution, optimum)),
        statistics=statistics._replace(
            loglik=solution.loglik / statistics.weight_factor,
            n_params=model.table.n_free,
            converged=solution.converged,
        ),
    )
