# glassoFast along given lambdas with warm starts, and its optimality residual.
source("exchange.R")
library(glassoFast)

given <- read_inputs()
timed <- best_time(function() {
  fits <- list(glassoFast(given$s, given$lams[1]))
  for (lam in given$lams[-1]) {
    last <- fits[[length(fits)]]
    fits[[length(fits) + 1]] <- glassoFast(given$s, lam, start = "warm", w.init = last$w, wi.init = last$wi)
  }
  fits[[length(fits)]]
}, given$repeats)
write_outputs(seconds = timed$seconds, precision = timed$value$wi)
