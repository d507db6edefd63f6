import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import minimize_scalar
from scipy.special import ndtri
from scipy.stats import multivariate_normal

from latentscore import ExploratoryFactors, metrics, simulate
from latentscore.exceptions import DataWarning, InputError

X = simulate.questionnaire(n_factors=2, random_state=0).X


def test_polychoric_correlations_maximise_the_likelihood():
    answers = X.iloc[:, :3].assign(item2=X["item2"] > 4)
    table = pd.crosstab(answers["item1"], answers["item2"]).to_numpy()
    h, k = (ndtri(np.append(0, table.sum(a).cumsum()) / 500).clip(-8, 8) for a in (1, 0))
    corners = np.stack(np.meshgrid(h, k, indexing="ij"), axis=-1)

    def loss(r):
        below = multivariate_normal(cov=[[1, r], [r, 1]]).cdf(corners)
        return -(table * np.log(np.diff(np.diff(below), axis=0))).sum()

    expected = minimize_scalar(loss, bounds=(0, 0.9)).x
    found = metrics.parallel_analysis(answers).correlations.iloc[0, 1]
    assert found == pytest.approx(expected, abs=1e-4)


def test_every_pair_of_item_types_shows_the_latent_correlation():
    rng = np.random.default_rng(0)
    latent = np.sqrt(0.5) * (rng.normal(size=(20_000, 1)) + rng.normal(size=(20_000, 5)))
    answers = pd.DataFrame(latent * 10 + 50)
    for j, cuts in enumerate([[1.0], [-1, -0.5, 1], np.linspace(-2, 2, 10)]):
        answers[j] = np.digitize(latent[:, j], cuts)
    answers = answers.mask(rng.random(answers.shape) < 0.2)
    found = metrics.parallel_analysis(answers, item_type={3: "normal", 4: "normal"})
    assert found == found.n_factors == 1
    assert_allclose(found.correlations, 0.5 + 0.5 * np.eye(5), atol=0.03)


def test_frequency_weights_equal_repeated_rows():
    counts = 1 + np.arange(500) % 3
    weighted = metrics.parallel_analysis(X, sample_weight=counts, weight_type="frequency")
    repeated = metrics.parallel_analysis(X.loc[X.index.repeat(counts)].reset_index(drop=True))
    pd.testing.assert_frame_equal(weighted.eigenvalues, repeated.eigenvalues)
    sampled = metrics.parallel_analysis(X, sample_weight=counts * 100.5)
    assert_allclose(sampled.correlations, repeated.correlations)
    assert sampled.eigenvalues["threshold"][1] > repeated.eigenvalues["threshold"][1] + 0.05


@pytest.mark.parametrize("n_factors", range(1, 6))
def test_counts_correlated_factors(n_factors):
    answers = simulate.questionnaire(500, n_factors, random_state=n_factors).X
    gaps = np.random.default_rng(0).random(answers.shape) < 0.15
    assert metrics.parallel_analysis(answers.mask(gaps)) == n_factors
    assert metrics.parallel_analysis(answers > 3) == n_factors


def test_rare_and_common_answers_make_no_factor_of_their_own():
    rng = np.random.default_rng(0)
    latent = 0.8 * rng.normal(size=(500, 1)) + 0.6 * rng.normal(size=(500, 16))
    found = metrics.parallel_analysis(latent > np.repeat([-1.6, 1.6], 8))
    assert (
        found.correlations.iloc[:8, 8:].max(axis=None) < 0.4
    )  # from empty cells; the truth is .64
    assert found == 1


def test_booklets_seldom_make_a_factor_of_their_own():
    skipped = np.equal.outer(np.arange(300) % 3, np.arange(45) % 3)
    samples = [simulate.questionnaire(300, 1, 45, random_state=k).X.mask(skipped) for k in range(8)]
    found = list(map(metrics.parallel_analysis, samples))
    assert found.count(1) >= 7
    reordered = metrics.parallel_analysis(samples[0][::-1])
    pd.testing.assert_frame_equal(reordered.eigenvalues, found[0].eigenvalues)


def test_unrelated_items_have_no_factor():
    noise = np.random.default_rng(0).normal(size=(500, 8))
    assert metrics.parallel_analysis(noise, item_type="normal") == 0
    with pytest.warns(DataWarning, match="finds no factor"):
        assert ExploratoryFactors(item_type="normal").fit(noise).n_factors_ == 1


def test_the_count_is_a_number_of_factors(tmp_path):
    model = ExploratoryFactors(n_factors=metrics.parallel_analysis(X)).fit(X)
    model.save(tmp_path / "model.json")
    assert model.n_factors_ == 2
    with pytest.raises(InputError, match="rotation"):
        metrics.parallel_analysis(X, rotation="varimax")
