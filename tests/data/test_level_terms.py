"""Single levels and bends in formulas, and the way back from columns to a formula."""

import json

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.interpolate import CubicSpline

from latentscore.data import Schema, Term
from latentscore.data.formula.transforms import bend
from latentscore.exceptions import InputError, NotIdentifiedError

pytestmark = pytest.mark.filterwarnings("error")

ODD_LEVELS = [
    "Korea [Rep.]",
    "Côte d'Ivoire",
    "(18, 30]",
    "a] + b[",
    "x]:y",
    '"quoted"',
    "both ' and \" `",
    "back\\slash",
    "1-2",
]


def raw(design, people, columns=slice(None)):
    return (design.matrix(people) * design.scale + design.centre)[:, columns]


def saved_and_loaded(schema, design):
    saved = Schema(schema.items, (), design).to_dict()
    return Schema.from_dict(json.loads(json.dumps(saved))).design


@pytest.mark.parametrize(
    ("formula", "name", "values"),
    [
        ("site[B]", "site[B]", lambda d: d.site == "B"),
        ("site[ 'a' ]", "site[A]", lambda d: d.site == "A"),
        ("study[0]", "study[0]", lambda d: d.study == 0),
        ("C(study)[1.0]", "study[1]", lambda d: d.study == 1),
        ("site[A]:age", "site[A]:age", lambda d: (d.site == "A") * d.age),
        ("site[C]:study[0]", "site[C]:study[0]", lambda d: (d.site == "C") & (d.study == 0)),
        ("I(age > 50)[False]", "I(age > 50)[False]", lambda d: d.age <= 50),
        ("poly(age, 3, raw=True)[2]", "poly(age, 3, raw=True)[2]", lambda d: d.age**2),
        ("bend(age, 25, 40, 70)", "bend(age, 25, 40, 70)", lambda d: bend(d.age, 25, 40, 70)),
    ],
)
def test_terms_of_one_column(load, answers, people, formula, name, values):
    schema = load(answers, people, formula)[0]
    levels = {"site": list("ABC"), "study": [0, 1]}
    declared = Schema.declare({"q1": [0, 1]}, [name], levels=levels).design
    for design in (schema.design, saved_and_loaded(schema, schema.design), declared):
        assert design.names == ("1", name)
        assert design.terms(formula) == (Term(name, (1,), frozenset(name.split(":"))),)
        assert_allclose(raw(design, people, 1), values(people), atol=1e-9)
    assert declared.columns(".") == ((1,) if name in ("site[B]", "study[1]") else ())


def test_levels_share_the_columns_of_whole_terms(load, answers, people):
    formulas = ("age * site", "site[C] + site[A]", "site[B]:age", "site + site[B]")
    design = load(answers, people, formulas)[0].design
    assert design.names[-1] == "site[A]"
    assert [design.columns(text) for text in formulas] == [(1, 2, 3, 4, 5), (3, 6), (4,), (2, 3)]
    assert design.terms("site[B]:age")[0].name == "age:site[B]"


@pytest.mark.parametrize(
    ("formula", "error", "message"),
    [
        ("site + site[A]", NotIdentifiedError, "collinear"),
        ("site[D]", InputError, "'D', which is not a level"),
        ("site - site[B]", InputError, "cannot subtract"),
        ("site[A]:site[B]", InputError, "with itself"),
        ("site[A", InputError, "cannot be read"),
        ("bend(age, 40, 30, 60)", InputError, "rising"),
        ("bend(age, 30, 60)", InputError, "rising"),
    ],
)
def test_refusals(load, answers, people, formula, error, message):
    with pytest.raises(error, match=message):
        load(answers, people, formula)


def test_bend_is_a_natural_spline():
    knots, x = np.array([-1.5, 0.2, 3.0]), np.linspace(-1.5, 3, 50)
    spline = CubicSpline(knots, bend(knots, *knots), bc_type="natural")
    assert_allclose(bend(x, *knots), spline(x), atol=1e-12)
    assert bend(-9, *knots) == bend(-1.5, *knots) and bend(0, *knots) == 0
    assert bend(0.2, *knots) - bend(-9, *knots) == pytest.approx(1.7**3 / 4.5**2)
    assert bend(3 + 1e9, *knots) == pytest.approx(spline(3) + 1e9 * spline(3, 1), rel=1e-12)
    assert_array_equal(bend(x[:, None], -1.5, [0.2, 1], 3)[:, 1], bend(x, -1.5, 1, 3))


@pytest.mark.parametrize(
    ("formula", "columns", "expected"),
    [
        ("age * site", [], None),
        ("age * site", [0, 1, 2, 3, 4, 5], "age + site + age:site"),
        ("age * site", [3, 4, 5], "site[C] + age:site[B] + age:site[C]"),
        ("C(study) + site", [1, 2], "C(study) + site[B]"),
        ("C(site, ref='B')", [1, 2], "C(site, ref='B')"),
        ("C(site, ref='A')", [1, 2], "site"),
    ],
)
def test_formulas_of_columns_are_short(load, answers, people, formula, columns, expected):
    assert load(answers, people, formula)[0].design.formula_of(columns) == expected


def test_any_columns_have_a_formula(load, answers, people):
    rng = np.random.default_rng(0)
    people["odd `one`"] = rng.choice(ODD_LEVELS, 300)
    people["wave"] = rng.integers(1, 5, 300)
    people["arm"] = pd.Categorical(rng.choice(list("abc"), 300), list("bac"))
    formulas = (
        "C(`odd ``one```, ref='Côte d''Ivoire') + age * site + C(study) * C(arm, ref='a')",
        "poly(age, 2) + wave + I(age > 50):wave + site:study[1]",
        "C(wave, ref=3) + site:age",
    )
    schema = load(answers, people, formulas)[0]
    design = saved_and_loaded(schema, schema.design)
    for formula in formulas * 15:
        chosen = [k for k in design.columns(formula) if rng.random() < 0.8]
        text = design.formula_of(chosen)
        assert sorted(design.columns(text)) == sorted(chosen)
        again = load(answers, people, text)[0].design
        assert again.levels.items() <= design.levels.items()
        ours, theirs = raw(design, people, chosen), raw(again, people, slice(1, None))
        assert_allclose(*(x[:, np.argsort(people.index @ x)] for x in (ours, theirs)), atol=1e-9)


@pytest.mark.parametrize("level", ODD_LEVELS)
def test_any_level_has_a_spelling(load, answers, people, level):
    people["site"] = people.site.replace("B", level)
    text = 'site["{}"]:age'.format(level.replace('"', '""'))
    design = load(answers, people, text)[0].design
    declared = Schema.declare({"q1": [0, 1]}, [text], levels=design.levels).design
    assert design.names == declared.names == ("1", f"site[{level}]:age")
    if level not in ("a] + b[", "x]:y", '"quoted"'):
        assert design.columns(f"{design.names[1]} + {design.names[1]}") == (1,)


def test_a_bank_may_use_a_covariate_both_ways():
    terms = ["wave", "C(wave)[2]"]
    design = Schema.declare({"q1": [0, 1]}, terms, levels={"wave": [1, 2, 3]}).design
    assert design.names[1:] == tuple(terms)
    assert design.matrix({"wave": [2, 3]}).tolist() == [[1, 2, 1], [1, 3, 0]]
