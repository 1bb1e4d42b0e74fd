# glmnet's group lasso for several responses, tuned by five-fold cross-validation.
source("exchange.R")
suppressMessages(library(glmnet))
given <- read_inputs()
set.seed(1)
seconds <- system.time(fit <- suppressWarnings(
  cv.glmnet(given$x, given$y, family = "mgaussian", nfolds = 5, standardize.response = TRUE)
))[["user.self"]]
write_outputs(seconds = seconds, predicted = predict(fit, given$new_x, s = "lambda.min")[, , 1])
