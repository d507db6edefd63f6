"""Each call that cannot work says why, in our own error."""

import numpy as np
import pandas as pd
import pytest

from latentscore import (
    MNLFA,
    IRTree,
    MultidimPCM,
    NominalResponse,
    PartialCredit,
    RatingScale,
    TwoPL,
    adaptive,
    from_long,
    metrics,
    plot,
    score,
    simulate,
)
from latentscore.exceptions import InputError

SAMPLE = simulate.pooled_studies(n=200, n_items=6, random_state=0)
X, PEOPLE = SAMPLE.X, SAMPLE.covariates
WIDE = pd.DataFrame({"loading": 1.0, "intercept": 0.0}, index=X.columns)
ITEMS = list(X)
AREAS = {"a": ITEMS[:3], "b": ITEMS[3:]}
RATINGS = simulate.response_styles(200, 6, "none", random_state=0).X
SITES = {"site": ["A", "B"]}


def long(*extra):
    rows = [{"kind": kind, "item": item, "estimate": 1.0} for item in X for kind in WIDE]
    return pd.DataFrame([*rows, *({"estimate": 0.5} | row for row in extra)])


def fit(mean):
    return MNLFA(mean=mean, variance=None, dif=None).fit(X, PEOPLE)


def bank(table=WIDE, **options):
    return MNLFA.from_parameters(table, **options)


def with_dif():
    return MNLFA(dif={"item2": "age"}).fit(X, PEOPLE)


def sitting(**options):
    return adaptive.Test(bank(), **options)


def with_effects(*rows):
    effects = ({"kind": f"random_{kind}", "term": t, "estimate": v} for kind, t, v in rows)
    return bank(long({"kind": "mean", "term": "time"}, *effects), random="1 + time | id")


def options_bank(**columns):
    table = {"slope_0": 0.0, "slope_1": 1.0, "intercept_0": 0.0, "intercept_1": 0.5}
    return pd.DataFrame(table | columns, index=X.columns)


def study(**columns):
    table = {"replication": [0, 1] * 2, "analysis": "a", "failed": False, "correlation": 0.5}
    return pd.DataFrame(table | columns)


REFUSALS = {
    "names no covariate": lambda: fit("I(2 + 3)"),
    "formulas know": lambda: fit("I(sin(age))"),
    "whole number from": lambda: fit("poly(age, 99)"),
    "to choose the reference": lambda: fit("C(age + study)"),
    "df or knots": lambda: fit("bs(age, df=9, knots=[0])"),
    "age \\+ study": lambda: fit("(age + study"),
    "age\\*\\*x": lambda: fit("age**x"),
    "prior_variance a positive": lambda: bank(prior_variance=0),
    "levels must map": lambda: bank(levels=["A"]),
    "True or False": lambda: bank(WIDE.assign(reversed="perhaps")),
    "also in missing_values": lambda: bank(missing_values=[0]),
    "not a kind": lambda: bank(long({"kind": "slope", "item": "item1"})),
    "must not name an item": lambda: bank(long({"kind": "mean", "item": "item1"})),
    "Use MixedPCM": lambda: bank(long({"kind": "membership"})),
    "not a level": lambda: bank(long({"kind": "mean", "term": "site[C]"}), levels=SITES),
    "Name one level": lambda: bank(long({"kind": "mean", "term": "site"}), levels=SITES),
    "must be positive": lambda: bank(WIDE.assign(residual_variance=-1), item_type="normal"),
    "no known upper end": lambda: bank(item_type="count", reverse=["item1"]),
    "graded item": lambda: bank(
        pd.DataFrame({"loading": 1, "intercept_1": -1, "intercept_2": 1}, index=["q"]),
        categories=[0, 1, 2],
        item_type="graded",
    ),
    "None of the items in fixed": lambda: TwoPL(fixed=WIDE.add_prefix("old_", axis=0)).fit(X),
    "not a term of the model": lambda: TwoPL(fixed=long({"kind": "mean", "term": "age"})).fit(X),
    "No entry of factors": lambda: MNLFA(factors={"a": list(X)[:4]}).fit(X),
    "Two score columns": lambda: MNLFA(factors={"a": list(X)[:3], "a_se": list(X)[3:]}).fit(X),
    "a number for each": lambda: MultidimPCM(styles={"own": [1, 0, 1]}).fit(X),
    "at least two fitted": lambda: metrics.compare([TwoPL().fit(X)]),
    "no fit to compare": lambda: metrics.compare([TwoPL().fit(X), bank()]),
    "three people": lambda: metrics.q3(bank(), X[:2]),
    "not a covariate": lambda: metrics.wabc(with_dif(), {"height": (0, 1)}),
    "two values": lambda: metrics.wabc(with_dif(), {"age": (0, 1, 2)}),
    "finite values": lambda: metrics.information(bank(), [np.inf]),
    "no item name in common": lambda: metrics.parameter_recovery(
        bank(), TwoPL().fit(X.add_prefix("new_"))
    ),
    "df must be positive": lambda: metrics.pool([1.0, 2.0], [1.0, 1.0], df=0),
    "missing for everyone": lambda: metrics.reliability(bank(), X, by=np.full(len(X), np.nan)),
    "no log-likelihood": lambda: metrics.log_likelihood_scorer(bank(), X * np.nan),
    "Pass classes, not scores": lambda: metrics.assignment_accuracy(range(2000), range(2000)),
    "Nobody has both": lambda: metrics.assignment_accuracy([np.nan], [0]),
    "a score and an index": lambda: score.residual_correction([1, 2], [0, 1]),
    "does not vary": lambda: score.residual_correction([1, 2, 3], [1, 2, 3]),
    "one number for each person": lambda: score.residual_correction([1, 2, 3], [1, 2]),
    "Pass n": lambda: simulate.from_model(bank()),
    # Formulas
    "takes one covariate": lambda: fit("I(log(age, 2, 3))"),
    "not a finite number": lambda: fit("I(age * 1e999)"),
    "must lie between": lambda: fit("bs(age, knots=[99])"),
    "two reference levels": lambda: fit("C(study, ref=1) + C(study, ref=-1):age"),
    "too large to work with": lambda: MNLFA(mean="age").fit(X, PEOPLE * 1e200),
    # Answers and designs
    "names 'item1' twice. List": lambda: TwoPL(items=["item1", *ITEMS]).fit(X),
    "names 'item1' twice. Give": lambda: TwoPL(key=pd.Series(1, ["item1", *ITEMS])).fit(X),
    "Take it out of key": lambda: MNLFA(item_type="count", key={"item1": 1}).fit(X),
    "its lowest score": lambda: MNLFA(item_type="count", omitted="wrong").fit(X),
    "at least one column": lambda: from_long(X.reset_index().melt("index"), [], "variable"),
    "its shape is": lambda: TwoPL().fit(X, sample_weight=np.ones((200, 2, 2))),
    "set both to 0": lambda: TwoPL().fit(
        X, sample_weight=np.arange(200) % 2, replicate_weights=np.ones((200, 3))
    ),
    "which share their steps": lambda: PartialCredit(
        steps="kind", item_covariates=pd.DataFrame({"kind": list("aabbbb")}, ITEMS)
    ).fit(RATINGS.assign(item1=1, item2=1)),
    "more than one row": lambda: RatingScale(
        "kind", pd.DataFrame({"kind": range(7)}, ["item1", *ITEMS])
    ).fit(RATINGS),
    # Models
    "random_state": lambda: TwoPL(random_state="seed").fit(X),
    "only dif='auto' searches": lambda: MNLFA(dif=None, dif_candidates="age").fit(X, PEOPLE),
    "loadings are fixed": lambda: MNLFA(
        item_type="pcm", dif=None, loading_dif={"item1": "age"}
    ).fit(X, PEOPLE),
    "an anchor and have DIF": lambda: MNLFA(dif={"item1": "age"}, anchors=["item1"]).fit(X, PEOPLE),
    "needs partial credit": lambda: MNLFA(threshold_dif=True).fit(RATINGS, PEOPLE),
    "needs one factor, and no": lambda: MNLFA(factors=AREAS, distribution="flexible").fit(X),
    "a positive SD": lambda: TwoPL(prior={"loading": (1, -1)}).fit(X),
    "bring their own styles": lambda: MNLFA(item_type="tree", styles=["ers"]).fit(RATINGS),
    "holds 'item4'": lambda: IRTree(traits={"a": ITEMS[:3]}).fit(RATINGS),
    # Tables of parameters
    "The table of parameters has none": lambda: bank(WIDE * np.nan),
    "gives the mean.* twice": lambda: bank(long({"kind": "mean"}, {"kind": "mean"})),
    "cannot move the guessing": lambda: bank(
        long({"kind": "guessing", "item": "item1", "term": "age"})
    ),
    "needs the term '1'": lambda: bank(long({"kind": "shape", "term": "age"})),
    "a category of a shape": lambda: bank(long({"kind": "shape", "category": "bump"})),
    "gives the trait a shape": lambda: bank(long({"kind": "shape"}), distribution="normal"),
    "a term of random": lambda: with_effects(("variance", "age", 1)),
    "lacks the random_variance": lambda: with_effects(("variance", "1", 1)),
    "contradict each other": lambda: with_effects(
        ("variance", "1", 1), ("variance", "time", 1), ("covariance", "1,time", 2)
    ),
    "a loading for an option": lambda: bank(
        long({"kind": "loading", "item": "item1", "category": 1}), item_type="binary"
    ),
    "one of its options": lambda: NominalResponse(fixed=options_bank(slope_7=1.0)).fit(X),
    "reverse must treat": lambda: TwoPL(fixed=TwoPL().fit(X), reverse=["item1"]).fit(X),
    "covariates' means": lambda: bank(
        long({"kind": "mean", "term": "age"}), missing_covariates="impute"
    ),
    # Adaptive tests
    "content must map": lambda: sitting(content=["a"], limits={"a": 1}),
    "target_se must be": lambda: sitting(target_se=0),
    "cut must be": lambda: sitting(cut="high"),
    "max_exposure must be": lambda: adaptive.simulate(bank(), [0.0], max_exposure=20),
    "content does nothing": lambda: sitting(content=AREAS),
    "in several areas": lambda: sitting(content=AREAS | {"c": ITEMS[:1]}, limits={"a": 1}),
    "shares must give each": lambda: sitting(content=AREAS, shares={"a": 1, "b": -1}),
    "must be one value": lambda: sitting().answer("item1", [0, 1]),
    "theta is empty": lambda: adaptive.short_form(bank(), 2, []),
    "one true value": lambda: adaptive.simulate(bank(), np.zeros((5, 2))),
    "the model has none": lambda: adaptive.simulate(bank(), SAMPLE.theta, covariates=PEOPLE),
    # Results
    "must be a latentscore estimator": lambda: metrics.information(WIDE),
    "a level of group": lambda: metrics.mantel_haenszel(X, PEOPLE["study"], reference="C"),
    "one value for each person, or name": lambda: metrics.mantel_haenszel(X, PEOPLE),
    "who answered the same two items": lambda: metrics.overall_fit(bank(), X[:3]),
    "given without X": lambda: fit("age").score(covariates=PEOPLE),
    "map each name to one value": lambda: fit("age").item_parameters(40),
    "an answer and a positive weight": lambda: metrics.item_fit(bank(), X * np.nan),
    "different quantities": lambda: metrics.pool(X[ITEMS[:2]], X[ITEMS[2:4]]),
    "with a row for each draw": lambda: metrics.pool(["a", "b"], [1.0, 1.0]),
    "at least two levels": lambda: metrics.eta_squared(study()),
    "strictly between": lambda: metrics.eta_squared(
        study(n=[5, 5, 9, 9], correlation=1.0), factors="n"
    ),
    "correlation must be a number": lambda: simulate.questionnaire(correlation=1),
    "slope must be a number": lambda: simulate.repeated_measures(slope="steep"),
    "conditions must map": lambda: simulate.run_study([5], dict, {"a": dict}),
    # Figures
    "at least two classes": lambda: plot.impact(fit("age"), "age", kind="class"),
    "at least two dimensions": lambda: plot.impact(fit("age"), "age", kind="correlation"),
    "values must hold numbers": lambda: plot.impact(fit("age"), "age", values=[np.nan]),
    "did not choose its number": lambda: plot.parallel_analysis(bank()),
    "what linking.link": lambda: plot.drift(bank()),
    "Nobody has a finite score": lambda: plot.person_item_map(bank(), X * np.nan),
}


@pytest.mark.parametrize("message", REFUSALS)
def test_refusal(message):
    with pytest.raises(InputError, match=message):
        REFUSALS[message]()


def test_a_dask_frame_needs_a_client():
    dd = pytest.importorskip("dask.dataframe")
    with pytest.raises(InputError, match="The data are a dask DataFrame, but no dask client"):
        TwoPL().fit(dd.from_pandas(X, npartitions=1))


def test_attributes_that_a_model_lacks():
    assert not hasattr(bank(), "loglik_")
    assert not hasattr(fit("age"), "dif_search_")
    assert not hasattr(TwoPL().fit(X.to_numpy()), "feature_names_in_")
