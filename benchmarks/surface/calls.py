"""A case for each public name."""

import inspect
from collections import ChainMap
from functools import cached_property

import numpy as np
from matplotlib.figure import Figure
from sklearn.base import clone

import latentscore
from benchmarks.adapters import ours
from latentscore import adaptive, linking, metrics, plot, score, simulate

THETA = np.linspace(-4, 4, 81)


class Subject:
    """A job, its fitted model, and inputs for other calls, each made when first needed."""

    def __init__(self, job, folder, n_jobs):
        self.job, self.n_jobs, self.path = job, n_jobs, folder / "model.json"
        self.X, self.covariates, self.n = job.X, job.covariates, len(job.X)
        self.data = {"X": job.X, "covariates": job.covariates}
        self.weighted = self.data | {"sample_weight": job.weights}
        self._model = None
        self.first_covariates = None if job.covariates is None else job.covariates[:1]
        stated = job.options.keys() & {"random", "difficulty", "item_covariates"}
        self.beside_the_bank = {name: job.options[name] for name in stated}

    def fit(self):
        return ours.fit(self.job, n_jobs=self.n_jobs)

    def fit_with_errors(self):
        model = self.fit()
        model.parameters()
        self._model = model  # which later calls use, with its standard errors at hand
        return model

    @cached_property
    def model(self):
        return self.fit_with_errors() if self._model is None else self._model

    @cached_property
    def items(self):
        return list(self.model.item_parameters().index.unique())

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
    def link(self):
        return linking.link(self.model, self.model)

    @cached_property
    def options(self):
        """The answers as an exam, whose right option is the highest."""
        return self.X, self.X.max()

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
    "fit with standard errors": Subject.fit_with_errors,
    "score_samples": lambda s: s.model.score_samples(**s.data),
    "summary": lambda s: str(s.model.summary()),
    "save": lambda s: s.model.save(s.path),
    "score.eap": _of_answers(score.eap),
    "score.map": _of_answers(score.map),
    "score.wle": _of_answers(score.wle),
    "score.ml": _of_answers(score.ml),
    "score.plausible_values": _of_answers(score.plausible_values, random_state=0),
    "score.sum_score_table": lambda s: score.sum_score_table(s.model),
    "score.rescale": lambda s: score.rescale(s.model, s.scores),
    "adaptive.short_form": lambda s: adaptive.short_form(
        s.model, 3, dimension=s.model.get_feature_names_out()[0]
    ),
    "adaptive.simulate": lambda s: adaptive.simulate(
        s.model, np.linspace(-3, 3, s.n), covariates=s.covariates, max_items=8, random_state=0
    ),
    "linking.link": lambda s: linking.link(s.model, s.model),
    "metrics.reliability": _of_weighted(metrics.reliability),
    "metrics.omega": lambda s: metrics.omega(s.model),
    "metrics.item_fit": _of_weighted(metrics.item_fit),
    "metrics.s_x2": _of_weighted(metrics.s_x2),
    "metrics.overall_fit": _of_weighted(metrics.overall_fit),
    "metrics.q3": _of_weighted(metrics.q3),
    "metrics.person_fit": _of_answers(metrics.person_fit),
    "metrics.compare": lambda s: metrics.compare(s.model, s.model),
    "simulate.from_model": lambda s: simulate.from_model(s.model, s.n, s.covariates),
    "plot.person_item_map": _drawn(plot.person_item_map),
}
# These cost the same for any number of people, so one size is enough.
OF_THE_MODEL = {
    "parameters": lambda s: s.model.parameters(),
    "item_parameters": lambda s: s.model.item_parameters(),
    "load": lambda s: latentscore.load(s.saved),
    "from_parameters": lambda s: type(s.model).from_parameters(s.bank, **s.beside_the_bank),
    "metrics.information": lambda s: metrics.information(s.model, THETA),
    "metrics.matched_parameters": lambda s: metrics.matched_parameters(s.model, s.model),
    "metrics.parameter_recovery": lambda s: metrics.parameter_recovery(s.model, s.model),
    "metrics.classification_accuracy": lambda s: metrics.classification_accuracy(s.model, 0),
    "metrics.thurstonian_thresholds": lambda s: metrics.thurstonian_thresholds(s.model),
    "linking.Link": lambda s: s.link.model,
    "linking.equate": lambda s: linking.equate(s.model, s.items[::2], s.items[1::2]),
    "adaptive.Test": lambda s: adaptive.Test(s.model, s.first_covariates).next_item(),
    "plot.drift": _drawn(plot.drift, lambda s: [s.link]),
    "plot.category_curves": _drawn(plot.category_curves, lambda s: [s.model, s.items[0]]),
    "plot.item_curves": _drawn(plot.item_curves),
    "plot.item_panels": lambda s: plot.item_panels(
        s.model, items=s.items[:2], axes=Figure().subplots(2)
    ),
    "plot.trait_shape": _drawn(plot.trait_shape),
    "plot.information": _drawn(plot.information),
    "plot.standard_error": _drawn(plot.standard_error),
    "plot.loadings": _drawn(plot.loadings),
}
WITH_COVARIATES = {
    "metrics.dif_tests": lambda s: metrics.dif_tests(s.model),
    "metrics.dif_score_shift": _of_answers(metrics.dif_score_shift),
    "metrics.wabc": lambda s: metrics.wabc(s.model),
    "metrics.dif_summary": lambda s: metrics.dif_summary(s.model),
    "metrics.group_means": lambda s: metrics.group_means(s.model, np.arange(s.n) % 4),
    "plot.expected_total": _drawn(
        plot.expected_total, lambda s: [s.model, s.covariates.columns[-1]]
    ),
    "plot.dif_effects": _drawn(plot.dif_effects),
    "plot.impact": _drawn(plot.impact, lambda s: [s.model, s.covariates.columns[-1]]),
}
WITH_CLASSES = {
    "metrics.class_quality": _of_weighted(metrics.class_quality),
    "metrics.assignment_accuracy": lambda s: metrics.assignment_accuracy(*[s.scores["class"]] * 2),
    "plot.class_profiles": _drawn(plot.class_profiles),
}
WITH_FACETS = {
    "difficulty_effects": lambda s: s.model.difficulty_effects(),
    "step_parameters": lambda s: s.model.step_parameters(),
    "metrics.facet_measures": lambda s: metrics.facet_measures(s.model),
    "metrics.separation": lambda s: metrics.separation(s.model),
    "plot.facet_map": _drawn(plot.facet_map),
}
WITH_RANDOM_EFFECTS = {
    "random_effects": lambda s: s.model.random_effects(),
    "score.change": lambda s: score.change(s.model, "time", 0, 3),
    "metrics.intraclass_correlation": lambda s: metrics.intraclass_correlation(s.model),
    "plot.trajectories": _drawn(plot.trajectories, lambda s: [s.model, "time"]),
}
EXPLORATORY = {
    "factors": lambda s: s.model.factors(),
    "metrics.parallel_analysis": lambda s: metrics.parallel_analysis(s.X),
    "plot.parallel_analysis": _drawn(plot.parallel_analysis),
}
# These do the same work whatever the model, so one kind of job is enough.
MODEL_FREE = {
    "fit_transform": lambda s: clone(s.model).fit_transform(**s.data),
    "transform": lambda s: s.model.transform(**s.data),
    "score": lambda s: s.model.score(**s.data),
    "get_feature_names_out": lambda s: s.model.get_feature_names_out(),
    "to_wide": lambda s: latentscore.to_wide(s.long),
    "from_long": lambda s: latentscore.from_long(s.long),
    "metrics.log_likelihood_scorer": _of_weighted(metrics.log_likelihood_scorer),
    "metrics.alpha": lambda s: metrics.alpha(s.X),
    "metrics.item_analysis": lambda s: metrics.item_analysis(*s.options),
    "metrics.distractors": lambda s: metrics.distractors(*s.options),
    "metrics.mantel_haenszel": lambda s: metrics.mantel_haenszel(s.X, np.arange(s.n) % 2),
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
    "simulate.questionnaire": lambda s: simulate.questionnaire(s.n),
    "simulate.pooled_studies": lambda s: simulate.pooled_studies(s.n),
    "simulate.response_styles": lambda s: simulate.response_styles(s.n),
    "simulate.SimulatedSample": lambda s: simulate.response_styles(s.n).model,
    "simulate.repeated_measures": lambda s: simulate.repeated_measures(s.n),
    "simulate.run_study": Subject.run_study,
    "plot.score_comparison": _drawn(plot.score_comparison, lambda s: [s.scores] * 2),
    "plot.study_results": _drawn(plot.study_results, lambda s: [s.study, "n_items"]),
}
_BY_WORKLOAD = {
    "mixed": WITH_CLASSES,
    "rating": WITH_FACETS,
    "growth": WITH_RANDOM_EFFECTS,
    "exploratory": EXPLORATORY,
    "styles": MODEL_FREE,
}
CALLS = dict(ChainMap(*_BY_WORKLOAD.values(), WITH_COVARIATES, OF_THE_MODEL, ANY_MODEL))


def calls_for(workload, job, size):
    """The cases for a job, of which its model may refuse some."""
    cases = ANY_MODEL | _BY_WORKLOAD.get(workload, {})
    cases |= WITH_COVARIATES if job.covariates is not None else {}
    return cases | OF_THE_MODEL if size in ("usual", "") else cases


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
