"""A case for each public name that takes a model or answers.

A case checks its result against the truth or a second route, and returns what must be the same
for every form of the model.
"""

from functools import partial
from itertools import combinations

import numpy as np
import pandas as pd
from every_pair.subjects import ITEMS, KEY, N, long_table, people
from matplotlib.figure import Figure
from numpy.testing import assert_allclose
from pytest import approx
from sklearn.base import clone

import latentscore as ls
from latentscore import adaptive, linking, metrics, plot, score, simulate

CALLS = {}
THETA = [-1.0, 0.0, 1.0]


def case(name):
    return partial(CALLS.__setitem__, name)


def finite(result):
    values = pd.DataFrame(result).select_dtypes("number").to_numpy(float)
    assert values.size and np.isfinite(values).all()
    return result


def between(low, values, high):
    values = np.asarray(values, float)
    assert values.size and ((low <= values) & (values <= high)).all(), values


def with_errors(s):
    return [name + end for name in s.dimensions for end in ("", "_se")]


def are_standard(z):
    assert (np.mean(z), np.std(z)) == approx((0, 1), abs=0.25)


def weights(s):
    return np.asarray(s.design.get("sample_weight", np.ones(N)))


def true_theta(s):
    return pd.DataFrame(s.truth.theta).iloc[:, 0]


def at_site_b(s):
    return None if s.covariates is None else {"site": "B", "age": 50}


# Estimators' methods


@case("score")
def _(s):
    scores, first = finite(s.scores), s.dimensions[0]
    assert list(scores)[: 2 * len(s.dimensions)] == with_errors(s)
    assert scores.index.equals(people().index)
    are_standard((true_theta(s) - scores[first]) / scores[first + "_se"])
    return scores


@case("transform")
def _(s):
    assert_allclose(s.model.transform(**s.data), s.scores[s.dimensions])


@case("fit_transform")
def _(s):
    scores = clone(s.model).fit_transform(**s.data, **s.design)
    assert_allclose(scores, s.scores[s.dimensions], atol=1e-4)


@case("score_samples")
def _(s):
    each = s.model.score_samples(**s.data)
    if hasattr(s.model, "loglik_"):
        assert weights(s) @ each == approx(s.model.loglik_, abs=0.1)
    return each


@case("get_feature_names_out")
def _(s):
    assert s.dimensions == list(s.model.latent_cov_) == list(s.model.loadings_)
    between(-1, s.model.loadings_, 1)
    return s.model.latent_cov_, s.model.loadings_


@case("parameters")
def _(s):
    table = s.model.parameters()
    known = table.dropna(subset="se")
    assert (known.eval("ci_low <= estimate <= ci_high")).all()
    assert len(known) >= getattr(s.model, "n_params_", 0) - 4
    return table


@case("item_parameters")
def _(s):
    table = s.model.item_parameters(at_site_b(s))
    assert set(table.index) == set(ITEMS)
    if "difficulty" in table:
        between(-4, table["difficulty"].dropna(), 4)
    return table


@case("summary")
def _(s):
    summary = s.model.summary()
    for text in (repr(summary), summary._repr_html_()):
        assert s.model.__class__.__name__ in text and "nan" not in text.split()


@case("random_effects")
def _(s):
    effects = s.model.random_effects(**s.data)
    assert effects["intercept"].corr(true_theta(s).groupby(people()["school"]).mean()) > 0.6
    return effects


@case("factors")
def _(s):
    factors = s.model.factors()
    assert sorted(factors.values()) == [ITEMS[:5], ITEMS[5:]]


@case("difficulty_effects")
def _(s):
    table, items = s.model.difficulty_effects(), s.model.item_parameters()["difficulty"]
    assert_allclose(table["estimate"], [items["q1"], *(items[["q2", "q3"]] - items["q1"])])
    return table


@case("step_parameters")
def _(s):
    table, first = s.model.step_parameters(), s.model.item_parameters().iloc[0]
    assert table["estimate"].iloc[0] == approx(first["threshold_1"] - first["difficulty"])
    return table


# score


@case("score.eap")
def _(s):
    assert_allclose(score.eap(s.model, **s.data), s.scores)
    return finite(score.eap(s.model, **s.data, impact=False))


def near_the_eap(method, s):
    scores, first = getattr(score, method)(s.model, **s.data), s.dimensions[0]
    assert list(scores) == list(s.scores) and scores.index.equals(s.scores.index)
    assert scores[first].corr(s.scores[first], method="spearman") > 0.8
    assert (scores[first + "_se"] > 0).all()
    return scores


CALLS |= {f"score.{method}": partial(near_the_eap, method) for method in ("map", "wle", "ml")}


@case("score.plausible_values")
def _(s):
    draws = finite(score.plausible_values(s.model, **s.data, n_draws=2, random_state=0))
    first = s.dimensions[0]
    are_standard((draws[first + "_pv2"] - s.scores[first]) / s.scores[first + "_se"])


@case("score.rescale")
def _(s):
    scores = score.rescale(s.model, s.scores)
    for name in s.dimensions:
        mean = np.average(scores[name], weights=weights(s))
        spread = np.average(
            (scores[name] - 50) ** 2 + scores[name + "_se"] ** 2, weights=weights(s)
        )
        assert (mean, spread**0.5) == approx((50, 10), abs=0.5)
    return scores


@case("score.sum_score_table")
def _(s):
    table, first = finite(score.sum_score_table(s.model)), s.dimensions[0]
    assert list(table) == [*with_errors(s), "probability", "percentile"]
    assert table["probability"].sum() == approx(1, abs=1e-3)
    assert table["probability"] @ table[first] == approx(s.scores[first].mean(), abs=0.06)
    return table, score.sum_score_table(s.model, at_site_b(s), items=ITEMS[:4])


@case("score.change")
def _(s):
    change = score.change(s.model, "time", 0, 3, **s.data)
    means = s.scores.iloc[:, 0].groupby([people()["time"], people()["school"]]).mean()
    assert_allclose(change["change"], means[3] - means[0], atol=1e-6)
    return change


# metrics


@case("metrics.information")
def _(s):
    table = finite(metrics.information(s.model, THETA, at_site_b(s)))
    assert list(table) == ITEMS
    between(0, table, 50)
    return table


@case("metrics.reliability")
def _(s):
    table = metrics.reliability(s.model, **s.weighted)
    assert list(table.index) == s.dimensions
    assert_allclose(table["marginal"], table["empirical"], atol=0.1)
    return table, metrics.reliability(s.model, **s.weighted, items=ITEMS[:6], by=people()["site"])


@case("metrics.item_fit")
def _(s):
    table = finite(metrics.item_fit(s.model, **s.clustered))
    assert table["n"].tolist() == s.truth.X.count().tolist()
    between(0.7, table[["infit", "outfit"]], 1.4)
    between(1e-4, table["p_value"], 1)
    return table


@case("metrics.s_x2")
def _(s):
    X, others = s.truth.X.dropna(), s.clustered | {"X": None}
    others = {name: table.loc[X.index] for name, table in others.items() if table is not None}
    table = metrics.s_x2(s.model, X, **others)
    between(1e-4, table["p_value"], 1)
    return table


@case("metrics.overall_fit")
def _(s):
    fit = metrics.overall_fit(s.model, **s.clustered)
    assert fit["p_value"] > 1e-4 and fit["srmsr"] < 0.07 and fit["cfi"] > 0.95
    return fit["srmsr"]


@case("metrics.person_fit")
def _(s):
    table = metrics.person_fit(s.model, **s.data, method="map")
    assert table["n_items"].tolist() == s.truth.X.count(axis=1).tolist()
    between(0.01, (table["p_value"] < 0.05).mean(), 0.09)
    return table


@case("metrics.q3")
def _(s):
    table = metrics.q3(s.model, **s.weighted).sort_index()
    between(-0.6, table["q3_adjusted"], 0.3)  # a small group's factor pulls its pairs far down
    assert np.average(table["q3_adjusted"], weights=table["n"]) == approx(0, abs=1e-9)
    assert np.ptp(table["q3"] - table["q3_adjusted"]) == approx(0, abs=1e-9)
    return table


@case("metrics.log_likelihood_scorer")
def _(s):
    mean = np.average(s.model.score_samples(**s.data), weights=weights(s))
    assert metrics.log_likelihood_scorer(s.model, **s.weighted) == approx(mean)


@case("metrics.compare")
def _(s):
    table = metrics.compare(s.model, s.model)
    assert_allclose(table["bic"], s.model.bic_)
    return table[["loglik", "n_params", "aic", "bic"]]


@case("metrics.matched_parameters")
def _(s):
    table = metrics.matched_parameters(s.model, s.model)
    assert set(ITEMS) <= set(table["item"])
    assert_allclose(table["true"], table["estimate"])
    return table


@case("metrics.parameter_recovery")
def _(s):
    table = metrics.parameter_recovery(s.truth.model, s.model)
    between(0, table.filter(regex="discrimination|difficulty|slope", axis=0)["mab"], 0.7)
    return table


@case("metrics.dif_tests")
def _(s):
    table = metrics.dif_tests(s.model, terms="site", items=["q2", "q4"], kind="intercept")
    between(1e-4, table.query("item == 'q4'")["p_value"], 1)
    return table


@case("metrics.wabc")
def _(s):
    table = metrics.wabc(s.model, "site")
    assert (table["wabc"] >= table["signed"].abs() - 1e-9).all()
    return table


@case("metrics.dif_summary")
def _(s):
    table = metrics.dif_summary(s.model, "site")
    assert table.loc["(total)", "site"] == approx(metrics.wabc(s.model, "site")["signed"].sum())
    return table


@case("metrics.dif_score_shift")
def _(s):
    table = finite(metrics.dif_score_shift(s.model, **s.data))
    assert_allclose(table[s.dimensions], s.scores[s.dimensions])
    for name in s.dimensions:
        shift = table[name] - table[name + "_without_dif"]
        assert_allclose(table[name + "_shift_in_se"] * s.scores[name + "_se"], shift, atol=1e-9)
    return table


@case("metrics.group_means")
def _(s):
    table, first = metrics.group_means(s.model, people()["site"]), s.dimensions[0]
    assert list(table) == with_errors(s)
    true = true_theta(s).groupby(people()["site"]).mean()
    between(-3, (table[first] - true) / table[first + "_se"], 3)
    return table


@case("metrics.omega")
def _(s):
    table = metrics.omega(s.model)
    between(0.4, table["omega"], 1)
    return table


@case("metrics.classification_accuracy")
def _(s):
    table = finite(metrics.classification_accuracy(s.model, 0))
    agree = (s.scores.iloc[:, 0] > 0) == (true_theta(s) > 0)
    assert table["accuracy"].item() == approx(agree.mean(), abs=0.06)
    return table


@case("metrics.thurstonian_thresholds")
def _(s):
    table = metrics.thurstonian_thresholds(s.model)
    assert finite(table["estimate"]).groupby(table["item"]).is_monotonic_increasing.all()
    return table


@case("metrics.facet_measures")
def _(s):
    table = metrics.facet_measures(s.model, **s.weighted)
    assert table["measure"].sum() == approx(0, abs=1e-6)
    return table


@case("metrics.separation")
def _(s):
    table = metrics.separation(s.model, **s.weighted)
    wle = metrics.reliability(s.model, **s.weighted, method="wle")["empirical"].iloc[0]
    assert table.loc["person", "reliability"] == approx(wle, abs=0.01)
    return table


@case("metrics.class_quality")
def _(s):
    table = metrics.class_quality(s.model, **s.weighted)
    assert table["share"].iloc[0] == approx(s.scores["p_class_0"].mean())
    return table


@case("metrics.intraclass_correlation")
def _(s):
    result = metrics.intraclass_correlation(s.model, at_site_b(s))
    between(0.05, result["estimate"], 0.6)
    return result


# simulate, linking and adaptive


@case("simulate.from_model")
def _(s):
    X = simulate.from_model(s.model, N, s.covariates, random_state=0).X
    between(-0.3, (X.mean() - s.truth.X.mean()) / X.std(), 0.3)
    return X


@case("linking.link")
def _(s):
    link = linking.link(s.model, s.truth.model)
    assert (link.slope, link.intercept) == approx((1, 0), abs=0.2)
    assert not link.drift["drifted"].any()
    drawn(plot.drift, link)
    if not hasattr(s.model, "random_cov_"):  # its table needs the formula
        tabled = linking.link(s.model.parameters(), s.model).model
        assert_allclose(tabled.score(s.X, s.covariates), s.scores, atol=1e-3)
    moved = link.model.score(s.X, s.covariates)["theta"]
    assert_allclose(moved, link.slope * s.scores["theta"] + link.intercept, atol=1e-3)
    return link.slope, link.intercept


@case("linking.equate")
def _(s):
    tables = []
    for method in ("true_score", "observed_score"):
        same = linking.equate(s.model, ITEMS[:3], ITEMS[:3], method)
        assert_allclose(same["equated"], same.index, atol=0.01)
        tables.append(linking.equate(s.model, ITEMS[:3], ITEMS[3:], method))
        assert finite(tables[-1]["equated"]).is_monotonic_increasing
    return tuple(tables)


@case("adaptive.short_form")
def _(s):
    def information(items):
        return metrics.information(s.model, 0.5, items=list(items)).sum().sum()

    chosen = adaptive.short_form(s.model, 3, 0.5, dimension=s.dimensions[0])
    assert information(chosen) == approx(max(map(information, combinations(ITEMS, 3))))
    return tuple(map(ITEMS.index, adaptive.short_form(s.model, 4, dimension=s.dimensions[0])))


@case("adaptive.Test")
def _(s):
    answers = s.truth.X.dropna()[:1]
    own = None if s.covariates is None else s.covariates.loc[answers.index]
    test = adaptive.Test(s.model, own, max_items=4)
    while not test.done:
        item = test.next_item()
        test.answer(item, answers[item].item())
        test = adaptive.Test.from_dict(s.model, test.to_dict())
    expected = s.model.score(answers[list(test.answers)].reindex(columns=ITEMS), own)
    assert_allclose(np.ravel(test.score())[:2], expected.iloc[0], atol=1e-3)
    return test.score()


@case("adaptive.simulate")
def _(s):
    theta = true_theta(s)
    options = {"max_items": 4, "return_answers": True, "random_state": 0}
    scores, answers = adaptive.simulate(s.model, theta, covariates=s.covariates, **options)
    assert list(scores) == [*s.scores, "n_items"]
    are_standard((theta - scores["theta"]) / scores["theta_se"])
    if not hasattr(s.model, "random_cov_"):  # a row's score would use the rest of its group
        assert_allclose(scores[list(s.scores)], s.model.score(answers, s.covariates), atol=1e-3)


# plot


def drawn(function, *arguments, **options):
    """The heights of a figure's lines."""
    ax = Figure().add_subplot()
    assert function(*arguments, **options, ax=ax) is ax
    assert ax.has_data() and (ax.get_xlabel() or ax.get_xticklabels())
    return tuple(np.asarray(line.get_xydata()) for line in ax.lines)


@case("plot.item_curves")
def _(s):
    (line, *_) = lines = drawn(plot.item_curves, s.model, "q3", theta_range=(-2, 2))
    assert (line[-1, 1] < line[0, 1]) == bool(s.truth.model.reverse)
    return lines


@case("plot.category_curves")
def _(s):
    lines = drawn(plot.category_curves, s.model, "q2", theta_range=(-2, 2))
    assert_allclose(sum(line[:, 1] for line in lines), getattr(s.model, "n_classes", 1))
    return lines


@case("plot.information")
def _(s):
    (line, *others) = drawn(plot.information, s.model, theta_range=(-2, 2))
    if not others:
        assert_allclose(line[:, 1], metrics.information(s.model, line[:, 0]).sum(axis=1))
    return line


@case("plot.standard_error")
def _(s):
    (line, *others) = drawn(plot.standard_error, s.model, theta_range=(-2, 2))
    if not others:
        assert_allclose(line[:, 1] ** -2, metrics.information(s.model, line[:, 0]).sum(axis=1))
    return line


@case("plot.expected_total")
def _(s):
    by = None if s.covariates is None else "site"
    lines = drawn(plot.expected_total, s.model, by, theta_range=(-2, 2))
    assert all(line[-1, 1] > line[0, 1] for line in lines)
    return lines


@case("plot.item_panels")
def _(s):
    (ax,) = plot.item_panels(s.model, items=["q2"], axes=[Figure().add_subplot()])
    return finite(ax.lines[0].get_xydata())


@case("plot.trait_shape")
def _(s):
    (line, *_) = drawn(plot.trait_shape, s.model, theta_range=(-8, 8))
    assert np.trapezoid(line[:, 1], line[:, 0]) == approx(1, abs=0.01)
    return line


CALLS |= {
    "plot.person_item_map": lambda s: drawn(plot.person_item_map, s.model, **s.data),
    "plot.impact": lambda s: drawn(plot.impact, s.model, "site"),
    "plot.dif_effects": lambda s: drawn(plot.dif_effects, s.model),
    "plot.loadings": lambda s: drawn(plot.loadings, s.model),
    "plot.class_profiles": lambda s: drawn(plot.class_profiles, s.model),
    "plot.facet_map": lambda s: drawn(plot.facet_map, s.model, **s.data),
    "plot.trajectories": lambda s: drawn(plot.trajectories, s.model, "time", **s.data),
}


# These take answers or scores, and do the same whatever the model.

MODEL_FREE = {}


def once(*names):
    return lambda function: MODEL_FREE.update(dict.fromkeys(names, function))


@once("from_long", "to_wide")
def _(s):
    long = long_table(s.truth.X)
    for source in (long, ls.from_long(long)):
        assert_allclose(ls.to_wide(source), s.truth.X)


@once("metrics.alpha", "metrics.item_analysis", "metrics.distractors")
def _(s):
    items, options = metrics.item_analysis(s.X), metrics.distractors(s.X, KEY)
    without = metrics.alpha(s.X, items=ITEMS[1:])
    assert items["alpha_if_dropped"].iloc[0] == approx(without)
    keyed = metrics.item_analysis(s.X, KEY)
    assert_allclose(options.query("is_key")["proportion"], keyed["mean"])
    return items, options


@once("metrics.mantel_haenszel")
def _(s):
    table = metrics.mantel_haenszel(s.X, people()["site"])
    assert table["p_value"].idxmin() == "q2"
    return table


@once("metrics.parallel_analysis", "plot.parallel_analysis")
def _(s):
    found = metrics.parallel_analysis(s.X)
    assert found == 1
    return drawn(plot.parallel_analysis, found)


@once("score.proportion", "score.ers_index", "score.residual_correction")
def _(s):
    X, share, ends = s.truth.X, score.proportion(s.X), score.ers_index(s.X)
    assert_allclose(share, (X.mean(axis=1) - 1) / 2)
    assert_allclose(ends, (X - 2).abs().mean(axis=1))
    assert score.residual_correction(s.scores, ends).corr(ends) == approx(0, abs=1e-9)


@once("metrics.recovery", "metrics.assignment_accuracy", "plot.score_comparison")
def _(s):
    theta, truth = s.scores["theta"], s.truth.theta
    assert metrics.recovery(truth, s.scores)["correlation"] == approx(theta.corr(truth))
    same = ((truth > 0) == (theta > 0)).mean()
    assert metrics.assignment_accuracy(truth > 0, theta < 0) == approx(same)
    drawn(plot.score_comparison, truth, s.scores)


@once("metrics.pool", "metrics.survey_estimate")
def _(s):
    draws = score.plausible_values(s.model, random_state=0)
    pooled = metrics.pool(draws.mean().to_numpy(), draws.sem().to_numpy())
    found = metrics.survey_estimate(draws, cluster=np.arange(N) // 2)
    assert list(found) == list(pooled)
    assert_allclose(found[["estimate", "between"]], pooled[["estimate", "between"]])
    assert_allclose(found["se"], pooled["se"], rtol=0.15)


GENERATORS = ["pooled_studies", "questionnaire", "repeated_measures", "response_styles"]


@once("simulate.SimulatedSample", *(f"simulate.{name}" for name in GENERATORS))
def _(s):
    for name in GENERATORS:
        sample = getattr(simulate, name)(200, random_state=0)
        assert isinstance(sample, simulate.SimulatedSample)
        scores = sample.model.score(sample.X, sample.covariates)
        are_standard(
            (pd.DataFrame(sample.theta).iloc[:, 0] - scores.iloc[:, 0]) / scores.iloc[:, 1]
        )


@once("simulate.run_study", "metrics.summarize_study", "metrics.eta_squared", "plot.study_results")
def _(s):
    analyses = {"sum": lambda sample: metrics.recovery(sample.theta, sample.X.sum(axis=1))}
    options = {"n_replications": 3, "n_jobs": 1, "progress": False}
    study = simulate.run_study({"n_items": [6, 24]}, simulate.pooled_studies, analyses, **options)
    assert metrics.summarize_study(study)["mean"].is_monotonic_increasing
    assert metrics.eta_squared(study).loc["n_items", "sum"] > 0.8
    drawn(plot.study_results, study, "n_items")
