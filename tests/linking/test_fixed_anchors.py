import numpy as np
import pandas as pd
import pytest
from programme import TYPES, answers, bank, estimator, two_years

from latentscore import MNLFA, RatingScale, TwoPL
from latentscore.exceptions import AnchorWarning

pytestmark = pytest.mark.filterwarnings("error::latentscore.exceptions.AnchorWarning")


@pytest.mark.parametrize("item_type", TYPES)
def test_fixed_names_drifted_anchors_and_still_holds_them(item_type):
    known, shift = bank(item_type, 10), np.r_[np.ones(3), np.zeros(7)]
    X = answers(bank(item_type, 10, shift=shift), 2000, np.random.default_rng(0), 0.4)
    with pytest.warns(AnchorWarning, match=r"drifted: 'i0', 'i1', 'i2'\. .* about 0\.[34]"):
        model = estimator(known, fixed=known).fit(X)
    assert model.n_params_ == 2


@pytest.mark.parametrize(("n", "lends"), [(200, "table"), (1000, "table"), (300, "model")])
def test_sound_anchors_raise_no_warning(n, lends):
    rng = np.random.default_rng(0)
    for seed in range(3):
        old, X, table = two_years("binary", n, rng, seed=seed)
        assert TwoPL(fixed=old if lends == "model" else table[:10]).fit(X).converged_


def test_shared_steps_and_several_factors():
    rng = np.random.default_rng(0)
    shift = np.r_[1.0, np.zeros(5)]
    old = RatingScale().fit(answers(bank("pcm", 6), 1000, rng))
    with pytest.warns(AnchorWarning, match=r"drifted: 'i0'\."):
        RatingScale(fixed=old).fit(answers(bank("pcm", 6, shift=shift), 1000, rng, 0.4))

    def two_scales(shift):
        first, second = (
            answers(bank("binary", 6), 1500, rng),
            answers(bank("binary", 6, 1, shift), 1500, rng),
        )
        return pd.concat([first.add_prefix("a"), second.add_prefix("b")], axis=1)

    factors = {name: [f"{name}i{j}" for j in range(6)] for name in "ab"}
    old = MNLFA(factors=factors).fit(two_scales(0))
    with pytest.warns(AnchorWarning, match=r"drifted: 'bi0'\. .* mean of 'b'"):
        MNLFA(factors=factors, fixed=old).fit(two_scales(shift))


def test_replicate_weights_give_the_errors_of_the_check():
    rng, known = np.random.default_rng(0), bank("binary", 8)
    X = answers(bank("binary", 8, shift=np.r_[1.0, np.zeros(7)]), 1500, rng, 0.4)
    factors = np.where(np.arange(1500)[:, None] % 20 == np.arange(20), 0, 20 / 19)
    with pytest.warns(AnchorWarning, match=r"drifted: 'i0'\."):
        TwoPL(fixed=known).fit(X, sample_weight=np.ones(1500), replicate_weights=factors)
