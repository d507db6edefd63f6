"""Codes for no answer, labelled numbers and numbered groups among the covariates."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from latentscore.data import ReadOptions, as_table, learn_schema
from latentscore.data.formula.spikes import Ends, refuse_spikes
from latentscore.exceptions import InputError

pytestmark = pytest.mark.filterwarnings("error")

CLEAN = {
    "age": lambda rng, n: rng.uniform(18, 85, n).round(),
    "age up to 99": lambda rng, n: rng.normal(75, 12, n).round().clip(max=99),
    "student": lambda rng, n: (18 + rng.lognormal(0.7, 0.9, n)).round(),
    "income": lambda rng, n: rng.lognormal(10, 1, n).round(-2),
    "capped income": lambda rng, n: rng.lognormal(10, 1, n).round().clip(max=99_999),
    "power law": lambda rng, n: (10 + 10 * rng.pareto(1, n)).round().clip(max=999),
    "hours": lambda rng, n: (rng.random(n) < 0.7) * rng.normal(40, 3, n).round(),
    "spending": lambda rng, n: (rng.random(n) < 0.1) * rng.lognormal(6, 1, n).round(),
    "year": lambda rng, n: rng.integers(1940, 2000, n),
    "count": lambda rng, n: rng.negative_binomial(0.5, 0.3, n),
    "days": lambda rng, n: rng.choice([0, 1, 2, 3, 4, 5, 7], n),
    "change": lambda rng, n: (3 * rng.standard_t(4, n)).round(),
    "sex": lambda rng, n: rng.integers(1, 3, n),
    "effect coded": lambda rng, n: rng.integers(-1, 2, n),
    "schooling": lambda rng, n: rng.integers(1, 6, n),
    "z": lambda rng, n: rng.normal(size=n),
}


def with_codes(kind, codes):
    values = CLEAN[kind](np.random.default_rng(0), 300).astype(float)
    values[:12] = np.resize(codes, 12)
    return pd.DataFrame({"x": values})


@pytest.mark.parametrize(
    ("kind", "codes"),
    [
        *(("age", [code]) for code in (999, 99, -9, -1, 500, 999.9)),
        ("age", [-2, -1, 997, 998, 999]),
        ("income", [-9]),
        ("income", [9_999_999]),
        ("year", [0]),
        ("year", [9999]),
        ("count", [99]),
        ("sex", [9]),
        ("schooling", [8, 9]),
        ("z", [-9]),
    ],
)
def test_a_spike_is_refused_and_the_advice_works(load, answers, kind, codes):
    people = with_codes(kind, codes)
    with pytest.raises(InputError) as error:
        load(answers, people, "x")
    assert f"missing_values={ {'x': codes} }" in str(error.value)
    sample = load(answers, people, "x", missing_values={"x": codes}, missing_covariates="drop")[1]
    assert sample.valid.sum() == 288


def test_a_spike_matters_only_where_it_is_a_number(load, answers):
    people = with_codes("schooling", [99])
    assert load(answers, people, "C(x)")[0].design.levels["x"][-1] == 99
    assert load(answers, people, "x", weights=people.x < 99)[0].design.centre[1] < 5
    with pytest.raises(InputError, match="holds 99 in 12 row"):
        load(answers, people, "I(x > 3)", missing_values={"x": [98]})


def test_a_spike_may_be_declared_real(load, answers):
    people = with_codes("age", [99])
    design = load(answers, people, "x", missing_values={"x": []})[0].design
    assert design.centre[1] == pytest.approx(people.x.mean())


def test_partitions_find_the_same_spike(load, answers):
    people = with_codes("age", [-9, 99])
    tables = [as_table(answers[k::7], people[k::7]) for k in range(7)]
    with pytest.raises(InputError) as in_parts:
        learn_schema(lambda task: list(map(task, tables)), ReadOptions(formulas=("x",)))
    with pytest.raises(InputError) as whole:
        load(answers, people, "x")
    assert str(in_parts.value) == str(whole.value)


def test_clean_covariates_are_rarely_refused():
    rng, refused = np.random.default_rng(0), 0
    for draw in CLEAN.values():
        for n in [40, 100, 300, 1000, 3000] * 50:
            ends = Ends.of(draw(rng, n).astype(float), 50)
            try:
                refuse_spikes("x", ends, lambda _, ends=ends: ends)
            except InputError:
                refused += 1
    assert refused <= len(CLEAN) * 250 / 1000


@pytest.fixture(params=["dta", "sav"])
def through_a_file(request, tmp_path):
    def read_back(people, labels):
        path = tmp_path / f"people.{request.param}"
        if request.param == "dta":
            people.to_stata(path, value_labels={"x": labels}, write_index=False)
            return pd.read_stata(path)
        pytest.importorskip("pyreadstat").write_sav(
            people, path, variable_value_labels={"x": labels}
        )
        return pd.read_spss(path)

    return read_back


@pytest.mark.parametrize(("kind", "code"), [("age", 999), ("sex", 999), ("age", 50)])
def test_a_number_with_labels_stays_a_number(load, answers, through_a_file, kind, code):
    people = with_codes(kind, [code])
    labelled = through_a_file(people, {999: "Refused"})
    found, expected = (
        load(answers, table, ".", missing_values={"x": missing}, missing_covariates="impute")[1]
        for table, missing in [(labelled, "Refused"), (people, 999)]
    )
    assert_allclose(found.design, expected.design)


def test_labels_that_hide_numbers_are_refused(load, answers, through_a_file):
    people = with_codes("schooling", [1])
    labelled = through_a_file(people, {1: "None at all", 5: "Degree"})
    with pytest.raises(InputError, match=r"'Degree', 'None at all'.*convert_categoricals"):
        load(answers, labelled, "x")
    assert len(load(answers, labelled, "C(x)")[0].design.levels["x"]) == 5


@pytest.mark.parametrize("codes", [[1, 2, 3], [36, 40, 276, 840], [1.0, 2.0, 5.0], range(1, 27)])
@pytest.mark.parametrize("dtype", [str, "category"])
def test_codes_turned_into_text_are_levels(load, answers, codes, dtype):
    people = pd.DataFrame({"x": np.resize(codes, 300)})
    converted = load(answers, people.astype(dtype), ".")[1]
    assert_allclose(converted.design, load(answers, people, "C(x)")[1].design)
