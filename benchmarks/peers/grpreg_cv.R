# cv.grpreg on ns(df = 6) bases, at the lambda of least cross-validated error.
source("exchange.R")
library(grpreg)
library(splines)

# A function from values to basis columns. Where ties would merge ns()'s own knots, they are
# placed on the distinct values.
basis_for <- function(x, is_factor) {
  distinct <- sort(unique(x))
  if (is_factor || length(distinct) <= 2) return(function(at) 1 * outer(at, distinct[-1], "=="))
  knots <- quantile(x, 0:6 / 6, names = FALSE)
  if (anyDuplicated(knots) || length(distinct) < 7) {
    knots <- quantile(distinct, seq(0, 1, length.out = min(7, length(distinct))), names = FALSE)
  }
  function(at) ns(at, knots = knots[-c(1, length(knots))], Boundary.knots = range(knots))
}

given <- read_inputs()
terms <- seq_len(ncol(given$x))
timed <- best_time(function() {
  bases <- lapply(terms, function(j) basis_for(given$x[, j], given$factor[j] == 1))
  blocks <- lapply(terms, function(j) bases[[j]](given$x[, j]))
  group <- rep(terms, vapply(blocks, ncol, 0))
  arguments <- list(do.call(cbind, blocks), given$y, group, penalty = given$penalty,
                    family = given$family, nfolds = given$folds, seed = 1)
  arguments$nlambda <- given$nlam
  arguments$lambda.min <- given$min_ratio
  list(bases = bases, group = group, beta = coef(do.call(cv.grpreg, arguments, quote = TRUE)))
})

fit <- timed$value
kept <- terms %in% fit$group[fit$beta[-1] != 0]
linear <- rep(fit$beta[1], nrow(given$new))
for (j in which(kept)) {
  linear <- linear + drop(fit$bases[[j]](given$new[, j]) %*% fit$beta[1 + which(fit$group == j)])
}
write_outputs(seconds = timed$seconds, linear = linear, kept = as.array(kept))
