# A Cox model with its terms chosen: by mgcv's cox.ph, or by cv.grpsurv on ns(df = 6) bases.
source("exchange.R")
given <- read_inputs()
terms <- seq_len(ncol(given$x))
started <- proc.time()
if (given$peer == "mgcv") {
  suppressPackageStartupMessages(library(mgcv))
  started <- proc.time()
  names <- paste0("x", terms)
  train <- cbind(setNames(as.data.frame(given$x), names), y = given$y)
  knots <- pmin(apply(given$x, 2, function(x) length(unique(x))), 10)
  smooths <- ifelse(knots > 3, sprintf("s(%s, bs = 'cr', k = %d)", names, knots), names)
  fit <- gam(reformulate(smooths, "y"), family = cox.ph(), data = train,
             weights = given$event, select = TRUE)
  used <- proc.time() - started
  linear <- as.numeric(predict(fit, setNames(as.data.frame(given$new), names)))
} else {
  library(grpreg)
  library(splines)
  started <- proc.time()
  bases <- lapply(terms, function(j) ns(given$x[, j], df = 6))
  fit <- cv.grpsurv(do.call(cbind, bases), cbind(given$y, given$event), rep(terms, each = 6),
                    nfolds = 5, seed = 1)
  used <- proc.time() - started
  new <- do.call(cbind, lapply(terms, function(j) predict(bases[[j]], given$new[, j])))
  linear <- drop(new %*% coef(fit))
}
write_outputs(seconds = used[["user.self"]] + used[["sys.self"]], linear = linear)
