# Prints the median seconds of a 2PL for each country and their alignment, and then the means.
answers <- read.csv(commandArgs(trailingOnly = TRUE)[1])
fit <- function() {
  models <- lapply(split(answers[, -1], answers$country), TAM::tam.mml.2pl, verbose = FALSE)
  loadings <- t(sapply(models, function(model) model$B[, 2, 1]))
  intercepts <- t(sapply(models, function(model) -model$xsi$xsi))
  sirt::invariance.alignment(loadings, intercepts)
}
aligned <- fit()
cat("\n", median(replicate(3, system.time(fit())["elapsed"])), aligned$pars$alpha0, "\n")
