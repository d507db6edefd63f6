"""No shortcut changes a pass's sums."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from models.cases import quiet_fit, survey
from numpy.testing import assert_allclose

from latentscore import MNLFA
from latentscore.engine.answer_keys import AnswerKeys
from latentscore.engine.backends.runner import ThreadRunner
from latentscore.engine.estep import adequate_sums, e_step
from latentscore.engine.kernels.arrays import GRADIENT
from latentscore.engine.layout import Layout
from latentscore.engine.plan import Plan
from latentscore.engine.rules import first_rule

# Item types for which each shortcut holds, and enough people for it to be taken.
TYPES = {
    "merges": ["pcm", "binary", "graded"],
    "pools": ["binary", "gpcm", "pcm"],
    "interpolates": ["binary", "gpcm"],
    "shares_grid": ["binary", "graded", "gpcm"],
    "is_normal": ["normal"],
}


def sums_by(plan, calibration):
    model = calibration.model
    runner = ThreadRunner(calibration.sample(), AnswerKeys.of(model, plan), False, 1)
    layout = Layout(model, plan)
    rule = first_rule(model, layout, runner.totals, runner.n)
    rule = adequate_sums(runner, model, layout, rule, GRADIENT)[2].finer().finer()
    return runner.total(e_step, model, layout, rule, GRADIENT)


def test_every_shortcut_is_tried():
    assert set(Plan._fields) == {
        *TYPES,
        "reduces",
        "multiplies",
    }  # see tests/factors/test_bifactor.py


@pytest.mark.parametrize("shortcut", TYPES)
@given(data=st.data(), seed=st.integers(0, 999), has_dif=st.booleans())
def test_a_shortcut_gives_the_same_sums(shortcut, data, seed, has_dif):
    n_items = 12 if shortcut == "interpolates" else 5
    types = data.draw(
        st.lists(st.sampled_from(TYPES[shortcut]), min_size=n_items, max_size=n_items)
    )
    X, covariates = survey(types, 600, missing=0.0 if n_items > 5 else 0.1, seed=seed)
    options = {"mean": "group", "variance": "group", "dif": {"q0": "group"} if has_dif else None}
    estimator = MNLFA(item_type=dict(zip(X, types, strict=True)), max_iter=2, **options)
    calibration = quiet_fit(estimator, X, covariates).calibration_
    plan = Plan.of(calibration.model)
    assert getattr(plan, shortcut)
    quick, plain = (
        sums_by(plan, calibration),
        sums_by(plan._replace(**{shortcut: False}), calibration),
    )
    assert quick.loglik == pytest.approx(plain.loglik, abs=1e-4)
    assert_allclose(quick.gradient, plain.gradient, atol=1e-3)
    assert np.abs(plain.gradient).max() > 0.01 or shortcut == "is_normal"
