import json
import pickle

import numpy as np
import pandas as pd
import pytest
from programme import TYPES, answers, bank, model_of

from latentscore import MNLFA, ThreePL, adaptive, metrics, simulate
from latentscore.exceptions import DataWarning, InputError

THETA = np.random.default_rng(0).normal(size=10_000)
LARGE = model_of(bank("binary", 150))
AREAS = pd.Series(list("abc") * 50, [f"i{j}" for j in range(150)])
SCORE = ["theta", "theta_se"]


def taken(test, row):
    while not test.done:
        test.answer(item := test.next_item(), row[item])
    return test


@pytest.mark.parametrize(
    ("types", "selection"),
    [*(([own], "information") for own in TYPES), (TYPES, "posterior_variance")],
)
def test_scores_equal_the_models_and_one_test_follows_the_simulation(types, selection):
    model = model_of(pd.concat([bank(own, 20)[k :: len(types)] for k, own in enumerate(types)]))
    options = {"max_items": 8, "target_se": 0.4, "selection": selection}
    tests, X = adaptive.simulate(
        model, THETA[:2000], return_answers=True, random_state=1, **options
    )
    assert np.allclose(tests[SCORE], model.score(X), atol=1e-5)
    assert tests["n_items"].equals(X.count(axis=1))
    covered = abs(tests["theta"] - THETA[:2000]) < 1.96 * tests["theta_se"]
    assert covered.mean() == pytest.approx(0.95, abs=0.015)
    test = taken(adaptive.Test(model, **options), X.iloc[0])
    assert test.answers == X.iloc[0].dropna().to_dict()
    assert np.allclose(test.score(), tests.loc[0, SCORE].astype(float))


@pytest.mark.parametrize("item_type", ["3pl", "graded", "nominal", "count"])
def test_the_next_item_is_the_most_informative(item_type):
    table = bank(item_type, 60)
    model, row = model_of(table), answers(table, 1, np.random.default_rng(0), 1.0).iloc[0]
    test, theta = adaptive.Test(model, max_items=8), 0.0
    while not test.done:
        left = metrics.information(model, theta).iloc[0].drop(list(test.answers))
        assert test.next_item() == left.idxmax()
        test.answer(left.idxmax(), row[left.idxmax()])
        theta = test.score()["theta"]


def test_the_next_item_leaves_the_least_variance():
    model = model_of(bank("3pl", 8))
    test = adaptive.Test(model, selection="posterior_variance")
    test.answer("i0", 0)
    X = pd.DataFrame([{"i0": 0, f"i{j}": answer} for j in range(1, 8) for answer in (0, 1)])
    left = np.exp(model.score_samples(X)) * model.score(X)["theta_se"].to_numpy() ** 2
    assert test.next_item() == f"i{1 + left.reshape(7, 2).sum(axis=1).argmin()}"


def test_exposure_and_content_hold_over_ten_thousand_tests():
    stopping = {"target_se": 0.45, "cut": 0.5}
    limits = {"a": 4, "b": (2, 7), "c": (3, None)}
    options = {"content": AREAS, "limits": limits, "max_exposure": 0.12, "n_best": 3} | stopping
    tests, X = adaptive.simulate(
        LARGE, np.sort(THETA), max_items=15, return_answers=True, random_state=1, **options
    )
    counts = X.notna().T.groupby(AREAS).sum().T
    assert X.notna().mean().max() <= 0.12 and tests["n_items"].max() <= 15
    assert (counts["a"] == 4).all() and counts["b"].between(2, 7).all() and counts["c"].min() >= 3
    covered = abs(tests["theta"] - np.sort(THETA)) < 1.96 * tests["theta_se"]
    assert covered.mean() == pytest.approx(0.95, abs=0.01)


def test_shares_and_draws_among_the_best():
    shares = {"a": 0.5, "b": 0.3, "c": 0.2}
    options = {"content": AREAS, "shares": shares, "max_items": 10, "return_answers": True}
    X = adaptive.simulate(LARGE, THETA[:50], random_state=0, **options)[1]
    assert (X.notna().T.groupby(AREAS).sum().T == [5, 3, 2]).all(axis=None)
    options = {"max_items": 1, "n_best": 4, "return_answers": True}
    used = adaptive.simulate(LARGE, THETA, random_state=0, **options)[1].notna().mean()
    best = metrics.information(LARGE, 0).iloc[0].nlargest(4).index
    assert used[best].tolist() == pytest.approx([0.25] * 4, abs=0.02)
    spared = adaptive.Test(LARGE, max_exposure=0.2, exposure={best[0]: 0.2, best[1]: 0.1})
    assert spared.next_item() == best[1]


def test_only_the_given_rules_stop_a_test():
    def run(**options):
        return adaptive.simulate(LARGE, THETA[:200], random_state=0, **options)

    assert (run(items=AREAS.index[:40])["n_items"] == 40).all()
    assert run(target_se=0.3).query("n_items < 150")["theta_se"].between(0.28, 0.3).all()
    assert run(target_se=0.9, min_items=5)["n_items"].eq(5).all()
    tests = run(cut=[-1, 1], confidence=0.9, max_items=30).query("n_items < 30")
    assert (abs(abs(tests["theta"]) - 1) > 1.644 * tests["theta_se"]).all() and len(tests) > 100
    with pytest.warns(DataWarning, match="no other item met the rules"):
        run(target_se=0.3, max_exposure=0.05, items=AREAS.index[:60], max_items=4)


@pytest.mark.parametrize("options", [{}, {"impact": False}, {"method": "wle"}])
def test_dif_and_impact_apply(options):
    sample = simulate.pooled_studies(n=800, random_state=0)
    people = sample.covariates[:200]
    model = MNLFA(mean="age + study", variance="study", dif={"item2": "age", "item3": "study"})
    model.fit(sample.X, sample.covariates)
    for selection in ("information", "posterior_variance"):
        rules = {"max_items": 9, "selection": selection} | options
        tests, X = adaptive.simulate(
            model,
            sample.theta[:200],
            covariates=people,
            return_answers=True,
            random_state=0,
            **rules,
        )
        assert np.allclose(tests[SCORE], model.score(X, people, **options), atol=1e-5)
        test = taken(adaptive.Test(model, people[5:6], **rules), X.iloc[5])
        assert np.allclose(test.score(), tests[SCORE].iloc[5])
    unknown = adaptive.Test(model)
    unknown.answer("item1", 1)
    assert np.allclose(
        unknown.score(), model.score(pd.DataFrame({"item1": [1]}), people[:1], impact=False)
    )


def test_a_stored_test_goes_on_as_it_would_have():
    row = answers(bank("binary", 150), 1, np.random.default_rng(0)).iloc[0]
    options = {"max_items": 6, "n_best": 5, "content": AREAS, "limits": {"a": (3, None)}}
    whole = taken(adaptive.Test(LARGE, random_state=3, **options), row)
    test = adaptive.Test(LARGE, random_state=3, **options)
    while not test.done:
        item = test.next_item()
        test = adaptive.Test.from_dict(LARGE, json.loads(json.dumps(test.to_dict())))
        test.answer(item, row[test.next_item()])
    assert list(test.answers.items()) == list(whole.answers.items()) and test.next_item() is None
    assert pickle.loads(pickle.dumps(test)).score().equals(whole.score())


def test_answers_are_read_as_score_reads_them():
    table = bank("3pl", 4)
    exam = ThreePL.from_parameters(table, key=dict.fromkeys(table.index, "B"), missing_values=["-"])
    words = model_of(bank("graded", 4), categories=["never", "seldom", "often", "always"])
    far_out = model_of(bank("normal", 4))
    for model, row in (
        (exam, [" b", "C", "-", None]),
        (words, ["Often", "never", np.nan, "always"]),
        (model_of(bank("normal", 4).assign(residual_variance=0.01)), [14, 26, None, None]),
        (far_out, ["150", 140.5, None, 160]),
    ):
        test = adaptive.Test(model)
        assert test.score().isna().all()
        taken(test, dict(zip(table.index, row, strict=True)))
        assert np.allclose(
            test.score(), model.score(pd.DataFrame([row], columns=table.index)), atol=1e-5
        )
        assert adaptive.Test.from_dict(model, test.to_dict()).score().equals(test.score())


def test_refusals():
    test = adaptive.Test(LARGE, max_items=2)
    test.answer("i0", 1)
    for message, call in {
        "answered already": lambda: test.answer("i0", 0),
        "its scale is 0, 1": lambda: test.answer("i1", 2),
        "answer names 'j1'": lambda: test.answer("j1", 1),
        "Did you mean 'max_items'": lambda: adaptive.Test(LARGE, max_item=3),
        "go together": lambda: adaptive.Test(LARGE, max_exposure=0.2),
        "allow only 2": lambda: adaptive.Test(LARGE, max_items=2, content=AREAS, limits={"a": 3}),
        "cannot hold": lambda: adaptive.simulate(LARGE, THETA, max_items=30, max_exposure=0.1),
        "not a finite number": lambda: adaptive.simulate(LARGE, [0, np.nan]),
        "what to_dict gave": lambda: adaptive.Test.from_dict(LARGE, "{}"),
    }.items():
        with pytest.raises(InputError, match=message):
            call()
    test.answer("i1", 0)
    with pytest.raises(InputError, match="is done"):
        test.answer("i2", 0)
