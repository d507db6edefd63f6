"""How often 95% intervals from `loadings_se_` hold the true loading, with 500 people.

python -m benchmarks.validation.rotated_errors
"""

import numpy as np

from latentscore import ExploratoryFactors, simulate

# The factors, and the replications.
DESIGNS = ((2, 100), (4, 25))


def covered(size, seed):
    sample = simulate.questionnaire(500, size, random_state=seed)
    gaps = np.random.default_rng([1, seed]).random(sample.X.shape) < 0.1
    model = ExploratoryFactors(n_factors=size).fit(sample.X.mask(gaps))
    truth, found = sample.model.loadings_.to_numpy(), model.loadings_.to_numpy()
    order = (truth.T @ found).argmax(axis=1)
    holds = np.abs(found[:, order] - truth) < 1.96 * model.loadings_se_.to_numpy()[:, order]
    return holds[truth > 0].mean(), holds[truth == 0].mean()


def main():
    for size, replications in DESIGNS:
        main_loadings, others = np.mean([covered(size, k) for k in range(replications)], axis=0)
        print(f"{size} factors: {main_loadings:.1%} of main loadings, {others:.1%} of the others")


if __name__ == "__main__":
    main()
