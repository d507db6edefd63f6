import numpy as np
import pandas as pd
import pytest
from scipy import integrate, special, stats

from latentscore import MNLFA, MultidimPCM, TwoPL, metrics, simulate

TESTS = ["wald", "score", "lr"]


@pytest.fixture(scope="module")
def sample():
    return simulate.pooled_studies(2000, 6, dif_size="small", dif_share=1 / 3, random_state=0)


@pytest.fixture(scope="module")
def model(sample):
    return MNLFA(mean=".", variance=".", dif=sample.dif).fit(sample.X, sample.covariates)


@pytest.mark.parametrize("kind", ["both", "intercept", "loading"])
def test_the_ratio_equals_that_of_two_fits_and_the_other_tests_are_near(sample, model, kind):
    def loglik(intercept, loading):
        dif, loading_dif = (sample.dif | {"item2": term} for term in (intercept, loading))
        return (
            MNLFA(mean=".", variance=".", dif=dif, loading_dif=loading_dif)
            .fit(sample.X, sample.covariates)
            .loglik_
        )

    larger = loglik("age", None if kind == "intercept" else "age")
    ratio = 2 * (larger - loglik("age" if kind == "loading" else None, None))
    found = {
        test: metrics.dif_tests(model, test, kind=kind, terms="age", items=["item2"]).iloc[0]
        for test in TESTS
    }
    assert found["lr"]["statistic"] == pytest.approx(ratio, abs=0.01)
    for test, row in found.items():
        assert row[["test", "kind", "df"]].tolist() == [test, kind, 1 + (kind == "both")]
        assert row["statistic"] == pytest.approx(ratio, rel=0.15, abs=0.05)


def test_wald_tests_agree_with_the_standard_errors(sample):
    model = MNLFA(mean=".", variance=".", dif=sample.dif, loading_dif=None).fit(
        sample.X, sample.covariates
    )
    table = metrics.dif_tests(model, kind="intercept")
    assert table["test"].tolist() == np.where(table["in_model"], "wald", "score").tolist()
    both = table.merge(model.parameters(), on=["item", "term", "kind"])
    np.testing.assert_allclose(both["statistic"], both["z"] ** 2, rtol=1e-3)
    assert len(both) == 3
    assert not table["after_search"].any()
    np.testing.assert_allclose(table["p_adjusted"], stats.false_discovery_control(table["p_value"]))


@pytest.mark.parametrize("test", TESTS)
def test_a_factor_is_tested_whole_whatever_its_reference_level(sample, test):
    def run(levels):
        site = pd.DataFrame({"site": np.array(levels)[np.arange(2000) % 3]})
        return metrics.dif_tests(MNLFA(dif=None).fit(sample.X, site), test, items=["item1"])

    first, second = run(["a", "b", "c"]), run(["z", "b", "c"])
    assert first[["term", "df"]].to_numpy().tolist() == [["site", 4]]
    np.testing.assert_allclose(first["statistic"], second["statistic"], atol=0.02)


@pytest.mark.parametrize("test", TESTS)
def test_copies_in_a_cluster_and_the_weights_sum_add_no_evidence(sample, test):
    def run(copies, factor):
        rows = np.tile(np.arange(2000), copies)
        X, covariates = (t.iloc[rows].reset_index(drop=True) for t in (sample.X, sample.covariates))
        model = MNLFA(dif=None).fit(
            X, covariates, sample_weight=factor * (1 + rows % 3), cluster=rows
        )
        return metrics.dif_tests(model, test, terms="gender", items=["item1", "item5"])

    np.testing.assert_allclose(run(1, 1)["statistic"], run(3, 50)["statistic"], rtol=0.01)


def test_the_last_anchor_cannot_be_tested(sample):
    model = MNLFA(dif="gender", anchors=["item1"]).fit(sample.X, sample.covariates[["gender"]])
    assert "item1" not in metrics.dif_tests(model)["item"].tolist()
    last = metrics.dif_tests(model, items=["item1"]).iloc[0]
    assert last["test"] == "not identified"
    assert np.isnan(last["p_value"])


def test_fixed_loadings_leave_intercepts_to_test_and_covariates_are_needed(sample):
    model = MultidimPCM(mean="gender").fit(sample.X, covariates=sample.covariates)
    table = metrics.dif_tests(model).set_index("item")
    assert set(table["kind"]) == {"intercept"}
    assert table["statistic"].idxmax() == "item5"
    with pytest.raises(ValueError, match="covariates"):
        metrics.dif_tests(TwoPL().fit(sample.X))


@pytest.mark.parametrize(("size", "published"), [("small", 0.15), ("large", 0.30)])
def test_wabc_has_the_published_size(size, published):
    truth = simulate.pooled_studies(dif_size=size, random_state=0).model
    table = metrics.wabc(truth, {"gender": (-1, 1), "study": (-1, 1)})
    assert table["wabc"].mean() == pytest.approx(published, abs=0.03)


def test_wabc_equals_the_integral():
    truth = simulate.pooled_studies(dif_size="large", random_state=0).model

    def weighted_gap(theta):
        gap = special.expit(-1.9 + 1.0 * theta) - special.expit(0.1 + 1.6 * theta)
        sd = np.sqrt(0.71 * np.exp([0.6, -0.6]))
        return abs(gap) * stats.norm.pdf(theta, -0.01, sd).mean()

    row = metrics.wabc(truth, {"gender": (-1, 1)}).set_index("item").loc["item2"]
    assert row["wabc"] == pytest.approx(integrate.quad(weighted_gap, -9, 9)[0], abs=1e-4)
    assert row["signed"] < 0


def test_wabc_chooses_contrasts_from_the_data(sample, model):
    table, age = metrics.wabc(model).set_index("covariate"), sample.covariates["age"]
    assert table.loc["gender", ["item", "reference", "focal"]].tolist() == ["item5", -1, 1]
    assert table.loc["age", "focal"] == pytest.approx(age.mean() + age.std(ddof=0))
    with pytest.raises(ValueError, match="contrasts="):
        metrics.wabc(sample.model)


def test_score_shift_is_the_difference_from_a_model_without_dif(sample):
    parameters = sample.model.parameters()
    parameters.loc[parameters["item"].notna() & (parameters["term"] != "1"), "estimate"] = 0.0
    people = sample.X, sample.covariates
    expected = sample.model.score(*people) - MNLFA.from_parameters(parameters).score(*people)
    shift = metrics.dif_score_shift(sample.model, *people)["theta_shift"]
    np.testing.assert_allclose(shift, expected["theta"], atol=1e-6)
    assert shift.abs().max() > 0.1


def test_tests_match_mirt(sample):
    """From mirt's DIF() on multipleGroup fits to the same sample."""
    people = sample.X, sample.covariates[["gender"]]
    ratios = metrics.dif_tests(MNLFA(dif=None).fit(*people), "lr")["statistic"]
    np.testing.assert_allclose(ratios, [2.472, 4.332, 0.430, 0.360, 6.994, 2.806], atol=0.005)
    # Only for intercepts is a Wald test the same wherever the trait's unit is set.
    model = MNLFA(
        mean=".", variance=".", dif={"item4": "gender", "item5": "gender"}, loading_dif=None
    ).fit(*people)
    wald = metrics.dif_tests(model, "wald", kind="intercept", items=["item4", "item5"])
    np.testing.assert_allclose(wald["statistic"], [0.355, 7.522], rtol=0.005)


def test_score_tests_keep_their_level_with_informative_weights():
    rng, p_values = np.random.default_rng(0), []
    for _ in range(40):
        sample = simulate.pooled_studies(2000, dif_share=0, random_state=rng)
        chance = 0.2 + 0.6 * special.expit(sample.X.sum(axis=1) - 3)
        kept = rng.random(2000) < chance
        model = MNLFA(dif=None, mean="age * study + gender").fit(
            sample.X[kept], sample.covariates[kept], sample_weight=1 / chance[kept]
        )
        p_values += metrics.dif_tests(model, terms="gender + study")["p_value"].tolist()
    assert np.mean(np.array(p_values) < 0.05) == pytest.approx(0.05, abs=0.025)
