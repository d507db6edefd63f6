import numpy as np
import pytest
from numpy.testing import assert_allclose

from latentscore.engine.kernels.steps import factor_tiles
from latentscore.fit.directions import _factor
from latentscore.model.constraints import Tiles


@pytest.mark.parametrize("last_pivot", [1.0, 0.0, -1e-4, -1.0])
def test_large_tiles_are_factored_as_small_ones_are(last_pivot):
    rng, sizes = np.random.default_rng(0), np.array([3, 80, 0, 70, 2])
    tiles, ridge = Tiles(sizes), rng.uniform(1e-3, 1e-2, sizes.sum())
    squares = [x @ x.T for x in (rng.normal(size=(size, 200)) for size in sizes)]
    squares[1][-1] = squares[1][:, -1] = 0.0
    squares[1][-1, -1] = last_pivot
    halves = np.concatenate([(np.tril(x, -1) + np.diag(x.diagonal() / 2)).ravel() for x in squares])
    found, expected = np.zeros((2, tiles.n_entries))
    _factor(tiles.records, halves, ridge, found)
    factor_tiles(tiles.records, halves, ridge, expected)
    assert_allclose(found, expected, atol=1e-10)
