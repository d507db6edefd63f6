"""What a table of parameters carries beside its values."""

import numpy as np
import pandas as pd
import pytest
from estimators.cases import assert_same, simulated
from estimators.test_banks import through_csv

from latentscore import MNLFA, ExploratoryFactors, PartialCredit, TwoPL, metrics, score, simulate
from latentscore.exceptions import DataWarning, InputError

TABLES = ["parameters", "item_parameters"]


def two_years(estimator):
    X = simulate.pooled_studies(n=1500, dif_share=0, random_state=1).X
    old = estimator().fit(X.iloc[:, :8])
    return X, old, estimator(fixed=old).fit(X[X.sum(axis=1) > 2])


def test_a_stated_prior_comes_before_that_of_the_items_rows():
    X, old, _ = two_years(PartialCredit)
    table = old.item_parameters()
    bare = table.drop(columns="latent_distribution")
    for variance in (1.0, 3.0):
        banks = (PartialCredit.from_parameters(t, prior_variance=variance) for t in (table, bare))
        assert_same(*(bank.score(X) for bank in banks))


def test_some_items_keep_the_correlations_of_their_own_factors():
    X = simulate.questionnaire(400, random_state=0).X
    fit = MNLFA(factors={"a": X.columns[:5], "b": X.columns[5:10], "c": X.columns[10:]}).fit(X)
    table = fit.item_parameters()
    for bank in (
        MNLFA.from_parameters(table[5:]),
        MNLFA.from_parameters(table[5:].drop(columns="discrimination_a")),
        MNLFA.from_parameters(table, items=list(X)[5:]),
    ):
        assert_same(bank.latent_cov_, fit.latent_cov_.iloc[1:, 1:])


@pytest.mark.parametrize("table", TABLES)
def test_correlations_survive_sorting_and_commas_in_names(table):
    X = simulate.questionnaire(400, random_state=0).X
    fit = MNLFA(factors={"b, b": X.columns[:5], "c": X.columns[5:10], "a": X.columns[10:]}).fit(X)
    turned = getattr(fit, table)().iloc[::-1, ::-1]
    found = MNLFA.from_parameters(turned).latent_cov_.reindex_like(fit.latent_cov_)
    assert_same(found, fit.latent_cov_)


@pytest.mark.parametrize("estimator", [TwoPL, PartialCredit])
@pytest.mark.parametrize("table", TABLES)
def test_a_linked_models_table_reports_against_the_first_year(estimator, table):
    X, _, new = two_years(estimator)
    bank = estimator.from_parameters(through_csv(getattr(new, table)()))
    assert_same(score.rescale(bank, bank.score(X)), score.rescale(new, new.score(X)), 1e-5)


def test_a_table_lends_its_population_as_its_model_does():
    X, old, new = two_years(PartialCredit)
    by_table = PartialCredit(fixed=old.item_parameters()).fit(X[X.sum(axis=1) > 2])
    assert_same(score.rescale(by_table), score.rescale(new), 1e-3)


@pytest.mark.parametrize("estimator", [TwoPL, PartialCredit])
def test_rows_of_several_fits_need_one_population(estimator):
    X, old, new = two_years(estimator)
    first = old.item_parameters()
    linked = estimator.from_parameters(pd.concat([first, new.item_parameters()[8:]]))
    assert_same(linked.latent_cov_, old.latent_cov_)
    apart = pd.concat([first, PartialCredit().fit(X.iloc[:, 8:]).item_parameters()])
    with pytest.warns(DataWarning, match="differ in their latent_distribution"):
        MNLFA.from_parameters(apart, item_type="binary")


def test_codes_for_missing_values_stay_codes():
    X, people = simulated()
    X, people = X + np.random.default_rng(0).normal(size=X.shape), people[["age"]].copy()
    X.iloc[:9, 0], people.iloc[9:12] = -9, -1
    options = {"item_type": "normal", "missing_covariates": "drop"}
    fit = MNLFA(mean="age", dif=None, missing_values={"q1": -9, "age": -1}, **options)
    bank = MNLFA.from_parameters(through_csv(fit.fit(X, people).parameters()), **options)
    assert_same(bank.score(X, people), fit.score())
    wide = MNLFA.from_parameters(through_csv(fit.item_parameters()))
    assert_same(wide.score(X[:9]), fit.score(impact=False)[:9])


@pytest.mark.parametrize("table", TABLES)
def test_a_general_factor_stays_general(table):
    X = simulate.questionnaire(400, n_factors=2, random_state=0).X
    fit = ExploratoryFactors(3, rotation="bifactor", item_type="normal").fit(X)
    bank = ExploratoryFactors.from_parameters(through_csv(getattr(fit, table)()))
    assert_same(metrics.omega(bank), metrics.omega(fit))


@pytest.mark.parametrize("cell", ["[1]", "[('variance', 'theta', -1)]", "[('x', 'theta', 1)]", "?"])
def test_a_damaged_distribution_is_refused(cell):
    table = pd.DataFrame({"loading": [1.0], "intercept": 0.0, "latent_distribution": cell})
    with pytest.raises(InputError, match="latent_distribution"):
        TwoPL.from_parameters(table)


def test_known_items_whose_dif_was_left_out():
    X, people = simulated()
    table = MNLFA(mean="age", variance=None, dif={"q1": "age"}).fit(X, people).item_parameters()
    with pytest.warns(DataWarning, match="leaves out the DIF of 'q1'"):
        MNLFA(fixed=table).fit(X)
