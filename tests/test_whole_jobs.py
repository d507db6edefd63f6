"""Steps of whole analyses, written as a reader of the manual would write them."""

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal

from latentscore import MNLFA, TwoPL, adaptive, from_long, linking, metrics, plot, simulate
from latentscore.exceptions import AnchorWarning, DataWarning, InputError

POOLED = simulate.pooled_studies(n=1500, dif_share=1 / 3, random_state=0)
X = POOLED.X
PEOPLE = pd.DataFrame(
    {
        "country": POOLED.covariates["study"].map({-1: "A", 1: "B"}),
        "gender": POOLED.covariates["gender"],
    }
)
SHEETS = pd.DataFrame(
    {"essay": [7, 7, 9], "rater": ["Ann", "Bo", "Bo"], "form": [1, 2, 3], "idea": [0, None, 2]},
    index=[10, 20, 30],
)


@pytest.mark.parametrize("design", [{"strata": "country"}, {"cluster": ["country", "school"]}])
def test_a_country_in_the_design_is_still_searched_for_dif(design):
    data = X.assign(country=PEOPLE["country"], school=np.arange(len(X)) % 100)
    model = MNLFA(items=list(X), mean="country", variance="country").fit(data, **design)
    assert set(model.dif_["item"]) == {"item5", "item11"}


def test_a_covariate_that_the_design_took_is_named():
    with pytest.warns(DataWarning, match="no covariates, as 'country'"):
        MNLFA().fit(X, PEOPLE[["country"]], strata="country")


def test_groups_of_several_columns():
    model = MNLFA(mean=".", variance=None, dif=None).fit(X, PEOPLE)
    joined = PEOPLE["country"] + (PEOPLE["gender"] > 0).astype(str)
    for function in (metrics.group_means, metrics.reliability):
        by_name = function(model, by=["country", "gender"])
        assert by_name.index.names[:2] == ["country", "gender"]
        assert_allclose(by_name, function(model, by=joined))
        assert_allclose(by_name, function(model, by=PEOPLE))
    with pytest.raises(InputError, match="every fitted person"):
        metrics.group_means(model, PEOPLE.assign(gender=PEOPLE["gender"][1:]))


def test_a_sheet_with_a_column_for_each_criterion():
    long = from_long(SHEETS, person="essay", item="rater", answer=["form", "idea"])
    melted = SHEETS.melt(["essay", "rater"], var_name="criterion")
    expected = from_long(melted, person="essay", item=["criterion", "rater"], answer="value")
    assert_frame_equal(long.to_wide(), expected.to_wide())
    assert_frame_equal(long.item_covariates, expected.item_covariates)
    assert long.of_people(SHEETS["essay"] * 2, "weights").tolist() == [14, 18]
    with pytest.raises(InputError, match="named 'criterion'"):
        from_long(melted, person="essay", item="criterion", answer=["value", "rater"])


@pytest.mark.parametrize("answer", ["form", ["form", "idea"]])
def test_sheets_as_people_type_them(answer):
    gappy = SHEETS.reindex([10, 15, 20, 30, 35])
    long = from_long(gappy, "essay", "rater", answer)
    assert_allclose(long.to_wide(), from_long(SHEETS, "essay", "rater", answer).to_wide())
    assert long.of_people(gappy["essay"] * 2, "weights").tolist() == [14, 18]
    with pytest.raises(InputError, match="'essay' is missing in 1 of"):
        from_long(SHEETS.assign(essay=[7, None, 9]), "essay", "rater", answer)
    with pytest.raises(InputError, match="'rater' has 'Bo '"):
        from_long(SHEETS.assign(rater=["Ann", "Bo", "Bo "]), "essay", "rater", answer)


def test_a_bank_with_a_published_header():
    bank = pd.DataFrame({"item ": ["a", "b"], " Discrimination": 1.5, "DIFFICULTY": [-1, 1]})
    table = TwoPL.from_parameters(bank).item_parameters()
    assert_allclose(table.loc[["a", "b"], ["discrimination", "difficulty"]], [[1.5, -1], [1.5, 1]])


def test_such_sheets_on_dask():
    dd = pytest.importorskip("dask.dataframe")
    options = {"person": "essay", "item": "rater", "answer": ["form", "idea"]}
    lazy = from_long(dd.from_pandas(SHEETS, 2), **options).compute().to_wide()
    assert_frame_equal(lazy, from_long(SHEETS, **options).to_wide(), check_like=True)


def test_a_short_form_drops_no_subscale_unasked():
    X = simulate.questionnaire(n=300, n_factors=2, random_state=0).X
    model = MNLFA(factors={"a": X.columns[:5], "b": X.columns[5:]}).fit(X)
    with pytest.raises(InputError, match="a form for each"):
        adaptive.short_form(model, 4)
    assert set(adaptive.short_form(model, 2, dimension="b")) < set(X.columns[5:])


def test_forms_side_by_side():
    model, forms = TwoPL().fit(X), {"short": ["item1", "item4"], "full": None}
    for function, power in ((plot.information, 1), (plot.standard_error, -0.5)):
        ax = function(model, forms, ax=Figure().subplots())
        assert [text.get_text() for text in ax.get_legend().get_texts()] == list(forms)
        for line, items in zip(ax.lines, [forms["short"], X.columns], strict=True):
            total = metrics.information(model, line.get_xdata())[items].sum(axis=1)
            assert_allclose(line.get_ydata(), total**power)


def test_an_exams_curves_are_of_right_answers():
    model = TwoPL(key=["B"] * 12).fit(X.map({0: "A", 1: "B"}.get))
    assert "right answer" in plot.item_curves(model, ax=Figure().subplots()).get_ylabel()


def test_the_figure_of_drift():
    old = pd.DataFrame({"discrimination": 1.0, "difficulty": np.linspace(-1, 1, 8)})
    old.index = [("form", k) for k in range(8)]
    new = old.assign(difficulty=old["difficulty"] - (np.arange(8) == 5))
    with pytest.warns(AnchorWarning):
        link = linking.link(new, old)
    ax = plot.drift(link, ax=Figure().subplots())
    assert_allclose(ax.lines[-1].get_xydata(), [[link.drift["drift"].iloc[5], 0]])
    assert ax.get_yticklabels()[0].get_text() == "form, 5"


def test_the_summary_adds_up():
    model = TwoPL(reverse="item1").fit(X.assign(item1=1 - X["item1"]), sample_weight=[2] * len(X))
    facts = model.summary().facts
    assert f"from {model.loglik_ / 2:,.3f}" in facts["AIC, BIC"]
    assert facts["Reversed"] == "item1" and "variance 1" in facts["Scale"]


def test_a_style_has_no_standardised_loadings():
    ratings = simulate.response_styles(n=300, n_items=6, random_state=0).X
    assert "Standardised" not in repr(
        MNLFA(styles=["ers"], categories=range(4)).fit(ratings).summary()
    )
