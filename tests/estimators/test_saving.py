import json
import pickle
import subprocess
import sys
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from estimators.cases import CASES, ITEMS, assert_same, fitted, simulated

from latentscore import MNLFA, PartialCredit, TwoPL, load, simulate
from latentscore.data import limits
from latentscore.exceptions import DataWarning, InputError, ModelFileError
from latentscore.inference import covariance

FIXTURES = Path(__file__).parents[1] / "fixtures"


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.json"


def reloaded(model, path):
    model.save(path)
    return load(path)


def test_a_loaded_model_is_whole(case, path):
    model = fitted(case, with_covariates=True)
    loaded = reloaded(model, path)
    assert (type(loaded), loaded.get_params()) == (type(model), model.get_params())
    assert repr(loaded.summary()) == repr(model.summary())
    pd.testing.assert_frame_equal(loaded.parameters(), model.parameters(), atol=1e-10)
    for name, report in model.calibration_.reports.items():
        pd.testing.assert_frame_equal(
            loaded.calibration_.reports[name], report, check_dtype=name != "priors"
        )
    for options in ({"impact": False}, {"method": "wle"}):
        assert_same(
            loaded.score(case.X, covariates=case.people, **options), model.score(**options), 1e-10
        )
    with pytest.raises(InputError, match="holds no people"):
        loaded.score()
    text = path.read_text()
    loaded.save(path)
    assert path.read_text() == text
    people = case.formula_option and case.people
    assert_same(loaded.fit(case.X, covariates=people).score(), model.score(), 1e-10)


def test_scores_in_a_new_process(tmp_path):
    for name, case in CASES.items():
        fitted(case, with_covariates=True).save(tmp_path / f"{name}.json")
        case.X.join(case.people).to_pickle(tmp_path / f"{name}.data")
    script = """
import pathlib, sys, pandas, latentscore
for path in pathlib.Path().glob("*.json"):
    X = pandas.read_pickle(path.with_suffix(".data"))
    latentscore.load(path).score(X).to_pickle(path.with_suffix(".scores"))
assert "dask" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)
    for name, case in CASES.items():
        assert_same(pd.read_pickle(tmp_path / f"{name}.scores"), fitted(case, True).score(), 1e-10)


def test_ties_of_format_1_are_migrated(path):
    old = load(FIXTURES / "tied_classes.json")
    ties = old.calibration_.model.table.ties
    assert len(ties) == 6
    assert all(tie == ((row._replace(latent_class=0), 1.0),) for row, tie in ties.items())
    old.save(path)
    assert '"format_version": 2' in path.read_text()
    assert load(path).calibration_.model.table.ties == ties
    pd.testing.assert_frame_equal(load(path).parameters(), old.parameters())


@pytest.mark.parametrize("name", sorted(file.stem for file in FIXTURES.glob("*.json")))
def test_files_of_every_format_always_load(name):
    expected = pd.read_csv(FIXTURES / f"{name}.csv")
    model = load(FIXTURES / f"{name}.json")
    scores = model.score(expected)
    # The slack is for finer integration rules in later releases.
    assert_same(scores, expected[list(scores)], 1e-4)
    assert model.parameters()["se"].notna().any()


def test_pickling(case):
    model = fitted(case, with_covariates=True)
    twin = pickle.loads(pickle.dumps(model))
    assert_same(twin.score(), model.score(), 0)
    pd.testing.assert_frame_equal(twin.parameters(), model.parameters())


def test_options_of_every_type_survive(path):
    X = simulated()[0].set_axis([0, 1, ("a", 2), "é\udc80", "q5", "q6"], axis=1)
    model = PartialCredit(
        items=X.columns,
        categories={0: range(1, 5), ("a", 2): np.arange(1, 5)},
        missing_values=(np.nan, np.int64(9), pd.NA),
        reverse=set(),
        random_state=np.random.default_rng(0),
    )
    for fixed in (
        None,
        PartialCredit().fit(X),
        pd.DataFrame({"threshold_1": [-1], "threshold_2": 0, "threshold_3": 1.5}),
    ):
        loaded = reloaded(model.set_params(fixed=fixed).fit(X), path)
        assert_same(loaded.fit(X).score(), model.score(), 1e-10)


def test_splines_reports_and_banks_survive(path):
    X, people = simulated()
    X["q1"] = X["q1"].where(people["site"] == "A")
    model = MNLFA(mean="bs(age, df=4) + site", dif={"q1": "site"}).fit(X, people)
    loaded = reloaded(model, path)
    assert_same(loaded.score(X[:3], people[:3]), model.score()[:3], 1e-10)
    pd.testing.assert_frame_equal(loaded.not_estimable_, model.not_estimable_)
    sample = simulate.pooled_studies(random_state=0)
    data = sample.X, sample.covariates
    assert_same(reloaded(sample.model, path).score(*data), sample.model.score(*data), 1e-10)


def test_no_respondent_is_in_the_file(path):
    X, people = (part.set_axis([f"person{k}" for k in range(600)]) for part in simulated())
    MNLFA(dif=None).fit(X, people, cluster=[f"school{k % 30}" for k in range(600)]).save(path)
    text = path.read_text()
    assert not any(word in text for word in ["person", "school", *map(str, people["age"])])


def test_a_large_covariance_is_packed(path):
    model = PartialCredit().fit(simulated(n_items=105)[0])
    pd.testing.assert_frame_equal(reloaded(model, path).parameters(), model.parameters())
    assert isinstance(json.loads(path.read_text())["covariance"]["lower_triangle"], str)


def test_a_model_too_large_for_standard_errors_still_saves(path, monkeypatch):
    monkeypatch.setattr(covariance, "MAX_PARAMETERS_WITH_ERRORS", 5)
    X = np.random.default_rng(0).integers(4, size=(400, 6))  # the fit, too, would like them
    model = PartialCredit().fit(X)
    loaded = reloaded(model, path)
    assert_same(loaded.score(X), model.score(), 1e-10)
    assert loaded.parameters()["se"].isna().all()


def test_a_failed_save_leaves_the_old_file(path, monkeypatch):
    def fail(descriptor):
        raise OSError(28, "No space left on device")

    path.write_text("old")
    monkeypatch.setattr("os.fsync", fail)
    with pytest.raises(OSError, match=r"No space.*model\.json"):
        fitted(CASES["TwoPL"]).save(path)
    assert [file.read_text() for file in path.parent.iterdir()] == ["old"]


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda text: text[: len(text) // 2], "damaged"),
        (lambda text: "", "damaged"),
        (lambda text: "[" * 100_000, "damaged"),
        (lambda text: '{"a": 1}', "not a model"),
        (lambda text: text.replace('"format_version": 1', '"format_version": 99'), "Upgrade"),
        (lambda text: text.replace('"TwoPL"', '"os.system"'), "estimator"),
        (lambda text: text.replace('"value": 0.0', '"value": NaN'), "finite"),
        (lambda text: text.replace('"value": 0.0}', '"value": 1e300}'), "too extreme"),
        (lambda text: text.replace('"max_iter"', '"__class__"'), "option"),
    ],
)
def test_damaged_and_newer_files(path, damage, message):
    path.write_text(damage((FIXTURES / "TwoPL.json").read_text()))
    with pytest.raises(ModelFileError, match=message):
        load(path)


def test_an_oversized_file(monkeypatch):
    monkeypatch.setattr(limits, "MAX_FILE_BYTES", 100)
    with pytest.raises(ModelFileError, match="too large"):
        load(FIXTURES / "TwoPL.json")


def test_formulas_in_a_file_are_never_run(path):
    witness = path.with_name("ran")
    code = f"I(open({str(witness)!r}, 'w'))"
    saved = json.loads((FIXTURES / "MNLFA.json").read_text())
    saved["options"]["mean"] = code
    path.write_text(json.dumps(saved))
    with pytest.raises(InputError):
        load(path).fit(*simulated())
    saved["schema"]["design"]["columns"][0]["parts"][0] |= {"kind": "expression", "text": code}
    path.write_text(json.dumps(saved))
    with pytest.raises(ModelFileError):
        load(path)
    assert not witness.exists()


def test_a_subclass_saves_as_its_estimator(path):
    class Mine(TwoPL):
        pass

    assert type(reloaded(Mine().fit(CASES["TwoPL"].X[ITEMS]), path)) is TwoPL


def test_a_changed_digit_is_noticed(path):
    fitted(CASES["TwoPL"]).save(path)
    saved = json.loads(path.read_text())
    path.write_text(json.dumps(saved, indent=4, sort_keys=True))
    with warnings.catch_warnings(action="error"):
        load(path)
    saved["model"]["parameters"][0]["value"] += 0.01
    path.write_text(json.dumps(saved))
    with pytest.warns(DataWarning, match="has changed since it was saved"):
        load(path)
