"""How well MixedPCM's scores recover the trait, under each link.

python -m benchmarks.validation.mixed_scores [replications]
"""

import sys

from latentscore import MixedPCM, metrics, score, simulate


def mixed(link):
    return lambda sample: metrics.recovery(sample.theta, MixedPCM(link=link).fit(sample.X).score())


ANALYSES = {link: mixed(link) for link in ("midpoint", "location", "mean")} | {
    "true parameters": lambda sample: metrics.recovery(sample.theta, sample.model.score(sample.X)),
    "sum score": lambda sample: metrics.recovery(
        sample.theta, score.proportion(sample.X, categories=range(4))
    ),
}


def main(n_replications=100):
    design = {"class_difference": [0.0, 1.0], "n_items": [5, 10, 25, 50]}
    results = simulate.run_study(
        {"n": [500], "kind": ["classes"], **design},
        simulate.response_styles,
        ANALYSES,
        n_replications=n_replications,
    )
    means = metrics.summarize_study(results, by=list(design))["mean"]
    print(means.unstack("analysis")[list(ANALYSES)].round(3).to_string())
    print(f"{results['failed'].sum()} of {len(results):,} analyses failed")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
