import numpy as np
import pandas as pd
import pytest
from every_pair.subjects import in_lists
from numpy.testing import assert_allclose
from sklearn.base import clone

from latentscore import MNLFA, load, score, simulate
from latentscore.exceptions import InputError

N = 1200


@pytest.fixture(scope="module")
def data():
    """Thirty numbers and ten sets of levels that reflect two things, with a tenth missing."""
    rng = np.random.default_rng(0)
    causes = rng.normal(size=(N, 2))
    answers = causes @ rng.normal(size=(2, 40)) + rng.normal(size=(N, 40))
    background = pd.DataFrame(answers).add_prefix("b")
    for name in background.columns[30:]:
        background[name] = pd.cut(background[name], [-99, -1, 1, 99], labels=list("xyz"))
    background = background.mask(rng.random(background.shape) < 0.1)
    background["girl"] = np.arange(N) % 2
    theta = 0.7 * causes[:, 0] + 0.3 * background["girl"] + 0.7 * rng.normal(size=N)
    X = pd.DataFrame(1.3 * theta.to_numpy()[:, None] + rng.logistic(size=(N, 6)) > 0).astype(float)
    X[:200] = np.nan
    return X.add_prefix("q"), background.assign(constant=1, empty=np.nan), theta


@pytest.fixture(scope="module")
def model(data):
    return MNLFA(mean="girl + pca(., 3)").fit(*data[:2])


def test_the_components_are_those_of_the_coded_table(data):
    X, background, _ = data
    weights, numbers = 1.0 + np.arange(N) % 3, background.iloc[:, :30]
    means = numbers.mul(weights, axis=0).sum() / (numbers.notna().T @ weights)
    marks = pd.get_dummies(background.iloc[:, 30:40]).join(background.iloc[:, :40].isna())
    coded = np.hstack([numbers.fillna(means), marks]).astype(float)
    axes = np.linalg.eigh(np.corrcoef(coded.repeat(weights.astype(int), axis=0).T))[1][:, -3:]
    by_hand = coded / coded.repeat(weights.astype(int), axis=0).std(axis=0) @ axes
    options = {"variance": None, "dif": None}
    ours = MNLFA(mean="girl + pca(., 3)", **options).fit(X, background, sample_weight=weights / 2)
    table = pd.DataFrame(by_hand, columns=list("abc")).join(background["girl"])
    theirs = MNLFA(mean=".", **options).fit(X, table, sample_weight=weights / 2)
    assert_allclose(ours.score(), theirs.score(), atol=1e-4)


def test_named_covariates_stay_out_and_are_all_that_the_search_tries(data, model):
    terms = model.parameters().query("kind == 'mean'")["term"].tolist()
    assert terms == ["1", "girl", "pca(.)[1]", "pca(.)[2]", "pca(.)[3]"]
    assert model.calibration_.schema.design.dot == ("girl",)
    assert model.spec_["mean"] == "girl + pca(., 3)"
    assert MNLFA(**model.spec_).fit(*data[:2]).loglik_ == pytest.approx(model.loglik_, abs=1e-3)


def test_the_default_keeps_a_component_for_twenty_people_at_most(data):
    def count(rows, mean):
        fit = MNLFA(mean=mean, variance=None, dif=None).fit(data[0][rows], data[1][rows])
        return len(fit.calibration_.schema.design.sources)

    assert count(slice(200, 500), "pca(.)") == 15
    assert 2 <= count(slice(None), "pca(., 0.3)") < 10


def test_a_saved_model_scores_new_people(data, model, tmp_path):
    X, background, _ = data
    model.save(tmp_path / "model.json")
    loaded = load(tmp_path / "model.json")
    one = loaded.score(X.loc[[700]], background.loc[[700]].iloc[:, ::-1])
    assert_allclose(one, model.score().loc[[700]])
    unseen, gap = (background.loc[[700]].assign(b35=value) for value in ("w", None))
    assert_allclose(loaded.score(X.loc[[700]], unseen), loaded.score(X.loc[[700]], gap))
    assert simulate.from_model(loaded, covariates=background, random_state=0).X.shape == X.shape
    assert len(loaded.item_parameters({"girl": 1})) == 6
    with pytest.raises(InputError, match="needs the covariates 'b3'"):
        loaded.score(X, background.drop(columns="b3"))
    with pytest.raises(InputError, match="an item bank does not have"):
        MNLFA.from_parameters(model.parameters())


def test_people_without_answers_are_drawn_from_their_background(data, model):
    draws, theta = score.plausible_values(model, n_draws=30, random_state=0)[:200], data[2][:200]
    assert draws.mean(axis=1).corr(theta) > 0.6
    assert draws.var().mean() == pytest.approx(theta.var() / data[2].var(), abs=0.15)
    assert model.score()["theta"][:200].isna().all()


def test_booklets_that_leave_the_table_mostly_empty(data, model):
    with in_lists():
        assert_allclose(clone(model).fit(*data[:2]).score(), model.score(), atol=1e-4)


def test_values_for_some_of_the_background(data):
    X, background, _ = data
    model = MNLFA(mean="pca(., 3)", variance=None, dif=None).fit(X, background[["b0", "b1", "b2"]])
    stated = {"b0": 2.0} | background[["b1", "b2"]].mean().to_dict()
    tables = [score.sum_score_table(model, values) for values in ({"b0": 2.0}, stated)]
    assert_allclose(*tables, atol=1e-6)


def test_refusals(data):
    X, background, _ = data
    coded = background.assign(b0=background["b0"].fillna(999))
    for mean, table, words in [
        ("pca(b0)", background, r"Write pca\(.\)"),
        ("pca(., 2) + pca(., 3)", background, "the same in all"),
        ("pca(., 300)", background, "only .* components"),
        ("girl + pca(.)", background[["girl", "constant"]], "none is left"),
        ("pca(.)", None, "Pass the background"),
        ("pca(.)", coded, "'b0' holds 999"),
    ]:
        with pytest.raises(InputError, match=words):
            MNLFA(mean=mean).fit(X, table)
    fits = [
        MNLFA(mean="pca(., 2)", missing_values=codes).fit(X, table).loglik_
        for table, codes in [(coded, {"b0": 999}), (background, None)]
    ]
    assert fits[0] == pytest.approx(fits[1])
