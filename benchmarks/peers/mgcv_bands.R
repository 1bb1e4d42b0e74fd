# The standard errors of gam's curves at the training rows, with REML and ten knots a term.
source("exchange.R")
suppressPackageStartupMessages(library(mgcv))

given <- read_inputs()
names <- paste0("x", seq_len(ncol(given$x)))
train <- cbind(setNames(as.data.frame(given$x), names), y = given$y)
fit <- gam(reformulate(sprintf("s(%s, bs = 'cr')", names), "y"), given$family, train, method = "REML")
write_outputs(errors = predict(fit, type = "terms", se.fit = TRUE)$se.fit)
