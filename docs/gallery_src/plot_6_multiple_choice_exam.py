"""
A multiple-choice exam, from raw options to scores
==================================================

3,000 simulated candidates answer 24 questions with four options. Those who do not know an answer
guess or skip it, and some run out of time. The key that the office sent has a typing error.
"""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

from latentscore import ThreePL, TwoPL, linking, metrics, plot, simulate

rng = np.random.default_rng(0)
n, items = 3000, [f"q{j}" for j in range(1, 25)]
right = rng.choice(list("ABCD"), 24)
ability, abroad = rng.normal(size=n), rng.random(n) < 0.3
logits = rng.uniform(1.2, 2.4, 24) * (
    ability[:, None] - rng.permutation(np.linspace(-1.5, 1.5, 24))
)
logits[abroad, 2] -= 1.5  # q3 rests on an idiom
otherwise = rng.choice([*"ABCD", ""], (n, 24), p=[0.24] * 4 + [0.04])
options = np.where(rng.logistic(size=(n, 24)) < logits, right, otherwise)
reached = np.where(rng.random(n) < 0.15, rng.integers(16, 24, n), 24)
answers = pd.DataFrame(np.where(np.arange(24) < reached[:, None], options, ""), columns=items)

key = dict(zip(items, right.tolist(), strict=True))
key["q7"] = "A" if key["q7"] != "A" else "B"
print(answers.iloc[:4, 12:].to_string())

# %%
# Check the key
# -------------
# ``omitted="wrong"`` counts a blank as wrong if the candidate answered a later question. Blanks at
# the end were not reached, and stay missing.

table = metrics.item_analysis(answers, key, omitted="wrong")
print(table[["mean", "item_rest_r", "key", "better_option"]][4:9].round(2).to_string())

# %%
# On q7, those who do well elsewhere choose another option than the key.

print(metrics.distractors(answers, key).query("item == 'q7'").round(2).to_string(index=False))

key["q7"] = table.loc["q7", "better_option"]
print(f"alpha: {metrics.alpha(answers, key, omitted='wrong'):.2f}")

# %%
# Check fairness
# --------------
# Among candidates with the same total, q3 is harder for those from abroad. It is left out.

dif = metrics.mantel_haenszel(answers, abroad, key, omitted="wrong")
print(dif.query("ets_class != 'A'")[["delta", "delta_se", "ets_class"]].round(2).to_string())

options = {"key": key, "omitted": "wrong", "items": [item for item in items if item != "q3"]}

# %%
# Calibrate
# ---------
# The model with guessing has the lower AIC and BIC. Its curves level off near one in four, and it
# measures weak candidates less precisely than strong ones.

model = ThreePL(**options).fit(answers)
print(metrics.compare({"2PL": TwoPL(**options).fit(answers), "3PL": model})[["aic", "bic"]].round())

_, (left, right) = plt.subplots(1, 2, figsize=(10, 3.8), layout="constrained")
plot.item_curves(model, ["q1", "q2", "q4", "q5"], ax=left)
plot.standard_error(model, ax=right)

# %%
# Score
# -----
# The model keeps the key, so it scores raw options. Its scores are closer to the truth than the
# number right is.

scores = model.score(answers)
number_right = (answers == pd.Series(key)).drop(columns="q3").sum(axis=1)
print(scores.head(3).round(2))
print(scores[["theta"]].assign(number_right=number_right).corrwith(pd.Series(ability)).round(3))

# %%
# Equate next year's exam
# -----------------------
# Next year's candidates are 0.3 better. Their exam keeps twelve of the questions, and adds eleven
# harder ones. Two of the twelve have leaked.

bank = model.item_parameters()[["discrimination", "difficulty", "guessing"]]
fresh = bank[12:].rename(index="new_{}".format).eval("difficulty = difficulty + 0.5")
bank = pd.concat([bank[:12], fresh])
bank.loc[["q2", "q9"], "difficulty"] -= 0.8
theta = rng.normal(0.3, 1, n)
next_year = simulate.from_model(ThreePL.from_parameters(bank), theta=theta, random_state=0).X

link = linking.link(ThreePL().fit(next_year), model)
print(link)
plot.drift(link)

# %%
# The link sets the leaked questions aside. This table gives the number right on the old exam that
# each number right on the new one is worth.

print(linking.equate(link.model, None, None, to_model=model).loc[10:16].round(1))
