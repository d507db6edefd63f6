import numpy as np
import pytest
from scipy import stats

from latentscore import MNLFA, MixedPCM, MultidimPCM, PartialCredit, TwoPL, metrics, simulate


@pytest.fixture(scope="module")
def sample():
    return simulate.pooled_studies(n_items=6, dif_share=1 / 3, random_state=0)


@pytest.mark.filterwarnings("ignore::latentscore.exceptions.AnchorWarning")
def test_each_model_is_tested_against_the_largest_nested_one(sample):
    X, covariates = sample.X, sample.covariates
    fits = {
        "2pl": TwoPL().fit(X.iloc[::-1, ::-1] + 1),
        "rasch": PartialCredit().fit(X),
        "impact": MNLFA(mean=".", variance=".", dif=None).fit(X, covariates),
        "dif": MNLFA(mean=".", variance=".", dif=sample.dif).fit(X, covariates),
        "search": MNLFA().fit(X, covariates),
    }
    table = metrics.compare(fits)
    assert table.loc[["2pl", "impact", "dif"], "against"].tolist() == ["rasch", "2pl", "impact"]
    ratio = 2 * (fits["impact"].loglik_ - fits["2pl"].loglik_)
    assert table.loc["impact", ["lr", "df", "p_value"]].tolist() == pytest.approx(
        [ratio, 6, stats.chi2.sf(ratio, 6)]
    )
    assert table["bic"].tolist() == [fit.bic_ for fit in fits.values()]
    assert table.index[table["p_value"].isna()].tolist() == ["rasch", "search"]


def test_chosen_impact_is_tested_as_if_it_were_stated(sample):
    def test(**options):
        fits = [MNLFA(dif=dif, **options) for dif in (None, sample.dif)]
        return metrics.compare([m.fit(sample.X, sample.covariates) for m in fits]).iloc[1]

    linear = {"mean": ".", "distribution": "normal"}
    shrunk = test(**linear, variance="auto")
    stated = test(**linear, variance=".")
    assert shrunk["loglik"] < stated["loglik"]
    assert (shrunk["lr"], shrunk["df"]) == (pytest.approx(stated["lr"], abs=0.01), stated["df"])


def test_no_ratio_test_across_classes_dimensions_or_families():
    X = simulate.response_styles(500, 8, "classes", random_state=0).X
    others = [MixedPCM(n_init=2), MultidimPCM(styles=["ers"]), MNLFA(), MNLFA(item_type="gpcm")]
    table = metrics.compare([model.fit(X) for model in [PartialCredit(), *others]])
    assert table.index[table["p_value"].notna()].tolist() == ["MNLFA 2"]


def test_the_ratio_is_scaled_for_clusters_and_weights():
    sample = simulate.pooled_studies(n=3000, n_items=6, dif_share=0, random_state=0)
    X, covariates = sample.X, sample.covariates[["gender"]]

    def test(rows, **design):
        fits = [MNLFA(mean="gender", variance="gender", dif=dif) for dif in (None, {"item1": "."})]
        table = metrics.compare(
            [fit.fit(X.iloc[rows], covariates.iloc[rows], **design) for fit in fits]
        )
        return table.iloc[1]

    everyone = np.arange(len(X))
    plain, tripled = test(everyone), test(everyone.repeat(3), cluster=everyone.repeat(3))
    assert plain["scaling"] == 1
    assert tripled["scaling"] == pytest.approx(3, rel=0.1)
    assert tripled["lr"] * tripled["scaling"] == pytest.approx(3 * plain["lr"], rel=1e-3)
    weights = np.random.default_rng(0).uniform(0.1, 3, len(X))
    design_effect = (weights**2).mean() / weights.mean() ** 2
    assert test(everyone, sample_weight=weights)["scaling"] == pytest.approx(design_effect, rel=0.1)
    mixed = PartialCredit().fit(X), TwoPL().fit(X, cluster=everyone // 5)
    assert "different clusters" in metrics.compare(*mixed)["note"].iloc[1]


def test_fits_to_different_data_are_refused(sample):
    X, changed = sample.X, sample.X.copy()
    changed.iloc[0, 0] = 1 - changed.iloc[0, 0]
    for other in [
        TwoPL().fit(X[1:]),
        TwoPL().fit(X.iloc[:, 1:]),
        TwoPL().fit(changed),
        TwoPL().fit(X, sample_weight=np.arange(500) % 3 + 1),
        MNLFA(item_type="normal").fit(X),
    ]:
        with pytest.raises(ValueError, match="different data"):
            metrics.compare(TwoPL().fit(X), other)
