from itertools import product

import numpy as np
import pandas as pd
import pytest
from programme import answers, bank, model_of

from latentscore import MNLFA, PartialCredit, TwoPL, from_long, linking, score, simulate
from latentscore.exceptions import InputError


def test_t_scores_refer_to_the_population():
    X = answers(bank("pcm", 8), 3000, np.random.default_rng(0), sd=1.6)
    model = PartialCredit().fit(X)
    draws = score.rescale(model, score.plausible_values(model, n_draws=2, random_state=0))
    assert draws.agg(["mean", "std"]).mean(axis=1).tolist() == pytest.approx([50, 10], abs=0.2)
    plain = score.rescale(model, mean=100, sd=15, population=(0, 1))
    assert np.allclose(plain, model.score() * 15 + [100, 0])
    assert score.rescale(model, model.score().iloc[0]).equals(score.rescale(model).iloc[0])
    table = score.sum_score_table(model)
    assert score.rescale(model, table)["percentile"].equals(table["percentile"])


def test_a_linked_fit_reports_on_the_banks_scale():
    known = bank("binary", 8)
    model = TwoPL(fixed=known).fit(answers(known, 1000, np.random.default_rng(0), 1.0))
    assert np.allclose(score.rescale(model), model.score() * 10 + [50, 0])
    assert score.rescale(model, population="sample")["theta"].mean() == pytest.approx(50, abs=0.01)


@pytest.mark.parametrize("by_link", [True, False])
def test_a_chain_of_links_reports_against_its_first_year(by_link):
    known, rng = bank("binary", 10), np.random.default_rng(0)
    model = TwoPL().fit(answers(known, 2000, rng))
    for mean in (0.5, 1.0):
        X = answers(known, 2000, rng, mean)
        model = linking.link(TwoPL().fit(X), model).model if by_link else TwoPL(fixed=model).fit(X)
    assert np.allclose(score.rescale(model), model.score() * 10 + [50, 0])


@pytest.mark.parametrize(("item_type", "slope"), [("pcm", 1), ("binary", 2.5), ("binary", 0.3)])
def test_the_wle_of_a_sufficient_sum_is_that_of_its_answers(item_type, slope):
    model = model_of(bank(item_type, 4).assign(discrimination=slope))
    codes = [1, 2, 3, 4] if item_type == "pcm" else [0, 1]
    X = pd.DataFrame(product(codes, repeat=4)).add_prefix("i")
    table = score.sum_score_table(model, method="wle")[["theta", "theta_se"]]
    assert np.allclose(table.loc[X.sum(axis=1)], model.score(X, method="wle"), atol=1e-3)


@pytest.mark.parametrize("item_type", ["3pl", "graded", "sequential"])
def test_the_wle_of_any_sum_has_little_bias(item_type):
    model = model_of(bank(item_type, 25))
    table = score.sum_score_table(model, method="wle")
    assert np.isfinite(table.to_numpy()).all() and table["theta"].is_monotonic_increasing
    sums = simulate.from_model(model, n=10_000, theta=1.2, random_state=0).X.sum(axis=1)
    assert table["theta"][sums].mean() == pytest.approx(1.2, abs=0.02)


def test_a_table_for_a_stated_population():
    known = bank("graded", 5)
    stated = score.sum_score_table(model_of(known), population=(1, 0.5))
    assert np.allclose(
        stated, score.sum_score_table(model_of(known, prior_mean=1, prior_variance=0.25))
    )


def test_refusals():
    sample = simulate.pooled_studies(random_state=0)
    model = MNLFA(dif={"item1": "gender"}, mean=None, variance=None).fit(
        sample.X, sample.covariates
    )
    assert len(score.sum_score_table(model, {"gender": 1}, method="wle", population=(0, 2))) == 13
    for message, call in {
        "have DIF": lambda: score.sum_score_table(model, method="wle"),
        "population must be": lambda: score.sum_score_table(model, population=(0, 0)),
        "sd a positive": lambda: score.rescale(model, sd=-1),
        "a column for 'theta'": lambda: score.rescale(model, sample.X),
    }.items():
        with pytest.raises(InputError, match=message):
            call()


@pytest.mark.parametrize("table", ["parameters", "item_parameters"])
def test_items_named_by_several_columns_survive_a_csv_file(table, tmp_path):
    X = answers(bank("pcm", 4), 300, np.random.default_rng(0))
    X.columns = pd.MultiIndex.from_product([["it's, (a)", "b"], [1, 2]], names=["task", "rater"])
    rows = X.rename_axis("person").melt(ignore_index=False).reset_index()
    long = from_long(rows, person="person", item=["task", "rater"], answer="value")
    model = PartialCredit().fit(long)
    getattr(model, table)().to_csv(tmp_path / "bank.csv")
    read = pd.read_csv(tmp_path / "bank.csv")
    scores = PartialCredit.from_parameters(read).score(long, method="wle")
    assert np.allclose(scores, model.score(method="wle"))
    assert PartialCredit(fixed=read).fit(long).loglik_ == pytest.approx(model.loglik_)
    # Names that only look like tuples stay text.
    text = PartialCredit().fit(X.set_axis(list(map(str, X)), axis=1))
    rebuilt = PartialCredit.from_parameters(getattr(text, table)())
    assert list(rebuilt.feature_names_in_) == list(text.feature_names_in_)
