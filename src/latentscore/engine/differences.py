"""The observed information from differences of the gradient, at the cost of a pass for each row.

With guessing in several dimensions, no affordable set of polynomials follows people's scores.
"""

import numpy as np

from latentscore.engine.blocks import Block
from latentscore.engine.kernels.arrays import CURVATURE, GRADIENT, Output
from latentscore.engine.layout import Layout
from latentscore.engine.rules import Rule
from latentscore.engine.sweeps import swept
from latentscore.model import Model

_STEP, _LONGEST_STEP = 1e-6, 1e-4  # in what one person says of a parameter, and in its own size


def differenced_information(block: Block, model: Model, layout: Layout, rule: Rule) -> np.ndarray:
    """In the free parameters. The nodes stay where they are, so that the gradient is smooth."""
    parameters, nodes = layout.parameters, rule.nodes(block, model, layout)

    def sums_at(x: np.ndarray, task: int) -> Output:
        moved = model.with_values(parameters.values(x, model.values))
        return swept(block, moved, layout, nodes, task)

    x = model.values[parameters.free_rows]
    here = sums_at(x, CURVATURE)
    bends = np.abs(parameters.gather_tiles(here.curvature)[parameters.tiles.diagonal]) + 1e-300
    steps = np.minimum(
        _STEP * np.sqrt(block.rows.weights.sum() / bends), _LONGEST_STEP * (1 + abs(x))
    )
    falls = [here.gradient - sums_at(x + step, GRADIENT).gradient for step in np.diag(steps)]
    matrix = parameters.gather(np.transpose(falls)) / steps
    return (matrix + matrix.T) / 2
