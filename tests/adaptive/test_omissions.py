"""Adaptive tests from a model that counts omissions as wrong."""

import json

import numpy as np
import pandas as pd
import pytest

from latentscore import TwoPL, adaptive, simulate
from latentscore.exceptions import InputError

X = simulate.pooled_studies(n_items=24, random_state=0).X


@pytest.mark.parametrize("codes", [None, ("B", "A"), (3, 2)])
@pytest.mark.parametrize("skips", [[0], [1, 4], range(5)])
def test_skipped_items_are_wrong_and_others_not_given(codes, skips):
    wrong, right = codes or (0, 1)
    key = codes and dict.fromkeys(X, right)
    model = TwoPL(key=key, omitted="wrong").fit(X.map({0: wrong, 1: right}.get))
    test = adaptive.Test(model, max_items=5)
    for k in range(5):
        test.answer(test.next_item(), None if k in skips else right)
    test = adaptive.Test.from_dict(model, json.loads(json.dumps(test.to_dict())))
    points = pd.DataFrame([[int(k not in skips) for k in range(5)]], columns=list(test.answers))
    expected = TwoPL().fit(X).score(points).iloc[0]
    np.testing.assert_allclose(test.score(), expected, atol=1e-4)
    np.testing.assert_allclose(model.score(pd.DataFrame([test.answers])).iloc[0], expected, 1e-4)


def test_items_that_were_never_given_do_not_pass_for_omissions():
    model = TwoPL(omitted="wrong").fit(X)
    tests, answers = adaptive.simulate(
        model, np.zeros(50), max_items=5, return_answers=True, random_state=0
    )
    with pytest.raises(InputError, match="never given"):
        model.score(answers)
    bank = TwoPL.from_parameters(model.parameters(), omitted="missing")
    np.testing.assert_allclose(bank.score(answers)["theta"], tests["theta"], atol=1e-4)
    booklets = X.mask(np.arange(24) % 2 == np.arange(len(X))[:, None] % 2)
    with pytest.raises(InputError, match="booklets"):
        TwoPL(omitted="wrong").fit(booklets)
