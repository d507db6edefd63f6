"""Random draws from each person's posterior."""

import zlib
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from latentscore.data import Sample
from latentscore.data.checks import check_count, generator
from latentscore.engine.backends.threads import ordered_map, serial_blas
from latentscore.engine.blocks import cut
from latentscore.engine.groups import GroupPosteriors
from latentscore.engine.modes import Likelihoods, inverse
from latentscore.engine.rules import Grid
from latentscore.engine.scoring import Scorer
from latentscore.fit.clusters import with_cluster_effects
from latentscore.inference.quadrature import chunks
from latentscore.results.calibration import calibration_of
from latentscore.score.bifactor_draws import BifactorChain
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
    random_state: Any = None,
) -> pd.DataFrame:
    """Draws from each person's posterior, for estimating variances, differences and regressions.

    Run the analysis once for each draw, and combine the results with `latentscore.metrics.pool`.
    Every variable that the analysis relates to θ must be a covariate of the model, or its effect
    is shrunk as with EAP scores. The model's parameters are held at their estimates.

    With `random`, the rows of a group are drawn together. So are the fitted rows of a `cluster`,
    in a model with one factor: the clusters' share of the variance is estimated first, and the
    draws keep it.

    Parameters
    ----------
    model, X, covariates, impact
        As in `eap`.
    n_draws : int, default=10
    random_state : int or numpy.random.Generator, optional

    Returns
    -------
    DataFrame
        On the index of `X`: ``theta_pv1``, ``theta_pv2``, ... for each dimension, and with latent
        classes ``class_pv1``, ... Columns with the same number are one joint draw. A person with
        no answers gets NaN.

    Notes
    -----
    Skewed posteriors keep their shape. With categorical items, one dimension and no classes,
    draws invert the posterior's distribution function, interpolated on a grid. Otherwise
    the class is drawn from its posterior probabilities, and θ given the class by a
    Metropolis-Hastings chain on the exact posterior.

    Examples
    --------
    >>> from latentscore import TwoPL, score, simulate
    >>> model = TwoPL().fit(simulate.pooled_studies(random_state=0).X)
    >>> list(score.plausible_values(model, n_draws=3, random_state=0).columns)
    ['theta_pv1', 'theta_pv2', 'theta_pv3']
    """
    check_count("n_draws", n_draws)
    calibration = calibration_of(model)
    scorer = calibration.scorer if impact else calibration.scorer_without_impact
    seed, dataset = int(generator(random_state).integers(2**63)), calibration.dataset(X, covariates)
    if impact and (clustered := with_cluster_effects(calibration, dataset)):
        scorer, dataset = Scorer(clustered[0]), clustered[1]
    frame = partial(_frame, scorer, n_draws, seed, calibration.n_jobs)
    return dataset.per_person(frame if X is None else within_range(calibration, frame))


def _frame(
    scorer: Scorer, n_draws: int, seed: int, n_jobs: int | None, sample: Sample
) -> pd.DataFrame:
    model, size = scorer.model, len(scorer.model.dimensions)
    names = [*model.dimensions, *["class"] * model.has_classes]
    draws = np.full((len(names), n_draws, len(sample.index)), np.nan)

    def generator_for(rows: np.ndarray) -> np.random.Generator:
        # The answers enter the seed so that a table's partitions do not share random numbers.
        own = sample.answers.take(rows)
        content = zlib.crc32(own.codes.tobytes() + own.values.tobytes())
        return np.random.default_rng([seed, int(rows[0]), content])

    def on_the_grid(grid: Grid, rows: np.ndarray) -> None:
        rng, (theta, weights) = generator_for(rows), scorer.on_nodes(sample, rows, grid)
        for part in chunks(len(rows), 32 * grid.size):
            draws[0][:, rows[part]] = draw_on_grid(theta.ravel(), weights[part, 0], n_draws, rng).T

    def by_chains(rows: np.ndarray) -> None:
        chain_type = BifactorChain if scorer.layout.pieces else _Chain
        (_, probabilities, means, covariances), rng = moments, generator_for(rows)
        below = probabilities[rows].cumsum(axis=1)[:, :-1]
        classes = (below < rng.random((n_draws, len(rows), 1))).sum(axis=2)
        theta = np.empty((n_draws, len(rows), size))
        for c in np.unique(classes).tolist():
            is_needed = (classes == c).any(axis=0)
            own = rows[is_needed]
            chain = chain_type(scorer, sample, own, c, means[own, c], covariances[own, c], rng)
            chain.advance()
            for draw, drawn_class in zip(theta, classes, strict=True):
                draw[drawn_class == c] = chain.advance()[drawn_class[is_needed] == c]
        draws[:size, :, rows], draws[size:, :, rows] = theta.transpose(2, 0, 1), classes

    def in_groups(groups: GroupPosteriors) -> None:
        rows = groups.block.positions
        drawn = draw_in_groups(groups, n_draws, generator_for(rows))
        if model.outer is not None:
            drawn = model.outer.theta_at(drawn.T[..., None], sample.design[rows])[..., 0].T
        draws[0][:, rows] = drawn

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


class _Chain:
    """An independence sampler for each person, with a t proposal around the posterior's moments.

    Every posterior's tails are at most normal, so the t's cover them and the chain
    forgets its past at a geometric rate (Mengersen & Tweedie, 1996).
    """

    def __init__(
        self,
        scorer: Scorer,
        sample: Sample,
        rows: np.ndarray,
        latent_class: int,
        mean: np.ndarray,
        covariance: np.ndarray,
        rng: np.random.Generator,
    ) -> None:
        model, design, size = scorer.model, sample.design[rows], mean.shape[1]
        self._likelihoods = Likelihoods(model, scorer.layout, sample.answers, rows, design)
        self._class, self._rng = latent_class, rng
        self._prior_mean = model.latent_mean(design, latent_class)
        self._whitener, self._shape = inverse(model.latent_root(design, latent_class)), model.shape
        self._centre, self._root = mean, np.linalg.cholesky(covariance)
        self._df, self._steps = 4 + 2 * size, 4 + 3 * size
        self._theta, self._log_ratio = mean.copy(), np.full(len(rows), -np.inf)

    def advance(self) -> np.ndarray:
        """Take enough steps that nearly everyone has moved, and give the new θ."""
        rng, df, (n, size) = self._rng, self._df, self._theta.shape
        for _ in range(self._steps):
            t = rng.standard_normal((n, size)) * np.sqrt(df / rng.chisquare(df, (n, 1)))
            proposal = self._centre + np.einsum("nij,nj->ni", self._root, t)
            z = np.einsum("nij,nj->ni", self._whitener, proposal - self._prior_mean)
            log_ratio = (
                self._likelihoods.at(proposal, self._class).loglik
                + (-z * z / 2 if self._shape is None else self._shape.log_density(z)).sum(axis=1)
                + 0.5 * (df + size) * np.log1p(np.einsum("ni,ni->n", t, t) / df)
            )
            moves = log_ratio + rng.standard_exponential(n) > self._log_ratio
            np.copyto(self._theta, proposal, where=moves[:, None])
            np.copyto(self._log_ratio, log_ratio, where=moves)
        return self._theta
