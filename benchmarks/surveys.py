"""The cost of 80 replicate fits, and of drawing parameters for plausible values, in CPU time.

python -m benchmarks.surveys
"""

import time
from functools import partial

import numpy as np
from scipy.linalg import hadamard

from latentscore import MNLFA, GradedResponse, TwoPL, score, simulate


def least(function, runs=3):
    times = []
    for _ in range(runs):
        start = time.process_time()
        function()
        times.append(time.process_time() - start)
    return min(times)


def cases():
    for n in (1000, 20_000):
        sample = simulate.pooled_studies(n, random_state=0)
        yield f"2PL, {n:,} × 12", TwoPL(n_jobs=1), (sample.X,)
    sample = simulate.pooled_studies(5000, random_state=0)
    model = MNLFA(mean=".", variance=".", dif=sample.dif, n_jobs=1)
    yield "MNLFA with given DIF, 5,000 × 12", model, (sample.X, sample.covariates)
    X = simulate.response_styles(5000, 30, random_state=0).X
    yield "graded, 5,000 × 30", GradedResponse(n_jobs=1), (X,)


if __name__ == "__main__":
    for name, model, data in cases():
        rows = np.arange(len(data[0]))
        weights = np.random.default_rng(0).uniform(10, 30, len(rows))
        signs = hadamard(128)[1 + rows % 79, :80] * (rows // 79 % 2 * 2 - 1)[:, None]
        fit = partial(model.fit, *data, sample_weight=weights)
        replicates = weights[:, None] * (1 + signs / 2)
        eighty = least(lambda: fit(replicate_weights=replicates).parameters())  # noqa: B023
        single = least(fit)
        draws = partial(score.plausible_values, model)
        held, first = least(partial(draws, draw_parameters=False)), least(draws, 1)
        print(
            f"{name}: a fit takes {single * 1000:.0f} ms, and with 80 replicates "
            f"{eighty / single:.1f} times that. Drawing parameters makes plausible values take "
            f"{first / held:.1f} times as long at first, and then {least(draws) / held:.1f} times."
        )
