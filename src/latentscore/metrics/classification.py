"""How often decisions from scores are right, and would repeat."""

from typing import Any

import numpy as np
import pandas as pd
from scipy.special import ndtri

from latentscore.data import Sample
from latentscore.data.checks import check_choice, check_flag, is_number
from latentscore.data.coded import Dense, compact
from latentscore.data.items.coding import NO_ANSWER
from latentscore.data.messages import shown
from latentscore.data.options import as_list
from latentscore.engine.backends.datasets import InMemory
from latentscore.exceptions import InputError
from latentscore.model.population import with_common_prior
from latentscore.results.calibration import Calibration
from latentscore.results.labels import chosen_items, design_at, one_trait
from latentscore.score.estimates import METHODS, score_alone
from latentscore.score.reporting import in_population
from latentscore.simulate.generate import draw_answers

_MOST_PEOPLE, _FEWEST_PEOPLE, _MOST_ANSWERS = 100_000, 2000, 10_000_000


def classification_accuracy(
    model: Any,
    cuts: Any,
    *,
    items: Any = None,
    method: str = "eap",
    impact: bool = True,
    population: Any = "sample",
) -> pd.DataFrame:
    """How often a score falls on the same side of a cut as the true θ, and as a second score.

    The model's people each take the test twice, in a simulation with a fixed seed. Its error is
    about 0.001 up to 100 items, 0.004 at 1,000 and at most 0.01.

    Parameters
    ----------
    model : fitted estimator with one dimension
    cuts : float or list
        Values of θ. A score at or above a cut passes it.
    items : list, optional
        A form that everyone answers in full. By default, people answer the items that the fitted
        ones did; or all items, for a loaded model, a bank or a fit on dask.
    method, impact
        How the test is scored, as in `score`.
    population : "sample", "bank" or (mean, SD), default="sample"
        Who takes the test; see `latentscore.score.sum_score_table`. The scores keep the
        fitted sample's prior. For other people, covariates are left out of it.

    Returns
    -------
    DataFrame
        A row for each cut and, with several, a row "all" for the levels that they make. The
        columns are shares of all people.

        - ``accuracy``: the score and θ agree.
        - ``consistency``: two scores agree. ``kappa`` is that beyond chance.
        - ``false_positive``, ``false_negative``: the score is at a higher level than θ, or a lower.

    Examples
    --------
    >>> from latentscore import TwoPL, metrics, simulate
    >>> model = TwoPL().fit(simulate.pooled_studies(random_state=0).X)
    >>> metrics.classification_accuracy(model, [0, 1])["accuracy"].round(1).to_dict()
    {0.0: 0.9, 1.0: 0.9, 'all': 0.8}
    """
    check_choice("method", method, METHODS)
    check_flag("impact", impact)
    if not (stated := as_list(cuts)) or not all(map(is_number, stated)):
        raise InputError(f"cuts must be a value of θ, or a list of them, not {shown(cuts)}.")
    calibration = one_trait(model, "classification_accuracy")
    cuts = np.unique(np.array(stated, float))
    theta, *scores = _two_sittings(calibration, items, method, impact, population)
    groups = {cut: [cut] for cut in cuts.tolist()} | ({"all": cuts} if len(cuts) > 1 else {})
    rows = []
    for own in groups.values():
        truth, found = np.digitize(theta, own), np.digitize(scores, own)
        same, by_chance = np.mean(found[0] == found[1]), np.bincount(found.ravel()) / found.size
        chance = by_chance @ by_chance
        kappa = (same - chance) / (1 - chance) if chance < 1 else np.nan
        rows.append(
            (np.mean(found == truth), same, kappa, np.mean(found > truth), np.mean(found < truth))
        )
    columns = ["accuracy", "consistency", "kappa", "false_positive", "false_negative"]
    return pd.DataFrame(rows, pd.Index(list(groups), name="cut"), columns)


def _two_sittings(
    calibration: Calibration, items: Any, method: str, impact: bool, population: Any
) -> list[np.ndarray]:
    """The true values, and the scores of each sitting."""
    size, rng = len(calibration.model.items), np.random.default_rng(0)
    n = int(np.clip(_MOST_ANSWERS / size, _FEWEST_PEOPLE, _MOST_PEOPLE))
    is_asked = np.isin(np.arange(size), chosen_items(items, calibration.schema))
    people, training = in_population(calibration, population), calibration.training
    design, skipped = design_at(calibration.schema).repeat(n, axis=0), np.tile(~is_asked, (n, 1))
    if has_people := training is not None and isinstance(training.dataset, InMemory):
        sample = calibration.sample()
        weights = sample.counted_weights()
        rows = np.searchsorted(weights.cumsum() / weights.sum(), (np.arange(n) + 0.5) / n)
        design = sample.design[rows]
        skipped = sample.answers.take(rows).dense().codes == NO_ANSWER if items is None else skipped
    truth = people.model if has_people else with_common_prior(people.model, people.population)
    z = rng.permutation(ndtri((np.arange(n) + 0.5) / n))
    theta = truth.theta_at(z[:, None, None], design)[:, 0]
    # Only among the fitted people do the covariates say anything of θ.
    has_impact = impact and truth is calibration.model
    found = [theta[:, 0]]
    for _ in range(2):
        codes, values = draw_answers(calibration, theta, design, np.zeros(n, int), rng)
        codes = np.ascontiguousarray(np.where(skipped, np.int8(NO_ANSWER), codes))
        is_measured = calibration.schema.codebook.is_measured
        answers = Dense(codes, np.ascontiguousarray(values * ~skipped[:, is_measured]), is_measured)
        sample = Sample(pd.RangeIndex(n), compact(answers), design, None, None, np.ones(n, bool))
        found.append(score_alone(calibration, sample, method, has_impact)[:, 0])
    return found
