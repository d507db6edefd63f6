# Prints the elapsed and CPU seconds of one bifactor fit, and its log-likelihood.
arguments <- commandArgs(trailingOnly = TRUE)
answers <- read.csv(arguments[1])
group <- ceiling(seq_along(answers) / as.integer(arguments[2]))
suppressPackageStartupMessages(library(mirt))
times <- system.time(fit <- bfactor(answers, group, itemtype = "graded", verbose = FALSE))
loglik <- sprintf("%.3f", extract.mirt(fit, "logLik"))
cat("\n", times["elapsed"], times["user.self"] + times["sys.self"], loglik, "\n")
