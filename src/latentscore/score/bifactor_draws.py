"""Draws from the posterior of a bifactor model, one factor at a time."""

import numpy as np

from latentscore.data import Sample
from latentscore.engine.bifactor_nodes import Frames, piece_likelihoods
from latentscore.engine.layout import Layout
from latentscore.model import Model

_DF, _STEPS = 6, 5


class BifactorChain:
    """Metropolis within Gibbs, in coordinates that are nearly independent.

    In 30 dimensions hardly any joint proposal would be accepted. Given the general factor, the
    groups' are independent, so each accepts or refuses its own.
    """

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
        self._layout, self._class = layout, latent_class
        self._people = sample.answers.take(rows), sample.design[rows]
        self._pairs, self._rng = [list(piece.group.dimensions) for piece in layout.pieces], rng
        self._general = layout.general
        moments = mean, np.einsum("ndd->nd", covariance), covariance[:, self._general]
        self._frames = Frames.from_moments(*moments, self._general)
        self._z = np.zeros_like(mean)
        self._model: Model | None = None

    def advance(self, model: Model) -> np.ndarray:
        if model is not self._model:
            self._model, design, c = model, self._people[1], self._class
            self._likelihoods = piece_likelihoods(model, self._layout, *self._people)
            self._prior = model.latent_mean(design, c), model.latent_sds(design, c)
            self._log_ratios = self._log_ratios_at(self._z)
        is_general = np.arange(self._z.shape[1]) == self._general
        for changes in [is_general, ~is_general] * _STEPS:
            z = self._z.copy()
            z[:, changes] = self._rng.standard_t(_DF, (len(z), changes.sum()))
            log_ratios = self._log_ratios_at(z)
            gains = log_ratios - self._log_ratios
            if changes is is_general:
                gains = gains.sum(axis=1, keepdims=True)
            moves = gains + self._rng.standard_exponential(gains.shape) > 0
            np.copyto(self._z, z, where=moves)
            np.copyto(self._log_ratios, log_ratios, where=moves)
        return self._frames.at(self._z, self._general)

    def _log_ratios_at(self, z: np.ndarray) -> np.ndarray:
        """The posterior over the proposal, as a term for each dimension."""
        theta, (mean, sd) = self._frames.at(z, self._general), self._prior
        terms = (_DF + 1) / 2 * np.log1p(z * z / _DF) - np.square((theta - mean) / sd) / 2
        for pair, likelihoods in zip(self._pairs, self._likelihoods, strict=True):
            terms[:, pair[1]] += likelihoods.at(theta[:, pair]).loglik
        return terms
