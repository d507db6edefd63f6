"""The steps of every fit, from a specification and the user's data to a calibration."""

import math
from dataclasses import replace
from functools import partial

from latentscore.data import Schema
from latentscore.data.item_design import scattering_units
from latentscore.engine.backends.datasets import Dataset, UserData
from latentscore.engine.backends.reading import encode, learn
from latentscore.engine.backends.runner import Runner
from latentscore.engine.backends.threads import serial_blas
from latentscore.fit.anchors.held import check_anchors
from latentscore.fit.anchors.lent import lent_by
from latentscore.fit.diagnosis.finished import diagnose
from latentscore.fit.diagnosis.left_out import columns_left_out, rows_left_out
from latentscore.fit.identification import Overlap, identified
from latentscore.fit.identification.bifactor import with_bifactor_rules
from latentscore.fit.identification.groups import check_groups
from latentscore.fit.identification.rank import check_structure
from latentscore.fit.job import Controls, Fit, Job, optimum_of
from latentscore.fit.priors import with_needed_priors, with_provisional_priors, with_stated_priors
from latentscore.fit.problem import Settings
from latentscore.fit.progress import Progress
from latentscore.fit.search import search
from latentscore.fit.special.classes import fit_classes
from latentscore.fit.special.counts import with_dispersions, without_needless_dispersions
from latentscore.fit.special.exploratory import Exploration
from latentscore.fit.special.facets import facets_of, shared_marks_report, with_facets
from latentscore.fit.starts import with_starting_values
from latentscore.inference.doubts import Doubts
from latentscore.inference.rotation import as_reported
from latentscore.inference.sampling import Sampling
from latentscore.inference.scale import normalise
from latentscore.io import banks
from latentscore.model import Model
from latentscore.model.building import build
from latentscore.model.equal_items import with_shared_categories
from latentscore.model.shared_steps import Facets, with_shared_scales
from latentscore.model.spec import ModelSpec, is_auto
from latentscore.model.trees import with_reachable_categories
from latentscore.results.calibration import Calibration, FitStatistics, Training


def read_for(spec: ModelSpec, data: UserData, controls: Controls) -> tuple[Schema, Dataset]:
    return learn(data, replace(spec.reading(), weight_type=controls.weight_type))


def calibrate(spec: ModelSpec, data: UserData, controls: Controls) -> Calibration:
    learned, dataset = read_for(spec, data, controls)
    exploration = Exploration.of(spec, learned, dataset, controls) if spec.n_factors else None
    spec = exploration.spec if exploration else spec
    facets = facets_of(spec, learned)
    schema, model = _specified(spec, learned, facets)
    if schema is not learned:
        dataset = encode(data, schema)
    if not exploration:  # which has made its own check
        model = with_bifactor_rules(model)
        check_structure(model)
    frequency = controls.weight_type == "frequency"
    runner = dataset.runner(model, frequency, controls.n_jobs)
    with serial_blas(), Progress(controls.label) as progress:
        check_groups(model, schema, runner)
        model = model if facets is None else with_facets(model, spec, schema, facets, runner)
        overlap = Overlap(runner, len(model.items))
        model, reports = identified(model, schema, runner, overlap)
        settings = Settings(controls.tol, controls.max_iter, progress, is_auto(spec.prior))
        errors, n_clusters = _errors(data, dataset, runner)
        robust = errors != "information"

        def rows_for(wider: Schema) -> tuple[Dataset, Runner, Overlap]:
            own = (recoded := encode(data, wider)).runner(model, frequency, controls.n_jobs)
            return recoded, own, Overlap(own, len(model.items))

        job = Job(
            spec, schema, dataset, runner, overlap, settings, robust, rows_for, errors == "strata"
        )
        model = with_stated_priors(with_starting_values(model, runner), spec)
        model = exploration.started(model, runner) if exploration else model
        model = with_provisional_priors(model, job)
        if spec.n_classes and model.table.n_free:
            fit = fit_classes(job, model, controls.random_state)
        else:
            fit = without_needless_dispersions(search(job, with_dispersions(job, model)), model)
        reports |= rows_left_out(data, job) | banks.bank_population(spec.fixed, model)
        reports |= columns_left_out(data, job) | (facets.reports if facets else {})
        fit = with_needed_priors(fit._replace(reports=reports | fit.reports))
        fit = exploration.finished(fit) if exploration else fit
        calibration = _calibration(fit, facets, errors, n_clusters)
        diagnose(calibration, fit.solution)
    if spec.fixed is not None:
        check_anchors(calibration, spec.fixed, controls)
    return calibration


def _specified(spec: ModelSpec, schema: Schema, facets: Facets | None) -> tuple[Schema, Model]:
    """The model, and the data's coding on the terms of its shared and known parameters."""
    if spec.equal:
        schema = with_shared_categories(spec, schema)
    bank = None if spec.fixed is None else banks.as_bank(spec, schema)
    if bank is not None:
        schema = banks.with_bank_categories(schema, bank, is_complete=False)
    schema = with_reachable_categories(spec, schema)
    if facets is not None:
        schema = with_shared_scales(schema, facets, spec.categories)
    model = build(spec, schema)
    return (schema, model) if bank is None else banks.with_fixed(model, schema, bank)


def _errors(data: UserData, dataset: Dataset, runner: Runner) -> tuple[str, int]:
    """Their kind, and the number of clusters that would leave them as many degrees of freedom."""
    if data.strata is not None or data.replicate_weights is not None:
        kind, df = "replicates" if data.strata is None else "strata", Sampling.of(runner).df
        return kind, int(df) + 1 if df < math.inf else 0
    if dataset.clustered:
        return "cluster", runner.n_clusters
    return "sandwich" if dataset.weighted and not runner.frequency_weights else "information", 0


def _calibration(fit: Fit, facets: Facets | None, errors: str, n_clusters: int) -> Calibration:
    (spec, schema, dataset, runner, *_), solution, reports, _ = fit
    problem, factor = solution.problem, runner.weight_factor
    if spec.n_factors:  # the rotation has set the scale, and the signs
        scaled = as_reported(solution.model, runner)
    else:
        scaled = normalise(solution.model, problem.rescaling, spec.scale, schema.design, runner)
    doubts = Doubts() if spec.fixed is None else Doubts(lent_by(spec.fixed, solution.model, schema))
    if facets is not None:
        units = partial(scattering_units, facets.covariates, facets.difficulty)
        doubts = doubts._replace(units=units)
    reports = reports | shared_marks_report(schema, reports, solution)
    optimum = optimum_of(solution, scaled)._replace(doubts=doubts)
    statistics = FitStatistics(
        loglik=solution.loglik / factor,
        loglik_error=solution.error / factor,
        n=runner.n,
        weight_factor=factor,
        n_params=solution.model.table.n_free,
        n_iter=solution.n_iter,
        converged=solution.converged,
        errors=errors,
        n_clusters=n_clusters,
    )
    return Calibration(
        schema,
        replace(scaled.model, priors=()),
        scaled.population,
        spec.scale,
        statistics,
        Training(dataset, runner.frequency_weights, optimum),
        reports,
        n_jobs=runner.n_jobs,
    )
