"""Standardised loadings."""

import numpy as np
import pandas as pd
from numpy.testing import assert_allclose

from latentscore import MNLFA, PartialCredit, TwoPL, simulate


def test_logistic_items_count_their_residual_sd_as_1_702():
    X = simulate.pooled_studies(random_state=0).X
    for model in (TwoPL().fit(X), PartialCredit().fit(X)):
        slopes = model.item_parameters()["discrimination"] * np.sqrt(model.latent_cov_.iloc[0, 0])
        assert_allclose(model.loadings_["theta"], slopes / np.hypot(slopes, 1.702))
        assert model.loadings_.index.tolist() == list(X.columns)


def test_normal_items_reproduce_their_correlations_in_any_units():
    rng = np.random.default_rng(0)
    theta = rng.multivariate_normal([0, 0], [[1, 0.5], [0.5, 1]], 4000)
    true = np.array([[0.8, 0], [0.7, 0], [0.6, 0], [0.4, 0.4], [0, 0.8], [0, 0.7], [0, 0.6]])
    common = theta @ true.T
    answers = common + rng.normal(size=common.shape) * np.sqrt(1 - common.var(axis=0))
    X = pd.DataFrame(answers * np.arange(1, 8), columns=list("abcdefg"))
    model = MNLFA(item_type="normal", factors={"f": list("abcd"), "g": list("defg")}).fit(X)
    assert_allclose(model.loadings_, true, atol=0.04)
    implied = model.loadings_ @ model.latent_cov_ @ model.loadings_.T
    assert_allclose(np.tril(implied, -1), np.tril(X.corr(), -1), atol=0.04)
