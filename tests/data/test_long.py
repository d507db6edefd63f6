"""Long answers give what the wide table gives, by the person's label."""

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

from latentscore import MNLFA, TwoPL, from_long, metrics, score, simulate
from latentscore.exceptions import InputError

SAMPLE = simulate.pooled_studies(n=300, random_state=0)
IDS = pd.Index(np.arange(300)[::-1] + 1, name="id")
WIDE = SAMPLE.X.mask(np.random.default_rng(0).random(SAMPLE.X.shape) < 0.2).set_axis(IDS)
PEOPLE = SAMPLE.covariates[["age"]].assign(w=np.arange(300) % 3 + 1).set_axis(IDS)
ROWS = WIDE.join(PEOPLE).reset_index().melt(["id", "age", "w"], var_name="item").dropna()
ROWS = ROWS.sample(frac=1, random_state=0)
LONG = from_long(ROWS, person="id", answer="value")
STRANGER = pd.DataFrame({"age": [np.nan], "w": [1]}, pd.Index([999], name="id"))


def fit(X, covariates, weights):
    return MNLFA(mean="age", variance=None, dif=None).fit(X, covariates, sample_weight=weights)


@pytest.mark.parametrize(
    ("covariates", "weights"),
    [
        (PEOPLE, "w"),
        (pd.concat([STRANGER, PEOPLE]).rename_axis(None), PEOPLE["w"].sort_values()),
        (PEOPLE.reset_index(), "w"),
        (ROWS[["id", "age"]].reset_index(drop=True), ROWS["w"]),
        (ROWS[["age"]], ROWS["w"]),
    ],
)
def test_covariates_and_results_go_by_the_label(covariates, weights):
    wide, long = fit(WIDE, PEOPLE, "w"), fit(LONG, covariates, weights)
    assert_frame_equal(long.score().loc[IDS], wide.score(), atol=1e-4)
    assert_frame_equal(wide.score(LONG, covariates).loc[IDS], wide.score(), atol=1e-6)


def test_other_calls_take_long_answers():
    model = TwoPL().fit(WIDE)
    assert_frame_equal(metrics.item_fit(model, LONG), metrics.item_fit(model))
    assert score.proportion(LONG).loc[IDS].tolist() == score.proportion(WIDE).tolist()
    assert model.set_output(transform="pandas").transform(LONG).index.equals(LONG.index)
    one = from_long(ROWS[ROWS["id"] == 5], person="id", answer="value")
    assert_frame_equal(model.score(one), model.score().loc[[5]], atol=1e-6)


def test_several_columns_name_an_item():
    rows = ROWS.assign(part=ROWS["item"].str[:3], number=ROWS["item"].str[4:].astype(int))
    long = from_long(rows, person="id", item=["part", "number"], answer="value")
    assert long.to_wide()[("ite", 7)].loc[IDS].equals(WIDE["item7"])
    assert long.item_covariates["number"].cat.categories.tolist() == list(range(1, 13))


def test_what_would_lose_or_misplace_answers_is_refused():
    with pytest.raises(InputError, match="no row for the people 300"):
        fit(LONG, PEOPLE.reset_index(drop=True), None)
    with pytest.raises(InputError, match="rows that differ for the person"):
        fit(LONG, ROWS[["id", "age", "value"]], None)
    with pytest.raises(InputError, match="no parameters for the items 'item1'"):
        TwoPL().fit(WIDE.iloc[:, 1:]).score(LONG)
    with pytest.raises(InputError, match="order of the test"):
        TwoPL(omitted="wrong").fit(LONG)
