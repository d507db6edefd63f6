import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from surveys.samples import fay, paired_jackknife, pupils

from latentscore.exceptions import InputError
from latentscore.metrics import pool, survey_estimate

DATA = pupils()
DRAWS, DESIGN = DATA[["y0", "y1", "y2"]], (DATA["weight"], fay(DATA))


def test_austria_in_timss_2011(shared):
    data = pd.read_csv(shared / "data" / "timss2011_g4_aut.csv")
    data = data.rename(columns={"JKCZONE": "zone", "JKCREP": "school", "TOTWGT": "weight"})
    found = survey_estimate(data.filter(like="ASMMAT"), data["weight"], paired_jackknife(data))
    assert found["estimate"].item() == pytest.approx(508.31, abs=0.005)
    assert found["se"].item() == pytest.approx(2.624, abs=0.0005)


def test_groups_means_agree_with_r():
    """The figures are those of svyby in R's survey 4.5, with Fay's and jackknife replicates."""
    found = survey_estimate(DRAWS.mean(axis=1), *DESIGN, by=DATA["girl"])
    assert_allclose(found[["se", "df"]], [[0.10495765, 15], [0.11317212, 15]], rtol=1e-6)
    data = pupils((2, 3, 4, 5, 2, 3, 6, 1)).query("zone < 7").eval("y = (y0 + y1 + y2) / 3")
    table = data[["y", "weight", "girl", "zone", "school"]]
    found = survey_estimate(table, "weight", by="girl", strata="zone", cluster="school")
    assert_allclose(found[["se", "df"]], [[0.088101289, 18], [0.10359546, 18]], rtol=1e-6)


def test_a_statistic_of_ones_own_is_pooled_over_draws_and_replicates():
    def line(values, weights):
        slope, intercept = np.polyfit(DATA["x"][values.index], values, 1, w=np.sqrt(weights))
        return pd.Series({"intercept": intercept, "slope": slope})

    estimates = [line(values, DATA["weight"]) for _, values in DRAWS.items()]
    errors = [
        np.sqrt(sum((line(DRAWS[name], w) - own) ** 2 for _, w in DESIGN[1].items()) / 4)
        for name, own in zip(DRAWS, estimates, strict=True)
    ]
    found = survey_estimate(DRAWS[::-1], *DESIGN, statistic=line)
    pd.testing.assert_frame_equal(found, pool(estimates, errors, df=15))
    by_sex = survey_estimate(DRAWS, *DESIGN, statistic=line, by=DATA["girl"])
    assert by_sex.index.tolist() == [(0, "intercept"), (0, "slope"), (1, "intercept"), (1, "slope")]


def test_several_variables_gaps_and_arrays():
    both = pd.concat([DRAWS, 2 * DRAWS], axis=1)
    both.columns = [f"{name}_pv{k}" for name in ("theta", "ers") for k in (1, 2, 3)]
    alone = survey_estimate(DRAWS.to_numpy(), *(part.to_numpy() for part in DESIGN))
    assert_allclose(survey_estimate(both, *DESIGN)["se"], alone["se"].item() * np.array([1, 2]))
    gap = survey_estimate(
        both, *DESIGN, statistic=lambda x, w: np.average(x.eval("ers - theta"), 0, w)
    )
    assert_allclose(gap, alone)
    girls = survey_estimate(DRAWS.where(DATA["girl"] == 1), *DESIGN)
    assert_allclose(girls, survey_estimate(DRAWS, *DESIGN, by=DATA["girl"]).loc[[1]])


@pytest.mark.parametrize(
    ("values", "options", "words"),
    [
        (DRAWS, {"replicate_weights": None}, "need the survey's design"),
        (DRAWS.assign(theta_pv1=0.0), {}, "nothing else"),
        (DRAWS.assign(name="Ann"), {}, "must hold numbers"),
        (DRAWS * np.nan, {}, "Nobody"),
        (DRAWS, {"statistic": "median"}, "must be a function"),
        (DRAWS, {"by": DATA[["girl", "zone"]]}, "one group for each"),
        (DRAWS, {"statistic": lambda x, w: x.nlargest(1)}, "same quantities"),
    ],
)
def test_refusals(values, options, words):
    with pytest.raises(InputError, match=words):
        survey_estimate(values, DESIGN[0], **{"replicate_weights": DESIGN[1]} | options)
