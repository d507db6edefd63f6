import warnings

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from surveys.samples import fay, jackknife, paired_jackknife, pupils

from latentscore import MNLFA, GradedResponse, MultidimPCM, from_long, load, metrics, simulate
from latentscore.exceptions import DataWarning, InputError

PAIRS, UNEVEN = pupils(), pupils((2, 3, 4, 5, 2, 3, 6, 1))
SEVERAL = UNEVEN[UNEVEN["zone"] < 7]
ITEMS = [f"q{j}" for j in range(6)]
RATINGS = simulate.response_styles(len(PAIRS), 6, random_state=0).X
SCHOOLS = {"strata": "zone", "cluster": "school"}

# From R's survey 4.5, for the mean of y0 to y2: svyglm on girl and x, and svyby over girl. The
# zone with one school has lonely.psu="adjust", and replicates have mse=TRUE.
FROM_R = {
    "schools in zones": (UNEVEN, SCHOOLS, 18, [0.058976, 0.042235], [0.089954, 0.101107]),
    "people in zones": (
        UNEVEN,
        {"strata": "zone"},
        np.inf,
        [0.086097, 0.030212],
        [0.062965, 0.066377],
    ),
    "Fay": (
        PAIRS,
        {"replicate_weights": fay(PAIRS)},
        15,
        [0.085258, 0.043163],
        [0.104958, 0.113172],
    ),
    "jackknife": (
        SEVERAL,
        {"replicate_weights": jackknife(SEVERAL)},
        18,
        [0.059087, 0.045219],
        [0.088101, 0.103595],
    ),
}


def errors(model):
    return model.parameters()["se"].to_numpy()


def graded(data=PAIRS, **design):
    return GradedResponse(items=ITEMS).fit(data, sample_weight="weight", **design)


@pytest.mark.parametrize("name", FROM_R)
def test_a_regression_and_groups_means_agree_with_r(name):
    """With known, equal normal items, the latent regression is that of their mean."""
    data, design, df, slopes, means = FROM_R[name]
    items = ["y0", "y1", "y2"]
    bank = pd.DataFrame({"loading": 1.0, "intercept": 0.0, "residual_variance": 0.25}, items)
    model = MNLFA(
        items=items, item_type="normal", fixed=bank, mean="C(girl) + x", variance=None, dif=None
    ).fit(data, sample_weight="weight", **design)
    assert model.calibration_.error_df == df
    assert_allclose(model.parameters().query("kind == 'mean'")["se"][1:], slopes, rtol=2e-3)
    # A group's mean is a product of estimates, which is taken to be linear in them.
    tolerance = 0.05 if "replicate_weights" in design else 1e-4
    assert_allclose(metrics.group_means(model, "girl")["theta_se"], means, rtol=tolerance)


@pytest.mark.parametrize(
    ("estimator", "replicates", "multiplier"),
    [
        (GradedResponse(items=ITEMS), paired_jackknife(PAIRS), 1),
        (GradedResponse(items=ITEMS), fay(PAIRS, 0.3), 1 / (16 * 0.49)),
        (MultidimPCM(items=list(RATINGS), styles=["ers"]), fay(PAIRS, 0.8), 1 / (16 * 0.04)),
        (MNLFA(items=ITEMS, mean="x", variance="girl", dif={"q0": "girl"}), fay(PAIRS), 1 / 4),
    ],
    ids=["jackknife", "Fay", "two dimensions", "marginal scale"],
)
def test_replicate_errors_are_those_of_a_fit_with_each(estimator, replicates, multiplier):
    data = PAIRS.join(RATINGS)
    table = estimator.fit(data, sample_weight="weight", replicate_weights=replicates).parameters()
    fits = [estimator.fit(data, sample_weight=w).parameters() for _, w in replicates.items()]
    squares = sum((fit["estimate"] - table["estimate"]) ** 2 for fit in fits)
    # Only the step to the marginal scale is linear.
    tolerance = 0.1 if isinstance(estimator, MNLFA) else 0.01
    assert_allclose(table["se"].fillna(0), np.sqrt(multiplier * squares), tolerance, 1e-6)


def test_replicates_are_recognised_after_adjustment_and_rounding():
    noise = np.random.default_rng(0).normal(1, 0.01, (len(PAIRS), 16))
    adjusted = (fay(PAIRS) * noise).round(3)
    found = errors(graded(replicate_weights=adjusted))
    assert_allclose(found, errors(graded(replicate_weights=adjusted, replicate_scale=1 / 4)))
    assert_allclose(2 * found, errors(graded(replicate_weights=adjusted, replicate_scale=1)))
    assert_allclose(found, errors(graded(replicate_weights=fay(PAIRS))), rtol=0.05)


def test_replicates_show_the_clusters_to_the_tests_of_fit():
    by_school = metrics.item_fit(graded(**SCHOOLS))
    for replicates in (fay(PAIRS), paired_jackknife(PAIRS), jackknife(PAIRS)):
        assert_allclose(metrics.item_fit(graded(replicate_weights=replicates)), by_school)


def test_columns_may_come_in_any_form():
    labels = PAIRS["zone"].astype(str) + "/" + PAIRS["school"].astype(str)
    expected, both = errors(graded(cluster=labels)), PAIRS[["zone", "school"]]
    for cluster in (["zone", "school"], both[::-1], both.to_numpy(), labels.tolist()):
        assert_allclose(errors(graded(cluster=cluster)), expected)
    replicates = fay(PAIRS).add_prefix("w")
    expected = errors(graded(replicate_weights=replicates[::-1]))
    table = PAIRS[[*ITEMS, "weight"]].join(replicates)
    named = GradedResponse().fit(table, sample_weight="weight", replicate_weights=list(replicates))
    assert_allclose(errors(named), expected)
    long = from_long(PAIRS[ITEMS].reset_index().melt("index"), "index", "variable", "value")
    model = GradedResponse().fit(long, sample_weight=PAIRS["weight"], replicate_weights=replicates)
    assert_allclose(errors(model), expected)


def test_strata_of_counted_rows_equal_those_of_repeated_rows():
    counts, options = 1 + PAIRS.index % 3, {"items": ITEMS, "weight_type": "frequency"}
    counted = GradedResponse(**options).fit(PAIRS, sample_weight=counts, strata="zone")
    repeated = GradedResponse(items=ITEMS).fit(PAIRS.loc[PAIRS.index.repeat(counts)], strata="zone")
    assert_allclose(errors(counted), errors(repeated), rtol=1e-3)
    assert "stratified" in repr(repeated.summary())


def test_the_groups_of_random_are_the_units():
    sample = simulate.repeated_measures(n=120, random_state=0)
    person = pd.factorize(sample.covariates["id"])[0]
    model = MNLFA(mean="time", variance=None, dif=None, random="1 | id")

    def fitted(**design):
        return errors(model.fit(sample.X, sample.covariates, **design))

    expected = fitted(strata=person % 15)
    assert_allclose(fitted(strata=person % 15, cluster=person), expected)
    halves = pd.DataFrame({"zone": person % 15, "school": person // 15 % 2, "weight": 1.0})
    by_halves = fitted(strata=halves["zone"], cluster=halves["school"])
    assert_allclose(fitted(replicate_weights=fay(halves, 0.9)), by_halves, rtol=0.05)
    with pytest.raises(InputError, match="same for all rows of a group"):
        fitted(strata=sample.covariates["time"])


def test_a_saved_model_keeps_its_intervals(tmp_path):
    model = graded(replicate_weights=fay(PAIRS))
    model.save(tmp_path / "model.json")
    pd.testing.assert_frame_equal(load(tmp_path / "model.json").parameters(), model.parameters())
    assert "each replicate" in repr(load(tmp_path / "model.json").summary())


def test_a_group_within_one_cluster_has_no_error():
    by = np.where(PAIRS.index < 16, "one school", "the rest")
    assert metrics.group_means(graded(**SCHOOLS), by)["theta_se"].isna().tolist() == [True, False]


@pytest.mark.parametrize(
    ("design", "words"),
    [
        ({"strata": ["zone", "school"], "cluster": "zone"}, "not swapped"),
        ({"strata": PAIRS["zone"].mask(PAIRS.index == 3)}, "strata is missing in 1"),
        ({"cluster": ["zone", "schol"]}, "schol"),
        ({"replicate_weights": fay(PAIRS), "strata": "zone"}, "Leave strata out"),
        ({"replicate_weights": "weight"}, "a column for each replicate"),
        ({"replicate_weights": fay(PAIRS).mask(PAIRS["x"] > 3, axis=0)}, "Replicate weight 0 is"),
        ({"replicate_weights": fay(PAIRS).div(PAIRS["weight"], axis=0)}, "multiply factors"),
        ({"replicate_weights": fay(PAIRS, 1)}, "all equal the weights"),
        ({"replicate_weights": fay(PAIRS, 0.8).round()}, "Pass replicate_scale"),
        ({"replicate_weights": fay(PAIRS), "replicate_scale": 0}, "positive number"),
        ({"replicate_scale": 0.05}, "without replicate_weights"),
    ],
)
def test_refusals(design, words):
    with pytest.raises(InputError, match=words):
        graded(**design)


@pytest.mark.parametrize("n_countries", [2, 6])
def test_the_search_takes_no_difference_between_strata_for_error(n_countries):
    rng, n = np.random.default_rng(0), 1500 * n_countries
    people = pd.DataFrame({"country": [f"c{k // 1500}" for k in range(n)]})
    ease = 1.3 * rng.normal(size=(n, 1)) + np.outer(people["country"] == "c1", np.eye(8)[2])
    X, school = ease + rng.logistic(size=ease.shape) > 0, np.arange(n) // 500
    model = MNLFA(mean="country", variance=None)
    model.fit(X, people, strata="country", cluster=school)
    assert model.dif_["item"].tolist() == [2]


def test_a_column_of_the_design_is_a_covariate_or_is_said_to_be_left_out():
    sample = simulate.pooled_studies(400, random_state=0)
    people = sample.covariates.assign(school=np.arange(400) % 40)

    def fit(mean):
        model = MNLFA(mean=mean, variance=None, dif=None)
        model.fit(sample.X, people, strata="study", cluster=["school"])
        assert "Left out of the covariates" in repr(model.summary())
        left_out = model.calibration_.reports["columns_left_out"]["column"].tolist()
        return "study" in set(model.parameters()["term"]), left_out

    with pytest.warns(DataWarning, match="no groups by 'study'"):
        assert fit(".") == (False, ["school", "study"])
    with warnings.catch_warnings(action="error", category=DataWarning):
        assert fit(". + study") == (True, ["school"])
        assert fit(". - study") == (False, ["school"])
