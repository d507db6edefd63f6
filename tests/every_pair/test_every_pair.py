"""Every model goes through every public call, and gives a right result or a reason."""

import inspect
from contextlib import nullcontext
from functools import cache
from io import StringIO

import numpy as np
import pandas as pd
import pytest
from every_pair.calls import CALLS, MODEL_FREE
from every_pair.refusals import reason
from every_pair.subjects import FORMS, MODELS, fitted, in_form, in_lists
from test_public_names import public_names

import latentscore as ls
from latentscore.exceptions import DataWarning, InputError
from latentscore.metrics import classification
from latentscore.model import FAMILIES

pytestmark = pytest.mark.filterwarnings("ignore::latentscore.exceptions.LatentScoreWarning")

# Each form of every model makes these calls, and each form of one model makes them all.
CORE = ["score", "factors", "score.eap", "score_samples", "item_parameters"]
IN_FULL = {"loaded": "flexible", "bank": "RatingScale", "sparse": "survey"}
# A bank has no standard errors or free parameters, and a loaded model no people to average over.
DIFFER = {
    "bank": "parameters difficulty_effects step_parameters metrics.item_fit metrics.s_x2 "
    "metrics.thurstonian_thresholds metrics.facet_measures metrics.separation plot.facet_map "
    "metrics.classification_accuracy",
    "loaded": "plot.impact metrics.reliability metrics.classification_accuracy",
    "sparse": "",
}


def applies(call, model):
    return "." in call or inspect.isroutine(getattr(MODELS[model][0], call, None))


PAIRS = [(model, call) for model in MODELS for call in CALLS if applies(call, model)]


@pytest.fixture(autouse=True)
def small_simulations(monkeypatch):
    monkeypatch.setattr(classification, "_MOST_PEOPLE", 4000)


@cache
def result(model, call):
    return CALLS[call](fitted(model))


def assert_same(found, expected):
    if isinstance(expected, tuple):
        for pair in zip(found, expected, strict=True):
            assert_same(*pair)
    elif isinstance(expected, pd.DataFrame):
        pd.testing.assert_frame_equal(found, expected, check_dtype=False, rtol=1e-3, atol=1e-3)
    elif expected is not None:
        np.testing.assert_allclose(found, expected, rtol=1e-3, atol=1e-3)


def outcome(message):
    return nullcontext() if message is None else pytest.raises(InputError, match=message)


@pytest.mark.parametrize(("model", "call"), PAIRS)
def test_a_fitted_model(model, call):
    with outcome(reason(call, model)):
        result(model, call)


@pytest.mark.parametrize(
    ("form", "model", "call"),
    [
        (form, *pair)
        for form in FORMS
        for pair in PAIRS
        if pair[1] in CORE or pair[0] == IN_FULL[form]
    ],
)
def test_another_form_gives_the_same(form, model, call):
    subject, message = in_form(model, form), reason(call, model, form)
    with outcome(message), in_lists() if form == "sparse" else nullcontext():
        found = CALLS[call](subject)
    if not message and call not in DIFFER[form].split():
        assert_same(found, result(model, call))


@pytest.mark.parametrize("call", {function: name for name, function in MODEL_FREE.items()}.values())
def test_calls_without_a_model(call):
    expected = MODEL_FREE[call](fitted("MNLFA"))
    if expected is not None or call.startswith("score."):
        with in_lists():
            assert_same(MODEL_FREE[call](in_form("MNLFA", "sparse")), expected)


def test_nothing_public_is_left_out():
    estimators = {type(estimator).__name__ for estimator, *_ in MODELS.values()}
    names = {name for name, _ in public_names() if not name.startswith("exceptions.")}
    names = {name.split(".")[-1] if name.split(".")[0] in estimators else name for name in names}
    on_the_way = {"fit", "save", "load", "from_parameters", "linking.Link", "plot.drift"}
    assert names == {*estimators, *CALLS, *MODEL_FREE, *on_the_way}
    types = {
        item.family.name for name in MODELS for item in fitted(name).model.calibration_.model.items
    }
    assert types == set(FAMILIES)


@pytest.mark.parametrize(
    "estimator", {type(e).__name__: type(e) for e, *_ in MODELS.values()}.values()
)
def test_estimators_share_their_arguments(estimator):
    def keywords(function):
        found = inspect.signature(function).parameters
        return {name: found[name].default for name in found.keys() - {"y"}}

    for method in ("fit", "score", "transform", "score_samples", "item_parameters"):
        assert (
            keywords(getattr(estimator, method)).items()
            >= keywords(getattr(ls.TwoPL, method)).items()
        )
    assert keywords(estimator).items() >= keywords(ls.TwoPL).items()


def test_functions_share_their_arguments():
    """The model, the answers and the covariates come in one order, and the rest have one name."""
    for name, function in public_names():
        if inspect.isfunction(function) and "model" in (
            found := inspect.signature(function).parameters
        ):
            arguments = list(found)
            assert arguments[0] == "model", name
            if "X" in found:
                assert arguments[arguments.index("X") + 1] == "covariates", name
            assert not found.keys() & {"weights", "seed", "level", "alpha", "data"}, name


@pytest.mark.parametrize("name", MODELS)
def test_a_row_for_each_item_gives_the_fits_scores(name):
    subject = fitted(name)
    model, X, people = subject.model, subject.X, subject.covariates

    def rebuilt(table):
        return type(model).from_parameters(pd.read_csv(StringIO(table.to_csv())))

    table, options = model.item_parameters(), {"impact": False}
    if "varies_with" in table:
        with pytest.warns(DataWarning, match="leaves out the DIF"):
            rebuilt(table)
        X, people = X[:1], people[:1]
        table, options = model.item_parameters(people[["age", "site"]]), {}
    expected = model.score(X, people, **options)
    pd.testing.assert_frame_equal(rebuilt(table).score(X), expected, atol=1e-4)
