# PMA's sparse CCA, tuned by its own permutation search with the default settings.
source("exchange.R")
suppressMessages(library(PMA))
given <- read_inputs()
set.seed(1)
timed <- best_time(function() {
  tuned <- CCA.permute(given$y, given$x, typex = "standard", typez = "standard", trace = FALSE)
  CCA(given$y, given$x, typex = "standard", typez = "standard", v = tuned$v.init,
      penaltyx = tuned$bestpenaltyx, penaltyz = tuned$bestpenaltyz, trace = FALSE)
})
u <- timed$value$u[, 1]
v <- timed$value$v[, 1]
left <- scale(given$new_y, center = FALSE, scale = apply(given$y, 2, sd)) %*% u
right <- scale(given$new_x, center = FALSE, scale = apply(given$x, 2, sd)) %*% v
write_outputs(seconds = timed$seconds, correlation = cor(left, right)[1], kept = c(u != 0, v != 0))
