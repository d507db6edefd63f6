# Prints the elapsed and the CPU seconds of a Rasch growth model, for a file with a row per answer.
library(glmmTMB)
long <- read.csv(commandArgs(trailingOnly = TRUE)[1])
seconds <- system.time(
  glmmTMB(y ~ 0 + item + time + (1 + time | id) + (1 | row), long, binomial, se = FALSE)
)
cat(seconds[["elapsed"]], seconds[["user.self"]] + seconds[["sys.self"]], "\n")
