# Writes peer_values.json from the first 80 rows and 7 columns of the diabetes data, which has ties.
# Run it in this folder, with the packages huge and glassoFast.
x <- as.matrix(read.csv("../../addmod/datasets/diabetes.csv"))[1:80, 1:7]
truncated <- cor(huge::huge.npn(x, npn.func = "truncation", verbose = FALSE))
penalties <- outer(1:7, 1:7, "+") / 60
values <- list(
  truncated = truncated,
  spearman = huge::huge.npn(x, npn.func = "skeptic", verbose = FALSE),
  precision = glassoFast::glassoFast(truncated, 0.1, thr = 1e-12)$wi,
  weighted_precision = glassoFast::glassoFast(truncated, penalties, thr = 1e-12)$wi
)
writeLines(jsonlite::toJSON(values, digits = 12), "peer_values.json")
