"""Each scale rule holds, and its errors are those of maximum likelihood under that constraint."""

import numpy as np
import pytest
from models.cases import Case, moderated, quiet_fit, ratings, survey, two_classes
from numpy.testing import assert_allclose

from latentscore import MixedPCM, MultidimPCM, PartialCredit, TwoPL


def baseline(slow, kind):
    return slow.values[[(row["kind"], row["term"]) == (kind, "1") for row in slow.rows]]


def centred(slow):
    shares, means, _ = slow.population()
    return shares @ means


def marginal(slow):
    return np.append(centred(slow), slow.population()[2] - 1)


def reference(slow):
    return np.append(baseline(slow, "mean"), baseline(slow, "log_variance"))


def unit_loadings(slow):
    return np.append(centred(slow), baseline(slow, "loading") - 1)


def linked(link):
    return lambda slow: np.hstack(
        [unit_loadings(slow), baseline(slow, "membership")[0], link(slow, 1) - link(slow, 0)]
    )


def class_mean(slow, c):
    return slow.population()[1][c]


def classes(**options):
    return MixedPCM(n_init=4, **options), *two_classes(300, 4)


ONE_EFFECT = {"dif": {"q0": "group"}, "n": 200}
RULES = {
    "2pl": (lambda: (TwoPL(), *survey(["binary"] * 5)), reference),
    "partial credit": (lambda: (PartialCredit(), *survey(["pcm"] * 3)), unit_loadings),
    "marginal": (lambda: moderated(["graded", "gpcm", "binary", "graded"], **ONE_EFFECT), marginal),
    "reference": (
        lambda: moderated(["graded", "gpcm", "binary", "graded"], scale="reference", **ONE_EFFECT),
        reference,
    ),
    "numeric items": (lambda: moderated(["normal", "count"] * 2, **ONE_EFFECT), marginal),
    "threshold dif": (
        lambda: moderated(["pcm"] * 3, threshold_dif=True, **ONE_EFFECT),
        unit_loadings,
    ),
    "ers": (lambda: (MultidimPCM(styles=["ers"], mean="group"), *ratings(100, 3)), unit_loadings),
    "midpoint": (lambda: classes(membership="group"), linked(lambda slow, c: slow.midpoint(c))),
    "location": (
        lambda: classes(link="location"),
        linked(lambda slow, c: slow.locations(c).mean()),
    ),
    "mean": (lambda: classes(link="mean"), linked(class_mean)),
    "equal locations": (
        lambda: classes(equal_locations=True),
        linked(lambda slow, c: slow.locations(c)),
    ),
    "equal locations and means": (
        lambda: classes(equal_locations=True, link="mean"),
        linked(lambda slow, c: np.append(slow.locations(c), class_mean(slow, c))),
    ),
}


def check(name, weights=None, clusters=None):
    make, constraints = RULES[name]
    estimator, X, covariates = make()
    model = quiet_fit(estimator, X, covariates, sample_weight=weights, cluster=clusters)
    n_points = {"ers": 21, "numeric items": 71}.get(name, 41)
    slow = Case(model, X, covariates).reference(n_points=n_points)
    slow.weights = 1.0 if weights is None else weights
    assert_allclose(constraints(slow), 0, atol=1e-8)
    expected = slow.standard_errors(constraints, weights, clusters)
    assert_allclose(slow.table["se"].fillna(0), expected, rtol=0.01, atol=1e-5)


@pytest.mark.parametrize("name", RULES)
def test_errors_under_each_rule(name):
    check(name)


@pytest.mark.parametrize(
    ("name", "n"), [("partial credit", 300), ("reference", 200), ("marginal", 200)]
)
def test_sandwich_errors(name, n):
    check(name, weights=np.random.default_rng(0).uniform(5, 30, n))


@pytest.mark.parametrize(("name", "weighted"), [("2pl", False), ("equal locations", True)])
def test_cluster_errors(name, weighted):
    rng = np.random.default_rng(0)
    check(name, rng.uniform(1, 3, 300) if weighted else None, rng.integers(0, 40, 300))


def test_marginal_scale_is_that_of_the_weighted_sample():
    estimator, X, covariates = moderated(["graded"] * 8, 2)
    weights = 1 + 3 * covariates["group"].astype(int).to_numpy()
    model = estimator.fit(X, covariates, sample_weight=weights)
    repeated = Case(model, X, covariates).reference().people(np.repeat(X.index, weights))
    assert_allclose(marginal(repeated), 0, atol=1e-8)
