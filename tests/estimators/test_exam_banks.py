"""Guessing and unordered options in tables, banks, sum scores and fit statistics."""

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from models.exam_cases import exam, key_for
from numpy.testing import assert_allclose
from scipy.special import expit, softmax

from latentscore import MNLFA, NominalResponse, ThreePL, TwoPL, metrics, plot, score
from latentscore.exceptions import DataWarning, InputError

BANK = pd.DataFrame(
    {"discrimination": [1.0, 1.5, 2.0], "difficulty": [-1.0, 0.0, 1.0], "guessing": [0, 0.2, 0.3]},
    index=["a", "b", "c"],
)
GRID = np.linspace(-9, 9, 901)
TYPES = ["nominal"] * 9


def eap(chances):
    return softmax(np.log(chances).sum(axis=0) - GRID**2 / 2) @ GRID


@pytest.fixture(scope="module")
def keyed():
    X = exam(TYPES, 1500, missing=0, dif=0)[0].astype(int)
    return NominalResponse(key=key_for(TYPES)).fit(X), X


@pytest.mark.parametrize("estimator", [ThreePL, MNLFA])
def test_a_bank_gives_guessing_as_a_probability(estimator):
    a, b, c = BANK.to_numpy().T[..., None]
    right = c + (1 - c) * expit(a * (GRID - b))
    found = estimator.from_parameters(BANK).score([[1, 0, 1]])["theta"].item()
    assert found == pytest.approx(eap([right[0], 1 - right[1], right[2]]), abs=1e-6)


def test_asymptotes_that_do_nothing_suit_any_item():
    plain = TwoPL.from_parameters(BANK.drop(columns="guessing")).score([[1, 0, 1]])
    padded = TwoPL.from_parameters(BANK.assign(guessing=0, upper=1)).score([[1, 0, 1]])
    assert_allclose(padded, plain)


@pytest.mark.parametrize(
    ("table", "message"),
    [
        (BANK.assign(guessing=20), "guessing of 'a' must be a probability"),
        (BANK.assign(guessing=1), "guessing of 'a' must be a probability"),
        (BANK.drop(columns="guessing"), "lacks the guessing of 'a'"),
        (BANK.assign(upper=0.9), "item_type='4pl'"),
        (BANK.assign(item_type="binary", guessing=0), "as a binary item"),
    ],
)
def test_asymptotes_that_could_be_misread(table, message):
    with pytest.raises(InputError, match=message):
        ThreePL.from_parameters(table)


def test_guessing_can_be_held_or_given_a_prior():
    X = exam(["3pl"] * 8)[0]
    held = ThreePL(fixed=pd.DataFrame({"guessing": 0.25}, index=X.columns)).fit(X)
    tight = ThreePL(prior={"guessing": (np.log(1 / 3), 1e-3)}).fit(X)
    assert (held.n_params_, tight.n_params_) == (16, 24)
    assert_allclose(held.item_parameters()["guessing"], 0.25)
    assert held.loglik_ == pytest.approx(tight.loglik_, abs=0.01)
    assert "logit of guessing" in repr(tight.summary())
    assert "logit of guessing" not in repr(held.summary())
    with pytest.raises(InputError, match="estimates none"):
        TwoPL(prior={"guessing": (0, 1)}).fit(X)


def test_a_bank_of_options_may_have_any_reference(tmp_path):
    slopes, intercepts = np.array([1.0, -0.2, -0.8]), np.array([0.3, 0.4, -0.7])
    expected = eap(softmax(intercepts[:, None] + np.outer(slopes, GRID), axis=0)[[0, 2]])
    names = [f"{kind}_{option}" for kind in ("slope", "intercept") for option in "ABC"]
    X = pd.DataFrame({"a": ["A"], "b": ["C"]})
    for a, b in ((slopes, intercepts), (slopes - slopes[1], intercepts - intercepts[1])):
        pd.DataFrame([[*a, *b]] * 2, ["a", "b"], names).to_csv(tmp_path / "bank.csv")
        bank = pd.read_csv(tmp_path / "bank.csv")
        assert MNLFA.from_parameters(bank).score(X)["theta"].item() == pytest.approx(expected)
    unnamed = bank.drop(columns=["slope_B", "intercept_B"])
    with pytest.raises(InputError, match="State all options"):
        NominalResponse.from_parameters(unnamed)
    model = NominalResponse.from_parameters(unnamed, categories=list("ABC"))
    assert model.score(X)["theta"].item() == pytest.approx(expected)


def test_a_key_changes_the_reference_and_not_the_scores():
    X, covariates = exam(TYPES, 800)
    options = {"item_type": "nominal", "mean": "group", "variance": None, "dif": {"q0": "group"}}
    model = MNLFA(**options, key=key_for(TYPES)).fit(X, covariates[["group"]])
    twin = MNLFA.from_parameters(model.parameters())
    assert_allclose(twin.score(X, covariates), model.score(), atol=1e-9)


def test_known_options_link_a_new_sample(keyed):
    model, X = keyed
    linked = NominalResponse(fixed=model.item_parameters()[:4]).fit(X)
    assert linked.loglik_ == pytest.approx(model.loglik_, abs=1e-3)
    assert_allclose(linked.score(), model.score(), atol=1e-3)


def test_right_options_count_one_point(keyed):
    model, X = keyed
    sums, table = (pd.Series(key_for(TYPES)) == X).sum(axis=1), score.sum_score_table(model)
    assert_allclose(table["probability"], sums.value_counts(normalize=True).sort_index(), atol=0.02)
    assert_allclose(table["theta"], model.score()["theta"].groupby(sums).mean(), atol=0.05)
    curve = plot.item_curves(model, "q0", ax=Figure().subplots()).lines[0].get_ydata()
    assert 0 < curve[0] < 0.2 < 0.8 < curve[-1] < 1
    with pytest.raises(InputError, match="no order"):
        score.sum_score_table(NominalResponse().fit(X))


def test_fit_statistics_do_not_depend_on_the_options_names(keyed):
    model, X = keyed
    names = dict(enumerate("CADB"))
    key = {item: names[k] for item, k in key_for(TYPES).items()}
    renamed = NominalResponse(key=key).fit(X.map(names.get))
    for statistic in (metrics.item_fit, metrics.q3, metrics.overall_fit, metrics.person_fit):
        assert_allclose(statistic(renamed), statistic(model), atol=0.01, rtol=0.01)
    assert metrics.s_x2(model)["p_value"].min() > 0.001


def test_a_wrong_key_is_named(keyed):
    with pytest.warns(DataWarning, match="'q0'.*check their key"):
        NominalResponse(key=key_for(TYPES) | {"q0": 1}).fit(keyed[1])
