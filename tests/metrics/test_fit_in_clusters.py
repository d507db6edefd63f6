import numpy as np
import pytest

from latentscore import GradedResponse, TwoPL, metrics, simulate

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
