# Prints the median elapsed and CPU seconds of a rater model, and its log-likelihood.
ratings <- read.csv(commandArgs(trailingOnly = TRUE)[1])
fit <- function() {
  TAM::tam.mml.mfr(
    ratings[, -(1:2)],
    facets = ratings["rater"], pid = ratings$idstud,
    formulaA = ~ item + rater + item:step, verbose = FALSE
  )
}
model <- fit()
times <- replicate(9, system.time(fit()))
cpu <- times["user.self", ] + times["sys.self", ]
cat("\n", median(times["elapsed", ]), median(cpu), -model$deviance / 2, "\n")
