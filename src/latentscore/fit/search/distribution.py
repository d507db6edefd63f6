"""Whether the trait needs a flexible shape."""

from dataclasses import replace

import numpy as np

from latentscore.fit.job import Fit
from latentscore.fit.search.evidence import KURTOSIS, SKEW, Profile, estimated_rows, evidence
from latentscore.model import Kind
from latentscore.model.shape import SHAPE_PRIORS, SHAPE_ROWS

# In 2 × log-likelihood. A normal trait passes the first by chance once in 100 samples. What is
# added for each person keeps a huge sample from rejecting a shape that no score would notice.
_SCORE_TEST, _FOR_EACH_PERSON = 9.2, 0.002
# The ratio's bar for 100 people, and its rise: on a short scale, items that misfit mimic a shape.
_RATIO_TEST, _FOR_EACH_LOG_N = 12.0, 6.0
_ENOUGH_PEOPLE = 20_000  # for the score test
_PEOPLE_FOR_A_PARAMETER, _MOST_PARAMETERS = 4, 1500
# The second and third components' logits, means and log SDs.
_SKEWED = np.array([-0.7, 1.3, 0.1, -1.5, 2.5, 0.5])
_PEAKED = np.array([-1.2, 1.0, 0.5, -1.2, -1.0, 0.5])
_FLAT = np.array([0.3, 2.0, -0.1, 0.3, -2.0, -0.1])


class Distribution:
    """Decides between the shapes, or with `is_stated` only leads a fit to the flexible one."""

    def __init__(self, is_stated: bool) -> None:
        self._is_stated, self._needed_gain = is_stated, 0.0

    def tried(self, fit: Fit) -> Fit:
        """A normal fit, or a flexible one that is clearly better."""
        runner, rows = fit.job.runner, [SKEW, KURTOSIS, *estimated_rows(fit)]
        every = -(-runner.totals.n_rows // _ENOUGH_PEOPLE)
        table, at_edge = fit.solution.model.table, fit.solution.at_edge
        # An item that has become the trait, as a copy does, would only show its own shape.
        is_degenerate = (at_edge & table.is_baseline(Kind.LOG_RESIDUAL_VARIANCE)).any() or (
            at_edge & table.is_baseline(Kind.LOADING)
        ).sum() > 1
        if is_degenerate or len(rows) > min(runner.n / _PEOPLE_FOR_A_PARAMETER, _MOST_PARAMETERS):
            return _flexible(fit, _SKEWED) if self._is_stated else fit
        whole = evidence(fit, rows, every=every)
        profile = Profile.of(whole, 2)
        inflation = profile.design_effects(np.zeros(1, int))[0]
        statistic = profile.gradient @ np.linalg.pinv(profile.information) @ profile.gradient
        allowance = _FOR_EACH_PERSON * runner.n
        if statistic < inflation * _SCORE_TEST + allowance / every and not self._is_stated:
            return fit
        skew, kurtosis = profile.gradient / np.sqrt(np.abs(np.diagonal(profile.information)) + 1e-9)
        start = _PEAKED if kurtosis > 0 else _FLAT
        start = _SKEWED if abs(skew) > abs(kurtosis) / 2 else start
        bar = _RATIO_TEST + _FOR_EACH_LOG_N * max(np.log(runner.n / 100), 0)
        self._needed_gain = -np.inf if self._is_stated else inflation * bar + allowance
        return self._better(fit, _flexible(fit, start * np.tile([1, np.copysign(1, skew), 1], 2)))

    def confirmed(self, fit: Fit) -> Fit:
        """A flexible fit, unless the DIF that was found since explains what its shape did."""
        if self._is_stated or not fit.solution.model.has_shape:
            return fit
        return self._better(fit.refitted(fit.solution.model.without(SHAPE_ROWS)), fit)

    def _better(self, normal: Fit, flexible: Fit) -> Fit:
        gain = 2 * (flexible.solution.loglik - normal.solution.loglik)
        return flexible if gain > self._needed_gain else normal


def _flexible(fit: Fit, start: np.ndarray) -> Fit:
    model = fit.solution.model.with_free(SHAPE_ROWS)
    model = replace(model, priors=tuple(dict.fromkeys(model.priors + SHAPE_PRIORS)))
    return fit.refitted(model.with_known(dict(zip(SHAPE_ROWS, start, strict=True))))
