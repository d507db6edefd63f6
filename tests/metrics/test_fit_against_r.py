"""Expected values are the output of mirt 1.46.1 (Chalmers) and TAM 4.3.25 (Robitzsch, Kiefer & Wu).

The R call stands beside each. mirt was fitted with TOL=1e-7, and TAM on 61 nodes from -6 to 6.
"""

import pytest
from fit_data import LSAT7_COUNTS, LSAT7_PATTERNS, lsat7, ratings
from numpy.testing import assert_allclose

from latentscore import MNLFA, PartialCredit, TwoPL, metrics, score


@pytest.fixture(scope="module", params=["rows", "counts"])
def lsat(request):
    if request.param == "rows":
        return TwoPL().fit(lsat7())
    return TwoPL(weight_type="frequency").fit(LSAT7_PATTERNS, sample_weight=LSAT7_COUNTS)


@pytest.fixture(scope="module")
def graded():
    return MNLFA().fit(ratings())


@pytest.fixture(scope="module")
def incomplete():
    return PartialCredit().fit(ratings(missing=0.2))


def test_information(lsat, graded):  # testinfo(individual=TRUE)
    expected = [0.2030692, 0.286683, 0.7271309, 0.143492, 0.1004517]
    assert_allclose(metrics.information(lsat, -1).iloc[0], expected, atol=1e-4)
    expected = [0.125561, 0.242404, 0.365244, 0.309674, 0.405090, 0.429819, 0.324808]
    assert_allclose(metrics.information(graded, [-1, 1]).loc[1], expected, atol=1e-4)


def test_reliability(lsat, graded, incomplete):
    # marginal_rxx and empirical_rxx
    assert_allclose(metrics.reliability(lsat).loc["theta"], [0.441819, 0.452305, 1000], atol=1e-4)
    assert_allclose(metrics.reliability(graded).loc["theta"], [0.69707, 0.700211, 1500], atol=1e-4)
    # tam.wle()$WLE.rel
    wle = metrics.reliability(incomplete, method="wle")
    assert_allclose(wle["empirical"], 0.444344, atol=1e-4)


def test_s_x2(lsat, graded):  # itemfit
    fit = metrics.s_x2(lsat)
    assert_allclose(fit["s_x2"], [4.750539, 14.453452, 1.272657, 5.236483, 0.940942], atol=2e-3)
    assert_allclose(fit["p_value"], [0.092989, 0.000727, 0.529232, 0.072931, 0.624708], atol=1e-3)
    assert_allclose(fit["rmsea"], [0.0371032, 0.0789491, 0, 0.0402475, 0], atol=1e-4)
    # With more than two categories, mirt merges more of the cells at extreme sums.
    binary = metrics.s_x2(graded).loc[["q0", "q6"], ["s_x2", "df"]]
    assert_allclose(binary, [[11.19878, 11], [9.45921, 11]], atol=2e-3)


def test_overall_fit(lsat, graded):  # M2(type="C2")
    expected = [11.9384, 5, 0.0356415, 0.0372702, 0.00895474, 0.0649674, 0.0319629]
    expected += [0.9684633, 0.9369266]
    assert_allclose(metrics.overall_fit(lsat), expected, rtol=1e-3)
    expected = [2.93411, 14, 0.999185, 0, 0, 0, 0.00803325, 1, 1.008416]
    assert_allclose(metrics.overall_fit(graded), expected, rtol=1e-3)


def test_q3(lsat, graded):  # residuals(type="Q3")
    expected = [-0.13448378, -0.21373515, -0.01210550, 0.00869568]
    assert_allclose(metrics.q3(lsat).sort_index()["q3"][:4], expected, atol=1e-4)
    expected = [-0.0618448, -0.0630505, -0.0849408, -0.0692161]
    assert_allclose(metrics.q3(graded).sort_index()["q3"][:4], expected, atol=1e-4)


def test_infit_and_outfit_of_items(incomplete):  # msq.itemfit
    fit = metrics.item_fit(incomplete).loc[["q0", "q2", "q6"]]
    assert_allclose(fit["infit"], [0.989663, 1.060976, 0.912747], atol=1e-4)
    assert_allclose(fit["outfit"], [0.984514, 1.073746, 0.895595], atol=1e-4)
    assert_allclose(fit["infit_z"], [-0.553387, 1.747554, -4.675338], atol=2e-3)
    assert_allclose(fit["outfit_z"], [-0.657976, 1.616434, -4.425271], atol=2e-3)


def test_person_fit(graded, incomplete):
    # personfit(Theta=fscores(method="WLE"))
    expected = [[1.355225, 1.070658, 0.179427], [0.788717, 0.872217, 0.110926]]
    assert_allclose(metrics.person_fit(graded)[["infit", "outfit", "lz"]][:2], expected, atol=2e-4)
    # tam.personfit
    expected = [[0.956158, 0.893618], [0.709498, 0.786681], [1.513502, 1.348246]]
    assert_allclose(metrics.person_fit(incomplete)[["infit", "outfit"]][:3], expected, atol=2e-4)


def test_sum_score_table(lsat, graded):  # fscores(method="EAPsum", full.scores=FALSE)
    table = score.sum_score_table(lsat)
    expected = [-1.869784, -1.431865, -0.948854, -0.413196, 0.151733, 0.727185]
    assert_allclose(table["theta"], expected, atol=1e-4)
    expected = [10.0899, 44.6590, 109.7730, 207.7383, 319.1860, 308.5539]
    assert_allclose(1000 * table["probability"], expected, atol=0.02)
    expected = [[-1.744125, 0.644834], [-0.438113, 0.545442]]
    table = score.sum_score_table(graded)
    assert_allclose(table.loc[[0, 5], ["theta", "theta_se"]], expected, atol=1e-4)
