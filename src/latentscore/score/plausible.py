"""Random draws from each person's posterior."""

import zlib
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from latentscore.data import Sample
from latentscore.data.checks import check_count, check_flag, generator
from latentscore.engine.backends.threads import ordered_map, serial_blas
from latentscore.engine.blocks import cut, make_block
from latentscore.engine.estep import integrate
from latentscore.engine.groups import GroupPosteriors
from latentscore.engine.rules import Grid
from latentscore.engine.scoring import Scorer
from latentscore.fit.clusters import are_fitted_clusters, with_cluster_effects
from latentscore.inference.draws import drawn_values
from latentscore.model import Model
from latentscore.results.calibration import calibration_of
from latentscore.score.bifactor_draws import BifactorChain
from latentscore.score.chains import PersonChain
from latentscore.score.cluster_draws import ClusterEffects, Features, GivenEffects
from latentscore.score.extrapolation import within_range
from latentscore.score.grid_draws import draw_on_grid
from latentscore.score.group_draws import draw_in_groups

_MOST_GRID_NODES = 400


def plausible_values(
    model: Any,
    X: Any = None,
    covariates: Any = None,
    *,
    n_draws: int = 10,
    impact: bool = True,
    draw_parameters: bool = True,
    random_state: Any = None,
) -> pd.DataFrame:
    """Draws from each person's posterior, for estimating variances, differences and regressions.

    Run the analysis once for each draw, and combine the results with `latentscore.metrics.pool`.
    Every variable that the analysis relates to θ must be a covariate of the model, or its effect
    is shrunk as with EAP scores.

    With `random`, the rows of a group are drawn together. So are the fitted rows of a `cluster`:
    the clusters' share of the variance is estimated first, and the draws keep it.

    Parameters
    ----------
    model, X, covariates, impact
        As in `eap`.
    n_draws : int, default=10
    draw_parameters : bool, default=True
        Whether each draw has its own parameters, from their covariance if the model has one.
        Holding them spares computing it, and makes pooled intervals too short.
    random_state : int or numpy.random.Generator, optional

    Returns
    -------
    DataFrame
        On the index of `X`: ``theta_pv1``, ``theta_pv2``, ... for each dimension, and with latent
        classes ``class_pv1``, ... Columns with the same number are one joint draw. Someone with
        no answers is drawn from their covariates alone, and gets NaN if those are missing.

    Notes
    -----
    Skewed posteriors keep their shape. With categorical items, one dimension and no classes,
    draws invert the posterior's distribution function, interpolated on a grid, and are moved to
    its mean and SD under their own parameters. Otherwise the class is drawn from its posterior
    probabilities, and θ given the class by a Metropolis-Hastings chain on the exact posterior.

    Examples
    --------
    >>> from latentscore import TwoPL, score, simulate
    >>> model = TwoPL().fit(simulate.pooled_studies(random_state=0).X)
    >>> list(score.plausible_values(model, n_draws=3, random_state=0).columns)
    ['theta_pv1', 'theta_pv2', 'theta_pv3']
    """
    check_count("n_draws", n_draws)
    check_flag("draw_parameters", draw_parameters)
    calibration, rng = calibration_of(model), generator(random_state)
    scorer = calibration.scorer if impact else calibration.scorer_without_impact
    seed, dataset = int(rng.integers(2**63)), calibration.dataset(X, covariates)
    effects = None
    if impact and are_fitted_clusters(calibration, dataset):
        if clustered := with_cluster_effects(calibration):
            scorer, dataset = Scorer(clustered[0]), clustered[1]
        else:
            training = calibration.fitted_people()
            with serial_blas():
                people = training.dataset, training.frequency_weights
                effects = ClusterEffects.drawn(scorer, *people, n_draws, rng)
            dataset = training.dataset  # X has no clusters of its own
    models = [scorer.model] * n_draws
    if draw_parameters and (uncertainty := calibration.uncertainty_if_any()):
        with serial_blas():
            values = drawn_values(calibration.model, uncertainty, n_draws, rng)
        models = [_like(scorer.model, calibration.model.with_values(v), impact) for v in values]
    frame = partial(_frame, scorer, models, effects, seed, calibration.n_jobs)
    # A fit has already taken in the covariates of those who answered.
    checked = within_range(calibration, frame, only_blank_rows=X is None)
    return dataset.per_person(partial(_with_blank_rows, checked))


def _like(used: Model, drawn: Model, impact: bool) -> Model:
    """The model that is `used` for scoring, with the values of one `drawn` around the fit."""
    if impact and used.outer is None:
        return drawn
    values = used.values.copy()
    values[used.table.item >= 0] = drawn.values[drawn.table.item >= 0]
    return replace(used, values=values, outer=used.outer and drawn)


def _with_blank_rows(function: Callable[[Sample], pd.DataFrame], sample: Sample) -> pd.DataFrame:
    """Whoever has covariates has a posterior, if only the prior."""
    return function(replace(sample, valid=sample.design[:, 0] != 0))


def _frame(
    scorer: Scorer,
    models: list[Model],
    effects: ClusterEffects | None,
    seed: int,
    n_jobs: int | None,
    sample: Sample,
) -> pd.DataFrame:
    """A draw under each of the `models`, which differ from the scorer's only in their values."""
    model, size, n_draws = scorer.model, len(scorer.model.dimensions), len(models)
    layout, is_fixed = scorer.layout, models[0] is model
    names = [*model.dimensions, *["class"] * model.has_classes]
    draws = np.full((len(names), n_draws, len(sample.index)), np.nan)

    def generator_for(rows: np.ndarray) -> np.random.Generator:
        # The answers enter the seed so that a table's partitions do not share random numbers.
        own = sample.answers.take(rows)
        content = zlib.crc32(own.codes.tobytes() + own.values.tobytes())
        return np.random.default_rng([seed, int(rows[0]), content])

    def given_effects(rows: np.ndarray) -> GivenEffects | None:
        if effects is None or sample.clusters is None:
            return None
        return GivenEffects(effects, Features(model, sample, moments, rows), sample.clusters[rows])

    def on_the_grid(grid: Grid, rows: np.ndarray) -> None:
        block = make_block(sample, rows, scorer.answer_keys)
        out = integrate(block, model, layout, grid, wanted="densities")
        cells, weights = block.cell_of_row, out.densities.reshape(block.n_cells, -1)
        theta = draw_on_grid(grid.theta.ravel(), weights, cells, n_draws, generator_for(rows))
        cell = slice(None) if block.n_cells == len(rows) else cells
        for draw, own in zip(theta, [] if is_fixed else models, strict=False):
            moved = integrate(block, own, layout, grid)
            draw -= out.means[cell, 0, 0]
            draw *= np.sqrt(moved.covariances / out.covariances)[cell, 0, 0, 0]
            draw += moved.means[cell, 0, 0]
        if given := given_effects(block.positions):
            theta = given.theta(theta[..., None], np.zeros(theta.shape, np.intp))[..., 0]
        draws[0][:, block.positions] = theta

    def by_chains(rows: np.ndarray) -> None:
        chain_type = BifactorChain if scorer.layout.pieces else PersonChain
        (_, probabilities, means, covariances), rng = moments, generator_for(rows)
        shares = probabilities[None, rows]
        if model.n_classes > 1 and not is_fixed:
            block = make_block(sample, rows, scorer.answer_keys)
            found = [integrate(block, own, layout, rule).class_probabilities for own in models]
            shares = np.array(found)[:, np.argsort(block.positions)]
        if given := given_effects(rows):
            shares = given.shares(shares)
        classes = (shares.cumsum(axis=2)[..., :-1] < rng.random((n_draws, len(rows), 1))).sum(
            axis=2
        )
        theta = np.empty((n_draws, len(rows), size))
        for c in np.unique(classes).tolist():
            is_needed = (classes == c).any(axis=0)
            own = rows[is_needed]
            chain = chain_type(layout, sample, own, c, means[own, c], covariances[own, c], rng)
            chain.advance(models[0])
            for draw, drawn_class, each in zip(theta, classes, models, strict=True):
                draw[drawn_class == c] = chain.advance(each)[drawn_class[is_needed] == c]
        theta = given.theta(theta, classes) if given else theta
        draws[:size, :, rows], draws[size:, :, rows] = theta.transpose(2, 0, 1), classes

    def in_groups(groups: GroupPosteriors) -> None:
        rows, rng = groups.block.positions, generator_for(groups.block.positions)
        under = (GroupPosteriors(groups.block, own, layout, groups.rule) for own in models)
        drawn = draw_in_groups([groups] * n_draws if is_fixed else under, rng)
        for draw, theta, own in zip(draws[0], drawn, models, strict=True):
            if own.outer is not None:
                theta = own.outer.theta_at(theta[:, None, None], sample.design[rows])[:, 0, 0]
            draw[rows] = theta

    if model.n_random_effects:
        scorer.for_groups(sample, in_groups, n_jobs)
    else:
        with serial_blas():
            moments = scorer.score(sample, "eap", n_jobs)
            parts = cut(sample, sample.valid, scorer.answer_keys)
            most = _MOST_GRID_NODES * (size == 1 and not model.has_classes and bool(parts))
            rule = scorer.rule_for(moments, np.flatnonzero(sample.valid), most)
            fill: Any = partial(on_the_grid, rule) if isinstance(rule, Grid) else by_chains
            list(ordered_map(fill, parts, n_jobs))
    columns = [f"{name}_pv{k}" for name in names for k in range(1, n_draws + 1)]
    frame = pd.DataFrame(draws.reshape(len(columns), -1).T, sample.index, columns, copy=False)
    if model.has_classes and sample.valid.all():
        frame = frame.astype(dict.fromkeys(columns[-n_draws:], np.int64))
    return frame
