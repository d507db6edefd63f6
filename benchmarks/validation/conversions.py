"""Run the code in docs/coming_from.md, and check how it says that parameters convert.

Needs Rscript (or $RSCRIPT) with mirt, TAM, lavaan, lme4 and jsonlite.
"""

import json
import os
import re
import subprocess
import tempfile
from pathlib import Path

import numpy as np

PAGE = Path(__file__).resolve().parents[2] / "docs" / "coming_from.md"
TABLES = ["binary", "people", "ratings", "two_kinds", "measures"]
BANKS = {"2pl": "binary", "graded": "ratings", "pcm": "ratings", "gpcm": "ratings"}
R_START = """
library(mirt); library(TAM); library(lavaan); library(lme4)
items <- function(m, pattern, ...) {
  all <- coef(m, simplify = TRUE, ...)$items
  c(t(all[, grep(pattern, colnames(all))]))
}
slopes <- function(m) m$B[, 2, 1]
steps <- function(m) m$xsi$xsi / rep(slopes(m), each = m$maxK - 1)
"""


def chunks(language):
    return "\n".join(re.findall(rf"```{language}\n(.*?)```", PAGE.read_text("utf-8"), re.DOTALL))


def values(model, kind, term="1"):
    table = model.parameters()
    return table.loc[(table["kind"] == kind) & (table["term"] == term), "estimate"].to_numpy()


def thresholds(model):
    table = model.item_parameters()
    return table.filter(regex="threshold" if "threshold_1" in table else "difficulty").to_numpy()


def claims(fits):
    """R expressions, and what each should equal."""
    stated = {}
    for name, r in [("two_pl", "2pl"), *((n, n) for n in ["graded", "pcm", "gpcm", "ers"])]:
        model = fits[name]
        stated[f"items(mirt_{r}, '^d[1-9]?$')"] = values(model, "intercept")
        if name != "graded":
            stated[f"-c(t(tam_{r}$AXsi_[, -1]))"] = values(model, "intercept")
        if name != "ers":
            stated[f"items(mirt_{r}, '^a1$')"] = values(model, "loading")
            stated[f"items(mirt_{r}, '^b', IRTpars = TRUE)"] = thresholds(model)
            stated[f"c(fscores(mirt_{r}))"] = model.score()["theta"]
        if name not in ("graded", "ers"):
            stated[f"slopes(tam_{r})"] = values(model, "loading")
            stated[f"steps(tam_{r})"] = thresholds(model)
            stated[f"tam_{r}$person$EAP"] = model.score()["theta"]
    groups = "coef(mirt_groups, simplify = TRUE)"
    dif = f"({groups}[[2]]$items - {groups}[[1]]$items)"
    classes = "coef(mirt_mixed, simplify = TRUE)"
    by_class = fits["mixed"].parameters().query("kind == 'intercept'")["estimate"]
    cfa, rasch, lavaan = fits["cfa"], fits["rasch"], "lavInspect(lavaan_cfa, 'est')"
    return stated | {
        f"rowSums({lavaan}$lambda)": values(cfa, "loading"),
        f"c({lavaan}$nu)": values(cfa, "intercept"),
        f"diag({lavaan}$theta)": np.exp(values(cfa, "log_residual_variance")),
        f"{lavaan}$psi[1, 2]": values(cfa, "correlation"),
        "c(t(lavInspect(lavaan_cfa, 'std')$lambda))": cfa.loadings_,
        "c(t(lavPredict(lavaan_cfa)))": cfa.score()[["f", "g"]],
        "lme4::fixef(lme4_rasch)": values(rasch, "intercept"),
        "c(VarCorr(lme4_rasch)$person)": np.exp(values(rasch, "log_variance")),
        "lme4::ranef(lme4_rasch)$person[, 1]": rasch.score(method="map")["theta"],
        "coef(mirt_pcm)$GroupPars[, 'COV_11']": np.exp(values(fits["pcm"], "log_variance")),
        "c(tam_pcm$variance)": np.exp(values(fits["pcm"], "log_variance")),
        "tam.wle(tam_pcm)$theta": fits["pcm"].score(method="wle")["theta"],
        "c(coef(mirt_ers, simplify = TRUE)$cov)": fits["ers"].latent_cov_,
        "c(tam_ers$variance)": fits["ers"].latent_cov_,
        f"{groups}[[2]]$means": values(fits["groups"], "mean", "study"),
        f"log(c({groups}[[2]]$cov))": values(fits["groups"], "log_variance", "study"),
        f"{dif}[5, 'd']": values(fits["groups"], "intercept", "study"),
        f"{dif}[5, 'a1']": values(fits["groups"], "loading", "study"),
        "tam_regression$beta[2]": values(fits["regression"], "mean", "study"),
        "extract.mirt(mirt_mixed, 'logLik')": fits["mixed"].loglik_,
        # Sorted, since the classes may come in another order.
        f"sort(sapply({classes}, function(g) g$items[, c('d1', 'd2', 'd3')]))": np.sort(by_class),
    }


def main():
    fits = {}
    exec(chunks("python"), fits)
    stated = claims(fits)
    with tempfile.TemporaryDirectory() as folder:
        for name in TABLES:
            fits[name].to_csv(Path(folder, f"{name}.csv"), index=False)
        script = [
            R_START,
            *(f"{name} <- read.csv('{name}.csv')" for name in TABLES),
            chunks("r"),
            *(f"write_bank(mirt_{name}, '{name}_bank.csv')" for name in BANKS),
            "found <- list(" + ",\n".join(stated) + ")",
            "jsonlite::write_json(found, 'found.json', digits = NA)",
        ]
        Path(folder, "page.R").write_text("\n".join(script))
        command = [os.environ.get("RSCRIPT", "Rscript"), "page.R"]
        subprocess.run(command, cwd=folder, check=True, stdout=subprocess.DEVNULL)
        found = json.loads(Path(folder, "found.json").read_text())
        for name, table in BANKS.items():
            X = fits[table]
            bank = fits["read_bank"](Path(folder, f"{name}_bank.csv"), list(np.unique(X)))
            expression = f"c(fscores(mirt_{name}))"
            found.append(found[list(stated).index(expression)])
            stated[f"{expression}, from write_bank"] = bank.score(X)["theta"]
    print("largest difference, and R's expression")
    for (expression, ours), theirs in zip(stated.items(), found, strict=True):
        print(f"{np.abs(np.ravel(ours) - theirs).max():.4f}  {expression}")


if __name__ == "__main__":
    main()
