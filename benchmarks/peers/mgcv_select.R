# mgcv's bam with cubic regression splines. A term counts as kept above 0.1 edf.
source("exchange.R")
suppressPackageStartupMessages(library(mgcv))

given <- read_inputs()
names <- paste0("x", seq_len(ncol(given$x)))
train <- setNames(as.data.frame(given$x), names)
new <- setNames(as.data.frame(given$new), names)
distinct <- vapply(train, function(x) length(unique(x)), 0)
grouped <- given$factor == 1 | distinct < 3
for (name in names[grouped]) {
  train[[name]] <- factor(train[[name]])
  new[[name]] <- factor(new[[name]], levels(train[[name]]))
}
train$y <- given$y
terms <- ifelse(grouped, sprintf("s(%s, bs = 're')", names),
                sprintf("s(%s, bs = 'cr', k = %d)", names, pmin(distinct, 10)))
family <- switch(given$family, gaussian = gaussian(), binomial = binomial(), poisson = quasipoisson())

timed <- best_time(function() {
  bam(reformulate(terms[distinct > 1], "y"), family = family, data = train, select = given$select == 1,
      discrete = given$discrete == 1, nthreads = given$threads)
}, given$repeats)

fit <- timed$value
edf <- numeric(length(names))
edf[distinct > 1] <- vapply(fit$smooth, function(term) sum(fit$edf[term$first.para:term$last.para]), 0)
linear <- as.numeric(predict(fit, new, discrete = FALSE))
write_outputs(seconds = timed$seconds, linear = linear, kept = as.array(edf > 0.1))
