suppressPackageStartupMessages(library(mirt))

fit <- function(answers, job, iterations) {
  technical <- list()
  technical$NCYCLES <- iterations
  model <- switch(job$model,
    "2pl" = mirt(answers, 1, "2PL", technical = technical, verbose = FALSE),
    "3pl" = mirt(answers, 1, "3PL", technical = technical, verbose = FALSE),
    "nominal" = mirt(answers, 1, "nominal", technical = technical, verbose = FALSE),
    "pcm" = mirt(answers, 1, "Rasch", technical = technical, verbose = FALSE),
    "styles" = fit_styles(answers, job, technical),
    "mixed" = multipleGroup(
      answers, 1,
      itemtype = "Rasch", dentype = "mixture-2", technical = technical, verbose = FALSE
    )
  )
  list(loglik = extract.mirt(model, "logLik"), converged = extract.mirt(model, "converged"))
}

fit_styles <- function(answers, job, technical) {
  weights <- style_weights(answers, job)
  n_dimensions <- dim(weights)[3]
  by_item <- lapply(seq_len(ncol(answers)), function(item) weights[item, , ])
  call_mirt <- function(...) {
    mirt(answers, structure, "gpcm", gpcm_mats = by_item, verbose = FALSE, ...)
  }
  loads <- apply(weights != 0, c(1, 3), any) * 1
  colnames(loads) <- paste0("F", seq_len(n_dimensions))
  structure <- mirt.model(loads, COV = diag(n_dimensions) == 0)

  # Unit slopes, and a free covariance matrix in their place.
  parameters <- call_mirt(pars = "values")
  slopes <- grepl("^a[0-9]+$", parameters$name) & parameters$est
  parameters$value[slopes] <- 1
  parameters$est[slopes] <- FALSE
  parameters$est[grepl("^COV_", parameters$name)] <- TRUE
  method <- if (n_dimensions > 2) "QMCEM" else "EM"
  call_mirt(pars = parameters, method = method, technical = technical)
}
