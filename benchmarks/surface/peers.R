# Times mirt and TAM. Each line of input is a job in JSON, and gets a line of seconds in reply.
suppressPackageStartupMessages({
  library(mirt)
  library(TAM)
})
theta <- matrix(-40:40 / 10)

fit_mirt <- function(...) {
  if (job$model == "mixed") {
    return(multipleGroup(X, 1, itemtype = "Rasch", dentype = "mixture-2", verbose = FALSE, ...))
  }
  type <- switch(job$model, "2pl" = "2PL", "3pl" = "3PL", "pcm" = "Rasch", job$model)
  mirt(X, 1, type, survey.weights = job$weights, verbose = FALSE, ...)
}
fit_tam <- function(...) {
  shared <- list(X, pweights = job$weights, verbose = FALSE, ...)
  scores <- 0:max(X, na.rm = TRUE)
  styles <- cbind(scores, (scores %in% range(scores)) - 1)
  switch(job$model,
    "2pl" = do.call(tam.mml.2pl, shared),
    "gpcm" = do.call(tam.mml.2pl, c(shared, irtmodel = "GPCM")),
    "pcm" = do.call(tam.mml, shared),
    "styles" = do.call(tam.mml, c(shared, list(B = outer(rep(1, ncol(X)), styles))))
  )
}

calls <- list(
  "R mirt" = alist(
    "fit" = fit_mirt(),
    "fit with standard errors" = fit_mirt(SE = TRUE),
    "score.eap" = fscores(m, full.scores.SE = TRUE),
    "score.map" = fscores(m, "MAP", full.scores.SE = TRUE),
    "score.wle" = fscores(m, "WLE", full.scores.SE = TRUE),
    "score.ml" = fscores(m, "ML", full.scores.SE = TRUE),
    "score.plausible_values" = fscores(m, plausible.draws = 10),
    "score.sum_score_table" = fscores(m, "EAPsum", full.scores = FALSE, verbose = FALSE),
    "item_parameters" = coef(m, IRTpars = TRUE, simplify = TRUE),
    "metrics.information" = testinfo(m, theta, individual = TRUE),
    "metrics.reliability" = c(marginal_rxx(m), fscores(m, returnER = TRUE)),
    "metrics.item_fit" = itemfit(m, c("infit", "X2")),
    "metrics.s_x2" = itemfit(m),
    "metrics.overall_fit" = M2(m, type = "C2"),
    "metrics.person_fit" = personfit(m, method = "WLE"),
    "metrics.q3" = residuals(m, type = "Q3", verbose = FALSE),
    "simulate.from_model" = simdata(model = m, N = nrow(X))
  ),
  "TAM" = alist(
    "fit" = fit_tam(),
    "score.wle" = tam.wle(tam, progress = FALSE),
    "score.ml" = tam.wle(tam, WLE = FALSE, progress = FALSE),
    "score.plausible_values" = tam.pv(tam, nplausible = 10, verbose = FALSE),
    "metrics.item_fit" = list(msq.itemfit(tam), IRT.itemfit(tam)),
    "metrics.person_fit" = tam.personfit(tam)
  )
)
calls_for_job <- function() {
  if (job$model == "styles") return(calls["TAM"])
  if (job$model %in% c("graded", "3pl", "nominal")) return(calls["R mirt"])
  if (job$model == "mixed") return(list("R mirt" = calls[["R mirt"]][1:3]))
  # On many items M2 runs far past its time limit.
  if (ncol(X) > 50) calls[["R mirt"]][["metrics.overall_fit"]] <- NULL
  calls
}

wall <- function() as.numeric(Sys.time())
now <- function() if (job$cpu_time) sum(proc.time()[1:2]) else wall()

# Both packages catch errors with try(), which would swallow that of the time limit.
deadline <- Inf
local({
  base_try <- try
  unlockBinding("try", baseenv())
  assign("try", envir = baseenv(), function(expr, ...) {
    result <- base_try(expr, silent = TRUE)
    if (inherits(result, "try-error") && now() > deadline) stop("out of time")
    result
  })
})

# NA if the call fails by itself.
once <- function(call, limit) {
  start <- now()
  wall_start <- wall()
  deadline <<- start + limit * 0.9
  on.exit(deadline <<- Inf)
  finished <- tryCatch(
    {
      if (job$cpu_time) setTimeLimit(cpu = limit) else setTimeLimit(elapsed = limit)
      suppressMessages(suppressWarnings(eval(call, globalenv())))
      setTimeLimit()
      TRUE
    },
    error = function(error) {
      setTimeLimit()
      FALSE
    }
  )
  seconds <- now() - start
  if (seconds < 0.005) seconds <- wall() - wall_start # CPU time comes in whole milliseconds
  if (finished || now() > deadline) seconds else NA
}

time_call <- function(call, limit) {
  for (model in intersect(all.vars(call), c("m", "tam"))) suppressMessages(get(model))
  limit <- limit * 1.1 + 0.01 # R looks at its clock only now and then
  first <- once(call, limit)
  if (is.na(first) || first > 0.1) return(first)
  # A quick call gets more runs, so that loading and compiling do not count against it.
  min(first, replicate(if (first < limit) 2 else 1, once(call, limit)), na.rm = TRUE)
}

time_peer <- function(own, limits) {
  wanted <- intersect(names(own), names(limits))
  Filter(Negate(is.na), Map(time_call, own[wanted], limits[wanted]))
}

options(warn = -1)
input <- file("stdin", "r")
cat(jsonlite::toJSON("ready"), "\n", sep = "")
while (length(line <- readLines(input, 1))) {
  job <- jsonlite::fromJSON(line)
  X <- as.matrix(read.csv(job$path))
  X <- X - min(X, na.rm = TRUE)
  # What the later calls cost does not depend on convergence.
  delayedAssign("m", fit_mirt(technical = list(NCYCLES = 2)))
  delayedAssign("tam", fit_tam(control = list(maxiter = 2)))
  sink(nullfile())
  own <- calls_for_job()
  seconds <- Filter(length, Map(time_peer, own, job$limits[names(own)]))
  sink()
  cat(jsonlite::toJSON(seconds, auto_unbox = TRUE, digits = NA), "\n", sep = "")
}
