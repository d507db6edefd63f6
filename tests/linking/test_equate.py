import numpy as np
import pandas as pd
import pytest
from programme import TYPES, answers, bank, model_of

from latentscore import MNLFA, linking, simulate
from latentscore.exceptions import InputError

FIRST, SECOND = [f"i{j}" for j in range(6)], [f"i{j}" for j in range(6, 14)]
SUMMED = [own for own in TYPES if own != "nominal"]


@pytest.mark.parametrize("item_type", SUMMED)
def test_true_scores_are_the_mean_sums_at_one_theta(item_type):
    model = model_of(bank(item_type, 14))
    table = linking.equate(model, FIRST, SECOND)
    row = table.iloc[abs(table["theta"] - 0.5).argmin()]
    X = simulate.from_model(model, n=20_000, theta=row["theta"], random_state=0).X
    for items, expected in ((FIRST, row.name), (SECOND, row["equated"])):
        assert abs(X[items].sum(axis=1).mean() - expected) < 4 * X[items].sum(axis=1).sem()
    assert table["equated"].dropna().is_monotonic_increasing


@pytest.mark.parametrize("types", [*([own] for own in SUMMED), ["graded", "count", "normal"]])
def test_observed_scores_have_the_same_percentiles(types):
    table = pd.concat([bank(own, 14)[k :: len(types)] for k, own in enumerate(types)])
    rng = np.random.default_rng(0)
    X = answers(table, 40_000, rng, 0.5, 0.8)
    found = linking.equate(model_of(table), FIRST, SECOND, "observed_score", population=(0.5, 0.8))
    for items, values in ((FIRST, found.index), (SECOND, found["equated"])):
        sums = X[items].sum(axis=1) + ("normal" not in types) * rng.uniform(-0.5, 0.5, len(X))
        below = np.searchsorted(np.sort(sums), values) / len(X)
        assert below == pytest.approx(found["percentile"] / 100, abs=0.01)


@pytest.mark.parametrize("method", ["true_score", "observed_score"])
@pytest.mark.parametrize("item_type", ["4pl", "gpcm"])
def test_a_form_equates_to_itself(item_type, method):
    table = linking.equate(model_of(bank(item_type, 6)), FIRST, FIRST, method)
    assert table["equated"].to_numpy() == pytest.approx(table.index, abs=1e-3)
    assert table.index[0] == (6 if item_type == "gpcm" else 0)


def test_keyed_options_count_as_right_or_wrong():
    table = bank("nominal", 14)
    with pytest.raises(InputError, match="no order"):
        linking.equate(model_of(table), FIRST, SECOND)
    keyed = MNLFA.from_parameters(table, key=dict.fromkeys(table.index, 1))
    assert linking.equate(keyed, FIRST, SECOND)["equated"][[0, 6]].tolist() == [0, 8]


def test_an_item_that_falls_is_refused():
    with pytest.raises(InputError, match="'i0' fall"):
        linking.equate(model_of(bank("binary", 14, stretch=np.r_[-1, np.ones(13)])), FIRST, SECOND)
