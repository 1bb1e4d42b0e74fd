# Writes mgcv_values.json: simulated rows, and mgcv's REML fits to them. Run it in this folder.
library(mgcv)
set.seed(1)
n <- 200
a <- round(runif(n), 3)
b <- round(0.5 * a + 0.5 * runif(n), 3)
c <- round(runif(n), 3)
z <- round(rnorm(n), 2)
eta <- sin(2 * pi * a) + 6 * (b - 0.5)^2 + 0.3 * z
rows <- data.frame(
  a, b, c, z,
  gaussian = round(eta + rnorm(n, sd = 0.5), 3),
  binomial = rbinom(n, 1, plogis(1.5 * eta)),
  poisson = rpois(n, exp(eta + 1)),
  gamma = signif(rgamma(n, 5, 5 / exp(eta)), 4)
)
families <- list(gaussian = gaussian(), binomial = binomial(), poisson = poisson(), gamma = Gamma("log"))
fits <- lapply(setNames(nm = names(families)), function(name) {
  formula <- reformulate(c(sprintf("s(%s, bs = 'cr')", c("a", "b", "c")), "z"), name)
  fit <- gam(formula, families[[name]], rows, method = "REML")
  predicted <- predict(fit, rows[1:30, ], type = "response", se.fit = TRUE)
  tables <- summary(fit)
  list(
    mean = as.vector(predicted$fit), mean_se = as.vector(predicted$se.fit),
    params = tables$p.table[, 1], bse = tables$p.table[, 2], scale = tables$scale,
    edf = tables$s.table[, 1], ref_df = tables$s.table[, 2], pvalues = tables$s.table[, 4]
  )
})
rows$g <- factor(rep(c("u", "v", "w"), length.out = n))
shapes <- list(
  by_factor = "g + s(a, by = g, bs = 'cr', k = 6) + s(b, bs = 'cr') + z",
  by_number = "s(a, bs = 'cr') + s(b, bs = 'cr') + s(c, by = z, bs = 'cr')",
  pair = "s(a, bs = 'cr') + s(b, bs = 'cr') + ti(a, c) + s(c, bs = 'cr') + z"
)
terms <- lapply(shapes, function(shape) {
  lapply(setNames(nm = c("gaussian", "poisson")), function(name) {
    fit <- gam(reformulate(shape, name), families[[name]], rows, method = "REML")
    predicted <- predict(fit, rows[1:30, ], type = "response", se.fit = TRUE)
    list(
      mean = as.vector(predicted$fit), mean_se = as.vector(predicted$se.fit),
      params = as.list(summary(fit)$p.coeff), bse = as.list(summary(fit)$se[1:fit$nsdf])
    )
  })
})
rows$g <- NULL
values <- list(terms = terms, mgcv = as.character(packageVersion("mgcv")), rows = rows, fits = fits)
jsonlite::write_json(values, "mgcv_values.json", dataframe = "columns", digits = I(6), auto_unbox = TRUE)
