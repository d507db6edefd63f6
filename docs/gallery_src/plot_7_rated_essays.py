"""
Rated essays: severe raters, and fair scores
============================================

Two of eight raters mark each of 400 simulated essays, from 1 to 5 on four criteria. The raters
differ in severity, and one of them is careless. A pupil's mean mark depends on who did the marking.
"""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

from latentscore import PartialCredit, RatingScale, from_long, metrics, plot

rng = np.random.default_rng(0)
quality = pd.Series(rng.normal(0, 1.2, 400))
severity = pd.Series(
    np.linspace(-1.2, 1.2, 8), ["Ada", "Ben", "Cleo", "Dev", "Eli", "Fay", "Gus", "Hana"]
)
difficulty = pd.Series({"content": -0.5, "structure": 0.0, "style": 0.6, "grammar": -0.1})
steps = np.outer([1.0, 1.0, 1.4, 0.6], [-2.0, -0.6, 0.7, 1.9])

pupil, turn, criterion = np.indices((400, 2, 4)).reshape(3, -1)
rater = rng.permuted(np.tile(range(8), (400, 1)), axis=1)[pupil, turn]
ease = quality.to_numpy()[pupil] - difficulty.to_numpy()[criterion] - severity.to_numpy()[rater]
ease += (rater == 3) * rng.normal(0, 1.5, len(ease))
logits = np.pad((ease[:, None] - steps[criterion]).cumsum(axis=1), ((0, 0), (1, 0)))
ratings = pd.DataFrame(
    {
        "pupil": pupil,
        "rater": severity.index[rater],
        "criterion": difficulty.index[criterion],
        "mark": (logits + rng.gumbel(size=logits.shape)).argmax(axis=1) + 1,
    }
)
print(ratings.head(6).to_string(index=False))

# %%
# Fit
# ---
# A mark's difficulty is that of its criterion plus the severity of its rater. Steps for each
# criterion fit better than one set for all.

X = from_long(ratings, person="pupil", item=["criterion", "rater"], answer="mark")
model = PartialCredit(difficulty="criterion + rater", steps="criterion").fit(X)
one_scale = RatingScale(difficulty="criterion + rater").fit(X)
print(metrics.compare({"one scale": one_scale, "by criterion": model})[["aic", "bic"]].round())

plot.facet_map(model)

# %%
# The raters
# ----------
# Hana is about two logits more severe than Ada. Dev's marks are noisy: an infit well above 1 says
# that they often stray from what the other marks predict.

print(metrics.facet_measures(model).loc["rater", ["measure", "se", "n", "infit"]].round(2))

# %%
# High reliability is good news for the pupils' scores. For the raters it means that their
# differences are real.

print(metrics.separation(model)[["n", "separation", "reliability"]].round(2))

# %%
# What a mark takes
# -----------------
# A Thurstonian threshold is the quality at which a mark, or a better one, is as likely as not.

thresholds = metrics.thurstonian_thresholds(model)
for name in ("Ada", "Hana"):
    print(
        name, thresholds["estimate"][thresholds["item"].isin([("style", name)])].round(1).tolist()
    )

# %%
# Fair scores
# -----------
# The error of a mean mark follows the severity of the two raters. That of the model's score does
# not.

by_pupil = ratings.assign(severity=severity.to_numpy()[rater]).groupby("pupil")
scores = {"Mean mark": by_pupil["mark"].mean(), "Model's score": model.score()["theta"]}

_, axes = plt.subplots(1, 2, figsize=(10, 3.8), sharey=True, layout="constrained")
for ax, (name, score) in zip(axes, scores.items(), strict=True):
    error = (score - score.mean()) / score.std() - (quality - quality.mean()) / quality.std()
    ax.scatter(by_pupil["severity"].mean(), error, s=8)
    ax.set(title=f"{name}: r = {score.corr(quality):.2f} with the truth", xlabel="Raters' severity")
axes[0].set_ylabel("Error, in SDs")
plt.show()
