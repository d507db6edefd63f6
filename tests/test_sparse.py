"""Answers in lists give what the same answers give in a table."""

import warnings
from contextlib import contextmanager
from unittest.mock import patch

import numpy as np
import pandas as pd
import pytest
from models.cases import draw
from pandas.testing import assert_frame_equal

from latentscore import MNLFA, from_long, metrics
from latentscore.data import coded
from latentscore.data.coded import Dense, Listed

TYPES = ["binary", "graded", "gpcm", "pcm", "sequential", "nominal", "normal", "count"]


@contextmanager
def kept_as(form):
    with patch.object(coded, "_CELLS_FOR_AN_ANSWER", 0 if form is Listed else 10**9):
        yield


def as_long(wide):
    rows = (
        wide.rename_axis("person")
        .reset_index()
        .melt("person", var_name="item", value_name="answer")
    )
    return rows.sort_values("person", kind="stable")


def random_study(seed):
    """Any mix of item types, gaps, weights, clusters, impact, DIF and factors."""
    rng, n, n_items = np.random.default_rng(seed), 400, 10
    types = rng.choice(
        [TYPES[seed % 8], *rng.choice(TYPES[: 6 + 2 * (seed % 2)], 2)], n_items
    ).tolist()
    people = pd.DataFrame({"age": rng.normal(size=n), "group": rng.choice(["a", "b"], n)})
    theta = 0.4 * people["age"].to_numpy() + rng.normal(size=n)
    like = {"sequential": "graded", "nominal": "gpcm"}
    wide = pd.DataFrame({f"q{j}": draw(rng, like.get(t, t), theta) for j, t in enumerate(types)})
    wide = wide.mask(rng.random(wide.shape) < rng.uniform(0.2, 0.7, (n, 1)))
    options = {
        "item_type": dict(zip(wide, types, strict=True)),
        "mean": "age + group" if seed % 3 else None,
        "variance": "group" if seed % 3 == 2 else None,
        "dif": {"q0": "age", "q3": "group"} if seed % 4 < 2 else None,
        "factors": {"f": list(wide)[:5], "g": list(wide)[5:]} if seed % 5 == 4 else None,
        "weight_type": "frequency" if seed % 4 == 3 else "sampling",
    }
    design = {
        "covariates": people if options["mean"] or options["dif"] else None,
        "sample_weight": rng.integers(0, 4, n) if seed % 2 else None,
        "cluster": rng.integers(0, 40, n) if seed % 4 == 1 else None,
    }
    return wide, options, design


def results(X, options, design, form):
    with kept_as(form), warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        model = MNLFA(**options).fit(X, **design)
        assert isinstance(model.calibration_.sample().answers, form)
        return [
            pd.DataFrame({"loglik": [model.loglik_], "warnings": len(caught)}),
            model.parameters(),
            model.item_parameters(),
            *(model.score(X, design["covariates"], method=m) for m in ("eap", "map", "wle")),
            metrics.item_fit(model),
            metrics.person_fit(model),
        ]


@pytest.mark.parametrize("seed", range(12))
def test_lists_and_tables_give_the_same_results(seed):
    wide, options, design = random_study(seed)
    expected = results(wide, options, design, Dense)
    X = wide if seed % 3 == 1 else from_long(as_long(wide))
    for found, wanted in zip(results(X, options, design, Listed), expected, strict=True):
        assert_frame_equal(
            found, wanted, rtol=1e-4, atol=1e-4, check_names=False, check_index_type=False
        )
