# Kendall's tau-b by pcaPP's n log n algorithm.
source("exchange.R")

given <- read_inputs()
timed <- best_time(function() pcaPP::cor.fk(given$x))
write_outputs(seconds = timed$seconds, tau = timed$value)
