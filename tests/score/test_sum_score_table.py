from itertools import product

import numpy as np
import pandas as pd
import pytest
from fit_data import ratings
from numpy.testing import assert_allclose

from latentscore import MNLFA, MixedPCM, MultidimPCM, PartialCredit, score, simulate
from latentscore.exceptions import InputError
from latentscore.results.sums import with_items

pytestmark = pytest.mark.filterwarnings("ignore::latentscore.exceptions.LatentScoreWarning")


def by_enumeration(model, X, items, covariates=None):
    """The table from the score and probability of every pattern, for each row of covariates."""
    answers = [sorted(X[item].unique()) for item in items]
    patterns = pd.DataFrame(product(*answers), columns=items).reindex(columns=X.columns)
    if covariates is not None:
        patterns = patterns.merge(covariates, how="cross")
    scores, chance = model.score(patterns), np.exp(np.asarray(model.score_samples(patterns)))
    theta, sums = scores["theta"], patterns[items].sum(axis=1)
    moments = pd.DataFrame({0: 1, 1: theta, 2: theta**2 + scores["theta_se"] ** 2})
    moments = moments.mul(chance, axis=0).groupby(sums).sum()
    mean = moments[1] / moments[0]
    se = np.sqrt(moments[2] / moments[0] - mean**2)
    return pd.DataFrame({"theta": mean, "theta_se": se, "probability": moments[0] / chance.sum()})


def assert_same(table, expected):
    assert list(table.index) == list(expected.index)
    assert_allclose(table[expected.columns], expected, atol=2e-4)


@pytest.mark.parametrize(
    ("kind", "model"),
    [("classes", MixedPCM(n_init=2)), ("continuous", MultidimPCM(styles=["ers"]))],
)
def test_a_short_form_with_classes_or_styles(kind, model):
    X = simulate.response_styles(800, 8, kind, random_state=0).X + 1
    items = ["item2", "item5", "item7"]
    table = score.sum_score_table(model.fit(X), items=items)
    assert_same(table, by_enumeration(model, X, items))


def test_for_given_covariates_and_for_everyone():
    X, covariates = ratings(600, (2, 3, 4, 3)), pd.DataFrame({"age": [10, 11, 15] * 200})
    model, items = MNLFA(dif={"q1": "age"}).fit(X, covariates), list(X)
    at_15 = score.sum_score_table(model, {"age": 15})
    assert_same(at_15, by_enumeration(model, X, items, covariates[2:3]))
    assert_same(score.sum_score_table(model), by_enumeration(model, X, items, covariates[:3]))
    with pytest.raises(InputError, match="has DIF"):
        score.sum_score_table(MNLFA.from_parameters(model.parameters()))


def test_sums_are_in_the_users_codes_after_reversing():
    X = ratings(500, (4, 4, 4))
    plain = score.sum_score_table(PartialCredit().fit(X))
    halves = (X / 2 + 1).assign(q1=2.5 - X["q1"] / 2)
    table = score.sum_score_table(PartialCredit(reverse=["q1"]).fit(halves))
    assert list(table.index) == list(3 + plain.index / 2)
    assert_allclose(table, plain, atol=1e-4)
    words = ["never", "rarely", "often", "always"]
    model = PartialCredit(categories=words).fit(X.map(lambda k: words[int(k)]))
    assert_same(score.sum_score_table(model), plain)


def test_the_sum_is_sufficient_in_the_partial_credit_model():
    X = ratings(500)
    model = PartialCredit().fit(X)
    table = score.sum_score_table(model)
    assert_allclose(table.loc[X.sum(axis=1), ["theta", "theta_se"]], model.score(), atol=1e-6)
    assert table["percentile"] @ table["probability"] == pytest.approx(50)
    with pytest.raises(InputError, match="q9"):
        score.sum_score_table(model, items=["q1", "q9"])


def test_many_items_are_added_up_as_few_are():
    rng = np.random.default_rng(0)
    tables = [rng.dirichlet(np.ones(2 + j % 3), 4).T for j in range(300)]
    start = expected = rng.random((3, 4))
    for table in tables:
        expected = with_items(expected, [table])
    np.testing.assert_allclose(with_items(start, tables), expected, rtol=1e-11, atol=1e-300)
