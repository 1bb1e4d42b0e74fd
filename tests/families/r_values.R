# Writes r_values.json: python samples.py | Rscript r_values.R
suppressPackageStartupMessages({library(survival); library(MASS); library(nnet); library(mgcv)})
d <- read.csv(file("stdin"), stringsAsFactors = TRUE)
d$event <- d$event == "True"
large <- d[-(1:300), ]
d <- d[1:300, ]
new <- d[1:3, ]

cox <- function(fit) {
  list(coef = coef(fit), se = sqrt(diag(vcov(fit))), llf = fit$loglik,
       martingale = resid(fit)[1:20], concordance = fit$concordance[["concordance"]],
       concordance_se = fit$concordance[["std"]])
}
plain <- coxph(Surv(time, event) ~ a + b + g + year, d)
late <- coxph(Surv(start, time, event) ~ a + b + g + strata(site) + offset(c), d)
curves <- function(fit) {
  at <- summary(survfit(fit, new, conf.type = "log-log"), times = c(2, 5, 10))
  list(estimate = c(at$surv), lower = c(at$lower), upper = c(at$upper))
}
ordinal <- function(method) {
  fit <- polr(factor(rating) ~ a + b + g, d, weights = count, method = method, Hess = TRUE,
              control = list(reltol = 1e-15))
  list(coef = c(coef(fit), fit$zeta), se = sqrt(diag(vcov(fit))), aic = AIC(fit),
       chances = predict(fit, new, "probs"))
}
classes <- nnet::multinom(kind ~ a + b + g, d, weights = count, trace = FALSE, reltol = 1e-15, Hess = TRUE)
grid <- data.frame(a = seq(-0.9, 0.9, 0.3), b = 0)
smooth <- function(fit) {
  terms <- predict(fit, grid, type = "terms", se.fit = TRUE)
  list(estimate = terms$fit[, "s(a)"], se = terms$se.fit[, "s(a)"])
}
values <- list(
  plain = c(cox(plain), list(curves = curves(plain), zph = cox.zph(plain)$table[, "chisq"],
                             schoenfeld = colSums(resid(plain, "schoenfeld")^2))),
  late = c(cox(late), list(curves = curves(late), zph = cox.zph(late)$table[, "chisq"])),
  counts = cox(coxph(Surv(time, event) ~ a + b + g, d, weights = count)),
  shares = cox(coxph(Surv(time, event) ~ a + b + g, d, weights = share)),
  clusters = cox(coxph(Surv(start, time, event) ~ a + b + g, d, cluster = id)),
  ordinal = ordinal("logistic"),
  ordinal_probit = ordinal("probit"),
  multinomial = list(coef = coef(classes), se = summary(classes)$standard.errors, aic = AIC(classes)),
  smooths = list(
    cox = smooth(gam(time + share / 3 ~ s(a, bs = "cr") + b, cox.ph(), large, weights = 1 * event)),
    ordinal = smooth(gam(rating + 1 ~ s(a, bs = "cr") + b, ocat(R = 4), large)),
    t = smooth(gam(y ~ s(a, bs = "cr") + b, scat(), large))
  )
)
jsonlite::write_json(values, "r_values.json", digits = 8, auto_unbox = TRUE)
