# Writes mgcv_contrasts.json: contrasts of mgcv's REML fits to the rows of mgcv_values.json.
# Run it in this folder.
library(mgcv)
rows <- as.data.frame(jsonlite::fromJSON("../inference/mgcv_values.json")$rows)
families <- list(gaussian = gaussian(), binomial = binomial(), poisson = poisson())
found <- lapply(setNames(nm = names(families)), function(name) {
  formula <- reformulate(c("s(a, bs = 'cr')", "s(b, bs = 'cr')", "z"), name)
  fit <- gam(formula, families[[name]], rows, method = "REML")
  side <- function(a, z) {
    rows$a <- a
    rows$z <- z
    X <- predict(fit, rows, type = "lpmatrix")
    eta <- drop(X %*% coef(fit))
    list(
      link = c(mean(eta), colMeans(X)),
      mean = c(mean(fit$family$linkinv(eta)), colMeans(X * fit$family$mu.eta(eta)))
    )
  }
  # The estimate, and its standard error.
  Map(function(new, base) {
    change <- unname(new - base)
    c(change[1], sqrt(change[-1] %*% vcov(fit) %*% change[-1]))
  }, side(0.3, 1), side(0.7, 0))
})
jsonlite::write_json(found, "mgcv_contrasts.json", digits = 6)
