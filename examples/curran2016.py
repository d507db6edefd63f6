"""Rerun Curran, Cole, Bauer, Hussong and Gottfredson (2016): do covariates improve scores?"""

import argparse
import time
from fractions import Fraction
from pathlib import Path

import matplotlib.pyplot as plt
import pandas as pd

from latentscore import MNLFA, TwoPL, metrics, plot, score, simulate

DESIGN = {
    "n_items": [6, 12, 24],
    "impact": ["small", "medium", "large"],
    "dif_share": ["1/3", "2/3"],
    "dif_size": ["small", "large"],
}
IMPACT = {"mean": "age * study + gender", "variance": "age + gender + study"}


def generate(dif_share, **condition):
    return simulate.pooled_studies(dif_share=float(Fraction(dif_share)), **condition)


def proportion(sample):
    # A proportion is not on the factor's scale, so only its correlation means anything.
    return metrics.recovery(sample.theta, score.proportion(sample.X))[["correlation"]]


def two_pl(sample):
    return metrics.recovery(sample.theta, TwoPL().fit(sample.X).score())


def mnlfa(sample, **options):
    model = MNLFA(**options).fit(sample.X, sample.covariates)
    return metrics.recovery(sample.theta, model.score())


ANALYSES = {
    "proportion": proportion,
    "2PL": two_pl,
    "impact only": lambda sample: mnlfa(sample, **IMPACT, dif=None),
    "impact + DIF": lambda sample: mnlfa(sample, **IMPACT, dif=sample.dif),
}


def mean_correlations(results):
    means = metrics.summarize_study(results, by=list(DESIGN))["mean"]
    return means.unstack("analysis")[results["analysis"].unique()]


def print_beside_table_3(ours):
    path = Path(__file__).with_name("curran2016_table3.csv")
    paper = pd.read_csv(path, comment="#", index_col=list(DESIGN))
    both = {name: pd.DataFrame({"ours": ours[name], "paper": paper[name]}) for name in paper}
    print(pd.concat(both, axis=1).loc[paper.index].to_string(float_format="%.3f"))
    gaps = (ours[paper.columns] - paper).abs().to_numpy()
    print(f"{(gaps <= 0.01).sum()} of {gaps.size} within .01; largest gap {gaps.max():.4f}")


def print_search_criteria(ours):
    loss, gain = ours["impact + DIF"] - ours["DIF search"], ours["DIF search"] - ours["2PL"]
    print("\nThe default DIF search, which is not told the true pattern")
    print(ours[["2PL", "impact + DIF", "DIF search"]].to_string(float_format="%.3f"))
    print(f"Mean loss against the true pattern: {loss.mean():.4f} (target: at most .004)")
    print(f"Largest loss in a cell: {loss.max():.4f} (target: at most .015)")
    print(f"Cells below the 2PL: {(gain < 0).sum()} (target: 0); least gain {gain.min():.4f}")


def save_figures(results, folder):
    """Draw the counterparts of the paper's Figures 2 to 5, and of its Figure 6."""
    scores = results.groupby("analysis", sort=False)
    shape = {"sharey": True, "layout": "constrained"}
    figure, grid = plt.subplots(len(scores), 3, figsize=(13, 3.2 * len(scores)), **shape)
    for axes, (name, rows) in zip(grid, scores, strict=True):
        for ax, (n_items, panel) in zip(axes, rows.groupby("n_items"), strict=True):
            plot.study_results(panel, x="impact", by=["dif_share", "dif_size"], kind="box", ax=ax)
            ax.set_title(f"{name}, {n_items} items")
            ax.get_legend().set_visible(ax is grid[0, -1])
    figure.savefig(folder / "curran2016_design.png", dpi=150)

    figure, axes = plt.subplots(1, 3, figsize=(13, 4.2), **shape)
    impacts = results[results["n_items"] == 12].groupby("impact", sort=False)
    for ax, (impact, panel) in zip(axes, impacts, strict=True):
        panel = panel.assign(DIF=panel["dif_share"] + " " + panel["dif_size"])
        plot.study_results(panel, x="DIF", kind="box", ax=ax).set_title(f"{impact} mean impact")
        ax.get_legend().set_visible(ax is axes[-1])
    figure.savefig(folder / "curran2016_scores.png", dpi=150)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--full", action="store_true", help="the whole design: 162,000 fits")
    parser.add_argument("--search", action="store_true", help="add the default DIF search")
    parser.add_argument("--replications", type=int, help="default: 10, or 500 with --full")
    parser.add_argument("--n", type=int, nargs="+", help="default: 500; --full adds 1000 2000")
    parser.add_argument("--output", type=Path, default="build/curran2016", help="a folder")
    parser.add_argument("--checkpoint", type=Path, help="a file to resume from after a stop")
    args = parser.parse_args()
    sizes = args.n or ([500, 1000, 2000] if args.full else [500])
    args.output.mkdir(parents=True, exist_ok=True)

    start = time.perf_counter()
    results = simulate.run_study(
        {"n": sizes, **DESIGN},
        generate,
        ANALYSES | ({"DIF search": mnlfa} if args.search else {}),
        n_replications=args.replications or (500 if args.full else 10),
        checkpoint=args.checkpoint,
    )
    seconds = time.perf_counter() - start
    results.to_csv(args.output / "curran2016.csv", index=False)

    shown_n = 500 if 500 in sizes else sizes[0]
    shown = results[results["n"] == shown_n]
    means = mean_correlations(shown)
    print(f"Mean r with the true factor at N = {shown_n}, beside Table 3 (N = 500)")
    print_beside_table_3(means)
    if args.search:
        print_search_criteria(means)
    effects = metrics.eta_squared(results)
    print("\nSemi-partial eta-squared of at least .01")
    print(effects[effects.max(axis=1) >= 0.01].to_string(float_format="%.2f"))
    fits = results[results["analysis"] != "proportion"]
    print(f"\n{fits['failed'].sum()} of {len(fits):,} fits failed (the paper: 107 of 162,000)")
    save_figures(shown, args.output)
    print(f"This run took {seconds:.0f} s. Results and figures are in {args.output}")


if __name__ == "__main__":
    main()
