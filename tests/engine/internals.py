"""The tests' only reach below the public interface."""

import numpy as np

from latentscore.engine.estep import adequate_sums
from latentscore.engine.kernels.arrays import GRADIENT
from latentscore.engine.layout import Layout
from latentscore.inference.covariance import curvature_at
from latentscore.model.rescaling import to_raw_columns
from latentscore.results.calibration import calibration_of


def derivatives(estimator, robust=False):
    """The engine's two gradients and its information, and each of its parameters as a direction.

    A direction has a number for each row of `parameters()`.
    """
    calibration = calibration_of(estimator)
    model, design, runner = calibration.model, calibration.schema.design, calibration.runner()
    layout = Layout(model)
    sums, rule, _ = adequate_sums(
        runner, model, layout, calibration.training.optimum.rule, GRADIENT
    )
    curvature = curvature_at(model, layout, rule, runner, robust)
    directions = layout.parameters.spread(np.eye(len(layout.parameters)))
    directions = to_raw_columns(model, design.centre, design.scale) @ directions
    order = np.argsort(model.table.item < 0, kind="stable")
    return (
        (layout.parameters.gather(sums.gradient), curvature.gradient),
        curvature.information,
        directions[order],
    )
