import warnings

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from latentscore.exceptions import InputError

pytestmark = pytest.mark.filterwarnings("error::latentscore.exceptions.DataWarning")


def test_spss_file_by_either_reader(load, shared):
    pyreadstat = pytest.importorskip("pyreadstat")
    path = shared / "data" / "efc.sav"
    labels = pd.read_spss(path).filter(like="cop")
    numbers = pyreadstat.read_sav(path, user_missing=True)[0].filter(like="cop")
    with pytest.raises(InputError, match="categories"):
        load(labels)
    with pytest.raises(InputError, match=r"missing_values=\[9\]"):
        load(numbers)
    expected = numbers.replace(9, np.nan).fillna(0) - 1
    scale = ["never", "sometimes", "often", "always"]
    assert_array_equal(load(labels, categories=scale)[1].codes, expected)
    assert_array_equal(load(numbers, missing_values=9)[1].codes, expected)


def test_text_answers(load, shared):
    X = pd.read_csv(shared / "data" / "pisa2009_usa_reading_attitude_text.csv")
    scale = ["strongly disagree", "disagree", "agree", "strongly agree"]
    sample = load(X, categories=scale, reverse="ST24Q01")[1]
    assert sample.codes[0].tolist() == [0, 0, 0, 2, 0, 0, 1, 2, 3, 1, 0]
    assert (~sample.valid).sum() == 40


def test_missing_covariates(load, shared):
    bfi, formula = pd.read_csv(shared / "data" / "bfi.csv"), "age + gender + C(education)"
    with pytest.raises(InputError, match="'education' for 223"):
        load(bfi, formulas=formula)
    schema, sample = load(bfi, formulas=formula, missing_covariates="drop")
    assert (len(schema.items), sample.valid.sum()) == (25, 2800 - 223)
    assert schema.design.levels == {"education": (1, 2, 3, 4, 5)}


def test_booklets_with_weights_and_clusters(load, shared):
    timss = pd.read_csv(shared / "data" / "timss2011_g4_aut.csv")
    items = timss.filter(regex="^M0").columns
    sample = load(timss, items=items, weights="TOTWGT", cluster="IDSCHOOL")[1]
    assert_array_equal(sample.codes, timss[items].fillna(-1))
    assert_array_equal(sample.clusters, timss.IDSCHOOL)


def test_a_small_skewed_sample_finds_the_common_scale(load, shared):
    X = pd.read_csv(shared / "data" / "promis_anxiety.csv").filter(regex="^R")
    for start in range(0, 700, 100):
        with warnings.catch_warnings(action="ignore"):
            schema = load(X[start : start + 50])[0]
        assert {item.next_codes[1] or item.scale[-1] for item in schema.items} == {5}


REAL = {
    "bfi": (r"^[ACENO]\d", "gender"),
    "conspiracist_beliefs": ("^q", "area"),
    "ds14": ("^(Na|Si)", "Male"),
    "essay_ratings": ("^k", "rater"),
    "icar_options": (".", None),
    "mathexam14w": ("^credit_", "group"),
    "pisa2006_reading": ("^R", "country"),
    "promis_anxiety": ("^R", "age"),
    "spi": ("^q_", "sex"),
    "state_anxiety": ("^(?!study|time|id)", "study"),
    "verbal_aggression": ("^S", "gender"),
}


@pytest.mark.parametrize("name", REAL)
def test_real_files_pass_the_checks(load, shared, name):
    data, (pattern, covariate) = pd.read_csv(shared / "data" / f"{name}.csv"), REAL[name]
    items = list(data.filter(regex=pattern))
    with warnings.catch_warnings(action="ignore"):
        schema = load(data, formulas=covariate or (), items=items, missing_covariates="drop")[0]
    assert [item.name for item in schema.items] == items


@pytest.mark.parametrize("name", ["bfi", "conspiracist_beliefs", "state_anxiety"])
@pytest.mark.parametrize("way", [-1, 1])
def test_real_gaps_that_were_given_a_code(load, shared, name, way):
    X = pd.read_csv(shared / "data" / f"{name}.csv").filter(regex=REAL[name][0])
    code = int(way * (way * X).max(axis=None) + way)
    with warnings.catch_warnings(action="ignore"), pytest.raises(InputError) as error:
        load(X.fillna(code))
    assert f"missing_values=[{code}]" in str(error.value)
