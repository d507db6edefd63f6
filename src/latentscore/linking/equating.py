"""A crosswalk between the sum scores of two forms."""

from typing import Any

import numpy as np
import pandas as pd
from scipy.signal import fftconvolve
from scipy.special import ndtr

from latentscore.data.checks import check_choice
from latentscore.data.limits import check_limit
from latentscore.data.messages import listed
from latentscore.exceptions import InputError
from latentscore.model import Curve
from latentscore.results.calibration import Calibration
from latentscore.results.labels import chosen_items, design_at, one_trait
from latentscore.results.sums import by_points, lowest_sum_and_step, require_sums, with_items
from latentscore.score.reporting import in_population, population_nodes

_MOST_SUMS, _FEWER_COUNTS = 100_000, "Equate fewer counts, or treat them as normal items."
_EVERYWHERE = np.sinh(np.linspace(-7, 7, 4001))  # in SDs; flat items need the far ends


def equate(
    model: Any,
    from_items: Any,
    to_items: Any,
    method: str = "true_score",
    *,
    to_model: Any = None,
    covariates: Any = None,
    population: Any = "bank",
) -> pd.DataFrame:
    """The sum score on one form that is worth as much as each sum score on another.

    Parameters
    ----------
    model : fitted estimator with one dimension
    from_items, to_items : list, or None for all
        The items of each form or instrument.
    method : {"true_score", "observed_score"}, default="true_score"
        Match the sums that are expected at the same θ, or those with the same percentile. Below
        the sum that guessing alone gives, true scores are interpolated from the lowest sums.
    to_model : fitted estimator, optional
        The model that holds `to_items`, if that is another one on the same scale, such as
        ``link(new, old).model``.
    covariates : mapping or one-row DataFrame, optional
        Values for items with DIF. Those left out are at their mean or commonest level.
    population : "bank", "sample" or (mean, SD), default="bank"
        Whose percentiles count, as in `latentscore.score.sum_score_table`.

    Returns
    -------
    DataFrame
        Indexed by the sum of `from_items`, counted as in ``sum_score_table``; with normal items,
        by round values in its range. ``equated`` is the sum on `to_items`, beside the θ or the
        ``percentile`` that they share.

    Examples
    --------
    >>> import pandas as pd
    >>> from latentscore import TwoPL, linking
    >>> bank = pd.DataFrame({"discrimination": 1.0, "difficulty": [1, 1, 0, 0]}, index=list("abcd"))
    >>> table = linking.equate(TwoPL.from_parameters(bank), ["a", "b"], ["c", "d"])
    >>> table["equated"].round(2).tolist()
    [0.0, 1.46, 2.0]
    """
    check_choice("method", method, ("true_score", "observed_score"))
    calibration = one_trait(model, "equate")
    other = calibration if to_model is None else one_trait(to_model, "equate")
    people = in_population(calibration, population)
    mean, sd = people.population.mean_and_sd(0)
    source = _Form(calibration, from_items, "from_items", covariates)
    target = _Form(other, to_items, "to_items", covariates)
    sums = source.sums(mean + sd * np.array([-3.5, 3.5]))
    if method == "true_score":
        equated, shared = _by_true_scores(source, target, sums, mean + sd * _EVERYWHERE)
    else:
        equated, shared = _by_percentiles(source, target, sums, *population_nodes(people))
    name = calibration.model.dimensions[0] if method == "true_score" else "percentile"
    return pd.DataFrame({"equated": equated, name: shared}, pd.Index(sums, name="sum"))


class _Form:
    """The sum of some items: `lowest` + `step` × the categories' points + the numeric answers."""

    def __init__(self, calibration: Calibration, items: Any, option: str, covariates: Any) -> None:
        self._calibration, self._model = calibration, calibration.model
        self._items = chosen_items(items, calibration.schema, option)
        require_sums(calibration, self._items, option)
        self._design = design_at(calibration.schema, covariates)
        self._kinds = [calibration.schema.items[j].kind for j in self._items]
        categorical = [j for j in self._items if self._model.items[j].used]
        self.lowest, self.step = lowest_sum_and_step(calibration, categorical)
        if "count" in self._kinds and self.step != 1:
            raise InputError(f"{option} has counts beside codes that are not 1 apart. Recode them.")
        self.top = self.lowest + self.step * sum(
            max(self._model.items[j].points) for j in categorical
        )
        self.has_floor = "normal" not in self._kinds
        self.has_ceiling = len(categorical) == len(self._items)

    def _curves(self, theta: np.ndarray) -> list[Curve]:
        return [
            self._model.curves.curve([j], theta[None, None, :, None], self._design)
            for j in self._items
        ]

    def _moments(self, theta: np.ndarray, moment: str) -> np.ndarray:
        steps = [self.step if self._model.items[j].used else 1 for j in self._items]
        values = [getattr(curve, moment).ravel() for curve in self._curves(theta)]
        return np.power(steps, 1 + (moment == "variance"))[:, None] * values

    def expected(self, theta: np.ndarray) -> np.ndarray:
        means = self._moments(theta, "mean")
        if falling := np.compress(means[:, -1] < means[:, 0], self._items).tolist():
            names = listed(self._calibration.item_names[j] for j in falling)
            raise InputError(
                f"Answers to {names} fall as θ rises, so a sum with them has no one true score. "
                "Fit with them in reverse, leave them out, or use method='observed_score'."
            )
        return self.lowest + means.sum(axis=0)

    def reach(self, theta: np.ndarray, n_sds: float) -> tuple[float, float]:
        """The sums that people at these values of θ may have."""
        means = self.lowest + self._moments(theta, "mean").sum(axis=0)
        margins = n_sds * np.sqrt(self._moments(theta, "variance").sum(axis=0))
        return (means - margins).min(), (means + margins).max()

    def sums(self, theta: np.ndarray) -> np.ndarray:
        """The rows of a table."""
        low, high = self.reach(theta, 2)
        if self.has_floor:
            count = round(((self.top if self.has_ceiling else high) - self.lowest) / self.step)
            check_limit("sum scores", count, _MOST_SUMS, _FEWER_COUNTS)
            return self.lowest + self.step * np.arange(count + 1)
        step = 10.0 ** np.floor(np.log10((high - low) / 20))
        return np.round(step * np.arange(np.floor(low / step), np.ceil(high / step) + 1), 12)

    def percentiles(self, theta: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Values of the sum, and the shares below them. A whole sum is spread over its step."""
        chances, mean, variance = weights[None], 0.0, 0.0
        for j, kind, curve in zip(self._items, self._kinds, self._curves(theta), strict=True):
            if kind == "normal":
                mean, variance = mean + curve.mean.ravel(), variance + curve.variance.ravel()
            elif kind == "count":
                most = (
                    int((curve.mean + 12 * np.sqrt(curve.variance))[..., weights > 1e-7].max()) + 8
                )
                check_limit("sum scores", len(chances) + most, _MOST_SUMS, _FEWER_COUNTS)
                table = np.exp(curve.log_density(np.arange(most).reshape(-1, 1, 1, 1)))[:, 0, 0]
                chances = np.maximum(fftconvolve(chances, table, axes=0), 0)
            else:
                table = by_points(self._model.items[j], curve.probabilities[:, 0, 0])
                chances = with_items(chances, [table])
        if self.has_floor:
            edges = self.lowest + self.step * (np.arange(len(chances) + 1) - 0.5)
            return edges, np.append(0, chances.sum(axis=1).cumsum())
        points, nodes = np.nonzero(chances > 1e-14)
        centres = self.lowest + self.step * points + np.take(mean, nodes)
        sds, values = np.sqrt(np.take(variance, nodes)), np.linspace(*self.reach(theta, 4), 1001)
        return values, np.array(
            [ndtr((x - centres) / sds) @ chances[points, nodes] for x in values]
        )


def _by_true_scores(
    source: _Form, target: _Form, sums: np.ndarray, theta: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    own, other = (np.maximum.accumulate(form.expected(theta)) for form in (source, target))
    shared = np.interp(sums, own, theta)
    shared[sums <= own[0] + 1e-6], shared[sums >= own[-1] - 1e-6] = -np.inf, np.inf
    equated = np.interp(shared, theta, other)
    ends = (
        (-np.inf, 0, source.has_floor, target.has_floor, source.lowest, target.lowest),
        (np.inf, -1, source.has_ceiling, target.has_ceiling, source.top, target.top),
    )
    for beyond, at, source_ends, target_ends, start, end in ends:
        # No θ expects such a sum. A line joins the asymptotes to the ends of the scales.
        outside = shared == beyond
        share = (sums[outside] - start) / (own[at] - start if abs(own[at] - start) > 1e-6 else 1)
        equated[outside] = (
            end + share * (other[at] - end) if source_ends and target_ends else np.nan
        )
    return equated, shared


def _by_percentiles(
    source: _Form, target: _Form, sums: np.ndarray, theta: np.ndarray, weights: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    shares = np.interp(sums, *source.percentiles(theta, weights))
    values, below = target.percentiles(theta, weights)
    return np.interp(shares, below, values), 100 * shares
