# Five-fold cv.glmnet with alpha = 0.5, timed from a data frame.
source("exchange.R")
suppressPackageStartupMessages(library(glmnet))

given <- read_inputs()
train <- as.data.frame(given$x)
for (at in which(given$factor == 1)) train[[at]] <- factor(train[[at]])
set.seed(1)
timed <- best_time(function() {
  x <- model.matrix(~., train)[, -1]
  suppressWarnings(cv.glmnet(x, given$y, family = given$family, alpha = 0.5, nfolds = 5))
}, given$repeats)
write_outputs(seconds = timed$seconds)
