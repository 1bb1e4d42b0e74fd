# Seconds of CPU for one qgraph fit to half of the rows, by polychoric and by Pearson's correlations.
source("exchange.R")
suppressMessages(library(qgraph))

given <- read_inputs()
items <- as.data.frame(given$x)
items[is.na(items)] <- NA
set.seed(1)
seconds <- function(correlate) {
  fit <- function() {
    half <- items[sample(nrow(items), nrow(items) / 2), ]
    suppressWarnings(EBICglasso(correlate(half), nrow(half)))
  }
  fit()
  sum(system.time(replicate(given$repeats, fit()))[1:2]) / given$repeats
}
write_outputs(
  `qgraph, cor_auto` = seconds(function(x) cor_auto(x, verbose = FALSE)),
  `qgraph, Pearson` = seconds(function(x) cor(x, use = "pairwise.complete.obs"))
)
