import html
import io

import matplotlib
import matplotlib.pyplot as plt
import pytest
from matplotlib.figure import Figure

from latentscore import MNLFA, MixedPCM, plot

ITEM, LEVEL = r"_$5 \or $9 <b>", r"_$\low$"
FIGURES = {
    "item_curves": (ITEM, lambda dif, _, ax: plot.item_curves(dif, ax=ax)),
    "category_curves": (ITEM, lambda dif, _, ax: plot.category_curves(dif, ITEM, ax=ax)),
    "information": (ITEM, lambda dif, _, ax: plot.information(dif, by_item=True, ax=ax)),
    "standard_error": (
        f"site = {LEVEL}",
        lambda dif, _, ax: plot.standard_error(dif, at={"site": [LEVEL, "south"]}, ax=ax),
    ),
    "person_item_map": (ITEM, lambda dif, _, ax: plot.person_item_map(dif, ax=ax)),
    "impact": (LEVEL, lambda dif, _, ax: plot.impact(dif, "site", ax=ax)),
    "dif_effects": (ITEM, lambda dif, _, ax: plot.dif_effects(dif, ax=ax)),
    "class_profiles": (ITEM, lambda _, mixed, ax: plot.class_profiles(mixed, ax=ax)),
    "score_comparison": (
        LEVEL,
        lambda _, __, ax: plot.score_comparison([1, 2], [2, 1], by=[LEVEL, "b"], ax=ax),
    ),
}


@pytest.fixture(scope="module")
def models(pooled, ratings):
    X, covariates = pooled
    dif = MNLFA(dif={ITEM: "site"})
    return (
        dif.fit(X.rename(columns={"item2": ITEM}), covariates.replace({"site": {"north": LEVEL}})),
        MixedPCM(n_init=2, reverse=["item1"]).fit(ratings.rename(columns={"item2": ITEM})),
    )


@pytest.mark.parametrize("name", FIGURES)
def test_draws_on_the_given_axes_with_names_as_typed(name, models):
    typed, draw = FIGURES[name]
    ax, svg = Figure().subplots(), io.StringIO()
    assert draw(*models, ax) is ax
    assert not plt.get_fignums()
    assert ax.get_xlabel() and ax.get_ylabel()
    with matplotlib.rc_context({"svg.fonttype": "none"}):
        ax.figure.savefig(svg, format="svg")
    assert f">{html.escape(typed)}</text>" in svg.getvalue()


def test_panels_name_their_axes_once_for_each_row_and_column(models):
    panels = plot.item_panels(models[0], "site", items=models[0].item_parameters().index[:5])
    assert [bool(ax.get_ylabel()) for ax in panels] == [True, False, False, True, False]
    assert [bool(ax.get_xlabel()) for ax in panels] == [False, False, True, True, True]
