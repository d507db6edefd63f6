import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.interpolate import BSpline

from latentscore.data import as_table
from latentscore.exceptions import InputError, LimitError, NotIdentifiedError

pytestmark = pytest.mark.filterwarnings("error")


def raw(schema, sample):
    design = schema.design
    return pd.DataFrame(sample.design * design.scale + design.centre, columns=design.names)


@pytest.mark.parametrize(
    ("formula", "names"),
    [
        (".", "age study site[B] site[C]"),
        ("~ 1 + age", "age"),
        ("1", ""),
        (". - study", "age site[B] site[C]"),
        ("age * study", "age study age:study"),
        ("study:age + age:study + age", "age study:age"),
        ("age * site", "age site[B] site[C] age:site[B] age:site[C]"),
        ("site + site:age", "site[B] site[C] site[A]:age site[B]:age site[C]:age"),
        ("(age + study)**2 - age:study", "age study"),
        ("age * study:log(age)", "age study:log(age) age:study:log(age)"),
        ("C(study)", "study[1]"),
        ("C(site, ref='c')", "site[A] site[B]"),
        ("C(site, Treatment(reference='B'))", "site[A] site[C]"),
        ("C(site, contr.treatment('B'))", "site[A] site[C]"),
        ("C(site, contr.treatment(3))", "site[B] site[C]"),
        ("C(site, contr.treatment(3, base=2))", "site[A] site[C]"),
        ("C(site, base=3)", "site[A] site[B]"),
        ("C(study, base=1)", "study[1]"),
        ("C(study, ref=1)", "study[0]"),
        ("age:study + age:site", "age:study age:site[B] age:site[C]"),
    ],
)
def test_formula_algebra(load, answers, people, formula, names):
    design = load(answers, people if names else None, formula)[0].design
    assert [design.names[k] for k in design.columns(formula)] == names.split()
    assert len(design.names) == 1 + len(names.split())


def test_columns_hold_the_right_values(load, answers, people):
    formulas = ("age * site", "I(-age^2 / 10) + np.log(age + 1) + I(age >= 50)", "scale(sqrt(age))")
    schema, sample = load(answers, people, formulas)
    age, b, c = people.age, people.site == "B", people.site == "C"
    root = np.sqrt(age)
    expected = [age, b, c, age * b, age * c, -(age**2) / 10, np.log(age + 1), age >= 50]
    expected.append((root - root.mean()) / root.std(ddof=0))
    assert_allclose(raw(schema, sample).iloc[:, 1:], np.transpose(expected), atol=1e-10)
    assert_allclose(sample.design.mean(axis=0), [1] + [0] * 9, atol=1e-12)
    assert_allclose(sample.design[:, 1:].std(axis=0), 1)
    assert_array_equal(schema.design.matrix(people[5:6]), sample.design[5:6])
    assert_allclose(schema.design.uncentred().matrix(people)[:, 1], age / age.std(ddof=0))


def test_terms_are_shared_between_formulas(load, answers, people):
    design = load(answers, people, ("age * C(site)", "site:age + age + site", "."))[0].design
    assert design.names == ("1", "age", "site[B]", "site[C]", "age:site[B]", "age:site[C]", "study")
    _, site, both = design.terms("site:age + age + site")
    assert (site.name, site.columns) == ("site", (2, 3))
    assert (both.name, both.columns) == ("age:site", (4, 5))
    assert both.factors == {"age", "site"}
    assert design.columns(None) == ()
    assert design.typical() == pytest.approx(
        {"age": people.age.mean(), "site": "B", "study": people.study.mean()}
    )


def test_polynomials_are_orthonormal(load, answers, people):
    year = 2020 - people.age
    columns = raw(*load(answers, year.to_frame("year"), "poly(year, 4)"))
    q, r = np.linalg.qr(np.vander(year - year.mean(), 5, increasing=True))
    assert_allclose(columns, q * np.sign(np.diag(r)) * np.sqrt(300), atol=1e-8)


def test_splines_have_knots_at_weighted_quantiles(load, answers, people):
    weights = np.random.default_rng(0).integers(1, 5, 300)
    people["age"] = np.exp(people.age / 4)
    schema, sample = load(answers, people, "bs(age, df=5)", weights)
    inner = np.quantile(np.repeat(people.age, weights), [1 / 3, 2 / 3])
    knots = [people.age.min()] * 4 + list(inner) + [people.age.max()] * 4
    expected = BSpline.design_matrix(people.age, knots, 3).toarray()[:, 1:]
    assert_allclose(raw(schema, sample).iloc[:, 1:], expected, atol=1e-12)
    ends = schema.design.matrix({"age": [people.age.max(), 1e12]})
    assert_array_equal(ends[0], ends[1])


@pytest.mark.parametrize("weight", [1, 0.003, 7])
def test_splines_have_the_knots_of_r(load, answers, people, weight):
    design = load(answers, people, "bs(age, df=6)", np.full(300, weight))[0].design
    assert_allclose(design.states["bs(age, df=6)"], np.quantile(people.age, np.linspace(0, 1, 5)))


@pytest.mark.parametrize("formula", ["{}:age", "{} * age", "{}:site", "site + site:{}", "{}"])
def test_a_comparison_is_a_factor(load, answers, people, formula):
    people["old"] = people.age >= 50
    written, computed = (load(answers, people, formula.format(x)) for x in ("I(age >= 50)", "old"))
    assert_array_equal(written[1].design, computed[1].design)


def test_covariates_in_X_are_not_items(load, answers, people):
    schema, _ = load(answers.join(people[["age", "site"]]), people[["study"]], ("age + site", "."))
    assert [item.name for item in schema.items] == list(answers)
    assert [term.name for term in schema.design.terms(".")] == ["study", "age", "site"]
    assert load(answers, None, ".")[0].design.columns(".") == ()
    assert load(answers, people.assign(junk=None), "age")[0].design.covariates == ("age",)


def test_odd_names(load, answers, people):
    names = ["Âge (années) + 1", "class", "site.id"]
    expected = load(answers, people, ("log(age) + C(study) + site", "."))[1].design
    formulas = ("log(`Âge (années) + 1`) + C(class) + site.id", ".")
    _, sample = load(answers, people.set_axis(names, axis=1), formulas)
    assert_array_equal(sample.design, expected)


def test_uncentred_covariates_are_not_mistaken_for_collinear(load, answers, people):
    people["year"] = np.round(2020 - people.age)
    formula = "year * study + I(year**2) + I(year**3)"
    assert len(load(answers, people, formula)[0].design.columns(formula)) == 5


def test_levels(load, answers, people):
    messy = [x if i % 3 else f" {x.lower()}\xa0" for i, x in enumerate(people.site)]
    schema, sample = load(answers, people.assign(site=messy), "site")
    assert schema.design.levels == {"site": ("A", "B", "C")}
    assert_array_equal(sample.design, load(answers, people, "site")[1].design)
    with pytest.raises(InputError, match="'site' holds the level 'D'"):
        schema.encode(as_table(answers, people.assign(site="D")))
    with pytest.raises(InputError, match="needs the covariates 'site'"):
        schema.encode(as_table(answers))
    declared = people.astype({"site": pd.CategoricalDtype(["Z", "C", "A", "B"]), "study": bool})
    levels = load(answers, declared, ".")[0].design.levels
    assert levels == {"study": (False, True), "site": ("C", "A", "B")}


@pytest.mark.parametrize(
    ("convert", "message"),
    [
        (lambda x: x.round(1).astype(str).str.replace(".", ","), "looks numeric"),
        (lambda x: x.round().astype(str).where(x.index != 3, "unknown"), "'unknown'"),
        (lambda x: x.round().astype(object).where(x.index != 3, "unknown"), "'unknown'"),
        (lambda x: x.round().astype(str), "to_numeric"),
        (lambda x: "P" + x.index.astype(str), "an ID"),
        (lambda x: pd.to_datetime(x.round() // 30, unit="D"), "dates"),
        (lambda x: x.where(x.index != 3, np.inf), "inf"),
        (lambda x: x.where(x.index > 2), "'age' for 3 of"),
    ],
)
def test_unusable_covariates(load, answers, people, convert, message):
    with pytest.raises(InputError, match=message) as error:
        load(answers, people.assign(age=convert(people.age)), ".")
    assert "'age'" in str(error.value)


@pytest.mark.parametrize("dtype", [object, "Float64"])
def test_missing_covariates(load, answers, people, dtype):
    gappy = people.astype({"age": dtype})
    gappy.loc[0, "age"], gappy.loc[1, "age"], gappy.loc[2, "site"] = None, -9, " "
    options = {"formulas": "age * site", "missing_values": {"age": -9}}
    filled = people.copy()
    filled.loc[:1, "age"], filled.loc[2, "site"] = people.age[2:].mean(), "B"
    imputed = load(answers, gappy, missing_covariates="impute", **options)[1]
    assert_allclose(imputed.design, load(answers, filled, **options)[1].design, atol=1e-12)

    answers.loc[0, "q1"] = 99
    dropped = load(answers, gappy, missing_covariates="drop", **options)[1]
    assert dropped.valid.tolist() == [False] * 3 + [True] * 297
    assert not dropped.design[:3].any()
    assert_allclose(dropped.design[3:], load(answers[3:], people[3:], **options)[1].design)


@pytest.mark.parametrize(
    ("change", "formula", "message"),
    [
        ({"age": 0.1}, ".", "'age' is not identified"),
        ({"site": "A"}, ".", "'site' is constant"),
        ({"year": lambda d: 2020 - d.age}, ".", "of 'age', 'year' in"),
        ({"study": lambda d: d.site == "B"}, ".", r"of 'study\[True\]', 'site\[B\]' in"),
        ({}, "poly(study, 2)", "too few different values"),
        ({}, "bs(study, df=5)", "too few different values"),
    ],
)
def test_what_is_not_identified(load, answers, people, change, formula, message):
    with pytest.raises(NotIdentifiedError, match=message):
        load(answers, people.assign(**change), formula)


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("agee", "Did you mean 'age'"),
        ("I(age - np.mean(age))", r"center\(x\)"),
        ("y ~ age", "right-hand side"),
        ("age +", "ends too early"),
        ("age - 1", "constant"),
        ("(1 + site):age", "1 in an interaction"),
        ("age + age**2", r"I\(age\*\*2\)"),
        ("log(study)", "study is 0"),
        ("log(site)", "used as a number"),
        ("C(site, ref='D')", "levels"),
        ("C(site, Sum)", "quotes"),
        ("C(site, contr.treatment(2))", "has 3 levels"),
        ("C(site, base=4)", "has 3 levels"),
        ("C(study, base=0)", "place"),
        ("I(age * 9**9**9**9)", "not a finite number"),
        ("I([x for x in age])", "cannot be read"),
        ("I(age.__class__)", "not a column"),
    ],
)
def test_unusable_formulas(load, answers, people, formula, message):
    with pytest.raises(InputError, match=message):
        load(answers, people, formula)


def test_formulas_and_column_names_never_run(load, answers, people, tmp_path):
    code = f"open('{tmp_path / 'ran'}', 'w')"
    for formula in (code, f"I({code})", f"C(site, {code})", f"bs(age, df={code})", f"{{{code}}}"):
        with pytest.raises(InputError):
            load(answers, people, formula)
    assert load(answers, people.rename(columns={"age": code}), ".")[0].design.names[1] == code
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    "formula", [".**30", "x0 + " * 5000 + "x0", "(" * 99 + "x0" + ")" * 99, f"I({'-' * 900}x0)"]
)
def test_oversized_formulas(load, answers, formula):
    with pytest.raises(LimitError):
        load(answers, np.random.default_rng(0).normal(size=(300, 40)), formula)
