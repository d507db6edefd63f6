"""Metropolis-Hastings chains, many side by side."""

from collections.abc import Callable

import numpy as np

from latentscore.data import Sample
from latentscore.engine.layout import Layout
from latentscore.engine.modes import Likelihoods, inverse
from latentscore.model import Model

LogDensity = Callable[[np.ndarray], np.ndarray]


class Independence:
    """Independence samplers, each with a t proposal around its target's moments.

    Every posterior's tails are at most normal, so the t's cover them and the chain
    forgets its past at a geometric rate (Mengersen & Tweedie, 1996).
    """

    def __init__(self, shape: tuple[int, ...], df: int, rng: np.random.Generator) -> None:
        self._df, self._rng, self._has_moved = df, rng, False
        self._t, self._log_ratio = np.zeros(shape), np.full(shape[0], -np.inf)

    def aim(self, log_density: LogDensity, centre: np.ndarray, root: np.ndarray) -> None:
        """Take another target, whose covariance is about root · root′."""
        self._log_density, self._centre, self._root = log_density, centre, root
        if self._has_moved:
            self._log_ratio = self._log_ratio_at(self._t)

    def advance(self, n_steps: int) -> np.ndarray:
        rng, df, (n, size) = self._rng, self._df, self._t.shape
        for _ in range(n_steps):
            t = rng.standard_normal((n, size)) * np.sqrt(df / rng.chisquare(df, (n, 1)))
            log_ratio = self._log_ratio_at(t)
            moves = log_ratio + rng.standard_exponential(n) > self._log_ratio
            np.copyto(self._t, t, where=moves[:, None])
            np.copyto(self._log_ratio, log_ratio, where=moves)
        self._has_moved = True
        return self._placed(self._t)

    def _placed(self, t: np.ndarray) -> np.ndarray:
        return self._centre + np.einsum("nij,nj->ni", self._root, t)

    def _log_ratio_at(self, t: np.ndarray) -> np.ndarray:
        """The log of the target's density over the proposal's, up to a constant."""
        tail = np.log1p(np.einsum("ni,ni->n", t, t) / self._df)
        return self._log_density(self._placed(t)) + 0.5 * (self._df + t.shape[1]) * tail


class PersonChain:
    """A chain for each person's θ in one class."""

    def __init__(
        self,
        layout: Layout,
        sample: Sample,
        rows: np.ndarray,
        latent_class: int,
        mean: np.ndarray,
        covariance: np.ndarray,
        rng: np.random.Generator,
    ) -> None:
        self._layout, self._sample, self._rows, self._class = layout, sample, rows, latent_class
        self._proposal, size = (mean, np.linalg.cholesky(covariance)), mean.shape[1]
        self._chain, self._steps = Independence(mean.shape, 4 + 2 * size, rng), 4 + 3 * size
        self._model: Model | None = None

    def advance(self, model: Model) -> np.ndarray:
        """Take enough steps under this model that nearly everyone has moved, and give the new θ."""
        if model is not self._model:
            self._model = model
            self._chain.aim(self._log_posterior(model), *self._proposal)
        return self._chain.advance(self._steps)

    def _log_posterior(self, model: Model) -> LogDensity:
        sample, rows, c, shape = self._sample, self._rows, self._class, model.shape
        design = sample.design[rows]
        likelihoods = Likelihoods(model, self._layout, sample.answers, rows, design)
        prior_mean, whitener = model.latent_mean(design, c), inverse(model.latent_root(design, c))

        def log_density(theta: np.ndarray) -> np.ndarray:
            z = np.einsum("nij,nj->ni", whitener, theta - prior_mean)
            prior = -z * z / 2 if shape is None else shape.log_density(z)
            return likelihoods.at(theta, c).loglik + prior.sum(axis=1)

        return log_density
