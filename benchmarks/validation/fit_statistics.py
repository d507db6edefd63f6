"""False alarms and power of the fit statistics: python -m benchmarks.validation.fit_statistics [n].

Every replication simulates answers, fits the model, and tests it at the 5% level.
"""

import sys
import warnings

import numpy as np
import pandas as pd

from latentscore import MNLFA, MixedPCM, MultidimPCM, PartialCredit, TwoPL, metrics, simulate
from latentscore.exceptions import InputError, LatentScoreWarning

N = 1000


def graded(rng, n_items, n_categories, slopes=None, extra=0.0):
    """Graded answers; `extra` is added to each person's propensity on each item."""
    slopes = rng.uniform(0.8, 2.0, n_items) if slopes is None else slopes
    propensity = slopes * (rng.normal(size=(N, 1)) - np.linspace(1, -1, n_items)) + extra
    cuts = np.arange(1, n_categories) - n_categories / 2
    return np.digitize(propensity + rng.logistic(size=(N, n_items)), cuts).astype(float)


def binary(rng):
    return TwoPL().fit(graded(rng, 15, 2))


def ratings(rng):
    return MNLFA().fit(graded(rng, 10, 5))


def weighted(rng):
    return TwoPL().fit(graded(rng, 15, 2), sample_weight=rng.lognormal(0, 0.5, N))


def missing(rng):
    X = simulate.response_styles(N, 10, "none", random_state=rng).X
    return PartialCredit().fit(X.mask(rng.random(X.shape) < 0.3))


def two_stages(rng):
    X, is_first = graded(rng, 12, 4), np.arange(12) % 3 == 0
    sums = X[:, is_first].sum(axis=1, keepdims=True)
    is_given = is_first | ((sums > np.median(sums)) == (np.arange(12) < 6))
    return MNLFA().fit(np.where(is_given, X, np.nan))


def covariates(rng):
    sample = simulate.pooled_studies(N, 12, random_state=rng)
    model = MNLFA(mean="age * study", dif=sample.dif, loading_dif=sample.loading_dif)
    return model.fit(sample.X, sample.covariates)


def style(rng):
    return MultidimPCM(styles=["ers"]).fit(simulate.response_styles(N, 10, random_state=rng).X)


def classes(rng):
    return MixedPCM(n_init=2).fit(simulate.response_styles(N, 10, "classes", random_state=rng).X)


def guessing(rng):
    X = graded(rng, 15, 2, np.r_[2.5, rng.uniform(0.8, 2.0, 14)])
    X[rng.random(N) < 0.25, 0] = 1
    return TwoPL().fit(X)


def flat_item(rng):
    return PartialCredit().fit(graded(rng, 15, 2, np.r_[0.75, np.full(14, 1.5)]))


def dependent_pair(rng):
    return MNLFA().fit(
        graded(rng, 10, 5, extra=1.5 * rng.normal(size=(N, 1)) * (np.arange(10) < 2))
    )


def careless(rng):
    X = graded(rng, 20, 5)
    X[: N // 20] = rng.integers(5, size=(N // 20, 20))
    return MNLFA().fit(X)


def flags(model, items, people):
    """The share flagged among these items, their pairs, and these people."""
    fit, pairs = metrics.item_fit(model).iloc[items], metrics.q3(model)["q3_adjusted"]
    if items.stop:
        pairs = pairs[[(0, 1)]]
    found = {
        "item_fit": (fit["p_value"] < 0.05).mean(),
        "infit_z": (fit["infit_z"].abs() > 1.96).mean(),
        "outfit_z": (fit["outfit_z"].abs() > 1.96).mean(),
        "c2": float(metrics.overall_fit(model)["p_value"] < 0.05),
        "q3": (pairs > 0.2).mean(),
        "lz_star": (metrics.person_fit(model)["p_value"].iloc[people] < 0.05).mean(),
    }
    try:
        return found | {"s_x2": (metrics.s_x2(model)["p_value"].iloc[items] < 0.05).mean()}
    except InputError:
        return found


def rates(cases, n_replications, items=slice(None), people=slice(None)):
    seeds = range(n_replications)
    return pd.DataFrame(
        {
            case.__name__: pd.DataFrame(
                flags(case(np.random.default_rng(seed)), items, people) for seed in seeds
            ).mean()
            for case in cases
        }
    ).T.round(3)


if __name__ == "__main__":
    warnings.simplefilter("ignore", LatentScoreWarning)
    n = int(sys.argv[1]) if len(sys.argv) > 1 else 200
    print(f"The model is true ({n} replications)")
    true = [binary, ratings, weighted, missing, two_stages, covariates, style, classes]
    print(rates(true, n), flush=True)
    print(f"\nThe first item or pair, or the first 5% of people, misfit ({n // 2} replications)")
    print(rates([guessing, flat_item, dependent_pair, careless], n // 2, slice(1), slice(N // 20)))
