"""Stepwise selection by delayed pivots, against solving each selection anew."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from latentscore.fit.search import quadratic
from latentscore.fit.search.penalties import grouped, total_penalty


@pytest.mark.parametrize("at_once", [0, 5, 96])
@pytest.mark.parametrize("scale", [1, 1e7])
def test_a_descent_ends_at_a_local_optimum(at_once, scale, monkeypatch):
    monkeypatch.setattr(quadratic, "_PIVOTS_AT_ONCE", at_once)
    rng = np.random.default_rng(0)
    sizes, item = rng.integers(1, 4, 24), np.arange(24) // 3
    groups = grouped(sizes, scale * 2.0 * sizes, [[g] for g in range(24)], (), item, scale)
    scores = rng.normal(size=(100, sizes.sum())) + rng.normal(size=(100, 1))
    information, pull = scale * scores.T @ scores, scale * rng.normal(0, 2, 100) @ scores

    def solved(chosen):
        free = chosen.repeat(sizes)
        estimates = np.linalg.solve(information[np.ix_(free, free)], pull[free])
        return estimates, total_penalty(groups, chosen) - pull[free] @ estimates

    matrix = quadratic._bordered(pull, information, 0 * pull, 0 * information)
    state, descent = quadratic._State(matrix, np.zeros(24, bool)), quadratic._Descent(groups)
    for _ in range(3):
        start, locked = rng.random(24) < 0.6, rng.random(24) < 0.2
        state = descent(state, start, locked)
        estimates, criterion = solved(state.chosen)
        assert (state.chosen == start)[locked].all() and (state.chosen != start).any()
        assert_allclose(state.matrix[:-1, -1][state.chosen.repeat(sizes)], estimates, atol=1e-10)
        assert_allclose(state.matrix[-1, -1] + total_penalty(groups, state.chosen), criterion)
        assert all(
            solved(state.chosen ^ flip)[1] > criterion for flip in np.eye(24, dtype=bool)[~locked]
        )
