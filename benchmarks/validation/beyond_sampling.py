"""How often 95% intervals cover where the error is not only that of drawing people.

PYTHONPATH=tests python -m benchmarks.validation.beyond_sampling [replications] [design ...]
"""

import sys
import warnings
from functools import partial

import numpy as np
import pandas as pd
from marked_and_linked import ratings, two_years

from latentscore import PartialCredit, RatingScale, TwoPL, linking, metrics


def covers(estimate, se, truth):
    return np.mean(abs(np.asarray(estimate) - truth) < 1.96 * np.asarray(se))


def raters(rng, **effects):
    """Effects that the model lacks shrink its logits, so the truth is put in its unit."""
    X, theta = ratings(rng, **effects)
    model = RatingScale(difficulty="criterion + rater").fit(X)
    unit = model.difficulty_effects().loc["criterion[3]", "estimate"] / 0.9
    eap, wle = (model.score(method=method).to_numpy().T for method in ("eap", "wle"))
    equal = model.difficulty_effects().loc["rater[4]"]
    return {
        "found": "shared_marks" in model.calibration_.reports,
        "raters": covers(equal["estimate"], equal["se"], 0),
        "eap": covers(*eap, unit * theta),
        "wle": covers(*wle, unit * theta),
        "reliability": metrics.reliability(model)["empirical"].item(),
        "true reliability": np.corrcoef(eap[0], theta)[0, 1] ** 2,
    }


def lltm(rng, scatter, n_items=20, n=500):
    """The property has no effect, and the items scatter around that."""
    facts = pd.DataFrame({"length": rng.normal(size=n_items)})
    ease = rng.normal(size=(n, 1)) - rng.normal(0, scatter, n_items)
    X = ease + rng.logistic(size=ease.shape) > 0
    effects = PartialCredit(difficulty="length", item_covariates=facts).fit(X).difficulty_effects()
    return (effects["ci_low"] * effects["ci_high"] < 0).to_dict()


def linked(rng):
    old, X = two_years(rng)
    fits = {
        "fixed": TwoPL(fixed=old).fit(X),
        "table with se": TwoPL(fixed=old.parameters().dropna(subset="item")).fit(X),
        "plain numbers": TwoPL(fixed=old.item_parameters()).fit(X),
        "link": linking.link(TwoPL().fit(X), old).model,
    }
    found = {}
    for name, fit in fits.items():
        table = fit.parameters()
        mean, item = table.query("kind == 'mean'"), table.query("item == 'q13'")
        found[f"{name}, mean"] = covers(mean["estimate"], mean["se"], 0.4)
        found[f"{name}, new item"] = covers(item["estimate"], item["se"], [1.4, -1.4 * np.sin(13)])
    return found


DESIGNS = {
    "independent-marks": raters,
    "halo": partial(raters, halo=0.7),
    "halo-and-task": partial(raters, halo=0.6, task=0.6),
    "lltm-exact": partial(lltm, scatter=0.0),
    "lltm-scatter": partial(lltm, scatter=0.5),
    "linked": linked,
}

if __name__ == "__main__":
    warnings.simplefilter("ignore")
    for name in sys.argv[2:] or DESIGNS:
        rng, n = np.random.default_rng(2027), int(sys.argv[1]) if sys.argv[1:] else 300
        shares = pd.DataFrame([DESIGNS[name](rng) for _ in range(n)]).mean()
        print(name, *(f"{kind} {share:.1%}" for kind, share in shares.items()), sep=" | ")
