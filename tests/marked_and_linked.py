"""Rated essays, and two years of an exam, for the tests of standard errors."""

import numpy as np
import pandas as pd

from latentscore import TwoPL, from_long

STEPS = np.array([-1.2, 0.0, 1.2])


def ratings(rng, n=400, halo=0.0, task=0.0, severity=(-0.3, 0.3, 0.0, 0.0, -0.3, 0.3)):
    """Two raters mark four criteria. `halo` and `task` are SDs of an essay's own effects."""
    theta, raters = rng.normal(size=n), rng.permuted(np.tile(range(len(severity)), (n, 1)), axis=1)
    essay, turn, criterion = np.indices((n, 2, 4)).reshape(3, -1)
    rater = raters[essay, turn]
    ease = theta[essay] - 0.3 * (criterion - 1.5) - np.array(severity)[rater]
    ease += rng.normal(0, halo, (n, 2))[essay, turn] + rng.normal(0, task, (n, 4))[essay, criterion]
    logits = np.pad((ease[:, None] - STEPS).cumsum(axis=1), ((0, 0), (1, 0)))
    mark = (logits + rng.gumbel(size=logits.shape)).argmax(axis=1)
    rows = {"essay": essay, "criterion": criterion, "rater": rater, "mark": mark}
    return from_long(rows, person="essay", item=["criterion", "rater"], answer="mark"), theta


def two_years(rng, n_old=400, n_new=1500):
    """Six of ten items are common, and the new people's mean is 0.4."""

    def answers(n, mean, items):
        ease = 1.4 * (rng.normal(mean, 1, (n, 1)) - np.sin(items))
        return pd.DataFrame(ease + rng.logistic(size=ease.shape) > 0, columns=items).add_prefix("q")

    return TwoPL().fit(answers(n_old, 0, np.arange(10))), answers(n_new, 0.4, np.arange(4, 14))
