from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from programme import bank, model_of

from latentscore import Bifactor, adaptive, metrics
from latentscore.exceptions import InputError

CONTENT = {"a": ["i0", "i1", "i2", "i3"], "b": ["i4", "i5", "i6"], "rivals": ["i3", "i4", "i8"]}
LIMITS = {"a": 1, "b": (2, None), "rivals": (None, 1)}


def is_allowed(form):
    a, b, rivals = (len(set(form) & set(items)) for items in CONTENT.values())
    return a == 1 and b >= 2 and rivals <= 1 and "i9" in form and "i10" not in form


@pytest.mark.parametrize("item_type", ["3pl", "graded", "nominal", "count"])
def test_a_form_is_the_best_of_all(item_type):
    model, names = model_of(bank(item_type, 11)), [f"i{j}" for j in range(11)]
    forms = [list(form) for form in combinations(names, 5) if is_allowed(form)]
    grid = np.linspace(-6, 6, 121)
    for theta, objective, points, value in [
        (None, "mean", grid, lambda test: test @ np.exp(-(grid**2) / 2)),
        (1.0, "mean", [1.0], np.mean),
        ([-2, 0, 2], "minimum", [-2, 0, 2], np.min),
    ]:
        information = metrics.information(model, points)
        options = {"content": CONTENT, "limits": LIMITS, "include": "i9", "items": names[:10]}
        found = adaptive.short_form(model, 5, theta, objective=objective, **options)
        values = [value(information[form].to_numpy().sum(axis=1)) for form in [found, *forms]]
        assert found in forms and values[0] == pytest.approx(max(values), rel=1e-9)


def test_content_by_item_and_a_stated_population():
    model = model_of(bank("binary", 12))
    areas = pd.Series(list("xyz") * 4, [f"i{j}" for j in range(12)])
    assert set(areas[adaptive.short_form(model, 3, content=areas, limits={"y": 3})]) == {"y"}
    assert adaptive.short_form(model, 3, population=(2, 0.01)) == adaptive.short_form(model, 3, 2)


@pytest.mark.parametrize(
    ("message", "options"),
    [
        ("No 2 of these", {"content": CONTENT, "limits": {"a": 3}}),
        ("has only 3", {"content": CONTENT, "limits": {"b": 4}}),
        ("not an area", {"content": CONTENT, "limits": {"c": 1}}),
        ("must be a number of items", {"content": CONTENT, "limits": {"a": 0.5}}),
        ("without limits", {"content": CONTENT}),
        ("must map the areas", {"limits": {"a": 1}}),
    ],
)
def test_refusals(message, options):
    with pytest.raises(InputError, match=message):
        adaptive.short_form(model_of(bank("binary", 11)), 2, **options)


@pytest.mark.parametrize(
    "options",
    [{}, {"include": ["q0"], "content": {"a": ["q1", "q4", "q7"]}, "limits": {"a": (2, 3)}}],
)
def test_a_bifactor_form_spreads_over_the_groups(options):
    """The first group's items are the best one by one, but mostly repeat each other."""
    group = np.arange(9) % 3
    table = pd.DataFrame({"loading_theta": 1.9 - 0.2 * group - 0.01 * np.arange(9), "intercept": 0})
    table = table.assign(**{f"loading_g{g}": 1.5 * (group == g) for g in range(3)})
    model = Bifactor.from_parameters(table.rename("q{}".format))
    forms = [list(form) for form in combinations(model.item_parameters().index, 3)]
    if options:
        forms = [f for f in forms if "q0" in f and len({"q1", "q4", "q7"} & set(f)) == 2]
    best = max(forms, key=lambda form: metrics.information(model, 0, items=form).sum().sum())
    assert adaptive.short_form(model, 3, 0, **options) == best
    assert options or best == ["q0", "q1", "q2"]
