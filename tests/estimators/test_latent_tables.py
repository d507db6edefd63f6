"""Correlations and a trait's shape, out to a table and back in."""

import io
import json

import numpy as np
import pandas as pd
import pytest

from latentscore import MNLFA, load
from latentscore.exceptions import InputError

FACTORS = {name: [f"{name}{j}" for j in range(3)] for name in "abc"}
PLAIN = {"item_type": "normal", "factors": FACTORS, "mean": None, "variance": None, "dif": None}


def three_traits(n=1500):
    rng = np.random.default_rng(0)
    age = rng.normal(size=n)
    shared = 0.75 + 0.1 * np.tanh(age[:, None])
    traits = shared**0.5 * rng.normal(size=(n, 1)) + (1 - shared) ** 0.5 * rng.normal(size=(n, 3))
    answers = traits.repeat(3, axis=1) + 0.5 * rng.normal(size=(n, 9))
    return pd.DataFrame(answers, columns=np.ravel(list(FACTORS.values()))), age


def held(**pairs):
    names = [",".join(pair) for pair in pairs]
    return pd.DataFrame({"kind": "correlation", "dimension": names, "estimate": pairs.values()})


def test_correlations_do_not_depend_on_the_order_of_the_factors():
    X = three_traits()[0]
    model = MNLFA(**PLAIN).fit(X)
    rows = model.parameters().query("kind == 'correlation'").set_index("dimension")
    assert rows.loc["b,c", "estimate"] == pytest.approx(model.latent_cov_.loc["b", "c"])
    assert rows["estimate"].between(rows["ci_low"], rows["ci_high"]).all()
    turned = MNLFA(**PLAIN | {"factors": {name: FACTORS[name] for name in "bca"}}).fit(X)
    first = turned.parameters().query("kind == 'correlation'").iloc[0]
    numbers = ["estimate", "se", "ci_low", "ci_high"]
    np.testing.assert_allclose(list(rows.loc["b,c", numbers]), list(first[numbers]), rtol=1e-3)


@pytest.mark.parametrize("origin", [0.5, 2000])
def test_moderated_correlations_come_back_from_their_table(origin):
    X, age = three_traits()
    people = pd.DataFrame({"age": age + origin})
    model = MNLFA(**PLAIN, correlation="age").fit(X, people)
    table = model.parameters()
    kinds = table.query("term == 'age'")["kind"].tolist()
    assert kinds == ["correlation_z", "correlation_z", "partial_correlation_z"]
    assert (table.query("kind == 'correlation'")["marginal"] > 0.7).all()
    bank = MNLFA.from_parameters(table)
    for impact in (True, False):
        scores = bank.score(X, people, impact=impact)
        np.testing.assert_allclose(scores, model.score(impact=impact), atol=1e-7)
    columns = ["kind", "term", "dimension", "estimate", "marginal"]
    pd.testing.assert_frame_equal(bank.parameters()[columns], table[columns], atol=1e-10)


def test_held_correlations_are_plain_ones():
    X = three_traits(300)[0]
    model = MNLFA(**PLAIN, fixed=held(ab=0.6, ac=0.5, bc=0.7)).fit(X)
    rows = model.parameters().query("kind == 'correlation'")
    np.testing.assert_allclose(rows["estimate"], [0.6, 0.5, 0.7])
    assert rows["se"].isna().all()
    for table, message in [
        (held(bc=0.7), "name 'b' first"),
        (held(ab=1.135), "Fisher's z"),
        (held(ab=0.9, ac=0.9, bc=-0.9), "contradict"),
    ]:
        with pytest.raises(InputError, match=message):
            MNLFA(**PLAIN, fixed=table).fit(X)


def test_a_format_1_file_held_fishers_z(tmp_path):
    X, path = three_traits(300)[0], tmp_path / "model.json"
    model = MNLFA(**PLAIN, fixed=held(ab=1.1).assign(kind="correlation_z")).fit(X)
    model.save(path)
    document = json.loads(path.read_text().replace("correlation_z", "correlation"))
    path.write_text(json.dumps(document | {"format_version": 1}))
    assert load(path).fit(X).latent_cov_.loc["a", "b"] == pytest.approx(np.tanh(1.1))


def test_a_flexible_trait_comes_back_from_its_table():
    rng = np.random.default_rng(0)
    theta = rng.gamma(2, 0.7, (1000, 1)) - 1.4
    X = pd.DataFrame(np.digitize(2 * theta + rng.logistic(size=(1000, 8)), [-1, 0, 2]))
    model = MNLFA(distribution="flexible").fit(X.add_prefix("q"))
    table = pd.read_csv(io.StringIO(model.parameters().to_csv()))
    assert table.query("kind == 'shape'")["category"].nunique() == 6
    assert "log_sd 3" in repr(model.summary())
    bank = MNLFA.from_parameters(table)
    assert bank.distribution == "flexible"
    np.testing.assert_allclose(bank.score(X.add_prefix("q")), model.score(), atol=1e-6)
    with pytest.raises(InputError, match="needs a row for each"):
        MNLFA.from_parameters(table[:-1])
