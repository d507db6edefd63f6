"""Groups' means on the trait, with standard errors that are fit for a paper."""

from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from latentscore.data import Design
from latentscore.data.formula.covariates import Covariate
from latentscore.data.formula.expressions import Node
from latentscore.data.limits import MAX_LEVELS, check_limit
from latentscore.engine.backends.datasets import Dataset, InMemory
from latentscore.engine.backends.runner import Runner
from latentscore.engine.blocks import Block
from latentscore.exceptions import InputError
from latentscore.fit.identification import Overlap
from latentscore.fit.job import optimum_of
from latentscore.fit.problem import Settings
from latentscore.fit.refits.climb import climbed_again, refitting
from latentscore.fit.search.columns import Indicators
from latentscore.fit.search.shrinkage import unshrunk
from latentscore.inference.covariance import Uncertainty, scaled_uncertainty
from latentscore.inference.scale import Optimum, normalise
from latentscore.metrics.groups.labels import group_index, group_labels
from latentscore.metrics.respondents import Respondents
from latentscore.model import Kind, Model, Row
from latentscore.model.bifactor import general_factor, groups_mimic_general
from latentscore.model.spec import ScaleRule
from latentscore.results.calibration import Calibration, calibration_of


class _Groups(NamedTuple):
    labels: pd.Index
    dataset: Dataset
    design: Design
    indicators: Indicators


class _Fit(NamedTuple):
    optimum: Optimum
    scaled: Model
    rule: ScaleRule
    origin: np.ndarray | float = 0.0  # of the scores' scale, on that of `scaled`
    unit: np.ndarray | float = 1.0


def group_means(model: Any, by: Any) -> pd.DataFrame:
    """Each group's mean on the trait, with its standard error.

    Averages of scores are drawn towards the overall mean, and their usual errors are too small.
    These are estimates of the means themselves: the model is fitted again with a free mean for
    each group, the same DIF and no shrinkage. The errors allow for the survey's design, for the
    item parameters, for a link and, after a DIF search, for doubt about the anchors. A group that
    lies within one cluster has none.

    Parameters
    ----------
    model : fitted estimator
    by : str, list of str, array-like or DataFrame
        The name of a covariate, or each fitted person's group, which need not be in the model.
        Several names or columns, such as ``["study", "time"]``, give each combination a row.

    Returns
    -------
    DataFrame
        A row for each group, with the columns of `score`, on the scale of the scores. Testlets
        that hold all items have no means of their own, and are NaN.

    Examples
    --------
    >>> from latentscore import MNLFA, metrics, simulate
    >>> sample = simulate.pooled_studies(n=2000, random_state=0)
    >>> means = metrics.group_means(MNLFA().fit(sample.X, sample.covariates), "study")
    >>> means.index.tolist(), list(means.columns)
    ([-1.0, 1.0], ['theta', 'theta_se'])
    """
    calibration = calibration_of(model)
    training = calibration.fitted_people("Fit it to the data to estimate groups' means.")
    if calibration.model.n_classes > 1:
        raise InputError(
            "With latent classes, a group's mean depends on how they are linked. Average "
            "score.plausible_values by group, from a fit with the groups in membership."
        )
    groups = _from_the_design(calibration, by) or _appended(model, by)
    runner = groups.dataset.runner(
        calibration.model, training.frequency_weights, calibration.n_jobs
    )
    with refitting("Estimating the groups' means", model.tol, model.max_iter) as settings:
        fit = _with_free_means(calibration, groups, runner, settings)
        sums = runner.total(_design_sums, groups.indicators)
        rows = sums / sums[:, :1]
        means = fit.scaled.latent_mean(rows)
        influence = partial(_of_the_covariates, groups.indicators, fit.scaled, means, sums[:, :1])
        uncertainty = scaled_uncertainty(
            fit.optimum,
            fit.scaled,
            fit.rule,
            groups.design,
            runner,
            calibration.is_robust,
            [influence],
        )
        variances = _variances(fit.scaled, rows, uncertainty) / fit.unit**2
        variances[_in_one_cluster(runner, groups.indicators)] = np.nan
    variances += _of_the_anchors(calibration, rows - runner.totals.design_mean, groups.design)
    means = (means - fit.origin) / fit.unit
    if "covariance" in (link := calibration.reports.get("link", {})):
        slope, intercept, of_slope, of_intercept, between = link.iloc[0]
        own = (means - intercept) / slope
        variances += of_slope * own**2 + 2 * between * own + of_intercept
    columns: dict[str, np.ndarray] = {}
    for d, name in enumerate(fit.scaled.dimensions):
        known = 1.0 if d in _with_means(calibration.model) else np.nan
        columns |= {name: known * means[:, d], f"{name}_se": known * np.sqrt(variances[:, d])}
    return pd.DataFrame(columns, groups.labels)


def _variances(model: Model, rows: np.ndarray, uncertainty: Uncertainty) -> np.ndarray:
    """Of the means at these design rows, each of which has a statistic of its own added."""
    table, size, variances = model.table, len(model.dimensions), []
    for d in range(size):
        own = np.flatnonzero(table.is_a(Kind.MEAN) & (table.position == d))
        slopes = rows[:, table.column[own]]
        is_unknown = (slopes[:, uncertainty.undetermined[own]] > 0).any(axis=1)
        at = np.append(own, len(table) + size * np.arange(len(rows)) + d)
        slopes = np.hstack([slopes, np.eye(len(rows))])
        variance = ((slopes @ uncertainty.covariance[np.ix_(at, at)]) * slopes).sum(axis=1)
        variances.append(np.where(is_unknown, np.nan, variance))
    return np.transpose(variances)


def _from_the_design(calibration: Calibration, by: Any) -> _Groups | None:
    design, training = calibration.schema.design, calibration.training
    if not isinstance(by, str) or by not in design.levels or training is None:
        return None
    recipes = [((Node("levels", by), k),) for k in range(1, len(design.levels[by]))]
    if not set(recipes) <= set(design.recipes):
        return None
    columns = list(map(design.recipes.index, recipes))
    indicators = Indicators.of(design, columns)
    return _Groups(pd.Index(design.levels[by], name=by), training.dataset, design, indicators)


def _appended(model: Any, by: Any) -> _Groups:
    """The groups as further columns of the design."""
    if not isinstance(calibration_of(model).dataset(), InMemory):
        raise InputError(
            "On dask, by must name a categorical covariate of the model. Fit MNLFA with the groups "
            "in mean."
        )
    people = Respondents.of(model, None, None)
    sample, design = people.sample, people.calibration.schema.design
    labels = group_labels(by, people, None, None)
    codes, names = pd.factorize(labels.where(people.weights > 0), sort=True)
    check_limit("groups", len(names), MAX_LEVELS, "by must name groups, not a measurement.")
    if len(names) < 2 or (codes[people.rows] < 0).any():
        raise InputError(
            "by must give every fitted person one of at least two groups. Give those without a "
            "group one of their own, as with .fillna('unknown')."
        )
    raw = codes[:, None] == np.arange(1, len(names))
    shares = people.weights @ raw / people.weights.sum()
    sds, name = np.sqrt(shares * (1 - shares)), "(group)"
    sources = {**design.sources, name: Covariate(name, 0, tuple(range(len(names))), False)}
    recipes = (*design.recipes, *(((Node("levels", name), k),) for k in range(1, len(names))))
    centre, scale = np.append(design.centre, shares), np.append(design.scale, sds)
    wider = replace(design, sources=sources, recipes=recipes, centre=centre, scale=scale)
    dataset = InMemory(replace(sample, design=np.hstack([sample.design, (raw - shares) / sds])))
    columns = list(range(len(design.recipes), len(recipes)))
    return _Groups(group_index(names, labels), dataset, wider, Indicators.of(wider, columns))


def _with_means(model: Model) -> list[int]:
    """The dimensions whose means can differ. All testlets' together would be the general one's."""
    general = general_factor(model)
    is_alone = general is not None and groups_mimic_general(model, general)
    return [d for d in range(len(model.dimensions)) if d == general or not is_alone]


def _with_free_means(
    calibration: Calibration, groups: _Groups, runner: Runner, settings: Settings
) -> _Fit:
    optimum = calibration.fitted_people().optimum
    model, overlap = unshrunk(optimum.model), Overlap(runner, len(optimum.model.items))
    present = model.table.column[model.table.is_a(Kind.MEAN) & model.table.is_impact].tolist()
    new = set(overlap.independent(present + groups.indicators.columns)) - set(present)
    if not new and model.priors == optimum.model.priors:
        return _Fit(optimum, calibration.model, calibration.scale_rule)
    model = model.with_free(Row(Kind.MEAN, -1, d, k) for d in _with_means(model) for k in new)
    if overlap.unidentified_impact(model):
        raise InputError(
            "These groups share no item that is free of DIF, so their means have no common scale."
        )
    solution = climbed_again(model, optimum, runner, settings)
    rescaling = solution.problem.rescaling
    # The scores' scale is kept by giving the whole sample the mean and SD that it had.
    scaled = normalise(solution.model, rescaling, "marginal", groups.design, runner)
    origin, unit = np.zeros((1, len(model.dimensions))), np.ones(len(model.dimensions))
    for freedom in rescaling.freedoms:
        mean, sd = calibration.population.mean_and_sd(freedom.dimensions[0])
        if freedom.is_unit:
            unit[list(freedom.dimensions)] = 1 / sd
        else:
            origin[:, freedom.dimensions] = -mean
    unit *= np.sign(scaled.unit * optimum.unit)  # and its direction, which a rotation may have set
    optimum = optimum_of(solution, scaled)._replace(doubts=optimum.doubts)
    return _Fit(optimum, scaled.model, "marginal", origin * unit, unit)


def _membership(block: Block, indicators: Indicators) -> np.ndarray:
    """Each pattern's group, as a row of zeros with a one."""
    return indicators.levels(block.rows.patterns)[:, None] == np.arange(indicators.n_levels)


def _design_sums(block: Block, indicators: Indicators) -> np.ndarray:
    return (_membership(block, indicators).T * block.pattern_weights) @ block.rows.patterns


def _of_the_covariates(
    indicators: Indicators, model: Model, means: np.ndarray, weights: np.ndarray, block: Block
) -> np.ndarray:
    """How each row's covariates move its group's mean: (rows, groups × dimensions)."""
    apart = (model.latent_mean(block.rows.patterns)[:, None] - means) / weights
    apart *= _membership(block, indicators)[..., None]
    return apart.reshape(len(apart), -1)[block.pattern_of_row]


def _in_one_cluster(runner: Runner, indicators: Indicators) -> np.ndarray:
    """Such a group's sample says nothing about how clusters vary."""
    pairs = np.unique(np.concatenate(runner.total(_groups_and_clusters, indicators)), axis=0)
    return np.bincount(pairs[:, 0], minlength=indicators.n_levels) == 1


def _groups_and_clusters(block: Block, indicators: Indicators) -> list[np.ndarray]:
    if block.clusters is None:
        return [np.zeros((0, 2), np.int64)]
    return [np.unique(np.column_stack([indicators.of_rows(block), block.clusters]), axis=0)]


def _of_the_anchors(calibration: Calibration, apart: np.ndarray, design: Design) -> np.ndarray:
    """The variance that doubt about the anchors gives groups this far from the average design."""
    model, raw = calibration.model, dict(zip(design.names, (apart * design.scale).T, strict=True))
    variances = np.zeros((len(apart), len(model.dimensions)))
    if (doubts := calibration.reports.get("anchor_doubt")) is not None:
        for term, column, d, _, doubt in doubts.itertuples(index=False):
            others = doubts["column"][(doubts["term"] == term) & (doubts["dimension"] == d)]
            # A reference level has no column, and is as rare as the others are common.
            distance = raw[column] if column in raw else sum(raw.get(name, 0) for name in others)
            variances[:, d] += doubt * distance**2
    return variances * np.diagonal(model.latent_covariance(design.average)[0])
