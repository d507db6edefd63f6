# Prints the elapsed and CPU seconds of one exploratory fit, and its log-likelihood if it has one.
arguments <- commandArgs(trailingOnly = TRUE)
answers <- read.csv(arguments[1])
size <- as.integer(arguments[3])
suppressPackageStartupMessages(library(arguments[2], character.only = TRUE))
times <- system.time(
  loglik <- if (arguments[2] == "mirt") {
    extract.mirt(mirt(answers, size, "graded", verbose = FALSE), "logLik")
  } else {
    efa(answers, nfactors = size, ordered = TRUE, missing = "pairwise", rotation = "oblimin")
    NaN
  }
)
cat("\n", times["elapsed"], times["user.self"] + times["sys.self"], loglik, "\n")
