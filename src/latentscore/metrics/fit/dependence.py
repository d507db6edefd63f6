"""Pairs of items that have more in common than θ explains."""

from typing import Any

import numpy as np
import pandas as pd

from latentscore.data.checks import check_choice
from latentscore.data.limits import MAX_ITEMS_IN_PAIRS, check_limit
from latentscore.engine.backends.threads import serial_blas
from latentscore.exceptions import InputError
from latentscore.inference.pairs import correlations, pair_sums
from latentscore.inference.quadrature import chunks
from latentscore.metrics.fit.gaps import are_routed
from latentscore.metrics.respondents import Respondents
from latentscore.results.labels import item_index
from latentscore.score.estimates import METHODS

_ENOUGH_PEOPLE = 200  # for chance to take Q3 past 0.2 in only one pair of 400


def q3(
    model: Any,
    X: Any = None,
    covariates: Any = None,
    *,
    method: str = "eap",
    sample_weight: Any = None,
) -> pd.DataFrame:
    """Yen's (1984) Q3: the correlation of two items' residuals.

    Parameters
    ----------
    model : fitted estimator
    X, covariates, sample_weight : optional
        As for `item_fit`.
    method : {"eap", "map", "wle", "ml"}, default="eap"
        The score at which answers are predicted. People with an infinite one are left out.

    Returns
    -------
    DataFrame
        A row for each pair that at least three people answered, the most dependent first. It has
        ``q3``, ``n``, and ``q3_adjusted``, which is Q3 minus its mean over the pairs (weighted by
        ``n``). Estimating θ pulls Q3 below 0, so judge the adjusted value; 0.2 is the usual limit.
        Chance often passes that in a small sample, so the adjusted value is NaN, and the pair comes
        last, if ``n`` is under 200 and under half of the largest.

    Examples
    --------
    >>> from latentscore import PartialCredit, metrics, simulate
    >>> X = simulate.pooled_studies(random_state=0).X
    >>> model = PartialCredit().fit(X.assign(again=X["item3"]))
    >>> metrics.q3(model).index[0]
    ('item3', 'again')
    """
    check_choice("method", method, METHODS)
    people = Respondents.of(model, X, covariates, sample_weight).one_by_one()
    n_items = len(people.calibration.model.items)
    check_limit("items for Q3", n_items, MAX_ITEMS_IN_PAIRS, "metrics.item_fit has no such limit.")
    posterior = people.posterior(method)
    rows = people.rows[~np.isinf(posterior.estimates[people.rows]).any(axis=(1, 2))]
    sums, counts = np.zeros((4, n_items, n_items)), np.zeros((n_items, n_items))
    with serial_blas():
        for part in chunks(len(rows), min(n_items, 128)):
            block = rows[part]
            theta = np.nan_to_num(posterior.estimates[block])[:, :, None]
            shares, design = posterior.class_probabilities[block], people.sample.design[block]
            residuals, seen = np.zeros((2, n_items, len(block)))
            for items, who, values in people.answers_in_batches(block):
                curve = people.curves.curve(items, theta[who], design[who])
                mean = np.einsum("nc,nc->n", shares[who], curve.mean[..., 0])
                residuals[items, who] = curve.points(values) - mean
                seen[items, who] = 1.0
            weights, heads = people.weights[block], people.counts[block]
            sums += (own := pair_sums(residuals, seen, weights))
            counts += own[0] if (weights == heads).all() else (seen * heads) @ seen.T
    if are_routed(people, posterior if method == "eap" else None):
        # One answer may have chosen the other item, and then hardly varies within their pair.
        sums[1] = 0.0
    first, second = np.triu_indices(n_items, 1)
    values, n = correlations(sums), counts[first, second]
    if not len(kept := np.flatnonzero((n >= 3) & np.isfinite(values))):
        raise InputError("Q3 needs at least three people who answered the same two items.")
    is_thin = n < min(_ENOUGH_PEOPLE, n.max() / 2)
    kept = kept[np.lexsort([-values[kept], is_thin[kept]])]
    names, values, n = item_index(people.calibration.schema), values[kept], n[kept]
    adjusted = np.where(is_thin[kept], np.nan, values - np.average(values, weights=n))
    return pd.DataFrame(
        {"q3": values, "q3_adjusted": adjusted, "n": n},
        pd.MultiIndex([names, names], [first[kept], second[kept]], names=["item_1", "item_2"]),
    )
