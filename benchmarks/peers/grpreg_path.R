# grpreg's group lasso on ns(df = 6) bases at given lambdas. The bases are timed too.
source("exchange.R")
library(grpreg)
library(splines)

given <- read_inputs()
p <- ncol(given$x)
group <- rep(seq_len(p), each = 6)
timed <- best_time(function() {
  design <- do.call(cbind, lapply(seq_len(p), function(j) ns(given$x[, j], df = 6)))
  fit <- grpreg(design, given$y, group, family = given$family, lambda = given$lams,
                group.multiplier = rep(1, p))
  list(design = design, fit = fit)
}, given$repeats)

design <- timed$value$design
beta <- timed$value$fit$beta
linear <- sweep(design %*% beta[-1, ], 2, beta[1, ], "+")
norms <- 0
for (j in seq_len(p)) {
  block <- beta[1 + which(group == j), ]
  gram <- cov.wt(design[, group == j], method = "ML")$cov
  norms <- norms + sqrt(colSums(block * (gram %*% block)))
}
losses <- if (given$family == "binomial") log1p(exp(linear)) - given$y * linear else (given$y - linear)^2 / 2
write_outputs(seconds = timed$seconds, objective = colMeans(losses) + timed$value$fit$lambda * norms)
