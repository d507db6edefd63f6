"""A case for each public name."""

import inspect
from functools import cached_property

import numpy as np
from matplotlib.figure import Figure
from sklearn.base import clone

import latentscore
from benchmarks.adapters import ours
from benchmarks.growth import growth_model
from latentscore import adaptive, linking, metrics, plot, score, simulate

THETA = np.linspace(-4, 4, 81)


class Subject:
    """A job, its fitted model, and inputs for other calls, each made when first needed."""

    def __init__(self, job, folder, n_jobs):
        self.job, self.n_jobs, self.path = job, n_jobs, folder / "model.json"
        self.X, self.covariates, self.n = job.X, job.covariates, len(job.X)
        self.data = {"X": job.X, "covariates": job.covariates}
        self.weighted = self.data | {"sample_weight": job.weights}

    def fit(self):
        return ours.fit(self.job, n_jobs=self.n_jobs)

    @cached_property
    def model(self):
        return self.fit()

    @cached_property
    def scores(self):
        return self.model.score()

    @cached_property
    def bank(self):
        return self.model.parameters()

    @cached_property
    def saved(self):
        self.model.save(self.path)
        return self.path

    @cached_property
    def long(self):
        return self.X.rename_axis("person").reset_index().melt("person", None, "item", "answer")

    @cached_property
    def draws(self):
        return np.random.default_rng(0).lognormal(size=(2, 10, self.n))

    @cached_property
    def one_trait(self):
        return latentscore.GradedResponse(n_jobs=self.n_jobs).fit(self.X)

    @cached_property
    def growth(self):
        sample = simulate.repeated_measures(self.n // 4, random_state=0)
        return growth_model(n_jobs=self.n_jobs).fit(sample.X, sample.covariates)

    @cached_property
    def options(self):
        """The answers as an exam, whose right option is the highest."""
        return self.X, self.X.max()

    @cached_property
    def explored(self):
        return latentscore.ExploratoryFactors(n_jobs=self.n_jobs).fit(self.X)

    @cached_property
    def facets(self):
        facts = {"item": list(self.X), "kind": ["ab"[j % 2] for j in range(self.X.shape[1])]}
        return latentscore.RatingScale(difficulty="kind", item_covariates=facts).fit(self.X)

    @cached_property
    def study(self):
        return self.run_study()

    def run_study(self):
        return simulate.run_study(
            {"n_items": [6, 12], "impact": ["small", "large"]},
            simulate.pooled_studies,
            {"sum": lambda sample: metrics.recovery(sample.theta, sample.X.sum(axis=1))},
            n_replications=max(self.n // 1000, 2),
            n_jobs=1,
            progress=False,
        )


def _of_answers(function, **options):
    return lambda s: function(s.model, **s.data, **options)


def _of_weighted(function):
    return lambda s: function(s.model, **s.weighted)


def _drawn(function, arguments=lambda s: [s.model]):
    return lambda s: function(*arguments(s), ax=Figure().add_subplot())


ANY_MODEL = {
    "fit": Subject.fit,
    "fit with standard errors": lambda s: s.fit().parameters(),
    "score": lambda s: s.model.score(**s.data),
    "transform": lambda s: s.model.transform(**s.data),
    "score_samples": lambda s: s.model.score_samples(**s.data),
    "parameters": lambda s: s.model.parameters(),
    "item_parameters": lambda s: s.model.item_parameters(),
    "summary": lambda s: str(s.model.summary()),
    "save": lambda s: s.model.save(s.path),
    "load": lambda s: latentscore.load(s.saved),
    "from_parameters": lambda s: type(s.model).from_parameters(s.bank, **s.job.options),
    "get_feature_names_out": lambda s: s.model.get_feature_names_out(),
    "score.eap": _of_answers(score.eap),
    "score.map": _of_answers(score.map),
    "score.wle": _of_answers(score.wle),
    "score.ml": _of_answers(score.ml),
    "score.plausible_values": _of_answers(score.plausible_values, random_state=0),
    "score.sum_score_table": lambda s: score.sum_score_table(s.model),
    "score.rescale": lambda s: score.rescale(s.model, s.scores),
    "adaptive.short_form": lambda s: adaptive.short_form(s.model, 3),
    "metrics.information": lambda s: metrics.information(s.model, THETA),
    "metrics.reliability": _of_weighted(metrics.reliability),
    "metrics.item_fit": _of_weighted(metrics.item_fit),
    "metrics.s_x2": _of_weighted(metrics.s_x2),
    "metrics.overall_fit": _of_weighted(metrics.overall_fit),
    "metrics.q3": _of_weighted(metrics.q3),
    "metrics.person_fit": _of_answers(metrics.person_fit),
    "metrics.log_likelihood_scorer": _of_weighted(metrics.log_likelihood_scorer),
    "metrics.compare": lambda s: metrics.compare(s.model, s.model),
    "metrics.matched_parameters": lambda s: metrics.matched_parameters(s.model, s.model),
    "metrics.parameter_recovery": lambda s: metrics.parameter_recovery(s.model, s.model),
    "simulate.from_model": lambda s: simulate.from_model(s.model, s.n, s.covariates),
    "plot.category_curves": _drawn(plot.category_curves, lambda s: [s.model, s.X.columns[0]]),
    "plot.item_curves": _drawn(plot.item_curves),
    "plot.item_panels": lambda s: plot.item_panels(s.model, items=list(s.X.columns[:6])),
    "plot.trait_shape": _drawn(plot.trait_shape),
    "plot.information": _drawn(plot.information),
    "plot.standard_error": _drawn(plot.standard_error),
    "plot.person_item_map": _drawn(plot.person_item_map),
}
WITH_COVARIATES = {
    "metrics.dif_tests": lambda s: metrics.dif_tests(s.model),
    "metrics.dif_score_shift": _of_answers(metrics.dif_score_shift),
    "metrics.wabc": lambda s: metrics.wabc(s.model),
    "metrics.dif_summary": lambda s: metrics.dif_summary(s.model),
    "metrics.group_means": lambda s: metrics.group_means(s.model, np.arange(s.n) % 4),
    "plot.expected_total": _drawn(
        plot.expected_total, lambda s: [s.model, s.covariates.columns[0]]
    ),
    "plot.dif_effects": _drawn(plot.dif_effects),
    "plot.impact": _drawn(plot.impact, lambda s: [s.model, s.covariates.columns[0]]),
}
WITH_CLASSES = {
    "metrics.class_quality": _of_weighted(metrics.class_quality),
    "metrics.assignment_accuracy": lambda s: metrics.assignment_accuracy(*[s.scores["class"]] * 2),
    "plot.class_profiles": _drawn(plot.class_profiles),
}
# These do the same work whatever the model, so one kind of job is enough.
MODEL_FREE = {
    "fit_transform": lambda s: clone(s.model).fit_transform(**s.data),
    "to_wide": lambda s: latentscore.to_wide(s.long),
    "from_long": lambda s: latentscore.from_long(s.long),
    "metrics.alpha": lambda s: metrics.alpha(s.X),
    "metrics.item_analysis": lambda s: metrics.item_analysis(*s.options),
    "metrics.parallel_analysis": lambda s: metrics.parallel_analysis(s.X),
    "plot.parallel_analysis": _drawn(plot.parallel_analysis, lambda s: [s.explored]),
    "plot.loadings": _drawn(plot.loadings, lambda s: [s.explored]),
    "factors": lambda s: s.explored.factors(),
    "simulate.questionnaire": lambda s: simulate.questionnaire(s.n),
    "metrics.distractors": lambda s: metrics.distractors(*s.options),
    "metrics.mantel_haenszel": lambda s: metrics.mantel_haenszel(s.X, np.arange(s.n) % 2),
    "difficulty_effects": lambda s: s.facets.difficulty_effects(),
    "step_parameters": lambda s: s.facets.step_parameters(),
    "metrics.facet_measures": lambda s: metrics.facet_measures(s.facets),
    "metrics.separation": lambda s: metrics.separation(s.facets),
    "metrics.thurstonian_thresholds": lambda s: metrics.thurstonian_thresholds(s.facets),
    "plot.facet_map": _drawn(plot.facet_map, lambda s: [s.facets]),
    "score.proportion": lambda s: score.proportion(s.X),
    "score.ers_index": lambda s: score.ers_index(s.X),
    "score.residual_correction": lambda s: score.residual_correction(
        s.scores["theta"], s.scores["ers"]
    ),
    "metrics.recovery": lambda s: metrics.recovery(s.scores["theta"], s.scores["ers"]),
    "metrics.pool": lambda s: metrics.pool(*s.draws),
    "metrics.survey_estimate": lambda s: metrics.survey_estimate(
        np.sin(np.arange(5 * s.n)).reshape(-1, 5), cluster=np.arange(s.n) % 40
    ),
    "metrics.summarize_study": lambda s: metrics.summarize_study(s.study),
    "metrics.eta_squared": lambda s: metrics.eta_squared(s.study),
    "simulate.pooled_studies": lambda s: simulate.pooled_studies(s.n),
    "simulate.response_styles": lambda s: simulate.response_styles(s.n),
    "simulate.SimulatedSample": lambda s: simulate.response_styles(s.n).model,
    "simulate.repeated_measures": lambda s: simulate.repeated_measures(s.n),
    "random_effects": lambda s: s.growth.random_effects(),
    "score.change": lambda s: score.change(s.growth, "time", 0, 3),
    "metrics.intraclass_correlation": lambda s: metrics.intraclass_correlation(s.growth),
    "plot.trajectories": _drawn(plot.trajectories, lambda s: [s.growth, "time"]),
    "linking.link": lambda s: linking.link(s.one_trait, s.one_trait),
    "linking.Link": lambda s: linking.link(s.one_trait, s.one_trait).model,
    "linking.equate": lambda s: linking.equate(s.one_trait, s.X.columns[:3], s.X.columns[3:]),
    "adaptive.Test": lambda s: adaptive.Test(s.one_trait).next_item(),
    "adaptive.simulate": lambda s: adaptive.simulate(s.one_trait, np.zeros(s.n), max_items=3),
    "metrics.classification_accuracy": lambda s: metrics.classification_accuracy(s.one_trait, 0),
    "simulate.run_study": Subject.run_study,
    "plot.score_comparison": _drawn(plot.score_comparison, lambda s: [s.scores] * 2),
    "plot.study_results": _drawn(plot.study_results, lambda s: [s.study, "n_items"]),
}
CALLS = ANY_MODEL | WITH_COVARIATES | WITH_CLASSES | MODEL_FREE


def calls_for(job):
    return (
        ANY_MODEL
        | (WITH_COVARIATES if job.covariates is not None else {})
        | {"mixed": WITH_CLASSES, "styles": MODEL_FREE}.get(job.model, {})
    )


def without_a_case():
    """The public functions, and the estimators' own methods, that no case times."""
    names = set()
    for name in set(latentscore.__all__) - {"exceptions"}:
        member = getattr(latentscore, name)
        if inspect.ismodule(member):
            names |= {f"{name}.{inner}" for inner in member.__all__}
        elif inspect.isclass(member):
            names |= {
                method
                for method, function in inspect.getmembers(member, inspect.isroutine)
                if not method.startswith("_") and function.__module__.startswith("latentscore")
            }
        else:
            names.add(name)
    return sorted(names - set(CALLS))
