"""DIF among the options of a nominal item other than its main one, the right or the last.

Each is set against all the others, weighted by how often they are chosen. The model's own contrasts
would all carry the noise of the reference option, which may be rare.
"""

from collections import defaultdict

import numpy as np

from latentscore.fit.job import Fit
from latentscore.fit.search.bulk import follows_the_main_option
from latentscore.model import Kind, Row
from latentscore.model.parameters import option_of


class OtherOptions:
    def __init__(self, fit: Fit, targets: list[Row]) -> None:
        self._model, self._runner, self._targets = fit.solution.model, fit.job.runner, targets
        # The targets of the other options, by the row of the main one.
        self._sets: dict[Row, list[int]] = defaultdict(list)
        for k, row in enumerate(targets):
            if follows_the_main_option(row, self._model):
                self._sets[self._main_of(row)].append(k)
        self._tallies = self._runner.totals.tallies(self._model.items, 1.0) if self._sets else []

    def _main_of(self, row: Row) -> Row:
        if row.kind == Kind.OPTION_LOADING:
            return row._replace(kind=Kind.LOADING, position=option_of(row.position)[1])
        return row._replace(position=int(self._model.items[row.item].form.scoring[:, 0].argmax()))

    def _shares(self, item: int) -> np.ndarray:
        """Among the other options, with the reference last."""
        form, counts = self._model.items[item].form, self._tallies[item].counts + 0.5
        others = counts[np.take(form.categories, form.free_slopes)]
        others = np.append(others, np.delete(counts, form.categories))
        return others / others.sum()

    def with_main_against_all(self, effects: np.ndarray) -> np.ndarray:
        effects, number = effects.copy(), {row: k for k, row in enumerate(self._targets)}
        for main, own in self._sets.items():
            effects[:, number[main]] -= effects[:, own] @ self._shares(main.item)[:-1]
        return effects

    def contrasts(self, these: np.ndarray, dimension: int) -> tuple[np.ndarray, ...]:
        """For each contrast: a target that it flags, its weights, its loading and its unit."""
        model, average = self._model, self._runner.totals.design_mean[None]
        sd = np.sqrt(model.latent_covariance(average)[0, dimension, dimension])
        found = []
        for main, own in self._sets.items():
            if own[0] not in these:
                continue
            item, shares = model.items[main.item], self._shares(main.item)
            slopes = model.curves.slopes([main.item], average)[0]
            slopes = slopes[list(item.form.free_slopes), item.dimensions.index(dimension)]
            apart = (np.eye(len(shares)) - shares) / (1 - shares[:, None])
            # Two options have one contrast.
            for weights in apart[: len(shares) if len(shares) > 2 else 1, :-1]:
                whole = np.zeros(len(self._targets))
                whole[own] = weights
                unit = 1.0 if main.kind == Kind.INTERCEPT else 1 / sd
                found.append((own[0], whole, weights @ slopes * sd, unit))
        return tuple(map(np.array, zip(*found, strict=True)))
