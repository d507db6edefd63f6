import numpy as np
import pandas as pd
import pytest
from models.cases import draw, frame
from numpy.testing import assert_allclose

from latentscore import MNLFA, GradedResponse, MixedPCM, load, metrics
from latentscore.exceptions import InputError

MEANS = np.array([-0.5, 0.1, 0.4])


def sample(rng, n=900, n_items=6):
    group, age = np.arange(n) % 3, rng.normal(size=n)
    theta = MEANS[group] + 0.4 * age + rng.normal(size=n)
    X = frame([draw(rng, "graded", 1.3 * theta) for _ in range(n_items)])
    return X, pd.DataFrame({"site": np.array(list("abc"))[group], "age": age})


@pytest.fixture(scope="module")
def data():
    return sample(np.random.default_rng(0))


def test_they_are_the_parameters_of_a_model_with_the_groups(data):
    X, people = data
    model = MNLFA(mean="site", variance=None, dif=None).fit(X, people[["site"]])
    effects = model.parameters().query("kind == 'mean'")
    means = metrics.group_means(model, "site")
    assert means.index.tolist() == ["a", "b", "c"]
    assert_allclose(means["theta"], effects["estimate"].iloc[0] + [0, *effects["estimate"][1:]])
    assert means["theta_se"].iloc[0] == pytest.approx(effects["se"].iloc[0])
    for other in (GradedResponse().fit(X), MNLFA(variance=None, dif=None).fit(X, people[["site"]])):
        assert_allclose(metrics.group_means(other, people["site"]), means, atol=1e-3)


def test_errors_match_the_spread_over_samples():
    truth, z = MEANS / np.sqrt(MEANS.var() + 1.16), []
    for rng in np.random.default_rng(0).spawn(60):
        X, people = sample(rng)
        model = MNLFA(dif=None).fit(X, people, sample_weight=rng.uniform(0.3, 2, len(X)))
        means = metrics.group_means(model, "site")
        z.append((means["theta"] - truth) / means["theta_se"])
    assert np.std(z) == pytest.approx(1, abs=0.2)
    assert np.abs(np.mean(z, axis=0)).max() < 0.4


def test_copies_in_a_cluster_add_no_precision(data):
    options, rows = {"mean": ".", "variance": None, "dif": None}, np.arange(900).repeat(4)
    copies = [table.iloc[rows].reset_index(drop=True) for table in data]
    once = metrics.group_means(MNLFA(**options).fit(*data), "site")
    again = metrics.group_means(MNLFA(**options).fit(*copies, cluster=rows), "site")
    assert_allclose(again["theta"], once["theta"], atol=1e-3)
    assert_allclose(again["theta_se"], once["theta_se"], rtol=0.1)


def test_the_reference_scale_is_kept(data):
    X, people = data
    model = MNLFA(mean="site", variance=None, dif=None, scale="reference").fit(X, people[["site"]])
    effects = model.parameters().query("kind == 'mean'")["estimate"]
    assert_allclose(metrics.group_means(model, "site")["theta"], effects, atol=1e-6)
    shrunk = MNLFA(variance=None, dif=None, scale="reference").fit(X, people[["site"]])
    assert_allclose(metrics.group_means(shrunk, "site")["theta"], effects, atol=0.05)


@pytest.mark.filterwarnings("ignore::latentscore.exceptions.BoundaryWarning")
def test_refusals(data, tmp_path):
    X, people = data
    model = MNLFA(dif=None).fit(X, people)
    model.save(tmp_path / "model.json")
    for other, by, words in [
        (model, "age", "groups"),
        (model, "country", "country"),
        (model, people["site"].where(people.index > 5), "every fitted person"),
        (load(tmp_path / "model.json"), "site", "Fit it"),
        (MixedPCM(n_init=1).fit(X), people["site"], "classes"),
    ]:
        with pytest.raises(InputError, match=words):
            metrics.group_means(other, by)
