from html import unescape

import numpy as np
import pandas as pd
import pytest
from estimators.cases import CASES, assert_same, fitted
from sklearn.base import clone
from sklearn.compose import ColumnTransformer
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline

from latentscore import MNLFA, MixedPCM, MultidimPCM, TwoPL
from latentscore.exceptions import InputError, LimitError
from latentscore.metrics import log_likelihood_scorer


def test_clone_keeps_the_options_and_a_lending_model(case):
    model = case.new(fixed=fitted(case), reverse=[])
    twin = clone(model)
    assert twin.get_params(deep=False) == model.get_params(deep=False)
    with pytest.raises(NotFittedError):
        twin.score()
    assert twin.fit(case.X).loglik_ == pytest.approx(fitted(case).loglik_, abs=0.01)


def test_a_pipeline_s_outcome_never_becomes_a_covariate(case):
    outcome = case.people["age"]
    pipeline = make_pipeline(case.new(), LinearRegression()).fit(case.X, outcome)
    assert_same(pipeline[0].score(), fitted(case).score(), 0)
    assert pipeline.predict(case.X).shape == (600,)


def test_mnlfa_refuses_an_outcome_as_covariates_and_covariates_as_an_outcome():
    X, people = CASES["MNLFA"].X, CASES["MNLFA"].people
    with pytest.raises(InputError, match="1-D"):
        make_pipeline(MNLFA()).fit(X, people["age"])
    with pytest.raises(InputError, match="covariates="):
        MNLFA().fit_transform(X, people)


def test_set_output(case):
    X = case.X.set_axis(range(1000, 1600))
    scores = case.new().set_output(transform="pandas").fit_transform(X)
    assert scores.index.equals(X.index)
    assert_same(scores, fitted(case).score()[list(fitted(case).get_feature_names_out())])
    assert fitted(case).transform(X).flags.writeable


def test_covariates_travel_in_X(moderated):
    both = moderated.X.join(moderated.people)
    steps = ColumnTransformer([("irt", moderated.new("age + site"), list(both))])
    expected = fitted(moderated, True).transform(moderated.X, covariates=moderated.people)
    np.testing.assert_allclose(steps.fit_transform(both, np.arange(600)), expected, atol=1e-8)


def test_cross_validation(case):
    X = case.X.reindex(range(602))
    scores = cross_val_score(make_pipeline(case.new()), X, scoring=log_likelihood_scorer, cv=2)
    assert scores[1] == pytest.approx(case.fit(X[:301]).score_samples(X[301:600]).mean())


def test_grid_search_finds_the_style_and_the_covariates():
    case, options = (
        CASES["MNLFA"],
        {"scoring": log_likelihood_scorer, "cv": 2, "error_score": "raise"},
    )
    search = GridSearchCV(MultidimPCM(), {"styles": [None, ["ers"]]}, **options).fit(case.X)
    assert search.best_params_ == {"styles": ["ers"]}
    search = GridSearchCV(MNLFA(dif=None, variance=None), {"mean": ["site", "."]}, **options)
    assert search.fit(case.X, case.people).best_params_ == {"mean": "."}


@pytest.mark.parametrize(
    "wrong",
    [object(), len, -1.5, {"no such": object}, [[-1]], "no such", np.zeros((2, 2))],
    ids=lambda wrong: type(wrong).__name__,
)
def test_every_option_refuses_nonsense(case, wrong):
    X, people = case.X[:150], case.people[:150] if isinstance(case.estimator, MNLFA) else None
    for option in case.new().get_params():
        if option == "missing_values" and isinstance(wrong, float | str | list | np.ndarray):
            continue  # any value can be a code for no answer
        with pytest.raises(InputError):
            case.new(**{option: wrong}).fit(X, covariates=people)


class Unreadable:
    def __array__(self, *arguments, **options):
        raise AssertionError("The data were read.")


@pytest.mark.parametrize(
    "estimator",
    [
        MixedPCM(n_classes=10**9),
        MixedPCM(n_init=10**9),
        MultidimPCM(traits={f"t{k}": [k] for k in range(15)}, styles=["ers"]),
        MNLFA(factors={f"t{k}": [k] for k in range(16)}),
    ],
)
def test_limits_refuse_before_the_data_are_read(estimator):
    with pytest.raises(LimitError, match="the limit is"):
        estimator.fit(Unreadable())


def test_limits_that_depend_on_the_data():
    rng = np.random.default_rng(0)
    with pytest.raises(LimitError, match="items"):
        TwoPL().fit(np.zeros((2, 200_001)))
    with pytest.raises(LimitError, match="parameters"):
        MixedPCM(n_classes=20).fit(rng.integers(5, size=(100, 600)))


def test_names_show_as_typed_in_a_notebook():
    names = ["<b>q1</b>", "$x$ & $y$", "<script>alert(1)</script>", "q4", "q5", "q" * 90 + "end"]
    X, people = CASES["MNLFA"].X.set_axis(names, axis=1), CASES["MNLFA"].people
    model = MNLFA(factors={"<i>": names}, dif=None).fit(X, people.replace({"B": "B<hr>"}))
    html = model.summary()._repr_html_()
    assert not any(tag in html for tag in ("<b>", "<script>", "<hr>", "<i>", "$x$"))
    shown = pd.Series([html]).str.replace("<[^>]+>", "", regex=True).item()
    assert all(name in unescape(shown) for name in [*names, "site[B<hr>]"])
