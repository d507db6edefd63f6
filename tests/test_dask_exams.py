"""Keys, shared parameters and classical statistics on partitions."""

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

from latentscore import Bifactor, ExploratoryFactors, PartialCredit, RatingScale, metrics, simulate

dd = pytest.importorskip("dask.dataframe")
distributed = pytest.importorskip("distributed")

SCORED = simulate.pooled_studies(random_state=0).X
KEY = dict.fromkeys(SCORED, "B")
WRONG = np.random.default_rng(0).choice(["A", "c", "D", ""], SCORED.shape)
OPTIONS = pd.DataFrame(np.where(SCORED, "B", WRONG), columns=SCORED.columns)


@pytest.fixture(scope="module", autouse=True)
def client():
    with (
        distributed.LocalCluster(
            n_workers=1, threads_per_worker=1, host="127.0.0.1", dashboard_address=None
        ) as cluster,
        distributed.Client(cluster),
    ):
        yield


def test_estimators():
    ratings = simulate.response_styles(500, 6, "none", random_state=0).X
    items = simulate.questionnaire(items_per_factor=3, random_state=0).X
    facts = {"item": list(SCORED), "position": range(12)}
    for model, X in [
        (
            PartialCredit(key=KEY, omitted="wrong", difficulty="position", item_covariates=facts),
            OPTIONS,
        ),
        (RatingScale(), ratings),
        (ExploratoryFactors(), simulate.questionnaire(n_factors=2, random_state=0).X),
        (Bifactor({g: items.columns[3 * g :][:3] for g in range(3)}, testlet=True), items),
    ]:
        expected = model.fit(X).score()
        found = model.fit(dd.from_pandas(X, npartitions=3)).score().compute()
        assert_frame_equal(found, expected, atol=1e-6)


def test_classical_statistics():
    X = OPTIONS.assign(group=np.arange(500) // 300, w=1 + np.arange(500) % 3)
    lazy = dd.from_pandas(X, npartitions=3)
    options = {"key": KEY, "items": list(KEY), "sample_weight": "w"}
    for function in (metrics.item_analysis, metrics.distractors):
        assert_frame_equal(function(lazy, **options), function(X, **options))
    expected = metrics.mantel_haenszel(X, "group", **options)
    for group in ("group", lazy["group"]):
        assert_frame_equal(metrics.mantel_haenszel(lazy, group, **options), expected)
