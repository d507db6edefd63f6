import numpy as np
import pandas as pd
import pytest

from latentscore import GradedResponse, TwoPL, metrics, simulate
from latentscore.metrics.clustered import Clusters

TESTS = {metrics.item_fit: "chi2", metrics.s_x2: "s_x2", metrics.overall_fit: "c2"}


@pytest.mark.parametrize("test", TESTS)
def test_copies_in_a_cluster_add_no_evidence(test):
    X = simulate.response_styles(1500, 6, "none", random_state=0).X
    rows, statistic = np.arange(1500).repeat(4), TESTS[test]
    copies = X.iloc[rows]
    model = GradedResponse().fit(copies, cluster=rows // 25)
    corrected, ignored = test(model), test(model, copies)
    assert np.mean(ignored[statistic] / corrected[statistic]) == pytest.approx(4, rel=0.15)
    assert np.median(ignored["p_value"]) < 0.01 < np.median(corrected["p_value"])
    assert test(model, copies, cluster=rows // 25).equals(corrected)


def test_false_alarms_where_schools_differ_on_every_item():
    rng, school, alarms = np.random.default_rng(0), np.arange(2000) % 30, []
    for _ in range(15):
        theta = rng.normal(0, 0.7, 30)[school] + rng.normal(0, 0.7, 2000)
        logits = 1.4 * theta[:, None] + rng.normal(0, 1, (30, 8))[school]
        model = TwoPL().fit(logits + rng.logistic(size=logits.shape) > 0, cluster=school)
        alarms.append([np.mean(test(model)["p_value"] < 0.05) for test in TESTS])
    assert (np.mean(alarms, axis=0) <= [0.1, 0.1, 0.2]).all()


def test_real_misfit_is_still_found_and_keeps_its_size():
    rng = np.random.default_rng(0)
    X = 1.5 * rng.normal(size=(1500, 2)).repeat(4, axis=1) + rng.normal(size=(1500, 1))
    X = X + rng.logistic(size=X.shape) > 0
    plain = metrics.overall_fit(TwoPL().fit(X))
    clustered = metrics.overall_fit(TwoPL().fit(X, cluster=np.arange(1500) % 50))
    assert clustered["p_value"] < 1e-6
    assert clustered["rmsea"] == pytest.approx(plain["rmsea"], rel=0.02)


@pytest.mark.parametrize(
    "sizes",
    [[2] * 20, [2] * 400, [1, 1, 2, 3, 5, 8, 13], [301, 77], [2, 3, 7] * 100, [600, *[2] * 90]],
)
def test_the_correction_has_its_size_however_strata_differ(sizes):
    rng, strata = np.random.default_rng(0), np.repeat(range(len(sizes)), sizes)
    n, sds = len(strata), np.array([3.0, 1.0, 1.0, 0.5])
    clusters, found = Clusters.of(rng.permutation(n), strata, np.arange(n)), []
    assert len(clusters.sizes) < 300
    means = 10 * rng.normal(size=(len(sizes), 4))[strata]
    is_alone = np.array(sizes)[strata] == 1
    means = (means - means[~is_alone].mean(axis=0)) * ~is_alone[:, None]
    merging = np.eye(len(clusters.sizes))[clusters.of_row].T
    for _ in range(400):
        parts = merging @ (means + sds * rng.normal(size=(n, 4))) / np.sqrt(n)
        found.append(clusters.corrected(np.square(parts.sum(axis=0)).sum(), 4, parts))
    effects, p_values = np.transpose(found)
    assert effects.mean() == pytest.approx(np.mean(sds**2), rel=0.04)
    assert np.mean(p_values < 0.05) == pytest.approx(0.05, abs=0.033)  # three standard errors


@pytest.mark.parametrize("test", TESTS)
def test_what_differs_between_strata_is_no_sampling_error(test):
    rng, school = np.random.default_rng(0), np.arange(4000) // 50
    zone, half = np.divmod(school, 2)
    theta, bends = rng.normal(size=(4000, 1)), rng.normal(0, 1.2, (40, 8))[zone]
    logits = 2 * theta + bends * (theta**2 - 1)
    X = pd.DataFrame(logits + rng.logistic(size=logits.shape) > 0)
    model = TwoPL().fit(X, cluster=half, strata=zone)
    found, statistic = test(model), TESTS[test]
    # Within a zone, pupils are independent.
    assert np.mean(found[statistic] / test(model, X)[statistic]) == pytest.approx(1.05, abs=0.15)
    assert np.mean(found[statistic] / test(model, X, cluster=school)[statistic]) > 1.15
    assert test(model, X, cluster=half, strata=zone).equals(found)
    replicates = 1 + np.eye(40)[zone] * (2 * half[:, None] - 1)
    np.testing.assert_allclose(test(TwoPL().fit(X, replicate_weights=replicates)), found, rtol=1e-3)
